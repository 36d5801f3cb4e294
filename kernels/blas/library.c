/* Finds OpenBLAS's products. Its thread count belongs to the whole process, and is left alone. */
#include "kernels/blas/library.h"

#include <cblas.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static struct {
    __typeof__(cblas_sgemm) *sgemm;
    __typeof__(cblas_dgemm) *dgemm;
    /* A serial build is safe for one caller at a time unless it was made with USE_LOCKING, which it
     * does not report. */
    bool is_serial;
} library;

static pthread_mutex_t serial_turn = PTHREAD_MUTEX_INITIALIZER;

static void take_turn(void)
{
    pthread_mutex_lock(&serial_turn);
}

static void end_turn(void)
{
    pthread_mutex_unlock(&serial_turn);
}

#define FIND(handle, name) ((__typeof__(name) *)dlsym(handle, #name))

/* It is never closed, since its threads may be running. */
static void open_library(void)
{
    void *handle = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return;
    __typeof__(openblas_get_config) *get_config = FIND(handle, openblas_get_config);
    __typeof__(openblas_get_parallel) *get_parallel = FIND(handle, openblas_get_parallel);
    if (!get_config || !get_parallel)
        return;
    bool has_wide_sizes = strstr(get_config(), "USE64BITINT") != NULL;
    if (has_wide_sizes != (sizeof(blasint) == sizeof(int64_t)))
        return;
    library.is_serial = get_parallel() == OPENBLAS_SEQUENTIAL;
    if (library.is_serial && pthread_atfork(take_turn, end_turn, end_turn))
        return;
    library.sgemm = FIND(handle, cblas_sgemm);
    library.dgemm = FIND(handle, cblas_dgemm);
}

bool blas_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_library);
    return library.sgemm && library.dgemm;
}

void blas_multiply(const blas_product *product)
{
    const blas_matrix *left = &product->left;
    const blas_matrix *right = &product->right;
    enum CBLAS_TRANSPOSE left_order = left->transposed ? CblasTrans : CblasNoTrans;
    enum CBLAS_TRANSPOSE right_order = right->transposed ? CblasTrans : CblasNoTrans;
    if (library.is_serial)
        take_turn();
    if (product->dtype == TVMB_F32)
        library.sgemm(CblasRowMajor, left_order, right_order, product->rows, product->columns,
                      product->depth, 1, left->data, left->leading, right->data, right->leading, 0,
                      product->result, product->columns);
    else
        library.dgemm(CblasRowMajor, left_order, right_order, product->rows, product->columns,
                      product->depth, 1, left->data, left->leading, right->data, right->leading, 0,
                      product->result, product->columns);
    if (library.is_serial)
        end_turn();
}
