/* The ops that assemble their output from copies: concat and pad. */
#include "kernels/base/view.h"
#include "kernels/cpu/evaluate.h"
#include "kernels/cpu/portable/table.h"

/* The part of a view that lies `length` along an axis from `start`. */
/* A concat, as matrices that lie side by side. */
typedef struct concat_job {
    const tvmb_call *call;
    int axis;
    int64_t unit; /* the columns that one step along the axis makes */
} concat_job;

static void join_rows(void *argument, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const concat_job *job = argument;
    const tvmb_view *output = job->call->outputs[0];
    int64_t size = element_size(output->dtype);
    tile to = {output->data, output->shape[job->axis] * job->unit, 1};
    to = tile_from(&to, begin, 0, size);
    for (int i = 0; i < job->call->input_count; i++) {
        const tvmb_view *input = job->call->inputs[i];
        int64_t columns = input->shape[job->axis] * job->unit;
        if (columns == 0)
            continue;
        tile from = tile_from(&(tile){input->data, columns, 1}, begin, 0, size);
        tile_copy(&to, &from, end - begin, columns, size);
        to = tile_from(&to, 0, columns, size);
    }
}

static tvmb_status run_concat(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    const tvmb_view *output = call->outputs[0];
    concat_job job = {call, (int)((const concat_attributes *)call->attributes)->axis, 1};
    int64_t rows = 1;
    for (int other = 0; other < output->rank; other++) {
        rows *= other < job.axis ? output->shape[other] : 1;
        job.unit *= other > job.axis ? output->shape[other] : 1;
    }

    /* One loop does for all inputs if they are dense, and the rows are short enough to share out.
     */
    int64_t columns = output->shape[job.axis] * job.unit;
    bool by_rows = columns < 2 * TASK_COST;
    for (int i = 0; i < call->input_count; i++)
        by_rows = by_rows && view_is_dense(call->inputs[i]);
    if (by_rows) {
        parallel_ranges(context, rows, columns, join_rows, &job);
        return NULL;
    }

    int64_t start = 0;
    for (int i = 0; i < call->input_count; i++) {
        tvmb_view part = view_part(output, job.axis, start, call->inputs[i]->shape[job.axis]);
        copy_in_parallel(&part, call->inputs[i], context);
        start += call->inputs[i]->shape[job.axis];
    }
    return NULL;
}

const tvmb_implementation concat_portable = {PORTABLE_IMPLEMENTATION(concat), .run = run_concat};

/* Fills the two borders of each axis in turn, so that no element is written twice. */
static tvmb_status run_pad(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    const pad_attributes *attributes = call->attributes;
    const tvmb_view *x = call->inputs[0];
    tvmb_view inside = *call->outputs[0];
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t low = attributes->low.at[axis];
        tvmb_view before = view_part(&inside, axis, 0, low);
        tvmb_view after = view_part(&inside, axis, low + x->shape[axis], attributes->high.at[axis]);
        copy_in_parallel(&before, call->inputs[1], context);
        copy_in_parallel(&after, call->inputs[1], context);
        inside = view_part(&inside, axis, low, x->shape[axis]);
    }
    copy_in_parallel(&inside, x, context);
    return NULL;
}

const tvmb_implementation pad_portable = {PORTABLE_IMPLEMENTATION(pad), .run = run_pad};
