/* The determinant op: Gaussian elimination with partial pivoting, in double precision. */
#include "kernels/base/context.h"
#include "kernels/base/element.h"
#include "kernels/base/view.h"
#include "kernels/cpu/portable/table.h"
#include "kernels/cpu/tasks.h"

#include <math.h>

enum {
    BRIEF_ORDER = 64 /* such a matrix takes too little time to ask whether to stop */
};

static int64_t order_of(const tvmb_call *call)
{
    return call->inputs[0]->shape[call->inputs[0]->rank - 1];
}

/* The row from `column` on whose entry in that column is the largest, or NaN. */
static double *find_pivot(double *matrix, int64_t order, int64_t column)
{
    double *best = matrix + column * order;
    for (double *row = best + order; row < matrix + order * order; row += order) {
        if (fabs(row[column]) > fabs(best[column]) || isnan(row[column]))
            best = row;
    }
    return best;
}

static double eliminate(double *matrix, int64_t order, stop_signal *stop)
{
    /* The exponent is kept apart, so that only a result out of range overflows. */
    double mantissa = 1;
    long exponent = 0;
    for (int64_t column = 0; column < order; column++) {
        double *top = matrix + column * order;
        double *pivot = find_pivot(matrix, order, column);
        if (pivot[column] == 0 || (order > BRIEF_ORDER && must_stop(stop)))
            return 0;
        for (int64_t i = column; i < order; i++) {
            double displaced = top[i];
            top[i] = pivot[i];
            pivot[i] = displaced;
        }
        int shift = 0;
        mantissa = frexp(mantissa * (pivot == top ? top[column] : -top[column]), &shift);
        exponent += isfinite(mantissa) ? shift : 0;

        for (double *row = top + order; row < matrix + order * order; row += order) {
            double factor = row[column] / top[column];
            for (int64_t i = column + 1; i < order; i++)
                row[i] -= factor * top[i];
        }
    }
    return scalbln(mantissa, exponent);
}

typedef struct determinant_job {
    const tvmb_call *call;
    double *scratch;
    stop_signal *stop;
} determinant_job;

static void run_matrices(void *argument, int64_t begin, int64_t end, int worker)
{
    const determinant_job *job = argument;
    const tvmb_view *x = job->call->inputs[0];
    int64_t order = order_of(job->call);
    int64_t area = order * order;
    double *matrix = job->scratch + worker * area;
    for (int64_t index = begin; index < end; index++) {
        for (int64_t i = 0; i < area && !must_stop_at(job->stop, i); i++)
            matrix[i] = element_load(x->dtype, x->data, index * area + i).f;
        scalar result = {.f = eliminate(matrix, order, job->stop)};
        element_store(x->dtype, job->call->outputs[0]->data, index, result);
    }
}

static tvmb_status plan_determinant(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    (void)plan;
    int64_t order = order_of(call);
    /* Even matrices of order 0 need an address. */
    return plan_buffers(call->threads, order * order + 1, sizeof(double), scratch_size);
}

static tvmb_status run_determinant(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    determinant_job job = {call, tvmb_scratch(context), context->stop};
    int64_t cost = (order_of(call) * order_of(call) + 1) * SCALAR_COST;
    parallel_ranges(context, view_element_count(call->outputs[0]), cost, run_matrices, &job);
    return NULL;
}

const tvmb_implementation determinant_portable = {
    PORTABLE_IMPLEMENTATION(determinant),
    .plan = plan_determinant,
    .run = run_determinant,
};
