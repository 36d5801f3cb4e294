"""Lets an export keep the length of a recurrent layer's sequence symbolic.

To learn the shapes of the results, PyTorch unrolls the layer, which freezes the length. An export
keeps the layer as one node, so a stand-in that only gives those shapes serves as well.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.export._patches import _register_rnn_while_loop_decomposition as standing_in

aten = torch.ops.aten


def _shapes_only(
    x: torch.Tensor, initial: torch.Tensor | Sequence[torch.Tensor], *options: Any
) -> tuple[torch.Tensor, ...]:
    """The hidden states lie in memory step by step, even where the batch comes first."""
    *_, bidirectional, batch_first = options
    states = [initial] if isinstance(initial, torch.Tensor) else initial
    steps = x.transpose(0, int(batch_first))
    history = x.new_empty([*steps.shape[:2], states[0].shape[2] * (2 if bidirectional else 1)])
    return history.transpose(0, int(batch_first)), *(x.new_empty(state.shape) for state in states)


@contextmanager
def symbolic_lengths() -> Iterator[None]:
    with ExitStack() as patches:
        for layer in (aten.lstm, aten.gru, aten.rnn_tanh, aten.rnn_relu):
            patches.enter_context(standing_in(layer.input, _shapes_only))
        yield
