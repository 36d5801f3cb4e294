/* The shape operations of compose.h: rearranging axes, filling and padding. */
#include "compiler/ir/compose.h"

int_list ir_axes_up_to(int count)
{
    return ir_axes_between(0, count);
}

int_list ir_axes_between(int first, int end)
{
    int_list axes = {0};
    for (int axis = first; axis < end; axis++)
        axes.at[axes.count++] = axis;
    return axes;
}

int_list ir_inverse_order(const int_list *order)
{
    int_list inverse = {order->count};
    for (int axis = 0; axis < order->count; axis++)
        inverse.at[order->at[axis]] = axis;
    return inverse;
}

bool ir_list_contains(const int_list *list, int64_t item)
{
    for (int i = 0; i < list->count; i++) {
        if (list->at[i] == item)
            return true;
    }
    return false;
}

void ir_require_axes(ir_builder *b, int_list axes, int rank)
{
    unsigned seen = 0;
    for (int i = 0; i < axes.count; i++) {
        long long axis = axes.at[i];
        if (axis < 0 || axis >= rank)
            ir_fail(b, TVMB_INVALID_MODEL, "axis %lld is out of range for rank %d", axis, rank);
        if (seen & 1U << axis)
            ir_fail(b, TVMB_INVALID_MODEL, "axis %lld is given twice", axis);
        seen |= 1U << axis;
    }
}

void ir_push_sizes(ir_builder *b, dim_list *shape, const ir_value *x, int first, int end)
{
    for (int axis = first; axis < end; axis++)
        ir_list_push(b, shape, x->shape[axis]);
}

dim ir_element_count(ir_builder *b, const ir_value *x)
{
    return dim_product(b->dims, x->shape, x->rank);
}

dim_list ir_broadcast_shapes(ir_builder *b, dim_list left, dim_list right)
{
    dim_list shape = left.count >= right.count ? left : right;
    for (int back = 1; back <= left.count && back <= right.count; back++) {
        dim one = left.at[left.count - back];
        dim other = right.at[right.count - back];
        ir_require(b, RELATION_BROADCASTS, one, other, "the shapes do not broadcast");
        shape.at[shape.count - back] = dim_apply(b->dims, DIM_BROADCAST, one, other);
    }
    return shape;
}

ir_value *ir_unsqueeze(ir_builder *b, ir_value *x, int_list axes)
{
    int rank = x->rank + (int)axes.count;
    ir_require_axes(b, axes, rank);
    dim_list shape = {0};
    for (int axis = 0, next = 0; axis < rank; axis++)
        ir_list_push(b, &shape, ir_list_contains(&axes, axis) ? 1 : x->shape[next++]);
    return ir_reshape(b, x, shape);
}

ir_value *ir_raise_rank(ir_builder *b, ir_value *x, int rank)
{
    return x->rank < rank ? ir_unsqueeze(b, x, ir_axes_up_to(rank - x->rank)) : x;
}

ir_value *ir_squeeze(ir_builder *b, ir_value *x, int_list axes)
{
    ir_require_axes(b, axes, x->rank);
    dim_list shape = {0};
    for (int axis = 0; axis < x->rank; axis++) {
        if (ir_list_contains(&axes, axis))
            ir_require(b, RELATION_EQUAL, x->shape[axis], 1, "axis %d must have size 1", axis);
        else
            ir_list_push(b, &shape, x->shape[axis]);
    }
    return ir_reshape(b, x, shape);
}

ir_value *ir_flatten(ir_builder *b, ir_value *x, int first, int end)
{
    if (first < 0 || first > end || end > x->rank)
        ir_fail(b, TVMB_INVALID_MODEL, "cannot merge axes %d to %d at rank %d", first, end - 1,
                x->rank);
    dim_list shape = {0};
    ir_push_sizes(b, &shape, x, 0, first);
    ir_list_push(b, &shape, dim_product(b->dims, x->shape + first, end - first));
    ir_push_sizes(b, &shape, x, end, x->rank);
    return ir_reshape(b, x, shape);
}

ir_value *ir_unflatten(ir_builder *b, ir_value *x, int axis, dim_list sizes)
{
    ir_require_axes(b, LIST(axis), x->rank);
    dim_list shape = {0};
    ir_push_sizes(b, &shape, x, 0, axis);
    for (int i = 0; i < sizes.count; i++)
        ir_list_push(b, &shape, sizes.at[i]);
    ir_push_sizes(b, &shape, x, axis + 1, x->rank);
    return ir_reshape(b, x, shape);
}

ir_value *ir_move_axis(ir_builder *b, ir_value *x, int from, int to)
{
    ir_require_axes(b, LIST(from), x->rank);
    ir_require_axes(b, LIST(to), x->rank);
    if (from == to)
        return x;
    int_list order = {x->rank};
    for (int axis = 0, next = 0; axis < x->rank; axis++) {
        if (next == from)
            next++;
        order.at[axis] = axis == to ? from : next++;
    }
    return ir_transpose(b, x, order);
}

ir_value *ir_stack(ir_builder *b, ir_value *const *parts, int count, int axis)
{
    ir_value **slices = ARENA_NEW(b->memory, ir_value *, count);
    for (int i = 0; i < count; i++)
        slices[i] = ir_unsqueeze(b, parts[i], LIST(axis));
    return ir_concat(b, slices, count, axis);
}

ir_value *ir_reverse(ir_builder *b, ir_value *x, int axis)
{
    ir_require_axes(b, LIST(axis), x->rank);
    dim size = x->shape[axis];
    return ir_slice(b, x, axis, dim_subtract(b->dims, size, 1), size, -1);
}

ir_value *ir_index(ir_builder *b, ir_value *x, int axis, dim position)
{
    ir_require_axes(b, LIST(axis), x->rank);
    return ir_squeeze(b, ir_slice(b, x, axis, position, 1, 1), LIST(axis));
}

ir_value *ir_broadcast_to(ir_builder *b, ir_value *x, dim_list shape)
{
    return ir_broadcast(b, ir_raise_rank(b, x, (int)shape.count), shape);
}

ir_value *ir_full(ir_builder *b, tvmb_dtype dtype, dim_list shape, double number)
{
    return ir_broadcast_to(b, ir_number(b, dtype, number), shape);
}

ir_value *ir_vector_along(ir_builder *b, ir_value *vector, int axis, int rank)
{
    ir_require_axes(b, LIST(axis), rank);
    dim_list shape = {0};
    for (int i = 0; i < rank; i++)
        ir_list_push(b, &shape, i == axis ? ir_element_count(b, vector) : 1);
    return ir_reshape(b, vector, shape);
}

ir_value *ir_iota_along(ir_builder *b, tvmb_dtype dtype, dim count, int axis, int rank)
{
    return ir_vector_along(b, ir_iota(b, dtype, count), axis, rank);
}

/* ---- Padding ---- */

/* Removes what the negative amounts ask for. */
static ir_value *crop(ir_builder *b, ir_value *x, const pad_attributes *amounts)
{
    for (int axis = 0; axis < x->rank; axis++) {
        dim low = dim_min(b->dims, amounts->low.at[axis], 0);
        dim high = dim_min(b->dims, amounts->high.at[axis], 0);
        if (low == 0 && high == 0)
            continue;
        dim size = dim_add(b->dims, x->shape[axis], dim_add(b->dims, low, high));
        ir_require(b, RELATION_AT_MOST, 0, size, "more is cropped than axis %d holds", axis);
        x = ir_slice(b, x, axis, dim_subtract(b->dims, 0, low), size, 1);
    }
    return x;
}

ir_value *ir_fold_positions(ir_builder *b, ir_value *positions, dim size, pad_mode mode)
{
    tvmb_dtype dtype = positions->dtype;
    if (mode == PAD_WRAP)
        return ir_binary_dim(b, FN_MODULO, positions, size);
    dim last = dim_subtract(b->dims, size, 1);
    if (mode == PAD_EDGE) {
        positions = ir_binary_number(b, FN_MAXIMUM, positions, 0);
        return ir_binary_dim(b, FN_MINIMUM, positions, last);
    }
    ir_value *period = ir_from_dim(b, dtype, dim_max(b->dims, dim_multiply(b->dims, 2, last), 1));
    ir_value *phase = ir_binary(b, FN_MODULO, positions, period);
    return ir_binary(b, FN_MINIMUM, phase, ir_subtract(b, period, phase));
}

/* The `count` elements from position `start`, which lie outside the axis. */
static ir_value *border(ir_builder *b, ir_value *x, int axis, dim start, dim count, pad_mode mode)
{
    ir_value *positions = ir_binary_dim(b, FN_ADD, ir_iota(b, TVMB_I64, count), start);
    return ir_take(b, x, ir_fold_positions(b, positions, x->shape[axis], mode), axis, BOUNDS_FAIL);
}

/* Only the borders are gathered, since the middle is quicker to copy. */
static ir_value *extend(ir_builder *b, ir_value *x, int axis, dim low, dim high, pad_mode mode)
{
    ir_value *parts[3];
    int count = 0;
    if (low != 0)
        parts[count++] = border(b, x, axis, dim_subtract(b->dims, 0, low), low, mode);
    parts[count++] = x;
    if (high != 0)
        parts[count++] = border(b, x, axis, x->shape[axis], high, mode);
    return count > 1 ? ir_concat(b, parts, count, axis) : x;
}

ir_value *ir_pad(ir_builder *b, ir_value *x, const pad_attributes *amounts, pad_mode mode,
                 ir_value *value)
{
    if (amounts->low.count != x->rank || amounts->high.count != x->rank)
        ir_fail(b, TVMB_INVALID_MODEL, "padding needs two amounts for each of %d axes", x->rank);
    pad_attributes added = *amounts;
    bool adds = false;
    for (int axis = 0; axis < x->rank; axis++) {
        added.low.at[axis] = dim_max(b->dims, added.low.at[axis], 0);
        added.high.at[axis] = dim_max(b->dims, added.high.at[axis], 0);
        adds |= added.low.at[axis] != 0 || added.high.at[axis] != 0;
    }

    /* Cropping one end may reach into the constant padding of the other, so it comes second. */
    if (mode == PAD_CONSTANT) {
        if (adds)
            x = ir_emit(b, OP_PAD, &added, VALUES(x, value ? value : ir_number(b, x->dtype, 0)));
        return crop(b, x, amounts);
    }
    x = crop(b, x, amounts);
    for (int axis = 0; axis < x->rank; axis++)
        x = extend(b, x, axis, added.low.at[axis], added.high.at[axis], mode);
    return x;
}

ir_value *ir_pad_axis(ir_builder *b, ir_value *x, int axis, dim low, dim high, double number)
{
    ir_require_axes(b, LIST(axis), x->rank);
    pad_attributes amounts = {.low.count = x->rank, .high.count = x->rank};
    amounts.low.at[axis] = low;
    amounts.high.at[axis] = high;
    return ir_pad(b, x, &amounts, PAD_CONSTANT, ir_number(b, x->dtype, number));
}

ir_value *ir_dilate(ir_builder *b, ir_value *x, int axis, dim dilation, ir_value *value)
{
    ir_require_axes(b, LIST(axis), x->rank);
    if (dilation == 1)
        return x;
    dim gap = dim_subtract(b->dims, dilation, 1);
    pad_attributes amounts = {.low.count = x->rank + 1, .high.count = x->rank + 1};
    x = ir_unsqueeze(b, x, LIST(axis + 1));
    amounts.high.at[axis + 1] = gap;
    x = ir_flatten(b, ir_emit(b, OP_PAD, &amounts, VALUES(x, value)), axis, axis + 2);
    return ir_slice(b, x, axis, 0, dim_max(b->dims, dim_subtract(b->dims, x->shape[axis], gap), 0),
                    1);
}
