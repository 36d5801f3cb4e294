/* Finds OpenBLAS's products. Its thread count belongs to the whole process, and is left alone. */
#include "kernels/blas/library.h"

#include "kernels/base/signals.h"

#include <cblas.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

static struct {
    __typeof__(cblas_sgemm) *sgemm;
    __typeof__(cblas_dgemm) *dgemm;
    /* A serial build is safe for one caller at a time unless it was made with USE_LOCKING, which it
     * does not report. */
    bool is_serial;
} library;

/* A product passes through the turnstile, or holds it if the library is serial. */
static pthread_mutex_t turnstile = PTHREAD_MUTEX_INITIALIZER;
static atomic_int products_running;

static void begin_product(void)
{
    pthread_mutex_lock(&turnstile);
    products_running++;
    if (!library.is_serial)
        pthread_mutex_unlock(&turnstile);
}

static void end_product(void)
{
    products_running--;
    if (library.is_serial)
        pthread_mutex_unlock(&turnstile);
}

/* OpenBLAS's own handler, which runs after this one, stops its threads even in mid-product. */
static void before_fork(void)
{
    pthread_mutex_lock(&turnstile);
    while (products_running)
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&turnstile);
}

#define FIND(handle, name) ((__typeof__(name) *)dlsym(handle, #name))

/* It is never closed, since its threads may be running. */
static void open_library(void)
{
    /* A child that was forked in the middle of this comes again, to a half-loaded library. */
    static atomic_bool has_begun;
    if (atomic_exchange(&has_begun, true))
        return;
    sigset_t before;
    block_signals(&before);
    void *handle = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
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
    if (pthread_atfork(before_fork, after_fork, after_fork))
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
    begin_product();
    if (product->dtype == TVMB_F32)
        library.sgemm(CblasRowMajor, left_order, right_order, product->rows, product->columns,
                      product->depth, 1, left->data, left->leading, right->data, right->leading,
                      product->accumulates, product->result, product->result_leading);
    else
        library.dgemm(CblasRowMajor, left_order, right_order, product->rows, product->columns,
                      product->depth, 1, left->data, left->leading, right->data, right->leading,
                      product->accumulates, product->result, product->result_leading);
    end_product();
}
