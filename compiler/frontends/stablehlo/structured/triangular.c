/* cholesky and triangular_solve, and the LAPACK calls that JAX writes for them and for LU on a CPU.
 * Each is a loop that finishes one row or column a trip, and takes its share out of the rest. */
#include "compiler/frontends/stablehlo/lowering.h"
#include "compiler/ir/counted_loop.h"

static ir_value *transposed(ir_builder *b, ir_value *x)
{
    return ir_move_axis(b, x, x->rank - 1, x->rank - 2);
}

static ir_value *read_matrices(const hlo_call *call, int operand)
{
    ir_value *x = hlo_operand(call, operand);
    if (x->rank < 2 || !dtype_is_float(x->dtype))
        ir_fail(call->b, TVMB_INVALID_MODEL, "operand %d must be matrices of floats", operand);
    return ir_widen(call->b, x);
}

static ir_value *read_squares(const hlo_call *call)
{
    ir_value *x = read_matrices(call, 0);
    dim_list shape = ir_shape_of(x);
    shape.at[x->rank - 1] = shape.at[x->rank - 2];
    return hlo_with_shape(call->b, x, shape);
}

static void set_matrices(hlo_call *call, ir_value *x)
{
    hlo_set_result(call, 0, ir_cast(call->b, x, hlo_operand(call, 0)->dtype));
}

/* A row (1 back from the last axis) or a column (0 back) of each matrix, which keeps its axis. */
static ir_value *line(ir_builder *b, ir_value *x, int back, dim index)
{
    int axis = x->rank - 1 - back;
    return ir_unsqueeze(b, ir_trip_element(b, x, axis, index), LIST(axis));
}

/* The matrices whose rows a loop has stacked. */
static ir_value *from_rows(ir_builder *b, ir_value *rows)
{
    return ir_move_axis(b, ir_squeeze(b, rows, LIST(rows->rank - 2)), 0, rows->rank - 3);
}

/* ---- Factors ---- */

static void factor_row(ir_builder *b, dim index, ir_trip *trip, void *state)
{
    (void)state;
    ir_value *rest = trip->carried.at[0];
    ir_value *row = line(b, rest, 1, index);
    row = ir_divide(b, row, ir_unary(b, FN_SQRT, line(b, row, 0, index)));
    trip->next =
        ir_values_of(b, VALUES(ir_subtract(b, rest, ir_multiply(b, transposed(b, row), row))));
    trip->scanned = ir_values_of(b, &row, 1);
}

/* One triangle of the factor, from the same one of x, and `outside` in the other. */
static ir_value *factor(ir_builder *b, ir_value *x, bool is_lower, ir_value *outside)
{
    dim size = x->shape[x->rank - 1];
    ir_value *upper = is_lower ? transposed(b, x) : x;
    upper = from_rows(b, ir_for(b, size, ir_values_of(b, &upper, 1), factor_row, NULL).at[1]);
    ir_value *near = ir_iota_along(b, TVMB_I64, size, is_lower, 2);
    ir_value *inside = ir_binary(b, FN_LESS_EQUAL, near, transposed(b, near));
    return ir_select(b, inside, is_lower ? transposed(b, upper) : upper, outside);
}

static void lower_cholesky(ir_builder *b, hlo_call *call)
{
    ir_value *x = read_squares(call);
    set_matrices(call, factor(b, x, hlo_int(call, "lower", false), ir_number(b, x->dtype, 0)));
}

/* The second result is the first row that fails, counted from 1, or 0. That row's diagonal element
 * is NaN, and so are those after it. */
static void lower_lapack_cholesky(ir_builder *b, hlo_call *call)
{
    ir_value *x = read_squares(call);
    x = factor(b, x, hlo_required_int(call, "uplo") == 'L', x);
    set_matrices(call, x);

    int axis = x->rank - 2;
    dim size = x->shape[axis];
    dim beyond = dim_add(b->dims, size, 1);
    ir_value *diagonal = ir_slice(b, ir_flatten(b, x, axis, x->rank), axis, 0, size, beyond);
    ir_value *fails = ir_cast(b, ir_binary(b, FN_NOT_EQUAL, diagonal, diagonal), TVMB_I32);
    fails = ir_squeeze(b, ir_reduce(b, REDUCE_SUM, fails, LIST(axis)), LIST(axis));
    hlo_set_result(call, 1, ir_binary_dim(b, FN_MODULO, ir_unary(b, FN_NEGATE, fails), beyond));
}

static ir_value *swap_rows(ir_builder *b, ir_value *x, dim index, ir_value *others)
{
    int axis = x->rank - 2;
    ir_value *rows = ir_iota_along(b, TVMB_I64, x->shape[axis], 0, 2);
    ir_value *here = ir_from_dim(b, TVMB_I64, index);
    ir_value *sources = ir_select(b, ir_binary(b, FN_EQUAL, rows, others), here, rows);
    sources = ir_select(b, ir_binary(b, FN_EQUAL, rows, here), others, sources);
    return ir_take_along(b, x, ir_broadcast(b, sources, ir_shape_of(x)), axis, BOUNDS_FAIL);
}

/* Carries the matrices and LAPACK's `info`, and gives the row that was the pivot. */
static void eliminate_column(ir_builder *b, dim index, ir_trip *trip, void *state)
{
    (void)state;
    ir_value *x = trip->carried.at[0];
    int axis = x->rank - 2;
    ir_value *down = ir_iota_along(b, TVMB_I64, x->shape[axis], 0, 2);
    ir_value *across = ir_iota_along(b, TVMB_I64, x->shape[axis + 1], 1, 2);
    ir_value *sizes =
        ir_select(b, ir_binary_dim(b, FN_LESS, down, index), ir_number(b, x->dtype, -1),
                  ir_unary(b, FN_ABS, line(b, x, 0, index)));
    ir_value *chosen = ir_emit(b, OP_ARG_REDUCE, &(arg_reduce_attributes){axis}, VALUES(sizes));
    x = swap_rows(b, x, index, chosen);

    ir_value *row = line(b, x, 1, index);
    ir_value *column = line(b, x, 0, index);
    ir_value *pivot = line(b, row, 0, index);
    ir_value *is_singular = ir_binary_number(b, FN_EQUAL, pivot, 0);
    column = ir_select(b, is_singular, column, ir_divide(b, column, pivot));
    ir_value *rest = ir_select(b, ir_binary_dim(b, FN_EQUAL, across, index), column,
                               ir_subtract(b, x, ir_multiply(b, column, row)));
    ir_value *is_done = ir_binary(b, FN_OR, ir_binary_dim(b, FN_LESS_EQUAL, down, index),
                                  ir_binary_dim(b, FN_LESS, across, index));

    ir_value *info = trip->carried.at[1];
    ir_value *is_first = ir_binary(b, FN_AND, ir_squeeze(b, is_singular, LIST(axis, axis + 1)),
                                   ir_binary_number(b, FN_EQUAL, info, 0));
    info = ir_select(b, is_first, ir_from_dim(b, TVMB_I32, dim_add(b->dims, index, 1)), info);
    trip->next = ir_values_of(b, VALUES(ir_select(b, is_done, x, rest), info));
    trip->scanned = ir_values_of(b, VALUES(ir_squeeze(b, chosen, LIST(axis, axis + 1))));
}

/* Both factors in one matrix, the row swapped with each, and the first pivot that is zero, or 0.
 * Rows count from 1. */
static void lower_lapack_lu(ir_builder *b, hlo_call *call)
{
    ir_value *x = read_matrices(call, 0);
    int axis = x->rank - 2;
    dim_list batch = {0};
    ir_push_sizes(b, &batch, x, 0, axis);
    ir_values initial = ir_values_of(b, VALUES(x, ir_full(b, TVMB_I32, batch, 0)));
    dim count = dim_min(b->dims, x->shape[axis], x->shape[axis + 1]);
    ir_values results = ir_for(b, count, initial, eliminate_column, NULL);
    set_matrices(call, results.at[0]);
    ir_value *swaps = ir_cast(b, ir_move_axis(b, results.at[2], 0, axis), TVMB_I32);
    hlo_set_result(call, 1, ir_binary_number(b, FN_ADD, swaps, 1));
    hlo_set_result(call, 2, results.at[1]);
}

/* ---- Solving ---- */

typedef struct linear_system {
    ir_value *triangle;
    bool is_on_left;
    bool is_lower;
    bool is_transposed;
    bool has_unit_diagonal;
} linear_system;

/* What the other triangle holds reaches only rows that are already solved. */
static void solve_row(ir_builder *b, dim index, ir_trip *trip, void *state)
{
    const linear_system *system = state;
    ir_value *rest = trip->carried.at[0];
    ir_value *column = line(b, system->triangle, 0, index);
    ir_value *row = line(b, rest, 1, index);
    if (!system->has_unit_diagonal)
        row = ir_divide(b, row, line(b, column, 1, index));
    trip->next = ir_values_of(b, VALUES(ir_subtract(b, rest, ir_multiply(b, column, row))));
    trip->scanned = ir_values_of(b, &row, 1);
}

/* Transposing and reversing bring every system to a lower triangle on the left. */
static ir_value *solve(ir_builder *b, linear_system system, ir_value *x)
{
    int rows = x->rank - 2;
    if (!system.is_on_left) {
        system.is_on_left = true;
        system.is_transposed = !system.is_transposed;
        return transposed(b, solve(b, system, transposed(b, x)));
    }
    if (system.is_transposed)
        system.triangle = transposed(b, system.triangle);
    bool is_upper = system.is_lower == system.is_transposed;
    if (is_upper)
        system.triangle = ir_reverse(b, ir_reverse(b, system.triangle, rows), rows + 1);

    dim_list shape = ir_shape_of(system.triangle);
    shape.at[shape.count - 1] = x->shape[rows + 1];
    x = hlo_with_shape(b, is_upper ? ir_reverse(b, x, rows) : x, shape);
    x = from_rows(b, ir_for(b, x->shape[rows], ir_values_of(b, &x, 1), solve_row, &system).at[1]);
    return is_upper ? ir_reverse(b, x, rows) : x;
}

static void lower_triangular_solve(ir_builder *b, hlo_call *call)
{
    static const char *const transposes[] = {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT", NULL};
    linear_system system = {
        .triangle = read_squares(call),
        .is_on_left = hlo_required_int(call, "left_side"),
        .is_lower = hlo_required_int(call, "lower"),
        .is_transposed = hlo_choice(call, "transpose_a", transposes) > 0,
        .has_unit_diagonal = hlo_required_int(call, "unit_diagonal"),
    };
    set_matrices(call, solve(b, system, read_matrices(call, 1)));
}

/* Older exports pass a factor as a third operand, where symbolic ones pass the result's shape. */
static void lower_lapack_solve(ir_builder *b, hlo_call *call)
{
    linear_system system = {
        .triangle = read_squares(call),
        .is_on_left = hlo_required_int(call, "side") == 'L',
        .is_lower = hlo_required_int(call, "uplo") == 'L',
        .is_transposed = hlo_required_int(call, "trans_x") != 'N',
        .has_unit_diagonal = hlo_required_int(call, "diag") == 'U',
    };
    ir_value *x = read_matrices(call, 1);
    if (call->operand_count > 2 && hlo_operand(call, 2)->rank == 0)
        x = ir_multiply(b, x, hlo_operand(call, 2));
    set_matrices(call, solve(b, system, x));
}

const hlo_operator hlo_triangular_operators[] = {
    {"stablehlo.cholesky", lower_cholesky},
    {"stablehlo.triangular_solve", lower_triangular_solve},
    {"@lapack_sgetrf_ffi", lower_lapack_lu},
    {"@lapack_dgetrf_ffi", lower_lapack_lu},
    {"@lapack_spotrf_ffi", lower_lapack_cholesky},
    {"@lapack_dpotrf_ffi", lower_lapack_cholesky},
    {"@lapack_strsm_ffi", lower_lapack_solve},
    {"@lapack_dtrsm_ffi", lower_lapack_solve},
    {0},
};
