/* Finds the driver's functions, under the names that cuda.h gives them. */
#include "kernels/cuda/driver.h"

#include "kernels/base/shared_library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#define QUOTED(name) #name
#define VERSIONED(name) QUOTED(name)

driver_functions cuda_driver;

static struct {
    bool is_present;
    const char *missing; /* a function that it lacks */
    CUresult started;
} library;

static void *find(void *handle, const char *name)
{
    void *function = dlsym(handle, name);
    /* Drivers before 12.8 have only the first version of this one, which has the same type. */
    if (!function && strcmp(name, VERSIONED(cuEventElapsedTime)) == 0)
        function = dlsym(handle, "cuEventElapsedTime");
    if (!function)
        library.missing = name;
    return function;
}

/* It is never closed, since it has threads of its own. */
static void open_library(void)
{
    void *handle = can_open_libraries() ? dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL) : NULL;
    library.is_present = handle != NULL;
    if (!handle)
        return;
#define X(name) cuda_driver.name = (__typeof__(name) *)find(handle, VERSIONED(name));
    DRIVER_FUNCTIONS(X)
#undef X
    if (!library.missing)
        library.started = cuda_driver.cuInit(0);
}

tvmb_status driver_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_library);
    if (!library.is_present || library.started == CUDA_ERROR_STUB_LIBRARY)
        return status_error(TVMB_NOT_FOUND, "there is no CUDA driver (libcuda.so.1)");
    if (library.missing)
        return status_error(TVMB_UNSUPPORTED, "the CUDA driver is too old: it lacks %s",
                            library.missing);
    if (library.started == CUDA_ERROR_NO_DEVICE)
        return status_error(TVMB_NOT_FOUND, "there is no CUDA device");
    TRY(driver_status(library.started, "cuInit"));

    /* A driver loads the code of any toolkit of its own major version, or an older one. */
    int version = 0;
    TRY(DRIVER(cuDriverGetVersion, &version));
    if (version / 1000 < CUDA_VERSION / 1000)
        return status_error(TVMB_UNSUPPORTED,
                            "the driver is for CUDA %d, but tvmb was built with CUDA %d",
                            version / 1000, CUDA_VERSION / 1000);
    return NULL;
}

tvmb_status driver_error(CUresult result, const char *function)
{
    const char *name = NULL;
    const char *meaning = NULL;
    if (cuda_driver.cuGetErrorName(result, &name) || cuda_driver.cuGetErrorString(result, &meaning))
        return status_error(TVMB_DEVICE_ERROR, "%s: CUDA error %d", function, (int)result);
    return status_error(result == CUDA_ERROR_OUT_OF_MEMORY ? TVMB_OUT_OF_MEMORY : TVMB_DEVICE_ERROR,
                        "%s: %s (%s)", function, meaning, name);
}

tvmb_status driver_make_event(CUevent *event, unsigned flags)
{
    if (*event)
        return NULL;
    CUevent made;
    TRY(DRIVER(cuEventCreate, &made, flags));
    *event = made;
    return NULL;
}

tvmb_status driver_wait_for(CUevent event)
{
    CUresult state = cuda_driver.cuEventQuery(event);
    if (state == CUDA_ERROR_NOT_READY)
        return DRIVER(cuEventSynchronize, event);
    return driver_status(state, "cuEventQuery");
}
