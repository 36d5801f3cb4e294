"""Times tvmb beside other engines, on the same inputs and number of threads.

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
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import models
import tvmb
from engines import Engine, Opened
from rows import ROWS

TOLERANCE = 1e-4  # of the largest element of each output
OTHER_PACKAGES = ("onnxruntime", "torch", "jax")
STARTUP_ROWS = {"minilm-compile": "MiniLM, compile and save", "minilm-load": "MiniLM, load"}


class MismatchError(Exception):
    """The engines disagree, so their times would mean nothing."""


@dataclass
class Result:
    row: str
    title: str
    rounds: dict[str, list[float]]  # seconds, by engine
    difference: float | None = None
    first_calls: dict[str, dict[str, float]] = field(default_factory=dict)  # by engine

    def summary(self) -> dict[str, Any]:
        """The ratio is to the fastest of the other engines."""
        medians = {engine: statistics.median(times) for engine, times in self.rounds.items()}
        others = [seconds for engine, seconds in medians.items() if engine != "tvmb"]
        ratio = min(others) / medians["tvmb"] if others else None
        return asdict(self) | {"seconds": medians, "ratio": ratio}


def difference(ours: NDArray[Any], theirs: NDArray[Any]) -> float:
    """The largest difference as a share of the largest element. Raises if it is too large."""
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        raise MismatchError(f"{ours.dtype}{ours.shape} is not {theirs.dtype}{theirs.shape}")
    share = float(np.abs(ours - theirs).max(initial=0) / (np.abs(theirs).max(initial=0) or 1))
    if not share <= (TOLERANCE if ours.dtype.kind == "f" else 0):
        raise MismatchError(f"the outputs differ by {share:.2g} of the largest element")
    return share


def worst_difference(opened: dict[str, Opened]) -> float:
    return max(
        difference(*pair)
        for other in opened.keys() - {"tvmb"}
        for lists in zip(opened["tvmb"].outputs, opened[other].outputs, strict=True)
        for pair in zip(*lists, strict=True)
    )


def measure_row(name: str, options: argparse.Namespace, folder: Path) -> Result:
    row = ROWS[name]
    openers, feeds = row.engines(folder), row.feeds()
    with ExitStack() as stack:
        engines = {key: stack.enter_context(Engine()) for key in openers}
        opened = {key: engines[key].open(openers[key], options.threads, feeds) for key in engines}
        worst = worst_difference(opened)
        rounds: dict[str, list[float]] = {key: [] for key in engines}
        for number in range(options.rounds):
            for key in reversed(engines) if number % 2 else engines:
                rounds[key].append(engines[key].time_round(options.seconds) / row.steps)
    first_calls = {key: each.first_call for key, each in opened.items() if each.first_call}
    return Result(name, row.title, rounds, worst, first_calls)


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
        **{package: importlib.metadata.version(package) for package in OTHER_PACKAGES},
    }


def format_time(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.2f} {unit:2}"
    return f"{seconds / 1e-9:.2f} ns"


def print_times(title: str, seconds: dict[str, float]) -> None:
    """A line for each other engine."""
    ours = seconds["tvmb"]
    others = [
        f"  {engine:12}{format_time(theirs):>11}{theirs / ours:8.2f}x"
        for engine, theirs in seconds.items()
        if engine != "tvmb"
    ]
    lines = f"\n{'':55}".join(others)
    print(f"{title:44}{format_time(ours):>11}{lines}".rstrip(), flush=True)


def print_summary(summary: dict[str, Any]) -> None:
    print_times(summary["title"], summary["seconds"])
    if first_calls := summary["first_calls"].items():
        for title, part in (("  first call", "seconds"), ("  the engine's share", "own_share")):
            print_times(title, {engine: parts[part] for engine, parts in first_calls})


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
        print(f"{'tvmb':>55}  {'beside':23}{'ratio':>9}")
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
