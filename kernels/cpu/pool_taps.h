/* Which elements a pool's window covers along one spatial axis. */
#ifndef TVMB_KERNELS_CPU_POOL_TAPS_H
#define TVMB_KERNELS_CPU_POOL_TAPS_H

#include "kernels/base/integer.h"
#include "kernels/cpu/tasks.h"
#include "kernels/ops/ops.h"

typedef struct pool_taps {
    int64_t first;   /* the first element that it covers, or 0 if it covers none */
    int64_t count;   /* of elements, a dilation apart */
    int64_t counted; /* what a mean divides by */
} pool_taps;

/* How many of `size` taps, `dilation` apart, lie less than `distance` from the first. */
static inline int64_t taps_within(int64_t distance, int64_t size, int64_t dilation)
{
    if (distance <= 0)
        return 0;
    return int_min(size, dilation == 1 ? distance : int_ceil_divide(distance, dilation));
}

/* For output `position` along spatial axis `axis` of a checked call. */
static inline pool_taps pool_taps_at(const tvmb_call *call, int axis, int64_t position)
{
    const pool_attributes *attributes = call->attributes;
    const window_attributes *window = &attributes->window;
    int64_t size = attributes->size.at[axis];
    int64_t dilation = window->dilations.at[axis];
    int64_t start = position * window->strides.at[axis] - window->pad_low.at[axis];
    int64_t to_end = call->inputs[0]->shape[axis + 1] - start;

    int64_t skipped = taps_within(-start, size, dilation);
    int64_t count = taps_within(to_end, size, dilation) - skipped;
    int64_t with_padding = taps_within(to_end + window->pad_high.at[axis], size, dilation);
    return (pool_taps){count > 0 ? start + skipped * dilation : 0, count,
                       attributes->count_padding ? with_padding : count};
}

/* The cost of an output pixel, as far as it matters to the sharing of work. */
static inline int64_t pool_pixel_cost(const tvmb_call *call)
{
    const int_list *size = &((const pool_attributes *)call->attributes)->size;
    int64_t cost = int_min(call->inputs[0]->shape[size->count + 1] + SCALAR_COST, TASK_COST);
    for (int axis = 0; axis < size->count; axis++)
        cost = int_min(cost * size->at[axis], TASK_COST);
    return cost;
}

#endif
