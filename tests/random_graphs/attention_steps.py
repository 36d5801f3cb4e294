"""Steps that spell out attention, and near misses that the optimiser must leave alone."""

import numpy as np
from onnx import TensorProto

from growth import ONE, fixed
from pattern_steps import flaw, spelt_out, spelt_softmax
from plain_steps import combine, project, swap_last_axes


def masked(g, scores):
    shape = g.shape(scores)
    form = g.below(6)
    if form == 0:
        return combine(g, "Add", scores, g.broadcastable(scores))
    if form == 1:
        keep = g.mask([shape[0], *[ONE] * (len(shape) - 2), shape[-1]][-len(shape) :])
        hidden = g.Sub(1.0, g.Cast(keep, to=TensorProto.FLOAT))
        return g.Add(scores, g.Mul(hidden, -20.0))
    if form == 2:
        fill = spelt_out(g, g.one_of(-1e4, -3.0, -3.4e38), scores)
        return g.Where(spelt_out(g, g.mask(g.shrunk(shape)), scores), scores, fill)
    if form == 3:
        rows = g.Unsqueeze(g.Range(0, g.size_of(scores, -2), 1), [1])
        visible = g.LessOrEqual(g.Range(0, g.size_of(scores, -1), 1), g.Add(rows, g.below(2)))
        return g.Where(visible, scores, -np.inf)
    return scores


def either_product(g, left, right):
    """As written, or as the transpose of the product of the transposes, which einsums make."""
    if g.chance(0.7):
        return g.MatMul(left, right)
    return swap_last_axes(g, g.MatMul(swap_last_axes(g, right), swap_last_axes(g, left)))


def masked_in_another_order(g, scores):
    order = sorted(range(len(g.shape(scores))), key=lambda _: g.below(100))
    shuffled = masked(g, g.Transpose(scores, perm=order))
    return g.Transpose(shuffled, perm=np.argsort(order).tolist())


def rearranged(g, scores):
    """The scores through a view that keeps their last axis, and a function that undoes it."""
    rank, form = len(g.shape(scores)), g.below(5)
    if form == 0 and rank > 2:
        order = [*g.random.permutation(rank - 1).tolist(), rank - 1]
        back = np.argsort(order).tolist()
        return g.Transpose(scores, perm=order), lambda y: g.Transpose(y, perm=back)
    if form == 1 and rank > 2:
        sizes = [g.size_of(scores, axis) for axis in range(rank)]
        merged = g.Reshape(scores, g.sizes(g.Mul(*sizes[:2]), *sizes[2:]), allowzero=1)
        return merged, lambda y: g.Reshape(y, g.sizes(*sizes), allowzero=1)
    return scores, lambda y: y


def guarded(g, weights, scores):
    """At times with a guard against rows that are wholly masked, or what only looks like one."""
    form = g.below(6)
    if form == 0:
        return g.Where(g.IsNaN(weights), 0.0, weights)
    if form == 1:
        return g.Where(g.Equal(g.ReduceMax(scores, [-1]), -np.inf), 0.0, weights)
    if form == 2 and g.chance(0.4):
        return g.Where(g.Greater(g.ReduceMax(scores, [-1]), -np.inf), 0.0, weights)
    return weights


def attend(g, query, key_columns, value):
    miss = flaw(g, "axis", "capped", "scale", "weights", "late scale")
    scale = g.one_of(0.125, 0.3)
    early = g.chance(0.3)
    if early:
        query, key_columns = g.Mul(query, scale**0.5), g.Mul(key_columns, scale**0.5)
    scores = either_product(g, query, key_columns)
    if not early:
        scores = g.Div(scores, 1 / scale) if g.chance(0.5) else combine(g, "Mul", scores, scale)
    if miss == "capped":
        scores = g.Tanh(scores)
    if miss == "scale":
        scores = g.Mul(scores, g.broadcastable(scores))
    scores, undo = rearranged(g, masked(g, scores) if g.chance(0.3) else scores)
    scores = (masked if g.chance(0.7) else masked_in_another_order)(g, scores)
    if miss == "late scale":
        scores = g.Mul(scores, 0.5)
    axis = -2 if miss == "axis" else -1
    weights = g.Softmax(scores, axis=axis) if g.chance(0.8) else spelt_softmax(g, scores, axis)
    if miss == "weights":
        weights = g.Mul(weights, g.broadcastable(weights))
    return either_product(g, undo(guarded(g, weights, scores)), value)


def attention(g):
    query, shape = g.pick(rank=g.one_of(2, 3, 4, 4))
    keys = g.one_of(shape[-2], g.dimension())
    key = g.exactly([*g.shrunk(shape[:-2]), keys, shape[-1]])
    value = g.exactly([*g.shrunk(shape[:-2]), keys, g.one_of(shape[-1], g.dimension())])
    return attend(g, query, swap_last_axes(g, key), value)


def grouped_attention(g):
    """Heads of keys and values are shared only if both repeat each head in turn, as often."""
    miss = flaw(g, "tiled", "tiled values", "counts")
    batch, length, keys = (g.one_of(*g.symbols, ONE) for _ in range(3))
    depth = fixed(g.one_of(4, 8))

    def repeated(copies, tiled):
        x = g.exactly([batch, fixed(6 // copies), keys, depth])
        times = [1, copies, 1, 1, 1] if tiled else [1, 1, copies, 1, 1]
        wide = g.Expand(g.Unsqueeze(x, [1 if tiled else 2]), times)
        return g.Reshape(wide, g.sizes(g.size_of(x, 0), 6, g.size_of(x, 2), depth[0]), allowzero=1)

    copies = g.one_of(2, 3)
    key = repeated(copies, miss == "tiled")
    value = repeated(5 - copies if miss == "counts" else copies, miss in ("tiled", "tiled values"))
    return attend(g, g.exactly([batch, fixed(6), length, depth]), swap_last_axes(g, key), value)


def attention_layer(g):
    x, _ = g.pick(rank=3, fixed_axis=-1)
    heads, width = g.one_of(1, 2, 3), g.one_of(4, 8, 16, 20)
    batch, length = g.size_of(x, 0), g.size_of(x, 1)

    def to_heads(order):
        y = combine(g, "Add", project(g, x, heads * width), g.weight(heads * width))
        y = g.Reshape(y, g.sizes(batch, length, heads, width), allowzero=1)
        return g.Transpose(y, perm=order)

    y = attend(g, to_heads([0, 2, 1, 3]), to_heads([0, 2, 3, 1]), to_heads([0, 2, 1, 3]))
    y = g.Transpose(y, perm=[0, 2, 1, 3])
    return g.Reshape(y, g.sizes(batch, length, heads * width), allowzero=1)


ATTENTION = [attention, attention_layer, grouped_attention]
