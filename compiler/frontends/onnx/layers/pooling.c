/* The pools over windows and over whole images, MaxUnpool and LRN. */
#include "compiler/frontends/onnx/layers/window.h"

static dim_list kernel_size(const onnx_call *call, const ir_value *x)
{
    if (!onnx_has(call, "kernel_shape"))
        ir_fail(call->b, TVMB_INVALID_MODEL, "\"kernel_shape\" is missing");
    return onnx_window_list(call, "kernel_shape", x->rank - 2, 1);
}

/* Rounding the size up is like padding by one less than the stride, except that no window may
 * start after the image. Both bounds are numbers, whatever the image's size. */
static void round_size_up(ir_builder *b, const onnx_window *window, pool_attributes *pool)
{
    for (int axis = 0; axis < window->rank; axis++) {
        dim *padding = &pool->window.pad_high.at[axis];
        int64_t reach = onnx_window_reach(b, window, axis);
        *padding = dim_min(b->dims, *padding, reach);
        pool->overhang.at[axis] =
            dim_min(b->dims, pool->window.strides.at[axis] - 1, reach - *padding);
    }
}

static onnx_window pool_window(const onnx_call *call, const ir_value *x)
{
    return onnx_read_window_over(call, kernel_size(call, x), onnx_spatial_sizes(call->b, x));
}

/* ONNX's own tests count what a dilated window overhangs as padding, and other runtimes do not. */
static void refuse_disputed_average(ir_builder *b, const onnx_window *window, const ir_value *x,
                                    const ir_value *y)
{
    const char *complaint = "the average of a dilated window that overhangs its counted padding "
                            "has no agreed meaning";
    for (int axis = 0; axis < window->rank; axis++) {
        if (window->slide.dilations.at[axis] == 1)
            continue;
        dim fitting = onnx_window_places(b, window, onnx_spatial_sizes(b, x)).at[axis];
        if (dim_less(b->dims, fitting, y->shape[2 + axis]) == 1)
            ir_fail(b, TVMB_UNSUPPORTED, "%s", complaint);
        ir_require(b, RELATION_AT_MOST, y->shape[2 + axis], fitting, "%s", complaint);
    }
}

static ir_value *pool(const onnx_call *call, ir_value *x, reduce_kind kind)
{
    ir_builder *b = call->b;
    onnx_window window = pool_window(call, x);
    pool_attributes attributes = {
        .kind = kind,
        .size = window.size,
        .window = window.slide,
        .overhang.count = window.rank,
        .count_padding = kind == REDUCE_MEAN && onnx_int(call, "count_include_pad", 0),
    };
    bool rounds_up = onnx_int(call, "ceil_mode", 0) && window.auto_pad == AUTO_PAD_NOT_SET;
    if (rounds_up)
        round_size_up(b, &window, &attributes);
    ir_value *y = ir_emit(b, OP_POOL, &attributes, VALUES(onnx_channels_last(b, x)));
    y = onnx_channels_first(b, y);
    if (rounds_up && attributes.count_padding)
        refuse_disputed_average(b, &window, x, y);
    return y;
}

static void lower_average_pool(ir_builder *b, onnx_call *call)
{
    (void)b;
    onnx_set_output(call, 0, pool(call, onnx_image_input(call, 0), REDUCE_MEAN));
}

/* Turns row-major positions in an image into column-major ones. */
static ir_value *to_column_major(ir_builder *b, ir_value *positions, dim_list image)
{
    ir_value *result = ir_integer(b, TVMB_I64, 0);
    for (int axis = (int)image.count - 1; axis >= 0; axis--) {
        ir_value *along = ir_binary_dim(b, FN_MODULO, positions, image.at[axis]);
        result = ir_add(b, ir_binary_dim(b, FN_MULTIPLY, result, image.at[axis]), along);
        positions = ir_binary_dim(b, FN_DIVIDE, positions, image.at[axis]);
    }
    return result;
}

/* The position in all of x of the first element of each window that is its maximum. */
static ir_value *find_maxima(const onnx_call *call, ir_value *x, ir_value *maxima)
{
    ir_builder *b = call->b;
    onnx_window window = pool_window(call, x);
    dim_list image = onnx_spatial_sizes(b, x);
    dim_list places = onnx_spatial_sizes(b, maxima);
    ir_value *positions = onnx_window_positions(b, &window, places, image);
    ir_value *planes = ir_flatten(b, ir_flatten(b, x, 2, x->rank), 0, 2);
    ir_value *windows = ir_take(b, planes, positions, 1, BOUNDS_SKIP);

    ir_value *wanted = ir_reshape(b, maxima, LIST(planes->shape[0], 1, positions->shape[1]));
    ir_value *found = ir_binary(b, FN_OR, ir_binary(b, FN_EQUAL, windows, wanted),
                                ir_binary(b, FN_NOT_EQUAL, windows, windows));
    ir_value *area = ir_from_dim(b, TVMB_I64, planes->shape[1]);
    ir_value *first = ir_reduce(b, REDUCE_MIN, ir_select(b, found, positions, area), LIST(1));
    if (onnx_int(call, "storage_order", 0))
        first = to_column_major(b, first, image);
    ir_value *starts = ir_multiply(b, ir_iota_along(b, TVMB_I64, planes->shape[0], 0, 3), area);
    return ir_reshape(b, ir_add(b, starts, first), ir_shape_of(maxima));
}

static void lower_max_pool(ir_builder *b, onnx_call *call)
{
    (void)b;
    ir_value *x = onnx_image_input(call, 0);
    ir_value *y = pool(call, x, REDUCE_MAX);
    onnx_set_output(call, 0, y);
    if (onnx_wants_output(call, 1))
        onnx_set_output(call, 1, find_maxima(call, x, y));
}

static ir_value *power(ir_builder *b, ir_value *x, double exponent)
{
    if (exponent == 1)
        return x;
    if (exponent == 2)
        return ir_multiply(b, x, x);
    if (exponent == 0.5)
        return ir_unary(b, FN_SQRT, x);
    return ir_binary_number(b, FN_POWER, x, exponent);
}

/* The variant says whether the window is the whole image. */
static void lower_lp_pool(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_image_input(call, 0);
    double p = (double)onnx_count(call, "p", 2);
    ir_value *terms = power(b, ir_unary(b, FN_ABS, ir_widen(b, x)), p);
    ir_value *sums = call->variant ? ir_reduce(b, REDUCE_SUM, terms, ir_axes_between(2, x->rank))
                                   : pool(call, terms, REDUCE_SUM);
    onnx_set_output(call, 0, ir_cast(b, power(b, sums, 1 / p), x->dtype));
}

static void lower_global_pool(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    onnx_set_output(call, 0, ir_reduce(b, call->variant, x, ir_axes_between(2, x->rank)));
}

static dim_list unpooled_shape(const onnx_call *call, const ir_value *x)
{
    ir_builder *b = call->b;
    ir_value *given = onnx_optional_input(call, 2);
    if (given)
        return onnx_dim_list(b, given, DIM_ANY_SIZE);
    onnx_window window = onnx_read_window(call, kernel_size(call, x));
    dim_list shape = ir_shape_of(x);
    for (int axis = 0; axis < window.rank; axis++) {
        int64_t stride = window.slide.strides.at[axis];
        int64_t tail = window.size.at[axis] - stride - window.slide.pad_low.at[axis] -
                       window.slide.pad_high.at[axis];
        shape.at[2 + axis] =
            dim_add(b->dims, dim_multiply(b->dims, x->shape[2 + axis], stride), tail);
    }
    return shape;
}

static void lower_max_unpool(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_image_input(call, 0);
    ir_value *indices = onnx_input(call, 1);
    onnx_require_shape(b, indices, ir_shape_of(x), "the indices");
    dim_list shape = unpooled_shape(call, x);
    ir_value *zeros = ir_flatten(b, ir_full(b, x->dtype, shape, 0), 0, (int)shape.count);
    ir_update update = {ir_unsqueeze(b, indices, LIST(x->rank)), x, FN_COUNT, BOUNDS_FAIL};
    onnx_set_output(call, 0, ir_reshape(b, ir_put_nd(b, zeros, &update), shape));
}

static void lower_lrn(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    int64_t size = onnx_count(call, "size", 0);
    ir_value *wide = ir_widen(b, x);

    /* To the pool, the channels are the one spatial axis and the pixels are channels. */
    pool_attributes neighbours = {
        .kind = REDUCE_SUM, .size = LIST(size), .window = onnx_plain_slide(1), .overhang = LIST(0)};
    neighbours.window.pad_low.at[0] = (size - 1) / 2;
    neighbours.window.pad_high.at[0] = size / 2;
    ir_value *squares = ir_flatten(b, power(b, wide, 2), 2, x->rank);
    ir_value *sums =
        ir_reshape(b, ir_emit(b, OP_POOL, &neighbours, VALUES(squares)), ir_shape_of(x));

    sums = ir_binary_number(b, FN_MULTIPLY, sums, onnx_float(call, "alpha", 1e-4) / (double)size);
    sums = ir_binary_number(b, FN_ADD, sums, onnx_float(call, "bias", 1));
    ir_value *y = ir_divide(b, wide, power(b, sums, onnx_float(call, "beta", 0.75)));
    onnx_set_output(call, 0, ir_cast(b, y, x->dtype));
}

const onnx_operator onnx_pooling_operators[] = {
    {"AveragePool", 1, lower_average_pool,
     .limits = "a dilated window that overhangs under both ceil_mode and count_include_pad"},
    {"GlobalAveragePool", 1, lower_global_pool, REDUCE_MEAN},
    {"GlobalLpPool", 2, lower_lp_pool, true},
    {"GlobalMaxPool", 1, lower_global_pool, REDUCE_MAX},
    {"LpPool", 2, lower_lp_pool, false},
    {"LRN", 1, lower_lrn},
    {"MaxPool", 1, lower_max_pool},
    {"MaxUnpool", 9, lower_max_unpool},
    {0},
};
