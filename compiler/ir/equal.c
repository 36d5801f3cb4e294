/* Structural equality: the same nodes in the same order, whatever values and symbols are called.
 * Constants are compared where they are used. */
#include "compiler/ir/node.h"
#include "kernels/base/view.h"

#include <stdalign.h>
#include <string.h>

typedef struct comparison {
    const ir_module *modules[2];
    arena memory;
    const ir_value **partners; /* of the left's values, by id */
    /* Each side's dims are rebuilt in one table, where matching symbols are the same symbol. */
    dim_table dims;
    dim *shared[2]; /* by dim_index; 0 until known */
    bool equal;
} comparison;

static dim shared_dim(comparison *c, int side, dim value)
{
    if (dim_is_constant(value) || value == DIM_VARIES)
        return value;
    dim *known = &c->shared[side][dim_index(value)];
    const dim_expression *expression = dim_expression_of(&c->modules[side]->dims, value);
    if (*known)
        return *known;
    if (expression->kind == DIM_KIND_SYMBOL)
        return *known = dim_fresh(&c->dims, "unmatched", expression->range);

    dim *operands = ARENA_NEW(&c->memory, dim, expression->count);
    for (int i = 0; i < expression->count; i++)
        operands[i] = shared_dim(c, side, expression->operands[i]);
    return *known = dim_rebuild(&c->dims, expression, operands);
}

/* Two symbols that are both new here are partners from now on. */
static bool same_dim(comparison *c, dim left, dim right)
{
    if (dim_is_symbol(&c->modules[0]->dims, left) && dim_is_symbol(&c->modules[1]->dims, right) &&
        !c->shared[0][dim_index(left)] && !c->shared[1][dim_index(right)])
        c->shared[1][dim_index(right)] = shared_dim(c, 0, left);
    return shared_dim(c, 0, left) == shared_dim(c, 1, right);
}

static bool same_type(comparison *c, const ir_value *left, const ir_value *right)
{
    bool same =
        left->dtype == right->dtype && left->rank == right->rank && left->is_list == right->is_list;
    for (int axis = 0; same && axis < left->rank; axis++)
        same = same_dim(c, left->shape[axis], right->shape[axis]);
    return same;
}

static bool same_use(comparison *c, const ir_value *left, const ir_value *right)
{
    if (!left->data || !right->data)
        return c->partners[left->id] == right;
    int64_t size;
    return same_type(c, left, right) && left->layout == right->layout &&
           layout_byte_size(left->layout, left->dtype, left->rank, left->shape, &size) &&
           memcmp(left->data, right->data, (size_t)size) == 0;
}

static bool same_definition(comparison *c, const ir_value *left, const ir_value *right)
{
    c->partners[left->id] = right;
    return same_type(c, left, right);
}

typedef bool value_test(comparison *c, const ir_value *left, const ir_value *right);

static bool all(comparison *c, value_test *test, ir_value *const *left, ir_value *const *right,
                size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!test(c, left[i], right[i]))
            return false;
    }
    return true;
}

static bool same_attributes(comparison *c, const ir_node *left, const ir_node *right)
{
    const op_info *info = left->info;
    alignas(max_align_t) char copies[2][ATTRIBUTES_MAX_SIZE];
    dim *slots[2][ATTRIBUTES_MAX_DIMS];
    memcpy(copies[0], left->attributes, info->attributes_size);
    memcpy(copies[1], right->attributes, info->attributes_size);
    int count = attributes_find_dims(info->schema, copies[0], slots[0]);
    if (count != attributes_find_dims(info->schema, copies[1], slots[1]))
        return false;
    for (int i = 0; i < count; i++) {
        if (!same_dim(c, *slots[0][i], *slots[1][i]))
            return false;
        *slots[0][i] = *slots[1][i] = 0;
    }
    return attributes_equal(info->schema, copies[0], copies[1]);
}

static bool same_region(comparison *c, const ir_region *left, const ir_region *right);

static bool same_node(comparison *c, const ir_node *left, const ir_node *right)
{
    bool same = strcmp(left->info->name, right->info->name) == 0 &&
                left->info->attributes_size == right->info->attributes_size &&
                left->input_count == right->input_count &&
                left->output_count == right->output_count &&
                all(c, same_use, left->inputs, right->inputs, (size_t)left->input_count) &&
                same_attributes(c, left, right);
    for (int i = 0; same && i < 2 && left->regions[i]; i++)
        same = same_region(c, left->regions[i], right->regions[i]);
    return same &&
           all(c, same_definition, left->outputs, right->outputs, (size_t)left->output_count);
}

static const ir_node *skip_constants(const ir_node *node)
{
    while (node && node->op == IR_CONSTANT)
        node = node->next;
    return node;
}

static bool same_region(comparison *c, const ir_region *left, const ir_region *right)
{
    if (left->parameters.count != right->parameters.count ||
        left->results.count != right->results.count ||
        !all(c, same_definition, left->parameters.at, right->parameters.at, left->parameters.count))
        return false;

    const ir_node *a = skip_constants(left->first);
    const ir_node *b = skip_constants(right->first);
    for (; a && b; a = skip_constants(a->next), b = skip_constants(b->next)) {
        if (!same_node(c, a, b))
            return false;
    }
    return !a && !b && all(c, same_use, left->results.at, right->results.at, left->results.count);
}

static bool same_function(comparison *c, const ir_function *left, const ir_function *right)
{
    for (int side = 0; side < 2; side++)
        c->shared[side] = ARENA_NEW(&c->memory, dim, c->modules[side]->dims.expressions.count);
    if (strcmp(left->name, right->name) != 0 || !same_region(c, left->body, right->body))
        return false;
    for (size_t i = 0; i < left->outputs.count; i++) {
        ir_output a = left->outputs.at[i];
        ir_output b = right->outputs.at[i];
        if (a.updates_input != b.updates_input ||
            (a.updates_input &&
             !same_use(c, ir_find_input(left, a.name), ir_find_input(right, b.name))))
            return false;
    }
    return true;
}

static void compare(void *argument)
{
    comparison *c = argument;
    const ir_module *left = c->modules[0];
    const ir_module *right = c->modules[1];
    c->dims.memory = &c->memory;
    c->partners = ARENA_NEW(&c->memory, const ir_value *, left->value_count);
    c->equal = left->functions.count == right->functions.count;
    for (size_t i = 0; c->equal && i < left->functions.count; i++)
        c->equal = same_function(c, left->functions.at[i], right->functions.at[i]);
}

tvmb_status tvmb_module_equal(const tvmb_module *left, const tvmb_module *right, bool *equal)
{
    comparison c = {.modules = {left, right}};
    tvmb_status status = arena_protect(&c.memory, compare, &c);
    arena_free(&c.memory);
    *equal = !status && c.equal;
    return status;
}
