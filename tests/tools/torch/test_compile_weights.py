"""Under torch.compile, weights are compiled in, and are never stale."""

import gc
import weakref

import pytest
import torch
from torch import nn

import tvmb.torch
from support.torch_compiled import assert_close, strictly
from tvmb.torch import _weights

pytestmark = pytest.mark.usefixtures("fresh_dynamo")

X = torch.linspace(-1, 1, 160).view(4, 40)


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def make_model():
    return nn.Sequential(nn.Linear(40, 30), nn.BatchNorm1d(30)).eval()


def input_count(executable):
    return len(executable.functions["main"].inputs)


def replace_data_twice(model):
    """The second tensor may well take the address of the original."""
    for _ in range(2):
        model[0].weight.data = torch.randn(30, 40)


def step_a_fused_optimiser(model):
    model[0].weight.grad = torch.ones(30, 40)
    torch.optim.SGD([model[0].weight], lr=1, fused=True).step()


def update_statistics(model):
    model.train()(X)
    model.eval()


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda model: model.load_state_dict(make_model().state_dict()), id="load"),
        pytest.param(lambda model: model[0].weight[0, 0].add_(1), id="in-place"),
        pytest.param(lambda model: setattr(model[0], "bias", nn.Parameter(X[0, :30])), id="assign"),
        replace_data_twice,
        step_a_fused_optimiser,
        update_statistics,
    ],
)
def test_changed_weights_are_bound_again(change, compilations):
    model = make_model()
    compiled = strictly(model)
    before = compiled(X)
    change(model)
    for _ in range(3):
        assert_close(compiled(X), model(X))
    assert not torch.allclose(before, model(X))
    assert list(map(input_count, compilations)) == [1, 1]


def test_refresh_shows_a_write_through_data():
    model = make_model()
    compiled = strictly(model)
    compiled(X)
    model[0].weight.data[0, 0] += 1
    tvmb.torch.refresh()
    assert_close(compiled(X), model(X))


def test_instances_of_one_class_keep_their_own_weights(compilations):
    models, compiled = [make_model() for _ in range(3)], strictly(lambda model: model(X))
    for model in models * 3:
        assert_close(compiled(model), model(X))
    assert len(compilations) == 3


def test_only_so_many_instances_are_bound(compilations, monkeypatch):
    monkeypatch.setattr(_weights, "MOST_MODELS", 2)
    models, compiled = [make_model() for _ in range(5)], strictly(lambda model: model(X))
    for model in models * 2:
        assert_close(compiled(model), model(X))
    assert list(map(input_count, compilations)) == [1, 1, 7]


def test_a_dead_model_frees_its_weights_and_its_executable(monkeypatch):
    machines = weakref.WeakSet()

    class Recorded(_weights.Machines):
        def __init__(self, *args):
            super().__init__(*args)
            machines.add(self)

    monkeypatch.setattr(_weights, "Machines", Recorded)
    compiled, model = strictly(lambda model: model(X)), make_model()
    compiled(model)
    storage = weakref.ref(model[0].weight.untyped_storage())
    assert len(machines) == 1
    del model
    gc.collect()
    assert (storage(), len(machines)) == (None, 0)


def test_a_new_model_for_each_call_stops_compiling(compilations):
    compiled = strictly(lambda model: model(X))
    for _ in range(20):
        model = make_model()
        assert_close(compiled(model), model(X))
    assert len(compilations) <= _weights.MOST_FLEETING_MODELS + 2


def test_a_weight_that_keeps_changing_is_an_input_until_it_settles(compilations):
    model = make_model()
    compiled = strictly(model)
    for _ in range(2 * _weights.SETTLED_CALLS):
        model[0].bias += 0.01
        assert_close(compiled(X), model(X))
    assert list(map(input_count, compilations)) == [1, 1, 2]
    for _ in range(2 * _weights.SETTLED_CALLS):
        assert_close(compiled(X), model(X))
    assert list(map(input_count, compilations)) == [1, 1, 2, 1]


def test_weights_made_in_inference_mode_are_read_at_each_call(compilations):
    with torch.inference_mode():
        model = make_model()
        compiled = strictly(model)
        for _ in range(3):
            model[0].weight[0, 0] += 1
            assert_close(compiled(X), model(X))
    assert len(compilations) == 1
