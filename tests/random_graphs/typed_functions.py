"""The elementwise functions of docs/ops.md, in NumPy and for every dtype."""

import math

import numpy as np
from ml_dtypes import bfloat16

from growth import require
from numpy_reference import erf

INTEGERS = [f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)]
FLOATS = ["f16", "bf16", "f32", "f64"]
NUMBERS = INTEGERS + FLOATS
BITS = ["bool", *INTEGERS]
ANY = ["bool", *NUMBERS]
DTYPES = {name: np.dtype(f"{name[0]}{int(name[1:]) // 8}") for name in NUMBERS if name != "bf16"}
DTYPES |= {"bool": np.dtype(bool), "bf16": np.dtype(bfloat16)}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def is_float(x):
    return x.dtype.kind not in "biu"


def widened(x):
    return x.astype(np.float64) if is_float(x) else x


def cast(x, dtype):
    x, dtype = widened(np.asarray(x)), DTYPES.get(dtype, dtype)
    if dtype == bfloat16:  # ml_dtypes would round twice, by way of float32
        fraction, exponent = np.frexp(x.astype(np.float64))
        x = np.ldexp(np.rint(fraction * 256), exponent - 8)
    if is_float(x) and dtype.kind in "iu":
        low, high = (dtype.type(limit) for limit in (np.iinfo(dtype).min, np.iinfo(dtype).max))
        inside = np.where((x > low) & (x < high), x, 0).astype(dtype)
        return np.where(x <= low, low, np.where(x >= high, high, inside))
    return np.asarray(x).astype(dtype)


def bitcast(x, dtype):
    """Nothing fixes the bits of a NaN, or the sign of the larger of two zeros."""
    require(not is_float(x) or (abs(widened(x)) > 0).all())
    return x.view(DTYPES[dtype])


def divide(a, b):
    if is_float(a):
        require((b != 0).all())
        return a / b
    return (a - np.fmod(a, b)) // b


def float_floor_divide(a, b):
    require(np.isfinite(a).all() and np.isfinite(b).all() and (abs(a) < 1e6 * abs(b)).all())
    return a // b


def power(a, b):
    if is_float(a):
        return a**b
    unit = np.where(b % 2 == 1, a, abs(a)) * ((a == 1) | (a == -1))
    return np.where(b < 0, unit, a ** np.maximum(b, 0))


def atan2(a, b):
    require(((abs(a) > 0.1) | (b > 0.1)).all())  # away from the cut
    return np.arctan2(a, b)


def gelu_tanh(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def round_away(x):
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


# For each function: its NumPy form, how many operands it has, and their dtypes.
# These have one right answer, and a small change in an operand changes it little.
SMOOTH = {
    "add": (np.add, 2, NUMBERS),
    "subtract": (np.subtract, 2, NUMBERS),
    "multiply": (np.multiply, 2, NUMBERS),
    "divide": (divide, 2, NUMBERS),
    "minimum": (np.minimum, 2, ANY),
    "maximum": (np.maximum, 2, ANY),
    "negate": (np.negative, 1, NUMBERS),
    "abs": (np.abs, 1, NUMBERS),
    "sqrt": (np.sqrt, 1, FLOATS),
}
# These have one right answer too, but it jumps, so their operands must be exact.
JUMPING = {
    "equal": (np.equal, 2, ANY),
    "not_equal": (np.not_equal, 2, ANY),
    "less": (np.less, 2, ANY),
    "less_equal": (np.less_equal, 2, ANY),
    "remainder": (np.fmod, 2, NUMBERS),
    "floor_divide": (lambda a, b: float_floor_divide(a, b) if is_float(a) else a // b, 2, NUMBERS),
    "modulo": (np.mod, 2, NUMBERS),
    "sign": (np.sign, 1, NUMBERS),
    "not": (np.invert, 1, BITS),
    "and": (np.bitwise_and, 2, BITS),
    "or": (np.bitwise_or, 2, BITS),
    "xor": (np.bitwise_xor, 2, BITS),
    "shift_left": (np.left_shift, 2, INTEGERS),
    "shift_right": (np.right_shift, 2, INTEGERS),
    "floor": (np.floor, 1, FLOATS),
    "ceil": (np.ceil, 1, FLOATS),
    "round_even": (np.rint, 1, FLOATS),
    "round_away": (round_away, 1, FLOATS),
}
# On floats, implementations of these differ in the last places.
APPROXIMATE = {
    "power": (power, 2, NUMBERS),
    "atan2": (atan2, 2, FLOATS),
    "rsqrt": (lambda x: x**-0.5, 1, FLOATS),
    "erf": (erf, 1, FLOATS),
    "erfc": (lambda x: 1 - erf(x), 1, FLOATS),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 1, FLOATS),
    "gelu": (lambda x: x / 2 * (1 + erf(x / math.sqrt(2))), 1, FLOATS),
    "gelu_tanh": (gelu_tanh, 1, FLOATS),
    **{name: (getattr(np, name), 1, FLOATS) for name in ("exp", "expm1", "log", "log1p")},
    **{
        prefix + name: (getattr(np, prefix + name), 1, FLOATS)
        for prefix in ("", "a")
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
}
FUNCTIONS = SMOOTH | JUMPING | APPROXIMATE
COMPARISONS = ("equal", "not_equal", "less", "less_equal")
