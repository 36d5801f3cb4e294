/* Recognises the sigmoid, and GELU however its constants are spread: a product of x, 1 + f(p(x))
 * and numbers, where f is erf or tanh and p is the right polynomial. erfc(-p) is 1 + erf(p). */
#include "compiler/passes/expanded_erfc.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

#include <math.h>

enum {
    DEGREE = 3,
    SEARCH_DEPTH = 6, /* sqrt(2/pi) * (x + 0.044715 * (x * x) * x) needs five */
};

typedef struct polynomial {
    double at[DEGREE + 1];
} polynomial;

static bool multiply(const polynomial *left, const polynomial *right, polynomial *product)
{
    *product = (polynomial){0};
    for (int i = 0; i <= DEGREE; i++) {
        for (int j = 0; j <= DEGREE; j++) {
            double term = left->at[i] * right->at[j];
            if (i + j <= DEGREE)
                product->at[i + j] += term;
            else if (term != 0)
                return false;
        }
    }
    return true;
}

/* Whether the value is a polynomial in x, by sums and products of numbers. */
static bool as_polynomial(const ir_value *value, const ir_value *x, int depth, polynomial *result)
{
    *result = (polynomial){{0, value == x}};
    if (value == x || is_number(value, &result->at[0]))
        return fits_within(value, x);

    function_id function = ir_function_of(value->node);
    polynomial left, right;
    if (depth && function == FN_NEGATE)
        return as_polynomial(value->node->inputs[0], x, depth - 1, &left) &&
               multiply(&left, &(polynomial){{-1}}, result);
    if (!depth || (function != FN_ADD && function != FN_MULTIPLY && function != FN_DIVIDE) ||
        !as_polynomial(value->node->inputs[0], x, depth - 1, &left) ||
        !as_polynomial(value->node->inputs[1], x, depth - 1, &right))
        return false;
    if (function == FN_ADD) {
        for (int i = 0; i <= DEGREE; i++)
            result->at[i] = left.at[i] + right.at[i];
        return true;
    }
    if (function == FN_DIVIDE) {
        if (!is_number(value->node->inputs[1], &right.at[0]))
            return false;
        right.at[0] = 1 / right.at[0];
    }
    return multiply(&left, &right, result);
}

/* Within what rounding each constant to the dtype explains. */
static bool is_close(const polynomial *actual, const polynomial *wanted, tvmb_dtype dtype)
{
    double tolerance = dtype == TVMB_F64 ? 1e-15 : 3e-7;
    for (int i = 0; i <= DEGREE; i++) {
        if (!(fabs(actual->at[i] - wanted->at[i]) <= tolerance * fabs(wanted->at[i])))
            return false;
    }
    return true;
}

/* x, if the value is 1 + x; else NULL. */
static const ir_value *beside_one(const ir_value *value)
{
    double number;
    const ir_value *other = beside_number(value, FN_ADD, &number);
    return other && number == 1 ? other : NULL;
}

/* Whether the value, which may be NULL, is this polynomial in x. */
static bool is_polynomial(const ir_value *value, polynomial wanted, const ir_value *x)
{
    polynomial actual;
    return value && as_polynomial(value, x, SEARCH_DEPTH, &actual) &&
           is_close(&actual, &wanted, x->dtype);
}

static const ir_value *under_erfc(const ir_value *value)
{
    const ir_value *operand = operand_of(value, FN_ERFC);
    return operand ? operand : under_expanded_erfc(value);
}

/* The GELU of x whose gate the value is, or FN_COUNT. */
static function_id kind_of_gate(const ir_value *gate, const ir_value *x)
{
    const double root_of_half = 0.70710678118654752;
    const double slope = 0.79788456080286536;
    const ir_value *curve = beside_one(gate);
    if (is_polynomial(operand_of(curve, FN_ERF), (polynomial){{0, root_of_half}}, x) ||
        is_polynomial(under_erfc(gate), (polynomial){{0, -root_of_half}}, x))
        return FN_GELU;
    polynomial cubic = {{0, slope, 0, slope * 0.044715}};
    return is_polynomial(operand_of(curve, FN_TANH), cubic, x) ? FN_GELU_TANH : FN_COUNT;
}

/* Tries x as written, then with each factor around it taken as part of the half. */
static ir_value *match_product(ir_builder *b, const ir_value *result, ir_value *x,
                               const ir_value *gate, double scale)
{
    for (int depth = 0; x && depth < SEARCH_DEPTH; depth++, x = scaled_operand(x, &scale)) {
        function_id kind = kind_of_gate(gate, x);
        if (kind != FN_COUNT && scale == 0.5 && ir_same_shape(x, result))
            return ir_unary(b, kind, x);
    }
    return NULL;
}

/* 1 / (1 + exp(-x)). */
static ir_value *match_sigmoid(ir_builder *b, const ir_node *quotient)
{
    ir_value *x = operand_of(operand_of(beside_one(quotient->inputs[1]), FN_EXP), FN_NEGATE);
    bool matches =
        x && is_exactly(quotient->inputs[0], 1) && ir_same_shape(x, quotient->outputs[0]);
    return matches ? ir_unary(b, FN_SIGMOID, x) : NULL;
}

static ir_value *recognize(ir_builder *b, ir_node *node, void *state)
{
    (void)state;
    if (node->op != OP_MAP)
        return NULL;
    double outer = 1;
    const ir_node *product = made_by_function(unscaled(node->outputs[0], &outer), FN_MULTIPLY);
    for (int side = 0; product && side < 2; side++) {
        double scale = outer;
        const ir_value *gate = unscaled(product->inputs[1 - side], &scale);
        ir_value *gelu = match_product(b, node->outputs[0], product->inputs[side], gate, scale);
        if (gelu)
            return gelu;
    }
    return ir_function_of(node) == FN_DIVIDE ? match_sigmoid(b, node) : NULL;
}

void recognize_activations(ir_module *module)
{
    rewrite(module, recognize, NULL);
}
