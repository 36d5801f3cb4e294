"""A report as Markdown: the tables of docs/performance.md, padded to be read in a terminal too."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from targets import DECODING, HELD_OUT, QUANTISED, SUITE, Results, over_onnxruntime

NAMES = {
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "openvino-fixed": "OpenVINO, one shape",
    "inductor": "Inductor",
    "tvm": "TVM",
    "iree": "IREE",
    "jax": "JAX",
    "llama.cpp": "llama.cpp",
}


def label(title: str) -> str:
    return re.sub(r"(?<=\d)x(?=\d)", "\N{MULTIPLICATION SIGN}", title)


def three_digits(number: float) -> str:
    rounded = float(f"{number:.3g}")
    return f"{rounded:.{(rounded < 100) + (rounded < 10)}f}"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{three_digits(seconds / size)} {unit}"
    return f"{three_digits(seconds / 1e-9)} ns"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Nothing, if there are no rows."""
    lines = [[label(cell) for cell in line] for line in (header, *rows)]
    if len(lines) == 1:
        return ""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def measured(results: Results, names: Iterable[str]) -> list[Any]:
    return [results[name] for name in names if name in results and "error" not in results[name]]


def times(rows: list[Any]) -> str:
    """Each engine's time, then the ratio to ONNX Runtime's and to the fastest other engine's."""
    engines = list(dict.fromkeys(engine for row in rows for engine in row["seconds"]))
    ratios: dict[str, Callable[[Any], float | None]] = {"ratio": lambda row: row["ratio"]}
    if "onnxruntime" in engines and len(engines) > 2:
        ratios = {"over ONNX Runtime": over_onnxruntime, "over the fastest": ratios["ratio"]}
    return table(
        ["row", *(NAMES.get(engine, engine) for engine in engines), *ratios],
        (
            [
                row["title"],
                *(duration(row["seconds"][e]) if e in row["seconds"] else "" for e in engines),
                *(three_digits(ratio) if (ratio := of(row)) else "" for of in ratios.values()),
            ]
            for row in rows
        ),
    )


def absences(rows: list[Any]) -> str:
    titles: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        for peer, reason in row["absent"].items():
            titles.setdefault((NAMES[peer], reason), []).append(row["title"])
    return "\n".join(
        f"- No {peer} for {label('; '.join(each))}: {reason}."
        for (peer, reason), each in sorted(titles.items())
    )


def against_probe(share: Any) -> list[str]:
    return [f"{share['rate'] / 1e9:.1f}", f"{share['peak'] / 1e9:.1f}", f"{share['share']:.0%}"]


def suite(results: Results) -> Iterator[str]:
    rows = measured(results, SUITE)
    yield times(rows)
    yield absences(rows)
    yield table(
        ["row", "GFLOP/s", "FMA loop", "share", "GB/s of operands", "memory", "share"],
        ([row["title"], *against_probe(row["fma"]), *against_probe(row["memory"])] for row in rows),
    )


def held_out(results: Results) -> Iterator[str]:
    yield times(measured(results, HELD_OUT))


def quantised(results: Results) -> Iterator[str]:
    rows = measured(results, [*QUANTISED, "mobilenetv2-int8"])
    yield times(rows)
    yield table(
        ["row", "tvmb from ONNX Runtime", "ONNX Runtime from float32"],
        ([row["title"], *(f"{each:.1%}" for each in row["differences"].values())] for row in rows),
    )


def _narrow(row: Any, weights: str) -> list[str]:
    ours = [duration(row["seconds"][weights]), f"{row['gains'][weights]:.2f}"]
    if not row["over_llama_cpp"]:
        return [*ours, "", ""]
    theirs = duration(row["seconds"][f"llama.cpp {weights}"])
    return [*ours, theirs, f"{row['over_llama_cpp'][weights]:.2f}"]


def _long_context(row: Any) -> list[str]:
    added, explained, ratio = (row["cache"][key] for key in ("added", "explained", "ratio"))
    return [*map(duration, (row["seconds"]["long"], added, explained)), f"{ratio:.2f}"]


def decoding(results: Results) -> Iterator[str]:
    rows = measured(results, DECODING)
    yield table(
        ["float32", "a token", "GB/s of weights", "memory", "share"],
        (
            [row["title"], duration(row["seconds"]["float32"]), *against_probe(row["memory"])]
            for row in rows
        ),
    )
    yield table(
        ["int4, context 900", "a token", "added", "reading the added cache", "ratio"],
        ([row["title"], *_long_context(row)] for row in rows),
    )
    yield table(
        ["narrow weights", "a token", "over float32", "llama.cpp", "over llama.cpp"],
        ([f"{row['title']}, {kind}", *_narrow(row, kind)] for row in rows for kind in row["gains"]),
    )
    yield absences(rows)


def cases(results: Results, name: str, header: list[str], cells: Callable[[Any], list[str]]) -> str:
    """A line for each case of a measurement, or for each engine if it compares those."""
    for result in measured(results, [name]):
        parts = result["cases"] if "cases" in result else result["engines"]
        lines = ([NAMES.get(key, key), *cells(part)] for key, part in parts.items())
        return table([result["title"], *header], lines)
    return ""


def _pair(case: Any) -> list[str]:
    return [*map(duration, case["seconds"].values()), f"{case['ratio']:.3f}"]


def peak(results: Results) -> Iterator[str]:
    for name in ("products", "products-avx2"):
        yield cases(results, name, ["GFLOP/s", "FMA loop", "share"], against_probe)
    yield cases(
        results,
        "scaling",
        ["tvmb", "FMA loop", "share"],
        lambda case: [f"{case['gain']:.2f}", f"{case['fma_gain']:.2f}", f"{case['share']:.0%}"],
    )
    yield cases(results, "denormals", ["ordinary", "denormal", "median ratio"], _pair)


def shapes(results: Results) -> Iterator[str]:
    yield cases(results, "fixed-shapes", ["dynamic", "fixed", "median ratio"], _pair)
    yield cases(
        results,
        "new-shapes",
        ["median ratio", "ratio of the totals"],
        lambda case: [f"{case['ratio']:.3f}", f"{case['ratio_of_totals']:.3f}"],
    )


def _served(figures: Any) -> list[str]:
    rate = three_digits(figures["calls_per_second"])
    return [rate, duration(figures["p50"]), duration(figures["p99"])]


def _streamed(figures: Any) -> list[str]:
    return [duration(figures["p50"]), duration(figures["p99.9"])]


def embedding(results: Results) -> Iterator[str]:
    names = ["linear-c", "linear", "first-result", "minilm-compile", "minilm-load"]
    yield times(measured(results, names))
    for result in measured(results, ["first-result"]):
        yield table(
            ["engine", "peak memory by the first result"],
            ([NAMES.get(e, e), f"{size / 1e6:.0f} MB"] for e, size in result["peak_bytes"].items()),
        )
    yield cases(results, "serving", ["calls a second", "median latency", "p99"], _served)
    yield cases(results, "real-time", ["median latency", "p99.9"], _streamed)


def control_flow(results: Results) -> Iterator[str]:
    yield times(measured(results, ["loop", "lstm", "scalar-loop"]))


def pytorch(results: Results) -> Iterator[str]:
    lines = []
    for row in measured(results, ["torch-16", "torch-128"]):
        lines.append(row)
        for title, part in (("its first call", "seconds"), ("the engine's share", "own_share")):
            seconds = {engine: parts[part] for engine, parts in row["first_calls"].items()}
            ratio = seconds["inductor"] / seconds["tvmb"]
            lines.append({"title": title, "seconds": seconds, "ratio": ratio})
    yield times(lines)


def jax(results: Results) -> Iterator[str]:
    yield times(measured(results, ["flax-encoder", "flax-resnet50"]))


SECTIONS: dict[str, Callable[[Results], Iterator[str]]] = {
    "The suite": suite,
    "Held-out models": held_out,
    "Quantised models": quantised,
    "Decoding": decoding,
    "Against the peak": peak,
    "Dynamic shapes": shapes,
    "Calls, start-up and serving": embedding,
    "Control flow": control_flow,
    "PyTorch": pytorch,
    "JAX": jax,
}


def document(report: Any) -> str:
    results = report["results"]
    parts = [", ".join(f"{key} {value}" for key, value in report["machine"].items())]
    for heading, section in SECTIONS.items():
        if blocks := [block for block in section(results) if block]:
            parts += [f"### {heading}", *blocks]
    parts += [progress(name, result) for name, result in results.items() if "error" in result]
    if any(each["verdict"] != "not measured" for each in report["targets"]):
        columns = ["title", "bound", "figure", "verdict"]
        verdicts = ([each[column] for column in columns] for each in report["targets"])
        parts += ["### Targets", table(["target", *columns[1:]], verdicts)]
    return "\n\n".join(parts)


def progress(name: str, result: Any) -> str:
    """One line, for when a measurement ends."""
    if "error" in result:
        return f"{name} failed: {result['error']}"
    figures = [f"{engine} {duration(each)}" for engine, each in result.get("seconds", {}).items()]
    return f"{name}: {', '.join(figures) or 'done'}"
