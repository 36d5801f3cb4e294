/* For tests that ask only whether a model compiles. */
#ifndef TVMB_TESTS_COMPILER_FRONTENDS_COMPILE_H
#define TVMB_TESTS_COMPILER_FRONTENDS_COMPILE_H

#include "tests/support/test.h"

#include <tvmb/compiler.h>

static inline tvmb_status try_compiling(const void *bytes, size_t size, tvmb_format format)
{
    tvmb_import_options options = {.size = sizeof options, .format = format};
    tvmb_module *module = NULL;
    TRY(tvmb_module_load_memory(bytes, size, &options, &module));
    tvmb_executable *executable = NULL;
    tvmb_status status = tvmb_compile(module, NULL, &executable);
    tvmb_executable_release(executable);
    tvmb_module_release(module);
    return status;
}

#endif
