/* What several subcommands take from their flags: plug-ins, and tuning records. */
#include "tools/cli/command.h"

#include <tvmb/compiler.h>

const flag plugin_flag = {"--plugin", 0, "LIBRARY",
                          "add a plug-in's ops and kernels; may be repeated"};
const flag tuning_flag = {"--tuning", 0, "FILE",
                          "apply the records of `tvmb tune`; may be repeated"};

static void release_registry(void *registry)
{
    tvmb_registry_release(registry);
}

tvmb_registry *make_registry(invocation *call)
{
    tvmb_registry *registry;
    arena_check(&call->memory, tvmb_registry_create(&registry));
    arena_defer(&call->memory, release_registry, registry);
    strings paths = flag_values(call, &plugin_flag);
    for (size_t i = 0; i < paths.count; i++)
        arena_check(&call->memory, tvmb_registry_load_plugin(registry, paths.at[i]));
    return registry;
}

static void free_tuning(void *tuning)
{
    tvmb_tuning_free(tuning);
}

tvmb_tuning *read_tuning(invocation *call)
{
    tvmb_tuning *tuning;
    arena_check(&call->memory, tvmb_tuning_create(&tuning));
    arena_defer(&call->memory, free_tuning, tuning);
    strings paths = flag_values(call, &tuning_flag);
    for (size_t i = 0; i < paths.count; i++)
        arena_check(&call->memory, tvmb_tuning_load(tuning, paths.at[i]));
    return tuning;
}
