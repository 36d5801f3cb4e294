/* Whether dlopen is safe to use. */
#ifndef TVMB_KERNELS_BASE_SHARED_LIBRARY_H
#define TVMB_KERNELS_BASE_SHARED_LIBRARY_H

#include <dlfcn.h>
#include <stdbool.h>

/* Not in a program linked with -static. There dlopen loads a second C library, and that one crashes
 * as it starts a thread. */
static inline bool can_open_libraries(void)
{
    void *global = dlopen(NULL, RTLD_LAZY);
    return global && dlsym(global, "malloc");
}

#endif
