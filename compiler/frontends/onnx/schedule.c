/* Finds the nodes that a model's outputs depend on, orders them, and looks up their operators. */
#include "compiler/frontends/onnx/schedule.h"

#include "compiler/frontends/onnx/operators.h"
#include "kernels/registry/registry.h"

#include <inttypes.h>
#include <string.h>

/* The nodes that are refused for one reason. */
typedef struct refusal {
    const char *what;
    const char *nodes; /* the first few */
    size_t count;
} refusal;

enum {
    NODES_NAMED_PER_REFUSAL = 5
};

typedef struct scheduler {
    arena *memory;
    const onnx_model *model;
    const tvmb_registry *registry;
    table functions;
    table refusal_of;
    ARRAY(refusal *) refusals;
    ARRAY(onnx_constant *) constants; /* to decode, once the operators are known to be supported */
} scheduler;

/* A graph that is being scheduled. */
typedef struct walk {
    scheduler *whole;
    onnx_graph *graph;
    const onnx_opsets *opsets;
    int depth;
    ARRAY(onnx_step *) pending;
    table captured;
} walk;

static void schedule_graph(scheduler *whole, onnx_graph *graph, const onnx_opsets *opsets,
                           int depth);

/* ---- Names ---- */

onnx_definition *onnx_definition_of(const onnx_graph *graph, const char *name)
{
    return table_get(&graph->schedule->definitions, name, strlen(name)).pointer;
}

static onnx_definition *define(arena *memory, onnx_graph *graph, const char *name)
{
    if (onnx_definition_of(graph, name))
        onnx_fail(memory, TVMB_INVALID_MODEL, "the value %s is defined twice",
                  quoted(memory, name));
    table *definitions = &graph->schedule->definitions;
    onnx_definition *definition = ARENA_NEW(memory, onnx_definition, 1);
    definition->slot = definitions->count;
    table_put(memory, definitions, name, strlen(name))->pointer = definition;
    return definition;
}

/* Returns a step for each node, in the file's order. */
static onnx_step *define_names(arena *memory, onnx_graph *graph)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        define(memory, graph, graph->inputs.at[i].name);
    for (size_t i = 0; i < graph->initializers.count; i++) {
        onnx_constant *initializer = &graph->initializers.at[i];
        onnx_definition *definition = onnx_definition_of(graph, initializer->name);
        if (!definition)
            definition = define(memory, graph, initializer->name);
        definition->initializer = initializer;
    }
    onnx_step *steps = ARENA_NEW(memory, onnx_step, graph->nodes.count);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const onnx_node *node = steps[i].node = &graph->nodes.at[i];
        for (size_t j = 0; j < node->outputs.count; j++) {
            if (node->outputs.at[j][0])
                define(memory, graph, node->outputs.at[j])->producer = &steps[i];
        }
    }
    return steps;
}

static const char *node_label(arena *memory, const onnx_node *node)
{
    if (node->name[0])
        return arena_format(memory, "node %s", quoted(memory, node->name));
    size_t i = 0;
    while (!node->outputs.at[i][0]) /* a live node has an output */
        i++;
    return arena_format(memory, "node for %s", quoted(memory, node->outputs.at[i]));
}

/* As "Relu" or "com.microsoft.Gelu", escaped like any text from the model. */
static const char *operator_label(arena *memory, const onnx_node *node)
{
    const char *name = node->op_type;
    if (node->domain[0])
        name = arena_format(memory, "%s.%s", node->domain, name);
    const char *escaped = quoted(memory, name);
    return arena_format(memory, "%.*s", (int)strlen(escaped) - 2, escaped + 1);
}

/* ---- Operators and functions ---- */

static void refuse(scheduler *whole, const onnx_node *node, const char *reason)
{
    arena *memory = whole->memory;
    const char *what = arena_format(memory, "%s%s", operator_label(memory, node), reason);
    table_value *place = table_put(memory, &whole->refusal_of, what, strlen(what));
    refusal *entry = place->pointer;
    if (!entry) {
        entry = place->pointer = ARENA_NEW(memory, refusal, 1);
        *entry = (refusal){what, node_label(memory, node)};
        ARRAY_PUSH(memory, whole->refusals, entry);
    } else if (entry->count < NODES_NAMED_PER_REFUSAL) {
        entry->nodes = arena_format(memory, "%s, %s", entry->nodes, node_label(memory, node));
    }
    entry->count++;
}

static void report_refusals(const scheduler *whole)
{
    if (whole->refusals.count == 0)
        return;
    text list = {0};
    for (size_t i = 0; i < whole->refusals.count; i++) {
        const refusal *entry = whole->refusals.at[i];
        text_append(&list, "%s%s at %s", i ? "; " : "", entry->what, entry->nodes);
        if (entry->count > NODES_NAMED_PER_REFUSAL)
            text_append(&list, " and %zu more", entry->count - NODES_NAMED_PER_REFUSAL);
    }
    onnx_fail(whole->memory, TVMB_UNSUPPORTED, "unsupported operators: %s",
              arena_take_text(whole->memory, &list));
}

/* Whole areas that tvmb leaves out are named, so that nobody waits for them. */
static const char *why_unknown(const onnx_node *node)
{
    if (strstr(node->domain, "training"))
        return " (training is not supported)";
    if (strncmp(node->op_type, "String", 6) == 0 || strcmp(node->op_type, "RegexFullMatch") == 0)
        return " (strings are not supported)";
    return "";
}

/* 0 if the domain is not imported. */
static int64_t version_of(const onnx_opsets *opsets, const char *domain)
{
    int64_t version = 0;
    for (size_t i = 0; i < opsets->count; i++) {
        if (strcmp(opsets->at[i].domain, domain) == 0 && opsets->at[i].version > version)
            version = opsets->at[i].version;
    }
    return version;
}

static void find_operator(walk *w, onnx_step *step)
{
    scheduler *whole = w->whole;
    const onnx_node *node = step->node;
    step->row = onnx_find_operator(node->domain, node->op_type);
    arena_spend(whole->memory, w->opsets->count + whole->model->opsets.count); /* to search them */
    int64_t version = version_of(w->opsets, node->domain);
    if (version == 0)
        version = version_of(&whole->model->opsets, node->domain);
    if (version == 0 && node->domain[0])
        version = 1; /* graph optimisers add such nodes and forget the import */

    int added = registry_find_custom_op(whole->registry, node->domain, node->op_type, version);
    if (added >= 0)
        step->row = onnx_custom_operator(whole->memory, added);
    else if (!step->row)
        refuse(whole, node, why_unknown(node));
    else if (version > ONNX_NEWEST_OPSET)
        onnx_fail(whole->memory, TVMB_UNSUPPORTED,
                  "the model uses opset %" PRId64 ", and the newest that tvmb knows is %d", version,
                  ONNX_NEWEST_OPSET);
    else if (version < step->row->since)
        refuse(whole, node,
               arena_format(whole->memory, " (of opset %d; it is supported from %d)", (int)version,
                            (int)step->row->since));
    step->opset = (int)version;
}

static const char *function_key(arena *memory, const char *domain, const char *name,
                                const char *overload)
{
    return arena_format(memory, "%zu %zu %s%s%s", strlen(domain), strlen(name), domain, name,
                        overload);
}

static onnx_function *find_function(const scheduler *whole, const onnx_node *node)
{
    if (whole->functions.count == 0)
        return NULL;
    const char *key = function_key(whole->memory, node->domain, node->op_type, node->overload);
    return table_get(&whole->functions, key, strlen(key)).pointer;
}

static void schedule_attributes(walk *w, const onnx_attributes *attributes,
                                const onnx_opsets *opsets)
{
    for (size_t i = 0; i < attributes->count; i++) {
        const onnx_attribute *attribute = &attributes->at[i];
        if (attribute->tensor)
            ARRAY_PUSH(w->whole->memory, w->whole->constants, attribute->tensor);
        if (attribute->graph)
            schedule_graph(w->whole, attribute->graph, opsets, w->depth + 1);
    }
}

static void require_closed(arena *memory, const onnx_graph *graph)
{
    if (graph->schedule->captures.count > 0)
        onnx_fail(memory, TVMB_INVALID_MODEL, "the value %s is read, but nothing defines it",
                  quoted(memory, graph->schedule->captures.at[0]));
}

static void schedule_function(walk *w, onnx_function *function)
{
    arena *memory = w->whole->memory;
    if (function->body.schedule && !function->body.schedule->is_complete)
        onnx_fail(memory, TVMB_INVALID_MODEL, "the function %s calls itself",
                  quoted(memory, function->name));
    if (function->body.schedule)
        return;
    schedule_graph(w->whole, &function->body, &function->opsets, w->depth + 1);
    require_closed(memory, &function->body);
    schedule_attributes(w, &function->defaults, &function->opsets);
}

/* ---- Liveness and order ---- */

static void mark_read(walk *w, const char *name, bool dequantizes)
{
    arena *memory = w->whole->memory;
    onnx_definition *definition = onnx_definition_of(w->graph, name);
    if (!definition) {
        if (table_put(memory, &w->captured, name, strlen(name))->number++ == 0)
            ARRAY_PUSH(memory, w->graph->schedule->captures, name);
        return;
    }
    onnx_constant *constant = definition->initializer;
    if (constant && !definition->is_read)
        ARRAY_PUSH(memory, w->whole->constants, constant);
    if (constant)
        constant->is_only_dequantized =
            dequantizes && (constant->is_only_dequantized || !definition->is_read);
    definition->is_read = true;
    if (definition->producer && !definition->producer->is_live) {
        definition->producer->is_live = true;
        ARRAY_PUSH(memory, w->pending, definition->producer);
    }
}

static void list_reads(walk *w, onnx_step *step)
{
    arena *memory = w->whole->memory;
    const onnx_node *node = step->node;
    for (size_t i = 0; i < node->inputs.count; i++) {
        if (node->inputs.at[i][0])
            ARRAY_PUSH(memory, step->reads, node->inputs.at[i]);
    }
    schedule_attributes(w, &node->attributes, w->opsets);
    for (size_t i = 0; i < node->attributes.count; i++) {
        const onnx_graph *subgraph = node->attributes.at[i].graph;
        for (size_t j = 0; subgraph && j < subgraph->schedule->captures.count; j++)
            ARRAY_PUSH(memory, step->reads, subgraph->schedule->captures.at[j]);
    }
}

static void mark_live_steps(walk *w)
{
    for (size_t i = 0; i < w->graph->outputs.count; i++)
        mark_read(w, w->graph->outputs.at[i].name, false);
    while (w->pending.count > 0) {
        onnx_step *step = w->pending.at[--w->pending.count];
        list_reads(w, step);
        for (size_t i = 0; i < step->reads.count; i++)
            mark_read(w, step->reads.at[i], strcmp(step->node->op_type, "DequantizeLinear") == 0);
    }
}

static void append_step(walk *w, onnx_step *step)
{
    arena *memory = w->whole->memory;
    step->is_placed = true;
    step->source = arena_format(memory, "%s (%s)", node_label(memory, step->node),
                                operator_label(memory, step->node));
    ARRAY_PUSH(memory, w->graph->schedule->steps, step);
    onnx_function *function = find_function(w->whole, step->node);
    step->function = function;
    if (function)
        schedule_function(w, function);
    else
        find_operator(w, step);
}

/* Appends a step after all that it reads, so a file that is already sorted keeps its order. The
 * stack is explicit because a chain of nodes may be of any length. */
static void place(walk *w, onnx_step *first)
{
    arena *memory = w->whole->memory;
    ARRAY_PUSH(memory, w->pending, first);
    while (w->pending.count > 0) {
        onnx_step *step = w->pending.at[w->pending.count - 1];
        step->is_open = true;
        if (step->next_read == step->reads.count) {
            w->pending.count--;
            append_step(w, step);
            continue;
        }
        const char *name = step->reads.at[step->next_read++];
        const onnx_definition *definition = onnx_definition_of(w->graph, name);
        if (!definition || !definition->producer || definition->producer->is_placed)
            continue;
        if (definition->producer->is_open)
            onnx_fail(memory, TVMB_INVALID_MODEL, "the value %s depends on itself",
                      quoted(memory, name));
        ARRAY_PUSH(memory, w->pending, definition->producer);
    }
}

static void schedule_graph(scheduler *whole, onnx_graph *graph, const onnx_opsets *opsets,
                           int depth)
{
    onnx_check_depth(whole->memory, depth);
    graph->schedule = ARENA_NEW(whole->memory, onnx_schedule, 1);
    onnx_step *steps = define_names(whole->memory, graph);
    walk w = {.whole = whole, .graph = graph, .opsets = opsets, .depth = depth};
    mark_live_steps(&w);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        if (steps[i].is_live && !steps[i].is_placed)
            place(&w, &steps[i]);
    }
    graph->schedule->is_complete = true;
}

void onnx_schedule_model(import_job *job, onnx_model *model)
{
    arena *memory = &job->module->memory;
    scheduler whole = {.memory = memory, .model = model, .registry = job->module->registry};
    for (size_t i = 0; i < model->functions.count; i++) {
        onnx_function *function = &model->functions.at[i];
        const char *key =
            function_key(memory, function->domain, function->name, function->overload);
        table_put(memory, &whole.functions, key, strlen(key))->pointer = function;
    }
    schedule_graph(&whole, model->graph, &model->opsets, 0);
    report_refusals(&whole);
    require_closed(memory, model->graph);
    for (size_t i = 0; i < whole.constants.count; i++)
        onnx_decode(job, whole.constants.at[i]);
}
