"""Timing a call that is repeated."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """Seconds per call: `results` has the mean of each repeat, and the rest describe those."""

    mean: float
    median: float
    min: float
    max: float
    std: float
    results: tuple[float, ...]


def measure(run: Callable[[int], None], number: int, repeat: int, least_seconds: float) -> Timing:
    """`run(number)` makes that many calls. A repeat that is too short is done again, with more."""
    results: list[float] = []
    while len(results) < repeat:
        start = time.perf_counter()
        run(number)
        seconds = time.perf_counter() - start
        if seconds >= least_seconds:
            results.append(seconds / number)
        else:
            number = max(2 * number, math.ceil(number * least_seconds / max(seconds, 1e-6)))
    return Timing(
        statistics.fmean(results),
        statistics.median(results),
        min(results),
        max(results),
        statistics.pstdev(results),
        tuple(results),
    )
