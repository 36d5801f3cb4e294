"""Steps that spell out what the optimiser recognises, and near misses that it must leave alone."""

import math

import numpy as np

from growth import ONE, fixed, require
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


def spelt_out(g, value, like):
    """At times with the broadcast written, as StableHLO must."""
    return g.Expand(value, g.Shape(like)) if g.chance(0.4) else value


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


def jax_layer_norm(g):
    """The variance is mean(x²) - mean(x)², and means drop their axis until they are needed."""
    miss = flaw(g, "clamp", "mean", "squares", "reversed", "side", "count", "unsquared")
    x, shape = g.pick(fixed_axis=-1)
    x = g.exactly([shape[-1]] * 2) if miss == "side" else x
    count = shape[-1][0] + (miss == "count")

    def mean(y):
        total = g.ReduceSum(y, [-1], keepdims=0)
        return g.Div(total, spelt_out(g, float(count), total))

    def restored(y):
        return spelt_out(g, g.Unsqueeze(y, [0 if miss == "side" else -1]), x)

    centre = mean(x)
    other = mean(g.Mul(x, 0.5)) if miss == "mean" else centre
    terms = [mean(square(g, g.Add(x, x) if miss == "squares" else x))]
    terms.append(g.Abs(other) if miss == "unsquared" else square(g, other))
    variance = g.Sub(*terms[:: -1 if miss == "reversed" else 1])
    if miss or g.chance(0.7):
        variance = combine(g, "Max", variance, 0.9 if miss == "clamp" else 0.0)
    factor = restored(g.Reciprocal(g.Sqrt(g.Add(variance, g.one_of(*EPSILONS)))))
    if g.chance(0.7):
        scale = g.exactly(shape[-1:]) if g.chance(0.7) else g.broadcastable(x)
        factor = combine(g, "Mul", factor, spelt_out(g, scale, x))
    y = combine(g, "Mul", g.Sub(x, restored(centre)), factor)
    return g.Add(y, spelt_out(g, g.exactly(shape[-1:]), x)) if g.chance(0.7) else y


def sigmoid(g):
    miss = flaw(g, "sign", "one", "top", "wide top", "wide one")
    x, shape = g.pick()
    wide = np.ones([2, *[1] * len(shape)], np.float32)
    one = {"one": 1.01, "wide one": wide}.get(miss, 1.0)
    top = {"top": 1.01, "wide top": wide}.get(miss, 1.0)
    power = g.Exp(x if miss == "sign" else g.Neg(x))
    y = g.Div(spelt_out(g, top, x), combine(g, "Add", power, spelt_out(g, one, x)))
    return g.Mul(x, y) if g.chance(0.3) else y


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
        axes = [axis + 1 if miss == "max axis" else axis]
        if keep and g.chance(0.4):
            highest = g.Unsqueeze(g.Max(-np.inf, g.op(kind, x, axes, keepdims=0)), axes)
        else:
            highest = g.op(kind, x, axes, keepdims=keep)
        x = g.Sub(x, spelt_out(g, highest, x))
    weights = g.Exp(x)
    summed = g.Exp(g.Neg(g.Abs(x))) if miss == "input" else weights
    total = g.ReduceSum(summed, [axis + 1 if miss == "sum axis" else axis], keepdims=keep)
    if g.chance(0.2):
        return g.Sub(x, g.Log(total))
    return g.Div(weights, spelt_out(g, g.Add(total, 1.0) if miss == "offset" else total, x))


def softmax(g):
    miss = flaw(g, "dropped", "mean", "max axis", "sum axis", "input", "offset")
    x, shape = g.pick()
    if miss in ("dropped", "max axis", "sum axis"):
        x = g.exactly([shape[-1]] * 2)
    return spelt_softmax(g, x, g.one_of(-1, -1, 0), miss)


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


def wide_convolution(g):
    """With the channels that Winograd's form needs, and at times a stride or a dilation."""
    x = g.exactly([g.one_of(ONE, g.symbols[0]), fixed(32), g.symbols[1], g.one_of(*g.symbols[:2])])
    options = {"kernel_shape": [3, 3], "pads": [g.one_of(1, 1, 2) for _ in range(4)]}
    options |= {name: [g.one_of(1, 1, 1, 1, 2), 1] for name in ("strides", "dilations")}
    weights = g.weight(g.one_of(32, 40), 32, 3, 3, scale=0.06)
    return epilogue(g, g.Conv(x, weights, group=1, **options))


def padded_window(g):
    """Only zeros, on the spatial axes, are the padding of a convolution; none are a max pool's."""
    x, shape = pick_image(g)
    pads = [g.below(3) if axis > 1 else int(g.chance(0.1)) for axis in [*range(len(shape))] * 2]
    padded = g.Pad(g.Neg(g.Abs(x)), pads, g.one_of(0.0, 0.0, 1.0))
    require(all(min(size) > 0 for size in g.shape(padded)[2:]))
    if g.chance(0.5):
        return convolve(g, padded)
    return g.MaxPool(padded, **geometry(g, len(shape) - 2))


ROW_PATTERNS = [layer_norm, jax_layer_norm, layer_norm_operator, softmax, gelu, sigmoid]
IMAGE_PATTERNS = [batch_norm, batch_norm, padded_window, wide_convolution]
