/* gather and scatter, whose dimension numbers are those of the kernels but for where the index
 * vector lies. */
#include "compiler/frontends/stablehlo/structured/scatter.h"

/* Moves the index vector to the last axis of the indices, and their batch axes accordingly. */
static ir_value *read_indices(const hlo_call *call, int operand, int_list *batch_axes)
{
    ir_builder *b = call->b;
    ir_value *indices = hlo_operand(call, operand);
    int64_t vector_axis = hlo_int(call, "index_vector_dim", 0);
    if (vector_axis < 0 || vector_axis > indices->rank || ir_list_contains(batch_axes, vector_axis))
        ir_fail(b, TVMB_INVALID_MODEL, "axis %lld of the indices cannot hold the index vectors",
                (long long)vector_axis);
    if (vector_axis == indices->rank)
        return ir_unsqueeze(b, indices, LIST(vector_axis));
    for (int i = 0; i < batch_axes->count; i++)
        batch_axes->at[i] -= batch_axes->at[i] > vector_axis;
    return ir_move_axis(b, indices, (int)vector_axis, indices->rank - 1);
}

/* The variant says whether the sizes are an operand. */
static void lower_gather(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_operand(call, 0);
    gather_attributes gather = {{
        .window_axes = hlo_int_list(call, "offset_dims"),
        .collapsed_axes = hlo_int_list(call, "collapsed_slice_dims"),
        .operand_batch_axes = hlo_int_list(call, "operand_batching_dims"),
        .index_batch_axes = hlo_int_list(call, "start_indices_batching_dims"),
        .indexed_axes = hlo_int_list(call, "start_index_map"),
        .bounds = BOUNDS_CLAMP,
    }};
    ir_value *indices = read_indices(call, 1, &gather.numbers.index_batch_axes);
    dim_list sizes = call->variant ? hlo_dim_list(call, 2, DIM_ANY_SIZE, x->rank)
                                   : hlo_int_list(call, "slice_sizes");
    if (sizes.count != x->rank)
        ir_fail(b, TVMB_INVALID_MODEL, "there must be a slice size for each of %d axes", x->rank);

    for (int axis = 0; axis < x->rank; axis++) {
        if (ir_list_contains(&gather.numbers.collapsed_axes, axis) ||
            ir_list_contains(&gather.numbers.operand_batch_axes, axis))
            ir_require(b, RELATION_AT_MOST, sizes.at[axis], 1,
                       "axis %d is absent from the slices, so its slice size must be 1", axis);
        else
            ir_list_push(b, &gather.window_sizes, sizes.at[axis]);
    }
    hlo_set_result(call, 0, ir_emit(b, OP_GATHER, &gather, VALUES(x, indices)));
}

/* Moves each window that is partly outside the operand wholly outside it. */
static ir_value *drop_partial_windows(ir_builder *b, const hlo_scatter *scatter)
{
    const slice_numbers *numbers = &scatter->numbers;
    const ir_value *x = scatter->inputs.at[0];
    const ir_value *updates = scatter->updates.at[0];
    ir_require_axes(b, numbers->window_axes, updates->rank);
    ir_require_axes(b, numbers->indexed_axes, x->rank);
    dim_list window = {x->rank};
    for (int axis = 0, next = 0; axis < x->rank; axis++) {
        bool is_absent = ir_list_contains(&numbers->collapsed_axes, axis) ||
                         ir_list_contains(&numbers->operand_batch_axes, axis) ||
                         next == numbers->window_axes.count;
        window.at[axis] = is_absent ? 1 : updates->shape[numbers->window_axes.at[next++]];
    }

    dim_list sizes = {numbers->indexed_axes.count};
    dim_list last_starts = sizes;
    bool may_be_partial = false;
    for (int i = 0; i < sizes.count; i++) {
        int64_t axis = numbers->indexed_axes.at[i];
        sizes.at[i] = x->shape[axis];
        last_starts.at[i] = dim_subtract(b->dims, x->shape[axis], window.at[axis]);
        may_be_partial |= window.at[axis] != 1;
    }
    if (!may_be_partial)
        return scatter->indices;
    ir_require(b, RELATION_EQUAL, scatter->indices->shape[scatter->indices->rank - 1], sizes.count,
               "each index vector needs an entry for each indexed axis");
    ir_value *starts = ir_cast(b, scatter->indices, TVMB_I64);
    ir_value *last = ir_from_dims(b, TVMB_I64, last_starts.at, (int)sizes.count);
    ir_value *is_outside = ir_binary(b, FN_OR, ir_binary_number(b, FN_LESS, starts, 0),
                                     ir_binary(b, FN_LESS, last, starts));
    return ir_select(b, is_outside, ir_from_dims(b, TVMB_I64, sizes.at, (int)sizes.count), starts);
}

static void lower_scatter(ir_builder *b, hlo_call *call)
{
    int count = call->result_count;
    if (call->operand_count != 2 * count + 1)
        ir_fail(b, TVMB_INVALID_MODEL, "each result needs an input and its updates");
    hlo_lambda reducer = hlo_read_reducer(call, 0, count);
    hlo_scatter scatter = {
        &reducer,
        {
            .window_axes = hlo_int_list(call, "update_window_dims"),
            .collapsed_axes = hlo_int_list(call, "inserted_window_dims"),
            .operand_batch_axes = hlo_int_list(call, "input_batching_dims"),
            .index_batch_axes = hlo_int_list(call, "scatter_indices_batching_dims"),
            .indexed_axes = hlo_int_list(call, "scatter_dims_to_operand_dims"),
            .bounds = BOUNDS_SKIP,
        },
    };
    scatter.inputs = hlo_operands_alike(call, 0, count);
    scatter.indices = read_indices(call, count, &scatter.numbers.index_batch_axes);
    scatter.updates = hlo_operands_alike(call, count + 1, count);
    if (hlo_is_for_xla(call))
        scatter.indices = drop_partial_windows(b, &scatter);
    hlo_set_results(call, hlo_emit_scatter(b, scatter));
}

const hlo_operator hlo_indexing_operators[] = {
    {"stablehlo.gather", lower_gather, false},
    {"stablehlo.dynamic_gather", lower_gather, true},
    {"stablehlo.scatter", lower_scatter},
    {0},
};
