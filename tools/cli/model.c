/* Reads, compiles and loads models, for the life of the invocation. */
#include "tools/cli/model.h"

#include "tools/cli/pipe.h"
#include "tools/cli/progress.h"

static void release_module(void *module)
{
    tvmb_module_release(module);
}

const tvmb_module *keep_module(invocation *call, tvmb_module *module)
{
    arena_defer(&call->memory, release_module, module);
    return module;
}

const tvmb_module *read_model(invocation *call, tvmb_import_options import)
{
    const char *path = call->operand;
    import.registry = make_registry(call);
    progress_say("reading the model");
    if (is_exported_program(path))
        return keep_module(call, read_exported_program(call, import));

    tvmb_module *module;
    if (is_pipe(path)) {
        byte_span content = read_pipe(call, path);
        tvmb_status status = tvmb_module_load_memory(content.data, content.size, &import, &module);
        arena_check(&call->memory, status_within(status, "%s", path));
    } else {
        arena_check(&call->memory, tvmb_module_load(path, &import, &module));
    }
    return keep_module(call, module);
}

static void release_executable(void *executable)
{
    tvmb_executable_release(executable);
}

tvmb_executable *compile_model(invocation *call, const tvmb_module *module,
                               const tvmb_compile_options *options)
{
    progress_say("compiling");
    tvmb_executable *executable;
    arena_check(&call->memory, tvmb_compile(module, options, &executable));
    arena_defer(&call->memory, release_executable, executable);
    return executable;
}

tvmb_executable *load_executable(invocation *call, bool verify_weights)
{
    tvmb_load_options options = {sizeof options, make_registry(call), verify_weights};
    tvmb_executable *executable;
    arena_check(&call->memory, tvmb_executable_load(call->operand, &options, &executable));
    arena_defer(&call->memory, release_executable, executable);
    return executable;
}
