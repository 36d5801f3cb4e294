/* Reads a JSON graph: its version, metadata and weights, and the signature of each function. */
#include "compiler/frontends/frontend.h"
#include "compiler/frontends/json/form.h"
#include "compiler/frontends/json/safetensors.h"

#include <inttypes.h>
#include <string.h>

/* Functions share a symbol's name, unless the builder has given it to something that is no size. */
static dim named_size(dim_table *dims, const char *name)
{
    dim symbol = dim_symbol(dims, name);
    dim_range range = dim_range_of(dims, symbol);
    bool any_size = range.low == DIM_ANY_SIZE.low && range.high == DIM_ANY_SIZE.high;
    return any_size ? symbol : dim_fresh(dims, name, DIM_ANY_SIZE);
}

static dim declared_size(const json_scope *scope, const char *input, const field *entry)
{
    dim_table *dims = scope->b->dims;
    const char *symbol = json_new_symbol(scope, entry);
    if (symbol)
        return named_size(dims, symbol);

    dim size = json_is_null(entry->json) ? DIM_VARIES : json_read_dim(scope, entry);
    int64_t number;
    if (size != DIM_VARIES && dim_to_number(dims, size, &number) && number < 0)
        field_fail(entry, "a size cannot be negative; one that varies is a symbol, such as \"n\"");
    if (dim_is_constant(size) || dim_is_symbol(dims, size))
        return size;
    /* A signature holds no formula, so that axis too gets a symbol, which is checked against it. */
    const char *name = arena_format(entry->memory, "%s.%zu", input, entry->index);
    return dim_fresh(dims, name, DIM_ANY_SIZE);
}

static void read_input(import_job *job, json_scope *scope, ir_function *function,
                       const field *input)
{
    FIELD_ALLOW(input, "name", "dtype", "shape");
    const field *name = field_member(input, "name");
    const field *shape = field_optional(input, "shape");
    tensor_type declared = {field_dtype(field_member(input, "dtype")), field_rank(shape)};
    for (int axis = 0; axis < declared.rank; axis++)
        declared.shape[axis] = declared_size(scope, field_string(name), field_item(shape, axis));

    scope->b->source = field_path(input);
    ir_value *value = import_input(job, scope->b, function, field_string(name), &declared);
    json_define_value(scope, name, value);
    if (value->rank != declared.rank)
        field_fail(input, "the input has rank %d, but was given rank %d", declared.rank,
                   value->rank);
    /* The user's overrides may have changed the sizes, and the graph's symbols follow them. */
    for (int axis = 0; axis < declared.rank; axis++) {
        const field *entry = field_item(shape, axis);
        if (json_is_string(entry->json))
            json_match_size(scope, entry, value->shape[axis]);
    }
}

static void read_output(json_scope *scope, ir_function *function, const field *entry)
{
    const field *name = entry;
    const field *value = entry;
    const field *updated = NULL;
    if (json_is_object(entry->json)) {
        updated = field_optional(entry, "updates");
        FIELD_ALLOW(entry, updated ? "updates" : "name", "value");
        name = updated ? updated : field_member(entry, "name");
        value = field_member(entry, "value");
    }
    ir_output output = {.name = field_string(name), .updates_input = updated != NULL};
    ir_add_output(scope->b->module, function, output, json_read_operand(scope, value));
}

static void read_function(import_job *job, const table *weights, const field *entry)
{
    FIELD_ALLOW(entry, "name", "inputs", "nodes", "outputs");
    const field *name = field_optional(entry, "name");
    ir_function *function = ir_add_function(job->module, name ? field_string(name) : "main");
    ir_builder b = ir_builder_at_end(job->module, function->body);
    json_scope scope = {.b = &b, .weights = weights};

    const field *inputs = field_optional(entry, "inputs");
    for (size_t i = 0; i < field_count(inputs); i++)
        read_input(job, &scope, function, field_item(inputs, i));
    json_read_nodes(&scope, field_optional(entry, "nodes"));
    const field *outputs = field_member(entry, "outputs");
    for (size_t i = 0; i < field_count(outputs); i++)
        read_output(&scope, function, field_item(outputs, i));
    import_choose_outputs(job, function, &scope.values);
}

static void check_version(const field *root)
{
    const field *version = json_is_object(root->json) ? field_optional(root, "tvmb") : NULL;
    if (!version)
        field_fail(root, "this is JSON, but not a graph: it lacks \"tvmb\": %d", JSON_FORM_VERSION);
    if (field_integer(version) != JSON_FORM_VERSION)
        arena_throw(root->memory,
                    status_error(TVMB_UNSUPPORTED,
                                 "the graph's form is version %" PRId64 ", and this build reads %d",
                                 field_integer(version), JSON_FORM_VERSION));
}

static void read_metadata(ir_module *module, const field *metadata)
{
    field_require_object(metadata);
    const char *key;
    json_t *value;
    json_object_foreach (metadata->json, key, value)
        ir_add_metadata(module, key, field_string(field_member(metadata, key)));
}

static const table *read_weights(import_job *job, const char *file_name)
{
    arena *memory = &job->module->memory;
    named_tensors tensors =
        safetensors_read(memory, import_external_file(job, file_name), quoted(memory, file_name));
    table *weights = ARENA_NEW(memory, table, 1);
    for (size_t i = 0; i < tensors.count; i++) {
        named_tensor *tensor = &tensors.at[i];
        table_put(memory, weights, tensor->name, strlen(tensor->name))->pointer = &tensor->view;
    }
    return weights;
}

void json_import(import_job *job)
{
    const field *root = field_parse(&job->module->memory, job->content);
    check_version(root);
    FIELD_ALLOW(root, "tvmb", "functions", "metadata", "weights");

    const field *metadata = field_optional(root, "metadata");
    if (metadata)
        read_metadata(job->module, metadata);
    const field *file_name = field_optional(root, "weights");
    const table *weights = file_name ? read_weights(job, field_string(file_name)) : NULL;

    const field *functions = field_member(root, "functions");
    if (field_count(functions) == 0)
        field_fail(functions, "a graph needs a function");
    for (size_t i = 0; i < field_count(functions); i++)
        read_function(job, weights, field_item(functions, i));
}
