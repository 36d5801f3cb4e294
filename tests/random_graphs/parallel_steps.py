"""Steps that add products which share an operand: the left one, or their weights."""

import numpy as np

from growth import ONE, fixed, is_fixed
from plain_steps import ACTIVATIONS, activate, combine, epilogue, indices_into, project


def right_operand(g, shape, earlier):
    """Constant or not. It may be made just now, and so have to move up, even from a branch."""
    form, sizes = g.below(8), [size[0] for size in shape]
    if form < 3 and all(map(is_fixed, shape)):
        return g.weight(*sizes, scale=0.3)
    right = g.exactly(shape)
    if form == 3 and earlier:
        y = g.one_of(*earlier)
        return g.Add(right, g.Tanh(g.ReduceSum(y, list(range(len(g.shape(y)))), keepdims=0)))
    if form == 4:
        return g.Compress(right, g.mask(shape[-1:]), axis=len(shape) - 1)
    if form == 5 and g.chance(0.5):
        return g.choose(g.mask([]), lambda inner: inner.Neg(right), lambda inner: inner.Abs(right))
    return g.Tanh(right) if g.chance(0.4) else right


def bias_for(g, y, style, earlier):
    if style == "none" or (style == "some" and g.chance(0.5)):
        return None
    if style == "any":
        return g.broadcastable(y)
    if style == "sibling" and earlier:
        other = g.one_of(*earlier)
        return g.ReduceSum(other, list(range(len(g.shape(other)))), keepdims=g.below(2))
    columns = g.shape(y)[-1]
    return g.exactly(g.one_of([columns], [columns], [ONE, columns], [ONE], []))


def shared_activation(g):
    """A function for every branch to go through. Some differ between branches in a number."""
    name = g.one_of(*ACTIVATIONS)
    return g.one_of(
        lambda y: y,
        lambda y: g.op(name, y),
        lambda y: g.op(name, y),
        lambda y: activate(g, y),
        lambda y: g.Tanh(g.Mul(y, y)),
        lambda y: g.Clip(y, 0.0, g.one_of(0.5, 0.5, 6.0)),
        lambda y: combine(g, "Sub", y, 0.5),
    )


def parallel_products(g):
    """One or two groups, interleaved, whose right operands differ in batch and in width."""
    constant = g.chance(0.4)
    x, shape = g.pick(fixed_axis=-1 if constant else None)
    lefts = [x, g.exactly(shape)][: g.one_of(1, 1, 2)]
    batches = [g.one_of([], g.shrunk(shape[:-2]), [fixed(2), *shape[:-2]]) for _ in range(2)]
    style = g.one_of("none", "all", "all", "all", "some", "any", "sibling")
    activation = shared_activation(g)
    results, seen = [], []
    for _ in range(g.one_of(2, 3, 4, 5)):
        columns = g.fixed_dimension() if constant else g.dimension()
        batch = batches[0] if g.chance(0.75) else batches[1]
        if constant and not batch:
            y = project(g, g.one_of(*lefts), columns[0])
        else:
            y = g.MatMul(g.one_of(*lefts), right_operand(g, [*batch, shape[-1], columns], seen))
        bias = bias_for(g, y, style, seen)
        stages = [y, combine(g, "Add", y, bias) if bias else y]
        results.append(activation(stages[-1]))
        seen += [*stages, results[-1]]
    return results


def tied_weights(g):
    """One weight in several places, so that no scale or layout may go into it for one of them."""
    x, shape = g.pick(fixed_axis=-1)
    columns = g.fixed_dimension()
    weight = g.weight(shape[-1][0], columns[0], scale=shape[-1][0] ** -0.5)
    uses = (
        lambda: g.Mul(g.MatMul(x, weight), g.weight(columns[0])),
        lambda: g.MatMul(g.exactly(shape), weight),
        lambda: g.MatMul(g.exactly([*shape[:-1], columns]), g.Transpose(weight, perm=[1, 0])),
        lambda: g.Gather(weight, indices_into(g, shape[-1], [g.dimension()])),
        lambda: g.Gather(weight, indices_into(g, columns, [g.dimension()]), axis=1),
        lambda: project(g, x, columns[0]),
        lambda: g.Identity(weight),
    )
    return [epilogue(g, g.one_of(*uses)()) for _ in range(g.one_of(2, 3, 4))]


def tied_embedding(g):
    """A table large enough to be read from the product's copy, which at times differs from it."""
    rows, width = g.one_of((1025, 64), (520, 130))
    # Small, or the product would be scaled down, and the scale folded into its copy.
    table = g.random.standard_normal((rows, width), np.float32) / 8
    other = table.T.copy()
    other[-1, -1] += g.chance(0.3)
    last_rows = g.Gather(g.constant(table), g.Mod(indices_into(g, fixed(3), [g.symbols[0]]), rows))
    embedded = g.Gather(g.constant(table), indices_into(g, fixed(rows), [g.symbols[1]]))
    return [last_rows, g.MatMul(embedded, g.constant(other))]


PARALLEL = [parallel_products] * 6 + [tied_weights, tied_weights, tied_embedding]
