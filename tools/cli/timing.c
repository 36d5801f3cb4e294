/* The number of timed runs, and the parts that the reports of timings have in common. */
#include "tools/cli/timing.h"

#include "tools/cli/progress.h"

#include <math.h>
#include <stdlib.h>

enum {
    MIN_RUNS = 5,
    MAX_RUNS = 1000 * 1000,
};

static const double DEFAULT_SECONDS = 1;

const flag runs_flag = {"--runs", 'n', "N", "calls to time (default: a second's worth)"};

size_t requested_runs(invocation *call)
{
    return (size_t)flag_integer(call, &runs_flag, 1, MAX_RUNS, 0);
}

bool wants_another_run(size_t requested, size_t done, double seconds)
{
    double runs = (double)done;
    double share = requested
                       ? runs / (double)requested
                       : fmin(runs / MIN_RUNS, fmax(runs / MAX_RUNS, seconds / DEFAULT_SECONDS));
    progress_bar("timing", fmin(share, 1));
    return share < 1;
}

static int compare_seconds(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

void sort_seconds(double *seconds, size_t count)
{
    qsort(seconds, count, sizeof *seconds, compare_seconds);
}

const char *duration(invocation *call, double seconds)
{
    if (seconds < 999.5e-6)
        return arena_format(&call->memory, "%.3g us", seconds * 1e6);
    if (seconds < 999.5e-3)
        return arena_format(&call->memory, "%.3g ms", seconds * 1e3);
    return arena_format(&call->memory, "%.2f s", seconds);
}

void print_invoke(invocation *call, const runner *function)
{
    text_append(&call->out, "%s(", display_name(call, function->function));
    for (size_t i = 0; i < function->inputs.count; i++) {
        runner_input input = function->inputs.at[i];
        text_append(&call->out, "%s%s: ", i ? ", " : "", display_name(call, input.parameter->name));
        if (input.takes_default)
            text_append(&call->out, "default");
        else
            print_type(call, input.tensor);
    }
    text_append(&call->out, ")\n");
}

void print_invoke_json(invocation *call, const runner *function)
{
    text_append(&call->out, "\"function\": %s, \"inputs\": [",
                quoted(&call->memory, function->function));
    const char *separator = "";
    for (size_t i = 0; i < function->inputs.count; i++) {
        runner_input input = function->inputs.at[i];
        if (input.takes_default)
            continue;
        text_append(&call->out, "%s{", separator);
        print_type_json(call, input.parameter->name, input.tensor);
        text_append(&call->out, "}");
        separator = ", ";
    }
    text_append(&call->out, "]");
}
