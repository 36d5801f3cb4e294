/* Constants, and the ops that give elements another shape. Each dynamic_ op shares the lowering of
 * its static twin, and has a variant of true: its last operand is the shape of its result. */
#include "compiler/frontends/stablehlo/ops/shape.h"

#include "compiler/frontends/stablehlo/frame.h"

dim_list hlo_fixed_shape(ir_builder *b, const hlo_type *type)
{
    dim_list shape = {0};
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->shape[axis] == HLO_DYNAMIC)
            ir_fail(b, TVMB_INVALID_MODEL, "its result needs a fixed shape, not %s",
                    hlo_type_string(b->memory, type));
        ir_list_push(b, &shape, type->shape[axis]);
    }
    return shape;
}

/* Also requires the static op's number of operands, or one more. */
static dim_list result_shape(ir_builder *b, const hlo_call *call, int operand_count)
{
    hlo_require_operands(call, operand_count + call->variant);
    const hlo_type *type = hlo_result_type(call, 0);
    if (!call->variant)
        return hlo_fixed_shape(b, type);
    dim_list shape = hlo_dim_list(call, operand_count, DIM_ANY_SIZE, type->rank);
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->shape[axis] == HLO_DYNAMIC)
            continue;
        ir_require(b, RELATION_EQUAL, shape.at[axis], type->shape[axis],
                   "axis %d is not given the size that its type has", axis);
        shape.at[axis] = type->shape[axis];
    }
    return shape;
}

/* ---- Making elements ---- */

static ir_value *constant_of(ir_builder *b, const hlo_call *call)
{
    const hlo_attribute *value = hlo_find(call->operation, "value");
    if (value && value->kind == HLO_INTEGER)
        return ir_integer(b, hlo_result_dtype(call, 0), value->integer);
    if (value && value->kind == HLO_FLOAT)
        return ir_number(b, hlo_result_dtype(call, 0), value->number);
    return hlo_tensor_attribute(call, "value");
}

ir_value *hlo_tensor_attribute(const hlo_call *call, const char *name)
{
    ir_builder *b = call->b;
    const hlo_attribute *value = hlo_find(call->operation, name);
    if (!value || value->kind != HLO_TENSOR)
        ir_fail(b, TVMB_INVALID_MODEL, "it needs a %s, written as dense<...>", name);
    const hlo_tensor *tensor = value->tensor;
    if (!tensor->data)
        ir_fail(b, TVMB_INVALID_MODEL,
                "the text leaves out its elements; print it with large constants in full");
    dim_list shape = hlo_fixed_shape(b, tensor->type);
    if (!tensor->is_splat)
        return ir_constant(b, tensor->type->dtype, shape, tensor->data);
    return ir_broadcast_to(b, ir_constant(b, tensor->type->dtype, (dim_list){0}, tensor->data),
                           shape);
}

static void lower_constant(ir_builder *b, hlo_call *call)
{
    hlo_require_operands(call, 0);
    hlo_set_result(call, 0, constant_of(b, call));
}

static void lower_constant_like(ir_builder *b, hlo_call *call)
{
    hlo_set_result(call, 0,
                   ir_broadcast_to(b, constant_of(b, call), ir_shape_of(hlo_operand(call, 0))));
}

static void lower_iota(ir_builder *b, hlo_call *call)
{
    dim_list shape = result_shape(b, call, 0);
    int axis = hlo_axis(call, "iota_dimension", (int)shape.count);
    ir_value *line =
        ir_iota_along(b, hlo_result_dtype(call, 0), shape.at[axis], axis, (int)shape.count);
    hlo_set_result(call, 0, ir_broadcast(b, line, shape));
}

/* ---- Views ---- */

ir_value *hlo_place_axes(ir_builder *b, ir_value *x, int_list axes, int rank)
{
    if (axes.count != x->rank)
        ir_fail(b, TVMB_INVALID_MODEL, "broadcast_dimensions must place each axis of %s",
                ir_type_string(b->module, x));
    ir_require_axes(b, axes, rank);
    int_list order = {0};
    dim_list shape = {0};
    for (int target = 0; target < rank; target++) {
        ir_list_push(b, &shape, 1);
        for (int axis = 0; axis < x->rank; axis++) {
            if (axes.at[axis] == target) {
                ir_list_push(b, &order, axis);
                shape.at[target] = x->shape[axis];
            }
        }
    }
    return ir_reshape(b, ir_transpose(b, x, order), shape);
}

static void lower_broadcast_in_dim(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_operand(call, 0);
    if (!call->frame->is_mapping) {
        dim_list shape = result_shape(b, call, 1);
        int_list axes = hlo_int_list(call, "broadcast_dimensions");
        x = ir_broadcast(b, hlo_place_axes(b, x, axes, (int)shape.count), shape);
    }
    hlo_set_result(call, 0, x);
}

static void lower_broadcast(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_operand(call, 0);
    dim_list shape = hlo_int_list(call, "broadcast_sizes");
    ir_push_sizes(b, &shape, x, 0, x->rank);
    hlo_set_result(call, 0, ir_broadcast_to(b, x, shape));
}

static void lower_reshape(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_operand(call, 0);
    hlo_set_result(call, 0,
                   call->frame->is_mapping ? x : ir_reshape(b, x, result_shape(b, call, 1)));
}

static void lower_transpose(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_operand(call, 0);
    hlo_set_result(call, 0, ir_transpose(b, x, hlo_axes(call, "permutation", x->rank)));
}

static void lower_reverse(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_operand(call, 0);
    int_list axes = hlo_axes(call, "dimensions", x->rank);
    for (int i = 0; i < axes.count; i++)
        x = ir_reverse(b, x, (int)axes.at[i]);
    hlo_set_result(call, 0, x);
}

static void lower_concatenate(ir_builder *b, hlo_call *call)
{
    int axis = hlo_axis(call, "dimension", hlo_operand(call, 0)->rank);
    hlo_set_result(call, 0, ir_concat(b, call->operands, call->operand_count, axis));
}

const hlo_operator hlo_shape_operators[] = {
    {"stablehlo.broadcast", lower_broadcast},
    {"stablehlo.broadcast_in_dim", lower_broadcast_in_dim, false, HLO_ELEMENTWISE},
    {"stablehlo.concatenate", lower_concatenate},
    {"stablehlo.constant", lower_constant, 0, HLO_ELEMENTWISE},
    {"stablehlo.dynamic_broadcast_in_dim", lower_broadcast_in_dim, true},
    {"stablehlo.dynamic_iota", lower_iota, true},
    {"stablehlo.dynamic_reshape", lower_reshape, true},
    {"stablehlo.iota", lower_iota, false},
    {"stablehlo.reshape", lower_reshape, false, HLO_ELEMENTWISE},
    {"stablehlo.reverse", lower_reverse},
    {"stablehlo.transpose", lower_transpose},
    {"chlo.constant", lower_constant, 0, HLO_ELEMENTWISE},
    {"chlo.constant_like", lower_constant_like, 0, HLO_ELEMENTWISE},
    {"arith.constant", lower_constant, 0, HLO_ELEMENTWISE},
    {"shape.const_size", lower_constant},
    {0},
};
