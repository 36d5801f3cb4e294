"""Each rule of combine-parallel-matmul, as a graph before and after and by its results."""

import re

import numpy as np
import pytest

import tvmb
from support.json_graphs import graph, node, tensor
from support.onnx_text import assert_same, noise
from support.running import run

PASS = "combine-parallel-matmul"
SIZES = {"m": 3, "p": 2, "q": 7, "r": 1}
MEANINGS = {
    "broadcast_matmul": np.matmul,
    "add": np.add,
    "multiply": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "tanh": np.tanh,
    "negate": np.negative,
}


def parse(text):
    """Statements such as "y = add(a, 1)", in which "a @ b" is a product."""
    for statement in filter(str.strip, re.split(r"[;\n]", text)):
        statement = re.sub(r"(\w+) @ (\w+)", r"broadcast_matmul(\1, \2)", statement)
        name, op, operands = re.fullmatch(r"\s*(\w+) = (\w+)\((.*)\)\s*", statement).groups()
        yield name, op, [x if x[0].isalpha() else float(x) for x in operands.split(", ")]


class Case:
    """Names that begin with y are outputs. The `constants` among the shapes are not inputs."""

    def __init__(self, text, constants=(), **shapes):
        rng = np.random.default_rng(0)
        values = {
            name: rng.standard_normal([SIZES.get(size, size) for size in shape], np.float32)
            for name, shape in shapes.items()
        }
        self.feed = {name: value for name, value in values.items() if name not in constants}
        nodes = [
            node("constant", [], name, dtype="f32", value=values[name].tolist())
            for name in constants
        ]
        for name, op, operands in parse(text):
            nodes.append(node(op, operands, name, source=name))
            values[name] = MEANINGS[op](*(values.get(x, x) for x in operands))
        outputs = [name for name in values if name[0] == "y"]
        self.expected = [values[name] for name in outputs]
        inputs = [tensor(name, shape=shapes[name]) for name in self.feed]
        self.module = tvmb.from_json(graph(inputs, nodes, outputs))

    def after(self, passes=(PASS,), **options):
        """The ops other than views, with the last size of each product."""
        executable = tvmb.compile(self.module, passes=passes, **options)
        results = run(tvmb.VirtualMachine(executable), **self.feed)
        for result, expected in zip(results, self.expected, strict=True):
            np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)
        printed = str(self.module.optimize(passes=passes, **options))
        ops = re.findall(r"\[(?:[^]]*, )?([^],]*)\] = (\w+)\(", printed)
        return " ".join(
            f"matmul:{width.replace(' ', '')}" if op == "matmul" else op
            for width, op in ops
            if op not in ("reshape", "broadcast")
        )


TWO = {"x": ["m", 4], "v": [4, 5], "w": [4, 6]}
JOINED = "concat matmul:11"


def test_products_of_one_left_operand_become_one_and_a_split():
    after = Case("y1 = x @ v; y2 = x @ w", **TWO).module.optimize(passes=PASS)
    expected = graph(
        [tensor(name, shape=shape) for name, shape in TWO.items()],
        [
            node("concat", ["v", "w"], "both", axis=1),
            node("matmul", ["x", "both"], "whole"),
            node("slice", ["whole"], "y1", starts=[0, 0], sizes=["m", 5], steps=[1, 1]),
            node("slice", ["whole"], "y2", starts=[0, 5], sizes=["m", 6], steps=[1, 1]),
        ],
        ["y1", "y2"],
    )
    assert after == tvmb.from_json(expected)


@pytest.mark.parametrize("text", ["y = x @ v", "y1 = x @ v; z = negate(x); y2 = z @ w"])
def test_a_lone_product_is_untouched(text):
    module = Case(text, **TWO).module
    assert module.optimize(passes=PASS) == module


@pytest.mark.parametrize("left", [["m", 4], [2, "m", 4], ["p", 3, "m", 4]])
def test_the_left_operand_may_be_batched(left):
    case = Case("y1 = x @ v; y2 = x @ w", **{**TWO, "x": left})
    assert case.after() == f"{JOINED} slice slice"


FOUR = "y1 = x @ a; y2 = x @ b; y3 = x @ c; y4 = x @ d"


def test_right_operands_are_grouped_by_batch_shape():
    case = Case(FOUR, x=["m", 4], a=[2, 4, 1], b=[4, 2], c=[2, 4, 4], d=[3, 4, 4, 8])
    assert case.after() == "concat matmul:5 slice slice matmul:2 matmul:8"
    case = Case(FOUR, x=["m", 4], a=[2, 4, 1], b=[3, 4, 2], c=[2, 4, 4], d=[2, 4, 8])
    assert case.after() == "concat matmul:13 slice slice slice matmul:2"


def test_any_number_of_widths_may_be_symbolic_in_any_position():
    case = Case(FOUR, x=["m", 4], a=[4, "p"], b=[4, 2], c=[4, "q"], d=[4, "r"])
    assert case.after() == "concat matmul:p+q+r+2 slice slice slice slice"


def test_more_branches_than_a_concatenation_takes():
    text = ";".join(f"y{i} = x @ w{i}" for i in range(70))
    weights = {f"w{i}": [4, 2] for i in range(70)}
    assert Case(text, x=["m", 4], **weights).after().count("matmul") == 1
    assert Case(text, weights, x=["m", 4], **weights).after(None) == "matmul:140" + " slice" * 70


BIASED = "p1 = x @ v; p2 = x @ w; s1 = add(p1, a); s2 = add(b, p2);"


@pytest.mark.parametrize(
    ("a", "b", "joins"),
    [
        ([5], [6], True),
        ([1, 5], [6], True),
        ([5], [], True),
        ([1, 5], ["m", 6], False),
        (["m", 1], ["m", 1], False),
        ([5], [2, 1, 6], False),
    ],
)
def test_biases_join_only_if_every_one_can(a, b, joins):
    case = Case(BIASED.replace("s", "y"), **TWO, a=a, b=b)
    assert case.after() == JOINED + (" concat add slice slice" if joins else " slice slice add add")


def test_biases_of_symbolic_width_join():
    case = Case(BIASED.replace("s", "y"), x=["m", 4], v=[4, "p"], w=[4, "q"], a=["p"], b=["q"])
    assert case.after() == "concat matmul:p+q concat add slice slice"


def test_biases_join_through_the_broadcasts_that_stablehlo_writes():
    text = """func.func @main(%x: tensor<3x4xf32>, %v: tensor<4x3xf32>, %w: tensor<4x3xf32>,
        %a: tensor<3xf32>) -> (tensor<3x3xf32>, tensor<3x3xf32>) {
      %p = stablehlo.dot %x, %v : (tensor<3x4xf32>, tensor<4x3xf32>) -> tensor<3x3xf32>
      %q = stablehlo.dot %x, %w : (tensor<3x4xf32>, tensor<4x3xf32>) -> tensor<3x3xf32>
      %b = stablehlo.broadcast_in_dim %a, dims = [AXIS] : (tensor<3xf32>) -> tensor<3x3xf32>
      %y = stablehlo.add %p, %b : tensor<3x3xf32>
      %z = stablehlo.add %q, %b : tensor<3x3xf32>
      return %y, %z : tensor<3x3xf32>, tensor<3x3xf32>
    }"""
    x, v, a = noise(3, 4), noise(4, 3), noise(3)
    for axis, bias, sums in [("1", a, 1), ("0", a[:, None], 2)]:
        module = tvmb.from_stablehlo(text.replace("AXIS", axis))
        assert str(module.optimize(passes=PASS)).count("add(") == sums
        vm = tvmb.VirtualMachine(tvmb.compile(module, passes=PASS))
        assert_same(run(vm, x, v, -v, a), [bias + x @ v, bias - x @ v])


def test_a_branch_without_a_bias_keeps_the_others_out():
    case = Case("p = x @ v; y1 = add(p, a); y2 = x @ w", **TWO, a=[5])
    assert case.after() == f"{JOINED} slice slice add"


def test_a_product_that_is_also_used_bare_keeps_its_bias_out():
    case = Case("y0 = x @ v; y1 = add(y0, a); p = x @ w; y2 = add(p, b)", **TWO, a=[5], b=[6])
    assert case.after() == f"{JOINED} slice slice add add"


@pytest.mark.parametrize(
    ("first", "second", "after"),
    [
        ("tanh(s1)", "tanh(s2)", "tanh slice slice"),
        ("maximum(s1, 0)", "maximum(s2, 0)", "maximum slice slice"),
        ("maximum(s1, 0)", "maximum(s2, 1)", "slice slice maximum maximum"),
        ("maximum(s1, 0)", "tanh(s2)", "slice slice maximum tanh"),
    ],
)
def test_an_activation_joins_only_if_all_have_the_same(first, second, after):
    ending = f"y1 = {first}; y2 = {second}"
    assert Case(BIASED + ending, **TWO, a=[5], b=[6]).after() == f"{JOINED} concat add {after}"
    assert Case("s1 = x @ v; s2 = x @ w;" + ending, **TWO).after() == f"{JOINED} {after}"


def test_an_activation_follows_biases_that_did_not_join():
    case = Case(BIASED + "y1 = tanh(s1); y2 = tanh(s2)", **TWO, a=[5], b=["m", 6])
    assert case.after() == f"{JOINED} slice slice add add tanh tanh"


def test_an_activation_that_one_branch_lacks_follows_the_split():
    assert (
        Case("p = x @ v; y1 = tanh(p); y2 = x @ w", **TWO).after() == f"{JOINED} slice slice tanh"
    )


INTERLEAVED = "y1 = x @ a; y2 = z @ b; y3 = x @ c; y4 = z @ d; y5 = x @ e"
FIVE = {
    "x": ["m", 4],
    "z": ["m", 4],
    "a": [4, 1],
    "b": [4, 2],
    "c": [4, 4],
    "d": [4, "q"],
    "e": [4, 16],
}


def test_interleaved_groups_are_all_combined():
    after = Case(INTERLEAVED, **FIVE).after()
    assert after == "concat matmul:21 slice slice slice concat matmul:q+2 slice slice"


def test_a_predicate_can_veto_a_group():
    asked = []

    def at_least_three(products):
        asked.append(products)
        return len(products) >= 3

    after = Case(INTERLEAVED, **FIVE).after(may_combine=at_least_three)
    assert after == "concat matmul:21 slice slice slice matmul:2 matmul:q"
    assert asked[1] == [tvmb.Product("y2", 4, 2), tvmb.Product("y4", 4, None)]


def test_a_right_operand_made_after_the_first_product_moves_up():
    case = Case("p = x @ v; y1 = tanh(p); u = negate(w); y2 = x @ u", **TWO)
    assert case.after() == f"negate {JOINED} slice slice tanh"


def test_a_right_operand_that_depends_on_another_branch_stays_out():
    text = "y1 = x @ v; u = tanh(y1); y2 = x @ u; y3 = x @ w"
    assert Case(text, **{**TWO, "x": [4, 4]}).after() == f"{JOINED} slice slice tanh matmul:5"


def test_groups_that_feed_each_other_make_no_cycle():
    text = "y1 = x @ v; y2 = z @ w; y3 = x @ y2; y4 = z @ y1"
    after = Case(text, x=[4, 4], z=[4, 4], v=[4, 5], w=[4, 6]).after()
    assert after == f"matmul:5 {JOINED} slice slice matmul:6"


def test_a_bias_that_is_another_branch_stays_out():
    case = Case("p = x @ v; y2 = x @ w; y1 = add(p, y2)", x=[1, 4], v=[4, 5], w=[4, 5])
    assert case.after() == "concat matmul:10 slice slice add"


def test_the_usual_order_combines_only_where_the_concatenation_folds():
    text = "y1 = x @ v; y2 = x @ w; y3 = x @ u"
    assert Case(text, **TWO, u=[4, 8]).after(None) == "matmul:5 matmul:6 matmul:8"
    assert Case(text, ["v", "u"], **TWO, u=[4, 8]).after(None) == "matmul:13 slice slice matmul:6"
    unfused = Case(text, ["v", "u"], **TWO, u=[4, 8]).after(None, disabled_passes=PASS)
    assert unfused == "matmul:5 matmul:6 matmul:8"


def test_in_the_usual_order_constant_biases_join_past_a_branch_without_one():
    case = Case("p = x @ v; y1 = add(p, a); y2 = x @ w", ["v", "w", "a"], **TWO, a=[5])
    assert case.after(None) == "matmul:11 slice slice"
