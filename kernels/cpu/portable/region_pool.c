/* The region_pool op, a bin at a time with all its channels. */
#include "kernels/cpu/portable/region_pool.h"

#include "kernels/base/element.h"
#include "kernels/cpu/portable/table.h"
#include "kernels/cpu/tasks.h"
#include "kernels/ops/faults.h"

regions regions_of(const tvmb_call *call)
{
    const region_pool_attributes *attributes = call->attributes;
    const tvmb_view *x = call->inputs[0];
    return (regions){.x = x->data,
                     .boxes = call->inputs[1]->data,
                     .images = call->inputs[2]->data,
                     .dtype = x->dtype,
                     .kind = (region_kind)attributes->kind,
                     .image_count = x->shape[0],
                     .pixels = {x->shape[1], x->shape[2]},
                     .bins = {attributes->size.at[0], attributes->size.at[1]},
                     .channels = x->shape[3],
                     .samples = attributes->samples};
}

typedef struct region_job {
    regions all;
    void *y;
    double *scratch;
} region_job;

static void pool_bins(void *argument, int64_t begin, int64_t end, int worker)
{
    const region_job *job = argument;
    int64_t channels = job->all.channels;
    double *results = job->scratch + worker * channels;
    for (int64_t index = begin; index < end; index++) {
        regions_pool(&job->all, index, 0, channels, results);
        for (int64_t c = 0; c < channels; c++)
            element_store(job->all.dtype, job->y, index * channels + c, (scalar){.f = results[c]});
    }
}

static tvmb_status plan_region_pool(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    (void)plan;
    return plan_buffers(call->threads, call->inputs[0]->shape[3], sizeof(double), scratch_size);
}

static tvmb_status run_region_pool(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    const int64_t *shape = call->outputs[0]->shape;
    const int64_t *images = call->inputs[2]->data;
    int64_t image_count = call->inputs[0]->shape[0];
    for (int64_t box = 0; box < shape[0]; box++) {
        if (images[box] < 0 || images[box] >= image_count)
            return fault_no_image(box, images[box], image_count);
    }
    const int64_t typical_pixels = 16;
    region_job job = {regions_of(call), call->outputs[0]->data, tvmb_scratch(context)};
    parallel_ranges(context, shape[0] * shape[1] * shape[2], typical_pixels * shape[3], pool_bins,
                    &job);
    return NULL;
}

const tvmb_implementation region_pool_portable = {
    PORTABLE_IMPLEMENTATION(region_pool),
    .plan = plan_region_pool,
    .run = run_region_pool,
};
