"""VirtualMachine from Python: inputs, outputs, their lifetimes, errors and threads."""

import gc
import mmap
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tvmb
from rows import scalar_loop
from support.json_graphs import SUM_AND_DIFFERENCE, graph, identity, machine, node, tensor
from support.running import run
from support.small_models import Bert, padded_tokens


def floats(*values):
    return np.array(values, np.float32)


def lists(tensors):
    return [output.numpy().tolist() for output in tensors]


@pytest.fixture
def vm():
    return machine(*SUM_AND_DIFFERENCE)


# ---- Inputs ----


def test_inputs_go_by_position_or_name(vm):
    vm.set_input("main", floats(5, 7), b=floats(1, 2))
    vm.invoke_stateful("main")
    assert lists(vm.get_outputs("main")) == [[6, 9], [4, 5]]
    assert vm.get_output("main", "difference").numpy().tolist() == [4, 5]
    assert lists(vm["main"](b=floats(1), a=floats(3))) == [[4], [2]]


def test_an_input_is_not_copied_and_stays_bound(vm):
    a = floats(1, 0, 2, 0)
    vm.set_input("main", a[::2], np.broadcast_to(np.float32(1), 2))
    a *= 10
    vm.invoke("main")
    assert lists(vm.get_outputs("main")) == [[11, 21], [9, 19]]


@pytest.mark.parametrize("ending", ["replace", "unbind", "free"])
def test_an_input_lives_until_the_machine_lets_go(ending):
    vm, x = identity(), floats(1)
    alive = weakref.ref(x)
    output = vm["main"](x)
    del x
    assert alive() is not None
    if ending == "free":
        del vm
    else:
        vm.set_input("main", floats(2) if ending == "replace" else None)
    assert alive() is None
    assert float(output) == 1


@pytest.mark.parametrize(
    ("dtype", "value"), [("i64", 2**62 + 1), ("u8", 255), ("f32", 3), ("f16", 0.5), ("bool", True)]
)
@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_python_number_takes_the_dtype_of_a_scalar_input(dtype, value, shape):
    result = identity(dtype, shape)["main"](value)
    assert (result.numpy().item(), result.shape) == (value, shape)


def test_a_scalar_input_takes_a_numpy_scalar_or_one_element():
    main = identity("i32", ())["main"]
    assert int(main(np.int32(4))) == int(main(np.array([[4]], np.int32))) == 4


def test_a_list_takes_the_dtype_of_its_input(vm):
    assert lists(vm["main"]([1, 2], (0.5, 0.5))) == [[1.5, 2.5], [0.5, 1.5]]


@pytest.mark.parametrize(("dtype", "value"), [("i64", 1.5), ("u8", 256), ("u32", -1), ("bool", 2)])
def test_a_number_that_does_not_fit_is_refused(dtype, value):
    with pytest.raises(tvmb.Error, match='input "x": expected'):
        identity(dtype, ())["main"](value)


@pytest.mark.parametrize(("dtype", "item"), [("i8", np.array([300])), ("u64", [np.int64(-1)])])
def test_numpy_integers_in_a_list_do_not_wrap(dtype, item):
    with pytest.raises(tvmb.Error, match='input "x": expected'):
        identity(dtype, (1, 1))["main"]([item])


def test_a_mutated_input_is_written_in_place_and_so_is_never_converted():
    vm = machine([tensor("x")], [node("add", ["x", 1], "y")], ["y", {"updates": "x", "value": "y"}])
    x = floats(1, 2)
    vm["main"](x)
    assert x.tolist() == [2, 3]
    x.flags.writeable = False
    for unwritable in (x, [1.0], x.astype(">f4")):
        with pytest.raises(tvmb.Error, match='"x"'):
            vm["main"](unwritable)


# ---- Outputs ----


def test_outputs_outlive_later_calls_and_the_machine():
    vm = machine(*SUM_AND_DIFFERENCE)
    kept = [vm["main"](floats(i), floats(1))[0].numpy() for i in range(50)]
    del vm
    assert np.concatenate(kept).tolist() == list(range(1, 51))


def test_an_output_aliases_no_input_weight_or_other_output():
    weight = node("constant", [], "w", dtype="f32", value=[1, 2])
    results = ["w", {"name": "y", "value": "x"}, {"name": "z", "value": "x"}]
    vm, x = machine([tensor("x")], [weight], results), floats(3, 4)
    for _ in range(2):
        for output, expected in zip(run(vm, x), [[1, 2], [3, 4], [3, 4]], strict=True):
            assert output.tolist() == expected
            output[:] = -1


def test_outputs_can_be_fed_back(vm):
    pair = floats(1), floats(0)
    for _ in range(10):
        pair = vm["main"](*pair)
    assert lists(pair) == [[32], [0]]


def test_the_caller_can_supply_an_output(vm):
    buffer = floats(0, 0)
    vm.set_output("main", difference=buffer)
    _, difference = vm["main"](floats(5, 7), floats(1, 2))
    assert buffer.tolist() == [4, 5]
    assert np.shares_memory(difference.numpy(), buffer)
    with pytest.raises(tvmb.Error, match="difference"):
        vm["main"](floats(1), floats(1))
    vm.set_output("main", difference=None)
    assert lists(vm["main"](floats(1), floats(1))) == [[2], [0]]


@pytest.mark.parametrize(
    "buffer", [np.zeros(2), floats(0, 0, 0)[::2], np.frombuffer(bytes(8), np.float32), [0.0, 0.0]]
)
def test_an_output_that_cannot_be_written_in_place_is_refused(vm, buffer):
    with pytest.raises(tvmb.Error, match='output "sum"'):
        vm.set_output("main", buffer)


def test_a_function_keeps_its_machine_alive():
    main = identity()["main"]
    assert float(main(floats(3))) == 3


def test_calls_leak_no_objects(vm):
    a, wrong = floats(1, 2), np.zeros(2)

    def calls():
        for _ in range(1000):
            np.from_dlpack(vm["main"](a, b=[1, 2])[0])
            for arguments in ({"a": wrong}, {"c": a}, {"a": a}):
                with pytest.raises(tvmb.Error):
                    vm["main"](**arguments)
        gc.collect()
        sys._clear_type_cache()  # it keeps the names of attributes that were looked up
        return sys.getallocatedblocks(), sys.getrefcount(a), sys.getrefcount(wrong)

    before, after = calls(), calls()
    assert after[0] - before[0] < 100
    assert after[1:] == before[1:]


# ---- Errors ----

ONE = floats(1)


@pytest.mark.parametrize(
    ("positional", "named", "message"),
    [
        ([ONE], {}, 'input "b"'),
        ([ONE, ONE, ONE], {}, '"main" has 2 inputs, but more were given'),
        ([ONE], {"c": ONE}, 'unknown input "c"; the inputs are "a", "b"'),
        ([ONE], {"a": ONE}, 'input "a" is given both by position and by name'),
        (
            [ONE, np.ones(1)],
            {},
            'expected float32, got float64; convert it with .astype("float32")',
        ),
        ([ONE, "text"], {}, 'input "b": expected an array or a number, got str'),
        ([ONE, [[1], [2, 3]]], {}, 'input "b"'),
        ([ONE, ONE[None]], {}, 'input "b"'),
        ([ONE, floats(1, 2)], {}, 'input "b": axis 0 is 2, but "a" set n to 1'),
    ],
)
def test_a_bad_call_says_why_and_the_machine_works_on(vm, positional, named, message):
    vm["main"](ONE, ONE)
    with pytest.raises(tvmb.Error) as caught:
        vm["main"](*positional, **named)
    assert message in str(caught.value)
    assert lists(vm["main"](ONE, ONE)) == [[2], [0]]


def test_an_unknown_function_lists_the_known_ones(vm):
    with pytest.raises(tvmb.Error, match='unknown function "forward"; the functions are "main"'):
        vm["forward"]
    with pytest.raises(tvmb.Error, match='did you mean "main"'):
        vm["mian"]
    with pytest.raises(TypeError, match="name first"):
        vm.set_input(ONE, ONE)


def test_there_are_no_outputs_before_an_invoke_or_after_a_failed_one(vm):
    def code():
        with pytest.raises(tvmb.Error) as caught:
            vm.get_outputs("main")
        return caught.value.code

    assert code() == "invalid_state"
    vm["main"](ONE, ONE)
    with pytest.raises(tvmb.Error):
        vm["main"](ONE, floats(1, 2))
    assert code() == "invalid_state"


def test_the_memory_limit_is_kept():
    vm = machine(*SUM_AND_DIFFERENCE, memory_limit=1 << 20)
    large = np.zeros(1 << 20, np.float32)
    with pytest.raises(tvmb.Error) as caught:
        vm["main"](large, large)
    assert caught.value.code == "out_of_memory"
    assert lists(vm["main"](ONE, ONE)) == [[2], [0]]


def test_trim_gives_back_what_prepare_has_kept():
    chain = [node("softmax", ["x"], "a"), node("softmax", ["a"], "y")]
    vm = machine([tensor("x")], chain, ["y"], threads=1)
    x = np.ones(1 << 23, np.float32)

    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    with pytest.raises(tvmb.Error, match='"x"'):
        vm.prepare()
    with pytest.raises(tvmb.Error, match='"other"'):
        vm.prepare(function="other")
    vm.set_input("main", x)
    vm.prepare()
    prepared = resident()
    vm.trim()
    assert prepared - resident() >= x.nbytes
    assert vm["main"](floats(0, 0)).numpy().tolist() == [0.5, 0.5]


def test_a_parameter_says_whether_it_has_a_default():
    model = graph(*SUM_AND_DIFFERENCE)
    one = node("constant", [], "b", dtype="f32", value=[1])
    model["functions"].append({"name": "main.defaults", "nodes": [one], "outputs": ["b"]})
    inputs = tvmb.compile(tvmb.from_json(model)).functions["main"].inputs
    assert [each.has_default for each in inputs] == [False, True]


@pytest.mark.parametrize("options", [{"device": "abacus"}, {"threads": -1}, {"memory_limit": -1}])
def test_a_bad_option_is_refused(options):
    with pytest.raises(tvmb.Error, match=r"abacus|negative"):
        machine(*SUM_AND_DIFFERENCE, **options)


# ---- Threads ----


def refusal(action):
    try:
        action()
    except tvmb.Error as error:
        return str(error)
    return ""


def test_invoke_frees_the_gil_and_a_second_thread_can_only_cancel():
    vm = tvmb.VirtualMachine(tvmb.compile(scalar_loop()))
    with ThreadPoolExecutor(1) as pool:
        spinning = pool.submit(vm["main"], 2**62)
        while "in use" not in refusal(lambda: vm.get_outputs("main")) and not spinning.done():
            time.sleep(0.001)
        refusals = [
            refusal(lambda: vm.set_input("main", 1)),
            refusal(lambda: vm.invoke("main")),
        ]
        while not spinning.done():
            vm.cancel()
            time.sleep(0.001)
    assert all("give each thread its own" in message for message in refusals)
    assert spinning.exception().code == "cancelled"
    assert int(vm["main"](4)) == 6


def test_threads_share_an_executable_and_get_the_same_bits():
    executable = tvmb.compile(Bert(layers=1).model())
    feeds = [padded_tokens(2, length) for length in range(1, 120, 7)]

    def run_all(threads):
        vm = tvmb.VirtualMachine(executable, threads=threads)
        return [run(vm, **feed)[0].tobytes() for feed in feeds]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run_all, [2, 2, 1, 2])) == [run_all(1)] * 4
