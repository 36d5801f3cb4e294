"""Whatever a model calls its inputs, sizes, nodes and metadata, each output shows it as text."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from command_line import compiled, refuse, report, succeed, write_graph
from command_line import in_tmp_path as in_tmp_path
from onnx import TensorProto, helper

import tvmb

NAMES = {
    "quotes": "\"'\\%s%n",
    "newline": "a\r\nforged",
    "terminal": "\x1b]0;title\x07\x1b[2J\x9b\x7f",
    "bidi": "\u202egnp\u2066\u200f\u061c\u2028",
    "path": "../../escaped/",
    "long": "é" * 40_000,
    "bytes": "\udcff\udcc0\udc80\udced\udca0\udc80",
}
CONTROLS = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u061c\u200f\u2028-\u202e\u2066-\u2069]|\nforged")
X = np.ones(3, np.float32)


@pytest.fixture(params=NAMES)
def name(request):
    return NAMES[request.param]


def onnx_file(name, operator="Add"):
    """Protobuf takes only UTF-8, so the name goes in afterwards, in place of as many bytes."""
    spelt = name.encode(errors="surrogateescape")
    mark = "#" * len(spelt)
    ports = [
        helper.make_tensor_value_info(port + mark, TensorProto.FLOAT, [port.upper() + mark])
        for port in "xyz"
    ]
    node = helper.make_node(operator, ["x" + mark, "y" + mark], ["z" + mark], "n" + mark)
    graph = helper.make_graph([node], "g", ports[:2], ports[2:])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
    helper.set_model_props(model, {"k" + mark: "v" + mark})
    Path("model.onnx").write_bytes(model.SerializeToString().replace(mark.encode(), spelt))
    return "model.onnx"


def as_in_json(name):
    """A byte that is no UTF-8 is shown as the character of that number."""
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), name)


def assert_text(printed):
    printed.encode()
    assert not CONTROLS.search(printed)


def test_what_the_command_prints(name):
    source = onnx_file(name)
    model, inputs = compiled(source), ["-i", "[1]", "-i", "[2]"]
    for arguments in (
        ["compile", source, "--emit", "text", "--dump-after", "all"],
        ["inspect", model],
        ["inspect", model, "--dot"],
        ["run", model, *inputs],
        ["bench", model, *inputs, "-n1"],
        ["profile", model, *inputs, "-n1"],
    ):
        assert_text(succeed(*arguments))
    for arguments in (
        ["run", model],
        ["run", model, "--random"],
        ["run", model, "--dim", "other=1"],
        ["run", model, "-i", "[1, 2]", "-i", "[1, 2, 3]"],
        ["run", model, "-i", "[[1]]", "-i", "[1]"],
        ["run", model, "-i", '["inf"]', "-i", '["-inf"]', "--stop-at-nan"],
        ["compile", onnx_file(name, "Unheard"), "-o", "out"],
    ):
        assert_text(refuse(*arguments))


def test_what_the_command_writes(name):
    source = onnx_file(name)
    model, inputs, shown = compiled(source), ["-i", "[1]", "-i", "[2]"], as_in_json(name)
    described = report("inspect", model)
    assert described["functions"][0]["inputs"][0]["name"] == "x" + shown
    assert described["metadata"] == {"k" + shown: "v" + shown}
    ran = report("run", model, *inputs, "-o", "a/b/out", "--dump", "a/b/dump")
    assert ran["outputs"][0]["name"] == "z" + shown
    assert report("profile", model, *inputs, "-n1", "--trace", "trace.json")["calls"]
    succeed("compile", source, "--emit", "json", "-o", "graph.json")
    succeed("run", compiled("graph.json"), *inputs, "-o", "out.safetensors")

    for path in ("a/b/dump/index.json", "trace.json", "graph.json"):
        assert_text(Path(path).read_text())
        assert json.loads(Path(path).read_text())
    assert report("inspect", "model.tvmb")["functions"] == described["functions"]
    assert {str(path) for path in Path().rglob("*.*")} == {
        *("model.onnx", "model.tvmb", "trace.json", "graph.json", "out.safetensors"),
        *("a/b/out/output_0.npy", "a/b/dump/index.json", "a/b/dump/call_0_0.npy"),
    }


def test_what_python_shows(name):
    module = tvmb.from_onnx(onnx_file(name))
    executable = tvmb.compile(module)
    vm, signature = tvmb.VirtualMachine(executable), executable.functions["main"]
    assert signature.inputs[0].name == "x" + name.encode(errors="surrogateescape").decode(
        errors="replace"
    )
    np.testing.assert_array_equal(vm["main"](X, X), X + X)
    for shown in (module, executable, executable.disassemble(), signature, *signature.inputs):
        assert_text(f"{shown} {shown!r}")
    assert_text(repr(vm.trace()))

    for action in (
        lambda: vm["main"](X),
        lambda: vm["main"](X, X[:2]),
        lambda: vm["main"](X, X[None]),
        lambda: vm["main"](X, X.astype(np.float64)),
        lambda: vm["main"](X, other=X),
        lambda: vm[name],
        lambda: tvmb.from_onnx(onnx_file(name, "Unheard")),
    ):
        with pytest.raises(tvmb.Error) as raised:
            action()
        assert_text(str(raised.value))


@pytest.mark.parametrize("name", [NAMES[kind] for kind in ("newline", "terminal", "bidi")])
def test_functions_and_sources_from_json_and_mlir(name):
    spelt = "".join(f"\\{byte:02X}" for byte in name.encode())
    Path("model.mlir").write_text(f"""
        func.func @"{spelt}"(%x: tensor<?xf32> loc("{spelt}")) -> tensor<?xf32> {{
          %0 = stablehlo.negate %x : tensor<?xf32> loc("{spelt}")
          return %0 : tensor<?xf32>
        }}""")
    model = compiled("model.mlir")
    assert_text(succeed("inspect", model))
    assert_text(succeed("profile", model, "-f", name, "-i", "[1]", "-n1"))
    assert_text(refuse("run", model, "-f", "other"))
    executable = tvmb.load(model)
    assert_text(f"{executable} {tvmb.VirtualMachine(executable)[name]}")
    with pytest.raises(tvmb.Error) as raised:
        tvmb.from_json(write_graph({"x": ("f32", [])}, outputs=[name]))
    assert_text(str(raised.value))


def test_an_output_cannot_pass_for_the_metadata_of_a_safetensors_file():
    model = compiled(write_graph({"__metadata__": ("f32", [])}))
    assert "__metadata__" in refuse("run", model, "-i", "1", "-o", "out.safetensors")
