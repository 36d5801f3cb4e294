/* The indexing of compose.h: NumPy's and PyTorch's forms, as the general gather and scatter. */
#include "compiler/ir/compose.h"

static void push_range(ir_builder *b, int_list *list, int first, int end)
{
    for (int item = first; item < end; item++)
        ir_list_push(b, list, item);
}

/* Makes each index a vector of one entry. */
static ir_value *as_vectors(ir_builder *b, ir_value *indices)
{
    return ir_unsqueeze(b, indices, LIST(indices->rank));
}

/* A single index that the compiler knows needs no kernel: the result is a view. */
static ir_value *take_known(ir_builder *b, ir_value *x, const ir_value *indices, dim index,
                            int axis)
{
    dim size = x->shape[axis];
    const char *complaint = arena_format(b->memory, "index %s is out of range for axis %d",
                                         dim_to_string(b->dims, index), axis);
    ir_require(b, RELATION_AT_MOST, dim_subtract(b->dims, 0, size), index, "%s", complaint);
    ir_require(b, RELATION_AT_MOST, index, dim_subtract(b->dims, size, 1), "%s", complaint);
    dim position =
        dim_select(b->dims, dim_less(b->dims, index, 0), dim_add(b->dims, index, size), index);
    return ir_unflatten(b, ir_slice(b, x, axis, position, 1, 1), axis, ir_shape_of(indices));
}

ir_value *ir_take(ir_builder *b, ir_value *x, ir_value *indices, int axis, bounds_rule bounds)
{
    ir_require_axes(b, LIST(axis), x->rank);
    if (bounds == BOUNDS_FAIL && dtype_is_integer(indices->dtype) &&
        ir_static_count(indices) == 1) {
        const dim *known = ir_known_dims(b, indices);
        if (known)
            return take_known(b, x, indices, known[0], axis);
    }

    gather_attributes gather = {
        .numbers = {.collapsed_axes = LIST(axis), .indexed_axes = LIST(axis), .bounds = bounds}};
    push_range(b, &gather.numbers.window_axes, 0, axis);
    push_range(b, &gather.numbers.window_axes, axis + indices->rank, x->rank - 1 + indices->rank);
    ir_push_sizes(b, &gather.window_sizes, x, 0, axis);
    ir_push_sizes(b, &gather.window_sizes, x, axis + 1, x->rank);
    return ir_emit(b, OP_GATHER, &gather, VALUES(x, as_vectors(b, indices)));
}

/* Every axis but one is a batch axis. */
static slice_numbers numbers_along(ir_builder *b, const ir_value *x, const ir_value *indices,
                                   int axis, bounds_rule bounds)
{
    ir_require_axes(b, LIST(axis), x->rank);
    if (indices->rank != x->rank)
        ir_fail(b, TVMB_INVALID_MODEL, "the indices have rank %d, but the data has rank %d",
                indices->rank, x->rank);
    slice_numbers numbers = {
        .collapsed_axes = LIST(axis), .indexed_axes = LIST(axis), .bounds = bounds};
    push_range(b, &numbers.operand_batch_axes, 0, axis);
    push_range(b, &numbers.operand_batch_axes, axis + 1, x->rank);
    numbers.index_batch_axes = numbers.operand_batch_axes;
    for (int other = 0; other < x->rank; other++) {
        if (other != axis)
            ir_require(b, RELATION_AT_MOST, indices->shape[other], x->shape[other],
                       "axis %d of the indices is longer than that of the data", other);
    }
    return numbers;
}

ir_value *ir_take_along(ir_builder *b, ir_value *x, ir_value *indices, int axis, bounds_rule bounds)
{
    gather_attributes gather = {.numbers = numbers_along(b, x, indices, axis, bounds)};
    for (int other = 0; other < x->rank; other++) {
        if (other != axis && x->shape[other] != indices->shape[other])
            x = ir_slice(b, x, other, 0, indices->shape[other], 1);
    }
    return ir_emit(b, OP_GATHER, &gather, VALUES(x, as_vectors(b, indices)));
}

static slice_numbers numbers_nd(ir_builder *b, const ir_value *x, const ir_value *indices,
                                int batch_rank, bounds_rule bounds)
{
    if (batch_rank < 0 || batch_rank >= indices->rank)
        ir_fail(b, TVMB_INVALID_MODEL, "indices of rank %d cannot have %d batch axes",
                indices->rank, batch_rank);
    dim entries = indices->shape[indices->rank - 1];
    if (!dim_is_constant(entries))
        ir_fail(b, TVMB_UNSUPPORTED, "the last axis of the indices must have a fixed size");
    if (entries > x->rank - batch_rank)
        ir_fail(b, TVMB_INVALID_MODEL, "an index of %lld entries is too long for data of rank %d",
                (long long)entries, x->rank);

    int indexed_end = batch_rank + (int)entries;
    slice_numbers numbers = {.bounds = bounds};
    push_range(b, &numbers.operand_batch_axes, 0, batch_rank);
    push_range(b, &numbers.indexed_axes, batch_rank, indexed_end);
    push_range(b, &numbers.window_axes, indices->rank - 1,
               indices->rank - 1 + x->rank - indexed_end);
    numbers.index_batch_axes = numbers.operand_batch_axes;
    numbers.collapsed_axes = numbers.indexed_axes;
    return numbers;
}

ir_value *ir_take_nd(ir_builder *b, ir_value *x, ir_value *indices, int batch_rank,
                     bounds_rule bounds)
{
    gather_attributes gather = {.numbers = numbers_nd(b, x, indices, batch_rank, bounds)};
    int window_rank = (int)gather.numbers.window_axes.count;
    ir_push_sizes(b, &gather.window_sizes, x, x->rank - window_rank, x->rank);
    return ir_emit(b, OP_GATHER, &gather, VALUES(x, indices));
}

static ir_value *put(ir_builder *b, ir_value *x, ir_value *vectors, const ir_update *update,
                     const slice_numbers *numbers)
{
    const program_step steps[] = {
        {.function = FN_INPUT, .dtype = x->dtype, .value.i = 0},
        {.function = FN_INPUT, .dtype = x->dtype, .value.i = 1},
        {.function = update->combine, .dtype = x->dtype, .operands = {0, 1}},
    };
    scatter_attributes scatter = {.numbers = *numbers};
    if (update->combine != FN_COUNT)
        scatter.combiner = (program){steps, COUNT_OF(steps)};
    return ir_emit(b, OP_SCATTER, &scatter, VALUES(x, vectors, update->values));
}

ir_value *ir_put_nd(ir_builder *b, ir_value *x, const ir_update *update)
{
    slice_numbers numbers = numbers_nd(b, x, update->indices, 0, update->bounds);
    /* Scatter would take a smaller window. */
    for (int back = 1; back <= numbers.window_axes.count && back <= update->values->rank; back++)
        ir_require(b, RELATION_EQUAL, update->values->shape[update->values->rank - back],
                   x->shape[x->rank - back], "the updates do not fill whole slices of the data");
    return put(b, x, update->indices, update, &numbers);
}

/* The whole position that each index along an axis stands for. */
static ir_value *coordinates(ir_builder *b, ir_value *indices, int axis)
{
    ir_value *entries[TVMB_MAX_RANK];
    for (int i = 0; i < indices->rank; i++) {
        ir_value *entry = i == axis
                              ? ir_cast(b, indices, TVMB_I64)
                              : ir_iota_along(b, TVMB_I64, indices->shape[i], i, indices->rank);
        entries[i] = ir_broadcast(b, entry, ir_shape_of(indices));
    }
    return ir_stack(b, entries, indices->rank, indices->rank);
}

ir_value *ir_put_along(ir_builder *b, ir_value *x, const ir_update *update, int axis)
{
    ir_value *indices = update->indices;
    slice_numbers numbers = numbers_along(b, x, indices, axis, update->bounds);
    for (int other = 0; other < x->rank; other++) {
        /* Batch axes must be of one size, and these may not be. */
        if (other != axis && x->shape[other] != indices->shape[other]) {
            ir_update whole = *update;
            whole.indices = coordinates(b, indices, axis);
            return ir_put_nd(b, x, &whole);
        }
    }
    return put(b, x, as_vectors(b, indices), update, &numbers);
}

ir_value *ir_true_positions(ir_builder *b, ir_value *mask)
{
    ir_value *total = ir_reduce(b, REDUCE_SUM, ir_cast(b, mask, TVMB_I64), LIST(0));
    dim_range range = {0, dim_range_of(b->dims, mask->shape[0]).high};
    nonzero_attributes nonzero = {.count = ir_to_dim(b, total, 0, range)};
    return ir_emit(b, OP_NONZERO, &nonzero, VALUES(mask));
}

ir_value *ir_top_positions(ir_builder *b, ir_value *keys, const top_k_attributes *top_k)
{
    ir_value *found[2];
    ir_emit_all(b, OP_TOP_K, top_k, VALUES(keys), found);
    return found[1];
}

ir_value *ir_ascending_order(ir_builder *b, ir_value *vector)
{
    return ir_top_positions(b, vector,
                            &(top_k_attributes){.k = vector->shape[0], .smallest = true});
}
