/* Writes a function's graph in the DOT language. Constants and sizes go in their users' labels. */
#include "tools/cli/dot.h"

#include <string.h>

enum {
    LINE_LENGTH = 64, /* in characters; a longer line is cut */
    /* Nodes. Graphviz takes a minute to curve the edges of a decoder's 300, and 2 s without. */
    MOST_WITH_CURVES = 200,
};

typedef struct drawing {
    invocation *call;
    text *out;
    dim_table *dims;
    size_t function;
} drawing;

/* Graphviz gives a meaning to backslashes and to HTML's entities, even within quotes. */
static void print_line(text *out, const char *line)
{
    for (int shown = 0; *line && shown < LINE_LENGTH; shown++) {
        int size = text_printable_size(line);
        if (!size)
            text_append(out, "\\\\x%02x", (unsigned char)*line);
        else if (*line == '&')
            text_append(out, "&amp;");
        else
            text_append(out, "%s%.*s", strchr("\"\\", *line) ? "\\" : "", size, line);
        line += size ? size : 1;
    }
    text_append(out, "%s", *line ? "..." : "");
}

static void print_next_line(text *out, const char *line)
{
    if (!line || !line[0])
        return;
    text_append(out, "\\n");
    print_line(out, line + (line[0] == ' '));
}

/* As in "f32[batch, 3]", with as much of it as is known. */
static const char *type_of(const drawing *d, const flow_value *value)
{
    const char *type = value->dtype ? tvmb_dtype_name(value->dtype) : "";
    if (!value->shape)
        return type;
    for (int axis = 0; axis < value->rank; axis++)
        type = arena_format(&d->call->memory, "%s%s%s", type, axis ? ", " : "[",
                            dim_to_string(d->dims, value->shape[axis]));
    return arena_format(&d->call->memory, "%s%s", type, value->rank ? "]" : "[]");
}

static bool is_edge(const flow_value *operand)
{
    return operand->source && operand->source->is_needed;
}

/* The text of an operand that gets no edge, or NULL. */
static const char *inline_operand(const drawing *d, const flow_value *operand)
{
    if (!operand->source)
        return operand->kind == REGISTER_INTEGER ? dim_to_string(d->dims, operand->size) : NULL;
    if (is_edge(operand))
        return NULL;
    const char *title = operand->source->title;
    return operand->rank ? arena_format(&d->call->memory, "%s: %s", title, type_of(d, operand))
                         : title;
}

static void print_node(const drawing *d, const flow_node *node)
{
    static const char *const looks[] = {
        [FLOW_PARAMETER] = "shape=ellipse, fillcolor=\"#d5e8d4\"",
        [FLOW_KERNEL] = "shape=box, fillcolor=\"#dae8fc\"",
        [FLOW_STEP] = "shape=box",
        [FLOW_CONDITION] = "shape=diamond, fillcolor=\"#ffe6cc\"",
        [FLOW_JOIN] = "shape=ellipse",
        [FLOW_CARRIED] = "shape=ellipse",
    };
    text_append(d->out, "  f%zu_%zu [%s, label=\"", d->function, node->number, looks[node->kind]);
    print_line(d->out, node->title);
    print_next_line(d->out, node->detail);
    for (size_t i = 0; i < node->operands.count; i++) {
        const char *operand = inline_operand(d, &node->operands.at[i]);
        if (operand && node->operands.count > 1 && node->kind != FLOW_CARRIED)
            operand = arena_format(&d->call->memory, "#%zu = %s", i, operand);
        print_next_line(d->out, operand);
    }
    print_next_line(d->out, node->origin);
    text_append(d->out, "\"];\n");
}

static void print_edges_into(const drawing *d, const flow_node *node)
{
    for (size_t i = 0; i < node->operands.count; i++) {
        const flow_value *operand = &node->operands.at[i];
        if (!is_edge(operand))
            continue;
        bool goes_back = node->kind == FLOW_CARRIED && i > 0;
        text_append(d->out, "  f%zu_%zu -> f%zu_%zu [%slabel=\" ", d->function,
                    operand->source->number, d->function, node->number,
                    goes_back ? "style=dashed, constraint=false, " : "");
        print_line(d->out, goes_back ? "" : type_of(d, operand));
        text_append(d->out, "\"];\n");
    }
}

/* NULL for a region with nothing to draw. */
static const flow_node *first_node(const flow_region *region)
{
    for (size_t i = 0; i < region->nodes.count; i++) {
        if (region->nodes.at[i]->is_needed)
            return region->nodes.at[i];
    }
    return region->regions.count ? first_node(region->regions.at[0]) : NULL;
}

/* A cluster is named after its first node, and its depth. */
static void print_cluster(const drawing *d, const flow_region *region, int depth)
{
    const flow_node *first = first_node(region);
    if (!first)
        return;
    text_append(d->out, "  subgraph cluster_%zu_%zu_%d {\n  label=\"", d->function, first->number,
                depth);
    print_line(d->out, region->title);
    text_append(d->out, "\";\n");
    for (size_t i = 0; i < region->nodes.count; i++) {
        if (region->nodes.at[i]->is_needed)
            print_node(d, region->nodes.at[i]);
    }
    for (size_t i = 0; i < region->regions.count; i++)
        print_cluster(d, region->regions.at[i], depth + 1);
    text_append(d->out, "  }\n");
}

/* Edges come after all the clusters, since one would draw both of its ends into its own. */
static void print_edges(const drawing *d, const flow_region *region, int depth)
{
    const flow_node *first = first_node(region);
    if (first && region->guard)
        text_append(d->out, "  f%zu_%zu -> f%zu_%zu [style=dotted, lhead=cluster_%zu_%zu_%d];\n",
                    d->function, region->guard->number, d->function, first->number, d->function,
                    first->number, depth);
    for (size_t i = 0; i < region->nodes.count; i++) {
        if (region->nodes.at[i]->is_needed)
            print_edges_into(d, region->nodes.at[i]);
    }
    for (size_t i = 0; i < region->regions.count; i++)
        print_edges(d, region->regions.at[i], depth + 1);
}

static size_t count_nodes(const flow_region *region)
{
    size_t count = 0;
    for (size_t i = 0; i < region->nodes.count; i++)
        count += region->nodes.at[i]->is_needed;
    for (size_t i = 0; i < region->regions.count; i++)
        count += count_nodes(region->regions.at[i]);
    return count;
}

void print_dot(invocation *call, const image *content, symbols known)
{
    text_append(&call->out,
                "digraph tvmb {\n"
                "  graph [compound=true, newrank=true, labeljust=l, style=rounded, ranksep=0.3, "
                "fontname=Helvetica];\n"
                "  node [style=filled, fillcolor=white, height=0.3, fontname=Helvetica, "
                "fontsize=10];\n"
                "  edge [fontname=Helvetica, fontsize=9];\n");
    for (uint32_t i = 0; i < content->function_count; i++) {
        flow *function = recover_flow(&call->memory, content, &content->functions[i], known);
        drawing d = {call, &call->out, &function->dims, i};
        print_cluster(&d, &function->body, 0);
        print_edges(&d, &function->body, 0);
        if (count_nodes(&function->body) > MOST_WITH_CURVES)
            text_append(&call->out, "  graph [splines=line, nslimit=1];\n");
    }
    text_append(&call->out, "}\n");
}
