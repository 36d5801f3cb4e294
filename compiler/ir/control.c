/* Building and typing branches and loops. */
#include "compiler/ir/control.h"

#include "compiler/ir/compose.h"
#include "compiler/ir/node.h"

enum {
    MAX_NESTING = 64,
    MAX_BUILDS = 1024, /* of one body. Each loop around it that changes a size doubles them */
};

ir_values ir_values_of(ir_builder *b, ir_value *const *values, int count)
{
    ir_values all = {0};
    for (int i = 0; i < count; i++)
        ARRAY_PUSH(b->memory, all, values[i]);
    return all;
}

ir_values ir_values_copy(ir_builder *b, ir_values values)
{
    return ir_values_of(b, values.at, (int)values.count);
}

ir_values ir_values_join(ir_builder *b, ir_values head, ir_values tail)
{
    ir_values all = ir_values_copy(b, head);
    for (size_t i = 0; i < tail.count; i++)
        ARRAY_PUSH(b->memory, all, tail.at[i]);
    return all;
}

/* The type of a value that control flow reaches in more than one way. */
typedef struct joined_type {
    tensor_type type; /* DIM_VARIES where the ways differ */
    bool is_list;
} joined_type;

static joined_type join_start(const ir_value *first)
{
    return (joined_type){ir_type_of(first), first->is_list};
}

/* Widens the type to cover `other`, and says whether that changed it. Symbols from `outer` on in
 * the table belong to a region, and cannot describe anything outside it. */
static bool join(ir_builder *b, joined_type *joined, const ir_value *other, size_t outer)
{
    tensor_type *type = &joined->type;
    bool learns_rank = type->rank == RANK_UNKNOWN && other->is_list && other->rank != RANK_UNKNOWN;
    if (learns_rank)
        *type = ir_type_of(other);
    bool says_nothing = joined->is_list && other->rank == RANK_UNKNOWN;
    if (joined->is_list != other->is_list ||
        (!says_nothing && (type->dtype != other->dtype || type->rank != other->rank))) {
        const ir_value *first = ir_new_value(b->module, type, joined->is_list);
        ir_fail(b, TVMB_INVALID_MODEL,
                "a value is %s one way and %s another, but its dtype and rank cannot change",
                ir_type_string(b->module, first), ir_type_string(b->module, other));
    }

    bool changed = learns_rank;
    for (int axis = 0; axis < type->rank; axis++) {
        dim size = type->shape[axis];
        if ((!says_nothing && size != other->shape[axis]) || !dim_predates(b->dims, size, outer)) {
            changed |= size != DIM_VARIES;
            type->shape[axis] = DIM_VARIES;
        }
    }
    return changed;
}

static ir_value *value_of(ir_builder *b, const joined_type *joined)
{
    ir_value *value = ir_new_value(b->module, &joined->type, joined->is_list);
    if (!value->is_list)
        ir_bind_varying_axes(b, value);
    return value;
}

static ir_values set_outputs(ir_builder *b, ir_node *node, const joined_type *types)
{
    ir_values outputs = {0};
    for (int i = 0; i < node->output_count; i++) {
        node->outputs[i] = value_of(b, &types[i]);
        node->outputs[i]->node = node;
        ARRAY_PUSH(b->memory, outputs, node->outputs[i]);
    }
    return outputs;
}

static void add_result(ir_builder *b, ir_value *value)
{
    ARRAY_PUSH(b->memory, b->region->results, value);
    value->uses++;
}

static ir_builder enter_region(ir_builder *b)
{
    if (b->depth == MAX_NESTING)
        ir_fail(b, TVMB_UNSUPPORTED, "branches and loops nest over %d deep", MAX_NESTING);
    ir_builder inner = ir_builder_at_end(b->module, ARENA_NEW(b->memory, ir_region, 1));
    inner.source = b->source;
    inner.depth = b->depth + 1;
    inner.rebuilds = b->rebuilds;
    return inner;
}

static ir_value *as_condition(ir_builder *b, ir_value *condition)
{
    if (condition->dtype != TVMB_BOOL || condition->is_list)
        ir_fail(b, TVMB_INVALID_MODEL, "a condition must be one bool, not %s",
                ir_type_string(b->module, condition));
    return ir_reshape(b, condition, (dim_list){0});
}

/* ---- Branches ---- */

ir_values ir_if(ir_builder *b, ir_value *condition, ir_branch *branch, void *state)
{
    condition = as_condition(b, condition);
    if (condition->data) {
        ir_builder in_line = *b;
        return branch(&in_line, scalar_load(TVMB_BOOL, condition->data, 0).i, state);
    }

    size_t outer = b->dims->expressions.count;
    ir_region *regions[2];
    for (int i = 0; i < 2; i++) {
        ir_builder inner = enter_region(b);
        regions[i] = inner.region;
        ir_values results = branch(&inner, i == 0, state);
        for (size_t j = 0; j < results.count; j++)
            add_result(&inner, results.at[j]);
    }
    size_t count = regions[0]->results.count;
    if (count != regions[1]->results.count)
        ir_fail(b, TVMB_INVALID_MODEL, "one branch gives %zu results and the other %zu", count,
                regions[1]->results.count);

    joined_type *types = ARENA_NEW(b->memory, joined_type, count);
    for (size_t i = 0; i < count; i++) {
        types[i] = join_start(regions[0]->results.at[i]);
        join(b, &types[i], regions[1]->results.at[i], outer);
    }
    ir_node *node = ir_add_node(b, IR_IF, NULL, &condition, 1, (int)count);
    node->regions[0] = regions[0];
    node->regions[1] = regions[1];
    return set_outputs(b, node, types);
}

/* ---- Loops ---- */

typedef struct loop {
    ir_builder *outside;
    ir_builder inside;
    size_t outer;     /* the size of the dim table before the body was first built */
    ir_values inputs; /* the condition, then the first carried values */
    ARRAY(joined_type) types;
    ir_trip trip;
    int tries;
} loop;

static ir_value *add_parameter(loop *l, const joined_type *type)
{
    ir_value *parameter = value_of(l->outside, type);
    ARRAY_PUSH(l->outside->memory, l->inside.region->parameters, parameter);
    return parameter;
}

/* Builds the body for the types so far, and says whether it keeps to them. */
static bool try_body(loop *l, ir_loop_body *body, void *state)
{
    ir_builder *b = l->outside;
    l->inside = enter_region(b);
    l->inside.rebuilds = (b->rebuilds + 1) * ++l->tries - 1;
    if (l->inside.rebuilds >= MAX_BUILDS)
        ir_fail(b, TVMB_UNSUPPORTED,
                "loops that change sizes nest so that a body would be built over %d times",
                MAX_BUILDS);
    l->trip = (ir_trip){0};
    for (size_t i = 0; i < l->types.count; i++) {
        ir_value *parameter = add_parameter(l, &l->types.at[i]);
        ARRAY_PUSH(b->memory, l->trip.carried, parameter);
    }
    ir_builder lent = l->inside;
    body(&lent, &l->trip, state);
    if (l->trip.next.count != l->types.count)
        ir_fail(b, TVMB_INVALID_MODEL, "the loop carries %zu values, but its body gives %zu",
                l->types.count, l->trip.next.count);

    bool changed = false;
    for (size_t i = 0; i < l->types.count; i++)
        changed |= join(b, &l->types.at[i], l->trip.next.at[i], l->outer);
    return !changed;
}

/* A stack is one more carried value, which starts empty and grows by a row a trip. */
static void add_stack(loop *l, ir_value *scanned)
{
    ir_builder *b = l->outside;
    ir_value *row = ir_unsqueeze(&l->inside, scanned, LIST(0));
    joined_type type = join_start(row);
    join(b, &type, row, l->outer);
    type.type.shape[0] = DIM_VARIES;
    ir_value *stack = add_parameter(l, &type);

    /* A size that only a trip can tell starts as 0, and the first trip sets it. */
    dim_list empty = {row->rank};
    dim_list so_far = ir_shape_of(row);
    so_far.at[0] = stack->shape[0];
    for (int axis = 1; axis < row->rank; axis++) {
        bool varies = type.type.shape[axis] == DIM_VARIES;
        empty.at[axis] = varies ? 0 : row->shape[axis];
        dim expected = dim_select(b->dims, stack->shape[0], stack->shape[axis], row->shape[axis]);
        ir_require(&l->inside, RELATION_EQUAL, row->shape[axis], expected,
                   "a value that the loop stacks changes its size between trips");
    }
    ir_value *first = ir_full(b, row->dtype, empty, 0);
    add_result(&l->inside,
               ir_concat(&l->inside, VALUES(ir_reshape(&l->inside, stack, so_far), row), 0));
    ARRAY_PUSH(b->memory, l->inputs, first);
    ARRAY_PUSH(b->memory, l->types, type);
}

ir_values ir_while(ir_builder *b, ir_value *condition, ir_values initial, ir_loop_body *body,
                   void *state)
{
    loop l = {.outside = b};
    condition = as_condition(b, condition);
    ARRAY_PUSH(b->memory, l.inputs, condition);
    for (size_t i = 0; i < initial.count; i++) {
        ARRAY_PUSH(b->memory, l.inputs, initial.at[i]);
        ARRAY_PUSH(b->memory, l.types, join_start(initial.at[i]));
    }

    /* Types only widen, so this ends. */
    l.outer = b->dims->expressions.count;
    while (!try_body(&l, body, state))
        continue;

    add_result(&l.inside, as_condition(&l.inside, l.trip.condition));
    for (size_t i = 0; i < l.trip.next.count; i++)
        add_result(&l.inside, l.trip.next.at[i]);
    for (size_t i = 0; i < l.trip.scanned.count; i++)
        add_stack(&l, l.trip.scanned.at[i]);

    ir_node *node =
        ir_add_node(b, IR_WHILE, NULL, l.inputs.at, (int)l.inputs.count, (int)l.types.count);
    node->regions[0] = l.inside.region;
    return set_outputs(b, node, l.types.at);
}
