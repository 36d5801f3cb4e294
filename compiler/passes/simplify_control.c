/* Takes out of branches and loops the results that nothing uses or that cannot differ. */
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

#include <string.h>

static void remove_at(ir_value **values, size_t count, size_t index)
{
    memmove(values + index, values + index + 1, (count - index - 1) * sizeof *values);
}

static void remove_output(ir_node *node, size_t index)
{
    size_t first = node->op == IR_WHILE; /* its inputs and results start with a condition */
    remove_at(node->outputs, (size_t)node->output_count--, index);
    for (int i = 0; i < 2 && node->regions[i]; i++)
        remove_at(node->regions[i]->results.at, node->regions[i]->results.count--, first + index);
    if (node->op == IR_WHILE) {
        remove_at(node->inputs, (size_t)node->input_count--, first + index);
        remove_at(node->regions[0]->parameters.at, node->regions[0]->parameters.count--, index);
    }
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
    for (int i = node->output_count - 1; i >= 0 && node->regions[0]; i--) {
        if ((node->op == IR_WHILE ? can_drop_carried : can_drop_result)(node, i))
            remove_output(node, (size_t)i);
    }
    for (int i = 0; i < 2 && node->regions[i]; i++)
        follow_all_replacements(node->regions[i]);
    return NULL;
}

void simplify_control(ir_module *module)
{
    rewrite(module, drop_unneeded, NULL);
    remove_dead_code(module); /* the rule edits nodes in place */
}
