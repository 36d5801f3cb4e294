"""Whole models on the GPU: their results, and what a call costs the host."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import tvmb
from onnx_graph import Graph
from rows import normal
from support.cuda_driver import on_gpu
from support.running import assert_close, machine, reference_session, run
from support.small_models import Bert, Gpt2, MobileNet, ResNet, padded_tokens

POWER_ITERATION = Path(__file__).parents[2] / "docs" / "examples" / "power_iteration.json"
WARM_UP_CALLS = 8


def prompt(batch, length, past=0):
    caches = {f"{kind}_{i}": normal(batch, 3, past, 16) for i in range(2) for kind in "kv"}
    return {"input_ids": padded_tokens(batch, length)["input_ids"], **caches}


IMAGES = [{"image": normal(*size)} for size in [(2, 3, 21, 30), (1, 3, 1, 1), (1, 3, 64, 48)]]
CASES = {
    "bert": (Bert(2).model(), [padded_tokens(*size) for size in [(3, 7), (1, 1), (2, 70)]]),
    "gpt2": (Gpt2(2).model(), [prompt(*size) for size in [(2, 9), (1, 1, 40), (3, 5, 6)]]),
    "resnet": (ResNet().model(), IMAGES),
    "mobilenet": (MobileNet().model(), IMAGES),
}


def warmed_up(name, **options):
    """A machine whose inputs are bound and on the GPU, and which has run on them."""
    model, (feed, *_) = CASES[name]
    vm = machine(model, device="cuda", **options)
    vm.set_input("main", **{name: on_gpu(array) for name, array in feed.items()})
    for _ in range(WARM_UP_CALLS):
        vm.invoke("main")
    vm.synchronize()
    return vm


@pytest.mark.parametrize("name", CASES)
def test_a_model_matches_onnx_runtime_as_its_shapes_change_and_repeat(name):
    model, feeds = CASES[name]
    session, vm = reference_session(model), machine(model, device="cuda")
    for feed in [*feeds, *[feeds[0]] * WARM_UP_CALLS, *feeds]:
        reordered = {name: np.roll(array, 1, -1) for name, array in feed.items()}
        for values in (feed, reordered):
            assert_close(run(vm, **values), session.run(None, values))


@pytest.mark.parametrize("name", CASES)
def test_no_op_of_a_model_runs_on_the_cpu(name):
    assert tvmb.compile(CASES[name][0]).cpu_ops("cuda") == []
    ran = {call.implementation for call in warmed_up(name).trace()}
    assert ran
    assert ran <= {kernel.name for kernel in tvmb.kernels(device="cuda")}


@pytest.mark.parametrize(
    ("name", "waits"), [("bert", 1), ("gpt2", 1), ("resnet", 0), ("mobilenet", 0)]
)
def test_a_repeated_call_is_replayed_as_a_graph(name, waits, standin):
    """The host waits for the embeddings, whose indices may be bad. They go by themselves, as a
    graph or as up to two kernels."""
    vm = warmed_up(name)
    with standin.counting() as rise:
        vm.invoke("main")
    assert rise.waits == waits
    assert 1 <= rise.graph_launches <= 1 + waits
    assert rise.launches <= 2 * waits
    assert rise.products == rise.captures == rise.allocations == rise.uploads == rise.downloads == 0


def test_graphs_can_be_turned_off(standin):
    with standin.counting() as rise:
        warmed_up("bert", graphs=False)
    assert rise.captures == rise.graph_launches == 0
    assert rise.launches > 0


def test_machines_share_the_weights_on_a_gpu(standin):
    model, (feed, *_) = CASES["bert"]
    executable, uploaded = tvmb.compile(model), []
    for device in ("cuda:0", "cuda:0", "cuda:1"):
        with standin.counting() as rise:
            run(tvmb.VirtualMachine(executable, device), **feed)
        uploaded.append(rise.uploaded_bytes)
    assert uploaded[1] <= sum(array.nbytes for array in feed.values())
    assert uploaded[0] == uploaded[2] > 100_000


@pytest.mark.parametrize("weights", ["f16", "int4"])
def test_weights_that_are_stored_narrow_mean_what_they_do_on_the_cpu(weights):
    model, feed = Gpt2(1, heads=4, head_width=32).model(), prompt(2, 3)["input_ids"]
    inputs = feed, *[normal(2, 4, 0, 32)] * 2
    executable = tvmb.compile(model, weights=weights)
    expected = run(tvmb.VirtualMachine(executable), *inputs)
    assert not np.array_equal(expected[0], run(machine(model), *inputs)[0])
    assert_close(run(tvmb.VirtualMachine(executable, "cuda"), *inputs), expected)


def test_decoding_feeds_its_caches_back_on_the_gpu():
    model, feed = CASES["gpt2"][0], prompt(2, 4)
    session, main = reference_session(model), machine(model, device="cuda")["main"]
    ours = list(feed.values())
    for _ in range(12):
        (logits, *caches), (expected, *their_caches) = main(*ours), session.run(None, feed)
        assert_close([logits.numpy()], [expected])
        assert {cache.device for cache in caches} == {"cuda:0"}
        chosen = expected[:, -1:].argmax(-1)
        ours, feed = [chosen, *caches], dict(zip(feed, [chosen, *their_caches], strict=True))


def symmetric(size):
    matrix = np.abs(normal(size, size))
    return matrix + matrix.T


def test_a_loop_runs_until_its_data_converge():
    vm = machine(POWER_ITERATION, device="cuda")
    for size in (5, 1, 70):
        value, vector, _ = run(vm, symmetric(size))
        values, vectors = np.linalg.eigh(symmetric(size))
        assert_close([value, vector], [values[-1], np.abs(vectors[:, -1])])


def test_a_loop_waits_once_for_each_condition(standin):
    executable, matrix = tvmb.compile(POWER_ITERATION), on_gpu(symmetric(9))
    assert executable.cpu_ops("cuda") == []
    main = tvmb.VirtualMachine(executable, "cuda")["main"]
    main(matrix)
    with standin.counting() as rise:
        *_, trips = main(matrix)
    assert rise.waits == int(trips) > 3


def test_a_size_that_depends_on_data_is_waited_for(standin):
    g = Graph()
    g.output(g.NonZero(g.Greater(g.input("x", ["n"]), 0.0)), "int64")
    main, x = machine(g.model(), device="cuda")["main"], normal(300)
    given = on_gpu(x)
    main(given)
    with standin.counting() as rise:
        found = main(given)
    assert rise.waits == 2  # for the count, and for the check that so many were found
    np.testing.assert_array_equal(found.numpy(), np.nonzero(x > 0))


def test_a_token_out_of_range_is_an_error_that_spares_the_machine():
    model, (feed, *_) = CASES["bert"]
    vm = machine(model, device="cuda")
    with pytest.raises(tvmb.Error, match="index 7777 is out of range"):
        run(vm, **feed | {"input_ids": np.full_like(feed["input_ids"], 7777)})
    assert_close(run(vm, **feed), reference_session(model).run(None, feed))


def test_a_full_gpu_is_an_error_that_spares_the_machine(standin, monkeypatch):
    model, (small, _, large) = CASES["bert"]
    vm = machine(model, device="cuda")
    run(vm, **small)
    with monkeypatch.context() as patch:
        patch.setattr(standin, "memory_limit", 0)
        with pytest.raises(tvmb.Error) as caught:
            run(vm, **padded_tokens(64, 150))
    assert caught.value.code == "out_of_memory"
    assert_close(run(vm, **large), reference_session(model).run(None, large))


def test_any_call_of_cublas_may_fail_and_spares_the_machine(standin):
    g, x, weights, bias = Graph(), normal(4, 8), normal(8, 8), normal(8)
    g.output(g.MatMul(g.Gemm(g.input("x", [4, 8]), weights, bias), g.input("y", [8, 8])))
    executable, codes, words = tvmb.compile(g.model()), set(), set()
    for nth in itertools.count(1):
        vm = tvmb.VirtualMachine(executable, "cuda")
        standin.failing_call = failing = standin.calls + nth
        try:
            run(vm, x, weights)
        except tvmb.Error as error:
            codes.add(error.code)
            words |= set(str(error).split())
        finally:
            standin.failing_call = 0
        if standin.calls < failing:
            break
        assert_close(run(vm, x, weights), [(x @ weights + bias) @ weights])
    assert {"cublasCreate_v2", "cublasLtMatmul", "cublasGemmEx_64"} <= words
    assert codes == {"device_error", "out_of_memory"}


def test_tf32_is_used_only_on_request():
    g = Graph()
    g.output(g.MatMul(g.input("a", [128, 128]), g.input("b", [128, 128])))
    a, b = np.full((128, 128), 1 + 2**-15, np.float32), np.eye(128, dtype=np.float32)
    np.testing.assert_array_equal(run(machine(g.model(), device="cuda"), a, b)[0], a)
    (rounded,) = run(machine(g.model(), device="cuda", allow_tf32=True), a, b)
    np.testing.assert_array_equal(rounded, np.ones_like(a))
