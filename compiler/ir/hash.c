/* A structural hash, which looks at what equal.c compares, and on request at the names too. */
#include "kernels/base/hash.h"

#include "compiler/ir/node.h"
#include "kernels/base/view.h"

#include <stdalign.h>
#include <string.h>

typedef struct hasher {
    const ir_module *module;
    bool with_names;
    arena memory;
    uint64_t state;
    /* Values and symbols are known by the order in which they appear. */
    uint64_t appeared;
    uint64_t *values; /* by id; 0 until known */
    uint64_t *dims;   /* by dim_index; likewise */
} hasher;

static uint64_t mix(uint64_t seed, uint64_t word)
{
    return XXH3_64bits_withSeed(&word, sizeof word, seed);
}

static void add(hasher *h, uint64_t word)
{
    h->state = mix(h->state, word);
}

static void add_string(hasher *h, const char *string)
{
    h->state = XXH3_64bits_withSeed(string, strlen(string) + 1, h->state);
}

static void add_name(hasher *h, const char *name)
{
    if (h->with_names && name)
        add_string(h, name);
}

static bool is_ordered(const dim_expression *expression)
{
    dim_operation operation = expression->operation;
    return expression->kind == DIM_KIND_SELECT ||
           (expression->kind == DIM_KIND_OPERATION &&
            (operation == DIM_FLOOR_DIVIDE || operation == DIM_MODULO || operation == DIM_LESS));
}

/* The order of commuting operands depends on when each was made, so their hashes are summed. */
static uint64_t hash_dim(hasher *h, dim value)
{
    if (dim_is_constant(value) || value == DIM_VARIES)
        return mix(0, (uint64_t)value);
    uint64_t *known = &h->dims[dim_index(value)];
    const dim_expression *expression = dim_expression_of(&h->module->dims, value);
    if (*known)
        return *known;
    if (expression->kind == DIM_KIND_SYMBOL)
        return *known = mix(1, ++h->appeared);

    uint64_t sum = (uint64_t)expression->constant;
    for (int i = 0; i < expression->count; i++) {
        int64_t role = expression->kind == DIM_KIND_SUM ? expression->coefficients[i]
                                                        : i * is_ordered(expression);
        sum += mix(hash_dim(h, expression->operands[i]), (uint64_t)role);
    }
    return *known = mix(mix(expression->kind, expression->operation), sum);
}

static void add_type(hasher *h, const ir_value *value)
{
    add(h, value->dtype | (uint64_t)value->is_list << 8 | (uint64_t)(value->rank + 1) << 16);
    for (int axis = 0; axis < value->rank; axis++)
        add(h, hash_dim(h, value->shape[axis]));
}

static void add_definitions(hasher *h, ir_value *const *values, size_t count)
{
    add(h, count);
    for (size_t i = 0; i < count; i++) {
        h->values[values[i]->id] = ++h->appeared;
        add_type(h, values[i]);
    }
}

static void add_uses(hasher *h, ir_value *const *values, size_t count)
{
    add(h, count);
    for (size_t i = 0; i < count; i++) {
        const ir_value *x = values[i];
        int64_t size;
        if (x->data)
            add_type(h, x);
        if (x->data && !h->values[x->id] &&
            layout_byte_size(x->layout, x->dtype, x->rank, x->shape, &size))
            h->values[x->id] = XXH3_64bits_withSeed(x->data, (size_t)size, x->layout);
        add(h, h->values[x->id]);
    }
}

static void add_attributes(hasher *h, const ir_node *node)
{
    const op_info *info = node->info;
    alignas(max_align_t) char attributes[ATTRIBUTES_MAX_SIZE];
    dim *slots[ATTRIBUTES_MAX_DIMS];
    memcpy(attributes, node->attributes, info->attributes_size);
    int count = attributes_find_dims(info->schema, attributes, slots);
    for (int i = 0; i < count; i++) {
        add(h, hash_dim(h, *slots[i]));
        *slots[i] = 0;
    }
    add_string(h, info->name);
    h->state = attributes_hash(info->schema, attributes, h->state);
}

static void add_region(hasher *h, const ir_region *region)
{
    add_definitions(h, region->parameters.at, region->parameters.count);
    IR_FOR_EACH_NODE (node, region) {
        if (node->op == IR_CONSTANT)
            continue;
        add_attributes(h, node);
        add_name(h, node->message);
        add_uses(h, node->inputs, (size_t)node->input_count);
        for (int i = 0; i < 2 && node->regions[i]; i++)
            add_region(h, node->regions[i]);
        add_definitions(h, node->outputs, (size_t)node->output_count);
    }
    add_uses(h, region->results.at, region->results.count);
}

static void add_function(hasher *h, const ir_function *function)
{
    const dim_table *dims = &h->module->dims;
    h->dims = ARENA_NEW(&h->memory, uint64_t, dims->expressions.count);
    add_string(h, function->name);
    add_region(h, function->body);
    for (size_t i = 0; i < function->body->parameters.count; i++) {
        const ir_value *input = function->body->parameters.at[i];
        add_name(h, input->name);
        for (int axis = 0; axis < input->rank; axis++) {
            if (input->binds >> axis & 1)
                add_name(h, dim_expression_of(dims, input->shape[axis])->name);
        }
    }
    for (size_t i = 0; i < function->outputs.count; i++) {
        ir_output output = function->outputs.at[i];
        add(h, output.updates_input ? h->values[ir_find_input(function, output.name)->id] : 0);
        add_name(h, output.name);
    }
}

static void add_module(void *argument)
{
    hasher *h = argument;
    const ir_module *module = h->module;
    h->values = ARENA_NEW(&h->memory, uint64_t, module->value_count);
    for (size_t i = 0; i < module->functions.count; i++)
        add_function(h, module->functions.at[i]);
    for (size_t i = 0; i < module->metadata.count; i++) {
        add_name(h, module->metadata.at[i].key);
        add_name(h, module->metadata.at[i].value);
    }
}

tvmb_status tvmb_module_hash(const tvmb_module *module, bool with_names, uint64_t *hash)
{
    hasher h = {module, with_names};
    tvmb_status status = arena_protect(&h.memory, add_module, &h);
    arena_free(&h.memory);
    *hash = status ? 0 : h.state;
    return status;
}
