"""gather and scatter, against their definitions in the specification."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from structured_check import (
    Program,
    between,
    binary_region,
    check_symbolic,
    integers,
    pick,
    shuffled,
    single_op,
)


def dynamic(rank, dtype="i32"):
    return "?x" * rank + dtype


class Slices:
    """Random dimension numbers, with an operand and indices that they fit."""

    def __init__(self):
        rank = pick(1, 2, 3, 4)
        self.operand = integers(*between(1, 4, rank))
        roles = [pick("window", "window", "collapsed", "batch") for _ in range(rank)]
        self.windows, self.collapsed, self.batch = (
            [axis for axis in range(rank) if roles[axis] == role]
            for role in ("window", "collapsed", "batch")
        )
        self.sizes = [
            between(1, size, 1)[0] if role == "window" else 1
            for size, role in zip(self.operand.shape, roles, strict=True)
        ]
        self.indexed = [axis for axis in shuffled(rank) if axis not in self.batch][: pick(1, 2)]

        shape = [
            *(self.operand.shape[axis] for axis in self.batch),
            *between(0, 5, pick(0, 1, 1, 2)),
        ]
        order = shuffled(len(shape))
        self.paired = [order.index(i) for i in range(len(self.batch))]
        self.vectors = integers(*(shape[i] for i in order), len(self.indexed), low=-1, high=4)
        self.vector_axis = between(0, len(shape), 1)[0]
        self.indices = np.moveaxis(self.vectors, -1, self.vector_axis)
        if len(self.indexed) == 1 and self.vector_axis == len(shape):
            self.indices = self.vectors[..., 0]

        self.window_axes = sorted(shuffled(len(shape) + len(self.windows))[: len(self.windows)])
        self.shape = list(self.vectors.shape[:-1])
        for axis, source in zip(self.window_axes, self.windows, strict=True):
            self.shape.insert(axis, self.sizes[source])

    def numbers(self, names):
        paired = [axis + (axis >= self.vector_axis) for axis in self.paired]
        lists = self.window_axes, self.collapsed, self.batch, paired, self.indexed
        written = [f"{name} = {items}" for name, items in zip(names.split(), lists, strict=True)]
        return ", ".join([*written, f"index_vector_dim = {self.vector_axis}"])

    def source(self, place, clamps):
        """The element of the operand that an element of the slices stands for."""
        outer = tuple(at for axis, at in enumerate(place) if axis not in self.window_axes)
        position = np.zeros(self.operand.ndim, int)
        position[self.indexed] = self.vectors[outer]
        if clamps:
            position = position.clip(0, np.subtract(self.operand.shape, self.sizes))
        position[self.batch] = [outer[axis] for axis in self.paired]
        position[self.windows] += np.array([place[axis] for axis in self.window_axes], int)
        return (
            tuple(position) if ((position >= 0) & (position < self.operand.shape)).all() else None
        )


@pytest.mark.parametrize("trial", range(40))
def test_gather_clamps_its_slices(trial):
    s = Slices()
    expected = np.zeros(s.shape, np.int32)
    for place in np.ndindex(*s.shape):
        expected[place] = s.operand[s.source(place, clamps=True)]

    names = """offset_dims collapsed_slice_dims operand_batching_dims
        start_indices_batching_dims start_index_map"""
    attributes = f"dimension_numbers = #stablehlo.gather<{s.numbers(names)}>"
    arguments = [s.operand, s.indices]
    types = [dynamic(a.ndim) for a in arguments]
    if trial % 2:
        arguments.append(np.array(s.sizes, np.int32))
        types.append(f"{len(s.sizes)}xi32")
    else:
        attributes += f", slice_sizes = array<i64: {str(s.sizes)[1:-1]}>"
    text = single_op(
        "dynamic_gather" if trial % 2 else "gather", types, [dynamic(len(s.shape))], attributes
    )
    Program(text).check(arguments, [expected])


ENTANGLED = """^bb0(%a: tensor<i32>, %b: tensor<i32>, %x: tensor<i32>, %y: tensor<i32>):
  %0 = stablehlo.subtract %x, %b : tensor<i32>
  %1 = stablehlo.multiply %a, %y : tensor<i32>
  stablehlo.return %0, %1 : tensor<i32>, tensor<i32>"""

BRANCHING = """^bb0(%a: tensor<i32>, %x: tensor<i32>):
  %less = stablehlo.compare LT, %a, %x : (tensor<i32>, tensor<i32>) -> tensor<i1>
  %0 = "stablehlo.if"(%less) ({ stablehlo.return %x : tensor<i32> }, {
    %1 = stablehlo.subtract %a, %x : tensor<i32>
    stablehlo.return %1 : tensor<i32>
  }) : (tensor<i1>) -> tensor<i32>
  stablehlo.return %0 : tensor<i32>"""

REDUCERS = [
    (1, binary_region("subtract", "i32"), lambda a, x: [a - x]),
    (
        1,
        "^bb0(%a: tensor<i32>, %x: tensor<i32>): stablehlo.return %a : tensor<i32>",
        lambda a, _: [a],
    ),
    (2, ENTANGLED, lambda a, b, x, y: [x - b, a * y]),
    (1, BRANCHING, lambda a, x: [x if a < x else a - x]),
]


@pytest.mark.parametrize("trial", range(80))
def test_scatter_updates_in_order_and_skips_what_is_outside(trial):
    count, region, function = REDUCERS[trial % len(REDUCERS)]
    s = Slices()
    inputs = [integers(*s.operand.shape) for _ in range(count)]
    updates = [integers(*s.shape) for _ in range(count)]
    expected = [x.copy() for x in inputs]
    for place in np.ndindex(*s.shape):
        if (target := s.source(place, clamps=False)) is not None:
            results = function(*(x[target] for x in expected), *(u[place] for u in updates))
            for x, result in zip(expected, results, strict=True):
                x[target] = result

    names = """update_window_dims inserted_window_dims input_batching_dims
        scatter_indices_batching_dims scatter_dims_to_operand_dims"""
    attributes = f"scatter_dimension_numbers = #stablehlo.scatter<{s.numbers(names)}>"
    arguments = [*inputs, s.indices, *updates]
    types = [dynamic(a.ndim) for a in arguments]
    Program(single_op("scatter", types, types[:count], attributes, [region])).check(
        arguments, expected
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint32])
def test_a_jax_scatter_drops_a_window_that_is_partly_outside(dtype):
    def update(x, starts, windows):
        numbers = jax.lax.ScatterDimensionNumbers((1,), (0,), (1, 0))
        return [
            scatter(x, starts, windows, numbers, mode="drop")
            for scatter in (jax.lax.scatter, jax.lax.scatter_add)
        ]

    starts = np.array([[-1, 0], [0, 1], [2, 2], [3, 3], [4, 4], [1, 5]]).astype(dtype)
    sets = [[integers(5, size), starts, integers(6, 3, low=5, high=99)] for size in (5, 3)]
    check_symbolic(update, ["5, n + 2", None, None], *sets)


def test_jax_indexing_at_symbolic_sizes():
    def index(x, rows):
        at = x.at[rows]
        return (
            x[rows],
            jnp.take(x, rows, axis=1),
            jax.vmap(lambda row: row[rows[0]])(x),
            at.add(x[rows]),
            at.max(1.0),
            at.set(7.0),
            at.apply(lambda old: 2 * old + 1),
        )

    sets = [[integers(n, m, dtype=np.float32), integers(k)] for n, m, k in ((3, 4, 6), (1, 2, 1))]
    assert check_symbolic(index, ["n, m", "k"], *sets).count("top_k") == 0
