"""Patterns as StableHLO spells them, among views, and near misses that must stay as they are."""

import numpy as np
import pytest
from test_passes import block, kernels, optimised

from support.onnx_text import noise


def test_a_broadcast_sinks_below_other_views_and_into_the_map():
    after = optimised(
        """(float[4, 2, 3] x, float[1, 4] v) => (float[4, 2, 3] y)
           <int64[2] wide = {6, 4}, int64[3] split = {2, 3, 4}> {
            e = Expand(v, wide)  r = Reshape(e, split)  t = Transpose<perm = [2, 0, 1]>(r)
            y = Add(x, t) }""",
        [noise(4, 2, 3), noise(1, 4)],
    )
    assert after == block("""
        %1: f32[1, 1, 4] = reshape("v")
        %2: f32[4, 1, 1] = transpose(%1) order=[2, 0, 1]
        %3: f32[4, 2, 3] = add("x", %2)
        return %3""")


def test_a_broadcast_stays_above_a_reshape_that_mixes_it_with_other_axes():
    after = optimised(
        """(float[8, 3] x, float[1, 4] v) => (float[8, 3] y)
           <int64[2] wide = {6, 4}, int64[2] mixed = {8, 3}> {
            e = Expand(v, wide)  r = Reshape(e, mixed)  y = Add(x, r) }""",
        [noise(8, 3), noise(1, 4)],
    )
    assert "broadcast" in after


@pytest.mark.parametrize(("shape", "fused"), [((2, 4), True), ((4,), False), ((2, 1), False)])
def test_a_bias_for_each_head_joins_the_product_unless_it_would_repeat(shape, fused):
    after = optimised(
        """(float[n, 8] x) => (float[n, 2, 4] y) <int64[3] heads = {0, 2, 4}> {
            p = MatMul(x, w)  r = Reshape(p, heads)  y = Add(r, b) }""",
        [noise(3, 8)],
        w=(8, 8),
        b=shape,
    )
    assert kernels(after) == (["matmul"] if fused else ["matmul", "add"])


def one_pass_norm(squared="mean", floor=0, axis=1):
    return optimised(
        f"""(float[4, 4] x) => (float[4, 4] y)
            <int64[1] last = {{1}}, int64[1] back = {{{axis}}}, float count = {{4}},
             float floor = {{{floor}}}, float epsilon = {{0.01}}> {{
            sum = ReduceSum<keepdims = 0>(x, last)  mean = Div(sum, count)
            squares = Mul(x, x)  total = ReduceSum<keepdims = 0>(squares, last)
            moment = Div(total, count)  offset = Mul(mean, {squared})
            difference = Sub(moment, offset)  variance = Max(floor, difference)
            centre = Unsqueeze(mean, last)  spread = Unsqueeze(variance, back)
            centred = Sub(x, centre)  shifted = Add(spread, epsilon)  root = Sqrt(shifted)
            inverse = Reciprocal(root)  factor = Mul(inverse, g)
            scaled = Mul(centred, factor)  y = Add(scaled, b) }}""",
        [noise(4, 4)],
        g=(4,),
        b=(4,),
    )


def test_a_norm_is_recognised_with_its_variance_in_one_pass():
    assert kernels(one_pass_norm()) == ["norm"]


@pytest.mark.parametrize("change", [{"squared": "sum"}, {"floor": 0.5}, {"axis": 0}])
def test_a_near_one_pass_norm_is_left_as_it_is(change):
    assert "norm" not in kernels(one_pass_norm(**change))


def test_a_norm_is_recognised_with_its_scale_applied_before_the_division():
    after = optimised(
        """(float[n, 4] x) => (float[n, 4] y) <int64[1] last = {1}, float epsilon = {0.01}> {
            mean = ReduceMean(x, last)  d = Sub(x, mean)  squares = Mul(d, d)
            variance = ReduceMean(squares, last)  shifted = Add(variance, epsilon)
            root = Sqrt(shifted)  scaled = Mul(g, d)  y = Div(scaled, root) }""",
        [noise(3, 4)],
        g=(4,),
    )
    assert kernels(after) == ["norm"]


@pytest.mark.parametrize(("order", "found"), [("1, 0", True), ("0, 1", False)])
def test_a_softmax_may_take_its_maxima_before_its_rows_are_transposed(order, found):
    after = optimised(
        f"""(float[3, 3, n] x) => (float[3, 3, n] y) <int64[1] last = {{2}}> {{
            top = ReduceMax<keepdims = 0>(x, last)  moved = Transpose<perm = [{order}]>(top)
            column = Unsqueeze(moved, last)  t = Transpose<perm = [1, 0, 2]>(x)
            d = Sub(t, column)  e = Exp(d)  total = ReduceSum(e, last)  y = Div(e, total) }}""",
        [noise(3, 3, 5)],
    )
    assert ("softmax" in kernels(after)) == found


def test_weights_on_the_left_of_transposed_rows_are_packed_and_a_zero_bias_goes():
    after = optimised(
        """(float[n, 8] x) => (float[n, 5] y) {
            t = Transpose(x)  p = MatMul(w, t)  u = Transpose(p)  s = Add(u, b)  y = Relu(s) }""",
        [noise(3, 8)],
        w=(5, 8),
        b=np.zeros(5, np.float32),
    )
    assert after == block("""
        %1: f32[n, 5] = matmul("x", packed f32[8, 5]) epilogue={maximum($0, 0)}
        return %1""")


@pytest.mark.parametrize(("top", "found"), [(1, "sigmoid"), (2, "map")])
def test_the_sigmoid_is_recognised(top, found):
    graph = f"""(float[n] x) => (float[n] y) <float one = {{1}}, float top = {{{top}}}> {{
        m = Neg(x)  e = Exp(m)  s = Add(one, e)  y = Div(top, s) }}"""
    assert kernels(optimised(graph, [noise(20)])) == [found]


def attention_kernels(body):
    """Every size but the batch is 4, so that a confusion of axes gives values and not an error."""
    graph = f"""(float[b, 4, 4, 4] q, float[b, 4, 4, 4] k, float[b, 4, 4, 4] v, bool[4, 4] keep)
        => (float[b, ?, ?, ?] y)
        <float lowest = {{-3.4e38}}, int64[4] same = {{0, 4, 4, 4}},
         int64[4] wide = {{0, 4, 2, 8}}> {{ {body} }}"""
    inputs = [noise(2, 4, 4, 4) * np.float32(scale) for scale in (1, -0.5, 2)]
    return kernels(optimised(graph, [*inputs, np.tril(np.ones((4, 4), bool))]))


SWAP = "Transpose<perm = [0, 1, 3, 2]>"
HEADS = "Transpose<perm = [0, 2, 1, 3]>"
SCORES = "p = MatMul(q, k)  m = Where(keep, p, lowest)"


@pytest.mark.parametrize(
    "body",
    [
        f"{SCORES}  w = Softmax(m)  t = {SWAP}(w)  y = MatMul(v, t)",
        f"{SCORES}  t = {SWAP}(m)  w = Softmax(t)  y = MatMul(w, v)",
        f"{SCORES}  t = {HEADS}(m)  z = Add(t, q)  w = Softmax(z)  y = MatMul(w, v)",
        f"{SCORES}  w = Softmax(m)  t = {HEADS}(w)  y = MatMul(t, v)",
    ],
)
def test_attention_is_recognised_through_transposes_of_its_scores(body):
    found = attention_kernels(body)
    assert "attention" in found
    assert not {"matmul", "softmax"} & set(found)


@pytest.mark.parametrize(
    "body",
    [
        f"{SCORES}  w = Softmax(m)  y = MatMul(v, w)",
        f"{SCORES}  w = Softmax(m)  t = {SWAP}(w)  y = MatMul(t, v)",
        f"{SCORES}  t = Transpose<perm = [0, 3, 2, 1]>(m)  w = Softmax(t)  y = MatMul(w, v)",
        f"{SCORES}  r = Reshape(m, wide)  s = Softmax(r)  w = Reshape(s, same)  y = MatMul(w, v)",
    ],
)
def test_a_softmax_along_another_axis_than_the_keys_is_no_attention(body):
    assert "attention" not in attention_kernels(body)
