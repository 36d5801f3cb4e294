"""Convolutions, pools and unfolding, against PyTorch's operators."""

import math

import pytest
import torch

from support.torch_calls import Symbol, assert_call_matches, each, small_integers, tensor

aten = torch.ops.aten
SIZES = each(n=[2, 1, 0, 1], d=[7, 8, 7, 9], h=[9, 7, 8, 12], w=[8, 11, 7, 10])
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
RANKS = [1, 2, 3]


def image(rank, channels=4, **options):
    return tensor("n", channels, *"dhw"[-rank:], **options)


def weights(*shape, dtype=torch.float32):
    return small_integers(shape).to(dtype) / 8


@pytest.mark.parametrize("rank", RANKS)
@pytest.mark.parametrize(
    ("taps", "stride", "padding", "dilation", "groups"),
    [(3, 1, 1, 1, 1), (3, 2, 0, 2, 2), (1, 2, 2, 1, 1), (2, 3, 1, 1, 4), (4, 2, 1, 1, 1)],
)
def test_convolutions_plain_and_transposed(rank, taps, stride, padding, dilation, groups):
    x, bias, window = image(rank), weights(8), [taps] * rank
    steps = [stride], [padding], [dilation]
    plain, turned = weights(8, 4 // groups, *window), weights(4, 8 // groups, *window)
    assert_call_matches(getattr(aten, f"conv{rank}d"), x, plain, bias, *steps, groups, at=SIZES)
    assert_call_matches(aten.convolution, x, plain, None, *steps, False, [0], groups, at=SIZES)
    extra = [stride - 1] * rank
    assert_call_matches(aten.convolution, x, turned, bias, *steps, True, extra, groups, at=SIZES)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_convolution_takes_weights_at_run_time_and_an_image_with_no_batch(dtype):
    x, w, bias = (
        tensor(*shape, dtype=dtype, fill=small_integers)
        for shape in ((3, "h", "w"), (3, 3, 2, 3), (3,))
    )
    assert_call_matches(aten.conv2d, x, w, bias, [2, 1], [0, 1], at=SIZES)
    assert_call_matches(aten.conv_transpose2d.input, x, w, bias, [2, 1], [0, 1], at=SIZES)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("padding", ["same", "valid"])
def test_named_padding(padding):
    w = weights(5, 4, 4, 3)
    assert_call_matches(aten.conv2d.padding, image(2), w, None, [1], padding, [1, 2], at=SIZES)


WINDOWS = [(2, [], 0), (3, [2], 1), (3, [3], 1), (2, [3], 1), (1, [2], 0), (4, [3], 0)]


@pytest.mark.parametrize("rank", RANKS)
@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize(("size", "stride", "padding"), WINDOWS, ids=str)
def test_pools(rank, ceil_mode, size, stride, padding):
    """Small integers tie, and the first maximum must win."""
    x, window = image(rank, fill=small_integers), ([size], stride, [padding])
    for name in (f"max_pool{rank}d", f"max_pool{rank}d_with_indices"):
        for dilation in (1, 2):
            assert_call_matches(getattr(aten, name), x, *window, [dilation], ceil_mode, at=SIZES)
    for counts_padding in (False, True):
        average = getattr(aten, f"avg_pool{rank}d")
        assert_call_matches(average, x, *window, ceil_mode, counts_padding, at=SIZES)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int64], ids=str)
def test_pools_of_each_dtype_with_no_batch(dtype):
    x = tensor(3, "h", "w", dtype=dtype, fill=small_integers)
    assert_call_matches(aten.max_pool2d_with_indices, x, [3, 2], [2, 1], [1, 0], at=SIZES)
    assert_call_matches(aten.avg_pool2d, x, [3, 2], [2, 1], [1, 0], at=SIZES)
    assert_call_matches(aten.avg_pool2d, x, [3, 2], [2, 1], [1, 0], True, False, 5, at=SIZES)


def with_specials(shape):
    x = torch.randn(shape)
    return x.masked_fill(x > 1.5, math.nan).masked_fill(x < 0.3, -math.inf)


def test_pools_keep_nan_and_infinity_to_their_own_windows():
    x = image(2, fill=with_specials)
    assert_call_matches(aten.max_pool2d_with_indices, x, [2], [2], [1], at=SIZES)
    assert_call_matches(aten.adaptive_max_pool2d, x, [5, 6], at=SIZES)
    assert_call_matches(aten._adaptive_avg_pool2d, x, [5, 6], at=SIZES)


@pytest.mark.parametrize("rank", RANKS)
@pytest.mark.parametrize("count", [1, 3, 4, 13, Symbol("w")], ids=str)
def test_adaptive_pools(rank, count):
    for x in (
        image(rank, fill=small_integers),
        tensor(2, *[8] * (rank - 1), "w"),
        tensor(2, *[8] * rank),
    ):
        if "w" in x.shape or isinstance(count, int):
            for kind in ("avg", "max"):
                pool = getattr(aten, f"adaptive_{kind}_pool{rank}d")
                assert_call_matches(pool, x, [count] * rank, at=SIZES)


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_native_adaptive_pools(dtype):
    assert_call_matches(aten._adaptive_avg_pool2d, image(2, dtype=dtype), [3, 1], at=SIZES)
    assert_call_matches(aten._adaptive_avg_pool3d, image(3, dtype=dtype), [2, 3, 4], at=SIZES)


def test_unpooling():
    _, indices = aten.max_pool2d_with_indices(torch.randn(2, 3, 6, 7), [2])
    assert_call_matches(aten.max_unpool2d, tensor(2, 3, 3, 3), indices, [6, 7])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bool], ids=str)
def test_images_unfold_into_columns_and_fold_back(dtype):
    window = [3, 2], [1, 2], [1, 2], [2, 1]
    for batch in (["n"], []):
        x = tensor(*batch, 4, "h", "w", dtype=dtype, fill=small_integers)
        assert_call_matches(aten.im2col, x, *window, at=SIZES)
        columns = tensor(*batch, 12, 40, dtype=dtype, fill=small_integers)
        assert_call_matches(aten.col2im, columns, [7, 8], *window, at=SIZES)
