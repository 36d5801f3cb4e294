"""The benchmark's loops give the right answers, and a long loop needs no more memory."""

from pathlib import Path

import numpy as np
import pytest

import tvmb
from onnx_graph import Graph
from rows import ROWS, branching_loop, lstm, normal, scalar_loop
from support.running import (
    assert_close,
    kernel_calls,
    machine,
    reference_session,
    run,
    run_in_new_process,
)

MILLION = 1_000_000


@pytest.mark.parametrize(("name", "make"), [("loop", branching_loop), ("lstm", lstm)])
def test_a_benchmark_row_matches_onnx_runtime(name, make):
    model, (feed,) = make(), ROWS[name].feeds()
    assert_close(run(machine(model), **feed), reference_session(model).run(None, feed))


@pytest.mark.parametrize(("sign", "factor"), [(1, 4 * 4 * 4), (-1, -2 * 4 * 4)])
def test_each_trip_takes_its_own_branch(sign, factor):
    a = sign * np.abs(normal(10, 20))
    assert_close(run(machine(branching_loop()), a, 3), [a * factor], 1e-6)


def test_a_scalar_loop_calls_no_kernel():
    executable = tvmb.compile(scalar_loop())
    assert kernel_calls(executable) == []
    assert int(tvmb.VirtualMachine(executable)["main"](MILLION)) == MILLION * (MILLION - 1) // 2


def shifting_loop():
    """Each trip rotates a vector and adds to it; a temporary changes its size from trip to trip."""
    g = Graph()
    start, trips = g.input("x", ["n"]), g.input("trips", [], "int64")
    body, trip = g.loop_body()
    x = body.input("carried", ["n"])
    rotated = body.Concat(body.Slice(x, [1], [2**62]), body.Slice(x, [0], [1]), axis=0)
    prefix = body.Slice(x, [0], body.Unsqueeze(body.Add(body.Mod(trip, 5), 1), [0]))
    one = body.ReduceMax(body.Sign(body.Abs(prefix)))
    odd = body.Equal(body.Mod(trip, 2), 1)
    body.output(body.choose(odd, lambda b: b.Add(rotated, one), lambda b: b.Identity(rotated)))
    g.output(g.Loop(trips, True, start, body=body.proto()))
    return g.model()


def peak_kilobytes():
    """getrusage would not do: its peak is inherited from the parent."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def run_a_million_trips():
    """Returns the result, and how many kilobytes the process grew by over a short run."""
    vm = machine(shifting_loop(), memory_limit=1 << 20)
    x = np.arange(1, 65, dtype=np.float32)
    run(vm, x, 100)
    before = peak_kilobytes()
    (y,) = run(vm, x, MILLION)
    return y, peak_kilobytes() - before


def test_a_million_trips_run_in_constant_memory():
    y, growth = run_in_new_process(run_a_million_trips)
    np.testing.assert_array_equal(y, np.roll(np.arange(1, 65), -MILLION) + MILLION // 2)
    assert growth < 500  # under a byte a trip
