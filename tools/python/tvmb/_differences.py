"""What `tvmb.compare` holds side by side, and how it judges them."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

# Anything beyond this fills a mask, and says nothing of the size of the other elements.
_LARGEST_ORDINARY = 1e30
# A few roundings of a 16-bit float, which no `rtol` can be tighter than.
_LEAST_RTOL = {"float16": 4e-3, "bfloat16": 3e-2}


class Elements(NamedTuple):
    """The array may be wider than the dtype, which NumPy may lack."""

    dtype: str
    array: NDArray[Any]

    def type(self) -> str:
        return f"{self.dtype}{list(self.array.shape)}"


class Pair(NamedTuple):
    name: str
    label: str  # as in `node "fc" (Gemm)`
    ours: Elements
    theirs: Elements


class Subject(Protocol):
    """A model with its inputs, which runs in tvmb and in its reference."""

    reference: str

    def outputs(self) -> Iterator[Pair]: ...
    def nodes(self) -> Iterator[Pair]:
        """In the order that they run."""


def _disagreements(ours: NDArray[Any], theirs: NDArray[Any], rtol: float, atol: float) -> Any:
    if theirs.dtype.kind != "f":
        return ours != theirs
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    sizes = np.abs(theirs)
    largest = sizes.max(initial=0, where=sizes < _LARGEST_ORDINARY)
    return ~np.isclose(ours, theirs, rtol, atol + rtol * largest, equal_nan=True)


def difference(pair: Pair, reference: str, rtol: float, atol: float) -> str | None:
    """In words, or None if the two agree."""
    if pair.ours.type() != pair.theirs.type():
        return f"it is {pair.ours.type()}, but {pair.theirs.type()} in {reference}"
    ours, theirs = pair.ours.array, pair.theirs.array
    wrong = _disagreements(ours, theirs, max(rtol, _LEAST_RTOL.get(pair.ours.dtype, 0)), atol)
    if not wrong.any():
        return None
    first = np.unravel_index(wrong.argmax(), wrong.shape)
    return (
        f"{wrong.sum()} of {wrong.size} elements disagree; the first, at {list(map(int, first))}, "
        f"is {ours[first]!s}, but {theirs[first]!s} in {reference}"
    )
