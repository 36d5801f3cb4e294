"""If, Loop, Scan, sequences, optionals and the model's own functions."""

import numpy as np
import pytest

import tvmb
from support.onnx_text import Model, assert_refused, f32, i64, noise, parse

YES, NO = np.asarray(True), np.asarray(False)
FUNCTION = '<domain: "local", opset_import: ["": 18, "local": 1]>'

# ---- If ----


def test_branches_may_differ_in_shape():
    model = Model("""(bool c, float[n, 2] x) => (y) {
        z = If(c) <then_branch = t () => (a) { a = Concat<axis=0>(x, x) },
                   else_branch = e () => (b) { b = Transpose(x) }>
        y = Relu(z) }""")
    x = noise(3, 2)
    model.gives([YES, x], np.maximum(np.concatenate([x, x]), 0))
    model.gives([NO, x], np.maximum(x.T, 0))


def test_branches_nest_deeply_and_read_every_level():
    body = "r0 = Identity(v0)"
    for depth in range(1, 21):
        body = f"""v{depth - 1} = Add(v{depth}, one)
            c{depth} = Less(v{depth}, limit)
            r{depth} = If(c{depth}) <then_branch = t () => (r{depth - 1}) {{ {body} }},
                else_branch = e () => (s{depth}) {{ s{depth} = Neg(v{depth}) }}>"""
    model = Model(f"(float v20, float limit) => (r20) <float one = {{1}}> {{ {body} }}")
    model.gives([f32(0), f32(100)], f32(20))
    model.gives([f32(0), f32(7)], f32(-7))


def test_a_dead_branch_is_never_typed():
    model = Model("""(float[n, 3] x) => (y) <int64 two = {2}> {
        shape = Shape(x)
        rank = Size(shape)
        is_matrix = Equal(rank, two)
        y = If(is_matrix) <then_branch = t () => (a) { a = Neg(x) },
                           else_branch = e () => (b) { b = Transpose<perm=[2, 1, 0]>(x) }> }""")
    model.gives([noise(2, 3)], -noise(2, 3))


@pytest.mark.parametrize("bad_is_then", [False, True])
def test_a_branch_that_cannot_be_typed_fails_only_if_taken(bad_is_then):
    good, bad = "g () => (a) { a = Neg(x) }", "g () => (b) { [oops] b = MatMul(x, x) }"
    then, other = (bad, good) if bad_is_then else (good, bad)
    model = Model(f"""(bool c, float[2, 3] x) => (y) {{
        y = If(c) <then_branch = {then}, else_branch = {other}> }}""")
    model.gives([np.asarray(not bad_is_then), noise(2, 3)], -noise(2, 3))
    model.fails([np.asarray(bad_is_then), noise(2, 3)], 'not compiled.*node "oops" \\(MatMul\\)')


def test_an_unsupported_branch_is_refused_at_compile_time():
    model = parse("""(bool c, float[2] x) => (y) {
        y = If(c) <then_branch = t () => (a) { a = Neg(x) },
                   else_branch = e () => (b) { b = Cast<to=17>(x) }> }""")
    assert_refused(model, "unsupported", "float8e4m3fn")


def torch_squeeze(source, result):
    """What PyTorch exports for `result = source.squeeze(-1)`."""
    return f"""{result}_size = Shape<start=-1>({source})
        {result}_is_one = Equal({result}_size, one)
        {result} = If({result}_is_one) <
            then_branch = t () => ({result}_a) {{ {result}_a = Squeeze({source}, last) }},
            else_branch = e () => ({result}_b) {{ {result}_b = Identity({source}) }}>\n"""


SQUEEZE_CONSTANTS = "<int64[1] one = {1}, int64[1] last = {-1}>"


def test_of_branches_that_differ_in_rank_the_one_that_consumers_accept_is_kept():
    model = Model(f"""(float[n, 3, k] x) => (y) {SQUEEZE_CONSTANTS} {{
        {torch_squeeze("x", "s")}
        y = Transpose<perm=[1, 0]>(s) }}""")
    model.gives([noise(2, 3, 1)], noise(2, 3, 1)[..., 0].T)
    model.fails([noise(2, 3, 4)], "not compiled")


def test_what_follows_is_duplicated_if_both_ranks_are_accepted():
    model = Model(f"""(float[n, 3, k] x) => (y) {SQUEEZE_CONSTANTS} {{
        {torch_squeeze("x", "s")}
        sums = ReduceSum<keepdims=0>(s, last)
        y = Reshape(sums, last) }}""")
    for x in (noise(2, 3, 1), noise(2, 3, 4)):
        model.matches_onnx_runtime(x)


@pytest.mark.parametrize(("declared", "k"), [("float[n]", 1), ("float[n, k]", 4), ("", 1)])
def test_the_declared_rank_of_an_output_settles_a_tie(declared, k):
    model = Model(f"""(float[n, k] x) => ({declared} y) {SQUEEZE_CONSTANTS} {{
        {torch_squeeze("x", "y")} }}""")
    model.gives([noise(2, k)], noise(2, k).squeeze())
    model.fails([noise(2, 5 - k)], "another rank")


def test_many_rank_differing_branches_in_a_row_stay_cheap():
    layers = "".join(
        torch_squeeze(f"x{i}", f"s{i}")
        + f"""m{i} = Neg(s{i})
        flat{i} = Flatten<axis=1>(m{i})
        x{i + 1} = Identity(flat{i})\n"""
        for i in range(40)
    )
    model = Model(f"(float[n, k] x0) => (x40) {SQUEEZE_CONSTANTS} {{ {layers} }}")
    model.gives([noise(3, 1)], noise(3, 1))


def test_a_loop_keeps_the_branch_that_preserves_its_carried_rank():
    model = Model(f"""(int64 trips, float[n, k] x) => (y) {SQUEEZE_CONSTANTS} {{
        y = Loop(trips, , x) <body = g (int64 i, bool c, v) => (d, w) {{
            d = Identity(c)
            m = Neg(v)
            {torch_squeeze("m", "w")} }}> }}""")
    model.gives([i64(3), noise(2, 3)], -noise(2, 3))


def test_a_rank_made_in_a_function_or_a_branch_may_be_joined_outside_it():
    model = Model(f"""(bool c, float[n, 3, k] x) => (y) <int64[1] flat = {{-1}}> {{
        s = If(c) <then_branch = t () => (p) {{ p = local.SqueezeLast(x) }},
                   else_branch = e () => (q) {{ q = Neg(x) }}>
        sums = ReduceSum<keepdims=0>(s, flat)
        y = Reshape(sums, flat) }}
        {FUNCTION} SqueezeLast(v) => (w) {{
            one = Constant<value_ints=[1]>()
            last = Constant<value_ints=[-1]>()
            {torch_squeeze("v", "w")} }}""")
    for x in (noise(2, 3, 1), noise(2, 3, 4)):
        model.gives([YES, x], x.squeeze().sum(-1).ravel())
        model.gives([NO, x], -x.sum(-1).ravel())


def test_squeeze_without_axes_follows_the_sizes_at_run_time():
    model = Model("""(float[a, 1, b] x) => (y) {
        s = Squeeze(x)
        shape = Shape(s)
        y = Size(shape) }""")
    for shape in [(2, 1, 3), (1, 1, 3), (2, 1, 1), (1, 1, 1)]:
        model.gives([noise(*shape)], i64(noise(*shape).squeeze().ndim))


# ---- Loop ----


def test_a_loop_stops_at_its_limit_or_when_its_body_says():
    model = Model("""(int64 trips, float x) => (y, numbers) <bool go = {1}, float limit = {100}> {
        y, numbers = Loop(trips, go, x) <body = g (int64 i, bool c, float v) => (d, w, n) {
            w = Add(v, v)
            d = Less(w, limit)
            n = Identity(i) }> }""")
    model.gives([i64(3), f32(1)], f32(8), i64([0, 1, 2]))
    model.gives([i64(2**63 - 1), f32(1)], f32(128), i64(range(7)))


def test_a_loop_with_no_limit_runs_until_its_condition_fails():
    model = Model(
        """(int64 n) => (last, steps) <int64 zero = {0}, int64 one = {1}, int64 two = {2},
                                            int64 three = {3}> {
        go = Greater(n, one)
        last, steps = Loop("", go, n, zero) <body = g (int64 i, bool c, v, count) => (d, w, next) {
            rest = Mod(v, two)
            is_even = Equal(rest, zero)
            w = If(is_even) <then_branch = t () => (half) { half = Div(v, two) },
                else_branch = e () => (up) { triple = Mul(v, three) up = Add(triple, one) }>
            d = Greater(w, one)
            next = Add(count, one) }> }"""
    )
    for n, steps in [(1, 0), (6, 8), (27, 111)]:
        model.gives([i64(n)], i64(1), i64(steps))


def test_a_carried_tensor_may_grow_and_shrink():
    model = Model("""(int64 trips, float[n, 2] x) => (grown, shrunk)
        <int64[1] one = {1}, int64[1] end = {1000000}> {
        grown, shrunk = Loop(trips, , x, x) <body = g (int64 i, bool c, a, b) => (d, a2, b2) {
            d = Identity(c)
            sum = ReduceSum(a, zero)
            zero = Constant<value_ints=[0]>()
            a2 = Concat<axis=0>(a, sum)
            b2 = Slice(b, one, end) }> }""")
    for trips in (0, 1, 9):
        grown = x = noise(4, 2)
        for _ in range(trips):
            grown = np.concatenate([grown, grown.sum(0, keepdims=True)])
        model.gives([i64(trips), x], grown, x[trips:], rtol=1e-4)


def test_a_branch_may_read_what_only_later_trips_carry():
    model = Model("""(int64 trips) => (y)
        <float[0] none = {}, float[1] one = {1}, int64[1] back = {-1}, int64 zero = {0}> {
        y = Loop(trips, , none) <body = g (int64 i, bool c, all) => (d, more) {
            d = Identity(c)
            is_first = Equal(i, zero)
            next = If(is_first) <then_branch = t () => (a) { a = Identity(one) },
                else_branch = e () => (b) { last = Gather(all, back) b = Add(last, last) }>
            more = Concat<axis=0>(all, next) }> }""")
    model.gives([i64(4)], f32([1, 2, 4, 8]))


def test_loops_nest_and_swap_their_values():
    model = Model("""(int64 n, float[k] x, float[k] y) => (float[k] p, float[k] q, float[n, k] s) {
        p, q, s = Loop(n, , x, y) <body = outer (int64 i, bool c, float[k] a, float[k] b)
                                            => (bool d, float[k] b2, float[k] a2, float[k] e) {
            d = Identity(c)
            a2 = Loop(i, , a) <body = inner (int64 j, bool f, float[k] v) => (bool h, float[k] w) {
                h = Identity(f)
                scale = Cast<to=1>(j)
                step = Mul(b, scale)
                sum = Add(v, step)
                w = Sub(sum, x) }>
            b2 = Identity(b)
            e = Identity(a) }> }""")
    for n in (1, 2, 5):
        model.matches_onnx_runtime(i64(n), noise(3), noise(3) + 1)


def test_a_loop_indexes_by_its_counter_and_updates_in_place_without_touching_its_input():
    model = Model("""(float[n, 3] x) => (y, same)
        <int64[2] index_shape = {1, 1}, int64[1] zero = {0}> {
        rows = Shape<end=1>(x)
        y = Loop(rows, , x) <body = g (int64 i, bool c, v) => (d, w) {
            d = Identity(c)
            row = Gather(x, i)
            doubled = Add(row, row)
            update = Unsqueeze(doubled, zero)
            index = Reshape(i, index_shape)
            w = ScatterND(v, index, update) }>
        same = Identity(x) }""")
    x = noise(5, 3)
    model.gives([x], 2 * noise(5, 3), noise(5, 3))
    np.testing.assert_array_equal(x, noise(5, 3))


def test_a_body_may_declare_its_counter_as_a_vector():
    model = Model(
        """(int64[1] n) => (int64[n, 1] y) {
        y = Loop(n, "") <body = g (int64[1] i, bool[1] c) => (bool[1] d, int64[1] j) {
            d = Identity(c)
            j = Identity(i) }> }"""
    )
    model.matches_onnx_runtime(i64([3]))


def test_what_can_fail_in_a_loop_does_not_when_it_never_runs():
    model = Model("""(int64 trips, float[n] x, int64[1] index) => (y) {
        y = Loop(trips, , x) <body = g (int64 i, bool c, v) => (d, w) {
            d = Identity(c)
            picked = Gather(x, index)
            w = Add(v, picked) }> }""")
    model.gives([i64(0), f32([1, 2]), i64([9])], f32([1, 2]))
    model.fails([i64(1), f32([1, 2]), i64([9])], "index 9")


@pytest.mark.parametrize("step", ["Add(total, row)", "Identity(row)"])
def test_the_first_trip_may_give_a_carried_value_its_rank(step):
    model = Model(f"""(int64 trips, float[n, 2] x) => (y, sum) <float start = {{0}}> {{
        y = Loop(trips, "", start) <body = b (int64 i, bool c, total) => (bool d, next) {{
            d = Identity(c)
            row = Gather(x, i)
            next = {step} }}>
        sum = ReduceSum<keepdims=0>(y) }}""")
    for trips in (1, 2, 4):
        model.matches_onnx_runtime(i64(trips), noise(4, 2))
    model.fails([i64(0), noise(4, 2)], "another rank")


def test_a_loop_that_changes_a_rank_need_not_run_if_the_outputs_do_not_show_it():
    model = Model("""(int64 trips, float[2] x) => (y) <float start = {5}> {
        last = Loop(trips, "", start) <body = b (int64 i, bool c, total) => (bool d, next) {
            d = Identity(c)
            next = Add(total, x) }>
        y = Mul(last, x) }""")
    for trips in (0, 1, 3):
        model.matches_onnx_runtime(i64(trips), noise(2))


def test_a_rank_that_keeps_changing_is_refused():
    model = parse("""(int64 trips, float x) => (y) <int64[1] axes = {0}> {
        y = Loop(trips, "", x) <body = b (int64 i, bool c, old) => (bool d, new) {
            d = Identity(c)
            new = Unsqueeze(old, axes) }> }""")
    assert_refused(model, "invalid_model", "rank cannot change")


def test_an_inner_loop_may_give_an_outer_ones_value_its_rank():
    model = Model("""(int64 trips, float[2] x) => (y) <float start = {0}> {
        y = Loop(trips, "", start) <body = b (int64 i, bool c, old) => (bool d, new) {
            d = Identity(c)
            new = Loop(trips, "", old) <body = b (int64 j, bool e, total) => (bool f, next) {
                f = Identity(e)
                next = Add(total, x) }> }> }""")
    model.matches_onnx_runtime(i64(3), noise(2))


def test_an_inner_loop_reads_the_sequence_that_the_outer_one_fills():
    model = Model("""(int64 trips, float[2] x) => (y) {
        empty = SequenceEmpty()
        all = Loop(trips, "", empty) <body = b (int64 i, bool c, seq(float[2]) old)
                                             => (bool d, new) {
            d = Identity(c)
            length = SequenceLength(old)
            sum = Loop(length, "", x) <body = b (int64 j, bool e, float[2] total)
                                              => (bool f, next) {
                f = Identity(e)
                item = SequenceAt(old, j)
                next = Add(total, item) }>
            new = SequenceInsert(old, sum) }>
        y = ConcatFromSequence<axis=0, new_axis=1>(all) }""")
    for trips in (1, 4):
        model.matches_onnx_runtime(i64(trips), noise(2))


def test_the_stack_of_a_counted_loop_may_be_a_shape():
    model = Model("""(float[n, 2, k] x) => (y) <int64 two = {2}> {
        sizes = Shape(x)
        shape = Loop(two, "") <body = b (int64 i, bool c) => (bool d, size) {
            d = Identity(c)
            size = Gather(sizes, i) }>
        y = ConstantOfShape(shape) }""")
    model.matches_onnx_runtime(noise(3, 2, 4))


def test_scan_outputs_of_unequal_shapes_are_an_error():
    model = Model("""(int64 trips) => (y) <int64 zero = {0}, int64 one = {1}> {
        y = Loop(trips, "") <body = g (int64 i, bool c) => (d, r) {
            d = Identity(c)
            r = Range(zero, i, one) }> }""")
    model.fails([i64(3)], "Loop")


# ---- Scan ----


@pytest.mark.parametrize("direction", [0, 1])
def test_scan_follows_its_axes_and_directions(direction):
    model = Model(f"""(float[3] s, float[3, t] a, float[t, 3] b)
        => (float[3] last, float[3, t] p, float[t, 3] q) {{
        last, p, q = Scan(s, a, b) <num_scan_inputs=2, scan_input_axes=[-1, 0],
            scan_input_directions=[{direction}, 1], scan_output_axes=[1, 0],
            scan_output_directions=[1, {direction}],
            body = g (float[3] v, float[3] x, float[3] y) => (float[3] w, float[3] m, float[3] n) {{
                m = Mul(v, x)
                w = Add(m, y)
                n = Neg(w) }}> }}""")
    for steps in (1, 4):
        model.matches_onnx_runtime(noise(3), noise(3, steps), noise(steps, 3))
    model.gives([noise(3), noise(3, 0), noise(0, 3)], noise(3), noise(3, 0), noise(0, 3))


def test_scan_of_opset_8_runs_each_member_of_the_batch_for_its_own_length():
    model = Model(
        """(int64[b] lengths, float[b, 2] s, float[b, t, 2] x)
        => (float[b, 2] last, float[b, t, 2] all) {
        last, all = Scan(lengths, s, x) <num_scan_inputs=1, directions=[1],
            body = g (float[2] v, float[2] e) => (float[2] w, float[2] n) {
                w = Add(v, e)
                n = Neg(w) }> }""",
        opset=8,
    )
    model.matches_onnx_runtime(i64([4, 1, 3]), noise(3, 2), noise(3, 4, 2))


# ---- Sequences and optionals ----


def test_a_loop_appends_to_a_sequence_and_reads_it_back():
    model = Model("""(int64 trips, float[n] x) => (joined, length) <int64 back = {-1}> {
        start = SequenceConstruct(x)
        all = Loop(trips, , start) <body = g (int64 i, bool c, list) => (d, longer) {
            d = Identity(c)
            previous = SequenceAt(list, back)
            next = Concat<axis=0>(previous, x)
            longer = SequenceInsert(list, next) }>
        joined = ConcatFromSequence<axis=0>(all)
        length = SequenceLength(all) }""")
    for trips in (0, 3):
        repeats = (trips + 1) * (trips + 2) // 2
        model.gives([i64(trips), noise(2)], np.tile(noise(2), repeats), i64(trips + 1))


def test_a_loop_fills_a_sequence_that_starts_empty():
    model = Model("""(float[t, n] x) => (y) {
        empty = SequenceEmpty()
        trips = Shape<end=1>(x)
        all = Loop(trips, , empty) <body = g (int64 i, bool c, list) => (d, longer) {
            d = Identity(c)
            row = Gather(x, i)
            longer = SequenceInsert(list, row) }>
        y = ConcatFromSequence<axis=-1, new_axis=1>(all) }""")
    model.gives([noise(4, 3)], noise(4, 3).T)


def test_changing_a_sequence_leaves_the_old_one_whole():
    model = Model("""(float[1] a, float[2] b, float[3] c, int64 at) => (old, inserted, erased) {
        list = SequenceConstruct(a, b)
        longer = SequenceInsert(list, c, at)
        shorter = SequenceErase(longer)
        old = ConcatFromSequence<axis=0>(list)
        inserted = ConcatFromSequence<axis=0>(longer)
        erased = ConcatFromSequence<axis=0>(shorter) }""")
    a, b, c = noise(1), noise(2), noise(3)
    for at in (-2, -1, 0, 1, 2):
        items = [a, b]
        items.insert(at, c)
        model.gives([a, b, c, i64(at)], *map(np.concatenate, ([a, b], items, items[:-1])))
    for at in (-3, 3):
        model.fails([a, b, c, i64(at)], "SequenceInsert")


@pytest.mark.parametrize(
    ("declared", "node", "split"),
    [
        ("int64", "SplitToSequence<axis=1, keepdims=0>(x)", 0),
        ("int64", "SplitToSequence<axis=1>(x)", 0),
        ("int64", "SplitToSequence<axis=-1>(x, split)", 2),
        ("int64[k]", "SplitToSequence<axis=1>(x, split)", [1, 0, 4]),
    ],
)
def test_split_to_sequence(declared, node, split):
    model = Model(f"""(float[2, n] x, {declared} split) => (length, last, all)
        <int64 back = {{-1}}> {{
        parts = {node}
        length = SequenceLength(parts)
        last = SequenceAt(parts, back)
        all = ConcatFromSequence<axis=-1>(parts) }}""")
    model.matches_onnx_runtime(noise(2, 5), i64(split))


def test_a_shape_may_be_edited_as_a_sequence():
    model = Model("""(float[n, 2, k] x) => (y) <int64[1] rest = {-1}> {
        shape = Shape(x)
        three = SplitToSequence(shape)
        two = SequenceErase(three)
        one = SequenceErase(two)
        edited = SequenceInsert(one, rest)
        target = ConcatFromSequence<axis=0>(edited)
        y = Reshape(x, target) }""")
    model.matches_onnx_runtime(noise(3, 2, 4))


def test_an_axis_that_is_always_empty_splits_into_no_parts():
    model = Model("""(float[0, 2] x) => (y) {
        rows = SplitToSequence(x)
        y = SequenceLength(rows) }""")
    model.gives([noise(0, 2)], i64(0))


def test_parts_of_one_size_keep_it_as_in_pytorchs_repeat_interleave():
    model = Model("""(float[n] x, int64[n] repeats) => (y) {
        count = Size(x)
        shape = Shape(x)
        ones = ConstantOfShape<value = int64[1] {1}>(shape)
        items = SplitToSequence(x, ones)
        sizes = SplitToSequence(repeats, ones)
        empty = SequenceEmpty()
        runs = Loop(count, "", empty) <body = b (int64 i, bool c, seq(float[?]) old)
                                              => (bool d, new) {
            d = Identity(c)
            item = SequenceAt(items, i)
            size = SequenceAt(sizes, i)
            run = Expand(item, size)
            new = SequenceInsert(old, run) }>
        y = ConcatFromSequence<axis=0>(runs) }""")
    model.gives([f32([1, 2, 3]), i64([2, 0, 3])], f32([1, 1, 3, 3, 3]))


def test_sequence_map_takes_sequences_and_tensors():
    model = Model("""(float[1] a, float[3] b, float scale) => (y) {
        list = SequenceConstruct(a, b)
        mapped = SequenceMap(list, scale, list) <
            body = g (float[n] p, float q, float[n] r) => (float[n] s) {
            m = Mul(p, q)
            s = Add(m, r) }>
        y = ConcatFromSequence<axis=0>(mapped) }""")
    model.gives([noise(1), noise(3), f32(2)], 3 * np.concatenate([noise(1), noise(3)]))


def test_an_optional_passes_through_a_branch():
    model = Model("""(bool c, float[n] x) => (has, y) {
        maybe = If(c) <then_branch = t () => (a) { a = Optional(x) },
                       else_branch = e () => (b) { b = Optional<type=float[n]>() }>
        has = OptionalHasElement(maybe)
        y = If(has) <then_branch = t () => (p) { p = OptionalGetElement(maybe) },
                     else_branch = e () => (q) { q = Neg(x) }> }""")
    model.gives([YES, noise(3)], YES, noise(3))
    model.gives([NO, noise(3)], NO, -noise(3))


def test_an_optional_is_filled_by_a_loop():
    model = Model("""(int64 trips, float[n] x) => (y) {
        none = Optional<type=float[n]>()
        last = Loop(trips, , none) <body = g (int64 i, bool c, maybe) => (d, next) {
            d = Identity(c)
            has = OptionalHasElement(maybe)
            sum = If(has) <then_branch = t () => (a) {
                               v = OptionalGetElement(maybe)
                               a = Add(v, x) },
                           else_branch = e () => (b) { b = Identity(x) }>
            next = Optional(sum) }>
        y = OptionalGetElement(last) }""")
    model.gives([i64(3), noise(2)], 3 * noise(2))
    model.fails([i64(0), noise(2)], "the optional is empty")


def test_an_empty_sequence_is_not_an_empty_optional():
    model = Model("() => (y) { list = SequenceEmpty() y = OptionalHasElement(list) }")
    model.gives([], YES)


# ---- Functions ----


def test_functions_pass_on_attributes_defaults_and_absent_inputs():
    model = Model(f"""(float[n] x) => (given, default, clipped) <float low = {{-0.1}}> {{
        given = local.Outer<slope=0.5>(x)
        default = local.Outer(x)
        clipped = local.Outer<slope=2.0>(x, low) }}
        {FUNCTION} Outer<slope>(x, low) => (y) {{
            t = local.Inner<a: float = @slope>(x)
            y = Clip(t, low) }}
        {FUNCTION} Inner<a: float = 0.25>(x) => (y) {{ y = LeakyRelu<alpha: float = @a>(x) }}""")
    model.gives([f32([-4, 3])], f32([-2, 3]), f32([-1, 3]), f32([-0.1, 3]))


def test_a_function_has_its_own_opset_and_names():
    model = Model("""(float[2, 3, 4] x) => (y) { t = Neg(x) u = local.Old(t) y = Add(u, t) }
        <domain: "local", opset_import: ["": 11]> Old(y) => (x) { t = Neg(y) x = Softmax(t) }""")
    x = noise(2, 3, 4)
    model.gives([x], np.exp(x) / np.exp(x).sum((1, 2), keepdims=True) - x)


def test_a_subgraph_in_a_function_sees_its_values_and_attributes():
    model = Model(f"""(bool c, float[n] x) => (y) {{ y = local.Choose<k=3.0>(c, x) }}
        {FUNCTION} Choose<k>(go, v) => (w) {{
            w = If(go) <then_branch = t () => (a) {{
                            s = Constant<value_float: float = @k>()
                            a = Mul(v, s) }},
                        else_branch = e () => (b) {{ b = Identity(v) }}> }}""")
    model.gives([YES, noise(2)], 3 * noise(2))


def test_a_function_that_calls_itself_is_refused():
    model = parse(f"""(float x) => (y) {{ y = local.A(x) }}
        {FUNCTION} A(x) => (y) {{ y = local.B(x) }}
        {FUNCTION} B(x) => (y) {{ y = local.A(x) }}""")
    assert_refused(model, "invalid_model", '"A" calls itself')


def test_functions_that_expand_without_bound_are_refused():
    functions = "".join(
        f"{FUNCTION} F{i}(x) => (y) {{ t = local.F{i + 1}(x) y = local.F{i + 1}(t) }}"
        for i in range(40)
    )
    model = parse(f"""(float x) => (y) {{ y = local.F0(x) }} {functions}
        {FUNCTION} F40(x) => (y) {{ y = Identity(x) }}""")
    assert_refused(model, "unsupported", "too large")


def test_an_error_in_a_function_names_the_call_too():
    model = parse(f"""(float[2, 3] x) => (y) {{ [call] y = local.Square(x) }}
        {FUNCTION} Square(x) => (y) {{ [product] y = MatMul(x, x) }}""")
    with pytest.raises(tvmb.Error, match=r'"product" \(MatMul\) in node "call" \(local.Square\)'):
        tvmb.from_onnx(model)
