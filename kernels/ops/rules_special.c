/* The shape rules of the ops that serve one purpose each, and that no primitives would compose. */
#include "kernels/ops/rules.h"

tvmb_status fft_rule(shape_query *query)
{
    const tensor_type *x = &query->inputs[0];
    TRY(check_kind(x->dtype, "the input", TAKES_FLOAT));
    TRY(check_least_rank(x, "the input", 2));
    TRY(require_equal(query, x->shape[x->rank - 1], 2, "a complex number needs two parts"));
    query->outputs[0] = *x;
    return NULL;
}

tvmb_status determinant_rule(shape_query *query)
{
    const tensor_type *x = &query->inputs[0];
    TRY(check_kind(x->dtype, "the input", TAKES_FLOAT));
    TRY(check_least_rank(x, "the input", 2));
    TRY(require_equal(query, x->shape[x->rank - 2], x->shape[x->rank - 1],
                      "the matrices are not square"));
    query->outputs[0] = *x;
    query->outputs[0].rank -= 2;
    return NULL;
}

tvmb_status random_rule(shape_query *query)
{
    const random_attributes *attributes = query->attributes;
    tensor_type *result = &query->outputs[0];
    *result = (tensor_type){(tvmb_dtype)attributes->dtype, (int)attributes->shape.count};
    TRY(check_kind(result->dtype, "the result", TAKES_FLOAT));
    for (int axis = 0; axis < result->rank; axis++) {
        result->shape[axis] = attributes->shape.at[axis];
        TRY(require_at_most(query, 0, result->shape[axis], "a size is negative"));
    }
    return NULL;
}

static tvmb_status check_operand(const tensor_type *operand, const char *name, tvmb_dtype dtype,
                                 int rank)
{
    TRY(check_dtype(operand, name, dtype));
    return check_rank(operand, name, rank);
}

tvmb_status suppress_rule(shape_query *query)
{
    const suppress_attributes *attributes = query->attributes;
    const tensor_type *boxes = &query->inputs[0];
    const tensor_type *scores = &query->inputs[1];
    TRY(check_operand(boxes, "the boxes", TVMB_F32, 3));
    TRY(check_operand(scores, "the scores", TVMB_F32, 3));
    for (int i = 2; i < query->input_count; i++)
        TRY(check_operand(&query->inputs[i], "a threshold", TVMB_F32, 0));
    TRY(require_equal(query, boxes->shape[0], scores->shape[0], "the batch sizes differ"));
    TRY(require_equal(query, boxes->shape[1], scores->shape[2], "each box needs a score"));
    TRY(require_equal(query, boxes->shape[2], 4, "a box needs 4 numbers"));
    TRY(require_at_most(query, 0, attributes->limit, "the limit is negative"));
    query->outputs[0] =
        (tensor_type){TVMB_I64, 3, {scores->shape[0], scores->shape[1], attributes->limit}};
    return NULL;
}

tvmb_status region_pool_rule(shape_query *query)
{
    const region_pool_attributes *attributes = query->attributes;
    const int64_t *size = attributes->size.at;
    const tensor_type *x = &query->inputs[0];
    const tensor_type *boxes = &query->inputs[1];
    const tensor_type *images = &query->inputs[2];
    TRY(check_operand(x, "the input", x->dtype == TVMB_F64 ? TVMB_F64 : TVMB_F32, 4));
    TRY(check_operand(boxes, "the boxes", x->dtype, 2));
    TRY(check_operand(images, "the images", TVMB_I64, 1));
    TRY(check_count(&attributes->size, "size", 2));
    if (size[0] < 1 || size[1] < 1)
        return REFUSE("\"size\" must be positive");
    if (attributes->samples < 0 || attributes->samples > REGION_MAX_SAMPLES)
        return REFUSE("\"samples\" must be from 0 to %d", REGION_MAX_SAMPLES);
    TRY(require_equal(query, boxes->shape[1], 4, "a box needs 4 numbers"));
    TRY(require_equal(query, boxes->shape[0], images->shape[0], "each box needs an image"));
    query->outputs[0] =
        (tensor_type){x->dtype, 4, {boxes->shape[0], size[0], size[1], x->shape[3]}};
    return NULL;
}

tvmb_status resample_rule(shape_query *query)
{
    int64_t axis = ((const resample_attributes *)query->attributes)->axis;
    const tensor_type *x = &query->inputs[0];
    const tensor_type *weights = &query->inputs[2];
    TRY(check_kind(x->dtype, "the input", TAKES_FLOAT));
    TRY(check_axis(axis, "axis", x->rank));
    TRY(check_operand(&query->inputs[1], "the starts", TVMB_I64, 1));
    TRY(check_operand(weights, "the weights", x->dtype, 2));
    dim count = query->inputs[1].shape[0];
    TRY(require_equal(query, weights->shape[0], count, "each start needs its weights"));
    TRY(require_at_most(query, 1, weights->shape[1], "there are no weights"));
    TRY(require_at_most(query, query->apply(query, DIM_MIN, count, 1), x->shape[axis],
                        "an empty axis cannot be resized"));
    query->outputs[0] = *x;
    query->outputs[0].shape[axis] = count;
    return NULL;
}
