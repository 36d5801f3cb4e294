"""Kinds of fault that other runtimes have had, each at -O0 and -O2."""

import itertools

import numpy as np
import pytest
from onnx import helper

from support.onnx_text import Model, f32, i64, noise

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
SIGNED = [np.int8, np.int16, np.int32, np.int64]


def type_name(dtype):
    return helper.tensor_dtype_to_string(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))[
        12:
    ].lower()


def binary(expression, dtype):
    name = type_name(dtype)
    return Model(f"({name}[n] a, {name}[n] b) => (y) {{ y = {expression} }}")


# ---- Operator meaning ----

EXTREMES = [INT64_MIN, INT64_MIN + 1, -(2**31), -4, -1, 0, 2, 4, 2**31, INT64_MAX]


def sliced(x, start, end, step):
    """Python's slice, except that ONNX moves a backward start from before the axis onto it."""
    return x[max(start, -len(x)) : end : step]


def test_slice_takes_any_run_time_bounds_without_overflow():
    model = Model("""(float[n] x, int64[1] start, int64[1] end, int64[1] step) => (y) {
        y = Slice(x, start, end, , step) }""")
    model.gives([f32([1, 2, 3, 4]), i64([-1]), i64([INT64_MIN]), i64([-1])], f32([4, 3, 2, 1]))
    steps = [INT64_MIN, -3, -1, 1, 2, INT64_MAX]
    for size, start, end, step in itertools.product([0, 4], EXTREMES, EXTREMES, steps):
        x = f32(range(size))
        model.gives([x, i64([start]), i64([end]), i64([step])], sliced(x, start, end, step))
    model.fails([f32([1]), i64([0]), i64([1]), i64([0])], "a step is zero")


@pytest.mark.parametrize("step", [INT64_MIN, -2, -1, 1, 3, INT64_MAX])
def test_slice_takes_any_fixed_bounds_of_a_symbolic_axis(step):
    bounds = list(itertools.product(EXTREMES, EXTREMES))
    constants = "".join(
        f"k{i} = Constant<value_ints=[{value}]>()\n" for i, value in enumerate([*EXTREMES, step])
    )
    slices = "".join(
        f"y{i} = Slice(x, k{EXTREMES.index(start)}, k{EXTREMES.index(end)}, , k{len(EXTREMES)})\n"
        for i, (start, end) in enumerate(bounds)
    )
    outputs = ", ".join(f"y{i}" for i in range(len(bounds)))
    model = Model(f"(float[n] x) => ({outputs}) {{ {constants} {slices} }}")
    for size in (0, 1, 4, 7):
        x = f32(range(size))
        model.gives([x], *(sliced(x, start, end, step) for start, end in bounds))


INDEXED = {
    "Gather": ("y = Gather(x, i)", [5, 3, 1]),
    "GatherElements": ("y = GatherElements(x, i)", [5, 3, 1]),
    "GatherND": ("y = GatherND(x, column)", [5, 3, 1]),
    "ScatterElements": ("y = ScatterElements(x, i, new)", [9, 2, 8, 4, 7]),
    "ScatterND": ("y = ScatterND(x, column, new)", [9, 2, 8, 4, 7]),
}


@pytest.mark.parametrize("operator", INDEXED)
def test_negative_indices_count_from_the_end_and_others_out_of_range_are_named(operator):
    node, expected = INDEXED[operator]
    model = Model(f"""(float[n] x, int64[3] i) => (y)
        <int64[1] one = {{1}}, float[3] new = {{7, 8, 9}}> {{
        column = Unsqueeze(i, one)
        {node} }}""")
    x = f32([1, 2, 3, 4, 5])
    model.gives([x, i64([-1, -3, 0])], f32(expected))
    for index in (5, -6, 123456789012, INT64_MIN):
        model.fails([x, i64([0, index, 1])], f"index {index}")


def test_a_single_index_out_of_range_is_named():
    model = Model("(float[n] x, int64 i) => (y) { y = Gather(x, i) }")
    model.gives([f32([1, 2, 3]), i64(-1)], f32(3))
    model.fails([f32([1, 2, 3]), i64(17)], "17")
    fixed = Model("(float[n] x) => (y) <int64 i = {-4}> { y = Gather(x, i) }")
    fixed.gives([f32([1, 2, 3, 4])], f32(1))
    fixed.fails([f32([1, 2, 3])], "index -4")


def test_one_hot_gives_the_off_value_out_of_range():
    model = Model("""(int64[n] i) => (y) <int64 depth = {3}, float[2] values = {5, 7}> {
        y = OneHot(i, depth, values) }""")
    expected = [[5, 5, 7], [7, 5, 5], [7, 5, 5], [5, 5, 5], [5, 5, 5], [5, 5, 5]]
    model.gives([i64([-1, -3, 0, 3, -4, INT64_MIN])], f32(expected))


def test_resize_uses_the_given_scale_and_not_the_ratio_of_sizes():
    model = Model("""(float[1, 1, h, w] x) => (y) <float[4] scales = {1, 1, 1.5, 1.5}> {
        y = Resize<mode="nearest", coordinate_transformation_mode="half_pixel",
                   nearest_mode="round_prefer_floor">(x, , scales) }""")
    x = noise(1, 1, 3, 3)
    model.gives([x], x[:, :, [0, 0, 1, 2]][:, :, :, [0, 0, 1, 2]])


def test_average_pool_counts_padding_but_not_what_ceil_mode_adds():
    model = Model("""(float[1, 1, h, w] x) => (y) {
        y = AveragePool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1,
                        count_include_pad=1>(x) }""")
    expected = [[14 / 9, 30 / 9, 2], [57 / 9, 11, 6], [4.5, 7.5, 4]]
    model.gives([f32(range(1, 17)).reshape(1, 1, 4, 4)], f32([[expected]]))


def test_no_pool_window_starts_in_the_trailing_padding():
    model = Model("""(float[1, 3, h, w] x) => (y) {
        y = MaxPool<kernel_shape=[3, 3], strides=[3, 3], pads=[1, 1, 1, 1], ceil_mode=1>(x) }""")
    x = noise(1, 3, 2, 2)
    model.gives([x], x.max(axis=(2, 3), keepdims=True))


@pytest.mark.parametrize("dtype", SIGNED)
def test_integer_division_truncates_and_never_traps(dtype):
    lowest = np.iinfo(dtype).min
    a, b = dtype([8, -8, 7, -7, 5, lowest]), dtype([-3, 3, -2, 2, 0, -1])
    binary("Div(a, b)", dtype).gives([a, b], dtype([-2, -2, -3, -3, 0, lowest]))
    binary("Mod(a, b)", dtype).gives([a, b], dtype([-1, 1, -1, 1, 0, 0]))
    binary("Mod<fmod=1>(a, b)", dtype).gives([a, b], dtype([2, -2, 1, -1, 0, 0]))


def test_integer_division_of_constants_and_sizes_truncates_too():
    model = Model(f"""(float[n] x) => (folded, of_size)
        <int64[6] a = {{8, -8, 7, -7, 5, {INT64_MIN}}}, int64[6] b = {{-3, 3, -2, 2, 0, -1}}> {{
        folded = Div(a, b)
        size = Shape(x)
        of_size = Div(size, b) }}""")
    model.gives([noise(7)], i64([-2, -2, -3, -3, 0, INT64_MIN]), i64([-2, 2, -3, 3, 0, -7]))


def test_integers_never_pass_through_floats():
    a = i64([3, 1234567890, 999999999, 1999999993, 1500000001, 2**62 + 1])
    binary("Mod(a, b)", np.int64).gives([a, np.full(6, 13)], i64([3, 10, 11, 4, 6, 5]))
    odd = i64([2**53 + 1, 2**62 + 1])
    for operator, expected in [("Add", odd + 1), ("Max", odd), ("Div", odd), ("Pow", odd)]:
        binary(f"{operator}(a, b)", np.int64).gives([odd, i64([1, 1])], expected)
    for operator, expected in [("ReduceSum", odd.sum()), ("ReduceMin", odd[0])]:
        binary(f"{operator}<keepdims=0>(a)", np.int64).gives([odd, odd], expected)


NAN_CARRIERS = ["Max(x, zero)", "Max(zero, x)", "Min(x, zero)", "Min(zero, x)", "Relu(x)"]


@pytest.mark.parametrize("node", [*NAN_CARRIERS, "Clip(x, zero, six)"])
@pytest.mark.parametrize("source", ["Identity(a)", "MatMul(a, w)"])
def test_nan_passes_through_bodies_tails_and_epilogues(node, source):
    width = 37
    ones = ", ".join(["1"] * width)
    model = Model(f"""(float[n, k] a) => (y) <float zero = {{0}}, float six = {{6}},
        float[1, {width}] w = {{{ones}}}> {{
        x = {source}
        z = {node}
        y = IsNaN(z) }}""")
    for rows in (1, 7, 8, 9, 67):
        a = noise(rows, 1)
        a[::3] = a[-1] = np.nan
        model.gives([a], np.isnan(a if source == "Identity(a)" else a.repeat(width, 1)))


@pytest.mark.parametrize("opset", [7, 11, 13])
def test_softmax_and_kin_merge_the_trailing_axes_before_opset_13(opset):
    model = Model(
        """(float[a, b, c] x) => (soft, log, hard) {
        soft = Softmax<axis=1>(x)
        log = LogSoftmax<axis=1>(x)
        hard = Hardmax<axis=1>(x) }""",
        opset,
    )
    x = noise(2, 3, 4)
    axes = (1, 2) if opset < 13 else 1
    soft = np.exp(x) / np.exp(x).sum(axes, keepdims=True)
    model.gives([x], soft, np.log(soft), f32(x == x.max(axes, keepdims=True)))


@pytest.mark.parametrize(
    "product", ["MatMul(a, b)", "Gemm(a, b)", 'Einsum<equation="ik,kj">(a, b)']
)
def test_a_product_over_nothing_is_zeros_in_a_dirty_arena(product):
    model = Model(f"""(float[4, k] a, float[k, 4] b) => (y) {{
        product = {product}
        y = Concat<axis=0>(product, product) }}""")
    model.gives([np.ones((4, 3), np.float32), np.ones((3, 4), np.float32)], f32([[3] * 4] * 8))
    model.gives([noise(4, 0), noise(0, 4)], np.zeros((8, 4), np.float32))


@pytest.mark.parametrize(
    ("shape", "target"), [([1], [1, 1]), ([1, 1, 4, 1], [1, 1, 1, 5]), ([2, 3], [1]), ([1], [0])]
)
def test_expand_broadcasts_both_ways(shape, target):
    x = noise(*shape)
    expected = x * np.ones(target, np.float32)
    symbols = ", ".join("abcd"[: len(shape)])
    Model(f"(float[{symbols}] x, int64[{len(target)}] s) => (y) {{ y = Expand(x, s) }}").gives(
        [x, i64(target)], expected
    )
    Model(
        f"(float{shape} x) => (y) {{ s = Constant<value_ints={target}>() y = Expand(x, s) }}"
    ).gives([x], expected)


def decomposed_norm(keepdims, scale):
    return f"""<float two = {{2}}, float epsilon = {{1e-5}}, int64[1] last = {{-1}}, {scale}> {{
        mean = ReduceMean<keepdims={keepdims}>(x, last)
        centred = Sub(x, mean)
        square = Pow(centred, two)
        variance = ReduceMean<keepdims={keepdims}>(square, last)
        padded = Add(variance, epsilon)
        deviation = Sqrt(padded)
        normal = Div(centred, deviation)
        y = Mul(normal, scale) }}"""


@pytest.mark.parametrize(
    "body",
    [
        "<float[4] scale = {1, 1, 1, 1}> { y = LayerNormalization(x, scale) }",
        decomposed_norm(1, "float[4] scale = {1, 1, 1, 1}"),
    ],
    ids=["operator", "decomposed"],
)
def test_layer_norm_keeps_its_precision_far_from_zero(body):
    model = Model(f"(float[n, 4] x) => (y) {body}")
    expected = f32([[-1.3416, -0.4472, 0.4472, 1.3416]])
    model.gives([f32([[40000, 40001, 40002, 40003]])], expected, atol=1e-4)


# ---- Control flow ----


@pytest.mark.parametrize(("trips", "condition"), [(0, True), (-2, True), (5, False)])
def test_a_loop_that_never_runs_keeps_its_values_and_stacks_nothing(trips, condition):
    model = Model("""(int64 trips, bool go, float[3] x) => (y, stack) {
        y, stack = Loop(trips, go, x) <body = g (int64 i, bool c, float[3] v) => (d, w, s) {
            d = Identity(c)
            w = Add(v, v)
            s = Neg(v) }> }""")
    x = noise(3)
    model.gives([i64(2), np.True_, x], 4 * x, np.stack([-x, -2 * x]))
    model.gives([i64(trips), np.bool_(condition), x], x, noise(0, 3))


@pytest.mark.parametrize("no_op", ["Identity(x)", "Cast<to=1>(x)", "Dropout(x)", "Transpose(x)"])
def test_a_branch_reads_an_outer_value_that_is_optimised_away(no_op):
    model = Model(f"""(bool c, float[n] x) => (y) {{
        same = {no_op}
        y = If(c) <then_branch = t () => (a) {{ a = Neg(same) }},
                   else_branch = e () => (b) {{ b = Identity(same) }}> }}""")
    x = noise(5)
    model.gives([np.True_, x], -x)
    model.gives([np.False_, x], x)


# ---- Rewrites that must not fire ----


def test_zero_padding_is_not_a_max_pools_own():
    model = Model("""(float[1, 1, 4, 4] x) => (y) <int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}> {
        padded = Pad(x, pads)
        y = MaxPool<kernel_shape=[3, 3], strides=[3, 3]>(padded) }""")
    model.gives([-1 - abs(noise(1, 1, 4, 4))], np.zeros((1, 1, 2, 2), np.float32))


@pytest.mark.parametrize("shape", ["4, 4", "n, n"])
def test_means_that_drop_their_axis_are_no_layer_norm(shape):
    model = Model(
        f"(float[{shape}] x) => (y) {decomposed_norm(0, 'float[4] scale = {1, 2, 3, 4}')}"
    )
    x = noise(4, 4)
    centred = x - x.mean(-1)
    model.gives([x], centred / np.sqrt((centred**2).mean(-1) + f32(1e-5)) * f32([1, 2, 3, 4]))


@pytest.mark.parametrize("shape", ["1, 1", "m, n"])
def test_a_scale_may_widen_a_normalised_tensor(shape):
    model = Model(f"(float[{shape}] x) => (y) {decomposed_norm(1, 'float[2] scale = {1, 2}')}")
    model.gives([f32([[3]])], f32([[0, 0]]))


def literal(name, array):
    return f"float{list(array.shape)} {name} = {{{', '.join(map(str, array.flat))}}}"


@pytest.mark.parametrize("bias_shapes", [[(1, 4), (2, 5)], [(2, 1), (2, 1)], [(4,), (1,)]])
@pytest.mark.parametrize(
    "layer", ["y{0} = Gemm(x, w{0}, b{0})", "p{0} = MatMul(x, w{0}) y{0} = Add(p{0}, b{0})"]
)
def test_products_of_one_input_keep_their_own_biases(bias_shapes, layer):
    x, weights = noise(2, 3), [noise(3, 4), noise(3, 5)]
    biases = [noise(*shape) + i for i, shape in enumerate(bias_shapes)]
    constants = [literal(f"w{i}", weights[i]) for i in (0, 1)]
    constants += [literal(f"b{i}", biases[i]) for i in (0, 1)]
    model = Model(f"""(float[2, 3] x) => (y0, y1) <{", ".join(constants)}> {{
        {layer.format(0)}
        {layer.format(1)} }}""")
    model.gives([x], *(x @ w + b for w, b in zip(weights, biases, strict=True)))
