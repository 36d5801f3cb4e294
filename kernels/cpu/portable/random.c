/* The random op. Each number is a hash of the seed and of its place among all that the context has
 * drawn, so the threads share no state and their number changes nothing. */
#include "kernels/base/context.h"
#include "kernels/base/element.h"
#include "kernels/base/hash.h"
#include "kernels/base/view.h"
#include "kernels/cpu/portable/table.h"
#include "kernels/cpu/tasks.h"

#include <float.h>
#include <math.h>

typedef struct random_job {
    const random_attributes *attributes;
    const tvmb_view *output;
    uint64_t first;
} random_job;

/* A multiple of 2^-digits below 1. */
static double uniform(uint64_t bits, int digits)
{
    return (double)(bits >> (64 - digits)) / (double)((uint64_t)1 << digits);
}

/* By Box and Muller's transform. */
static double normal(XXH128_hash_t bits)
{
    const double turn = 6.28318530717958647693;
    double radius = sqrt(-2 * log(1 - uniform(bits.low64, DBL_MANT_DIG)));
    return radius * cos(turn * uniform(bits.high64, DBL_MANT_DIG));
}

static void draw_range(void *argument, int64_t begin, int64_t end, int worker)
{
    /* A uniform number gets no more digits than its dtype, so it cannot round up to 1. */
    static const int digits[DTYPE_LIMIT] = {
        [TVMB_F16] = 11, [TVMB_BF16] = 8, [TVMB_F32] = FLT_MANT_DIG, [TVMB_F64] = DBL_MANT_DIG};
    (void)worker;
    const random_job *job = argument;
    tvmb_dtype dtype = job->output->dtype;
    for (int64_t i = begin; i < end; i++) {
        uint64_t key[] = {(uint64_t)job->attributes->seed, job->first + (uint64_t)i};
        XXH128_hash_t bits = XXH3_128bits(key, sizeof key);
        double number = job->attributes->normal ? normal(bits) : uniform(bits.low64, digits[dtype]);
        element_store(dtype, job->output->data, i, (scalar){.f = number});
    }
}

static tvmb_status run_random(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    random_job job = {call->attributes, call->outputs[0], context->draws};
    int64_t count = view_element_count(job.output);
    context->draws += (uint64_t)count;
    parallel_ranges(context, count, 8 * (int64_t)SCALAR_COST, draw_range, &job);
    return NULL;
}

const tvmb_implementation random_portable = {
    PORTABLE_IMPLEMENTATION(random),
    .run = run_random,
};
