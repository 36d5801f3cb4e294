/* A tensor is appended to in place only along its first axis. So a loop that lengthens a carried
 * tensor along another is made to carry it with that axis first, and looks at it through a view. */
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

/* The value's type and bindings, with one axis moved to the front. */
static ir_value *with_axis_first(ir_module *module, ir_value *value, int axis)
{
    tensor_type type = ir_type_of(value);
    unsigned before = value->binds & ((1U << axis) - 1);
    unsigned after = value->binds >> (axis + 1) << (axis + 1);
    for (int i = axis; i > 0; i--)
        type.shape[i] = value->shape[i - 1];
    type.shape[0] = value->shape[axis];

    ir_value *moved = ir_new_value(module, &type, false);
    moved->binds = (uint16_t)((value->binds >> axis & 1) | before << 1 | after);
    moved->node = value->node;
    return moved;
}

/* Puts a value with the axis first in the place of `*slot`, whose users get a view of it. */
static ir_value *move_definition(ir_builder *b, ir_value **slot, int axis)
{
    ir_value *old = *slot;
    *slot = with_axis_first(b->module, old, axis);
    old->replacement = ir_move_axis(b, *slot, 0, axis);
    return *slot;
}

static void turn_carried(ir_builder *outside, ir_node *loop, int index, ir_node *concat)
{
    int axis = (int)((const concat_attributes *)concat->attributes)->axis;
    ir_region *body = loop->regions[0];
    loop->inputs[1 + index] = ir_move_axis(outside, loop->inputs[1 + index], axis, 0);
    ir_builder b = *outside;
    b.before = loop->next;
    move_definition(&b, &loop->outputs[index], axis);

    ir_value *parts[OP_MAX_INPUTS];
    b = ir_builder_before(b.module, body->first);
    parts[0] = move_definition(&b, &body->parameters.at[index], axis);
    b = ir_builder_before(b.module, concat);
    for (int i = 1; i < concat->input_count; i++)
        parts[i] = ir_move_axis(&b, concat->inputs[i], axis, 0);
    ir_value *grown = ir_concat(&b, parts, concat->input_count, 0);
    concat->outputs[0]->replacement = ir_move_axis(&b, grown, 0, axis);
    body->results.at[1 + index] = grown;
    follow_all_replacements(body);
}

static ir_value *turn_growing(ir_builder *b, ir_node *node, void *state)
{
    (void)state;
    for (int i = 0; i < node->output_count && node->op == IR_WHILE; i++) {
        const ir_region *body = node->regions[0];
        ir_node *concat = ir_made_by(body->results.at[1 + i], OP_CONCAT);
        if (concat && concat->inputs[0] == body->parameters.at[i] &&
            ((const concat_attributes *)concat->attributes)->axis > 0)
            turn_carried(b, node, i, concat);
    }
    return NULL;
}

void grow_along_first_axis(ir_module *module)
{
    rewrite(module, turn_growing, NULL);
}
