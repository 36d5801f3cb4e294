"""Under torch.compile the forward pass runs on the VM, and gradients are eager PyTorch's."""

import copy

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad

import tvmb
from support.torch_compiled import assert_close, strictly

pytestmark = pytest.mark.usefixtures("fresh_dynamo")


def gradients_of(function, *inputs):
    torch.manual_seed(1)
    leaves = [x.clone().requires_grad_() for x in inputs]
    outputs = function(*leaves)
    sum(output.sin().sum() for output in outputs).backward()
    return outputs, [output.requires_grad for output in outputs], [x.grad for x in leaves]


def assert_same_gradients(function, caller=lambda function: function, **settings):
    inputs = torch.randn(2, 4, 3)
    ours = gradients_of(caller(strictly(function, **settings)), *inputs)
    assert_close(ours, gradients_of(caller(function), *inputs))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_model_trains_as_in_eager(dynamic, compilations):
    ours = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 2))
    theirs, batches = copy.deepcopy(ours), torch.randn(8, 5, 6)
    for model in (strictly(ours, dynamic=dynamic), theirs):
        torch.manual_seed(1)
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
        for x in batches:
            optimiser.zero_grad()
            model(x).square().mean().backward()
            optimiser.step()
    assert_close(ours.state_dict(), theirs.state_dict())
    assert 1 <= len(compilations) <= 3


def test_the_backward_pass_sees_the_dropout_of_the_forward_pass():
    assert_same_gradients(lambda x, y: (nn.functional.dropout(x.t() * 2) * y.t(),))


def test_random_numbers_that_cannot_be_drawn_again_are_an_error():
    x = torch.randn(9, 9, requires_grad=True)
    y = strictly(lambda x: x * torch.bernoulli(x.detach().t(), 0.5))(x)
    with pytest.raises(tvmb.Error, match="random"):
        y.sum().backward()


def test_outputs_without_a_gradient_and_unused_inputs_have_none():
    assert_same_gradients(lambda x, y: (x * 2, x.argmax(), (x + y).detach(), x * y.detach()))


def test_an_input_computed_from_another_is_counted_once():
    assert_same_gradients(lambda x, y: (x * y,), lambda inner: lambda x, y: inner(x, x * y))


def test_gradients_pass_through_aliases():
    def function(x, y):
        z = x * y
        return z, z[1:], x.t(), y.contiguous()

    assert_same_gradients(function)


def test_gradients_pass_through_writes_on_both_sides_of_a_break():
    def function(x, y):
        z = (x @ y.t()).view(2, 8)
        torch._dynamo.graph_break()
        z.mul_(x[0, 0]).relu_()
        torch._dynamo.graph_break()
        return (z + 1,)

    assert_same_gradients(function, lambda inner: lambda x, y: [inner(x, y)[0].add_(1)])


def test_a_write_gives_a_plain_tensor_a_history():
    def caller(inner):
        def call(x, y):
            total = torch.zeros(4, 3)
            inner(total, x, y)
            return [total]

        return call

    assert_same_gradients(lambda total, x, y: total.add_(x * y), caller)


def test_grad_mode_within_a_graph_is_kept():
    def function(x, y):
        with torch.no_grad():
            frozen = x * y
            torch._dynamo.graph_break()
            frozen = frozen + x
        return frozen, frozen * y

    assert_same_gradients(function)
    assert torch.is_grad_enabled()


def test_a_custom_backward_is_used():
    class Reversal(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 1

        @staticmethod
        def backward(context, gradient):
            return -gradient

    assert_same_gradients(lambda x, y: (Reversal.apply(x) * y,))


def test_second_derivatives_are_right():
    x = torch.tensor(2.0, requires_grad=True)
    (first,) = torch.autograd.grad(strictly(lambda x: x**3)(x), x, create_graph=True)
    assert (first.item(), torch.autograd.grad(first, x)[0].item()) == (12, 12)


def test_a_backward_pass_after_an_input_was_written_is_an_error():
    weight, x = torch.ones(3, requires_grad=True), torch.ones(3)
    y = strictly(lambda weight, x: (weight * x.sin()).sum())(weight, x)
    x.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_a_returned_view_of_a_written_input_is_refused():
    x = torch.ones(3, requires_grad=True)
    with pytest.raises(tvmb.Error, match="gradient"):
        strictly(lambda x: x.mul_(2)[1:])(x * 1)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_forward_mode_runs_eagerly():
    compiled = torch.compile(lambda x: x * 3, backend="tvmb")
    compiled(torch.ones(2))
    with forward_ad.dual_level(), pytest.warns(UserWarning, match="forward-mode"):
        tangent = forward_ad.unpack_dual(compiled(forward_ad.make_dual(*torch.ones(2, 2)))).tangent
    assert tangent.tolist() == [3, 3]
