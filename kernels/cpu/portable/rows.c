/* The ops that normalise rows: softmax, norm and attention. Each worker holds its row as doubles in
 * its own part of the scratch. */
#include "kernels/base/context.h"
#include "kernels/base/integer.h"
#include "kernels/base/view.h"
#include "kernels/cpu/portable/table.h"
#include "kernels/cpu/tasks.h"
#include "kernels/cpu/wide.h"

#include <math.h>

typedef struct rows_job rows_job;

/* Computes one row of the output, which is its last axis. */
typedef void row_kernel(const rows_job *job, int64_t row, scalar *scratch);

struct rows_job {
    const tvmb_call *call;
    row_kernel *kernel;
    scalar *scratch;
    int64_t scratch_each;
    stop_signal *stop;
};

static int64_t row_length(const tvmb_view *view)
{
    return view->shape[view->rank - 1];
}

static void run_rows(void *argument, int64_t begin, int64_t end, int worker)
{
    const rows_job *job = argument;
    for (int64_t row = begin; row < end; row++)
        job->kernel(job, row, job->scratch + worker * job->scratch_each);
}

/* The plan is the number of scalars that each worker needs. */
static tvmb_status plan_rows(const tvmb_call *call, int64_t scalars, void *plan,
                             size_t *scratch_size)
{
    *(int64_t *)plan = scalars;
    return plan_buffers(call->threads, scalars, sizeof(scalar), scratch_size);
}

static tvmb_status for_each_row(const tvmb_call *call, const void *plan, row_kernel *kernel,
                                tvmb_context *context)
{
    const tvmb_view *output = call->outputs[0];
    rows_job job = {call, kernel, tvmb_scratch(context), *(const int64_t *)plan, context->stop};
    parallel_ranges(context, view_element_count(output) / row_length(output),
                    job.scratch_each * 4 * SCALAR_COST, run_rows, &job);
    return NULL;
}

static void softmax_in_place(scalar *values, int64_t count, bool logarithm)
{
    double largest = -INFINITY;
    for (int64_t i = 0; i < count; i++)
        largest = values[i].f > largest ? values[i].f : largest;

    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        double power = exp(values[i].f - largest);
        sum += power;
        values[i].f = logarithm ? values[i].f - largest : power;
    }
    double log_of_sum = log(sum);
    for (int64_t i = 0; i < count; i++)
        values[i].f = logarithm ? values[i].f - log_of_sum : values[i].f / sum;
}

static void softmax_row(const rows_job *job, int64_t row, scalar *values)
{
    const tvmb_call *call = job->call;
    const softmax_attributes *attributes = call->attributes;
    int64_t length = row_length(call->inputs[0]);
    wide_load(values, call->inputs[0], row * length, 1, length);
    softmax_in_place(values, length, attributes->logarithm);
    wide_store(call->outputs[0], row * length, 1, values, length);
}

static tvmb_status plan_softmax(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    return plan_rows(call, row_length(call->inputs[0]), plan, scratch_size);
}

static tvmb_status run_softmax(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    return for_each_row(call, plan, softmax_row, context);
}

const tvmb_implementation softmax_portable = {
    PORTABLE_IMPLEMENTATION(softmax),
    .plan_size = sizeof(int64_t),
    .plan = plan_softmax,
    .run = run_softmax,
};

static void norm_row(const rows_job *job, int64_t row, scalar *values)
{
    const tvmb_call *call = job->call;
    const norm_attributes *attributes = call->attributes;
    int64_t length = row_length(call->inputs[0]);
    scalar *scale = values + length;
    scalar *bias = scale + length;
    wide_load(values, call->inputs[0], row * length, 1, length);
    wide_load(scale, call->inputs[1], 0, 1, length);
    wide_load(bias, call->inputs[2], 0, 1, length);

    double sum = 0;
    for (int64_t i = 0; i < length; i++)
        sum += values[i].f;
    double mean = attributes->rms ? 0 : sum / (double)length;
    double squares = 0;
    for (int64_t i = 0; i < length; i++)
        squares += (values[i].f - mean) * (values[i].f - mean);
    double deviation = sqrt(squares / (double)length + attributes->epsilon);

    for (int64_t i = 0; i < length; i++)
        values[i].f = (values[i].f - mean) / deviation * scale[i].f + bias[i].f;
    wide_store(call->outputs[0], row * length, 1, values, length);
}

static tvmb_status plan_norm(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    return plan_rows(call, 3 * row_length(call->inputs[0]), plan, scratch_size);
}

static tvmb_status run_norm(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    return for_each_row(call, plan, norm_row, context);
}

const tvmb_implementation norm_portable = {
    PORTABLE_IMPLEMENTATION(norm),
    .plan_size = sizeof(int64_t),
    .plan = plan_norm,
    .run = run_norm,
};

/* One query of one head. */
typedef struct query {
    int64_t batch;
    int64_t position;
    int64_t head;
    int64_t group;
    int64_t seen; /* how many keys it sees */
} query;

/* Loads the first `count` of the last axis at [i, j, k] of an operand that broadcasts to rank 4. */
static void load_row(scalar *values, const tvmb_view *view, int64_t i, int64_t j, int64_t k,
                     int64_t count)
{
    int last = view->rank - 1;
    int64_t offset = i * view_stride(view, last - 3) + j * view_stride(view, last - 2) +
                     k * view_stride(view, last - 1);
    wide_load(values, view, offset, view_stride(view, last), count);
}

/* False if it had to stop. */
static bool score_keys(const rows_job *job, query asked, scalar *scores, scalar *vectors)
{
    const tvmb_call *call = job->call;
    const attention_attributes *attributes = call->attributes;
    const tvmb_view *mask = call->input_count > 3 ? call->inputs[3] : NULL;
    int64_t depth = row_length(call->inputs[0]);
    scalar *key = vectors + depth;
    load_row(vectors, call->inputs[0], asked.batch, asked.position, asked.head, depth);
    if (mask)
        load_row(scores, mask, asked.batch, asked.head, asked.position, asked.seen);

    for (int64_t s = 0; s < asked.seen; s++) {
        if (must_stop(job->stop))
            return false;
        load_row(key, call->inputs[1], asked.batch, s, asked.group, depth);
        double product = 0;
        for (int64_t i = 0; i < depth; i++)
            product += vectors[i].f * key[i].f;
        double added = 0;
        if (mask)
            added = mask->dtype != TVMB_BOOL ? scores[s].f : scores[s].i ? 0 : -INFINITY;
        scores[s].f = attributes->scale * product + added;
    }
    return true;
}

static void attention_row(const rows_job *job, int64_t row, scalar *scores)
{
    const tvmb_call *call = job->call;
    const attention_attributes *attributes = call->attributes;
    const int64_t *shape = call->outputs[0]->shape;
    const tvmb_view *v = call->inputs[2];
    query asked = {row / shape[2] / shape[1], row / shape[2] % shape[1], row % shape[2]};
    asked.group = asked.head / (shape[2] / v->shape[2]);
    asked.seen = v->shape[1];
    if (attributes->causal)
        asked.seen =
            int_max(int_min(asked.seen, asked.position + attributes->causal_offset + 1), 0);

    scalar *sums = scores + v->shape[1];
    scalar *value = sums + shape[3];
    if (!score_keys(job, asked, scores, sums))
        return;
    bool is_masked = v->shape[1] > 0;
    for (int64_t s = 0; s < asked.seen; s++)
        is_masked &= scores[s].f == -INFINITY;
    softmax_in_place(scores, asked.seen, false);

    for (int64_t i = 0; i < shape[3]; i++)
        sums[i].f = is_masked && !attributes->zero_masked_rows ? NAN : 0;
    for (int64_t s = 0; s < asked.seen && !is_masked && !must_stop(job->stop); s++) {
        load_row(value, v, asked.batch, s, asked.group, shape[3]);
        for (int64_t i = 0; i < shape[3]; i++)
            sums[i].f += scores[s].f * value[i].f;
    }
    wide_store(call->outputs[0], row * shape[3], 1, sums, shape[3]);
}

static tvmb_status plan_attention(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    int64_t widest = int_max(row_length(call->inputs[1]), row_length(call->inputs[2]));
    return plan_rows(call, call->inputs[1]->shape[1] + 2 * widest, plan, scratch_size);
}

static tvmb_status run_attention(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    return for_each_row(call, plan, attention_row, context);
}

const tvmb_implementation attention_portable = {
    PORTABLE_IMPLEMENTATION(attention),
    .plan_size = sizeof(int64_t),
    .plan = plan_attention,
    .run = run_attention,
};
