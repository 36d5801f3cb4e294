/* The check dialect of StableHLO's own tests. An expectation that is not met fails the run. */
#include "compiler/frontends/stablehlo/ops/elementwise.h"
#include "compiler/frontends/stablehlo/ops/shape.h"

#include <math.h>

typedef enum expectation {
    EXPECT_EQUAL,
    EXPECT_CLOSE,
    EXPECT_ALMOST_EQUAL,
} expectation;

/* Relative and absolute. Expected values come from one implementation, and any other rounds
 * differently. */
static double tolerance_of(expectation kind, tvmb_dtype dtype)
{
    double close = dtype == TVMB_F64   ? 1e-9
                   : dtype == TVMB_F32 ? 1e-4
                   : dtype == TVMB_F16 ? 3e-3
                                       : 2e-2;
    return kind == EXPECT_CLOSE ? close : fmax(close, 1e-3);
}

static ir_value *is_near(ir_builder *b, ir_value *actual, ir_value *expected, double tolerance)
{
    actual = ir_cast(b, actual, TVMB_F64);
    expected = ir_cast(b, expected, TVMB_F64);
    ir_value *error = ir_unary(b, FN_ABS, ir_subtract(b, actual, expected));
    ir_value *scale = ir_binary_number(b, FN_ADD, ir_unary(b, FN_ABS, expected), 1);
    /* An infinite expectation gives NaN here, and so is only met by equality. */
    return ir_binary_number(b, FN_LESS_EQUAL, ir_divide(b, error, scale), tolerance);
}

static ir_value *meets(ir_builder *b, const hlo_call *call, ir_value *actual, ir_value *expected)
{
    ir_value *met = ir_binary(b, FN_EQUAL, actual, expected);
    if (!dtype_is_float(actual->dtype))
        return met;
    ir_value *is_nan = ir_binary(b, FN_NOT_EQUAL, actual, actual);
    is_nan = ir_binary(b, FN_AND, is_nan, ir_binary(b, FN_NOT_EQUAL, expected, expected));
    met = ir_binary(b, FN_OR, met, is_nan);
    if (call->variant == EXPECT_EQUAL)
        return met;
    double tolerance = hlo_float(call, "tolerance", tolerance_of(call->variant, actual->dtype));
    return ir_binary(b, FN_OR, met, is_near(b, actual, expected, tolerance));
}

static void expect(ir_builder *b, const hlo_call *call, ir_value *actual, ir_value *expected)
{
    ir_value *missed = ir_cast(b, ir_unary(b, FN_NOT, meets(b, call, actual, expected)), TVMB_I64);
    missed = ir_reduce(b, REDUCE_SUM, missed, ir_axes_up_to(missed->rank));
    dim count = ir_to_dim(b, missed, 0, DIM_ANY_INTEGER);
    if (count != 0)
        ir_check(b, &(check_attributes){RELATION_AT_MOST, count, 0},
                 "elements differ from those expected");
}

static void lower_expect(ir_builder *b, hlo_call *call)
{
    ir_value *const *x = hlo_elementwise_operands(call, 2);
    expect(b, call, x[0], x[1]);
}

static void lower_expect_constant(ir_builder *b, hlo_call *call)
{
    ir_value *expected = hlo_tensor_attribute(call, "value");
    expect(b, call, hlo_with_shape(b, hlo_operand(call, 0), ir_shape_of(expected)), expected);
}

const hlo_operator hlo_checks_operators[] = {
    {"check.expect_almost_eq", lower_expect, EXPECT_ALMOST_EQUAL},
    {"check.expect_almost_eq_const", lower_expect_constant, EXPECT_ALMOST_EQUAL},
    {"check.expect_close", lower_expect, EXPECT_CLOSE},
    {"check.expect_eq", lower_expect, EXPECT_EQUAL},
    {"check.expect_eq_const", lower_expect_constant, EXPECT_EQUAL},
    {"@check.expect_almost_eq", lower_expect, EXPECT_ALMOST_EQUAL},
    {"@check.expect_close", lower_expect, EXPECT_CLOSE},
    {"@check.expect_eq", lower_expect, EXPECT_EQUAL},
    {0},
};
