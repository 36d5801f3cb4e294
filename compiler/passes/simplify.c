/* Local identities, which also bring the many ways to write a thing to the one that patterns know.
 */
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"
#include "compiler/passes/simplify_views.h"

#include <float.h>
#include <math.h>

/* ---- Elementwise ---- */

static bool is_integer(const ir_value *value, int64_t number)
{
    scalar element;
    return !dtype_is_float(value->dtype) && ir_is_splat(value, &element) && element.i == number;
}

static bool is_negative_zero(const ir_value *value)
{
    double number;
    return is_number(value, &number) && number == 0 && signbit(number);
}

/* Whether function(x, operand) is x. Adding 0 is not: it turns -0 into 0. */
static bool is_neutral(function_id function, const ir_value *operand, bool on_the_right)
{
    bool zero = is_exactly(operand, 0) || is_integer(operand, 0);
    bool one = is_exactly(operand, 1) || is_integer(operand, 1);
    /* clang-format off */
    switch (function) {
    case FN_ADD:      return is_integer(operand, 0) || is_negative_zero(operand);
    case FN_OR:       return zero;
    case FN_SUBTRACT: return zero && on_the_right && !is_negative_zero(operand);
    case FN_MULTIPLY: return one;
    case FN_DIVIDE:
    case FN_POWER:    return one && on_the_right;
    case FN_AND:      return one && operand->dtype == TVMB_BOOL;
    case FN_MAXIMUM:  return is_exactly(operand, -INFINITY);
    case FN_MINIMUM:  return is_exactly(operand, INFINITY);
    default:          return false;
    }
    /* clang-format on */
}

/* A product's sums start from zero, so it has no -0 that a bias of zeros would change. */
static bool adds_zero_bias(function_id function, const ir_value *x, const ir_value *bias)
{
    if (function != FN_ADD || !is_exactly(bias, 0))
        return false;
    while (rearranges(x->node))
        x = x->node->inputs[0];
    return x->node && epilogue_in(x->node->op, x->node->attributes) && !has_epilogue(x->node);
}

static ir_value *simplify_power(ir_builder *b, ir_value *x, const ir_value *exponent)
{
    if (x->dtype != TVMB_F32 && x->dtype != TVMB_F64 && !is_exactly(exponent, 2))
        return NULL;
    if (is_exactly(exponent, 2))
        return ir_binary(b, FN_MULTIPLY, x, x);
    if (is_exactly(exponent, 3))
        return ir_binary(b, FN_MULTIPLY, ir_binary(b, FN_MULTIPLY, x, x), x);
    return NULL;
}

/* sum / n, or sum * (1 / n) with the reciprocal rounded. */
static ir_value *simplify_mean(ir_builder *b, const ir_value *result)
{
    double scale = 1;
    const ir_value *sum = scaled_operand(result, &scale);
    const ir_node *node = sum ? ir_made_by(sum, OP_REDUCE) : NULL;
    if (!node || sum->uses > 1)
        return NULL;
    reduce_attributes reduce = *(const reduce_attributes *)node->attributes;
    if (reduce.kind != REDUCE_SUM || reduce.prologue.count || result->dtype != TVMB_F32)
        return NULL;

    double count = 1;
    for (int i = 0; i < reduce.axes.count; i++) {
        dim size = node->inputs[0]->shape[reduce.axes.at[i]];
        count *= dim_is_constant(size) ? (double)size : NAN;
    }
    return fabs(scale * count - 1) <= FLT_EPSILON
               ? ir_reduce(b, REDUCE_MEAN, node->inputs[0], reduce.axes)
               : NULL;
}

/* Whether the elements come from an iota that cannot wrap, and so none is negative. */
static bool holds_positions(const ir_value *value)
{
    while (value->node && ir_is_view(value->node->op))
        value = value->node->inputs[0];
    return ir_made_by(value, OP_IOTA) && value->dtype == TVMB_I64;
}

static ir_value *simplify_binary(ir_builder *b, const ir_node *node, function_id function)
{
    ir_value *result = node->outputs[0];
    for (int side = 0; side < 2; side++) {
        if (is_neutral(function, node->inputs[1 - side], side == 0) ||
            adds_zero_bias(function, node->inputs[side], node->inputs[1 - side]))
            return ir_broadcast(b, node->inputs[side], ir_shape_of(result));
    }
    if ((function == FN_ADD || function == FN_MULTIPLY) && node->inputs[0]->data &&
        !node->inputs[1]->data)
        return ir_binary(b, function, node->inputs[1], node->inputs[0]); /* constants go right */
    /* A padding mask is given its axis of queries this way, and then need not be stored for each.
     */
    if (function == FN_LESS_EQUAL && is_integer(node->inputs[0], 0) &&
        holds_positions(node->inputs[1]))
        return ir_full(b, TVMB_BOOL, ir_shape_of(result), 1);
    if (function == FN_POWER && ir_same_shape(node->inputs[0], result))
        return simplify_power(b, node->inputs[0], node->inputs[1]);
    return simplify_mean(b, result);
}

static ir_value *simplify_map(ir_builder *b, const ir_node *node)
{
    function_id function = ir_function_of(node);
    scalar condition;
    if (function == FN_SELECT && ir_is_splat(node->inputs[0], &condition))
        return ir_broadcast(b, node->inputs[condition.i ? 1 : 2], ir_shape_of(node->outputs[0]));

    ir_value *simpler = drop_broadcasts(b, node);
    if (!simpler && function != FN_COUNT && node->input_count == 2)
        simpler = simplify_binary(b, node, function);
    return simpler ? simpler : map_before_squeeze(b, node);
}

/* ---- The pass ---- */

static ir_value *drop_empty_parts(ir_builder *b, const ir_node *node)
{
    int axis = (int)((const concat_attributes *)node->attributes)->axis;
    ir_value *parts[OP_MAX_INPUTS];
    int count = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i]->shape[axis] != 0)
            parts[count++] = node->inputs[i];
    }
    return count && (count < node->input_count || count == 1) ? ir_concat(b, parts, count, axis)
                                                              : NULL;
}

/* "All" or "any" of one element, as a test of an index vector's bounds often is. */
static ir_value *drop_trivial_test(const ir_node *node)
{
    ir_value *x = node->inputs[0];
    bool is_plain = !((const reduce_attributes *)node->attributes)->prologue.count;
    return is_plain && x->dtype == TVMB_BOOL && ir_same_shape(x, node->outputs[0]) ? x : NULL;
}

static ir_value *simplify_node(ir_builder *b, ir_node *node, void *state)
{
    (void)state;
    switch (node->op) {
    case OP_MAP:
        return simplify_map(b, node);
    case OP_CONCAT:
        return drop_empty_parts(b, node);
    case OP_MATMUL:
        return put_weights_on_the_right(b, node);
    case OP_REDUCE:
        return drop_trivial_test(node);
    case OP_ATTENTION:
        return share_repeated_heads(b, node);
    default:
        return ir_is_view(node->op) ? simplify_view(b, node) : NULL;
    }
}

void simplify(ir_module *module)
{
    rewrite(module, simplify_node, NULL);
}
