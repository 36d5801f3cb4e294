"""Tensors of over 2^31 elements, which run under --large. The inputs are zeros that were never
written, and so take no memory, with a mark beyond what 32 bits can index."""

import json

import numpy as np
import pytest

from support.running import machine, run

pytestmark = pytest.mark.large

WIDTH = 1 << 16
ROWS = (1 << 15) + 1
COUNT = ROWS * WIDTH
PLACE = COUNT - 3


def marked(*shape, dtype=np.uint8):
    x = np.zeros(shape, dtype)
    x.reshape(-1)[PLACE] = 7
    return x


def apply(op, *inputs, outputs=("y",), **attributes):
    names = [f"x{i}" for i in range(len(inputs))]
    declared = [
        {"name": name, "dtype": f"{x.dtype.kind}{8 * x.itemsize}", "shape": [None] * x.ndim}
        for name, x in zip(names, inputs, strict=True)
    ]
    node = {"op": op, "inputs": names, "outputs": outputs, **attributes}
    graph = {"tvmb": 1, "functions": [{"inputs": declared, "nodes": [node], "outputs": outputs}]}
    return run(machine(json.dumps(graph).encode()), *inputs)[-1]


def assert_marked(y, shape, place, value=7):
    assert y.shape == shape
    assert y[np.unravel_index(place, shape)] == value
    assert np.count_nonzero(y) == 1


def test_elementwise():
    assert_marked(apply("add", marked(COUNT), marked(COUNT)), (COUNT,), PLACE, 14)


def test_reduce():
    assert apply("reduce", marked(COUNT, dtype=np.float32), kind="sum", axes=[0]) == 7
    sums = apply("reduce", marked(ROWS, WIDTH, dtype=np.float32), kind="max", axes=[0])
    assert_marked(sums, (1, WIDTH), WIDTH - 3)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_arg_reduce(dtype):
    assert apply("arg_reduce", marked(COUNT, dtype=dtype), axis=0) == PLACE


def test_gather():
    assert apply("take", marked(COUNT), np.array([PLACE, 5]), axis=0).tolist() == [7, 0]
    row = apply("take", marked(ROWS, WIDTH), np.array([ROWS - 1], np.int32), axis=0)
    assert_marked(row, (1, WIDTH), WIDTH - 3)


def test_scatter():
    x, value = np.zeros(COUNT, np.uint8), np.array([7], np.uint8)
    assert_marked(apply("put_along", x, np.array([PLACE]), value, axis=0), (COUNT,), PLACE)


def test_transpose():
    y = apply("transpose", marked(ROWS, 2, WIDTH // 2), order=[1, 0, 2])
    assert_marked(y, (2, ROWS, WIDTH // 2), PLACE)


def test_concat():
    y = apply("concat", np.zeros(5, np.uint8), marked(COUNT), axis=0)
    assert_marked(y, (COUNT + 5,), PLACE + 5)


def test_matmul():
    y = apply("matmul", marked(ROWS, WIDTH, dtype=np.float32), np.ones((WIDTH, 1), np.float32))
    assert_marked(y, (ROWS, 1), ROWS - 1)
