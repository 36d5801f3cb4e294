"""Small functions whose results are their inputs, each other, or made of nothing at all."""

import numpy as np
import pytest

import tvmb
from support.json_graphs import graph, node, tensor
from support.mlir_text import run_text
from support.onnx_text import Model, assert_same, f32, noise
from support.running import run

at_each_level = pytest.mark.parametrize("level", [0, 2])


def outputs_of(level, parts, *inputs):
    executable = tvmb.compile(tvmb.from_json(graph(*parts)), opt_level=level)
    return run(tvmb.VirtualMachine(executable), *inputs)


def assert_apart(*arrays):
    for i, array in enumerate(arrays):
        assert not any(np.shares_memory(array, other) for other in arrays[:i])


@at_each_level
@pytest.mark.parametrize(
    ("other", "reference"),
    [
        (node("concat", ["x", "x"], "y", axis=1), lambda x: np.concatenate([x, x], 1)),
        (node("transpose", ["x"], "y", order=[1, 0]), np.transpose),
    ],
)
def test_an_input_is_returned_beside_what_is_made_of_it(level, other, reference):
    x = noise(2, 3)
    parts = [tensor("x", shape=["n", 3])], [other], [{"name": "same", "value": "x"}, "y"]
    outputs = outputs_of(level, parts, x)
    assert_same(outputs, [x, reference(x)], rtol=0, atol=0)
    assert_apart(x, *outputs)


@at_each_level
def test_a_stablehlo_tuple_holds_an_input_beside_what_is_made_of_it(level):
    text = """func.func @main(%x: tensor<2x3xf32>)
        -> tuple<tensor<2x3xf32>, tensor<4x3xf32>, tensor<3x2xf32>> {
      %c = stablehlo.concatenate %x, %x, dim = 0
        : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
      %t = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
      %all = stablehlo.tuple %x, %c, %t : tuple<tensor<2x3xf32>, tensor<4x3xf32>, tensor<3x2xf32>>
      return %all : tuple<tensor<2x3xf32>, tensor<4x3xf32>, tensor<3x2xf32>>
    }"""
    x = noise(2, 3)
    outputs = run_text(text, x, opt_level=level)
    assert_same(outputs, [x, np.concatenate([x, x]), x.T], rtol=0, atol=0)


@at_each_level
@pytest.mark.parametrize("value", ["x", "negated", "fixed"])
def test_a_value_is_returned_twice(level, value):
    x = f32([1, 2, 3])
    nodes = [
        node("negate", ["x"], "negated"),
        node("constant", [], "fixed", dtype="f32", value=[7]),
    ]
    twice = [{"name": name, "value": value} for name in ("first", "second")]
    outputs = outputs_of(level, ([tensor("x")], nodes, twice), x)
    assert_same(outputs, [{"x": x, "negated": -x, "fixed": f32([7])}[value]] * 2, rtol=0, atol=0)
    assert_apart(x, *outputs)


@at_each_level
def test_a_stablehlo_function_returns_one_value_twice(level):
    text = """func.func @main(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
      %y = stablehlo.negate %x : tensor<3xf32>
      return %y, %y : tensor<3xf32>, tensor<3xf32>
    }"""
    assert_same(run_text(text, noise(3), opt_level=level), [-noise(3)] * 2, rtol=0, atol=0)


@at_each_level
def test_a_function_of_nothing_fills_a_shape_of_mixed_integers(level):
    nodes = [
        node("constant", [], "narrow", dtype="i32", value=16),
        node("constant", [], "wide", dtype="i64", value=32),
        {"op": "read", "inputs": ["narrow"], "symbol": "rows"},
        {"op": "read", "inputs": ["wide"], "symbol": "columns"},
        node("constant", [], "fill", dtype="i32", value=5),
        node("broadcast", ["fill"], "full", shape=["rows", "columns"]),
    ]
    assert_same(outputs_of(level, ([], nodes, ["full"])), [np.full((16, 32), 5, np.int32)])


def test_an_onnx_model_of_nothing_fills_a_shape_of_mixed_integers():
    model = Model("""() => (y) <int32[1] narrow = {16}, int64[1] columns = {32}> {
        rows = Cast<to = 7>(narrow)
        shape = Concat<axis = 0>(rows, columns)
        y = ConstantOfShape<value = int32[1] {5}>(shape) }""")
    model.gives([], np.full((16, 32), 5, np.int32))


@at_each_level
@pytest.mark.parametrize("shape", [[10], []])
def test_an_input_is_added_to_itself_twice(level, shape):
    x = np.asarray(noise(*shape))
    nodes = [node("add", ["x", "x"], "twice"), node("add", ["twice", "x"], "y")]
    outputs = outputs_of(level, ([tensor("x", shape=shape)], nodes, ["y"]), x)
    assert_same(outputs, [x + x + x], rtol=0, atol=0)


def quantised_case():
    """Sums beyond 2^24, where float32 would round: the first two filters are nearly all extreme."""
    random = np.random.default_rng(0)
    x = random.integers(200, 256, (1, 1, 1, 1024), np.uint8)
    w = random.integers(-128, 128, (1, 1, 1024, 1001), np.int8)
    w[..., 0], w[..., 1] = 127, -128
    x.flat[0] ^= 1 - x.sum() % 2
    a, b = (random.integers(-999, 999, shape, np.int32) for shape in [(1, 1, 1, 1), (1,)])
    sums = x.astype(np.int64) @ w[0, 0].astype(np.int64)
    assert (sums.astype(np.float32).astype(np.int64) != sums).any()
    return x, w, a, b, (sums - np.tile(a * b, (1, 1, 1, 1001))).astype(np.int32)


@at_each_level
@pytest.mark.parametrize("weights", ["argument", "constant"])
def test_a_convolution_of_bytes_minus_a_tiled_product_is_exact(level, weights):
    x, w, a, b, expected = quantised_case()
    inputs = [tensor("x", "u8", x.shape), tensor("w", "i8", w.shape)]
    inputs += [tensor("a", "i32", a.shape), tensor("b", "i32", b.shape)]
    window = {"strides": [1, 1], "dilations": [1, 1], "pad_low": [0, 0], "pad_high": [0, 0]}
    nodes = [
        node("cast", ["x"], "wide_x", dtype="i32"),
        node("cast", ["w"], "wide_w", dtype="i32"),
        node("conv", ["wide_x", "wide_w"], "sums", groups=1, **window),
        node("multiply", ["a", "b"], "product"),
        node("broadcast", ["product"], "tiled", shape=[1, 1, 1, 1001]),
        node("subtract", ["sums", "tiled"], "y"),
    ]
    module, feeds = tvmb.from_json(graph(inputs, nodes, ["y"])), {"x": x, "w": w, "a": a, "b": b}
    if weights == "constant":
        module = module.bind(w=feeds.pop("w"))
    vm = tvmb.VirtualMachine(tvmb.compile(module, opt_level=level))
    assert_same(run(vm, **feeds), [expected])


@at_each_level
def test_a_stablehlo_convolution_of_bytes_minus_a_tiled_product_is_exact(level):
    text = """func.func @main(%x: tensor<1x1x1x1024xui8>, %w: tensor<1x1x1024x1001xi8>,
        %a: tensor<1x1x1x1xi32>, %b: tensor<1xi32>) -> tensor<1x1x1x1001xi32> {
      %sums = stablehlo.convolution(%x, %w)
        dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {}
        {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
        : (tensor<1x1x1x1024xui8>, tensor<1x1x1024x1001xi8>) -> tensor<1x1x1x1001xi32>
      %c = stablehlo.reshape %b : (tensor<1xi32>) -> tensor<1x1x1x1xi32>
      %product = stablehlo.multiply %a, %c : tensor<1x1x1x1xi32>
      %tiled = stablehlo.broadcast_in_dim %product, dims = [0, 1, 2, 3]
        : (tensor<1x1x1x1xi32>) -> tensor<1x1x1x1001xi32>
      %y = stablehlo.subtract %sums, %tiled : tensor<1x1x1x1001xi32>
      return %y : tensor<1x1x1x1001xi32>
    }"""
    *inputs, expected = quantised_case()
    assert_same(run_text(text, *inputs, opt_level=level), [expected])


def test_an_onnx_convolution_of_bytes_minus_a_tiled_product_is_exact():
    model = Model("""(uint8[1, 1, 1, 1024] x, int8[1, 1, 1024, 1001] w, int32[1, 1, 1, 1] a,
        int32[1] b) => (y) <int64[4] repeats = {1, 1, 1, 1001}> {
        channels_first = Transpose<perm = [0, 3, 1, 2]>(x)
        filters = Transpose<perm = [3, 2, 0, 1]>(w)
        sums = ConvInteger(channels_first, filters)
        channels_last = Transpose<perm = [0, 2, 3, 1]>(sums)
        product = Mul(a, b)
        tiled = Tile(product, repeats)
        y = Sub(channels_last, tiled) }""")
    *inputs, expected = quantised_case()
    model.gives(inputs, expected)
