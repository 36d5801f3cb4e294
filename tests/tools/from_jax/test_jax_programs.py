"""What real JAX programs emit, at a fixed shape and exported with symbolic sizes."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax import lax, random
from jax_check import (
    all_of,
    assert_same_tree,
    jitted,
    machine,
    matches_jax,
    matches_jax_at_each_size,
    noise,
)

from flax_models import random_variables

# Each takes x, f32[n, 6], and i, i32[n], which runs from before the first row to past the last.
ACTIVATIONS = {
    name: lambda x, i, name=name: getattr(jax.nn, name)(3 * x)
    for name in (
        *("relu", "relu6", "sigmoid", "softplus", "soft_sign", "silu", "log_sigmoid", "elu"),
        *("leaky_relu", "hard_sigmoid", "hard_silu", "hard_tanh", "celu", "selu", "gelu", "glu"),
        *("squareplus", "mish", "softmax", "log_softmax", "standardize", "logsumexp"),
    )
} | {
    "exact gelu": lambda x, i: jax.nn.gelu(3 * x, approximate=False),
    "one_hot": lambda x, i: jax.nn.one_hot(i, 4),
    "softmax of columns": lambda x, i: jax.nn.softmax(x, axis=0),
    "masked softmax": lambda x, i: jax.nn.softmax(x, where=x > -1),
}
ARITHMETIC = {
    "floor_divide": lambda x, i: (i // 3, i % -3, x // 0.3, jnp.fmod(x, 0.7)),
    "power": lambda x, i: (x**3, jnp.abs(x) ** 0.3, 2.0**x, x**-2, i**2),
    "logarithms": lambda x, i: (jnp.log2(x * x), jnp.log1p(x * x), jnp.logaddexp(x, 1.0)),
    "angles": lambda x, i: (jnp.arctan2(x, x[:, :1]), jnp.arcsinh(x), jnp.sinc(x), jnp.hypot(x, 2)),
    "signs": lambda x, i: (jnp.sign(x), jnp.copysign(2.0, x), jnp.signbit(x), jnp.trunc(3 * x)),
    "special values": lambda x, i: (jnp.nan_to_num(jnp.log(x)), jnp.isinf(1 / jnp.floor(x))),
    "bits": lambda x, i: (i << 2, i >> 1, ~i ^ 5, lax.population_count(i), lax.clz(i)),
    "casts": lambda x, i: (x.astype(jnp.bfloat16), (9 * x).astype(jnp.int8), x.view(jnp.uint32)),
    "clip": lambda x, i: (jnp.clip(x, -0.5, 1), jnp.select([x < 0, x < 1], [x, -x], 9.0)),
    "erf": lambda x, i: (lax.erf(x), lax.erf_inv(jnp.tanh(x / 2)), lax.lgamma(x * x + 1)),
}
REDUCTIONS = {
    "moments": lambda x, i: (x.mean(0), x.var(0), x.std(1, ddof=1), x.prod(1), jnp.ptp(x)),
    "positions": lambda x, i: (x.argmax(0), x.argmin(1), i.argmax()),
    "truths": lambda x, i: ((x > 0).any(0), (x > -1).all(1), jnp.count_nonzero(i)),
    "running": lambda x, i: (x.cumsum(0), x.cumprod(1), lax.cummax(x, 0, True), i.cumsum()),
    "nan": lambda x, i: (jnp.nansum(jnp.sqrt(x), 1), jnp.nanmax(jnp.sqrt(x), 0)),
    "norms": lambda x, i: (jnp.linalg.norm(x, axis=1), jnp.average(x, 1, jnp.arange(6.0))),
    "order": lambda x, i: (jnp.sort(x, 0), jnp.argsort(x), lax.top_k(x, 2), jnp.median(x, 1)),
    "products": lambda x, i: (x @ x.T, jnp.einsum("ab,ac->bc", x, x), jnp.outer(x[0], x[:, 0])),
    "convolve": lambda x, i: jnp.convolve(x[0], x[-1, :3]),
}
SHAPES = {
    "reshape": lambda x, i: (x.reshape(-1, 2, 3).transpose(2, 0, 1), x.ravel()),
    "join": lambda x, i: (jnp.concatenate([x, -x]), jnp.stack([x, x], 1), jnp.split(x, 3, 1)),
    "repeat": lambda x, i: (jnp.tile(x, (2, 2)), jnp.repeat(x, 2, 1), jnp.kron(x, x[:1, :2])),
    "reorder": lambda x, i: (jnp.flip(x), jnp.roll(x, 2, 1), jnp.diff(x, axis=0)),
    "pad": lambda x, i: (jnp.pad(x, 2), jnp.pad(x, ((0, 0), (2, 3)), "reflect")),
    "triangles": lambda x, i: (jnp.tril(x), jnp.eye(x.shape[0]), jnp.trace(x @ x.T)),
    "ranges": lambda x, i: (jnp.arange(x.shape[0]) * 2, jnp.full_like(x, x.shape[0])),
}
INDEXING = {
    "slices": lambda x, i: (x[1:], x[::2, ::-2], x[-1], x[:, None, 2:4]),
    "gathers": lambda x, i: (x[i], x[i, i], x[:, i], x.at[i].get(mode="fill"), jnp.take(x, i, 0)),
    "take_along_axis": lambda x, i: jnp.take_along_axis(x, i[:, None] % 6, 1),
    "set": lambda x, i: (x.at[0].set(1.0), x.at[:, 1:3].set(x[:, :2]), x.at[i].set(0.0)),
    "update": lambda x, i: (x.at[i].add(x), x.at[i, 0].max(0.5), x.at[i].multiply(2.0)),
    "segments": lambda x, i: (jax.ops.segment_sum(x, i, 3), jnp.bincount(i, length=4)),
    "windows": lambda x, i: lax.dynamic_update_slice(
        x, lax.dynamic_slice(x, i[:2], (2, 2)), i[-2:]
    ),
    "searchsorted": lambda x, i: jnp.searchsorted(jnp.sort(x[0]), x[-1]),
}
CONTROL = {
    "scan": lambda x, i: lax.scan(lambda h, row: (jnp.tanh(h + row), h.sum()), x[0], x),
    "map": lambda x, i: lax.map(lambda row: row / row.max(), x),
    "switch": lambda x, i: lax.switch(i[1], [jnp.sin, jnp.cos, jnp.exp], x),
    "vmap of cond": lambda x, i: jax.vmap(lambda r, j: lax.cond(j > 0, jnp.sin, jnp.cos, r))(x, i),
    "vmap of while": lambda x, i: jax.vmap(
        lambda j: lax.while_loop(lambda k: k < 9, lambda k: k + 4, j)
    )(i),
    "vmap of slices": lambda x, i: jax.vmap(lambda r, j: lax.dynamic_slice(r, [j], [2]))(x, i),
    "checkpoint": lambda x, i: jax.grad(jax.checkpoint(lambda x: jnp.sin(x * x).sum()))(x),
}
FIXED_SHAPES_ONLY = {
    "associative_scan": lambda x, i: lax.associative_scan(jnp.add, x),
    "sized": lambda x, i: (jnp.nonzero(x > 0, size=9), jnp.unique(i, size=4)),
    "statistics": lambda x, i: (jnp.histogram(x, 4), jnp.percentile(x, 30), jnp.cov(x.T)),
    "interp": lambda x, i: jnp.interp(x[0], jnp.linspace(-1, 1, 6), x[1]),
    "resize": lambda x, i: [jax.image.resize(x, (7, 4), how) for how in ("nearest", "bilinear")],
    "diagonals": lambda x, i: (jnp.diag(x[0]), jnp.diagonal(x, 1), jnp.roll(x, i[1], 0)),
}
TABLES = {
    "activations": ACTIVATIONS,
    "arithmetic": ARITHMETIC,
    "reductions": REDUCTIONS,
    "shapes": SHAPES,
    "indexing": INDEXING,
    "control": CONTROL,
}


def operands(rows):
    return noise(rows, 6), np.int32([-1, 1, rows + 2, 0, 1, -rows - 2, 2][:rows])


@pytest.mark.parametrize("table", TABLES)
def test_functions_agree_with_jax_whether_lowered_or_exported(table):
    function = all_of(TABLES[table])
    matches_jax_at_each_size(
        function, ("n, 6", "n"), [operands(7), operands(3)], constraints=["n >= 2"]
    )


def test_functions_that_need_fixed_shapes_agree_with_jax():
    matches_jax(all_of(FIXED_SHAPES_ONLY), *operands(7))


RANDOM = {
    "bits": lambda key, x: (random.bits(key, x.shape), random.key_data(random.split(key, 3))),
    "floats": lambda key, x: (random.uniform(key, x.shape), random.normal(key, x.shape)),
    "choices": lambda key, x: (random.categorical(key, x), random.randint(key, x.shape, -3, 90)),
    "permutation": lambda key, x: random.permutation(random.fold_in(key, 5), x[0]),
}


def test_random_numbers_are_the_ones_that_jax_draws():
    trials = [(random.key(7), noise(3, 6))]
    matches_jax_at_each_size(all_of(RANDOM), (None, "n, 6"), trials)


class Layers(nn.Module):
    @nn.compact
    def __call__(self, image):
        x = nn.Conv(8, (3, 3), padding="CIRCULAR")(image)
        x = nn.PReLU()(nn.GroupNorm(2)(x))
        x = nn.Conv(8, (3, 2), kernel_dilation=2, feature_group_count=8)(x)
        x = nn.ConvTranspose(4, (3, 3), (2, 2))(nn.avg_pool(x, (2, 2), (2, 2)))
        x = nn.InstanceNorm()(x).reshape(x.shape[0], -1, 4)
        return nn.Einsum((4, 2, 3), "nlc,cab->nlba")(nn.Conv(4, (3,), padding="CAUSAL")(x))


class Recurrent(nn.Module):
    @nn.compact
    def __call__(self, x, lengths):
        both = nn.Bidirectional(nn.RNN(nn.OptimizedLSTMCell(5)), nn.RNN(nn.GRUCell(5)))
        return nn.RNN(nn.LSTMCell(4), return_carry=True)(both(x, seq_lengths=lengths))


def test_linen_layers_with_a_symbolic_batch():
    variables = random_variables(Layers(), noise(1, 6, 6, 3))
    trials = [(variables, noise(batch, 6, 6, 3)) for batch in (2, 1)]
    matches_jax_at_each_size(Layers().apply, (None, "n, ..."), trials, tolerance=1e-4)


def test_recurrent_layers_with_a_symbolic_length():
    inputs = [(noise(2, 5, 3), np.int32([5, 2])), (noise(1, 9, 3), np.int32([7]))]
    variables = random_variables(Recurrent(), *inputs[0])
    trials = [(variables, *each) for each in inputs]
    matches_jax_at_each_size(Recurrent().apply, (None, "n, steps, 3", "n"), trials)


class Classifier(nn.Module):
    @nn.compact
    def __call__(self, image):
        x = nn.max_pool(nn.relu(nn.Conv(4, (3, 3), 2)(image)), (2, 2), (2, 2))
        x = nn.LayerNorm()(x.reshape(x.shape[0], -1, 4))
        return nn.Dense(3)((x + nn.MultiHeadDotProductAttention(2)(x)).mean(1))


def test_the_gradient_of_a_small_model():
    def loss(variables, image, labels):
        scores = jax.nn.log_softmax(Classifier().apply(variables, image))
        return -jnp.take_along_axis(scores, labels[:, None], 1).mean()

    image, labels = noise(2, 8, 8, 3), np.int32([2, 0])
    trials = [(random_variables(Classifier(), image), image, labels)]
    matches_jax_at_each_size(jax.value_and_grad(loss), (None, "n, ...", "n"), trials)


def test_an_nnx_model_takes_its_state_as_an_argument_or_bound():
    def build():
        rngs = nnx.Rngs(0)
        return nnx.Sequential(nnx.Linear(6, 8, rngs=rngs), nnx.LayerNorm(8, rngs=rngs), nnx.gelu)

    graph, shapes = nnx.split(nnx.eval_shape(build))
    state, x = jax.tree.map(lambda leaf: noise(*leaf.shape), shapes), noise(3, 6)

    def apply(state, x):
        return nnx.merge(graph, state)(x)

    lowered, expected = jax.jit(apply).lower(state, x), jitted(apply)(state, x)
    assert_same_tree(machine(lowered)["main"](state, x), expected)
    assert_same_tree(machine(lowered, bind={"state": state})["main"](x), expected)
