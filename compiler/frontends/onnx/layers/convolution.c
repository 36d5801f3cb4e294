/* Conv, ConvTranspose, CausalConvWithState and Col2Im. */
#include "compiler/frontends/onnx/layers/window.h"

static dim_list kernel_size(const onnx_call *call, const ir_value *x, const ir_value *w)
{
    ir_builder *b = call->b;
    if (x->rank < 3 || w->rank != x->rank)
        ir_fail(b, TVMB_INVALID_MODEL, "an image of rank %d cannot take weights of rank %d",
                x->rank, w->rank);
    dim_list size = onnx_spatial_sizes(b, w);
    if (!onnx_has(call, "kernel_shape"))
        return size;
    int_list stated = onnx_window_list(call, "kernel_shape", (int)size.count, 1);
    for (int axis = 0; axis < size.count; axis++)
        ir_require(b, RELATION_EQUAL, size.at[axis], stated.at[axis],
                   "\"kernel_shape\" differs from the shape of the weights");
    return size;
}

static int_list ones(int count)
{
    int_list list = {count};
    for (int i = 0; i < count; i++)
        list.at[i] = 1;
    return list;
}

ir_value *onnx_apply_weights(ir_builder *b, ir_value *x, ir_value *w, window_attributes slide,
                             int64_t groups)
{
    conv_attributes conv = {
        .window = slide, .input_dilations = ones(x->rank - 2), .groups = groups};
    int_list order = ir_axes_between(2, w->rank);
    ir_list_push(b, &order, 1);
    ir_list_push(b, &order, 0);
    ir_value *y =
        ir_emit(b, OP_CONV, &conv, VALUES(onnx_channels_last(b, x), ir_transpose(b, w, order)));
    return onnx_channels_first(b, y);
}

window_attributes onnx_plain_slide(int rank)
{
    return (window_attributes){ones(rank), ones(rank), {rank}, {rank}};
}

ir_value *onnx_convolve(const onnx_call *call, ir_value *x, ir_value *w)
{
    dim_list size = kernel_size(call, x, w);
    onnx_window window = onnx_read_window_over(call, size, onnx_spatial_sizes(call->b, x));
    return onnx_apply_weights(call->b, x, w, window.slide, onnx_count(call, "group", 1));
}

ir_value *onnx_add_bias(ir_builder *b, ir_value *image, ir_value *bias)
{
    if (!bias)
        return image;
    ir_require(b, RELATION_EQUAL, ir_element_count(b, bias), image->shape[1],
               "the bias needs an element for each channel");
    return ir_add(b, image, ir_vector_along(b, bias, 1, image->rank));
}

static void lower_conv(ir_builder *b, onnx_call *call)
{
    ir_value *y = onnx_convolve(call, onnx_input(call, 0), onnx_input(call, 1));
    onnx_set_output(call, 0, onnx_add_bias(b, y, onnx_optional_input(call, 2)));
}

/* ---- ConvTranspose ---- */

/* Reads the window. Its padding is what to remove from the full result, in which every input
 * element has its whole window. It is negative where the result is longer than that. */
static onnx_window transposed_window(const onnx_call *call, const ir_value *x, const ir_value *w)
{
    ir_builder *b = call->b;
    onnx_window window = onnx_read_window(call, kernel_size(call, x, w));
    int_list extra = onnx_window_list(call, "output_padding", window.rank, 0);
    int_list shape = onnx_int_list(call, "output_shape");
    if (shape.count != 0 && shape.count != window.rank && shape.count != x->rank)
        ir_fail(b, TVMB_INVALID_MODEL, "\"output_shape\" needs %d entries", window.rank);

    for (int axis = 0; axis < window.rank; axis++) {
        dim *low = &window.slide.pad_low.at[axis];
        dim *high = &window.slide.pad_high.at[axis];
        if (shape.count || window.auto_pad >= AUTO_PAD_SAME_UPPER) {
            int64_t stride = window.slide.strides.at[axis];
            dim spread = dim_multiply(b->dims, x->shape[2 + axis], stride);
            dim wanted = shape.count ? shape.at[shape.count - window.rank + axis] : spread;
            dim tail =
                dim_add(b->dims, onnx_window_reach(b, &window, axis), extra.at[axis] + 1 - stride);
            dim total = dim_subtract(b->dims, dim_add(b->dims, spread, tail), wanted);
            *low = onnx_low_share(b, window.auto_pad, dim_max(b->dims, total, 0));
            *high = dim_subtract(b->dims, total, *low);
        }
        *high = dim_subtract(b->dims, *high, extra.at[axis]);
    }
    return window;
}

/* From [C, O / groups, window...] to the weights of a Conv, [O, C / groups, window...]. */
static ir_value *mirror_weights(ir_builder *b, ir_value *w, int64_t groups)
{
    w = onnx_split_axis(b, w, 0, groups);
    w = ir_flatten(b, ir_move_axis(b, w, 2, 1), 0, 2);
    for (int axis = 2; axis < w->rank; axis++)
        w = ir_reverse(b, w, axis);
    return w;
}

/* Sorts the weights along an axis of the window by the phase of the output that they fall on, and
 * makes each phase a set of output channels within its group. */
static ir_value *split_phases(ir_builder *b, ir_value *w, int axis, int64_t stride, int64_t groups)
{
    dim taps = dim_ceil_divide(b->dims, w->shape[axis], stride);
    dim missing = dim_subtract(b->dims, dim_multiply(b->dims, taps, stride), w->shape[axis]);
    w = ir_unflatten(b, ir_pad_axis(b, w, axis, missing, 0, 0), axis, LIST(taps, stride));
    w = ir_reverse(b, w, axis + 1);
    w = onnx_split_axis(b, w, 0, groups);
    return ir_flatten(b, ir_move_axis(b, w, axis + 2, 1), 0, 3);
}

/* From [N, groups * strides... * O / groups, spatial...] to [N, O, spatial * strides...]. It works
 * channels-last, where one spatial axis and one group make it a mere reshape. */
static ir_value *merge_phases(ir_builder *b, ir_value *y, int_list strides, int64_t groups)
{
    y = onnx_channels_last(b, y);
    y = onnx_split_axis(b, y, y->rank - 1, groups);
    for (int axis = 0; axis < strides.count; axis++)
        y = onnx_split_axis(b, y, y->rank - 1, strides.at[axis]);

    /* Every phase is in place before any merges with its axis, so that the image is copied once. */
    int rank = (int)strides.count;
    for (int axis = 0; axis < rank; axis++)
        y = ir_move_axis(b, y, rank + 2 + axis, 2 * axis + 2);
    for (int axis = 0; axis < rank; axis++)
        y = ir_flatten(b, y, axis + 1, axis + 3);
    return onnx_channels_first(b, ir_flatten(b, y, y->rank - 2, y->rank));
}

/* Spreads a window out with zeros. */
static ir_value *dilate(ir_builder *b, ir_value *w, int axis, int64_t dilation)
{
    w = ir_pad_axis(b, ir_unsqueeze(b, w, LIST(axis + 1)), axis + 1, 0, dilation - 1, 0);
    return ir_pad_axis(b, ir_flatten(b, w, axis, axis + 2), axis, 0, 1 - dilation, 0);
}

/* Removes `unwanted` outputs from one end: whole steps by padding the convolution with less than
 * the full `margin`, and the rest by the negative padding that it returns. */
static dim shed_margin(ir_builder *b, dim margin, dim unwanted, int64_t stride, dim *padding)
{
    dim steps = dim_min(b->dims, dim_floor_divide(b->dims, unwanted, stride), margin);
    *padding = dim_subtract(b->dims, margin, steps);
    return dim_subtract(b->dims, dim_multiply(b->dims, steps, stride), unwanted);
}

/* Each phase of the output, modulo the stride, is an ordinary convolution with every stride-th
 * weight. One convolution computes them all, and never multiplies the zeros of a spread image. */
static void lower_conv_transpose(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    ir_value *w = onnx_input(call, 1);
    int64_t groups = onnx_count(call, "group", 1);
    onnx_window window = transposed_window(call, x, w);
    window_attributes slide = onnx_plain_slide(window.rank);
    pad_attributes trim = {.low.count = x->rank, .high.count = x->rank};

    w = mirror_weights(b, w, groups);
    for (int i = window.rank - 1; i >= 0; i--) {
        int64_t stride = window.slide.strides.at[i];
        int64_t dilation = window.slide.dilations.at[i];
        if (stride == 1)
            slide.dilations.at[i] = dilation;
        else
            w = split_phases(b, dilate(b, w, 2 + i, dilation), 2 + i, stride, groups);

        dim gaps = dim_subtract(b->dims, w->shape[2 + i], 1);
        dim margin = dim_multiply(b->dims, gaps, slide.dilations.at[i]);
        dim surplus = dim_subtract(b->dims, dim_multiply(b->dims, margin, stride),
                                   dim_add(b->dims, onnx_window_reach(b, &window, i), 1 - stride));
        dim low = window.slide.pad_low.at[i];
        dim high = dim_add(b->dims, window.slide.pad_high.at[i], surplus);
        trim.low.at[2 + i] = shed_margin(b, margin, low, stride, &slide.pad_low.at[i]);
        trim.high.at[2 + i] = shed_margin(b, margin, high, stride, &slide.pad_high.at[i]);
    }
    ir_value *y = onnx_apply_weights(b, x, w, slide, groups);
    y = ir_pad(b, merge_phases(b, y, window.slide.strides, groups), &trim, PAD_CONSTANT, NULL);
    onnx_set_output(call, 0, onnx_add_bias(b, y, onnx_optional_input(call, 2)));
}

/* ---- The others ---- */

static void lower_causal_conv(ir_builder *b, onnx_call *call)
{
    static const char *const activations[] = {"none", "silu", "swish", NULL};
    ir_value *x = onnx_input_of_rank(call, 0, 3);
    ir_value *w = onnx_input_of_rank(call, 1, 3);
    if (!dim_is_constant(w->shape[0]))
        ir_fail(b, TVMB_UNSUPPORTED, "the number of channels must be fixed");
    window_attributes slide = onnx_plain_slide(1);
    slide.dilations.at[0] = onnx_count(call, "dilation", 1);
    dim history =
        dim_multiply(b->dims, dim_subtract(b->dims, w->shape[2], 1), slide.dilations.at[0]);

    ir_value *past = onnx_optional_input(call, 3);
    if (past)
        onnx_require_shape(b, past, LIST(x->shape[0], x->shape[1], history), "past_state");
    ir_value *whole = past ? ir_concat(b, VALUES(past, x), 2) : ir_pad_axis(b, x, 2, history, 0, 0);

    /* An empty chunk is padded so that one window fits, and that result is dropped. */
    slide.pad_high.at[0] = dim_equal(b->dims, x->shape[2], 0);
    ir_value *y = onnx_apply_weights(b, ir_widen(b, whole), ir_widen(b, w), slide, w->shape[0]);
    y = ir_slice(b, y, 2, 0, x->shape[2], 1);
    ir_value *bias = onnx_optional_input(call, 2);
    y = onnx_add_bias(b, y, bias ? ir_widen(b, bias) : NULL);
    if (onnx_choice(call, "activation", activations))
        y = ir_multiply(b, y, ir_unary(b, FN_SIGMOID, y));
    onnx_set_output(call, 0, ir_cast(b, y, x->dtype));
    onnx_set_output(call, 1, ir_slice(b, whole, 2, x->shape[2], history, 1));
}

static void lower_col2im(ir_builder *b, onnx_call *call)
{
    ir_value *columns = onnx_input_of_rank(call, 0, 3);
    dim_list image = onnx_dim_list(b, onnx_input(call, 1), DIM_ANY_SIZE);
    dim_list size = onnx_dim_list(b, onnx_input(call, 2), (dim_range){1, INT32_MAX});
    if (image.count == 0 || image.count != size.count)
        ir_fail(b, TVMB_INVALID_MODEL, "the image and the block must have the same spatial axes");
    onnx_window window = onnx_read_window(call, size);
    ir_value *positions =
        onnx_window_positions(b, &window, onnx_window_places(b, &window, image), image);
    ir_require(b, RELATION_EQUAL, columns->shape[2], positions->shape[1],
               "the input needs a column for each block");

    dim batch = columns->shape[0];
    dim channels = dim_floor_divide(b->dims, columns->shape[1], positions->shape[0]);
    columns = ir_unflatten(b, columns, 1, LIST(channels, positions->shape[0]));
    ir_update update = {
        .indices = ir_unsqueeze(b, positions, LIST(2)),
        .values = ir_transpose(b, columns, LIST(2, 3, 0, 1)),
        .combine = columns->dtype == TVMB_BOOL ? FN_OR : FN_ADD,
        .bounds = BOUNDS_SKIP,
    };
    dim area = dim_product(b->dims, image.at, window.rank);
    ir_value *y = ir_put_nd(b, ir_full(b, columns->dtype, LIST(area, batch, channels), 0), &update);
    onnx_set_output(call, 0, ir_unflatten(b, ir_move_axis(b, y, 0, 2), 2, image));
}

const onnx_operator onnx_convolution_operators[] = {
    {"CausalConvWithState", 27, lower_causal_conv, .limits = "a channel count that is not fixed"},
    {"Col2Im", 18, lower_col2im},
    {"Conv", 1, lower_conv},
    {"ConvTranspose", 1, lower_conv_transpose, .limits = "more than 4 spatial axes"},
    {0},
};
