"""sort and top_k: comparators that order by keys, and those that need the network."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from structured_check import (
    Program,
    awkward_floats,
    check,
    check_symbolic,
    comparing_region,
    generator,
    integers,
    single_op,
)

from support.running import run


def bits(x):
    """Tells apart the zeros, and the NaNs."""
    return lax.bitcast_convert_type(x, np.int32)


def test_jax_comparators_reach_the_kernel():
    def sorts(x, y):
        by_both = lax.sort((y, x, jnp.cumsum(y, 0)), 0, num_keys=2)
        return (
            bits(jnp.sort(x, 0)),
            jnp.argsort(x, 1, descending=True),
            jnp.argsort(y > 0),
            by_both[2],
        )

    sets = [[awkward_floats(*shape), integers(*shape)] for shape in ((40, 7), (1, 1))]
    assert check_symbolic(sorts, ["n, m"] * 2, *sets).count("top_k") == 5


def test_top_k_goes_by_the_total_order():
    def best(x):
        values, positions = lax.top_k(x, 4)
        return bits(values), positions, lax.top_k(x, (x.shape[0] + 1) // 2)[1]

    check(best, awkward_floats(9, 12))
    check_symbolic(lambda x: lax.top_k(x, x.shape[1]), ["2, n"], [integers(2, 5)])
    check_symbolic(lambda x: lax.top_k(x, 2), ["n, 4"], [integers(3, 4)])


def test_approximate_top_k_is_exact():
    def best(x):
        return lax.approx_max_k(x, 3), lax.approx_min_k(x, x.shape[0], reduction_dimension=0)

    x = generator.permutation(40).reshape(4, 10).astype(np.float32)
    assert check(best, x).count("top_k") == 2
    assert check_symbolic(best, ["n, 10"], [x]).count("top_k") == 2


# It orders the fractions a / b, which no key of one side can do without dividing.
BY_RATIO = """^bb0(%a: tensor<i32>, %c: tensor<i32>, %b: tensor<i32>, %d: tensor<i32>):
  %0 = stablehlo.multiply %a, %d : tensor<i32>
  %1 = stablehlo.multiply %c, %b : tensor<i32>
  %2 = stablehlo.compare LT, %0, %1 : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.return %2 : tensor<i1>"""


@pytest.mark.parametrize("axis", [0, -1])
def test_any_comparator_sorts_stably(axis):
    types = ["?x?xi32"] * 2
    program = Program(single_op("sort", types, types, f"dimension = {axis} : i64", [BY_RATIO]))
    assert "top_k" not in program.kernels
    for length in [*range(20), 64, 257]:
        shape = (length, 3) if axis == 0 else (3, length)
        above, below = integers(*shape), integers(*shape, low=1)
        order = np.argsort(above / below, axis, stable=True)
        program.check([above, below], [np.take_along_axis(x, order, axis) for x in (above, below)])


@pytest.mark.parametrize("direction", ["LE", "NE", "GT"])
def test_a_comparator_that_is_no_order_loses_no_element(direction):
    program = Program(
        single_op("sort", ["?xf32"], ["?xf32"], "", [comparing_region(direction, "f32")])
    )
    x = awkward_floats(37)
    np.testing.assert_array_equal(np.sort(run(program.vm, x)[0]), np.sort(x))
