"""Resizing, padding and sampling images, against the operators of PyTorch and torchvision."""

import math

import pytest
import torch
import torchvision  # noqa: F401 (defines its operators)

import tvmb
from support.torch_calls import (
    Symbol,
    assert_call_matches,
    compile_call,
    each,
    run_call,
    small_integers,
    tensor,
)

aten = torch.ops.aten
SIZES = each(n=[2, 1, 0, 1], d=[4, 5, 4, 6], h=[9, 4, 8, 13], w=[5, 11, 7, 4])
FLOATS = [torch.float32, torch.float64, torch.float16]
NEAREST = [
    f"{kind}{rank}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for rank in "123"
]
BLENDING = [
    "upsample_linear1d",
    "upsample_bilinear2d",
    "upsample_trilinear3d",
    "upsample_bicubic2d",
]
ANTIALIASED = [f"_upsample_{kind}2d_aa" for kind in ("bilinear", "bicubic", "lanczos")]


def image(rank, **options):
    return tensor("n", 3, *"dhw"[-rank:], **options)


def rank_of(name):
    return next(int(letter) for letter in name if letter.isdigit())


@pytest.mark.parametrize("name", NEAREST + BLENDING + ANTIALIASED)
def test_resizing_to_a_size_or_by_a_scale(name):
    """No scale leaves one column, since PyTorch's antialiasing then repeats the first row."""
    operator, rank = getattr(aten, name), rank_of(name)
    alignments = [()] if name in NEAREST else [(False,), (True,)]
    for aligned in alignments[:1] if "lanczos" in name else alignments:
        for count in (1, 3, 8, Symbol("w")):
            assert_call_matches(operator, image(rank), [count] * rank, *aligned, at=SIZES)
        for scale in (2.0, 0.5, 0.6, 1.7, 2.05, 1.1):
            assert_call_matches(operator.vec, image(rank), None, *aligned, [scale] * rank, at=SIZES)
        assert_call_matches(operator.vec, tensor(1, 2, *[9] * rank), [4] * rank, *aligned, None)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.uint8], ids=str)
def test_resizing_each_dtype(dtype):
    x = image(2, dtype=dtype, fill=small_integers)
    assert_call_matches(aten.upsample_nearest2d, x, [7, 6], at=SIZES)
    if dtype.is_floating_point:
        assert_call_matches(aten.upsample_bilinear2d.vec, x, None, False, [2.0, 0.5], at=SIZES)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int64], ids=str)
@pytest.mark.parametrize("amounts", [(2, 3, 0, 1, 3, 3), (3, -2, -1, 2, 0, 0)], ids=str)
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_padding(dtype, amounts, rank):
    x, amounts = image(rank, dtype=dtype, fill=small_integers), list(amounts[: 2 * rank])
    for kind in ("reflection", "replication"):
        assert_call_matches(getattr(aten, f"{kind}_pad{rank}d"), x, amounts, at=SIZES)
    assert_call_matches(aten.pad, x, amounts, "constant", 2.0, at=SIZES)
    assert_call_matches(aten.pad, x, amounts, "circular", at=SIZES[:2])


def test_a_reflection_wider_than_the_input_is_an_error():
    executable = compile_call(aten.reflection_pad1d.default, tensor(1, "w"), [3, 0])
    with pytest.raises(tvmb.Error, match="padding is wider than the input"):
        run_call(executable, torch.ones(1, 3))


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", range(3))
@pytest.mark.parametrize("mode", range(3))
def test_sampling_at_a_grid(mode, padding, align_corners):
    options = mode, padding, align_corners
    sizes = [*SIZES, {"n": 1, "d": 1, "h": 1, "w": 2}]
    for dtype in FLOATS[:2]:
        x, grid = image(2, dtype=dtype), tensor("n", "d", 6, 2, dtype=dtype)
        assert_call_matches(aten.grid_sampler_2d, x, grid, *options, at=sizes)
    if mode != 2:
        assert_call_matches(
            aten.grid_sampler, image(3), tensor("n", 2, "w", 3, 3), *options, at=sizes
        )


def boxes(shape):
    near = torch.rand(shape[0], 2) * 12 - 2
    return torch.cat([near, near + torch.rand(shape[0], 2) * 9], 1)


def regions(shape):
    return torch.cat([torch.randint(2, (shape[0], 1)), boxes(shape)], 1)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("samples", [-1, 2])
def test_roi_align(aligned, samples):
    operands = tensor(2, 3, "h", "w"), tensor("r", 5, fill=regions)
    sizes = each(h=[6, 9, 3], w=[8, 4, 3], r=[9, 1, 0])
    assert_call_matches(
        torch.ops.torchvision.roi_align, *operands, 0.7, 3, 2, samples, aligned, at=sizes
    )


@pytest.mark.parametrize("overlap", [0.0, 0.3, 0.7])
def test_nms_keeps_the_first_of_equal_scores(overlap):
    operands = tensor("r", 4, fill=boxes), tensor("r", fill=small_integers)
    assert_call_matches(torch.ops.torchvision.nms, *operands, overlap, at=each(r=[200, 1, 0]))


def test_nms_at_exactly_the_overlap_and_with_nan():
    three_tenths = torch.tensor([[0.0, 0, 10, 1], [0, 0, 3, 1], [20, 20, 30, 30]])
    scores = tensor(3, fill=lambda _: torch.tensor([2, 1, math.nan]))
    assert_call_matches(torch.ops.torchvision.nms, three_tenths, scores, 0.3)
