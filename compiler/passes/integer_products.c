/* A product or convolution of dequantised operands becomes an integer product of their codes, and
 * a scaling of its sums. The weights are packed by ordinary ops, which fold if they are constant.
 */
#include "compiler/passes/codes.h"
#include "compiler/passes/passes.h"

/* Sums of this many products of differences up to 255 cannot wrap. */
enum {
    MOST_UNWRAPPED_TERMS = INT32_MAX / (UINT8_MAX * UINT8_MAX)
};

/* Whether a zero or scale of the weights, which may be NULL, is the same down each column. */
static bool is_by_column(const ir_value *parameter)
{
    return !parameter || parameter->rank == 0 ||
           ir_static_count(parameter) == parameter->shape[parameter->rank - 1];
}

static ir_value *as_vector(ir_builder *b, ir_value *parameter)
{
    return parameter->rank ? ir_flatten(b, parameter, 0, parameter->rank) : parameter;
}

/* As i32, less what makes codes of their dtype into those of `dtype`. */
static ir_value *widen_as(ir_builder *b, ir_value *codes, tvmb_dtype dtype)
{
    ir_value *wide = folded(b, ir_cast(b, codes, TVMB_I32));
    if (codes->dtype == dtype)
        return wide;
    return ir_binary_number(b, FN_ADD, wide, dtype == TVMB_U8 ? -INT8_MIN : INT8_MIN);
}

/* From [K, O] to [O / 16, K / 4, 16, 4]. */
static ir_value *in_quads(ir_builder *b, ir_value *matrix)
{
    int64_t quads = dim_ceil_divide(b->dims, matrix->shape[0], INTEGER_QUAD);
    int64_t panels = dim_ceil_divide(b->dims, matrix->shape[1], INTEGER_PANEL);
    pad_attributes filling = {LIST(0, 0), LIST(quads * INTEGER_QUAD - matrix->shape[0],
                                               panels * INTEGER_PANEL - matrix->shape[1])};
    matrix = ir_pad(b, matrix, &filling, PAD_CONSTANT, NULL);
    matrix = ir_reshape(b, matrix, LIST(quads, INTEGER_QUAD, panels, INTEGER_PANEL));
    return ir_transpose(b, matrix, LIST(2, 0, 3, 1));
}

/* Of i8 [K, O], as i32 [O], with no wide copy in between. */
static ir_value *column_sums(ir_builder *b, ir_value *matrix)
{
    const program_step widen[] = {{FN_INPUT, TVMB_I8}, {FN_CAST, TVMB_I32}};
    reduce_attributes sum = {REDUCE_SUM, LIST(0), {widen, COUNT_OF(widen)}};
    return as_vector(b, ir_emit(b, OP_REDUCE, &sum, &matrix, 1));
}

/* The sum of (x - x.zero) (w - w.zero) is that of x (w - w.zero), less x.zero times the sum of
 * w - w.zero. */
static ir_value *multiply_codes(ir_builder *b, const integer_product_attributes *attributes,
                                const quantized *x, const quantized *w)
{
    ir_value *matrix = ir_flatten(b, w->codes, 0, w->codes->rank - 1);
    if (matrix->dtype == TVMB_U8)
        matrix = ir_bitcast(b, ir_binary_number(b, FN_XOR, matrix, -INT8_MIN), TVMB_I8);
    ir_value *zeros =
        ir_broadcast_to(b, widen_as(b, as_vector(b, w->zero), TVMB_I8), LIST(matrix->shape[1]));
    zeros = folded(b, zeros);
    ir_value *deficits = ir_subtract(b, ir_binary_dim(b, FN_MULTIPLY, zeros, matrix->shape[0]),
                                     column_sums(b, matrix));
    ir_value *offsets = ir_multiply(b, deficits, widen_as(b, x->zero, TVMB_U8));
    return ir_emit(b, OP_INTEGER_PRODUCT, attributes,
                   VALUES(x->codes, in_quads(b, matrix), x->zero, zeros, offsets));
}

/* Groups that are narrower than a panel leave lanes idle, so neighbours become one group, in which
 * each has weights of zero for the channels of the others. Depthwise ones have a kernel. */
static void merge_groups(ir_builder *b, integer_product_attributes *attributes, quantized *w)
{
    int last = w->codes->rank - 1;
    int64_t depth = w->codes->shape[last - 1];
    int64_t width = w->codes->shape[last] / attributes->groups;
    int64_t merged = depth * width > 1 ? INTEGER_PANEL / width : 1;
    while (merged > 1 && attributes->groups % merged)
        merged--;
    if (merged <= 1 || last + 2 > TVMB_MAX_RANK)
        return;

    ir_value *owners = ir_iota(b, TVMB_I64, w->codes->shape[last]);
    owners = ir_binary_dim(b, FN_REMAINDER, ir_binary_dim(b, FN_DIVIDE, owners, width), merged);
    ir_value *is_own = ir_binary(b, FN_EQUAL, ir_iota_along(b, TVMB_I64, merged, 0, 3), owners);
    ir_value *blocks =
        ir_select(b, is_own, ir_unsqueeze(b, w->codes, LIST(last - 1)), as_vector(b, w->zero));
    w->codes = ir_flatten(b, blocks, last - 1, last + 1);
    attributes->groups /= merged;
}

static ir_value *scale_sums(ir_builder *b, ir_value *sums, ir_value *by_row, ir_value *by_column)
{
    if (by_column)
        by_column = as_vector(b, by_column);
    if (by_row && by_column && by_row->rank == 0)
        return ir_multiply(b, sums, ir_multiply(b, by_column, by_row));
    sums = by_row ? ir_multiply(b, sums, by_row) : sums;
    return by_column ? ir_multiply(b, sums, by_column) : sums;
}

/* False if the node is no product that an integer one can stand for. */
static bool read_product(const ir_node *node, integer_product_attributes *attributes)
{
    if (!epilogue_in(node->op, node->attributes) || has_epilogue(node))
        return false;
    const ir_value *w = node->inputs[1];
    int64_t weights = ir_static_count(w);
    if (weights <= 0 ||
        (dtype_is_float(w->dtype) && weights / w->shape[w->rank - 1] > MOST_UNWRAPPED_TERMS))
        return false;
    *attributes = (integer_product_attributes){.groups = 1};
    if (node->op == OP_MATMUL)
        return w->rank == 2;

    const conv_attributes *conv = node->attributes;
    attributes->window = conv->window;
    attributes->groups = conv->groups;
    for (int axis = 0; axis < w->rank - 2; axis++) {
        attributes->size.at[attributes->size.count++] = w->shape[axis];
        if (conv->input_dilations.at[axis] > 1)
            return false;
    }
    return true;
}

static ir_value *use_integers(ir_builder *b, ir_node *node, void *found_any)
{
    integer_product_attributes attributes;
    quantized x;
    quantized w;
    if (!read_product(node, &attributes) || !as_quantized(b, node->inputs[0], &x) ||
        !as_quantized(b, node->inputs[1], &w))
        return NULL;
    bool scales_rows = !x.scale || x.scale->rank == 0 ||
                       (node->op == OP_MATMUL && x.scale->shape[x.scale->rank - 1] == 1);
    if (x.zero->rank > 0 || !scales_rows || !is_by_column(w.zero) || !is_by_column(w.scale))
        return NULL;
    *(bool *)found_any = true;
    merge_groups(b, &attributes, &w);
    ir_value *sums = ir_cast(b, multiply_codes(b, &attributes, &x, &w), node->outputs[0]->dtype);
    return scale_sums(b, sums, x.scale, w.scale);
}

void use_integer_products(ir_module *module)
{
    bool found_any = false;
    rewrite(module, use_integers, &found_any);
    /* Weights that many products share must be packed once, or they would use up the budget of
     * folding. */
    if (found_any)
        tidy(module);
}
