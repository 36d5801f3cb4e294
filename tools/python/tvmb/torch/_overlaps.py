"""Which of a graph's inputs share memory with one that it writes.

A functional graph is right only for the overlaps that it was traced with. Dynamo notices the same
tensor given twice, but not two views of one storage.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tvmb.torch._machines import picker


def extent_of(tensor: Tensor) -> range:
    """The addresses from a tensor's first byte to its last."""
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    size = (last + 1) * tensor.element_size() if tensor.numel() else 0
    return range(tensor.data_ptr(), tensor.data_ptr() + size)


def _intersect(first: range, second: range) -> bool:
    return max(first.start, second.start) < min(first.stop, second.stop)


class Overlaps:
    def __init__(self, examples: Sequence[Any], written: Sequence[int]) -> None:
        positions = [at for at, example in enumerate(examples) if torch.is_tensor(example)]
        self._pick = picker(positions)
        self._written = [positions.index(position) for position in written]
        self._traced = self._find(examples)

    def match(self, args: Sequence[Any]) -> bool:
        return self._find(args) == self._traced

    def _find(self, args: Sequence[Any]) -> list[tuple[int, ...]]:
        tensors = self._pick(args)
        storages = list(map(Tensor.untyped_storage, tensors))
        if len(set(storages)) == len(storages):
            return []
        return [
            (first, second, tensors[first].storage_offset(), other.storage_offset())
            for first in self._written
            for second, other in enumerate(tensors)
            if first != second
            and storages[first] is storages[second]
            and _intersect(extent_of(tensors[first]), extent_of(other))
        ]
