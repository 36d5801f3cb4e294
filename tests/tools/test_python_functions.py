"""Several models in one executable, saved calls and the timing helper."""

import gc
import json
import statistics
import weakref

import numpy as np
import pytest

import tvmb
from support.json_graphs import SUM_AND_DIFFERENCE, graph, machine, node, tensor

WEIGHTS = np.random.default_rng(0).integers(-9, 9, (128, 128)).astype(np.float32)
X = np.arange(3 * 128, dtype=np.float32).reshape(3, 128)
A, B = np.float32([5, 7]), np.float32([1, 2])


def layer(activation, weights=WEIGHTS, **keys):
    nodes = [
        node("constant", [], "w", dtype="f32", value=weights.tolist()),
        node("matmul", ["x", "w"], "product"),
        node(activation, ["product", 0], "y"),
    ]
    return tvmb.from_json(graph([tensor("x", shape=("n", 128))], nodes, ["y"], **keys))


def with_helper(helper, **keys):
    """Returns x + step, and has a function of this name that gives a step of 10."""
    model = graph(
        [tensor("x"), tensor("step", shape=())], [node("add", ["x", "step"], "y")], ["y"], **keys
    )
    step = node("constant", [], "step", dtype="f32", value=10)
    model["functions"].append({"name": helper, "nodes": [step], "outputs": ["step"]})
    return tvmb.from_json(model)


def test_each_model_of_a_dict_becomes_a_function(tmp_path):
    layer("minimum").save(tmp_path / "low.json")
    tvmb.compile({"high": layer("maximum"), "low": tmp_path / "low.json"}).save(tmp_path / "m.tvmb")
    executable = tvmb.load(tmp_path / "m.tvmb")
    vm = tvmb.VirtualMachine(executable)
    assert list(executable.functions) == ["high", "low"]
    np.testing.assert_array_equal(vm["high"](X), np.maximum(X @ WEIGHTS, 0))
    np.testing.assert_array_equal(vm["low"](X[:1]), np.minimum(X[:1] @ WEIGHTS, 0))


def test_equal_weights_are_stored_once():
    def size(weights):
        return len(bytes(tvmb.compile({"a": layer("maximum"), "b": layer("minimum", weights)})))

    assert size(WEIGHTS) < 1.1 * WEIGHTS.nbytes
    assert size(WEIGHTS + 1) > 2 * WEIGHTS.nbytes


def test_defaults_state_and_metadata_follow_their_model():
    structure = {
        "version": 1,
        "arguments": [["x", "x"]],
        "result": {"list": ["y"]},
        "state": "init",
    }
    metadata = {"tvmb.structure.main": json.dumps(structure), "tvmb.assumptions.main": "n < 9"}
    executable = tvmb.compile(
        {
            "main": layer("maximum", metadata={"author": "first"}),
            "plain": with_helper("main.defaults", metadata={"author": "second"}),
            "stateful": with_helper("init", metadata=metadata),
        }
    )
    vm = tvmb.VirtualMachine(executable)
    assert set(executable.functions) == {
        "main",
        "plain",
        "plain.defaults",
        "stateful",
        "stateful.init",
    }
    assert executable.metadata["author"] == "first"
    assert executable.metadata["plain.author"] == "second"
    assert executable.functions["stateful"].assumptions == ("n < 9",)
    np.testing.assert_array_equal(vm["plain"](A), A + 10)
    [result] = vm["stateful"](A)
    np.testing.assert_array_equal(result, A + 10)


def test_what_one_model_checks_of_a_size_is_not_assumed_of_another():
    def at_least_five():
        check = {"op": "check", "relation": "at_most", "left": 5, "right": "n", "message": "short"}
        return tvmb.from_json(graph([tensor("x")], [check], [{"name": "y", "value": "x"}]))

    vm = tvmb.VirtualMachine(tvmb.compile({"first": at_least_five(), "second": at_least_five()}))
    with pytest.raises(tvmb.Error, match="short"):
        vm["second"](A)


def test_a_built_module_is_not_held_to_the_allowance_of_a_small_file():
    """The builder is what PyTorch's models go through. One column takes a whole panel, so these
    weights come to over 256 MB."""
    core, rows, f32 = tvmb._core, 4_400_000, 12
    builder = core.builder_create()
    core.builder_function(builder, "main")
    x = core.builder_input(builder, "x", f32, np.int64([1, rows]).tobytes())
    weights = core.builder_constant(builder, np.ones((rows, 1), np.float32))
    (y,) = core.builder_op(builder, "matmul", np.int64([x[0], weights[0]]).tobytes(), ())
    core.builder_output(builder, "y", y[0], False)
    built = tvmb.Module(core.builder_finish(builder))
    both = tvmb._module.combine({"built": built, "read": with_helper("init")})
    assert f"packed f32[{rows}, 1]" in str(both.optimize())


def test_a_bad_dict_of_models_says_which_is_wrong():
    with pytest.raises(tvmb.Error, match="no model"):
        tvmb.compile({})
    with pytest.raises(tvmb.Error, match=r'model "b": .*absent\.onnx') as caught:
        tvmb.compile({"a": layer("maximum"), "b": "absent.onnx"})
    assert caught.value.code == "not_found"
    with pytest.raises(TypeError, match="a function's name for each, not 1"):
        tvmb.compile({1: layer("maximum")})
    with pytest.raises(tvmb.Error, match=r'two functions are named "a\.init"'):
        tvmb.compile({"a": with_helper("init"), "a.init": layer("maximum")})


def test_a_saved_call_keeps_its_arguments_through_other_calls():
    vm = machine(*SUM_AND_DIFFERENCE)
    vm.save_function("main", "both", A, b=B)
    vm.save_function("main", "half", b=B)
    vm["main"](B, B)
    np.testing.assert_array_equal(vm["both"](), [A + B, A - B])
    np.testing.assert_array_equal(vm["half"](2 * A), [2 * A + B, 2 * A - B])


def test_a_saved_call_needs_a_function_and_a_free_name():
    vm = machine(*SUM_AND_DIFFERENCE)
    with pytest.raises(tvmb.Error, match='unknown function "mian"'):
        vm.save_function("mian", "saved", A, B)
    with pytest.raises(tvmb.Error, match='already has a function "main"'):
        vm.save_function("main", "main", A, B)
    with pytest.raises(tvmb.Error, match='unknown function "saved"'):
        vm["saved"]


def test_a_saved_call_does_not_keep_its_machine_alive():
    vm = machine(*SUM_AND_DIFFERENCE)
    vm.save_function("main", "saved", A, B)
    vm["saved"]()
    reference = weakref.ref(vm)
    del vm
    gc.collect()
    assert reference() is None


def counter():
    """A machine that adds 1 to its input at each invoke, and such an input."""
    inputs = [tensor("calls", "i64", (1,))]
    vm = machine(
        inputs, [node("add", ["calls", 1], "more")], [{"updates": "calls", "value": "more"}]
    )
    return vm, np.zeros(1, np.int64)


@pytest.mark.parametrize("way", ["given", "bound", "saved"])
def test_the_timer_makes_one_call_more_than_it_times(way):
    vm, calls = counter()
    if way == "bound":
        vm.set_input("main", calls)
    vm.save_function("main", "saved", calls)
    evaluate = vm.time_evaluator("saved" if way == "saved" else "main", number=4, repeat=3)
    timing = evaluate(calls) if way == "given" else evaluate()
    assert calls[0] == 1 + 4 * 3
    assert [timing.min, timing.median, timing.max] == sorted(timing.results)
    assert timing.mean == statistics.fmean(timing.results)


def test_a_repeat_is_lengthened_until_it_lasts_long_enough(monkeypatch):
    vm, calls = counter()
    monkeypatch.setattr("time.perf_counter", lambda: calls[0] / 1024)
    timing = vm.time_evaluator(number=2, repeat=2, min_repeat_ms=125)(calls)
    assert calls[0] == 1 + 2 + 2 * 128
    assert timing.results == (1 / 1024, 1 / 1024)


def test_the_timer_refuses_counts_below_one():
    with pytest.raises(tvmb.Error, match="at least 1"):
        counter()[0].time_evaluator(number=0)
