/* The resample op. It sees x as [planes, size, width], so that each output blends whole lines. */
#include "kernels/base/element.h"
#include "kernels/base/integer.h"
#include "kernels/base/view.h"
#include "kernels/cpu/portable/table.h"
#include "kernels/cpu/tasks.h"

#include <string.h>

/* A loop of this fixed length becomes a few vectors on any CPU, with the sums in registers. */
enum {
    BLOCK = 8
};

typedef struct resample_job {
    tvmb_dtype dtype;
    const void *x;
    const int64_t *starts;
    const void *weights;
    void *y;
    int64_t size, count, taps, width;
} resample_job;

/* Where one line of the output comes from, and where it goes. All count elements. */
typedef struct line {
    int64_t plane;
    int64_t start;
    int64_t weights;
    int64_t result;
} line;

ALWAYS_INLINE int64_t tap_offset(const resample_job *job, line from, int64_t tap)
{
    return from.plane + int_min(int_max(from.start + tap, 0), job->size - 1) * job->width;
}

/* Returns how much of the line it covered. */
ALWAYS_INLINE int64_t blend_blocks(const resample_job *job, line from)
{
    const float *weights = (const float *)job->weights + from.weights;
    int64_t column = 0;
    for (; column + BLOCK <= job->width; column += BLOCK) {
        float sums[BLOCK];
        const float *block = (const float *)job->x + column;
#pragma GCC unroll BLOCK
        for (int i = 0; i < BLOCK; i++)
            sums[i] = weights[0] * block[tap_offset(job, from, 0) + i];
        for (int64_t tap = 1; tap < job->taps; tap++) {
#pragma GCC unroll BLOCK
            for (int i = 0; i < BLOCK; i++)
                sums[i] += weights[tap] * block[tap_offset(job, from, tap) + i];
        }
        memcpy((float *)job->y + from.result + column, sums, sizeof sums);
    }
    return column;
}

ALWAYS_INLINE void blend_line(tvmb_dtype dtype, const resample_job *job, line from)
{
    for (int64_t column = dtype == TVMB_F32 ? blend_blocks(job, from) : 0; column < job->width;
         column++) {
        double sum = -0.0;
        for (int64_t tap = 0; tap < job->taps; tap++)
            sum += element_load(dtype, job->weights, from.weights + tap).f *
                   element_load(dtype, job->x, tap_offset(job, from, tap) + column).f;
        element_store(dtype, job->y, from.result + column, (scalar){.f = sum});
    }
}

/* The job is a copy, in which the caller may have made the width and the taps constants. */
ALWAYS_INLINE void blend_lines(tvmb_dtype dtype, resample_job job, int64_t begin, int64_t end)
{
    for (int64_t plane = begin / job.count; plane * job.count < end; plane++) {
        int64_t first = plane * job.count;
        int64_t last = int_min(end - first, job.count);
        for (int64_t i = int_max(begin - first, 0); i < last; i++) {
            line from = {plane * job.size * job.width, int_min(job.starts[i], job.size),
                         i * job.taps, (first + i) * job.width};
            blend_line(dtype, &job, from);
        }
    }
}

ALWAYS_INLINE resample_job with_constants(resample_job job, int64_t taps, int64_t width)
{
    job.taps = taps;
    job.width = width;
    return job;
}

/* Nearest and linear resizing get loops of their own, both along the last axis and across it. */
static void resample_lines(void *argument, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    resample_job job = *(const resample_job *)argument;
    if (job.dtype != TVMB_F32)
        blend_lines(job.dtype, job, begin, end);
    else if (job.taps == 1 && job.width == 1)
        blend_lines(TVMB_F32, with_constants(job, 1, 1), begin, end);
    else if (job.taps == 2 && job.width == 1)
        blend_lines(TVMB_F32, with_constants(job, 2, 1), begin, end);
    else if (job.taps == 1)
        blend_lines(TVMB_F32, with_constants(job, 1, job.width), begin, end);
    else if (job.taps == 2)
        blend_lines(TVMB_F32, with_constants(job, 2, job.width), begin, end);
    else
        blend_lines(TVMB_F32, job, begin, end);
}

static tvmb_status run_resample(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    int axis = (int)((const resample_attributes *)call->attributes)->axis;
    const tvmb_view *x = call->inputs[0];
    const tvmb_view *weights = call->inputs[2];
    resample_job job = {
        .dtype = x->dtype,
        .x = x->data,
        .starts = call->inputs[1]->data,
        .weights = weights->data,
        .y = call->outputs[0]->data,
        .size = x->shape[axis],
        .count = weights->shape[0],
        .taps = weights->shape[1],
        .width = 1,
    };
    for (int inner = axis + 1; inner < x->rank; inner++)
        job.width *= x->shape[inner];
    int64_t lines = view_element_count(call->outputs[0]) / job.width;
    parallel_ranges(context, lines, job.taps * job.width + SCALAR_COST, resample_lines, &job);
    return NULL;
}

const tvmb_implementation resample_portable = {
    PORTABLE_IMPLEMENTATION(resample),
    .run = run_resample,
};
