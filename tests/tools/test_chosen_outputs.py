"""Intermediate values as outputs, and `tvmb.compare` on ONNX models."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import compiled, in_tmp_path, refuse, report, succeed, values  # noqa: F401

import tvmb
from support.json_graphs import graph, node, tensor
from support.onnx_text import parse
from support.running import machine, run

X = np.float32([-1, 2])
CHAIN = """(float[n] x) => (float[n] y) {
    doubled = Add(x, x)
    [rectify] positive = Relu(doubled)
    y = Mul(positive, x) }"""
JSON_CHAIN = graph(
    [tensor("x")],
    [node("add", ["x", "x"], "doubled"), node("multiply", ["doubled", "x"], "product")],
    [{"updates": "x", "value": "doubled"}, {"name": "y", "value": "product"}],
)
STABLEHLO_CHAIN = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
    %0 = stablehlo.add %x, %x : tensor<2xf32>
    %1 = stablehlo.multiply %0, %x : tensor<2xf32>
    return %1 : tensor<2xf32>
}"""


def results(module, *inputs):
    names = [output.name for output in tvmb.compile(module).functions["main"].outputs]
    return dict(zip(names, (y.tolist() for y in run(machine(module), *inputs)), strict=True))


def test_onnx_values_go_by_their_own_names_or_their_nodes():
    module = tvmb.from_onnx(parse(CHAIN), outputs=["y", "rectify", "doubled", "x"])
    assert results(module, X) == {"y": [0, 8], "rectify": [0, 4], "doubled": [-2, 4], "x": [-1, 2]}


def test_what_follows_the_chosen_values_need_not_be_supported():
    model = parse(CHAIN.replace("Mul", "Unheard"))
    assert results(tvmb.from_onnx(model, outputs="doubled"), X) == {"doubled": [-2, 4]}


def test_a_json_graph_still_updates_its_inputs():
    x = X.copy()
    module = tvmb.from_json(JSON_CHAIN, outputs=["doubled", "y"])
    assert results(module, x) == {"doubled": [-2, 4], "y": [2, 8]}
    assert x.tolist() == [-2, 4]


@pytest.mark.parametrize(
    ("outputs", "message"),
    [(["absent"], 'no value "absent"'), (["y", "y"], "asked for twice"), ([""], "needs a name")],
)
def test_a_wrong_choice_is_explained(outputs, message):
    for read, model in ((tvmb.from_onnx, parse(CHAIN)), (tvmb.from_json, JSON_CHAIN)):
        with pytest.raises(tvmb.Error, match=message):
            read(model, outputs=outputs)


def test_the_command_exposes_values():
    onnx.save(parse(CHAIN), "chain.onnx")
    model = compiled("chain.onnx", "--output", "doubled", "--output", "y")
    assert values(model, "-i", "[-1, 2]") == [[-2, 4], [0, 8]]
    assert 'no value "z"' in refuse("compile", "chain.onnx", "-o", model, "--output", "z")

    Path("chain.mlir").write_text(STABLEHLO_CHAIN)
    model = compiled("chain.mlir", "--output", "%0", "--output", "output_0")
    assert values(model, "-i", "[-1, 2]") == [[-2, 4], [2, 8]]


def test_a_model_that_agrees_compares_true():
    onnx.save(parse(CHAIN), "chain.onnx")
    for model, inputs in (("chain.onnx", X), (parse(CHAIN), {"x": [1, np.nan]})):
        found = tvmb.compare(model, inputs)
        assert found
        assert (found.node, str(found)) == (None, "every output agrees with ONNX Runtime")


def test_the_first_node_that_differs_is_named():
    """The two draw different random numbers."""
    model = parse(
        """(float[n] x) => (float[n] y) {
            [double] doubled = Add(x, x)
            pieces = SplitToSequence(doubled)
            whole = ConcatFromSequence<axis = 0>(pieces)
            [draw] drawn = RandomUniformLike<seed = 1.0>(whole)
            [scale] y = Mul(drawn, whole) }"""
    )
    found = tvmb.compare(model, [X])
    assert not found
    assert (found.node, found.output) == ("draw", "y")
    assert str(found).startswith('node "draw" (RandomUniformLike) differs: 2 of 2 elements')
