/* Reads sliding windows from a node's attributes, and works out their geometry. */
#include "compiler/frontends/onnx/layers/window.h"

ir_value *onnx_image_input(const onnx_call *call, int index)
{
    ir_value *x = onnx_input(call, index);
    if (x->rank < 3)
        ir_fail(call->b, TVMB_INVALID_MODEL, "input %d has rank %d, but needs at least 3", index,
                x->rank);
    return x;
}

dim_list onnx_spatial_sizes(ir_builder *b, const ir_value *image)
{
    dim_list sizes = {0};
    ir_push_sizes(b, &sizes, image, 2, image->rank);
    return sizes;
}

ir_value *onnx_channels_last(ir_builder *b, ir_value *image)
{
    return ir_move_axis(b, image, 1, image->rank - 1);
}

ir_value *onnx_channels_first(ir_builder *b, ir_value *image)
{
    return ir_move_axis(b, image, image->rank - 1, 1);
}

int_list onnx_window_list(const onnx_call *call, const char *name, int count, int64_t least)
{
    int_list list = onnx_int_list(call, name);
    if (list.count == 0) {
        while (list.count < count)
            ir_list_push(call->b, &list, least);
    }
    if (list.count != count)
        ir_fail(call->b, TVMB_INVALID_MODEL, "\"%s\" has %d entries, but needs %d", name,
                (int)list.count, count);
    for (int i = 0; i < count; i++) {
        if (list.at[i] < least || list.at[i] > INT32_MAX)
            ir_fail(call->b, TVMB_INVALID_MODEL, "\"%s\" cannot hold %lld", name,
                    (long long)list.at[i]);
    }
    return list;
}

onnx_window onnx_read_window(const onnx_call *call, dim_list size)
{
    static const char *const auto_pads[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
    int rank = (int)size.count;
    onnx_window window = {
        .rank = rank,
        .size = size,
        .slide.strides = onnx_window_list(call, "strides", rank, 1),
        .slide.dilations = onnx_window_list(call, "dilations", rank, 1),
        .slide.pad_low.count = rank,
        .slide.pad_high.count = rank,
    };
    /* Some exporters write an empty string for the default. */
    if (*onnx_string(call, "auto_pad", ""))
        window.auto_pad = onnx_choice(call, "auto_pad", auto_pads);
    if (window.auto_pad != AUTO_PAD_NOT_SET)
        return window;

    int_list pads = onnx_window_list(call, "pads", 2 * rank, 0);
    for (int axis = 0; axis < rank; axis++) {
        window.slide.pad_low.at[axis] = pads.at[axis];
        window.slide.pad_high.at[axis] = pads.at[rank + axis];
    }
    return window;
}

dim onnx_low_share(ir_builder *b, onnx_auto_pad auto_pad, dim total)
{
    dim half = dim_floor_divide(b->dims, total, 2);
    return auto_pad == AUTO_PAD_SAME_UPPER ? half : dim_subtract(b->dims, total, half);
}

onnx_window onnx_read_window_over(const onnx_call *call, dim_list size, dim_list image)
{
    ir_builder *b = call->b;
    onnx_window window = onnx_read_window(call, size);
    if (window.auto_pad < AUTO_PAD_SAME_UPPER)
        return window;
    for (int axis = 0; axis < window.rank; axis++) {
        /* The last window starts this far before the last element. */
        dim last = dim_subtract(b->dims, image.at[axis], 1);
        dim slack = dim_modulo(b->dims, last, window.slide.strides.at[axis]);
        dim excess = dim_subtract(b->dims, onnx_window_reach(b, &window, axis), slack);
        dim total = dim_max(b->dims, excess, 0);
        dim low = onnx_low_share(b, window.auto_pad, total);
        window.slide.pad_low.at[axis] = low;
        window.slide.pad_high.at[axis] = dim_subtract(b->dims, total, low);
    }
    return window;
}

dim onnx_window_reach(ir_builder *b, const onnx_window *window, int axis)
{
    dim gaps = dim_subtract(b->dims, window->size.at[axis], 1);
    return dim_multiply(b->dims, gaps, window->slide.dilations.at[axis]);
}

dim_list onnx_window_places(ir_builder *b, const onnx_window *window, dim_list image)
{
    const window_attributes *slide = &window->slide;
    dim_list places = {window->rank};
    for (int axis = 0; axis < window->rank; axis++) {
        dim padding = dim_add(b->dims, slide->pad_low.at[axis], slide->pad_high.at[axis]);
        dim starts = dim_subtract(b->dims, dim_add(b->dims, image.at[axis], padding),
                                  onnx_window_reach(b, window, axis));
        ir_require(b, RELATION_AT_MOST, 1, starts, "the window is larger than the padded image");
        places.at[axis] = dim_ceil_divide(b->dims, starts, slide->strides.at[axis]);
    }
    return places;
}

/* `step` times the coordinate along one axis, for each element of a shape in row-major order. */
static ir_value *scaled_coordinates(ir_builder *b, dim_list shape, int axis, int64_t step)
{
    int rank = (int)shape.count;
    ir_value *along = ir_iota_along(b, TVMB_I64, shape.at[axis], axis, rank);
    return ir_flatten(b, ir_broadcast(b, ir_binary_dim(b, FN_MULTIPLY, along, step), shape), 0,
                      rank);
}

ir_value *onnx_window_coordinates(ir_builder *b, const onnx_window *window, dim_list places,
                                  int axis)
{
    const window_attributes *slide = &window->slide;
    ir_value *offsets = scaled_coordinates(b, window->size, axis, slide->dilations.at[axis]);
    ir_value *starts = scaled_coordinates(b, places, axis, slide->strides.at[axis]);
    offsets = ir_binary_dim(b, FN_SUBTRACT, offsets, slide->pad_low.at[axis]);
    return ir_add(b, ir_unsqueeze(b, offsets, LIST(1)), starts);
}

ir_value *onnx_window_positions(ir_builder *b, const onnx_window *window, dim_list places,
                                dim_list image)
{
    ir_value *positions = ir_integer(b, TVMB_I64, 0);
    ir_value *inside = ir_integer(b, TVMB_BOOL, 1);
    for (int axis = 0; axis < window->rank; axis++) {
        ir_value *along = onnx_window_coordinates(b, window, places, axis);
        ir_value *nearest = ir_fold_positions(b, along, image.at[axis], PAD_EDGE);
        inside = ir_binary(b, FN_AND, inside, ir_binary(b, FN_EQUAL, along, nearest));
        positions = ir_add(b, ir_binary_dim(b, FN_MULTIPLY, positions, image.at[axis]), along);
    }
    dim count = dim_product(b->dims, image.at, window->rank);
    return ir_select(b, inside, positions, ir_from_dim(b, TVMB_I64, count));
}
