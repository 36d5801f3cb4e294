"""Products, convolutions, batch norms and triangular systems."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from structured_check import (
    Program,
    between,
    check,
    check_symbolic,
    generator,
    integers,
    pick,
    shuffled,
    single_op,
)


def floats(*shape):
    return integers(*shape, dtype=np.float32)


def random_dot():
    batch, contracted, rows, columns = (between(0, 4, pick(0, 1, 2)) for _ in range(4))
    operands, batches, contractions = [], [], []
    for free in (rows, columns):
        shape = batch + contracted + free
        order = shuffled(len(shape))
        operands.append(floats(*shape).transpose(order))
        batches.append([order.index(i) for i in range(len(batch))])
        contractions.append([order.index(len(batch) + i) for i in range(len(contracted))])
    return operands, (contractions, batches)


def test_products_over_any_axes():
    operands, numbers = zip(*(random_dot() for _ in range(30)), strict=True)
    pairs = np.cumsum([0] + [2] * len(numbers))[:-1]
    check(
        lambda *x: [
            lax.dot_general(x[i], x[i + 1], n) for i, n in zip(pairs, numbers, strict=True)
        ],
        *itertools.chain(*operands),
    )


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [("i8", "i8", "i32"), ("i8", "i8", "i8"), ("i1", "i1", "i1"), ("f16", "i8", "f32")],
)
def test_a_product_is_summed_in_its_result_type(left, right, result):
    dtypes = {"i1": bool, "i8": np.int8, "i32": np.int32, "f16": np.float16, "f32": np.float32}
    low, high = (0, 2) if left == "i1" else (-128, 128)
    x = integers(5, 3, dtype=dtypes[left], low=low, high=high)
    y = integers(3, 4, dtype=dtypes[right], low=low, high=high)
    program = Program(single_op("dot", [f"?x?x{left}", f"?x4x{right}"], [f"?x4x{result}"]))
    program.check([x, y], [x.astype(dtypes[result]) @ y.astype(dtypes[result])])


def test_einsum():
    x, y = floats(2, 3, 4), floats(4, 2, 5)
    text = single_op(
        "einsum", ["?x3x4xf32", "4x?x5xf32"], ["5x?x3xf32"], 'einsum_config = "bij,jbk->kbi"'
    )
    Program(text).check([x, y], [np.einsum("bij,jbk->kbi", x, y)])


def spread(x, axis, dilation):
    shape = list(x.shape)
    shape[axis] = max((shape[axis] - 1) * dilation + 1, 0)
    result = np.zeros(shape, x.dtype)
    np.moveaxis(result, axis, 0)[::dilation] = np.moveaxis(x, axis, 0)
    return result


def convolve(x, w, *, stride, pad, lhs_dilate, rhs_dilate, reverse):
    """The definition, for x [N, spatial..., C] and w [window..., C, O]."""
    reads = []
    for axis, (low, high) in enumerate(pad):
        x = spread(x, 1 + axis, lhs_dilate[axis])
        w = spread(np.flip(w, axis) if reverse[axis] else w, axis, rhs_dilate[axis])
        reads.append(range(-low, x.shape[1 + axis] + high - w.shape[axis] + 1, stride[axis]))
    y = np.zeros((len(x), *map(len, reads), w.shape[-1]), x.dtype)
    for place, tap in itertools.product(np.ndindex(y.shape[1:-1]), np.ndindex(w.shape[:-2])):
        at = [starts[p] + t for starts, p, t in zip(reads, place, tap, strict=True)]
        if all(0 <= a < size for a, size in zip(at, x.shape[1:-1], strict=True)):
            y[(slice(None), *place)] += x[(slice(None), *at)] @ w[tap]
    return y


@pytest.mark.parametrize("trial", range(60))
def test_convolutions_of_any_layout_and_window(trial):
    count = trial % 4
    dtype, name = pick((np.float32, "f32"), (np.int32, "i32"))
    features, batches = pick((1, 1), (2, 1), (1, 3))
    groups = features * batches
    window = {
        "stride": list(between(1, 3, count)),
        "pad": [list(between(-3, 4, 2)) for _ in range(count)],
        "lhs_dilate": list(between(1, 3, count)),
        "rhs_dilate": list(between(1, 2, count)),
        "reverse": list(between(0, 1, count)),
    }
    labels = [["b", *range(count), "f"], [*range(count), "i", "o"], ["b", *range(count), "f"]]
    orders = [shuffled(count + 2) for _ in labels]
    layouts = [
        ", ".join(str(names[i]) for i in order) for names, order in zip(labels, orders, strict=True)
    ]
    w = integers(*between(1, 3, count), 2, 2 * groups, dtype=dtype)
    tensor = "tensor<" + "?x" * (count + 2) + name + ">"
    program = Program(f"""func.func @main(%x: {tensor}, %w: {tensor}) -> {tensor} {{
      %y = stablehlo.convolution(%x, %w)
        dim_numbers = [{layouts[0]}]x[{layouts[1]}]->[{layouts[2]}],
        window = {{{", ".join(f"{key} = {value}" for key, value in window.items() if count)}}}
        {{feature_group_count = {features} : i64, batch_group_count = {batches} : i64}}
        : ({tensor}, {tensor}) -> {tensor}
      return %y : {tensor}
    }}""")
    for least in (0, 3):
        x = integers(2 * batches, *between(least, least + 2, count), 2 * features, dtype=dtype)
        parts = zip(
            np.split(x, groups, 0 if batches > 1 else -1), np.split(w, groups, -1), strict=True
        )
        y = np.concatenate([convolve(*pair, **window) for pair in parts], -1)
        program.check([x.transpose(orders[0]), w.transpose(orders[1])], [y.transpose(orders[2])])


def test_convolutions_of_symbolic_size_keep_their_epilogues():
    w, bias = floats(3, 3, 2, 4), floats(4)

    def layers(x):
        layout = ("NHWC", "HWIO", "NHWC")
        return [
            jax.nn.relu(
                lax.conv_general_dilated(x, w, (2, 2), padding, dimension_numbers=layout) + bias
            )
            for padding in ("SAME", "VALID")
        ]

    images = [[floats(2, 7, 8, 2)], [floats(1, 2, 5, 2)]]
    kernels = check_symbolic(layers, ["n, h, w, 2"], *images)
    assert kernels[kernels.index("conv") :] == ["conv", "conv"]


def test_batch_norms():
    x, gradient = generator.normal(size=(2, 4, 3, 5)).astype(np.float32)
    scale, offset = generator.normal(size=(2, 3)).astype(np.float32)
    mean, variance = x.mean((0, 2)), x.var((0, 2))

    def normalize(x, scale, offset):
        return jax.nn.standardize(x, (0, 2), epsilon=0.25) * scale[:, None] + offset[:, None]

    y, pull_back = jax.vjp(normalize, x, scale, offset)
    whole, each = "?x3x?xf32", "3xf32"
    for name, arguments, expected in [
        ("inference", [x, scale, offset, mean, variance], [y]),
        ("training", [x, scale, offset], [y, mean, variance]),
        ("grad", [x, scale, mean, variance, gradient], pull_back(gradient)),
    ]:
        types = [[whole if a.ndim > 1 else each for a in side] for side in (arguments, expected)]
        text = single_op(
            f"batch_norm_{name}", *types, "epsilon = 0.25 : f32, feature_index = 1 : i64"
        )
        Program(text).check(arguments, expected, 1e-5)


def positive_definite(*shape):
    x = generator.normal(size=(*shape, shape[-1])).astype(np.float32)
    return x @ x.swapaxes(-1, -2) + 3 * np.eye(shape[-1], dtype=np.float32)


@pytest.mark.parametrize("lower", [False, True])
def test_cholesky_reads_one_triangle(lower):
    text = single_op("cholesky", ["?x?x?xf32"], ["?x?x?xf32"], f"lower = {str(lower).lower()}")
    program = Program(text)
    for size in (0, 1, 6):
        x = positive_definite(2, size)
        inside = np.tri(size, dtype=bool)
        given = np.where(inside if lower else inside.T, x, np.nan)
        program.check([given], [np.linalg.cholesky(x, upper=not lower)], 1e-5)


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=4)))
def test_triangular_solve_reads_one_triangle(flags):
    left, lower, unit, transpose = flags
    inside = np.tri(4, k=-unit, dtype=bool)
    a = np.where(inside if lower else inside.T, positive_definite(2, 4) / 4, np.nan)
    b = floats(2, 4, 3) if left else floats(2, 3, 4)
    matrix = np.nan_to_num(a) + unit * np.eye(4, dtype=np.float32)
    inverse = np.linalg.inv(matrix.swapaxes(1, 2) if transpose else matrix)
    attributes = f"left_side = {left}, lower = {lower}, unit_diagonal = {unit}".lower()
    attributes += f", transpose_a = #stablehlo<transpose {'' if transpose else 'NO_'}TRANSPOSE>"
    text = single_op("triangular_solve", ["?x?x?xf32"] * 2, ["?x?x?xf32"], attributes)
    Program(text).check([a, b], [inverse @ b if left else b @ inverse], 1e-5)


def test_jax_solves_by_lapack_calls():
    def solve(a, b):
        factor = jnp.linalg.cholesky(a)
        return factor, jax.scipy.linalg.cho_solve((factor, True), b)

    a = positive_definite(2, 5)
    a[1, 3, 3] = -1
    check_symbolic(solve, ["b, n, n", "b, n, 2"], [a, floats(2, 5, 2)], tolerance=1e-5)


def test_lu_pivots_as_lapack_does_in_tall_wide_and_singular_matrices():
    singular = floats(2, 4, 4)
    singular[1, :, 1] = 0
    sets = [floats(2, 5, 3)], [floats(1, 3, 5)], [singular]
    check_symbolic(jax.lax.linalg.lu, ["b, m, n"], *sets, tolerance=1e-5)


def test_jax_inverts_by_lu():
    def invert(a):
        return jnp.linalg.inv(a), jnp.linalg.solve(a, a[0]), jnp.linalg.slogdet(a)

    check(invert, positive_definite(1, 5)[0, ::-1].copy(), tolerance=1e-5)
