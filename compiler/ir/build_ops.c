/* The builder's shorthands for constants and the commonest ops. */
#include "compiler/ir/node.h"

#include <string.h>

ir_value *ir_constant_of_type(ir_builder *b, const tensor_type *type, const void *data)
{
    ir_check_type(b, type);
    ir_value *constant =
        ir_set_output(b, ir_add_node(b, IR_CONSTANT, NULL, NULL, 0, 1), 0, type, false);
    int64_t count = ir_static_count(constant);
    if (count < 0)
        ir_fail(b, TVMB_INVALID_MODEL, "a constant must have a fixed shape");

    size_t size = tvmb_dtype_size(type->dtype);
    bool usable = count > 0 && (uintptr_t)data % size == 0;
    constant->data = usable ? data : arena_copy(b->memory, data, (size_t)count * size);
    return constant;
}

ir_value *ir_constant(ir_builder *b, tvmb_dtype dtype, dim_list shape, const void *data)
{
    tensor_type type = {dtype, (int)shape.count};
    memcpy(type.shape, shape.at, sizeof type.shape);
    return ir_constant_of_type(b, &type, data);
}

static ir_value *scalar_constant(ir_builder *b, tvmb_dtype dtype, scalar element)
{
    void *data = ARENA_NEW(b->memory, scalar, 1);
    scalar_store(dtype, data, 0, element);
    return ir_constant_of_type(b, &(tensor_type){dtype}, data);
}

ir_value *ir_number(ir_builder *b, tvmb_dtype dtype, double number)
{
    return scalar_constant(b, dtype, scalar_cast((scalar){.f = number}, TVMB_F64, dtype));
}

ir_value *ir_integer(ir_builder *b, tvmb_dtype dtype, int64_t number)
{
    return scalar_constant(b, dtype, scalar_cast((scalar){.i = number}, TVMB_I64, dtype));
}

ir_value *ir_reshape(ir_builder *b, ir_value *x, dim_list shape)
{
    return ir_emit(b, IR_RESHAPE, &(shape_attributes){shape}, &x, 1);
}

ir_value *ir_broadcast(ir_builder *b, ir_value *x, dim_list shape)
{
    return ir_emit(b, IR_BROADCAST, &(shape_attributes){shape}, &x, 1);
}

ir_value *ir_transpose(ir_builder *b, ir_value *x, int_list order)
{
    return ir_emit(b, IR_TRANSPOSE, &(transpose_attributes){order}, &x, 1);
}

static void require_axis(ir_builder *b, const ir_value *x, int64_t axis)
{
    if (axis < 0 || axis >= x->rank)
        ir_fail(b, TVMB_INVALID_MODEL, "%s has no axis %lld", ir_type_string(b->module, x),
                (long long)axis);
}

ir_value *ir_slice(ir_builder *b, ir_value *x, int axis, dim start, dim size, dim step)
{
    require_axis(b, x, axis);
    slice_attributes slice = {.starts = {x->rank}, .sizes = ir_shape_of(x), .steps = {x->rank}};
    for (int i = 0; i < x->rank; i++)
        slice.steps.at[i] = 1;
    slice.starts.at[axis] = start;
    slice.sizes.at[axis] = size;
    slice.steps.at[axis] = step;
    return ir_emit(b, IR_SLICE, &slice, &x, 1);
}

static ir_value *elementwise(ir_builder *b, function_id function, tvmb_dtype dtype,
                             ir_value *const *inputs, int count)
{
    if (function_table[function].arity != count)
        ir_fail(b, TVMB_INVALID_MODEL, "%s cannot take %d operands", function_table[function].name,
                count);
    program_step steps[4] = {0};
    steps[count] = (program_step){function, dtype};
    for (int i = 0; i < count; i++) {
        steps[i] = (program_step){FN_INPUT, inputs[i]->dtype, .value = {.i = i}};
        steps[count].operands[i] = (uint8_t)i;
    }
    return ir_emit(b, OP_MAP, &(map_attributes){{steps, count + 1}}, inputs, count);
}

ir_value *ir_unary(ir_builder *b, function_id function, ir_value *x)
{
    return elementwise(b, function, x->dtype, &x, 1);
}

ir_value *ir_binary(ir_builder *b, function_id function, ir_value *left, ir_value *right)
{
    tvmb_dtype dtype = function_compares(function) ? TVMB_BOOL : left->dtype;
    return elementwise(b, function, dtype, VALUES(left, right));
}

ir_value *ir_select(ir_builder *b, ir_value *condition, ir_value *if_true, ir_value *if_false)
{
    return elementwise(b, FN_SELECT, if_true->dtype, VALUES(condition, if_true, if_false));
}

ir_value *ir_cast(ir_builder *b, ir_value *x, tvmb_dtype dtype)
{
    return x->dtype == dtype ? x : elementwise(b, FN_CAST, dtype, &x, 1);
}

ir_value *ir_bitcast(ir_builder *b, ir_value *x, tvmb_dtype dtype)
{
    return x->dtype == dtype ? x : elementwise(b, FN_BITCAST, dtype, &x, 1);
}

ir_value *ir_iota(ir_builder *b, tvmb_dtype dtype, dim count)
{
    return ir_emit(b, OP_IOTA, &(iota_attributes){dtype, count}, NULL, 0);
}

ir_value *ir_concat(ir_builder *b, ir_value *const *parts, int count, int axis)
{
    if (count == 1) {
        require_axis(b, parts[0], axis);
        return parts[0];
    }
    if (count <= OP_MAX_INPUTS)
        return ir_emit(b, OP_CONCAT, &(concat_attributes){axis}, parts, count);

    int group_count = (count + OP_MAX_INPUTS - 1) / OP_MAX_INPUTS;
    ir_value **groups = ARENA_NEW(b->memory, ir_value *, group_count);
    for (int i = 0; i < group_count; i++) {
        int left = count - i * OP_MAX_INPUTS;
        groups[i] = ir_concat(b, parts + i * OP_MAX_INPUTS,
                              left < OP_MAX_INPUTS ? left : OP_MAX_INPUTS, axis);
    }
    return ir_concat(b, groups, group_count, axis);
}

ir_value *ir_reduce(ir_builder *b, reduce_kind kind, ir_value *x, int_list axes)
{
    unsigned chosen = 0;
    for (int i = 0; i < axes.count; i++) {
        require_axis(b, x, axes.at[i]);
        chosen |= 1U << axes.at[i];
    }
    reduce_attributes reduce = {kind};
    for (int axis = 0; axis < x->rank; axis++) {
        if (chosen >> axis & 1)
            reduce.axes.at[reduce.axes.count++] = axis;
    }
    return chosen ? ir_emit(b, OP_REDUCE, &reduce, &x, 1) : x;
}
