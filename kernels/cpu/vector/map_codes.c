/* The maps that take or give 8-bit codes, run as sweeps. */
#include "kernels/cpu/map.h"
#include "kernels/cpu/vector/loops.h"
#include "kernels/cpu/vector/sweep.h"
#include "kernels/cpu/vector/table.h"
#include "kernels/ops/ops.h"

typedef struct codes_plan {
    mapping shape;
    sweep moves;
} codes_plan;

typedef struct codes_job {
    const codes_plan *plan;
    const tvmb_call *call;
} codes_job;

/* Whether the map is a sweep over one matrix. */
static bool plan_codes(codes_plan *plan, const tvmb_call *call)
{
    if (!sweep_plan(&plan->moves, ((const map_attributes *)call->attributes)->body))
        return false;
    map_plan(&plan->shape, call, SIMD_NAME(vector_loop));
    for (int i = 0; i < call->input_count; i++) {
        if ((uint64_t)plan->shape.columns.strides[i] > 1)
            return false;
    }
    return plan->shape.outer.rank == 0;
}

static bool supports(const tvmb_call *call)
{
    bool has_codes = dtype_is_code(call->outputs[0]->dtype);
    for (int i = 0; i < call->input_count; i++)
        has_codes |= dtype_is_code(call->inputs[i]->dtype);
    codes_plan plan;
    return has_codes && plan_codes(&plan, call);
}

static tvmb_status make_plan(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    (void)scratch_size;
    (void)plan_codes(plan, call);
    return NULL;
}

static void sweep_region(void *argument, region part)
{
    const codes_job *job = argument;
    const mapping *shape = &job->plan->shape;
    int count = job->plan->moves.input_count;
    tile operands[WALK_MAX_OPERANDS];
    for (int i = 0; i <= count; i++) {
        const tvmb_view *view = i < count ? job->call->inputs[i] : job->call->outputs[0];
        tile whole = {view->data, shape->rows.strides[i], shape->columns.strides[i]};
        operands[i] =
            tile_from(&whole, part.first_row, part.first_column, element_size(view->dtype));
    }
    SIMD_NAME(sweep_run)(&job->plan->moves, operands, part.rows, part.columns);
}

static tvmb_status run(const tvmb_call *call, const void *memory, tvmb_context *context)
{
    const codes_plan *plan = memory;
    parallel_regions(context, plan->shape.rows.size, plan->shape.columns.size,
                     1 + plan->moves.count / 4, sweep_region, &(codes_job){plan, call});
    return NULL;
}

const tvmb_implementation SIMD_NAME(map_codes) = {
    VECTOR_IMPLEMENTATION("map", "map_codes", 1),
    .plan_size = sizeof(codes_plan),
    .supports = supports,
    .plan = make_plan,
    .run = run,
};
