/* The normalisations: batch, instance, group, layer, RMS, Lp and mean-variance. */
#include "compiler/frontends/onnx/layers/normalization.h"

#include <math.h>

static double read_epsilon(const onnx_call *call)
{
    return onnx_float(call, "epsilon", 1e-5F);
}

typedef struct moments {
    ir_value *mean;
    ir_value *centred;
    ir_value *variance;
} moments;

static ir_value *mean_square(ir_builder *b, ir_value *x, int_list axes)
{
    return ir_reduce(b, REDUCE_MEAN, ir_multiply(b, x, x), axes);
}

/* In two passes, which a large mean cannot upset. */
static moments moments_of(ir_builder *b, ir_value *x, int_list axes)
{
    x = ir_widen(b, x);
    ir_value *mean = ir_reduce(b, REDUCE_MEAN, x, axes);
    ir_value *centred = ir_subtract(b, x, mean);
    return (moments){mean, centred, mean_square(b, centred, axes)};
}

static ir_value *inverse_deviation(ir_builder *b, ir_value *variance, double epsilon)
{
    return ir_unary(b, FN_RSQRT, ir_binary_number(b, FN_ADD, variance, epsilon));
}

/* ---- Over the last axes ---- */

static bool fits_norm_op(const ir_value *parameter, const ir_value *x, int axis)
{
    if (!parameter)
        return true;
    for (int i = 0; i < parameter->rank - (x->rank - axis); i++) {
        if (parameter->shape[i] != 1)
            return false;
    }
    return parameter->dtype == x->dtype;
}

/* A scale or bias as a vector over the normalised axes. */
static ir_value *as_row(ir_builder *b, ir_value *parameter, double fallback, const ir_value *x,
                        int axis)
{
    if (!parameter)
        parameter = ir_number(b, x->dtype, fallback);
    dim_list shape = ir_shape_of(x);
    for (int i = 0; i < axis; i++)
        shape.at[i] = 1;
    return ir_flatten(b, ir_broadcast_to(b, parameter, shape), 0, x->rank);
}

ir_value *onnx_normalize(ir_builder *b, ir_value *x, const onnx_norm *norm)
{
    int axis = norm->axis;
    if (fits_norm_op(norm->scale, x, axis) && fits_norm_op(norm->bias, x, axis)) {
        ir_value *rows = ir_flatten(b, x, axis, x->rank);
        ir_value *scale = as_row(b, norm->scale, 1, x, axis);
        ir_value *bias = as_row(b, norm->bias, 0, x, axis);
        ir_value *y = ir_emit(b, OP_NORM, &norm->attributes, VALUES(rows, scale, bias));
        return ir_reshape(b, y, ir_shape_of(x));
    }
    ir_value *y = onnx_normalize(b, x, &(onnx_norm){norm->attributes, axis});
    if (norm->scale)
        y = ir_multiply(b, ir_cast(b, y, norm->scale->dtype), norm->scale);
    return norm->bias ? ir_add(b, y, norm->bias) : y;
}

void onnx_set_statistics(onnx_call *call, ir_value *x, const onnx_norm *norm, int mean_output,
                         int deviation_output)
{
    if (!onnx_wants_output(call, mean_output) && !onnx_wants_output(call, deviation_output))
        return;
    ir_builder *b = call->b;
    tvmb_dtype dtype = onnx_dtype(call, "stash_type", TVMB_F32);
    int_list axes = ir_axes_between(norm->axis, x->rank);
    moments row = moments_of(b, x, axes);
    if (norm->attributes.rms)
        row.variance = mean_square(b, ir_widen(b, x), axes);
    ir_value *inverse = inverse_deviation(b, row.variance, norm->attributes.epsilon);
    onnx_set_output(call, mean_output, ir_cast(b, row.mean, dtype));
    onnx_set_output(call, deviation_output, ir_cast(b, inverse, dtype));
}

/* The variant says whether it is an RMS norm, which has no bias and no mean to give. */
static void lower_layer_norm(ir_builder *b, onnx_call *call)
{
    bool rms = call->variant;
    ir_value *x = onnx_input(call, 0);
    onnx_norm norm = {
        .attributes = {.epsilon = read_epsilon(call), .rms = rms},
        .axis = onnx_axis(b, onnx_int(call, "axis", -1), x->rank),
        .scale = onnx_input(call, 1),
        .bias = rms ? NULL : onnx_optional_input(call, 2),
    };
    onnx_set_output(call, 0, onnx_normalize(b, x, &norm));
    onnx_set_statistics(call, x, &norm, rms ? call->output_count : 1, rms ? 1 : 2);
}

/* ---- By channel ---- */

/* An input whose first axis is the channels of x, made to broadcast with x. */
static ir_value *channel_input(const onnx_call *call, int index, const ir_value *x)
{
    ir_builder *b = call->b;
    ir_value *parameter = onnx_input(call, index);
    if (parameter->rank == 0)
        ir_fail(b, TVMB_INVALID_MODEL, "input %d must be a vector", index);
    ir_require(b, RELATION_EQUAL, parameter->shape[0], x->rank > 1 ? x->shape[1] : 1,
               "input %d needs an element for each channel", index);
    parameter = ir_unsqueeze(b, parameter, ir_axes_between(parameter->rank, x->rank - 1));
    return ir_cast(b, parameter, x->dtype == TVMB_F64 ? TVMB_F64 : TVMB_F32);
}

/* Blends one of the batch's statistics into the running one at `index`, and returns it. */
static ir_value *track(onnx_call *call, int index, ir_value *statistic)
{
    ir_builder *b = call->b;
    double momentum = onnx_float(call, "momentum", 0.9F);
    ir_value *running = onnx_input(call, index);
    ir_value *current = ir_reshape(b, statistic, ir_shape_of(running));
    ir_value *blend =
        ir_add(b, ir_binary_number(b, FN_MULTIPLY, ir_cast(b, running, current->dtype), momentum),
               ir_binary_number(b, FN_MULTIPLY, current, 1 - momentum));
    onnx_set_output(call, index - 2, ir_cast(b, blend, running->dtype));
    return statistic;
}

/* One multiplication and one addition, which the passes fold into a convolution. */
static void lower_batch_norm(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    ir_value *mean = channel_input(call, 3, x);
    ir_value *variance = channel_input(call, 4, x);
    if (onnx_int(call, "training_mode", 0)) {
        int_list axes = ir_axes_between(2, x->rank);
        ir_list_push(b, &axes, 0);
        moments batch = moments_of(b, x, axes);
        mean = track(call, 3, batch.mean);
        variance = track(call, 4, batch.variance);
    } else {
        for (int i = 1; i < call->output_count; i++) {
            if (onnx_wants_output(call, i))
                ir_fail(b, TVMB_UNSUPPORTED, "the outputs for training are not supported");
        }
    }
    ir_value *factor = ir_multiply(b, channel_input(call, 1, x),
                                   inverse_deviation(b, variance, read_epsilon(call)));
    ir_value *shift = ir_subtract(b, channel_input(call, 2, x), ir_multiply(b, mean, factor));
    ir_value *y = ir_add(b, ir_multiply(b, ir_widen(b, x), factor), shift);
    onnx_set_output(call, 0, ir_cast(b, y, x->dtype));
}

/* Reductions keep a channels-last image as it is, where the norm op would transpose it. */
static void lower_instance_norm(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    moments plane = moments_of(b, x, ir_axes_between(2, x->rank));
    ir_value *factor = ir_multiply(b, channel_input(call, 1, x),
                                   inverse_deviation(b, plane.variance, read_epsilon(call)));
    ir_value *y = ir_add(b, ir_multiply(b, plane.centred, factor), channel_input(call, 2, x));
    onnx_set_output(call, 0, ir_cast(b, y, x->dtype));
}

/* Before opset 21, the scale and bias have an element for each group and not each channel. */
static void lower_group_norm(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    ir_require_axes(b, LIST(1), x->rank);
    ir_value *groups = onnx_split_axis(b, ir_widen(b, x), 1, onnx_count(call, "num_groups", 0));
    ir_value *y = onnx_normalize(b, groups, &(onnx_norm){{read_epsilon(call)}, .axis = 2});
    if (call->opset >= 21)
        y = ir_reshape(b, y, ir_shape_of(x));
    y = ir_add(b, ir_multiply(b, y, channel_input(call, 1, y)), channel_input(call, 2, y));
    onnx_set_output(call, 0, ir_reshape(b, ir_cast(b, y, x->dtype), ir_shape_of(x)));
}

/* ---- Over any axes ---- */

static void lower_mean_variance_norm(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    int_list axes = onnx_has(call, "axes") ? onnx_int_list(call, "axes") : LIST(0, 2, 3);
    for (int i = 0; i < axes.count; i++)
        axes.at[i] = onnx_axis(b, axes.at[i], x->rank);
    moments all = moments_of(b, x, axes.count ? axes : ir_axes_up_to(x->rank));
    ir_value *deviation = ir_binary_number(b, FN_ADD, ir_unary(b, FN_SQRT, all.variance),
                                           onnx_float(call, "epsilon", 1e-9F));
    onnx_set_output(call, 0, ir_cast(b, ir_divide(b, all.centred, deviation), x->dtype));
}

/* x / divisor, or x where the divisor is zero or not finite. */
static ir_value *divide_where_possible(ir_builder *b, ir_value *x, ir_value *divisor)
{
    ir_value *possible = ir_binary(b, FN_AND, ir_binary_number(b, FN_NOT_EQUAL, divisor, 0),
                                   ir_binary_number(b, FN_LESS, divisor, INFINITY));
    return ir_divide(b, x, ir_select(b, possible, divisor, ir_number(b, x->dtype, 1)));
}

static void lower_lp_norm(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    int_list axes = LIST(onnx_axis(b, onnx_int(call, "axis", -1), x->rank));
    int64_t p = onnx_count(call, "p", 2);
    if (p > 2)
        ir_fail(b, TVMB_INVALID_MODEL, "\"p\" must be 1 or 2");

    /* Dividing by the largest magnitude first keeps the sum from overflowing or vanishing. */
    ir_value *y = ir_widen(b, x);
    y = divide_where_possible(b, y, ir_reduce(b, REDUCE_MAX, ir_unary(b, FN_ABS, y), axes));
    ir_value *terms = p == 1 ? ir_unary(b, FN_ABS, y) : ir_multiply(b, y, y);
    ir_value *length = ir_reduce(b, REDUCE_SUM, terms, axes);
    if (p == 2)
        length = ir_unary(b, FN_SQRT, length);
    /* The length is now at least 1, or else all elements are zero and stay so. */
    y = ir_divide(b, y, ir_binary_number(b, FN_MAXIMUM, length, 1));
    onnx_set_output(call, 0, ir_cast(b, y, x->dtype));
}

/* Files at an opset below 17 carry LayerNormalization as ONNX Runtime's extension, which agrees. */
const onnx_operator onnx_normalization_operators[] = {
    {"BatchNormalization", 7, lower_batch_norm, .limits = "the training outputs before opset 14"},
    {"GroupNormalization", 18, lower_group_norm},
    {"InstanceNormalization", 1, lower_instance_norm},
    {"LayerNormalization", 1, lower_layer_norm, false},
    {"LpNormalization", 1, lower_lp_norm},
    {"MeanVarianceNormalization", 9, lower_mean_variance_norm},
    {"RMSNormalization", 23, lower_layer_norm, true},
    {"SimplifiedLayerNormalization", 1, lower_layer_norm, true},
    {0},
};
