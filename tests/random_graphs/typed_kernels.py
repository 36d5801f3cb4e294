"""The kernel ops, views and compositions of docs/json.md, in NumPy.

Floats arrive as float64, and the caller rounds the result. Attributes arrive as numbers.
"""

import itertools
import math

import numpy as np

from growth import require
from typed_functions import divide, is_float

UFUNCS = {"sum": np.add, "mean": np.add, "product": np.multiply}
UFUNCS |= {"max": np.maximum, "min": np.minimum}

# ---- Along axes ----


def neutral_element(kind, x):
    if kind not in ("max", "min"):
        return x.dtype.type(kind == "product")
    if x.dtype == bool:
        return np.bool(kind == "min")
    limits = (-np.inf, np.inf) if is_float(x) else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return x.dtype.type(limits[kind == "min"])


def total(x, kind, axes, count):
    """`count` is what a mean divides by."""
    if kind != "mean":
        initial = neutral_element(kind, x)
        return UFUNCS[kind].reduce(x, axes, x.dtype, keepdims=True, initial=initial)
    require(np.all(count))
    sums = x.sum(axes, keepdims=True)
    return divide(sums, np.asarray(count, sums.dtype)).astype(x.dtype)


def reduce(x, kind, axes):
    return total(x, kind, tuple(axes), math.prod(x.shape[axis] for axis in axes))


def arg_reduce(x, axis, smallest, last):
    found = (np.argmin if smallest else np.argmax)(
        np.flip(x, axis) if last else x, axis, keepdims=True
    )
    return x.shape[axis] - 1 - found if last else found


def cumulate(x, kind, axis, reverse, exclusive):
    rows = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    rows = np.concatenate([np.full((1, *rows.shape[1:]), neutral_element(kind, x)), rows])
    rows = UFUNCS[kind].accumulate(rows, dtype=x.dtype)
    return np.moveaxis((rows[:-1] if exclusive else rows[1:])[:: -1 if reverse else 1], 0, axis)


def top_k(x, axis, k, smallest):
    require(k <= x.shape[axis])
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(ranks if smallest else -ranks, axis, stable=True).take(range(k), axis)
    return np.take_along_axis(x, order, axis), order


def softmax(x, logarithm=False):
    shifted = x - x.max(-1, keepdims=True, initial=-np.inf)
    logarithms = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return logarithms if logarithm else np.exp(logarithms)


def norm(x, scale, bias, epsilon, rms):
    require(x.shape[-1] and scale.shape == bias.shape == x.shape[-1:])
    centred = x if rms else x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + epsilon) * scale + bias


# ---- Products and windows ----


def dot(a, b, left_batch, right_batch, left_contracted, right_contracted):
    left, right = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for i, j in zip(left_batch + left_contracted, right_batch + right_contracted, strict=True):
        require(a.shape[i] == b.shape[j])
        right[j] = i
    free = [axis for axis in left + right if axis not in left_batch + left_contracted]
    return np.einsum(a, left, b, right, left_batch + free)


def windows(x, fill, window, strides, dilations, pad_low, pad_high, may_be_empty):
    """[element of the window, N, positions..., C]"""
    x = np.pad(x, [(0, 0), *zip(pad_low, pad_high, strict=True), (0, 0)], constant_values=fill)
    starts = []
    for size, length, stride, step in zip(x.shape[1:-1], window, strides, dilations, strict=True):
        starts.append(np.arange(0, size - (length - 1) * step, stride))
        require(len(starts[-1]) or may_be_empty)
    offsets = itertools.product(*map(range, window))
    places = ([s + i * d for s, i, d in zip(starts, at, dilations, strict=True)] for at in offsets)
    return np.stack([x[:, *np.ix_(*place)] for place in places])


def conv(x, w, input_dilations, groups, **geometry):
    sizes = [
        max((size - 1) * step + 1, 0)
        for size, step in zip(x.shape[1:-1], input_dilations, strict=True)
    ]
    spread = np.zeros([len(x), *sizes, x.shape[-1]], x.dtype)
    spread[:, *(slice(None, None, step) for step in input_dilations)] = x
    patches = np.split(windows(spread, 0, w.shape[:-2], **geometry), groups, -1)
    filters = np.split(w.reshape(-1, *w.shape[-2:]), groups, -1)
    pairs = zip(patches, filters, strict=True)
    return np.concatenate([np.tensordot(*pair, ([0, -1], [0, 1])) for pair in pairs], -1)


def pool(x, kind, pad_low, pad_high, overhang, count_padding, **geometry):
    amounts = [(0, 0), *zip(pad_low, pad_high, strict=True), (0, 0)]
    geometry |= {"pad_low": [0] * len(pad_low), "pad_high": overhang}
    counted = np.pad(np.ones(x.shape, int), amounts, constant_values=int(count_padding))
    fill = neutral_element(kind, x)
    elements = windows(np.pad(x, amounts, constant_values=fill), fill, **geometry)
    return total(elements, kind, (0,), windows(counted, 0, **geometry).sum(0))[0]


def attention(q, k, v, mask=None, *, scale, causal, causal_offset, zero_masked_rows):
    k, v = (x.repeat(q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = scale * q.transpose(0, 2, 1, 3) @ k.transpose(0, 2, 3, 1)
    if mask is not None:
        scores += np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
    if causal:
        scores += np.where(np.tri(*scores.shape[2:], causal_offset), 0, -np.inf)
    weights = softmax(scores)
    if zero_masked_rows:
        weights[(scores == -np.inf).all(-1)] = 0
    return (weights @ v.transpose(0, 2, 1, 3)).transpose(0, 2, 1, 3)


# ---- Moving elements ----


def strided_slice(x, starts, sizes, steps):
    for axis, (start, size, step) in enumerate(zip(starts, sizes, steps, strict=True)):
        positions = start + step * np.arange(size)
        require(size >= 0 and ((positions >= 0) & (positions < x.shape[axis])).all())
        x = x.take(positions, axis)
    return x


def extend(x, value=0, *, low, high, mode="constant"):
    for axis, (before, after) in enumerate(zip(low, high, strict=True)):
        require(max(-before, 0) + max(-after, 0) <= x.shape[axis])
        x = x.take(range(max(-before, 0), x.shape[axis] - max(-after, 0)), axis)
    amounts = [(max(before, 0), max(after, 0)) for before, after in zip(low, high, strict=True)]
    return np.pad(x, amounts, mode, **({"constant_values": value} if mode == "constant" else {}))


def bounded(starts, size, bounds, window=1):
    starts = starts.astype(np.int64)
    require(window <= size)
    if bounds == "fail":
        starts = np.where(starts < 0, starts + size, starts)
        require(((starts >= 0) & (starts + window <= size)).all())
    return np.clip(starts, 0, size - window) if bounds == "clamp" else starts


def inside(x, places):
    """Which of the places, an array of positions for each axis, are in x; and those places."""
    places = np.broadcast_arrays(*places)
    found = np.all([(at >= 0) & (at < size) for at, size in zip(places, x.shape, strict=True)], 0)
    return found, tuple(at[found] for at in places)


def read_at(x, places):
    found, places = inside(x, places)
    result = np.zeros(found.shape, x.dtype)
    result[found] = x[places].reshape(result[found].shape)
    return result


def write_at(x, places, values, combine):
    require(values.shape == np.broadcast(*places).shape)
    found, places = inside(x, places)
    result = x.copy()
    if combine == "store":
        result[places] = values[found]
    else:
        getattr(np, combine).at(result, places, values[found])
    return result


def slice_places(x, indices, window_sizes, window_axes, indexed_axes, bounds, **axes):
    shape = list(indices.shape[:-1])
    for axis, size in zip(window_axes, window_sizes, strict=True):
        shape.insert(axis, size)
    grid = np.indices(shape)
    batch = [grid[axis] for axis in range(len(shape)) if axis not in window_axes]
    places, windows = [np.zeros(shape, int)] * x.ndim, [1] * x.ndim
    absent = axes["collapsed_axes"] + axes["operand_batch_axes"]
    present = [axis for axis in range(x.ndim) if axis not in absent]
    for axis, source in zip(present, window_axes, strict=True):
        places[axis], windows[axis] = grid[source], shape[source]
    for axis, source in zip(axes["operand_batch_axes"], axes["index_batch_axes"], strict=True):
        require(x.shape[axis] == indices.shape[source])
        places[axis] = batch[source]
    require(all(windows[axis] <= x.shape[axis] for axis in present + axes["collapsed_axes"]))
    for entry, axis in enumerate(indexed_axes):
        starts = bounded(indices[..., entry], x.shape[axis], bounds, windows[axis])
        places[axis] = places[axis] + starts[tuple(batch)]
    return places


def scatter(x, indices, updates, combiner=None, **numbers):
    """The combiner is one function of the old element and the update."""
    sizes = [updates.shape[axis] for axis in numbers["window_axes"]]
    combine = combiner[-1]["op"] if combiner else "store"
    return write_at(x, slice_places(x, indices, sizes, **numbers), updates, combine)


def take(x, indices, axis, bounds):
    indices = bounded(indices, x.shape[axis], bounds)
    found = (indices >= 0) & (indices < x.shape[axis])
    zeros = np.zeros_like(x.take([0], axis))
    return np.concatenate([x, zeros], axis).take(np.where(found, indices, -1), axis)


def places_along(x, indices, axis, bounds):
    require(all(indices.shape[i] <= x.shape[i] for i in range(x.ndim) if i != axis))
    places = list(np.indices(indices.shape))
    places[axis] = bounded(indices, x.shape[axis], bounds)
    return places


def places_nd(x, indices, bounds, batch_rank=0):
    require(x.shape[:batch_rank] == indices.shape[:batch_rank])
    rest = x.shape[batch_rank + indices.shape[-1] :]
    grid = np.indices(indices.shape[:-1] + rest)
    vectors = enumerate(np.moveaxis(indices, -1, 0), batch_rank)
    starts = [bounded(entry, x.shape[axis], bounds) for axis, entry in vectors]
    starts = [entry.reshape(entry.shape + (1,) * len(rest)) for entry in starts]
    return [*grid[:batch_rank], *starts, *grid[indices.ndim - 1 :]]


def nonzero(x, count):
    require(count <= x.sum())
    return np.flatnonzero(x)[:count]


# ---- Single-purpose ops ----


def fft(x, inverse):
    spectrum = (np.fft.ifft if inverse else np.fft.fft)(x[..., 0] + 1j * x[..., 1])
    return np.stack([spectrum.real, spectrum.imag], -1)


def suppress(boxes, scores, overlap, threshold=-np.inf, *, limit):
    low, high = boxes[..., None, :2], boxes[..., None, 2:]
    sides = np.minimum(high, high.swapaxes(1, 2)) - np.maximum(low, low.swapaxes(1, 2))
    shared, areas = sides.clip(0).prod(-1), (high - low).prod(-1)
    clashes = shared / (areas + areas.swapaxes(1, 2) - shared) > overlap
    result = np.full((*scores.shape[:2], limit), -1)
    for row in np.ndindex(scores.shape[:2]):
        kept = []
        for box in np.argsort(-scores[row], stable=True):
            if scores[row][box] > threshold and not clashes[row[0], box, kept].any():
                kept.append(box)
        result[row][: len(kept)] = kept[:limit]
    return result


def sample_weights(low, high, bins, samples, pixels):
    """[bin, sample, pixel]: the share of each pixel in each sample along one axis of a box."""
    at = low + (high - low) * (np.arange(bins * samples) + 0.5) / (bins * samples)
    weights = (1 - abs(at.clip(0, pixels - 1)[:, None] - np.arange(pixels))).clip(0)
    return (weights * ((at >= -1) & (at <= pixels))[:, None]).reshape(bins, samples, pixels)


def mean_of_samples(image, box, size, samples):
    rows, columns = (
        sample_weights(*box[axis::2], size[axis], samples, image.shape[axis]).mean(1)
        for axis in (0, 1)
    )
    return columns @ np.tensordot(rows, image, 1)


def largest_pixels(image, box, size, _):
    """A bin that touches no pixel is zero."""
    rows, columns = (np.linspace(*box[axis::2], size[axis] + 1).clip(0) for axis in (0, 1))
    result = np.zeros((*size, image.shape[-1]))
    for i, j in np.ndindex(*size):
        touched = image[int(rows[i]) : math.ceil(rows[i + 1])]
        touched = touched[:, int(columns[j]) : math.ceil(columns[j + 1])]
        result[i, j] = touched.max((0, 1)) if touched.size else 0
    return result


def region_pool(x, boxes, images, kind, size, samples):
    pool_box = {"sample_mean": mean_of_samples, "pixel_max": largest_pixels}[kind]
    result = np.zeros((len(boxes), *size, x.shape[-1]))
    for pooled, box, image in zip(result, boxes, images, strict=True):
        pooled[...] = pool_box(x[image], box, size, samples)
    return result


def resample(x, starts, weights, axis):
    positions = (starts[:, None] + np.arange(weights.shape[1])).clip(0, x.shape[axis] - 1)
    return np.moveaxis((np.moveaxis(x, axis, -1)[..., positions] * weights).sum(-1), -1, axis)


# These only move or choose elements, or, in a scatter, combine them in a fixed order.
MOVES = {
    "reshape": lambda x, shape: x.reshape(shape),
    "broadcast": lambda x, shape: np.broadcast_to(x, shape),
    "transpose": lambda x, order: x.transpose(order),
    "slice": strided_slice,
    "concat": lambda *parts, axis: np.concatenate(parts, axis),
    "pad": extend,
    "extend": extend,
    "select": np.where,
    "gather": lambda x, indices, **numbers: read_at(x, slice_places(x, indices, **numbers)),
    "take": take,
    "take_along": lambda x, indices, **rest: read_at(x, places_along(x, indices, **rest)),
    "take_nd": lambda x, indices, **rest: read_at(x, places_nd(x, indices, **rest)),
    "scatter": scatter,
    "put_along": lambda x, indices, values, combine, **rest: write_at(
        x, places_along(x, indices, **rest), values, combine
    ),
    "put_nd": lambda x, indices, values, combine, bounds: write_at(
        x, places_nd(x, indices, bounds), values, combine
    ),
}
SEARCHES = {
    "arg_reduce": arg_reduce,
    "top_k": top_k,
    "nonzero": nonzero,
    "true_positions": np.flatnonzero,
    "suppress": suppress,
}
# On floats, the order of their arithmetic is free.
SUMS = {
    "reduce": reduce,
    "cumulate": cumulate,
    "softmax": softmax,
    "norm": norm,
    "matmul": np.matmul,
    "broadcast_matmul": np.matmul,
    "dot": dot,
    "conv": conv,
    "pool": pool,
    "attention": attention,
    "fft": fft,
    "determinant": np.linalg.det,
    "region_pool": region_pool,
    "resample": resample,
}
