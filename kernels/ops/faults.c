/* The wording of faults. */
#include "kernels/ops/faults.h"

#include <inttypes.h>

tvmb_status fault_stray_index(int64_t index, int64_t axis, int64_t size, int64_t window)
{
    if (window > 1)
        return status_error(TVMB_INVALID_ARGUMENT,
                            "index %" PRId64 " is out of range for a window of %" PRId64
                            " on axis %" PRId64 ", whose size is %" PRId64,
                            index, window, axis, size);
    return status_error(TVMB_INVALID_ARGUMENT,
                        "index %" PRId64 " is out of range for axis %" PRId64
                        ", whose size is %" PRId64,
                        index, axis, size);
}

tvmb_status fault_too_few_true(int64_t wanted, int64_t found)
{
    return status_error(TVMB_INVALID_ARGUMENT,
                        "%" PRId64 " true elements are wanted, but there are %" PRId64, wanted,
                        found);
}

tvmb_status fault_no_image(int64_t box, int64_t image, int64_t image_count)
{
    return status_error(TVMB_INVALID_ARGUMENT,
                        "box %" PRId64 " is in image %" PRId64 ", but there are %" PRId64, box,
                        image, image_count);
}
