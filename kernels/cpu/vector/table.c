/* This instruction set's implementations, as the registry reads them. */
#include "kernels/cpu/vector/table.h"

#define X(name) &SIMD_NAME(name),
const tvmb_implementation *const SIMD_NAME(vector_implementations)[] = {
    VECTOR_IMPLEMENTATIONS(X) NULL,
};
