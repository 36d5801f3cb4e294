"""Making intermediate values the outputs of an exported program."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch.export import ExportedProgram, ModuleCallEntry
from torch.export.graph_signature import OutputKind, OutputSpec, TensorArgument
from torch.fx import Graph, Node
from torch.utils._pytree import tree_structure

from tvmb._error import Error


def tensor_nodes(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if isinstance(node.meta.get("val"), torch.Tensor)]


def _nodes_by_name(graph: Graph) -> dict[str, Node]:
    """A submodule's path stands for the last tensor that is computed in it."""
    nodes = tensor_nodes(graph)
    paths = {
        path: node for node in nodes for path, _ in node.meta.get("nn_module_stack", {}).values()
    }
    return {**paths, **{node.name: node for node in nodes}}


def _snapshot(graph: Graph, node: Node) -> Node:
    """A copy of the value as it was made, which a later in-place operator cannot reach."""
    first_call = next(other for other in graph.nodes if other.op != "placeholder")
    with graph.inserting_before(first_call if node.op == "placeholder" else node.next):
        copied = graph.call_function(torch.ops.aten.clone.default, (node,))
    copied.meta = dict(node.meta)
    return copied


def expose(program: ExportedProgram, names: Sequence[str]) -> ExportedProgram:
    """A program that returns a tuple of these values in place of its result."""
    if len(set(names)) != len(names):
        raise Error("an output is asked for twice")
    graph = copy.deepcopy(program.graph)
    for node, original in zip(graph.nodes, program.graph.nodes, strict=True):
        node.name = original.name  # copying renames those that shadow a builtin, such as "input"
    known = _nodes_by_name(graph)
    for name in names:
        if not name or name not in known:
            raise Error(f'the program has no node or submodule "{name}" with a tensor', "not_found")
    chosen = [_snapshot(graph, known[name]) for name in names]

    signature = copy.deepcopy(program.graph_signature)
    output = graph.output_node()
    results = zip(output.args[0], signature.output_specs, strict=True)
    kept = [(node, spec) for node, spec in results if spec.kind != OutputKind.USER_OUTPUT]
    kept += [(x, OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(x.name), None)) for x in chosen]
    output.args = (tuple(node for node, _ in kept),)
    signature.output_specs = [spec for _, spec in kept]

    call = program.module_call_graph[0].signature
    assert call is not None
    return ExportedProgram(
        program.graph_module,
        graph,
        signature,
        program.state_dict,
        program.range_constraints,
        [ModuleCallEntry("", replace(call, out_spec=tree_structure(tuple(names))))],
        program.example_inputs,
        program.constants,
        verifiers=program.verifiers,
    )
