/* Functions, their signatures and the pools that they share, gathered into an image. */
#include "compiler/codegen/codegen.h"
#include "compiler/codegen/generator.h"

#include <string.h>

/* ---- Pools. Their tables hold one more than an entry's number. ---- */

uint32_t pool_constant(pools *shared, const ir_value *constant)
{
    int64_t key[4 + TVMB_MAX_RANK] = {(intptr_t)constant->data, constant->dtype, constant->layout,
                                      constant->rank};
    memcpy(key + 4, constant->shape, (size_t)constant->rank * sizeof(dim));
    table_value *known = table_put(shared->memory, &shared->constant_numbers, key, sizeof key);
    if (!known->number) {
        ARRAY_PUSH(shared->memory, shared->constants, ir_constant_view(constant));
        known->number = (int64_t)shared->constants.count;
    }
    return (uint32_t)known->number - 1;
}

uint32_t pool_kernel(pools *shared, const op_info *op, const void *attributes)
{
    const attribute_info *schema = op->schema;
    uint64_t key[] = {(uintptr_t)op, op_hash(op, attributes)};
    table_value *known = table_put(shared->memory, &shared->kernel_numbers, key, sizeof key);
    if (!known->number ||
        !attributes_equal(schema, shared->kernels.at[known->number - 1].attributes, attributes)) {
        ARRAY_PUSH(shared->memory, shared->kernels, (image_kernel){op, attributes});
        known->number = (int64_t)shared->kernels.count;
    }
    return (uint32_t)known->number - 1;
}

uint32_t pool_string(pools *shared, const char *string)
{
    table_value *known = table_put(shared->memory, &shared->string_numbers, string, strlen(string));
    if (!known->number) {
        ARRAY_PUSH(shared->memory, shared->strings, string);
        known->number = (int64_t)shared->strings.count;
    }
    return (uint32_t)known->number - 1;
}

/* ---- Functions ---- */

static tvmb_parameter describe(ir_module *module, const char *name, const ir_value *value)
{
    dim_table *dims = &module->dims;
    tvmb_parameter parameter = {name, value->dtype, value->rank};
    for (int axis = 0; axis < value->rank; axis++) {
        dim size = value->shape[axis];
        parameter.shape[axis] = dim_is_constant(size) ? size : -1;
        if (dim_is_symbol(dims, size))
            parameter.dimensions[axis] = dim_expression_of(dims, size)->name;
        else if (!dim_is_constant(size))
            parameter.dimensions[axis] = dim_to_string(dims, size);
    }
    return parameter;
}

/* Fills in the signature, and gives the numbers of the results in the order that `return` takes. */
static size_t *describe_function(generator *g, ir_function *function, image_function *made)
{
    ir_module *module = g->module;
    const ir_region *body = function->body;
    tvmb_parameter *inputs = ARENA_NEW(&module->memory, tvmb_parameter, body->parameters.count);
    tvmb_parameter *outputs = ARENA_NEW(&module->memory, tvmb_parameter, body->results.count);
    size_t *order = ARENA_NEW(&module->memory, size_t, body->results.count);
    *made = (image_function){function->name, inputs, outputs, (uint32_t)body->parameters.count};

    size_t count = 0;
    table updates = {0}; /* the numbers of the results, by the input's name */
    for (size_t i = 0; i < body->results.count; i++) {
        const char *name = function->outputs.at[i].name;
        if (function->outputs.at[i].updates_input) {
            table_put(&module->memory, &updates, name, strlen(name))->number = (int64_t)i;
            continue;
        }
        order[count++] = i;
        outputs[made->output_count++] = describe(module, name, body->results.at[i]);
    }
    for (size_t i = 0; i < body->parameters.count; i++) {
        const char *name = body->parameters.at[i]->name;
        inputs[i] = describe(module, name, body->parameters.at[i]);
        inputs[i].mutated = ir_is_updated(function, name);
        if (inputs[i].mutated)
            order[count++] = (size_t)table_get(&updates, name, strlen(name)).number;
    }
    turn_caches(g, function, inputs, outputs);
    return order;
}

static image_function generate_function(placements *places, pools *shared, ir_function *function)
{
    ir_module *module = places->module;
    generator g = {module, shared, places, assembly_start(&module->memory)};
    places->segment_count = 0;
    ir_region *body = function->body;
    image_function made;
    const size_t *order = describe_function(&g, function, &made);
    place_values(places, function);
    plan_arena(places, body);

    made.segment_count = places->segment_count;
    g.code.input_count = made.input_count;
    for (uint32_t i = 0; i < made.input_count; i++)
        register_for(&g, body->parameters.at[i]);
    for (uint32_t i = 0; i < made.input_count; i++)
        define_value(&g, body->parameters.at[i], 1 + i);

    emit_region(&g, body);
    word_list words = {0};
    push_word(&g, &words, OPCODE_RETURN);
    push_word(&g, &words, (uint32_t)body->results.count);
    for (size_t i = 0; i < body->results.count; i++)
        push_word(&g, &words, tensor_register(&g, body->results.at[order[i]]));
    assembly_add(&g.code, 0, words.at, words.count);
    assembly_finish(&g.code, &made);
    return made;
}

image generate_image(ir_module *module)
{
    pools shared = {&module->memory};
    image_function *functions = ARENA_NEW(&module->memory, image_function, module->functions.count);
    placements places = {module}; /* one for all, as it is indexed by the module's values */
    for (size_t i = 0; i < module->functions.count; i++)
        functions[i] = generate_function(&places, &shared, module->functions.at[i]);

    image_metadata *metadata = ARENA_NEW(&module->memory, image_metadata, module->metadata.count);
    for (size_t i = 0; i < module->metadata.count; i++)
        metadata[i] = (image_metadata){module->metadata.at[i].key, module->metadata.at[i].value};

    return (image){
        .functions = functions,
        .constants = shared.constants.at,
        .kernels = shared.kernels.at,
        .strings = shared.strings.at,
        .metadata = metadata,
        .function_count = (uint32_t)module->functions.count,
        .constant_count = (uint32_t)shared.constants.count,
        .kernel_count = (uint32_t)shared.kernels.count,
        .string_count = (uint32_t)shared.strings.count,
        .metadata_count = (uint32_t)module->metadata.count,
    };
}
