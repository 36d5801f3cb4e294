"""What the code generator makes of scalars, views, carried tensors and the arena."""

import itertools
import json
import re

import numpy as np
import pytest

import tvmb


def node(op, inputs, output, **attributes):
    return {"op": op, "inputs": inputs, "outputs": output.split(), **attributes}


def loop(carried, outputs, parameters, nodes, results):
    """Runs `nodes` as many times as the input "trips" says, counting in "i"."""
    body = {
        "parameters": ["i", *parameters],
        "nodes": [*nodes, node("add", ["i", 1], "j"), node("less", ["j", "trips"], "more")],
        "condition": "more",
        "results": ["j", *results],
    }
    return [
        node("constant", [], "start", dtype="i64", value=0),
        node("less", ["start", "trips"], "any"),
        node("while", ["any", "start", *carried], f"count {outputs}", body=body),
    ]


def compiled(inputs, nodes, outputs, level=2):
    declared = [{"name": n, "dtype": t[0], "shape": t[1:]} for n, t in inputs.items()]
    function = {"inputs": declared, "nodes": nodes, "outputs": outputs}
    graph = json.dumps({"tvmb": 1, "functions": [function]})
    return tvmb.compile(tvmb.from_json(graph.encode()), opt_level=level)


def instructions(executable):
    return re.findall(r"^ +\d+ +([a-z_]+)", executable.disassemble(), re.MULTILINE)


def run(executable, *inputs, **options):
    results = tvmb.VirtualMachine(executable, **options)["main"](*inputs)
    return [r.numpy() for r in results] if isinstance(results, tuple) else results.numpy()


COMMON = ["add", "subtract", "multiply", "divide", "equal", "not_equal", "less", "less_equal"]
INTEGER = [*COMMON, "remainder", "floor_divide", "modulo", "minimum", "maximum"]
SCALARS = {
    "i8": (np.int8, [-128, -7, -1, 0, 2, 127], INTEGER),
    "u32": (np.uint32, [0, 1, 7, 2**32 - 1], INTEGER),
    "i64": (np.int64, [-(2**63), -7, -1, 0, 2, 2**63 - 1], INTEGER),
    "f32": (np.float32, [-np.inf, -0.0, 0.1, 3, 3e38, np.nan], COMMON),
    "f64": (np.float64, [-1e300, -0.0, 0.1, 3, np.nan], COMMON),
    "bool": (np.bool_, [False, True], ["and", "or", "xor", "equal", "less"]),
}


@pytest.mark.parametrize("dtype", SCALARS)
def test_scalar_instructions_give_what_the_kernels_give(dtype):
    kind, values, functions = SCALARS[dtype]
    unary = ["not"] if dtype == "bool" else ["negate"] if "f" in dtype else ["negate", "abs"]
    work = [node(function, ["a", "b"], function) for function in functions]
    work += [node(function, ["a"], function) for function in unary]
    work += [node("cast", ["a"], f"as_{to}", dtype=to) for to in SCALARS if to != dtype]
    names = [step["outputs"][0] for step in work]
    # A branch hands its scalars over in registers.
    branch = node("if", ["keep"], "a b", then={"results": ["x", "y"]})
    branch["else"] = {"results": ["y", "x"]}
    scalar = compiled({"keep": ["bool"], "x": [dtype], "y": [dtype]}, [branch, *work], names)
    assert "call" not in instructions(scalar)
    assert "return" in instructions(scalar)

    pairs = np.array(list(itertools.product(values, repeat=2)), kind)
    kernels = compiled({"a": [dtype, "n"], "b": [dtype, "n"]}, work, names)
    expected = run(kernels, pairs[:, 0], pairs[:, 1])
    for row, (x, y) in enumerate(pairs):
        actual = run(scalar, True, np.array(x), np.array(y))
        for name, got, wanted in zip(names, actual, expected, strict=True):
            np.testing.assert_array_equal(got, wanted[row], f"{name}({x}, {y})", strict=True)


def test_a_counter_costs_one_instruction_a_trip():
    nodes = loop(["start"], "y", ["so_far"], [node("add", ["so_far", "i"], "total")], ["total"])
    executable = compiled({"trips": ["i64"]}, nodes, ["count", "y"])
    code = instructions(executable)
    assert code[code.index("jump_unless") + 1 :][:2] == ["iadd", "count_up"]
    for trips in (0, 1, 10):
        assert run(executable, trips) == [trips, sum(range(trips))]


def test_a_scalar_loop_is_only_its_arithmetic():
    body = [node("add", ["a", "b"], "sum"), node("add", ["so_far", "i"], "total")]
    nodes = [node("constant", [], "one", dtype="i64", value=1)]
    nodes += loop(
        ["start", "one", "start"], "p q r", ["a", "b", "so_far"], body, ["b", "sum", "total"]
    )
    executable = compiled({"trips": ["i64"]}, nodes, ["p", "r"])
    code = instructions(executable)
    trip = code[code.index("jump_unless") + 1 : code.index("jump_if")]
    assert trip.count("imove") <= 2, "only the pair that rotates is moved"
    assert set(trip) == {"iadd", "iless", "imove"}
    assert run(executable, 10) == [55, 45]


@pytest.mark.parametrize("shape", [[], [3]])
def test_a_loop_may_rotate_what_it_carries(shape):
    inputs = {"trips": ["i64"], **{name: ["f32", *shape] for name in "xyz"}}
    nodes = loop(["x", "y", "z"], "p q r", ["a", "b", "c"], [], ["c", "a", "b"])
    executable = compiled(inputs, nodes, ["p", "q", "r"])
    values = [np.full(shape, i, np.float32) for i in range(3)]
    for trips in range(4):
        np.testing.assert_array_equal(run(executable, trips, *values), np.roll(values, trips, 0))


@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_carried_tensor_grows_in_place_along_any_axis(axis, level):
    body = [
        node("cast", ["i"], "step", dtype="f32"),
        node("add", ["x", "step"], "part"),
        node("concat", ["so_far", "part"], "longer", axis=axis),
    ]
    nodes = loop(["x"], "y", ["so_far"], body, ["longer"])
    executable = compiled({"trips": ["i64"], "x": ["f32", 2, "n", 4]}, nodes, ["y"], level)
    assert "grow" in instructions(executable)
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    for trips in (0, 1, 9):
        expected = np.concatenate([x, *(x + i for i in range(trips))], axis)
        np.testing.assert_array_equal(run(executable, trips, x), expected)


def scatter_loop(results, outputs):
    body = [
        node("reshape", ["i"], "at", shape=[1]),
        node("cast", ["i"], "step", dtype="f32"),
        node("scatter", ["now", "at", "step"], "next", collapsed_axes=[0], indexed_axes=[0]),
    ]
    nodes = loop(["x", "x"], "y before", ["now", "old"], body, results)
    return compiled({"trips": ["i64"], "x": ["f32", "n"]}, nodes, outputs)


def test_a_carried_tensor_is_updated_in_place():
    x = np.ones(1 << 18, np.float32)
    room_for_one_copy = x.nbytes * 3 // 2
    y = run(scatter_loop(["next", "old"], ["y"]), 5, x, threads=1, memory_limit=room_for_one_copy)
    np.testing.assert_array_equal(y[:6], [0, 1, 2, 3, 4, 1])
    assert (x == 1).all()


def test_an_update_spares_a_value_that_is_still_needed():
    y, before = run(scatter_loop(["next", "now"], ["y", "before"]), 3, np.full(4, 9, np.float32))
    np.testing.assert_array_equal([y, before], [[0, 1, 2, 9], [0, 1, 9, 9]])


def test_views_reach_a_kernel_without_a_copy():
    nodes = [
        node("transpose", ["x"], "t", order=[1, 0]),
        node("slice", ["t"], "s", starts=[5, 0], sizes=[4, "n"], steps=[-1, 1]),
        node("reshape", ["s"], "r", shape=[2, 2, 1, "n"]),
        node("broadcast", ["r"], "b", shape=[2, 2, 3, "n"]),
        node("reduce", ["b"], "y", kind="sum", axes=[2]),
    ]
    executable = compiled({"x": ["f32", "n", 6]}, nodes, ["y"])
    assert [instructions(executable).count(name) for name in ("view", "call")] == [1, 1]
    x = np.arange(18, dtype=np.float32).reshape(3, 6)
    np.testing.assert_array_equal(run(executable, x), 3 * x.T[5:1:-1].reshape(2, 2, 1, 3))


def test_a_long_chain_reuses_its_memory():
    nodes = [node("negate", [f"v{i}"], f"v{i + 1}") for i in range(41)]
    executable = compiled({"v0": ["f32", "n"]}, nodes, ["v41"], level=0)
    x = np.ones(1 << 20, np.float32)
    np.testing.assert_array_equal(run(executable, x, memory_limit=4 * x.nbytes), -x)
