"""What each subcommand of `tvmb` does."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from command_line import ENCODER, ROOT, compiled, refuse, report, succeed, values, write_graph
from command_line import in_tmp_path as in_tmp_path
from onnx import TensorProto, helper, numpy_helper, save
from safetensors.numpy import load_file, save_file

SUBCOMMANDS = ["compile", "run", "inspect", "bench", "profile", "tune", "kernels", "passes"]


def test_version_is_the_projects():
    version = re.search(r" version: '(.+?)'", (ROOT / "meson.build").read_text())[1]
    assert succeed("--version") == f"tvmb {version}\n"


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_help_and_the_manual_list_the_same_flags(name):
    assert f"  {name} " in succeed("--help")
    assert succeed("help", name) == succeed(name, "--help")
    helped = set(re.findall(r"^ .{5}(--[\w-]+)", succeed(name, "--help"), re.MULTILINE))
    section = (ROOT / "docs/command.md").read_text().split(f"## tvmb {name}")[1].split("\n## ")[0]
    rows = "".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE))
    assert set(re.findall(r"--[\w-]+", rows)) == helped - {"--help"}


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2"])
def test_the_shipped_graph_finds_eigenvalues_at_any_size(level):
    model = compiled(ROOT / "docs/examples/power_iteration.json", level)
    for n in (1, 5, 70):
        matrix = np.random.default_rng(n).random((n, n), np.float32)
        np.save("matrix.npy", matrix)
        eigenvalue, vector, iterations = values(model, "-i", "matrix.npy")
        assert eigenvalue == pytest.approx(np.abs(np.linalg.eigvals(matrix)).max(), rel=1e-5)
        np.testing.assert_allclose(matrix @ vector, eigenvalue * np.array(vector), rtol=1e-4)
        assert 0 < iterations < 1000


def test_the_manuals_first_graph_runs():
    manual = (ROOT / "docs/json.md").read_text()
    Path("graph.json").write_text(manual.split("```json")[1].split("```")[0])
    assert succeed("run", compiled("graph.json"), "-i", "[[1, 1]]") == "y: f32[1, 2] = [[4, 0]]\n"


def test_an_onnx_model_runs_from_the_file_and_from_its_json_form():
    weight = np.random.default_rng(0).standard_normal((24, 40), np.float32)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["p"]), helper.make_node("Relu", ["p"], ["y"])],
        "dense",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 24])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", 40])],
        [numpy_helper.from_array(weight, "w")],
    )
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), "dense.onnx")
    succeed("compile", "dense.onnx", "--emit", "json", "-o", "dense.json")
    (saved,) = load_file("dense.json.safetensors").values()
    np.testing.assert_array_equal(saved, weight)

    x = np.random.default_rng(1).standard_normal((3, 24), np.float32)
    np.save("x.npy", x)
    for source in ("dense.onnx", "dense.json"):
        succeed("run", compiled(source), "-i", "x=x.npy", "-o", "a/b")
        np.testing.assert_allclose(
            np.load("a/b/output_0.npy"), np.maximum(x @ weight, 0), atol=1e-5
        )


def test_an_output_that_is_named_like_a_numpy_file_never_becomes_a_folder():
    model = compiled(write_graph({"x": ("i32", [2])}))
    succeed("run", model, "-i", "[1, 2]", "-o", "y.npy")
    assert np.load("y.npy").tolist() == [1, 2]
    assert "no .npz" in refuse("run", model, "--random", "-o", "both.npz")
    model = compiled(write_graph({"x": ("i32", [2]), "z": ("i32", [])}))
    assert "but there are 2" in refuse("run", model, "--random", "-o", "both.npy")
    assert not list(Path().glob("both*"))


def test_a_graph_takes_weights_from_a_checkpoint():
    save_file({"fc.bias": np.array([1, 2], np.float16)}, "model.safetensors", {"format": "pt"})
    nodes = [{"op": "constant", "outputs": ["y"], "weight": "fc.bias"}]
    graph = {"tvmb": 1, "weights": "model.safetensors"}
    graph["functions"] = [{"nodes": nodes, "outputs": ["y"]}]
    Path("graph.json").write_text(json.dumps(graph))
    assert values(compiled("graph.json")) == [[1, 2]]


def test_emitted_text_shows_the_effect_of_the_level():
    plain, fused = (succeed("compile", ENCODER, "--emit=text", level) for level in ("-O0", "-O2"))
    assert len(fused.splitlines()) < len(plain.splitlines())
    assert succeed("compile", ENCODER, "--emit=text", "-o", "graph.txt") == ""
    assert Path("graph.txt").read_text() == fused


def test_compiling_twice_gives_the_same_bytes():
    first = Path(compiled(ENCODER)).read_bytes()
    assert report("compile", ENCODER, "-o", "again.tvmb")["bytes"] == len(first)
    assert Path("again.tvmb").read_bytes() == first


def test_shape_and_bind_change_the_signature():
    inputs = {"x": ("f32", [1, 2]), "gain": ("f32", []), "bias": ("f32", [2])}
    nodes = [
        {"op": "multiply", "inputs": ["x", "gain"], "outputs": ["scaled"]},
        {"op": "add", "inputs": ["scaled", "bias"], "outputs": ["y"]},
    ]
    np.save("bias.npy", np.array([10, 20], np.float32))
    flags = ["--shape", "x=batch,2", "--bind", "gain=3", "--bind", "bias=bias.npy"]
    model = compiled(write_graph(inputs, nodes, ["y"]), *flags)
    (function,) = report("inspect", model)["functions"]
    assert function["inputs"] == [{"name": "x", "dtype": "f32", "shape": ["batch", 2]}]
    assert values(model, "-i", "[[1, 2], [3, 4]]") == [[[13, 26], [19, 32]]]


def test_functions_are_chosen_by_name_and_metadata_is_shown():
    functions = [
        {
            "name": name,
            "inputs": [{"name": "x", "dtype": "i32", "shape": ["n"]}],
            "nodes": [{"op": name, "inputs": ["x"], "outputs": ["y"]}],
            "outputs": ["y"],
        }
        for name in ("abs", "negate")
    ]
    graph = {"tvmb": 1, "metadata": {"licence": "MIT"}, "functions": functions}
    Path("graph.json").write_text(json.dumps(graph))
    model = compiled("graph.json")
    assert values(model, "-f", "abs", "-i", "[-1, 2]") == [[1, 2]]
    assert values(model, "--function=negate", "-i", "[-1, 2]") == [[1, -2]]

    brief = succeed("inspect", model, "--brief", "--verify")
    assert "function negate\n  input  x: i32[n]\n  output y: i32[n]\n" in brief
    assert brief.endswith('metadata licence: "MIT"\n')
    full = report("inspect", model)
    assert full["metadata"] == {"licence": "MIT"}
    assert succeed("inspect", model) == f"{brief}\n{full['bytecode']}"
    assert "negate" in full["bytecode"]


def test_an_updated_input_is_reported_and_its_file_is_left_alone():
    nodes = [{"op": "add", "inputs": ["x", 1], "outputs": ["y"]}]
    model = compiled(write_graph({"x": ("i64", [2])}, nodes, [{"updates": "x", "value": "y"}]))
    np.save("x.npy", [1, 2])
    assert succeed("run", model, "-i", "x.npy") == "x (updated): i64[2] = [2, 3]\n"
    (updated,) = report("run", model, "-i", "x.npy", "-o", ".")["updated"]
    assert np.load(updated["file"]).tolist() == [2, 3]
    assert np.load("x.npy").tolist() == [1, 2]


def test_a_large_output_is_summarised():
    np.save("x.npy", np.array([*range(29), np.nan], np.float32))
    printed = succeed("run", compiled(write_graph({"x": ("f32", ["n"])})), "-i", "x.npy")
    assert printed == "x: f32[30] = 0, 1, 2, 3, 4, ... (min 0, mean 14, max 28, 1 NaN)\n"


def test_names_from_a_model_stay_text():
    name = '../\x1b[2J\x9b\n"%s'
    model = compiled(write_graph({name: ("f32", ["'\x1b'"])}))
    for arguments in (
        ["inspect"],
        ["run", "-i", "[1]", "-o", "out"],
        ["bench", "-i", "[1]", "-n1"],
    ):
        printed = succeed(arguments[0], model, *arguments[1:])
        assert json.dumps(name) in printed
        assert not set(printed) & set("\x1b\x9b")
    assert [path.name for path in Path("out").iterdir()] == ["output_0.npy"]
    assert report("run", model, "-i", f"{name}=[1]")["outputs"][0]["name"] == name


def test_bench_makes_up_inputs_and_orders_its_times():
    model = compiled(ENCODER)
    timed = report("bench", model, "--dim", "batch=2", "--dim", "length=5", "-n", 20, "--threads=1")
    assert timed["runs"] == 20
    assert [each["shape"] for each in timed["inputs"]] == [[2, 5]] * 3
    seconds = timed["seconds"]
    assert 0 < seconds["min"] <= seconds["median"] <= seconds["p90"] <= seconds["max"] < 10
    assert "over 3 calls" in succeed("bench", model, "-i", "[[1, 2]]", "-n", 3)


def test_bench_leaves_an_optional_input_to_its_default():
    line = ["bench", ROOT / "tests/golden/format1/control.tvmb", "-f", "scale", "--dim=n=2", "-n1"]
    assert succeed(*line).startswith("scale(x: f32[2], by: default)")
    assert [each["name"] for each in report(*line)["inputs"]] == ["x"]


def test_an_axis_named_by_a_formula_follows_from_its_symbols():
    shapes = {"past": ["n"], "mask": ["n + 1"]}
    values = [helper.make_tensor_value_info(k, TensorProto.FLOAT, v) for k, v in shapes.items()]
    save(
        helper.make_model(
            helper.make_graph([], "graph", values, values),
            ir_version=8,
            opset_imports=[helper.make_opsetid("", 18)],
        ),
        "model.onnx",
    )
    outputs = report("run", compiled("model.onnx"), "--dim", "n=3")["outputs"]
    assert [output["shape"] for output in outputs] == [[3], [4]]


def test_kernels_are_listed_by_priority_and_capped_by_the_environment():
    kernels = report("kernels", "matmul", env={**os.environ, "TVMB_ISA": "portable"})["kernels"]
    assert {kernel["op"] for kernel in kernels} == {"matmul"}
    on_cpu = [kernel for kernel in kernels if kernel["device"] == "cpu"]
    assert all(kernel["available"] == (kernel["isa"] == "portable") for kernel in on_cpu)
    priorities = [kernel["priority"] for kernel in kernels]
    assert priorities == sorted(priorities, reverse=True)
    assert len(succeed("kernels").splitlines()) == 1 + len(report("kernels")["kernels"])


def test_without_a_gpu_its_kernels_are_listed_and_inspected_but_cannot_run():
    hidden = {"env": {**os.environ, "CUDA_VISIBLE_DEVICES": "", "STANDIN_GPUS": "0"}}
    on_gpu = [k for k in report("kernels", **hidden)["kernels"] if k["device"] == "cuda"]
    assert {"map", "matmul", "attention"} <= {kernel["op"] for kernel in on_gpu}
    assert not any(kernel["available"] for kernel in on_gpu)

    model = compiled(ENCODER)
    listing = succeed("inspect", model, "--brief", "--device", "cuda:3", **hidden)
    assert listing.endswith("ops that cuda:3 leaves to the CPU: none\n")
    assert "abacus" in refuse("inspect", model, "--device", "abacus")
    assert "no CUDA " in refuse("run", model, "--random", "--device", "cuda", **hidden)
