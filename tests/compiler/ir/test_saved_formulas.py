"""A formula that is saved and read back is the same formula."""

import pytest

import tvmb
from support.json_graphs import graph, node, tensor


@pytest.mark.parametrize("formula", ["0 - (a - 7) * (b + 1)", "0 - (a - b) * (b - 2 * a) * 3"])
def test_a_formula_survives_saving(formula, tmp_path):
    sizes = node("dims", [], "y", dtype="i64", elements=[formula])
    module = tvmb.from_json(graph([tensor("x", shape=["a", "b"])], [sizes], ["y"]))
    module.save(tmp_path / "graph.json")
    assert tvmb.from_json(tmp_path / "graph.json") == module
