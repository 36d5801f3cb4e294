"""LSTM, GRU and RNN."""

import numpy as np
import pytest
from layer_check import Node, assert_close, normal, vector

import tvmb

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
UNITS = 6


def recurrent(op, direction="forward", lengths=None, steps=5, **settings):
    """A node with every optional input and output."""
    ways, width = 1 + (direction == "bidirectional"), GATES[op] * UNITS
    state = normal(ways, 3, UNITS)
    weights = [normal(ways, width, 4), normal(ways, width, UNITS) / 2, normal(ways, 2 * width)]
    inputs = [normal(steps, 3, 4), *weights, lengths, state]
    if op == "LSTM":
        inputs += [state[::-1, ::-1] / 2, normal(ways, 3 * UNITS)]
    settings = {"outputs": 2 + (op == "LSTM"), "weights": (1, 2, 3, 7)} | settings
    return Node(op, *inputs, hidden_size=UNITS, direction=direction, **settings)


@pytest.mark.parametrize("lengths", [None, vector(5, 1, 3, dtype=np.int32)], ids=["full", "ragged"])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("op", GATES)
def test_directions_and_lengths(op, direction, lengths):
    recurrent(op, direction, lengths).check()


@pytest.mark.parametrize(
    ("op", "settings"),
    [
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"clip": 0.7}),
        ("RNN", {"clip": 0.7, "opset": 7}),
        ("LSTM", {"clip": 0.7}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"weights": ()}),
        ("LSTM", {"outputs": [1]}),
        ("LSTM", {"lengths": vector(2, 0, 4, dtype=np.int32)}),
        (
            "LSTM",
            {
                "activations": [
                    "HardSigmoid",
                    "Softsign",
                    "Elu",
                    "Sigmoid",
                    "ScaledTanh",
                    "Affine",
                ],
                "activation_alpha": [0.3, 0.8, 1.5, 0.7],
                "activation_beta": [0.4, 0.6, 0.1],
            },
        ),
    ],
    ids=str,
)
def test_options(op, settings):
    recurrent(op, "bidirectional", **settings).check()


def test_layout_1_puts_the_batch_first():
    plain = recurrent("LSTM", "bidirectional", vector(2, 5, 3, dtype=np.int32))
    y, hidden, cell = plain.run_in_onnxruntime()
    inputs = [
        x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(plain.values.values())
    ]
    node = Node("LSTM", *inputs, outputs=3, layout=1, direction="bidirectional")
    node.check(y.transpose(2, 0, 1, 3), hidden.swapaxes(0, 1), cell.swapaxes(0, 1))


def test_one_compilation_takes_any_number_of_steps():
    machine = recurrent("LSTM", "bidirectional").machine(symbolic=True)
    for steps in (1, 40, 2):
        node = recurrent("LSTM", "bidirectional", steps=steps)
        for actual, wanted in zip(node.run(machine), node.run_in_onnxruntime(), strict=True):
            assert_close(actual, wanted)


def test_no_steps_leave_the_state_as_it_was():
    node = recurrent("GRU", steps=0)
    node.check(np.zeros((0, 1, 3, UNITS), np.float32), node.values["in5"])


@pytest.mark.parametrize(("length", "words"), [(6, "exceeds the input's"), (-1, "is negative")])
def test_an_impossible_length_is_an_error(length, words):
    with pytest.raises(tvmb.Error, match=words):
        recurrent("LSTM", lengths=vector(1, length, 2, dtype=np.int32)).run()
