"""Each engine in a process of its own, which works only when asked."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable
from unittest import mock

import numpy as np
from numpy.typing import NDArray

import tvmb

Feed = dict[str, NDArray[Any]]
# Takes NumPy arrays by name and returns NumPy arrays, so that all engines do the same job.
Call = Callable[[Feed], list[NDArray[Any]]]
# Given a number of threads, loads a model. It is pickled, and runs in the engine's process.
Opener = Callable[[int], Call]

LONG_CALL = 0.25  # seconds; a cold start is lost in a call this long


@runtime_checkable
class CompilingCall(Protocol):
    """A Call that compiles the first time."""

    def own_share(self, first_call: float) -> float:
        """The seconds of that call that went to the engine, and not to the framework round it."""


@dataclass(frozen=True)
class Opened:
    outputs: list[list[NDArray[Any]]]  # for each feed
    first_call: dict[str, float] | None  # of a CompilingCall: "seconds" and "own_share"


def open_tvmb(model: Path, threads: int) -> Call:
    return call_tvmb(tvmb.load(model), threads)


def call_tvmb(executable: tvmb.Executable, threads: int) -> Call:
    main = tvmb.VirtualMachine(executable, threads=threads)["main"]
    if len(executable.functions["main"].outputs) == 1:
        return lambda feed: [main(**feed).numpy()]
    return lambda feed: [output.numpy() for output in main(**feed)]


def onnxruntime_session(model: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def open_onnxruntime(model: Path, threads: int) -> Call:
    session = onnxruntime_session(model, threads)
    names = [output.name for output in session.get_outputs()]
    return lambda feed: session.run(names, feed)


def open_openvino(model: Path, shapes: dict[str, list[int | str]] | None, threads: int) -> Call:
    """Given shapes, it compiles for those alone. It copies neither inputs nor outputs."""
    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    if shapes:
        graph.reshape(shapes)
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # or it leaves idle a virtual core that the others use
    }
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return lambda feed: list(request.infer(feed, share_inputs=True, share_outputs=True).values())


# ---- In the engine's process ----

_call: Call
_feeds: list[Feed]
_last_round: float  # seconds a call


def _open(opener: Opener, threads: int, feeds: list[Feed]) -> Opened:
    global _call, _feeds, _last_round
    _call, _feeds = opener(threads), feeds
    first_call = None
    if isinstance(_call, CompilingCall):
        start = time.perf_counter()
        _call(feeds[0])
        seconds = time.perf_counter() - start
        first_call = {"seconds": seconds, "own_share": _call.own_share(seconds)}
    start = time.perf_counter()
    outputs = [[np.array(output) for output in _call(feed)] for feed in feeds]
    _last_round = (time.perf_counter() - start) / len(feeds)
    return Opened(outputs, first_call)


def wait_until_idle() -> None:
    """An engine's workers spin for a while after a call, which would slow the next one's round."""
    for _ in range(250):
        used = time.process_time()
        time.sleep(0.02)
        if time.process_time() - used < 0.001:
            return
    raise RuntimeError("the engine's threads still spin five seconds after its last call")


def _time_round(seconds: float) -> float:
    global _last_round
    call, feeds, clock = _call, _feeds, time.perf_counter
    if _last_round < LONG_CALL:
        call(feeds[-1])  # wakes the workers and refills the caches
    passes: list[float] = []
    deadline = clock() + seconds
    while not passes or clock() < deadline:
        start = clock()
        for feed in feeds:
            call(feed)
        passes.append(clock() - start)
    wait_until_idle()
    _last_round = statistics.median(passes) / len(feeds)
    return _last_round


# ---- In the benchmark's process ----


class Engine(ProcessPoolExecutor):
    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))
        with mock.patch.dict(os.environ, environment or {}):
            self.submit(os.getpid).result()  # starts the process

    def open(self, opener: Opener, threads: int, feeds: list[Feed]) -> Opened:
        opened = self.submit(_open, opener, threads, feeds).result()
        self.submit(wait_until_idle).result()
        return opened

    def time_round(self, seconds: float) -> float:
        """Seconds a call, in the median of as many passes over the feeds as fit in `seconds`."""
        return self.submit(_time_round, seconds).result()
