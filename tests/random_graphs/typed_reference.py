"""Runs graphs in the JSON form with NumPy, and knows which results have only one right answer.

Each value carries a tolerance. It is 0 until an op whose rounding is free has had a part in it, so
integers, moves and plain arithmetic are compared exactly, NaN and infinities included. An op that
jumps, such as a comparison, refuses an operand that is not exact.
"""

from collections import ChainMap
from typing import NamedTuple

import numpy as np

from growth import MOST_ELEMENTS, require
from typed_functions import (
    APPROXIMATE,
    DTYPE_NAMES,
    DTYPES,
    FUNCTIONS,
    JUMPING,
    bitcast,
    cast,
    is_float,
    widened,
)
from typed_kernels import MOVES, SEARCHES, SUMS

# Shares of a tensor's largest element, or of 1.
ROUNDING = {"f64": 1e-13, "f32": 5e-7, "f16": 5e-4, "bf16": 4e-3}
TOLERANCES = {"f64": 1e-10, "f32": 1e-4, "f16": 2e-2, "bf16": 1e-1}
LARGEST_INEXACT = 100
SHAKER = "a generator of rounding errors to add, or None"  # a key of the scope
NOT_FORMULAS = ("kind", "bounds", "combine", "mode", "dtype", "relation", "symbol")


class Value(NamedTuple):
    array: np.ndarray  # or a list of them
    tolerance: float = 0.0


def inexact(scope, array, operands, tolerance):
    name, wide = DTYPE_NAMES[array.dtype], widened(array)
    for x in (wide, *(widened(x) for x in operands if is_float(x))):
        require(abs(x).max(initial=0) <= LARGEST_INEXACT)
    if scope[SHAKER]:
        signs = scope[SHAKER].integers(0, 2, array.shape) * 2 - 1
        array = cast(wide + signs * ROUNDING[name] * abs(wide).max(initial=1), name)
    return Value(array, max(tolerance, TOLERANCES[name]))


def compute(op, arrays, attributes):
    if op in MOVES:
        return MOVES[op](*arrays, **attributes)
    if op in ("cast", "bitcast"):
        return (cast if op == "cast" else bitcast)(*arrays, **attributes)
    function = FUNCTIONS[op][0] if op in FUNCTIONS else SEARCHES.get(op) or SUMS[op]
    results = function(*map(widened, arrays), **attributes)
    results = results if isinstance(results, tuple) else (results,)
    return tuple(cast(y, arrays[0].dtype) if is_float(y) else y for y in results)


def apply(scope, op, operands, attributes):
    """The values that a function, a view or a kernel with no program gives."""
    arrays = [operand.array for operand in operands]
    tolerance = max(operand.tolerance for operand in operands)
    require(not tolerance or not (op in JUMPING or op in SEARCHES or op == "bitcast"))
    results = compute(op, arrays, attributes)
    results = [np.asarray(y) for y in (results if isinstance(results, tuple) else [results])]
    require(results[0].size <= MOST_ELEMENTS)
    is_free = op in APPROXIMATE or (op in SUMS and attributes.get("kind") not in ("max", "min"))
    if tolerance or (is_free and is_float(results[0])):
        require(is_float(results[0]))
        return [inexact(scope, results[0], arrays, tolerance)]
    return list(map(Value, results))


def run_program(scope, steps, operands):
    values = list(operands)
    for step in steps[len(operands) :]:
        if step["op"] == "constant":
            values.append(Value(np.array(step["value"], DTYPES[step["dtype"]])))
        else:
            attributes = {"dtype": step["dtype"]} if "dtype" in step else {}
            values += apply(scope, step["op"], [values[i] for i in step["inputs"]], attributes)
    shape = np.broadcast_shapes(*(operand.array.shape for operand in operands))
    return values[-1]._replace(array=np.broadcast_to(values[-1].array, shape))


def run_kernel(scope, op, operands, body=None, prologue=None, epilogue=None, **attributes):
    if body or prologue:
        operands = [run_program(scope, body or prologue, operands)]
    if body:
        return operands
    if not epilogue:
        return apply(scope, op, operands, attributes)
    (product,) = apply(scope, op, operands[:2], attributes)
    result = run_program(scope, epilogue, [product, *operands[2:]])
    require(result.array.shape == product.array.shape)
    return [result]


# ---- Branches, loops and lists ----


def run_region(scope, region, arguments=()):
    inner = ChainMap(dict(zip(region.get("parameters", []), arguments, strict=True)), scope)
    for node in region["nodes"]:
        run_node(node, inner)
    return inner


def joined(values, join):
    return Value(join([value.array for value in values]), max(x.tolerance for x in values))


def run_while(scope, again, *carried, body):
    history = []
    while again.array:
        inner = run_region(scope, body, carried)
        again, carried = inner[body["condition"]], [inner[name] for name in body["results"]]
        history.append([inner[name] for name in body["scanned"]])
    require(history or not body["scanned"])  # no trip gives the scanned values their shape
    return [*carried, *(joined(values, np.stack) for values in zip(*history, strict=True))]


def run_list_op(op, items, item=None, position=0, axis=0, new_axis=False):
    arrays = items.array
    if op == "list_insert":
        require(0 <= position <= len(arrays))
        arrays = [*arrays[:position], item.array, *arrays[position:]]
        return Value(arrays, max(items.tolerance, item.tolerance))
    require(0 <= position < len(arrays))
    if op == "list_concat":
        return items._replace(array=(np.stack if new_axis else np.concatenate)(arrays, axis))
    if op == "list_get":
        return items._replace(array=arrays[position])
    return items._replace(array=arrays[:position] + arrays[position + 1 :])


# ---- Nodes ----


def evaluated(attribute, scope):
    """The formulas of the JSON form are Python's too, and the scope holds the symbols."""
    if isinstance(attribute, list):
        return [evaluated(entry, scope) for entry in attribute]
    return eval(attribute, {}, scope) if isinstance(attribute, str) else attribute


def run_op(scope, op, operands, attributes):
    match op:
        case "constant":
            array = np.array(attributes["value"], DTYPES[attributes["dtype"]])
            return [Value(array.reshape(attributes["shape"]))]
        case "dims":
            return [Value(cast(np.array(attributes["elements"]), attributes["dtype"]))]
        case "iota":
            return [Value(cast(np.arange(attributes["count"]), attributes["dtype"]))]
        case "random":  # one of the possible draws
            return [Value(np.full(attributes["shape"], 0.5, DTYPES[attributes["dtype"]]))]
        case "read":
            scope[attributes["symbol"]] = int(operands[0].array.flat[attributes["index"]])
        case "check":
            require(attributes["relation"] == "at_most")
            require(attributes["left"] <= attributes["right"])
        case "if":
            branch = attributes["then" if operands[0].array else "else"]
            return list(map(run_region(scope, branch).get, branch["results"]))
        case "while":
            return run_while(scope, *operands, **attributes)
        case "list_empty":
            return [Value([])]
        case "list_length":
            scope[attributes["symbol"]] = len(operands[0].array)
        case _ if op.startswith("list_"):
            return [run_list_op(op, *operands, **attributes)]
        case _:
            return run_kernel(scope, op, operands, **attributes)
    return []


def run_node(node, scope):
    """Adds the node's outputs and new symbols to the scope."""
    attributes = {
        key: value if key in NOT_FORMULAS or key == "value" else evaluated(value, scope)
        for key, value in node.items()
        if key not in ("op", "inputs", "outputs")
    }
    with np.errstate(all="ignore"):
        results = run_op(scope, node["op"], [scope[name] for name in node["inputs"]], attributes)
    for output, result in zip(node["outputs"], results, strict=True):
        if isinstance(output, dict):
            scope.update(zip(output["shape"], result.array.shape, strict=True))
        scope[output["name"] if isinstance(output, dict) else output] = result


def run_function(function, arguments, shaker=None):
    names = [declared["name"] for declared in function["inputs"]]
    scope = dict(zip(names, map(Value, arguments), strict=True)) | {SHAKER: shaker}
    return list(map(run_region(scope, function).get, function["outputs"]))
