/* Deadlines. The precise clock starts one and the cheap clock, which lags, ends it: never early. */
#include "kernels/base/stop.h"

#include "kernels/base/machine.h"
#include "kernels/base/status.h"

void stop_start_clock(stop_signal *stop)
{
    stop->deadline = machine_seconds() + stop->timeout;
}

bool stop_is_due(stop_signal *stop)
{
    if (stop_flags(stop) & (STOP_CANCELLED | STOP_TIMED_OUT))
        return true;
    if (machine_recent_seconds() < stop->deadline)
        return false;
    atomic_fetch_or_explicit(&stop->flags, STOP_TIMED_OUT, memory_order_relaxed);
    return true;
}

tvmb_status stop_error(const stop_signal *stop)
{
    if (stop_flags(stop) & STOP_CANCELLED)
        return status_error(TVMB_CANCELLED, "the call was cancelled");
    return status_error(TVMB_TIMED_OUT, "the call timed out after %g seconds", stop->timeout);
}
