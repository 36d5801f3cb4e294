"""Images and the windows that slide over them. PyTorch has [N, C, spatial...], and the kernels
have the channels last."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from tvmb._error import Error
from tvmb.torch._builder import Builder
from tvmb.torch._values import Size, Value, product

Entry = TypeVar("Entry", bound=Size)


def per_axis(given: Entry | Sequence[Entry], rank: int) -> list[Entry]:
    """One number stands for every spatial axis."""
    entries = list(given) if isinstance(given, Sequence) else [given]
    if len(entries) not in (1, rank):
        raise Error(f"{len(entries)} numbers are given for {rank} spatial axes", "invalid_model")
    return entries * (rank // len(entries))


def channels_last(image: Value, rank: int) -> Value:
    """An image of `rank` spatial axes that has no batch axis gets one."""
    if image.rank not in (rank + 1, rank + 2):
        raise Error(f"rank {image.rank} is no image of {rank} spatial axes", "invalid_model")
    return (image.unsqueeze(0) if image.rank == rank + 1 else image).move_axis(1, rank + 1)


def channels_first(image: Value, original: Value) -> Value:
    """Undoes `channels_last(original)`."""
    image = image.move_axis(image.rank - 1, 1)
    return image.squeeze(0) if original.rank < image.rank else image


def flat_positions(coordinates: Sequence[Value], image: Sequence[Size]) -> Value:
    """From [places, taps] along each axis, the row-major position in the image of every tap at
    every place, as [places, taps]. One that is outside is the image's area."""
    b, rank = coordinates[0].builder, len(image)
    positions, inside = b.scalar(0, coordinates[0].dtype), []
    for axis, (table, size) in enumerate(zip(coordinates, image, strict=True)):
        shape: list[Size] = [1] * (2 * rank)
        shape[axis], shape[rank + axis] = table.shape
        spread = table.reshape(shape)
        positions = positions * size + spread
        inside.append((spread >= 0) & (spread < size))
    for test in inside:
        positions = b.select(test, positions, product(image))
    return positions.flatten(rank, 2 * rank).flatten(0, rank)


@dataclass(frozen=True)
class Window:
    """Each list has an entry for every spatial axis. The padding is the same at both ends."""

    size: list[int]
    strides: list[int]
    padding: list[int]
    dilations: list[int]

    @classmethod
    def of(
        cls,
        rank: int,
        size: Sequence[int],
        strides: Sequence[int],
        padding: int | Sequence[int],
        dilations: int | Sequence[int] = 1,
    ) -> "Window":
        """With no strides, the windows lie side by side."""
        return cls(
            *(per_axis(given, rank) for given in (size, strides or size, padding, dilations))
        )

    @property
    def rank(self) -> int:
        return len(self.size)

    def reach(self, axis: int) -> int:
        """From the first tap to the last."""
        return (self.size[axis] - 1) * self.dilations[axis]

    def places(self, image: Sequence[Size]) -> list[Size]:
        return [
            (size + (2 * self.padding[axis] - self.reach(axis) - 1)) // self.strides[axis] + 1
            for axis, size in enumerate(image)
        ]

    def positions(self, b: Builder, places: Sequence[Size], image: Sequence[Size]) -> Value:
        """As `flat_positions`."""
        coordinates = [
            (b.iota(count) * self.strides[axis]).unsqueeze(1)
            + (b.iota(self.size[axis]) * self.dilations[axis] - self.padding[axis])
            for axis, count in enumerate(places)
        ]
        return flat_positions(coordinates, image)
