/* Loading a shared library that adds ops and implementations. */
#include "kernels/registry/registry.h"

#include "kernels/base/shared_library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static const tvmb_host host = {
    .size = sizeof host,
    .status_create = tvmb_status_create,
    .registry_add_op = tvmb_registry_add_op,
    .registry_add_implementation = tvmb_registry_add_implementation,
    .op_attribute = tvmb_op_attribute,
    .query_apply = tvmb_query_apply,
    .query_require = tvmb_query_require,
    .parallel_for = tvmb_parallel_for,
    .scratch = tvmb_scratch,
    .stream = tvmb_stream,
};

tvmb_status tvmb_registry_load_plugin(tvmb_registry *registry, const char *path)
{
    if (!can_open_libraries())
        return status_error(TVMB_UNSUPPORTED, "a program linked with -static cannot load plug-ins");
    /* Without a slash, dlopen would search the system's folders and not this one. */
    char located[PATH_MAX];
    if (snprintf(located, sizeof located, "%s%s", strchr(path, '/') ? "" : "./", path) >= PATH_MAX)
        return status_error(TVMB_INVALID_ARGUMENT, "the plug-in's path is too long");
    void *library = dlopen(located, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return status_error(TVMB_IO_ERROR, "cannot load the plug-in %s", dlerror());

    tvmb_plugin_entry *entry;
    *(void **)&entry = dlsym(library, "tvmb_plugin");
    if (!entry) {
        dlclose(library);
        return status_error(TVMB_INVALID_ARGUMENT,
                            "%s is no plug-in: it exports no function tvmb_plugin", path);
    }
    return status_within(entry(&host, registry), "%s", path);
}
