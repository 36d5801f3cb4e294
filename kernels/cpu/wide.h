/* Runs of elements to and from their widest form, so that a kernel has one loop for all floats and
 * one for all integers. Strides count elements. */
#ifndef TVMB_KERNELS_CPU_WIDE_H
#define TVMB_KERNELS_CPU_WIDE_H

#include "kernels/base/element.h"

#include <tvmb/kernel.h>

enum {
    WIDE_RUN = 256 /* elements in a buffer on the stack: 2 KB, a small part of L1 */
};

/* These start at element `offset` of the view's data. */
void wide_load(scalar *values, const tvmb_view *view, int64_t offset, int64_t stride,
               int64_t count);
void wide_store(const tvmb_view *view, int64_t offset, int64_t stride, const scalar *values,
                int64_t count);

#endif
