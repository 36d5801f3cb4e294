/* Recognises softmax, layer norm and RMS norm over the last axis. */
#include "compiler/ir/strides.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

enum {
    MAX_VIEWS = 8,
    MAX_STORED_ROW = 1 << 16, /* a longer scale or bias of one number stays a broadcast */
};

/* Where the value's elements lie in `base`, if only reshapes and transposes come between them. */
static bool strides_within(dim_table *dims, const ir_value *value, const ir_value *base, int depth,
                           ir_strides *strides)
{
    if (value == base) {
        tensor_type type = ir_type_of(base);
        *strides = strides_dense(dims, &type);
        return true;
    }
    const ir_node *view = value->node;
    if (!depth || !rearranges(view) ||
        !strides_within(dims, view->inputs[0], base, depth - 1, strides))
        return false;
    tensor_type operand = ir_type_of(view->inputs[0]);
    return strides_of_view(dims, view->op, view->attributes, &operand, strides);
}

/* Whether `reduced` has beside each row of x that row's reduction. It may have been taken before
 * the rows were rearranged, and rearranged alike. */
static bool reduces_rows_of(dim_table *dims, const ir_value *reduced, reduce_kind kind,
                            const ir_value *x)
{
    const ir_value *reduction = reduced;
    while (rearranges(reduction->node))
        reduction = reduction->node->inputs[0];
    const ir_value *rows = reduced_row(reduction, kind);
    if (rows == x && reduction == reduced)
        return true;

    int last = x->rank - 1;
    ir_strides results, elements;
    if (!rows || last < 0 || reduced->rank != x->rank || reduced->shape[last] != 1 ||
        x->shape[last] != rows->shape[rows->rank - 1] ||
        !strides_within(dims, reduced, reduction, MAX_VIEWS, &results) ||
        !strides_within(dims, x, rows, MAX_VIEWS, &elements))
        return false;
    bool alike = elements.at[last] == 1;
    for (int axis = 0; axis < last; axis++) {
        dim stride = dim_multiply(dims, results.at[axis], x->shape[last]);
        alike &= reduced->shape[axis] == x->shape[axis] &&
                 (x->shape[axis] == 1 || elements.at[axis] == stride);
    }
    return alike;
}

/* x, if the value is x minus this reduction of its rows; else NULL. */
static ir_value *shifted_by(ir_builder *b, const ir_value *value, reduce_kind kind)
{
    ir_value *x = operand_of(value, FN_SUBTRACT);
    return x && reduces_rows_of(b->dims, value->node->inputs[1], kind, x) ? x : NULL;
}

/* exp(x - max) / sum(exp(x - max)), or (x - max) - log(sum(exp(x - max))). */
static ir_value *match_softmax(ir_builder *b, const ir_node *node, function_id function)
{
    bool logarithm = function == FN_SUBTRACT;
    const ir_value *total = logarithm ? operand_of(node->inputs[1], FN_LOG) : node->inputs[1];
    const ir_value *powers = total ? reduced_row(total, REDUCE_SUM) : NULL;
    const ir_value *shifted = operand_of(powers, FN_EXP);
    ir_value *x = shifted_by(b, shifted, REDUCE_MAX);
    if (!x || node->inputs[0] != (logarithm ? shifted : powers))
        return NULL;
    return ir_emit(b, OP_SOFTMAX, &(softmax_attributes){logarithm}, &x, 1);
}

/* x, if the value is x * x; else NULL. */
static const ir_value *under_square(const ir_value *value)
{
    const ir_node *product = value ? made_by_function(value, FN_MULTIPLY) : NULL;
    return product && product->inputs[0] == product->inputs[1] ? product->inputs[0] : NULL;
}

/* Whether the value is mean(centred * centred). Where centred is x - mean(x), it may be written as
 * mean(x * x) - mean(x) * mean(x), which rounding can make negative, and so be clamped at zero. */
static bool is_mean_square(ir_builder *b, const ir_value *value, const ir_value *centred)
{
    double bound;
    const ir_value *unclamped = beside_number(value, FN_MAXIMUM, &bound);
    if (unclamped && bound == 0)
        value = unclamped;
    const ir_node *difference = made_by_function(value, FN_SUBTRACT);
    if (!difference)
        return under_square(reduced_row(value, REDUCE_MEAN)) == centred;

    const ir_value *x = shifted_by(b, centred, REDUCE_MEAN);
    const ir_value *mean = under_square(difference->inputs[1]);
    return x && mean && reduced_row(mean, REDUCE_MEAN) == x &&
           under_square(reduced_row(difference->inputs[0], REDUCE_MEAN)) == x;
}

/* v, if the value is rsqrt(v) or 1 / sqrt(v); else NULL. */
static const ir_value *under_inverse_root(const ir_value *value)
{
    const ir_node *quotient = made_by_function(value, FN_DIVIDE);
    if (quotient && is_exactly(quotient->inputs[0], 1) && ir_same_shape(quotient->inputs[1], value))
        return operand_of(quotient->inputs[1], FN_SQRT);
    return operand_of(value, FN_RSQRT);
}

static ir_value *stored_row(ir_builder *b, ir_value *row)
{
    return ir_static_count(row) <= MAX_STORED_ROW ? folded(b, row) : row;
}

/* `spread` is what the root is taken of, or NULL. */
static ir_value *match_norm(ir_builder *b, ir_value *centred, const ir_value *spread)
{
    norm_attributes norm = {0};
    const ir_value *variance = beside_number(spread, FN_ADD, &norm.epsilon);
    if (!variance || !is_mean_square(b, variance, centred))
        return NULL;
    ir_value *x = shifted_by(b, centred, REDUCE_MEAN);
    norm.rms = !x;
    dim_list row = LIST(centred->shape[centred->rank - 1]);
    ir_value *scale = stored_row(b, ir_full(b, centred->dtype, row, 1));
    ir_value *bias = stored_row(b, ir_full(b, centred->dtype, row, 0));
    return ir_emit(b, OP_NORM, &norm, VALUES(x ? x : centred, scale, bias));
}

/* The same, where the centred value may have been scaled before it is divided. */
static ir_value *match_scaled_norm(ir_builder *b, ir_value *dividend, const ir_value *spread)
{
    ir_value *norm = match_norm(b, dividend, spread);
    const ir_node *scaled = made_by_function(dividend, FN_MULTIPLY);
    for (int side = 0; !norm && scaled && side < 2; side++) {
        norm = match_norm(b, scaled->inputs[side], spread);
        if (norm)
            return ir_multiply(b, norm, scaled->inputs[1 - side]);
    }
    return norm;
}

/* centred * factor, where the factor is the inverse root, alone or times a scale. */
static ir_value *match_norm_product(ir_builder *b, ir_value *centred, const ir_value *factor)
{
    const ir_node *scaled = made_by_function(factor, FN_MULTIPLY);
    for (int side = 0; scaled && side < 2; side++) {
        ir_value *norm = match_norm(b, centred, under_inverse_root(scaled->inputs[side]));
        if (norm)
            return ir_multiply(b, norm, scaled->inputs[1 - side]);
    }
    return match_scaled_norm(b, centred, under_inverse_root(factor));
}

/* Takes a vector that follows a norm as its scale or bias, if it has none yet. */
static ir_value *absorb_vector(ir_builder *b, const ir_node *node, function_id function, int side)
{
    const ir_value *normed = node->inputs[side];
    ir_value *vector = node->inputs[1 - side];
    const ir_node *norm = ir_made_by(normed, OP_NORM);
    if (!norm || !is_private_to(normed, node) || !fits_within(vector, normed) || vector == normed)
        return NULL;
    dim length = normed->shape[normed->rank - 1];
    bool is_row = true;
    for (int axis = 0; axis + 1 < vector->rank; axis++)
        is_row &= vector->shape[axis] == 1;
    if (!is_row || !is_exactly(norm->inputs[2], 0) ||
        (function == FN_MULTIPLY && !is_exactly(norm->inputs[1], 1)))
        return NULL;

    vector = ir_reshape(b, vector, LIST(ir_element_count(b, vector)));
    ir_value *inputs[] = {norm->inputs[0], norm->inputs[1], norm->inputs[2]};
    inputs[function == FN_MULTIPLY ? 1 : 2] = stored_row(b, ir_broadcast(b, vector, LIST(length)));
    return rebuild(b, norm, inputs);
}

static ir_value *recognize(ir_builder *b, ir_node *node, void *state)
{
    (void)state;
    function_id function = ir_function_of(node);
    if (function == FN_COUNT || !dtype_is_float(node->outputs[0]->dtype))
        return NULL;

    ir_value *found = NULL;
    if (function == FN_DIVIDE || function == FN_SUBTRACT)
        found = match_softmax(b, node, function);
    if (!found && function == FN_DIVIDE)
        found = match_scaled_norm(b, node->inputs[0], operand_of(node->inputs[1], FN_SQRT));
    for (int side = 0; !found && side < 2 && (function == FN_MULTIPLY || function == FN_ADD);
         side++) {
        found = absorb_vector(b, node, function, side);
        if (!found && function == FN_MULTIPLY)
            found = match_norm_product(b, node->inputs[side], node->inputs[1 - side]);
    }
    return found;
}

void recognize_norms(ir_module *module)
{
    rewrite(module, recognize, NULL);
}
