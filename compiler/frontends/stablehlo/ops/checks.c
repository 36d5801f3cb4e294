/* What a program asserts, which fails the run that breaks it: JAX's shape_assertion, and the check
 * dialect of StableHLO's own tests. */
#include "compiler/frontends/stablehlo/frame.h"
#include "compiler/frontends/stablehlo/ops/elementwise.h"
#include "compiler/frontends/stablehlo/ops/shape.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Shapes ---- */

/* {1} stands for operand 2, whose formula is all that is known before the run. JAX ends by listing
 * the values of its variables, which as formulas would say nothing. */
static const char *assertion_message(ir_builder *b, const hlo_call *call)
{
    const char *at = hlo_word(call, "error_message", "a shape assertion failed");
    const char *end = strstr(at, " Obtained dimension variables");
    text out = {0};
    while (*at && at != end) {
        char *closing = NULL;
        long index = *at == '{' ? strtol(at + 1, &closing, 10) : -1;
        bool is_slot = index >= 0 && index < call->operand_count - 1 && closing > at + 1 &&
                       *closing == '}' && ir_static_count(call->operands[index + 1]) == 1;
        if (!is_slot) {
            text_append(&out, "%c", *at++);
            continue;
        }
        const dim *value = ir_known_dims(b, call->operands[index + 1]);
        if (value)
            dim_print_briefly(&out, b->dims, *value);
        else
            text_append(&out, "?");
        at = closing + 1;
    }
    return arena_take_text(b->memory, &out);
}

/* A comparison is checked as itself, so that a failure shows both sides and a bound can be used. */
static check_attributes assertion_check(ir_builder *b, const hlo_call *call)
{
    const hlo_operation *test = hlo_maker(call, 0);
    const hlo_attribute *direction = test && strcmp(test->name, "stablehlo.compare") == 0
                                         ? hlo_find(test, "comparison_direction")
                                         : NULL;
    if (direction) {
        const dim *left = ir_known_dims(b, call->frame->values[test->operands.at[0].slot]);
        const dim *right = ir_known_dims(b, call->frame->values[test->operands.at[1].slot]);
        if (left && right && strcmp(direction->word, "EQ") == 0)
            return (check_attributes){RELATION_EQUAL, *left, *right};
        if (left && right && strcmp(direction->word, "GE") == 0)
            return (check_attributes){RELATION_AT_MOST, *right, *left};
    }
    return (check_attributes){RELATION_EQUAL, ir_to_dim(b, call->operands[0], 0, DIM_ANY_INTEGER),
                              1};
}

static void lower_shape_assertion(ir_builder *b, hlo_call *call)
{
    hlo_operand_of_rank(call, 0, 0);
    check_attributes check = assertion_check(b, call);
    verdict outcome = dim_decide(b->dims, check.relation, check.left, check.right);
    if (outcome == VERDICT_TRUE)
        return;
    const char *message = assertion_message(b, call);
    if (outcome == VERDICT_FALSE && b->depth == 0)
        ir_fail(b, TVMB_INVALID_MODEL, "%s", message);
    ir_check(b, &check, message);

    /* That a size is at least 1 lets JAX's floor divisions simplify. */
    bool always_runs = b->depth == 0 && call->frame->importer->has_one_entry;
    if (always_runs && check.relation == RELATION_AT_MOST && dim_is_constant(check.left))
        dim_assume_at_least(b->dims, check.right, check.left);
}

/* ---- Values ---- */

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
    {"check.expect_eq", lower_expect, EXPECT_EQUAL},
    {"check.expect_eq_const", lower_expect_constant, EXPECT_EQUAL},
    {"@check.expect_almost_eq", lower_expect, EXPECT_ALMOST_EQUAL},
    {"@check.expect_close", lower_expect, EXPECT_CLOSE},
    {"@check.expect_eq", lower_expect, EXPECT_EQUAL},
    {"@shape_assertion", lower_shape_assertion},
    {0},
};
