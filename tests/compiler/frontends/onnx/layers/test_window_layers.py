"""Convolutions and pools."""

import numpy as np
import pytest
from layer_check import Node, assert_close, integers, normal, vector

import tvmb

WINDOWS = [
    {},
    {"strides": [2, 3], "pads": [1, 0, 2, 1]},
    {"dilations": [2, 1], "pads": [2, 1, 0, 1]},
    {"strides": [2, 3], "auto_pad": "SAME_UPPER"},
    {"strides": [3, 2], "auto_pad": "SAME_LOWER"},
    {"strides": [2, 2], "auto_pad": "VALID"},
]


@pytest.mark.parametrize("weights", [(), (1, 2)])
@pytest.mark.parametrize("group", [1, 2, 4])
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_conv(window, group, weights):
    x, w = normal(2, 4, 9, 8), normal(8, 4 // group, 3, 2)
    Node("Conv", x, w, normal(8), weights=weights, group=group, **window).check()


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("rank", [1, 3])
def test_convolutions_of_other_ranks_at_opset_7(op, rank):
    x, w = normal(2, 3, *[6] * rank), normal(3, 3, *[3] * rank)
    Node(op, x, w, weights=[1], opset=7, strides=[2] * rank, pads=[1] * 2 * rank).check()


@pytest.mark.parametrize("weights", [(), (1, 2)])
@pytest.mark.parametrize("group", [1, 2])
@pytest.mark.parametrize(
    "window",
    [
        *WINDOWS,
        {"strides": [5, 4]},
        {"strides": [2, 3], "dilations": [2, 2], "pads": [5, 0, 1, 4]},
        {"strides": [3, 2], "output_padding": [2, 1], "pads": [1, 1, 0, 3]},
        {"strides": [3, 2], "output_shape": [13, 11]},
        {"pads": [4, 0, 0, 5]},
    ],
    ids=str,
)
def test_conv_transpose(window, group, weights):
    x, w = normal(2, 4, 5, 6), normal(4, 3, 3, 4)
    Node("ConvTranspose", x, w, normal(3 * group), weights=weights, group=group, **window).check()


@pytest.mark.parametrize(
    ("op", "settings"),
    [
        ("MaxPool", {"outputs": 2}),
        ("MaxPool", {"outputs": 2, "storage_order": 1}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1}),
        ("LpPool", {"p": 3}),
    ],
    ids=str,
)
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_pools(op, settings, window):
    Node(op, normal(2, 3, 9, 8), kernel_shape=[3, 3], **window, **settings).check()


def pool_line(line, reduce, size, stride, low, high, count_padding):
    """Rounds the size up, by the definition: padding may count, but what overhangs it does not."""
    results = []
    for start in range(-low, len(line), stride):
        if start > -low and start - stride + size >= len(line) + high:
            break
        inside = line[max(start, 0) : start + size]
        padded = min(start + size, len(line) + high) - start
        results.append(inside.sum() / padded if count_padding else reduce(inside))
    return np.array(results, np.float32)


@pytest.mark.parametrize(("size", "stride"), [(3, 2), (3, 3), (2, 3), (4, 1)])
@pytest.mark.parametrize(("low", "high"), [(0, 0), (1, 1), (0, 1)])
@pytest.mark.parametrize(
    ("op", "reduce", "settings"),
    [
        ("MaxPool", np.max, {}),
        ("AveragePool", np.mean, {}),
        ("AveragePool", None, {"count_include_pad": 1}),
    ],
)
def test_one_compilation_rounds_every_size_up(op, reduce, settings, size, stride, low, high):
    window = {"kernel_shape": [size], "strides": [stride], "pads": [low, high], "ceil_mode": 1}
    machine = Node(op, normal(1, 1, 8), **window, **settings).machine(symbolic=True)
    for length in range(size, 12):
        x = normal(1, 1, length)
        wanted = pool_line(x[0, 0], reduce, size, stride, low, high, bool(settings))
        assert_close(machine["main"](x).numpy()[0, 0], wanted)


def test_an_average_does_not_count_what_overhangs_the_padding():
    x = np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4)
    wanted = np.array([[[[14 / 9, 10 / 3, 2], [19 / 3, 11, 6], [4.5, 7.5, 4]]]], np.float32)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    Node("AveragePool", x, ceil_mode=1, count_include_pad=1, **window).check(wanted)


def test_no_window_starts_in_the_trailing_padding():
    x = normal(1, 3, 2, 2)
    window = {"kernel_shape": [3, 3], "strides": [3, 3], "pads": [1] * 4}
    Node("MaxPool", x, ceil_mode=1, **window).check(x.max((2, 3), keepdims=True))


def test_indices_of_maxima_never_point_at_padding():
    x = np.zeros((1, 2, 3, 3), np.uint8)
    node = Node("MaxPool", x, outputs=2, kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4)
    first = vector(0, 1, 3, 4, 9, 10, 12, 13).reshape(1, 2, 2, 2)
    node.check(np.zeros_like(first, np.uint8), first)


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
@pytest.mark.parametrize("rank", [1, 3])
def test_global_pools(op, rank):
    Node(op, normal(2, 3, *[4] * rank), opset=11).check()


def test_max_unpool_undoes_max_pool():
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    y, indices = Node("MaxPool", normal(2, 3, 4, 6), outputs=2, **window).run()
    Node("MaxUnpool", y, indices, **window).check()


def test_lrn():
    Node("LRN", normal(2, 7, 3, 4), size=5, alpha=0.3, beta=0.6, bias=2.0).check()


def test_col2im():
    window = {"strides": [2, 1], "pads": [1, 0, 1, 1], "dilations": [1, 2]}
    node = Node("Col2Im", normal(2, 12, 12), vector(5, 5), vector(3, 2), opset=18, **window)
    node.check()


@pytest.mark.parametrize("groups", [{}, {"group": 2, "offset_group": 2}])
def test_deform_conv(groups):
    count = groups.get("group", 1)
    x, w = normal(2, 4, 6, 5), normal(6, 4 // count, 3, 2)
    offset, mask = normal(2, 12 * count, 3, 6), normal(2, 6 * count, 3, 6)
    window = {"strides": [2, 1], "pads": [1] * 4}
    Node("DeformConv", x, w, offset, normal(6), mask, weights=[1, 3], **window, **groups).check()


def test_integer_convolution_is_exact_past_what_a_float_holds():
    x = integers(250, 256, 1, 96, 5, 5, dtype=np.uint8)
    w = integers(250, 256, 4, 96, 3, 3, dtype=np.uint8)
    Node("ConvInteger", x, w, np.array(1, np.uint8), weights=[1], pads=[1] * 4).check()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"strides": [1]}, '"strides" has 1 entries'),
        ({"strides": [1, 0]}, '"strides" cannot hold 0'),
        ({"pads": [0, 0, 0, -1]}, '"pads" cannot hold -1'),
        ({"kernel_shape": [2, 2]}, "differs from the shape of the weights"),
        ({"group": 0}, '"group" cannot be 0'),
    ],
)
def test_a_malformed_window_is_refused(settings, words):
    with pytest.raises(tvmb.Error, match=words):
        Node("Conv", normal(1, 2, 5, 5), normal(2, 2, 3, 3), **settings).machine()
