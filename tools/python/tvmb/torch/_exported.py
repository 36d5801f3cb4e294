"""Programs from torch.export."""

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from tvmb._module import Module
from tvmb.torch._builder import Builder
from tvmb.torch._decompositions import decompositions
from tvmb.torch._graph import lower_graph, require_lowerings
from tvmb.torch._operands import as_tensor
from tvmb.torch._values import Size


def from_exported(program: ExportedProgram) -> Module:
    program = program.run_decompositions(decompositions())
    require_lowerings(program.graph_module)
    b = Builder()
    b.begin_function("main")
    symbols: dict[str, Size] = {}

    def size_of(size: int | torch.SymInt) -> Size:
        if isinstance(size, int):
            return size
        if str(size) not in symbols:
            symbols[str(size)] = b.symbol(str(size))
        return symbols[str(size)]

    state = {**program.state_dict, **program.constants}
    placeholders = program.graph.find_nodes(op="placeholder")
    inputs = []
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        if spec.kind == InputKind.USER_INPUT:
            traced = node.meta["val"]
            inputs.append(b.input(node.name, traced.dtype, map(size_of, traced.shape)))
        else:
            inputs.append(b.constant(state[spec.target]))
    for index, result in enumerate(lower_graph(b, program.graph_module, inputs)):
        b.output(f"output_{index}", as_tensor(b, result))
    return b.finish()
