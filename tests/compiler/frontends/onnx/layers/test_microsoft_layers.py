"""The com.microsoft domain."""

import numpy as np
import pytest
from layer_check import Node, integers, normal, vector

import tvmb


def microsoft(op, *inputs, **settings):
    return Node(op, *inputs, domain="com.microsoft", **settings)


@pytest.mark.parametrize(
    ("op", "bias"),
    [("Gelu", ()), ("QuickGelu", ()), ("FastGelu", ()), ("FastGelu", (8,)), ("BiasGelu", (8,))],
)
def test_gelus(op, bias):
    microsoft(op, normal(2, 3, 8), *map(normal, bias), weights=[1]).check()


@pytest.mark.parametrize("skip_shape", [(2, 3, 8), (1, 3, 8), (3, 8)])
@pytest.mark.parametrize(
    ("op", "count"),
    [
        ("SkipLayerNormalization", 1),
        ("SkipLayerNormalization", 3),
        ("SkipSimplifiedLayerNormalization", 1),
        ("SkipSimplifiedLayerNormalization", 2),
    ],
)
def test_skip_norms(op, count, skip_shape):
    inputs = normal(2, 3, 8), normal(*skip_shape) ** 2, *normal(count, 8)
    microsoft(op, *inputs, outputs=[0, 3], weights=[2, 3, 4], epsilon=1e-3).check()


def test_simplified_layer_norm():
    Node("SimplifiedLayerNormalization", normal(2, 3, 8), normal(8), outputs=2, opset=14).check()


MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]], np.int32)


@pytest.mark.parametrize("segments", [False, True])
@pytest.mark.parametrize("positions", [None, integers(0, 9, 1, 5, dtype=np.int32)])
def test_embed_layer_norm(segments, positions):
    ids = integers(0, 20, 2, 5, dtype=np.int32)
    tables = normal(20, 8), normal(9, 8), normal(2, 8) if segments else None
    inputs = ids, ids % 2 if segments else None, *tables, *normal(2, 8), MASK, positions
    microsoft("EmbedLayerNormalization", *inputs, outputs=3, weights=range(2, 7)).check()


MASKS = {
    "none": None,
    "lengths": vector(5, 3, dtype=np.int32),
    "keys": MASK,
    "pairs": integers(0, 2, 2, 5, 5, dtype=np.int32) | np.eye(5, dtype=np.int32),
}


def attention(*optional, width=36, **settings):
    inputs = normal(2, 5, 8), normal(8, width) / 3, normal(width), *optional
    return microsoft("Attention", *inputs, weights=[1, 2], num_heads=3, **settings)


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", MASKS)
def test_attention(mask, unidirectional):
    attention(MASKS[mask], unidirectional=unidirectional).check()


def test_attention_options():
    attention(vector(5, 4, 0, 2, dtype=np.int32)).check()
    attention(MASK, None, normal(1, 3, 5, 5), scale=0.3, mask_filter_value=-2.0).check()
    attention(width=30, qkv_hidden_sizes=[12, 12, 6]).check()
    attention(None, normal(2, 2, 3, 7, 4), outputs=2, unidirectional=1).check()


def test_attention_refuses_what_it_lacks():
    with pytest.raises(tvmb.Error, match="do_rotary"):
        attention(do_rotary=1).machine()


@pytest.mark.parametrize("sizes", [[18, 18], [12, 12, 12, 12]])
def test_attention_needs_three_hidden_sizes(sizes):
    with pytest.raises(tvmb.Error, match="needs 3 entries"):
        attention(qkv_hidden_sizes=sizes).machine()


def multi_head(*inputs, **settings):
    return microsoft("MultiHeadAttention", *inputs, weights=[3], num_heads=3, **settings)


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", MASKS)
def test_multi_head_attention(mask, unidirectional):
    inputs = *normal(2, 2, 5, 12), normal(2, 5, 6), normal(30), MASKS[mask]
    multi_head(*inputs, unidirectional=unidirectional).check()


@pytest.mark.parametrize("length", [1, 4])
def test_multi_head_attention_with_a_cache(length):
    q, k, v = normal(3, 2, length, 12)
    cache = normal(2, 2, 3, 7, 4)
    bias = normal(2, 1, length, 7 + length)
    multi_head(q, k, v, normal(36), None, bias, *cache, outputs=3, unidirectional=1).check()
    multi_head(q, *cache).check()


def test_multi_head_attention_with_packed_operands():
    parts = normal(3, 2, 5, 12)
    wanted = multi_head(*parts).run_in_onnxruntime()
    packed = parts.reshape(3, 2, 5, 3, 4).transpose(1, 2, 3, 0, 4)
    multi_head(packed).check(*wanted)
    multi_head(parts[0], packed[:, :, :, 1:]).check(*wanted)


@pytest.mark.parametrize("flag", ["transA", "transB", "transBatchA", "transBatchB"])
def test_fused_matmul(flag):
    microsoft("FusedMatMul", *normal(2, 4, 4, 4, 4), alpha=0.5, **{flag: 1}).check()


ACTIVATIONS = {
    "Relu": [],
    "Tanh": [],
    "Sigmoid": [],
    "LeakyRelu": [0.25],
    "HardSigmoid": [0.3, 0.4],
}


@pytest.mark.parametrize(("name", "parameters"), [*ACTIVATIONS.items(), ("Clip", [-1.0, 2.0])])
def test_fused_conv(name, parameters):
    settings = {"activation": name, "activation_params": parameters or None, "pads": [1] * 4}
    inputs = normal(1, 3, 5, 5), normal(4, 3, 3, 3), normal(4), normal(1, 4, 5, 5)
    microsoft("FusedConv", *inputs, weights=[1, 2], **settings).check()


@pytest.mark.parametrize(("name", "parameters"), ACTIVATIONS.items())
def test_fused_gemm(name, parameters):
    settings = dict(zip(["activation_alpha", "activation_beta"], parameters, strict=False))
    inputs = normal(3, 5), normal(4, 5), normal(4)
    microsoft("FusedGemm", *inputs, activation=name, transB=1, beta=0.5, **settings).check()
