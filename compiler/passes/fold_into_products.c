/* Folds into a product or convolution what surrounds it for free: per-channel scales and shifts
 * after it, which is all that a batch norm is at inference, and zero padding before it. */
#include "compiler/passes/codes.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

#include <math.h>

/* product + bias, where the product has constant weights and the bias may be absent. */
typedef struct affine {
    const ir_node *product;
    ir_value *bias;
} affine;

/* Whether it is a constant that fits within `other` and varies only along the last axis. */
static bool is_channel_constant(const ir_value *operand, const ir_value *other)
{
    int64_t channels = operand->rank ? operand->shape[operand->rank - 1] : 1;
    return operand->data && ir_static_count(operand) == channels && fits_within(operand, other);
}

static bool as_affine(ir_value *value, const ir_node *user, affine *found)
{
    if (!is_private_to(value, user))
        return false;
    const ir_node *node = value->node;
    for (int side = 0; side < 2 && ir_function_of(node) == FN_ADD && !found->bias; side++) {
        found->bias = node->inputs[1 - side];
        if (is_channel_constant(found->bias, node->inputs[side]) &&
            as_affine(node->inputs[side], node, found))
            return true;
        found->bias = NULL;
    }
    found->product = node;
    return epilogue_in(node->op, node->attributes) && !has_epilogue(node) &&
           node->inputs[1]->data && node->inputs[1]->layout == TVMB_LAYOUT_STRIDED;
}

/* An infinite weight would make NaN of what was infinite, and of zero padding. */
static bool is_finite(const ir_value *constant)
{
    for (int64_t i = 0; i < ir_static_count(constant); i++) {
        if (!isfinite(scalar_load(constant->dtype, constant->data, i).f))
            return false;
    }
    return true;
}

static ir_value *fold_shift(ir_builder *b, const affine *layer, function_id function,
                            ir_value *shift)
{
    if (!layer->bias && function == FN_ADD)
        return NULL;
    ir_value *bias =
        layer->bias ? ir_binary(b, function, layer->bias, shift) : ir_unary(b, FN_NEGATE, shift);
    return ir_binary(b, FN_ADD, layer->product->outputs[0], folded(b, bias));
}

static ir_value *fold_scale(ir_builder *b, const affine *layer, function_id function,
                            ir_value *scale)
{
    ir_value *weights = layer->product->inputs[1];
    ir_value *factors = folded(b, ir_binary(b, function, ir_number(b, scale->dtype, 1), scale));
    if (weights->uses > 1)
        return NULL;
    factors = ir_reshape(b, factors, LIST(ir_static_count(factors)));
    weights = folded(b, ir_binary(b, FN_MULTIPLY, weights, factors));
    ir_value *bias =
        layer->bias ? folded(b, ir_binary(b, FN_MULTIPLY, layer->bias, factors)) : NULL;
    if (!is_finite(factors) || !is_finite(weights) || (bias && !is_finite(bias)))
        return NULL;

    ir_value *inputs[] = {layer->product->inputs[0], weights};
    b->source = layer->product->source;
    ir_value *product = rebuild(b, layer->product, inputs);
    return bias ? ir_binary(b, FN_ADD, product, bias) : product;
}

static ir_value *fold_channel_constant(ir_builder *b, const ir_node *node, function_id function)
{
    bool shifts = function == FN_ADD || function == FN_SUBTRACT;
    int sides = function == FN_ADD || function == FN_MULTIPLY ? 2 : shifts || function == FN_DIVIDE;
    for (int side = 0; side < sides; side++) {
        affine layer = {0};
        ir_value *constant = node->inputs[1 - side];
        if (is_channel_constant(constant, node->inputs[side]) &&
            as_affine(node->inputs[side], node, &layer))
            return (shifts ? fold_shift : fold_scale)(b, &layer, function, constant);
    }
    return NULL;
}

static ir_value *fold_padding(ir_builder *b, const ir_node *node)
{
    /* An input that no convolution made is padded before it is transposed. */
    const ir_node *transpose = ir_made_by(node->inputs[0], IR_TRANSPOSE);
    const ir_node *padding = ir_made_by((transpose ? transpose : node)->inputs[0], OP_PAD);
    if (!padding || !is_exactly(padding->inputs[1], 0))
        return NULL;

    int rank = node->inputs[0]->rank;
    int_list order = transpose ? ((const transpose_attributes *)transpose->attributes)->order
                               : ir_axes_up_to(rank);
    const pad_attributes *pad = padding->attributes;
    conv_attributes conv = *(const conv_attributes *)node->attributes;
    for (int axis = 0; axis < rank; axis++) {
        dim low = pad->low.at[order.at[axis]];
        dim high = pad->high.at[order.at[axis]];
        if (low == 0 && high == 0)
            continue;
        if (axis == 0 || axis == rank - 1 || conv.input_dilations.at[axis - 1] != 1)
            return NULL;
        conv.window.pad_low.at[axis - 1] = dim_add(b->dims, conv.window.pad_low.at[axis - 1], low);
        conv.window.pad_high.at[axis - 1] =
            dim_add(b->dims, conv.window.pad_high.at[axis - 1], high);
    }
    return ir_emit(b, OP_CONV, &conv,
                   VALUES(ir_transpose(b, padding->inputs[0], order), node->inputs[1]));
}

static ir_value *fold(ir_builder *b, ir_node *node, void *state)
{
    (void)state;
    if (node->op == OP_CONV && !has_epilogue(node))
        return fold_padding(b, node);
    if (ir_function_of(node) == FN_CAST)
        return fold_requantizing(b, node);
    /* Narrow weights would lose accuracy by being rounded again. */
    bool wide = node->op == OP_MAP &&
                (node->outputs[0]->dtype == TVMB_F32 || node->outputs[0]->dtype == TVMB_F64);
    return wide ? fold_channel_constant(b, node, ir_function_of(node)) : NULL;
}

void fold_into_products(ir_module *module)
{
    rewrite(module, fold, NULL);
}
