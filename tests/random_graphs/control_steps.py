"""Steps that add branches and loops to a GrowingGraph, and the mixes of all its steps."""

import numpy as np
from onnx import TensorProto

from attention_steps import ATTENTION
from integer_steps import INTEGERS
from parallel_steps import PARALLEL
from pattern_steps import IMAGE_PATTERNS, ROW_PATTERNS
from plain_steps import COPIES, ELEMENTWISE, IMAGES, PRODUCTS, REDUCTIONS, VIEWS


def grown_like(g, shape):
    """Grows a region, and returns its last new value of this shape, or of this rank if an int."""
    known = len(g.pool)
    g.grow(EVERYTHING if g.depth < 3 else STRAIGHT, 1 + g.below(3))
    for value in reversed(g.pool[known:]):
        if shape in (g.shape(value), len(g.shape(value))):
            return g.Identity(value)
    raise ValueError("nothing of that shape")


def condition(g, x):
    form = g.below(4)
    if form == 0:
        return g.mask([])
    if form == 1:
        total = g.ReduceSum(x, list(range(len(g.shape(x)))), keepdims=0)
        return g.Less(total, g.threshold(total))
    if form == 2:
        return g.Greater(g.size_of(x, -1), 4)
    return g.Equal(g.Mod(g.size_of(x, 0), 2), 0)


def branch(g):
    x, shape = g.pick()
    wanted = shape if g.in_loop or g.chance(0.5) else len(shape)

    def build(region):
        return region.Identity(x) if g.chance(0.2) else grown_like(region, wanted)

    return g.choose(condition(g, x), build, build)


def next_value(body, value, trip, may_grow):
    shape = body.shape(value)
    body.pool.append(value)
    form = body.below(5)
    if form == 0 and may_grow:
        axis = body.below(len(shape))
        return body.Concat(
            value, body.Tanh(body.Slice(value, [-1], [2**62], [axis], [1])), axis=axis
        )
    if form == 1:
        return body.Add(value, body.Cast(trip, to=TensorProto.FLOAT))
    if form == 2:
        odd = body.Equal(body.Mod(trip, 2), 1)
        return body.choose(odd, lambda g: g.Neg(value), lambda g: grown_like(g, shape))
    return body.Add(body.Mul(value, 0.5), body.Tanh(grown_like(body, shape)))


def loop(g):
    """Carries one or two values. One alone may grow, and two of one shape may change places."""
    x, shape = g.pick()
    starts = [x, g.exactly(shape)][: g.one_of(1, 2)]
    body, trip = g.loop_body()
    if g.chance(0.3):
        body.outputs.clear()
        body.output(body.Less(trip, g.below(3)), "bool")
    carried = [body.input(g.fresh_name("carried"), [None] * len(shape)) for _ in starts]
    for name, start in zip(carried, starts, strict=True):
        body.define(name, g.arrays(start))
    results = [next_value(body, name, trip, len(starts) == 1) for name in carried]
    if len(starts) == 2 and g.chance(0.5):
        results = [body.Identity(carried[1]), results[0]]
    if g.chance(0.3):
        results.append(body.Identity(g.one_of(*carried, *results)))
    for result in results:
        body.output(result)
    limit = g.one_of(3, g.new_input([], lambda *_: np.int64(g.below(5))))
    return g.Loop(limit, True, *starts, body=body.proto(), results=len(results))


TRANSFORMERS = ROW_PATTERNS + ATTENTION
STRAIGHT = ELEMENTWISE + VIEWS + COPIES + REDUCTIONS + PRODUCTS + IMAGES
STRAIGHT += TRANSFORMERS + IMAGE_PATTERNS + INTEGERS + PARALLEL
EVERYTHING = [*STRAIGHT, branch, branch, loop, loop]
# Steps that meet in one graph are more likely to be fused with each other.
MIXES = [
    EVERYTHING,
    ELEMENTWISE + VIEWS + REDUCTIONS,
    ELEMENTWISE + VIEWS + COPIES + PRODUCTS,
    TRANSFORMERS * 3 + PRODUCTS + VIEWS,
    (IMAGES + IMAGE_PATTERNS) * 3 + ELEMENTWISE + VIEWS + COPIES,
    [branch, loop] * 4 + ELEMENTWISE + PRODUCTS,
    TRANSFORMERS,
    PARALLEL * 2 + ELEMENTWISE + [branch, loop],
    INTEGERS * 2 + VIEWS + COPIES + [branch, loop],
]
