/* `tvmb compile`: turns a model into a .tvmb file, or shows the graph that would become one. */
#include "tools/cli/interrupt.h"
#include "tools/cli/model.h"
#include "tools/cli/progress.h"
#include "tools/cli/tensors.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const flag file_flag = {"--output-file", 'o', "FILE", "the file to write"};
static const flag output_flag = {"--output", 0, "NAME",
                                 "return this value in place of the model's outputs"};
static const flag level_flag = {"--opt-level", 'O', "LEVEL",
                                "0: none, 1: all but fusion, 2: everything (default)",
                                (const char *const[]){"0", "1", "2", NULL}};
static const flag shape_flag = {"--shape", 0, "NAME=DIMS",
                                "replace an input's shape with sizes and symbols"};
static const flag bind_flag = {"--bind", 0, "NAME=TENSOR",
                               "make an input a constant: a number, an array or a file"};
static const flag weights_flag = {"--weights", 0, "TYPE",
                                  "store weights as f16, bf16, int8 or int4",
                                  (const char *const[]){"f16", "bf16", "int8", "int4", NULL}};
static const flag emit_flag = {"--emit", 0, "FORM",
                               "tvmb (default), or the optimised graph as json or as text",
                               (const char *const[]){"tvmb", "json", "text", NULL}};
static const flag pass_flag = {"--pass", 0, "PASS", "run just these passes, in this order"};
static const flag disable_flag = {"--disable-pass", 0, "PASS", "leave a pass out"};
static const flag dump_flag = {"--dump-after", 0, "PASS",
                               "print the graph after a pass, or after all"};

typedef enum form {
    FORM_TVMB,
    FORM_JSON,
    FORM_TEXT,
} form;

static const char *choose_file(invocation *call, form emitted)
{
    const char *path = flag_value(call, &file_flag);
    if (!path && (emitted != FORM_TEXT || flag_value(call, &json_flag)))
        fail_usage(call, "compile needs -o FILE%s",
                   flag_value(call, &output_flag) ? "; --output names a value to return" : "");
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

static void emit_executable(invocation *call, const tvmb_executable *executable, const char *path)
{
    progress_say("writing the file");
    interrupts_defer();
    arena_check(&call->memory, tvmb_executable_save(executable, path));
    interrupts_resume();
}

static void emit_json(invocation *call, const tvmb_module *module, const char *path)
{
    progress_say("writing the graph");
    interrupts_defer();
    arena_check(&call->memory, tvmb_module_save(module, path));
    interrupts_resume();
}

static void emit_text(invocation *call, const tvmb_module *module, const char *path)
{
    char *graph;
    arena_check(&call->memory, tvmb_module_print(module, &graph));
    text file = {0};
    text_append(path ? &file : &call->out, "%s", graph);
    free(graph);
    if (path)
        arena_check(&call->memory, write_text_file(path, &file));
}

static const tvmb_module *optimize_model(invocation *call, const tvmb_module *module,
                                         const tvmb_compile_options *options)
{
    tvmb_module *optimized;
    arena_check(&call->memory, tvmb_module_optimize(module, options, &optimized));
    return keep_module(call, optimized);
}

/* The flag's values, ended by NULL; NULL if it was not given. */
static const char *const *pass_names(invocation *call, const flag *wanted)
{
    strings names = flag_values(call, wanted);
    if (names.count)
        ARRAY_PUSH(&call->memory, names, NULL);
    return names.at;
}

static bool is_given(const invocation *call, const flag *wanted, const char *value)
{
    for (const flag_use *use = call->flags.at; use < call->flags.at + call->flags.count; use++) {
        if (use->flag == wanted && strcmp(use->value, value) == 0)
            return true;
    }
    return false;
}

static tvmb_status after_pass(const char *pass, const tvmb_module *module, void *state)
{
    invocation *call = state;
    progress_say("compiling, after %s", pass);
    if (!is_given(call, &dump_flag, pass) && !is_given(call, &dump_flag, "all"))
        return NULL;
    char *graph;
    TRY(tvmb_module_print(module, &graph));
    text_append(&call->out, "# after %s\n%s\n", pass, graph);
    free(graph);
    return NULL;
}

static const tvmb_pass *find_pass(invocation *call, const char *name)
{
    misspelling word = {name};
    const tvmb_pass *pass;
    for (size_t i = 0; (pass = tvmb_compiler_pass(i)); i++) {
        if (strcmp(pass->name, name) == 0)
            return pass;
        misspelling_compare(&word, pass->name);
    }
    fail_usage(call, "there is no pass %s; `tvmb passes` lists them", misspelt(call, &word));
}

static void check_pass_flags(invocation *call, tvmb_optimization level)
{
    for (const flag_use *use = call->flags.at; use < call->flags.at + call->flags.count; use++) {
        if (use->flag == &pass_flag || use->flag == &disable_flag)
            find_pass(call, use->value);
        if (use->flag != &dump_flag || strcmp(use->value, "all") == 0)
            continue;
        const tvmb_pass *pass = find_pass(call, use->value);
        bool is_chosen = flag_value(call, &pass_flag) ? is_given(call, &pass_flag, pass->name)
                                                      : pass->level <= level;
        if (!is_chosen || is_given(call, &disable_flag, pass->name))
            fail_usage(call, "--dump-after names %s, which the other flags leave out", pass->name);
    }
}

static tvmb_compile_options read_options(invocation *call)
{
    if (flag_value(call, &dump_flag) && flag_value(call, &json_flag))
        fail_usage(call, "--dump-after and --json cannot share the output");
    tvmb_compile_options options = {sizeof options, .after_pass = after_pass, .state = call};
    options.optimization = TVMB_OPTIMIZE_NONE + flag_integer(call, &level_flag, 0, 2, 2);
    check_pass_flags(call, options.optimization);
    options.passes = pass_names(call, &pass_flag);
    options.disabled_passes = pass_names(call, &disable_flag);
    if (flag_value(call, &weights_flag))
        options.weights = TVMB_WEIGHTS_F16 + flag_choice(call, &weights_flag);
    options.tuning = read_tuning(call);
    return options;
}

static void compile(invocation *call)
{
    tvmb_compile_options options = read_options(call);
    form emitted = flag_value(call, &emit_flag) ? (form)flag_choice(call, &emit_flag) : FORM_TVMB;
    const char *path = choose_file(call, emitted);
    tvmb_import_options import = read_overrides(call);
    strings outputs = flag_values(call, &output_flag);
    import.outputs = outputs.at;
    import.output_count = outputs.count;

    double start = machine_seconds();
    const tvmb_module *module = read_model(call, import);
    if (emitted == FORM_TVMB)
        emit_executable(call, compile_model(call, module, &options), path);
    else if (emitted == FORM_JSON)
        emit_json(call, optimize_model(call, module, &options), path);
    else
        emit_text(call, optimize_model(call, module, &options), path);

    if (flag_value(call, &json_flag))
        text_append(&call->out, "{\"file\": %s, \"bytes\": %lld, \"seconds\": %.6f}\n",
                    quoted(&call->memory, path), file_size(path), machine_seconds() - start);
}

const subcommand compile_command = {
    .name = "compile",
    .operand = "MODEL",
    .summary = "Compile an ONNX, StableHLO, .pt2 or JSON model to a .tvmb file",
    .details = "Each flag that takes a NAME or a PASS may be repeated.\n"
               "--emit text prints the graph if there is no file.\n\n"
               "  tvmb compile model.onnx -o model.tvmb --shape x=batch,3,224,224 --bind sr=16000\n"
               "  tvmb compile model.mlir -o model.tvmb --bind arg0=weights.npy\n",
    .flags = (const flag *const[]){&file_flag, &output_flag, &level_flag, &shape_flag, &bind_flag,
                                   &weights_flag, &emit_flag, &pass_flag, &disable_flag, &dump_flag,
                                   &tuning_flag, &plugin_flag, &json_flag, &help_flag, NULL},
    .run = compile,
};
