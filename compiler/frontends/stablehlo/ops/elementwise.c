/* Elementwise arithmetic, logic and comparison, in StableHLO, CHLO and the arith dialect. */
#include "compiler/frontends/stablehlo/ops/elementwise.h"

#include "compiler/frontends/stablehlo/frame.h"
#include "compiler/frontends/stablehlo/ops/shape.h"

#include <math.h>
#include <string.h>

/* ---- Operands ---- */

/* `may_be_scalar` has a bit for each operand that may have rank 0 whatever the others have. */
static void require_equal_shapes(hlo_call *call, unsigned may_be_scalar)
{
    int model = may_be_scalar ? 1 : 0;
    dim_list shape = ir_shape_of(call->operands[model]);
    for (int i = 0; i < call->operand_count; i++) {
        const ir_value *x = call->operands[i];
        for (int axis = 0; axis < x->rank; axis++) {
            if (dim_is_constant(x->shape[axis]) && !dim_is_constant(shape.at[axis]))
                shape.at[axis] = x->shape[axis];
        }
    }
    for (int i = 0; i < call->operand_count; i++) {
        if (call->operands[i]->rank > 0 || !(may_be_scalar >> i & 1))
            call->operands[i] = hlo_with_shape(call->b, call->operands[i], shape);
    }
}

/* broadcast_dimensions says where the axes of the operand of lower rank go. */
static void align_ranks(hlo_call *call)
{
    int lower = call->operands[1]->rank < call->operands[0]->rank;
    ir_value *x = call->operands[lower];
    int rank = call->operands[!lower]->rank;
    int_list axes = hlo_int_list(call, "broadcast_dimensions");
    if (axes.count && x->rank < rank)
        call->operands[lower] = hlo_place_axes(call->b, x, axes, rank);
}

static ir_value *const *meeting_operands(hlo_call *call, int count, unsigned may_be_scalar)
{
    hlo_require_operands(call, count);
    if (strncmp(call->operation->name, "chlo.broadcast_", strlen("chlo.broadcast_")) == 0)
        align_ranks(call);
    else if (!call->frame->is_mapping)
        require_equal_shapes(call, may_be_scalar);
    return call->operands;
}

ir_value *const *hlo_elementwise_operands(hlo_call *call, int count)
{
    return meeting_operands(call, count, 0);
}

ir_value *const *hlo_float_operands(hlo_call *call, int count)
{
    ir_value *const *x = hlo_elementwise_operands(call, count);
    if (!dtype_is_float(x[0]->dtype) || x[count - 1]->dtype != x[0]->dtype)
        ir_fail(call->b, TVMB_INVALID_MODEL, "it takes floats of one dtype");
    return x;
}

/* ---- Arithmetic ---- */

static void lower_unary(ir_builder *b, hlo_call *call)
{
    hlo_set_result(call, 0, ir_unary(b, call->variant, hlo_elementwise_operands(call, 1)[0]));
}

static void lower_binary(ir_builder *b, hlo_call *call)
{
    ir_value *const *x = hlo_elementwise_operands(call, 2);
    function_id function = call->variant;
    if (x[0]->dtype == TVMB_BOOL)
        function = function == FN_ADD ? FN_OR : function == FN_MULTIPLY ? FN_AND : function;
    hlo_set_result(call, 0, ir_binary(b, function, x[0], x[1]));
}

/* The specification leaves an integer divided by zero open. XLA gives all ones, and the dividend as
 * the remainder. */
static void lower_division(ir_builder *b, hlo_call *call)
{
    ir_value *const *x = hlo_elementwise_operands(call, 2);
    ir_value *result = ir_binary(b, call->variant, x[0], x[1]);
    scalar divisor;
    if (dtype_is_integer(result->dtype) && !(ir_is_splat(x[1], &divisor) && divisor.i != 0)) {
        ir_value *by_zero = call->variant == FN_DIVIDE ? ir_integer(b, result->dtype, -1) : x[0];
        result = ir_select(b, ir_binary_number(b, FN_EQUAL, x[1], 0), by_zero, result);
    }
    hlo_set_result(call, 0, result);
}

static void lower_square(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_elementwise_operands(call, 1)[0];
    hlo_set_result(call, 0, ir_multiply(b, x, x));
}

static void lower_convert(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_elementwise_operands(call, 1)[0];
    hlo_set_result(call, 0, ir_cast(b, x, hlo_result_dtype(call, 0)));
}

static void lower_real(ir_builder *b, hlo_call *call)
{
    (void)b;
    hlo_set_result(call, 0, hlo_float_operands(call, 1)[0]);
}

static void lower_imaginary(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_float_operands(call, 1)[0];
    hlo_set_result(call, 0, ir_full(b, x->dtype, ir_shape_of(x), 0));
}

/* ---- Comparing and choosing ---- */

/* In the order of the words below. */
enum {
    EQUAL,
    NOT_EQUAL,
    LESS,
    LESS_EQUAL,
    GREATER,
    GREATER_EQUAL
};

static ir_value *compare(ir_builder *b, int direction, ir_value *left, ir_value *right)
{
    static const function_id functions[] = {FN_EQUAL, FN_NOT_EQUAL, FN_LESS, FN_LESS_EQUAL};
    if (direction >= GREATER)
        return compare(b, direction == GREATER ? LESS : LESS_EQUAL, right, left);
    return ir_binary(b, functions[direction], left, right);
}

static void lower_compare(ir_builder *b, hlo_call *call)
{
    static const char *const directions[] = {"EQ", "NE", "LT", "LE", "GT", "GE", NULL};
    ir_value *left = hlo_elementwise_operands(call, 2)[0];
    ir_value *right = call->operands[1];
    hlo_word(call, "comparison_direction", NULL); /* it has no default */
    if (dtype_is_float(left->dtype) && left->dtype == right->dtype &&
        strcmp(hlo_word(call, "compare_type", ""), "TOTALORDER") == 0) {
        left = ir_total_order_key(b, left);
        right = ir_total_order_key(b, right);
    }
    int direction = hlo_choice(call, "comparison_direction", directions);
    hlo_set_result(call, 0, compare(b, direction, left, right));
}

static void lower_compare_integers(ir_builder *b, hlo_call *call)
{
    static const char *const predicates[] = {"eq",  "ne",  "slt", "sle", "sgt", "sge",
                                             "ult", "ule", "ugt", "uge", NULL};
    enum {
        FIRST_UNSIGNED = 6,
        ORDERINGS = 4
    };
    ir_value *const *x = hlo_elementwise_operands(call, 2);
    const hlo_attribute *written = hlo_find(call->operation, "predicate");
    bool is_number = written && written->kind == HLO_INTEGER &&
                     (uint64_t)written->integer < COUNT_OF(predicates) - 1;
    int predicate = is_number ? (int)written->integer : hlo_choice(call, "predicate", predicates);
    hlo_set_result(call, 0,
                   predicate < FIRST_UNSIGNED
                       ? compare(b, predicate, x[0], x[1])
                       : compare(b, predicate - ORDERINGS, hlo_as_unsigned(b, x[0]),
                                 hlo_as_unsigned(b, x[1])));
}

static void lower_is_finite(ir_builder *b, hlo_call *call)
{
    ir_value *size = ir_unary(b, FN_ABS, hlo_float_operands(call, 1)[0]);
    hlo_set_result(call, 0, ir_binary_number(b, FN_LESS, size, INFINITY));
}

/* The variant is the sign looked for, or 0 for either. */
static void lower_is_infinite(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_float_operands(call, 1)[0];
    x = call->variant ? x : ir_unary(b, FN_ABS, x);
    hlo_set_result(call, 0,
                   ir_binary_number(b, FN_EQUAL, x, call->variant < 0 ? -INFINITY : INFINITY));
}

static void lower_select(ir_builder *b, hlo_call *call)
{
    ir_value *const *x = meeting_operands(call, 3, 1U << 0);
    hlo_set_result(call, 0, ir_select(b, x[0], x[1], x[2]));
}

static void lower_clamp(ir_builder *b, hlo_call *call)
{
    ir_value *const *x = meeting_operands(call, 3, 1U << 0 | 1U << 2);
    hlo_set_result(call, 0, ir_binary(b, FN_MINIMUM, ir_binary(b, FN_MAXIMUM, x[1], x[0]), x[2]));
}

const hlo_operator hlo_elementwise_operators[] = {
    {"stablehlo.abs", lower_unary, FN_ABS, HLO_ELEMENTWISE},
    {"stablehlo.ceil", lower_unary, FN_CEIL, HLO_ELEMENTWISE},
    {"stablehlo.cosine", lower_unary, FN_COS, HLO_ELEMENTWISE},
    {"stablehlo.exponential", lower_unary, FN_EXP, HLO_ELEMENTWISE},
    {"stablehlo.exponential_minus_one", lower_unary, FN_EXPM1, HLO_ELEMENTWISE},
    {"stablehlo.floor", lower_unary, FN_FLOOR, HLO_ELEMENTWISE},
    {"stablehlo.log", lower_unary, FN_LOG, HLO_ELEMENTWISE},
    {"stablehlo.log_plus_one", lower_unary, FN_LOG1P, HLO_ELEMENTWISE},
    {"stablehlo.logistic", lower_unary, FN_SIGMOID, HLO_ELEMENTWISE},
    {"stablehlo.negate", lower_unary, FN_NEGATE, HLO_ELEMENTWISE},
    {"stablehlo.round_nearest_afz", lower_unary, FN_ROUND_AWAY, HLO_ELEMENTWISE},
    {"stablehlo.round_nearest_even", lower_unary, FN_ROUND_EVEN, HLO_ELEMENTWISE},
    {"stablehlo.rsqrt", lower_unary, FN_RSQRT, HLO_ELEMENTWISE},
    {"stablehlo.sign", lower_unary, FN_SIGN, HLO_ELEMENTWISE},
    {"stablehlo.sine", lower_unary, FN_SIN, HLO_ELEMENTWISE},
    {"stablehlo.sqrt", lower_unary, FN_SQRT, HLO_ELEMENTWISE},
    {"stablehlo.tan", lower_unary, FN_TAN, HLO_ELEMENTWISE},
    {"stablehlo.tanh", lower_unary, FN_TANH, HLO_ELEMENTWISE},
    {"stablehlo.not", lower_unary, FN_NOT, HLO_ELEMENTWISE},
    {"chlo.acos", lower_unary, FN_ACOS, HLO_ELEMENTWISE},
    {"chlo.acosh", lower_unary, FN_ACOSH, HLO_ELEMENTWISE},
    {"chlo.asin", lower_unary, FN_ASIN, HLO_ELEMENTWISE},
    {"chlo.asinh", lower_unary, FN_ASINH, HLO_ELEMENTWISE},
    {"chlo.atan", lower_unary, FN_ATAN, HLO_ELEMENTWISE},
    {"chlo.atanh", lower_unary, FN_ATANH, HLO_ELEMENTWISE},
    {"chlo.cosh", lower_unary, FN_COSH, HLO_ELEMENTWISE},
    {"chlo.erf", lower_unary, FN_ERF, HLO_ELEMENTWISE},
    {"chlo.erfc", lower_unary, FN_ERFC, HLO_ELEMENTWISE},
    {"chlo.sinh", lower_unary, FN_SINH, HLO_ELEMENTWISE},
    {"chlo.tan", lower_unary, FN_TAN, HLO_ELEMENTWISE},
    {"@mhlo.acos", lower_unary, FN_ACOS, HLO_ELEMENTWISE},
    {"@mhlo.acosh", lower_unary, FN_ACOSH, HLO_ELEMENTWISE},
    {"@mhlo.asin", lower_unary, FN_ASIN, HLO_ELEMENTWISE},
    {"@mhlo.asinh", lower_unary, FN_ASINH, HLO_ELEMENTWISE},
    {"@mhlo.atanh", lower_unary, FN_ATANH, HLO_ELEMENTWISE},
    {"@mhlo.cosh", lower_unary, FN_COSH, HLO_ELEMENTWISE},
    {"@mhlo.erf", lower_unary, FN_ERF, HLO_ELEMENTWISE},
    {"@mhlo.sinh", lower_unary, FN_SINH, HLO_ELEMENTWISE},
    {"@mhlo.tan", lower_unary, FN_TAN, HLO_ELEMENTWISE},
    {"stablehlo.add", lower_binary, FN_ADD, HLO_ELEMENTWISE},
    {"stablehlo.and", lower_binary, FN_AND, HLO_ELEMENTWISE},
    {"stablehlo.atan2", lower_binary, FN_ATAN2, HLO_ELEMENTWISE},
    {"stablehlo.maximum", lower_binary, FN_MAXIMUM, HLO_ELEMENTWISE},
    {"stablehlo.minimum", lower_binary, FN_MINIMUM, HLO_ELEMENTWISE},
    {"stablehlo.multiply", lower_binary, FN_MULTIPLY, HLO_ELEMENTWISE},
    {"stablehlo.or", lower_binary, FN_OR, HLO_ELEMENTWISE},
    {"stablehlo.power", lower_binary, FN_POWER, HLO_ELEMENTWISE},
    {"stablehlo.subtract", lower_binary, FN_SUBTRACT, HLO_ELEMENTWISE},
    {"stablehlo.xor", lower_binary, FN_XOR, HLO_ELEMENTWISE},
    {"stablehlo.divide", lower_division, FN_DIVIDE, HLO_ELEMENTWISE},
    {"stablehlo.remainder", lower_division, FN_REMAINDER, HLO_ELEMENTWISE},
    {"stablehlo.compare", lower_compare, 0, HLO_ELEMENTWISE},
    {"stablehlo.select", lower_select, 0, HLO_ELEMENTWISE},
    {"chlo.broadcast_add", lower_binary, FN_ADD, HLO_ELEMENTWISE},
    {"chlo.broadcast_and", lower_binary, FN_AND, HLO_ELEMENTWISE},
    {"chlo.broadcast_atan2", lower_binary, FN_ATAN2, HLO_ELEMENTWISE},
    {"chlo.broadcast_maximum", lower_binary, FN_MAXIMUM, HLO_ELEMENTWISE},
    {"chlo.broadcast_minimum", lower_binary, FN_MINIMUM, HLO_ELEMENTWISE},
    {"chlo.broadcast_multiply", lower_binary, FN_MULTIPLY, HLO_ELEMENTWISE},
    {"chlo.broadcast_or", lower_binary, FN_OR, HLO_ELEMENTWISE},
    {"chlo.broadcast_power", lower_binary, FN_POWER, HLO_ELEMENTWISE},
    {"chlo.broadcast_subtract", lower_binary, FN_SUBTRACT, HLO_ELEMENTWISE},
    {"chlo.broadcast_xor", lower_binary, FN_XOR, HLO_ELEMENTWISE},
    {"chlo.broadcast_divide", lower_division, FN_DIVIDE, HLO_ELEMENTWISE},
    {"chlo.broadcast_remainder", lower_division, FN_REMAINDER, HLO_ELEMENTWISE},
    {"chlo.broadcast_compare", lower_compare, 0, HLO_ELEMENTWISE},
    {"chlo.broadcast_select", lower_select, 0, HLO_ELEMENTWISE},
    {"arith.addi", lower_binary, FN_ADD, HLO_ELEMENTWISE},
    {"arith.andi", lower_binary, FN_AND, HLO_ELEMENTWISE},
    {"arith.divsi", lower_binary, FN_DIVIDE, HLO_ELEMENTWISE},
    {"arith.floordivsi", lower_binary, FN_FLOOR_DIVIDE, HLO_ELEMENTWISE},
    {"arith.maxsi", lower_binary, FN_MAXIMUM, HLO_ELEMENTWISE},
    {"arith.minsi", lower_binary, FN_MINIMUM, HLO_ELEMENTWISE},
    {"arith.muli", lower_binary, FN_MULTIPLY, HLO_ELEMENTWISE},
    {"arith.ori", lower_binary, FN_OR, HLO_ELEMENTWISE},
    {"arith.remsi", lower_binary, FN_REMAINDER, HLO_ELEMENTWISE},
    {"arith.subi", lower_binary, FN_SUBTRACT, HLO_ELEMENTWISE},
    {"arith.cmpi", lower_compare_integers, 0, HLO_ELEMENTWISE},
    {"arith.select", lower_select, 0, HLO_ELEMENTWISE},
    {"stablehlo.convert", lower_convert, 0, HLO_ELEMENTWISE},
    {"arith.index_cast", lower_convert, 0, HLO_ELEMENTWISE},
    {"shape.index_to_size", lower_convert, 0, HLO_ELEMENTWISE},
    {"shape.size_to_index", lower_convert, 0, HLO_ELEMENTWISE},
    {"stablehlo.clamp", lower_clamp, 0, HLO_ELEMENTWISE},
    {"stablehlo.is_finite", lower_is_finite, 0, HLO_ELEMENTWISE},
    {"stablehlo.real", lower_real, 0, HLO_ELEMENTWISE},
    {"stablehlo.imag", lower_imaginary, 0, HLO_ELEMENTWISE},
    {"chlo.conj", lower_real, 0, HLO_ELEMENTWISE},
    {"chlo.square", lower_square, 0, HLO_ELEMENTWISE},
    {"chlo.is_inf", lower_is_infinite, 0, HLO_ELEMENTWISE},
    {"chlo.is_pos_inf", lower_is_infinite, 1, HLO_ELEMENTWISE},
    {"chlo.is_neg_inf", lower_is_infinite, -1, HLO_ELEMENTWISE},
    {0},
};
