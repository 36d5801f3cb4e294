"""Which kernels flush denormals, and that the others, and the caller, still see them."""

import numpy as np
import pytest

import tvmb
from onnx_graph import Graph

TINY = np.float32(1e-39)
ONES = np.ones(64, np.float32)


def run(build, x):
    g = Graph()
    g.output(build(g, g.input("x", x.shape)))
    y = tvmb.VirtualMachine(tvmb.compile(g.model()), threads=2)["main"](x).numpy()
    assert TINY * np.float32(2) > TINY  # this thread's mode is as it was
    return y


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda g, x: g.Mul(x, 2.0**100), TINY * np.float32(2.0**100)),
        (lambda g, x: g.Tanh(x), TINY),
        (lambda g, x: g.ReduceSum(x, [3]), TINY * 64),
        (lambda g, x: g.MaxPool(x, kernel_shape=[2, 2]), TINY),
        (lambda g, x: g.Softmax(x), 1 / 64),
        (lambda g, x: g.AveragePool(x, kernel_shape=[2, 2]), 0),
        (lambda g, x: g.MatMul(x, np.eye(64, dtype=np.float32)), 0),
    ],
)
def test_only_the_stated_kernels_flush(build, expected):
    assert np.unique(run(build, np.full((1, 16, 64, 64), TINY))).tolist() == [expected]


def test_a_norm_without_an_epsilon_keeps_denormal_squares():
    signs = np.tile(np.float32([1, -1]), (4, 32))
    y = run(lambda g, x: g.LayerNormalization(x, ONES, epsilon=0.0), signs * np.float32(2.0**-66))
    np.testing.assert_array_equal(y, signs)
