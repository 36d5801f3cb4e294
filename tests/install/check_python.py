"""Each way to install the Python package, in a fresh environment. `tools/test packaging` runs this,
with MiniLM's path in $TVMB_MINILM."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from installing import OPTIONS, ROOT, SQUARE, dynamic_entries, run

MINILM = os.environ["TVMB_MINILM"]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
INPUTS = {
    "input_ids": [[101, 7592, 2088, 102]],
    "attention_mask": [[1, 1, 1, 1]],
    "token_type_ids": [[0, 0, 0, 0]],
}
RUN_MODEL = """
import json, sys, numpy, tvmb
vm = tvmb.VirtualMachine(tvmb.compile(sys.argv[1]))
outputs = vm["main"](**json.loads(sys.argv[2]))
numpy.save("python.npy", outputs[0] if isinstance(outputs, tuple) else outputs)
"""


def make_wheel(folder):
    run(ROOT / "tools/wheel", folder, *OPTIONS)
    return next(folder.glob("tvmb-*-abi3-manylinux*.whl"))


def make_sdist(folder):
    run("git", "clone", "--quiet", ROOT, folder / "clone")
    hook = f"import mesonpy; mesonpy.build_sdist('..', {{'setup-args': {OPTIONS}}})"
    run(sys.executable, "-c", hook, cwd=folder / "clone")
    return next(folder.glob("tvmb-*.tar.gz"))


SOURCES = {"wheel": make_wheel, "sdist": make_sdist, "git": lambda _: f"git+file://{ROOT}"}


@pytest.fixture(scope="module", params=SOURCES)
def environment(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    source = SOURCES[request.param](folder)
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    settings = [f"--config-settings=setup-args={option}" for option in OPTIONS]
    run(*PIP, "--python", folder / "venv/bin/python", "install", "--no-compile", *settings, source)
    return folder / "venv"


def package_of(environment):
    return Path(run(environment / "bin/python", "-c", "import tvmb; print(*tvmb.__path__)").strip())


def test_the_command_and_the_package_run_minilm(environment, tmp_path):
    command = environment / "bin/tvmb"
    given = [f"--input={name}={json.dumps(value)}" for name, value in INPUTS.items()]
    run(command, "compile", MINILM, "-o", "m.tvmb", cwd=tmp_path)
    run(command, "run", "m.tvmb", *given, "-o", ".", cwd=tmp_path)
    run(environment / "bin/python", "-c", RUN_MODEL, MINILM, json.dumps(INPUTS), cwd=tmp_path)
    expected = onnxruntime.InferenceSession(MINILM).run(None, INPUTS)[0]
    for name in ("output_0.npy", "python.npy"):
        np.testing.assert_allclose(np.load(tmp_path / name), expected, atol=1e-4)


def test_both_multiply_with_the_openblas_of_the_environment(environment, tmp_path):
    (tmp_path / "m.json").write_text(json.dumps(SQUARE))
    x = np.arange(1024.0).reshape(32, 32)
    np.save(tmp_path / "x.npy", x)
    run(environment / "bin/tvmb", "compile", "m.json", "-o", "m.tvmb", cwd=tmp_path)
    inputs = json.dumps({"x": x.tolist()})
    for result, command in {
        "output_0": [environment / "bin/tvmb", "run", "m.tvmb", "-i", "x.npy", "-o", "."],
        "python": [environment / "bin/python", "-c", RUN_MODEL, "m.json", inputs],
    }.items():
        run(*command, cwd=tmp_path, LD_DEBUG="files", LD_DEBUG_OUTPUT=tmp_path / f"{result}-log")
        loaded = "".join(log.read_text() for log in tmp_path.glob(f"{result}-log.*"))
        assert "scipy_openblas32/lib/libscipy_openblas.so" in loaded
        assert "libopenblas.so.0" not in loaded
        np.testing.assert_array_equal(np.load(tmp_path / f"{result}.npy"), x @ x)


def test_the_package_is_typed(environment, tmp_path):
    script = "import tvmb; reveal_type(tvmb.Tensor(1).shape)"
    mypy = [sys.executable, "-m", "mypy", "--python-executable", environment / "bin/python"]
    assert "tuple[" in run(*mypy, "-c", script, cwd=tmp_path)


def test_a_plugin_builds_on_the_headers_of_the_package(environment, tmp_path):
    headers = package_of(environment) / "include"
    source = ROOT / "docs/examples/plugin.c"
    run("gcc", "-shared", "-fPIC", "-I", headers, source, "-o", "gate.so", "-lm", cwd=tmp_path)
    run(environment / "bin/python", "-c", "import tvmb; tvmb.load_plugin('gate.so')", cwd=tmp_path)


def test_the_wheel_needs_no_system_package(environment):
    if not environment.parent.name.startswith("wheel"):
        pytest.skip("a build from source uses the system's jansson")
    package = package_of(environment)
    for binary in (environment / "bin/tvmb", package / "_core.abi3.so"):
        assert not any("jansson" in name for name in dynamic_entries(binary, "NEEDED"))
    assert (package / "licences/jansson/LICENSE").is_file()
