"""Little graphs in the JSON form, for tests of the Python package."""

import tvmb


def tensor(name, dtype="f32", shape=("n",)):
    return {"name": name, "dtype": dtype, "shape": list(shape)}


def node(op, inputs, output, **attributes):
    return {"op": op, "inputs": inputs, "outputs": [output], **attributes}


def graph(inputs, nodes, outputs, **keys):
    function = {"inputs": inputs, "nodes": nodes, "outputs": outputs}
    return {"tvmb": 1, "functions": [function], **keys}


def machine(*parts, **options):
    return tvmb.VirtualMachine(tvmb.compile(tvmb.from_json(graph(*parts))), **options)


def identity(dtype="f32", shape=("n",)):
    return machine([tensor("x", dtype, shape)], [], [{"name": "y", "value": "x"}])


SUM_AND_DIFFERENCE = (
    [tensor("a"), tensor("b")],
    [node("add", ["a", "b"], "sum"), node("subtract", ["a", "b"], "difference")],
    ["sum", "difference"],
)
