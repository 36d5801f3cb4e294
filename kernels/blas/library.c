/* Finds OpenBLAS's products. Its thread count belongs to the whole process, and is left alone. */
#include "kernels/blas/library.h"

#include "kernels/base/shared_library.h"
#include "kernels/base/signals.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

/* The CBLAS interface, with 32-bit sizes. */
enum {
    ROW_MAJOR = 101,
    NOT_TRANSPOSED = 111,
    TRANSPOSED = 112,
};
typedef void sgemm_function(int order, int left_order, int right_order, int rows, int columns,
                            int depth, float alpha, const float *left, int left_leading,
                            const float *right, int right_leading, float beta, float *result,
                            int result_leading);
typedef void dgemm_function(int order, int left_order, int right_order, int rows, int columns,
                            int depth, double alpha, const double *left, int left_leading,
                            const double *right, int right_leading, double beta, double *result,
                            int result_leading);

static char preferred_path[PATH_MAX];

static struct {
    sgemm_function *sgemm;
    dgemm_function *dgemm;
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

static void *find(void *handle, const char *prefix, const char *name)
{
    char symbol[64];
    snprintf(symbol, sizeof symbol, "%s%s", prefix, name);
    return dlsym(handle, symbol);
}

/* It is never closed, since its threads may be running. */
static bool open_library(const char *path, const char *prefix)
{
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return false;
    char *(*get_config)(void) = find(handle, prefix, "openblas_get_config");
    int (*get_parallel)(void) = find(handle, prefix, "openblas_get_parallel");
    sgemm_function *sgemm = find(handle, prefix, "cblas_sgemm");
    dgemm_function *dgemm = find(handle, prefix, "cblas_dgemm");
    if (!get_config || !get_parallel || !sgemm || !dgemm || strstr(get_config(), "USE64BITINT"))
        return false;
    library.is_serial = get_parallel() == 0;
    if (pthread_atfork(before_fork, after_fork, after_fork))
        return false;
    library.sgemm = sgemm;
    library.dgemm = dgemm;
    return true;
}

static void open_either(void)
{
    /* A child that was forked in the middle of this comes again, to a half-loaded library. */
    static atomic_bool has_begun;
    if (atomic_exchange(&has_begun, true) || !can_open_libraries())
        return;
    sigset_t before;
    block_signals(&before);
    if (!*preferred_path || !open_library(preferred_path, "scipy_"))
        open_library("libopenblas.so.0", "");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void blas_prefer(const char *path)
{
    if (strlen(path) < sizeof preferred_path)
        snprintf(preferred_path, sizeof preferred_path, "%s", path);
}

bool blas_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_either);
    return library.dgemm != NULL;
}

void blas_multiply(const blas_product *product)
{
    const blas_matrix *left = &product->left;
    const blas_matrix *right = &product->right;
    int left_order = left->transposed ? TRANSPOSED : NOT_TRANSPOSED;
    int right_order = right->transposed ? TRANSPOSED : NOT_TRANSPOSED;
    begin_product();
    if (product->dtype == TVMB_F32)
        library.sgemm(ROW_MAJOR, left_order, right_order, product->rows, product->columns,
                      product->depth, 1, left->data, left->leading, right->data, right->leading,
                      product->accumulates, product->result, product->result_leading);
    else
        library.dgemm(ROW_MAJOR, left_order, right_order, product->rows, product->columns,
                      product->depth, 1, left->data, left->leading, right->data, right->leading,
                      product->accumulates, product->result, product->result_leading);
    end_product();
}
