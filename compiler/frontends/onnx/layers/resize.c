/* Resize and Upsample, one axis at a time: a vector of source coordinates, then the weights of
 * the filter at each. Sizes and coordinates are worked out in f32, as exporters and other runtimes
 * do, since that decides where a size is rounded down and which pixel is the nearest. */
#include "compiler/frontends/onnx/layers/interpolation.h"

#include <math.h>

typedef enum coordinate_rule {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    TF_CROP_AND_RESIZE,
} coordinate_rule;

typedef enum rounding_rule {
    ROUND_PREFER_FLOOR,
    ROUND_PREFER_CEIL,
    ROUND_FLOOR,
    ROUND_CEIL,
    ROUND_OF_OPSET_10, /* floor when enlarging, and ceil when shrinking */
} rounding_rule;

typedef struct resize_method {
    onnx_filter filter;
    coordinate_rule coordinates;
    rounding_rule rounding;
    bool antialias;
    bool exclude_outside;
    double extrapolation;
} resize_method;

typedef struct resized_axis {
    int axis;
    dim from, to;
    ir_value *scale;                 /* f32 of rank 0 */
    ir_value *crop_start, *crop_end; /* fractions of the axis, for TF_CROP_AND_RESIZE */
    bool unchanged;
} resized_axis;

typedef struct resize_plan {
    int count;
    resized_axis axes[TVMB_MAX_RANK];
} resize_plan;

/* ---- Reading the node ---- */

static resize_method read_method(const onnx_call *call)
{
    static const char *const modes[] = {"nearest", "linear", "cubic", NULL};
    static const char *const coordinates[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil", NULL};
    resize_method method = {
        .filter = {onnx_choice(call, "mode", modes), onnx_float(call, "cubic_coeff_a", -0.75)},
        .coordinates = ASYMMETRIC,
        .rounding = ROUND_OF_OPSET_10,
    };
    if (call->opset >= 11) {
        method.coordinates = onnx_choice(call, "coordinate_transformation_mode", coordinates);
        method.rounding = onnx_choice(call, "nearest_mode", roundings);
        method.antialias = onnx_int(call, "antialias", 0);
        method.exclude_outside = onnx_int(call, "exclude_outside", 0);
        method.extrapolation = onnx_float(call, "extrapolation_value", 0);
    }
    return method;
}

static ir_value *as_f32(ir_builder *b, dim size)
{
    return ir_from_dim(b, TVMB_F32, size);
}

/* Rounds toward zero. */
static dim as_size(ir_builder *b, ir_value *number)
{
    return ir_to_dim(b, ir_cast(b, number, TVMB_I64), 0, DIM_ANY_SIZE);
}

static void scale_axis(ir_builder *b, resized_axis *axis, ir_value *scale)
{
    /* A scale of few bits makes the size a formula, which later shapes can be proved equal to. */
    const int64_t denominator = 256;
    axis->scale = scale;
    scalar known = {0};
    if (ir_is_splat(scale, &known) && !(known.f > 0 && known.f < INT32_MAX))
        ir_fail(b, TVMB_INVALID_MODEL, "a scale cannot be %g", known.f);
    double numerator = known.f * (double)denominator;
    if (numerator > 0 && numerator == floor(numerator)) {
        dim product = dim_multiply(b->dims, axis->from, (int64_t)numerator);
        axis->to = dim_floor_divide(b->dims, product, denominator);
    } else {
        axis->to = as_size(b, ir_multiply(b, as_f32(b, axis->from), scale));
    }
    axis->unchanged = known.f == 1;
}

static void keep_aspect_ratio(ir_builder *b, resize_plan *plan, function_id choose)
{
    ir_value *scale = plan->axes[0].scale;
    for (int i = 1; i < plan->count; i++)
        scale = ir_binary(b, choose, scale, plan->axes[i].scale);
    for (int i = 0; i < plan->count; i++) {
        resized_axis *axis = &plan->axes[i];
        ir_value *size = ir_multiply(b, as_f32(b, axis->from), scale);
        axis->to = as_size(b, ir_unary(b, FN_ROUND_AWAY, size));
        axis->scale = scale;
        axis->unchanged = false;
    }
}

static void read_sizes(const onnx_call *call, ir_value *sizes, resize_plan *plan)
{
    static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
    ir_builder *b = call->b;
    /* Its length may be a symbol, which is known to equal the count. */
    sizes = ir_reshape(b, sizes, LIST(plan->count));
    for (int i = 0; i < plan->count; i++) {
        resized_axis *axis = &plan->axes[i];
        axis->to = ir_to_dim(b, sizes, i, DIM_ANY_SIZE);
        axis->scale = ir_divide(b, as_f32(b, axis->to), as_f32(b, axis->from));
        axis->unchanged = axis->to == axis->from;
    }
    int policy = onnx_choice(call, "keep_aspect_ratio_policy", policies);
    if (policy && plan->count)
        keep_aspect_ratio(b, plan, policy == 1 ? FN_MINIMUM : FN_MAXIMUM);
}

static void read_crop(const onnx_call *call, resize_plan *plan)
{
    ir_builder *b = call->b;
    ir_value *roi = ir_cast(b, onnx_input(call, 1), TVMB_F32);
    onnx_require_shape(b, roi, LIST(2 * plan->count), "roi");
    for (int i = 0; i < plan->count; i++) {
        resized_axis *axis = &plan->axes[i];
        axis->crop_start = ir_index(b, roi, 0, i);
        axis->crop_end = ir_index(b, roi, 0, plan->count + i);
        scalar start, end;
        axis->unchanged = axis->unchanged && ir_is_splat(axis->crop_start, &start) &&
                          ir_is_splat(axis->crop_end, &end) && start.f == 0 && end.f == 1;
    }
}

static ir_value *read_scales(const onnx_call *call)
{
    if (call->opset >= 9)
        return onnx_filled_input(call, call->opset >= 11 ? 2 : 1);
    return onnx_floats_as_tensor(call, "scales");
}

static resize_plan read_plan(const onnx_call *call, const ir_value *x)
{
    ir_builder *b = call->b;
    int_list axes = onnx_has(call, "axes") ? onnx_int_list(call, "axes") : ir_axes_up_to(x->rank);
    resize_plan plan = {.count = (int)axes.count};
    for (int i = 0; i < plan.count; i++) {
        axes.at[i] = plan.axes[i].axis = onnx_axis(b, axes.at[i], x->rank);
        plan.axes[i].from = x->shape[axes.at[i]];
    }
    ir_require_axes(b, axes, x->rank);

    ir_value *scales = read_scales(call);
    ir_value *sizes = onnx_filled_input(call, 3);
    if (sizes) {
        ir_require(b, RELATION_EQUAL, scales ? ir_element_count(b, scales) : 0, 0,
                   "both scales and sizes are given");
        onnx_require_shape(b, sizes, LIST(plan.count), "sizes");
        read_sizes(call, sizes, &plan);
    } else if (scales) {
        onnx_require_shape(b, scales, LIST(plan.count), "scales");
        for (int i = 0; i < plan.count; i++)
            scale_axis(b, &plan.axes[i], ir_index(b, ir_cast(b, scales, TVMB_F32), 0, i));
    } else {
        ir_fail(b, TVMB_INVALID_MODEL, "neither scales nor sizes are given");
    }
    return plan;
}

/* ---- Coordinates ---- */

/* Spreads the outputs evenly from 0 to `span`. A single one gets `alone`. */
static ir_value *spread_over(ir_builder *b, const resized_axis *axis, ir_value *span,
                             ir_value *alone)
{
    ir_value *gaps = as_f32(b, dim_subtract(b->dims, axis->to, 1));
    ir_value *spread = ir_divide(b, ir_multiply(b, ir_iota(b, TVMB_F32, axis->to), span), gaps);
    return ir_select(b, ir_binary_number(b, FN_EQUAL, gaps, 0), alone, spread);
}

/* Where each output lies in the input. */
static ir_value *source_coordinates(ir_builder *b, const resized_axis *axis, coordinate_rule rule)
{
    ir_value *zero = ir_number(b, TVMB_F32, 0);
    ir_value *last = as_f32(b, dim_subtract(b->dims, axis->from, 1));
    if (rule == ALIGN_CORNERS)
        return spread_over(b, axis, last, zero);
    if (rule == TF_CROP_AND_RESIZE) {
        ir_value *span = ir_multiply(b, ir_subtract(b, axis->crop_end, axis->crop_start), last);
        ir_value *within = spread_over(b, axis, span, ir_binary_number(b, FN_DIVIDE, span, 2));
        return ir_add(b, ir_multiply(b, axis->crop_start, last), within);
    }

    ir_value *outputs = ir_iota(b, TVMB_F32, axis->to);
    if (rule == ASYMMETRIC)
        return ir_divide(b, outputs, axis->scale);
    ir_value *centres = ir_divide(b, ir_binary_number(b, FN_ADD, outputs, 0.5), axis->scale);
    if (rule == TF_HALF_PIXEL)
        return centres;
    if (rule == HALF_PIXEL_SYMMETRIC) {
        ir_value *covered = ir_divide(b, as_f32(b, axis->to), axis->scale);
        ir_value *left_over = ir_subtract(b, as_f32(b, axis->from), covered);
        centres = ir_add(b, centres, ir_binary_number(b, FN_DIVIDE, left_over, 2));
    }
    ir_value *coordinates = ir_binary_number(b, FN_SUBTRACT, centres, 0.5);
    if (rule != PYTORCH_HALF_PIXEL)
        return coordinates;
    return ir_select(b, ir_from_dim(b, TVMB_BOOL, dim_equal(b->dims, axis->to, 1)), zero,
                     coordinates);
}

static ir_value *round_coordinates(ir_builder *b, ir_value *at, ir_value *scale, rounding_rule rule)
{
    /* A tie may be off by the rounding of the scale. The allowance is ONNX Runtime's. */
    const double half = 0.5 + 1e-6;
    switch (rule) {
    case ROUND_PREFER_FLOOR:
        return ir_unary(b, FN_CEIL,
                        ir_binary_number(b, FN_SUBTRACT, ir_cast(b, at, TVMB_F64), half));
    case ROUND_PREFER_CEIL:
        return ir_unary(b, FN_FLOOR, ir_binary_number(b, FN_ADD, ir_cast(b, at, TVMB_F64), half));
    case ROUND_FLOOR:
        return ir_unary(b, FN_FLOOR, at);
    case ROUND_CEIL:
        return ir_unary(b, FN_CEIL, at);
    default:
        return ir_select(b, ir_binary_number(b, FN_LESS, scale, 1), ir_unary(b, FN_CEIL, at),
                         ir_unary(b, FN_FLOOR, at));
    }
}

static ir_value *is_inside(ir_builder *b, ir_value *coordinates, dim size)
{
    return ir_binary(b, FN_EQUAL, coordinates, ir_fold_positions(b, coordinates, size, PAD_EDGE));
}

/* ---- Resampling ---- */

/* The starts are whole numbers as floats, and the weights [outputs, taps]. */
static ir_value *resample(ir_builder *b, ir_value *x, int axis, ir_value *starts, ir_value *weights)
{
    return ir_emit(b, OP_RESAMPLE, &(resample_attributes){axis},
                   VALUES(x, ir_cast(b, starts, TVMB_I64), ir_cast(b, weights, x->dtype)));
}

/* One tap of weight 1 is quicker than the general gather, which the other dtypes need. */
static ir_value *take_nearest(ir_builder *b, ir_value *x, int axis, ir_value *positions)
{
    if (x->dtype == TVMB_F32)
        return resample(b, x, axis, positions,
                        ir_full(b, TVMB_F32, LIST(positions->shape[0], 1), 1));
    return ir_take(b, x, ir_cast(b, positions, TVMB_I64), axis, BOUNDS_CLAMP);
}

static ir_value *filter_axis(ir_builder *b, ir_value *x, const resized_axis *axis,
                             const resize_method *method, ir_value *coordinates)
{
    /* Antialiasing stretches the filter by as much as the axis shrinks. */
    dim radius = onnx_filter_radius(method->filter);
    ir_value *squeeze = ir_number(b, TVMB_F32, 1);
    if (method->antialias) {
        ir_value *empty = ir_from_dim(b, TVMB_BOOL, dim_equal(b->dims, axis->to, 0));
        squeeze = ir_select(b, empty, squeeze, ir_binary(b, FN_MINIMUM, axis->scale, squeeze));
        radius = as_size(b, ir_unary(b, FN_CEIL, ir_divide(b, as_f32(b, radius), squeeze)));
    }
    ir_value *offsets = ir_iota(b, TVMB_F32, dim_multiply(b->dims, 2, radius));
    offsets = ir_binary_dim(b, FN_ADD, offsets, dim_subtract(b->dims, 1, radius));
    ir_value *centres = ir_unsqueeze(b, coordinates, LIST(1));
    ir_value *positions = ir_add(b, ir_unary(b, FN_FLOOR, centres), offsets);

    ir_value *distances = ir_multiply(b, ir_subtract(b, positions, centres), squeeze);
    ir_value *weights = onnx_filter_weights(b, method->filter, distances);
    if (method->exclude_outside)
        weights =
            ir_multiply(b, weights, ir_cast(b, is_inside(b, positions, axis->from), TVMB_F32));
    if (method->exclude_outside || method->antialias)
        weights = ir_divide(b, weights, ir_reduce(b, REDUCE_SUM, weights, LIST(1)));
    return resample(b, x, axis->axis, ir_index(b, positions, 1, 0), weights);
}

static ir_value *resize_axis(ir_builder *b, ir_value *x, const resized_axis *axis,
                             const resize_method *method)
{
    ir_value *coordinates = source_coordinates(b, axis, method->coordinates);
    ir_value *y;
    if (method->filter.kind == FILTER_NEAREST)
        y = take_nearest(b, x, axis->axis,
                         round_coordinates(b, coordinates, axis->scale, method->rounding));
    else
        y = filter_axis(b, x, axis, method, coordinates);
    if (method->coordinates != TF_CROP_AND_RESIZE)
        return y;
    ir_value *inside =
        ir_vector_along(b, is_inside(b, coordinates, axis->from), axis->axis, x->rank);
    return ir_select(b, inside, y, ir_number(b, y->dtype, method->extrapolation));
}

static void lower_resize(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    resize_method method = read_method(call);
    resize_plan plan = read_plan(call, x);
    if (method.coordinates == TF_CROP_AND_RESIZE)
        read_crop(call, &plan);

    /* Inner axes are the slowest to resample, so they go first, before the image has grown. */
    bool blends = method.filter.kind != FILTER_NEAREST;
    ir_value *y = blends ? ir_widen(b, x) : x;
    for (int i = plan.count - 1; i >= 0; i--) {
        if (!plan.axes[i].unchanged)
            y = resize_axis(b, y, &plan.axes[i], &method);
    }
    if (blends && !dtype_is_float(x->dtype))
        y = ir_unary(b, FN_ROUND_EVEN, y);
    onnx_set_output(call, 0, ir_cast(b, y, x->dtype));
}

const onnx_operator onnx_resize_operators[] = {
    {"Resize", 10, lower_resize},
    {"Upsample", 7, lower_resize},
    {0},
};
