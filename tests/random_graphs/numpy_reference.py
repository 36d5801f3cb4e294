"""The ONNX operators that the random graphs use, in plain NumPy and in any float precision."""

import math
from collections import ChainMap

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper

PRECISION = "the dtype that stands for float32"  # a key of the scope that no value can have


def erf(x):
    return np.vectorize(math.erf, otypes=[x.dtype])(x)


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


def reduction(function):
    return lambda x, axes, keepdims=1: function(x, axis=tuple(axes), keepdims=bool(keepdims))


def layer_norm(x, scale, bias, axis, epsilon):
    axes = tuple(range(axis % x.ndim, x.ndim))
    centred = x - x.mean(axes, keepdims=True)
    return centred / np.sqrt((centred**2).mean(axes, keepdims=True) + epsilon) * scale + bias


def per_channel(vector, x):
    return vector.reshape(len(vector), *[1] * (x.ndim - 2))


def batch_norm(x, *statistics, epsilon):
    scale, bias, mean, variance = (per_channel(vector, x) for vector in statistics)
    return (x - mean) / np.sqrt(variance + epsilon) * scale + bias


def pad(x, pads, value=0):
    return np.pad(x, list(zip(pads[: x.ndim], pads[x.ndim :], strict=True)), constant_values=value)


def windows(x, fill, kernel_shape, pads, strides, dilations=None):
    """The windows of x, as [batch, channel, *positions, element of the window]."""
    rank = x.ndim - 2
    dilations = dilations or [1] * rank
    padded = pad(x, [0, 0, *pads[:rank], 0, 0, *pads[rank:]], fill)
    extents = [(size - 1) * step + 1 for size, step in zip(kernel_shape, dilations, strict=True)]
    view = sliding_window_view(padded, extents, axis=range(2, x.ndim))
    view = view[(..., *(slice(None, None, step) for step in [*strides, *dilations]))]
    return view.reshape(*view.shape[: x.ndim], math.prod(kernel_shape))


def conv(x, weights, bias=None, *, group, **geometry):
    patches = np.split(windows(x, 0, **geometry), group, axis=1)
    filters = np.split(weights.reshape(*weights.shape[:2], -1), group)
    parts = [np.einsum("nc...k,fck->nf...", *pair) for pair in zip(patches, filters, strict=True)]
    result = np.concatenate(parts, axis=1)
    return result if bias is None else result + per_channel(bias, x)


def average_pool(x, count_include_pad, **geometry):
    counts = windows(np.ones_like(x), count_include_pad, **geometry).sum(-1)
    return windows(x, 0, **geometry).sum(-1) / counts


def gemm(a, b, c, alpha, beta, **transposed):
    a = a.T if transposed["transA"] else a
    b = b.T if transposed["transB"] else b
    product = alpha * a @ b
    return product + beta * np.broadcast_to(c, product.shape)


def strided_slice(x, starts, ends, axes, steps):
    index = [slice(None)] * x.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        index[axis] = slice(start, end, step)
    return x[tuple(index)]


def reshape(x, shape, allowzero=0):
    return x.reshape([size if size or allowzero else x.shape[i] for i, size in enumerate(shape)])


def scatter_elements(x, indices, updates, axis, reduction):
    assert reduction == b"add"
    result = x.copy()
    index = list(np.indices(indices.shape))
    index[axis] = indices
    np.add.at(result, tuple(index), updates)
    return result


OPERATORS = {
    "Abs": np.abs,
    "Add": np.add,
    "AveragePool": average_pool,
    "BatchNormalization": batch_norm,
    "Cast": lambda x, to: x.astype(helper.tensor_dtype_to_np_dtype(to)),
    "Clip": np.clip,
    "Compress": lambda x, condition, axis: np.compress(condition, x, axis),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Conv": conv,
    "Cos": np.cos,
    "CumSum": lambda x, axis: np.cumsum(x, int(axis)),
    "Div": lambda a, b: a / b if a.dtype.kind == "f" else np.trunc(a / b).astype(a.dtype),
    "Equal": np.equal,
    "Erf": erf,
    "Exp": np.exp,
    "Expand": lambda x, shape: x * np.ones(shape, x.dtype),
    "Gather": lambda x, indices, axis=0: np.take(x, indices, axis),
    "Gemm": gemm,
    "GlobalAveragePool": lambda x: x.mean(tuple(range(2, x.ndim)), keepdims=True),
    "Greater": np.greater,
    "HardSigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Identity": lambda x: x,
    "IsNaN": np.isnan,
    "LayerNormalization": layer_norm,
    "LeakyRelu": lambda x: np.where(x < 0, 0.01 * x, x),
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "LogSoftmax": lambda x, axis: np.log(softmax(x, axis)),
    "MatMul": np.matmul,
    "Max": np.maximum,
    "MaxPool": lambda x, **geometry: windows(x, -np.inf, **geometry).max(-1),
    "Min": np.minimum,
    "Mod": np.mod,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Pad": pad,
    "Pow": np.power,
    "Range": np.arange,
    "Reciprocal": np.reciprocal,
    "ReduceMax": reduction(np.max),
    "ReduceMean": reduction(np.mean),
    "ReduceMin": reduction(np.min),
    "ReduceSum": reduction(np.sum),
    "ReduceSumSquare": reduction(lambda x, **options: np.sum(x * x, **options)),
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": reshape,
    "ScatterElements": scatter_elements,
    "Shape": lambda x: np.array(x.shape, np.int64),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sin": np.sin,
    "Slice": strided_slice,
    "Softmax": softmax,
    "Split": lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    "Sqrt": np.sqrt,
    "Squeeze": lambda x, axes: np.squeeze(x, tuple(axes)),
    "Sub": np.subtract,
    "Tanh": np.tanh,
    "Tile": np.tile,
    "Transpose": lambda x, perm: x.transpose(perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
    "Where": np.where,
}


def in_precision(array, scope):
    array = np.asarray(array)
    return array.astype(scope[PRECISION]) if array.dtype.kind == "f" else array


def run_loop(scope, limit, again, *carried, body):
    history = []
    while again and len(history) < limit:
        results = run_graph(body, [np.int64(len(history)), again, *carried], scope)
        again, carried = results[0], results[1 : 1 + len(carried)]
        history.append(results[1 + len(carried) :])
    if not history and len(body.output) > 1 + len(carried):
        raise ValueError("no trip gives the scan outputs their shape")
    return [*carried, *map(np.stack, zip(*history, strict=True))]


def run_node(node, scope):
    """Adds the node's outputs to the scope, a mapping from names to arrays."""
    inputs = [scope[name] for name in node.input]
    attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
    if node.op_type == "If":
        results = run_graph(attributes["then_branch" if inputs[0] else "else_branch"], [], scope)
    elif node.op_type == "Loop":
        results = run_loop(scope, *inputs, **attributes)
    else:
        results = OPERATORS[node.op_type](*inputs, **attributes)
        results = results if isinstance(results, list) else [results]
    for name, result in zip(node.output, results, strict=True):
        scope[name] = in_precision(result, scope)


def run_graph(graph, arguments, outer_scope):
    scope = ChainMap({}, outer_scope)
    for tensor in graph.initializer:
        scope[tensor.name] = in_precision(numpy_helper.to_array(tensor), scope)
    for parameter, argument in zip(graph.input, arguments, strict=True):
        scope[parameter.name] = in_precision(argument, scope)
    for node in graph.node:
        run_node(node, scope)
    return [scope[output.name] for output in graph.output]


def run_model(model, arguments, precision=np.float64):
    return run_graph(model.graph, arguments, {PRECISION: precision})
