/* A tensor is appended to in place only along its first axis. So what a loop carries and lengthens
 * along another, or a function takes, lengthens and returns, is built with that axis first, and
 * looked at through a view. */
#include "compiler/ir/growth.h"

#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

/* Gives the value with the axis first. What lengthens `source` on the way to it is turned too. */
static ir_value *turn(ir_builder *b, ir_value *value, const ir_value *source, int axis);

static ir_value *turn_concat(ir_module *module, ir_node *concat, const ir_value *source, int axis)
{
    ir_builder b = ir_builder_before(module, concat);
    ir_value *parts[OP_MAX_INPUTS] = {turn(&b, concat->inputs[0], source, axis)};
    for (int i = 1; i < concat->input_count; i++)
        parts[i] = ir_move_axis(&b, concat->inputs[i], axis, 0);
    ir_value *grown = ir_concat(&b, parts, concat->input_count, 0);
    concat->outputs[0]->replacement = ir_move_axis(&b, grown, 0, axis);
    return grown;
}

static ir_value *turn_branches(ir_module *module, const ir_value *value, const ir_value *source,
                               int axis)
{
    ir_node *branch = value->node;
    int index = ir_output_index(value);
    for (int i = 0; i < 2; i++) {
        ir_builder b = ir_builder_at_end(module, branch->regions[i]);
        ir_value **result = &branch->regions[i]->results.at[index];
        *result = turn(&b, *result, source, axis);
    }
    ir_builder after = ir_builder_before(module, branch);
    after.before = branch->next;
    return ir_define_with_axis_first(&after, &branch->outputs[index], axis);
}

static ir_value *turn(ir_builder *b, ir_value *value, const ir_value *source, int axis)
{
    follow_replacements(&value, 1);
    ir_growth growth = ir_growth_of(value);
    if (growth.source != source || growth.axis != axis)
        return ir_move_axis(b, value, axis, 0);
    return value->node->op == IR_IF ? turn_branches(b->module, value, source, axis)
                                    : turn_concat(b->module, value->node, source, axis);
}

static void turn_carried(ir_builder *outside, ir_node *loop, int index, int axis)
{
    ir_region *body = loop->regions[0];
    loop->inputs[1 + index] = ir_move_axis(outside, loop->inputs[1 + index], axis, 0);
    ir_builder b = *outside;
    b.before = loop->next;
    ir_define_with_axis_first(&b, &loop->outputs[index], axis);

    ir_value **result = &body->results.at[1 + index];
    b = ir_builder_at_end(b.module, body);
    *result = turn(&b, *result, body->parameters.at[index], axis);
    b.before = body->first;
    ir_define_with_axis_first(&b, &body->parameters.at[index], axis);
    follow_all_replacements(body);
}

static ir_value *turn_growing(ir_builder *b, ir_node *node, void *state)
{
    (void)state;
    for (int i = 0; i < node->output_count && node->op == IR_WHILE; i++) {
        const ir_region *body = node->regions[0];
        ir_growth growth = ir_growth_of(body->results.at[1 + i]);
        if (growth.source == body->parameters.at[i] && growth.axis > 0)
            turn_carried(b, node, i, growth.axis);
    }
    return NULL;
}

void grow_in_loops(ir_module *module)
{
    rewrite(module, turn_growing, NULL);
}

/* What grows along its last axis is more likely tokens or a mask, which callers read. */
static void turn_caches(ir_module *module, const ir_function *function)
{
    ir_builder b = ir_builder_at_end(module, function->body);
    for (size_t i = 0; i < function->outputs.count; i++) {
        ir_value **result = &function->body->results.at[i];
        ir_growth growth = ir_growth_of(*result);
        if (growth.axis > 0 && growth.axis < (*result)->rank - 1 &&
            ir_may_be_cache(function, growth.source, growth.axis))
            *result =
                ir_move_axis(&b, turn(&b, *result, growth.source, growth.axis), 0, growth.axis);
    }
    follow_all_replacements(function->body);
}

void grow_caches(ir_module *module)
{
    for (size_t i = 0; i < module->functions.count; i++)
        turn_caches(module, module->functions.at[i]);
    remove_dead_code(module);
}
