/* Copies of an executable's weights, on other devices and in other layouts. Each is made once, and
 * shared by all of its VMs. */
#ifndef TVMB_VM_WEIGHTS_H
#define TVMB_VM_WEIGHTS_H

#include "kernels/base/device.h"
#include "kernels/base/file.h"

#include <pthread.h>
#include <tvmb/kernel.h>

/* Its owner initialises the lock. */
typedef struct derived_weights {
    pthread_mutex_t lock;
    struct weights_copy *copies;
} derived_weights;

void derived_weights_free(derived_weights *derived);

/* Points a constant that lies in `weights` at the device's copy of them. */
TVMB_MUST_USE tvmb_status weights_on_device(derived_weights *derived, byte_span weights,
                                            const device *home, tvmb_view *constant);
/* The row-major elements of a packed constant that lies on the device. */
TVMB_MUST_USE tvmb_status weights_unpacked(derived_weights *derived, const tvmb_view *packed,
                                           const device *home, void **data);

#endif
