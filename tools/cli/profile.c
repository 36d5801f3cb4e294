/* `tvmb profile`: where a function's time goes, by kernel call, by workload and by op. */
#include "compiler/ir/table.h"
#include "kernels/base/text.h"
#include "tools/cli/measurement.h"

#include <stdlib.h>
#include <string.h>

static const flag min_flag = {"--min", 0, NULL, "report the least times, and not the medians"};
static const flag trace_flag = {"--trace", 0, "FILE", "write the fastest invoke, for Perfetto"};

/* What one or more sites add to an invoke. */
typedef struct row {
    const measured_site *site; /* the first of them */
    double calls;
    double seconds;
    double flops;
    double bytes;
} row;

typedef ARRAY(row) rows;

typedef enum grouping {
    BY_CALL,
    BY_WORKLOAD,
    BY_OP,
    GROUPING_COUNT
} grouping;

typedef struct summary {
    const char *statistic;
    size_t runs;
    double invoke;
    double outside;
    row kernels;
    rows tables[GROUPING_COUNT];
} summary;

/* ---- Adding up ---- */

static double typical(samples taken, bool least)
{
    sort_seconds(taken.at, taken.count);
    return taken.at[least ? 0 : (taken.count - 1) / 2];
}

static void add_row(row *total, const row *part)
{
    total->calls += part->calls;
    total->seconds += part->seconds;
    total->flops += part->flops;
    total->bytes += part->bytes;
}

static int compare_rows(const void *left, const void *right)
{
    double a = ((const row *)left)->seconds;
    double b = ((const row *)right)->seconds;
    return (a < b) - (a > b);
}

/* The slowest group comes first. */
static rows group(arena *memory, rows calls, grouping by)
{
    rows groups = {0};
    table places = {0}; /* counted from 1 */
    for (size_t i = 0; i < calls.count; i++) {
        const measured_site *site = calls.at[i].site;
        const char *key = by == BY_OP ? site->op : site->workload;
        table_value *place = table_put(memory, &places, key, strlen(key));
        if (place->number == 0) {
            ARRAY_PUSH(memory, groups, (row){site});
            place->number = (int64_t)groups.count;
        }
        if (groups.at)
            add_row(&groups.at[place->number - 1], &calls.at[i]);
    }
    if (groups.at)
        qsort(groups.at, groups.count, sizeof(row), compare_rows);
    return groups;
}

static summary summarise(arena *memory, const measurement *taken, bool least)
{
    summary whole = {least ? "min" : "median", taken->invokes.count, typical(taken->invokes, least),
                     typical(taken->outside, least)};
    for (size_t i = 0; i < taken->sites.count; i++) {
        const measured_site *site = taken->sites.at[i];
        double calls = (double)site->seconds.count / (double)whole.runs;
        row part = {site, calls, calls * typical(site->seconds, least), calls * site->flops,
                    calls * site->bytes};
        ARRAY_PUSH(memory, whole.tables[BY_CALL], part);
        add_row(&whole.kernels, &part);
    }
    whole.tables[BY_WORKLOAD] = group(memory, whole.tables[BY_CALL], BY_WORKLOAD);
    whole.tables[BY_OP] = group(memory, whole.tables[BY_CALL], BY_OP);
    return whole;
}

/* ---- As text ---- */

/* Most hold quotes of their own, so one is quoted only if it could break the line. */
static const char *display_source(invocation *call, const char *source)
{
    return text_is_printable(source) ? source : quoted(&call->memory, source);
}

static void print_figures(invocation *call, const summary *whole, const row *shown)
{
    double scale = shown->seconds > 0 ? 1e-9 / shown->seconds : 0;
    double total = whole->kernels.seconds + whole->outside;
    text_append(&call->out, "%9s %5.1f%% %6g %8.1f %7.1f  ", duration(call, shown->seconds),
                total > 0 ? 100 * shown->seconds / total : 0, shown->calls, shown->flops * scale,
                shown->bytes * scale);
}

static void print_table(invocation *call, const summary *whole, grouping by)
{
    static const char *const headings[] = {"implementation, source and operands",
                                           "implementation and workload", "op"};
    rows shown = whole->tables[by];
    int width = 0;
    for (size_t i = 0; i < shown.count; i++) {
        int length = (int)strlen(shown.at[i].site->implementation);
        width = length > width ? length : width;
    }
    text_append(&call->out, "\n     time  share  calls  GFLOP/s    GB/s  %s\n", headings[by]);
    for (size_t i = 0; i < shown.count; i++) {
        const measured_site *site = shown.at[i].site;
        print_figures(call, whole, &shown.at[i]);
        if (by == BY_CALL)
            text_append(&call->out, "%-*s  %s (%s) -> %s\n", width, site->implementation,
                        display_source(call, site->source), site->inputs, site->outputs);
        else if (by == BY_WORKLOAD)
            text_append(&call->out, "%-*s  %s\n", width, site->implementation, site->workload);
        else
            text_append(&call->out, "%s\n", site->op);
    }
}

static void print_report(invocation *call, const runner *function, const summary *whole)
{
    print_invoke(call, function);
    for (grouping by = 0; by < GROUPING_COUNT; by++)
        print_table(call, whole, by);
    print_figures(call, whole, &whole->kernels);
    text_append(&call->out, "all kernels\n\n%s %s over %zu invokes, with %s outside kernels\n",
                whole->statistic, duration(call, whole->invoke), whole->runs,
                duration(call, whole->outside));
}

/* ---- As JSON ---- */

static void print_row_json(invocation *call, const row *shown, grouping by)
{
    arena *memory = &call->memory;
    const measured_site *site = shown->site;
    text_append(&call->out, "{\"op\": %s", quoted(memory, site->op));
    if (by != BY_OP)
        text_append(&call->out, ", \"workload\": %s, \"implementation\": %s",
                    quoted(memory, site->workload), quoted(memory, site->implementation));
    if (by == BY_CALL)
        text_append(
            &call->out,
            ", \"source\": %s, \"instruction\": %zu, \"inputs\": \"%s\", \"outputs\": \"%s\"",
            quoted(memory, site->source), site->instruction, site->inputs, site->outputs);
    text_append(&call->out,
                ", \"calls\": %.9g, \"seconds\": %.9f, \"flops\": %.0f, \"bytes\": %.0f}",
                shown->calls, shown->seconds, shown->flops, shown->bytes);
}

static void print_report_json(invocation *call, const runner *function, const summary *whole)
{
    static const char *const keys[] = {"calls", "workloads", "ops"};
    text_append(&call->out, "{");
    print_invoke_json(call, function);
    text_append(&call->out,
                ", \"runs\": %zu, \"statistic\": \"%s\", \"seconds\": {\"invoke\": %.9f, "
                "\"kernels\": %.9f, \"outside\": %.9f}",
                whole->runs, whole->statistic, whole->invoke, whole->kernels.seconds,
                whole->outside);
    for (grouping by = 0; by < GROUPING_COUNT; by++) {
        text_append(&call->out, ", \"%s\": [", keys[by]);
        for (size_t i = 0; i < whole->tables[by].count; i++) {
            text_append(&call->out, "%s", i ? ", " : "");
            print_row_json(call, &whole->tables[by].at[i], by);
        }
        text_append(&call->out, "]");
    }
    text_append(&call->out, "}\n");
}

static void profile(invocation *call)
{
    size_t runs = requested_runs(call);
    runner function = prepare_runner(call, true);
    measurement taken = measure_kernels(call, &function, runs);
    const char *trace = flag_value(call, &trace_flag);
    if (trace)
        write_trace(call, trace, &function, &taken.fastest);

    summary whole = summarise(&call->memory, &taken, flag_value(call, &min_flag));
    if (flag_value(call, &json_flag))
        print_report_json(call, &function, &whole);
    else
        print_report(call, &function, &whole);
}

const subcommand profile_command = {
    .name = "profile",
    .operand = "FILE.tvmb",
    .summary = "Time each kernel call of a compiled model",
    .details = INPUTS_HELP
    "\nAny input that is not given is made up. The calls are listed in order, and then added up\n"
    "by workload and by op.\n\n"
    "  tvmb profile model.tvmb --dim batch=1 --dim length=128 --trace trace.json\n",
    .flags = (const flag *const[]){&input_flag, &dim_flag, &function_flag, &runs_flag, &min_flag,
                                   &trace_flag, VM_FLAGS, &tuning_flag, &plugin_flag, &json_flag,
                                   &help_flag, NULL},
    .run = profile,
};
