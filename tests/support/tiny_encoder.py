"""A sentence encoder that is one table. Its elements are small integers, so its sums are exact."""

import numpy as np

import tvmb
from support.json_graphs import graph, node, tensor

TABLE = np.random.default_rng(0).integers(-99, 99, (8192, 32)).astype(np.float32)
NEUTRAL = 7
TABLE[NEUTRAL] = 0


def encoder():
    """From `ids` to `words` and their `total`. Only the id NEUTRAL adds nothing to that."""
    inputs = [tensor("ids", "i64", ("batch", "length")), tensor("table", shape=TABLE.shape)]
    nodes = [
        node("take", ["table", "ids"], "words", axis=0),
        node("reduce", ["words"], "sums", kind="sum", axes=[1]),
        node("reshape", ["sums"], "total", shape=["batch", TABLE.shape[1]]),
    ]
    module = tvmb.from_json(graph(inputs, nodes, ["words", "total"]))
    return tvmb.compile(module.bind(table=TABLE))


def batch_size(outputs):
    """How many examples were in the invoke that these outputs are a part of."""
    return len(next(iter(outputs.values())).base)
