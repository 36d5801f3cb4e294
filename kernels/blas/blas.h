/* The implementations that call OpenBLAS. */
#ifndef TVMB_KERNELS_BLAS_BLAS_H
#define TVMB_KERNELS_BLAS_BLAS_H

#include <tvmb/kernel.h>

/* Ended by NULL. Only a build with TVMB_OPENBLAS defined has it. */
extern const tvmb_implementation *const blas_implementations[];

#endif
