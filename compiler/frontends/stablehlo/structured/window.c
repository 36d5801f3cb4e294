/* The sizes of sliding windows, and a loop over their taps. */
#include "compiler/frontends/stablehlo/structured/window.h"

#include "compiler/ir/counted_loop.h"

static pad_attributes split_padding(ir_builder *b, const dim *amounts, int count, int rank)
{
    if (count != 2 * rank)
        ir_fail(b, TVMB_INVALID_MODEL, "the padding has %d amounts, but %d axes need %d", count,
                rank, 2 * rank);
    pad_attributes padding = {.low.count = rank, .high.count = rank};
    for (int axis = 0; axis < rank; axis++) {
        padding.low.at[axis] = amounts[2 * axis];
        padding.high.at[axis] = amounts[2 * axis + 1];
    }
    return padding;
}

pad_attributes hlo_read_padding(const hlo_call *call, int rank)
{
    int count;
    const int64_t *amounts = hlo_ints(call, "padding", &count);
    return count ? split_padding(call->b, amounts, count, rank)
                 : (pad_attributes){.low.count = rank, .high.count = rank};
}

pad_attributes hlo_read_dynamic_padding(const hlo_call *call, int operand, int rank)
{
    int count;
    const dim *amounts = hlo_dims(call, operand, (dim_range){-OP_MAX_SIZE, OP_MAX_SIZE}, &count);
    return split_padding(call->b, amounts, count, rank);
}

static void check_steps(ir_builder *b, const dim_list *steps, const char *name)
{
    for (int axis = 0; axis < steps->count; axis++) {
        ir_require(b, RELATION_AT_MOST, 1, steps->at[axis], "%s is not positive", name);
        ir_require(b, RELATION_AT_MOST, steps->at[axis], INT32_MAX, "%s is too large", name);
    }
}

void hlo_check_window(ir_builder *b, const hlo_window *window)
{
    check_steps(b, &window->strides, "a window's stride");
    check_steps(b, &window->dilations, "a window's dilation");
    check_steps(b, &window->input_dilations, "the input's dilation");
}

hlo_window hlo_read_window(const hlo_call *call, int rank)
{
    hlo_window window = {
        .size = hlo_int_list_of(call, "window_dimensions", rank, 0),
        .strides = hlo_int_list_of(call, "window_strides", rank, 1),
        .dilations = hlo_int_list_of(call, "window_dilations", rank, 1),
        .input_dilations = hlo_int_list_of(call, "base_dilations", rank, 1),
        .padding = hlo_read_padding(call, rank),
    };
    for (int axis = 0; axis < rank; axis++)
        ir_require(call->b, RELATION_AT_MOST, 1, window.size.at[axis], "the window is empty");
    hlo_check_window(call->b, &window);
    return window;
}

/* The span of `size` elements that lie `dilation` apart. */
static dim dilated_size(ir_builder *b, dim size, dim dilation)
{
    dim last = dim_multiply(b->dims, dim_subtract(b->dims, size, 1), dilation);
    return dim_max(b->dims, dim_add(b->dims, last, 1), 0);
}

dim hlo_padded_size(ir_builder *b, const hlo_window *window, int axis, dim size)
{
    dim added = dim_add(b->dims, window->padding.low.at[axis], window->padding.high.at[axis]);
    return dim_add(b->dims, dilated_size(b, size, window->input_dilations.at[axis]), added);
}

dim_list hlo_window_places(ir_builder *b, const hlo_window *window, dim_list sizes)
{
    dim_list places = {sizes.count};
    for (int axis = 0; axis < sizes.count; axis++) {
        dim span = dilated_size(b, window->size.at[axis], window->dilations.at[axis]);
        dim padded = hlo_padded_size(b, window, axis, sizes.at[axis]);
        dim room = dim_subtract(b->dims, padded, span);
        dim moves = dim_floor_divide(b->dims, room, window->strides.at[axis]);
        places.at[axis] = padded == 0 ? 0 : dim_max(b->dims, dim_add(b->dims, moves, 1), 0);
    }
    return places;
}

ir_value *hlo_window_input(ir_builder *b, const hlo_window *window, ir_value *x, ir_value *fill)
{
    for (int axis = 0; axis < x->rank; axis++)
        x = ir_dilate(b, x, axis, window->input_dilations.at[axis], fill);
    return ir_pad(b, x, &window->padding, PAD_CONSTANT, fill);
}

typedef struct tap_loop {
    const hlo_window_fold *job;
    ir_values padded;
    dim_list places;
} tap_loop;

static void fold_tap(ir_builder *b, dim tap, ir_trip *trip, void *state)
{
    const tap_loop *loop = state;
    const hlo_window *window = loop->job->window;
    slice_attributes slice = {{loop->places.count}, loop->places, window->strides};
    for (int axis = (int)loop->places.count - 1; axis >= 0; axis--) {
        dim along = dim_modulo(b->dims, tap, window->size.at[axis]);
        slice.starts.at[axis] = dim_multiply(b->dims, along, window->dilations.at[axis]);
        tap = dim_floor_divide(b->dims, tap, window->size.at[axis]);
    }
    ir_values taps = ir_values_copy(b, loop->padded);
    for (size_t i = 0; i < taps.count; i++)
        taps.at[i] = ir_emit(b, IR_SLICE, &slice, VALUES(taps.at[i]));
    trip->next = loop->job->fold(b, trip->carried, taps, loop->job->state);
}

ir_values hlo_fold_windows(ir_builder *b, const hlo_window_fold *job)
{
    const hlo_window *window = job->window;
    tap_loop loop = {job, .places = hlo_window_places(b, window, ir_shape_of(job->inputs.at[0]))};
    ir_values totals = ir_values_copy(b, job->fills);
    for (size_t i = 0; i < totals.count; i++)
        totals.at[i] = ir_broadcast_to(b, totals.at[i], loop.places);
    dim any = dim_min(b->dims, ir_element_count(b, totals.at[0]), 1);
    if (any == 0)
        return totals;

    for (size_t i = 0; i < totals.count; i++) {
        ir_value *padded = hlo_window_input(b, window, job->inputs.at[i], job->fills.at[i]);
        ARRAY_PUSH(b->memory, loop.padded, padded);
    }
    dim tap_count = dim_product(b->dims, window->size.at, (int)window->size.count);
    return ir_for(b, dim_multiply(b->dims, any, tap_count), totals, fold_tap, &loop);
}
