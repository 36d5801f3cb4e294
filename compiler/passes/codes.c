/* Finds dequantised tensors, and keeps them as codes through the ops that only move elements. */
#include "compiler/passes/codes.h"

#include "compiler/passes/passes.h"
#include "compiler/passes/regroup.h"

#include <string.h>

/* The nodes looked at for one tensor, which keeps the time linear. */
enum {
    BUDGET = 128
};

/* ---- Dequantising ---- */

static ir_value *as_scalar(ir_builder *b, ir_value *parameter)
{
    return parameter && ir_static_count(parameter) == 1 ? ir_reshape(b, parameter, (dim_list){0})
                                                        : parameter;
}

ir_value *widened_codes(const ir_value *value)
{
    ir_value *codes = operand_of(value, FN_CAST);
    return codes && dtype_is_code(codes->dtype) ? codes : NULL;
}

/* The same numbers in the dtype of the codes, or NULL if they may not be. */
static ir_value *narrowed(ir_builder *b, ir_value *zero, tvmb_dtype dtype)
{
    if (ir_made_by(zero, IR_RESHAPE)) {
        ir_value *before = narrowed(b, zero->node->inputs[0], dtype);
        return before ? rebuild(b, zero->node, &before) : NULL;
    }
    ir_value *codes = widened_codes(zero);
    if (codes || !zero->data)
        return codes && codes->dtype == dtype ? codes : NULL;
    codes = folded(b, ir_cast(b, zero, dtype));
    const ir_value *again = folded(b, ir_cast(b, codes, zero->dtype));
    size_t size = (size_t)ir_static_count(zero) * tvmb_dtype_size(zero->dtype);
    return again->data && memcmp(again->data, zero->data, size) == 0 ? codes : NULL;
}

static bool as_centred(ir_builder *b, ir_value *value, quantized *found)
{
    const ir_node *difference = made_by_function(value, FN_SUBTRACT);
    ir_value *codes = widened_codes(difference ? difference->inputs[0] : value);
    if (!codes || !ir_same_shape(codes, value))
        return false;
    ir_value *zero = difference ? narrowed(b, difference->inputs[1], codes->dtype)
                                : ir_integer(b, codes->dtype, 0);
    *found = (quantized){codes, as_scalar(b, zero)};
    return zero != NULL;
}

static bool as_dequantized(ir_builder *b, ir_value *value, quantized *found)
{
    if (value->dtype != TVMB_F32 && value->dtype != TVMB_I32)
        return false;
    const ir_node *product = made_by_function(value, FN_MULTIPLY);
    for (int side = 0; product && side < 2; side++) {
        if (ir_same_shape(product->inputs[side], value) &&
            as_centred(b, product->inputs[side], found)) {
            found->scale = as_scalar(b, product->inputs[1 - side]);
            return true;
        }
    }
    return as_centred(b, value, found);
}

/* Takes a zero or scale through a view. False if it cannot follow. */
static bool follow_view(ir_builder *b, const ir_node *view, ir_value **parameter)
{
    const ir_value *from = view->inputs[0];
    if (!*parameter || (*parameter)->rank == 0)
        return true;
    if (view->op == IR_TRANSPOSE)
        *parameter = rebuild(b, view, (ir_value *[]){ir_raise_rank(b, *parameter, from->rank)});
    else if (view->op == IR_RESHAPE)
        *parameter =
            reshape_operand(b, *parameter, ir_shape_of(from), ir_shape_of(view->outputs[0]));
    return rearranges(view) && *parameter;
}

static bool through_views(ir_builder *b, ir_value *value, int budget, quantized *found)
{
    const ir_node *view = value->node;
    if (!view || !ir_is_view(view->op))
        return as_dequantized(b, value, found);
    if (budget == 0 || !through_views(b, view->inputs[0], budget - 1, found) ||
        !follow_view(b, view, &found->zero) || !follow_view(b, view, &found->scale))
        return false;
    found->codes = rebuild(b, view, &found->codes);
    return true;
}

bool as_quantized(ir_builder *b, ir_value *value, quantized *found)
{
    return through_views(b, value, BUDGET, found);
}

/* ---- Quantising again ---- */

/* cast(round_even(x / scale) + zero) */
typedef struct quantizer {
    double scale;
    double zero;
    tvmb_dtype dtype;
} quantizer;

/* How many of the node's first inputs give its elements, if it only picks among them in a way that
 * an ascending function of the elements would not change. */
static int moved_inputs(const ir_node *node)
{
    if (!node)
        return 0;
    switch (node->op) {
    case OP_CONCAT:
    case OP_PAD:
        return node->input_count;
    case OP_POOL:
        return ((const pool_attributes *)node->attributes)->kind == REDUCE_MAX;
    case OP_GATHER:
        return ((const gather_attributes *)node->attributes)->numbers.bounds != BOUNDS_SKIP;
    default:
        return ir_is_view(node->op);
    }
}

static bool is_made_of_codes(ir_builder *b, ir_value *value, int *budget)
{
    int moved = moved_inputs(value->node);
    if (--*budget < 0)
        return false;
    for (int i = 0; i < moved; i++) {
        if (!is_made_of_codes(b, value->node->inputs[i], budget))
            return false;
    }
    return moved || is_immediate(value) || as_dequantized(b, value, &(quantized){0});
}

/* The codes that the quantiser would give back, or NULL. */
static ir_value *restored_codes(ir_builder *b, ir_value *value, const quantizer *to)
{
    quantized from;
    scalar zero;
    bool is_same = as_dequantized(b, value, &from) && from.codes->dtype == to->dtype &&
                   (from.scale ? is_exactly(from.scale, to->scale) : to->scale == 1) &&
                   ir_is_splat(from.zero, &zero) && (double)zero.i == to->zero;
    return is_same ? from.codes : NULL;
}

/* Does what the quantiser does after dividing. */
static ir_value *round_to_codes(ir_builder *b, ir_value *steps, const quantizer *to)
{
    steps = ir_unary(b, FN_ROUND_EVEN, steps);
    return ir_cast(b, to->zero != 0 ? ir_binary_number(b, FN_ADD, steps, to->zero) : steps,
                   to->dtype);
}

static ir_value *quantize_sources(ir_builder *b, ir_value *value, const quantizer *to)
{
    const ir_node *node = value->node;
    int moved = moved_inputs(node);
    if (moved) {
        ir_value *inputs[OP_MAX_INPUTS];
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = i < moved ? quantize_sources(b, node->inputs[i], to) : node->inputs[i];
        b->source = node->source;
        return rebuild(b, node, inputs);
    }
    ir_value *codes = restored_codes(b, value, to);
    return codes ? codes : round_to_codes(b, ir_binary_number(b, FN_DIVIDE, value, to->scale), to);
}

/* Whether it divides by one number, by which no code overflows or underflows. */
static bool is_plain_divisor(const ir_node *quotient, double *scale)
{
    return is_number(quotient->inputs[1], scale) && *scale > 0x1p-60 && *scale < 0x1p60 &&
           ir_same_shape(quotient->inputs[0], quotient->outputs[0]);
}

/* What the value quantises, or NULL. */
static ir_value *quantized_operand(const ir_value *value, quantizer *to)
{
    *to = (quantizer){1, 0, value->dtype};
    const ir_value *sum = dtype_is_code(value->dtype) ? operand_of(value, FN_CAST) : NULL;
    if (!sum || sum->dtype != TVMB_F32)
        return NULL;
    double zero = 0;
    const ir_value *rounded = beside_number(sum, FN_ADD, &zero);
    to->zero = rounded ? zero : 0;
    ir_value *steps = operand_of(rounded ? rounded : sum, FN_ROUND_EVEN);
    const ir_node *quotient = steps ? made_by_function(steps, FN_DIVIDE) : NULL;
    if (!quotient)
        return steps;
    return is_plain_divisor(quotient, &to->scale) ? quotient->inputs[0] : NULL;
}

static ir_value *keep_codes(ir_builder *b, ir_node *node, void *state)
{
    (void)state;
    quantizer to;
    ir_value *real = node->op == OP_MAP ? quantized_operand(node->outputs[0], &to) : NULL;
    if (!real)
        return NULL;
    if (!moved_inputs(real->node))
        return restored_codes(b, real, &to);
    return is_made_of_codes(b, real, &(int){BUDGET}) ? quantize_sources(b, real, &to) : NULL;
}

void keep_quantized(ir_module *module)
{
    rewrite(module, keep_codes, NULL);
}

/* ---- Dividing ahead of time ---- */

static bool is_whole(const ir_value *value)
{
    const ir_value *shifted = operand_of(value, FN_SUBTRACT);
    const ir_value *integers = operand_of(shifted ? shifted : value, FN_CAST);
    return integers && dtype_is_integer(integers->dtype);
}

/* The value over a positive divisor, if that takes no work at run time; else NULL. */
static ir_value *divided(ir_builder *b, ir_value *value, ir_value *divisor, int *budget)
{
    if (value->data)
        return folded(b, ir_divide(b, value, divisor));
    const ir_node *node = value->node;
    function_id function = ir_function_of(node);
    if (--*budget < 0)
        return NULL;
    if (function == FN_MULTIPLY && node->inputs[1]->data && is_whole(node->inputs[0]))
        return ir_multiply(b, node->inputs[0], divided(b, node->inputs[1], divisor, budget));
    bool distributes = function == FN_ADD || function == FN_SUBTRACT || function == FN_MINIMUM ||
                       function == FN_MAXIMUM;
    ir_value *left =
        distributes && value->uses == 1 ? divided(b, node->inputs[0], divisor, budget) : NULL;
    ir_value *right = left ? divided(b, node->inputs[1], divisor, budget) : NULL;
    return right ? ir_binary(b, function, left, right) : NULL;
}

ir_value *fold_requantizing(ir_builder *b, const ir_node *node)
{
    quantizer to;
    ir_value *real = quantized_operand(node->outputs[0], &to);
    if (!real || to.scale == 1)
        return NULL;
    ir_value *steps = divided(b, real, ir_number(b, TVMB_F32, to.scale), &(int){BUDGET});
    return steps ? round_to_codes(b, steps, &to) : NULL;
}
