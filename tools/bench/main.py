"""Times tvmb beside other engines, and says which of the project's targets it meets.

With no name, it measures everything. `report FILE` prints a saved report again, or draws it.
"""

import argparse
import json
import math
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import decoding
import denormals
import machine
import overhead
import peak
import peers
import real_time
import report
import serving
import shapes
import startup
import tables
import tvmb
from agreement import MismatchError
from compare import measure_row
from rounds import Result, Settings
from rows import HELD_OUT, OTHERS, QUANTISED, ROWS, SUITE
from workload import Workload

# Each is given a folder for its files.
MEASUREMENTS: dict[str, Callable[[Settings, Path], Result]] = {
    **{name: partial(measure_row, name) for name in ROWS},
    **{name: partial(decoding.measure_decoding, name) for name in decoding.MODELS},
    "products": partial(peak.measure_products, ""),
    "products-avx2": partial(peak.measure_products, "avx2"),
    "scaling": peak.measure_scaling,
    "fixed-shapes": shapes.measure_fixed,
    "new-shapes": shapes.measure_new_shapes,
    "denormals": denormals.measure_denormals,
    "linear-c": overhead.measure_linear_from_c,
    "first-result": startup.measure_first_result,
    "library": startup.measure_library,
    "serving": serving.measure_serving,
    "real-time": real_time.measure_real_time,
    "minilm-compile": startup.measure_compile,
    "minilm-load": startup.measure_load,
}
GROUPS = {
    "suite": list(SUITE),
    "held-out": list(HELD_OUT),
    "quantised": list(QUANTISED),
    "decoding": list(decoding.MODELS),
    "peak": ["products", "products-avx2", "scaling", "denormals"],
    "shapes": ["fixed-shapes", "new-shapes"],
    "embedding": ["linear", "linear-c", "first-result", "library", "serving", "real-time"],
    "others": [*(name for name in OTHERS if name != "linear"), "minilm-compile", "minilm-load"],
}


def prepare(names: list[str], settings: Settings) -> None:
    """Makes the models and the peers' files, so that no compiler runs between two timings."""
    for name in names:
        if name in decoding.MODELS:
            decoding.prepare(name)
        if name not in ROWS or not (model := ROWS[name].model):
            continue
        workload = Workload(model, ROWS[name].feeds())
        print(f"{name}: {workload.file}", file=sys.stderr)
        for peer in settings.peers if name in SUITE else ():
            try:
                peers.opener(peer, workload)
            except machine.UnavailableError as reason:
                print(f"{name}: no {peer}: {reason}", file=sys.stderr)


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def duration(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def peer_list(text: str) -> list[str]:
    names = [] if text == "none" else list(dict.fromkeys(text.split(",")))
    if not set(names) <= set(peers.PEERS):
        raise argparse.ArgumentTypeError(f"the peers are {', '.join(peers.PEERS)}, or none")
    return names


def parse_arguments() -> argparse.Namespace:
    groups = "\n".join(f"  {group:10} {' '.join(names)}" for group, names in GROUPS.items())
    parser = argparse.ArgumentParser(
        prog="tools/bench/run",
        description=__doc__,
        epilog=f"groups, and their measurements:\n{groups}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="a measurement or a group")
    add("--threads", type=count, default=min(2, len(os.sched_getaffinity(0))))
    add("--rounds", type=count, default=7, help="for each engine (7)")
    add("--seconds", type=duration, default=0.5, help="the least for a round (0.5)")
    add("--peers", type=peer_list, default=peers.PEERS, help=f"some of {','.join(peers.PEERS)}")
    add("--prepare", action="store_true", help="only make the models and the peers' files")
    add("--report", type=Path, metavar="FILE", help="add the results to this JSON file")
    add("--json", action="store_true", help="print the report as JSON, with every round")
    options = parser.parse_args()
    for name in options.names:
        if name not in MEASUREMENTS and name not in GROUPS:
            parser.error(f"no measurement {name}; there are {', '.join([*GROUPS, *MEASUREMENTS])}")
    chosen = (each for name in options.names or GROUPS for each in GROUPS.get(name, [name]))
    options.names = list(dict.fromkeys(chosen))
    return options


def measure(name: str, settings: Settings) -> Result:
    """A failure is a result too, so that it replaces an earlier figure in a report."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            return MEASUREMENTS[name](settings, Path(folder))
    except (MismatchError, machine.UnavailableError, tvmb.Error, RuntimeError) as error:
        return {"title": name, "error": str(error)}


def main() -> int:
    options = parse_arguments()
    settings = Settings(options.threads, options.rounds, options.seconds, options.peers)
    try:
        so_far = report.resume(options.report, machine.describe(settings.threads))
    except report.ReportError as error:
        print(error, file=sys.stderr)
        return 1
    prepare(options.names, settings)
    if options.prepare:
        return 0
    for name in options.names:
        report.add(so_far, name, measure(name, settings))
        print(tables.progress(name, so_far["results"][name]), file=sys.stderr, flush=True)
        if options.report:
            report.save(so_far, options.report)
    print(json.dumps(so_far, indent=1) if options.json else tables.document(so_far))
    return 1 if any("error" in so_far["results"][name] for name in options.names) else 0


if __name__ == "__main__":
    sys.exit(main())
