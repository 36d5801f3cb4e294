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
    hlo_set_results(call, hlo_emit_scatter(b, scatter));
}

const hlo_operator hlo_indexing_operators[] = {
    {"stablehlo.gather", lower_gather, false},
    {"stablehlo.dynamic_gather", lower_gather, true},
    {"stablehlo.scatter", lower_scatter},
    {0},
};
