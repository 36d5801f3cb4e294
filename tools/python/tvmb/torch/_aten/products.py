"""Matrix products, with and without a term added, and einsum."""

from collections.abc import Sequence
from string import ascii_letters
from typing import Any, TypeAlias

import torch

from tvmb._error import Error
from tvmb.torch._builder import Builder
from tvmb.torch._operands import axes_of, widen
from tvmb.torch._table import lowers
from tvmb.torch._values import Scalar, Size, Value, unsupported

aten = torch.ops.aten


def _product(left: Value, right: Value) -> Value:
    return left.builder.op("broadcast_matmul", widen(left), widen(right))


def _require_same_size(left: Value, right: Value, axis: int) -> None:
    """For the operators that do not broadcast where matmul would."""
    left.builder.check(left.shape[axis], "equal", right.shape[axis], "the batch sizes differ")


def _scaled(x: Value, factor: Scalar) -> Value:
    return x if factor == 1 else x * factor


def _add_term(product: Value, term: Value, beta: Scalar, alpha: Scalar) -> Value:
    """With a beta of 0 the term is ignored, even if it holds NaN."""
    total = _scaled(product, alpha)
    if beta != 0:
        total = total + _scaled(widen(term), beta).broadcast(product.shape)
    return total.cast(term.dtype)


@lowers(aten.matmul, aten.mm, aten.mv, aten.dot, aten.vdot)
def matmul(b: Builder, left: Value, right: Value) -> Value:
    return _product(left, right).cast(left.dtype)


@lowers(aten.bmm)
def bmm(b: Builder, left: Value, right: Value) -> Value:
    _require_same_size(left, right, 0)
    return matmul(b, left, right)


@lowers(aten.addmm, aten.addmv)
def addmm(
    b: Builder, term: Value, left: Value, right: Value, *, beta: Scalar, alpha: Scalar
) -> Value:
    return _add_term(_product(left, right), term, beta, alpha)


@lowers(aten.baddbmm)
def baddbmm(
    b: Builder, term: Value, left: Value, right: Value, *, beta: Scalar, alpha: Scalar
) -> Value:
    _require_same_size(left, right, 0)
    return _add_term(_product(left, right), term, beta, alpha)


@lowers(aten.addbmm)
def addbmm(
    b: Builder, term: Value, left: Value, right: Value, *, beta: Scalar, alpha: Scalar
) -> Value:
    total = b.op("dot", widen(left), widen(right), left_contracted=[0, 2], right_contracted=[0, 1])
    return _add_term(total, term, beta, alpha)


@lowers(aten.linear)
def linear(b: Builder, x: Value, weight: Value, bias: Value | None) -> Value:
    y = _product(x, weight.transpose(reversed(range(weight.rank))))
    return (y if bias is None else y + widen(bias)).cast(x.dtype)


@lowers(aten._grouped_mm, "transformers.grouped_mm_fallback.default")
def grouped_product(
    b: Builder, x: Value, weights: Value, ends: Value | None, *options: object
) -> Value:
    """The experts of a mixture: each has a matrix, for the run of rows up to its end."""
    if any(option not in (None, x.dtype) for option in options):
        raise unsupported("a grouped product with a bias, or in another dtype,")
    if ends is None:
        return bmm(b, x, weights)
    if (x.rank, weights.rank) != (2, 3):
        raise unsupported("a grouped product of anything but rows by a stack of matrices")
    _require_same_size(weights, ends, 0)

    def expert(index: Size, done: Value) -> list[Value]:
        start, end = done.shape[0], b.read(ends.slice(0, index, 1))
        message = "the ends of the groups must ascend, and lie within the rows"
        b.check(start, "at_most", end, message)
        b.check(end, "at_most", x.shape[0], message)
        rows = matmul(b, x.slice(0, start, end - start), weights.row(index))
        return [b.op("concat", done, rows, axis=0)]

    (y,) = b.repeat(ends.shape[0], [b.full([0, weights.shape[2]], 0, x.dtype)], expert)
    rest = b.full([x.shape[0] - y.shape[0], y.shape[1]], 0, y.dtype)
    return b.op("concat", y, rest, axis=0).reshape([x.shape[0], weights.shape[2]])


# ---- einsum ----

# A letter, or the place of an axis under the ellipsis, counted from -1 at its end.
Label: TypeAlias = str | int


def _labels(subscripts: str, rank: int) -> list[Label]:
    before, ellipsis, after = subscripts.partition("...")
    covered = rank - len(before) - len(after)
    if covered < 0 or (covered and not ellipsis):
        raise Error(f'the subscripts "{subscripts}" do not fit rank {rank}', "invalid_model")
    return [*before, *range(-covered, 0), *after]


def _result_labels(subscripts: str | None, operands: Sequence[Sequence[Label]]) -> list[Label]:
    used = [label for labels in operands for label in labels]
    covered = range(min((label for label in used if isinstance(label, int)), default=0), 0)
    if subscripts is None:
        letters = [label for label in used if isinstance(label, str) and used.count(label) == 1]
        return [*covered, *sorted(letters)]
    before, ellipsis, after = subscripts.partition("...")
    result: list[Label] = [*before, *(covered if ellipsis else ()), *after]
    if len(set(result)) < len(result) or not set(result) <= set(used):
        raise Error(f'the operands cannot give the subscripts "{subscripts}"', "invalid_model")
    return result


class _Term:
    """A tensor whose axes have distinct labels."""

    def __init__(self, value: Value, labels: Sequence[Label]) -> None:
        self.value = value
        self.labels = list(labels)
        for label in labels:
            if self.labels.count(label) > 1:
                self._take_diagonal(label)

    def _take_diagonal(self, label: Label) -> None:
        first, second = [axis for axis, each in enumerate(self.labels) if each == label][:2]
        x, size = self.value.move_axis(second, first + 1), self.value.shape[first]
        x.builder.check(size, "equal", x.shape[first + 1], "a repeated subscript has two sizes")
        self.value = x.flatten(first, first + 2).slice(first, 0, size, size + 1)
        del self.labels[second]

    def axes(self, labels: Sequence[Label]) -> list[int]:
        return [self.labels.index(label) for label in labels]

    def keeping(self, wanted: Sequence[Label]) -> "_Term":
        summed = self.axes([label for label in self.labels if label not in wanted])
        kept = [label for label in self.labels if label in wanted]
        return _Term(self.value.reduce("sum", summed).squeeze(*summed), kept)

    def broadcast_with(self, other: "_Term") -> Value:
        b = self.value.builder
        sizes = dict(zip(other.labels, other.value.shape, strict=True))
        return self.value.broadcast(
            b.formula("broadcast(a, b)", size, sizes.get(label, 1))
            for label, size in zip(self.labels, self.value.shape, strict=True)
        )


def _contract(left: _Term, right: _Term, wanted: Sequence[Label]) -> _Term:
    left, right = left.keeping([*wanted, *right.labels]), right.keeping([*wanted, *left.labels])
    shared = [label for label in left.labels if label in right.labels]
    batch = [label for label in shared if label in wanted]
    contracted = [label for label in shared if label not in wanted]
    product = left.value.builder.op(
        "dot",
        left.broadcast_with(right),
        right.broadcast_with(left),
        left_batch=left.axes(batch),
        right_batch=right.axes(batch),
        left_contracted=left.axes(contracted),
        right_contracted=right.axes(contracted),
    )
    free = [label for label in (*left.labels, *right.labels) if label not in shared]
    return _Term(product, [*batch, *free])


@lowers(aten.einsum)
def einsum(b: Builder, equation: str, tensors: Sequence[Value], *, path: object) -> Value:
    """Contracts from left to right."""
    given, arrow, asked = equation.replace(" ", "").partition("->")
    if given.count(",") + 1 != len(tensors):
        raise Error(f'"{equation}" does not take {len(tensors)} operands', "invalid_model")
    labels = [_labels(text, x.rank) for text, x in zip(given.split(","), tensors, strict=True)]
    result = _result_labels(asked if arrow else None, labels)
    total, *remaining = map(_Term, map(widen, tensors), labels)
    while remaining:
        following = remaining.pop(0)
        later = [label for term in remaining for label in term.labels]
        total = _contract(total, following, [*result, *later])
    total = total.keeping(result)
    return total.value.transpose(total.axes(result)).cast(tensors[0].dtype)


@lowers(aten._trilinear)
def trilinear(b: Builder, *arguments: Any) -> Value:
    """Three tensors, the axes that each lacks, and the axes that their product is summed over."""
    tensors, absent, summed = arguments[:3], arguments[3:6], arguments[6]
    rank = tensors[0].rank + len(absent[0])

    def labels(without: Sequence[int]) -> str:
        return "".join(ascii_letters[at] for at in range(rank) if at not in axes_of(without, rank))

    equation = f"{','.join(map(labels, absent))}->{labels(summed)}"
    return einsum(b, equation, tensors, path=None)
