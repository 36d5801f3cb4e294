"""Normalisation, attention, Einsum, signals, quantisation, losses and random numbers."""

import numpy as np
import pytest
from layer_check import Node, assert_close, integers, normal, vector
from onnx.reference import ReferenceEvaluator

import tvmb
from support.onnx_text import parse


@pytest.mark.parametrize("opset", [7, 9, 15])
@pytest.mark.parametrize("shape", [(3, 4), (2, 4, 3, 5)])
def test_batch_norm(shape, opset):
    scale, bias, mean, deviation = normal(4, 4)
    inputs = normal(*shape), scale, bias, mean, deviation**2
    Node("BatchNormalization", *inputs, weights=range(1, 5), opset=opset, epsilon=0.01).check()


def test_norms_by_channel_and_by_axis():
    x = normal(2, 6, 3, 5)
    Node("InstanceNormalization", x, *normal(2, 6), weights=[1, 2]).check()
    Node("GroupNormalization", x, *normal(2, 6), weights=[1, 2], num_groups=3, opset=21).check()
    Node("LayerNormalization", x, *normal(2, 3, 5), axis=2, outputs=3).check()
    Node("RMSNormalization", x, normal(5), weights=[1], opset=23).check()
    Node("LpNormalization", x, axis=1, p=1, opset=11).check()
    Node("MeanVarianceNormalization", x, opset=13).check()


def standardised(x):
    x = x.astype(np.float64)
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def test_a_layer_norm_may_scale_each_row_in_its_own_way():
    x, scale = normal(2, 3, 5), normal(3, 1)
    Node("LayerNormalization", x, scale).check((standardised(x) * scale).astype(np.float32))


@pytest.mark.parametrize(
    ("op", "size", "settings"),
    [
        ("LayerNormalization", 4, {}),
        ("InstanceNormalization", 1, {}),
        ("GroupNormalization", 1, {"num_groups": 1}),
    ],
)
def test_a_large_mean_does_not_upset_a_norm(op, size, settings):
    x = np.array([[[40000, 40001, 40002, 40003]]], np.float32)
    node = Node(op, x, np.ones(size, np.float32), np.zeros(size, np.float32), **settings)
    node.check(standardised(x).astype(np.float32))


@pytest.mark.parametrize("settings", [{}, {"is_causal": 1}, {"softcap": 1.5}], ids=str)
@pytest.mark.parametrize("mask", [None, normal(4, 9), normal(2, 1, 4, 9) > -1])
def test_attention_with_grouped_heads_and_a_cache(mask, settings):
    inputs = normal(2, 6, 4, 8), *normal(2, 2, 2, 4, 8), mask, *normal(2, 2, 2, 5, 8)
    Node("Attention", *inputs, outputs=3, opset=23, **settings).check()


@pytest.mark.parametrize("settings", [{}, {"softcap": 2.0}], ids=str)
def test_a_row_that_attends_to_nothing_gives_zeros(settings):
    q, k, v = normal(3, 1, 1, 2, 4)
    mask = np.array([[False, False], [False, True]])
    Node("Attention", q, k, v, mask, opset=23, **settings).check(v * [[False], [True]])


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("rotated", [4, 8])
def test_rotary_embedding(interleaved, rotated):
    inputs = normal(2, 3, 5, 8), *normal(2, 20, rotated // 2), integers(0, 20, 2, 5)
    settings = {"interleaved": interleaved, "rotary_embedding_dim": rotated}
    Node("RotaryEmbedding", *inputs, weights=[1, 2], opset=23, **settings).check()


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl", [(2, 3), (3, 4), (4, 5)]),
        ("...ij, ...jk -> ...ki", [(2, 1, 3, 4), (5, 4, 2)]),
        ("iji->j", [(3, 2, 3)]),
        ("iii->i", [(3, 3, 3)]),
        ("i,j->ji", [(3,), (4,)]),
        ("ab,ab,ab->a", [(2, 3), (2, 1), (1, 3)]),
        ("abc,cd->", [(2, 3, 4), (4, 5)]),
        ("bA,cA", [(2, 3), (4, 3)]),
        ("aB", [(2, 3)]),
        (",i->i", [(), (3,)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [normal(*shape) for shape in shapes]
    Node("Einsum", *operands, equation=equation).check(np.asarray(np.einsum(equation, *operands)))


@pytest.mark.parametrize("equation", ["ij,jk", "i", "ij->k", "ij->ii", "i.j", "ij->i,j", "ii"])
def test_a_bad_equation_is_refused(equation):
    with pytest.raises(tvmb.Error, match="Einsum"):
        Node("Einsum", normal(2, 3), equation=equation).machine()


def test_determinant():
    x = normal(2, 3, 6, 6)
    Node("Det", x).check(np.linalg.det(x))


def parts(spectrum):
    return np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32)


@pytest.mark.parametrize("length", [1, 5, 12, 67])
@pytest.mark.parametrize("axis", [0, -2])
def test_dft(axis, length):
    x = normal(7, 8, 2)
    signal, settings = x[..., 0] + 1j * x[..., 1], (np.array(length), np.array(axis))
    along = axis % 3
    Node("DFT", x, *settings).check(parts(np.fft.fft(signal, length, along)))
    Node("DFT", x, *settings, inverse=1).check(parts(np.fft.ifft(signal, length, along)))
    Node("DFT", x[..., :1], *settings, onesided=1).check(
        parts(np.fft.rfft(x[..., 0], length, along))
    )
    real = np.fft.irfft(signal, length, along)[..., None].astype(np.float32)
    Node("DFT", x, *settings, inverse=1, onesided=1).check(real)


def test_a_dft_of_a_long_signal_needs_no_matrix():
    x = normal(1, 200_003, 1)
    assert_close(Node("DFT", x).run()[0], parts(np.fft.fft(x[..., 0])))


def test_stft():
    x, window = normal(2, 4000, 1), np.hanning(400).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 400, 1)[:, ::160]
    node = Node("STFT", x, np.array(160), window, weights=[1, 2])
    node.check(parts(np.fft.rfft(frames * window)))


@pytest.mark.parametrize("op", ["HannWindow", "HammingWindow", "BlackmanWindow"])
def test_windows(op):
    Node(op, np.array(13), periodic=0).check()


def test_mel_weights():
    edges = np.array(20, np.float32), np.array(7600, np.float32)
    Node("MelWeightMatrix", np.array(80), np.array(400), np.array(16000), *edges).check()


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantizing_by_axis(dtype):
    scale, zero = np.abs(normal(3)) / 50, integers(0, 100, 3, dtype=dtype)
    quantize = Node("QuantizeLinear", normal(2, 3, 50), scale, zero, weights=[1, 2], opset=13)
    quantize.check()
    Node("DequantizeLinear", quantize.run()[0], scale, zero, weights=[1, 2], opset=13).check()


def test_dynamic_quantizing():
    Node("DynamicQuantizeLinear", normal(7, 90), outputs=3).check()


@pytest.mark.parametrize("weights", [(), (1, 3)])
@pytest.mark.parametrize("depth", [256, 1000, 40_000])
def test_integer_products_are_exact_past_what_a_float_holds(depth, weights):
    left = integers(250, 256, 2, 3, depth, dtype=np.uint8)
    right, zeros = (
        integers(120, 128, depth, 4, dtype=np.int8),
        vector(-128, 0, 5, 127, dtype=np.int8),
    )
    wanted = ((left.astype(np.int64) - 1) @ (right.astype(np.int64) - zeros)).astype(np.int32)
    Node("MatMulInteger", left, right, np.array(1, np.uint8), zeros, weights=weights).check(wanted)


def test_quantized_products():
    def quantized(*shape, scale):
        codes = integers(0, 256, *shape, dtype=np.uint8)
        return codes, np.array(scale, np.float32), np.array(120, np.uint8)

    result = quantized(1, scale=0.3)[1:]
    left, right = quantized(5, 300, scale=0.01), quantized(300, 7, scale=0.02)
    Node("QLinearMatMul", *left, *right, *result, weights=range(1, 8), opset=10).check()
    x, w = quantized(1, 4, 6, 6, scale=0.03), quantized(6, 2, 3, 3, scale=np.arange(1, 7) / 90)
    inputs = *x, *w, *result, integers(-999, 999, 6, dtype=np.int32)
    Node("QLinearConv", *inputs, weights=range(1, 9), group=2, pads=[1] * 4).check()


@pytest.mark.parametrize("op", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_losses(op):
    inputs = normal(3, 5, 4), integers(0, 5, 3, 4), np.abs(normal(5))
    Node(op, *inputs, ignore_index=2, opset=13).check()


def test_dropout_passes_its_input_and_refuses_to_train():
    x, ratio = normal(3, 4), np.array(0.5, np.float32)
    Node("Dropout", x, ratio, np.array(False), outputs=2).check(x, np.ones((3, 4), bool))
    with pytest.raises(tvmb.Error, match="training mode"):
        Node("Dropout", x, ratio, np.array(True)).run()


@pytest.mark.parametrize(
    ("op", "settings", "mean", "deviation"),
    [
        ("RandomUniformLike", {"low": 2.0, "high": 5.0}, 3.5, 3 / 12**0.5),
        ("RandomNormalLike", {"mean": -1.0, "scale": 2.0}, -1, 2),
        ("Bernoulli", {}, 0.2, 0.4),
    ],
)
def test_random_numbers_have_their_distribution(op, settings, mean, deviation):
    (y,) = Node(op, np.full(40_000, 0.2, np.float32), **settings).run()
    error = 5 * deviation / 200
    assert y.mean() == pytest.approx(mean, abs=error)
    assert y.std() == pytest.approx(deviation, abs=error)


def test_multinomial_follows_the_probabilities():
    scores = np.array([[np.log(0.1), -np.inf, np.log(0.9), -np.inf]], np.float32) + 500
    (y,) = Node("Multinomial", scores, sample_size=10_000).run()
    assert set(y[0]) == {0, 2}
    assert (y == 0).mean() == pytest.approx(0.1, abs=0.015)


def test_each_call_draws_anew_and_each_machine_repeats():
    node = Node("RandomNormal", shape=[3000], seed=7.0)
    machine = node.machine()
    first, second = node.run(machine) + node.run(machine)
    assert not np.any(first == second)
    np.testing.assert_array_equal(node.run(node.machine(opt_level=0, threads=1))[0], first)
    assert not np.any(Node("RandomNormal", shape=[3000], seed=8.0).run()[0] == first)


# The elements and bytes of a block.
BLOCK_FORMATS = {
    "q2_0": (64, 18),
    "q4_0": (32, 18),
    "q4_1": (32, 20),
    "q5_0": (32, 22),
    "q5_1": (32, 24),
    "q8_0": (32, 34),
    "q8_1": (32, 36),
    "q2_k": (256, 84),
    "q3_k": (256, 110),
    "q4_k": (256, 144),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
    "q8_k": (256, 292),
    "iq4_nl": (32, 18),
    "iq4_xs": (256, 136),
    "tq2_0": (256, 66),
    "mxfp4": (32, 17),
}


@pytest.mark.parametrize("name", BLOCK_FORMATS)
def test_block_formats_decode_exactly(name):
    elements, size = BLOCK_FORMATS[name]
    x = integers(0, 256, 12 * size, dtype=np.uint8)
    node = Node("DequantizePacked", x, format=f"gguf:{name}", shape=[4, 3 * elements], opset=29)
    with np.errstate(all="ignore"):  # random bytes make some scales infinite
        wanted = ReferenceEvaluator(node.model()).run(None, node.feeds)
    node.check(*wanted, tolerance=0)


def test_draws_are_neither_merged_nor_moved_out_of_a_loop():
    graph = """(int64 n) => (float[n, 2] y) {
        y = Loop(n, "") <body = trip (int64 i, bool going) => (bool again, float[2] row) {
            again = Identity(going)
            first = RandomUniform<shape = [1], seed = 1.0>()
            second = RandomUniform<shape = [1], seed = 1.0>()
            row = Concat<axis = 0>(first, second)
        }>
    }"""
    y = tvmb.VirtualMachine(tvmb.compile(parse(graph)))["main"](5).numpy()
    assert len(np.unique(y)) == 10
