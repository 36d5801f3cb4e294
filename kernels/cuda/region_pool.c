/* The region_pool op. */
#include "kernels/cuda/gpu/region_pool.h"

#include "kernels/base/view.h"
#include "kernels/cpu/portable/region_pool.h"
#include "kernels/cuda/indexing.h"
#include "kernels/cuda/table.h"

CUDA_MODULE(region_pool);

static tvmb_status run_region_pool(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    static const cuda_function kernel =
        CUDA_FUNCTION(region_pool, "region_pool", region_pool_parameters);
    (void)plan;
    const tvmb_view *y = call->outputs[0];
    region_pool_parameters p = {regions_of(call), y->data, view_element_count(y),
                                cuda_fault_sink_of(context)};
    cuda_shape shape = cuda_shape_for(p.count, REGION_THREADS, REGION_THREADS);
    return cuda_launch(context, &kernel, &shape, &p);
}

const tvmb_implementation region_pool_cuda = {
    CUDA_IMPLEMENTATION(region_pool_cuda),
    .run = run_region_pool,
};
