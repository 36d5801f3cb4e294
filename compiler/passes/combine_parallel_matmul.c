/* Products that share a left operand, such as attention's Q, K and V, become one product of the
 * concatenated right operands, and slices of it. The left operand is then read once, and threads
 * meet once. Biases, and then activations, join the product if every branch has one that can.
 *
 * The product stands where the first branch did, so the others' operands may have to move up. */
#include "compiler/ir/timeline.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"
#include "compiler/passes/weights.h"
#include "kernels/base/narrow.h"

#include <string.h>

/* These keep the time linear. */
enum {
    MOVE_BUDGET = 256, /* nodes looked at, to move one operand up */
    MAX_ROUNDS = 8,    /* products made of one group, whose branches may feed one another */
};

typedef struct group {
    ARRAY(ir_node *) products;
    int rounds;
} group;

typedef struct value_facts {
    int64_t time;  /* its node's place in the order of running; 0 once moved up */
    ir_node *user; /* the last */
    group *group;  /* of a product that has not been combined */
} value_facts;

typedef struct combiner {
    const tvmb_compile_options *options;
    bool constants_only; /* so that every concatenation folds away */
    table groups;        /* by region, left operand and the right one's layout and leading sizes */
    value_facts *facts;  /* by id, of the values that the pass began with */
    uint32_t fact_count;
    timeline symbols;
    ir_node *leader; /* of the group at hand */
} combiner;

typedef struct branch {
    ir_node *product;
    ir_value *result; /* the product, after the steps that have joined so far */
    ir_value *bias;
} branch;

typedef ARRAY(branch) branches;

static value_facts *facts_of(const combiner *c, const ir_value *value)
{
    return value->id < c->fact_count ? &c->facts[value->id] : NULL;
}

/* ---- Finding groups ---- */

static bool is_candidate(const combiner *c, const ir_node *node)
{
    if (node->op != OP_MATMUL || has_epilogue(node))
        return false;
    const ir_value *right = node->inputs[1];
    return (right->layout == TVMB_LAYOUT_STRIDED || can_join_narrow(right)) &&
           (!c->constants_only || (right->data && right->uses == 1));
}

static void join_group(ir_builder *b, combiner *c, ir_node *product)
{
    const ir_value *right = product->inputs[1];
    int64_t key[3 + TVMB_MAX_RANK] = {(intptr_t)product->parent, product->inputs[0]->id,
                                      right->rank | (int64_t)right->layout << 8};
    memcpy(key + 3, right->shape, (size_t)(right->rank - 2) * sizeof(dim));
    /* Fixed depths that differ cannot both be right, which is for a run to report. */
    dim depth = right->shape[right->rank - 2];
    key[2 + TVMB_MAX_RANK] = dim_is_constant(depth) ? depth : DIM_VARIES;
    table_value *entry = table_put(b->memory, &c->groups, key, sizeof key);
    if (!entry->pointer)
        entry->pointer = ARENA_NEW(b->memory, group, 1);
    group *joined = facts_of(c, product->outputs[0])->group = entry->pointer;
    ARRAY_PUSH(b->memory, joined->products, product);
}

static ir_value *survey(ir_builder *b, ir_node *node, void *state)
{
    combiner *c = state;
    c->symbols.now++;
    ir_visit_bindings(node, timeline_bind, &c->symbols);
    for (int i = 0; i < node->input_count; i++)
        facts_of(c, node->inputs[i])->user = node;
    for (int i = 0; i < node->output_count; i++)
        facts_of(c, node->outputs[i])->time = c->symbols.now;
    if (is_candidate(c, node))
        join_group(b, c, node);
    return NULL;
}

/* ---- Moving operands above the leader ---- */

static bool is_above(const combiner *c, const ir_value *value)
{
    const value_facts *facts = facts_of(c, value);
    return !facts || facts->time < facts_of(c, c->leader->outputs[0])->time;
}

/* No product that has partners moves, so an operand that depends on a branch cannot. */
static bool can_move_up(combiner *c, const ir_value *value, int *budget)
{
    if (is_above(c, value))
        return true;
    ir_node *node = value->node;
    const group *partners = facts_of(c, value)->group;
    if (--*budget < 0 || (partners && partners->products.count > 1) || node->regions[0] ||
        value->binds || ir_has_effects(node) ||
        timeline_node_ready(&c->symbols, node) >= facts_of(c, c->leader->outputs[0])->time)
        return false;
    follow_replacements(node->inputs, (size_t)node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        if (!can_move_up(c, node->inputs[i], budget))
            return false;
    }
    return true;
}

static bool is_within_reach(combiner *c, const ir_value *value)
{
    return can_move_up(c, value, &(int){MOVE_BUDGET});
}

static ir_value *move_up(combiner *c, ir_value *value)
{
    if (is_above(c, value))
        return value;
    ir_node *node = value->node;
    for (int i = 0; i < node->input_count; i++)
        move_up(c, node->inputs[i]);
    for (int i = 0; i < node->output_count; i++)
        facts_of(c, node->outputs[i])->time = 0;
    ir_unlink(node);
    ir_link(node, c->leader->parent, c->leader);
    return value;
}

/* ---- What follows a product ---- */

/* The one elementwise node that reads the value, if it keeps its shape and dtype; else NULL. */
static ir_node *next_step(const combiner *c, const ir_value *value)
{
    ir_node *user = facts_of(c, value)->user;
    if (!user || user->op != OP_MAP || value->uses != 1 || !is_private_to(value, user))
        return NULL;
    const ir_value *result = user->outputs[0];
    if (result->replacement || result->dtype != value->dtype || !ir_same_shape(result, value))
        return NULL;
    follow_replacements(user->inputs, (size_t)user->input_count);
    return user;
}

/* A bias varies only along the columns. */
static ir_value *bias_after(combiner *c, const ir_value *product)
{
    const ir_node *sum = next_step(c, product);
    if (ir_function_of(sum) != FN_ADD)
        return NULL;
    ir_value *bias = sum->inputs[sum->inputs[0] == product];
    /* StableHLO spells out what the sum would do by itself. */
    for (ir_node *view; (view = ir_made_by(bias, IR_BROADCAST)); bias = view->inputs[0])
        follow_replacements(view->inputs, 1);
    for (int axis = 0; axis < bias->rank - 1; axis++) {
        if (bias->shape[axis] != 1)
            return NULL;
    }
    bool usable = fits_within(bias, product) && (bias->data || !c->constants_only);
    return usable && is_within_reach(c, bias) ? bias : NULL;
}

/* Among constants, a branch without a bias costs nothing to give one that changes no value. */
static bool find_biases(combiner *c, branches all)
{
    size_t found = 0;
    for (size_t i = 0; i < all.count; i++)
        found += (all.at[i].bias = bias_after(c, all.at[i].result)) != NULL;
    if (found < (c->constants_only ? 1 : all.count))
        return false;
    for (size_t i = 0; i < all.count; i++) {
        if (all.at[i].bias)
            all.at[i].result = next_step(c, all.at[i].result)->outputs[0];
    }
    return true;
}

static bool same_number(const ir_value *left, const ir_value *right)
{
    scalar numbers[2];
    return left->dtype == right->dtype && ir_is_splat(left, &numbers[0]) &&
           ir_is_splat(right, &numbers[1]) && numbers[0].i == numbers[1].i;
}

/* Whether all go on to the same function of their results and of numbers. */
static bool share_activation(const combiner *c, branches all)
{
    const ir_node *first = next_step(c, all.at[0].result);
    for (size_t i = 0; first && i < all.count; i++) {
        const ir_node *step = next_step(c, all.at[i].result);
        if (!step ||
            !attributes_equal(op_table[OP_MAP].schema, step->attributes, first->attributes))
            return false;
        for (int j = 0; j < step->input_count; j++) {
            if (first->inputs[j] == all.at[0].result
                    ? step->inputs[j] != all.at[i].result
                    : !same_number(step->inputs[j], first->inputs[j]))
                return false;
        }
    }
    return first != NULL;
}

/* ---- Combining ---- */

static dim width_of(const branch *one)
{
    const ir_value *right = one->product->inputs[1];
    return right->shape[right->rank - 1];
}

static branches gather_branches(ir_builder *b, combiner *c, const group *partners)
{
    branches all = {0};
    for (size_t i = 0; i < partners->products.count; i++) {
        ir_node *product = partners->products.at[i];
        const value_facts *facts = facts_of(c, product->outputs[0]);
        if (!facts->group || is_above(c, product->outputs[0]))
            continue;
        follow_replacements(product->inputs, (size_t)product->input_count);
        if (is_within_reach(c, product->inputs[1]))
            ARRAY_PUSH(b->memory, all, (branch){product, product->outputs[0]});
    }
    return all;
}

static bool caller_allows(ir_builder *b, const combiner *c, branches all)
{
    if (!c->options->may_combine)
        return true;
    tvmb_product *products = ARENA_NEW(b->memory, tvmb_product, all.count);
    for (size_t i = 0; i < all.count; i++) {
        const ir_node *product = all.at[i].product;
        dim depth = product->inputs[1]->shape[product->inputs[1]->rank - 2];
        dim width = width_of(&all.at[i]);
        products[i] = (tvmb_product){product->source ? product->source : "",
                                     dim_is_constant(depth) ? depth : -1,
                                     dim_is_constant(width) ? width : -1};
    }
    return c->options->may_combine(products, all.count, c->options->state);
}

static ir_value *concatenate(ir_builder *b, const combiner *c, ir_value **parts, size_t count)
{
    if (layout_is_narrow(parts[0]->layout))
        return join_narrow(b, parts, count);
    ir_value *whole = ir_concat(b, parts, (int)count, parts[0]->rank - 1);
    const ir_node *node = whole->node;
    for (int i = 0; c->constants_only && i < node->input_count; i++)
        node->inputs[i] = folded(b, node->inputs[i]); /* a long list is joined in two steps */
    return c->constants_only ? folded(b, whole) : whole;
}

static ir_value *add_biases(ir_builder *b, combiner *c, branches all, ir_value *whole)
{
    ir_value **parts = ARENA_NEW(b->memory, ir_value *, all.count);
    for (size_t i = 0; i < all.count; i++) {
        ir_value *bias =
            all.at[i].bias ? move_up(c, all.at[i].bias) : ir_number(b, whole->dtype, -0.0);
        parts[i] = ir_broadcast(b, ir_flatten(b, bias, 0, bias->rank), LIST(width_of(&all.at[i])));
    }
    return ir_add(b, whole, concatenate(b, c, parts, all.count));
}

static ir_value *apply_activation(ir_builder *b, const combiner *c, branches all, ir_value *whole)
{
    const ir_node *step = next_step(c, all.at[0].result);
    ir_value *inputs[OP_MAX_INPUTS];
    for (int i = 0; i < step->input_count; i++) {
        const ir_value *operand = step->inputs[i];
        scalar number;
        inputs[i] = whole;
        if (operand != all.at[0].result && ir_is_splat(operand, &number))
            inputs[i] = dtype_is_float(operand->dtype) ? ir_number(b, operand->dtype, number.f)
                                                       : ir_integer(b, operand->dtype, number.i);
    }
    for (size_t i = 0; i < all.count; i++)
        all.at[i].result = next_step(c, all.at[i].result)->outputs[0];
    return rebuild(b, step, inputs);
}

static ir_value *combine(ir_builder *b, ir_node *node, void *state)
{
    combiner *c = state;
    group *partners = node->op == OP_MATMUL ? facts_of(c, node->outputs[0])->group : NULL;
    if (!partners || partners->rounds++ >= MAX_ROUNDS)
        return NULL;
    c->leader = node;
    branches all = gather_branches(b, c, partners);
    if (all.count < 2)
        return NULL;
    bool allowed = caller_allows(b, c, all);
    bool has_biases = allowed && find_biases(c, all);
    for (size_t i = 0; i < all.count; i++)
        facts_of(c, all.at[i].product->outputs[0])->group = NULL;
    if (!allowed)
        return NULL;

    ir_value **rights = ARENA_NEW(b->memory, ir_value *, all.count);
    for (size_t i = 0; i < all.count; i++)
        rights[i] = move_up(c, all.at[i].product->inputs[1]);
    ir_value *right = concatenate(b, c, rights, all.count);
    ir_value *whole = rebuild(b, node, (ir_value *[]){node->inputs[0], right});
    if (has_biases)
        whole = add_biases(b, c, all, whole);
    while (share_activation(c, all))
        whole = apply_activation(b, c, all, whole);

    dim start = 0;
    for (size_t i = 0; i < all.count; i++) {
        dim width = width_of(&all.at[i]);
        replace_value(all.at[i].result, ir_slice(b, whole, whole->rank - 1, start, width, 1));
        start = dim_add(b->dims, start, width);
    }
    return NULL;
}

void combine_parallel_matmul(ir_module *module)
{
    combiner c = {
        .options = module->options,
        .constants_only = !module->options->passes,
        .facts = ARENA_NEW(&module->memory, value_facts, module->value_count),
        .fact_count = module->value_count,
        .symbols = {&module->dims},
    };
    rewrite(module, survey, &c);
    rewrite(module, combine, &c);
}
