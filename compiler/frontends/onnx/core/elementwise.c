/* ONNX's arithmetic, comparisons, logic and casts. */
#include "compiler/frontends/onnx/scope.h"

#include <math.h>

/* The variant of these is the function. They see their inputs as stored, which matters to a
 * function that jumps, such as a comparison. */

static void lower_unary(ir_builder *b, onnx_call *call)
{
    onnx_set_output(call, 0, ir_unary(b, call->variant, onnx_input(call, 0)));
}

static void lower_binary(ir_builder *b, onnx_call *call)
{
    onnx_set_output(call, 0, ir_binary(b, call->variant, onnx_input(call, 0), onnx_input(call, 1)));
}

static void lower_swapped(ir_builder *b, onnx_call *call)
{
    onnx_set_output(call, 0, ir_binary(b, call->variant, onnx_input(call, 1), onnx_input(call, 0)));
}

/* These continue a chain of arithmetic: see onnx_wide_input. */

static void lower_function(ir_builder *b, onnx_call *call)
{
    ir_value *y = ir_unary(b, call->variant, onnx_wide_input(call, 0));
    onnx_set_rounded_output(call, y, onnx_input(call, 0)->dtype);
}

static ir_value *fold_inputs(ir_builder *b, const onnx_call *call, function_id function, int count)
{
    ir_value *result = onnx_wide_input(call, 0);
    for (int i = 1; i < count; i++)
        result = ir_binary(b, function, result, onnx_wide_input(call, i));
    return result;
}

static void lower_arithmetic(ir_builder *b, onnx_call *call)
{
    onnx_set_rounded_output(call, fold_inputs(b, call, call->variant, 2),
                            onnx_input(call, 0)->dtype);
}

static void lower_variadic(ir_builder *b, onnx_call *call)
{
    ir_value *y = fold_inputs(b, call, call->variant, call->input_count);
    onnx_set_rounded_output(call, y, onnx_input(call, 0)->dtype);
}

static void lower_mean(ir_builder *b, onnx_call *call)
{
    ir_value *sum = fold_inputs(b, call, FN_ADD, call->input_count);
    ir_value *mean = ir_binary_number(b, FN_DIVIDE, sum, call->input_count);
    onnx_set_rounded_output(call, mean, onnx_input(call, 0)->dtype);
}

static void lower_identity(ir_builder *b, onnx_call *call)
{
    (void)b;
    onnx_set_output(call, 0, onnx_any_input(call, 0));
}

static void lower_reciprocal(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_wide_input(call, 0);
    ir_value *y = ir_divide(b, ir_number(b, x->dtype, 1), x);
    onnx_set_rounded_output(call, y, onnx_input(call, 0)->dtype);
}

/* Opset 9 lets it take integers. */
static void lower_erf(ir_builder *b, onnx_call *call)
{
    ir_value *y = ir_unary(b, FN_ERF, ir_as_real(b, onnx_wide_input(call, 0)));
    onnx_set_rounded_output(call, y, onnx_input(call, 0)->dtype);
}

/* A dtype in which neither operand loses anything that the result could show. */
static tvmb_dtype power_dtype(tvmb_dtype base, tvmb_dtype exponent)
{
    if (base == exponent)
        return base;
    if (!dtype_is_float(base))
        return dtype_is_float(exponent) ? TVMB_F64 : TVMB_I64;
    return base == TVMB_F64 || exponent == TVMB_F64 ? TVMB_F64 : TVMB_F32;
}

static void lower_power(ir_builder *b, onnx_call *call)
{
    ir_value *base = onnx_wide_input(call, 0);
    ir_value *exponent = onnx_wide_input(call, 1);
    tvmb_dtype dtype = power_dtype(base->dtype, exponent->dtype);
    ir_value *power = ir_binary(b, FN_POWER, ir_cast(b, base, dtype), ir_cast(b, exponent, dtype));
    onnx_set_rounded_output(call, power, onnx_input(call, 0)->dtype);
}

static void lower_mod(ir_builder *b, onnx_call *call)
{
    call->variant = onnx_int(call, "fmod", 0) ? FN_REMAINDER : FN_MODULO;
    lower_binary(b, call);
}

static void lower_shift(ir_builder *b, onnx_call *call)
{
    static const char *const directions[] = {"LEFT", "RIGHT", NULL};
    if (!onnx_has(call, "direction"))
        ir_fail(b, TVMB_INVALID_MODEL, "attribute \"direction\" is missing");
    call->variant = onnx_choice(call, "direction", directions) ? FN_SHIFT_RIGHT : FN_SHIFT_LEFT;
    lower_binary(b, call);
}

static void lower_is_nan(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    onnx_set_output(call, 0, ir_binary(b, FN_NOT_EQUAL, x, x));
}

static void lower_is_infinite(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    /* Nothing equals NaN. */
    double high = onnx_int(call, "detect_positive", 1) ? INFINITY : NAN;
    double low = onnx_int(call, "detect_negative", 1) ? -INFINITY : NAN;
    onnx_set_output(call, 0,
                    ir_binary(b, FN_OR, ir_binary_number(b, FN_EQUAL, x, high),
                              ir_binary_number(b, FN_EQUAL, x, low)));
}

static void lower_where(ir_builder *b, onnx_call *call)
{
    ir_value *if_true = onnx_wide_input(call, 1);
    ir_value *y = ir_select(b, onnx_input(call, 0), if_true, onnx_wide_input(call, 2));
    onnx_set_rounded_output(call, y, onnx_input(call, 1)->dtype);
}

static ir_value *clip_bound(ir_builder *b, const onnx_call *call, int index, const char *name)
{
    if (call->opset >= 11)
        return onnx_optional_scalar(call, index);
    if (!onnx_has(call, name))
        return NULL;
    return ir_number(b, onnx_input(call, 0)->dtype, onnx_float(call, name, 0));
}

static void lower_clip(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    ir_value *low = clip_bound(b, call, 1, "min");
    ir_value *high = clip_bound(b, call, 2, "max");
    if (low)
        x = ir_binary(b, FN_MAXIMUM, x, low);
    if (high)
        x = ir_binary(b, FN_MINIMUM, x, high);
    onnx_set_output(call, 0, x);
}

static void lower_cast(ir_builder *b, onnx_call *call)
{
    onnx_set_output(call, 0, ir_cast(b, onnx_input(call, 0), onnx_dtype(call, "to", 0)));
}

static void lower_cast_like(ir_builder *b, onnx_call *call)
{
    onnx_set_output(call, 0, ir_cast(b, onnx_input(call, 0), onnx_input(call, 1)->dtype));
}

/* A bool is the byte 0 or 1. */
static void lower_bitcast(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    tvmb_dtype dtype = onnx_dtype(call, "to", 0);
    if (x->dtype == TVMB_BOOL)
        x = ir_cast(b, x, TVMB_U8);
    x = ir_bitcast(b, x, dtype == TVMB_BOOL ? TVMB_U8 : dtype);
    onnx_set_output(call, 0, ir_cast(b, x, dtype));
}

const onnx_operator onnx_elementwise_operators[] = {
    {"Abs", 1, lower_function, FN_ABS},
    {"Acos", 7, lower_function, FN_ACOS},
    {"Acosh", 9, lower_function, FN_ACOSH},
    {"Add", 7, lower_arithmetic, FN_ADD},
    {"And", 7, lower_binary, FN_AND},
    {"Asin", 7, lower_function, FN_ASIN},
    {"Asinh", 9, lower_function, FN_ASINH},
    {"Atan", 7, lower_function, FN_ATAN},
    {"Atanh", 9, lower_function, FN_ATANH},
    {"BitCast", 26, lower_bitcast},
    {"BitShift", 11, lower_shift},
    {"BitwiseAnd", 18, lower_binary, FN_AND},
    {"BitwiseNot", 18, lower_unary, FN_NOT},
    {"BitwiseOr", 18, lower_binary, FN_OR},
    {"BitwiseXor", 18, lower_binary, FN_XOR},
    {"Cast", 6, lower_cast},
    {"CastLike", 15, lower_cast_like},
    {"Ceil", 1, lower_unary, FN_CEIL},
    {"Clip", 1, lower_clip},
    {"Cos", 7, lower_function, FN_COS},
    {"Cosh", 9, lower_function, FN_COSH},
    {"Div", 7, lower_arithmetic, FN_DIVIDE},
    {"Equal", 7, lower_binary, FN_EQUAL},
    {"Erf", 9, lower_erf},
    {"Exp", 1, lower_function, FN_EXP},
    {"Expm1", 29, lower_function, FN_EXPM1},
    {"Floor", 1, lower_unary, FN_FLOOR},
    {"Greater", 7, lower_swapped, FN_LESS},
    {"GreaterOrEqual", 12, lower_swapped, FN_LESS_EQUAL},
    {"Identity", 1, lower_identity},
    {"IsInf", 10, lower_is_infinite},
    {"IsNaN", 9, lower_is_nan},
    {"Less", 7, lower_binary, FN_LESS},
    {"LessOrEqual", 12, lower_binary, FN_LESS_EQUAL},
    {"Log", 1, lower_function, FN_LOG},
    {"Log1p", 29, lower_function, FN_LOG1P},
    {"Max", 1, lower_variadic, FN_MAXIMUM},
    {"Mean", 1, lower_mean},
    {"Min", 1, lower_variadic, FN_MINIMUM},
    {"Mod", 10, lower_mod},
    {"Mul", 7, lower_arithmetic, FN_MULTIPLY},
    {"Neg", 1, lower_function, FN_NEGATE},
    {"Not", 1, lower_unary, FN_NOT},
    {"Or", 7, lower_binary, FN_OR},
    {"Pow", 7, lower_power},
    {"Reciprocal", 1, lower_reciprocal},
    {"Round", 11, lower_unary, FN_ROUND_EVEN},
    {"Sigmoid", 1, lower_function, FN_SIGMOID},
    {"Sign", 9, lower_unary, FN_SIGN},
    {"Sin", 7, lower_function, FN_SIN},
    {"Sinh", 9, lower_function, FN_SINH},
    {"Sqrt", 1, lower_function, FN_SQRT},
    {"Sub", 7, lower_arithmetic, FN_SUBTRACT},
    {"Sum", 1, lower_variadic, FN_ADD},
    {"Tan", 7, lower_function, FN_TAN},
    {"Tanh", 1, lower_function, FN_TANH},
    {"Where", 9, lower_where},
    {"Xor", 7, lower_binary, FN_XOR},
    {0},
};
