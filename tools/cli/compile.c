/* `tvmb compile`: turns a model into a .tvmb file, or shows the graph that would become one. */
#include "tools/cli/tensors.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tvmb/compiler.h>

static const flag file_flag = {"--file", 'o', "FILE", "the file to write"};
static const flag output_flag = {"--output", 0, "NAME",
                                 "return this value in place of the model's outputs"};
static const flag level_flag = {"--optimize", 'O', "LEVEL",
                                "0: none, 1: all but fusion, 2: everything (default)"};
static const flag shape_flag = {"--shape", 0, "NAME=DIMS",
                                "replace an input's shape with sizes and symbols"};
static const flag bind_flag = {"--bind", 0, "NAME=VALUE",
                               "make an input a constant: a number, an array or a file"};
static const flag emit_flag = {"--emit", 0, "FORM",
                               "tvmb (default), or the optimised graph as json or as text"};

typedef enum form {
    FORM_TVMB,
    FORM_JSON,
    FORM_TEXT,
} form;

static form choose_form(invocation *call)
{
    static const char *const names[] = {"tvmb", "json", "text"};
    const char *name = flag_value(call, &emit_flag);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!name || strcmp(name, names[i]) == 0)
            return (form)i;
    }
    fail_usage(call, "--emit takes tvmb, json or text, not %s", quoted(&call->memory, name));
}

/* Without -o, the last --output is the file, as it is for `tvmb run`, and is taken from the list.
 */
static const char *choose_file(invocation *call, form emitted, strings *outputs)
{
    const char *path = flag_value(call, &file_flag);
    if (!path && outputs->count > 0)
        path = outputs->at[--outputs->count];
    if (!path && (emitted != FORM_TEXT || flag_value(call, &json_flag)))
        fail_usage(call, "compile needs --output FILE or -o FILE");
    struct stat model;
    struct stat output;
    if (path && stat(call->operand, &model) == 0 && stat(path, &output) == 0 &&
        model.st_dev == output.st_dev && model.st_ino == output.st_ino)
        fail(call, "%s is the model itself; choose another file", path);
    return path;
}

static tvmb_import_options read_overrides(invocation *call)
{
    ARRAY(tvmb_input_override) overrides = {0};
    for (size_t i = 0; i < call->flags.count; i++) {
        flag_use use = call->flags.at[i];
        if (use.flag != &shape_flag && use.flag != &bind_flag)
            continue;
        tvmb_input_override override = {0};
        const char *value = split_assignment(call, use.flag, use.value, &override.name);
        if (use.flag == &shape_flag)
            override.shape = value;
        else if (is_inline(value))
            override.literal = value;
        else
            override.value = copy_to_tensor(call, read_tensor_file(call, value, override.name));
        ARRAY_PUSH(&call->memory, overrides, override);
    }
    return (tvmb_import_options){.size = sizeof(tvmb_import_options),
                                 .overrides = overrides.at,
                                 .override_count = overrides.count};
}

static void release_module(void *module)
{
    tvmb_module_release(module);
}

static void emit_executable(invocation *call, const tvmb_module *module,
                            const tvmb_compile_options *options, const char *path)
{
    tvmb_executable *executable;
    arena_check(&call->memory, tvmb_compile(module, options, &executable));
    tvmb_status status = tvmb_executable_save(executable, path);
    tvmb_executable_release(executable);
    arena_check(&call->memory, status);
}

static void emit_text(invocation *call, const tvmb_module *module, const char *path)
{
    char *graph;
    arena_check(&call->memory, tvmb_module_print(module, &graph));
    arena_defer(&call->memory, free, graph);
    byte_span content = {(const uint8_t *)graph, strlen(graph)};
    if (path)
        arena_check(&call->memory, file_replace(path, &content, 1));
    else
        text_append(&call->out, "%s", graph);
}

static void emit_graph(invocation *call, const tvmb_module *module,
                       const tvmb_compile_options *options, form emitted, const char *path)
{
    tvmb_module *optimized;
    arena_check(&call->memory, tvmb_module_optimize(module, options, &optimized));
    arena_defer(&call->memory, release_module, optimized);
    if (emitted == FORM_JSON)
        arena_check(&call->memory, tvmb_module_save(optimized, path));
    else
        emit_text(call, optimized, path);
}

static void compile(invocation *call)
{
    static const tvmb_optimization levels[] = {TVMB_OPTIMIZE_NONE, TVMB_OPTIMIZE_BASIC,
                                               TVMB_OPTIMIZE_FULL};
    tvmb_compile_options options = {sizeof options,
                                    levels[flag_integer(call, &level_flag, 0, 2, 2)]};
    form emitted = choose_form(call);
    strings outputs = flag_values(call, &output_flag);
    const char *path = choose_file(call, emitted, &outputs);
    tvmb_import_options import = read_overrides(call);
    import.outputs = outputs.at;
    import.output_count = outputs.count;

    double start = seconds_now();
    tvmb_module *module;
    arena_check(&call->memory, tvmb_module_load(call->operand, &import, &module));
    arena_defer(&call->memory, release_module, module);
    if (emitted == FORM_TVMB)
        emit_executable(call, module, &options, path);
    else
        emit_graph(call, module, &options, emitted, path);

    if (flag_value(call, &json_flag))
        text_append(&call->out, "{\"file\": %s, \"bytes\": %lld, \"seconds\": %.6f}\n",
                    quoted(&call->memory, path), file_size(path), seconds_now() - start);
}

const subcommand compile_command = {
    .name = "compile",
    .operand = "MODEL",
    .summary = "Compile an ONNX model, StableHLO text or a JSON graph to a .tvmb file",
    .details =
        "--output, --shape and --bind may be repeated. Without -o, the last --output is the file.\n"
        "--emit text prints the graph if there is no file.\n\n"
        "  tvmb compile model.onnx -o model.tvmb --shape x=batch,3,224,224 --bind sr=16000\n"
        "  tvmb compile model.mlir -o model.tvmb --bind arg0=weights.npy\n",
    .flags = (const flag *const[]){&file_flag, &output_flag, &level_flag, &shape_flag, &bind_flag,
                                   &emit_flag, &json_flag, &help_flag, NULL},
    .run = compile,
};
