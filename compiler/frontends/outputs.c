/* The values that the user wants as a model's outputs, in place of its own. */
#include "compiler/frontends/frontend.h"

#include <string.h>

void import_check_outputs(const import_job *job)
{
    arena *memory = &job->module->memory;
    table seen = {0};
    for (size_t i = 0; i < job->output_count; i++) {
        const char *name = job->outputs[i];
        if (!name || !name[0])
            arena_throw(memory, status_error(TVMB_INVALID_ARGUMENT, "an output needs a name"));
        if (table_put(memory, &seen, name, strlen(name))->number++)
            arena_throw(memory, status_error(TVMB_INVALID_ARGUMENT,
                                             "the output \"%s\" is asked for twice", name));
    }
}

void import_refuse_output(const import_job *job, const char *name)
{
    arena_throw(&job->module->memory,
                status_error(TVMB_NOT_FOUND,
                             "the model has no value \"%s\" outside its branches and loops", name));
}

static ir_value *find_output(const ir_function *function, const char *name)
{
    for (size_t i = 0; i < function->outputs.count; i++) {
        const ir_output *output = &function->outputs.at[i];
        if (!output->updates_input && strcmp(output->name, name) == 0)
            return function->body->results.at[i];
    }
    return NULL;
}

static void keep_only_updates(ir_function *function)
{
    size_t kept = 0;
    for (size_t i = 0; i < function->outputs.count; i++) {
        if (!function->outputs.at[i].updates_input)
            continue;
        function->outputs.at[kept] = function->outputs.at[i];
        function->body->results.at[kept++] = function->body->results.at[i];
    }
    function->outputs.count = function->body->results.count = kept;
}

void import_choose_outputs(const import_job *job, ir_function *function, const table *values)
{
    if (job->output_count == 0 || strcmp(function->name, "main") != 0)
        return;
    ir_value **chosen = ARENA_NEW(&job->module->memory, ir_value *, job->output_count);
    for (size_t i = 0; i < job->output_count; i++) {
        const char *name = job->outputs[i];
        chosen[i] = find_output(function, name);
        if (!chosen[i])
            chosen[i] = table_get(values, name, strlen(name)).pointer;
        if (!chosen[i])
            import_refuse_output(job, name);
    }
    keep_only_updates(function);
    for (size_t i = 0; i < job->output_count; i++)
        ir_add_output(job->module, function, (ir_output){job->outputs[i]}, chosen[i]);
}
