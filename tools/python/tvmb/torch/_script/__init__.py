"""TorchScript, whose branches and loops become bytecode.

`interpreter` walks the graph over the memory of `state`. A walk may find out something that changes
what came before it, such as that two tensors may be one. It is then made again from the start.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from tvmb._error import Error
from tvmb._module import Module, Shapes
from tvmb.torch._script.interpreter import FinalError, Interpreter
from tvmb.torch._script.program import read_block
from tvmb.torch._script.signature import Signature, match_arguments
from tvmb.torch._script.sizes import WatchfulBuilder
from tvmb.torch._script.state import Lessons, RaisedError, RetryError, State
from tvmb.torch._values import unsupported


def _entry_of(module: Any) -> tuple[Any, Any]:
    """The function or method to translate, and the module that it belongs to."""
    if isinstance(module, torch.jit.ScriptFunction):
        return module, None
    if isinstance(module, torch._C.ScriptMethod):
        return module, module.owner
    if not isinstance(module, torch.jit.ScriptModule):
        raise TypeError(f"expected a ScriptModule or ScriptFunction, got {type(module).__name__}")
    owner: Any = module._c
    if not owner._has_method("forward"):
        raise Error("the module has no forward method; pass the method to compile in its place")
    if owner._get_forward_hooks() or owner._get_forward_pre_hooks():
        raise unsupported("a hook on the outermost module")
    return owner._get_method("forward"), owner


def from_script(
    module: Callable[..., Any],
    example_inputs: Sequence[Any] | torch.Tensor = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    shapes: Shapes | None = None,
    bind: Mapping[str, Any] | None = None,
) -> Module:
    """Reads a scripted or traced module, one of its methods, or a function.

    The example inputs, by position and in `kwargs`, give dtypes, ranks and nesting. Every size
    stays symbolic unless `shapes` fixes it, as in `{"x": ["batch", 3, 224, 224]}`, and numbers
    are inputs of rank 0. An argument that is in `bind`, or left to its default, is a constant.
    """
    entry, owner = _entry_of(module)
    graph = entry.inlined_graph
    torch._C._jit_pass_inline_fork_wait(graph)  # of a copy, as `inlined_graph` is
    program = read_block(graph)
    formals = entry.schema.arguments[owner is not None :]
    args = (example_inputs,) if isinstance(example_inputs, torch.Tensor) else example_inputs
    examples, constants = match_arguments(formals, args, kwargs or {}, bind or {})

    def translate(b: WatchfulBuilder, interpreter: Interpreter) -> bool:
        signature = Signature(interpreter.state, examples, shapes or {})
        b.on_equal = signature.on_equal
        values = {name: interpreter.importer.constant(value) for name, value in constants.items()}
        arguments = [(values | signature.values)[formal.name] for formal in formals]
        if owner is not None:
            arguments.insert(0, interpreter.importer.attribute(owner, "self"))
        (result,) = interpreter.run(program, arguments)
        return signature.finish(result, next(graph.outputs()).type())

    lessons = Lessons()
    while True:
        b = WatchfulBuilder()
        b.begin_function("main")
        interpreter = Interpreter(State(b, lessons), program)
        try:
            if translate(b, interpreter):
                return b.finish()
        except RetryError:
            continue
        except RaisedError as error:
            raise Error(f"every call would fail: {error}", "invalid_model") from None
        except Error as error:
            if (
                isinstance(error, FinalError)
                or error.code != "unsupported"
                or not interpreter.suspects
            ):
                raise Error(str(error), error.code) from None
            lessons.expanded[interpreter.suspects[-1]] = error
