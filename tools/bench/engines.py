"""Each engine in a process of its own, which imports no other and works only when asked."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]
# Takes NumPy arrays by name and returns NumPy arrays, so that both engines do the same job.
Call = Callable[[Feed], list[NDArray[Any]]]


def open_tvmb(model: Path, threads: int) -> Call:
    import tvmb

    executable = tvmb.load(model)
    main = tvmb.VirtualMachine(executable, threads=threads)["main"]
    if len(executable.functions["main"].outputs) == 1:
        return lambda feed: [main(**feed).numpy()]
    return lambda feed: [output.numpy() for output in main(**feed)]


def open_onnxruntime(model: Path, threads: int) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feed: session.run(names, feed)


OPENERS = {"tvmb": open_tvmb, "onnxruntime": open_onnxruntime}

# ---- In the engine's process ----

_call: Call
_feeds: list[Feed]


def _open(engine: str, model: Path, threads: int, feeds: list[Feed]) -> list[list[NDArray[Any]]]:
    global _call, _feeds
    _call, _feeds = OPENERS[engine](model, threads), feeds
    return [[np.array(output) for output in _call(feed)] for feed in feeds]


def _wait_until_idle() -> None:
    """Both engines' workers spin for a while after a call, which would slow the other's round."""
    for _ in range(250):
        used = time.process_time()
        time.sleep(0.02)
        if time.process_time() - used < 0.001:
            return
    raise RuntimeError("the engine's threads still spin five seconds after its last call")


def _time_round(seconds: float) -> float:
    call, feeds, clock = _call, _feeds, time.perf_counter
    call(feeds[-1])  # wakes the workers and refills the caches
    passes: list[float] = []
    deadline = clock() + seconds
    while not passes or clock() < deadline:
        start = clock()
        for feed in feeds:
            call(feed)
        passes.append(clock() - start)
    _wait_until_idle()
    return statistics.median(passes) / len(feeds)


# ---- In the benchmark's process ----


class Engine(ProcessPoolExecutor):
    def __init__(self, name: str) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))
        self.name = name

    def open(self, model: Path, threads: int, feeds: list[Feed]) -> list[list[NDArray[Any]]]:
        """Loads the model, and returns its outputs for each feed."""
        outputs = self.submit(_open, self.name, model, threads, feeds).result()
        self.submit(_wait_until_idle).result()
        return outputs

    def time_round(self, seconds: float) -> float:
        """Seconds a call, in the median of as many passes over the feeds as fit in `seconds`."""
        return self.submit(_time_round, seconds).result()
