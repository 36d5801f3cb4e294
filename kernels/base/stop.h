/* Tells running work to stop, because it was cancelled or its time is up. No thread watches the
 * clock: whoever asks reads it. */
#ifndef TVMB_KERNELS_BASE_STOP_H
#define TVMB_KERNELS_BASE_STOP_H

#include <pthread.h>
#include <stdatomic.h>
#include <tvmb/runtime.h>

enum {
    STOP_CANCELLED = 1,
    STOP_TIMED_OUT = 2,
    STOP_WATCHES_CLOCK = 4, /* for a deadline or a heartbeat */
};

/* Starts as {0}. Work that nothing can stop pays one load for each question. */
typedef struct stop_signal {
    atomic_uint flags;
    double timeout;
    double deadline;

    tvmb_heartbeat *heartbeat;
    void *heartbeat_state;
    pthread_t caller; /* which alone runs the heartbeat */
    double next_beat; /* 0 until its first look at the clock */
} stop_signal;

static inline unsigned stop_flags(const stop_signal *stop)
{
    return atomic_load_explicit(&stop->flags, memory_order_relaxed);
}

/* Forgets earlier requests. A `timeout` of 0 is none. This thread becomes the caller. */
static inline void stop_reset(stop_signal *stop, double timeout)
{
    stop->timeout = timeout;
    stop->caller = pthread_self();
    stop->next_beat = 0;
    unsigned flags = timeout > 0 || stop->heartbeat ? STOP_WATCHES_CLOCK : 0;
    atomic_store_explicit(&stop->flags, flags, memory_order_relaxed);
}

/* The timeout counts from now. */
void stop_start_clock(stop_signal *stop);

/* Whether anyone has been told to stop, or would be without a look at the clock. */
static inline bool stop_is_known(const stop_signal *stop)
{
    return stop_flags(stop) & (STOP_CANCELLED | STOP_TIMED_OUT);
}

/* The slow part of `must_stop`. */
bool stop_is_due(stop_signal *stop);

/* For any thread. Once true, it stays so until a reset. `stop` may be NULL. */
static inline bool must_stop(stop_signal *stop)
{
    return stop && stop_flags(stop) && stop_is_due(stop);
}

/* For a loop whose trips take nanoseconds: it asks on one trip in thousands. */
static inline bool must_stop_at(stop_signal *stop, int64_t trip)
{
    enum {
        TRIPS = 4096
    };
    return (uint64_t)trip % TRIPS == TRIPS - 1 && must_stop(stop);
}

/* The error for work that had to stop. */
TVMB_MUST_USE tvmb_status stop_error(const stop_signal *stop);

#endif
