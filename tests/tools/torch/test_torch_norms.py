"""Norms, softmax and dropout, against PyTorch's operators."""

import math

import pytest
import torch

import tvmb
from support.torch_calls import Symbol, assert_call_matches, compile_call, each, run_call, tensor

aten = torch.ops.aten
SIZES = each(n=[2, 1, 3], h=[5, 2, 4], w=[7, 3, 33])
NO_BATCH = each(n=[0], h=[2], w=[3])
floats = pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16], ids=str
)


@floats
def test_layer_and_rms_norms(dtype):
    x, at = tensor("n", "h", 6, dtype=dtype), SIZES + NO_BATCH
    row, plane = tensor(6, dtype=dtype), tensor("h", 6, dtype=dtype)
    assert_call_matches(aten.layer_norm, x, [6], row, row, at=at)
    assert_call_matches(aten.layer_norm, x, [6], at=at)
    assert_call_matches(aten.native_layer_norm, x, [Symbol("h"), 6], plane, None, 1e-3, at=at)
    assert_call_matches(aten.rms_norm, x, [6], row, at=at)
    assert_call_matches(aten.rms_norm, x, [Symbol("h"), 6], None, 0.1, at=at)


@floats
@pytest.mark.parametrize("image", ["hw", "w"])
def test_norms_by_channel(dtype, image):
    x, vector = tensor("n", 6, *image, dtype=dtype), tensor(6, dtype=dtype)
    running = vector, tensor(6, dtype=dtype, fill=lambda shape: torch.rand(shape) + 1)
    for affine in ((vector, vector), (None, None)):
        for operator, *rest in (
            (aten._native_batch_norm_legit_no_training, *running, 0.1, 1e-3),
            (aten._native_batch_norm_legit, *running, False, 0.1, 1e-3),
            (aten._native_batch_norm_legit.no_stats, True, 0.1, 1e-3),
            (aten.native_batch_norm, None, None, True, 0.1, 1e-3),
            (aten.batch_norm, *running, False, 0.1, 1e-3, False),
            (aten.instance_norm, *running, False, 0.1, 1e-3, False),
            (aten.instance_norm, None, None, True, 0.1, 1e-3, False),
        ):
            assert_call_matches(operator, x, *affine, *rest, at=SIZES)
        assert_call_matches(aten.group_norm, x, 3, *affine, at=SIZES + NO_BATCH)
    x = tensor("n", 6, "w", dtype=dtype)
    sizes = Symbol("n"), 6, Symbol("w")
    assert_call_matches(aten.native_group_norm, x, vector, vector, *sizes, 2, 1e-3, at=SIZES)


@floats
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_softmax(dtype, dim):
    x, at = tensor("n", "h", "w", dtype=dtype), SIZES + NO_BATCH
    for operator in (aten._softmax, aten._log_softmax):
        assert_call_matches(operator, x, dim, False, at=at)
    for operator in (aten.softmax.int, aten.log_softmax.int, aten._safe_softmax):
        assert_call_matches(operator, x, dim, torch.float32, at=at)


@pytest.mark.parametrize("operator", [aten.softmax.int, aten.log_softmax.int, aten._safe_softmax])
def test_softmax_of_hidden_rows_nan_and_a_single_number(operator):
    rows = torch.tensor([[-math.inf] * 2, [1, -math.inf], [math.nan, -math.inf], [math.inf, 0]])
    assert_call_matches(operator, tensor(4, 2, fill=lambda _: rows), 1)
    assert_call_matches(operator, tensor(), 0)


def test_dropout_does_nothing_at_inference():
    assert_call_matches(aten.dropout, tensor("n", 3), 0.5, False, at=SIZES)
    assert_call_matches(aten.dropout, tensor("n", 3), 0.0, True, at=SIZES)
    assert_call_matches(aten.native_dropout, tensor("n", 3), 0.5, False, at=SIZES)


def test_dropout_in_training_keeps_its_share_and_scales_it():
    executable = compile_call(aten.native_dropout.default, tensor("n"), 0.75, True)
    y, kept = run_call(executable, torch.ones(40000))
    assert torch.equal(y, kept * 4.0)
    assert kept.float().mean() == pytest.approx(0.25, abs=0.015)


def test_other_layers_in_training_mode_are_refused():
    x, vector = tensor(2, 3), tensor(3)
    with pytest.raises(tvmb.Error, match=r"dropout in training mode.*eval\(\)"):
        compile_call(aten.alpha_dropout.default, x, 0.5, True)
    with pytest.raises(tvmb.Error, match=r"running statistics in training mode"):
        compile_call(aten.batch_norm.default, x, None, None, vector, vector, True, 0.1, 1e-5, False)
