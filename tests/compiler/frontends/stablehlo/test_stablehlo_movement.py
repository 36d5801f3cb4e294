"""StableHLO's shape, slicing and control ops, at fixed and symbolic sizes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax

import tvmb
from support.mlir_text import run_op, run_text


def movements(x, i):
    rows, columns = x.shape
    return [
        lax.pad(x, 9.0, [(-1, 2, 2), (3, -1, 1)]),
        lax.pad(x, 9.0, [(rows, 0, columns), (0, 0, 0)]),
        lax.broadcast_in_dim(x, (2, columns, 3, rows), (3, 1)),
        lax.broadcasted_iota(np.float32, (rows, 2, columns), 2),
        lax.slice(x, (1, 0), (rows, columns), (2, 3)),
        lax.dynamic_slice(x, (i, -i), (rows - 1, 2)),
        lax.dynamic_update_slice(x, -x[:1, 1:], (i, i)),
        jnp.concatenate([x[::-1], x]).reshape(columns, -1),
        jnp.roll(x, i, 1),
        jnp.full(((rows - 7) // 2 + 4, rows % 3), (rows - 7) % 4),
    ]


def control(x, i):
    def step(total, row):
        return total + row * x[0], (total.sum(), row[::-1])

    branches = [lambda v, k=k: v * k + x for k in range(5)]
    return [
        lax.switch(i, branches, x),
        lax.cond(i > 1, lambda v: lax.fori_loop(0, i % 5, lambda k, w: w + k, v), jnp.negative, x),
        lax.while_loop(lambda s: s[0] < i % 7, lambda s: (s[0] + 1, s[2], s[1] * 2), (0, x, -x)),
        lax.scan(step, x[0], x, reverse=True),
    ]


@pytest.mark.parametrize("function", [movements, control])
@pytest.mark.parametrize("symbolic", [False, True])
def test_a_program_matches_xla(function, symbolic):
    shapes = [(5, 4), (2, 7)] if symbolic else [(5, 4)]
    sizes = export.symbolic_shape("r, c", constraints=["r >= 2", "c >= 2"])
    specs = jax.ShapeDtypeStruct(sizes if symbolic else shapes[0], np.float32), np.int32(0)
    jitted = jax.jit(function)
    text = export.export(jitted)(*specs).mlir_module()
    machines = [
        tvmb.VirtualMachine(tvmb.compile(text.encode(), opt_level=level)) for level in (0, 2)
    ]
    for shape in shapes:
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        for i in np.int32([0, 1, 3, 4, 100, -2, -100]):
            for vm in machines:
                expected = jax.tree.leaves(jitted(x, i))
                for actual, wanted in zip(vm["main"](x, i), expected, strict=True):
                    assert actual.shape == wanted.shape
                    np.testing.assert_allclose(actual.numpy(), wanted, 1e-5, 1e-5)


def test_an_index_out_of_range_takes_the_last_case():
    branches = ", ".join(
        f"{{ %c = stablehlo.constant dense<{k}> : tensor<i32> stablehlo.return %c : tensor<i32> }}"
        for k in range(3)
    )
    text = f"""func.func @main(%i: tensor<i32>) -> tensor<i32> {{
      %0 = "stablehlo.case"(%i) ({branches}) : (tensor<i32>) -> tensor<i32>
      return %0 : tensor<i32>
    }}"""
    assert [run_text(text, np.int32(i))[0] for i in range(-1, 4)] == [2, 0, 1, 2, 2]


def test_sizes_may_differ_between_branches_and_trips():
    text = """!vector = tensor<?xf32>
    func.func @main(%x: !vector, %grow: tensor<i1>) -> !vector {
      %limit = stablehlo.constant dense<10> : tensor<i32>
      %0 = "stablehlo.if"(%grow) ({
        %1 = stablehlo.while(%v = %x) : !vector
        cond {
          %n = stablehlo.get_dimension_size %v, dim = 0 : (!vector) -> tensor<i32>
          %more = stablehlo.compare LT, %n, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %more : tensor<i1>
        } do {
          %longer = stablehlo.concatenate %v, %x, dim = 0 : (!vector, !vector) -> !vector
          stablehlo.return %longer : !vector
        }
        stablehlo.return %1 : !vector
      }, {
        stablehlo.return %x : !vector
      }) : (tensor<i1>) -> !vector
      return %0 : !vector
    }"""
    x = np.float32([1, 2, 3])
    np.testing.assert_array_equal(run_text(text, x, np.True_)[0], np.tile(x, 4))
    np.testing.assert_array_equal(run_text(text, x, np.False_)[0], x)


def test_a_huge_unsigned_start_is_clamped_to_the_end():
    x = np.arange(5, dtype=np.int32)
    start = np.uint64(2**64 - 1)
    actual = run_op("stablehlo.dynamic_slice", [x, start], x[:2], "slice_sizes = array<i64: 2>")
    np.testing.assert_array_equal(actual, [3, 4])


def test_set_dimension_size_keeps_the_leading_elements():
    text = """!some = tensor<?xi32, #stablehlo.bounds<5>>
    func.func @main(%x: tensor<5xi32>, %size: tensor<i32>) -> !some {
      %0 = stablehlo.set_dimension_size %x, %size, dim = 0 : (tensor<5xi32>, tensor<i32>) -> !some
      return %0 : !some
    }"""
    assert run_text(text, np.arange(5, dtype=np.int32), np.int32(3))[0].tolist() == [0, 1, 2]


def test_the_shape_arith_and_tensor_dialects_compute_sizes():
    text = """!matrix = tensor<?x?xf32>
    !shape = tensor<2xindex>
    func.func @main(%x: !matrix, %y: tensor<?xf32>) -> (tensor<?xf32>, tensor<i32>) {
      %xs = shape.shape_of %x : !matrix -> !shape
      %ys = shape.shape_of %y : tensor<?xf32> -> tensor<1xindex>
      %fits = shape.cstr_broadcastable %xs, %ys : !shape, tensor<1xindex>
      %true = shape.const_witness true
      %all = shape.assuming_all %fits, %true
      %sum = shape.assuming %all -> (!matrix) {
        %s = shape.broadcast %xs, %ys : !shape, tensor<1xindex> -> !shape
        %a = stablehlo.dynamic_broadcast_in_dim %x, %s, dims = [0, 1] : (!matrix, !shape) -> !matrix
        %b = stablehlo.dynamic_broadcast_in_dim %y, %s, dims = [1]
            : (tensor<?xf32>, !shape) -> !matrix
        %c = stablehlo.add %a, %b : !matrix
        shape.assuming_yield %c : !matrix
      }
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %rows = tensor.extract %xs[%zero] : !shape
      %columns = tensor.dim %sum, %one : !matrix
      %count = arith.muli %rows, %columns : index
      %flat = tensor.from_elements %count : tensor<1xindex>
      %0 = stablehlo.dynamic_reshape %sum, %flat : (!matrix, tensor<1xindex>) -> tensor<?xf32>
      %wide = arith.cmpi ult, %rows, %columns : index
      %longest = arith.select %wide, %columns, %rows : index
      %narrow = arith.index_cast %longest : index to i32
      %1 = tensor.from_elements %narrow : tensor<i32>
      return %0, %1 : tensor<?xf32>, tensor<i32>
    }"""
    for x_shape, y_size in [((2, 3), 3), ((4, 1), 2), ((2, 3), 1)]:
        x, y = np.ones(x_shape, np.float32), np.arange(y_size, dtype=np.float32)
        flat, longest = run_text(text, x, y)
        np.testing.assert_array_equal(flat, (x + y).ravel())
        assert longest == max((x + y).shape)
    with pytest.raises(tvmb.Error, match="broadcast"):
        run_text(text, np.ones((2, 3), np.float32), np.ones(2, np.float32))


@pytest.mark.parametrize(
    ("op", "attributes", "shape", "complaint"),
    [
        ("reshape", "", (4,), "changes the number of elements"),
        ("transpose", "permutation = array<i64: 1, 0>", (2, 3), "is declared as f32.2, 3"),
        ("broadcast_in_dim", "broadcast_dimensions = array<i64: 1, 1>", (2, 3), "ax[ei]s"),
        ("slice", "start_indices = [0, 0], limit_indices = [2, 4]", (2, 4), "outside axis 1"),
        ("reverse", "dimension = 1", (2, 3), "needs the attribute dimensions"),
        ("concatenate", "dimension = 2", (2, 3), "dimension is 2, but there are 2 axes"),
    ],
)
def test_an_op_that_does_not_fit_its_operand_is_refused(op, attributes, shape, complaint):
    x, result = np.ones((2, 3), np.float32), np.ones(shape, np.float32)
    with pytest.raises(tvmb.Error, match=complaint):
        run_op(f"stablehlo.{op}", [x], result, attributes)
