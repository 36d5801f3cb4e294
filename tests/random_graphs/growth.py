"""What it takes to grow a graph at random, in any form, on several trials of different sizes.

A dimension is the tuple of its sizes in the trials. That says which values fit together, and which
sizes a weight may have, with no symbolic algebra that could share a mistake with the compiler's.
"""

import math
from collections import ChainMap

import numpy as np

TRIALS = 4
MOST_ELEMENTS = 120_000
# Both sides of the vector widths and of the tiles of a product.
FIXED_SIZES = (1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 32, 33, 48, 64, 70, 130)


class UnsuitableError(ValueError):
    """A step does not apply to its operands in some trial, or its result cannot be compared."""


def require(condition):
    if not condition:
        raise UnsuitableError


def fixed(size):
    return (size,) * TRIALS


def is_fixed(dimension):
    return len(set(dimension)) == 1


ONE = fixed(1)


class Growth:
    """A region being grown. A subclass keeps the nodes, and evaluates each in every scope."""

    def __init__(self, parent, seed, settings):
        if parent:
            self.random, self.symbols = parent.random, parent.symbols
            self.scopes = [scope.new_child() for scope in parent.scopes]
        else:
            self.random = np.random.default_rng(seed)
            self.symbols = self.make_symbols()
            self.scopes = [ChainMap(dict(settings)) for _ in range(TRIALS)]
        self.pool = list(parent.pool) if parent else []  # the values that steps may use
        self.depth = parent.depth + 1 if parent else 0
        self.in_loop = parent.in_loop if parent else False

    # ---- Chance ----

    def chance(self, probability):
        return self.random.random() < probability

    def below(self, limit):
        require(limit > 0)
        return int(self.random.integers(limit))

    def one_of(self, *choices):
        return choices[self.below(len(choices))]

    def make_symbols(self):
        """Three dimensions: large in the first trial, sometimes 1 or 0 in the last two."""
        sizes = self.random.integers(2, 10, (3, TRIALS))
        sizes[:, 0] = [self.one_of(2, 3), self.one_of(9, 19), self.one_of(13, 37, 67)]
        sizes[self.random.random(3) < 0.5, -2] = 1
        sizes[self.random.random(3) < 0.2, -1] = 0
        return [tuple(row) for row in sizes.tolist()]

    def dimension(self):
        return self.one_of(*self.symbols) if self.chance(0.55) else self.fixed_dimension()

    def fixed_dimension(self):
        return fixed(self.one_of(*FIXED_SIZES))

    def some_axes(self, rank, probability=0.4):
        return [axis for axis in range(rank) if self.chance(probability)]

    # ---- Values ----

    def shape(self, value):
        return list(zip(*(array.shape for array in self.arrays(value)), strict=True))

    def declared_size(self, dimension):
        """At times a name of its own, so that the compiler cannot tell which sizes are equal."""
        if self.chance(0.08):
            return self.fresh_name("size")
        return dimension[0] if is_fixed(dimension) else "n_" + "_".join(map(str, dimension))

    def new_input(self, shape, draw=None):
        """`draw` makes the array of one trial from the trial's number and sizes."""
        sizes = [[dimension[trial] for dimension in shape] for trial in range(TRIALS)]
        require(all(math.prod(row) <= MOST_ELEMENTS for row in sizes))
        draw = draw or (lambda _, row: self.random.standard_normal(row, np.float32))
        arrays = [np.asarray(draw(trial, row)) for trial, row in enumerate(sizes)]
        name = self.fresh_name("x")
        self.root.input(name, [self.declared_size(size) for size in shape], arrays[0].dtype)
        self.root.define(name, arrays)
        return name

    def pick(self, rank=None, fixed_axis=None):
        """A value to work on, most often a recent one, and its shape."""

        def suits(shape):
            if len(shape) < 1 or (rank is not None and len(shape) != rank):
                return False
            return fixed_axis is None or (is_fixed(shape[fixed_axis]) and shape[fixed_axis][0] > 0)

        suitable = [value for value in self.pool if suits(self.shape(value))]
        if suitable and self.chance(0.93):
            value = suitable[-1] if self.chance(0.6) else self.one_of(*suitable)
            return value, self.shape(value)
        shape = [self.dimension() for _ in range(rank or self.one_of(1, 2, 2, 3, 3, 4))]
        if fixed_axis is not None:
            shape[fixed_axis] = self.fixed_dimension()
        self.pool.append(self.new_input(shape))
        return self.pool[-1], shape

    def exactly(self, shape):
        """An earlier value, a weight or a new input, of this shape."""
        earlier = [value for value in self.pool if self.shape(value) == list(shape)]
        if earlier and self.chance(0.6):
            return self.one_of(*earlier)
        if all(map(is_fixed, shape)) and self.chance(0.7):
            return self.weight(*(dimension[0] for dimension in shape))
        return self.new_input(shape)

    def shrunk(self, shape):
        """A shape that broadcasts to this one; on some axes it does so only in some trials."""
        if self.chance(0.35):
            return shape

        def shrink(dimension):
            if self.chance(0.08):
                return tuple(self.one_of(1, size) for size in dimension)
            return ONE if self.chance(0.4) else dimension

        return [shrink(dimension) for dimension in shape[self.below(len(shape) + 1) :]]

    def broadcastable(self, value):
        return self.exactly(self.shrunk(self.shape(value)))

    def mask(self, shape):
        return self.new_input(shape, lambda _, sizes: self.random.random(sizes) < 0.7)

    # ---- Growth ----

    def attempt(self, step):
        """Applies a step, which returns a value or a list of them, or leaves no trace of it."""
        lists = [self.nodes, self.pool, self.root.inputs, self.root.initializers]
        lengths = [len(items) for items in lists]
        try:
            results = step(self)
            self.pool += map(self.tamed, results if isinstance(results, list) else [results])
        except (ValueError, IndexError, FloatingPointError, RuntimeWarning):
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            return False
        return True

    def grow(self, steps, count):
        while count:
            count -= self.attempt(self.one_of(*steps))
