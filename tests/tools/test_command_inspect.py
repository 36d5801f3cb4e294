"""The arena's formula and the drawing, both of which `tvmb inspect` recovers from the bytecode."""

import itertools
import json
import operator
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from command_line import ENCODER, ROOT, compiled, refuse, report, succeed, write_graph
from command_line import in_tmp_path as in_tmp_path

from support.json_graphs import node

POWER_ITERATION = ROOT / "docs/examples/power_iteration.json"
INTEGER_OPS = {
    "iadd": operator.add,
    "isubtract": operator.sub,
    "imultiply": operator.mul,
    "idivide": operator.floordiv,
    "imin": min,
    "imax": max,
}


def products():
    """A chain whose results have unrelated sizes, and so share slots by their maximum."""
    inputs = {f"w{i}": ("f32", ["abcde"[i % 5], "abcde"[(i + 1) % 5]]) for i in range(9)}
    nodes = [
        node("matmul", [f"p{i - 1}" if i > 1 else "w0", f"w{i}"], f"p{i}") for i in range(1, 9)
    ]
    return write_graph(inputs, nodes, ["p8"])


def reserved_by(bytecode, sizes):
    """Runs the integer instructions of a listing."""
    shapes = dict(re.findall(r"input (t\d+) .*\[(.*)\]", bytecode))
    registers, total = {}, 0
    for opcode, operands in re.findall(r"^ +\d+  (\w+) +(.*)", bytecode, re.MULTILINE):
        target, *sources = operands.split(", ")
        if opcode == "dimension":
            registers[target] = sizes[shapes[sources[0]].split(", ")[int(sources[1])]]
        elif opcode in INTEGER_OPS or opcode == "reserve":
            values = [registers.get(each, 0) if each[0] == "i" else int(each) for each in sources]
            total += values[0] if opcode == "reserve" else 0
            registers[target] = INTEGER_OPS.get(opcode, int)(*values)
    return total


@pytest.mark.parametrize("sizes", [(1, 1, 1, 1, 1), (3, 70, 5, 1001, 9), (17, 2, 333, 4, 50)])
@pytest.mark.parametrize(
    ("model", "symbols"),
    [(products, "abcde"), (lambda: ENCODER, ["batch", "length"]), (lambda: POWER_ITERATION, "n")],
)
def test_the_arenas_formula_gives_what_the_bytecode_reserves(model, symbols, sizes):
    known = dict(zip(symbols, sizes, strict=False))
    found = report("inspect", model(), *(f"--dim={name}={size}" for name, size in known.items()))
    arena = found["functions"][0]["arena"]
    assert arena["bytes"] == reserved_by(found["bytecode"], known) > 0
    scope = {"floordiv": operator.floordiv, **known}
    for name, formula in arena["terms"].items():
        scope[name] = eval(formula, scope)
    assert eval(arena["formula"], scope) == arena["bytes"]


def test_a_size_that_depends_on_the_data_leaves_the_arena_open():
    nodes = [node("true_positions", ["x"], "at"), node("reduce", ["at"], "y", axes=[0])]
    model = write_graph({"x": ("bool", ["n"])}, nodes, ["y"])
    arena = report("inspect", model, "--dim", "n=9")["functions"][0]["arena"]
    (name,) = (name for name, formula in arena["terms"].items() if formula is None)
    assert arena["bytes"] is None
    assert f"{name} is known only as it runs" in succeed("inspect", model)


def test_the_manuals_report_is_the_real_one():
    shown = (ROOT / "docs/command.md").read_text().split("--dim n=1000\n...\n")[1].split("```")[0]
    assert shown in succeed("inspect", POWER_ITERATION, "--brief", "--dim", "n=1000")


def test_sizes_are_those_of_the_file():
    weight = {"op": "constant", "outputs": ["y"], "dtype": "i16", "value": list(range(100))}
    found = report("inspect", write_graph({}, [weight], ["y"]))
    assert found["bytes"] == Path(compiled("graph.json")).stat().st_size
    assert found["weight_bytes"] == 200


def test_a_pickled_model_is_not_opened():
    Path("model.pt2").write_text("PK")
    assert "compile it first" in refuse("inspect", "model.pt2")


def render(model, form):
    source = succeed("inspect", model, "--dot")
    result = subprocess.run(["dot", f"-T{form}"], input=source, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_branches_and_loops_are_clusters_and_values_flow_through_them():
    branch = node("if", ["flag"], "next")
    branch["then"] = {"nodes": [node("exp", ["v"], "up")], "results": ["up"]}
    branch["else"] = {"nodes": [node("matmul", ["v", "v"], "down")], "results": ["down"]}
    body = [node("add", ["i", 1], "j"), node("less", ["j", "trips"], "again")]
    body += [node("less", ["i", 2], "flag"), branch]
    loop = {"op": "while", "inputs": [True, "x", "start"], "outputs": ["y", "count"]}
    loop["body"] = {"parameters": ["v", "i"], "nodes": body}
    loop["body"] |= {"condition": "again", "results": ["next", "j"]}
    inputs = {"x": ("f32", ["n", "n"]), "start": ("i64", []), "trips": ("i64", [])}
    model = write_graph(inputs, [loop], ["y"])
    assert succeed("inspect", model, "--dot") == succeed("inspect", compiled(model), "--dot")

    drawing = json.loads(render("model.tvmb", "dot_json"))
    titles = [each["label"].split("\\n")[0] for each in drawing["objects"]]
    clusters = {
        each["label"]: {titles[index] for index in each["nodes"]}
        for each in drawing["objects"]
        if "nodes" in each
    }
    assert (clusters["then"], clusters["else"]) == ({"map"}, {"matmul"})
    assert clusters["branch"] == {"if", "map", "matmul", "either"} < clusters["loop"]
    assert clusters["main"] - clusters["loop"] >= {"x", "y"}
    edges = {(titles[edge["tail"]], titles[edge["head"]]) for edge in drawing["edges"]}
    path = ["x", "carried", "map", "either", "carried", "matmul", "either", "y"]
    assert set(itertools.pairwise(path)) <= edges


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests/golden").rglob("*.tvmb")), ids=lambda p: p.name
)
def test_every_instruction_can_be_drawn(path):
    drawn = json.loads(render(path, "dot_json"))["objects"]
    calls = re.findall(r"^ +\d+  call(?:back)? ", succeed("inspect", path), re.MULTILINE)
    assert sum(each.get("fillcolor") == "#dae8fc" for each in drawn) == len(calls)


def test_names_in_a_drawing_stay_text():
    name = 'a"]; b -> c \\N &lt; <b>{é|}\\'
    svg = render(write_graph({name: ("f32", ["'\x1b\n'"])}), "svg")
    texts = [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]
    assert texts.count(name) == 2
    assert "f32['\\x1b\\x0a']" in "".join(texts)
