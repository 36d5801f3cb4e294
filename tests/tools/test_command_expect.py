"""`tvmb run --expect`, on a model that returns its inputs."""

import json
from pathlib import Path

import numpy as np
import pytest
from command_line import ROOT, attempt, compiled, refuse, succeed, write_graph
from command_line import in_tmp_path as in_tmp_path
from safetensors.numpy import save_file

NAN, INF = np.nan, np.inf
DTYPES = {"float16": "f16", "float32": "f32", "int64": "i64", "uint64": "u64", "bool": "bool"}


def f32(*values):
    return np.array(values, np.float32)


def compare(ours, theirs, *flags):
    np.save("ours.npy", ours)
    np.save("theirs.npy", theirs)
    model = compiled(write_graph({"y": (DTYPES[ours.dtype.name], list(ours.shape))}))
    result = attempt("run", model, "-i", "ours.npy", "--expect", "theirs.npy", "--json", *flags)
    found = json.loads(result.stdout)["outputs"][0]["reference"]
    assert result.returncode == (0 if found["matches"] else 1)
    return found


@pytest.mark.parametrize(
    ("ours", "theirs", "flags", "matches"),
    [
        (f32(NAN, INF, -INF, 0), f32(NAN, INF, -INF, -0.0), "", True),
        (f32(NAN), f32(1), "--atol 1e30", False),
        (f32(1), f32(NAN), "--atol 1e30", False),
        (f32(1), f32(INF), "--rtol 1", False),
        (f32(-INF), f32(INF), "", False),
        (f32(1, 0), f32(1.00005, 5e-5), "", True),
        (f32(1), f32(1.0000001), "--rtol 0 --atol 0", False),
        (f32(1e-7), f32(2e-7), "", False),
        (f32(1, 1e6), f32(1.01, 1e6), "", False),
        (f32(1, 1), f32(1.001, 1), "", False),
        (np.ones(2, np.float16), f32(1.001, 1), "", True),
        (f32(0.1), np.array([0.1]), "", True),
        (f32(1), np.array([1]), "", False),
        (f32(1), np.float32(1), "", False),
        (f32(1, 1), f32(1), "", False),
        (f32(), f32(), "", True),
        (np.array([1000]), np.array([1001]), "--rtol 0.1 --atol 2", False),
        (np.array([-7]), np.array([-7], np.int8), "", True),
        (np.array([2**62]), np.array([2**62 + 1]), "", False),
        (np.array([2**64 - 1], np.uint64), np.array([-1]), "", False),
        (np.array([True]), np.array([1], np.uint8), "", False),
    ],
)
def test_what_counts_as_a_match(ours, theirs, flags, matches):
    assert compare(ours, theirs, *flags.split())["matches"] == matches


def test_differences_are_those_that_numpy_finds():
    random = np.random.default_rng(0)
    ours = random.standard_normal((3, 4, 5), np.float32)
    theirs = np.asfortranarray(ours + 0.1 * random.standard_normal(ours.shape))
    wrong = ~np.isclose(ours, theirs, rtol=0.1, atol=0.05)
    gaps = np.abs(ours - theirs) * wrong
    found = compare(ours, theirs, "--rtol", "0.1", "--atol", "0.05")
    assert (found["differing"], found["largest_difference"]) == (wrong.sum(), gaps.max())
    assert found["first"]["index"] == np.argwhere(wrong)[0].tolist()
    assert found["worst"]["index"] == np.argwhere(gaps == gaps.max())[0].tolist()


def test_the_manuals_report_is_the_real_one():
    model = compiled(write_graph({"y": ("f32", [2, 2])}))
    result = attempt("run", model, "-i", "[[1, 2], [3, 4]]", "--expect", "y=[[1, 2.5], [3, 8]]")
    assert result.returncode == 1
    assert f"8]]'\n{result.stdout}{result.stderr}```" in (ROOT / "docs/command.md").read_text()


@pytest.mark.parametrize(
    "references", ["out", "b=b.npy a.npy", "named.npz", "unnamed.npz", "named.safetensors"]
)
def test_references_come_in_every_form_that_inputs_do(references):
    run = ["run", compiled(write_graph({"a": ("f32", [1]), "b": ("f32", [1])})), "-i", "[1]", "-i"]
    succeed(*run, "[2]", "-o", "out")
    np.save("a.npy", f32(1))
    np.save("b.npy", f32(2))
    np.savez("named.npz", b=f32(2), a=f32(1))
    np.savez("unnamed.npz", f32(1), f32(2))
    save_file({"b": f32(2), "a": f32(1)}, "named.safetensors")
    flags = [f"--expect={each}" for each in references.split()]
    assert succeed(*run, "[2]", *flags).count("matches") == 2

    # The references are read before -o replaces them.
    result = attempt(*run, "[3]", *flags, "-o", "out")
    assert (result.returncode, result.stderr) == (1, 'tvmb: the reference differs for "b"\n')
    assert np.load(Path("out/output_1.npy")) == 3


def test_a_folder_with_an_output_that_the_model_lacks_is_refused():
    succeed(
        "run", compiled(write_graph({"a": ("f32", []), "b": ("f32", [])})), "--random", "-o", "."
    )
    model = compiled(write_graph({"a": ("f32", [])}))
    assert "more outputs" in refuse("run", model, "--random", "--expect", ".")


def test_a_result_without_a_reference_is_marked():
    model = compiled(write_graph({"a": ("f32", []), "b": ("f32", [])}))
    printed = succeed("run", model, "-i", "1", "-i", "2", "--expect", "b=2")
    assert printed.startswith("a: f32[] = 1\n  has no reference\nb: f32[] = 2\n  matches")
