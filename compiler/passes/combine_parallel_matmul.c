/* Products of one left operand with several constant matrices, such as attention's Q, K and V,
 * become one product and slices of it. The left operand is then read once, and threads meet once.
 * This runs after fusion, and takes only products that have no epilogue but a bias: any other is
 * worth more where it is. */
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

typedef struct group {
    const ir_node *members[OP_MAX_INPUTS];
    int count;
} group;

typedef struct survey {
    table open;    /* by left operand, rows of weights, region and whether there is a bias */
    table leaders; /* by the first member */
} survey;

static bool adds_bias(const ir_node *node)
{
    program epilogue = *epilogue_in(node->op, node->attributes);
    const program_step *last = &epilogue.steps[epilogue.count - 1];
    return node->input_count == 3 && epilogue.count == 3 && last->function == FN_ADD &&
           last->operands[0] != last->operands[1] &&
           is_channel_constant(node->inputs[2], node->outputs[0]);
}

static bool can_combine(const ir_node *node)
{
    if (node->op != OP_MATMUL || (has_epilogue(node) && !adds_bias(node)))
        return false;
    const ir_value *weights = node->inputs[1];
    return weights->data && weights->rank == 2 && weights->layout == TVMB_LAYOUT_STRIDED &&
           weights->uses == 1;
}

static ir_value *find_groups(ir_builder *b, ir_node *node, void *state)
{
    survey *found = state;
    if (!can_combine(node))
        return NULL;
    uintptr_t key[] = {node->inputs[0]->id, (uintptr_t)node->inputs[1]->shape[0],
                       (uintptr_t)node->parent, has_epilogue(node)};
    table_value *entry = table_put(b->memory, &found->open, key, sizeof key);
    group *joined = entry->pointer;
    if (!joined || joined->count == OP_MAX_INPUTS) {
        joined = entry->pointer = ARENA_NEW(b->memory, group, 1);
        table_put(b->memory, &found->leaders, &node, sizeof node)->pointer = joined;
    }
    joined->members[joined->count++] = node;
    return NULL;
}

static ir_value *combine(ir_builder *b, ir_node *node, void *state)
{
    const group *joined = table_get(&((const survey *)state)->leaders, &node, sizeof node).pointer;
    if (!joined || joined->count < 2)
        return NULL;

    ir_value *weights[OP_MAX_INPUTS];
    ir_value *biases[OP_MAX_INPUTS];
    for (int i = 0; i < joined->count; i++) {
        const ir_node *member = joined->members[i];
        weights[i] = member->inputs[1];
        biases[i] =
            has_epilogue(node) ? as_channel_vector(b, member->inputs[2], member->outputs[0]) : NULL;
    }
    ir_value *inputs[] = {node->inputs[0], folded(b, ir_concat(b, weights, joined->count, 1)),
                          NULL};
    if (has_epilogue(node))
        inputs[2] = folded(b, ir_concat(b, biases, joined->count, 0));
    ir_value *whole = rebuild(b, node, inputs);

    dim start = 0;
    for (int i = 0; i < joined->count; i++) {
        dim width = weights[i]->shape[1];
        replace_value(joined->members[i]->outputs[0],
                      ir_slice(b, whole, whole->rank - 1, start, width, 1));
        start += width;
    }
    return NULL;
}

void combine_parallel_matmul(ir_module *module)
{
    survey found = {0};
    rewrite(module, find_groups, &found);
    rewrite(module, combine, &found);
}
