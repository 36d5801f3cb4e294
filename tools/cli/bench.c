/* `tvmb bench`: times the load, the first call and many later calls of a function. */
#include "tools/cli/runner.h"

#include <stdlib.h>

enum {
    MIN_RUNS = 5,
    MAX_RUNS = 1000 * 1000,
};

static const double DEFAULT_SECONDS = 1;

static const flag runs_flag = {"--runs", 'n', "N", "calls to time (default: a second's worth)"};

typedef struct timings {
    double load;
    double first;
    ARRAY(double) calls; /* ascending */
} timings;

static double time_call(invocation *call, const runner *function)
{
    double start = machine_seconds();
    arena_check(&call->memory, tvmb_vm_invoke(function->vm, function->function));
    return machine_seconds() - start;
}

static int compare_seconds(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* With `runs` at zero, as many as fill the default time. */
static timings measure(invocation *call, const runner *function, size_t runs)
{
    timings taken = {.load = function->load_seconds, .first = time_call(call, function)};
    size_t least = runs ? runs : MIN_RUNS;
    size_t most = runs ? runs : MAX_RUNS;
    double total = 0;
    do {
        double seconds = time_call(call, function);
        ARRAY_PUSH(&call->memory, taken.calls, seconds);
        total += seconds;
    } while (taken.calls.count < least || (taken.calls.count < most && total < DEFAULT_SECONDS));
    qsort(taken.calls.at, taken.calls.count, sizeof(double), compare_seconds);
    return taken;
}

/* The least time that this share of the calls kept within. */
static double percentile(const timings *taken, size_t percent)
{
    return taken->calls.at[(taken->calls.count * percent + 99) / 100 - 1];
}

static const char *duration(invocation *call, double seconds)
{
    if (seconds < 999.5e-6)
        return arena_format(&call->memory, "%.3g us", seconds * 1e6);
    if (seconds < 999.5e-3)
        return arena_format(&call->memory, "%.3g ms", seconds * 1e3);
    return arena_format(&call->memory, "%.2f s", seconds);
}

static void print_report(invocation *call, const runner *function, const timings *taken)
{
    text_append(&call->out, "%s(", display_name(call, function->function));
    for (size_t i = 0; i < function->inputs.count; i++) {
        runner_input input = function->inputs.at[i];
        text_append(&call->out, "%s%s: ", i ? ", " : "", display_name(call, input.parameter->name));
        print_type(call, input.tensor);
    }
    text_append(&call->out, ")\nload %s, first call %s\n", duration(call, taken->load),
                duration(call, taken->first));
    text_append(&call->out, "median %s over %zu calls (min %s, p90 %s, max %s)\n",
                duration(call, percentile(taken, 50)), taken->calls.count,
                duration(call, taken->calls.at[0]), duration(call, percentile(taken, 90)),
                duration(call, percentile(taken, 100)));
}

static void print_report_json(invocation *call, const runner *function, const timings *taken)
{
    text_append(&call->out, "{\"function\": %s, \"inputs\": [",
                quoted(&call->memory, function->function));
    for (size_t i = 0; i < function->inputs.count; i++) {
        runner_input input = function->inputs.at[i];
        text_append(&call->out, "%s{", i ? ", " : "");
        print_type_json(call, input.parameter->name, input.tensor);
        text_append(&call->out, "}");
    }
    text_append(&call->out,
                "], \"runs\": %zu, \"seconds\": {\"load\": %.9f, \"first\": %.9f, \"min\": %.9f, "
                "\"median\": %.9f, \"p90\": %.9f, \"max\": %.9f}}\n",
                taken->calls.count, taken->load, taken->first, taken->calls.at[0],
                percentile(taken, 50), percentile(taken, 90), percentile(taken, 100));
}

static void bench(invocation *call)
{
    size_t runs = (size_t)flag_integer(call, &runs_flag, 1, MAX_RUNS, 0);
    runner function = prepare_runner(call, true);
    timings taken = measure(call, &function, runs);
    if (flag_value(call, &json_flag))
        print_report_json(call, &function, &taken);
    else
        print_report(call, &function, &taken);
}

const subcommand bench_command = {
    .name = "bench",
    .operand = "FILE.tvmb",
    .summary = "Time a compiled model",
    .details = INPUTS_HELP "\nAny input that is not given is made up.\n\n"
                           "  tvmb bench model.tvmb --dim batch=4 --dim length=128 --threads 2\n",
    .flags = (const flag *const[]){&input_flag, &dim_flag, &function_flag, &runs_flag, &device_flag,
                                   &threads_flag, &tuning_flag, &plugin_flag, &json_flag,
                                   &help_flag, NULL},
    .run = bench,
};
