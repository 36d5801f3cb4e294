"""The basic operations agree with JAX within 1e-5, through the stateful calls of the VM."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax_check import matches_jax, noise


@pytest.mark.parametrize(
    "function", [lax.rsqrt, lax.sqrt, lax.sin, lax.sinh, lax.cos, lax.cosh, lax.exp]
)
def test_a_unary_function(function):
    matches_jax(function, np.abs(noise(2, 3, 19)) * 3)


@pytest.mark.parametrize("method", list(lax.RoundingMethod))
def test_rounding_under_each_rule_for_ties(method):
    x = np.concatenate([np.arange(-4.5, 5, 0.5, dtype=np.float32), noise(20) * 9])
    matches_jax(lambda x: lax.round(x, method), x)


def test_a_chain_of_arithmetic():
    def chain(x, y):
        total = x + y
        return total * x / (y + 7) - total

    matches_jax(chain, noise(64, 64), noise(64, 64, seed=1))


def test_adding_a_constant():
    table = noise(3, 40)
    matches_jax(lambda x: (x + 1, x + table), noise(3, 40, seed=1))


@pytest.mark.parametrize("function", [jnp.maximum, jnp.minimum])
def test_maximum_and_minimum(function):
    x = noise(3, 4, 5)
    x[0, 0, 0] = np.nan
    matches_jax(function, x, noise(3, 4, 5, seed=1))


def test_a_mean_over_two_of_four_axes():
    matches_jax(lambda x: jnp.mean(x, axis=(1, 2)), noise(2, 3, 4, 5))


def test_max_pool_with_same_padding():
    matches_jax(lambda x: nn.max_pool(x, (3, 3), (2, 2), "SAME"), noise(2, 12, 11, 4) - 3)


def test_dot_general():
    def product(x, y):
        return lax.dot_general(x, y, (((1,), (0,)), ((), ())))

    matches_jax(product, noise(1, 512), noise(512, 2) / 8)


def test_a_convolution_whose_weights_are_arguments():
    layer = nn.Conv(64, (7, 7), strides=(2, 2), padding=[(3, 3), (3, 3)])
    variables = {"params": {"kernel": noise(7, 7, 64, 64) / 56, "bias": noise(64)}}
    matches_jax(layer.apply, variables, noise(7, 7, 5, 64))


def test_several_results():
    matches_jax(lambda x, y: (x + y, x - y, (x * y).sum()), noise(3, 4), noise(3, 4, seed=1))


@pytest.mark.parametrize("sign", [1, -1])
def test_cond(sign):
    matches_jax(lambda x: lax.cond(x.sum() > 0, jnp.sin, jnp.square, x), sign * np.abs(noise(5)))


@pytest.mark.parametrize("limit", [0, 100])
def test_while_loop(limit):
    def grow(x, limit):
        return lax.while_loop(
            lambda state: state[1].sum() < limit,
            lambda state: (state[0] + 1, state[1] * 1.5),
            (0, x),
        )

    matches_jax(grow, np.abs(noise(4)), np.float32(limit))


def test_fori_loop():
    def repeat(x, trips):
        return lax.fori_loop(0, trips, lambda i, y: jnp.tanh(y) + x[i], x[0])

    matches_jax(repeat, noise(6, 4), np.int32(5))


@pytest.mark.parametrize("reverse", [False, True])
def test_scan(reverse):
    def step(total, row):
        return total / 2 + row, total * row

    matches_jax(lambda x: lax.scan(step, x[0], x, reverse=reverse), noise(7, 3))
