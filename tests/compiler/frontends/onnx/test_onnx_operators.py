"""What the node suite leaves out: older opsets, symbolic and empty shapes, and run-time axes."""

import itertools

import numpy as np
import pytest

import tvmb
from support.onnx_text import Model, f32, i64, noise, parse

# Each holds the opsets of one form of an operator, and nodes that make y from x: f32[a, 4, b].
FORMS = [
    ((7, 10), "y = Clip<min=-0.5>(x)"),
    ((7, 10), "y = Clip<min=-0.5, max=0.25>(x)"),
    ((11, 12, 13), "high = Constant<value=float {0.5}>() y = Clip(x, , high)"),
    ((7, 9), "y = Slice<starts=[1, -3], ends=[9223372036854775807, -1], axes=[2, 1]>(x)"),
    ((7, 9), "y = Slice<starts=[1], ends=[1000]>(x)"),
    ((7, 10), "y = Pad<pads=[0, 1, 2, 1, 0, -1], value=1.5>(x)"),
    ((7, 10), 'y = Pad<pads=[0, 2, 0, 0, 3, 1], mode="reflect">(x)'),
    ((7, 11), "p, y = Split<axis=1, split=[1, 3]>(x)"),
    ((7, 11, 13), "p, y = Split<axis=1>(x)"),
    ((18,), "p, y = Split<axis=2, num_outputs=2>(x)"),
    ((7, 11), "y = Unsqueeze<axes=[4, 0]>(x)"),
    ((11, 12), "u = Unsqueeze<axes=[-1, 1]>(x) y = Squeeze<axes=[-1]>(u)"),
    ((7, 9), "y, i = TopK<k=2, axis=1>(x)"),
    ((10, 11), "k = Constant<value=int64[1] {3}>() v, y = TopK<axis=1>(x, k)"),
    ((7, 11, 12), "y = ReduceSum<axes=[0, 2], keepdims=0>(x)"),
    *(
        ((7, 11, 13, 17), f"y = Reduce{kind}<axes=[2, 1]>(x)")
        for kind in ["L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare"]
    ),
    ((7, 13, 18), "p = Abs(x) y = ReduceLogSum<keepdims=0>(p)"),
    ((7, 11, 13), "y = ArgMin<axis=2, keepdims=0>(x)"),
    ((7, 11, 13), "y = Softmax(x)"),
    ((7, 11, 13), "y = LogSoftmax<axis=0>(x)"),
    ((7, 11, 13), "y = Hardmax(x)"),
    ((7, 9, 13), "y = Flatten<axis=3>(x)"),
    ((7, 9, 11, 13), "m = Flatten(x) c = ReduceMax(m) y = Gemm<transB=1, beta=2.0>(m, m, c)"),
    ((7, 14), "s = Constant<value=int64[3] {0, -1, 2}>() y = Reshape(x, s)"),
    ((7, 13), "r = Constant<value=int64[3] {2, 1, 3}>() y = Tile(x, r)"),
    ((7, 9, 16), "s = Constant<value=float[4, 1] {1, 2, 3, 4}>() y = PRelu(x, s)"),
    ((8, 13), "m = ReduceMax(x) y = Mean(x, m, x)"),
    ((9, 10), "i = ArgMax<axis=1>(x) u = ReduceMin<axes=[1]>(x) y = Scatter<axis=1>(x, i, u)"),
    ((9, 13), "r = Relu(x) y = NonZero(r)"),
    ((14,), "k = Constant<value=int64 {1}>() y = Trilu<upper=0>(x, k)"),
    ((18,), "s = Constant<value=int64[2] {5, 2}>() y = CenterCropPad<axes=[0, 2]>(x, s)"),
    ((7, 22), "e = Elu(x) s = Selu(e) h = HardSigmoid(s) p = Softplus(h) y = Softsign(p)"),
]


@pytest.mark.parametrize(
    ("opset", "nodes"), [(opset, nodes) for opsets, nodes in FORMS for opset in opsets]
)
def test_each_form_matches_onnx_runtime_at_several_shapes(opset, nodes):
    model = Model(f"(float[a, 4, b] x) => (y) {{ {nodes} }}", opset)
    for shape in [(2, 4, 3), (7, 4, 10)]:
        model.matches_onnx_runtime(noise(*shape), rtol=1e-4, atol=1e-5)


# ---- Run-time axes ----


def choices_of_axes(rank, count):
    """Every ordered choice, with the first axis counted from the end."""
    return [(first - rank, *rest) for first, *rest in itertools.permutations(range(rank), count)]


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_reductions_take_run_time_axes(count, keepdims):
    model = Model(f"""(float[a, b, c] x, int64[{count}] axes) => (y) {{
        y = ReduceSum<keepdims={keepdims}>(x, axes) }}""")
    for x, axes in itertools.product([noise(2, 3, 4), noise(3, 0, 1)], choices_of_axes(3, count)):
        model.gives([x, i64(axes)], x.sum(axes, keepdims=bool(keepdims)))
    model.fails([noise(2, 3, 4), i64(range(4 - count, 4))], "out of range for rank 3")


def test_squeeze_and_unsqueeze_take_run_time_axes():
    model = Model("""(float[a, b] x, int64[2] added, int64[2] removed) => (y, z) {
        y = Unsqueeze(x, added)
        z = Squeeze(y, removed) }""")
    x = noise(2, 3)
    for axes in choices_of_axes(4, 2):
        model.gives([x, i64(axes), i64(axes[::-1])], np.expand_dims(x, axes), x)
    model.fails([x, i64([0, -4]), i64([0, 1])], "given twice")
    model.fails([x, i64([0, 1]), i64([0, 2])], "axis 2 must have size 1")


def test_slice_pad_and_running_sums_take_run_time_axes():
    model = Model("""(float[a, b, c] x, int64[2] axes, int64 axis) => (cut, padded, sums)
        <int64[2] starts = {1, -1}, int64[2] ends = {3, -9}, int64[2] steps = {1, -2},
         int64[4] pads = {1, -1, 0, 2}> {
        cut = Slice(x, starts, ends, axes, steps)
        padded = Pad(x, pads, , axes)
        sums = CumSum<reverse=1>(x, axis) }""")
    for axes in choices_of_axes(3, 2):
        model.matches_onnx_runtime(noise(2, 3, 4), i64(axes), i64(axes[0]))


# ---- Run-time sizes ----


def test_reshape_reads_its_codes_at_run_time():
    model = Model("(float[a, b] x, int64[3] shape) => (y) { y = Reshape(x, shape) }")
    x = noise(4, 6)
    for shape in [(2, 3, 4), (0, -1, 2), (-1, 0, 1), (0, 0, -1)]:
        model.matches_onnx_runtime(x, i64(shape))
    for shape in [(5, 5, 1), (-1, 5, 1), (-1, -1, 1), (-2, -12, 1), (2**32, 2**32, 24)]:
        model.fails([x, i64(shape)], "Reshape")


def test_reshape_by_computed_sizes_keeps_shapes_provable():
    model = parse("""(float[batch, length, 12] x) => (y) <int64[2] heads = {3, -1}> {
        sizes = Shape<end=2>(x)
        shape = Concat<axis=0>(sizes, heads)
        y = Reshape(x, shape) }""")
    assert tvmb.compile(model).functions["main"].outputs[0].shape == ("batch", "length", 3, 4)
    Model(model).gives([noise(2, 0, 12)], noise(2, 0, 3, 4))


def test_a_size_computed_as_zero_is_never_silently_taken_for_another():
    model = Model("""(float[a, b] x, float[n] z) => (y) <int64[1] rest = {-1}> {
        size = Shape(z)
        shape = Concat<axis=0>(size, rest)
        y = Reshape(x, shape) }""")
    model.gives([noise(2, 6), noise(3)], noise(2, 6).reshape(3, 4))
    model.fails([noise(2, 6), noise(0)], "computed as 0")


@pytest.mark.parametrize("dtype", ["int32", "int64", "float", "double"])
def test_range_runs_either_way_and_may_be_empty(dtype):
    model = Model(f"({dtype} a, {dtype} b, {dtype} c) => (y) {{ y = Range(a, b, c) }}")
    convert = np.dtype("float32" if dtype == "float" else dtype).type
    for bounds in [(0, 5, 1), (7, -3, -4), (2, 2, 1), (5, 0, 2), (-3, 4, 7)]:
        model.gives(list(map(convert, bounds)), np.arange(*bounds, dtype=convert))
    model.fails(list(map(convert, (0, 5, 0))), "the step is zero")


def test_a_range_up_to_a_size_cast_to_float_has_that_size():
    model = parse("""(float[n] x) => (y) <float zero = {0}, float one = {1}> {
        size = Size(x)
        limit = Cast<to=1>(size)
        y = Range(zero, limit, one) }""")
    assert tvmb.compile(model).functions["main"].outputs[0].shape == ("n",)
    Model(model).gives([noise(3)], f32([0, 1, 2]))


def test_sizes_that_depend_on_data_may_be_anything():
    model = Model("""(float[a, b] x, int64[1] k) => (where, kept, top) <int64[1] flat = {-1}> {
        positive = Relu(x)
        where = NonZero(positive)
        mask = Cast<to=9>(positive)
        flat_mask = Reshape(mask, flat)
        kept = Compress(x, flat_mask)
        top, at = TopK(x, k) }""")
    for x, k in [(noise(3, 5), 2), (-abs(noise(2, 2)), 0), (noise(0, 4), 4), (noise(40, 30), 30)]:
        model.gives([x, i64([k])], i64(np.nonzero(x > 0)), x[x > 0], -np.sort(-x)[:, :k])
    model.fails([noise(2, 2), i64([3])], "TopK")


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_unique_matches_numpy(axis, is_sorted):
    setting = "" if axis is None else f", axis={axis}"
    model = Model(f"""(int64[a, b] x) => (y, first, inverse, counts) {{
        y, first, inverse, counts = Unique<sorted={is_sorted}{setting}>(x) }}""")
    for shape in [(30, 3), (2, 17), (1, 1)]:
        x = i64(noise(*shape))
        y, first, inverse, counts = np.unique(x, True, True, True, axis)
        order = np.arange(len(first)) if is_sorted else first.argsort()
        inverse = order.argsort()[inverse.ravel()]
        model.gives([x], y.take(order, axis or 0), first[order], inverse, counts[order])


def test_unique_of_nothing_and_of_nans():
    model = Model("(float[n] x) => (y, counts) { y, , , counts = Unique(x) }")
    model.gives([f32([])], f32([]), i64([]))
    model.gives([f32([np.nan, 1, np.nan])], f32([1, np.nan]), i64([1, 2]))


def test_a_half_chain_rounds_once_but_casts_and_comparisons_see_stored_values():
    model = Model("""(float16[n] a, float16[n] b, float[n] x) => (chain, same, cast) {
        sum = Add(a, b)
        chain = Sub(sum, a)
        same = Equal(sum, a)
        half = Cast<to=10>(x)
        cast = Sub(half, a) }""")
    a, b = np.float16([2048]), np.float16([0.5])
    model.gives([a, b, f32([2048.5])], b, [True], np.float16([0]))


def test_smooth_activations_do_not_overflow():
    model = Model("(float[n] x) => (p, m, e) { p = Softplus(x) m = Mish(x) e = Elu(x) }")
    x = f32([-1000, 100, 3e38])
    model.gives([x], np.maximum(x, 0), np.maximum(x, 0), np.maximum(x, -1))


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_n_grams_are_counted_and_weighted(mode):
    model = Model(f"""(int64[a, b] x) => (y) {{
        y = TfIdfVectorizer<mode="{mode}", min_gram_length=1, max_gram_length=3, max_skip_count=2,
            pool_int64s=[0, 1, 0, 1, 1, 1, 0, 0, -1], ngram_counts=[0, 2, 6],
            ngram_indexes=[4, 0, 2, 1, 3], weights=[0.5, 2.0, 3.0, 4.0, 5.0]>(x) }}""")
    for shape in [(3, 40), (2, 2)]:
        model.matches_onnx_runtime(i64(noise(*shape)))
