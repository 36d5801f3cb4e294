"""Graphs from torch.fx.symbolic_trace, with the shapes and dtypes of their inputs."""

import numpy as np
import pytest
import torch
from torch import nn

import tvmb
from support.torch_programs import assert_runs_like, machine


def translate(model, *specs):
    return tvmb.torch.from_fx(torch.fx.symbolic_trace(model), specs)


def test_fixed_shapes_and_example_tensors_give_one_module():
    model = nn.Sequential(nn.Linear(100, 10), nn.ReLU())
    module = translate(model, ((2, 100), "float32"))
    assert (
        module == translate(model, torch.ones(2, 100)) == translate(model, ([2, 100], np.float32))
    )
    assert_runs_like(machine(module), model, torch.randn(2, 100))


def test_named_sizes_stay_symbolic_through_strided_layers():
    model = nn.Sequential(nn.Conv2d(3, 4, 3, stride=2), nn.MaxPool2d(2), nn.Flatten(2)).eval()
    executable = tvmb.compile(translate(model, (("n", 3, "height", "width"), torch.float32)))
    assert executable.functions["main"].inputs[0].shape == ("n", 3, "height", "width")
    for shape in ((1, 3, 5, 5), (2, 3, 17, 12)):
        assert_runs_like(tvmb.VirtualMachine(executable), model, torch.randn(shape))


def test_axes_with_one_name_must_agree():
    def model(x, y):
        return x.view(x.size(0), -1).sum(1), y * 2

    vm = machine(translate(model, (("n", 2, 3), "float32"), (("n",), "int64")))
    assert_runs_like(vm, model, torch.randn(3, 2, 3), torch.arange(3))
    with pytest.raises(tvmb.Error, match='"x" set n to 3'):
        vm["main"](torch.randn(3, 2, 3), torch.arange(4))


def test_a_short_table_bounds_a_named_size():
    class Positions(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Parameter(torch.randn(10))

        def forward(self, x):
            return x + self.table[: x.size(0)]

    model = Positions()
    vm = machine(translate(model, (("length",), "float32")))
    assert_runs_like(vm, model, torch.randn(10))
    with pytest.raises(tvmb.Error, match="length must be at most 10"):
        vm["main"](torch.randn(11))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (((2, 4), "float33"), "is no dtype"),
        (((-1, 4), "float32"), "a number or a name"),
        ((2, 4), "a pair of a shape and a dtype"),
        (((2, 5), "float32"), "export failed"),
    ],
)
def test_a_wrong_specification_is_explained(spec, message):
    with pytest.raises(tvmb.Error, match=message):
        translate(nn.Linear(4, 2), spec)
