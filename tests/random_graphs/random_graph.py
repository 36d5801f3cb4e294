"""Seeded random graphs, each with inputs at several sizes and the outputs that NumPy gives.

An even seed gives an ONNX model of float32 values, rich in what the optimiser looks for. An odd one
gives a graph in the JSON form, which reaches every op and dtype.
"""

import itertools
import json
from dataclasses import dataclass

import numpy as np
import onnx

import tvmb
from control_steps import MIXES
from growing_graph import GrowingGraph
from growth import TRIALS, require
from numpy_reference import run_model
from typed_control_steps import TYPED_MIXES
from typed_functions import widened
from typed_graph import TypedGraph
from typed_reference import TOLERANCES, Value, run_function


@dataclass
class Case:
    model: onnx.ModelProto | dict
    trials: list  # pairs of inputs and the Values expected

    def module(self):
        return (tvmb.from_json if isinstance(self.model, dict) else tvmb.from_onnx)(self.model)


def error(actual, expected):
    """The largest difference, as a share of the largest expected element or of 1."""
    actual, expected = widened(actual), widened(expected)
    return np.abs(actual - expected).max(initial=0) / np.abs(expected).max(initial=1)


# ---- ONNX ----


def names_used(graph):
    for node in graph.node:
        yield from node.input
        for attribute in node.attribute:
            yield from names_used(attribute.g)


def choose_outputs(g):
    """All that nothing uses, and a few inner values, which a fusion must then keep."""
    used = set(names_used(g.proto()))
    for node in g.nodes:
        for name in node.output:
            moderate = all(x.dtype.kind == "f" and (abs(x) < 1e3).all() for x in g.arrays(name))
            if moderate and (g.chance(0.04) if name in used else name in g.pool):
                g.output(name)


def grow_onnx_case(g, mix):
    g.grow(mix, 1 + g.below(10))
    choose_outputs(g)
    require(g.outputs)
    case = Case(g.model(), [])
    for trial in range(TRIALS):
        inputs = [g.arrays(value.name)[trial] for value in g.inputs]
        inputs = [x.astype(np.float32) if x.dtype.kind == "f" else x for x in inputs]
        expected = [g.arrays(value.name)[trial] for value in g.outputs]
        with np.errstate(all="raise", under="ignore"):
            rounded = run_model(case.model, inputs, np.float32)
        require(all(error(*pair) < 5e-6 for pair in zip(rounded, expected, strict=True)))
        values = [Value(y.astype(np.float32), TOLERANCES["f32"]) for y in expected]
        case.trials.append((inputs, values))
    return case


# ---- The JSON form ----


def grow_typed_case(g, mix):
    g.grow(mix, 1 + g.below(14))
    uses = json.dumps([{**node, "outputs": []} for node in g.nodes])
    outputs = [name for name in g.pool if f'"{name}"' not in uses or g.chance(0.15)]
    function = {"inputs": g.inputs, "nodes": g.initializers + g.nodes, "outputs": outputs}
    case = Case({"tvmb": 1, "functions": [function]}, [])
    for scope in g.scopes:
        inputs = [scope[declared["name"]].array for declared in g.inputs]
        expected = [scope[name] for name in outputs]
        if any(value.tolerance for value in expected):
            shaken = run_function(function, inputs, shaker=g.random)
            for other, (array, tolerance) in zip(shaken, expected, strict=True):
                require(not tolerance or error(other.array, array) < tolerance / 5)
        case.trials.append((inputs, expected))
    return case


def random_case(seed):
    """Passes over graphs that magnify rounding errors, so that one tolerance serves a dtype."""
    form, grow, mixes = [
        (GrowingGraph, grow_onnx_case, MIXES),
        (TypedGraph, grow_typed_case, TYPED_MIXES),
    ][seed % 2]
    for attempt in itertools.count():
        try:
            return grow(form(seed=[seed, attempt]), mixes[seed // 2 % len(mixes)])
        except (ValueError, FloatingPointError):
            continue
