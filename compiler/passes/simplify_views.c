/* Moves views out of the way of patterns: broadcasts go last, where maps absorb them, and a reshape
 * goes down to where another may undo it. */
#include "compiler/passes/simplify_views.h"

#include "compiler/passes/regroup.h"
#include "compiler/passes/rewrite.h"

#include <string.h>

/* ---- Views before maps ---- */

static bool repeats_along(const ir_value *constant, int axis)
{
    size_t slice = tvmb_dtype_size(constant->dtype);
    for (int inner = axis + 1; inner < constant->rank; inner++)
        slice *= (size_t)constant->shape[inner];
    size_t block = slice * (size_t)constant->shape[axis];
    size_t size = (size_t)ir_static_count(constant) * tvmb_dtype_size(constant->dtype);
    const char *bytes = constant->data;
    for (size_t at = 0; at < size; at += block) {
        if (memcmp(bytes + at, bytes + at + slice, block - slice) != 0)
            return false;
    }
    return size > 0;
}

/* The smallest tensor that broadcasts to this one. */
static ir_value *before_broadcast(ir_builder *b, ir_value *value)
{
    scalar element;
    if (value->rank > 0 && ir_static_count(value) != 1 && ir_is_splat(value, &element)) {
        void *data = ARENA_NEW(b->memory, scalar, 1);
        scalar_store(value->dtype, data, 0, element);
        return ir_constant(b, value->dtype, (dim_list){0}, data);
    }
    /* The builder has folded the broadcast of a small constant. */
    for (int axis = 0; value->data && axis < value->rank; axis++) {
        if (value->shape[axis] > 1 && repeats_along(value, axis))
            value = folded(b, ir_slice(b, value, axis, 0, 1, 1));
    }
    return ir_made_by(value, IR_BROADCAST) ? value->node->inputs[0] : value;
}

ir_value *drop_broadcasts(ir_builder *b, const ir_node *map)
{
    ir_value *inputs[OP_MAX_INPUTS];
    bool changed = false;
    for (int i = 0; i < map->input_count; i++) {
        inputs[i] = before_broadcast(b, map->inputs[i]);
        changed |= inputs[i] != map->inputs[i];
    }
    return changed ? ir_broadcast(b, rebuild(b, map, inputs), ir_shape_of(map->outputs[0])) : NULL;
}

/* The reduction or map of which the value only leaves out axes of size 1, or NULL. */
static ir_value *before_squeeze(const ir_value *value)
{
    ir_value *before = ir_made_by(value, IR_RESHAPE) ? value->node->inputs[0] : NULL;
    if (!before || !(ir_made_by(before, OP_REDUCE) || ir_made_by(before, OP_MAP)))
        return NULL;
    int kept = 0;
    for (int axis = 0; axis < before->rank; axis++) {
        if (kept < value->rank && before->shape[axis] == value->shape[kept])
            kept++;
        else if (before->shape[axis] != 1)
            return NULL;
    }
    return kept == value->rank ? before : NULL;
}

ir_value *map_before_squeeze(ir_builder *b, const ir_node *map)
{
    const ir_value *result = map->outputs[0];
    const ir_value *first = NULL;
    ir_value *inputs[OP_MAX_INPUTS];
    for (int i = 0; i < map->input_count; i++) {
        inputs[i] = map->inputs[i];
        if (is_immediate(inputs[i]))
            continue;
        inputs[i] = ir_same_shape(inputs[i], result) ? before_squeeze(inputs[i]) : NULL;
        if (!inputs[i] || (first && !ir_same_shape(first, inputs[i])))
            return NULL;
        first = inputs[i];
    }
    return first ? ir_reshape(b, rebuild(b, map, inputs), ir_shape_of(result)) : NULL;
}

/* ---- Views of views ---- */

static ir_value *view_before_broadcast(ir_builder *b, const ir_node *view)
{
    const ir_value *repeated = view->inputs[0];
    dim_list shape = ir_shape_of(view->outputs[0]);
    ir_value *x = repeated->node->inputs[0];
    if (view->op == IR_TRANSPOSE) {
        x = ir_raise_rank(b, x, repeated->rank);
        return ir_broadcast(b, rebuild(b, view, &x), shape);
    }
    x = reshape_operand(b, x, ir_shape_of(repeated), shape);
    return x ? ir_broadcast(b, x, shape) : NULL;
}

/* Merging axes can cost a copy that moving them one by one does not. So merge after transposing,
 * where a following reshape may undo it. */
static ir_value *transpose_before_merge(ir_builder *b, const ir_node *node)
{
    const ir_node *reshape = ir_made_by(node->inputs[0], IR_RESHAPE);
    if (!reshape || !ir_made_by(reshape->inputs[0], IR_TRANSPOSE))
        return NULL;
    axis_group groups[MAX_AXIS_GROUPS];
    axis_group merged_into[TVMB_MAX_RANK] = {0};
    int_list order = {0};
    int count = find_axis_groups(b->dims, ir_shape_of(reshape->inputs[0]),
                                 ir_shape_of(node->inputs[0]), groups);
    for (const axis_group *group = groups; group < groups + count; group++) {
        if (group->to_end - group->to_first > 1)
            return NULL;
        if (group->to_end > group->to_first)
            merged_into[group->to_first] = *group;
        else
            for (int axis = group->from_first; axis < group->from_end; axis++)
                ir_list_push(b, &order, axis);
    }

    const int_list *coarse = &((const transpose_attributes *)node->attributes)->order;
    for (int i = 0; i < coarse->count; i++) {
        const axis_group *group = &merged_into[coarse->at[i]];
        for (int axis = group->from_first; axis < group->from_end; axis++)
            ir_list_push(b, &order, axis);
    }
    return ir_reshape(b, ir_transpose(b, reshape->inputs[0], order), ir_shape_of(node->outputs[0]));
}

/* The converse: axes that are merged, transposed and split again need never have been merged. The
 * rows of a product count as merged. */
static ir_value *split_before_transpose(ir_builder *b, const ir_node *node)
{
    const ir_node *transpose = ir_made_by(node->inputs[0], IR_TRANSPOSE);
    const ir_value *result = node->outputs[0];
    if (!transpose || result->rank <= node->inputs[0]->rank ||
        !(ir_made_by(transpose->inputs[0], IR_RESHAPE) ||
          ir_made_by(transpose->inputs[0], OP_MATMUL)))
        return NULL;
    axis_group groups[MAX_AXIS_GROUPS];
    int count =
        find_axis_groups(b->dims, ir_shape_of(node->inputs[0]), ir_shape_of(result), groups);
    for (int i = 0; i < count; i++) {
        if (groups[i].from_first != i || groups[i].from_end != i + 1)
            return NULL;
    }

    int_list places =
        ir_inverse_order(&((const transpose_attributes *)transpose->attributes)->order);
    int_list order = {result->rank};
    dim_list shape = {0};
    for (int i = 0; i < count; i++) {
        const axis_group *group = &groups[places.at[i]];
        for (int axis = group->to_first; axis < group->to_end; axis++) {
            order.at[axis] = shape.count;
            ir_list_push(b, &shape, result->shape[axis]);
        }
    }
    return ir_transpose(b, ir_reshape(b, transpose->inputs[0], shape), order);
}

ir_value *simplify_view(ir_builder *b, const ir_node *view)
{
    if (view->op == IR_SLICE)
        return NULL;
    /* Once operands have been replaced, the builder may be able to shorten a view of a view. */
    if (ir_made_by(view->inputs[0], view->op))
        return rebuild(b, view, view->inputs);
    if (ir_made_by(view->inputs[0], IR_BROADCAST))
        return view_before_broadcast(b, view);
    if (view->op == IR_RESHAPE)
        return split_before_transpose(b, view);
    return view->op == IR_TRANSPOSE ? transpose_before_merge(b, view) : NULL;
}

/* ---- Views before products ---- */

ir_value *put_weights_on_the_right(ir_builder *b, const ir_node *product)
{
    ir_value *weights = product->inputs[0];
    ir_value *x = product->inputs[1];
    const ir_value *unmerged = ir_made_by(x, IR_RESHAPE) ? x->node->inputs[0] : x;
    if (!weights->data || weights->rank != 2 || x->rank != 2 || has_epilogue(product) ||
        !ir_made_by(unmerged, IR_TRANSPOSE))
        return NULL;
    ir_value *flipped =
        ir_matmul(b, ir_transpose(b, x, LIST(1, 0)), ir_transpose(b, weights, LIST(1, 0)));
    return ir_transpose(b, flipped, LIST(1, 0));
}

/* ---- Views before attention ---- */

/* Keys or values [B, S, H, D] with each head once, if they repeat each in turn; else NULL. */
static ir_value *before_repeating_heads(ir_builder *b, const ir_value *x)
{
    const ir_node *transpose = ir_made_by(x, IR_TRANSPOSE);
    const ir_value *merged = transpose ? transpose->inputs[0] : x;
    const ir_node *reshape = ir_made_by(merged, IR_RESHAPE);
    const ir_node *repeat = reshape ? ir_made_by(reshape->inputs[0], IR_BROADCAST) : NULL;
    if (!repeat || repeat->outputs[0]->rank != 5)
        return NULL;

    int heads =
        transpose ? (int)((const transpose_attributes *)transpose->attributes)->order.at[2] : 2;
    dim_list shape = ir_shape_of(repeat->outputs[0]);
    ir_value *once = ir_raise_rank(b, repeat->inputs[0], 5);
    dim copies = shape.at[heads + 1];
    bool repeats = once->shape[heads + 1] == 1 && dim_is_constant(copies) && copies > 1 &&
                   merged->shape[heads] == dim_multiply(b->dims, shape.at[heads], copies);
    for (int axis = 0; axis < 4; axis++)
        repeats &= axis == heads || merged->shape[axis] == shape.at[axis + (axis > heads)];
    if (!repeats)
        return NULL;
    shape.at[heads + 1] = 1;
    once = ir_squeeze(b, ir_broadcast(b, once, shape), LIST(heads + 1));
    return transpose ? rebuild(b, transpose, &once) : once;
}

ir_value *share_repeated_heads(ir_builder *b, const ir_node *attention)
{
    ir_value *keys = before_repeating_heads(b, attention->inputs[1]);
    ir_value *values = keys ? before_repeating_heads(b, attention->inputs[2]) : NULL;
    if (!values || keys->shape[2] != values->shape[2])
        return NULL;
    ir_value *inputs[] = {attention->inputs[0], keys, values,
                          attention->input_count > 3 ? attention->inputs[3] : NULL};
    return rebuild(b, attention, inputs);
}
