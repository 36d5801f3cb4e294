"""StableHLO's and CHLO's elementwise ops, against SciPy, NumPy, Python's integers and XLA."""

import itertools

import jax
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from scipy import special

import tvmb
from support.mlir_text import run_op, run_text

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
EDGES = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan]
WIDE = np.concatenate([np.geomspace(1e-30, 1e30, 61), np.linspace(0.013, 45, 300)])
NEGATIVE = -np.linspace(0.013, 45, 300)


def integers(dtype):
    limits = np.iinfo(dtype)
    edges = [
        0,
        1,
        2,
        limits.bits - 1,
        limits.bits,
        limits.max,
        limits.min,
        limits.min // limits.max,
    ]
    drawn = np.random.default_rng(0).integers(limits.min, limits.max, 12, dtype)
    return np.concatenate([np.array(edges, dtype), drawn])


def pairs(values):
    return [np.ascontiguousarray(side).ravel() for side in np.meshgrid(values, values)]


def wrapped(numbers, dtype):
    return np.array([number % 2**64 for number in numbers], np.uint64).astype(dtype)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-7), (np.float64, 1e-13)])
@pytest.mark.parametrize(
    ("op", "reference", "x", "floor"),
    [
        ("chlo.lgamma", special.gammaln, [*WIDE, *NEGATIVE, 0, -3, 1, 2, np.inf, np.nan], 1),
        ("chlo.digamma", special.digamma, [*WIDE, *NEGATIVE, -3, np.inf, np.nan], 1),
        ("chlo.bessel_i1e", special.i1e, [*WIDE, *NEGATIVE, *EDGES], 0),
        ("stablehlo.cbrt", np.cbrt, [*WIDE, *NEGATIVE, *EDGES], 0),
    ],
)
def test_a_special_function_matches_scipy(op, reference, x, floor, dtype, tolerance):
    x = np.array(x, dtype)
    expected = reference(x.astype(float))
    np.testing.assert_allclose(run_op(op, [x], x), expected, tolerance, floor * tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2**-21), (np.float64, 1e-13)])
def test_erfc_and_erf_inv_match_scipy_into_their_tails(dtype, tolerance):
    x = np.array([*np.linspace(-9, 9, 999), *EDGES], dtype)
    np.testing.assert_allclose(
        run_op("chlo.erfc", [x], x), special.erfc(x.astype(float)), tolerance
    )
    y = np.array(
        [*WIDE, *np.linspace(-1, 1, 999), *(1 - np.geomspace(1e-16, 0.1, 400)), *EDGES], dtype
    )
    expected = special.erfinv(y.astype(float))
    np.testing.assert_allclose(run_op("chlo.erf_inv", [y], y), expected, tolerance)


def test_zeta_and_polygamma_match_scipy():
    q = np.array([1e-3, 0.3, 1, 2.5, 17, 1e4, -0.4, -7.3, -40.2])
    s, q = (side.ravel() for side in np.meshgrid([0.5, 1, 1.01, 2, 3, 4.5, 12, 40], q))
    np.testing.assert_allclose(run_op("chlo.zeta", [s, q], q), special.zeta(s, q), 1e-12)
    n = np.floor(s)
    np.testing.assert_allclose(run_op("chlo.polygamma", [n, q], q), special.polygamma(n, q), 1e-12)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_ops_match_python(dtype):
    bits = np.iinfo(dtype).bits

    def unsigned(x):
        return x % 2**bits

    def signed(x):
        return unsigned(x + 2 ** (bits - 1)) - 2 ** (bits - 1)

    def quotient(x, y):
        return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1) if y else -1

    references = {
        "stablehlo.divide": quotient,
        "stablehlo.remainder": lambda x, y: x - y * quotient(x, y),
        "stablehlo.shift_left": lambda x, y: x << min(unsigned(y), bits),
        "stablehlo.shift_right_logical": lambda x, y: unsigned(x) >> min(unsigned(y), bits),
        "stablehlo.shift_right_arithmetic": lambda x, y: signed(x) >> min(unsigned(y), bits),
        "chlo.mulhi": lambda x, y: x * y >> bits,
        "stablehlo.popcnt": lambda x: unsigned(x).bit_count(),
        "stablehlo.count_leading_zeros": lambda x: bits - unsigned(x).bit_length(),
    }
    for op, reference in references.items():
        inputs = pairs(integers(dtype))[: reference.__code__.co_argcount]
        expected = wrapped(map(reference, *(x.tolist() for x in inputs)), dtype)
        np.testing.assert_array_equal(run_op(op, inputs, expected), expected, op)


def test_bools_add_as_or_and_multiply_as_and():
    x, y = pairs([False, True])
    np.testing.assert_array_equal(run_op("stablehlo.add", [x, y], x), x | y)
    np.testing.assert_array_equal(run_op("stablehlo.multiply", [x, y], x), x & y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_next_after_matches_numpy(dtype):
    limits = ml_dtypes.finfo(dtype)
    x, y = pairs(np.array([*EDGES, 0.3, limits.max, -limits.smallest_subnormal], dtype))
    with np.errstate(all="ignore"):
        expected = np.nextafter(x, y).astype(float)
    np.testing.assert_array_equal(run_op("chlo.next_after", [x, y], x).astype(float), expected)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_total_order_tells_zeros_and_nans_apart(dtype):
    ascending = np.array([-np.nan, -np.inf, -2, -1, -0.0, 0.0, 1, np.inf, np.nan], dtype)
    i, j = pairs(np.arange(len(ascending)))
    directions = {"EQ": i == j, "NE": i != j, "LT": i < j, "LE": i <= j, "GT": i > j, "GE": i >= j}
    for direction, expected in directions.items():
        attributes = f"""comparison_direction = #stablehlo<comparison_direction {direction}>,
                         compare_type = #stablehlo<comparison_type TOTALORDER>"""
        actual = run_op("stablehlo.compare", [ascending[i], ascending[j]], expected, attributes)
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("exponent", "mantissa"), [(5, 10), (8, 7), (2, 0), (4, 23), (11, 52)])
def test_reduce_precision_matches_xla(exponent, mantissa):
    x = np.float32([*WIDE, *NEGATIVE, *EDGES, 65519, 65520, 1 + 2**-11, 1 + 3 * 2**-11])
    attributes = f"exponent_bits = {exponent} : i32, mantissa_bits = {mantissa} : i32"
    actual = run_op("stablehlo.reduce_precision", [x], x, attributes)
    np.testing.assert_array_equal(actual, lax.reduce_precision(x, exponent, mantissa))


def test_a_bitcast_between_widths_keeps_the_bytes():
    data = np.random.default_rng(0).integers(0, 100, (3, 8), np.uint8) | np.uint8([128, 0] * 4)
    for source, target in itertools.permutations([np.int8, np.float16, np.float32, np.int64], 2):
        pieces = max(np.dtype(source).itemsize, np.dtype(target).itemsize)
        x, expected = (
            data.view(dtype).reshape(-1, pieces // np.dtype(dtype).itemsize).squeeze()
            for dtype in (source, target)
        )
        assert run_op("stablehlo.bitcast_convert", [x], expected).tobytes() == data.tobytes()


def test_chlo_broadcasts_and_stablehlo_does_not():
    x, y = np.arange(6, dtype=np.float32).reshape(2, 3), np.float32([10, 20])
    attributes = "broadcast_dimensions = array<i64: 0>"
    actual = run_op("chlo.broadcast_subtract", [x, y], x, attributes)
    np.testing.assert_array_equal(actual, x - y[:, None])
    np.testing.assert_array_equal(run_op("chlo.broadcast_multiply", [x[0], x], x), x[0] * x)
    with pytest.raises(tvmb.Error, match="the shapes disagree on axis 0"):
        run_op("stablehlo.add", [x, x[:1]], x)


@pytest.mark.parametrize(
    ("op", "reference", "dtype"),
    [
        ("add", np.add, np.int32),
        ("and", np.bitwise_and, np.int32),
        ("or", np.bitwise_or, np.int32),
        ("xor", np.bitwise_xor, np.int32),
        ("maximum", np.maximum, np.int32),
        ("minimum", np.minimum, np.int32),
        ("remainder", np.fmod, np.int32),
        ("shift_left", np.left_shift, np.int32),
        ("shift_right_arithmetic", np.right_shift, np.int32),
        ("shift_right_logical", lambda x, y: (x.view(np.uint32) >> y).astype(np.int32), np.int32),
        ("divide", np.divide, np.float64),
        ("power", np.power, np.float64),
        ("atan2", np.arctan2, np.float64),
        ("next_after", np.nextafter, np.float64),
    ],
)
def test_a_broadcasting_op_of_chlo_matches_numpy(op, reference, dtype):
    x, y = np.array([[-7], [5]], dtype), np.array([1, 2, 3], dtype)
    expected = reference(x, y)
    actual = run_op(f"chlo.broadcast_{op}", [x, y], expected)
    np.testing.assert_allclose(actual, expected, 0 if op == "next_after" else 1e-15, strict=True)


@pytest.mark.parametrize(
    ("op", "attributes", "reference"),
    [
        ("is_inf", "", np.isinf),
        ("is_pos_inf", "", np.isposinf),
        ("is_neg_inf", "", np.isneginf),
        ("conj", "", np.conj),
        ("constant_like", "value = 2.5 : f32", lambda x: np.full_like(x, 2.5)),
    ],
)
def test_a_unary_op_of_chlo_matches_numpy(op, attributes, reference):
    x = np.float32(EDGES)
    np.testing.assert_array_equal(run_op(f"chlo.{op}", [x], reference(x), attributes), reference(x))


@pytest.mark.parametrize(
    ("op", "expected"),
    [("divsi", -3), ("floordivsi", -4), ("remsi", -1), ("maxsi", 2), ("minsi", -7), ("subi", -9)],
)
def test_arith_computes_with_signed_integers(op, expected):
    assert run_op(f"arith.{op}", [np.int32(-7), np.int32(2)], np.int32(0)) == expected


def test_each_function_of_floats_matches_xla():
    names = [
        "abs",
        "acos",
        "acosh",
        "asin",
        "asinh",
        "atan",
        "atanh",
        "ceil",
        "cos",
        "cosh",
        "erf",
        "exp",
        "expm1",
        "floor",
        "is_finite",
        "log",
        "log1p",
        "neg",
        "round",
        "rsqrt",
        "sign",
        "sin",
        "sinh",
        "sqrt",
        "square",
        "tan",
        "tanh",
    ]

    @jax.jit
    def functions(x):
        others = [lax.round(x, 1), lax.clamp(-1.0, x, x * x), lax.rem(x, 0.7), lax.atan2(x, 1 - x)]
        return [getattr(lax, name)(x) for name in names] + others

    x = np.float32([*np.linspace(-3, 3, 25), *EDGES])
    outputs = run_text(functions.lower(x).as_text(), x)
    for actual, expected in zip(outputs, functions(x), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("check", "expected", "holds"),
    [
        ("expect_eq_const", "1.0, 0x7FC00000, 0x7F800000", True),
        ("expect_eq_const", "1.000001, 0x7FC00000, 0x7F800000", False),
        ("expect_almost_eq_const", "1.0005, 0x7FC00000, 0x7F800000", True),
        ("expect_almost_eq_const", "1.01, 0x7FC00000, 0x7F800000", False),
        ("expect_almost_eq_const", "1.0, 1.0, 0x7F800000", False),
        ("expect_almost_eq_const", "0x7F800000, 0x7FC00000, 0x7F800000", False),
        ("expect_almost_eq_const", "1.0, 0x7FC00000, 0xFF800000", False),
    ],
)
def test_a_check_fails_the_run_unless_it_holds(check, expected, holds):
    text = f"""func.func @main(%x: tensor<3xf32>) {{
      check.{check} %x, dense<[{expected}]> : tensor<3xf32>
      func.return
    }}"""
    main = tvmb.VirtualMachine(tvmb.compile(text.encode()))["main"]
    if holds:
        main(np.float32([1, np.nan, np.inf]))
        return
    with pytest.raises(tvmb.Error, match="elements differ from those expected"):
        main(np.float32([1, np.nan, np.inf]))
