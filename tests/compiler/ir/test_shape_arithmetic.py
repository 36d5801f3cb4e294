"""Arithmetic on shapes, which the builder turns into formulas, against the same on tensors."""

import numpy as np
import pytest

import tvmb
from support.json_graphs import machine, node, tensor
from support.onnx_text import Model, noise


@pytest.mark.parametrize(
    ("dtype", "code", "multiplier"), [("int64", 7, 6364136223846793005), ("int32", 6, 1103515245)]
)
def test_a_hash_of_a_size_wraps(dtype, code, multiplier):
    model = Model(f"""(float[n] x) => ({dtype}[1] bucket, bool[1] negative)
        <{dtype} multiplier = {{{multiplier}}}, {dtype} five = {{5}}, {dtype} zero = {{0}}> {{
        shape = Shape(x)  size = Cast<to = {code}>(shape)  hash = Mul(size, multiplier)
        bucket = Mod(hash, five)  negative = Less(hash, zero) }}""")
    for size in (1, 2, 7):
        hashed = np.array([size], dtype) * multiplier
        model.gives([noise(size)], hashed % 5, hashed < 0)


def test_a_long_chain_may_broadcast_many_unrelated_sizes():
    inputs = ", ".join(f"float[n{i}] x{i}" for i in range(20))
    chain = " ".join(f"v{i + 1} = Add(v{i}, x{i % 20})" for i in range(2100))
    model = Model(f"(float[n] v0, {inputs}) => (float[?] v2100) {{ {chain} }}")
    ones = [np.ones(3 if i == 11 else 1, np.float32) for i in range(21)]
    model.gives(ones, np.full(3, 2101, np.float32))


TABLE = node("constant", [], "table", dtype="i64", value=[1, 2, 3])


@pytest.mark.parametrize(
    ("start", "size", "step"),
    [(0, 5, 2**62), (0, 2, 2**63 - 1), (2**63 - 1, 1, 1), (-1, 3, -(2**62))],
)
def test_a_slice_whose_end_overflows_is_refused(start, size, step):
    cut = node("slice", ["table"], "y", starts=[start], sizes=[size], steps=[step])
    with pytest.raises(tvmb.Error, match="outside its axis"):
        machine([], [TABLE, cut], ["y"])


def test_an_element_outside_a_constant_is_not_read_while_compiling():
    nodes = [
        TABLE,
        node("slice", ["table"], "cut", starts=[2**40], sizes=[2], steps=["n - m"]),
        node("negate", ["cut"], "y"),
    ]
    main = machine([tensor("x", shape=["n", "m"])], nodes, ["y"])["main"]
    with pytest.raises(tvmb.Error, match="outside its axis"):
        main(noise(2, 1))
