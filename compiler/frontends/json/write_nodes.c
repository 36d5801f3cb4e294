/* Writes the nodes of a region, with the values, constants and regions that they hold. */
#include "compiler/frontends/json/writer.h"
#include "kernels/base/hash.h"

#include <inttypes.h>

enum {
    MAX_INLINE_ELEMENTS = 64
};

/* ---- Values ---- */

/* Ids depend on a module's history, so made-up names count the values written instead. */
static const char *define_name(writer *w, const ir_value *value)
{
    const char *stem = value->name ? value->name : "";
    const char *name = stem;
    for (size_t n = w->names_taken.count; !name[0] || !claim(w, &w->names_taken, name); n++)
        name = arena_format(&w->memory, "%s%%%zu", stem, n);
    w->names[value->id] = name;
    return name;
}

static void write_definitions(writer *w, ir_value *const *values, size_t count)
{
    text_append(&w->out, "[");
    for (size_t i = 0; i < count; i++) {
        const ir_value *value = values[i];
        separate(w, i);
        if (value->binds)
            text_append(&w->out, "{\"name\": ");
        text_append_quoted(&w->out, define_name(w, value));
        if (value->binds) {
            write_key(w, "shape");
            json_write_dims(w, value->shape, value->rank, value->binds);
            text_append(&w->out, "}");
        }
    }
    text_append(&w->out, "]");
}

static void write_uses(writer *w, ir_value *const *values, size_t count)
{
    text_append(&w->out, "[");
    for (size_t i = 0; i < count; i++) {
        separate(w, i);
        text_append_quoted(&w->out, w->names[values[i]->id]);
    }
    text_append(&w->out, "]");
}

/* ---- Constants ---- */

static tvmb_view row_major(writer *w, const ir_value *constant)
{
    tvmb_view view = ir_constant_view(constant);
    if (view.layout == TVMB_LAYOUT_STRIDED)
        return view;
    void *data =
        arena_allocate(&w->memory, (size_t)view_element_count(&view), tvmb_dtype_size(view.dtype));
    tvmb_view unpacked = view_dense(data, view.dtype, view.rank, view.shape);
    view_copy(&unpacked, &view);
    return unpacked;
}

/* The two files cannot be replaced in one step, so a weight's name depends on all that it holds. */
static const char *add_weight(writer *w, const char *value_name, const tvmb_view *view)
{
    size_t size = (size_t)view_element_count(view) * tvmb_dtype_size(view->dtype);
    uint64_t hash = XXH3_64bits_withSeed(view->shape, view->rank * sizeof(int64_t), view->dtype);
    hash = XXH3_64bits_withSeed(view->data, size, hash);
    named_tensor weight = {arena_format(&w->memory, "%s#%016" PRIx64, value_name, hash), *view};
    if (claim(w, &w->weights_taken, weight.name))
        ARRAY_PUSH(&w->memory, w->weights, weight);
    return weight.name;
}

static void write_constant(writer *w, const ir_value *constant)
{
    tvmb_view view = row_major(w, constant);
    int64_t count = view_element_count(&view);
    if (count > MAX_INLINE_ELEMENTS) {
        write_string(w, "weight", add_weight(w, w->names[constant->id], &view));
        return;
    }
    write_string(w, "dtype", tvmb_dtype_name(view.dtype));
    if (view.rank > 1) {
        write_key(w, "shape");
        text_append_integers(&w->out, view.shape, view.rank);
    }
    write_key(w, "value");
    text_append(&w->out, "%s", view.rank ? "[" : "");
    for (int64_t i = 0; i < count; i++) {
        separate(w, (size_t)i);
        element_write(&w->out, view.dtype, view.data, i);
    }
    text_append(&w->out, "%s", view.rank ? "]" : "");
}

/* ---- Nodes and regions ---- */

static void write_node(writer *w, const ir_node *node);

void json_write_nodes(writer *w, const ir_region *region)
{
    open_block(w, "\"nodes\": [");
    IR_FOR_EACH_NODE (node, region) {
        item_line(w, node != region->first);
        write_node(w, node);
    }
    close_block(w, "]");
}

static void write_branch(writer *w, const char *key, const ir_region *branch)
{
    write_key(w, key);
    text_append(&w->out, "{");
    json_write_nodes(w, branch);
    write_key(w, "results");
    write_uses(w, branch->results.at, branch->results.count);
    text_append(&w->out, "}");
}

static void write_body(writer *w, const ir_region *body)
{
    write_key(w, "body");
    text_append(&w->out, "{\"parameters\": ");
    write_definitions(w, body->parameters.at, body->parameters.count);
    text_append(&w->out, ", ");
    json_write_nodes(w, body);
    write_string(w, "condition", w->names[body->results.at[0]->id]);
    write_key(w, "results");
    write_uses(w, body->results.at + 1, body->results.count - 1);
    text_append(&w->out, "}");
}

static void write_bound(writer *w, const char *before, int64_t bound, int64_t none)
{
    if (bound == none)
        text_append(&w->out, "%snull", before);
    else
        text_append(&w->out, "%s%" PRId64, before, bound);
}

static void write_range(writer *w, dim symbol)
{
    dim_range range = dim_range_of(&w->module->dims, symbol);
    write_key(w, "range");
    write_bound(w, "[", range.low, INT64_MIN);
    write_bound(w, ", ", range.high, INT64_MAX);
    text_append(&w->out, "]");
}

/* The keys that follow the op, inputs and outputs. */
static void write_particulars(writer *w, const ir_node *node)
{
    const read_attributes *read = node->attributes;
    switch (node->op) {
    case IR_CONSTANT:
        write_constant(w, node->outputs[0]);
        break;
    case IR_IF:
        write_branch(w, "then", node->regions[0]);
        write_branch(w, "else", node->regions[1]);
        break;
    case IR_WHILE:
        write_body(w, node->regions[0]);
        break;
    case IR_LIST_LENGTH:
        write_key(w, "symbol");
        json_write_dim(w, read->symbol);
        break;
    case IR_READ:
        json_write_attributes(w, node);
        write_range(w, read->symbol);
        break;
    default:
        json_write_attributes(w, node);
    }
    if (node->message)
        write_string(w, "message", node->message);
}

static void write_node(writer *w, const ir_node *node)
{
    function_id function = ir_function_of(node);
    bool elementwise = function != FN_COUNT && function_table[function].arity > 0;
    text_append(&w->out, "{\"op\": \"%s\"",
                elementwise ? function_table[function].name : node->info->name);
    if (node->input_count) {
        write_key(w, "inputs");
        write_uses(w, node->inputs, (size_t)node->input_count);
    }
    if (node->output_count) {
        write_key(w, "outputs");
        write_definitions(w, node->outputs, (size_t)node->output_count);
    }
    if (!elementwise)
        write_particulars(w, node);
    else if (function_names_its_dtype(function))
        write_string(w, "dtype", tvmb_dtype_name(node->outputs[0]->dtype));
    if (node->source)
        write_string(w, "source", node->source);
    text_append(&w->out, "}");
}
