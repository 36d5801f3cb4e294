/* `tvmb tune`: times the candidates for each kernel call of a function, and records the results. */
#include "kernels/registry/tuning.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/progress.h"
#include "tools/cli/runner.h"

#include <string.h>
#include <tvmb/compiler.h>

static const flag output_flag = {"--output", 'o', "FILE", "the file of records to write or add to"};
static const flag samples_flag = {"--samples", 0, "N", "timings of each candidate (default: 7)"};

static tvmb_status draw_bar(double done, void *state)
{
    (void)state;
    progress_bar("tuning", done);
    return NULL;
}

static void save(invocation *call, const char *path, const tvmb_tuning *tuning)
{
    interrupts_defer();
    arena_check(&call->memory, tvmb_tuning_append(tuning, path));
    interrupts_resume();
}

static void report(invocation *call, const char *path, const tvmb_tuning *tuning)
{
    size_t workloads = 0;
    for (size_t i = 0; i < tuning->count; i++)
        workloads +=
            !i || strcmp(tuning->records[i].workload, tuning->records[i - 1].workload) != 0;
    if (flag_value(call, &json_flag))
        text_append(&call->out, "{\"file\": %s, \"workloads\": %zu, \"records\": %zu}\n",
                    quoted(&call->memory, path), workloads, tuning->count);
    else
        text_append(&call->out, "added %zu records for %zu workloads to %s\n", tuning->count,
                    workloads, path);
}

static void tune(invocation *call)
{
    const char *path = flag_value(call, &output_flag);
    if (!path)
        fail_usage(call, "tune needs --output FILE");
    tvmb_tune_options options = {sizeof options, (int)flag_integer(call, &samples_flag, 1, 31, 0),
                                 draw_bar};
    runner function = prepare_runner(call, true);
    /* Adding none finds a damaged or unwritable file before the time is spent. */
    tvmb_tuning *tuning = read_tuning(call);
    save(call, path, tuning);

    progress_bar("tuning", 0);
    arena_check(&call->memory, tvmb_vm_tune(function.vm, function.function, &options, tuning));
    save(call, path, tuning);
    report(call, path, tuning);
}

const subcommand tune_command = {
    .name = "tune",
    .operand = "FILE.tvmb",
    .summary = "Time the kernels that could run a model, and record the results",
    .details = INPUTS_HELP
    "\nAny input that is not given is made up. Records hold for these shapes, this number of\n"
    "threads and this CPU. Run it again to add other shapes.\n\n"
    "  tvmb tune model.tvmb --dim batch=1 --dim length=128 -o tuning.jsonl\n"
    "  tvmb compile model.onnx --tuning tuning.jsonl -o model.tvmb\n",
    .flags =
        (const flag *const[]){&output_flag, &input_flag, &dim_flag, &function_flag, &samples_flag,
                              VM_FLAGS, &plugin_flag, &json_flag, &help_flag, NULL},
    .run = tune,
};
