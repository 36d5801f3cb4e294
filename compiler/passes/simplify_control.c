/* Takes out of branches and loops the results that nothing uses or that cannot differ. */
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

/* Leaves NULL wherever the node has the output, or what becomes it. */
static void strike_output(ir_node *node, int index)
{
    int first = node->op == IR_WHILE; /* its inputs and results start with a condition */
    node->outputs[index] = NULL;
    for (int i = 0; i < 2 && node->regions[i]; i++)
        node->regions[i]->results.at[first + index] = NULL;
    if (node->op == IR_WHILE)
        node->inputs[first + index] = node->regions[0]->parameters.at[index] = NULL;
}

/* Gives how many are left. */
static size_t remove_struck(ir_value **values, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (values[i])
            values[kept++] = values[i];
    }
    return kept;
}

static bool can_drop_carried(ir_node *node, int index)
{
    ir_value *first = node->inputs[1 + index];
    ir_value *parameter = node->regions[0]->parameters.at[index];
    const ir_value *next = node->regions[0]->results.at[1 + index];
    if (parameter->binds)
        return false;
    if (next != parameter && next != first)
        return !node->outputs[index]->uses && !parameter->uses;
    replace_value(parameter, first);
    replace_value(node->outputs[index], first);
    return true;
}

static bool can_drop_result(ir_node *node, int index)
{
    ir_value *output = node->outputs[index];
    ir_value *result = node->regions[0]->results.at[index];
    if (result == node->regions[1]->results.at[index])
        replace_value(output, result);
    return !output->binds && !output->uses;
}

static ir_value *drop_unneeded(ir_builder *b, ir_node *node, void *state)
{
    (void)b;
    (void)state;
    if (!node->regions[0])
        return NULL;
    for (int i = node->output_count - 1; i >= 0; i--) {
        if ((node->op == IR_WHILE ? can_drop_carried : can_drop_result)(node, i))
            strike_output(node, i);
    }
    node->input_count = (int)remove_struck(node->inputs, (size_t)node->input_count);
    node->output_count = (int)remove_struck(node->outputs, (size_t)node->output_count);
    for (int i = 0; i < 2 && node->regions[i]; i++) {
        ir_region *region = node->regions[i];
        region->parameters.count = remove_struck(region->parameters.at, region->parameters.count);
        region->results.count = remove_struck(region->results.at, region->results.count);
        follow_all_replacements(region);
    }
    return NULL;
}

void simplify_control(ir_module *module)
{
    rewrite(module, drop_unneeded, NULL);
    remove_dead_code(module); /* the rule edits nodes in place */
}
