"""Times tvmb beside ONNX Runtime, on the same inputs and number of threads.

Each engine has a process of its own. Their outputs are compared first; then they take turns, in
rounds, and the table gives the median round of each. A ratio above 1 means that tvmb is faster.
"""

import argparse
import importlib.metadata
import json
import os
import platform
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

import models
import tvmb
from engines import Engine
from rows import ROWS

TOLERANCE = 1e-4  # of the largest element of each output
STARTUP_ROWS = {"minilm-compile": "MiniLM, compile and save", "minilm-load": "MiniLM, load"}


class MismatchError(Exception):
    """The engines disagree, so their times would mean nothing."""


@dataclass
class Result:
    row: str
    title: str
    rounds: dict[str, list[float]]  # seconds, by engine
    difference: float | None = None

    def summary(self) -> dict[str, Any]:
        medians = {engine: statistics.median(times) for engine, times in self.rounds.items()}
        ratio = medians["onnxruntime"] / medians["tvmb"] if "onnxruntime" in medians else None
        return asdict(self) | {"seconds": medians, "ratio": ratio}


def difference(ours: NDArray[Any], theirs: NDArray[Any]) -> float:
    """The largest difference as a share of the largest element. Raises if it is too large."""
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        raise MismatchError(f"{ours.dtype}{ours.shape} is not {theirs.dtype}{theirs.shape}")
    share = float(np.abs(ours - theirs).max(initial=0) / (np.abs(theirs).max(initial=0) or 1))
    if not share <= (TOLERANCE if ours.dtype.kind == "f" else 0):
        raise MismatchError(f"the outputs differ by {share:.2g} of the largest element")
    return share


def measure_row(name: str, options: argparse.Namespace, folder: Path) -> Result:
    row = ROWS[name]
    model, feeds, compiled = row.model(), row.feeds(), folder / "model.tvmb"
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, folder / "model.onnx")
        model = folder / "model.onnx"
    tvmb.compile(model).save(compiled)
    with Engine("tvmb") as ours, Engine("onnxruntime") as theirs:
        outputs = ours.open(compiled, options.threads, feeds)
        expected = theirs.open(model, options.threads, feeds)
        worst = max(
            difference(*pair)
            for lists in zip(outputs, expected, strict=True)
            for pair in zip(*lists, strict=True)
        )
        rounds: dict[str, list[float]] = {ours.name: [], theirs.name: []}
        for number in range(options.rounds):
            for engine in (theirs, ours) if number % 2 else (ours, theirs):
                rounds[engine.name].append(engine.time_round(options.seconds) / row.steps)
    return Result(name, row.title, rounds, worst)


def duration(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def measure_startup(name: str, options: argparse.Namespace, folder: Path) -> Result:
    """Loading includes making a VM. Both read files that are in the page cache."""
    model, compiled = models.path("minilm"), folder / "model.tvmb"
    actions: dict[str, Callable[[], object]] = {
        "minilm-compile": lambda: tvmb.compile(model).save(compiled),
        "minilm-load": lambda: tvmb.VirtualMachine(tvmb.load(compiled), threads=options.threads),
    }
    actions["minilm-compile"]()
    times = [duration(actions[name]) for _ in range(options.rounds)]
    return Result(name, STARTUP_ROWS[name], {"tvmb": times})


def describe_machine(threads: int) -> dict[str, Any]:
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cpu": cpu[1] if cpu else platform.machine(),
        "threads": threads,
        "tvmb": tvmb.__version__,
        "onnxruntime": importlib.metadata.version("onnxruntime"),
    }


def format_time(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.2f} {unit:2}"
    return f"{seconds / 1e-9:.2f} ns"


def print_line(title: str, ours: str, theirs: str, ratio: str) -> None:
    print(f"{title:44}{ours:>11}{theirs:>14}{ratio:>9}".rstrip(), flush=True)


def print_summary(summary: dict[str, Any]) -> None:
    times = (format_time(summary["seconds"].get(engine)) for engine in ("tvmb", "onnxruntime"))
    ours, theirs = times
    print_line(summary["title"], ours, theirs, f"{summary['ratio']:.2f}x" if theirs else "")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    names = [*ROWS, *STARTUP_ROWS]
    parser = argparse.ArgumentParser(prog="tools/bench/run", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(names)}")
    parser.add_argument("--threads", type=positive, default=min(2, len(os.sched_getaffinity(0))))
    parser.add_argument("--rounds", type=positive, default=7, help="for each engine (7)")
    parser.add_argument("--seconds", type=float, default=0.5, help="the least for a round (0.5)")
    parser.add_argument("--json", action="store_true", help="print every round, as JSON")
    options = parser.parse_args()
    for name in options.rows:
        if name not in names:
            parser.error(f"no row {name}; there are {', '.join(names)}")
    options.rows = options.rows or names
    return options


def main() -> int:
    options = parse_arguments()
    machine = describe_machine(options.threads)
    if not options.json:
        print(", ".join(f"{key} {value}" for key, value in machine.items()))
        print_line("", "tvmb", "ONNX Runtime", "ratio")
    summaries = []
    for name in options.rows:
        measure = measure_row if name in ROWS else measure_startup
        try:
            with tempfile.TemporaryDirectory() as folder:
                summaries.append(measure(name, options, Path(folder)).summary())
        except (MismatchError, tvmb.Error) as error:
            print(f"{name}: {error}", file=sys.stderr)
            continue
        if not options.json:
            print_summary(summaries[-1])
    if options.json:
        print(json.dumps(machine | {"rows": summaries}, indent=2))
    return 0 if len(summaries) == len(options.rows) else 1


if __name__ == "__main__":
    sys.exit(main())
