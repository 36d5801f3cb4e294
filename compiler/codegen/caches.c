/* Caches: the inputs that a function lengthens and returns. Each crosses the signature with its
 * growing axis outermost in memory, so that an output which is fed back is appended to in place. */
#include "compiler/codegen/generator.h"
#include "compiler/ir/growth.h"
#include "compiler/passes/rewrite.h"

/* The axis that the value has moved to the front of its operand; 0 if it does anything else. */
static int axis_moved_first(const ir_value *value, bool undoes)
{
    const ir_node *transpose = ir_made_by(value, IR_TRANSPOSE);
    if (!transpose)
        return 0;
    int_list order = ((const transpose_attributes *)transpose->attributes)->order;
    if (undoes)
        order = ir_inverse_order(&order);
    for (int i = 2; i < order.count; i++) {
        if (order.at[i] < order.at[i - 1])
            return 0;
    }
    return (int)order.at[0];
}

static ir_value *before_moving(ir_value *value, int axis)
{
    return axis ? value->node->inputs[0] : value;
}

/* The input that a result lengthens along the axis, if it is built with that axis first. */
static const ir_value *cache_under(const ir_function *function, ir_value *result, int axis)
{
    ir_growth growth = ir_growth_of(before_moving(result, axis));
    if (!growth.source || growth.axis || axis_moved_first(growth.source, false) != axis)
        return NULL;
    const ir_value *input = before_moving(growth.source, axis);
    return ir_may_be_cache(function, input, axis) ? input : NULL;
}

void turn_caches(generator *g, ir_function *function, tvmb_parameter *inputs,
                 tvmb_parameter *outputs)
{
    ir_region *body = function->body;
    for (size_t i = 0; i < body->results.count; i++) {
        if (function->outputs.at[i].updates_input)
            continue;
        int axis = axis_moved_first(body->results.at[i], true);
        const ir_value *cache = cache_under(function, body->results.at[i], axis);
        for (size_t input = 0; cache && input < body->parameters.count; input++) {
            if (body->parameters.at[input] != cache)
                continue;
            inputs[input].outer_axis = outputs->outer_axis = axis;
            placement_of(g->places, cache)->is_cache = true;
            body->results.at[i] = before_moving(body->results.at[i], axis);
        }
        outputs++;
    }

    bool turned = false;
    for (size_t i = 0; i < body->parameters.count; i++) {
        if (!inputs[i].outer_axis)
            continue;
        ir_builder b = ir_builder_at_end(g->module, body);
        b.before = body->first;
        ir_value *input =
            ir_define_with_axis_first(&b, &body->parameters.at[i], inputs[i].outer_axis);
        placement_of(g->places, input)->is_cache = turned = true;
    }
    if (turned)
        follow_all_replacements(body);
}
