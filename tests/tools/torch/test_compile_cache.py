"""What torch.compile keeps on disk, and the tuning records that its calls follow."""

import json
import os
import subprocess
import sys

import pytest
import torch
from torch import nn

import tvmb
from support.torch_compiled import assert_close, assert_compiles, strictly
from tvmb.torch import _backend, _cache, _disk, _machines

pytestmark = pytest.mark.usefixtures("fresh_dynamo")


@pytest.fixture
def traces(monkeypatch):
    """Gives whether a function had to be traced, once Dynamo has forgotten it."""
    traced, trace = [], _backend.trace
    monkeypatch.setattr(_backend, "trace", lambda *args: traced.append(1) or trace(*args))

    def check(function, *calls, **settings):
        torch.compiler.reset()
        traced.clear()
        with torch.no_grad():
            assert_compiles(function, *calls, **settings)
        return bool(traced)

    return check


def layers(*, inplace=False):
    return nn.Sequential(nn.Linear(300, 200), nn.ReLU(inplace), nn.Linear(200, 5)).eval()


@pytest.mark.parametrize("inplace", [False, True])
def test_a_graph_is_traced_once_and_serves_other_weights(traces, graph_cache, inplace):
    x = torch.randn(3, 300)
    assert traces(layers(inplace=inplace), [x])
    assert not traces(layers(inplace=inplace), [x])
    (entry,) = graph_cache.iterdir()
    assert entry.stat().st_size < 4000  # the weights take 240,000 bytes


def test_another_shape_layout_dtype_constant_or_setting_is_traced_anew(traces):
    x = torch.arange(6).reshape(2, 3)
    assert traces(lambda x: x * 0.5, [x])
    assert not traces(lambda x: x * 0.5, [x + 1])
    assert traces(lambda x: x * 0.25, [x])
    for other in (x[:1], x.T.contiguous().T, x.int()):
        assert traces(lambda x: x * 0.5, [other])
    torch.set_default_dtype(torch.float64)
    try:
        assert traces(lambda x: x * 0.5, [x])
    finally:
        torch.set_default_dtype(torch.float32)


def test_constants_views_and_draws_come_back_from_the_disk(traces):
    def mixed(x):
        y = x + torch.tensor([[float(number)] for number in range(100)])
        return y.T, y[::2], torch.rand(3) < 2

    assert traces(mixed, [torch.randn(4)])
    assert not traces(mixed, [torch.randn(4)])


def test_what_tracing_assumed_of_sizes_is_guarded_again(traces, monkeypatch):
    def doubled_if_long(x):
        return x * 2 if x.shape[0] > 4 else x + 0

    # Only tracing sees this decomposition, so Dynamo has no guard of its own.
    rules = _backend.decompositions_to_draws() | {torch.ops.aten.sin.default: doubled_if_long}
    monkeypatch.setattr(_backend, "decompositions_to_draws", rules.copy)
    for sizes in ((5, 3), (3, 5), (6, 7, 2)):
        torch.compiler.reset()
        compiled = strictly(lambda x: x.sin(), dynamic=True)
        for x in map(torch.ones, sizes):
            assert_close(compiled(x), doubled_if_long(x))

    calls = [torch.randn(3, 300)], [torch.randn(9, 300)]
    assert traces(layers(), *calls, dynamic=True)
    assert not traces(layers(), *reversed(calls), dynamic=True)


def test_a_graph_that_calls_the_users_code_or_writes_an_input_is_not_kept(traces, graph_cache):
    factor = 2

    @torch.compiler.allow_in_graph
    def scaled(x):
        return x * factor

    traces(lambda x: scaled(x), [torch.randn(3)])
    factor = 3
    assert traces(lambda x: scaled(x), [torch.randn(3)])
    traces(lambda x: x.add_(1) * 2, [torch.randn(3)])
    assert not list(graph_cache.iterdir())


def test_another_version_does_not_use_an_entry(traces, monkeypatch):
    assert traces(layers(), [torch.randn(3, 300)])
    monkeypatch.setattr(_cache, "_versions", lambda: "a later release")
    assert traces(layers(), [torch.randn(3, 300)])


def test_a_damaged_entry_is_replaced(traces, graph_cache):
    call = [torch.randn(3)]
    traces(lambda x: x * 0.5, call)
    (entry,) = graph_cache.iterdir()
    whole = entry.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:60] + b"\xff" * 4 + whole[64:]):
        entry.write_bytes(damaged)
        assert traces(lambda x: x * 0.5, call)
        assert not traces(lambda x: x * 0.5, call)


def test_the_entries_last_used_are_kept_within_the_bound(traces, graph_cache, monkeypatch):
    call = [torch.randn(3)]
    traces(lambda x: x.sin(), call)
    (entry,) = graph_cache.iterdir()
    monkeypatch.setattr(_disk, "MOST_BYTES", 2.5 * entry.stat().st_size)
    (graph_cache / "notes.txt").write_text("not an entry" * 1000)
    traces(lambda x: x.cos(), call)
    assert not traces(lambda x: x.sin(), call)
    traces(lambda x: x.exp(), call)
    assert len(list(graph_cache.iterdir())) == 3
    assert not traces(lambda x: x.sin(), call)
    assert traces(lambda x: x.cos(), call)


@pytest.mark.parametrize("folder", ["", "file/graphs", "open"])
def test_nothing_is_kept_without_a_private_folder(traces, tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    monkeypatch.setenv("TVMB_CACHE_DIR", folder)
    assert traces(lambda x: x.sin(), [torch.randn(3)])
    assert traces(lambda x: x.sin(), [torch.randn(3)])


def test_another_process_finds_the_entry(traces, graph_cache):
    assert traces(nn.Sequential(nn.Linear(4, 3)), [torch.ones(2, 4)])
    program = f"""if True:
        import torch, tvmb.torch._backend
        tvmb.torch._backend.trace = None
        torch.set_num_threads({torch.get_num_threads()})
        torch.set_grad_enabled(False)
        model, x = torch.nn.Sequential(torch.nn.Linear(4, 3)), torch.ones(2, 4)
        y = torch.compile(model, backend="tvmb", options={{"strict": True}})(x)
        torch.testing.assert_close(y, model(x))
    """
    subprocess.run([sys.executable, "-c", program], check=True)


def test_processes_that_store_and_evict_at_once_read_only_whole_entries(tmp_path):
    program = f"""if True:
        import pathlib, runpy, sys
        disk = runpy.run_path({_disk.__file__!r})
        disk["store"].__globals__["MOST_BYTES"] = 400
        folder, hits = pathlib.Path(sys.argv[1]), 0
        for trip in range(200):
            key = str(trip % 3)
            disk["store"](folder, key, lambda files: (files / "text").write_text(key * 9999))
            found = disk["load"](folder, key, lambda files: (files / "text").read_text())
            assert found in (None, key * 9999)
            hits += found is not None
        assert hits
    """
    processes = [subprocess.Popen([sys.executable, "-c", program, tmp_path]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert sum(map(os.path.getsize, tmp_path.iterdir())) <= 400


@torch.no_grad()
def test_tuning_records_apply_to_the_calls_within_their_block(tmp_path, monkeypatch):
    ran = []

    class Observed(tvmb.VirtualMachine):
        def set_input(self, function, *inputs):
            """The backend calls this to let go of the inputs that it has just run on."""
            ran.extend(self.trace(function))
            self.tune(function, tmp_path / "measured.jsonl", samples=1)
            super().set_input(function, *inputs)

    def kernel_of(model):
        assert_close(model(x), layer(x))
        return ran[-1].implementation

    monkeypatch.setattr(_machines, "VirtualMachine", Observed)
    layer, x = nn.Sequential(nn.Linear(64, 64)), torch.randn(32, 64)
    compiled = strictly(layer)
    usual = kernel_of(compiled)
    record = json.loads((tmp_path / "measured.jsonl").read_text().splitlines()[0])
    record = {key: record[key] for key in ("workload", "cpu")}
    path = tmp_path / "records.jsonl"
    path.write_text(json.dumps(record | {"implementation": "matmul_portable", "seconds": 1e-9}))
    with tvmb.TuningRecords(path):
        assert kernel_of(compiled) == "matmul_portable" != usual
        torch.compiler.reset()
        assert kernel_of(compiled) == "matmul_portable"
    assert kernel_of(compiled) == usual
