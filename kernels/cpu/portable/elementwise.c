/* map and reduce over the plain loops, and the ops that make integers: iota and nonzero. */
#include "kernels/base/context.h"
#include "kernels/base/view.h"
#include "kernels/cpu/map.h"
#include "kernels/cpu/portable/table.h"
#include "kernels/cpu/reduce.h"
#include "kernels/cpu/wide.h"
#include "kernels/ops/faults.h"

static tvmb_status plan_map(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    (void)scratch_size;
    map_plan(plan, call, portable_loop);
    return NULL;
}

const tvmb_implementation map_portable = {
    PORTABLE_IMPLEMENTATION(map),
    .plan_size = sizeof(mapping),
    .plan = plan_map,
    .run = map_run,
};

static tvmb_status plan_reduce(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    *scratch_size = reduce_plan(plan, call, portable_loop, portable_fold);
    return NULL;
}

const tvmb_implementation reduce_portable = {
    PORTABLE_IMPLEMENTATION(reduce),
    .plan_size = sizeof(reduction),
    .plan = plan_reduce,
    .run = reduce_run,
};

static tvmb_status run_iota(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    const tvmb_view *output = call->outputs[0];
    bool is_float = dtype_is_float(output->dtype);
    for (int64_t first = 0; first < output->shape[0]; first += WIDE_RUN) {
        if (must_stop_at(context->stop, first / WIDE_RUN))
            break;
        int64_t count = int_min(WIDE_RUN, output->shape[0] - first);
        scalar values[WIDE_RUN];
        for (int64_t i = 0; i < count; i++)
            values[i] = is_float ? (scalar){.f = (double)(first + i)} : (scalar){.i = first + i};
        wide_store(output, first, 1, values, count);
    }
    return NULL;
}

const tvmb_implementation iota_portable = {PORTABLE_IMPLEMENTATION(iota), .run = run_iota};

static tvmb_status run_nonzero(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    const uint8_t *truths = call->inputs[0]->data;
    int64_t length = call->inputs[0]->shape[0];
    int64_t stride = view_stride(call->inputs[0], 0);
    int64_t *positions = call->outputs[0]->data;
    int64_t wanted = call->outputs[0]->shape[0];

    /* Storing every position, and keeping only the true ones, leaves no branch to mispredict. */
    int64_t found = 0;
    for (int64_t i = 0; i < length && found < wanted && !must_stop_at(context->stop, i); i++) {
        positions[found] = i;
        found += truths[i * stride] != 0;
    }
    return found < wanted ? fault_too_few_true(wanted, found) : NULL;
}

const tvmb_implementation nonzero_portable = {PORTABLE_IMPLEMENTATION(nonzero), .run = run_nonzero};
