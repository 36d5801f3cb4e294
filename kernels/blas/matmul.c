/* Matrix products through OpenBLAS: those of f64, and large ones of f32 where we have only the
 * portable kernels. */
#include "kernels/base/context.h"
#include "kernels/base/integer.h"
#include "kernels/base/narrow.h"
#include "kernels/blas/blas.h"
#include "kernels/blas/library.h"
#include "kernels/cpu/evaluate.h"
#include "kernels/cpu/vector.h"
#include "kernels/ops/ops.h"

#include <limits.h>

/* Multiply-adds in one matrix product. Below these, OpenBLAS is not worth loading. */
enum {
    LEAST_F64_WORK = 16 * 16 * 16,
    LEAST_F32_WORK = 128 * 128 * 128,
    MOST_WORK = 1 << 29, /* in one call of it: 20 ms of f64 on one core with AVX2 */
};

typedef struct blas_plan {
    blas_product product; /* without its addresses */
    walk batches;         /* over both operands */
    mapping epilogue;
} blas_plan;

/* False if neither its rows nor its columns are contiguous, distinct and in order. */
static bool read_matrix(blas_matrix *matrix, int64_t rows, int64_t row_stride, int64_t columns,
                        int64_t column_stride)
{
    matrix->transposed = columns > 1 && column_stride != 1;
    if (matrix->transposed && rows > 1 && row_stride != 1)
        return false;
    int64_t line = matrix->transposed ? rows : columns;
    int64_t leading = matrix->transposed ? column_stride : rows > 1 ? row_stride : columns;
    matrix->leading = (int)int_min(leading, INT_MAX);
    return line <= leading && leading < INT_MAX;
}

static bool read_product(const tvmb_call *call, blas_product *product, walk *batches)
{
    const tvmb_view *left = call->inputs[0];
    const tvmb_view *right = call->inputs[1];
    const tvmb_view *output = call->outputs[0];
    int last = output->rank - 1;

    /* Batch axes that share the right operand merge with the rows, if those continue them. */
    walk_start(batches, 2);
    for (int axis = 0; axis < last; axis++) {
        int64_t right_stride = axis < right->rank - 2 ? view_stride(right, axis) : 0;
        walk_add(batches,
                 &(walk_axis){output->shape[axis], {view_stride(left, axis), right_stride}});
    }
    bool has_rows = batches->rank > 0 && !batches->axes[batches->rank - 1].strides[1];
    walk_axis rows = walk_remove(batches, has_rows ? batches->rank - 1 : -1);

    int64_t columns = output->shape[last];
    int64_t depth = left->shape[last];
    if (int_max(int_max(rows.size, columns), depth) >= INT_MAX)
        return false;
    *product = (blas_product){output->dtype, (int)rows.size, (int)columns, (int)depth,
                              .result_leading = (int)columns};
    return read_matrix(&product->left, rows.size, rows.strides[0], depth, left->strides[last]) &&
           read_matrix(&product->right, depth, right->strides[right->rank - 2], columns,
                       right->strides[right->rank - 1]);
}

static bool supports(const tvmb_call *call)
{
    tvmb_dtype dtype = call->outputs[0]->dtype;
    blas_product product;
    walk batches;
    if ((dtype != TVMB_F32 && dtype != TVMB_F64) || layout_is_narrow(call->inputs[1]->layout) ||
        !read_product(call, &product, &batches))
        return false;
    double work = (double)product.rows * product.columns * product.depth;
    return work >= (dtype == TVMB_F32 ? LEAST_F32_WORK : LEAST_F64_WORK) && blas_open();
}

static tvmb_status make_plan(const tvmb_call *call, void *memory, size_t *scratch_size)
{
    (void)scratch_size;
    blas_plan *plan = memory;
    const matmul_attributes *attributes = call->attributes;
    read_product(call, &plan->product, &plan->batches);
    epilogue_plan(&plan->epilogue, attributes->epilogue, call, portable_loop);
    return NULL;
}

typedef struct blas_job {
    const blas_plan *plan;
    const tvmb_call *call;
    stop_signal *stop;
} blas_job;

static void skip(blas_matrix *matrix, int64_t rows, int64_t columns, int64_t size)
{
    int64_t offset =
        matrix->transposed ? columns * matrix->leading + rows : rows * matrix->leading + columns;
    matrix->data = (const char *)matrix->data + offset * size;
}

/* OpenBLAS cannot be interrupted, so a long product is halved along its longest side. */
static void multiply_in_pieces(blas_product first, stop_signal *stop)
{
    if (must_stop(stop))
        return;
    if ((double)first.rows * first.columns * first.depth <= MOST_WORK) {
        blas_multiply(&first);
        return;
    }
    blas_product second = first;
    int64_t size = (int64_t)tvmb_dtype_size(first.dtype);
    if (first.rows >= first.columns && first.rows >= first.depth) {
        first.rows /= 2;
        second.rows -= first.rows;
        skip(&second.left, first.rows, 0, size);
        second.result = (char *)first.result + first.rows * size * first.result_leading;
    } else if (first.columns >= first.depth) {
        first.columns /= 2;
        second.columns -= first.columns;
        skip(&second.right, 0, first.columns, size);
        second.result = (char *)first.result + first.columns * size;
    } else {
        first.depth /= 2;
        second.depth -= first.depth;
        skip(&second.left, 0, first.depth, size);
        skip(&second.right, first.depth, 0, size);
        second.accumulates = true;
    }
    multiply_in_pieces(first, stop);
    multiply_in_pieces(second, stop);
}

static void multiply_batch(void *argument, int64_t batch, int worker)
{
    (void)worker;
    const blas_job *job = argument;
    const tvmb_call *call = job->call;
    blas_product product = job->plan->product;
    int64_t size = (int64_t)tvmb_dtype_size(product.dtype);
    walk_cursor cursor = {0};
    walk_seek(&job->plan->batches, &cursor, batch);
    product.left.data = (const char *)call->inputs[0]->data + cursor.offsets[0] * size;
    product.right.data = (const char *)call->inputs[1]->data + cursor.offsets[1] * size;
    product.result = (char *)call->outputs[0]->data + batch * product.rows * product.columns * size;
    multiply_in_pieces(product, job->stop);
    if (must_stop(job->stop))
        return;
    epilogue_run(&job->plan->epilogue, call,
                 (region){batch * product.rows, product.rows, 0, product.columns});
}

/* The batches run on this thread, and the cores are left to OpenBLAS's own. */
static tvmb_status run(const tvmb_call *call, const void *memory, tvmb_context *context)
{
    blas_job job = {memory, call, context->stop};
    tvmb_context alone = *context;
    alone.threads = 1;
    thread_pool_park();
    tvmb_parallel_for(&alone, walk_count(&job.plan->batches), multiply_batch, &job);
    return NULL;
}

static const tvmb_implementation matmul_openblas = {
    .size = sizeof(tvmb_implementation),
    .op = "matmul",
    .name = "matmul_openblas",
    .priority = (VECTOR_PRIORITY(TVMB_ISA_PORTABLE) + VECTOR_PRIORITY(TVMB_ISA_AVX2)) / 2,
    .layouts = 1U << TVMB_LAYOUT_NARROW, /* to refuse them, rather than have them unpacked */
    .plan_size = sizeof(blas_plan),
    .supports = supports,
    .plan = make_plan,
    .run = run,
};

const tvmb_implementation *const blas_implementations[] = {&matmul_openblas, NULL};
