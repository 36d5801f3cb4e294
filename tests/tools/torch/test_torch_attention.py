"""Attention, against PyTorch's operators."""

import math

import pytest
import torch

from support.running import kernel_calls
from support.torch_calls import assert_call_matches, each, tensor

aten = torch.ops.aten
attention = aten.scaled_dot_product_attention
flash = aten._scaled_dot_product_flash_attention_for_cpu
SIZES = each(b=[2, 1, 3], l=[5, 1, 9], s=[7, 1, 4], d=[8, 1, 5])
EMPTY = each(b=[0, 2, 2], l=[2, 0, 2], s=[2, 2, 0], d=[4, 4, 4])


def visible(shape):
    """The first query sees nothing."""
    mask = torch.rand(shape) < 0.7
    mask[..., :1, :] = False
    return mask


def added(shape):
    return torch.randn(shape).masked_fill(~visible(shape), -math.inf)


MASKS = [
    None,
    tensor("l", "s", dtype=torch.bool, fill=visible),
    tensor("b", 1, "l", "s", dtype=torch.bool, fill=visible),
    tensor(1, 4, "l", "s", fill=added),
    tensor("b", 1, 1, "s"),
]


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("groups", [4, 2, 1])
def test_masks_and_groups_of_heads_take_one_kernel(mask, groups):
    q, k = tensor("b", 4, "l", 8), tensor("b", groups, "s", 8)
    executable = assert_call_matches(attention, q, k, k, mask, enable_gqa=True, at=SIZES + EMPTY)
    assert kernel_calls(executable).count("attention") == 1
    if mask is None or mask.dtype != torch.bool:
        assert_call_matches(flash, q, k, k, attn_mask=mask, at=SIZES)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16], ids=str)
@pytest.mark.parametrize("scale", [None, 0.3, -1.0])
def test_causal_attention_at_any_head_size(dtype, scale):
    q, k = tensor("b", 2, "l", "d", dtype=dtype), tensor("b", 2, "s", "d", dtype=dtype)
    causal = scale is None or scale > 0
    assert_call_matches(attention, q, k, k, is_causal=causal, scale=scale, at=SIZES)
    if dtype != torch.float16:
        assert_call_matches(flash, q, k, k, is_causal=causal, scale=scale, at=SIZES)


@pytest.mark.parametrize(
    ("queries", "keys", "mask"),
    [
        ((), (), ()),
        (("b",), ("b",), ("b",)),
        (("b", 3), (1, 1), (3,)),
        ((1,), ("b", 3), ()),
        (("b", 2, 3), ("b", 1, 3), (2, 1)),
    ],
)
def test_batch_axes_of_any_rank_broadcast(queries, keys, mask):
    operands = tensor(*queries, "l", 4), tensor(*keys, "s", 4), tensor(*keys, "s", 6)
    assert_call_matches(attention, *operands, tensor(*mask, "l", "s", fill=added), at=SIZES)


def hiding(*shape):
    """Every query sees the first key."""

    def fill(sizes):
        return (torch.rand(sizes) < 0.4).index_fill(-1, torch.tensor(0), False)

    return tensor(*shape, dtype=torch.bool, fill=fill)


def dense(outputs, inputs):
    return torch.randn(outputs, inputs) / 4, torch.randn(outputs)


@pytest.mark.parametrize(
    ("mask", "mask_type"),
    [(None, None), (hiding("l", "l"), 0), (hiding("b", "l"), 1), (hiding("b", 2, "l", "l"), 2)],
)
@pytest.mark.parametrize("variant", [False, True])
def test_fused_transformer_layers(mask, mask_type, variant):
    x, layer = tensor("b", "l", 8), (8, 2, *dense(24, 8), *dense(8, 8))
    for need_weights in (False, True):
        options = mask, need_weights, variant, mask_type
        assert_call_matches(aten._native_multi_head_attention, x, x, x, *layer, *options, at=SIZES)
    rest = variant, variant, 1e-5, *torch.randn(4, 8), *dense(16, 8), *dense(8, 16), mask, mask_type
    assert_call_matches(aten._transformer_encoder_layer_fwd, x, *layer, *rest, at=SIZES)
