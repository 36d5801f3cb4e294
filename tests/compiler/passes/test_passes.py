"""Each pass as a graph before and after, with its results compared to ONNX Runtime's."""

import re
import textwrap

import numpy as np
import onnx.numpy_helper
import pytest

import tvmb
from support.onnx_text import Model, f32, i64, noise, parse


def optimised(graph, inputs, **weights):
    """The printed nodes of `graph` at -O2. A keyword gives a weight's values, or its shape."""
    proto = parse(graph)
    for name, given in weights.items():
        values = noise(*given) * np.float32(0.3) if isinstance(given, tuple) else given
        proto.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    Model(proto).matches_onnx_runtime(*inputs, rtol=1e-4, atol=1e-5)
    lines = str(tvmb.from_onnx(proto).optimize(2)).splitlines()[1:-1]
    return textwrap.dedent("\n".join(line for line in lines if "check " not in line))


def kernels(printed):
    """The ops in order, without views."""
    views = {"reshape", "transpose", "slice", "broadcast"}
    return [op for op in re.findall(r"\] = (\w+)\(", printed) if op not in views]


def block(text):
    return textwrap.dedent(text).strip()


def test_a_chain_of_shape_ops_leaves_only_the_reshape():
    after = optimised(
        """(float[n, m, 6] x) => (float[?, ?] y) <int64[1] one = {1}, int64[1] rest = {-1}> {
            shape = Shape(x)
            rows = Gather(shape, one)
            doubled = Add(rows, rows)
            target = Concat<axis = 0>(doubled, rest)
            y = Reshape(x, target) }""",
        [noise(2, 5, 6)],
    )
    assert after == block("""
        %1: f32[2*m, 3*n] = reshape("x")
        return %1""")


def test_a_known_size_stays_known_among_run_time_ones():
    after = optimised(
        """(float[n, 3] x, int64[2, 1] rows) => (float[?, ?] y)
           <int64[2, 1] none = {0, 0}, int64[1] flat = {4}> {
            back = Concat<axis = 1>(rows, none)  pads = Reshape(back, flat)  y = Pad(x, pads) }""",
        [noise(2, 3), i64([[1], [2]])],
    )
    assert re.search(r", 3\] = pad", after)


def test_repeated_and_dead_work_goes_and_a_diamond_is_one_program():
    after = optimised(
        """(float[n] x) => (float[n] y) {
            a = Exp(x)  b = Exp(x)  unused = Sin(a)  c = Neg(a)  y = Mul(b, c) }""",
        [noise(7)],
    )
    assert kernels(after) == ["map"]
    assert after.count("exp(") == 1
    assert "sin" not in after


def test_work_that_would_repeat_under_a_broadcast_is_not_fused():
    after = optimised(
        "(float[n, 4] x, float[4] v) => (float[n, 4] y) { e = Exp(v)  y = Add(x, e) }",
        [noise(3, 4), noise(4)],
    )
    assert kernels(after) == ["exp", "add"]


def test_a_chain_longer_than_a_program_is_split():
    chain = " ".join(f"v{i + 1} = Sin(v{i})" for i in range(150))
    after = optimised(f"(float[n] v0) => (float[n] v150) {{ {chain} }}", [noise(9)])
    assert kernels(after) == ["map"] * 3


def test_bias_residual_and_activation_become_the_epilogue():
    after = optimised(
        """(float[n, 8] x) => (float[n, 8] y) {
            p = MatMul(x, w)  biased = Add(p, b)  sum = Add(biased, x)  y = Relu(sum) }""",
        [noise(3, 8)],
        w=(8, 8),
        b=(8,),
    )
    assert kernels(after) == ["matmul"]
    assert "packed f32[8, 8]" in after
    assert "epilogue={maximum(add(add($0, $1), $2), 0)}" in after


def test_a_product_that_is_also_returned_keeps_its_value():
    after = optimised(
        "(float[n, 8] x) => (float[n, 8] p, float[n, 8] y) { p = MatMul(x, w)  y = Relu(p) }",
        [noise(3, 8)],
        w=(8, 8),
    )
    assert kernels(after) == ["matmul", "maximum"]


def test_an_epilogue_is_found_through_a_reshape():
    after = optimised(
        """(float[6, 8] x) => (float[2, 3, 8] y) <int64[3] shape = {2, 3, 8}> {
            p = MatMul(x, w)  r = Reshape(p, shape)  biased = Add(r, b)  y = Tanh(biased) }""",
        [noise(6, 8)],
        w=(8, 8),
        b=(8,),
    )
    assert kernels(after) == ["matmul"]


def test_a_gate_is_one_kernel_though_its_products_were_flattened_and_combined():
    after = optimised(
        """(float[6, 8] x) => (float[2, 3, 4] y) <int64[3] shape = {2, 3, 4}> {
            g = MatMul(x, v)  gate = Reshape(g, shape)  s = Sigmoid(gate)  silu = Mul(gate, s)
            u = MatMul(x, w)  up = Reshape(u, shape)  y = Mul(silu, up) }""",
        [noise(6, 8)],
        v=(8, 4),
        w=np.eye(8, 4, dtype=np.float32),
    )
    assert kernels(after) == ["matmul", "map"]


def test_a_map_becomes_the_prologue_of_its_reduction():
    after = optimised(
        """(float[n, m] x, float[m] v) => (float[n, 1] y) <int64[1] axes = {1}> {
            d = Sub(x, v)  s = Mul(d, d)  y = ReduceSum(s, axes) }""",
        [noise(3, 5), noise(5)],
    )
    assert kernels(after) == ["reduce"]


def test_products_of_one_operand_are_combined():
    after = optimised(
        """(float[n, 8] x) => (float[n, 4] a, float[n, 5] b) {
            p = MatMul(x, v)  a = Add(p, c)  q = MatMul(x, w)  b = Add(d, q) }""",
        [noise(3, 8)],
        v=(8, 4),
        w=(8, 5),
        c=(4,),
        d=(1, 5),
    )
    assert kernels(after) == ["matmul"]
    assert "packed f32[8, 9]" in after


def test_a_product_with_no_bias_joins_those_that_have_one():
    after = optimised(
        """(float[n, 8] x) => (float[n, 4] a, float[n, 5] b) {
            a = MatMul(x, v)  q = MatMul(x, w)  b = Add(q, d) }""",
        [noise(3, 8)],
        v=(8, 4),
        w=(8, 5),
        d=(5,),
    )
    assert kernels(after) == ["matmul"]


def test_products_that_cannot_both_run_are_not_combined():
    model = Model("""(bool c, float[n, k] x) => (float[?, ?] y)
        <float[2, 1] two = {1, 2}, float[3, 1] three = {1, 2, 3}> {
        y = If(c) <then_branch = a () => (float[?, ?] r) {
                       p = MatMul(x, two)  q = MatMul(x, three)  r = Concat<axis = 0>(p, q) },
                   else_branch = b () => (float[?, ?] s) { s = Neg(x) }> }""")
    model.gives([np.array(False), noise(2, 2)], -noise(2, 2))


def test_a_scale_that_would_overflow_the_weights_is_not_folded():
    model = Model("""(float[n, 2] x) => (float[n, 1] y)
        <float[2, 1] w = {1e10, 1}, float scale = {1e30}> {
        p = MatMul(x, w)  y = Mul(p, scale) }""")
    model.gives([f32([[0, 1]])], f32([[1e30]]))


@pytest.mark.parametrize(
    ("attributes", "op"),
    [("pads = [1, 0, 2, 1]", "conv_winograd"), ("strides = [2, 1]", "conv")],
)
def test_a_three_by_three_convolution_takes_winograds_form_only_at_stride_one(attributes, op):
    after = optimised(
        f"(float[n, 16, h, w] x) => (float[n, 32, ?, ?] y) {{ y = Conv<{attributes}>(x, k) }}",
        [noise(2, 16, 9, 7)],
        k=noise(32, 16, 3, 3) / np.float32(12),
    )
    assert kernels(after) == [op]


def test_a_convolutional_block_stays_channels_last_with_its_batch_norm_folded():
    after = optimised(
        """(float[n, 4, h, w] x) => (float[n, 8, 1, 1] y)
           <int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}> {
            padded = Pad(x, pads)
            c = Conv(padded, k1)
            normed = BatchNormalization(c, scale, shift, mean, variance)
            r = Relu(normed)
            p = MaxPool<kernel_shape = [2, 2]>(r)
            d = Conv(p, k2)
            both = Concat<axis = 1>(p, d)
            y = GlobalAveragePool(both) }""",
        [noise(2, 4, 6, 5)],
        k1=(4, 4, 3, 3),
        k2=(4, 4, 1, 1),
        scale=(4,),
        shift=(4,),
        mean=(4,),
        variance=np.float32([0.5, 1, 2, 3]),
    )
    assert kernels(after) == ["conv", "pool", "conv", "concat", "reduce"]
    assert after.count("transpose") == 2
    assert "epilogue={maximum(add($0, $1), 0)}" in after


@pytest.mark.parametrize(
    "upsample",
    [
        'Resize<mode = "nearest">(c, , scales)',
        'Resize<mode = "linear">(c, , scales)',
        "ConvTranspose<strides = [2, 2]>(c, k)",
    ],
)
def test_upsampling_stays_channels_last(upsample):
    after = optimised(
        f"""(float[n, 4, h, w] x) => (float[n, 4, ?, ?] y) <float[4] scales = {{1, 1, 2, 2}}> {{
            c = Conv(x, k)  up = {upsample}  r = Relu(up)  y = Conv(r, k) }}""",
        [noise(1, 4, 6, 5)],
        k=(4, 4, 2, 2),
    )
    assert after.count("f32[n, 4, ") == 1, "only the result has its channels first"


def test_a_dense_layer_between_convolutions_stays_channels_last():
    after = optimised(
        """(float[n, 4, h, w] x) => (float[n, 4, h, w] y) {
            c = Conv(x, k)  last = Transpose<perm = [0, 2, 3, 1]>(c)  p = MatMul(last, dense)
            first = Transpose<perm = [0, 3, 1, 2]>(p)  scaled = Mul(first, gamma)
            sum = Add(scaled, c)  y = Conv(sum, k) }""",
        [noise(2, 4, 6, 5)],
        k=(4, 4, 1, 1),
        dense=(4, 4),
        gamma=(4, 1, 1),
    )
    assert kernels(after) == ["conv", "matmul", "conv"]
    assert after.count("transpose") == 2


ERF_GELUS = [
    "u = Div(x, root)  e = Erf(u)  g = Add(e, one)  p = Mul(x, g)  y = Mul(p, half)",
    "u = Mul(inverse, x)  e = Erf(u)  g = Add(one, e)  h = Mul(half, x)  y = Mul(g, h)",
    "u = Div(x, root)  e = Erf(u)  g = Add(e, one)  h = Mul(g, half)  y = Mul(x, h)",
]
TANH_GELU = """c = Pow(x, three)  t = Mul(c, cubic)  s = Add(x, t)  u = Mul(s, slope)  e = Tanh(u)
               g = Add(e, one)  h = Mul(x, half)  y = Mul(h, g)"""


def gelu_kernels(body, root=1.4142135, half=0.5):
    constants = f"""float root = {{{root}}}, float inverse = {{0.70710678}}, float one = {{1}},
        float half = {{{half}}}, float three = {{3}}, float cubic = {{0.044715}},
        float slope = {{0.79788456}}"""
    graph = f"(float[n] x) => (float[n] y) <{constants}> {{ {body} }}"
    return kernels(optimised(graph, [noise(20)]))


@pytest.mark.parametrize("body", ERF_GELUS)
def test_gelu_is_recognised_however_it_is_spelt(body):
    assert gelu_kernels(body) == ["gelu"]


def test_the_tanh_form_of_gelu_is_recognised():
    assert gelu_kernels(TANH_GELU) == ["gelu_tanh"]


@pytest.mark.parametrize("constants", [{"root": 1.415}, {"half": 0.51}])
def test_a_near_gelu_is_left_as_it_is(constants):
    assert gelu_kernels(ERF_GELUS[0], **constants) == ["map"]


def norm_graph(axis=-1, keepdims=1, centred="d"):
    return f"""(float[4, 4] x) => (float[4, 4] y)
        <int64[1] axes = {{{axis}}}, float two = {{2}}, float epsilon = {{1e-5}}> {{
        mean = ReduceMean<keepdims = {keepdims}>(x, axes)  d = Sub(x, mean)
        squares = Pow({centred}, two)  variance = ReduceMean<keepdims = {keepdims}>(squares, axes)
        shifted = Add(variance, epsilon)  deviation = Sqrt(shifted)
        unit = Div({centred}, deviation)  scaled = Mul(unit, g)  y = Add(scaled, b) }}"""


@pytest.mark.parametrize(("centred", "rms"), [("d", False), ("x", True)])
def test_layer_and_rms_norms_are_recognised_with_scale_and_bias(centred, rms):
    after = optimised(norm_graph(centred=centred), [noise(4, 4)], g=(4,), b=(1, 4))
    assert kernels(after) == ["norm"]
    assert ("rms" in after) == rms


@pytest.mark.parametrize("change", [{"keepdims": 0}, {"axis": 0}])
def test_a_norm_over_other_elements_is_left_as_it_is(change):
    after = optimised(norm_graph(**change), [noise(4, 4)], g=(4,), b=(4,))
    assert "norm" not in kernels(after)


def test_softmax_is_recognised():
    after = optimised(
        """(float[n, m] x) => (float[n, m] y) <int64[1] axes = {1}> {
            top = ReduceMax(x, axes)  d = Sub(x, top)  e = Exp(d)
            total = ReduceSum(e, axes)  y = Div(e, total) }""",
        [noise(3, 5)],
    )
    assert kernels(after) == ["softmax"]


ATTENTION_INPUTS = """(float[b, 2, l, 4] q, float[b, 2, s, 4] k, float[b, 2, s, 6] v,
    float[b, 1, 1, s] mask, bool[l, s] keep)"""
ATTENTION_CONSTANTS = """<float two = {2}, float zero = {0}, float lowest = {-3.4e38},
    float hidden = {-inf}, int64[1] last = {3}, float low = {-4}>"""


def attention_kernels(body, outputs="float[?, ?, ?, ?] y"):
    graph = f"""{ATTENTION_INPUTS} => ({outputs}) {ATTENTION_CONSTANTS} {{
        kt = Transpose<perm = [0, 1, 3, 2]>(k)  {body} }}"""
    keep = np.tril(np.ones((3, 5), bool))
    inputs = [noise(2, 2, 3, 4), noise(2, 2, 5, 4), noise(2, 2, 5, 6), noise(2, 1, 1, 5), keep]
    return kernels(optimised(graph, inputs))


@pytest.mark.parametrize(
    "scores",
    [
        "z = MatMul(q, kt)",
        "p = MatMul(q, kt)  d = Div(p, two)  z = Add(d, mask)",
        "p = MatMul(q, kt)  d = Add(mask, p)  z = Mul(two, d)",
        "qs = Mul(q, two)  ks = Div(kt, two)  p = MatMul(qs, ks)  z = Add(p, mask)",
        "p = MatMul(q, kt)  d = Where(keep, p, lowest)  z = Add(d, mask)",
    ],
)
def test_attention_is_recognised_with_scales_and_masks(scores):
    found = attention_kernels(f"{scores}  w = Softmax(z)  y = MatMul(w, v)")
    assert found[-1] == "attention"
    assert not {"matmul", "softmax"} & set(found)


def test_attention_is_recognised_with_a_guard_against_masked_rows():
    body = """p = MatMul(q, kt)  z = Add(p, mask)  w = Softmax(z)
              bad = IsNaN(w)  safe = Where(bad, zero, w)  y = MatMul(safe, v)"""
    assert attention_kernels(body) == ["attention"]


@pytest.mark.parametrize(("sought", "fused"), [("hidden", True), ("low", False)])
def test_attention_is_recognised_with_a_guard_on_the_highest_score(sought, fused):
    body = f"""p = MatMul(q, kt)  z = Add(p, mask)  w = Softmax(z)  top = ReduceMax(z, last)
               bad = Equal(top, {sought})  safe = Where(bad, zero, w)  y = MatMul(safe, v)"""
    assert (attention_kernels(body) == ["attention"]) == fused


@pytest.mark.parametrize(("copies_axis", "heads"), [(2, 2), (1, 4)])
def test_attention_shares_heads_only_where_each_is_repeated_in_turn(copies_axis, heads):
    after = optimised(
        f"""(float[b, 4, l, 6] q, float[b, 2, s, 6] k) => (float[?, ?, ?, ?] y)
            <int64[1] at = {{{copies_axis}}}, int64[5] twice = {{1, 2, 2, 1, 1}},
             int64[2] tail = {{-1, 6}}> {{
            front = Shape<end = 2>(q)  shape = Concat<axis = 0>(front, tail)
            u = Unsqueeze(k, at)  e = Expand(u, twice)  v = Reshape(e, shape)
            kt = Transpose<perm = [0, 1, 3, 2]>(v)
            z = MatMul(q, kt)  w = Softmax(z)  y = MatMul(w, v) }}""",
        [noise(2, 4, 3, 6), noise(2, 2, 5, 6)],
    )
    assert kernels(after) == ["attention"]
    keys = re.search(r"attention\(\S+ (%\d+)", after)[1]
    assert f"{keys}: f32[b, s, {heads}, 6]" in after


def test_a_test_that_every_position_passes_is_dropped():
    after = optimised(
        """(bool[b, 1, n] keep) => (bool[?, ?, ?] y)
           <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] axis = {1}> {
            shape = Shape(keep)  n = Gather(shape, two)  positions = Range(zero, n, one)
            column = Unsqueeze(positions, axis)  valid = GreaterOrEqual(column, zero)
            y = And(valid, keep) }""",
        [noise(2, 1, 5) > 0],
    )
    assert kernels(after) == []


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("z = MatMul(q, kt)  w = Softmax<axis = 2>(z)", ""),
        ("p = MatMul(q, kt)  z = Where(keep, p, low)  w = Softmax(z)", ""),
        ("z = MatMul(q, kt)  w = Softmax(z)", ", float[?, ?, ?, ?] w"),
    ],
)
def test_near_attention_is_left_as_it_is(body, outputs):
    found = attention_kernels(f"{body}  y = MatMul(w, v)", f"float[?, ?, ?, ?] y{outputs}")
    assert "attention" not in found


LOOP = """(int64 trips, float[n] x, float[n] table, int64[n] at) => (float[n] y) {
    y = Loop(trips, , x) <body = body (int64 i, bool more, float[n] v) => (bool go, float[n] u) {
        go = Identity(more)  picked = Gather(table, at)  e = Exp(picked)  u = Add(v, e) }> }"""


def test_invariants_leave_the_loop():
    after = optimised(LOOP, [i64(3), noise(2), noise(2), i64([1, 0])])
    before_loop, inside = after.split("while(")
    assert {"gather", "exp"} <= set(kernels(before_loop))
    assert not {"gather", "exp"} & set(kernels(inside))


def test_an_invariant_that_would_fail_does_not_run_when_the_loop_does_not():
    model, x = Model(LOOP), noise(2)
    model.gives([i64(0), x, x, i64([9, 9])], x)
    model.fails([i64(1), x, x, i64([9, 9])], "index 9")


def test_folding_does_not_blow_up_a_small_model():
    doublings = " ".join(f"c{i + 1} = Concat<axis = 0>(c{i}, c{i})" for i in range(30))
    graph = f"(float x) => (float[?] y) <float[2] c0 = {{1, 2}}> {{ {doublings}  y = Add(c30, x) }}"
    assert "concat" in str(tvmb.from_onnx(parse(graph)).optimize(2))


@pytest.mark.parametrize("tied", [True, False])
def test_an_embedding_is_read_from_the_panels_of_its_own_transpose_only(tied):
    table = noise(2051, 32)
    head = table.T.copy()
    head[-1, -1] += not tied
    after = optimised(
        """(int64[n] ids) => (float[n, 32] rows, float[n, 2051] y) {
            rows = Gather(table, ids)
            y = MatMul(rows, head) }""",
        [i64([0, 17, -1, 2049])],
        table=table,
        head=head,
    )
    assert ("f32[129, 32, 16]" in after) == tied
