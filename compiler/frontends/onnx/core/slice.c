/* The ONNX operators that cut axes or lengthen them. */
#include "compiler/frontends/onnx/core/axes.h"

static dim_list read_per_axis(ir_builder *b, ir_value *x, int64_t count, const char *name)
{
    if (!x)
        ir_fail(b, TVMB_INVALID_MODEL, "the %s are missing", name);
    dim_list list = onnx_dim_list(b, x, DIM_ANY_INTEGER);
    if (count >= 0 && list.count != count)
        ir_fail(b, TVMB_INVALID_MODEL, "there are %d %s for %d axes", (int)list.count, name,
                (int)count);
    return list;
}

/* ---- Slice ---- */

typedef struct span {
    dim start;
    dim end;
    dim step;
} span;

/* Counts a negative index from the end, and brings it to between `low` and `high`. */
static dim place_index(dim_table *dims, dim index, dim size, dim low, dim high)
{
    /* The expression for a size does not always show that it is at least 0. */
    if (high == size && (index == 0 || index == size))
        return index;
    dim from_end =
        dim_max(dims, dim_add(dims, dim_max(dims, index, -DIM_ANY_SIZE.high - 1), size), low);
    return dim_min(dims, dim_select(dims, dim_less(dims, index, 0), from_end, index), high);
}

static ir_value *slice_axis(ir_builder *b, ir_value *x, int axis, span given)
{
    dim_table *dims = b->dims;
    dim size = x->shape[axis];
    ir_require(b, RELATION_EQUAL, dim_equal(dims, given.step, 0), 0, "a step is zero");
    /* A longer step also takes one element, but its stride could overflow. */
    dim step = dim_max(dims, dim_min(dims, given.step, DIM_ANY_SIZE.high), -DIM_ANY_SIZE.high);

    dim is_backward = dim_less(dims, step, 0);
    dim high = dim_subtract(dims, size, is_backward);
    dim start = place_index(dims, given.start, size, 0, high);
    dim end = place_index(dims, given.end, size, dim_subtract(dims, 0, is_backward), high);
    dim distance = dim_select(dims, is_backward, dim_subtract(dims, start, end),
                              dim_subtract(dims, end, start));
    /* For x[-n:], this form lets a later broadcast against the whole axis be proved. */
    if (is_backward == 0 && end == size && dim_is_constant(given.start) && given.start < 0)
        distance = dim_min(dims, size, -given.start);
    dim stride = dim_select(dims, is_backward, dim_subtract(dims, 0, step), step);
    dim count = dim_ceil_divide(dims, dim_max(dims, distance, 0), stride);
    return ir_slice(b, x, axis, start, count, step);
}

static void lower_slice(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    dim_list starts = read_per_axis(b, onnx_moved_ints(call, "starts", 1, 10), -1, "starts");
    dim_list axes =
        onnx_read_axes(b, onnx_moved_ints(call, "axes", 3, 10), x->rank, (int)starts.count);
    if (starts.count != axes.count)
        ir_fail(b, TVMB_INVALID_MODEL, "the starts and the axes differ in number");
    dim_list ends = read_per_axis(b, onnx_moved_ints(call, "ends", 2, 10), axes.count, "ends");
    ir_value *given_steps = onnx_optional_input(call, 4);
    dim_list steps = given_steps ? read_per_axis(b, given_steps, axes.count, "steps") : LIST(0);

    for (int axis = 0; axis < x->rank; axis++) {
        if (onnx_names_axis(b, &axes, axis) == 0)
            continue;
        span given = {onnx_value_for_axis(b, &axes, starts.at, axis, 0),
                      onnx_value_for_axis(b, &axes, ends.at, axis, x->shape[axis]),
                      given_steps ? onnx_value_for_axis(b, &axes, steps.at, axis, 1) : 1};
        x = slice_axis(b, x, axis, given);
    }
    onnx_set_output(call, 0, x);
}

/* ---- Split ---- */

/* From opset 18 the last parts may be shorter. */
static const dim *equal_parts(ir_builder *b, const onnx_call *call, dim size)
{
    int count = call->output_count;
    if (onnx_int(call, "num_outputs", count) != count)
        ir_fail(b, TVMB_INVALID_MODEL, "num_outputs is not the number of outputs, %d", count);
    dim *parts = ARENA_NEW(b->memory, dim, (size_t)count);
    dim part = call->opset >= 18 ? dim_ceil_divide(b->dims, size, count)
                                 : dim_floor_divide(b->dims, size, count);
    for (int i = 0; i < count; i++) {
        parts[i] = call->opset >= 18 ? dim_min(b->dims, part, size) : part;
        size = dim_subtract(b->dims, size, parts[i]);
    }
    return parts;
}

static void lower_split(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    int axis = onnx_axis(b, onnx_int(call, "axis", 0), x->rank);
    ir_value *given = onnx_moved_ints(call, "split", 1, 13);
    int count = call->output_count;
    const dim *parts = given && ir_static_count(given) != 0
                           ? onnx_dims(b, given, DIM_ANY_SIZE, &count)
                           : equal_parts(b, call, x->shape[axis]);
    if (count != call->output_count)
        ir_fail(b, TVMB_INVALID_MODEL, "%d sizes are given for %d outputs", count,
                call->output_count);

    dim total = 0;
    for (int i = 0; i < count; i++)
        total = dim_add(b->dims, total, parts[i]);
    ir_require(b, RELATION_EQUAL, total, x->shape[axis], "the parts do not add up to axis %d",
               axis);
    dim start = 0;
    for (int i = 0; i < count; i++) {
        onnx_set_output(call, i, ir_slice(b, x, axis, start, parts[i], 1));
        start = dim_add(b->dims, start, parts[i]);
    }
}

/* ---- Padding ---- */

static pad_attributes read_pads(ir_builder *b, const onnx_call *call, int rank)
{
    dim_list axes = onnx_read_axes(b, onnx_optional_input(call, 3), rank, rank);
    ir_value *given = onnx_moved_ints(call, "pads", 1, 11);
    if (!given)
        ir_fail(b, TVMB_INVALID_MODEL, "the pads are missing");
    int count = 0;
    const dim *pads =
        onnx_dims(b, given, (dim_range){-DIM_ANY_SIZE.high, DIM_ANY_SIZE.high}, &count);
    if (count != 2 * axes.count)
        ir_fail(b, TVMB_INVALID_MODEL, "there are %d pads for %d axes", count, (int)axes.count);

    pad_attributes amounts = {{rank}, {rank}};
    for (int axis = 0; axis < rank; axis++) {
        amounts.low.at[axis] = onnx_value_for_axis(b, &axes, pads, axis, 0);
        amounts.high.at[axis] = onnx_value_for_axis(b, &axes, pads + axes.count, axis, 0);
    }
    return amounts;
}

static void lower_pad(ir_builder *b, onnx_call *call)
{
    static const char *const modes[] = {
        [PAD_CONSTANT] = "constant",
        [PAD_EDGE] = "edge",
        [PAD_REFLECT] = "reflect",
        [PAD_WRAP] = "wrap",
        NULL,
    };
    ir_value *x = onnx_input(call, 0);
    ir_value *value = onnx_optional_input(call, 2);
    if (call->opset < 11)
        value = ir_number(b, x->dtype, onnx_float(call, "value", 0));
    else if (value)
        value = ir_static_count(value) == 0 ? NULL : onnx_as_scalar(b, value);
    pad_attributes amounts = read_pads(b, call, x->rank);
    onnx_set_output(call, 0, ir_pad(b, x, &amounts, onnx_choice(call, "mode", modes), value));
}

static void lower_center_crop_pad(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    dim_list axes = onnx_read_axes(b, onnx_ints_as_tensor(call, "axes"), x->rank, x->rank);
    dim_list sizes = read_per_axis(b, onnx_input(call, 1), axes.count, "sizes");
    pad_attributes amounts = {{x->rank}, {x->rank}};
    for (int i = 0; i < axes.count; i++) {
        /* Whether elements are added or removed, the odd one is at the high end. */
        dim change = dim_subtract(b->dims, sizes.at[i], x->shape[axes.at[i]]);
        dim rounded = dim_add(b->dims, change, dim_less(b->dims, change, 0));
        dim low = dim_floor_divide(b->dims, rounded, 2);
        amounts.low.at[axes.at[i]] = low;
        amounts.high.at[axes.at[i]] = dim_subtract(b->dims, change, low);
    }
    onnx_set_output(call, 0, ir_pad(b, x, &amounts, PAD_CONSTANT, NULL));
}

const onnx_operator onnx_slice_operators[] = {
    {"CenterCropPad", 18, lower_center_crop_pad},
    {"Pad", 2, lower_pad},
    {"Slice", 1, lower_slice},
    {"Split", 2, lower_split},
    {0},
};
