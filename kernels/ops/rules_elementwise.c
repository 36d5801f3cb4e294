/* Shape rules of the ops that work element by element, or along axes. */
#include "kernels/ops/rules.h"

/* The type of what a program makes of the query's broadcast inputs. */
static tvmb_status program_type(shape_query *query, program code, const char *name,
                                tensor_type *result)
{
    TRY(check_program(code, name, query->inputs, query->input_count));
    *result = (tensor_type){.dtype = program_result_dtype(code)};
    for (int i = 0; i < query->input_count; i++) {
        while (result->rank < query->inputs[i].rank)
            result->shape[result->rank++] = 1;
    }
    for (int i = 0; i < query->input_count; i++) {
        const tensor_type *input = &query->inputs[i];
        for (int axis = 0; axis < input->rank; axis++)
            TRY(broadcast_size(query, &result->shape[result->rank - input->rank + axis],
                               input->shape[axis], "the operands' sizes do not broadcast"));
    }
    return NULL;
}

tvmb_status map_rule(shape_query *query)
{
    const map_attributes *attributes = query->attributes;
    return program_type(query, attributes->body, "body", &query->outputs[0]);
}

tvmb_status iota_rule(shape_query *query)
{
    const iota_attributes *attributes = query->attributes;
    tvmb_dtype dtype = (tvmb_dtype)attributes->dtype;
    TRY(check_kind(dtype, "the result", TAKES_NUMBER));
    TRY(require_at_most(query, 0, attributes->count, "the count is negative"));
    query->outputs[0] = (tensor_type){dtype, 1, {attributes->count}};
    return NULL;
}

tvmb_status reduce_rule(shape_query *query)
{
    const reduce_attributes *attributes = query->attributes;
    tensor_type *result = &query->outputs[0];
    if (attributes->prologue.count > 0 || query->input_count > 1)
        TRY(program_type(query, attributes->prologue, "prologue", result));
    else
        *result = query->inputs[0];
    TRY(check_reducible(attributes->kind, result->dtype));
    TRY(check_ascending_axes(&attributes->axes, "axes", result->rank, &(unsigned){0}));

    /* What a prologue makes is no operand, so only this shows whether its size overflows. */
    dim count = 1;
    for (int axis = 0; axis < result->rank && query->input_count > 1; axis++) {
        dim size = query->apply(query, DIM_MAX, result->shape[axis], 1);
        count = query->apply(query, DIM_MULTIPLY, count, size);
    }
    for (int i = 0; i < attributes->axes.count; i++)
        result->shape[attributes->axes.at[i]] = 1;
    return NULL;
}

tvmb_status arg_reduce_rule(shape_query *query)
{
    const arg_reduce_attributes *attributes = query->attributes;
    const tensor_type *x = &query->inputs[0];
    TRY(check_axis(attributes->axis, "axis", x->rank));
    TRY(require_at_most(query, 1, x->shape[attributes->axis], "the axis to search is empty"));
    query->outputs[0] = *x;
    query->outputs[0].dtype = TVMB_I64;
    query->outputs[0].shape[attributes->axis] = 1;
    return NULL;
}

tvmb_status cumulate_rule(shape_query *query)
{
    const cumulate_attributes *attributes = query->attributes;
    const tensor_type *x = &query->inputs[0];
    if (attributes->kind == REDUCE_MEAN)
        return REFUSE("there is no running mean");
    TRY(check_reducible(attributes->kind, x->dtype));
    TRY(check_axis(attributes->axis, "axis", x->rank));
    query->outputs[0] = *x;
    return NULL;
}

tvmb_status top_k_rule(shape_query *query)
{
    const top_k_attributes *attributes = query->attributes;
    const tensor_type *x = &query->inputs[0];
    TRY(check_axis(attributes->axis, "axis", x->rank));
    TRY(require_at_most(query, 0, attributes->k, "k is negative"));
    TRY(require_at_most(query, attributes->k, x->shape[attributes->axis],
                        "k is more than the size of the axis"));
    query->outputs[0] = *x;
    query->outputs[0].shape[attributes->axis] = attributes->k;
    query->outputs[1] = query->outputs[0];
    query->outputs[1].dtype = TVMB_I64;
    return NULL;
}

tvmb_status nonzero_rule(shape_query *query)
{
    const nonzero_attributes *attributes = query->attributes;
    TRY(check_dtype(&query->inputs[0], "the input", TVMB_BOOL));
    TRY(check_rank(&query->inputs[0], "the input", 1));
    TRY(require_at_most(query, 0, attributes->count, "the count is negative"));
    query->outputs[0] = (tensor_type){TVMB_I64, 1, {attributes->count}};
    return NULL;
}

tvmb_status softmax_rule(shape_query *query)
{
    const tensor_type *x = &query->inputs[0];
    TRY(check_kind(x->dtype, "the input", TAKES_FLOAT));
    TRY(check_least_rank(x, "the input", 1));
    query->outputs[0] = *x;
    return NULL;
}

static tvmb_status check_norm_vector(shape_query *query, int index, const char *name,
                                     const char *complaint)
{
    const tensor_type *x = &query->inputs[0];
    const tensor_type *vector = &query->inputs[index];
    TRY(check_dtype(vector, name, x->dtype));
    TRY(check_rank(vector, name, 1));
    return require_equal(query, vector->shape[0], x->shape[x->rank - 1], complaint);
}

tvmb_status norm_rule(shape_query *query)
{
    TRY(softmax_rule(query));
    TRY(check_norm_vector(query, 1, "the scale", "the scale's length is not the last axis's"));
    return check_norm_vector(query, 2, "the bias", "the bias's length is not the last axis's");
}
