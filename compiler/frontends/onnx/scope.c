/* Lowers the steps of a graph in order, and inlines the model's own functions. */
#include "compiler/frontends/onnx/scope.h"

#include <limits.h>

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

static void lower_in_line(ir_builder *b, onnx_call *call, onnx_scope scope, ir_values inputs);

static void inline_function(ir_builder *b, onnx_call *call)
{
    onnx_scope scope = {.graph = &call->step->function->body, .function_call = call};
    lower_in_line(b, call, scope, (ir_values){call->inputs, (size_t)call->input_count});
}

static onnx_call begin_call(ir_builder *b, onnx_scope *scope, const onnx_step *step)
{
    const onnx_node *node = step->node;
    if (node->inputs.count + node->outputs.count > INT_MAX)
        ir_fail(b, TVMB_UNSUPPORTED, "it has too many inputs and outputs");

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

/* ---- Graphs ---- */

void onnx_set_outputs(ir_builder *b, onnx_call *call, ir_values values)
{
    if (values.count < (size_t)call->output_count)
        ir_fail(b, TVMB_INVALID_MODEL, "it has %d outputs, but its graph gives only %zu",
                call->output_count, values.count);
    for (int i = 0; i < call->output_count; i++)
        onnx_set_output(call, i, values.at[i]);
}

static void hand_over_results(ir_builder *b, onnx_scope *scope)
{
    ir_values results = {0};
    for (size_t i = 0; i < scope->graph->outputs.count; i++) {
        const char *name = scope->graph->outputs.at[i].name;
        ir_value *result = value_of(scope, name);
        if (!result)
            ir_fail(b, TVMB_INVALID_MODEL, "the output %s has no value", quoted(b->memory, name));
        ARRAY_PUSH(b->memory, results, result);
    }
    if (scope->caller)
        onnx_set_outputs(b, scope->caller, results);
    else
        scope->root->results = results;
}

/* A step that forks finishes its scope itself, and those of its callers. */
static void finish(ir_builder *b, onnx_scope *scope)
{
    const onnx_schedule *schedule = scope->graph->schedule;
    const char *source = b->source;
    while (!scope->is_finished && scope->position < schedule->steps.count)
        lower_step(b, scope, schedule->steps.at[scope->position++]);
    b->source = source;
    if (!scope->is_finished)
        hand_over_results(b, scope);
    scope->is_finished = true;
}

static void lower_graph(ir_builder *b, onnx_scope *scope, ir_values inputs)
{
    onnx_check_depth(b->memory, scope->depth);
    arena_spend(b->memory, scope->graph->encoded_size); /* for looking up its names */
    bind_inputs(b, scope, inputs);
    finish(b, scope);
}

ir_values onnx_lower_rest(ir_builder *b, const onnx_call *call)
{
    const onnx_root *root = call->scope->root;
    for (; call && !call->scope->is_finished; call = call->scope->caller) {
        store_outputs(b, call);
        finish(b, call->scope);
    }
    return root->results;
}

ir_values onnx_lower_main_graph(ir_builder *b, onnx_importer *importer, const onnx_graph *graph,
                                ir_values inputs)
{
    onnx_root root = {.graph = graph};
    lower_graph(b, &(onnx_scope){.importer = importer, .root = &root, .graph = graph}, inputs);
    return root.results;
}

static void lower_in_line(ir_builder *b, onnx_call *call, onnx_scope scope, ir_values inputs)
{
    scope.importer = call->scope->importer;
    scope.root = call->scope->root;
    scope.caller = call;
    scope.depth = call->scope->depth + 1;
    lower_graph(b, &scope, inputs);
}

static onnx_scope scope_of(onnx_subgraph subgraph)
{
    return (onnx_scope){.importer = subgraph.home->importer,
                        .graph = subgraph.graph,
                        .outer = subgraph.home,
                        .function_call = subgraph.home->function_call};
}

static ir_values lower_as_root(ir_builder *b, const onnx_call *call, onnx_subgraph subgraph,
                               onnx_root root, ir_values inputs)
{
    root.graph = subgraph.graph;
    root.forks = call->scope->root->forks;
    root.copies = call->scope->root->copies;
    onnx_scope scope = scope_of(subgraph);
    scope.root = &root;
    scope.depth = call->scope->depth + 1;
    lower_graph(b, &scope, inputs);
    return root.results;
}

ir_values onnx_lower_body(ir_builder *b, const onnx_call *call, onnx_subgraph body,
                          ir_values inputs, ir_values carried)
{
    return lower_as_root(b, call, body, (onnx_root){.carried = carried}, inputs);
}

void onnx_lower_branch(ir_builder *b, onnx_call *call, onnx_subgraph branch)
{
    ir_values none = {0};
    if (call->is_joining)
        onnx_set_outputs(b, call,
                         lower_as_root(b, call, branch, (onnx_root){.joiner = call}, none));
    else
        lower_in_line(b, call, scope_of(branch), none);
}
