"""Times reading and compiling graphs of 10,000 and 100,000 nodes, to show that the time is linear.

The larger must take under 5 s, and at most 13 times as long as the smaller.
"""

import argparse
import json
import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import tvmb
from onnx_graph import Graph

MOST_SECONDS = 5
MOST_GROWTH = 13
WIDTH = 8

# Each function below adds a few nodes. It gets the input, the last result and a serial number.
Piece = Callable[[Graph, str, str, int], str]


def weights(number: int, *shape: int) -> Any:
    """No two are equal, so no work is merged away."""
    return np.full(shape, number, np.float32) + np.arange(shape[-1], dtype=np.float32)


def chain(g: Graph, x: str, last: str, number: int) -> Any:
    return g.Tanh(g.Add(g.Mul(last, last), float(number)))


def fan_out(g: Graph, x: str, last: str, number: int) -> Any:
    g.output(g.Mul(x, number + 2.0))
    return last


def long_lives(g: Graph, x: str, last: str, number: int) -> Any:
    """Values that all stay alive until one concatenation at the end."""
    return g.CumSum(g.Mul(x, number + 2.0), 1)


def products(g: Graph, x: str, last: str, number: int) -> Any:
    product = g.MatMul(x, weights(number, WIDTH, WIDTH))
    return g.Add(last, g.Relu(g.Add(product, weights(number, WIDTH))))


def layers(g: Graph, x: str, last: str, number: int) -> Any:
    q, k, v = (g.MatMul(last, weights(3 * number + i, WIDTH, WIDTH)) for i in range(3))
    mixed = g.MatMul(g.Softmax(g.MatMul(q, g.Transpose(k))), v)
    return g.LayerNormalization(g.Add(last, mixed), weights(number, WIDTH))


def views(g: Graph, x: str, last: str, number: int) -> Any:
    halves = g.Transpose(g.Reshape(last, [0, 2, WIDTH // 2]), perm=[0, 2, 1])
    return g.Tanh(g.Reshape(halves, g.Shape(last)))


def branches(g: Graph, x: str, last: str, number: int) -> Any:
    positive = g.Greater(g.ReduceMax(last), 0.0)
    return g.choose(positive, lambda inner: inner.Sin(last), lambda inner: inner.Add(last, x))


def loops(g: Graph, x: str, last: str, number: int) -> Any:
    body, _ = g.loop_body()
    carried = body.input(g.fresh_name("carried"), ["n", WIDTH])
    body.output(body.Add(carried, body.Mul(x, number + 2.0)))
    return g.Loop(3, True, last, body=body.proto())


def symbols(g: Graph, x: str, last: str, number: int) -> Any:
    """Each piece has a size that only running can tell."""
    return g.Compress(last, g.Greater(g.ReduceMax(last, [1], keepdims=0), float(number)), axis=0)


def inputs(g: Graph, x: str, last: str, number: int) -> Any:
    return g.Add(last, g.input(f"input_{number}", ["n", WIDTH]))


def kept(g: Graph, x: str, last: str, number: int) -> Any:
    """Branches whose results all stay alive across the later ones."""
    result = branches(g, x, last, number)
    g.output(result)
    return result


KINDS: dict[str, Piece] = {
    piece.__name__: piece
    for pieces in (
        (chain, fan_out, long_lives, products, layers, views),
        (branches, loops, symbols, inputs, kept),
    )
    for piece in pieces
}


def make_model(piece: Piece, nodes: int) -> bytes:
    """Nodes in branches and loops count; weights do not."""
    g = Graph()
    results = [g.input("x", ["n", WIDTH])]
    results.append(piece(g, "x", "x", 0))
    inner = sum(len(attribute.g.node) for node in g.nodes for attribute in node.attribute)
    for number in range(1, nodes // (len(g.nodes) + inner)):
        results.append(piece(g, "x", results[-1], number))
    g.output(g.Concat(*results, axis=0) if piece is long_lives else g.Neg(results[-1]))
    model: bytes = g.model().SerializeToString()
    return model


def compile_once(model: bytes) -> tuple[float, float]:
    """The CPU seconds of reading, and of compiling."""
    start = time.process_time()
    module = tvmb.from_onnx(model)
    read = time.process_time()
    tvmb.compile(module)
    return read - start, time.process_time() - read


def median_times(models: list[bytes], rounds: int) -> list[tuple[float, float]]:
    """The models take turns. Each time has a new process, so no cache or warm heap serves it."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as processes:
        times = list(processes.map(compile_once, models * rounds))
    return [sorted(times[at :: len(models)], key=sum)[rounds // 2] for at in range(len(models))]


def measure(kind: str, nodes: int, rounds: int) -> dict[str, Any]:
    small, large = median_times([make_model(KINDS[kind], n) for n in (nodes // 10, nodes)], rounds)
    growth = sum(large) / sum(small)
    row = {"kind": kind, "small": sum(small), "large": sum(large), "reading": large[0]}
    return row | {"growth": growth, "passes": sum(large) < MOST_SECONDS and growth <= MOST_GROWTH}


def table_line(row: dict[str, Any]) -> str:
    line = "{kind:11}{small:7.3f} s{large:7.3f} s{reading:7.3f} s{growth:8.1f}".format(**row)
    return line if row["passes"] else f"{line}  too slow"


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/bench/run compile-time", description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"any of {', '.join(KINDS)}")
    parser.add_argument("--nodes", type=int, default=100_000, help="of the larger graph")
    parser.add_argument("--rounds", type=int, default=5, help="of which the median counts")
    parser.add_argument("--json", action="store_true", help="print a JSON object for each row")
    arguments = parser.parse_args()
    if unknown := set(arguments.kinds) - set(KINDS):
        parser.error(f"there is no kind {min(unknown)}; the kinds are {', '.join(KINDS)}")
    if arguments.nodes < 100 or arguments.rounds < 1:
        parser.error("it takes at least 100 nodes and one round")

    if not arguments.json:
        sizes = f"{arguments.nodes // 10:>9,}{arguments.nodes:>9,}"
        print(f"{'kind':11}{sizes}{'reading':>9}{'growth':>8}")
    rows = []
    for kind in arguments.kinds or KINDS:
        rows.append(measure(kind, arguments.nodes, arguments.rounds))
        print(json.dumps(rows[-1]) if arguments.json else table_line(rows[-1]), flush=True)
    return 0 if all(row["passes"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
