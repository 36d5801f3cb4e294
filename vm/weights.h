/* Copies of an executable's weights, on other devices and in other layouts. Each is made once, and
 * shared by all of its VMs. */
#ifndef TVMB_VM_WEIGHTS_H
#define TVMB_VM_WEIGHTS_H

#include "kernels/base/device.h"
#include "loader/image.h"
#include "vm/pool.h"

#include <stdatomic.h>
#include <sys/types.h>
#include <tvmb/kernel.h>

/* It starts as zeros. A copy joins its list once it is whole, so finding one takes no lock. */
typedef struct derived_weights {
    _Atomic pid_t maker; /* the process in which a thread is making a copy, or 0 */
    _Atomic(struct uploaded_weights *) uploads;
    _Atomic(struct unpacked_constant *) unpacked;
} derived_weights;

void derived_weights_free(derived_weights *derived);

/* One of the image's constants. On any device but the host, they are all row-major. */
TVMB_MUST_USE tvmb_status weights_on_device(derived_weights *derived, const image *content,
                                            uint32_t index, const device *home,
                                            tvmb_view *constant);
/* The row-major elements of a packed constant. Making them counts against the limit of `payer`. */
TVMB_MUST_USE tvmb_status weights_unpacked(derived_weights *derived, const tvmb_view *packed,
                                           memory_pool *payer, void **data);

#endif
