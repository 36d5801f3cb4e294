/* The ONNX front end: the model's main graph becomes the function "main". */
#include "compiler/frontends/onnx/scope.h"

#include <ctype.h>
#include <string.h>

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
    const char *owner = arena_format(b->memory, "input %s", quoted(b->memory, input->name));
    const onnx_type *declared = &input->type;
    if (declared->kind == ONNX_UNTYPED)
        ir_fail(b, TVMB_INVALID_MODEL, "%s has no type", owner);
    if (declared->kind != ONNX_TENSOR || declared->is_optional)
        ir_fail(b, TVMB_UNSUPPORTED, "%s is %s, and only tensors can be inputs", owner,
                declared->kind == ONNX_SEQUENCE ? "a sequence" : "an optional or a map");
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
static ir_value *add_input(import_job *job, ir_builder *b, ir_function *function,
                           const onnx_graph *graph, const onnx_port *input)
{
    if (onnx_definition_of(graph, input->name)->initializer &&
        !import_find_override(job, input->name))
        return NULL;
    tensor_type type = declared_type(b, input);
    return import_input(job, b, function, input->name, &type);
}

static void offer_port(arena *memory, table *ports, const char *name, onnx_port port)
{
    if (port.name[0])
        table_put(memory, ports, name, strlen(name))->pointer =
            arena_copy(memory, &port, sizeof port);
}

/* What each name that the user may give stands for: a value, or else the first output of a node. */
static table offered_ports(arena *memory, const onnx_graph *graph)
{
    table ports = {0};
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const onnx_node *node = &graph->nodes.at[i];
        if (node->outputs.count > 0)
            offer_port(memory, &ports, node->name, (onnx_port){node->outputs.at[0]});
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const onnx_names *names = &graph->nodes.at[i].outputs;
        for (size_t j = 0; j < names->count; j++)
            offer_port(memory, &ports, names->at[j], (onnx_port){names->at[j]});
    }
    for (size_t i = 0; i < graph->initializers.count; i++) {
        const char *name = graph->initializers.at[i].name;
        offer_port(memory, &ports, name, (onnx_port){name});
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        offer_port(memory, &ports, graph->inputs.at[i].name, graph->inputs.at[i]);
    for (size_t i = 0; i < graph->outputs.count; i++)
        offer_port(memory, &ports, graph->outputs.at[i].name, graph->outputs.at[i]);
    return ports;
}

/* This comes before scheduling, so that what only the old outputs need may be unsupported. */
static void choose_outputs(const import_job *job, onnx_graph *graph)
{
    arena *memory = &job->module->memory;
    table ports = offered_ports(memory, graph);
    graph->outputs.count = 0;
    for (size_t i = 0; i < job->output_count; i++) {
        const onnx_port *port = table_get(&ports, job->outputs[i], strlen(job->outputs[i])).pointer;
        if (!port)
            import_refuse_output(job, job->outputs[i]);
        ARRAY_PUSH(memory, graph->outputs, *port);
    }
}

void onnx_import(import_job *job)
{
    ir_module *module = job->module;
    onnx_model model = onnx_read_model(&module->memory, job->content);
    if (job->output_count > 0)
        choose_outputs(job, model.graph);
    onnx_schedule_model(job, &model);
    for (size_t i = 0; i < model.metadata.count; i++)
        ir_add_metadata(module, model.metadata.at[i].key, model.metadata.at[i].value);

    ir_function *function = ir_add_function(module, "main");
    ir_builder b = ir_builder_at_end(module, function->body);
    onnx_importer importer = {0};
    ir_values inputs = {0};
    for (size_t i = 0; i < model.graph->inputs.count; i++) {
        ir_value *input = add_input(job, &b, function, model.graph, &model.graph->inputs.at[i]);
        ARRAY_PUSH(b.memory, inputs, input);
    }
    ir_values results = onnx_lower_main_graph(&b, &importer, model.graph, inputs);

    for (size_t i = 0; i < results.count; i++) {
        const char *name =
            job->output_count > 0 ? job->outputs[i] : model.graph->outputs.at[i].name;
        if (results.at[i]->is_list)
            ir_fail(&b, TVMB_UNSUPPORTED,
                    "output %s is a sequence or optional, and only tensors can be outputs",
                    quoted(b.memory, name));
        ir_add_output(module, function, (ir_output){name}, results.at[i]);
    }
}
