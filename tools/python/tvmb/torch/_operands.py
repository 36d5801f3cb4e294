"""PyTorch's conventions for operands: type promotion, and axes counted from the end."""

from collections.abc import Iterable, Sequence

import torch

from tvmb._error import Error
from tvmb.torch._builder import Builder
from tvmb.torch._values import Dim, Number, Operand, Scalar, Size, Value


def scalar_dtype(number: Scalar) -> torch.dtype:
    """The dtype that holds a Python number whole."""
    if isinstance(number, Number):
        return number.value.dtype
    if isinstance(number, bool):
        return torch.bool
    return torch.int64 if isinstance(number, int | Dim) else torch.float64


def _category(dtype: torch.dtype) -> int:
    return 2 if dtype.is_floating_point else int(dtype != torch.bool)


def _standing(operand: Operand) -> tuple[int, int, torch.dtype]:
    if isinstance(operand, Value):
        return _category(operand.dtype), 2 if operand.rank else 1, operand.dtype
    dtype = scalar_dtype(operand)
    return _category(dtype), 0, torch.get_default_dtype() if dtype.is_floating_point else dtype


def result_dtype(*operands: Operand) -> torch.dtype:
    """Floats beat integers, which beat bool. Among equals, tensors with axes beat those without,
    which beat Python numbers."""
    standings = [_standing(operand) for operand in operands]
    best = max(standing[:2] for standing in standings)
    dtype, *others = (standing[2] for standing in standings if standing[:2] == best)
    for other in others:
        dtype = torch.promote_types(dtype, other)
    return dtype


def as_tensor(b: Builder, operand: Operand, dtype: torch.dtype | None = None) -> Value:
    if isinstance(operand, Value):
        return operand.cast(dtype or operand.dtype)
    return b.scalar(operand, dtype or scalar_dtype(operand))


def promote(b: Builder, *operands: Operand) -> list[Value]:
    dtype = result_dtype(*operands)
    return [as_tensor(b, operand, dtype) for operand in operands]


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    """PyTorch computes on 16-bit floats in float32, and rounds once for each operator."""
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def widen(x: Value) -> Value:
    return x.cast(working_dtype(x.dtype))


def axis_of(dim: int, rank: int) -> int:
    """A tensor of rank 0 takes 0 and -1, as if it had one axis."""
    count = max(rank, 1)
    if not -count <= dim < count:
        raise Error(f"dimension {dim} is out of range for rank {rank}", "invalid_model")
    return dim % count


def axes_of(dims: int | Iterable[int], rank: int) -> list[int]:
    """A tensor of rank 0 has none."""
    axes = [axis_of(dim, rank) for dim in ([dims] if isinstance(dims, int) else dims)]
    return axes if rank else []


def from_start(b: Builder, index: Size, size: Size) -> Size:
    """A negative index counts from the end."""
    return b.formula("select(less(a, 0), a + b, a)", index, size)


def floating_dtype(dtype: torch.dtype) -> torch.dtype:
    """What a function of real numbers, such as the sine, gives for operands of this dtype."""
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


def convert(x: Value, dtype: torch.dtype | None) -> Value:
    """As `Tensor.to`, where a float wraps into a narrow integer and does not saturate."""
    if dtype is None:
        return x
    if x.dtype.is_floating_point and _category(dtype) == 1 and dtype.itemsize < 4:
        x = x.cast(torch.int32)
    return x.cast(dtype)


def with_an_axis(x: Value) -> Value:
    """An operator that works along an axis takes a tensor of rank 0 for a vector."""
    return x if x.rank else x.reshape([1])


def along(vector: Value, axis: int, rank: int) -> Value:
    """The vector, shaped to broadcast along one axis of a tensor of this rank."""
    return vector.reshape([*vector.shape, *[1] * (rank - 1 - axis)])


def broadcast_shape(b: Builder, *shapes: Sequence[Size]) -> list[Size]:
    """Broadcasting a tensor to the result checks that it fits."""
    rank = max(map(len, shapes))
    result: list[Size] = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            result[axis] = b.formula("broadcast(a, b)", result[axis], size)
    return result
