"""Steps that spell out what the optimiser recognises, and near misses that it must leave alone."""

import math

import numpy as np
from onnx import TensorProto

from growing_graph import ONE, fixed, require
from plain_steps import (
    activate,
    combine,
    convolve,
    epilogue,
    geometry,
    pick_image,
    project,
    swap_last_axes,
)

# Well above the usual 1e-5, so that a misplaced epsilon shows and rounding errors do not.
EPSILONS = (0.01, 0.25)


def flaw(g, *flaws):
    """None for the true pattern, otherwise the one thing to get wrong."""
    return g.one_of(*flaws) if g.chance(0.55) else None


def square(g, x):
    return g.Pow(x, 2.0) if g.chance(0.5) else g.Mul(x, x)


def layer_norm(g):
    miss = flaw(g, "axes", "dropped", "cube", "epsilon", "input", "sum", "wide", "uncentred")
    x, shape = g.pick()
    if miss in ("axes", "dropped"):
        x = g.exactly([shape[-1]] * 2)
    axes = g.one_of([-1], [-1], [-1], [0], [-2, -1])
    keep = int(miss != "dropped")
    other = g.exactly(g.shape(x)) if miss == "input" else x
    centred = x if g.chance(0.2) else g.Sub(x, g.ReduceMean(other, axes, keepdims=keep))
    spread = x if miss == "uncentred" else centred
    squares = g.Pow(g.Abs(spread), 3.0) if miss == "cube" else square(g, spread)
    kind = "ReduceSum" if miss == "sum" else "ReduceMean"
    variance = g.op(kind, squares, [-2] if miss == "axes" else axes, keepdims=keep)
    epsilon = g.one_of(*EPSILONS)
    if miss == "epsilon":
        deviation = g.Add(g.Sqrt(g.Add(variance, 1e-3)), epsilon)
    else:
        deviation = g.Sqrt(combine(g, "Add", variance, epsilon))
    if g.chance(0.6):
        y = g.Div(centred, deviation)
    else:
        y = combine(g, "Mul", centred, g.Reciprocal(deviation))
    for kind in ("Mul", "Add"):
        if miss == "wide":
            y = combine(g, kind, y, g.broadcastable(g.Unsqueeze(y, [-1])))
        elif g.chance(0.8):
            y = combine(g, kind, y, g.exactly(g.shape(y)[-1:]))
    return y


def layer_norm_operator(g):
    x, shape = g.pick()
    axis = g.one_of(-1, -1, g.below(len(shape)))
    scale, bias = g.exactly(shape[axis:]), g.exactly(shape[axis:])
    x = epilogue(g, x)
    return g.LayerNormalization(x, scale, bias, axis=axis, epsilon=g.one_of(*EPSILONS))


def gelu(g):
    miss = flaw(g, "scale", "one", "half", "input", "cubic")
    x, _ = g.pick(fixed_axis=-1)
    if g.chance(0.5):
        x = project(g, x, g.fixed_dimension()[0])
    inner = g.exactly(g.shape(x)) if miss == "input" else x
    error = 1.02 if miss == "scale" else 1.0
    if g.chance(0.5):
        root = math.sqrt(2) * error
        curve = g.Erf(g.Div(inner, root) if g.chance(0.5) else combine(g, "Mul", inner, 1 / root))
    else:
        cube = g.Pow(inner, 3.0) if g.chance(0.5) else g.Mul(g.Mul(inner, inner), inner)
        polynomial = g.Add(x, combine(g, "Mul", cube, 0.05 if miss == "cubic" else 0.044715))
        curve = g.Tanh(combine(g, "Mul", polynomial, math.sqrt(2 / math.pi) * error))
    gate = combine(g, "Add", curve, 1.01 if miss == "one" else 1.0)
    half = 0.51 if miss == "half" else 0.5
    first, second, third = g.one_of((x, gate, half), (x, half, gate), (gate, half, x))
    return combine(g, "Mul", g.Mul(first, second), third)


def spelt_softmax(g, x, axis, miss=None):
    keep = int(miss != "dropped")
    if miss or g.chance(0.8):
        kind = "ReduceMean" if miss == "mean" else "ReduceMax"
        x = g.Sub(x, g.op(kind, x, [axis + 1 if miss == "max axis" else axis], keepdims=keep))
    weights = g.Exp(x)
    summed = g.Exp(g.Neg(g.Abs(x))) if miss == "input" else weights
    total = g.ReduceSum(summed, [axis + 1 if miss == "sum axis" else axis], keepdims=keep)
    if g.chance(0.2):
        return g.Sub(x, g.Log(total))
    return g.Div(weights, g.Add(total, 1.0) if miss == "offset" else total)


def softmax(g):
    miss = flaw(g, "dropped", "mean", "max axis", "sum axis", "input", "offset")
    x, shape = g.pick()
    if miss in ("dropped", "max axis", "sum axis"):
        x = g.exactly([shape[-1]] * 2)
    return spelt_softmax(g, x, g.one_of(-1, -1, 0), miss)


def masked(g, scores):
    shape = g.shape(scores)
    form = g.below(6)
    if form == 0:
        return combine(g, "Add", scores, g.broadcastable(scores))
    if form == 1:
        keep = g.mask([shape[0], *[ONE] * (len(shape) - 2), shape[-1]][-len(shape) :])
        hidden = g.Sub(1.0, g.Cast(keep, to=TensorProto.FLOAT))
        return g.Add(scores, g.Mul(hidden, -20.0))
    if form == 2:
        return g.Where(g.mask(g.shrunk(shape)), scores, g.one_of(-1e4, -3.0, -3.4e38))
    if form == 3:
        rows = g.Unsqueeze(g.Range(0, g.size_of(scores, -2), 1), [1])
        visible = g.LessOrEqual(g.Range(0, g.size_of(scores, -1), 1), g.Add(rows, g.below(2)))
        return g.Where(visible, scores, -np.inf)
    return scores


def either_product(g, left, right):
    """As written, or as the transpose of the product of the transposes, which einsums make."""
    if g.chance(0.7):
        return g.MatMul(left, right)
    return swap_last_axes(g, g.MatMul(swap_last_axes(g, right), swap_last_axes(g, left)))


def masked_in_another_order(g, scores):
    order = sorted(range(len(g.shape(scores))), key=lambda _: g.below(100))
    shuffled = masked(g, g.Transpose(scores, perm=order))
    return g.Transpose(shuffled, perm=np.argsort(order).tolist())


def attend(g, query, key_columns, value):
    miss = flaw(g, "axis", "capped", "scale", "weights", "late scale")
    scale = g.one_of(0.125, 0.3)
    early = g.chance(0.3)
    if early:
        query, key_columns = g.Mul(query, scale**0.5), g.Mul(key_columns, scale**0.5)
    scores = either_product(g, query, key_columns)
    if not early:
        scores = g.Div(scores, 1 / scale) if g.chance(0.5) else combine(g, "Mul", scores, scale)
    if miss == "capped":
        scores = g.Tanh(scores)
    if miss == "scale":
        scores = g.Mul(scores, g.broadcastable(scores))
    scores = (masked if g.chance(0.7) else masked_in_another_order)(g, scores)
    if miss == "late scale":
        scores = g.Mul(scores, 0.5)
    axis = -2 if miss == "axis" else -1
    weights = g.Softmax(scores, axis=axis) if g.chance(0.8) else spelt_softmax(g, scores, axis)
    if miss == "weights":
        weights = g.Mul(weights, g.broadcastable(weights))
    return either_product(g, weights, value)


def attention(g):
    query, shape = g.pick(rank=g.one_of(2, 3, 4, 4))
    keys = g.one_of(shape[-2], g.dimension())
    key = g.exactly([*g.shrunk(shape[:-2]), keys, shape[-1]])
    value = g.exactly([*g.shrunk(shape[:-2]), keys, g.one_of(shape[-1], g.dimension())])
    return attend(g, query, swap_last_axes(g, key), value)


def attention_layer(g):
    x, _ = g.pick(rank=3, fixed_axis=-1)
    heads, width = g.one_of(1, 2, 3), g.one_of(4, 8, 16, 20)
    batch, length = g.size_of(x, 0), g.size_of(x, 1)

    def to_heads(order):
        y = combine(g, "Add", project(g, x, heads * width), g.weight(heads * width))
        y = g.Reshape(y, g.sizes(batch, length, heads, width), allowzero=1)
        return g.Transpose(y, perm=order)

    y = attend(g, to_heads([0, 2, 1, 3]), to_heads([0, 2, 3, 1]), to_heads([0, 2, 1, 3]))
    y = g.Transpose(y, perm=[0, 2, 1, 3])
    return g.Reshape(y, g.sizes(batch, length, heads * width), allowzero=1)


def parallel_products(g):
    miss = flaw(g, "bias shapes", "one bias", "activations", "batched", "run-time")
    x, shape = g.pick(fixed_axis=-1)
    results = []
    for branch in range(g.one_of(2, 3, 4)):
        columns = g.fixed_dimension()
        if miss == "batched" and branch:
            y = g.MatMul(x, g.weight(g.one_of(1, 2), *[1] * len(shape[2:]), shape[-1][0], 5))
        elif miss == "run-time" and branch == 1:
            y = g.MatMul(x, g.new_input([shape[-1], columns]))
        else:
            y = project(g, x, columns[0])
        if miss == "bias shapes":
            y = g.Add(y, g.broadcastable(y))
        elif miss != "one bias" or branch == 1:
            y = combine(g, "Add", y, g.weight(g.shape(y)[-1][0]))
        results.append(activate(g, y) if miss == "activations" else y)
    return [g.Relu(y) for y in results] if g.chance(0.4) else results


def batch_norm(g):
    miss = flaw(g, "activation", "residual", "before", "run-time", "axis")
    x, _ = pick_image(g)
    y = x if miss == "before" else convolve(g, x)
    if miss == "activation":
        y = activate(g, y)
    if miss == "residual":
        y = g.Add(y, g.broadcastable(y))
    if miss == "axis":
        y = swap_last_axes(g, y) if len(g.shape(y)) == 3 else g.Transpose(y, perm=[0, 2, 1, 3])
    channels = g.shape(y)[1]
    require(channels == fixed(channels[0]))
    scale, bias, mean = (g.weight(channels[0]) for _ in range(3))
    if miss == "run-time":
        scale = g.new_input([channels])
    y = g.BatchNormalization(y, scale, bias, mean, g.positive_weight(channels[0]), epsilon=0.01)
    return epilogue(g, convolve(g, y) if miss == "before" else y)


def padded_window(g):
    """Only zeros, on the spatial axes, are the padding of a convolution; none are a max pool's."""
    x, shape = pick_image(g)
    pads = [g.below(3) if axis > 1 else int(g.chance(0.1)) for axis in [*range(len(shape))] * 2]
    padded = g.Pad(g.Neg(g.Abs(x)), pads, g.one_of(0.0, 0.0, 1.0))
    require(all(min(size) > 0 for size in g.shape(padded)[2:]))
    if g.chance(0.5):
        return convolve(g, padded)
    return g.MaxPool(padded, **geometry(g, len(shape) - 2))


TRANSFORMERS = [layer_norm, layer_norm_operator, gelu, softmax, attention, attention_layer]
TRANSFORMERS += [parallel_products]
IMAGE_PATTERNS = [batch_norm, batch_norm, padded_window]
