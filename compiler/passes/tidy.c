/* Common subexpressions and dead code. */
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"
#include "kernels/base/view.h"

#include <string.h>

/* ---- Dead code ---- */

typedef struct liveness {
    const dim_table *dims;
    bool *needed; /* by dim_index */
    int *uses;    /* by value, so far */
    bool found;
} liveness;

static void need_dim(void *state, dim value)
{
    liveness *live = state;
    if (dim_is_constant(value) || live->needed[dim_index(value)])
        return;
    live->needed[dim_index(value)] = true;
    const dim_expression *expression = dim_expression_of(live->dims, value);
    for (int i = 0; i < expression->count; i++)
        need_dim(live, expression->operands[i]);
}

static void look_for_needed(void *state, dim symbol)
{
    liveness *live = state;
    live->found |= live->needed[dim_index(symbol)];
}

/* A branch may be there only for its checks, as one that raises an exception is. */
static bool makes_checks(const ir_node *node)
{
    for (int i = 0; i < 2 && node->regions[i]; i++) {
        IR_FOR_EACH_NODE (inner, node->regions[i]) {
            if (makes_checks(inner))
                return true;
        }
    }
    return node->op == IR_CHECK;
}

static bool is_live(liveness *live, const ir_node *node)
{
    live->found = false;
    for (int i = 0; i < node->output_count; i++)
        live->found |= node->outputs[i]->uses > 0;
    ir_visit_bindings(node, look_for_needed, live);
    return live->found || ir_has_effects(node) || makes_checks(node);
}

static void settle_uses(const liveness *live, ir_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i]->uses = live->uses[values[i]->id];
}

/* Going backwards, every user of a value or symbol is met before its maker. */
static void sweep(liveness *live, ir_region *region)
{
    for (size_t i = 0; i < region->results.count; i++)
        live->uses[region->results.at[i]->id]++;
    for (ir_node *node = region->last; node; node = node->previous) {
        settle_uses(live, node->outputs, (size_t)node->output_count);
        if (!is_live(live, node)) {
            ir_unlink(node);
            continue;
        }
        for (int i = 0; i < 2 && node->regions[i]; i++)
            sweep(live, node->regions[i]);
        for (int i = 0; i < node->input_count; i++)
            live->uses[node->inputs[i]->id]++;
        ir_visit_dims(node, need_dim, live);
    }
    settle_uses(live, region->parameters.at, region->parameters.count);
}

void remove_dead_code(ir_module *module)
{
    liveness live = {&module->dims,
                     ARENA_NEW(&module->memory, bool, module->dims.expressions.count),
                     ARENA_NEW(&module->memory, int, module->value_count)};
    for (size_t i = 0; i < module->functions.count; i++)
        sweep(&live, module->functions.at[i]->body);
}

/* ---- Common subexpressions ---- */

/* Constants up to this size are matched by their elements, and larger ones by their address. */
enum {
    SMALL_CONSTANT_BYTES = 256
};

typedef struct node_key {
    int64_t words[4 + TVMB_MAX_RANK + OP_MAX_INPUTS + SMALL_CONSTANT_BYTES / sizeof(int64_t)];
    size_t count;
} node_key;

static void describe_constant(node_key *key, const ir_value *constant)
{
    key->words[key->count++] = constant->dtype | constant->layout << 8 | constant->rank << 16;
    for (int axis = 0; axis < constant->rank; axis++)
        key->words[key->count++] = constant->shape[axis];

    size_t size = (size_t)ir_static_count(constant) * tvmb_dtype_size(constant->dtype);
    if (size > SMALL_CONSTANT_BYTES || constant->layout != TVMB_LAYOUT_STRIDED) {
        key->words[key->count++] = (int64_t)(intptr_t)constant->data;
        return;
    }
    memcpy(key->words + key->count, constant->data, size);
    key->count += (size + sizeof(int64_t) - 1) / sizeof(int64_t);
}

static node_key key_of(const ir_node *node)
{
    uint64_t hash = attributes_hash(node->info->schema, node->attributes, 0);
    node_key key = {{node->op, (int64_t)hash}, 2};
    for (int i = 0; i < node->input_count; i++)
        key.words[key.count++] = node->inputs[i]->id;
    if (node->op == IR_CONSTANT)
        describe_constant(&key, node->outputs[0]);
    return key;
}

static void note_binding(void *binds, dim symbol)
{
    (void)symbol;
    *(bool *)binds = true;
}

static bool can_merge(const ir_node *node)
{
    bool binds = false;
    ir_visit_bindings(node, note_binding, &binds);
    return !binds && !node->regions[0] && !ir_has_effects(node);
}

/* The regions that enclose the one being walked, innermost first. */
typedef struct scope {
    const ir_region *region;
    const struct scope *outer;
} scope;

static bool is_visible(const scope *from, const ir_node *node)
{
    while (from && from->region != node->parent)
        from = from->outer;
    return from != NULL;
}

static void merge_node(arena *memory, table *seen, const scope *here, ir_node *node)
{
    node_key key = key_of(node);
    table_value *entry = table_put(memory, seen, key.words, key.count * sizeof *key.words);
    const ir_node *earlier = entry->pointer;
    if (!earlier || !is_visible(here, earlier) ||
        !attributes_equal(node->info->schema, earlier->attributes, node->attributes)) {
        entry->pointer = node;
        return;
    }
    for (int i = 0; i < node->output_count; i++)
        node->outputs[i]->replacement = earlier->outputs[i];
    ir_unlink(node);
}

static void merge_region(arena *memory, table *seen, ir_region *region, const scope *outer)
{
    scope here = {region, outer};
    IR_FOR_EACH_NODE (node, region) {
        follow_replacements(node->inputs, (size_t)node->input_count);
        for (int i = 0; i < 2 && node->regions[i]; i++)
            merge_region(memory, seen, node->regions[i], &here);
        if (can_merge(node))
            merge_node(memory, seen, &here, node);
    }
    follow_replacements(region->results.at, region->results.count);
}

void tidy(ir_module *module)
{
    for (size_t i = 0; i < module->functions.count; i++)
        merge_region(&module->memory, &(table){0}, module->functions.at[i]->body, NULL);
    remove_dead_code(module);
}
