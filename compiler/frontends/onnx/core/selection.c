/* The ONNX operators that pick elements by their values, so that sizes may depend on data. */
#include "compiler/frontends/onnx/lowering.h"
#include "compiler/ir/counted_loop.h"

static ir_value *as_vector(ir_builder *b, ir_value *x)
{
    return ir_flatten(b, x, 0, x->rank);
}

/* Without an axis, these operators work on the flattened input. */
static int axis_or_flatten(ir_builder *b, const onnx_call *call, ir_value **x)
{
    if (onnx_has(call, "axis"))
        return onnx_axis(b, onnx_int(call, "axis", 0), (*x)->rank);
    *x = as_vector(b, *x);
    return 0;
}

static void lower_top_k(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    ir_value *k = call->opset >= 10 ? onnx_input(call, 1)
                                    : ir_integer(b, TVMB_I64, onnx_required_int(call, "k"));
    top_k_attributes top = {.axis = onnx_axis(b, onnx_int(call, "axis", -1), x->rank),
                            .k = onnx_dim(b, k, DIM_ANY_SIZE),
                            .smallest = !onnx_int(call, "largest", 1)};
    ir_value *outputs[2];
    ir_emit_all(b, OP_TOP_K, &top, VALUES(x), outputs);
    onnx_set_output(call, 0, outputs[0]);
    onnx_set_output(call, 1, outputs[1]);
}

static void lower_non_zero(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    ir_value *rest = ir_true_positions(b, as_vector(b, ir_cast(b, x, TVMB_BOOL)));
    if (x->rank == 0) {
        onnx_set_output(call, 0, ir_full(b, TVMB_I64, LIST(0, rest->shape[0]), 0));
        return;
    }
    ir_value *coordinates[TVMB_MAX_RANK];
    for (int axis = x->rank - 1; axis > 0; axis--) {
        coordinates[axis] = ir_binary_dim(b, FN_REMAINDER, rest, x->shape[axis]);
        rest = ir_binary_dim(b, FN_DIVIDE, rest, x->shape[axis]);
    }
    coordinates[0] = rest;
    onnx_set_output(call, 0, ir_stack(b, coordinates, x->rank, 0));
}

static void lower_compress(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    int axis = axis_or_flatten(b, call, &x);
    ir_value *kept = ir_true_positions(b, ir_cast(b, onnx_input_of_rank(call, 1, 1), TVMB_BOOL));
    onnx_set_output(call, 0, ir_take(b, x, kept, axis, BOUNDS_FAIL));
}

/* ---- Unique ---- */

static ir_value *take(ir_builder *b, ir_value *x, ir_value *positions)
{
    return ir_take(b, x, positions, 0, BOUNDS_FAIL);
}

/* Sorting stably by each column, the last first, sorts the rows. */
static void sort_by_column(ir_builder *b, dim index, ir_trip *trip, void *state)
{
    ir_value *rows = state;
    ir_value *order = trip->carried.at[0];
    ir_value *keys = take(b, ir_index(b, ir_reverse(b, rows, 1), 1, index), order);
    ARRAY_PUSH(b->memory, trip->next, take(b, order, ir_ascending_order(b, keys)));
}

static ir_value *row_order(ir_builder *b, ir_value *rows)
{
    if (rows->shape[1] == 1)
        return ir_ascending_order(b, as_vector(b, rows));
    ir_value *unsorted = ir_iota(b, TVMB_I64, rows->shape[0]);
    return ir_for(b, rows->shape[1], (ir_values){&unsorted, 1}, sort_by_column, rows).at[0];
}

/* Whether each sorted row differs from the one before. All NaNs are one value. */
static ir_value *starts_group(ir_builder *b, ir_value *sorted)
{
    ir_value *places = ir_iota(b, TVMB_I64, sorted->shape[0]);
    ir_value *previous = take(b, sorted, ir_binary_number(b, FN_SUBTRACT, places, 1));
    ir_value *differs = ir_binary(b, FN_AND, ir_binary(b, FN_NOT_EQUAL, sorted, previous),
                                  ir_binary(b, FN_OR, ir_binary(b, FN_EQUAL, sorted, sorted),
                                            ir_binary(b, FN_EQUAL, previous, previous)));
    differs = as_vector(b, ir_reduce(b, REDUCE_MAX, differs, LIST(1)));
    return ir_binary(b, FN_OR, differs, ir_binary_number(b, FN_EQUAL, places, 0));
}

/* A vector of `size` in which each value is added at its position. */
static ir_value *accumulate(ir_builder *b, dim size, ir_value *positions, ir_value *values)
{
    ir_update update = {positions, values, FN_ADD, BOUNDS_FAIL};
    return ir_put_along(b, ir_full(b, TVMB_I64, LIST(size), 0), &update, 0);
}

static void lower_unique(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    int axis = axis_or_flatten(b, call, &x);
    ir_value *rows = ir_flatten(b, ir_move_axis(b, x, axis, 0), 1, x->rank);
    if (rows->dtype == TVMB_BOOL)
        rows = ir_cast(b, rows, TVMB_U8);
    dim row_count = rows->shape[0];

    ir_value *order = row_order(b, rows);
    ir_value *is_first = starts_group(b, take(b, rows, order));
    ir_value *firsts = take(b, order, ir_true_positions(b, is_first));
    dim group_count = firsts->shape[0];
    ir_value *groups = ir_emit(b, OP_CUMULATE, &(cumulate_attributes){REDUCE_SUM},
                               VALUES(ir_cast(b, is_first, TVMB_I64)));
    groups = ir_binary_number(b, FN_SUBTRACT, groups, 1);
    if (!onnx_int(call, "sorted", 1)) {
        ir_value *by_appearance = ir_ascending_order(b, firsts);
        firsts = take(b, firsts, by_appearance);
        groups = take(b, ir_ascending_order(b, by_appearance), groups);
    }

    onnx_set_output(call, 0, ir_take(b, x, firsts, axis, BOUNDS_FAIL));
    onnx_set_output(call, 1, firsts);
    if (onnx_wants_output(call, 2))
        onnx_set_output(call, 2, accumulate(b, row_count, order, groups));
    if (onnx_wants_output(call, 3))
        onnx_set_output(
            call, 3, accumulate(b, group_count, groups, ir_full(b, TVMB_I64, LIST(row_count), 1)));
}

const onnx_operator onnx_selection_operators[] = {
    {"Compress", 9, lower_compress},
    {"NonZero", 9, lower_non_zero},
    {"TopK", 1, lower_top_k},
    {"Unique", 11, lower_unique},
    {0},
};
