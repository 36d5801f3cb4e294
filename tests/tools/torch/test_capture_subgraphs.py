"""capture_subgraphs gives a function for each graph that torch.compile captures."""

import pytest
import torch
from torch import nn

import tvmb
from support.torch_compiled import assert_close, strictly
from tvmb.torch import capture_subgraphs

pytestmark = pytest.mark.usefixtures("fresh_dynamo")


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.lin = nn.Linear(100, 10)

    def forward(self, x, add_one=False):
        if add_one:
            x = x + 1
        return torch.relu(self.lin(x))


def input_names(module):
    functions = tvmb.compile(module).functions
    return {name: [x.name for x in signature.inputs] for name, signature in functions.items()}


def run(module, name, *inputs):
    results = tvmb.VirtualMachine(tvmb.compile(module))[name](*inputs)
    return [torch.from_dlpack(y) for y in (results if isinstance(results, tuple) else [results])]


@pytest.mark.parametrize("keywords", [{}, {"add_one": True}])
def test_a_model_is_one_function_of_its_input_and_weights(keywords):
    model, x = Model(), torch.randn(10, 100)
    module = capture_subgraphs(model, x, **keywords)
    assert input_names(module) == {"subgraph_0": ["x", "lin.weight", "lin.bias"]}
    assert_close(run(module, "subgraph_0", x, *model.parameters()), [model(x, **keywords)])


def test_a_branch_on_data_gives_two_functions():
    def function(a, b):
        x = a / (torch.sin(a) + 1)
        if torch.sum(b) < 1:
            b = b * -1
        return x * b

    a, b = torch.rand(10), -torch.rand(10)
    module = capture_subgraphs(function, a, b)
    assert input_names(module) == {"subgraph_0": ["a", "b"], "subgraph_1": ["b", "x"]}
    quotient, condition = run(module, "subgraph_0", a, b)
    assert_close([quotient, condition], [a / (a.sin() + 1), torch.tensor(True)])
    assert_close(run(module, "subgraph_1", b, quotient), [function(a, b)])


def test_inputs_are_in_the_order_of_the_call_and_the_state_dict():
    class Late(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.lin = nn.BatchNorm1d(3), nn.Linear(3, 3, bias=False)

        def forward(self, first, extra):
            return self.norm(self.lin(extra["mask"])) + first

    module = capture_subgraphs(Late().eval(), torch.ones(2, 3), extra={"mask": torch.ones(2, 3)})
    norm = [f"norm.{name}" for name in ("weight", "bias", "running_mean", "running_var")]
    assert input_names(module) == {"subgraph_0": ["first", "extra.mask", *norm, "lin.weight"]}


def test_an_input_that_is_written_is_written_by_the_function():
    module = capture_subgraphs(lambda x: x.add_(1) * 2, torch.zeros(2))
    x = torch.ones(2)
    assert (run(module, "subgraph_0", x)[0].tolist(), x.tolist()) == ([4, 4], [2, 2])


def test_capturing_leaves_the_caches_of_torch_compile_alone(compilations):
    def function(x):
        return x + 1

    compiled = strictly(function)
    compiled(torch.ones(2))
    for size in range(2, torch._dynamo.config.recompile_limit + 4):
        (x,) = (
            tvmb.compile(capture_subgraphs(function, torch.ones(size)))
            .functions["subgraph_0"]
            .inputs
        )
        assert x.shape == (size,)
    compiled(torch.ones(2))
    assert len(compilations) == 1
    compiled(torch.ones(2, dtype=torch.float64))
    assert compilations[1].functions["main"].inputs[0].shape == (2,)


def test_an_unsupported_operator_is_named():
    with pytest.raises(tvmb.Error, match="linalg_eigh"):
        capture_subgraphs(lambda x: torch.linalg.eigvalsh(x), torch.eye(3))


def test_a_call_with_no_graph_is_an_error():
    with pytest.raises(tvmb.Error, match="no graph"):
        capture_subgraphs(lambda x: x, torch.ones(1))
