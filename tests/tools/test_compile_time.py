"""The benchmark of compile time builds graphs of the size that it says, and judges their times."""

import onnx
import pytest

import compile_time
import tvmb


def node_count(graph):
    inner = (attribute.g for node in graph.node for attribute in node.attribute)
    return len(graph.node) + sum(map(node_count, inner))


@pytest.mark.parametrize("kind", compile_time.KINDS)
def test_each_kind_of_graph_has_its_size_and_is_not_optimised_away(kind):
    model = compile_time.make_model(compile_time.KINDS[kind], 400)
    assert 390 <= node_count(onnx.load_from_string(model).graph) <= 401
    assert len(str(tvmb.from_onnx(model).optimize()).splitlines()) > 10


@pytest.mark.parametrize(
    ("small", "large", "passes"), [(0.1, 1.2, True), (0.1, 1.4, False), (0.5, 5.1, False)]
)
def test_a_row_fails_on_its_time_or_its_growth(small, large, passes, monkeypatch):
    times = [(0, small), (large / 2, large / 2)]
    monkeypatch.setattr(compile_time, "median_times", lambda *_: times)
    assert compile_time.measure("chain", 100, 1)["passes"] == passes
