"""Matrix products and einsum, against PyTorch's operators."""

import math

import pytest
import torch

import tvmb
from support.torch_calls import (
    assert_call_matches,
    compile_call,
    each,
    run_call,
    small_integers,
    tensor,
)
from support.torch_check import check_function

aten = torch.ops.aten
SIZES = each(b=[2, 1, 0, 3], m=[5, 1, 2, 0], k=[7, 1, 3, 2], n=[3, 1, 2, 4])
NO_TERMS = each(b=[2], m=[3], k=[0], n=[4])
DTYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.int32]

PRODUCTS = [
    (aten.mm, "mk", "kn"),
    (aten.bmm, "bmk", "bkn"),
    (aten.mv, "mk", "k"),
    (aten.dot, "k", "k"),
    (aten.vdot, "k", "k"),
    (aten.matmul, "k", "bkn"),
    (aten.matmul, "bmk", "k"),
    (aten.matmul, ("b", 1, "m", "k"), (2, "k", "n")),
    (aten.linear, "bmk", "nk"),
    (aten.linear, "k", "nk", "n"),
    (aten.linear, "bmk", "nk", "n"),
    (aten.addmm, "n", "mk", "kn"),
    (aten.addmm, ("m", 1), "mk", "kn"),
    (aten.addmv, "m", "mk", "k"),
    (aten.baddbmm, "mn", "bmk", "bkn"),
    (aten.addbmm, "mn", "bmk", "bkn"),
]


def test_a_bilinear_layer():
    inputs = [torch.randn(6, 3), torch.randn(6, 4)]
    weight, bias = torch.randn(5, 3, 4), torch.randn(5)
    check_function(lambda x, y: torch.bilinear(x, y, weight, bias), inputs)


def test_each_group_of_rows_has_its_own_matrix():
    x, weights = torch.randn(7, 4), torch.randn(3, 4, 8)
    operands = tensor("m", 4), weights, tensor(3, dtype=torch.int32)
    executable = compile_call(aten._grouped_mm.default, *operands)
    for ends in torch.tensor([[2, 2, 7], [0, 6, 7], [7, 7, 7], [1, 2, 4]], dtype=torch.int32):
        (found,), used = run_call(executable, x, ends), ends[-1]
        torch.testing.assert_close(found[:used], aten._grouped_mm(x, weights, ends)[:used])
        assert not found[used:].any()
    for ends in torch.tensor([[3, 2, 7], [1, 2, 8]], dtype=torch.int32):
        with pytest.raises(tvmb.Error, match="must ascend, and lie within"):
            run_call(executable, x, ends)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("case", PRODUCTS, ids=str)
def test_products(case, dtype):
    operator, *shapes = case
    operands = [tensor(*shape, dtype=dtype, fill=small_integers) for shape in shapes]
    assert_call_matches(operator, *operands, at=SIZES + NO_TERMS)


@pytest.mark.parametrize(("beta", "alpha"), [(0.5, 2), (1, -1.5), (3, 1)])
def test_the_term_and_the_product_are_scaled(beta, alpha):
    operands = tensor("n"), tensor("m", "k"), tensor("k", "n")
    assert_call_matches(aten.addmm, *operands, beta=beta, alpha=alpha, at=SIZES)


def test_a_beta_of_zero_ignores_nan():
    term = torch.full([4], math.nan)
    assert_call_matches(aten.addmm, term, tensor(3, 2), torch.randn(2, 4), beta=0)


def test_bmm_does_not_broadcast():
    executable = compile_call(aten.bmm.default, tensor("a", 2, 2), tensor("b", 2, 2))
    with pytest.raises(tvmb.Error, match="batch sizes differ"):
        run_call(executable, torch.ones(1, 2, 2), torch.ones(3, 2, 2))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk->ik", ["mk", "kn"]),
        ("bij, bkj -> bki", ["bmk", "bnk"]),
        ("ij,kj", ["mk", "nk"]),
        ("ba", ["mk"]),
        ("ii", ["mm"]),
        ("iji->ji", ["mkm"]),
        ("...ij,...jk->...ik", [("b", 1, "m", "k"), (2, "k", "n")]),
        ("i...,i...->", ["mk", "mk"]),
        ("i,j->ij", ["m", "n"]),
        ("ij,ij->i", [("m", 1), "mk"]),
        ("bi,oij,bj->bo", ["bm", "nmk", "bk"]),
    ],
)
def test_einsum(equation, shapes):
    assert_call_matches(aten.einsum, equation, [tensor(*shape) for shape in shapes], at=SIZES)
