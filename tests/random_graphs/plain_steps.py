"""Steps that add one operation to a GrowingGraph, and return what they computed."""

import numpy as np
from onnx import TensorProto

from growth import ONE, fixed, is_fixed, require

ACTIVATIONS = ("Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSwish", "HardSigmoid", "Erf")
INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1


def activate(g, x):
    if g.chance(0.15):
        return g.Clip(x, g.one_of(0.0, -1.0), g.one_of(0.5, 6.0))
    if g.chance(0.15):
        return g.Mul(x, g.Sigmoid(x))
    return g.op(g.one_of("Relu", *ACTIVATIONS), x)


def combine(g, kind, x, y):
    return g.op(kind, x, y) if g.chance(0.6) else g.op(kind, y, x)


def epilogue(g, x):
    """Biases, scales, residuals and activations in any order."""
    for _ in range(g.below(4)):
        if g.chance(0.4):
            x = activate(g, x)
        else:
            x = combine(g, g.one_of("Add", "Add", "Mul", "Sub"), x, g.broadcastable(x))
    return x


# ---- Elementwise ----


def unary(g):
    x, _ = g.pick()
    if g.chance(0.25):
        return g.op(g.one_of("Sqrt", "Log", "Reciprocal"), g.Add(g.Abs(x), 0.5))
    return g.op(g.one_of(*ACTIVATIONS, "Neg", "Abs", "Sin", "Cos", "Exp", "Identity"), x)


def binary(g):
    x, shape = g.pick()
    grown = [g.dimension() if size == ONE else size for size in shape]
    y = g.exactly(g.shrunk([g.dimension(), *grown] if g.chance(0.1) else grown))
    if g.chance(0.15):
        return g.Div(x, g.Add(g.Abs(y), 0.5))
    return combine(g, g.one_of("Add", "Sub", "Mul", "Max", "Min"), x, y)


def neutral(g):
    """What simplification removes, unless it also broadcasts or the operands are swapped."""
    x, shape = g.pick()
    kind, number = g.one_of(("Add", 0), ("Sub", 0), ("Mul", 1), ("Mul", 0), ("Pow", 1), ("Pow", 2))
    constant = np.full(g.one_of([], [1], [1] * (len(shape) + 1), [2, *[1] * len(shape)]), number)
    constant = constant.astype(np.float32)
    return g.Pow(x, constant) if kind == "Pow" else combine(g, kind, x, constant)


def select(g):
    x, shape = g.pick()
    if g.chance(0.5):
        condition = g.mask(g.shrunk(shape))
    else:
        condition = g.op(g.one_of("Less", "Greater"), x, g.threshold(x))
    if g.chance(0.3):
        return g.Mul(x, g.Cast(condition, to=TensorProto.FLOAT))
    return g.Where(condition, x, g.broadcastable(x))


def positions(g):
    x, shape = g.pick()
    count = g.size_of(x, g.below(len(shape)))
    ramp = g.Cast(g.Range(0, g.size_of(x, -1), 1), to=TensorProto.FLOAT)
    return g.Add(x, g.Div(ramp, g.Cast(g.Add(count, 1), to=TensorProto.FLOAT)))


# ---- Views and copies ----


def transpose(g):
    x, shape = g.pick()
    return g.Transpose(x, perm=g.random.permutation(len(shape)).tolist())


def merge_axes(g):
    x, shape = g.pick()
    axis = g.below(len(shape) - 1)
    sizes = [g.size_of(x, i) for i in range(len(shape))]
    sizes[axis : axis + 2] = [-1 if g.chance(0.4) else g.Mul(*sizes[axis : axis + 2])]
    return g.Reshape(x, g.sizes(*sizes), allowzero=1)


def split_axis(g):
    x, shape = g.pick()
    axis, factor = g.below(len(shape)), g.one_of(2, 3, 4)
    sizes = [g.size_of(x, i) for i in range(len(shape))]
    sizes[axis : axis + 1] = [factor, g.Div(sizes[axis], factor)][:: g.one_of(1, -1)]
    return g.Reshape(x, g.sizes(*sizes), allowzero=1)


def unsqueeze_or_squeeze(g):
    x, shape = g.pick()
    if ONE in shape and g.chance(0.7):
        return g.Squeeze(x, [shape.index(ONE)])
    return g.Unsqueeze(x, [g.below(len(shape) + 1)])


def expand(g):
    x, shape = g.pick()
    if g.chance(0.3):
        return g.Tile(x, [g.one_of(1, 1, 2, 3) for _ in shape])
    return g.Expand(g.broadcastable(x), g.Shape(x))


def take_slice(g):
    x, shape = g.pick()
    half = g.Div(g.size_of(x, g.below(len(shape))), 2)
    start, end, step = g.one_of(
        (1, INT64_MAX, 1),
        (0, -1, 1),
        (-3, INT64_MAX, 1),
        (0, 4, 1),
        (g.below(2), INT64_MAX, g.one_of(2, 3)),
        (-1, INT64_MIN, g.one_of(-1, -2)),
        (half, INT64_MAX, 1),
        (0, half, 1),
    )
    return g.Slice(x, g.sizes(start), g.sizes(end), [g.below(len(shape))], [step])


def split(g):
    x, shape = g.pick()
    axis = g.below(len(shape))
    size = g.size_of(x, axis)
    third = g.Div(size, 3)
    return g.Split(x, g.sizes(third, g.Sub(size, third)), axis=axis, results=2)


def concatenate(g):
    x, shape = g.pick()
    axis = g.below(len(shape))
    parts = [x]
    for _ in range(g.one_of(1, 1, 2)):
        size = g.one_of(shape[axis], g.dimension())
        parts.insert(g.below(2), g.exactly([*shape[:axis], size, *shape[axis + 1 :]]))
    return g.Concat(*parts, axis=axis)


def pad(g):
    x, shape = g.pick()
    return g.Pad(x, [g.one_of(0, 0, 1, 2) for _ in shape * 2], g.one_of(0.0, -1.5))


def indices_into(g, dimension, shape):
    def draw(trial, sizes):
        return g.random.integers(-dimension[trial], dimension[trial], sizes)

    return g.new_input(shape, draw)


def gather(g):
    x, shape = g.pick()
    axis = g.below(len(shape))
    if g.chance(0.4):
        require(min(shape[axis]) > 0)
        return g.Gather(x, g.one_of(0, -1, [0], [-1, 0]), axis=axis)
    index_shape = [g.dimension() for _ in range(g.below(3))]
    return g.Gather(x, indices_into(g, shape[axis], index_shape), axis=axis)


def scatter(g):
    x, shape = g.pick()
    axis = g.below(len(shape))
    update_shape = [*shape[:axis], g.dimension(), *shape[axis + 1 :]]
    indices = indices_into(g, shape[axis], update_shape)
    return g.ScatterElements(x, indices, g.exactly(update_shape), axis=axis, reduction="add")


def compress(g):
    x, shape = g.pick()
    axis = g.below(len(shape))
    return g.Compress(x, g.mask([shape[axis]]), axis=axis)


# ---- Reductions ----


def reduce(g):
    x, shape = g.pick()
    axes = g.random.permutation(len(shape))[: g.one_of(1, 1, 2, 3)].tolist()
    kind = g.one_of("Sum", "Mean", "Max", "Min", "SumSquare")
    return g.op(f"Reduce{kind}", epilogue(g, x), axes, keepdims=g.below(2))


def along_axis(g):
    x, shape = g.pick()
    axis = g.one_of(-1, g.below(len(shape)))
    if g.chance(0.3):
        return g.CumSum(x, axis)
    return g.op(g.one_of("Softmax", "LogSoftmax"), x, axis=axis)


# ---- Products, convolutions and pools ----


def project(g, x, columns):
    rows = g.shape(x)[-1][0]
    if g.chance(0.15):
        return g.MatMul(x, g.Transpose(g.weight(columns, rows, scale=rows**-0.5), perm=[1, 0]))
    return g.MatMul(x, g.weight(rows, columns, scale=rows**-0.5))


def dense(g):
    x, _ = g.pick(fixed_axis=-1)
    return epilogue(g, project(g, x, g.fixed_dimension()[0]))


def swap_last_axes(g, x):
    rank = len(g.shape(x))
    return g.Transpose(x, perm=[*range(rank - 2), rank - 1, rank - 2])


def product(g):
    x, shape = g.pick()
    batch = g.shrunk(shape[:-2])
    form = g.below(5)
    if form == 0:
        return epilogue(g, g.MatMul(x, g.exactly([shape[-1]])))
    if form == 1:
        return epilogue(g, g.MatMul(g.exactly([*batch, g.dimension(), shape[-2]]), x))
    if form == 2:
        y = swap_last_axes(g, g.exactly([*batch, g.dimension(), shape[-1]]))
    else:
        y = g.exactly([*batch, shape[-1], g.dimension()])
    return epilogue(g, g.MatMul(x, y))


def gemm(g):
    x, shape = g.pick(rank=2)
    flip_a, flip_b, columns = g.below(2), g.below(2), g.dimension()
    rows, depth = shape[:: -1 if flip_a else 1]
    y = g.exactly([depth, columns][:: -1 if flip_b else 1])
    bias = g.exactly(g.shrunk([rows, columns]))
    scales = {"alpha": g.one_of(1.0, 0.5), "beta": g.one_of(1.0, -2.0)}
    return epilogue(g, g.Gemm(x, y, bias, transA=flip_a, transB=flip_b, **scales))


def pick_image(g):
    return g.pick(rank=g.one_of(3, 4, 4, 4, 4, 5), fixed_axis=1)


def geometry(g, rank):
    same = g.one_of(1, 3, 3, None)
    kernel = [same or g.one_of(1, 2, 3, 5) for _ in range(rank)]
    pads = [size // 2 if same else g.below(size) for size in kernel * 2]
    return {"kernel_shape": kernel, "pads": pads, "strides": [g.one_of(1, 1, 2) for _ in kernel]}


def convolve(g, x):
    shape = g.shape(x)
    require(is_fixed(shape[1]))
    channels = shape[1][0]
    groups = g.one_of(1, 1, 1, 2, channels)
    require(channels % groups == 0)
    features = groups * (g.one_of(1, 1, 2) if groups > 2 else g.fixed_dimension()[0])
    options = geometry(g, len(shape) - 2)
    options["dilations"] = [g.one_of(1, 1, 1, 2) for _ in shape[2:]]
    sizes = [features, channels // groups, *options["kernel_shape"]]
    scale = float(np.prod(sizes[1:])) ** -0.5
    if g.chance(0.1):
        weights = g.Mul(g.new_input(list(map(fixed, sizes))), scale)
    else:
        weights = g.weight(*sizes, scale=scale)
    bias = [g.weight(features)] if g.chance(0.6) else []
    return g.Conv(x, weights, *bias, group=groups, **options)


def convolution(g):
    return epilogue(g, convolve(g, pick_image(g)[0]))


def pool(g):
    x, shape = pick_image(g)
    require(all(min(size) > 0 for size in shape[2:]))
    if g.chance(0.2):
        return g.GlobalAveragePool(x)
    if g.chance(0.5):
        return g.MaxPool(x, **geometry(g, len(shape) - 2))
    return g.AveragePool(x, count_include_pad=g.below(2), **geometry(g, len(shape) - 2))


ELEMENTWISE = [unary, binary, binary, neutral, select, positions]
VIEWS = [transpose, transpose, merge_axes, split_axis, unsqueeze_or_squeeze, expand, take_slice]
COPIES = [split, concatenate, pad, gather, scatter, compress]
REDUCTIONS = [reduce, reduce, along_axis]
PRODUCTS = [dense, dense, product, product, gemm]
IMAGES = [convolution, convolution, convolution, pool]
