"""LSTM, GRU and plain recurrent layers. Each direction of each layer is one product for all the
inputs, and then a loop in the bytecode, so the length stays symbolic."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import torch

from tvmb.torch._aten.normalization import training_refused
from tvmb.torch._aten.products import linear
from tvmb.torch._builder import Builder
from tvmb.torch._operands import widen
from tvmb.torch._table import lowers
from tvmb.torch._values import Size, Value, unsupported

aten = torch.ops.aten

_MKLDNN_LSTM = 2


class _Weights(NamedTuple):
    input: Value
    state: Value
    input_bias: Value | None = None
    state_bias: Value | None = None
    projection: Value | None = None

    def recur(self, state: Value) -> Value:
        return linear(state.builder, state, self.state, self.state_bias)


# From the weights, a step's input after its product, and the states, to the next states.
Cell: TypeAlias = Callable[..., list[Value]]


def _gates(x: Value, count: int) -> list[Value]:
    width = x.shape[1] // count
    return [x.slice(1, gate * width, width) for gate in range(count)]


def _lstm(weights: _Weights, x: Value, hidden: Value, cell: Value) -> list[Value]:
    admit, keep, candidate, emit = _gates(weights.recur(hidden) + x, 4)
    cell = keep.apply("sigmoid") * cell + admit.apply("sigmoid") * candidate.apply("tanh")
    hidden = emit.apply("sigmoid") * cell.apply("tanh")
    if weights.projection is not None:
        hidden = linear(x.builder, hidden, weights.projection, None)
    return [hidden, cell]


def _gru(weights: _Weights, x: Value, hidden: Value) -> list[Value]:
    given, recalled = _gates(x, 3), _gates(weights.recur(hidden), 3)
    reset, update = ((given[gate] + recalled[gate]).apply("sigmoid") for gate in (0, 1))
    candidate = (given[2] + reset * recalled[2]).apply("tanh")
    return [(hidden - candidate) * update + candidate]


def _tanh(weights: _Weights, x: Value, hidden: Value) -> list[Value]:
    return [(weights.recur(hidden) + x).apply("tanh")]


def _relu(weights: _Weights, x: Value, hidden: Value) -> list[Value]:
    return [(weights.recur(hidden) + x).apply("maximum", 0)]


def _sweep(
    cell: Cell, weights: _Weights, x: Value, states: Sequence[Value], backward: bool
) -> list[Value]:
    """Over [steps, batch, features]. Gives every hidden state, and then the last states."""
    b, steps = x.builder, x.shape[0]
    b.check(1, "at_most", steps, "the sequence is empty")
    for state in states:
        b.check(state.shape[0], "equal", x.shape[1], "the state has another batch size")
    projected = linear(b, x, weights.input, weights.input_bias)

    def advance(step: Size, *carried: Value) -> list[Value]:
        given = projected.row(steps - 1 - step if backward else step)
        following = cell(weights, given, *carried)
        following = [new.reshape(old.shape) for new, old in zip(following, carried, strict=True)]
        return [*following, following[0]]

    *last, history = b.repeat(steps, states, advance)
    return [history.slice(0, steps - 1, steps, -1) if backward else history, *last]


def _weights(parameters: Sequence[Value], has_biases: bool) -> _Weights:
    wide = list(map(widen, parameters))
    return _Weights(*wide) if has_biases else _Weights(wide[0], wide[1], None, None, *wide[2:])


def _layers(
    cell: Cell,
    b: Builder,
    x: Value,
    initial: Value | Sequence[Value],
    parameters: Sequence[Value],
    *options: Any,
) -> list[Value]:
    has_biases, layers, dropout, training, bidirectional, batch_first = options
    if training and dropout and layers > 1:
        raise training_refused("dropout")
    initial = [initial] if isinstance(initial, Value) else initial
    directions = 2 if bidirectional else 1
    each = len(parameters) // (layers * directions)
    y = widen(x).move_axis(int(batch_first), 0)
    finals = []
    for layer in range(layers):
        histories = []
        for index in range(layer * directions, (layer + 1) * directions):
            weights = _weights(parameters[index * each : (index + 1) * each], has_biases)
            states = [widen(state).row(index) for state in initial]
            history, *last = _sweep(cell, weights, y, states, backward=index % directions == 1)
            histories.append(history)
            finals.append([state.unsqueeze(0) for state in last])
        y = b.op("concat", *histories, axis=2)
    stacked = [b.op("concat", *states, axis=0) for states in zip(*finals, strict=True)]
    return [result.cast(x.dtype) for result in (y.move_axis(0, int(batch_first)), *stacked)]


def _one_step(
    cell: Cell, b: Builder, x: Value, states: Value | Sequence[Value], *parameters: Any
) -> Value | list[Value]:
    weights = _Weights(*parameters)
    projected = linear(b, x, weights.input, weights.input_bias)
    if isinstance(states, Value):
        return cell(weights, projected, states)[0]
    return cell(weights, projected, *states)


def _define_layers() -> None:
    cells: dict[str, Cell] = {"lstm": _lstm, "gru": _gru, "rnn_tanh": _tanh, "rnn_relu": _relu}
    for name, cell in cells.items():
        lowers(getattr(aten, name).input)(partial(_layers, cell))
        lowers(getattr(aten, f"{name}_cell"))(partial(_one_step, cell))


_define_layers()


@lowers(aten.mkldnn_rnn_layer)
def mkldnn_layer(b: Builder, x: Value, *arguments: Any) -> list[Value]:
    """One direction of one layer. The last result is a workspace that only training needs."""
    parameters, initial = arguments[:4], arguments[4:6]
    backward, batch_sizes, mode, _, _, has_biases, _, batch_first, _ = arguments[6:]
    if mode != _MKLDNN_LSTM or batch_sizes or batch_first:
        raise unsupported("this form of recurrent layer")
    weights = _weights(parameters if has_biases else parameters[:2], has_biases)
    states = [widen(state).reshape(state.shape[-2:]) for state in initial]
    history, *last = _sweep(_lstm, weights, widen(x), states, backward)
    last = [state.reshape(given.shape) for state, given in zip(last, initial, strict=True)]
    return [*(result.cast(x.dtype) for result in (history, *last)), b.full([0], 0, torch.uint8)]
