/* Several models as the functions of one module. */
#ifndef TVMB_COMPILER_COMBINE_H
#define TVMB_COMPILER_COMBINE_H

#include <tvmb/compiler.h>

/* Each module's "main" takes its name, "main.defaults" becomes "NAME.defaults", and its other
 * functions and its metadata keys get "NAME." in front. One named "main" keeps all its names. There
 * must be at least one module, and their registries must hold the same ops. */
TVMB_MUST_USE tvmb_status combine_modules(const char *const *names, tvmb_module *const *modules,
                                          size_t count, tvmb_module **combined);

#endif
