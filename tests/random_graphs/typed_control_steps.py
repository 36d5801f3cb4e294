"""Steps that add branches, loops and lists to a TypedGraph, and the mixes of all its steps."""

import numpy as np

from growth import require
from typed_functions import ANY
from typed_graph import TypedGraph
from typed_index_steps import COPIES, INDEXING, SINGLE_PURPOSE
from typed_steps import ALONG_AXES, ELEMENTWISE, PRODUCTS, VIEWS


def grown_like(g, x, same_shape):
    """Grows a region, and returns its last value of x's rank or shape, in x's dtype."""
    g.grow(EVERYTHING if g.depth < 2 else STRAIGHT, g.below(3))
    shape = g.shape(x)
    for value in reversed(g.pool):
        if g.shape(value) == shape if same_shape else len(g.shape(value)) == len(shape):
            return g.cast(value, g.dtype(x))
    return x


def condition(g):
    if g.chance(0.5):
        return g.operand([], "bool")
    x, shape, _ = g.pick_of(["bool"])
    if g.chance(0.5):
        return g.op("reduce", x, kind=g.one_of("max", "min"), axes=list(range(len(shape))))
    return g.op("less", g.op("dims", dtype="i64", elements=g.sizes(x)[-1:]), 4)


def choose(g, *branches):
    """Each of the two functions builds a list of results in its branch."""
    test, regions = condition(g), {}
    for key, build in zip(("then", "else"), branches, strict=True):
        region = TypedGraph(g)
        regions[key] = {"nodes": region.nodes, "results": build(region)}
    outputs = [g.fresh_name("if") for _ in regions["then"]["results"]]
    g.add("if", [test], outputs, **regions)
    return outputs


def repeat(g, starts, build):
    """A counted loop. `build` gets the body, the trip and the carried values, and returns the
    next of those and what to scan."""
    dtype = g.one_of("i64", "i32", "u8")
    limit = g.fresh([], lambda *_: np.int64(g.below(4)))
    limit, zero = g.cast(limit, dtype), g.constant(0, dtype)
    first = g.op("less", zero, limit) if g.chance(0.6) else g.constant(True, "bool")
    body = TypedGraph(g)
    parameters = [g.fresh_name("carried") for _ in [zero, *starts]]
    for scope in body.scopes:
        scope.update(zip(parameters, map(scope.get, [zero, *starts]), strict=True))
    results, scanned = build(body, parameters[0], parameters[1:])
    trip = body.op("add", parameters[0], 1)
    region = {"parameters": parameters, "condition": body.op("less", trip, limit)}
    region |= {"nodes": body.nodes, "results": [trip, *results], "scanned": scanned}
    outputs = [g.fresh_name("while") for _ in parameters + scanned]
    g.add("while", [first, zero, *starts], outputs, body=region)
    return outputs[1:]


def branch(g):
    values, same_shape = [g.pick()[0] for _ in range(g.one_of(1, 1, 2))], g.chance(0.5)

    def build(region):
        return [grown_like(region, x, same_shape) for x in values]

    return choose(g, build, build)


def next_value(body, trip, value):
    """It may grow, shrink, or be written in place."""
    form, shape = body.below(6), body.shape(value)
    if form == 0:
        part = grown_like(body, value, True)
        return body.op("concat", value, part, axis=body.below(len(shape)))
    if form == 1:
        at = body.op("reshape", trip, shape=[1])
        row = body.operand(shape[1:], body.dtype(value))
        return body.op("put_nd", value, at, row, combine="store", bounds="skip")
    return value if form == 2 else grown_like(body, value, form > 3)


def loop(g):
    x, shape, dtype = g.pick_of(ANY)

    def build(body, trip, carried):
        body.pool += [trip, *carried]
        results = [next_value(body, trip, value) for value in carried][:: g.one_of(1, -1)]
        return results, [g.one_of(trip, *carried, *results)] if g.chance(0.3) else []

    return repeat(g, [x, g.operand(shape, dtype)][: g.one_of(1, 2)], build)


def edited(g, items, x, ragged):
    """The list with an item more or less. Items are like x, but `ragged` along the first axis."""
    length, shape = g.symbol("list_length", items), g.shape(x)
    if g.chance(0.25):
        return g.op("list_erase", items, position=g.one_of(0, f"{length} - 1"))
    item = g.operand([g.dimension() if ragged else shape[0], *shape[1:]], g.dtype(x))
    return g.op("list_insert", items, item, position=g.one_of(0, length, f"{length} // 2"))


def lists(g):
    """Earlier versions of a list are read too, which an edit in place would spoil."""
    x, shape, dtype = g.pick_of(ANY)
    ragged = g.chance(0.5)
    versions = [g.op("list_insert", g.op("list_empty", dtype=dtype), x, position=0)]
    for _ in range(1 + g.below(3)):
        items, form = g.one_of(versions[-1], *versions), g.below(4)
        if form == 0:
            versions += choose(g, *[lambda inner, old=items: [edited(inner, old, x, ragged)]] * 2)
        elif form == 1:
            versions += repeat(
                g, [items], lambda body, _, old: ([edited(body, *old, x, ragged)], [])
            )
        else:
            versions.append(edited(g, items, x, ragged))
    items = g.one_of(*versions)
    position = g.one_of(0, f"{g.symbol('list_length', items)} - 1")
    axis, new_axis = (0, False) if ragged else (g.below(len(shape)), g.chance(0.5))
    require(len(shape) < 5)
    whole = g.op("list_concat", versions[-1], axis=axis, new_axis=new_axis)
    return [g.op("list_get", items, position=position), whole]


STRAIGHT = ELEMENTWISE + VIEWS + COPIES + ALONG_AXES + PRODUCTS + INDEXING + SINGLE_PURPOSE
CONTROL = [branch, loop, loop, lists]
EVERYTHING = STRAIGHT + CONTROL
TYPED_MIXES = [
    EVERYTHING,
    ELEMENTWISE,
    ELEMENTWISE * 2 + VIEWS + ALONG_AXES,
    ELEMENTWISE + VIEWS + PRODUCTS * 2,
    ELEMENTWISE + VIEWS + (COPIES + INDEXING + SINGLE_PURPOSE) * 2,
    ELEMENTWISE + VIEWS + CONTROL * 3,
    VIEWS * 2 + COPIES + ALONG_AXES + INDEXING + PRODUCTS + SINGLE_PURPOSE,
]
