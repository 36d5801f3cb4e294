"""What executables and tensors need in order to travel to another process."""

import copyreg
import os
from typing import Any, NamedTuple

import numpy as np

from tvmb import _core

# The header ends with the checksum of a table that has the checksum of every section.
_HEADER_SIZE = 32


class _Content:
    """Lends NumPy an executable's bytes, and keeps them alive as the base of the array."""

    def __init__(self, handle: "_core._ExecutableHandle") -> None:
        self._handle = handle
        address, size = _core.executable_span(handle)
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address, True),
        }


def content_of(handle: "_core._ExecutableHandle") -> memoryview:
    """The bytes of the .tvmb file, read-only and not copied."""
    return np.asarray(_Content(handle)).data


def header_of(handle: "_core._ExecutableHandle") -> bytes:
    return bytes(content_of(handle)[:_HEADER_SIZE])


class Origin(NamedTuple):
    """The file that an executable was mapped from, and the header that stands for its content."""

    path: bytes
    header: bytes

    def is_intact(self) -> bool:
        try:
            with open(self.path, "rb") as file:  # noqa: PTH123
                return file.read(_HEADER_SIZE) == self.header
        except OSError:
            return False


def origin_of(handle: "_core._ExecutableHandle", path: bytes) -> Origin:
    return Origin(os.path.realpath(path), header_of(handle))


def _reduce_tensor(tensor: _core.Tensor) -> tuple[Any, ...]:
    return _core.Tensor, (tensor.numpy(),)


copyreg.pickle(_core.Tensor, _reduce_tensor)
