"""What inputs full of denormals cost each kind of kernel, beside ordinary inputs."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tvmb
from onnx_graph import Graph
from rounds import Result, Settings, median_ratio
from rows import normal

ROWS, IMAGE = (128, 384), (1, 64, 28, 28)  # which the second-level cache holds
DENORMAL = 1e-39


def attention(g: Graph, x: str) -> Any:
    return g.MatMul(g.Softmax(g.MatMul(x, g.Transpose(x, perm=[0, 1, 3, 2]))), x)


CASES: dict[str, tuple[tuple[int, ...], Callable[[Graph, str], Any]]] = {
    "product": (ROWS, lambda g, x: g.MatMul(x, normal(384, 384))),
    "product of one row": ((1, 384), lambda g, x: g.MatMul(x, normal(384, 384))),
    "convolution": (IMAGE, lambda g, x: g.Conv(x, normal(64, 64, 3, 3))),
    "depthwise convolution": (IMAGE, lambda g, x: g.Conv(x, normal(64, 1, 3, 3), group=64)),
    "attention": ((1, 6, 128, 64), attention),
    "layer norm": (ROWS, lambda g, x: g.LayerNormalization(x, normal(384), normal(384))),
    "softmax": (ROWS, lambda g, x: g.Softmax(x)),
    "average pooling": (IMAGE, lambda g, x: g.AveragePool(x, kernel_shape=[3, 3])),
    "max pooling": (IMAGE, lambda g, x: g.MaxPool(x, kernel_shape=[3, 3])),
    "sum": (ROWS, lambda g, x: g.ReduceSum(x, [1])),
    "sum of squares": (ROWS, lambda g, x: g.ReduceSumSquare(x, [1])),
    "multiply, add and ReLU": (ROWS, lambda g, x: g.Relu(g.Add(g.Mul(x, 0.3), x))),
    "division and root": (ROWS, lambda g, x: g.Sqrt(g.Abs(g.Div(x, 0.3)))),
    "exp and log": (ROWS, lambda g, x: g.Add(g.Exp(x), g.Log(g.Abs(x)))),
    "tanh and erf": (ROWS, lambda g, x: g.Add(g.Tanh(x), g.Erf(x))),
    "x times its sigmoid": (ROWS, lambda g, x: g.Mul(x, g.Sigmoid(x))),
}


def beside_ordinary(title: str, settings: Settings) -> Result:
    shape, build = CASES[title]
    g = Graph()
    g.output(build(g, g.input("x", shape)))
    call = tvmb.VirtualMachine(tvmb.compile(g.model()), threads=settings.threads)["main"]
    both = np.stack([normal(*shape), normal(*shape, scale=DENORMAL)])  # so they are aligned alike
    feeds = {"ordinary": both[0], "denormal": both[1]}
    times: dict[str, list[float]] = {kind: [] for kind in feeds}
    end = time.perf_counter() + settings.rounds * settings.seconds / len(CASES)
    while not times["ordinary"] or time.perf_counter() < end:
        for kind, x in feeds.items():
            start = time.perf_counter()
            call(x)
            times[kind].append(time.perf_counter() - start)
    return {
        "seconds": {kind: statistics.median(each) for kind, each in times.items()},
        "ratio": median_ratio(times["denormal"], times["ordinary"]),
    }


def measure_denormals(settings: Settings, folder: Path) -> Result:
    return {
        "title": "Inputs full of denormals",
        "cases": {title: beside_ordinary(title, settings) for title in CASES},
    }
