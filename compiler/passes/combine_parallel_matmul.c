/* Products of one left operand with several constant matrices, such as attention's Q, K and V,
 * become one product and slices of it. The left operand is then read once, and threads meet once.
 * This runs after fusion, and takes products that have the same epilogue, on constants alone. */
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

typedef struct group {
    const ir_node *members[OP_MAX_INPUTS];
    int count;
} group;

typedef struct survey {
    table open;    /* by left operand, region and epilogue */
    table leaders; /* by the first member */
} survey;

static bool can_combine(const ir_node *node)
{
    if (node->op != OP_MATMUL)
        return false;
    for (int i = 2; i < node->input_count; i++) {
        if (!is_channel_constant(node->inputs[i], node->outputs[0]))
            return false;
    }
    const ir_value *weights = node->inputs[1];
    return weights->data && weights->rank == 2 && weights->layout == TVMB_LAYOUT_STRIDED &&
           weights->uses == 1;
}

static ir_value *find_groups(ir_builder *b, ir_node *node, void *state)
{
    survey *found = state;
    if (!can_combine(node))
        return NULL;
    const attribute_info *schema = op_table[OP_MATMUL].schema;
    uint64_t key[] = {node->inputs[0]->id, (uint64_t)node->inputs[1]->shape[0],
                      (uintptr_t)node->parent, attributes_hash(schema, node->attributes, 0)};
    table_value *entry = table_put(b->memory, &found->open, key, sizeof key);
    group *joined = entry->pointer;
    if (!joined || joined->count == OP_MAX_INPUTS ||
        !attributes_equal(schema, node->attributes, joined->members[0]->attributes)) {
        joined = entry->pointer = ARENA_NEW(b->memory, group, 1);
        table_put(b->memory, &found->leaders, &node, sizeof node)->pointer = joined;
    }
    joined->members[joined->count++] = node;
    return NULL;
}

/* The members' weights side by side, or one of their epilogues' vectors end to end. */
static ir_value *join_operand(ir_builder *b, const group *joined, int operand)
{
    ir_value *parts[OP_MAX_INPUTS];
    for (int i = 0; i < joined->count; i++) {
        const ir_node *member = joined->members[i];
        parts[i] = member->inputs[operand];
        if (operand > 1)
            parts[i] = as_channel_vector(b, parts[i], member->outputs[0]);
    }
    return folded(b, ir_concat(b, parts, joined->count, operand == 1));
}

static ir_value *combine(ir_builder *b, ir_node *node, void *state)
{
    const group *joined = table_get(&((const survey *)state)->leaders, &node, sizeof node).pointer;
    if (!joined || joined->count < 2)
        return NULL;

    ir_value *inputs[OP_MAX_INPUTS] = {node->inputs[0]};
    for (int i = 1; i < node->input_count; i++)
        inputs[i] = join_operand(b, joined, i);
    ir_value *whole = rebuild(b, node, inputs);

    dim start = 0;
    for (int i = 0; i < joined->count; i++) {
        const ir_node *member = joined->members[i];
        dim width = member->inputs[1]->shape[1];
        replace_value(member->outputs[0], ir_slice(b, whole, whole->rank - 1, start, width, 1));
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
