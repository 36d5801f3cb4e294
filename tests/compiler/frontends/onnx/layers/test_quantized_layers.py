"""Integer products against NumPy, and the com.microsoft operators on quantised tensors."""

import numpy as np
import onnx
import pytest
from layer_check import Node, integers, normal

import tvmb
from support.mlir_text import run_text
from support.onnx_text import Model
from support.running import kernel_calls

U8, I8 = np.uint8, np.int8


def codes(dtype, *shape):
    return integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, *shape, dtype=dtype)


def quantized(dtype, *shape, scale=0.031, zero=113):
    """Codes, a scale and a zero point."""
    return codes(dtype, *shape), *parameters(dtype, scale, zero)


def parameters(dtype, scale, zero=101):
    return np.array(scale, np.float32), np.array(zero + np.iinfo(dtype).min, dtype)


def microsoft(op, *inputs, varying=(0,), **attributes):
    weights = [i for i in range(len(inputs)) if i not in varying]
    return Node(op, *inputs, weights=weights, domain="com.microsoft", **attributes)


def assert_within_a_step(node):
    """A value that is all but halfway between two codes may round to either."""
    (wanted,) = node.run_in_onnxruntime()
    assert len(np.unique(wanted)) > 4
    for symbolic in (False, True):
        for level in (0, 2):
            (actual,) = node.run(node.machine(symbolic, level))
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            steps = np.abs(actual.astype(int) - wanted)
            assert steps.max() <= 1
            assert steps.mean() < 0.02


@pytest.mark.parametrize("weights", [(), (1, 3), (1, 2, 3)])
@pytest.mark.parametrize("right", [U8, I8])
@pytest.mark.parametrize("left", [U8, I8])
def test_matmul_integer_equals_numpy(left, right, weights):
    a, b = codes(left, 2, 9, 301), codes(right, 301, 37)
    a_zero, b_zeros = codes(left, 1), codes(right, 37)
    node = Node("MatMulInteger", a, b, a_zero, b_zeros, weights=weights)
    node.check((a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zeros))
    assert "integer_product" in kernel_calls(tvmb.compile(node.model()))


def test_products_with_a_zero_for_each_row_or_a_batch_of_weights_are_exact():
    a, zeros = codes(U8, 5, 700), codes(U8, 5)
    b = codes(I8, 700, 3)
    wanted = (a.astype(np.int32) - zeros[:, None]) @ b.astype(np.int32)
    Node("MatMulInteger", a, b, zeros, weights=[1]).check(wanted)
    batch = codes(I8, 2, 700, 3)
    Node("MatMulInteger", a, batch).check(a.astype(np.int32) @ batch.astype(np.int32))


@pytest.mark.parametrize(("groups", "features"), [(1, 5), (2, 6), (3, 21), (6, 6), (6, 12)])
@pytest.mark.parametrize(("left", "right"), [(U8, U8), (I8, I8), (U8, I8)])
def test_conv_integer_pads_with_the_zero_point(left, right, groups, features):
    x, w = codes(left, 2, 6, 7, 9), codes(right, features, 6 // groups, 3, 2)
    zero, zeros = np.array(77, left), codes(right, features)
    window = {"group": groups, "pads": [1, 2, 0, 1], "strides": [2, 1], "dilations": [1, 2]}
    centred = x.astype(np.float32) - zero, w.astype(np.float32) - zeros[:, None, None, None]
    (wanted,) = Node("Conv", *centred, **window).run_in_onnxruntime()
    node = Node("ConvInteger", x, w, zero, zeros, weights=[1, 3], **window)
    node.check(wanted.astype(np.int32))
    assert "integer_product" in kernel_calls(tvmb.compile(node.model()))


@pytest.mark.parametrize(
    ("x_axis", "w_axis", "is_integer"),
    [(0, 1, False), (1, 1, False), (None, 0, False), (None, 1, True)],
)
def test_only_scales_that_leave_the_sum_make_an_integer_product(x_axis, w_axis, is_integer):
    x_parameters = "s, z" if x_axis is None else "scales, zeros"
    model = Model(f"""(uint8[3, 3] x, uint8[3, 3] w) => (float[3, 3] y)
        <float s = {{0.5}}, uint8 z = {{3}}, float[3] scales = {{1, 2, 4}},
         uint8[3] zeros = {{1, 9, 200}}>
        {{
            a = DequantizeLinear<axis = {x_axis or 0}>(x, {x_parameters})
            b = DequantizeLinear<axis = {w_axis}>(w, scales, zeros)
            y = MatMul(a, b)
        }}""")
    model.matches_onnx_runtime(codes(U8, 3, 3), codes(U8, 9).reshape(3, 3))
    assert ("integer_product" in kernel_calls(tvmb.compile(model.proto))) == is_integer


@pytest.mark.parametrize("again", ["s, z", "t, z", "s, other", "negative, z"])
def test_codes_that_are_padded_pooled_and_joined_keep_their_values(again):
    Model(f"""(uint8[1, 2, 5, 6] x) => (uint8[] y)
        <float s = {{0.25}}, float t = {{0.5}}, float negative = {{-0.25}}, uint8 z = {{70}},
         uint8 other = {{9}}, int64[8] pads = {{0, 0, 1, 0, 0, 0, 0, 2}}>
        {{
            a = DequantizeLinear(x, s, z)
            b = DequantizeLinear(x, negative, other)
            joined = Concat<axis = 1>(a, b)
            padded = Pad(joined, pads)
            pooled = MaxPool<kernel_shape = [2, 2]>(padded)
            y = QuantizeLinear(pooled, {again})
        }}""").matches_onnx_runtime(codes(U8, 1, 2, 5, 6))


def test_only_quantizing_has_its_division_done_ahead_of_time():
    def model(result, last):
        return Model(f"""(int32[n] x) => ({result}[n] y) <float s = {{7}}, float t = {{6}}>
            {{ wide = Cast<to = 1>(x)  real = Mul(wide, s)  {last} }}""")

    model("float", "steps = Div(real, t)  y = Round(steps)").matches_onnx_runtime(
        np.arange(256, dtype=np.int32), rtol=0, atol=0
    )
    quantizing = model("uint8", "y = QuantizeLinear(real, t)")
    quantizing.matches_onnx_runtime(np.arange(0, 256, 2, dtype=np.int32))
    assert "divide" in tvmb.compile(quantizing.proto, opt_level=0).disassemble()
    assert "divide" not in tvmb.compile(quantizing.proto).disassemble()


@pytest.mark.parametrize("dtype", [U8, I8])
def test_elementwise_operators(dtype):
    x, y = quantized(dtype, 3, 4, 50), quantized(dtype, 4, 1, scale=0.0173, zero=7)
    result = parameters(dtype, 0.0437)
    assert_within_a_step(microsoft("QLinearAdd", *x, *y, *result, varying=(0, 3)))
    assert_within_a_step(microsoft("QLinearMul", *x, *y, *result, varying=(0, 3)))
    assert_within_a_step(microsoft("QLinearLeakyRelu", *x, *result, alpha=0.3))
    assert_within_a_step(microsoft("QLinearSigmoid", *x, *parameters(dtype, 1 / 256, 0)))
    condition = normal(3, 1, 50) > 0
    assert_within_a_step(microsoft("QLinearWhere", condition, *x, *y, *result, varying=(0, 1)))
    other = quantized(dtype, 3, 2, 50, scale=0.0437, zero=101)
    assert_within_a_step(microsoft("QLinearConcat", *result, *x, *other, axis=1, varying=(2, 5)))


@pytest.mark.parametrize("axis", [1, None])
@pytest.mark.parametrize("version", [11, 13])
def test_softmax(version, axis):
    inputs = *quantized(U8, 9, 4, 3), *parameters(U8, 1 / 256, 0)
    node = microsoft("QLinearSoftmax", *inputs, axis=axis)
    node.node.attribute.append(onnx.helper.make_attribute("opset", version))
    assert_within_a_step(node)


@pytest.mark.parametrize("channels_last", [0, 1])
def test_average_pools(channels_last):
    inputs = *quantized(U8, 4, 7, 5, 9), *parameters(U8, 0.0113)
    layout = {"channels_last": channels_last}
    assert_within_a_step(microsoft("QLinearGlobalAveragePool", *inputs, **layout))
    window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}
    assert_within_a_step(microsoft("QLinearAveragePool", *inputs, **window, **layout))


@pytest.mark.parametrize("transposes", [0, 1])
def test_gemm(transposes):
    a = quantized(U8, *((40, 6) if transposes else (6, 40)))
    b = codes(U8, *((9, 40) if transposes else (40, 9))), np.abs(normal(9)) / 99, codes(U8, 9)
    inputs = *a, *b, integers(-9999, 9999, 9, dtype=np.int32)
    options = {"transA": transposes, "transB": transposes, "alpha": 0.7}
    microsoft("QGemm", *inputs, **options).check()
    assert_within_a_step(microsoft("QGemm", *inputs, *parameters(U8, 0.13), **options))


def test_a_dynamic_product_refuses_a_scalar():
    node = microsoft("DynamicQuantizeMatMul", np.array(1, np.float32), *quantized(U8, 2, 300, 3))
    with pytest.raises(tvmb.Error, match="input 0 must have an axis"):
        node.machine()


def test_products_that_give_floats():
    w, scales, zeros, bias = codes(U8, 70, 9), np.abs(normal(9)) / 99, codes(U8, 9), normal(1, 9)[0]
    microsoft("DynamicQuantizeMatMul", normal(2, 5, 70), w, scales, zeros, bias).check()
    x, scale, zero = quantized(U8, 2, 5, 70)
    inputs = x, w, scale, scales, zero, zeros, bias
    microsoft("MatMulIntegerToFloat", *inputs, varying=(0, 2, 4)).check()


@pytest.mark.parametrize("shape", [(8,), (8, 1)])
def test_the_left_scale_of_a_product_broadcasts_to_the_result(shape):
    scales = np.abs(normal(*shape)), np.array(0.01, np.float32)
    microsoft("MatMulIntegerToFloat", codes(U8, 8, 5), codes(U8, 5, 8), *scales).check()


def test_the_domains_own_quantizing():
    microsoft("QuantizeLinear", normal(3, 50), *parameters(I8, 0.02)).check()
    microsoft("DequantizeLinear", *quantized(U8, 3, 50)).check()


def test_attention():
    x, scale, zero = quantized(U8, 2, 5, 24)
    w, scales, zeros = codes(U8, 24, 72), np.abs(normal(72)) / 999, codes(U8, 72)
    mask = np.array([5, 3], np.int32)
    inputs = x, w, normal(1, 72)[0], scale, scales, mask, zero, zeros
    node = microsoft("QAttention", *inputs, varying=(0, 3, 6), num_heads=3)
    node.check()
    assert "integer_product" in kernel_calls(tvmb.compile(node.model()))


def test_embedding_with_a_norm():
    shapes = (30, 8), (9, 8), (2, 8), (8,), (8,)
    tables = [
        quantized(U8, *shape, scale=0.01 * i, zero=20 * i) for i, shape in enumerate(shapes, 1)
    ]
    weights, scales, zeros = zip(*tables, strict=True)
    ids, segments = (integers(0, end, 2, 7, dtype=np.int32) for end in (30, 2))
    inputs = ids, segments, *weights, np.ones_like(ids), *scales, *zeros
    microsoft("QEmbedLayerNormalization", *inputs, varying=(0, 1, 7), outputs=2).check()


@pytest.mark.parametrize("shape", [(2,), (2, 20)])
def test_an_lstm_has_quantized_weights_and_float_activations(shape):
    x, w, r, bias = normal(6, 3, 7), codes(U8, 2, 7, 20), codes(U8, 2, 5, 20), normal(2, 40)
    scales, zeros = np.abs(normal(*shape)) / 400, np.full(shape, 120, U8)
    options = {"hidden_size": 5, "direction": "bidirectional", "outputs": 3}
    inputs = x, w, r, bias, *[None] * 4, scales, zeros, scales, zeros
    node = microsoft("DynamicQuantizeLSTM", *inputs, **options)
    node.check(tolerance=0.03)
    real = [(each.swapaxes(1, 2) - np.float32(120)) * scales.reshape(2, -1, 1) for each in (w, r)]
    node.check(*Node("LSTM", x, *real, bias, **options).run_in_onnxruntime())


def test_a_product_of_bytes_in_stablehlo_is_an_integer_product():
    text = """func.func @main(%a: tensor<?x70xi8>, %b: tensor<70x9xi8>) -> tensor<?x9xi32> {
      %y = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0]
          : (tensor<?x70xi8>, tensor<70x9xi8>) -> tensor<?x9xi32>
      return %y : tensor<?x9xi32>
    }"""
    a, b = codes(I8, 5, 70), codes(I8, 70, 9)
    np.testing.assert_array_equal(run_text(text, a, b)[0], a.astype(np.int32) @ b, strict=True)
    assert "integer_product" in kernel_calls(tvmb.compile(text.encode()))
