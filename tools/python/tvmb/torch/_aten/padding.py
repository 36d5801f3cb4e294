"""Padding that repeats a tensor's own elements."""

from collections.abc import Sequence
from functools import partial

import torch

from tvmb._error import Error
from tvmb.torch._aten.joining import constant_pad
from tvmb.torch._builder import Builder
from tvmb.torch._table import lowers
from tvmb.torch._values import Scalar, Size, Value

aten = torch.ops.aten

_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@lowers(aten.pad)
def pad(
    b: Builder, x: Value, amounts: Sequence[Size], mode: str, number: Scalar | None = None
) -> Value:
    """What a negative amount crops from one end can still be reflected at the other."""
    if mode == "constant":
        return constant_pad(b, x, amounts, 0 if number is None else number)
    if mode not in _MODES:
        raise Error(f'there is no padding mode "{mode}"', "invalid_model")
    cropped = [b.formula("min(a, 0)", amount) for amount in amounts]
    if mode == "circular":
        x = constant_pad(b, x, cropped, 0)
    added = [b.formula("max(a, 0)", amount) for amount in amounts]
    for index, amount in enumerate(added if mode != "replicate" else ()):
        room = x.shape[-1 - index // 2] - int(mode == "reflect")
        b.check(amount, "at_most", room, "the padding is wider than the input")
    every = [*added, *[0] * (2 * x.rank - len(added))][::-1]
    y = b.op("extend", x, low=every[1::2], high=every[::2], mode=_MODES[mode])
    return y if mode == "circular" else constant_pad(b, y, cropped, 0)


lowers(aten.reflection_pad1d, aten.reflection_pad2d, aten.reflection_pad3d)(
    partial(pad, mode="reflect")
)
lowers(aten.replication_pad1d, aten.replication_pad2d, aten.replication_pad3d)(
    partial(pad, mode="replicate")
)
lowers(aten._pad_circular)(partial(pad, mode="circular"))
