"""The slow paths between NumPy and tensors, which the extension calls."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tvmb._core import Tensor
from tvmb._error import Error, escaped

# A number converts to its own kind and to those after it, never back.
_KIND_ORDER = {"b": 0, "i": 1, "u": 1, "f": 2}


class _Wanted(NamedTuple):
    """The input or output that a value is for."""

    role: str
    name: str
    dtype: str
    shape: tuple[int, ...]
    written: bool

    def error(self, problem: str) -> Error:
        return Error(f'{self.role} "{escaped(self.name)}": {problem}')


def _numpy_dtype(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        message = "NumPy has no bfloat16: install ml_dtypes, or pass the tensor on through DLPack"
        raise Error(message, "unsupported") from None
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def _wrong_dtype(value: object, found: str, wanted: _Wanted) -> Error:
    if type(value).__module__.partition(".")[0] == "torch":
        remedy = f".to(torch.{wanted.dtype})"
    elif hasattr(value, "astype"):
        remedy = f'.astype("{wanted.dtype}")'
    else:
        remedy = f'numpy.asarray(value, "{wanted.dtype}")'
    return wanted.error(f"expected {wanted.dtype}, got {found}; convert it with {remedy}")


def _from_numbers(value: Any, wanted: _Wanted) -> NDArray[Any]:
    """A Python number or nested list in the wanted dtype, if that loses no more than rounding."""
    dtype = _numpy_dtype(wanted.dtype)
    try:
        natural = np.asarray(value)
        kind = _KIND_ORDER.get(natural.dtype.kind)
        if natural.size and (kind is None or kind > _KIND_ORDER.get(dtype.kind, _KIND_ORDER["f"])):
            raise ValueError(f"the values are {natural.dtype.name}")
        array = np.asarray(value, dtype)
        # NumPy refuses a Python integer that does not fit, but wraps one of its own.
        if dtype.kind in "iu" and not np.array_equal(array, natural):
            raise ValueError("a value is out of range")
    except (ValueError, OverflowError) as error:
        raise wanted.error(f"expected {wanted.dtype}, but {error}") from None
    if array.ndim == 0 and all(size == 1 for size in wanted.shape):
        return array.reshape(wanted.shape)
    return array


def _without_key_type(value: Any) -> Any:
    """A typed PRNG key of JAX's stands for its integers."""
    jax = sys.modules.get("jax")
    if (
        jax
        and isinstance(value, jax.Array)
        and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
    ):
        return jax.random.key_data(value)
    return value


def _to_wanted(value: Any, found: str | None, wanted: _Wanted) -> NDArray[Any]:
    if isinstance(value, bool | int | float | list | tuple):
        array = _from_numbers(value, wanted)
    elif found:
        raise _wrong_dtype(value, found, wanted)
    elif hasattr(value, "__array__"):
        array = np.asarray(value)
    else:
        raise wanted.error(f"expected an array or a number, got {type(value).__name__}")
    if array.dtype.name != wanted.dtype:
        raise _wrong_dtype(value, array.dtype.name, wanted)
    if wanted.written and not (array is value and array.flags.aligned and array.dtype.isnative):
        raise wanted.error("it is written in place, so it must be an aligned array")
    return array


def to_input(value: object, name: str, dtype: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """A value as an array, by the rules for an input of this dtype."""
    return _to_wanted(value, None, _Wanted("input", name, dtype, shape, False))


def convert(
    value: Any, found: str | None, wanted: tuple[str, str, str, tuple[int, ...], bool] | None = None
) -> tuple[NDArray[Any], bool]:
    """Makes an array of a value that the extension could not use as it was, or raises Error.

    `found` is the value's dtype if only that was wrong, and `wanted` holds the fields of _Wanted.
    Returns the array and whether its uint16 elements are the bits of bfloat16.
    """
    value = _without_key_type(value)
    array = _to_wanted(value, found, _Wanted(*wanted)) if wanted else np.asarray(value)
    if array.dtype.name == "bfloat16":
        return np.require(array, requirements="A").view(np.uint16), True
    if array.dtype.kind not in _KIND_ORDER or array.itemsize > 8:
        raise Error(f"tvmb has no dtype for {array.dtype.name}", "unsupported")
    # NumPy ignores the stride of an axis of one element when it judges alignment.
    whole_strides = all(stride % array.itemsize == 0 for stride in array.strides)
    usable = array.flags.aligned and array.dtype.isnative and whole_strides and array.size > 0
    return array if usable else np.array(array, array.dtype.newbyteorder("="), order="C"), False


def view_as_bfloat16(bits: Tensor) -> NDArray[Any]:
    return bits.numpy().view(_numpy_dtype("bfloat16"))


def to_array(tensor: Tensor, dtype: DTypeLike | None, copy: bool | None) -> NDArray[Any]:
    """Tensor.__array__. NumPy 1 has no `copy=None`, so that case is spelt without it."""
    if copy is False and tensor.device != "cpu":
        raise ValueError(f"a tensor on {tensor.device} cannot become an array without a copy")
    if copy is None:
        return np.asarray(tensor.numpy(), dtype)
    return np.array(tensor.numpy(), dtype, copy=copy)
