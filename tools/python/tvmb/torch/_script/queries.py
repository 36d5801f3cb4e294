"""What a program may ask about a tensor or its surroundings. The answers are those of inference on
the CPU."""

from collections.abc import Callable
from typing import Any

import torch

from tvmb.torch._operands import axis_of
from tvmb.torch._script.aliasing import Cell
from tvmb.torch._script.handlers import handles
from tvmb.torch._script.lists import new_list
from tvmb.torch._script.state import ComplexTensor, State, Tensor
from tvmb.torch._table import DTYPE_NUMBERS
from tvmb.torch._values import Size, product, unsupported

_LAYOUTS = ("cuda", "xla", "xpu", "mps", "meta", "sparse", "sparse_csr", "mkldnn", "quantized")


def _define_query(answer: Callable[[Tensor], Any], *kinds: str) -> None:
    handles(Tensor, *kinds)(lambda state, tensor: answer(tensor))


def _define_fixed(answer: object, *kinds: str) -> None:
    handles(object, *kinds)(lambda state, *operands: answer)


_define_query(lambda x: x.rank, "aten::dim")
_define_query(lambda x: product(x.shape), "aten::numel", "aten::sym_numel")
_define_query(lambda x: x.shape[axis_of(0, x.rank)], "aten::len")
_define_query(lambda x: DTYPE_NUMBERS[x.dtype], "prim::dtype")
_define_query(lambda x: x.dtype.is_floating_point, "aten::is_floating_point")
_define_query(lambda x: x.dtype.is_signed, "aten::is_signed")
_define_query(lambda x: x.dtype.itemsize, "aten::element_size", "prim::itemsize")
_define_query(lambda x: False, "aten::is_complex")
_define_fixed(torch.device("cpu"), "prim::device")
_define_fixed(0, "prim::layout")
_define_fixed(-1, "aten::get_device")
_define_fixed(True, "prim::is_cpu", "aten::is_scripting")
_define_fixed(False, *(f"prim::is_{layout}" for layout in _LAYOUTS), "prim::is_nested")
_define_fixed(False, "prim::requires_grad", "aten::is_grad_enabled")
_define_fixed(False, "aten::is_autocast_enabled", "aten::is_autocast_cpu_enabled")
_define_fixed(False, "aten::has_torch_function")
# A compiled model prints nothing.
_define_fixed(None, "aten::warn", "prim::Print", "aten::set_grad_enabled")


@handles(object, "prim::Enter", "prim::Exit")
def enter_or_exit(state: State, manager: Cell) -> None:
    name = state.node.raw.inputsAt(0).type().annotation_str
    if not name.startswith(("__torch__.torch.autograd.", "__torch__.torch.utils._contextlib.")):
        raise unsupported(f"the context manager {name.removeprefix('__torch__.')}")


@handles(ComplexTensor, "aten::size", "prim::shape")
@handles(Tensor, "aten::size", "aten::sym_size", "prim::shape")
def size(state: State, tensor: Tensor, dim: int | None = None) -> Cell | Size:
    if dim is None:
        return new_list(state, tensor.shape)
    return tensor.shape[axis_of(dim, tensor.rank)]


@handles(Tensor, "aten::is_contiguous")
def is_contiguous(state: State, tensor: Tensor, memory_format: int = 0) -> bool:
    if memory_format or not tensor.dense:
        raise unsupported("asking about strides that the compiler does not know")
    return True
