"""Distances between rows. The differences fuse into the reduction, so they are never stored."""

import math

import torch

from tvmb._error import Error
from tvmb.torch._builder import Builder
from tvmb.torch._operands import widen
from tvmb.torch._table import lowers
from tvmb.torch._values import Value

aten = torch.ops.aten


def _length(differences: Value, p: float) -> Value:
    last = [differences.rank - 1]
    if p == 0:
        return differences.apply("sign").apply("abs").reduce("sum", last)
    if p == 1:
        return differences.apply("abs").reduce("sum", last)
    if p == 2:
        return (differences * differences).reduce("sum", last).apply("sqrt")
    if p == math.inf:
        return differences.apply("abs").reduce("max", last).apply("maximum", 0)
    return differences.apply("abs").apply("power", p).reduce("sum", last).apply("power", 1 / p)


@lowers(aten.cdist, aten._cdist_forward, aten._euclidean_dist)
def cdist(b: Builder, x: Value, y: Value, p: float = 2, method: int | None = None) -> Value:
    if p < 0:
        raise Error(f"there is no distance with p = {p}", "invalid_model")
    b.check(x.shape[-1], "equal", y.shape[-1], "the rows differ in length")
    lengths = _length(widen(x).unsqueeze(x.rank - 1) - widen(y).unsqueeze(y.rank - 2), p)
    return lengths.squeeze(lengths.rank - 1).cast(x.dtype)


@lowers(aten.pdist, aten._pdist_forward)
def pdist(b: Builder, x: Value, p: float) -> Value:
    count = x.shape[0]
    above_diagonal = (b.iota(count).unsqueeze(1) < b.iota(count)).flatten(0, 2)
    pairs = b.op("nonzero", above_diagonal, count=count * (count - 1) // 2)
    return b.op("take", cdist(b, x, x, p).flatten(0, 2), pairs)
