"""Lowers PyTorch functions and single operators, and compares them with eager PyTorch."""

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

import tvmb
from tvmb.torch._builder import Builder
from tvmb.torch._decompositions import decompositions
from tvmb.torch._graph import lower_graph, require_lowerings
from tvmb.torch._inputs import Inputs
from tvmb.torch._operands import as_tensor
from tvmb.torch._table import is_lowered, lower_call


def _finish(b, results):
    for index, result in enumerate(pytree.tree_leaves(results)):
        b.output(f"output_{index}", as_tensor(b, result))
    return b.finish()


def trace(function, inputs, dynamic=False):
    """A functional graph of the operators that have lowerings. Equal sizes share a symbol."""
    functional = dispatch_functionalize(function, FunctionalTensorMode())
    mode = "symbolic" if dynamic else "fake"
    with torch.no_grad(), enable_python_dispatcher():
        tracer = make_fx(functional, decompositions(), mode, _allow_non_fake_inputs=True)
        return tracer(*inputs)


def lower_function(function, inputs, dynamic=False):
    """The Module of a function of tensors, which must not write to them."""
    graph = trace(lambda *tensors: function(*tensors), inputs, dynamic)
    require_lowerings(graph)
    b = Builder()
    b.begin_function("main")
    placeholders = graph.graph.find_nodes(op="placeholder")
    declared = Inputs(b).declare({node.name: node.meta["val"] for node in placeholders})
    return _finish(b, lower_graph(b, graph, declared))


def tensors_in(arguments):
    return [leaf for leaf in pytree.tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]


def _with_tensors(arguments, tensors):
    remaining = iter(tensors)
    return pytree.tree_map_only(torch.Tensor, lambda _: next(remaining), arguments)


def lower_operator(operator, args, kwargs, dynamic=False):
    """The Module of one call, with an input for each tensor. It traces only an operator that has
    no lowering. If `dynamic`, every size but 1 is a symbol of its own, even 0."""
    tensors = tensors_in((args, kwargs))
    if not is_lowered(operator):

        def call(*inputs):
            given, named = _with_tensors((args, kwargs), inputs)
            return operator(*given, **named)

        return lower_function(call, [tensor.clone() for tensor in tensors], dynamic)

    b = Builder()
    b.begin_function("main")
    inputs = []
    for index, tensor in enumerate(tensors):
        shape = [
            b.symbol(f"size_{index}_{axis}") if dynamic and size != 1 else size
            for axis, size in enumerate(tensor.shape)
        ]
        inputs.append(b.input(f"input_{index}", tensor.dtype, shape))
    return _finish(b, lower_call(b, operator, *_with_tensors((args, kwargs), inputs)))


def runner(module, opt_level=2):
    """A function from tensors to a list of tensors."""
    main = tvmb.VirtualMachine(tvmb.compile(module, opt_level), threads=1)["main"]

    def run(*inputs):
        outputs = main(*(tensor.detach() for tensor in inputs))
        return list(map(torch.from_dlpack, outputs if isinstance(outputs, tuple) else [outputs]))

    return run


def assert_equals_eager(outputs, expected, **tolerance):
    """Dtypes, shapes and NaNs agree. Floats are within PyTorch's own default for their dtype."""
    for output, wanted in zip(outputs, pytree.tree_leaves(expected), strict=True):
        if not isinstance(wanted, torch.Tensor):
            wanted = torch.tensor(wanted, dtype=torch.float64 if type(wanted) is float else None)
        limits = tolerance if wanted.is_floating_point() else {}
        torch.testing.assert_close(output, wanted, equal_nan=True, **limits)


def check_function(function, *input_sets, dynamic=False, **tolerance):
    """Compiles once, for the first tuple of inputs, and compares on every one."""
    run = runner(lower_function(function, input_sets[0], dynamic))
    for inputs in input_sets:
        with torch.no_grad():
            assert_equals_eager(run(*inputs), function(*inputs), **tolerance)


def check_operator(operator, args, kwargs=None, dynamic=False, **tolerance):
    kwargs = kwargs or {}
    run = runner(lower_operator(operator, args, kwargs, dynamic))
    assert_equals_eager(run(*tensors_in((args, kwargs))), operator(*args, **kwargs), **tolerance)
