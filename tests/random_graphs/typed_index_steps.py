"""Steps that add copies, indexing and the single-purpose ops to a TypedGraph."""

import numpy as np

from growth import ONE, fixed, is_fixed, require
from typed_functions import ANY, DTYPES, NUMBERS
from typed_steps import each_axis, flags

WIDE_FLOATS = ["f32", "f64"]

# ---- Copies ----


def concat(g):
    x, shape, dtype = g.pick_of(ANY)
    axis, parts = g.below(len(shape)), [x]
    for _ in range(g.below(3)):
        size = g.one_of(shape[axis], g.dimension(), fixed(0))
        parts.insert(g.below(2), g.operand([*shape[:axis], size, *shape[axis + 1 :]], dtype))
    return g.op("concat", *parts * (17 if g.chance(0.05) else 1), axis=axis)


def pad(g):
    x, shape, dtype = g.pick_of(ANY)
    amounts = (0, 0, 1, 2, f"{g.sizes(x)[-1]} % 3")
    if g.chance(0.3):
        options = each_axis(g, len(shape), low=amounts, high=amounts)
        return g.op("pad", x, g.operand([], dtype), **options)
    mode = g.one_of("constant", "edge", "reflect", "wrap")
    value = [g.operand([], dtype)] if mode == "constant" and g.chance(0.7) else []
    amounts += (-1,)
    return g.op(
        "extend", x, *value, mode=mode, **each_axis(g, len(shape), low=amounts, high=amounts)
    )


# ---- Indexing ----


def some_bounds(g):
    return g.one_of("fail", "clamp", "skip")


def indices(g, shape, bounds, limits, windows=None):
    """Index vectors, with an entry for each of the dimensions `limits`, as the last axis."""
    dtype = DTYPES[g.one_of("i64", "i64", "i32", "i16", "u8", "u32")]
    windows = windows or [ONE] * len(limits)

    def draw(trial, sizes):
        size, window = (np.array([row[trial] for row in rows]) for rows in (limits, windows))
        low, high = (-size - 2, size + 2) if bounds != "fail" else (0, size - window + 1)
        starts = g.random.integers(low if dtype.kind == "i" else 0, high, sizes)
        if bounds == "fail" and dtype.kind == "i":
            starts -= size * g.random.integers(0, 2, sizes)
        return starts.astype(dtype)

    shape = [*shape, fixed(len(limits))]
    vectors = g.fresh(shape, draw) if all(map(is_fixed, limits)) else g.new_input(shape, draw)
    return g.op("reshape", vectors, shape=[*g.sizes(vectors)[:-1], len(limits)])


def positions(g, shape, bounds, limit):
    vectors = indices(g, shape, bounds, [limit])
    return g.op("reshape", vectors, shape=g.sizes(vectors)[:-1])


def few_axes(g):
    return [g.one_of(g.one_of(*g.symbols), ONE, fixed(3)) for _ in range(g.below(3))]


def some_combiner(g, dtype):
    return g.one_of("store", "minimum", "maximum", *["add", "multiply"] * (dtype in NUMBERS))


def take(g):
    x, shape = g.pick()
    axis, bounds = g.below(len(shape)), some_bounds(g)
    return g.op("take", x, positions(g, few_axes(g), bounds, shape[axis]), axis=axis, bounds=bounds)


def along(g):
    x, shape, dtype = g.pick_of(ANY)
    axis, bounds = g.below(len(shape)), some_bounds(g)
    index_shape = [g.one_of(size, size, tuple(min(n, 2) for n in size)) for size in shape]
    index_shape[axis] = g.dimension()
    at = positions(g, index_shape, bounds, shape[axis])
    if g.chance(0.5):
        return g.op("take_along", x, at, axis=axis, bounds=bounds)
    values, combine = g.operand(index_shape, dtype), some_combiner(g, dtype)
    return g.op("put_along", x, at, values, axis=axis, bounds=bounds, combine=combine)


def by_vectors(g):
    x, shape, dtype = g.pick_of(ANY)
    bounds, batch = some_bounds(g), g.one_of(0, g.below(len(shape)))
    end, outer = batch + 1 + g.below(len(shape) - batch), shape[:batch] + few_axes(g)
    at = indices(g, outer, bounds, shape[batch:end])
    if batch or g.chance(0.4):
        return g.op("take_nd", x, at, batch_rank=batch, bounds=bounds)
    values = g.operand(outer + shape[end:], dtype)
    return g.op("put_nd", x, at, values, bounds=bounds, combine=some_combiner(g, dtype))


def gather_or_scatter(g):
    x, shape, dtype = g.pick_of(ANY)
    axes, bounds = range(len(shape)), some_bounds(g)
    roles = [g.one_of("window", "window", "collapsed", "batch") for _ in axes]
    kept, collapsed, batch = (
        [axis for axis in axes if roles[axis] == role] for role in ("window", "collapsed", "batch")
    )
    indexed = g.random.permutation([axis for axis in kept + collapsed if g.chance(0.7)]).tolist()
    require(indexed)
    most = {axis: g.one_of(1, 2, 1000) if axis in kept else 1 for axis in axes}
    windows = {axis: tuple(min(size, most[axis]) for size in shape[axis]) for axis in axes}

    outer = [shape[axis] for axis in batch] + few_axes(g)
    order = g.random.permutation(len(outer)).tolist()
    outer = [outer[i] for i in order]
    at = indices(g, outer, bounds, [shape[i] for i in indexed], [windows[i] for i in indexed])
    window_axes = sorted(g.random.permutation(len(outer) + len(kept))[: len(kept)].tolist())
    numbers = {"window_axes": window_axes, "collapsed_axes": collapsed, "indexed_axes": indexed}
    numbers |= {"operand_batch_axes": batch, "bounds": bounds}
    numbers["index_batch_axes"] = [order.index(i) for i in range(len(batch))]
    if g.chance(0.5):
        sizes = g.sizes(x)
        window_sizes = [sizes[i] if most[i] > 2 else f"min({sizes[i]}, {most[i]})" for i in kept]
        return g.op("gather", x, at, window_sizes=window_sizes, **numbers)

    for place, axis in zip(window_axes, kept, strict=True):
        outer.insert(place, windows[axis])
    combine = some_combiner(g, dtype).replace("multiply", "subtract")
    if combine != "store":
        operands = [{"op": "input", "dtype": dtype}] * 2
        numbers["combiner"] = [*operands, {"op": combine, "inputs": [0, 1]}]
    return g.op("scatter", x, at, g.operand(outer, dtype), **numbers)


# ---- Single-purpose ops ----


def fft(g):
    x, shape, dtype = g.pick_of(WIDE_FLOATS)
    parts = [g.op("reshape", y, shape=[*g.sizes(y), 1]) for y in (x, g.operand(shape, dtype))]
    return g.op("fft", g.op("concat", *parts, axis=len(shape)), **flags(g, "inverse"))


def determinant(g):
    size = g.one_of(ONE, fixed(2), fixed(4), tuple(min(n, 3) for n in g.dimension()))
    return g.op("determinant", g.operand([*few_axes(g), size, size], g.some_dtype(WIDE_FLOATS)))


def boxes(g, shape, dtype):
    """Corners on whole pixels, the lowest first."""

    def draw(_, sizes):
        low = g.random.integers(-2, 5, [*sizes[:-1], 2])
        high = low + g.random.integers(1, 6, low.shape)
        return np.concatenate([low, high], -1).astype(DTYPES[dtype])

    return g.fresh([*shape, fixed(4)], draw)


def suppress(g):
    batch, count = g.one_of(ONE, g.symbols[0]), g.dimension()
    scores = g.operand([batch, fixed(2), count], "f32")
    require(all(np.isfinite(array).all() for array in g.arrays(scores)))
    bounds = [0.3141, -0.25][: g.one_of(1, 2)]  # no ratio of these boxes' areas is so near
    limit = g.one_of(0, 3, g.sizes(scores)[2])
    return g.op("suppress", boxes(g, [batch, count], "f32"), scores, *bounds, limit=limit)


def region_pool(g):
    """Bins and samples are powers of two, so no rounding moves a sample over the image's edge."""
    x, shape, dtype = g.pick_of(WIDE_FLOATS, rank=4)
    count = g.one_of(*g.symbols[:2], ONE)
    images = g.new_input([count], lambda trial, sizes: g.random.integers(0, shape[0][trial], sizes))
    options = {"size": [g.one_of(1, 2, 4), g.one_of(1, 2)], "samples": g.one_of(1, 2)}
    kind = g.one_of("sample_mean", "pixel_max")
    return g.op("region_pool", x, boxes(g, [count], dtype), images, kind=kind, **options)


def resample(g):
    x, shape, dtype = g.pick_of(WIDE_FLOATS)
    axis, count = g.below(len(shape)), g.dimension()
    starts = g.cast(positions(g, [count], "clamp", shape[axis]), "i64")
    return g.op("resample", x, starts, g.operand([count, fixed(1 + g.below(4))], dtype), axis=axis)


COPIES = [concat, pad, pad]
INDEXING = [take, along, along, by_vectors, by_vectors, gather_or_scatter, gather_or_scatter]
SINGLE_PURPOSE = [fft, determinant, suppress, region_pool, resample]
