/* Taking part of a tensor, replacing part of it, and padding it. */
#include "compiler/frontends/stablehlo/lowering.h"

#define ANY_AMOUNT ((dim_range){-OP_MAX_SIZE, OP_MAX_SIZE})

/* ---- Slices ---- */

static ir_value *slice_between(ir_builder *b, ir_value *x, slice_attributes slice, dim_list limits)
{
    slice.sizes.count = x->rank;
    for (int axis = 0; axis < x->rank; axis++) {
        dim span = dim_subtract(b->dims, limits.at[axis], slice.starts.at[axis]);
        ir_require(b, RELATION_AT_MOST, 1, slice.steps.at[axis], "a stride must be positive");
        ir_require(b, RELATION_AT_MOST, 0, span, "the slice of axis %d ends before it starts",
                   axis);
        ir_require(b, RELATION_AT_MOST, limits.at[axis], x->shape[axis],
                   "the slice reaches outside axis %d", axis);
        slice.sizes.at[axis] = dim_ceil_divide(b->dims, span, slice.steps.at[axis]);
    }
    return ir_emit(b, IR_SLICE, &slice, &x, 1);
}

static void lower_slice(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_operand(call, 0);
    slice_attributes slice = {.starts = hlo_int_list_of(call, "start_indices", x->rank, 0),
                              .steps = hlo_int_list_of(call, "strides", x->rank, 1)};
    dim_list limits = hlo_int_list_of(call, "limit_indices", x->rank, 0);
    hlo_set_result(call, 0, slice_between(b, x, slice, limits));
}

/* The start at which `size` elements fit on an axis. */
static dim clamp_start(ir_builder *b, dim start, dim size, dim length)
{
    ir_require(b, RELATION_AT_MOST, size, length, "the slice is larger than its axis");
    dim last = dim_subtract(b->dims, length, size);
    return last == 0 ? 0 : dim_min(b->dims, dim_max(b->dims, start, 0), last);
}

/* The limits less the starts. Where the limits are written as starts + sizes, those sizes stay
 * known even if the starts are not. */
static dim_list spans_of(ir_builder *b, const hlo_call *sum, dim_list starts)
{
    dim_list spans = hlo_dim_list(sum, 0, DIM_ANY_INTEGER, (int)starts.count);
    dim_list second = hlo_dim_list(sum, 1, DIM_ANY_INTEGER, (int)starts.count);
    for (int axis = 0; axis < starts.count; axis++) {
        dim limit = dim_add(b->dims, spans.at[axis], second.at[axis]);
        spans.at[axis] = dim_subtract(b->dims, limit, starts.at[axis]);
    }
    return spans;
}

/* JAX writes lax.dynamic_slice of symbolic sizes with limits that are a sum. It counts on the
 * starts being clamped, as they are in the dynamic_slice that XLA makes of that. */
static void lower_real_dynamic_slice(ir_builder *b, hlo_call *call)
{
    hlo_require_operands(call, 4);
    ir_value *x = call->operands[0];
    slice_attributes slice = {.starts = hlo_dim_list(call, 1, DIM_ANY_INTEGER, x->rank)};
    slice.steps = hlo_dim_list(call, 3, DIM_ANY_SIZE, x->rank);
    hlo_call sum;
    if (!hlo_made_by(call, 2, "stablehlo.add", &sum)) {
        dim_list limits = hlo_dim_list(call, 2, DIM_ANY_SIZE, x->rank);
        hlo_set_result(call, 0, slice_between(b, x, slice, limits));
        return;
    }
    dim_list spans = spans_of(b, &sum, slice.starts);
    dim_list limits = {x->rank};
    for (int axis = 0; axis < x->rank; axis++) {
        slice.starts.at[axis] =
            clamp_start(b, slice.starts.at[axis], spans.at[axis], x->shape[axis]);
        limits.at[axis] = dim_add(b->dims, slice.starts.at[axis], spans.at[axis]);
    }
    hlo_set_result(call, 0, slice_between(b, x, slice, limits));
}

/* One scalar operand for each axis of the first, from `first` on. */
static dim_list clamped_starts(ir_builder *b, const hlo_call *call, int first, dim_list sizes)
{
    const ir_value *x = hlo_operand(call, 0);
    hlo_require_operands(call, first + x->rank);
    dim_list starts = {x->rank};
    for (int axis = 0; axis < x->rank; axis++) {
        if (sizes.at[axis] == x->shape[axis])
            continue;
        dim start = hlo_dim_list(call, first + axis, DIM_ANY_INTEGER, 1).at[0];
        starts.at[axis] = clamp_start(b, start, sizes.at[axis], x->shape[axis]);
    }
    return starts;
}

static void lower_dynamic_slice(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_operand(call, 0);
    slice_attributes slice = {.sizes = hlo_int_list_of(call, "slice_sizes", x->rank, 0)};
    slice.starts = clamped_starts(b, call, 1, slice.sizes);
    while (slice.steps.count < x->rank)
        ir_list_push(b, &slice.steps, 1);
    hlo_set_result(call, 0, ir_emit(b, IR_SLICE, &slice, &x, 1));
}

/* A scatter of one window, which can work in place. */
static void lower_dynamic_update_slice(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_operand(call, 0);
    ir_value *update = hlo_operand_of_rank(call, 1, x->rank);
    dim_list starts = clamped_starts(b, call, 2, ir_shape_of(update));
    if (ir_same_shape(x, update)) {
        hlo_set_result(call, 0, update);
        return;
    }
    scatter_attributes scatter = {{.window_axes = ir_axes_up_to(x->rank),
                                   .indexed_axes = ir_axes_up_to(x->rank),
                                   .bounds = BOUNDS_CLAMP}};
    ir_value *indices = ir_from_dims(b, TVMB_I64, starts.at, x->rank);
    hlo_set_result(call, 0, ir_emit(b, OP_SCATTER, &scatter, VALUES(x, indices, update)));
}

/* ---- Padding ---- */

/* A negative amount at an edge crops. */
static void pad(ir_builder *b, hlo_call *call, const pad_attributes *edges, dim_list interior)
{
    ir_value *x = hlo_operand(call, 0);
    ir_value *value = hlo_operand_of_rank(call, 1, 0);
    for (int axis = 0; axis < x->rank; axis++) {
        ir_require(b, RELATION_AT_MOST, 0, interior.at[axis], "interior padding is negative");
        x = ir_dilate(b, x, axis, dim_add(b->dims, interior.at[axis], 1), value);
    }
    hlo_set_result(call, 0, ir_pad(b, x, edges, PAD_CONSTANT, value));
}

static void lower_pad(ir_builder *b, hlo_call *call)
{
    int rank = hlo_operand(call, 0)->rank;
    pad_attributes edges = {hlo_int_list_of(call, "edge_padding_low", rank, 0),
                            hlo_int_list_of(call, "edge_padding_high", rank, 0)};
    pad(b, call, &edges, hlo_int_list_of(call, "interior_padding", rank, 0));
}

static void lower_dynamic_pad(ir_builder *b, hlo_call *call)
{
    int rank = hlo_operand(call, 0)->rank;
    pad_attributes edges;
    edges.low = hlo_dim_list(call, 2, ANY_AMOUNT, rank);
    edges.high = hlo_dim_list(call, 3, ANY_AMOUNT, rank);
    pad(b, call, &edges, hlo_dim_list(call, 4, DIM_ANY_SIZE, rank));
}

static void lower_set_dimension_size(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_operand(call, 0);
    int axis = hlo_axis(call, "dimension", x->rank);
    dim size = hlo_dim_list(call, 1, DIM_ANY_SIZE, 1).at[0];
    dim change = dim_subtract(b->dims, size, x->shape[axis]);
    hlo_set_result(call, 0, ir_pad_axis(b, x, axis, 0, change, 0));
}

const hlo_operator hlo_slice_operators[] = {
    {"stablehlo.dynamic_pad", lower_dynamic_pad},
    {"stablehlo.dynamic_slice", lower_dynamic_slice},
    {"stablehlo.dynamic_update_slice", lower_dynamic_update_slice},
    {"stablehlo.pad", lower_pad},
    {"stablehlo.real_dynamic_slice", lower_real_dynamic_slice},
    {"stablehlo.set_dimension_size", lower_set_dimension_size},
    {"stablehlo.slice", lower_slice},
    {0},
};
