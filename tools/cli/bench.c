/* `tvmb bench`: times the load, the first call and many later calls of a function. */
#include "tools/cli/progress.h"
#include "tools/cli/timing.h"

typedef struct timings {
    double load;
    double first;
    ARRAY(double) calls; /* ascending */
} timings;

static double time_call(invocation *call, const runner *function)
{
    double start = machine_seconds();
    arena_check(&call->memory, tvmb_vm_invoke(function->vm, function->function));
    arena_check(&call->memory, tvmb_vm_synchronize(function->vm));
    return machine_seconds() - start;
}

/* With `runs` at zero, as many as fill the default time. */
static timings measure(invocation *call, const runner *function, size_t runs)
{
    progress_say("making the first call");
    timings taken = {.load = function->load_seconds, .first = time_call(call, function)};
    double total = 0;
    do {
        double seconds = time_call(call, function);
        ARRAY_PUSH(&call->memory, taken.calls, seconds);
        total += seconds;
    } while (wants_another_run(runs, taken.calls.count, total));
    sort_seconds(taken.calls.at, taken.calls.count);
    return taken;
}

/* The least time that this share of the calls kept within. */
static double percentile(const timings *taken, size_t percent)
{
    return taken->calls.at[(taken->calls.count * percent + 99) / 100 - 1];
}

static void print_report(invocation *call, const runner *function, const timings *taken)
{
    print_invoke(call, function);
    text_append(&call->out, "load %s, first call %s\n", duration(call, taken->load),
                duration(call, taken->first));
    text_append(&call->out, "median %s over %zu calls (min %s, p90 %s, max %s)\n",
                duration(call, percentile(taken, 50)), taken->calls.count,
                duration(call, taken->calls.at[0]), duration(call, percentile(taken, 90)),
                duration(call, percentile(taken, 100)));
}

static void print_report_json(invocation *call, const runner *function, const timings *taken)
{
    text_append(&call->out, "{");
    print_invoke_json(call, function);
    text_append(&call->out,
                ", \"runs\": %zu, \"seconds\": {\"load\": %.9f, \"first\": %.9f, \"min\": %.9f, "
                "\"median\": %.9f, \"p90\": %.9f, \"max\": %.9f}}\n",
                taken->calls.count, taken->load, taken->first, taken->calls.at[0],
                percentile(taken, 50), percentile(taken, 90), percentile(taken, 100));
}

static void bench(invocation *call)
{
    size_t runs = requested_runs(call);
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
    .flags = (const flag *const[]){&input_flag, &dim_flag, &function_flag, &runs_flag, VM_FLAGS,
                                   &tuning_flag, &plugin_flag, &json_flag, &help_flag, NULL},
    .run = bench,
};
