/* The life of a module, and its functions' signatures. */
#include "compiler/ir/node.h"
#include "kernels/registry/registry.h"

#include <stdlib.h>
#include <string.h>

typedef struct filling {
    ir_module *module;
    void (*fill)(ir_module *module, void *argument);
    void *argument;
} filling;

static void run_fill(void *argument)
{
    filling *job = argument;
    job->fill(job->module, job->argument);
}

tvmb_status ir_module_create(tvmb_registry *registry,
                             void (*fill)(ir_module *module, void *argument), void *argument,
                             ir_module **module)
{
    *module = NULL;
    ir_module *made = calloc(1, sizeof *made);
    if (!made)
        return status_out_of_memory();
    made->dims.memory = &made->memory;
    atomic_init(&made->references, 1);

    tvmb_status status = registry_acquire(registry, &made->registry);
    if (!status)
        status = arena_protect(&made->memory, run_fill, &(filling){made, fill, argument});
    if (status)
        tvmb_module_release(made);
    else
        *module = made;
    return status;
}

void tvmb_module_release(tvmb_module *module)
{
    if (!module || atomic_fetch_sub(&module->references, 1) > 1)
        return;
    arena_free(&module->memory);
    tvmb_registry_release(module->registry);
    free(module);
}

ir_function *ir_find_function(const ir_module *module, const char *name)
{
    return table_get(&module->functions_by_name, name, strlen(name)).pointer;
}

ir_function *ir_add_function(ir_module *module, const char *name)
{
    if (ir_find_function(module, name))
        arena_throw(&module->memory,
                    status_error(TVMB_INVALID_MODEL, "two functions are named \"%s\"", name));
    ir_function *function = ARENA_NEW(&module->memory, ir_function, 1);
    function->name = arena_format(&module->memory, "%s", name);
    function->body = ARENA_NEW(&module->memory, ir_region, 1);
    ARRAY_PUSH(&module->memory, module->functions, function);
    table_put(&module->memory, &module->functions_by_name, name, strlen(name))->pointer = function;
    return function;
}

void ir_add_metadata(ir_module *module, const char *key, const char *value)
{
    arena *memory = &module->memory;
    ir_metadata entry = {arena_format(memory, "%s", key), arena_format(memory, "%s", value)};
    ARRAY_PUSH(memory, module->metadata, entry);
}

ir_value *ir_find_input(const ir_function *function, const char *name)
{
    int64_t number = table_get(&function->input_numbers, name, strlen(name)).number;
    return number ? function->body->parameters.at[number - 1] : NULL;
}

bool ir_is_updated(const ir_function *function, const char *input)
{
    return table_get(&function->updated_inputs, input, strlen(input)).number;
}

ir_value *ir_add_input(ir_module *module, ir_function *function, const char *name,
                       const tensor_type *type)
{
    ir_builder b = ir_builder_at_end(module, function->body);
    b.source = arena_format(b.memory, "input \"%s\"", name);
    if (ir_find_input(function, name))
        ir_fail(&b, TVMB_INVALID_MODEL, "another input has this name");
    ir_check_type(&b, type);
    for (int axis = 0; axis < type->rank; axis++) {
        if (!dim_is_constant(type->shape[axis]) && !dim_is_symbol(b.dims, type->shape[axis]))
            ir_fail(&b, TVMB_INVALID_MODEL, "axis %d must be a size or a symbol", axis);
    }

    ir_value *input = ir_new_value(module, type, false);
    input->name = arena_format(b.memory, "%s", name);
    ARRAY_PUSH(b.memory, function->body->parameters, input);
    table_put(b.memory, &function->input_numbers, name, strlen(name))->number =
        (int64_t)function->body->parameters.count;
    for (int axis = 0; axis < type->rank; axis++) {
        dim size = type->shape[axis];
        if (!dim_is_constant(size) &&
            table_put(b.memory, &function->input_symbols, &size, sizeof size)->number++ == 0)
            input->binds |= 1U << axis;
    }
    return input;
}

static void note_update(ir_builder *b, ir_function *function, const char *name,
                        const ir_value *value)
{
    const ir_value *input = ir_find_input(function, name);
    if (!input)
        ir_fail(b, TVMB_INVALID_MODEL, "there is no such input");
    if (input->dtype != value->dtype || input->rank != value->rank)
        ir_fail(b, TVMB_INVALID_MODEL, "it is %s, and its new value is %s",
                ir_type_string(b->module, input), ir_type_string(b->module, value));
    for (int axis = 0; axis < input->rank; axis++)
        ir_require(b, RELATION_EQUAL, input->shape[axis], value->shape[axis],
                   "its new value differs in size on axis %d", axis);
    if (table_put(b->memory, &function->updated_inputs, name, strlen(name))->number++)
        ir_fail(b, TVMB_INVALID_MODEL, "it is updated twice");
}

void ir_add_output(ir_module *module, ir_function *function, ir_output output, ir_value *value)
{
    ir_builder b = ir_builder_at_end(module, function->body);
    output.name = arena_format(b.memory, "%s", output.name);
    b.source =
        arena_format(b.memory, "%s \"%s\"", output.updates_input ? "input" : "output", output.name);
    if (value->is_list)
        ir_fail(&b, TVMB_UNSUPPORTED, "a function can return tensors only, and this is a list");
    if (output.updates_input)
        note_update(&b, function, output.name, value);
    ARRAY_PUSH(b.memory, function->outputs, output);
    ARRAY_PUSH(b.memory, function->body->results, value);
}
