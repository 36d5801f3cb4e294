"""Running the `tvmb` command that is first on PATH, in the current folder."""

import json
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ENCODER = Path(__file__).with_name("encoder.json")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def attempt(*arguments, **options):
    command = ["tvmb", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def succeed(*arguments, **options):
    result = attempt(*arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def report(*arguments, **options):
    return json.loads(succeed(*arguments, "--json", **options))


def refuse(*arguments, status=1, **options):
    """The one line of complaint."""
    result = attempt(*arguments, **options)
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    (line,) = result.stderr.splitlines()
    assert line.startswith("tvmb: ")
    return line


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write_graph(inputs, nodes=(), outputs=None):
    """Inputs are {name: (dtype, shape)}, and are returned as they are unless told otherwise."""
    function = {
        "inputs": [
            {"name": name, "dtype": dtype, "shape": shape}
            for name, (dtype, shape) in inputs.items()
        ],
        "nodes": list(nodes),
        "outputs": outputs or list(inputs),
    }
    Path("graph.json").write_text(json.dumps({"tvmb": 1, "functions": [function]}))
    return "graph.json"


def compiled(model, *flags):
    succeed("compile", model, "-o", "model.tvmb", *flags)
    return "model.tvmb"


def values(*arguments):
    return [output["value"] for output in report("run", *arguments)["outputs"]]
