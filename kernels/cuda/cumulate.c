/* The ops that keep running totals: cumulate, nonzero and iota. */
#include "kernels/cuda/gpu/cumulate.h"

#include "kernels/base/element.h"
#include "kernels/cuda/table.h"
#include "kernels/cuda/teams.h"
#include "kernels/ops/faults.h"

#include <string.h>

CUDA_MODULE(cumulate);

static tvmb_status launch_scan(tvmb_context *context, const cuda_function *kernel,
                               cumulate_parameters *p)
{
    static const cuda_function parts_kernel =
        CUDA_FUNCTION(cumulate, "cumulate_parts", cumulate_parameters);
    cuda_shape shape = cuda_teams_shape(&p->lines.teams);
    if (p->lines.teams.parts > 1) {
        p->partials = tvmb_scratch(context);
        TRY(cuda_launch(context, &parts_kernel, &shape, p));
    }
    return cuda_launch(context, kernel, &shape, p);
}

static void reverse(gpu_operand *operand, int64_t *stride, int64_t length)
{
    operand->data = element_address(operand->dtype, operand->data, (length - 1) * *stride);
    *stride = -*stride;
}

static tvmb_status plan_cumulate(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    (void)plan;
    const cumulate_attributes *attributes = call->attributes;
    *scratch_size = cuda_partials_size(call, attributes->axis, sizeof(scalar));
    return NULL;
}

static tvmb_status run_cumulate(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    static const cuda_function kernel = CUDA_FUNCTION(cumulate, "cumulate", cumulate_parameters);
    (void)plan;
    const cumulate_attributes *attributes = call->attributes;
    cumulate_parameters p;
    memset(&p, 0, sizeof p);
    cuda_describe_lines(&p.lines, call, attributes->axis);
    p.fold = cuda_fold((reduce_kind)attributes->kind, call->outputs[0]->dtype);
    p.is_exclusive = attributes->exclusive;
    if (attributes->reverse) {
        reverse(&p.lines.from, &p.lines.from_stride, p.lines.teams.length);
        reverse(&p.lines.to, &p.lines.to_stride, p.lines.teams.length);
    }
    return launch_scan(context, &kernel, &p);
}

const tvmb_implementation cumulate_cuda = {
    CUDA_IMPLEMENTATION(cumulate_cuda),
    .plan = plan_cumulate,
    .run = run_cumulate,
};

static tvmb_status plan_nonzero(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    (void)plan;
    *scratch_size = cuda_partials_size(call, 0, sizeof(scalar));
    return NULL;
}

static tvmb_status run_nonzero(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    static const cuda_function kernel = CUDA_FUNCTION(cumulate, "nonzero", cumulate_parameters);
    (void)plan;
    cumulate_parameters p;
    memset(&p, 0, sizeof p);
    p.wanted = call->outputs[0]->shape[0];
    if (call->inputs[0]->shape[0] == 0) /* so no thread would notice */
        return fault_too_few_true(p.wanted, 0);
    cuda_describe_lines(&p.lines, call, 0);
    p.fold = cuda_fold(REDUCE_SUM, TVMB_I64);
    p.faults = cuda_fault_sink_of(context);
    return launch_scan(context, &kernel, &p);
}

const tvmb_implementation nonzero_cuda = {
    CUDA_IMPLEMENTATION(nonzero_cuda),
    .plan = plan_nonzero,
    .run = run_nonzero,
};

static tvmb_status run_iota(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    static const cuda_function kernel = CUDA_FUNCTION(cumulate, "iota", iota_parameters);
    (void)plan;
    const tvmb_view *output = call->outputs[0];
    iota_parameters p = {output->data, output->shape[0], output->dtype};
    cuda_shape shape = cuda_shape_for(p.count, TEAM_MAX_THREADS, TEAM_MAX_THREADS);
    return cuda_launch(context, &kernel, &shape, &p);
}

const tvmb_implementation iota_cuda = {CUDA_IMPLEMENTATION(iota_cuda), .run = run_iota};
