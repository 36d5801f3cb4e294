/* Shape rules of the ops that move elements. */
#include "kernels/ops/rules.h"

tvmb_status concat_rule(shape_query *query)
{
    const concat_attributes *attributes = query->attributes;
    tensor_type *result = &query->outputs[0];
    *result = query->inputs[0];
    TRY(check_axis(attributes->axis, "axis", result->rank));
    for (int i = 1; i < query->input_count; i++) {
        const tensor_type *part = &query->inputs[i];
        TRY(check_dtype(part, "every operand", result->dtype));
        TRY(check_rank(part, "every operand", result->rank));
        for (int axis = 0; axis < result->rank; axis++) {
            dim *size = &result->shape[axis];
            if (axis == attributes->axis)
                *size = query->apply(query, DIM_ADD, *size, part->shape[axis]);
            else
                TRY(require_equal(query, *size, part->shape[axis],
                                  "the operands differ on an axis that is not joined"));
        }
    }
    return NULL;
}

tvmb_status pad_rule(shape_query *query)
{
    const pad_attributes *attributes = query->attributes;
    tensor_type *result = &query->outputs[0];
    *result = query->inputs[0];
    TRY(check_dtype(&query->inputs[1], "the padding value", result->dtype));
    TRY(check_rank(&query->inputs[1], "the padding value", 0));
    TRY(check_count(&attributes->low, "low", result->rank));
    TRY(check_count(&attributes->high, "high", result->rank));
    for (int axis = 0; axis < result->rank; axis++) {
        dim low = attributes->low.at[axis];
        dim high = attributes->high.at[axis];
        TRY(require_at_most(query, 0, low, "the padding is negative"));
        TRY(require_at_most(query, 0, high, "the padding is negative"));
        dim added = query->apply(query, DIM_ADD, low, high);
        result->shape[axis] = query->apply(query, DIM_ADD, result->shape[axis], added);
    }
    return NULL;
}

static tvmb_status check_batch_axes(shape_query *query, const slice_numbers *numbers)
{
    const tensor_type *operand = &query->inputs[0];
    const tensor_type *indices = &query->inputs[1];
    const int_list *paired = &numbers->index_batch_axes;
    TRY(check_count(paired, "index_batch_axes", numbers->operand_batch_axes.count));
    TRY(check_axes(paired, "index_batch_axes", indices->rank - 1, &(unsigned){0}));
    for (int i = 0; i < paired->count; i++)
        TRY(require_equal(query, operand->shape[numbers->operand_batch_axes.at[i]],
                          indices->shape[paired->at[i]],
                          "the operand and the indices differ on a batch axis"));
    return NULL;
}

/* Sets a bit in `*absent` for each axis of the operand that the slices lack. */
static tvmb_status check_numbers(shape_query *query, const slice_numbers *numbers, unsigned *absent)
{
    int rank = query->inputs[0].rank;
    const tensor_type *indices = &query->inputs[1];
    TRY(check_kind(indices->dtype, "the indices", TAKES_INTEGER));
    TRY(check_least_rank(indices, "the indices", 1));

    TRY(check_ascending_axes(&numbers->operand_batch_axes, "operand_batch_axes", rank, absent));
    unsigned indexed = *absent;
    TRY(check_axes(&numbers->indexed_axes, "indexed_axes", rank, &indexed));
    TRY(check_ascending_axes(&numbers->collapsed_axes, "collapsed_axes", rank, absent));
    TRY(check_count(&numbers->window_axes, "window_axes", rank - __builtin_popcount(*absent)));
    TRY(require_equal(query, indices->shape[indices->rank - 1], numbers->indexed_axes.count,
                      "the indices' last axis does not match the number of indexed axes"));

    /* Only the check of an index would notice that a collapsed axis has no element to take. */
    for (int i = 0; i < numbers->collapsed_axes.count; i++) {
        int64_t axis = numbers->collapsed_axes.at[i];
        if (!(indexed >> axis & 1))
            TRY(require_at_most(query, 1, query->inputs[0].shape[axis],
                                "a collapsed axis is empty"));
    }
    return check_batch_axes(query, numbers);
}

/* Checks the numbers, and gives the type of the slices whose windows have these sizes. */
static tvmb_status slices_type(shape_query *query, const slice_numbers *numbers,
                               const dim *window_sizes, tensor_type *slices)
{
    const tensor_type *operand = &query->inputs[0];
    const tensor_type *indices = &query->inputs[1];
    unsigned absent = 0;
    unsigned windows = 0;
    TRY(check_numbers(query, numbers, &absent));
    *slices = (tensor_type){operand->dtype, indices->rank - 1 + (int)numbers->window_axes.count};
    if (slices->rank > TVMB_MAX_RANK)
        return REFUSE("the slices would have rank %d, and %d is the most", slices->rank,
                      TVMB_MAX_RANK);
    TRY(check_ascending_axes(&numbers->window_axes, "window_axes", slices->rank, &windows));

    const dim *index_sizes = indices->shape;
    int operand_axis = 0;
    for (int axis = 0; axis < slices->rank; axis++) {
        if (!(windows >> axis & 1)) {
            slices->shape[axis] = *index_sizes++;
            continue;
        }
        while (absent >> operand_axis & 1)
            operand_axis++;
        slices->shape[axis] = *window_sizes++;
        TRY(require_at_most(query, 0, slices->shape[axis], "a window's size is negative"));
        TRY(require_at_most(query, slices->shape[axis], operand->shape[operand_axis++],
                            "a window is larger than the operand"));
    }
    return NULL;
}

tvmb_status gather_rule(shape_query *query)
{
    const gather_attributes *attributes = query->attributes;
    const slice_numbers *numbers = &attributes->numbers;
    TRY(check_count(&attributes->window_sizes, "window_sizes", numbers->window_axes.count));
    return slices_type(query, numbers, attributes->window_sizes.at, &query->outputs[0]);
}

static tvmb_status check_combiner(program combiner, const tensor_type *updates)
{
    TRY(check_program(combiner, "combiner", (tensor_type[]){*updates, *updates}, 2));
    if (program_result_dtype(combiner) != updates->dtype)
        return REFUSE("\"combiner\" must give %s, not %s", tvmb_dtype_name(updates->dtype),
                      tvmb_dtype_name(program_result_dtype(combiner)));
    return NULL;
}

tvmb_status scatter_rule(shape_query *query)
{
    const scatter_attributes *attributes = query->attributes;
    const int_list *window_axes = &attributes->numbers.window_axes;
    const tensor_type *updates = &query->inputs[2];
    TRY(check_dtype(updates, "the updates", query->inputs[0].dtype));
    if (attributes->combiner.count > 0)
        TRY(check_combiner(attributes->combiner, updates));

    dim window_sizes[TVMB_MAX_RANK] = {0};
    for (int i = 0; i < window_axes->count; i++) {
        TRY(check_axis(window_axes->at[i], "window_axes", updates->rank));
        window_sizes[i] = updates->shape[window_axes->at[i]];
    }
    tensor_type slices = {0};
    TRY(slices_type(query, &attributes->numbers, window_sizes, &slices));
    TRY(check_rank(updates, "the updates", slices.rank));
    for (int axis = 0; axis < slices.rank; axis++)
        TRY(require_equal(query, updates->shape[axis], slices.shape[axis],
                          "the updates and the indices differ in size"));
    query->outputs[0] = query->inputs[0];
    return NULL;
}
