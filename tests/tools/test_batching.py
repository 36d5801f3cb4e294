"""How tvmb.ray puts requests together and takes their results apart. These need no cluster."""

import numpy as np
import pytest

import tvmb
from support.json_graphs import graph, node, tensor
from support.tiny_encoder import NEUTRAL, TABLE, batch_size, encoder
from tvmb._batching import Batcher, Layout, Recipe

SENTENCES = [[1, 2], [3], [4, 5], [6, 8, 9], [], [10, 11]]
REQUESTS = [{"ids": ids} for ids in SENTENCES]
ROWS = ("batch", "length")


def with_batch_size(outputs, inputs):
    return outputs | {"batch": batch_size(outputs)}


def answer(executable, requests, pad=None, preprocess=None, postprocess=with_batch_size, limit=32):
    recipe = Recipe(Layout(executable, "main", pad or {}), preprocess, postprocess, limit)
    return Batcher(tvmb.VirtualMachine(executable), recipe).answer(requests)


def compiled(*parts):
    return tvmb.compile(tvmb.from_json(graph(*parts)))


def product(left=ROWS, right=ROWS):
    inputs = [tensor("a", shape=left), tensor("b", shape=right)]
    return compiled(inputs, [node("multiply", ["a", "b"], "y")], ["y"])


def assert_encoded(answers, sentences):
    for found, ids in zip(answers, sentences, strict=True):
        np.testing.assert_array_equal(found["words"], TABLE[ids], strict=True)
        np.testing.assert_array_equal(found["total"], TABLE[ids].sum(0), strict=True)


@pytest.mark.parametrize(
    ("options", "batches"),
    [
        ({}, [3, 1, 3, 1, 1, 3]),
        ({"limit": 2}, [2, 1, 2, 1, 1, 1]),
        ({"pad": {"ids": NEUTRAL}}, [6] * 6),
        ({"pad": {"ids": NEUTRAL}, "limit": 4}, [4, 4, 4, 2, 4, 2]),
    ],
)
def test_examples_share_an_invoke_only_if_equal_in_shape_or_padded(options, batches):
    answers = answer(encoder(), REQUESTS, **options)
    assert_encoded(answers, SENTENCES)
    assert [found["batch"] for found in answers] == batches


class OnAnotherDevice:
    def __array__(self, *_, **__):
        raise TypeError("copy it to the host first")


@pytest.mark.parametrize("pad", [None, {"ids": NEUTRAL}])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"ids": [1, 99999]}, "index 99999 is out of range"),
        ({"ids": [1.5, 2]}, "expected int64"),
        ({"ids": np.int32([1, 2])}, "expected int64, got int32"),
        ({"ids": [[1], [2, 3]]}, "expected int64"),
        ({"ids": [[1, 2]]}, r"one example of shape \[length\], got \[1, 2\]"),
        ({"ids": "text"}, "expected an array or a number"),
        ({"ids": OnAnotherDevice()}, "raised TypeError: copy it to the host"),
        ({}, 'missing input "ids"'),
        ([1, 2], "expected a dict"),
    ],
)
def test_a_bad_request_fails_alone(bad, message, pad):
    answers = answer(encoder(), [*REQUESTS[:3], bad, *REQUESTS[3:]], pad)
    with pytest.raises(tvmb.Error, match=message):
        raise answers.pop(3)
    assert_encoded(answers, SENTENCES)


def test_a_hook_that_raises_fails_only_its_request():
    first, second, third = answer(
        encoder(),
        ["1", "x", "0"],
        preprocess=lambda text: {"ids": [int(text)], "number": int(text)},
        postprocess=lambda outputs, inputs: 1 / inputs["number"],
    )
    assert first == 1
    assert (second.code, type(second.__cause__)) == ("invalid_argument", ValueError)
    assert (third.code, type(third.__cause__)) == ("internal", ZeroDivisionError)


def test_padding_does_not_hide_sizes_that_disagree():
    requests = [{"a": [1, 2, 3], "b": [1, 2, 3]}, {"a": [1, 2, 3], "b": [1, 2]}]
    good, bad = answer(product(), requests, {"a": 0, "b": 0})
    assert good["y"].tolist() == [1, 4, 9]
    assert str(bad) == 'input "b": expected one example of shape [3], got [2]'


def test_an_input_with_no_batch_axis_keeps_its_own_value():
    requests = [{"a": [1, 2], "b": 2}, {"a": [3, 4], "b": 10}, {"a": [5, 6], "b": 2}]
    answers = answer(product(right=()), requests)
    found = [(each["y"].tolist(), each["batch"]) for each in answers]
    assert found == [([2, 4], 2), ([30, 40], 1), ([10, 12], 2)]


def over_rows(operation, outputs=("y",)):
    return compiled([tensor("a", shape=ROWS)], [operation], list(outputs))


@pytest.mark.parametrize(
    ("model", "pad", "message"),
    [
        (lambda: product((1, 3), (1, 3)), {}, "no input whose first axis is free"),
        (lambda: product(("n", "n"), ()), {}, "first axis of a: .* is not a batch"),
        (lambda: over_rows(node("transpose", ["a"], "y", order=[1, 0])), {}, "first axis of y"),
        (lambda: over_rows(node("reduce", ["a"], "y", axes=[0])), {}, "first axis of y"),
        (
            lambda: over_rows(node("add", ["a", 1], "y"), [{"updates": "a", "value": "y"}]),
            {},
            "is written to",
        ),
        (product, {"a": 0}, "pad needs a value for b"),
        (product, {"c": 0}, 'cannot pad "c"'),
        (encoder, {"ids": 0.5}, "expected int64"),
        (encoder, {"ids": [0, 1]}, "one number"),
        (
            lambda: over_rows(node("concat", ["a", "a"], "y", axis=1)),
            {"a": 0},
            "unknown where padding begins in y",
        ),
    ],
)
def test_what_cannot_be_batched_is_refused_at_once(model, pad, message):
    with pytest.raises(tvmb.Error, match=message):
        Layout(model(), "main", pad)


def test_an_output_with_other_rows_than_examples_is_an_error():
    [error] = answer(over_rows(node("concat", ["a", "a"], "y", axis=0)), [{"a": [1]}])
    assert str(error) == 'output "y" has 2 rows for 1 examples'


def test_rows_that_the_data_counts_never_go_to_another_request():
    nodes = [
        node("reshape", ["flags"], "flat", shape=["2*batch"]),
        node("true_positions", ["flat"], "found"),
    ]
    positions = compiled([tensor("flags", "bool", ("batch", 2))], nodes, ["found"])
    both, neither = answer(positions, [{"flags": [True, True]}, {"flags": [False, False]}])
    assert "has 2 rows for 1 examples" in str(both)
    assert "has 0 rows for 1 examples" in str(neither)
