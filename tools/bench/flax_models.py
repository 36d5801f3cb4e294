"""A transformer encoder and a ResNet in Flax, with seeded random weights."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np


class Encoder(nn.Module):
    """By default of MiniLM's size."""

    layers: int = 6
    width: int = 384
    heads: int = 12
    vocabulary: int = 30522

    @nn.compact
    def __call__(self, ids: jax.Array, mask: jax.Array) -> jax.Array:
        positions = nn.Embed(512, self.width)(jnp.arange(ids.shape[1]))
        x: jax.Array = nn.LayerNorm()(nn.Embed(self.vocabulary, self.width)(ids) + positions)
        visible = nn.make_attention_mask(mask > 0, mask > 0)
        for _ in range(self.layers):
            x = nn.LayerNorm()(x + nn.MultiHeadDotProductAttention(self.heads)(x, mask=visible))
            hidden = nn.gelu(nn.Dense(4 * self.width)(x))
            x = nn.LayerNorm()(x + nn.Dense(self.width)(hidden))
        return x


def _normed_convolution(x: jax.Array, features: int, size: int, stride: int = 1) -> jax.Array:
    x = nn.Conv(features, (size, size), stride, use_bias=False)(x)
    normed: jax.Array = nn.BatchNorm(use_running_average=True)(x)
    return normed


class ResNet(nn.Module):
    """By default ResNet-50."""

    stages: Sequence[int] = (3, 4, 6, 3)
    width: int = 64
    classes: int = 1000

    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        x = nn.relu(_normed_convolution(image, self.width, 7, 2))
        x = nn.max_pool(x, (3, 3), (2, 2), "SAME")
        for stage, blocks in enumerate(self.stages):
            for block in range(blocks):
                features, stride = self.width << stage, 2 if stage and not block else 1
                y = nn.relu(_normed_convolution(x, features, 1))
                y = nn.relu(_normed_convolution(y, features, 3, stride))
                y = _normed_convolution(y, 4 * features, 1)
                x = nn.relu(y + (x if block else _normed_convolution(x, 4 * features, 1, stride)))
        return nn.Dense(self.classes)(x.mean((1, 2)))


def _random_leaf(generator: np.random.Generator, path: Any, leaf: Any) -> Any:
    if path[-1].key in ("scale", "var"):
        return generator.uniform(0.5, 1.5, leaf.shape).astype(np.float32)
    splits_heads = leaf.ndim == 3 and path[-2].key != "out"
    terms = leaf.shape[0] if splits_heads else math.prod(leaf.shape[:-1])
    spread = terms**-0.5 if path[-1].key == "kernel" else 0.1
    return generator.standard_normal(leaf.shape, np.float32) * np.float32(spread)


def random_variables(model: nn.Module, *inputs: object) -> Any:
    """No bias is 0 and no scale is 1, as they start in Flax, so none can be optimised away."""
    shapes = jax.eval_shape(lambda *given: model.init(jax.random.key(0), *given), *inputs)
    return jax.tree.map_with_path(partial(_random_leaf, np.random.default_rng(0)), shapes)


def export(
    model: nn.Module, variables: Any, inputs: dict[str, Any], axes: str
) -> jax.export.Exported:
    """The inputs go by the names that the model gives them, and share the symbolic shape `axes`."""
    shapes = jax.export.symbolic_args_specs(inputs, axes)
    return jax.export.export(jax.jit(model.apply))(variables, **shapes)
