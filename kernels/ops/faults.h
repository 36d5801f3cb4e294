/* The errors for values that an op cannot work with, in the same words on every device. */
#ifndef TVMB_KERNELS_OPS_FAULTS_H
#define TVMB_KERNELS_OPS_FAULTS_H

#include "kernels/base/status.h"

/* Of gather and scatter. `size` is that of the operand's axis, and `window` that of the slice. */
NEVER_NULL tvmb_status fault_stray_index(int64_t index, int64_t axis, int64_t size, int64_t window);
/* Of nonzero. */
NEVER_NULL tvmb_status fault_too_few_true(int64_t wanted, int64_t found);
/* Of region_pool. */
NEVER_NULL tvmb_status fault_no_image(int64_t box, int64_t image, int64_t image_count);

#endif
