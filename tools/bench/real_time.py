"""The latency of each chunk of a stream of sound through the voice-activity model.

Both engines run on one thread, into buffers that were bound beforehand. Only the call is timed.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import models
import tvmb
from agreement import worst_difference
from engines import Engine, Feed, onnxruntime_session
from rounds import Result, Settings, take_turns
from rows import COMPILED, normal

CHUNKS = 5000  # in a round, so that seven rounds have 35 calls above p99.9
SAMPLES = 576  # 32 ms at 16 kHz, and 4 ms of context


@dataclass(frozen=True)
class Streamed:
    latencies: list[float]
    outputs: list[NDArray[Any]]  # the speech of every chunk, and the last state


def bind_tvmb(model: Path, inputs: Feed, outputs: Feed) -> Callable[[], None]:
    vm = tvmb.VirtualMachine(tvmb.load(model), threads=1)
    vm.set_input("main", **inputs)
    vm.set_output("main", **outputs)
    vm.prepare("main")
    return partial(vm.invoke, "main")


def bind_onnxruntime(model: Path, inputs: Feed, outputs: Feed) -> Callable[[], None]:
    session = onnxruntime_session(model, 1)
    bound = session.io_binding()
    for bind, arrays in [(bound.bind_input, inputs), (bound.bind_output, outputs)]:
        for name, array in arrays.items():
            bind(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    call = partial(session.run_with_iobinding, bound)
    call()  # its way to prepare
    return call


def stream(model: Path) -> Streamed:
    """Runs in an engine's process."""
    audio, speech = np.zeros((1, SAMPLES), np.float32), np.zeros((1, 1), np.float32)
    state, next_state = np.zeros((2, 2, 1, 128), np.float32)
    inputs: Feed = {"audio": audio, "state": state, "sr": np.array(16000)}
    bind = bind_tvmb if model.suffix == ".tvmb" else bind_onnxruntime
    call = bind(model, inputs, {"speech": speech, "next_state": next_state})
    latencies, heard = [0.0] * CHUNKS, np.zeros(CHUNKS, np.float32)
    for number, chunk in enumerate(normal(CHUNKS, SAMPLES)):
        audio[0] = chunk
        start = time.perf_counter()
        call()
        latencies[number] = time.perf_counter() - start
        heard[number], state[:] = speech.item(), next_state
    return Streamed(latencies, [heard, state])


def _take_round(engine: Engine, model: Path) -> Streamed:
    return engine.submit(stream, model).result()


def summarise(rounds: list[Streamed]) -> Result:
    p50, p999 = np.percentile([each.latencies for each in rounds], [50, 99.9]).tolist()
    return {"p50": p50, "p99.9": p999}


def measure_real_time(settings: Settings, folder: Path) -> Result:
    files = {"tvmb": folder / COMPILED, "onnxruntime": models.path("vad")}
    tvmb.compile(files["onnxruntime"]).save(files["tvmb"])
    with ExitStack() as stack:
        turns: dict[str, Callable[[], Streamed]] = {
            key: partial(_take_round, stack.enter_context(Engine()), file)
            for key, file in files.items()
        }
        taken = take_turns(turns, settings.rounds)
    ours, theirs = ([each.outputs for each in rounds] for rounds in taken.values())
    worst_difference(ours, theirs)
    return {
        "title": "Voice activity, a chunk of 32 ms on one thread",
        "engines": {key: summarise(rounds) for key, rounds in taken.items()},
    }
