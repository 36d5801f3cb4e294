/* Writes a module in the JSON form, a node to a line. Jansson would give every number a line of its
 * own and seventeen digits, so the text is laid out here. */
#include "compiler/frontends/json/form.h"
#include "compiler/frontends/json/safetensors.h"
#include "kernels/base/hash.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_INLINE_ELEMENTS = 64,
    MAX_FORMULA_SIZE = 1 << 16, /* in operands: text cannot share them, so it may be exponential */
};

typedef struct writer {
    const ir_module *module;
    const char *path;
    arena memory; /* not the module's, which saving leaves as it is */
    text out;
    int depth;
    const char **names; /* by value id */
    table names_taken;  /* in this function */
    named_tensors weights;
    table weights_taken;
    staged_file graph;
} writer;

static void new_line(writer *w)
{
    text_append(&w->out, "\n%*s", 2 * w->depth, "");
}

/* Begins item `index` of an array on this line. */
static void separate(writer *w, size_t index)
{
    if (index)
        text_append(&w->out, ", ");
}

/* Begins item `index` of an array or object on a line of its own. */
static void item_line(writer *w, size_t index)
{
    if (index)
        text_append(&w->out, ",");
    new_line(w);
}

static void open_block(writer *w, const char *opening)
{
    text_append(&w->out, "%s", opening);
    w->depth++;
}

static void close_block(writer *w, const char *closing)
{
    w->depth--;
    new_line(w);
    text_append(&w->out, "%s", closing);
}

static void write_key(writer *w, const char *key)
{
    text_append(&w->out, ", \"%s\": ", key);
}

static void write_string(writer *w, const char *key, const char *string)
{
    write_key(w, key);
    text_append_quoted(&w->out, string);
}

/* Whether the string is new to the table, which then holds it. */
static bool claim(writer *w, table *taken, const char *string)
{
    return table_put(&w->memory, taken, string, strlen(string))->number++ == 0;
}

/* ---- Dims and values ---- */

static void write_dim(writer *w, dim value)
{
    int64_t number;
    if (dim_to_number(&w->module->dims, value, &number)) {
        text_append(&w->out, "%" PRId64, number);
        return;
    }
    if (value != DIM_VARIES &&
        dim_expression_of(&w->module->dims, value)->written_size > MAX_FORMULA_SIZE)
        arena_throw(&w->memory,
                    status_error(TVMB_UNSUPPORTED,
                                 "a size's formula is too long to save: it has over %d operands",
                                 MAX_FORMULA_SIZE));
    text formula = {0};
    dim_print(&formula, &w->module->dims, value);
    text_append_quoted(&w->out, arena_take_text(&w->memory, &formula));
}

/* Writes null for the axes that are not in the mask. */
static void write_dims(writer *w, const dim *dims, int count, unsigned mask)
{
    text_append(&w->out, "[");
    for (int axis = 0; axis < count; axis++) {
        separate(w, axis);
        if (mask >> axis & 1)
            write_dim(w, dims[axis]);
        else
            text_append(&w->out, "null");
    }
    text_append(&w->out, "]");
}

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
            write_dims(w, value->shape, value->rank, value->binds);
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

/* ---- Attributes ---- */

static void write_step(writer *w, const program_step *step)
{
    const function_info *info = &function_table[step->function];
    text_append(&w->out, "{\"op\": \"%s\"", info->name);
    if (info->arity) {
        int64_t operands[] = {step->operands[0], step->operands[1], step->operands[2]};
        write_key(w, "inputs");
        text_append_integers(&w->out, operands, info->arity);
    }
    if (function_names_its_dtype(step->function))
        write_string(w, "dtype", tvmb_dtype_name(step->dtype));
    if (step->function == FN_CONSTANT) {
        uint64_t element = 0;
        scalar_store(step->dtype, &element, 0, step->value);
        write_key(w, "value");
        element_write(&w->out, step->dtype, &element, 0);
    }
    text_append(&w->out, "}");
}

static void write_program(writer *w, const program *code)
{
    open_block(w, "[");
    for (int64_t i = 0; i < code->count; i++) {
        item_line(w, (size_t)i);
        write_step(w, &code->steps[i]);
    }
    close_block(w, "]");
}

static void write_attribute(writer *w, const attribute_info *info, const void *place)
{
    const int64_t *integer = place;
    const int_list *list = place;
    switch (info->kind) {
    case ATTRIBUTE_INT:
        text_append(&w->out, "%" PRId64, *integer);
        break;
    case ATTRIBUTE_BOOL:
        text_append(&w->out, "%s", *integer ? "true" : "false");
        break;
    case ATTRIBUTE_CHOICE:
        text_append_quoted(&w->out, info->choices[*integer]);
        break;
    case ATTRIBUTE_DTYPE:
        text_append_quoted(&w->out, tvmb_dtype_name((tvmb_dtype)*integer));
        break;
    case ATTRIBUTE_FLOAT:
        element_write(&w->out, TVMB_F64, place, 0);
        break;
    case ATTRIBUTE_INTS:
        text_append_integers(&w->out, list->at, (int)list->count);
        break;
    case ATTRIBUTE_DIM:
        write_dim(w, *integer);
        break;
    case ATTRIBUTE_DIMS:
        write_dims(w, list->at, (int)list->count, ~0U);
        break;
    case ATTRIBUTE_PROGRAM:
        write_program(w, place);
        break;
    }
}

/* Every attribute could be left out when zero, but a node is clearer with its axis and its kind. */
static bool goes_without_saying(attribute_kind kind, const void *place)
{
    if (kind == ATTRIBUTE_PROGRAM)
        return ((const program *)place)->count == 0;
    return kind == ATTRIBUTE_BOOL && *(const int64_t *)place == 0;
}

static void write_attributes(writer *w, const ir_node *node)
{
    for (const attribute_info *info = node->info->schema; info && info->name; info++) {
        const void *place = (const char *)node->attributes + info->offset;
        if (goes_without_saying(info->kind, place))
            continue;
        write_key(w, info->name);
        write_attribute(w, info, place);
    }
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

static void write_nodes(writer *w, const ir_region *region)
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
    write_nodes(w, branch);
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
    write_nodes(w, body);
    write_string(w, "condition", w->names[body->results.at[0]->id]);
    write_key(w, "results");
    write_uses(w, body->results.at + 1, body->results.count - 1);
    text_append(&w->out, "}");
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
        write_dim(w, read->symbol);
        break;
    case IR_READ:
        write_attributes(w, node);
        write_range(w, read->symbol);
        break;
    default:
        write_attributes(w, node);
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

/* ---- The module ---- */

static void write_inputs(writer *w, const ir_region *body)
{
    open_block(w, "\"inputs\": [");
    for (size_t i = 0; i < body->parameters.count; i++) {
        const ir_value *input = body->parameters.at[i];
        item_line(w, i);
        w->names[input->id] = input->name;
        claim(w, &w->names_taken, input->name);
        text_append(&w->out, "{\"name\": ");
        text_append_quoted(&w->out, input->name);
        write_string(w, "dtype", tvmb_dtype_name(input->dtype));
        write_key(w, "shape");
        write_dims(w, input->shape, input->rank, ~0U);
        text_append(&w->out, "}");
    }
    close_block(w, "]");
}

static void write_outputs(writer *w, const ir_function *function)
{
    text_append(&w->out, "\"outputs\": [");
    for (size_t i = 0; i < function->outputs.count; i++) {
        ir_output output = function->outputs.at[i];
        const char *value = w->names[function->body->results.at[i]->id];
        separate(w, i);
        if (!output.updates_input && strcmp(output.name, value) == 0) {
            text_append_quoted(&w->out, value);
            continue;
        }
        text_append(&w->out, "{\"%s\": ", output.updates_input ? "updates" : "name");
        text_append_quoted(&w->out, output.name);
        write_string(w, "value", value);
        text_append(&w->out, "}");
    }
    text_append(&w->out, "]");
}

static void write_function(writer *w, const ir_function *function)
{
    w->names_taken = (table){0};
    open_block(w, "{");
    item_line(w, 0);
    text_append(&w->out, "\"name\": ");
    text_append_quoted(&w->out, function->name);
    item_line(w, 1);
    write_inputs(w, function->body);
    item_line(w, 2);
    write_nodes(w, function->body);
    item_line(w, 3);
    write_outputs(w, function);
    close_block(w, "}");
}

static void write_metadata(writer *w)
{
    open_block(w, "\"metadata\": {");
    for (size_t i = 0; i < w->module->metadata.count; i++) {
        item_line(w, i);
        text_append_quoted(&w->out, w->module->metadata.at[i].key);
        text_append(&w->out, ": ");
        text_append_quoted(&w->out, w->module->metadata.at[i].value);
    }
    close_block(w, "}");
}

/* JSON can hold only text, so any other byte of the graph's name is spelt as in a URL. The ending
 * is added to the whole name, so that saving model.json spares a checkpoint's model.safetensors. */
static const char *weights_name(arena *memory, const char *graph_name)
{
    text name = {0};
    for (const char *at = graph_name; *at;) {
        int size = text_printable_size(at);
        if (size)
            text_append(&name, "%.*s", size, at);
        else
            text_append(&name, "%%%02X", (unsigned char)*at);
        at += size ? size : 1;
    }
    text_append(&name, ".safetensors");
    return arena_take_text(memory, &name);
}

/* Returns the path that the name stands for. */
static const char *write_weights_name(writer *w)
{
    const char *slash = strrchr(w->path, '/');
    int folder_length = slash ? (int)(slash + 1 - w->path) : 0;
    const char *name = weights_name(&w->memory, w->path + folder_length);
    text_append(&w->out, "\"weights\": ");
    text_append_quoted(&w->out, name);
    return arena_format(&w->memory, "%.*s%s", folder_length, w->path, name);
}

static void write_module(void *argument)
{
    writer *w = argument;
    w->names = ARENA_NEW(&w->memory, const char *, w->module->value_count);
    open_block(w, "{");
    item_line(w, 0);
    text_append(&w->out, "\"tvmb\": %d", JSON_FORM_VERSION);
    if (w->module->metadata.count) {
        item_line(w, 1);
        write_metadata(w);
    }
    item_line(w, 1);
    open_block(w, "\"functions\": [");
    for (size_t i = 0; i < w->module->functions.count; i++) {
        item_line(w, i);
        write_function(w, w->module->functions.at[i]);
    }
    close_block(w, "]");
    const char *weights_path = NULL;
    if (w->weights.count) {
        item_line(w, 1);
        weights_path = write_weights_name(w);
    }
    close_block(w, "}\n");

    if (w->out.failed)
        arena_throw(&w->memory, status_out_of_memory());
    byte_span content = {(const uint8_t *)w->out.characters, w->out.length};
    /* Neither old file is replaced until both new ones are whole. */
    arena_check(&w->memory, file_stage(&w->graph, w->path, &content, 1));
    if (weights_path)
        safetensors_write(&w->memory, weights_path, w->weights);
}

tvmb_status tvmb_module_save(const tvmb_module *module, const char *path)
{
    if (!module || !path)
        return status_error(TVMB_INVALID_ARGUMENT, "tvmb_module_save needs a module and a path");
    writer w = {.module = module, .path = path, .memory.source_size = module->memory.source_size};
    tvmb_status status = file_commit(&w.graph, arena_protect(&w.memory, write_module, &w));
    free(w.out.characters);
    arena_free(&w.memory);
    return status;
}
