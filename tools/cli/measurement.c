/* Gathers the time of each kernel call through the VM's observer. */
#include "tools/cli/measurement.h"

#include "compiler/ir/table.h"
#include "kernels/base/hash.h"
#include "tools/cli/progress.h"

#include <string.h>

typedef struct recorder {
    arena *memory;
    measurement taken;
    table sites; /* by instruction and the hash of the workload */
    timeline current;
    double origin; /* the start of the invoke, moved on by the time spent recording */

    const tvmb_kernel_run *run; /* the call being recorded */
    double end;
} recorder;

static const char *types_of(arena *memory, const tvmb_view *const *views, int count)
{
    text types = {0};
    for (int i = 0; i < count; i++) {
        text_append(&types, "%s%s", i ? ", " : "", tvmb_dtype_name(views[i]->dtype));
        text_append_integers(&types, views[i]->shape, views[i]->rank);
    }
    return arena_take_text(memory, &types);
}

static measured_site *find_site(recorder *self, const tvmb_kernel_run *run)
{
    arena *memory = self->memory;
    uint64_t key[] = {run->instruction, XXH3_64bits(run->workload, strlen(run->workload))};
    table_value *known = table_put(memory, &self->sites, key, sizeof key);
    if (known->pointer)
        return known->pointer;

    measured_site *site = known->pointer = ARENA_NEW(memory, measured_site, 1);
    *site = (measured_site){
        .instruction = run->instruction,
        .source = arena_format(memory, "%s", run->source),
        .op = run->implementation->op,
        .workload = arena_format(memory, "%s", run->workload),
        .implementation = run->implementation->name,
        .inputs = types_of(memory, run->call->inputs, run->call->input_count),
        .outputs = types_of(memory, run->call->outputs, run->call->output_count),
        .flops = run->flops,
        .bytes = run->bytes,
    };
    ARRAY_PUSH(memory, self->taken.sites, site);
    return site;
}

static void record(void *argument)
{
    recorder *self = argument;
    double seconds = self->run->seconds;
    measured_site *site = find_site(self, self->run);
    ARRAY_PUSH(self->memory, site->seconds, seconds);
    ARRAY_PUSH(self->memory, self->current.calls,
               (measured_call){site, self->end - seconds - self->origin, seconds});
}

/* A failure must go back through the VM, and not jump over it. */
static tvmb_status observe(const tvmb_kernel_run *run, void *state)
{
    recorder *self = state;
    self->end = machine_seconds();
    self->run = run;
    tvmb_status status = arena_protect(self->memory, record, self);
    self->origin += machine_seconds() - self->end;
    return status;
}

static double record_invoke(recorder *self, const runner *function)
{
    self->current.calls.count = 0;
    tvmb_vm_set_observer(function->vm, observe, self);
    self->origin = machine_seconds();
    tvmb_status status = tvmb_vm_invoke(function->vm, function->function);
    double seconds = self->current.seconds = machine_seconds() - self->origin;
    tvmb_vm_set_observer(function->vm, NULL, NULL);
    arena_check(self->memory, status);

    double outside = seconds;
    for (size_t i = 0; i < self->current.calls.count; i++)
        outside -= self->current.calls.at[i].seconds;
    ARRAY_PUSH(self->memory, self->taken.invokes, seconds);
    ARRAY_PUSH(self->memory, self->taken.outside, outside);
    if (self->taken.invokes.count == 1 || seconds < self->taken.fastest.seconds) {
        timeline spare = self->taken.fastest;
        self->taken.fastest = self->current;
        self->current = spare;
    }
    return seconds;
}

measurement measure_kernels(invocation *call, const runner *function, size_t runs)
{
    /* The warm-up is observed too, since the VM names each workload when it is first asked. */
    progress_say("making the first call");
    record_invoke(&(recorder){&call->memory}, function);

    recorder self = {&call->memory};
    double total = 0;
    while (wants_another_run(runs, self.taken.invokes.count, total))
        total += record_invoke(&self, function);
    return self.taken;
}
