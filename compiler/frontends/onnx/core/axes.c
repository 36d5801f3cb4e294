/* Axes that may be known only at run time. */
#include "compiler/frontends/onnx/core/axes.h"

static dim normalize(ir_builder *b, dim axis, int rank)
{
    int64_t number = 0;
    if (dim_to_number(b->dims, axis, &number))
        return onnx_axis(b, number, rank);
    ir_require(b, RELATION_AT_MOST, -rank, axis, "an axis is out of range for rank %d", rank);
    ir_require(b, RELATION_AT_MOST, axis, rank - 1, "an axis is out of range for rank %d", rank);
    return dim_modulo(b->dims, axis, rank);
}

static dim_list read_axes(ir_builder *b, ir_value *tensor, int rank, bool merge_repeats)
{
    dim_list given = onnx_dim_list(b, tensor, DIM_ANY_INTEGER);
    dim_list axes = {0};
    for (int i = 0; i < given.count; i++) {
        dim axis = normalize(b, given.at[i], rank);
        if (merge_repeats && ir_list_contains(&axes, axis))
            continue;
        for (int earlier = 0; earlier < axes.count; earlier++)
            ir_require(b, RELATION_EQUAL, dim_equal(b->dims, axes.at[earlier], axis), 0,
                       "an axis is given twice");
        ir_list_push(b, &axes, axis);
    }
    if (axes.count > rank)
        ir_fail(b, TVMB_INVALID_MODEL, "%d axes are too many for rank %d", (int)axes.count, rank);
    return axes;
}

dim_list onnx_read_axes(ir_builder *b, ir_value *axes, int rank, int count_if_absent)
{
    if (axes)
        return read_axes(b, axes, rank, false);
    if (count_if_absent > rank)
        ir_fail(b, TVMB_INVALID_MODEL, "%d axes are too many for rank %d", count_if_absent, rank);
    return ir_axes_up_to(count_if_absent);
}

dim_list onnx_read_axis_set(ir_builder *b, ir_value *axes, int rank)
{
    return axes ? read_axes(b, axes, rank, true) : (dim_list){0};
}

bool onnx_axes_are_fixed(const dim_list *axes)
{
    for (int i = 0; i < axes->count; i++) {
        if (!dim_is_constant(axes->at[i]))
            return false;
    }
    return true;
}

dim onnx_names_axis(ir_builder *b, const dim_list *axes, int axis)
{
    dim named = 0;
    for (int i = 0; i < axes->count; i++)
        named = dim_max(b->dims, named, dim_equal(b->dims, axes->at[i], axis));
    return named;
}

dim onnx_value_for_axis(ir_builder *b, const dim_list *axes, const dim *values, int axis,
                        dim fallback)
{
    dim value = fallback;
    for (int i = 0; i < axes->count; i++)
        value = dim_select(b->dims, dim_equal(b->dims, axes->at[i], axis), values[i], value);
    return value;
}

dim_list onnx_shape_without(ir_builder *b, const ir_value *x, const dim_list *axes)
{
    dim_list shape = {x->rank - axes->count};
    dim kept = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        /* A place is written until an axis that is kept moves on from it. */
        for (int place = 0; place < shape.count; place++)
            shape.at[place] = dim_select(b->dims, dim_equal(b->dims, kept, place), x->shape[axis],
                                         shape.at[place]);
        kept = dim_add(b->dims, kept, dim_subtract(b->dims, 1, onnx_names_axis(b, axes, axis)));
    }
    return shape;
}

ir_value *onnx_fold_around(ir_builder *b, ir_value *x, dim axis)
{
    dim_list shape = LIST(1, 1, 1);
    for (int i = 0; i < x->rank; i++) {
        const dim is_in_part[] = {dim_less(b->dims, i, axis), dim_equal(b->dims, i, axis),
                                  dim_less(b->dims, axis, i)};
        for (int part = 0; part < 3; part++)
            shape.at[part] = dim_multiply(b->dims, shape.at[part],
                                          dim_select(b->dims, is_in_part[part], x->shape[i], 1));
    }
    return ir_reshape(b, x, shape);
}
