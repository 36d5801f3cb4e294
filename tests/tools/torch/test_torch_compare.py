"""`tvmb.compare` beside eager PyTorch."""

import pytest
import torch
from torch import nn

import tvmb
from tvmb.torch._table import LOWERINGS


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True), nn.Tanh())
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x, *, shift):
        self.calls += 1
        x += shift
        return {"none": None, "same": x.shape[0], "y": self.block(x).exp() * self.calls}


def test_agreement_leaves_the_model_and_its_inputs_as_they_were():
    model, x = Model(), torch.ones(3, 4)
    assert tvmb.compare(model, x, {"shift": torch.ones(4)})
    assert (model.calls, x.max()) == (0, 1)


@pytest.mark.parametrize("exported", [False, True])
def test_a_wrong_lowering_is_traced_to_its_node(monkeypatch, exported):
    assert "aten.tanh.default" in LOWERINGS
    monkeypatch.setitem(LOWERINGS, "aten.tanh.default", lambda b, x: x.apply("sigmoid"))
    inputs = {"x": torch.randn(3, 4), "shift": torch.ones(4)}
    found = tvmb.compare(torch.export.export(Model(), (), inputs) if exported else Model(), inputs)
    assert not found
    assert (found.node, found.output) == ("tanh", "y")
    assert str(found).startswith('node "tanh" (aten.tanh.default in block.2) differs')


def test_a_model_that_exports_as_another_has_no_node_to_blame():
    found = tvmb.compare(lambda x: x + torch.compiler.is_exporting(), torch.zeros(2))
    assert (bool(found), found.output, found.node) == (False, "output_0", None)
    assert "is 1.0, but 0.0 in PyTorch" in str(found)


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_torchscript_is_compared_by_its_outputs(monkeypatch):
    scripted = torch.jit.script(nn.Tanh())
    assert tvmb.compare(scripted, torch.ones(2))
    monkeypatch.setitem(LOWERINGS, "aten.tanh.default", lambda b, x: x)
    found = tvmb.compare(scripted, torch.ones(2))
    assert (bool(found), found.node) == (False, None)
