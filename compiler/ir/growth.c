/* Following a tensor back to the one that it lengthens. */
#include "compiler/ir/growth.h"

#include "compiler/ir/compose.h"
#include "compiler/ir/node.h"

enum {
    SEARCH_BUDGET = 64 /* nodes; a chain of branches has very many paths */
};

static bool is_from_parameter(ir_growth growth)
{
    const ir_value *source = growth.source;
    return source && !(ir_made_by(source, IR_TRANSPOSE) ? source->node->inputs[0] : source)->node;
}

static ir_growth trace(const ir_value *value, int *budget)
{
    const ir_node *node = value->node;
    if (!node || value->replacement || --*budget < 0)
        return (ir_growth){0};
    if (node->op == IR_IF) {
        int index = ir_output_index(value);
        ir_growth first = trace(node->regions[0]->results.at[index], budget);
        return is_from_parameter(first) ? first
                                        : trace(node->regions[1]->results.at[index], budget);
    }
    if (node->op != OP_CONCAT || node->input_count < 2)
        return (ir_growth){0};
    int axis = (int)((const concat_attributes *)node->attributes)->axis;
    ir_growth earlier = trace(node->inputs[0], budget);
    return earlier.source && earlier.axis == axis ? earlier : (ir_growth){node->inputs[0], axis};
}

ir_growth ir_growth_of(const ir_value *value)
{
    return trace(value, &(int){SEARCH_BUDGET});
}

bool ir_may_be_cache(const ir_function *function, const ir_value *value, int axis)
{
    if (!value || value->node || !value->name || ir_find_input(function, value->name) != value)
        return false;
    return !ir_is_updated(function, value->name) && !dim_is_constant(value->shape[axis]);
}

ir_value *ir_define_with_axis_first(ir_builder *b, ir_value **slot, int axis)
{
    ir_value *old = *slot;
    tensor_type type = ir_type_of(old);
    unsigned before = old->binds & ((1U << axis) - 1);
    unsigned after = old->binds >> (axis + 1) << (axis + 1);
    for (int i = axis; i > 0; i--)
        type.shape[i] = old->shape[i - 1];
    type.shape[0] = old->shape[axis];

    *slot = ir_new_value(b->module, &type, false);
    (*slot)->binds = (uint16_t)((old->binds >> axis & 1) | before << 1 | after);
    (*slot)->node = old->node;
    old->replacement = ir_move_axis(b, *slot, 0, axis);
    return *slot;
}
