"""The example plug-in, built as its comment says, from JSON, ONNX, Python and the command."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command_line import ROOT, refuse, report, succeed, values
from command_line import in_tmp_path as in_tmp_path

import tvmb
from support.json_graphs import graph, node, tensor
from support.onnx_text import parse
from support.running import kernel_calls, run, run_in_new_process

X = np.random.default_rng(0).standard_normal((3, 8), np.float32)


def gate(x, sharpness):
    a, b = np.split(x, 2, -1)
    return a / (1 + np.exp(-sharpness * b))


def gated(op="com.example::gate", shape=("n", "m"), dtype="f32"):
    """The op reads a view, and feeds a built-in one."""
    nodes = [
        node("transpose", ["x"], "turned", order=[1, 0]),
        node(op, ["turned"], "gated", sharpness=1.5),
        node("negate", ["gated"], "y"),
    ]
    return graph([tensor("x", dtype, shape)], nodes, ["y"])


def gated_onnx(attributes="sharpness = 2.0", version=1):
    model = parse(f"(float[n, m] x) => (float[n, ?] y) {{ y = com.example.gate<{attributes}>(x) }}")
    model.opset_import.add(domain="com.example", version=version)
    return model


def build(source, library):
    command = [
        "cc",
        "-shared",
        "-fPIC",
        "-O2",
        "-I",
        ROOT / "include",
        source,
        "-o",
        library,
        "-lm",
    ]
    subprocess.run(command, check=True)
    return library


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return build(ROOT / "docs/examples/plugin.c", tmp_path_factory.mktemp("plugin") / "gate.so")


def use_from_python(plugin):
    """A plug-in stays loaded, so this runs in a process of its own."""
    with pytest.raises(tvmb.Error, match=r"unsupported operators: com\.example"):
        tvmb.compile(gated_onnx())
    tvmb.load_plugin(plugin)
    tvmb.load_plugin(plugin)
    assert [kernel.name for kernel in tvmb.kernels("com.example::gate", X)] == ["gate_plain"]

    module = tvmb.from_json(gated())
    module.save("saved.json")
    assert tvmb.from_json("saved.json") == module == tvmb.from_json(gated("com.example::gate@1"))
    tvmb.compile(module).save("model.tvmb")
    executable = tvmb.load("model.tvmb")
    assert executable.functions["main"].outputs[0].shape == ("m", "floordiv(n, 2)")
    vm = tvmb.VirtualMachine(executable)
    for x in (X.T, X.T[:4], X.T[:0]):
        np.testing.assert_allclose(run(vm, x)[0], -gate(x.T, 1.5), rtol=1e-5)
    with pytest.raises(tvmb.Error, match="must have an even size"):
        run(vm, X)
    assert kernel_calls(tvmb.compile(module.bind(x=X.T))) == []

    vm = tvmb.VirtualMachine(tvmb.compile(gated_onnx(version=40)))
    np.testing.assert_allclose(run(vm, X)[0], gate(X, 2), rtol=1e-5)
    assert [call.implementation for call in vm.trace()] == ["gate_plain"]
    for model, complaint in [
        (gated_onnx("steepness = 2.0"), 'no attribute "steepness"'),
        (gated_onnx("sharpness = 2"), "wrong type"),
        (json.dumps(gated(shape=[3, 2])).encode(), "must have an even size"),
        (json.dumps(gated(dtype="f64")).encode(), "x must be f32"),
        (json.dumps(gated("com.example::gate@2")).encode(), "unknown op"),
    ]:
        with pytest.raises(tvmb.Error, match=complaint):
            tvmb.compile(model)


def test_python_calls_a_plugins_op_from_json_and_onnx(plugin):
    run_in_new_process(use_from_python, plugin)


def test_the_command_calls_it_and_a_file_without_it_names_it(plugin):
    Path("model.onnx").write_bytes(gated_onnx().SerializeToString())
    succeed("compile", "model.onnx", "--plugin", plugin, "-o", "model.tvmb")
    (y,) = values("model.tvmb", "--plugin", plugin, "-i", json.dumps(X.tolist()))
    np.testing.assert_allclose(y, gate(X, 2), rtol=1e-5)
    (row,) = report("kernels", "com.example::gate", "--plugin", plugin)["kernels"]
    assert (row["op"], row["name"]) == ("com.example::gate@1", "gate_plain")

    assert 'op "com.example::gate@1" is missing' in refuse("run", "model.tvmb", "--random")
    with pytest.raises(tvmb.Error, match=r'op "com\.example::gate@1" is missing'):
        tvmb.load("model.tvmb")


def test_what_is_no_plugin_is_refused(plugin):
    Path("empty.c").write_text("int nothing;\n")
    assert "exports no function tvmb_plugin" in refuse(
        "kernels", "--plugin", build("empty.c", "empty.so")
    )
    assert "cannot load the plug-in" in refuse("kernels", "--plugin", "empty.c")
    assert "already an op" in refuse("kernels", "--plugin", plugin, "--plugin", plugin)
    with pytest.raises(tvmb.Error, match=r"missing\.so"):
        tvmb.load_plugin("missing.so")
