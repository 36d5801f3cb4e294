/* The region_pool op, with a thread for each channel of each bin. */
#include "kernels/cuda/gpu/indexing.cuh"
#include "kernels/cuda/gpu/region_pool.h"
#include "kernels/cuda/gpu/scalars.cuh"

KERNEL(region_pool, region_pool_parameters, REGION_THREADS)
{
    int64_t index = thread_number();
    if (index >= p.count)
        return;
    int64_t number = index / p.all.channels;
    int64_t box = number / p.all.bins[1] / p.all.bins[0];
    int64_t image = p.all.images[box];
    if (image < 0 || image >= p.all.image_count)
        report_fault(p.faults, CUDA_FAULT_NO_IMAGE, box, image, p.all.image_count);
    double result;
    regions_pool(&p.all, number, index % p.all.channels, 1, &result);
    store_scalar(p.all.dtype, p.y, index, float_scalar(result));
}
