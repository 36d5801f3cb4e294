"""Listing kernels, tuning, and records, seen through which kernels then run."""

import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command_line import in_tmp_path as in_tmp_path
from command_line import refuse, report, succeed

import tvmb
from support.json_graphs import graph, node, tensor
from support.running import run

RNG = np.random.default_rng(0)
X = RNG.standard_normal((128, 128), np.float32)
W = RNG.standard_normal((128, 130), np.float32)
EXPECTED = np.maximum(X @ W, 0)


def layer():
    nodes = [node("matmul", ["x", "w"], "p"), node("maximum", ["p", 0], "y")]
    inputs = [tensor("x", shape=["n", 128]), tensor("w", shape=W.shape)]
    return tvmb.from_json(graph(inputs, nodes, ["y"])).bind(w=W)


def ran(executable=None, x=X, **options):
    """The one kernel call of the layer, whose result is checked."""
    vm = tvmb.VirtualMachine(executable or tvmb.compile(layer()), threads=1, **options)
    vm.set_input("main", x)
    (call,) = vm.trace("main")
    np.testing.assert_allclose(vm.get_outputs("main"), EXPECTED[: len(x)], rtol=1e-4, atol=1e-4)
    return call


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def tuned_here(path="measured.jsonl", threads=1):
    vm = tvmb.VirtualMachine(tvmb.compile(layer()), threads=threads)
    vm.set_input("main", X)
    vm.tune("main", path, samples=1)
    return lines(path)


def write(path, *changes, mode="w"):
    """Records for the layer's workload on this CPU."""
    model = tuned_here()[0]
    with Path(path).open(mode) as file:
        for change in changes:
            record = {key: model[key] for key in ("workload", "cpu")} | {"seconds": 1} | change
            print(json.dumps(record), file=file)
    return path


def names(kernels):
    return [kernel.name for kernel in kernels]


def test_the_valid_implementations_are_listed_and_the_first_runs():
    valid = tvmb.kernels("matmul", X, W)
    assert {"matmul_openblas", "matmul_f32_simd128", "matmul_portable"} <= set(names(valid))
    assert [kernel.priority for kernel in valid] == sorted(
        (k.priority for k in valid), reverse=True
    )
    assert ran().implementation == valid[0].name
    assert names(tvmb.kernels("matmul", X.astype(float), W.astype(float))) == [
        "matmul_openblas",
        "matmul_portable",
    ]
    listed = report("kernels", "matmul", "--operand", "f32:128,128", "--operand", "f32:128,130")
    assert [row["name"] for row in listed["kernels"]] == names(valid)
    assert tvmb.kernels("matmul", device="abacus") == []
    with pytest.raises(tvmb.Error, match="matmul: the inner"):
        tvmb.kernels("matmul", W, W)


def test_a_convolution_has_alternatives_by_its_attributes():
    window = {"strides": [1, 1], "dilations": [1, 1], "pad_low": [0, 0], "pad_high": [0, 0]}
    image = np.empty((1, 9, 9, 16), np.float32)
    dense = names(
        tvmb.kernels("conv", image, np.empty((3, 3, 16, 16), np.float32), **window, groups=1)
    )
    depthwise = names(
        tvmb.kernels("conv", image, np.empty((3, 3, 1, 16), np.float32), **window, groups=16)
    )
    assert set(depthwise) - set(dense) >= {"conv_sliding_f32_simd128"}
    flags = [f"--attribute={name}={a},{b}" for name, (a, b) in window.items()]
    operands = ["--operand=f32:1,9,9,16", "--operand=f32:3,3,1,16", "--attribute=groups=16"]
    assert [
        row["name"] for row in report("kernels", "conv", *operands, *flags)["kernels"]
    ] == depthwise


def test_tuning_records_what_it_timed_and_the_cheapest_then_runs():
    records = tuned_here()
    valid = names(tvmb.kernels("matmul", X, W))
    assert {record["workload"] for record in records} == {ran().workload}
    assert len(records) > 1
    assert all(record["implementation"] in valid and record["seconds"] > 0 for record in records)
    best = min(records, key=lambda record: record["seconds"])
    call = ran(tuning="measured.jsonl")
    assert (call.implementation, call.knobs) == (best["implementation"], best.get("knobs", {}))


def test_tuning_adds_to_a_file_and_keeps_its_lines_as_they_are():
    earlier = '{"workload": "", "cpu": "Z80", "implementation": "", "seconds": 1, "note": "mine"}'
    Path("records.jsonl").write_text(earlier)
    count = len(tuned_here("records.jsonl"))
    tvmb.compile(layer()).save("model.tvmb")
    added = report("tune", "model.tvmb", "--dim", "n=2", "--samples", "1", "-o", "records.jsonl")
    assert len(lines("records.jsonl")) == count + added["records"] > count > 1
    assert Path("records.jsonl").read_text().startswith(earlier + "\n")


def test_each_valid_convolution_runs_when_a_record_names_it():
    window = {"strides": [1, 1], "dilations": [1, 1], "pad_low": [0, 0], "pad_high": [0, 0]}
    image, weights = X[:81, :16].reshape(1, 9, 9, 16).copy(), W[:9, :16].reshape(3, 3, 1, 16)
    inputs = [tensor("x", shape=image.shape), tensor("w", shape=weights.shape)]
    nodes = [node("conv", ["x", "w"], "y", groups=16, **window)]
    executable = tvmb.compile(tvmb.from_json(graph(inputs, nodes, ["y"])).bind(w=weights))
    patches = np.lib.stride_tricks.sliding_window_view(image, (3, 3), (1, 2))
    expected = np.einsum("nhwcij,ijc->nhwc", patches, weights[:, :, 0])

    def traced(**options):
        vm = tvmb.VirtualMachine(executable, **options)
        np.testing.assert_allclose(run(vm, image)[0], expected, rtol=1e-4, atol=1e-4)
        return vm.trace()[0]

    valid = names(tvmb.kernels("conv", image, weights, groups=16, **window))
    assert len(valid) >= 3
    for name in valid:
        path = write("one.jsonl", {"workload": traced().workload, "implementation": name})
        assert traced(tuning=path).implementation == name


@pytest.mark.parametrize("name", ["matmul_openblas", "matmul_portable", "matmul_f32_simd128"])
def test_a_record_overrides_an_unmeasured_higher_priority(name):
    path = write("one.jsonl", {"implementation": name})
    assert ran(tuning=path).implementation == name
    assert ran(x=X[:127], tuning=path).implementation == ran(x=X[:127]).implementation


def test_a_cheaper_record_added_later_wins():
    path = write("records.jsonl", {"implementation": "matmul_portable"})
    write(path, {"implementation": "matmul_openblas", "seconds": 2}, mode="a")
    assert ran(tuning=path).implementation == "matmul_portable"
    write(path, {"implementation": "matmul_f32_simd128", "seconds": 0.5}, mode="a")
    assert ran(tuning=path).implementation == "matmul_f32_simd128"


def test_records_for_another_cpu_or_an_unknown_implementation_are_passed_over():
    path = write(
        "records.jsonl",
        {"implementation": "matmul_portable", "cpu": "Z80"},
        {"implementation": "matmul_quantum", "note": "mine"},
    )
    assert ran(tuning=path).implementation == ran().implementation


@pytest.mark.parametrize("rows", [24, 48, 96, 192])
@pytest.mark.parametrize("columns", [64, 256, 1024])
def test_knobs_and_threads_reach_the_kernel_and_change_no_bit(rows, columns):
    vm = tvmb.VirtualMachine(tvmb.compile(layer()), threads=2)
    (usual,) = run(vm, X)
    (call,) = vm.trace()
    knobs = {"block_rows": rows, "block_columns": columns}
    record = {
        "workload": call.workload,
        "implementation": call.implementation,
        "knobs": knobs,
        "threads": 1,
    }
    vm = tvmb.VirtualMachine(tvmb.compile(layer()), threads=2, tuning=write("knobs.jsonl", record))
    np.testing.assert_array_equal(run(vm, X)[0], usual)
    assert [(call.knobs, call.threads) for call in vm.trace()] == [(knobs, 1)]


def test_records_given_to_the_compiler_travel_in_the_file():
    path = write("records.jsonl", {"implementation": "matmul_portable"})
    tvmb.compile(layer(), tuning=path).save("python.tvmb")
    layer().save("layer.json")
    succeed("compile", "layer.json", "--tuning", path, "-o", "command.tvmb")
    for file in ("python.tvmb", "command.tvmb"):
        assert ran(tvmb.load(file)).implementation == "matmul_portable"


def test_the_command_runs_with_records():
    """The portable product sums in f64, so its bits tell that it ran."""
    path = write("records.jsonl", {"implementation": "matmul_portable"})
    executable = tvmb.compile(layer())
    executable.save("model.tvmb")
    np.save("x.npy", X)
    succeed("run", "model.tvmb", "-i", "x.npy", "--threads", "1", "--tuning", path, "-o", ".")
    for tuning in (path, None):
        (y,) = run(tvmb.VirtualMachine(executable, threads=1, tuning=tuning), X)
        assert np.array_equal(np.load("output_0.npy"), y) == (tuning is not None)


def test_records_apply_within_a_block_and_blocks_nest():
    usual = ran().implementation
    untuned = tvmb.compile(layer())
    cheaper = write("inner.jsonl", {"implementation": "matmul_openblas", "seconds": 0.5})
    with tvmb.TuningRecords(write("outer.jsonl", {"implementation": "matmul_portable"})):
        inside = tvmb.compile(layer())
        assert ran(untuned).implementation == "matmul_portable"
        with tvmb.TuningRecords(cheaper):
            assert ran(untuned).implementation == "matmul_openblas"
        with tvmb.TuningRecords():
            assert ran(untuned).implementation == "matmul_portable"
    assert ran(untuned).implementation == usual
    assert ran(inside).implementation == "matmul_portable"


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('{"workload": "x", ', "line 3: column 18"),
        ("[1]", "line 3: expected an object"),
        (
            '{"workload": "", "cpu": "", "seconds": 1}',
            'line 3: the key "implementation" is missing',
        ),
        ('{"workload": "", "cpu": "", "implementation": "", "seconds": "1"}', "line 3: seconds: "),
        ('{"version": "1"}', "line 3: version: "),
    ],
)
def test_a_damaged_file_is_an_error_with_its_line_and_stays_whole(line, complaint):
    good = Path(write("good.jsonl", {"implementation": "matmul_portable"})).read_text().strip()
    content = f"\ufeff{good}\r\n\r\n{line}".encode()
    Path("damaged.jsonl").write_bytes(content)
    with pytest.raises(tvmb.Error, match=f"damaged.jsonl: {complaint}"):
        tvmb.TuningRecords("damaged.jsonl")
    tvmb.compile(layer()).save("model.tvmb")
    assert complaint in refuse("tune", "model.tvmb", "--dim", "n=2", "-o", "damaged.jsonl")
    assert Path("damaged.jsonl").read_bytes() == content


def test_the_command_tunes_with_a_bar_only_on_a_terminal():
    tvmb.compile(layer()).save("model.tvmb")
    tune = ["tune", "model.tvmb", "--samples", "1", "--threads", "1", "-o", "records.jsonl"]
    added = report(*tune, "--dim", "n=128")
    assert (added["workloads"], added["records"]) == (1, len(lines("records.jsonl")))

    ours, theirs = pty.openpty()
    subprocess.run(["tvmb", *tune, "--dim", "n=8"], stderr=theirs, check=True, timeout=60)
    assert b"#] 100%" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert len({record["workload"] for record in lines("records.jsonl")}) == 2


def test_the_cache_of_executables_goes_by_what_the_records_say():
    path = write("records.jsonl", {"implementation": "matmul_portable"})
    first = tvmb.compile(layer(), tuning=path)
    assert tvmb.compile(layer(), tuning=path) is first is not tvmb.compile(layer())
    write(path, {"implementation": "matmul_openblas"})
    assert ran(tvmb.compile(layer(), tuning=path)).implementation == "matmul_openblas"
