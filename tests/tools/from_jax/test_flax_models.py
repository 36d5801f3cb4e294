"""Flax's encoders and ResNets match JAX, and get the fused kernels."""

from collections import Counter
from functools import partial

import flax.linen as nn
import jax
import numpy as np
import pytest
from jax_check import assert_same_tree, jitted, noise

import tvmb
from flax_models import Encoder, ResNet, export, random_variables
from support.running import kernel_calls


def compiled(model, feeds, axes, tolerance=1e-5):
    """The kernel calls with the variables bound, and with them passed. Both are checked."""
    variables = random_variables(model, *feeds[0].values())
    exported = export(model, variables, feeds[0], axes)
    bound = tvmb.compile(tvmb.from_stablehlo(exported, bind={"variables": variables}))
    passed = tvmb.compile(exported)
    for feed in feeds:
        expected = jitted(model.apply)(variables, **feed)
        assert_same_tree(tvmb.VirtualMachine(bound)["main"](**feed), expected, tolerance)
        assert_same_tree(
            tvmb.VirtualMachine(passed)["main"](variables, **feed), expected, tolerance
        )
    return kernel_calls(bound), kernel_calls(passed)


def padding(*lengths):
    return (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int32)


def sentences(*lengths):
    mask = padding(*lengths)
    return {
        "ids": np.random.default_rng(lengths).integers(0, 50, mask.shape, np.int32),
        "mask": mask,
    }


LAYER = ["attention", "matmul", "norm", "matmul", "matmul", "norm"]


def test_an_encoder_layer_is_seven_kernels_at_any_batch_and_length():
    model = Encoder(layers=2, width=32, heads=4, vocabulary=50)
    bound, passed = compiled(model, [sentences(9, 4, 0), sentences(1)], "batch, length")
    assert bound[-7:] == ["matmul", *LAYER]
    assert passed[-9:] == ["matmul"] * 3 + LAYER
    assert Counter(bound)["matmul"] == 8


@pytest.mark.parametrize("lengths", [(1,), (5,), (4, 4, 2, 1)])
def test_an_encoder_of_fixed_shape_gets_the_same_kernels(lengths):
    model, feed = Encoder(layers=2, width=16, heads=4, vocabulary=50), sentences(*lengths)
    variables = random_variables(model, *feed.values())
    executable = tvmb.compile(jax.jit(lambda **feed: model.apply(variables, **feed)).lower(**feed))
    assert kernel_calls(executable)[-7:] == ["matmul", *LAYER]
    expected = jitted(model.apply)(variables, **feed)
    assert_same_tree(tvmb.VirtualMachine(executable)["main"](**feed), expected)


class Decoder(nn.Module):
    groups: int

    @nn.compact
    def __call__(self, x, mask):
        for _ in range(2):
            normed = nn.RMSNorm()(x)
            q, k, v = (nn.DenseGeneral((heads, 8))(normed) for heads in (4, *[self.groups] * 2))
            y = jax.nn.dot_product_attention(q, k, v, mask=mask[:, None, None], is_causal=True)
            x = x + nn.DenseGeneral(16, axis=(-2, -1))(y)
            x = x + nn.Dense(16)(nn.gelu(nn.Dense(24)(nn.RMSNorm()(x)), approximate=False))
        return x


@pytest.mark.parametrize("groups", [4, 2, 1])
def test_dot_product_attention_is_one_kernel_with_grouped_heads_too(groups):
    feeds = [{"x": noise(3, 7, 16), "mask": padding(7, 3, 1) > 0}]
    bound, _ = compiled(Decoder(groups), feeds, "batch, length, ...")
    assert bound[-7:] == ["norm", "matmul", *LAYER[:-1]]


def test_dot_product_attention_is_one_kernel_without_a_mask():
    q, k, v = (noise(2, 5, 4, 8, seed=seed) for seed in range(3))
    attend = jitted(lambda q, k, v: jax.nn.dot_product_attention(q, k, v))
    executable = tvmb.compile(attend.lower(q, k, v))
    assert kernel_calls(executable) == ["attention"]
    assert_same_tree(tvmb.VirtualMachine(executable)["main"](q, k, v), attend(q, k, v))


def test_an_erfc_with_one_coefficient_changed_makes_no_gelu():
    text = jax.export.export(jax.jit(partial(nn.gelu, approximate=False)))(noise(9)).mlir_module()
    assert "gelu(" in str(tvmb.from_stablehlo(text).optimize())
    assert "gelu(" not in str(tvmb.from_stablehlo(text.replace("0.368742466", "0.3687")).optimize())


def test_a_resnet_is_a_kernel_for_each_convolution():
    model = ResNet(stages=(2, 1), width=16, classes=10)
    feeds = [{"image": noise(2, 32, 32, 3)}]
    bound, passed = compiled(model, feeds, "batch, ...", tolerance=1e-4)
    kinds = Counter(call.removesuffix("_winograd") for call in bound)
    assert kinds == {"conv": 12, "pool": 1, "reduce": 1, "matmul": 1}
    # What is left are the factors of the batch norms, which are as long as the channels.
    assert Counter(passed) == kinds + Counter(map=12)
