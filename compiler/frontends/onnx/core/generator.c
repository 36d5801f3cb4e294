/* The ONNX operators that make a tensor out of attributes, sizes and positions. */
#include "compiler/frontends/onnx/lowering.h"

#include <math.h>

static ir_value *constant_value(ir_builder *b, const onnx_call *call)
{
    if (onnx_has(call, "value"))
        return onnx_tensor(call, "value");
    if (onnx_has(call, "sparse_value"))
        return onnx_tensor(call, "sparse_value");
    if (onnx_has(call, "value_int"))
        return ir_integer(b, TVMB_I64, onnx_int(call, "value_int", 0));
    if (onnx_has(call, "value_ints"))
        return onnx_ints_as_tensor(call, "value_ints");
    if (onnx_has(call, "value_float"))
        return ir_number(b, TVMB_F32, onnx_float(call, "value_float", 0));
    if (onnx_has(call, "value_floats"))
        return onnx_floats_as_tensor(call, "value_floats");
    if (onnx_has(call, "value_string") || onnx_has(call, "value_strings"))
        ir_fail(b, TVMB_UNSUPPORTED, "the element type string is not supported");
    ir_fail(b, TVMB_INVALID_MODEL, "it has no value");
}

static void lower_constant(ir_builder *b, onnx_call *call)
{
    onnx_set_output(call, 0, constant_value(b, call));
}

static void lower_constant_of_shape(ir_builder *b, onnx_call *call)
{
    dim_list shape = onnx_dim_list(b, onnx_input(call, 0), DIM_ANY_SIZE);
    ir_value *value = onnx_tensor(call, "value");
    value = value ? onnx_as_scalar(b, value) : ir_number(b, TVMB_F32, 0);
    onnx_set_output(call, 0, ir_broadcast_to(b, value, shape));
}

/* ---- Range ---- */

/* Whether a rank-0 tensor is an integer, or a float that the compiler knows to be whole. Exporters
 * cast sizes to float for `arange`, and seeing through that keeps the result's length provable. */
static bool is_whole(ir_builder *b, ir_value **x)
{
    if (!dtype_is_float((*x)->dtype))
        return true;
    scalar element;
    if (ir_is_splat(*x, &element)) {
        if (element.f != floor(element.f) || fabs(element.f) > (double)DIM_ANY_SIZE.high)
            return false;
        *x = ir_number(b, TVMB_I64, element.f);
        return true;
    }
    const ir_node *cast = ir_made_by(*x, OP_MAP);
    if (!cast || ir_function_of(cast) != FN_CAST || tvmb_dtype_size((*x)->dtype) < 4)
        return false;
    *x = cast->inputs[0];
    return dtype_is_integer((*x)->dtype) && ir_known_dims(b, *x);
}

static dim whole_range_length(ir_builder *b, ir_value *start, ir_value *limit, ir_value *delta)
{
    dim first = onnx_dim(b, start, DIM_ANY_INTEGER);
    dim span = dim_subtract(b->dims, onnx_dim(b, limit, DIM_ANY_INTEGER), first);
    dim step = onnx_dim(b, delta, DIM_ANY_INTEGER);
    ir_require(b, RELATION_EQUAL, dim_equal(b->dims, step, 0), 0, "the step is zero");
    return dim_max(b->dims, dim_ceil_divide(b->dims, span, step), 0);
}

static dim range_length(ir_builder *b, ir_value *start, ir_value *limit, ir_value *delta)
{
    ir_value *whole[] = {start, limit, delta};
    if (is_whole(b, &whole[0]) && is_whole(b, &whole[1]) && is_whole(b, &whole[2]))
        return whole_range_length(b, whole[0], whole[1], whole[2]);

    dim moves = onnx_dim(b, ir_binary_number(b, FN_NOT_EQUAL, delta, 0), (dim_range){0, 1});
    ir_require(b, RELATION_EQUAL, moves, 1, "the step is zero");
    ir_value *span = ir_cast(b, ir_subtract(b, limit, start), TVMB_F64);
    ir_value *steps = ir_unary(b, FN_CEIL, ir_divide(b, span, ir_cast(b, delta, TVMB_F64)));
    return onnx_dim(b, ir_cast(b, ir_binary_number(b, FN_MAXIMUM, steps, 0), TVMB_I64),
                    DIM_ANY_SIZE);
}

static bool is_number(const ir_value *x, int number)
{
    scalar element;
    return ir_is_splat(x, &element) &&
           (dtype_is_float(x->dtype) ? element.f == number : element.i == number);
}

static ir_value *range_operand(ir_builder *b, const onnx_call *call, int index)
{
    ir_value *x = onnx_as_scalar(b, onnx_input(call, index));
    return dtype_is_float(x->dtype) ? ir_widen(b, x) : x;
}

static void lower_range(ir_builder *b, onnx_call *call)
{
    ir_value *start = range_operand(b, call, 0);
    ir_value *limit = range_operand(b, call, 1);
    ir_value *delta = range_operand(b, call, 2);
    ir_value *y = ir_iota(b, start->dtype, range_length(b, start, limit, delta));
    if (!is_number(delta, 1))
        y = ir_multiply(b, y, delta);
    if (!is_number(start, 0))
        y = ir_add(b, y, start);
    onnx_set_output(call, 0, ir_cast(b, y, onnx_input(call, 0)->dtype));
}

/* ---- Diagonals and one-hot vectors ---- */

/* The diagonal that each element of x's matrices lies on: its column less its row. */
static ir_value *diagonals(ir_builder *b, const ir_value *x)
{
    if (x->rank < 2)
        ir_fail(b, TVMB_INVALID_MODEL, "the input must have rank 2 or more");
    ir_value *rows = ir_iota_along(b, TVMB_I64, x->shape[x->rank - 2], 0, 2);
    return ir_subtract(b, ir_iota_along(b, TVMB_I64, x->shape[x->rank - 1], 1, 2), rows);
}

static void lower_eye_like(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input_of_rank(call, 0, 2);
    ir_value *k = ir_integer(b, TVMB_I64, onnx_int(call, "k", 0));
    ir_value *is_one = ir_binary(b, FN_EQUAL, diagonals(b, x), k);
    onnx_set_output(call, 0, ir_cast(b, is_one, onnx_dtype(call, "dtype", x->dtype)));
}

static void lower_trilu(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    ir_value *k = onnx_optional_scalar(call, 1);
    if (!k)
        k = ir_integer(b, TVMB_I64, 0);
    ir_value *diagonal = diagonals(b, x);
    ir_value *is_kept = onnx_int(call, "upper", 1) ? ir_binary(b, FN_LESS_EQUAL, k, diagonal)
                                                   : ir_binary(b, FN_LESS_EQUAL, diagonal, k);
    onnx_set_output(call, 0, ir_select(b, is_kept, x, ir_number(b, x->dtype, 0)));
}

static void lower_one_hot(ir_builder *b, onnx_call *call)
{
    ir_value *indices = ir_cast(b, onnx_input(call, 0), TVMB_I64);
    dim depth = onnx_dim(b, ir_cast(b, onnx_input(call, 1), TVMB_I64), DIM_ANY_SIZE);
    ir_value *values = onnx_input_of_rank(call, 2, 1);
    ir_require(b, RELATION_EQUAL, values->shape[0], 2, "there must be an off and an on value");
    int axis = onnx_axis(b, onnx_int(call, "axis", -1), indices->rank + 1);

    indices = ir_select(b, ir_binary_number(b, FN_LESS, indices, 0),
                        ir_binary_dim(b, FN_ADD, indices, depth), indices);
    indices = ir_unsqueeze(b, indices, LIST(axis));
    ir_value *classes = ir_iota_along(b, TVMB_I64, depth, axis, indices->rank);
    onnx_set_output(call, 0,
                    ir_select(b, ir_binary(b, FN_EQUAL, indices, classes),
                              ir_index(b, values, 0, 1), ir_index(b, values, 0, 0)));
}

const onnx_operator onnx_generator_operators[] = {
    {"Constant", 1, lower_constant},
    {"ConstantOfShape", 9, lower_constant_of_shape},
    {"EyeLike", 9, lower_eye_like},
    {"OneHot", 9, lower_one_hot},
    {"Range", 11, lower_range},
    {"Trilu", 14, lower_trilu},
    {0},
};
