/* The expansion of erfc as a pattern, and the matcher of such patterns. */
#include "compiler/passes/expanded_erfc.h"

#include "compiler/passes/rewrite.h"

/* FN_INPUT is x, FN_CONSTANT a number, and FN_COUNT a polynomial in its operand by Horner's rule.
 */
typedef struct pattern {
    function_id function;
    const struct pattern *operands[3];
    const float *numbers; /* of a polynomial, the highest power's first */
    size_t count;
} pattern;

/* clang-format off */
#define APPLY(function, ...) (&(const pattern){FN_##function, {__VA_ARGS__}})
#define NUMBER(number) (&(const pattern){FN_CONSTANT, .numbers = (const float[]){number}})
#define POLYNOMIAL(coefficients, operand) \
    (&(const pattern){FN_COUNT, {operand}, coefficients, COUNT_OF(coefficients)})

static const float below_one[] = {7.853861353e-5F, -8.010193625e-4F, 5.188327686e-3F, -2.685381194e-2F,
                                  0.1128358515F, -0.3761262582F, 1.128379166F};
static const float below_two[] = {2.326819970e-2F, -0.1387039389F, 0.3687424675F, -0.5824733027F,
                                  0.6210004622F, -0.4944515323F, 0.3404879938F, -0.2741127028F,
                                  0.5638259427F};
static const float from_two[] = {-10.47766400F, 12.97719955F, -7.495518718F, 2.921019019F,
                                 -1.015265279F, 0.4218463358F, -0.2820767440F, 0.5641895068F};

static const pattern input = {FN_INPUT};
static const pattern size = {FN_ABS, {&input}};
static const pattern square = {FN_MULTIPLY, {&input, &input}};
static const pattern exponent = {FN_NEGATE, {&square}};
static const pattern inverse_square = {FN_DIVIDE, {NUMBER(1), &square}};
static const pattern tail = {FN_SELECT, {
    APPLY(LESS, &exponent, NUMBER(-88.72283905F)),
    NUMBER(0),
    APPLY(MULTIPLY,
          APPLY(MULTIPLY, APPLY(EXP, &exponent), APPLY(DIVIDE, NUMBER(1), &size)),
          APPLY(SELECT, APPLY(LESS, &size, NUMBER(2)),
                POLYNOMIAL(below_two, &inverse_square), POLYNOMIAL(from_two, &inverse_square)))}};
static const pattern expansion = {FN_SELECT, {
    APPLY(LESS, &size, NUMBER(1)),
    APPLY(SUBTRACT, NUMBER(1), APPLY(MULTIPLY, &input, POLYNOMIAL(below_one, &square))),
    APPLY(SELECT, APPLY(LESS, &input, NUMBER(0)), APPLY(SUBTRACT, NUMBER(2), &tail), &tail)}};
/* clang-format on */

static bool matches(const ir_value *value, const pattern *wanted, const ir_value *x);

static bool matches_polynomial(const ir_value *value, const pattern *wanted, const ir_value *x)
{
    for (size_t i = wanted->count - 1; i > 0; i--) {
        const ir_node *sum = made_by_function(value, FN_ADD);
        const ir_node *product = sum ? made_by_function(sum->inputs[0], FN_MULTIPLY) : NULL;
        int side = i > 1; /* of the variable: constants stand on the right */
        if (!product || !is_exactly(sum->inputs[1], wanted->numbers[i]) ||
            !matches(product->inputs[side], wanted->operands[0], x))
            return false;
        value = product->inputs[1 - side];
    }
    return is_exactly(value, wanted->numbers[0]);
}

static bool matches(const ir_value *value, const pattern *wanted, const ir_value *x)
{
    if (wanted->function == FN_INPUT)
        return value == x;
    if (wanted->function == FN_CONSTANT)
        return is_exactly(value, wanted->numbers[0]);
    if (wanted->function == FN_COUNT)
        return matches_polynomial(value, wanted, x);
    const ir_node *node = made_by_function(value, wanted->function);
    for (int i = 0; node && i < node->input_count; i++) {
        if (!matches(node->inputs[i], wanted->operands[i], x))
            return false;
    }
    return node != NULL;
}

ir_value *under_expanded_erfc(const ir_value *value)
{
    ir_value *x = operand_of(operand_of(operand_of(value, FN_SELECT), FN_LESS), FN_ABS);
    bool fits = x && x->dtype == TVMB_F32 && ir_same_shape(x, value);
    return fits && matches(value, &expansion, x) ? x : NULL;
}
