/* The three batch norms. Their steps are widened, so 16-bit floats are rounded only once. */
#include "compiler/frontends/stablehlo/lowering.h"

typedef struct batch_norm {
    const hlo_call *call;
    ir_value *x;
    int axis;        /* of the features */
    int_list others; /* the axes that statistics are taken over */
} batch_norm;

static batch_norm read_batch_norm(const hlo_call *call)
{
    ir_value *x = hlo_operand(call, 0);
    if (!dtype_is_float(x->dtype))
        ir_fail(call->b, TVMB_INVALID_MODEL, "the operand must hold floats");
    batch_norm norm = {call, ir_widen(call->b, x), hlo_axis(call, "feature_index", x->rank)};
    for (int axis = 0; axis < x->rank; axis++) {
        if (axis != norm.axis)
            ir_list_push(call->b, &norm.others, axis);
    }
    return norm;
}

/* An operand that has a number for each feature, in the shape of a statistic. */
static ir_value *per_feature(ir_builder *b, const batch_norm *norm, int operand)
{
    ir_value *vector = hlo_operand_of_rank(norm->call, operand, 1);
    vector = hlo_with_shape(b, vector, LIST(norm->x->shape[norm->axis]));
    return ir_vector_along(b, ir_widen(b, vector), norm->axis, norm->x->rank);
}

static ir_value *inverse_deviation(ir_builder *b, const batch_norm *norm, ir_value *variance)
{
    double epsilon = (float)hlo_float(norm->call, "epsilon", 0);
    return ir_unary(b, FN_RSQRT, ir_binary_number(b, FN_ADD, variance, epsilon));
}

/* Operands 1 and 2 are the scale and the offset. */
static ir_value *normalize(ir_builder *b, const batch_norm *norm, ir_value *centred,
                           ir_value *variance)
{
    ir_value *scale = per_feature(b, norm, 1);
    scale = ir_multiply(b, scale, inverse_deviation(b, norm, variance));
    ir_value *scaled = ir_multiply(b, centred, scale);
    return ir_add(b, scaled, per_feature(b, norm, 2));
}

/* Every result after the first has a number for each feature. */
static void set_results(ir_builder *b, hlo_call *call, ir_value *const *results, int count)
{
    for (int i = 0; i < count; i++) {
        ir_value *result = i > 0 ? ir_flatten(b, results[i], 0, results[i]->rank) : results[i];
        hlo_set_result(call, i, ir_cast(b, result, hlo_operand(call, 0)->dtype));
    }
}

static void lower_inference(ir_builder *b, hlo_call *call)
{
    batch_norm norm = read_batch_norm(call);
    ir_value *centred = ir_subtract(b, norm.x, per_feature(b, &norm, 3));
    set_results(b, call, VALUES(normalize(b, &norm, centred, per_feature(b, &norm, 4))));
}

static void lower_training(ir_builder *b, hlo_call *call)
{
    batch_norm norm = read_batch_norm(call);
    ir_value *mean = ir_reduce(b, REDUCE_MEAN, norm.x, norm.others);
    ir_value *centred = ir_subtract(b, norm.x, mean);
    ir_value *variance = ir_reduce(b, REDUCE_MEAN, ir_multiply(b, centred, centred), norm.others);
    set_results(b, call, VALUES(normalize(b, &norm, centred, variance), mean, variance));
}

static void lower_gradient(ir_builder *b, hlo_call *call)
{
    batch_norm norm = read_batch_norm(call);
    ir_value *gradient = hlo_operand_of_rank(call, 4, norm.x->rank);
    gradient = ir_widen(b, hlo_with_shape(b, gradient, ir_shape_of(norm.x)));
    ir_value *inverse = inverse_deviation(b, &norm, per_feature(b, &norm, 3));
    ir_value *normed = ir_multiply(b, ir_subtract(b, norm.x, per_feature(b, &norm, 2)), inverse);
    ir_value *of_scale = ir_reduce(b, REDUCE_SUM, ir_multiply(b, gradient, normed), norm.others);
    ir_value *of_offset = ir_reduce(b, REDUCE_SUM, gradient, norm.others);

    dim count = 1;
    for (int i = 0; i < norm.others.count; i++)
        count = dim_multiply(b->dims, count, norm.x->shape[norm.others.at[i]]);
    ir_value *shared = ir_add(b, ir_multiply(b, normed, of_scale), of_offset);
    ir_value *own = ir_subtract(b, gradient, ir_binary_dim(b, FN_DIVIDE, shared, count));
    ir_value *of_x = ir_multiply(b, own, ir_multiply(b, per_feature(b, &norm, 1), inverse));
    set_results(b, call, VALUES(of_x, of_scale, of_offset));
}

const hlo_operator hlo_batch_norm_operators[] = {
    {"stablehlo.batch_norm_inference", lower_inference},
    {"stablehlo.batch_norm_training", lower_training},
    {"stablehlo.batch_norm_grad", lower_gradient},
    {0},
};
