"""Promotion, rounding and the edges of elementwise operators, against eager PyTorch."""

import itertools
import math

import pytest
import torch
from core_calls import BINARY, UNARY, named

from support.torch_calls import assert_call_matches, compile_call, run_call, tensor
from support.torch_check import check_function

aten = torch.ops.aten
DTYPES = (
    *(torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
)
SIZES = [0.0, 1e-20, 0.5, 1, 1.5, 2.5, 7, 80, 1e20, math.inf]
EDGES = torch.tensor([*SIZES, *(-size for size in SIZES), math.nan])
INTEGERS = torch.tensor([-(2**62) - 1, -7, -5, -2, -1, 1, 2, 13, 1999999993, 2**62 + 1])


def given(values):
    return tensor(*values.shape, dtype=values.dtype, fill=lambda _: values)


def assert_identical(operator, x, *rest):
    (result,) = run_call(compile_call(operator, given(x), *rest), x)
    torch.testing.assert_close(result, operator(x, *rest), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_tensors_lone_elements_and_numbers_promote_as_in_pytorch(dtype):
    vector, lone = torch.tensor([1, 0, 3]).to(dtype), torch.tensor(3).to(dtype)
    others = [torch.ones(shape, dtype=other) for other in DTYPES for shape in ([], [3])]
    for x, y in itertools.product((vector, lone), [True, 2, 0.5, *others]):
        assert_call_matches(aten.mul.Tensor, given(x), y)


def test_an_integer_times_a_half_and_a_lone_double_plus_a_vector_are_float32():
    inputs = torch.tensor([1, 2, 3]), torch.tensor(0.1, dtype=torch.float64), torch.ones(3)
    check_function(lambda integers, lone, vector: (integers * 0.5, lone + vector), inputs)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_narrow_floats_are_rounded_once_and_a_factor_is_not_rounded_first(dtype):
    x = torch.linspace(-9, 9, 512).to(dtype)
    for operator in (aten.mul.Tensor, aten.div.Tensor, aten.add.Tensor, aten.gt.Scalar):
        assert_identical(operator, x, 0.1)
    assert_identical(aten.mul.Tensor, x / 64, 1e5)
    assert_identical(aten.mul.Tensor, x, torch.tensor(0.1, dtype=torch.float64))
    assert_identical(aten.leaky_relu.default, x, 0.1)
    assert_identical(aten.threshold.default, torch.tensor([0.1, 0.3], dtype=dtype), 0.1, 5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(("base", "exponents"), [(2, range(-120, 120)), (10, range(-10, 11))])
def test_a_logarithm_is_whole_at_a_power_and_does_not_cross_it(dtype, base, exponents):
    powers = torch.tensor([float(base) ** n for n in exponents], dtype=dtype)
    x = torch.stack([powers.nextafter(powers * 0), powers, powers.nextafter(powers * 2)])
    (result,) = run_call(compile_call(getattr(aten, f"log{base}").default, given(x)), x)
    below, at, above = result
    assert at.tolist() == list(exponents)
    assert ((below <= at) & (at <= above)).all()


@pytest.mark.parametrize("operator", named(UNARY), ids=str)
def test_a_function_at_zeros_infinities_and_nan(operator):
    x = INTEGERS if operator == aten.bitwise_not.default else EDGES.double()
    assert_call_matches(operator, given(x))


@pytest.mark.parametrize("operator", named(f"{BINARY} pow.Tensor_Tensor fmod.Tensor"), ids=str)
def test_an_operator_on_every_pair_of_edges(operator):
    x = INTEGERS if "bitwise" in str(operator) else EDGES.double()
    assert_call_matches(operator, given(x[:, None]), given(x))


@pytest.mark.parametrize("exponent", [-2, -1, -0.5, 0, 0.5, 1, 2, 3, 2.5])
def test_powers_that_pytorch_computes_another_way(exponent):
    assert_call_matches(aten.pow.Tensor_Scalar, given(EDGES), exponent)


@pytest.mark.parametrize(
    "x", [INTEGERS, EDGES[EDGES.abs() != 1e-20].double()], ids=["int", "float"]
)
def test_division_rounds_and_remainders_take_their_sign_as_in_pytorch(x):
    pair = given(x[:, None]), given(x)
    for mode in ("floor", "trunc", None):
        assert_call_matches(aten.div.Tensor_mode, *pair, rounding_mode=mode)
    assert_call_matches(aten.remainder.Tensor, *pair)
    assert_call_matches(aten.fmod.Tensor, *pair)


def test_nan_passes_through_clamps_and_extremes():
    assert_call_matches(aten.clamp.Tensor, given(EDGES), given(EDGES[:, None]), torch.tensor(2.0))
    rows = given(torch.tensor([[1, math.nan, 3, math.nan], [2, 5, 5, -math.inf]]))
    for operator in named("max.dim min.dim argmin cummax cummin median.dim nanmedian.dim"):
        assert_call_matches(operator, rows, 1)
    assert_call_matches(aten.sort.stable, rows, stable=True, descending=True)


def test_floats_wrap_into_narrow_integers():
    x = given(torch.tensor([-1.5, 3.9, 255.0, 300.0]))
    assert_call_matches(aten._to_copy, x, dtype=torch.uint8)


def test_a_number_beyond_a_narrow_integer_is_compared_as_in_pytorch():
    x = given(torch.tensor([0, 44, 255], dtype=torch.uint8))
    for operator, number in itertools.product(named("eq.Scalar lt.Scalar"), (300, -1, 44.5)):
        assert_call_matches(operator, x, number)


@pytest.mark.parametrize(
    ("name", "limit"),
    [("erfc", 26), ("special_erfcx", 12), ("erfinv", 1), ("lgamma", 40), ("digamma", 40)],
)
def test_special_functions_keep_their_digits(name, limit):
    operator = getattr(aten, name).default
    x = torch.linspace(-limit, limit, 1000, dtype=torch.float64)
    x = torch.cat([x, EDGES.double(), 1 - 0.1 ** torch.arange(1, 14, dtype=torch.float64)])
    (result,) = run_call(compile_call(operator, given(x)), x)
    floor = 1e-11 if "gamma" in name else 0  # near their roots
    torch.testing.assert_close(result, operator(x), rtol=1e-10, atol=floor, equal_nan=True)
