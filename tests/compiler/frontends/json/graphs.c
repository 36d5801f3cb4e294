/* Loads and runs the graphs of the JSON front end's tests. */
#include "tests/compiler/frontends/json/graphs.h"

#include "compiler/frontends/json/elements.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char *with_real_quotes(const char *spelled)
{
    char *json = strdup(spelled);
    for (char *at = json; at && *at; at++) {
        if (*at == '\'' || *at == '`')
            *at = *at == '`' ? '\'' : '"';
    }
    return json;
}

tvmb_status load_graph(const char *graph, const tvmb_import_options *options, tvmb_module **module)
{
    char *json = with_real_quotes(graph);
    tvmb_status status = tvmb_module_load_memory(json, strlen(graph), options, module);
    free(json);
    return status;
}

typedef struct trial {
    arena memory;
    tvmb_executable *executable;
    tvmb_vm *vm;
    char *inputs;
    text outputs;
} trial;

static void set_inputs(trial *run)
{
    byte_span content = {(const uint8_t *)run->inputs, strlen(run->inputs)};
    const field *inputs = field_parse(&run->memory, content);
    for (size_t i = 0; i < field_count(inputs); i++) {
        tvmb_dtype dtype = tvmb_executable_input(run->executable, "main", i)->dtype;
        tvmb_view view = elements_read(field_item(inputs, i), dtype);
        tvmb_tensor *tensor;
        assert_ok(tvmb_tensor_wrap(
            &(tvmb_buffer){sizeof(tvmb_buffer), view.data, dtype, view.rank, view.shape}, &tensor));
        tvmb_status status = tvmb_vm_set_input_at(run->vm, "main", i, tensor);
        tvmb_tensor_release(tensor);
        arena_check(&run->memory, status);
    }
}

static void invoke(void *argument)
{
    trial *run = argument;
    set_inputs(run);
    arena_check(&run->memory, tvmb_vm_invoke(run->vm, "main"));
    tvmb_tensor *const *outputs;
    size_t count;
    assert_ok(tvmb_vm_get_outputs(run->vm, "main", &outputs, &count));
    for (size_t i = 0; i < count; i++) {
        const tvmb_tensor *output = outputs[i];
        text_append(&run->outputs, "%s", i ? "; " : "");
        text_append_integers(&run->outputs, tvmb_tensor_shape(output), tvmb_tensor_rank(output));
        for (int64_t j = 0; j < tvmb_tensor_element_count(output); j++) {
            text_append(&run->outputs, " ");
            element_write(&run->outputs, tvmb_tensor_dtype(output), tvmb_tensor_data(output), j);
        }
    }
}

void assert_runs(const tvmb_module *module, tvmb_optimization level, const char *inputs,
                 const char *expected)
{
    trial run = {.inputs = with_real_quotes(inputs)};
    assert_ok(tvmb_compile(module, &(tvmb_compile_options){sizeof(tvmb_compile_options), level},
                           &run.executable));
    assert_ok(tvmb_vm_create(run.executable,
                             &(tvmb_vm_options){sizeof(tvmb_vm_options), .threads = 1}, &run.vm));
    tvmb_status status = arena_protect(&run.memory, invoke, &run);
    char *wanted = with_real_quotes(expected);
    if (wanted[0] == '[') {
        assert_ok(status);
        assert_string_equal(run.outputs.characters, wanted);
    } else {
        assert_fails(status, TVMB_INVALID_ARGUMENT, wanted);
    }
    free(wanted);
    free(run.inputs);
    free(run.outputs.characters);
    tvmb_vm_free(run.vm);
    tvmb_executable_release(run.executable);
    arena_free(&run.memory);
}

static char scratch[] = "/tmp/tvmb-json-XXXXXX";

const char *scratch_path(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", scratch, name);
    return path;
}

int make_scratch(void **state)
{
    (void)state;
    return mkdtemp(scratch) ? 0 : -1;
}

int remove_scratch(void **state)
{
    (void)state;
    DIR *folder = opendir(scratch);
    if (!folder)
        return -1;
    for (const struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    return rmdir(scratch);
}
