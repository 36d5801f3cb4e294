/* Recognises attention: softmax(q k) v, with scales, masks and reshapes of the batch axes between
 * the two products. The scores are then never stored. */
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

#include <math.h>
#include <string.h>

enum {
    MAX_STEPS = 8
};

/* A fill this low swallows any score added to it, so to select it and to add it are the same. */
#define SWALLOWING_FILL (-1e30)

/* What happens to the scores on their way from the first product to the second. */
typedef struct scores_path {
    const ir_node *product;
    const ir_node *steps[MAX_STEPS]; /* the last first */
    int sides[MAX_STEPS];            /* the operand of each that is the scores */
    int count;
    bool zero_masked_rows;
} scores_path;

static bool regroups_batch(const ir_node *node)
{
    if (!node || node->op != IR_RESHAPE)
        return false;
    const ir_value *from = node->inputs[0];
    const ir_value *to = node->outputs[0];
    return from->rank >= 2 && to->rank >= 2 &&
           from->shape[from->rank - 1] == to->shape[to->rank - 1] &&
           from->shape[from->rank - 2] == to->shape[to->rank - 2];
}

/* Whether the node scales, masks or regroups this operand. */
static bool passes_scores(const ir_node *node, int side)
{
    double number;
    switch (ir_function_of(node)) {
    case FN_ADD:
        return true;
    case FN_MULTIPLY:
    case FN_DIVIDE:
        return (side == 0 || ir_function_of(node) == FN_MULTIPLY) &&
               is_number(node->inputs[1 - side], &number) && number > 0 && isfinite(number) &&
               ir_same_shape(node->inputs[side], node->outputs[0]);
    case FN_SELECT:
        return side > 0 && is_number(node->inputs[3 - side], &number) && number <= SWALLOWING_FILL;
    default:
        return regroups_batch(node);
    }
}

/* Follows private values back to a product. */
static bool trace_scores(scores_path *path, const ir_value *scores, const ir_node *user)
{
    const ir_node *node = scores->node;
    if (!node || scores->uses != 1 || node->parent != user->parent || scores->rank < 2)
        return false;
    if (node->op == OP_MATMUL) {
        path->product = node;
        return !has_epilogue(node);
    }
    for (int side = 0; side < node->input_count && path->count < MAX_STEPS; side++) {
        path->steps[path->count] = node;
        path->sides[path->count++] = side;
        if (passes_scores(node, side) && trace_scores(path, node->inputs[side], node))
            return true;
        path->count--;
    }
    return false;
}

/* The weights before select(isnan(weights), 0, weights), which exporters add for masked rows. */
static const ir_value *before_nan_guard(const ir_value *value)
{
    const ir_node *select = made_by_function(value, FN_SELECT);
    const ir_node *test = select ? made_by_function(select->inputs[0], FN_NOT_EQUAL) : NULL;
    if (!test || value->uses != 1 || select->inputs[0]->uses != 1 ||
        !is_exactly(select->inputs[1], 0))
        return NULL;
    const ir_value *weights = select->inputs[2];
    bool guards = test->inputs[0] == weights && test->inputs[1] == weights && weights->uses == 3;
    return guards && ir_same_shape(weights, value) ? weights : NULL;
}

static bool trace_path(scores_path *path, const ir_node *last_product)
{
    const ir_value *weights = last_product->inputs[0];
    if (regroups_batch(weights->node) && weights->uses == 1)
        weights = weights->node->inputs[0];
    const ir_value *unguarded = before_nan_guard(weights);
    path->zero_masked_rows = unguarded != NULL;
    const ir_node *softmax = ir_made_by(unguarded ? unguarded : weights, OP_SOFTMAX);
    return softmax && (unguarded || weights->uses == 1) &&
           softmax->parent == last_product->parent &&
           !((const softmax_attributes *)softmax->attributes)->logarithm &&
           trace_scores(path, softmax->inputs[0], softmax);
}

/* ---- Building the call ---- */

typedef struct operands {
    ir_value *q; /* [batch..., L, D] */
    ir_value *k; /* [batch..., D, S] */
    ir_value *mask;
    double scale;
} operands;

/* The batch axes of `like`, then these two. */
static dim_list matrices_like(const ir_value *like, dim rows, dim columns)
{
    dim_list shape = ir_shape_of(like);
    shape.at[shape.count - 2] = rows;
    shape.at[shape.count - 1] = columns;
    return shape;
}

static dim from_end(const ir_value *value, int axis)
{
    return axis <= value->rank ? value->shape[value->rank - axis] : 1;
}

static ir_value *broadcast_batch(ir_builder *b, ir_value *x, const ir_value *like)
{
    return ir_broadcast(b, x, matrices_like(like, from_end(x, 2), from_end(x, 1)));
}

static ir_value *regroup(ir_builder *b, ir_value *x, const ir_value *from, const ir_value *to)
{
    return ir_reshape(b, broadcast_batch(b, x, from),
                      matrices_like(to, from_end(x, 2), from_end(x, 1)));
}

/* Takes positive factors out of q or k, from under views too. */
static ir_value *without_scale(ir_builder *b, ir_value *x, double *scale, int depth)
{
    double factor = 1;
    ir_value *bare = unscaled(x, &factor);
    if (!(factor > 0 && isfinite(factor)))
        return x;
    *scale *= factor;
    if (!depth || !bare->node || !ir_is_view(bare->node->op))
        return bare;
    ir_value *inner = without_scale(b, bare->node->inputs[0], scale, depth - 1);
    return inner == bare->node->inputs[0] ? bare : rebuild(b, bare->node, &inner);
}

static void add_mask(ir_builder *b, operands *so_far, ir_value *mask)
{
    so_far->mask = so_far->mask ? ir_binary(b, FN_ADD, so_far->mask, mask) : mask;
}

static void apply_step(ir_builder *b, operands *so_far, const ir_node *node, int side)
{
    const ir_value *result = node->outputs[0];
    double factor = 1;
    if (node->op == IR_RESHAPE) {
        so_far->q = regroup(b, so_far->q, node->inputs[0], result);
        so_far->k = regroup(b, so_far->k, node->inputs[0], result);
        if (so_far->mask)
            so_far->mask = regroup(b, so_far->mask, node->inputs[0], result);
    } else if (ir_function_of(node) == FN_ADD) {
        add_mask(b, so_far, node->inputs[1 - side]);
    } else if (ir_function_of(node) == FN_SELECT) {
        ir_value *inputs[] = {node->inputs[0], node->inputs[1], node->inputs[2]};
        inputs[side] = so_far->mask ? so_far->mask : ir_number(b, result->dtype, 0);
        so_far->mask = rebuild(b, node, inputs);
    } else if (scaled_operand(result, &factor)) {
        so_far->scale *= factor;
        if (so_far->mask)
            so_far->mask = ir_binary_number(b, FN_MULTIPLY, so_far->mask, factor);
    }
}

/* [batch..., rows, columns] as [B, H, rows, columns], where `frame` has the batch axes. */
static ir_value *with_four_axes(ir_builder *b, ir_value *x, const ir_value *frame)
{
    if (frame->rank > 4)
        return ir_flatten(b, broadcast_batch(b, x, frame), 0, frame->rank - 3);
    return ir_reshape(b, x, LIST(from_end(x, 4), from_end(x, 3), from_end(x, 2), from_end(x, 1)));
}

/* The softmax's operand has been broadcast by the masks, and so are q and k here. */
static ir_value *emit_attention(ir_builder *b, const operands *parts, ir_value *v,
                                const ir_value *frame, const attention_attributes *attention)
{
    dim depth = from_end(parts->q, 1);
    ir_value *inputs[4];
    inputs[0] = ir_broadcast(b, parts->q, matrices_like(frame, from_end(frame, 2), depth));
    inputs[1] = ir_broadcast(b, parts->k, matrices_like(frame, depth, from_end(frame, 1)));
    inputs[2] = broadcast_batch(b, v, frame);
    for (int i = 0; i < 3; i++)
        inputs[i] = ir_transpose(b, with_four_axes(b, inputs[i], frame),
                                 i == 1 ? LIST(0, 3, 1, 2) : LIST(0, 2, 1, 3));
    inputs[3] = parts->mask ? with_four_axes(b, parts->mask, frame) : NULL;
    ir_value *result = ir_emit(b, OP_ATTENTION, attention, inputs, parts->mask ? 4 : 3);
    return ir_transpose(b, result, LIST(0, 2, 1, 3));
}

static bool same_batch(const ir_value *left, const ir_value *right)
{
    return memcmp(left->shape, right->shape, (size_t)(left->rank - 2) * sizeof(dim)) == 0;
}

/* Applies the steps up to the last that is no reshape, and gives the scores as they are there. The
 * later reshapes are undone on v instead, so that the mask is never repeated in memory. */
static const ir_value *apply_steps(ir_builder *b, const scores_path *path, operands *parts)
{
    int last = 0;
    while (last < path->count && path->steps[last]->op == IR_RESHAPE)
        last++;
    *parts = (operands){.scale = 1};
    parts->q = without_scale(b, path->product->inputs[0], &parts->scale, MAX_STEPS);
    parts->k = without_scale(b, path->product->inputs[1], &parts->scale, MAX_STEPS);
    for (int i = path->count - 1; i >= last; i--)
        apply_step(b, parts, path->steps[i], path->sides[i]);
    return (last < path->count ? path->steps[last] : path->product)->outputs[0];
}

static ir_value *recognize(ir_builder *b, ir_node *node, void *state)
{
    (void)state;
    scores_path path = {0};
    if (node->op != OP_MATMUL || has_epilogue(node) || !trace_path(&path, node))
        return NULL;
    /* With constants on the right these are two dense layers, whose weights are better packed. */
    ir_value *v = node->inputs[1];
    if (v->data || path.product->inputs[1]->data)
        return NULL;

    operands parts;
    const ir_value *weights = node->inputs[0];
    const ir_value *result = node->outputs[0];
    const ir_value *frame = apply_steps(b, &path, &parts);
    if (ir_same_shape(frame, weights)) {
        tensor_type widened = ir_type_of(result); /* by the batch axes of v */
        widened.shape[widened.rank - 1] = from_end(weights, 1);
        frame = ir_new_value(b->module, &widened, false);
    } else if (same_batch(weights, result)) {
        v = regroup(b, v, result, frame);
    } else {
        return NULL;
    }
    attention_attributes attention = {.scale = parts.scale,
                                      .zero_masked_rows = path.zero_masked_rows};
    return ir_reshape(b, emit_attention(b, &parts, v, frame, &attention), ir_shape_of(result));
}

void recognize_attention(ir_module *module)
{
    rewrite(module, recognize, NULL);
}
