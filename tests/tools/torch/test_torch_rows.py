"""Embedding bags, distances and recurrent layers, against PyTorch's operators."""

import math

import pytest
import torch

import tvmb
from support.torch_calls import (
    assert_call_matches,
    compile_call,
    each,
    run_call,
    small_integers,
    tensor,
)

aten = torch.ops.aten


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32], ids=str)
@pytest.mark.parametrize("mode", range(3))
@pytest.mark.parametrize("padding", [None, 2, -1])
@pytest.mark.parametrize("ends_with_length", [False, True])
def test_embedding_bags_with_empty_ones(dtype, mode, padding, ends_with_length):
    indices = tensor(9, dtype=dtype, fill=lambda shape: torch.randint(5, shape))
    offsets = tensor(6, dtype=dtype, fill=lambda _: torch.tensor([0, 0, 3, 3, 4, 9]))
    options = False, mode, False, None if mode else tensor(9), ends_with_length
    operands = tensor(5, "d"), indices, offsets, *options
    sizes = each(d=[4, 1])
    assert_call_matches(aten.embedding_bag.padding_idx, *operands, padding, at=sizes, results=1)
    assert_call_matches(aten._embedding_bag, *operands, at=sizes, results=1)


def test_a_bag_of_maxima_names_their_rows():
    indices = tensor("n", dtype=torch.int64, fill=lambda shape: torch.randint(5, shape))
    operands = tensor(5, 3, dtype=torch.float64), indices, torch.tensor([0, 2, 2]), False, 2
    assert_call_matches(aten._embedding_bag, *operands, at=each(n=[7, 2]))


@pytest.mark.parametrize("offsets", [[1, 2], [0, 4], [0, -1]])
def test_misplaced_offsets_are_an_error(offsets):
    operands = torch.ones(2, 2), torch.tensor([0, 1, 0]), tensor(2, dtype=torch.int64)
    executable = compile_call(aten._embedding_bag.default, *operands)
    with pytest.raises(tvmb.Error, match="offsets must rise from 0"):
        run_call(executable, torch.tensor(offsets))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, math.inf])
def test_distances(dtype, p):
    sizes = each(n=[5, 1, 0, 2], m=[3, 1, 2, 2], k=[4, 1, 3, 0])
    x, y, z = (
        tensor(*shape, dtype=dtype, fill=small_integers)
        for shape in ((2, 1, "n", "k"), (3, "m", "k"), "nk")
    )
    assert_call_matches(aten._cdist_forward, x, y, p, None, at=sizes)
    assert_call_matches(aten._pdist_forward, z, p, at=sizes)


STEPS = each(t=[5, 1, 9], n=[2, 3, 1])


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(
    ("name", "layer", "options"),
    [
        ("lstm", torch.nn.LSTM, {}),
        ("lstm", torch.nn.LSTM, {"proj_size": 2}),
        ("gru", torch.nn.GRU, {}),
        ("rnn_tanh", torch.nn.RNN, {}),
        ("rnn_relu", torch.nn.RNN, {"nonlinearity": "relu"}),
    ],
)
@pytest.mark.parametrize(("bias", "both_ways"), [(True, False), (True, True), (False, True)])
def test_recurrent_layers_at_any_length(name, layer, options, bias, both_ways):
    module = layer(3, 4, 2, bias=bias, bidirectional=both_ways, **options)
    parameters = [parameter.detach() for parameter in module.parameters()]
    count = 4 if both_ways else 2
    hidden = tensor(count, "n", options.get("proj_size", 4))
    states = [hidden, tensor(count, "n", 4)] if name == "lstm" else hidden
    for batch_first in (False, True):
        x = tensor(*("nt" if batch_first else "tn"), 3)
        flags = bias, 2, 0.5, False, both_ways, batch_first
        assert_call_matches(getattr(aten, name).input, x, states, parameters, *flags, at=STEPS)


@pytest.mark.parametrize(
    ("name", "gates"), [("lstm", 4), ("gru", 3), ("rnn_tanh", 1), ("rnn_relu", 1)]
)
def test_single_cells(name, gates):
    state, width = tensor("n", 4), 4 * gates
    weights = torch.randn(width, 3), torch.randn(width, 4), *torch.randn(2, width)
    states = [state, state] if name == "lstm" else state
    assert_call_matches(getattr(aten, f"{name}_cell"), tensor("n", 3), states, *weights, at=STEPS)


@pytest.mark.parametrize("backward", [False, True])
def test_the_lstm_layer_of_onednn(backward):
    weights = torch.randn(16, 3), torch.randn(16, 4), *torch.randn(2, 16)
    operands = tensor("t", "n", 3), *weights, tensor(1, "n", 4), tensor(1, "n", 4)
    flags = backward, [], 2, 4, 1, True, False, False, False
    assert_call_matches(aten.mkldnn_rnn_layer, *operands, *flags, at=STEPS, results=3)
