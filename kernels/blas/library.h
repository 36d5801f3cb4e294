/* OpenBLAS, opened on first use because it starts threads when it is loaded. */
#ifndef TVMB_KERNELS_BLAS_LIBRARY_H
#define TVMB_KERNELS_BLAS_LIBRARY_H

#include <tvmb/runtime.h>

/* Row-major, or column-major if `transposed`. */
typedef struct blas_matrix {
    const void *data;
    int leading; /* the elements from one row to the next, or from one column */
    bool transposed;
} blas_matrix;

typedef struct blas_product {
    tvmb_dtype dtype; /* f32 or f64 */
    int rows;
    int columns;
    int depth;
    blas_matrix left;
    blas_matrix right;
    void *result; /* row-major */
    int result_leading;
    bool accumulates; /* it is added to the result */
} blas_product;

/* Names a file of SciPy's build of OpenBLAS, to be tried before the system's. For start-up, before
 * any model is run. The path is copied. */
void blas_prefer(const char *path);
/* Whether the library could be opened. */
bool blas_open(void);
/* For an open library. It uses the threads that the process has given OpenBLAS. */
void blas_multiply(const blas_product *product);

#endif
