"""A graph in the JSON form, with values of every dtype, that is evaluated as it is built."""

import itertools
import math

import numpy as np

from growth import TRIALS, Growth, is_fixed, require
from typed_functions import ANY, DTYPE_NAMES, DTYPES, FLOATS, widened
from typed_reference import SHAKER, Value, run_node

LARGEST_CONSTANT = 2_000


class TypedGraph(Growth):
    def __init__(self, parent=None, seed=None):
        super().__init__(parent, seed, {SHAKER: None})
        self.root = parent.root if parent else self
        self.numbers = parent.numbers if parent else itertools.count()
        self.inputs, self.initializers, self.nodes = [], [], []

    def fresh_name(self, stem):
        return f"{stem}_{next(self.numbers)}"

    # ---- Values ----

    def arrays(self, value):
        return [scope[value].array for scope in self.scopes]

    def dtype(self, value):
        return DTYPE_NAMES[self.scopes[0][value].array.dtype]

    def define(self, name, arrays):
        for scope, array in zip(self.scopes, arrays, strict=True):
            scope[name] = Value(array)

    def input(self, name, shape, dtype):
        self.inputs.append({"name": name, "dtype": DTYPE_NAMES[dtype], "shape": shape})

    def some_dtype(self, dtypes=ANY):
        return "f32" if "f32" in dtypes and self.chance(0.4) else self.one_of(*dtypes)

    def drawer(self, dtype, wild):
        """Small numbers, with many ties at times. If `wild`, some are the dtype's extremes."""
        coarse = dtype not in FLOATS or self.chance(0.3)

        def draw(_, sizes):
            if dtype == "bool":
                return np.asarray(self.random.random(sizes) < 0.6)
            array = np.asarray(self.random.standard_normal(sizes))
            if coarse:
                array = np.rint(array * 4) / (2 if dtype in FLOATS else 1)
            array = np.asarray(abs(array) if dtype[0] == "u" else array).astype(DTYPES[dtype])
            if wild:
                limits = None if dtype in FLOATS else np.iinfo(array.dtype)
                extremes = [limits.min, limits.max] if limits else [np.nan, np.inf, -np.inf]
                chosen = self.random.random(sizes) < 0.1
                array[chosen] = self.random.choice(np.array(extremes, array.dtype), np.sum(chosen))
            return array

        return draw

    def new_input(self, shape, draw=None):
        return super().new_input(shape, draw or self.drawer(self.some_dtype(), self.chance(0.2)))

    def constant(self, value, dtype):
        array = np.asarray(value).astype(DTYPES[dtype])
        name, elements = self.fresh_name("constant"), widened(array).ravel().tolist()
        if dtype == "u64":  # beyond a JSON integer
            elements = [x if x < 2**63 else str(x) for x in elements]
        node = {"op": "constant", "inputs": [], "outputs": [name], "dtype": dtype}
        self.root.initializers.append(node | {"shape": list(array.shape), "value": elements})
        self.root.define(name, [array] * TRIALS)
        return name

    def fresh(self, shape, draw):
        """A constant, at times, if the shape is fixed; otherwise a new input."""
        sizes = [dimension[0] for dimension in shape]
        if all(map(is_fixed, shape)) and math.prod(sizes) <= LARGEST_CONSTANT and self.chance(0.6):
            array = np.asarray(draw(0, sizes))
            return self.constant(array, DTYPE_NAMES[array.dtype])
        return self.new_input(shape, draw)

    def operand(self, shape, dtype):
        """An earlier value, a constant or a new input, of this shape and dtype."""
        earlier = [value for value in self.pool if self.shape(value) == list(shape)]
        if earlier and self.chance(0.5):
            return self.cast(self.one_of(*earlier), dtype)
        return self.fresh(shape, self.drawer(dtype, wild=False))

    def pick_of(self, dtypes, rank=None, fixed_axis=None):
        """As `pick`, but of one of these dtypes, which it also returns."""
        x, shape = self.pick(rank, fixed_axis)
        dtype = self.dtype(x) if self.dtype(x) in dtypes else self.some_dtype(dtypes)
        return self.cast(x, dtype), shape, dtype

    # ---- Nodes ----

    def add(self, op, inputs, outputs, **attributes):
        node = {"op": op, "inputs": inputs, "outputs": outputs, **attributes}
        for scope in self.scopes:
            run_node(node, scope)
        self.nodes.append(node)

    def op(self, op, *operands, results=1, **attributes):
        """An operand that is a number becomes a constant of the first one's dtype."""
        inputs = [
            x if isinstance(x, str) else self.constant(x, self.dtype(operands[0])) for x in operands
        ]
        outputs = [self.fresh_name(op) for _ in range(results)]
        self.add(op, inputs, outputs, **attributes)
        return outputs[0] if results == 1 else outputs

    def cast(self, x, dtype):
        return x if self.dtype(x) == dtype else self.op("cast", x, dtype=dtype)

    def sizes(self, x):
        """A symbol for each axis."""
        symbols = [self.fresh_name("axis") for _ in self.shape(x)]
        output = {"name": self.fresh_name("same"), "shape": list(symbols)}
        self.add("transpose", [x], [output], order=list(range(len(symbols))))
        return symbols

    def symbol(self, op, x, **attributes):
        name = self.fresh_name("symbol")
        self.add(op, [x], [], symbol=name, **attributes)
        return name

    def tamed(self, value):
        require(len(self.shape(value)) <= 5)
        return value
