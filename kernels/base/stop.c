/* Deadlines. The precise clock starts one and the cheap clock, which lags, ends it: never early. */
#include "kernels/base/stop.h"

#include "kernels/base/float_mode.h"
#include "kernels/base/machine.h"
#include "kernels/base/status.h"

/* With the cheap clock's tick, this answers a key within 50 ms. */
#define BEAT_SECONDS 0.025

void stop_start_clock(stop_signal *stop)
{
    stop->deadline = machine_seconds() + stop->timeout;
}

static void beat(stop_signal *stop)
{
    float_mode mode = float_mode_get();
    float_mode_set(mode & ~(float_mode)FLOAT_MODE_FLUSH); /* which a kernel may have set */
    stop->heartbeat(stop->heartbeat_state);
    float_mode_set(mode);
    stop->next_beat = machine_recent_seconds() + BEAT_SECONDS;
}

bool stop_is_due(stop_signal *stop)
{
    if (stop_is_known(stop))
        return true;
    double now = machine_recent_seconds();
    if (stop->timeout > 0 && now >= stop->deadline) {
        atomic_fetch_or_explicit(&stop->flags, STOP_TIMED_OUT, memory_order_relaxed);
    } else if (stop->heartbeat && pthread_equal(pthread_self(), stop->caller)) {
        if (stop->next_beat == 0)
            stop->next_beat = now + BEAT_SECONDS;
        else if (now >= stop->next_beat)
            beat(stop);
    }
    return stop_is_known(stop);
}

tvmb_status stop_error(const stop_signal *stop)
{
    if (stop_flags(stop) & STOP_CANCELLED)
        return status_error(TVMB_CANCELLED, "the call was cancelled");
    return status_error(TVMB_TIMED_OUT, "the call timed out after %g seconds", stop->timeout);
}
