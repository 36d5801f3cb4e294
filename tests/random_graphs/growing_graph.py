"""An ONNX graph of float32 values that is evaluated as it is built."""

import warnings

import numpy as np

from growth import MOST_ELEMENTS, TRIALS, Growth, require
from numpy_reference import PRECISION, in_precision, run_node
from onnx_graph import Graph

LARGEST_VALUE = 30


class GrowingGraph(Growth, Graph):
    def __init__(self, parent=None, seed=None):
        Graph.__init__(self, parent)
        Growth.__init__(self, parent, seed, {PRECISION: np.float64})

    def arrays(self, value):
        return [scope[value] for scope in self.scopes]

    def define(self, name, arrays):
        for scope, array in zip(self.scopes, arrays, strict=True):
            scope[name] = in_precision(array, scope)

    def initializer(self, array):
        name = super().initializer(array)
        self.define(name, [array] * TRIALS)
        return name

    def add(self, node):
        with warnings.catch_warnings(action="error"), np.errstate(all="raise", under="ignore"):
            for scope in self.scopes:
                run_node(node, scope)
                require(all(scope[name].size <= MOST_ELEMENTS for name in node.output))
        super().add(node)

    def loop_body(self):
        body, trip = super().loop_body()
        body.in_loop = True
        return body, trip

    def input(self, name, shape, dtype="float32"):
        """A scalar parameter of a loop holds what it does on the first trip."""
        if self.depth and shape == [] and dtype != "float32":
            self.define(name, [np.array(dtype == "bool", dtype)] * TRIALS)
        return super().input(name, shape, dtype)

    def weight(self, *sizes, scale=1.0):
        return self.constant(np.asarray(self.random.standard_normal(sizes) * scale, np.float32))

    def positive_weight(self, *sizes):
        return self.constant(self.random.uniform(0.5, 2, sizes).astype(np.float32))

    def threshold(self, value):
        """A number amid the value's elements, yet too far from each for rounding to cross it."""
        require(not self.in_loop)
        elements = np.sort(np.concatenate([array.ravel() for array in self.arrays(value)]))
        middle = elements[len(elements) // 8 : len(elements) - len(elements) // 8]
        require(len(middle) > 1 and np.diff(middle).max() > 2e-3)
        below = np.diff(middle).argmax()
        return float(middle[below : below + 2].mean())

    def size_of(self, value, axis):
        return self.Gather(self.Shape(value), axis)

    def sizes(self, *parts):
        """A shape tensor made as exporters make them, from numbers and scalar values."""
        vectors = [self.Unsqueeze(x, [0]) if isinstance(x, str) else [x] for x in parts]
        return self.Concat(*vectors, axis=0)

    def tamed(self, value):
        largest = max(np.abs(array).max(initial=0) for array in self.arrays(value))
        require(np.isfinite(largest) and len(self.shape(value)) <= 5)
        return self.Div(value, float(largest)) if largest > LARGEST_VALUE else value
