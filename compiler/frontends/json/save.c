/* Saves a module in the JSON form: its signatures and metadata, and the two files. */
#include "compiler/frontends/json/writer.h"

#include <stdlib.h>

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
        json_write_dims(w, input->shape, input->rank, ~0U);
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
    json_write_nodes(w, function->body);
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
