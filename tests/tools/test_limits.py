"""The limits of docs/safety.md. Each model is compiled under caps on memory, time and stack, so a
model that is refused is refused quickly, and one at a limit fits."""

import itertools
import json
import resource
from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import in_tmp_path as in_tmp_path
from command_line import refuse, succeed, values, write_graph
from onnx import helper

import compile_time
from onnx_graph import Graph, value_info
from support.json_graphs import node

CAPS = {resource.RLIMIT_AS: 1 << 30, resource.RLIMIT_CPU: 10, resource.RLIMIT_STACK: 1 << 20}
EXPANDED = "too large once it is expanded"


def cap():
    for kind, most in CAPS.items():
        resource.setrlimit(kind, (most, most))


def compile_capped(model, *flags):
    """The size of the file."""
    succeed("compile", model, "-o", "model.tvmb", *flags, preexec_fn=cap)
    return Path("model.tvmb").stat().st_size


def refusal(model, *flags):
    return refuse("compile", model, *(flags or ("-o", "model.tvmb")), preexec_fn=cap)


def saved(name, content):
    if isinstance(content, onnx.ModelProto):
        content = content.SerializeToString()
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


# ---- Each kind of model, at a size ----


def onnx_of_rank(rank):
    g = Graph()
    g.output(g.Unsqueeze(g.input("x", [1]), list(range(rank - 1))))
    return saved("m.onnx", g.model())


def mlir_of_rank(rank):
    t = f"tensor<{'1x' * rank}f32>"
    return saved("m.mlir", f"func.func @main(%x: {t}) -> {t} {{ return %x : {t} }}")


def json_of_rank(rank):
    return write_graph({"x": ("f32", [1] * rank)})


def onnx_calls(depth, times=1, width=1, name="v"):
    """Each function calls the next `times` times, with `width` operands."""
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    g = Graph()
    g.output(g.op("F0", *[g.input("x", [1])] * width, domain="local"))
    model = helper.make_model(g.proto(), opset_imports=opsets)
    for level in range(depth):
        names = [f"{name}{i}" for i in range(times + 1)]
        callee, domain = (f"F{level + 1}", "local") if level + 1 < depth else ("Sum", "")
        nodes = [
            helper.make_node(callee, [x] * width, [y], name="n", domain=domain)
            for x, y in itertools.pairwise(names)
        ]
        inputs = [names[0], *(f"unused{i}" for i in range(width - 1))]
        model.functions.append(
            helper.make_function("local", f"F{level}", inputs, names[-1:], nodes, opsets)
        )
    return saved("m.onnx", model)


def mlir_calls(depth, times=1):
    t = "tensor<f32>"
    text = ""
    for level in range(depth):
        step = f"call @f{level + 1}(X) : ({t}) -> {t}"
        if level + 1 == depth:
            step = f"stablehlo.sine X : {t}"
        body = "".join(f"%v{i + 1} = {step.replace('X', f'%v{i}')}\n" for i in range(times))
        head = f"func.func {'private' if level else ''} @f{level}(%v0: {t}) -> {t}"
        text += f"{head} {{ {body} return %v{times} : {t} }}\n"
    return saved("m.mlir", text)


def mlir_loops(depth):
    t, flag = "tensor<f32>", "tensor<i1>"
    text = f"%r{depth} = stablehlo.sine %a{depth} : {t}"
    for i in reversed(range(depth)):
        text = (
            f"%r{i} = stablehlo.while(%a{i + 1} = %a{i}) : {t}"
            f" cond {{ stablehlo.return %c : {flag} }}"
            f" do {{ {text}\n stablehlo.return %r{i + 1} : {t} }}"
        )
    head = f"func.func @main(%a0: {t}, %c: {flag}) -> {t}"
    return saved("m.mlir", f"{head} {{ {text}\n return %r0 : {t} }}")


def json_loops(depth, grows=False):
    """If they grow, each starts from a fixed size, and so builds its body twice."""
    nodes = [node("sin", ["x"], "y")]
    for _ in range(depth):
        step = node("concat", ["v", "y"], "w", axis=0) if grows else node("add", ["v", "y"], "w")
        body = {"parameters": ["v"], "nodes": [*nodes, step], "condition": "c", "results": ["w"]}
        nodes = [node("while", ["c", "x"], "y", body=body)]
    return write_graph({"x": ("f32", [1]), "c": ("bool", [])}, nodes, ["y"])


def field(number, content):
    """Protobuf's own writer stops short of these depths."""
    length, size = len(content), b""
    while length >= 128:
        length, size = length >> 7, size + bytes([length & 127 | 128])
    return bytes([number << 3 | 2]) + size + bytes([length]) + content


def onnx_branches(depth):
    def graph(nodes):
        return nodes + field(12, field(1, b"y"))

    def plain(op):
        return field(1, helper.make_node(op, ["x"], ["y"]).SerializeToString())

    nodes = plain("Sin")
    for _ in range(depth):
        branches = {b"then_branch": graph(nodes), b"else_branch": graph(plain("Cos"))}
        attributes = (field(5, field(1, name) + field(6, g)) for name, g in branches.items())
        head = helper.make_node("If", ["c"], ["y"]).SerializeToString()
        nodes = field(1, head + b"".join(attributes))
    inputs = value_info("x", "float32", [1]), value_info("c", "bool", [])
    main = graph(nodes) + b"".join(field(11, port.SerializeToString()) for port in inputs)
    return saved("m.onnx", field(7, main) + field(8, b"\x10\x12"))


def onnx_forks(count):
    """Each If gives a rank that only a run can tell."""
    g = Graph()
    x, flags = g.input("x", [1, 2]), g.input("flags", [count], "bool")
    total = g.ReduceSum(x, keepdims=0)
    for i in range(count):
        either = g.choose(g.Gather(flags, i), lambda t: t.Squeeze(x), lambda e: e.Identity(x))
        total = g.Add(total, g.ReduceSum(either, keepdims=0))
    g.output(total)
    return saved("m.onnx", g.model())


def onnx_formula(depth, shares=False):
    """A size whose formula nests. If it `shares` its parts, its text doubles at each level."""
    g = Graph()
    x = g.input("x", ["n"])
    size, other = g.Shape(x), g.Shape(g.input("other", ["m"]))
    for level in range(depth):
        if shares:
            size = g.Mod(g.Add(size, other), g.Add(size, [2]))
        else:
            size = g.Max(size, [level]) if level % 2 else g.Min(size, other)
    g.output(g.Expand(1.0, size))
    return saved("m.onnx", g.model())


def json_brackets(depth):
    size = "(" * (depth - 1) + "n" + ")" * (depth - 1)
    return write_graph({"x": ("f32", ["n"])}, [node("reshape", ["x"], "y", shape=[size])], ["y"])


# ---- Limits ----


@pytest.mark.parametrize(
    ("make", "most", "words"),
    [
        (onnx_of_rank, 12, "12"),
        (mlir_of_rank, 12, "12"),
        (json_of_rank, 12, "12"),
        (onnx_branches, 64, "more than 64 deep"),
        (mlir_loops, 64, "over 64 deep"),
        (json_loops, 64, "over 64 deep"),
        (onnx_calls, 64, "more than 64 deep"),
        (mlir_calls, 128, "over 128 deep"),
        (onnx_forks, 200, "more than 200 ranks"),
        (json_brackets, 256, "than 256 brackets"),
    ],
)
def test_a_model_at_a_limit_compiles_and_one_beyond_is_refused(make, most, words):
    compile_capped(make(most))
    assert words in refusal(make(most + 1))


def test_a_formula_nests_two_thousand_deep():
    """Where a tensor lies in memory is a formula too, a little deeper than its size."""
    compile_capped(onnx_formula(1990))
    assert "over 2000 deep" in refusal(onnx_formula(2002))


def test_brackets_without_end_are_refused():
    assert "depth" in refusal(saved("m.json", "[" * 1_000_000))
    assert "nests over" in refusal(saved("m.mlir", "module {" * 100_000))


@pytest.mark.parametrize(
    "make",
    [
        lambda: onnx_calls(60, times=2),
        lambda: onnx_calls(30, times=2, width=1000),
        lambda: onnx_calls(30, times=2, name="v" * 2000),
        lambda: mlir_calls(60, times=2),
    ],
    ids=["onnx", "many operands", "long names", "stablehlo"],
)
def test_calls_that_double_at_each_level_are_refused(make):
    assert EXPANDED in refusal(make())


def test_calls_may_multiply_a_model_ten_thousand_times():
    compile_capped(onnx_calls(4, times=10))
    compile_capped(mlir_calls(4, times=10))


def test_growing_loops_nest_ten_deep():
    compile_capped(json_loops(10, grows=True))
    assert "built over 1024 times" in refusal(json_loops(11, grows=True))
    assert refusal(json_loops(64, grows=True))


def test_a_formula_too_long_to_write_is_compiled_but_not_saved():
    model = onnx_formula(60, shares=True)
    compile_capped(model)
    assert "too long to save" in refusal(model, "-o", "saved.json", "--emit", "json")
    assert not list(Path().glob("*.json*"))


def test_a_sparse_tensor_cannot_ask_for_any_size():
    g = Graph()
    parts = (onnx.numpy_helper.from_array(np.ones(1, dtype)) for dtype in ("float32", "int64"))
    g.output(g.Constant(sparse_value=helper.make_sparse_tensor(*parts, [1 << 29])))
    assert EXPANDED in refusal(saved("m.onnx", g.model()))


@pytest.mark.parametrize("shape", [[1 << 62, 4], [1 << 32, 1 << 32], [0, 1 << 40, 1 << 40]])
def test_a_size_that_would_overflow_is_refused(shape):
    assert "larger than any memory" in refusal(write_graph({"x": ("f32", shape)}))


@pytest.mark.parametrize("kind", compile_time.KINDS)
def test_a_long_graph_needs_no_more_stack(kind):
    compile_capped(saved("m.onnx", compile_time.make_model(compile_time.KINDS[kind], 8000)))


# ---- Folding ----


def test_many_small_tables_do_not_make_a_large_file():
    table = [node("iota", [], "table", dtype="f32", count=1 << 18)]
    shifted = [node("add", ["table", i + 1], f"t{i}") for i in range(2000)]
    model = write_graph({}, table + shifted, [f"t{i}" for i in range(2000)])
    assert compile_capped(model) < 20 << 20


def test_a_long_chain_on_a_table_is_folded_in_part_and_is_right():
    nodes = [node("iota", [], "t0", dtype="i32", count=1 << 18)]
    nodes += [node("add", [f"t{i}", 1], f"t{i + 1}") for i in range(3000)]
    nodes += [node("reduce", ["t3000"], "y", kind="min", axes=[0])]
    assert compile_capped(write_graph({}, nodes, ["y"])) < 2 << 20
    assert values("model.tvmb") == [[3000]]


def test_a_small_result_of_much_work_is_left_for_run_time():
    g = Graph()
    window = [1 << 20, 1 << 20]
    one = np.ones((1, 1, 1, 1), np.float32)
    g.output(g.MaxPool(one, kernel_shape=window, pads=[(1 << 20) - 1] * 4, strides=[1 << 16] * 2))
    compile_capped(saved("m.onnx", g.model()))
    assert ":pool" in succeed("inspect", "model.tvmb")


def test_a_norm_of_a_long_row_stores_no_row():
    g = Graph()
    x = g.input("x", [1, 1 << 28])
    g.output(g.Div(x, g.Sqrt(g.Add(g.ReduceMean(g.Mul(x, x), [1]), 1e-5))))
    assert compile_capped(saved("m.onnx", g.model())) < 1 << 16
    assert ":norm" in succeed("inspect", "model.tvmb")


# ---- What is large by right ----


def test_thousands_of_functions_compile():
    inputs = [{"name": "x", "dtype": "f32", "shape": [4]}]
    nodes = [node("add", ["x", 1], "sum"), node("tanh", ["sum"], "y")]
    functions = [
        {"name": f"f{i}", "inputs": inputs, "nodes": nodes, "outputs": ["y"]} for i in range(4000)
    ]
    compile_capped(saved("m.json", json.dumps({"tvmb": 1, "functions": functions})))


def test_a_convolution_may_be_repeated_with_the_same_weights():
    g = Graph()
    x = g.input("x", [1, 128, 56, 56])
    weights = g.Identity(np.random.default_rng(0).random((128, 128, 3, 3), np.float32))
    for _ in range(400):
        x = g.Conv(x, weights, pads=[1] * 4)
    g.output(x)
    compile_capped(saved("m.onnx", g.model()))
    assert ":conv_winograd" in succeed("inspect", "model.tvmb")


def test_codes_that_many_layers_share_are_packed_ahead_of_time():
    g = Graph()
    x = g.input("x", [1, 1024])
    codes = g.Identity(np.random.default_rng(0).integers(0, 99, (1024, 1024), np.uint8))
    for _ in range(48):
        x = g.DequantizeLinear(g.QuantizeLinear(x, 0.5), 0.5)
        x = g.MatMul(x, g.DequantizeLinear(codes, 0.25))
    g.output(x)
    assert compile_capped(saved("m.onnx", g.model())) < 1.5 * 1024 * 1024


def test_constant_rows_are_taken_through_their_layers_ahead_of_time():
    g = Graph()
    rows, weights = np.random.default_rng(0).random((2, 512, 512), np.float32)
    weights = g.Identity(weights)
    for _ in range(8):
        rows = g.Tanh(g.MatMul(rows, weights))
    g.output(g.Add(g.input("x", [512]), rows))
    compile_capped(saved("m.onnx", g.model()))
    assert ":matmul" not in succeed("inspect", "model.tvmb")
