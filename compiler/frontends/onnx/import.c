/* The ONNX front end: the model's main graph becomes the function "main". */
#include "compiler/frontends/onnx/scope.h"

#include <ctype.h>
#include <string.h>

/* Steps that may be lowered beyond a multiple of the model's own: some seconds' work. */
enum {
    SPARE_STEPS = 1 << 19
};

typedef struct main_graph {
    ir_builder b;
    onnx_importer importer;
    const onnx_graph *graph;
    ir_values inputs;
    ir_values results;
} main_graph;

/* Converters write "?", "-1", "None" and the like for sizes that have nothing to do with one
 * another. Any other text is a name, even if it looks like a formula. */
static bool is_name(const char *word)
{
    if (strcmp(word, "None") == 0)
        return false;
    for (; *word; word++) {
        if (isalpha((unsigned char)*word) || (unsigned char)*word >= 0x80)
            return true;
    }
    return false;
}

static dim declared_size(ir_builder *b, const onnx_port *input, int axis)
{
    onnx_dimension dimension = input->type.shape.at[axis];
    if (dimension.size >= 0)
        return dimension.size;
    if (is_name(dimension.name))
        return dim_symbol(b->dims, dimension.name);
    return dim_fresh(b->dims, arena_format(b->memory, "%s_axis%d", input->name, axis),
                     DIM_ANY_SIZE);
}

static tensor_type declared_type(ir_builder *b, const onnx_port *input)
{
    const char *owner = arena_format(b->memory, "input %s", onnx_quote(b->memory, input->name));
    const onnx_type *declared = &input->type;
    if (declared->kind == ONNX_UNTYPED)
        ir_fail(b, TVMB_INVALID_MODEL, "%s has no type", owner);
    if (declared->kind != ONNX_TENSOR)
        ir_fail(b, TVMB_UNSUPPORTED, "%s is %s, and only tensors can be inputs", owner,
                declared->kind == ONNX_SEQUENCE ? "a sequence" : "a map or another container");
    if (declared->shape.count > TVMB_MAX_RANK)
        ir_fail(b, TVMB_UNSUPPORTED, "%s: its rank is %zu, and the limit is %d", owner,
                declared->shape.count, TVMB_MAX_RANK);

    tensor_type type = {.dtype = onnx_element_dtype(b->memory, declared->element_type, owner),
                        .rank = declared->has_shape ? (int)declared->shape.count : RANK_UNKNOWN};
    for (int axis = 0; axis < type.rank; axis++)
        type.shape[axis] = declared_size(b, input, axis);
    return type;
}

/* Older exporters list every weight as an input. It stays a constant unless the user says not. */
static ir_value *add_input(import_job *job, main_graph *m, ir_function *function,
                           const onnx_port *input)
{
    if (onnx_definition_of(m->graph, input->name)->initializer &&
        !import_find_override(job, input->name))
        return NULL;
    tensor_type type = declared_type(&m->b, input);
    ir_value *value = import_input(job, &m->b, function, input->name, &type);
    if (input->type.is_optional)
        return onnx_make_optional(&m->b, &m->importer, value->dtype, value);
    return value;
}

static void lower_main_graph(void *argument)
{
    main_graph *m = argument;
    onnx_scope scope = {.importer = &m->importer, .graph = m->graph};
    m->results = onnx_lower_graph(&m->b, &scope, m->inputs);
}

/* After a failure, tries the other ways of each fork that was a guess. The first error stands. */
static void lower_with_retries(main_graph *m)
{
    onnx_importer *importer = &m->importer;
    onnx_failure first = onnx_try(&m->b, lower_main_graph, m);
    onnx_failure last = first;
    while (last.code != TVMB_OK) {
        if (++importer->reversed_guesses >= 1U << importer->guess_count)
            onnx_fail(m->b.memory, first.code, "%s", first.message);
        last = onnx_try(&m->b, lower_main_graph, m);
    }
}

void onnx_import(import_job *job)
{
    ir_module *module = job->module;
    onnx_model model = onnx_read_model(&module->memory, job->content);
    size_t step_count = onnx_schedule_model(job, &model);
    for (size_t i = 0; i < model.metadata.count; i++)
        ir_add_metadata(module, model.metadata.at[i].key, model.metadata.at[i].value);

    ir_function *function = ir_add_function(module, "main");
    main_graph m = {.b = ir_builder_at_end(module, function->body),
                    .importer.steps_left = SPARE_STEPS + 32 * step_count,
                    .graph = model.graph};
    for (size_t i = 0; i < m.graph->inputs.count; i++) {
        ir_value *input = add_input(job, &m, function, &m.graph->inputs.at[i]);
        ARRAY_PUSH(m.b.memory, m.inputs, input);
    }
    lower_with_retries(&m);

    for (size_t i = 0; i < m.results.count; i++) {
        const char *name = m.graph->outputs.at[i].name;
        if (m.results.at[i]->is_list)
            ir_fail(&m.b, TVMB_UNSUPPORTED,
                    "output %s is a sequence or optional, and only tensors can be outputs",
                    onnx_quote(m.b.memory, name));
        ir_add_output(module, function, (ir_output){name}, m.results.at[i]);
    }
}
