/* What a running kernel is lent. Whoever calls kernels fills it in. */
#ifndef TVMB_KERNELS_BASE_CONTEXT_H
#define TVMB_KERNELS_BASE_CONTEXT_H

#include "kernels/base/stop.h"

#include <tvmb/kernel.h>

typedef enum pool_standing {
    POOL_ABSENT,
    POOL_ENTERED, /* not yet counted: threads that call a tiny model must not share a counter */
    POOL_COUNTED,
} pool_standing;

struct tvmb_context {
    void *scratch;
    int threads;                  /* at least 1 */
    stop_signal *stop;            /* may be NULL */
    uint64_t draws;               /* the random numbers that have been drawn so far */
    struct device_stream *stream; /* NULL unless the device has streams */
    pool_standing standing;
};

/* The threads that a request gets: what the affinity mask and cgroup quota allow when `requested`
 * is 0. Starts the process's workers if need be, so that tvmb_parallel_for never allocates. */
int thread_pool_reserve(int requested);
/* Between these, and from its first loop that could be shared, the calling thread counts as
 * needing a core, which workers then leave to it. */
void thread_pool_enter(tvmb_context *context);
void thread_pool_leave(tvmb_context *context);
/* Sends idle workers to sleep at once, for when other threads are about to need the cores. */
void thread_pool_park(void);

#endif
