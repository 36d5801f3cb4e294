"""Makes constants of the Python floats that a model holds, such as a norm's epsilon.

Under `dynamic=True` Dynamo passes each as an input, which would hide a norm or an attention from
the passes, and cost a new tensor at every call.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from torch._dynamo import pgo
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch._dynamo.symbolic_convert import InstructionTranslator, TensorifyState
from torch._guards import GuardSource, Source
from torch.fx import GraphModule

from tvmb.torch._traced import placeholders


def _has_changed(source: Source) -> bool:
    tracer = InstructionTranslator.current_tx()
    frame = pgo.CodeId.make(tracer.f_code, tracer.closure)
    seen = pgo.get_code_state()[frame].automatic_dynamic.get(source.name)
    return seen is not None and seen.scalar is pgo.auto_dynamic


@contextmanager
def model_floats_fixed(captured: GraphModule) -> Iterator[None]:
    """If there are any, has Dynamo capture the graph again with guards on their values.

    A function's own arguments stay inputs, and so does a float that has been seen to change.
    """
    restarts = False
    for node in placeholders(captured):
        argument = node.meta.get("grapharg")
        number = getattr(node.meta.get("example_value"), "item_memo", None)
        if number is None or argument is None or not argument.pass_arg_as_tensor:
            continue
        if argument.source.guard_source == GuardSource.LOCAL or _has_changed(argument.source):
            continue
        symbol = number.node._expr.name
        if not TensorifyState.should_specialize(symbol):
            TensorifyState.specialize(symbol)
            restarts = True
    if restarts:
        raise TensorifyScalarRestartAnalysis
    yield
    TensorifyState.clear()  # or the next graph's floats of the same names would be fixed too
