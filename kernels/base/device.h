/* A place where tensors live. Only its kernels and these functions may touch its memory. */
#ifndef TVMB_KERNELS_BASE_DEVICE_H
#define TVMB_KERNELS_BASE_DEVICE_H

#include <tvmb/runtime.h>

typedef struct device device;

struct device {
    const char *name;
    /* Aligned to TENSOR_ALIGNMENT. NULL when there is no room. */
    void *(*allocate)(const device *self, size_t size);
    void (*free)(const device *self, void *memory);
    tvmb_status (*upload)(const device *self, void *to, const void *host, size_t size);
    tvmb_status (*download)(const device *self, void *host, const void *from, size_t size);
    tvmb_status (*copy)(const device *self, void *to, const void *from, size_t size);
};

/* "cpu" */
extern const device host_device;

#endif
