/* Dumps the result of each kernel call, and finds the first that holds a NaN. */
#include "tools/cli/watch.h"

#include "kernels/base/dtype.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/npy.h"

#include <math.h>

const flag dump_flag = {"--dump", 0, "FOLDER", "write the result of every kernel call there"};
const flag stop_at_nan_flag = {"--stop-at-nan", 0, NULL,
                               "fail at the first kernel call that gives a NaN"};

typedef struct watcher {
    const char *folder; /* NULL unless it dumps */
    bool stops_at_nan;
    size_t calls;
    text index; /* the entries of index.json */
} watcher;

/* One call's work has an arena of its own, so that the copies do not pile up. */
typedef struct visit {
    watcher *owner;
    const tvmb_kernel_run *run;
    arena memory;
} visit;

static void release_tensor(void *tensor)
{
    tvmb_tensor_release(tensor);
}

static tvmb_view copy_operand(visit *self, const tvmb_view *operand)
{
    tvmb_tensor *copy;
    arena_check(&self->memory, tvmb_kernel_run_copy(self->run, operand, &copy));
    arena_defer(&self->memory, release_tensor, copy);
    return view_dense(tvmb_tensor_data(copy), operand->dtype, operand->rank, operand->shape);
}

static int64_t count_nans(const tvmb_view *row_major)
{
    int64_t count = dtype_is_float(row_major->dtype) ? view_element_count(row_major) : 0;
    int64_t nans = 0;
    for (int64_t i = 0; i < count; i++)
        nans += isnan(scalar_load(row_major->dtype, row_major->data, i).f) != 0;
    return nans;
}

/* No earlier kernel gave a NaN, so one in an input is the caller's or the model's. */
static const char *blame_inputs(visit *self)
{
    const tvmb_call *operands = self->run->call;
    for (int i = 0; i < operands->input_count; i++) {
        if (operands->inputs[i]->data == operands->outputs[0]->data)
            continue; /* it has been overwritten */
        tvmb_view input = copy_operand(self, operands->inputs[i]);
        if (count_nans(&input))
            return arena_format(&self->memory, "; its input %d already held NaN", i);
    }
    return "";
}

static void refuse_nans(visit *self, const tvmb_view *result)
{
    long long nans = count_nans(result);
    if (nans == 0)
        return;
    const char *blame = blame_inputs(self);
    arena_throw(&self->memory,
                status_error(TVMB_INVALID_ARGUMENT,
                             "kernel call %zu gave NaN in %lld of %lld elements: %s%s",
                             self->owner->calls, nans, (long long)view_element_count(result),
                             self->run->workload, blame));
}

/* Files are numbered, since a name from a model is not to be trusted as a path. */
static void dump(visit *self, int output, const tvmb_view *result)
{
    arena *memory = &self->memory;
    watcher *owner = self->owner;
    const char *name = arena_format(memory, "call_%zu_%d.npy", owner->calls, output);
    interrupts_defer();
    npy_write(memory, arena_format(memory, "%s/%s", owner->folder, name), result);
    interrupts_resume();
    text_append(&owner->index, "%s\n{\"file\": \"%s\", \"source\": %s, \"workload\": %s}",
                owner->index.length > 1 ? "," : "", name, quoted(memory, self->run->source),
                quoted(memory, self->run->workload));
}

static void look_at_outputs(void *argument)
{
    visit *self = argument;
    for (int i = 0; i < self->run->call->output_count; i++) {
        tvmb_view result = copy_operand(self, self->run->call->outputs[i]);
        if (self->owner->folder)
            dump(self, i, &result);
        if (self->owner->stops_at_nan)
            refuse_nans(self, &result);
    }
}

static tvmb_status observe(const tvmb_kernel_run *run, void *state)
{
    visit self = {state, run};
    tvmb_status status = arena_protect(&self.memory, look_at_outputs, &self);
    arena_free(&self.memory);
    self.owner->calls++;
    return status;
}

void invoke_watched(invocation *call, const runner *function)
{
    watcher self = {flag_value(call, &dump_flag), flag_value(call, &stop_at_nan_flag)};
    if (self.folder) {
        make_folders(call, self.folder);
        text_append(&self.index, "[");
    }
    tvmb_vm_set_observer(function->vm, self.folder || self.stops_at_nan ? observe : NULL, &self);
    tvmb_status status = tvmb_vm_invoke(function->vm, function->function);
    tvmb_vm_set_observer(function->vm, NULL, NULL);

    /* What led up to a failure is what is most wanted, so the index is written then too. */
    tvmb_status written = NULL;
    if (self.folder) {
        text_append(&self.index, "\n]\n");
        written =
            write_text_file(arena_format(&call->memory, "%s/index.json", self.folder), &self.index);
    }
    if (status)
        tvmb_status_free(written);
    arena_check(&call->memory, status ? status : written);
}
