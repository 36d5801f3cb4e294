/* Products whose two operands are both contiguous along the sum, as dot products. */
#ifndef TVMB_KERNELS_CPU_VECTOR_DOTS_H
#define TVMB_KERNELS_CPU_VECTOR_DOTS_H

#include "kernels/cpu/vector/product.h"

/* For a block of one tap, whose weights are strided with a row stride of 1. */
void SIMD_NAME(dots_multiply)(const product_block *block, const finish *ending);

#endif
