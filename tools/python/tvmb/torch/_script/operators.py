"""Operators on tensors: functional ones, and the in-place and `out=` ones that become such."""

from functools import cache
from typing import Any

import torch
from torch._ops import OpOverload

from tvmb._error import Error
from tvmb.torch._operands import as_tensor, convert, result_dtype
from tvmb.torch._script.aliasing import Cell, Role
from tvmb.torch._script.calls import arguments_of, call, plain, read_all, tensors_among
from tvmb.torch._script.decompose import NoLoweringError, may_decompose
from tvmb.torch._script.forms import RunList
from tvmb.torch._script.handlers import handles
from tvmb.torch._script.lists import as_vector, is_number, joined, new_list
from tvmb.torch._script.state import ComplexTensor, State, Tensor
from tvmb.torch._script.views import VIEWERS, any_view, dropout, uncertain
from tvmb.torch._table import lower_call
from tvmb.torch._values import Complex, Scalar, Value, unsupported

aten = torch.ops.aten

# These may give a view, though their schemas do not say so.
_UNDECLARED_VIEWS = frozenset((
    *("einsum", "broadcast_tensors", "meshgrid", "cartesian_prod", "sum_to_size"),
    *("atleast_1d", "atleast_2d", "atleast_3d", "to_dense", "conj_physical"),
))  # fmt: skip

# These give dense results for dense operands, as pointwise operators and reductions do.
_KEEP_DENSE = frozenset((
    *("clone", "cat", "stack", "linear", "matmul", "mm", "bmm", "addmm", "embedding", "repeat"),
    *("softmax", "log_softmax", "layer_norm", "batch_norm", "cumsum", "gather", "index_select"),
    *("conv1d", "conv2d", "conv3d", "_convolution", "where", "masked_fill", "tril", "triu"),
))  # fmt: skip

_JOINING = ("cat", "concat", "concatenate", "stack")


def _name(operator: OpOverload) -> str:
    return str(operator._schema.name.partition("::")[2])


# ---- Results ----


def _gives_dense(operator: OpOverload, arguments: dict[str, Any]) -> bool:
    name, tensors = _name(operator), tensors_among(arguments)
    if arguments.get("memory_format") == torch.contiguous_format:
        return True
    if arguments.get("memory_format") not in (None, torch.preserve_format) or "stride" in name:
        return False
    if not tensors or name.startswith("new_"):
        return True
    tagged = not {torch.Tag.pointwise, torch.Tag.reduction}.isdisjoint(operator.tags)
    keeps = tagged or name in _KEEP_DENSE or name.endswith("_like")
    return keeps and all(tensor.dense for tensor in tensors)


def _functional(state: State, operator: OpOverload, arguments: dict[str, Any]) -> Any:
    name, tensors = _name(operator), tensors_among(arguments)
    is_product = name == "einsum" and len(tensors) > 1
    may_be_view = operator.is_view or (name in _UNDECLARED_VIEWS and not is_product)
    dense = _gives_dense(operator, arguments)

    def wrap(result: Any) -> Any:
        if isinstance(result, list | tuple):
            return new_list(state, map(wrap, result))
        if isinstance(result, Complex):
            sources = [tensor.cell for tensor in tensors if may_be_view]
            return ComplexTensor(
                state.define(Cell(Role.UNKNOWN, state.site, state.depth), sources), result
            )
        if not isinstance(result, Value):
            return result
        return (
            uncertain(state, result, tensors)
            if may_be_view
            else state.allocate(result, dense=dense)
        )

    results = call(state, operator, read_all(state, arguments))
    return tuple(map(wrap, results)) if len(operator._schema.returns) > 1 else wrap(results)


def _without_writes(state: State, operator: OpOverload, arguments: dict[str, Any]) -> Any:
    viewer = VIEWERS.get(_name(operator), any_view if operator.is_view else None)
    tensor = next(iter(arguments.values()), None)
    if not viewer or not isinstance(tensor, Tensor) or _name(operator) == "view_as_complex":
        return _functional(state, operator, arguments)
    return viewer(state, operator, tensor, dict(list(arguments.items())[1:]))


# ---- Writing ----


@cache
def functional_form(operator: OpOverload) -> OpOverload | None:
    """The overload that gives what this one writes. It may take further keywords, such as dtype."""
    name = _name(operator)
    name = "__" + name[3:] if name.startswith("__i") else name.removesuffix("_")
    wanted = [str(formal.type) for formal in operator._schema.arguments if not formal.is_out]
    library = getattr(torch.ops, operator.namespace)
    for packet in filter(None, (getattr(library, name + end, None) for end in ("_functional", ""))):
        for overload in (getattr(packet, each) for each in packet.overloads()):
            formals = overload._schema.arguments
            fits = [str(formal.type) for formal in formals[: len(wanted)]] == wanted
            is_pure = not overload._schema.is_mutable
            if fits and is_pure and all(formal.kwarg_only for formal in formals[len(wanted) :]):
                found: OpOverload = overload
                return found
    return None


def _become(state: State, tensor: Tensor, other: Tensor) -> Tensor:
    """For an operator that changes a tensor's shape in place."""
    if tensor.shared or tensor.depth != state.depth:
        raise unsupported(
            "changing in place the shape of an argument, an attribute or a tensor that a branch or "
            "loop passes"
        )
    vars(tensor).update(vars(other))
    return tensor


def _write(state: State, tensor: Tensor, value: Value) -> Tensor:
    if not torch.can_cast(value.dtype, tensor.dtype) or value.rank != tensor.rank:
        found, room = (f"{x.dtype} of rank {x.rank}" for x in (value, tensor))
        raise Error(f"a result of {found} does not fit a tensor of {room}", "invalid_model")
    for size, wanted in zip(value.shape, tensor.shape, strict=True):
        state.b.check(size, "equal", wanted, "the result has another shape than its destination")
    state.write(tensor, convert(value, tensor.dtype).reshape(tensor.shape))
    return tensor


def _write_out(state: State, tensor: Tensor, value: Value) -> Tensor:
    """An empty tensor takes the result's shape."""
    if 0 in tensor.shape and value.shape != tensor.shape:
        return _become(state, tensor, state.allocate(convert(value, tensor.dtype), dense=False))
    return _write(state, tensor, value)


def _with_writes(state: State, operator: OpOverload, arguments: dict[str, Any]) -> Any:
    formals, pure = operator._schema.arguments, functional_form(operator)
    written = [arguments[formal.name] for formal in formals if formal.is_write]
    if pure is None or not all(isinstance(tensor, Tensor) for tensor in written):
        raise NoLoweringError("")
    values = [arguments[formal.name] for formal in formals if not formal.is_out]
    names = [formal.name for formal in pure._schema.arguments]
    given = dict(zip(names, values, strict=False))
    if torch.Tag.inplace_view in operator.tags:
        return _become(state, written[0], _without_writes(state, pure, given))
    if VIEWERS.get(_name(pure)) is dropout and not given["train"]:
        return written[0]
    is_out = any(formal.is_out for formal in formals)
    if is_out and "dtype" in names and given.get("dtype") is None:
        given["dtype"] = written[0].dtype
    results = call(state, pure, read_all(state, given))
    write = _write_out if is_out else _write
    if len(written) == 1 and isinstance(results, Value):
        return write(state, written[0], results)
    if len(written) != len(results) or not is_out:
        raise NoLoweringError("")
    return tuple(write(state, *pair) for pair in zip(written, results, strict=True))


def apply_to_tensors(state: State, operands: list[Any]) -> Any:
    operator = state.node.operator
    if operator is None:
        raise NoLoweringError("")
    if _name(operator) in _JOINING and isinstance(content := state.load(operands[0]), RunList):
        whole = joined(state, content, operands[1], new_axis=_name(operator) == "stack")
        operands = [(whole,), 0, *operands[2:]]
        operator = aten.cat.out if operator._schema.is_mutable else aten.cat.default
    arguments = arguments_of(state, operator, operands)
    apply = _with_writes if operator._schema.is_mutable else _without_writes
    return apply(state, operator, arguments)


def is_supported(operator: OpOverload) -> bool:
    """As far as can be told without its operands."""
    pure = functional_form(operator) if operator._schema.is_mutable else operator
    return pure is not None and (_name(pure) in VIEWERS or may_decompose(pure))


# ---- Operators that only TorchScript has ----


def _stacked(state: State, data: Any, dtype: torch.dtype | None) -> Value:
    if isinstance(data, Cell) and isinstance(content := state.load(data), RunList):
        vector = as_vector(state, content)
        natural = torch.get_default_dtype() if vector.dtype.is_floating_point else vector.dtype
        return vector.cast(dtype or natural)
    data = plain(state, data)
    numbers = torch.utils._pytree.tree_leaves(data)
    if all(isinstance(number, int | float) for number in numbers):
        declared = state.node.raw.inputsAt(0).type().str().rstrip("[]")
        empty = {"int": torch.int64, "bool": torch.bool}.get(declared)
        return state.b.constant(torch.tensor(data, dtype=dtype or empty))

    def stack(part: Any) -> Value:
        if is_number(part):
            return as_tensor(state.b, part, dtype or result_dtype(*numbers))
        stacked: Value = lower_call(state.b, aten.stack.default, [list(map(stack, part))], {})
        return stacked

    return stack(data)


@handles(object, "aten::tensor", "aten::as_tensor")
def from_data(state: State, data: Any, *options: Any) -> Any:
    operator = state.node.operator
    assert operator is not None
    others = arguments_of(state, operator, [None, *options])
    if isinstance(data, Tensor):
        return VIEWERS["to"](state, operator, data, others)
    return state.allocate(_stacked(state, data, others["dtype"]), dense=True)


@handles(object, "prim::NumToTensor")
def from_number(state: State, number: Scalar) -> Tensor:
    return state.allocate(as_tensor(state.b, number), dense=True)


@handles(Tensor, "aten::copy_")
def copy_into(state: State, tensor: Tensor, source: Any, non_blocking: bool = False) -> Tensor:
    value = state.read(source) if isinstance(source, Tensor) else as_tensor(state.b, source)
    while value.rank > tensor.rank:
        value = value.squeeze(0)
    state.write(tensor, convert(value, tensor.dtype).broadcast(tensor.shape))
    return tensor


@handles(Tensor, "aten::requires_grad_", "aten::detach_")
def unchanged(state: State, tensor: Tensor, *options: Any) -> Tensor:
    return tensor
