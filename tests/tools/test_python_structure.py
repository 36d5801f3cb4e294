"""Nested arguments and results, from metadata alone."""

import collections
import dataclasses
import json

import numpy as np
import pytest

import tvmb
from support.json_graphs import SUM_AND_DIFFERENCE, graph, node, tensor
from tvmb._structure import Record, Slot, name_inputs, name_outputs, structure_metadata

X, IDS, MASK = (np.float32([number, 2 * number]) for number in (1, 10, 100))
ARGUMENTS = {"x": Slot(), "scale": 2, "batch": {"ids": Slot(), "masks": [Slot(), None]}}
BATCH = {"ids": IDS, "masks": [MASK, None]}
RESULT = {"sum": Slot(), "loss": None, "parts": (Slot(), "text")}


def module(arguments=ARGUMENTS, result=RESULT):
    """Its outputs are the sum of its three inputs, and the second of them."""
    arguments, inputs = name_inputs(arguments)
    result, outputs = name_outputs(result)
    nodes = [node("add", inputs[:2], "pair"), node("add", ["pair", inputs[2]], "all")]
    named = [{"name": n, "value": v} for n, v in zip(outputs, ["all", inputs[1]], strict=False)]
    metadata = structure_metadata("main", arguments, result)
    return tvmb.from_json(graph(list(map(tensor, inputs)), nodes, named, metadata=metadata))


def machine(*trees):
    return tvmb.VirtualMachine(tvmb.compile(module(*trees)))


def assert_nested(result):
    assert list(result) == ["sum", "loss", "parts"]
    assert result["sum"].numpy().tolist() == [111, 222]
    assert result["loss"] is None
    assert result["parts"][0].numpy().tolist() == [10, 20]
    assert result["parts"][1:] == ("text",)


def test_flat_names_are_paths():
    signature = tvmb.compile(module()).functions["main"]
    assert [each.name for each in signature.inputs] == ["x", "batch.ids", "batch.masks.0"]
    assert [each.name for each in signature.outputs] == ["sum", "parts.0"]
    assert name_outputs((Slot(), {"a": Slot()}))[1] == ["output_0", "output_1.a"]
    assert name_inputs({"a.b": Slot(), "a": {"b": Slot()}})[1] == ["a.b", "a.b_"]


@pytest.mark.parametrize(
    ("positional", "named"),
    [
        ((X, 2, BATCH), {}),
        ((X,), {"batch": BATCH}),
        ((), {"batch": dict(reversed(BATCH.items())), "scale": 2, "x": X}),
        ((X, IDS, MASK), {}),
        ((X, IDS), {"batch.masks.0": MASK}),
        ((X, 2, {"ids": IDS}), {"batch.masks.0": MASK}),
    ],
)
def test_nested_and_flat_calls_survive_saving(tmp_path, positional, named):
    tvmb.compile(module()).save(tmp_path / "model.tvmb")
    vm = tvmb.VirtualMachine(tvmb.load(tmp_path / "model.tvmb"))
    assert_nested(vm["main"](*positional, **named))


def test_set_input_binds_arguments_one_by_one():
    vm = machine()
    vm.set_input("main", batch=BATCH)
    vm.set_input("main", X)
    vm.invoke("main")
    assert_nested(vm.get_outputs("main"))
    assert vm.get_output("main", "parts.0").numpy().tolist() == [10, 20]
    vm.set_input("main", batch=None)
    with pytest.raises(tvmb.Error, match=r'missing inputs "batch.ids", "batch.masks.0"'):
        vm.invoke("main")


@pytest.mark.parametrize(
    ("positional", "named", "message"),
    [
        ((X, 3, BATCH), {}, 'argument "scale" was frozen at 2 .* but is 3'),
        ((X,), {"scale": X, "batch": BATCH}, "frozen at 2 .* but is a tensor"),
        ((X, 2, {"ids": IDS, "masks": [MASK, MASK]}), {}, '"batch.masks.1" was frozen at None'),
        ((X, 2, {**BATCH, "extra": X}), {}, "has no key 'extra'"),
        ((X, 2, {"ids": IDS, "masks": [MASK]}), {}, "must have 2 items, but has 1"),
        ((X, 2, [IDS]), {}, "must be a dict"),
        ((X, 2, BATCH, 4), {}, "but 4 were given"),
        ((X, 2, BATCH), {"x": X}, "given twice"),
        ((X, 2, BATCH), {"y": X}, 'unknown input "y"'),
        ((X, 2), {}, "missing inputs"),
    ],
)
def test_wrong_calls_are_explained(positional, named, message):
    vm = machine()
    vm["main"](X, 2, BATCH)
    with pytest.raises(tvmb.Error, match=message):
        vm["main"](*positional, **named)


def test_records_and_named_tuples_keep_their_fields():
    pair = collections.namedtuple("Pair", "first second")
    holder = dataclasses.make_dataclass("Holder", ["ids", "mask"])
    arguments = {"x": Slot(), "held": Record(ids=Slot(), mask=Slot()), "limit": float("inf")}
    vm = machine(arguments, Record(pair=pair(Slot(), Slot())))
    result = vm["main"](X, holder(IDS, MASK), float("inf"))
    assert result.pair is result["pair"] is result[0]
    assert result.pair.second.numpy().tolist() == [10, 20]


def test_a_tuple_of_one_stays_a_tuple():
    (total,) = machine(dict.fromkeys("abc", Slot()), (Slot(),))["main"](X, IDS, MASK)
    assert total.numpy().tolist() == [111, 222]


def test_a_flat_function_carries_no_structure():
    assert tvmb.compile(module(dict.fromkeys("abc", Slot()), (Slot(), Slot()))).metadata == {}


def test_a_bound_argument_gives_up_its_position():
    vm = tvmb.VirtualMachine(tvmb.compile(module().bind(x=X)))
    assert_nested(vm["main"](2, BATCH))


def with_structure(text):
    parts = graph(*SUM_AND_DIFFERENCE, metadata={"tvmb.structure.main": text})
    return tvmb.VirtualMachine(tvmb.compile(tvmb.from_json(parts)))


def test_a_later_version_leaves_the_function_flat():
    total, _ = with_structure(json.dumps({"version": 2}))["main"](X, IDS)
    assert total.numpy().tolist() == [11, 22]


@pytest.mark.parametrize("text", ["{", "[]", '{"version": 1, "arguments": [], "result": {"a": 1}}'])
def test_a_malformed_structure_is_an_error(text):
    with pytest.raises(tvmb.Error, match="malformed"):
        with_structure(text)
