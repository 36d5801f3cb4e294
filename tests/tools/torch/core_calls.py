"""Calls of every core ATen operator, and of others that are lowered with them.

X, Y and the like are inputs in whichever dtype is being tested. The sizes n and m are symbols.
"""

from dataclasses import dataclass, replace

import torch
from torch.utils import _pytree as pytree

from support.torch_calls import Input, Symbol, tensor

aten = torch.ops.aten


def _numbers(shape):
    return torch.randn(shape) * 3


def _nonzero(shape):
    return torch.rand(shape) * 3 + 1


def _distinct(shape):
    """Where there are equals, PyTorch does not say which comes first."""
    return torch.randperm(torch.Size(shape).numel()).reshape(shape)


def data(*shape, fill=_numbers):
    return Input(shape, None, fill)


def mask(*shape):
    return tensor(*shape, dtype=torch.bool, fill=lambda sizes: torch.rand(sizes) < 0.5)


def indices(*shape, low=0, high=3):
    return tensor(*shape, dtype=torch.int64, fill=lambda sizes: torch.randint(low, high, sizes))


def distinct_indices(*shape):
    """From 0 to 2, and each once along the last axis."""
    order = lambda sizes: torch.rand(*sizes[:-1], 3).argsort(-1)[..., : sizes[-1]]  # noqa: E731
    return tensor(*shape, dtype=torch.int64, fill=order)


@dataclass(frozen=True)
class Call:
    operator: object
    args: tuple
    kwargs: dict
    results: int | None  # how many to compare

    def arguments(self, dtype):
        typed = lambda leaf: replace(leaf, dtype=leaf.dtype or dtype)  # noqa: E731
        return pytree.tree_map_only(Input, typed, (self.args, self.kwargs))


def call(operator, *args, results=None, **kwargs):
    return Call(getattr(operator, "default", operator), args, kwargs, results)


def named(names):
    """As in "abs add.Tensor"."""
    parts = (name.partition(".") for name in names.split())
    return [getattr(getattr(aten, packet), overload or "default") for packet, _, overload in parts]


def every(names, *args, **kwargs):
    return [call(operator, *args, **kwargs) for operator in named(names)]


N, M = Symbol("n"), Symbol("m")
X, Y, LONE = data("n", 3, "m"), data(3, 1), data()
DIVISOR = data("m", fill=_nonzero)

UNARY = """abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf exp expm1 floor gelu
    isinf isnan log log10 log1p log2 logical_not neg reciprocal relu round rsqrt sigmoid sign sin
    sinh sqrt tan tanh trunc elu hardtanh leaky_relu silu mish hardswish hardsigmoid exp2 signbit"""
BINARY = """add.Tensor sub.Tensor mul.Tensor div.Tensor atan2 maximum minimum eq.Tensor ne.Tensor
    lt.Tensor le.Tensor gt.Tensor ge.Tensor logical_and logical_or logical_xor bitwise_and.Tensor
    bitwise_or.Tensor bitwise_xor.Tensor fmax fmin hypot copysign.Tensor rsub.Tensor"""
WITH_NUMBER = """add.Scalar sub.Scalar mul.Scalar div.Scalar eq.Scalar ne.Scalar lt.Scalar le.Scalar
    gt.Scalar ge.Scalar fmod.Scalar remainder.Scalar pow.Tensor_Scalar bitwise_and.Scalar
    bitwise_or.Scalar bitwise_xor.Scalar __lshift__.Scalar __rshift__.Scalar rsub.Scalar fill.Scalar
    full_like clamp clamp_min clamp_max floor_divide.Scalar"""

ELEMENTWISE = [
    *every(UNARY, X),
    *every(BINARY, X, Y),
    *every(WITH_NUMBER, X, 2),
    *every("fmod.Tensor remainder.Tensor floor_divide", X, DIVISOR),
    *every("add.Tensor sub.Tensor", X, Y, alpha=2),
    *(call(aten.div.Tensor_mode, X, DIVISOR, rounding_mode=mode) for mode in ("floor", "trunc")),
    *(call(aten.div.Scalar_mode, X, 2, rounding_mode=mode) for mode in ("floor", "trunc", None)),
    call(aten.pow.Tensor_Tensor, X, DIVISOR),
    call(aten.pow.Scalar, 2, X),
    call(aten.gelu, X, approximate="tanh"),
    call(aten.elu, X, 2, 3, 0.5),
    call(aten.softplus, X, 2, 3),
    call(aten.threshold, X, 1, 7),
    call(aten.round.decimals, X, decimals=1),
    call(aten.clamp, X, 2, 1),
    call(aten.clamp.Tensor, X, Y, DIVISOR),
    call(aten.where.self, mask("m"), X, Y),
    call(aten.masked_fill.Scalar, X, mask(3, "m"), 1),
    call(aten.masked_fill.Tensor, X, mask("m"), LONE),
    *every("tril triu", X, -1),
]

CREATION = [
    *every("alias clone detach zeros_like ones_like", X),
    *(call(aten._to_copy, X, dtype=dtype) for dtype in (torch.bool, torch.uint8, torch.float16)),
    call(aten.copy, X, tensor("m", dtype=torch.int32, fill=_nonzero)),
    call(aten.new_full, X, [M, 2], 1),
    *(call(aten.full, [2, 0, 3][:rank], value) for rank, value in enumerate((True, 2, 2.5))),
    call(aten.scalar_tensor, 2),
    call(aten.eye.m, 2, 3),
    *(call(aten.arange.start_step, *span) for span in ((1, 8, 3), (8, 1, -3), (0.5, 2, 0.1))),
    call(aten.arange.start_step, -1.5, 2.2, 1.7, dtype=torch.int64),
    call(aten.arange.start_step, 2, 2, 1),
]

VIEWS = [
    *every("view reshape", X, [3, -1]),
    call(aten.flatten.using_ints, X, 1),
    call(aten.unflatten.int, data("n", 6), -1, [2, -1]),
    *(call(aten.view.dtype, data("n", 8), dtype) for dtype in (torch.int8, torch.int32)),
    call(aten.permute, X, [2, 0, -2]),
    call(aten.transpose.int, X, 0, -1),
    call(aten.t, Y),
    call(aten.unsqueeze, X, -2),
    *(call(aten.squeeze.dim, x, -1) for x in (Y, LONE)),
    call(aten.squeeze.dims, data("n", 1, 3, 1), [1, 2, 3]),
    call(aten.expand, data("n", 1, "m"), [2, -1, N, M]),
    call(aten.flip, X, [0, -1]),
    call(aten.repeat, X, [2, 1, 2, N]),
    call(aten.repeat_interleave.self_int, X, 2, 1),
    call(aten.slice.Tensor, X, 2, 1, -1, 2),
    call(aten.select.int, X, -1, -1),
    call(aten.narrow, X, 1, -2, 2),
    call(aten.split_with_sizes, X, [1, 0, 2], 1),
    call(aten.chunk, X, 2, 1),
    call(aten.unbind.int, X, 1),
    *(call(aten.diagonal, X, offset, 2, 0) for offset in (0, 1, -2)),
    *(call(aten.unfold, X, 1, 2, step) for step in (1, 2)),
    call(aten.slice_scatter, X, data("n", 2, "m"), 1, 1),
    call(aten.slice_scatter, X, data("n", 2, "m"), 1, None, None, 2),
    call(aten.select_scatter, X, data("n", 3), 2, -1),
    call(aten.diagonal_scatter, data(3, "n", 4), data("n", 3), 1, 0, 2),
    call(aten.cat, [X, data(0), tensor("n", 3, 2, dtype=torch.int8, fill=_nonzero)], -1),
    call(aten.stack, [X, X], 1),
    call(aten.roll, X, [-7, 1], [2, 1]),
    call(aten.constant_pad_nd, X, [1, 2, -1, 1], 1),
]

INDEXING = [
    call(aten.embedding, data(3, "m"), indices("n", 2)),
    call(aten.index_select, X, 1, indices("m")),
    call(aten.gather, X, 1, indices("n", 2, "m")),
    call(aten.take, Y, indices("n", low=-3)),
    call(aten.index.Tensor, X, [None, indices("m", 2, low=-3)]),
    call(aten.index_put, X, [None, distinct_indices(2)], data("m")),
    call(aten.index_put, data(3, "m"), [indices("n")], data("n", 1), True),
    call(aten.scatter.src, data("n", 3), 1, distinct_indices("n", 2), data("n", 4)),
    call(aten.scatter.value, X, 1, indices("n", 2, "m"), 1),
    call(aten.scatter_add, data("n", 3), 1, distinct_indices("n", 2), data("n", 2)),
    *(
        call(aten.scatter_reduce.two, X, 1, indices("n", 2, "m"), X, kind, include_self=False)
        for kind in ("sum", "prod", "mean", "amax", "amin")
    ),
    call(aten.masked_scatter, X, mask("m"), X),
    call(aten.masked_select, X, mask(3, 1)),
    *(call(aten.nonzero, x) for x in (X, LONE)),
    call(aten.put, X, distinct_indices(2), data(2), True),
    call(aten.index_reduce, X, 1, indices(3), X, "amax"),
    call(aten.nonzero_static, X, size=5),
]

REDUCTIONS = [
    *every("any all mean prod sum max min argmax argmin", X),
    call(aten.median, tensor("n", "m")),
    *every("amax amin any.dims all.dims mean.dim sum.dim_IntList", X, [0, -1]),
    *every("amax mean.dim sum.dim_IntList any.dims", X, [], True),
    *every("any.dim argmax argmin max.dim min.dim prod.dim_int", X, -1, True),
    *every("sum.dim_IntList amax", LONE, [0]),
    *every("cumsum cumprod cummax cummin median.dim logcumsumexp", X, 1),
    *every("var.correction std.correction var_mean.correction", X, [1, 2], correction=2),
    call(aten.var.dim, X, [1], False),
    call(aten.sum.dim_IntList, X, [1], dtype=torch.float64),
    call(aten.sort, data("n", "m", fill=_distinct), 0, True, results=1),
    call(aten.sort.stable, X, stable=True, descending=True),
    call(aten.topk, X, 2, 1, results=1),
    call(aten.mode, X, results=1),
    call(aten.logcumsumexp, data("n", "m", fill=lambda shape: torch.randn(shape) * 1000), 1),
    call(aten.kthvalue, X, 2, 1, results=1),
    call(aten._unique2, X, True, True, True),
    call(aten.unique_consecutive, X, True, True),
    call(aten.bincount, indices(6), data(6), 2),
    call(aten.bincount, indices("m")),
    call(aten.histc, X, 4, -2, 2),
    call(aten.repeat_interleave.Tensor, indices("m")),
]

# The layers have tests of their own, and are here for completeness.
LINE, IMAGE, VOLUME = data("n", 2, 7), data("n", 2, 6, 5), data("n", 2, 4, 5, 4)
PAIR, SPREAD = data(2), data(2, fill=_nonzero)
LAYERS = [
    call(aten.mm, data("n", "m"), data("m", 2)),
    call(aten.bmm, X, data("n", "m", 2)),
    call(aten.addmm, PAIR, data("n", "m"), data("m", 2)),
    call(aten.convolution, IMAGE, data(3, 2, 2, 2), None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1),
    *every("_softmax _log_softmax", X, 1, False),
    call(aten.native_layer_norm, IMAGE, [5], None, None, 1e-5),
    call(aten.native_group_norm, LINE, PAIR, PAIR, N, 2, 7, 2, 1e-5),
    call(aten._native_batch_norm_legit, LINE, PAIR, PAIR, PAIR, SPREAD, False, 0.1, 1e-5),
    call(aten._native_batch_norm_legit.no_stats, LINE, PAIR, PAIR, True, 0.1, 1e-5),
    call(aten._native_batch_norm_legit_no_training, LINE, PAIR, PAIR, PAIR, SPREAD, 0.1, 1e-5),
    call(aten.native_dropout, X, 0.5, False, results=1),
    *every("avg_pool1d adaptive_avg_pool1d", LINE, [3]),
    *every("avg_pool2d _adaptive_avg_pool2d max_pool2d_with_indices", IMAGE, [2, 2]),
    *every("avg_pool3d _adaptive_avg_pool3d max_pool3d_with_indices", VOLUME, [2, 2, 2]),
    call(aten.reflection_pad1d, LINE, [1, 2]),
    *every("reflection_pad2d replication_pad2d", IMAGE, [1, 2, 0, 1]),
    *every("reflection_pad3d replication_pad3d", VOLUME, [1, 2, 0, 1, 1, 1]),
    call(aten.upsample_bilinear2d.vec, IMAGE, [4, 7], False, None),
    call(aten.upsample_nearest2d.vec, IMAGE, None, [2.0, 1.5]),
    call(aten.grid_sampler_2d, IMAGE, data("n", 3, 3, 2, fill=torch.rand), 0, 0, False),
    call(aten.col2im, data("n", 4, 4), [3, 3], [2, 2], [1, 1], [0, 0], [1, 1]),
    call(aten._cdist_forward, X, X, 1.0, None),
    call(aten._pdist_forward, data(4, "m")),
    call(aten._embedding_bag, data(3, 2), indices(5), torch.tensor([0, 2]), results=1),
]

CALLS = [*ELEMENTWISE, *CREATION, *VIEWS, *INDEXING, *REDUCTIONS]


def _through_layout(x):
    turned = x.t()
    stride, offset = aten.sym_stride.int(turned, 1), aten.sym_storage_offset(x[1:])
    return x * stride + offset + aten.sym_is_contiguous(turned)


# Functions of one matrix, for the operators that only a trace can reach.
TRACED = {
    "as_strided": lambda x: (x.as_strided((2, 2), (1, 2), 1), x.t().as_strided((2, 3), (3, 1))),
    "atan2.out": lambda x: torch.atan2(x, x[0], out=torch.empty_like(x)),
    "resize_": lambda x: x.clone().resize_(2, 2),
    "_local_scalar_dense": lambda x: x + x[0, 0].item(),
    "sym_size.int sym_numel": lambda x: x * aten.sym_size.int(x, 1) + aten.sym_numel(x),
    "sym_stride.int sym_storage_offset sym_is_contiguous": _through_layout,
    "empty.memory_format": lambda x: torch.empty(x.shape).copy_(x),
    "empty_strided": lambda x: torch.empty_strided((2, 3), (1, 2)).copy_(x[:2, :3]),
    "_fft_r2c _fft_c2r": lambda x: aten._fft_c2r(
        aten._fft_r2c(x, [1], 0, True), [1], 2, x.shape[1]
    ),
    "rand": lambda x: torch.rand(x.shape).floor(),
    "randn": lambda x: torch.randn(x.shape).abs() < 10,
    "randperm": lambda x: torch.randperm(x.shape[1]).sort().values,
}
