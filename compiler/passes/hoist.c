/* Moves out of a loop the nodes that give the same result on every trip. They may fail or be slow,
 * so a loop that might make no trip is first put in a branch on its condition. */
#include "compiler/ir/timeline.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

/* What a loop's body defines. */
typedef struct variants {
    table carried;    /* a set of ids */
    timeline symbols; /* its own have time 1 */
} variants;

static bool is_carried(const variants *varying, const ir_value *value)
{
    return table_get(&varying->carried, &value->id, sizeof value->id).number;
}

static bool is_invariant(variants *varying, const ir_node *node)
{
    if (node->regions[0] || ir_has_effects(node))
        return false;
    for (int i = 0; i < node->input_count; i++) {
        const ir_value *input = node->inputs[i];
        if (input->node ? input->node->parent == node->parent : is_carried(varying, input))
            return false;
    }
    return timeline_node_ready(&varying->symbols, node) == 0;
}

/* A value of the same type, with fresh symbols for those that `value` binds. */
static ir_value *twin_of(ir_builder *b, const ir_value *value, ir_node *maker)
{
    tensor_type type = ir_type_of(value);
    for (int axis = 0; axis < type.rank; axis++) {
        if (value->binds >> axis & 1)
            type.shape[axis] = DIM_VARIES;
    }
    ir_value *twin = ir_new_value(b->module, &type, value->is_list);
    if (!twin->is_list)
        ir_bind_varying_axes(b, twin);
    twin->node = maker;
    return twin;
}

/* Turns the loop into: if (condition) { while (true) ... } else { the first values }. */
static void guard(ir_builder *b, ir_node *loop)
{
    ir_node *branch = ir_add_node(b, IR_IF, NULL, loop->inputs, 1, loop->output_count);
    ir_region *runs = branch->regions[0] = ARENA_NEW(b->memory, ir_region, 1);
    ir_region *skips = branch->regions[1] = ARENA_NEW(b->memory, ir_region, 1);
    for (int i = 0; i < loop->output_count; i++) {
        branch->outputs[i] = loop->outputs[i];
        branch->outputs[i]->node = branch;
        loop->outputs[i] = twin_of(b, loop->outputs[i], loop);
        ARRAY_PUSH(b->memory, runs->results, loop->outputs[i]);
        ARRAY_PUSH(b->memory, skips->results, loop->inputs[1 + i]);
    }
    ir_builder inside = ir_builder_at_end(b->module, runs);
    loop->inputs[0] = ir_integer(&inside, TVMB_BOOL, 1);
    ir_unlink(loop);
    ir_link(loop, runs, NULL);
}

static bool always_runs(const ir_node *loop)
{
    scalar condition;
    return ir_is_splat(loop->inputs[0], &condition) && condition.i;
}

static void hoist_from(ir_module *module, ir_node *loop)
{
    ir_builder b = ir_builder_before(module, loop);
    ir_region *body = loop->regions[0];
    variants varying = {.symbols = {b.dims, 1}};
    for (size_t i = 0; i < body->parameters.count; i++) {
        const ir_value *carried = body->parameters.at[i];
        table_put(b.memory, &varying.carried, &carried->id, sizeof carried->id)->number = 1;
        ir_visit_value_bindings(carried, timeline_bind, &varying.symbols);
    }

    for (ir_node *node = body->first, *next; node; node = next) {
        next = node->next;
        if (!is_invariant(&varying, node)) {
            ir_visit_bindings(node, timeline_bind, &varying.symbols);
            continue;
        }
        if (node->op != IR_CONSTANT && !always_runs(loop))
            guard(&b, loop);
        ir_unlink(node);
        ir_link(node, loop->parent, loop);
    }
}

static void hoist_region(ir_module *module, const ir_region *region)
{
    for (ir_node *node = region->first, *next; node; node = next) {
        next = node->next;
        for (int i = 0; i < 2 && node->regions[i]; i++)
            hoist_region(module, node->regions[i]);
        if (node->op == IR_WHILE)
            hoist_from(module, node);
    }
}

void hoist_invariants(ir_module *module)
{
    for (size_t i = 0; i < module->functions.count; i++)
        hoist_region(module, module->functions.at[i]->body);
    tidy(module);
}
