"""Random operators, against the distributions that define them."""

import pytest
import torch
from torch.distributions import Exponential, Normal, Uniform

import tvmb
from support.torch_calls import compile_call, run_call
from support.torch_check import lower_function, runner

aten = torch.ops.aten
COUNT = 20_000
ZEROS = torch.zeros(COUNT)
WEIGHTS = torch.tensor([1.0, 0, 3, 4])
# A true sample of this many is further from its distribution less than once in a million.
DISTANCE = 0.02


def sample(operator, *args, **kwargs):
    torch.manual_seed(1)
    (drawn,) = run_call(compile_call(getattr(operator, "default", operator), *args, **kwargs))
    model = operator(*args, **kwargs)
    assert (drawn.dtype, drawn.shape) == (model.dtype, model.shape)
    return drawn


@pytest.mark.parametrize(
    ("distribution", "call"),
    [
        (Uniform(0, 1), (aten.rand, [COUNT])),
        (Uniform(0, 1), (aten.rand_like, ZEROS.half())),
        (Uniform(-2, 3), (aten.uniform, ZEROS, -2, 3)),
        (Normal(0, 1), (aten.randn, [COUNT])),
        (Normal(1, 2), (aten.normal_functional, ZEROS, 1, 2)),
        (Normal(1, 2), (aten.normal.Tensor_float, ZEROS + 1, 2)),
        (Normal(1, 2), (aten.normal.float_float, 1, 2, [COUNT])),
        (Exponential(3), (aten.exponential, ZEROS, 3)),
    ],
    ids=lambda value: str(value[0]) if isinstance(value, tuple) else "",
)
def test_floats_follow_their_distribution(distribution, call):
    shares = distribution.cdf(sample(*call).float().sort().values)
    assert (shares - torch.linspace(0, 1, COUNT)).abs().max() < DISTANCE


@pytest.mark.parametrize(
    ("chances", "call"),
    [
        (torch.tensor([0, 0, 1, 1, 1]) / 3, (aten.randint.low, 2, 5, [COUNT])),
        (torch.ones(4) / 4, (aten.randint_like, ZEROS, 4)),
        (torch.tensor([0.7, 0.3]), (aten.bernoulli, ZEROS + 0.3)),
        (WEIGHTS / 8, (aten.multinomial, WEIGHTS, COUNT, True)),
        (WEIGHTS / 8, (aten.multinomial, WEIGHTS.expand(COUNT, 4), 1)),
    ],
    ids=lambda value: str(value[0]) if isinstance(value, tuple) else "",
)
def test_choices_have_their_chances(chances, call):
    shares = sample(*call).flatten().long().bincount() / COUNT
    assert (shares - chances).abs().max() < DISTANCE
    assert torch.equal(shares == 0, chances == 0)


def test_choices_without_replacement_do_not_repeat():
    order = sample(aten.randperm, 50).tolist()
    assert order != sorted(order) == list(range(50))
    assert sorted(sample(aten.multinomial, WEIGHTS, 3).tolist()) == [0, 2, 3]


def test_every_draw_differs_and_a_seed_repeats_the_sequence():
    def draws(seed):
        torch.manual_seed(seed)
        x = torch.zeros(4)
        run = runner(lower_function(lambda x: (torch.rand_like(x), torch.rand_like(x)), [x]))
        return torch.cat([*run(x), *run(x)]).tolist()

    assert draws(1) == draws(1)
    assert len({*draws(1), *draws(2)}) == 32


def test_a_generator_and_weights_that_sum_to_zero_are_refused():
    with pytest.raises(tvmb.Error, match="generator"):
        compile_call(aten.rand.generator, [2], generator=torch.Generator())
    with pytest.raises(tvmb.Error, match="weights of a multinomial"):
        run_call(compile_call(aten.multinomial.default, torch.zeros(3), 1))
