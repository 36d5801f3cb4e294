"""PyTorch's conventions for operands: type promotion, and axes counted from the end."""

from collections.abc import Iterable

import torch

from tvmb._error import Error
from tvmb.torch._builder import Builder
from tvmb.torch._values import Dim, Number, Operand, Scalar, Value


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


def axes_of(dims: Iterable[int], rank: int) -> list[int]:
    """A tensor of rank 0 has none."""
    axes = [axis_of(dim, rank) for dim in dims]
    return axes if rank else []
