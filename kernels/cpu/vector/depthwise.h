/* The inner kernel of a depthwise convolution. */
#ifndef TVMB_KERNELS_CPU_VECTOR_DEPTHWISE_H
#define TVMB_KERNELS_CPU_VECTOR_DEPTHWISE_H

#include "kernels/cpu/vector/product.h"

/* As product_multiply, but column n of the result takes only float n of each tap. The block starts
 * on a panel, its weights have a column stride of 1, and it has a finish and a list of taps. */
void SIMD_NAME(depthwise_multiply)(const product_block *block);

#endif
