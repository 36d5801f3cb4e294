"""Random bits are JAX's, and random numbers have their distribution."""

import numpy as np
import pytest
from jax import enable_x64, lax
from structured_check import Program, check, check_symbolic, single_op

from support.running import run

ALGORITHMS = lax.RandomAlgorithm

# Its counter is about to carry.
KEY = np.array([0x243F6A88_85A308D3, 2**64 - 2], np.uint64)


@pytest.mark.parametrize("algorithm", [ALGORITHMS.RNG_DEFAULT, ALGORITHMS.RNG_THREE_FRY])
def test_bits_are_those_of_jax(algorithm):
    def draw(key):
        drawn = []
        for shape, dtype in [((3, 5), "u4"), ((3, 4), "u1"), ((), "u2"), ((5,), "u8")]:
            key, bits = lax.rng_bit_generator(key, shape, dtype, algorithm)
            drawn.append(bits.view("u4") if dtype == "u8" else bits)
        return drawn, key.view("u4")

    with enable_x64():
        check(draw, KEY)


def test_bits_of_symbolic_shape():
    def draw(key, like):
        return lax.rng_bit_generator(key, like.shape, np.uint32, ALGORITHMS.RNG_PHILOX)

    check_symbolic(draw, ["4", "n, 3"], [KEY.view(np.uint32), np.zeros((3, 3), np.float32)])


def drawn(distribution, name, first, second):
    attributes = f"rng_distribution = #stablehlo<rng_distribution {distribution}>"
    program = Program(single_op("rng", [name, name, "1xi64"], [f"?x{name}"], attributes))
    return run(program.vm, first, second, np.array([20000]))[0]


def test_rng():
    whole = drawn("UNIFORM", "i32", np.int32(-2), np.int32(2))
    np.testing.assert_allclose(np.bincount(whole + 2), [5000] * 4, rtol=0.06)
    halves = drawn("UNIFORM", "f16", np.float16(3), np.float16(4))
    assert (halves.min(), halves.max()) == (3, np.nextafter(np.float16(4), np.float16(0)))
    normal = drawn("NORMAL", "f32", np.float32(5), np.float32(2))
    np.testing.assert_allclose([normal.mean(), normal.std()], [5, 2], atol=0.06)
