"""Steps through integers: the arithmetic of sizes, and integer tensors."""

import numpy as np
from onnx import TensorProto

from growth import require


def to_float(g, x):
    return g.Cast(x, to=TensorProto.FLOAT)


def formula(g, leaf, depth):
    """A random expression over what `leaf` makes. It may be negative, and never divides by 0."""
    if depth == 0:
        return leaf()
    left = formula(g, leaf, depth - 1)
    kind = g.one_of("Add", "Sub", "Sub", "Mul", "Min", "Max", "Div", "Mod", "Where", "Abs", "Neg")
    if kind in ("Abs", "Neg"):
        return g.op(kind, left)
    dtype = g.arrays(left)[0].dtype.type
    number = g.constant(dtype(g.one_of(1, 2, 2, 3, 4, 8, -1, -3)))
    right = number if g.chance(0.5) else formula(g, leaf, g.below(depth))
    if kind == "Where":
        comparison = g.op(g.one_of("Less", "LessOrEqual", "Greater", "Equal"), left, right)
        return g.Where(comparison, g.one_of(left, leaf()), g.one_of(right, number))
    if kind in ("Div", "Mod") and right != number:
        right = g.Add(g.Abs(right), dtype(1))
    return g.op(kind, left, right)


def size_formula(g):
    def size():
        x, shape = g.pick()
        return g.size_of(x, g.below(len(shape)))

    return formula(g, size, 1 + g.below(4))


def size_as_value(g):
    return g.Add(g.pick()[0], g.Sin(to_float(g, g.Mod(size_formula(g), 31))))


def sized_slice(g):
    x, shape = g.pick()
    start, end = (g.sizes(size_formula(g)) for _ in range(2))
    return g.Slice(x, start, g.one_of(end, [2**31]), [g.below(len(shape))], [g.one_of(1, 1, 2, 3)])


def sized_range(g):
    start, end = size_formula(g), size_formula(g)
    require(all(abs(number) < 500 for number in g.arrays(start) + g.arrays(end)))
    return to_float(g, g.Range(start, end, g.one_of(1, 2, 3, -1, -2)))


def pad_to_multiple(g):
    """As "same" padding and windowed attention do."""
    x, shape = g.pick()
    multiple = g.one_of(2, 3, 4)
    sizes = [g.size_of(x, axis) for axis in range(len(shape))]
    missing = g.Mod(g.Sub(multiple, g.Mod(sizes[-1], multiple)), multiple)
    before = g.Div(missing, 2)
    others = [0] * (len(shape) - 1)
    padded = g.Pad(x, g.sizes(*others, before, *others, g.Sub(missing, before)))
    count = g.Div(g.Add(sizes[-1], multiple - 1), multiple)
    return g.Reshape(padded, g.sizes(*sizes[:-1], count, multiple), allowzero=1)


def integer_tensors(g):
    x, shape = g.pick()
    dtype = g.one_of(np.int32, np.int64)

    def operand():
        return g.new_input(
            g.shrunk(shape), lambda _, sizes: g.random.integers(-9, 10, sizes, dtype)
        )

    y = formula(g, operand, 1 + g.below(3))
    if g.chance(0.3):
        y = g.Cast(y, to=g.one_of(TensorProto.INT8, TensorProto.UINT8, TensorProto.BOOL))
    return g.op(g.one_of("Add", "Mul"), x, to_float(g, y))


INTEGERS = [size_as_value, size_as_value, sized_slice, sized_range, pad_to_multiple]
INTEGERS += [integer_tensors]
