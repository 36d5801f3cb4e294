"""Reductions over axes and windows: the regions that reach kernels, and those that do not."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from structured_check import (
    Program,
    awkward_floats,
    between,
    binary_region,
    check,
    check_symbolic,
    comparing_region,
    integers,
    pick,
    single_op,
)


def test_common_reducers_are_one_kernel_each():
    def totals(x, mask):
        return x.sum((0, 2)), x.prod(1), x.max(0), x.min(), mask.any(0), mask.all(1)

    sets = [[integers(n, 3, 2, dtype=np.float32), integers(n, 2) > 0] for n in (1, 6)]
    assert check_symbolic(totals, ["n, 3, 2", "n, 2"], *sets) == ["reduce"] * 6


@pytest.mark.parametrize(
    ("op", "function"),
    [("add", np.add), ("maximum", np.maximum), ("xor", np.bitwise_xor), ("and", np.bitwise_and)],
)
def test_the_initial_value_counts_once(op, function):
    text = single_op(
        "reduce",
        ["?x2x?xi8", "i32"],
        ["2xi32"],
        "dimensions = array<i64: 2, 0>",
        [binary_region(op, "i32")],
    )
    program = Program(text)
    for size in (0, 1, 7, 1001):
        x = integers(size, 2, 3, dtype=np.int8, low=-128, high=128)
        program.check([x, np.int32(77)], [function.reduce(x, (0, 2), np.int32, initial=77)])


@pytest.mark.parametrize("make", [awkward_floats, integers, lambda *shape: integers(*shape) > 2])
def test_argmax_and_argmin_reach_their_kernel(make):
    def positions(x):
        return [find(x, axis) for find in (jnp.argmax, jnp.argmin) for axis in (0, 1)]

    fixed = check(positions, make(40, 3)), check(positions, make(700, 3))
    symbolic = check_symbolic(positions, ["n, m"], [make(9, 4)], [make(1, 1)])
    for kernels in (*fixed, symbolic):
        assert kernels.count("arg_reduce") == 4
        assert "reduce" not in kernels


def first_largest(left, right):
    stays = (left[0] > right[0]) | ((left[0] == right[0]) & (left[1] < right[1]))
    return [lax.select(stays, *pair) for pair in zip(left, right, strict=True)]


def last_largest(left, right):
    stays = (left[0] > right[0]) | ((left[0] == right[0]) & (left[1] > right[1]))
    return [lax.select(stays, *pair) for pair in zip(left, right, strict=True)]


@pytest.mark.parametrize(
    ("reducer", "labels", "initial", "is_search"),
    [
        (first_largest, lambda i: i, (3, -1), True),
        (last_largest, lambda i: i, (-9, 0), False),
        (first_largest, lambda i: 9 - i, (-9, 0), False),
        (first_largest, lambda i: i.T, (-9, 0), False),
    ],
)
def test_only_a_true_search_reaches_the_kernel(reducer, labels, initial, is_search):
    def search(x):
        return lax.reduce(
            [x, labels(lax.broadcasted_iota(np.int32, x.shape, 1))], list(initial), reducer, [1]
        )

    assert ("arg_reduce" in check(search, integers(8, 8))) == is_search


def test_a_search_that_ignores_nan_is_not_argmax():
    def search(x):
        return lax.reduce([x, lax.iota(np.int32, 3)], [-np.inf, 0], first_largest, [0])

    assert "arg_reduce" not in check(search, np.array([np.nan, 2, 1], np.float32))


def compose(first, second):
    """Of two maps x -> scale * x + shift."""
    return [first[0] * second[0], first[1] * second[0] + second[1]]


def test_a_reducer_need_not_commute():
    def in_order(scales, shifts):
        return functools.reduce(compose, zip(scales, shifts, strict=True))

    sets = [[2 * integers(n, 2) + 1, integers(n, 2)] for n in (1, 256, 257, 2047)]
    check_symbolic(
        lambda *maps: lax.reduce(list(maps), [1, 0], compose, [0]),
        ["n, 2"] * 2,
        *sets,
        reference=in_order,
    )


def test_a_reducer_may_hold_a_loop():
    x = 6 * integers(4, 3, 2, low=1, high=9)
    check_symbolic(
        lambda x: (lax.reduce(x, 0, jnp.gcd, [0]), lax.reduce(x, 0, jnp.gcd, [0, 1, 2])),
        ["n, 3, 2"],
        [x],
        reference=lambda x: (np.gcd.reduce(x, 0), np.gcd.reduce(x, None)),
    )


def test_short_totals_of_halves_round_at_every_step():
    x = np.array([2048, 1, 1, -2048], np.float16)
    attributes = "window_dimensions = array<i64: 4>, padding = dense<[[3, 0]]> : tensor<1x2xi64>"
    text = single_op(
        "reduce_window", ["4xf16", "f16"], ["4xf16"], attributes, [binary_region("add", "f16")]
    )
    Program(text).check([x, np.float16(0)], [np.array([2048, 2048, 2048, 0], np.float16)])


def test_map():
    text = single_op(
        "map",
        ["?x2xi32"] * 2,
        ["?x2xi32"],
        "dimensions = array<i64: 0, 1>",
        [binary_region("subtract", "i32")],
    )
    x, y = integers(2, 3, 2)
    Program(text).check([x, y], [x - y])


def test_running_totals_reach_their_kernel():
    def totals(x):
        functions = lax.cumsum, lax.cumprod, lax.cummax, lax.cummin
        return [total(x, axis, axis == 1) for total in functions for axis in (0, 1)]

    sets = [[integers(*shape, dtype=np.float32)] for shape in ((5, 4), (1, 2))]
    assert check(totals, *sets[0]) == ["cumulate"] * 8
    assert check_symbolic(totals, ["n, m"], *sets) == ["cumulate"] * 8


@pytest.mark.parametrize("reverse", [False, True])
def test_running_totals_of_any_reducer(reverse):
    def totals(*maps):
        length = maps[0].shape[0]
        padding = (0, length - 1) if reverse else (length - 1, 0)
        return lax.reduce_window(
            list(maps), [1, 0], compose, (length, 1), (1, 1), [padding, (0, 0)]
        )

    def in_order(*maps):
        rows = list(zip(*maps, strict=True))
        windows = [rows[i:] if reverse else rows[: i + 1] for i in range(len(rows))]
        return list(np.stack([functools.reduce(compose, window) for window in windows], 1))

    sets = [[2 * integers(n, 2) + 1, integers(n, 2)] for n in (1, 2, 8, 75)]
    check_symbolic(totals, ["n, 2"] * 2, *sets, reference=in_order)


def test_pools_reach_their_kernel():
    def pools(x):
        return (
            lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
            lax.reduce_window(x, 0.0, lax.add, (1, 3, 2, 1), (1, 1, 2, 1), "VALID"),
        )

    sets = [[integers(*shape, 3, dtype=np.float32)] for shape in ((2, 7, 6), (1, 2, 3))]
    assert check(pools, *sets[0]) == ["pool"] * 2
    assert check_symbolic(pools, ["n, h, w, 3"], *sets).count("pool") == 2


def windows_of(x, fill, size, strides, padding, spread, dilations):
    """Each tap of every window, in row-major order of the taps."""
    padded = np.full(
        [(n - 1) * step + 1 for n, step in zip(x.shape, spread, strict=True)], fill, x.dtype
    )
    padded[tuple(slice(None, None, step) for step in spread)] = x
    padded = np.pad(padded, np.maximum(padding, 0), constant_values=fill)
    starts = [
        np.arange(max(-low, 0), n + min(high, 0) - (taps - 1) * dilation, stride)
        for n, (low, high), taps, dilation, stride in zip(
            padded.shape, padding, size, dilations, strides, strict=True
        )
    ]
    for tap in np.ndindex(size):
        yield padded[np.ix_(*(s + t * d for s, t, d in zip(starts, tap, dilations, strict=True)))]


def random_window(rank):
    """Some axes do not slide, as a batch and channels do not."""
    axes = [
        pick(
            (1, 1, (0, 0), 1, 1), (*between(1, 3, 2), between(-1, 2, 2), pick(1, 1, 2), pick(1, 2))
        )
        for _ in range(rank)
    ]
    return list(zip(*axes, strict=True))


def window_attributes(size, strides, padding, spread, dilations):
    lists = {
        "window_dimensions": size,
        "window_strides": strides,
        "base_dilations": spread,
        "window_dilations": dilations,
    }
    written = [f"{name} = array<i64: {str(list(items))[1:-1]}>" for name, items in lists.items()]
    return ", ".join(
        [*written, f"padding = dense<{[list(p) for p in padding]}> : tensor<{len(size)}x2xi64>"]
    )


@pytest.mark.parametrize("trial", range(80))
def test_any_window_is_padded_with_the_initial_value(trial):
    rank = 1 + trial % 4
    window = random_window(rank)
    op, function = pick(
        ("add", np.add),
        ("multiply", np.multiply),
        ("maximum", np.maximum),
        ("subtract", np.subtract),
    )
    initial = np.int32(pick(0, 1, 2))
    tensor = "?x" * rank + "i32"
    text = single_op(
        "reduce_window",
        [tensor, "i32"],
        [tensor],
        window_attributes(*window),
        [binary_region(op, "i32")],
    )
    if trial % 3:  # a constant, which may be the kernel's own start
        constant = f"%in1 = stablehlo.constant dense<{initial}> : tensor<i32> %out0 ="
        text = text.replace("%in1:", "%unused:").replace("%out0 =", constant)
    program = Program(text)
    for _ in range(2):
        x = integers(*between(2, 6, rank))
        program.check(
            [x, initial], [functools.reduce(function, windows_of(x, initial, *window), initial)]
        )


def test_a_window_may_have_a_symbolic_size_and_several_operands():
    def slide(x, y):
        size = (x.shape[0] // 2 + 1, 2)
        return (
            lax.reduce_window(x, 0, lax.add, size, (1, 1), "VALID"),
            lax.reduce_window([x, y], [-9, 0], first_largest, size, (2, 1), "SAME"),
        )

    check_symbolic(slide, ["n, 3"] * 2, *(list(integers(2, n, 3)) for n in (1, 6)))


def test_gradients_of_pools():
    def pools(x):
        return (
            lax.reduce_window(x, -np.inf, lax.max, (1, 3, 2), (1, 2, 1), "SAME"),
            lax.reduce_window(x, np.inf, lax.min, (1, 1, 3), (1, 1, 1), "VALID"),
        )

    def gradient(x):
        return jax.grad(lambda x: sum((y * y).sum() for y in pools(x)))(x)

    check_symbolic(gradient, ["n, 6, 5"], [integers(3, 6, 5, dtype=np.float32)])


@pytest.mark.parametrize("trial", range(10))
def test_select_and_scatter_never_selects_padding(trial):
    rank = 1 + trial % 2
    ones = (1,) * rank
    window = between(1, 3, rank), between(1, 2, rank), [between(0, 3, 2) for _ in ones], ones, ones
    x = integers(*between(1, 5, rank), high=0)
    taps = np.array(list(windows_of(np.arange(x.size).reshape(x.shape), -1, *window)))
    scores = np.where(taps < 0, -99, x.flat[taps])
    chosen = np.take_along_axis(taps, scores.argmax(0)[None], 0)[0]
    source = integers(*chosen.shape)
    expected = np.full(x.size + 1, 5, np.int32)
    np.subtract.at(expected, chosen, source)

    tensor = "?x" * rank + "i32"
    regions = [comparing_region("GE", "i32"), binary_region("subtract", "i32")]
    text = single_op(
        "select_and_scatter", [tensor, tensor, "i32"], [tensor], window_attributes(*window), regions
    )
    Program(text).check([x, source, np.int32(5)], [expected[:-1].reshape(x.shape)])
