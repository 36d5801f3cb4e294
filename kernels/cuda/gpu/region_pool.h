/* The argument of the region_pool kernel. */
#ifndef TVMB_KERNELS_CUDA_GPU_REGION_POOL_H
#define TVMB_KERNELS_CUDA_GPU_REGION_POOL_H

#include "kernels/cuda/gpu/fault.h"
#include "kernels/ops/regions.h"

enum {
    REGION_THREADS = 128
};

typedef struct region_pool_parameters {
    regions all;
    void *y;
    int64_t count;
    cuda_fault_sink faults;
} region_pool_parameters;

#endif
