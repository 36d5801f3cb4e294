/* Common subexpressions and dead code. */
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"
#include "kernels/base/hash.h"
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

/* The bytes that tell a constant from others of its type. */
static byte_span identity_of(const ir_value *constant)
{
    size_t size = (size_t)ir_static_count(constant) * tvmb_dtype_size(constant->dtype);
    if (size > SMALL_CONSTANT_BYTES || constant->layout != TVMB_LAYOUT_STRIDED)
        return (byte_span){(const uint8_t *)&constant->data, sizeof constant->data};
    return (byte_span){constant->data, size};
}

static uint32_t hash_of(const ir_node *node)
{
    uint64_t hash = attributes_hash(node->info->schema, node->attributes, (uint64_t)node->op);
    hash = XXH64(node->inputs, (size_t)node->input_count * sizeof *node->inputs, hash);
    if (node->op == IR_CONSTANT) {
        const ir_value *constant = node->outputs[0];
        byte_span identity = identity_of(constant);
        hash = XXH64(constant->shape, (size_t)constant->rank * sizeof(dim), hash);
        hash = XXH64(identity.data, identity.size, hash);
    }
    return (uint32_t)hash | 1U << 31;
}

static bool is_same_constant(const ir_value *left, const ir_value *right)
{
    if (left->dtype != right->dtype || left->layout != right->layout || !ir_same_shape(left, right))
        return false;
    byte_span identity = identity_of(left);
    return !identity.size || memcmp(identity.data, identity_of(right).data, identity.size) == 0;
}

static bool is_same_node(const ir_node *left, const ir_node *right)
{
    if (left->op != right->op || left->input_count != right->input_count)
        return false;
    for (int i = 0; i < left->input_count; i++) {
        if (left->inputs[i] != right->inputs[i])
            return false;
    }
    return left->op == IR_CONSTANT
               ? is_same_constant(left->outputs[0], right->outputs[0])
               : attributes_equal(left->info->schema, left->attributes, right->attributes);
}

/* Open addressing, with room for every node. A `table` would copy each as its key, and grow, which
 * is a fifth of the time on a large graph. */
typedef struct node_set {
    uint32_t *hashes; /* 0 where a slot is free */
    ir_node **nodes;
    size_t mask;
} node_set;

/* The slot of the node that is the same as this one, which holds NULL if there has been none. */
static ir_node **slot_for(const node_set *seen, const ir_node *node)
{
    uint32_t hash = hash_of(node);
    size_t at = hash & seen->mask;
    while (seen->hashes[at] && (seen->hashes[at] != hash || !is_same_node(seen->nodes[at], node)))
        at = (at + 1) & seen->mask;
    seen->hashes[at] = hash;
    return &seen->nodes[at];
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

static void merge_node(const node_set *seen, const scope *here, ir_node *node)
{
    ir_node **slot = slot_for(seen, node);
    const ir_node *earlier = *slot;
    if (!earlier || !is_visible(here, earlier)) {
        *slot = node;
        return;
    }
    for (int i = 0; i < node->output_count; i++)
        node->outputs[i]->replacement = earlier->outputs[i];
    ir_unlink(node);
}

static void merge_region(const node_set *seen, ir_region *region, const scope *outer)
{
    scope here = {region, outer};
    IR_FOR_EACH_NODE (node, region) {
        follow_replacements(node->inputs, (size_t)node->input_count);
        for (int i = 0; i < 2 && node->regions[i]; i++)
            merge_region(seen, node->regions[i], &here);
        if (can_merge(node))
            merge_node(seen, &here, node);
    }
    follow_replacements(region->results.at, region->results.count);
}

void tidy(ir_module *module)
{
    size_t slots = 2;
    while (slots < module->node_count + module->node_count / 2)
        slots *= 2;
    node_set seen = {ARENA_NEW(&module->memory, uint32_t, slots),
                     ARENA_NEW(&module->memory, ir_node *, slots), slots - 1};
    for (size_t i = 0; i < module->functions.count; i++)
        merge_region(&seen, module->functions.at[i]->body, NULL);
    remove_dead_code(module);
}
