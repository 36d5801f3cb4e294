/* Replaying one module's nodes through the builder of another. */
#include "compiler/ir/copy.h"

#include "compiler/ir/control.h"
#include "compiler/ir/node.h"

#include <stdalign.h>
#include <string.h>

/* What an expression of the original has become. A loop's body may be replayed with new symbols,
 * which starts a new generation and outdates every formula. */
typedef struct translation {
    dim value;
    uint64_t generation;
} translation;

typedef struct copier {
    const ir_module *original;
    ir_module *copy;
    dim_table *dims;
    ir_value **values;         /* by the original's id */
    translation *translations; /* by the original's dim_index */
    uint64_t generation;
    bool is_only_function;
} copier;

static void bind_symbol(copier *c, dim symbol, dim value)
{
    translation *entry = &c->translations[dim_index(symbol)];
    c->generation += entry->generation != 0;
    *entry = (translation){value, c->generation};
}

static dim translate(copier *c, dim value)
{
    if (dim_is_constant(value))
        return value;
    const dim_expression *expression = dim_expression_of(&c->original->dims, value);
    translation *entry = &c->translations[dim_index(value)];
    if (expression->kind == DIM_KIND_SYMBOL && !entry->generation)
        arena_throw(
            c->dims->memory,
            status_error(TVMB_INVALID_MODEL, "nothing gives \"%s\" its value", expression->name));

    if (expression->kind != DIM_KIND_SYMBOL && entry->generation != c->generation) {
        dim *operands = ARENA_NEW(c->dims->memory, dim, expression->count);
        for (int i = 0; i < expression->count; i++)
            operands[i] = translate(c, expression->operands[i]);
        *entry = (translation){dim_rebuild(c->dims, expression, operands), c->generation};
    }
    return entry->value;
}

static void define(copier *c, const ir_value *original, ir_value *copy)
{
    c->values[original->id] = copy;
    if (!copy->name)
        copy->name = original->name;
    for (int axis = 0; axis < original->rank; axis++) {
        if (original->binds >> axis & 1)
            bind_symbol(c, original->shape[axis], copy->shape[axis]);
    }
}

static ir_values copies_of(copier *c, ir_value *const *originals, size_t count)
{
    ir_values copies = {ARENA_NEW(c->dims->memory, ir_value *, count), count, count};
    for (size_t i = 0; i < count; i++) {
        copies.at[i] = c->values[originals[i]->id];
        if (!copies.at[i])
            arena_throw(
                c->dims->memory,
                status_error(TVMB_INTERNAL, "a value is used outside the region that makes it"));
    }
    return copies;
}

static ir_values copy_region(copier *c, ir_builder *b, const ir_region *region);

typedef struct if_copy {
    copier *c;
    const ir_node *node;
    ir_builder *b;
    ir_value *condition;
    bool current; /* the branch being copied */
    ir_values outputs;
} if_copy;

static ir_values copy_branch(ir_builder *b, bool condition, void *state)
{
    if_copy *attempt = state;
    attempt->current = condition;
    return copy_region(attempt->c, b, attempt->node->regions[condition ? 0 : 1]);
}

static void copy_both_branches(void *state)
{
    if_copy *attempt = state;
    attempt->outputs = ir_if(attempt->b, attempt->condition, copy_branch, attempt);
}

/* Types may be narrower here than in the original: after a binding, or while a loop's body is tried
 * with the types of its first trip. A branch that they rule out fails only if it is taken. */
static ir_values copy_if(copier *c, ir_builder *b, const ir_node *node, ir_value *condition)
{
    if_copy attempt = {c, node, b, condition};
    tvmb_status status = ir_try(b, copy_both_branches, &attempt);
    if (!status)
        return attempt.outputs;
    if (condition->data || tvmb_status_code(status) != TVMB_INVALID_MODEL)
        arena_throw(b->memory, status);
    const char *reason = arena_take_message(b->memory, status);
    ir_require(b, RELATION_EQUAL, ir_to_dim(b, condition, 0, (dim_range){0, 1}), !attempt.current,
               "these inputs take a branch that was not compiled: %s", reason);
    return copy_branch(b, !attempt.current, &attempt);
}

typedef struct loop_copy {
    copier *c;
    const ir_node *node;
} loop_copy;

static void copy_trip(ir_builder *b, ir_trip *trip, void *state)
{
    const loop_copy *job = state;
    const ir_region *body = job->node->regions[0];
    for (size_t i = 0; i < body->parameters.count; i++)
        define(job->c, body->parameters.at[i], trip->carried.at[i]);
    ir_values results = copy_region(job->c, b, body);
    trip->condition = results.at[0];
    trip->next = (ir_values){results.at + 1, results.count - 1, 0};
}

/* Narrower types may likewise rule out a body, such as one that reads a still empty list. */
static ir_values copy_loop(copier *c, ir_builder *b, const ir_node *node, ir_values inputs)
{
    ir_value *condition = inputs.at[0];
    ir_values initial = {inputs.at + 1, inputs.count - 1, 0};
    if (condition->data && !scalar_load(TVMB_BOOL, condition->data, 0).i)
        return initial;
    return ir_while(b, condition, initial, copy_trip, &(loop_copy){c, node});
}

/* A check that can only fail stays a check: it may stand in a branch that never runs. */
static void copy_check(copier *c, ir_builder *b, const ir_node *node)
{
    check_attributes check = *(const check_attributes *)node->attributes;
    check.left = translate(c, check.left);
    check.right = translate(c, check.right);
    if (dim_decide(b->dims, check.relation, check.left, check.right) == VERDICT_TRUE)
        return;
    ir_check(b, &check, node->message);

    /* Functions share their symbols, and a region may not run. */
    bool always_runs = b->depth == 0 && c->is_only_function;
    if (always_runs && check.relation == RELATION_AT_MOST && dim_is_constant(check.left))
        dim_assume_at_least(b->dims, check.right, check.left);
}

static void copy_read(copier *c, ir_builder *b, const ir_node *node, ir_value *x)
{
    const read_attributes *read = node->attributes;
    dim_range range = dim_range_of(&c->original->dims, read->symbol);
    dim value = node->op == IR_READ ? ir_to_dim(b, x, read->index, range) : ir_list_length(b, x);
    bind_symbol(c, read->symbol, value);
}

static void copy_op(copier *c, ir_builder *b, const ir_node *node, ir_values inputs,
                    ir_value **outputs)
{
    alignas(max_align_t) char attributes[ATTRIBUTES_MAX_SIZE];
    const op_info *info = node->info;
    memcpy(attributes, node->attributes, info->attributes_size);
    dim *slots[ATTRIBUTES_MAX_DIMS];
    int count = attributes_find_dims(info->schema, attributes, slots);
    for (int i = 0; i < count; i++)
        *slots[i] = translate(c, *slots[i]);
    ir_emit_all(b, node->op, attributes, inputs.at, (int)inputs.count, outputs);
}

static void copy_node(copier *c, ir_builder *b, const ir_node *node)
{
    ir_values inputs = copies_of(c, node->inputs, (size_t)node->input_count);
    ir_value *made[OP_MAX_OUTPUTS] = {0};
    ir_value **outputs = made;
    b->source = node->source;
    if (node->op == IR_CONSTANT) {
        tensor_type type = ir_type_of(node->outputs[0]);
        made[0] = ir_constant_of_type(b, &type, node->outputs[0]->data);
        made[0]->layout = node->outputs[0]->layout;
    } else if (node->op == IR_CHECK) {
        copy_check(c, b, node);
        return;
    } else if (node->op == IR_READ || node->op == IR_LIST_LENGTH) {
        copy_read(c, b, node, inputs.at[0]);
        return;
    } else if (node->op == IR_IF) {
        outputs = copy_if(c, b, node, inputs.at[0]).at;
    } else if (node->op == IR_WHILE) {
        outputs = copy_loop(c, b, node, inputs).at;
    } else {
        copy_op(c, b, node, inputs, made);
    }
    for (int i = 0; i < node->output_count; i++)
        define(c, node->outputs[i], outputs[i]);
}

static ir_values copy_region(copier *c, ir_builder *b, const ir_region *region)
{
    IR_FOR_EACH_NODE (node, region)
        copy_node(c, b, node);
    return copies_of(c, region->results.at, region->results.count);
}

/* ---- Functions ---- */

ir_value *ir_constant_from_tensor(ir_builder *b, const tvmb_tensor *tensor,
                                  const tensor_type *declared)
{
    tensor_type type = {tvmb_tensor_dtype(tensor), tvmb_tensor_rank(tensor)};
    size_t count = (size_t)tvmb_tensor_element_count(tensor);
    if (declared->rank == 0 && count == 1)
        type.rank = 0;
    bool fits = type.dtype == declared->dtype &&
                (type.rank == declared->rank || declared->rank == RANK_UNKNOWN);
    for (int axis = 0; axis < type.rank; axis++) {
        type.shape[axis] = tvmb_tensor_shape(tensor)[axis];
        if (axis < declared->rank && dim_is_constant(declared->shape[axis]))
            fits &= type.shape[axis] == declared->shape[axis];
    }

    if (b->memory->source_size)
        arena_allow(b->memory, count * tvmb_dtype_size(type.dtype));
    void *data = arena_allocate(b->memory, count, tvmb_dtype_size(type.dtype));
    arena_check(b->memory, tvmb_tensor_read(tensor, data, count * tvmb_dtype_size(type.dtype)));
    ir_value *constant = ir_constant_of_type(b, &type, data);
    if (fits)
        return constant;

    ir_value *wanted = ir_new_value(b->module, declared, false);
    ir_fail(b, TVMB_INVALID_ARGUMENT, "it is %s, but the value is %s%s",
            ir_type_string(b->module, wanted), ir_type_string(b->module, constant),
            type.dtype == declared->dtype ? "" : "; convert it first, as NumPy's astype does");
}

/* The input's type in the copy, whose symbols are made on first sight. */
static tensor_type input_type(copier *c, const ir_value *input)
{
    tensor_type type = ir_type_of(input);
    for (int axis = 0; axis < type.rank; axis++) {
        dim size = type.shape[axis];
        if (!dim_is_constant(size) && !c->translations[dim_index(size)].generation)
            bind_symbol(c, size,
                        dim_symbol(c->dims, dim_expression_of(&c->original->dims, size)->name));
        type.shape[axis] = translate(c, size);
    }
    return type;
}

/* The constant fixes the input's symbols, in the other inputs too. */
static void bind_input(copier *c, ir_builder *b, const ir_function *function,
                       const tvmb_binding *binding)
{
    const ir_value *input = ir_find_input(function, binding->name);
    if (!input || c->values[input->id])
        arena_throw(b->memory,
                    status_error(TVMB_NOT_FOUND, "function \"%s\" has no input \"%s\"%s",
                                 function->name, binding->name, input ? " left to bind" : ""));
    b->source = arena_format(b->memory, "input \"%s\"", input->name);
    tensor_type declared = input_type(c, input);
    ir_value *constant = ir_constant_from_tensor(b, binding->value, &declared);
    for (int axis = 0; axis < input->rank; axis++) {
        if (!dim_is_constant(input->shape[axis]))
            bind_symbol(c, input->shape[axis], constant->shape[axis]);
    }
    for (int axis = 0; axis < input->rank; axis++)
        ir_require(b, RELATION_EQUAL, translate(c, input->shape[axis]), constant->shape[axis],
                   "axes that share a symbol differ");
    c->values[input->id] = constant;
}

static void copy_function(copier *c, ir_function *function, const ir_function *original,
                          const ir_bindings *bindings)
{
    ir_module *module = c->copy;
    ir_builder b = ir_builder_at_end(module, function->body);
    const ir_region *body = original->body;
    memset(c->translations, 0, c->original->dims.expressions.count * sizeof *c->translations);

    for (size_t i = 0; bindings && bindings->function == original && i < bindings->count; i++)
        bind_input(c, &b, original, &bindings->at[i]);
    for (size_t i = 0; i < body->parameters.count; i++) {
        const ir_value *input = body->parameters.at[i];
        tensor_type type = input_type(c, input);
        if (!c->values[input->id])
            c->values[input->id] = ir_add_input(module, function, input->name, &type);
    }

    ir_values results = copy_region(c, &b, body);
    for (size_t i = 0; i < results.count; i++)
        ir_add_output(module, function, original->outputs.at[i], results.at[i]);
}

static void release_module(void *module)
{
    tvmb_module_release(module);
}

static copier begin_copy(ir_module *copy, const ir_module *original)
{
    ir_module *shared = (ir_module *)original;
    atomic_fetch_add(&shared->references, 1);
    arena_defer(&copy->memory, release_module, shared);
    arena_allow(&copy->memory, original->memory.source_size);
    return (copier){
        .original = original,
        .copy = copy,
        .dims = &copy->dims,
        .values = ARENA_NEW(&copy->memory, ir_value *, original->value_count),
        .translations = ARENA_NEW(&copy->memory, translation, original->dims.expressions.count),
        .generation = 1,
    };
}

static void reserve_symbols(dim_table *dims, const dim_table *original, const ir_value *input)
{
    for (int axis = 0; axis < input->rank; axis++) {
        if (!dim_is_constant(input->shape[axis]))
            dim_symbol(dims, dim_expression_of(original, input->shape[axis])->name);
    }
}

void ir_reserve_symbols(ir_module *copy, const ir_module *original)
{
    for (size_t i = 0; i < original->functions.count; i++) {
        const ir_region *body = original->functions.at[i]->body;
        for (size_t j = 0; j < body->parameters.count; j++)
            reserve_symbols(&copy->dims, &original->dims, body->parameters.at[j]);
    }
}

void ir_copy_functions(ir_module *copy, const ir_module *original, const char *const *names)
{
    copier c = begin_copy(copy, original);
    for (size_t i = 0; i < original->functions.count; i++)
        copy_function(&c, ir_add_function(copy, names[i]), original->functions.at[i], NULL);
}

void ir_module_copy(ir_module *copy, const ir_module *original, const ir_bindings *bindings)
{
    copier c = begin_copy(copy, original);
    c.is_only_function = original->functions.count == 1;
    if (!c.is_only_function)
        ir_reserve_symbols(copy, original);
    for (size_t i = 0; i < original->functions.count; i++) {
        const ir_function *function = original->functions.at[i];
        copy_function(&c, ir_add_function(copy, function->name), function, bindings);
    }
    for (size_t i = 0; i < original->metadata.count; i++)
        ir_add_metadata(copy, original->metadata.at[i].key, original->metadata.at[i].value);
}
