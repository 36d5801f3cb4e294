/* Lowers the steps of a graph in order, and inlines the model's own functions. */
#include "compiler/frontends/onnx/scope.h"

#include <limits.h>

static void free_status(void *status)
{
    tvmb_status_free(status);
}

onnx_failure onnx_try(ir_builder *b, void (*work)(void *), void *argument)
{
    tvmb_status status = ir_try(b, work, argument);
    if (!status)
        return (onnx_failure){TVMB_OK};
    arena_defer(b->memory, free_status, status);
    return (onnx_failure){tvmb_status_code(status), tvmb_status_message(status)};
}

/* ---- Optionals ---- */

static void mark_optional(ir_builder *b, onnx_importer *importer, const ir_value *list)
{
    table_put(b->memory, &importer->optionals, &list, sizeof list)->number = 1;
}

bool onnx_is_optional(const onnx_importer *importer, const ir_value *value)
{
    return table_get(&importer->optionals, &value, sizeof value).number;
}

ir_value *onnx_make_optional(ir_builder *b, onnx_importer *importer, tvmb_dtype dtype,
                             ir_value *element)
{
    ir_value *list = ir_list_empty(b, dtype);
    if (element)
        list = ir_list_insert(b, list, 0, element);
    mark_optional(b, importer, list);
    return list;
}

void onnx_copy_marks(ir_builder *b, onnx_importer *importer, ir_values values, ir_values models)
{
    for (size_t i = 0; i < values.count && i < models.count; i++) {
        if (onnx_is_optional(importer, models.at[i]))
            mark_optional(b, importer, values.at[i]);
    }
}

/* ---- Values ---- */

static ir_value *value_of(const onnx_scope *scope, const char *name)
{
    for (; scope && name[0]; scope = scope->outer) {
        const onnx_definition *definition = onnx_definition_of(scope->graph, name);
        if (definition)
            return scope->values[definition->slot];
    }
    return NULL;
}

static void bind_inputs(ir_builder *b, onnx_scope *scope, ir_values inputs)
{
    const onnx_graph *graph = scope->graph;
    if (inputs.count > graph->inputs.count)
        ir_fail(b, TVMB_INVALID_MODEL, "its graph has %zu inputs, but is given %zu",
                graph->inputs.count, inputs.count);
    scope->values = ARENA_NEW(b->memory, ir_value *, graph->schedule->definitions.count);
    for (size_t i = 0; i < inputs.count; i++)
        scope->values[onnx_definition_of(graph, graph->inputs.at[i].name)->slot] = inputs.at[i];

    for (size_t i = 0; i < graph->initializers.count; i++) {
        const onnx_definition *definition =
            onnx_definition_of(graph, graph->initializers.at[i].name);
        const onnx_constant *constant = definition->initializer;
        if (definition->is_read && !scope->values[definition->slot])
            scope->values[definition->slot] =
                ir_constant(b, constant->dtype, constant->shape, constant->data);
    }
}

static void store_outputs(ir_builder *b, const onnx_call *call)
{
    for (int i = 0; i < call->output_count; i++) {
        if (!onnx_wants_output(call, i))
            continue;
        if (!call->outputs[i])
            ir_fail(b, TVMB_INVALID_MODEL, "the operator has no output %d", i);
        const char *name = call->step->node->outputs.at[i];
        call->scope->values[onnx_definition_of(call->scope->graph, name)->slot] = call->outputs[i];
    }
}

/* ---- Steps ---- */

static onnx_scope scope_within(const onnx_scope *caller, const onnx_graph *graph)
{
    return (onnx_scope){.importer = caller->importer,
                        .graph = graph,
                        .depth = caller->depth + 1,
                        .forks = caller->forks,
                        .copies = caller->copies};
}

static void inline_function(ir_builder *b, onnx_call *call)
{
    onnx_scope scope = scope_within(call->scope, &call->step->function->body);
    scope.function_call = call;
    ir_values results =
        onnx_lower_graph(b, &scope, (ir_values){call->inputs, (size_t)call->input_count});
    for (size_t i = 0; i < results.count; i++)
        onnx_set_output(call, (int)i, results.at[i]);
}

static onnx_call begin_call(ir_builder *b, onnx_scope *scope, const onnx_step *step)
{
    const onnx_node *node = step->node;
    if (scope->importer->steps_left == 0 || node->inputs.count + node->outputs.count > INT_MAX)
        ir_fail(b, TVMB_UNSUPPORTED, "the model is too large once its graphs are expanded");
    scope->importer->steps_left--;

    onnx_call call = {.opset = step->opset,
                      .variant = step->row ? (int)step->row->variant : 0,
                      .input_count = (int)node->inputs.count,
                      .output_count = (int)node->outputs.count,
                      .inputs = ARENA_NEW(b->memory, ir_value *, node->inputs.count),
                      .outputs = ARENA_NEW(b->memory, ir_value *, node->outputs.count),
                      .b = b,
                      .step = step,
                      .scope = scope};
    for (int i = 0; i < call.input_count; i++)
        call.inputs[i] = value_of(scope, node->inputs.at[i]);
    return call;
}

static void lower_step(ir_builder *b, onnx_scope *scope, const onnx_step *step)
{
    b->source = step->source;
    if (scope->function_call)
        b->source =
            arena_format(b->memory, "%s in %s", step->source, scope->function_call->step->source);
    onnx_call call = begin_call(b, scope, step);
    if (step->row)
        step->row->lower(b, &call);
    else
        inline_function(b, &call);
    if (!scope->is_finished)
        store_outputs(b, &call);
}

/* A step that forks finishes the graph itself. */
static ir_values finish(ir_builder *b, onnx_scope *scope)
{
    const onnx_graph *graph = scope->graph;
    const char *source = b->source;
    while (!scope->is_finished && scope->position < graph->schedule->steps.count)
        lower_step(b, scope, graph->schedule->steps.at[scope->position++]);
    b->source = source;
    if (scope->is_finished)
        return scope->results;

    scope->results = (ir_values){0};
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const char *name = graph->outputs.at[i].name;
        ir_value *result = value_of(scope, name);
        if (!result)
            ir_fail(b, TVMB_INVALID_MODEL, "the output %s has no value",
                    onnx_quote(b->memory, name));
        ARRAY_PUSH(b->memory, scope->results, result);
    }
    scope->is_finished = true;
    return scope->results;
}

ir_values onnx_lower_graph(ir_builder *b, onnx_scope *scope, ir_values inputs)
{
    onnx_check_depth(b->memory, scope->depth);
    bind_inputs(b, scope, inputs);
    return finish(b, scope);
}

ir_values onnx_lower_subgraph(ir_builder *b, const onnx_call *call, onnx_subgraph subgraph,
                              ir_values inputs)
{
    onnx_scope scope = scope_within(call->scope, subgraph.graph);
    scope.outer = subgraph.home;
    scope.function_call = subgraph.home->function_call;
    return onnx_lower_graph(b, &scope, inputs);
}

ir_values onnx_lower_rest(ir_builder *b, const onnx_call *call)
{
    if (!call->scope->is_finished)
        store_outputs(b, call);
    return finish(b, call->scope);
}
