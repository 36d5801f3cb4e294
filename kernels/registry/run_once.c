/* Running a single call, for callers that have no VM: constant folding, and tests. */
#include "kernels/base/context.h"
#include "kernels/registry/registry.h"

static tvmb_status run_planned(const tvmb_implementation *implementation, const tvmb_call *call,
                               const void *plan, size_t scratch_size)
{
    tvmb_context context = {.threads = call->threads};
    if (scratch_size > 0) {
        context.scratch = host_device.allocate(&host_device, scratch_size);
        if (!context.scratch)
            return status_out_of_memory();
    }
    tvmb_status status = implementation->run(call, plan, &context);
    host_device.free(&host_device, context.scratch);
    return status;
}

tvmb_status implementation_run_once(const tvmb_implementation *implementation,
                                    const tvmb_call *call)
{
    void *plan = host_device.allocate(&host_device, implementation->plan_size);
    if (!plan)
        return status_out_of_memory();
    size_t scratch_size = 0;
    tvmb_status status =
        implementation->plan ? implementation->plan(call, plan, &scratch_size) : NULL;
    if (!status) {
        status = run_planned(implementation, call, plan, scratch_size);
        if (implementation->destroy)
            implementation->destroy(plan);
    }
    host_device.free(&host_device, plan);
    return status;
}

tvmb_status registry_run_once(const tvmb_registry *registry, const tvmb_call *call)
{
    TRY(attributes_verify(call->op->schema, call->attributes));
    TRY(op_check_call(call));
    if (!call_has_work(call))
        return NULL;

    tvmb_call threaded = *call;
    threaded.threads = call->threads > 1 ? thread_pool_reserve(call->threads) : 1;
    const listed_kernel *chosen = NULL;
    TRY(registry_choose(registry, &host_device, &threaded, true, &chosen));
    return implementation_run_once(&chosen->implementation, &threaded);
}
