/* softmax and norm of f32, a row at a time: its later passes find it in cache. */
#include "kernels/base/float_mode.h"
#include "kernels/base/view.h"
#include "kernels/cpu/simd_math.h"
#include "kernels/cpu/tasks.h"
#include "kernels/cpu/vector/folds.h"
#include "kernels/cpu/vector/table.h"

/* Beside this, a square that is flushed to zero is less than a rounding error. */
#define LEAST_EPSILON_TO_FLUSH 1e-30

static bool supports_f32(const tvmb_call *call)
{
    return call->inputs[0]->dtype == TVMB_F32;
}

static int64_t row_length(const tvmb_call *call)
{
    return call->inputs[0]->shape[call->inputs[0]->rank - 1];
}

static void for_each_row(const tvmb_call *call, int64_t cost, bool flushes, range_task *task,
                         tvmb_context *context)
{
    int64_t length = row_length(call);
    float_mode mode = flushes ? float_mode_flush_denormals() : float_mode_get();
    parallel_ranges(context, view_element_count(call->inputs[0]) / length,
                    (length + 4 * SCALAR_COST) * cost, task, (void *)call);
    float_mode_set(mode);
}

/* A row, and what its terms are made with. The offset comes in two parts, because the mean of large
 * and close values has more digits than a float holds. */
typedef struct row {
    vfloat offset;
    vfloat offset_rest;
    vfloat factor;
    const float *x;
    float *y;
    const float *scale;
    const float *bias;
} row;

SIMD_INLINE void store_series(float *to, series_terms *terms, const void *series, int64_t length)
{
    int64_t index = 0;
    for (; index + SIMD_WIDTH <= length; index += SIMD_WIDTH)
        vf_store(to + index, terms(series, index, SIMD_WIDTH));
    if (index < length)
        vf_store_first(to + index, terms(series, index, (int)(length - index)),
                       (int)(length - index));
}

SIMD_INLINE vfloat shifted(const void *series, int64_t index, int count)
{
    const row *terms = series;
    return array_terms(terms->x, index, count) - terms->offset;
}

SIMD_INLINE vfloat centred(const void *series, int64_t index, int count)
{
    return shifted(series, index, count) - ((const row *)series)->offset_rest;
}

/* Also stores them. */
SIMD_INLINE vfloat exponentials(const void *series, int64_t index, int count)
{
    vfloat power = vf_exp2_quick(shifted(series, index, count) * LOG2_E);
    vf_store_up_to(((const row *)series)->y + index, power, count);
    return power;
}

SIMD_INLINE vfloat probabilities(const void *series, int64_t index, int count)
{
    const row *terms = series;
    return array_terms(terms->y, index, count) * terms->factor;
}

static void softmax_rows(void *argument, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const tvmb_call *call = argument;
    const softmax_attributes *attributes = call->attributes;
    int64_t length = row_length(call);
    for (int64_t at = begin * length; at < end * length; at += length) {
        row terms = {.x = (const float *)call->inputs[0]->data + at,
                     .y = (float *)call->outputs[0]->data + at};
        terms.offset = vf_splat((float)fold_series(REDUCE_MAX, array_terms, terms.x, length));
        double sum = fold_series(REDUCE_SUM, exponentials, &terms, length);
        if (attributes->logarithm) {
            terms.offset_rest = vf_splat((float)log(sum));
            store_series(terms.y, centred, &terms, length);
        } else {
            terms.factor = vf_splat(1 / (float)sum);
            store_series(terms.y, probabilities, &terms, length);
        }
    }
}

static tvmb_status run_softmax(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    for_each_row(call, 4, true, softmax_rows, context);
    return NULL;
}

const tvmb_implementation SIMD_NAME(softmax_f32) = {
    VECTOR_IMPLEMENTATION("softmax", "softmax_f32", 0),
    .supports = supports_f32,
    .run = run_softmax,
};

SIMD_INLINE vfloat squares(const void *series, int64_t index, int count)
{
    vfloat deviation = centred(series, index, count);
    return deviation * deviation;
}

SIMD_INLINE vfloat normalised(const void *series, int64_t index, int count)
{
    const row *terms = series;
    return vf_fma(centred(series, index, count) * terms->factor,
                  array_terms(terms->scale, index, count), array_terms(terms->bias, index, count));
}

static void norm_rows(void *argument, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const tvmb_call *call = argument;
    const norm_attributes *attributes = call->attributes;
    int64_t length = row_length(call);
    double share = 1 / (double)length;
    for (int64_t at = begin * length; at < end * length; at += length) {
        row terms = {.x = (const float *)call->inputs[0]->data + at,
                     .scale = call->inputs[1]->data,
                     .bias = call->inputs[2]->data};
        if (!attributes->rms) {
            /* Measured from one of the elements, the sum's error scales with their spread. */
            terms.offset = vf_splat(terms.x[0]);
            double mean = terms.x[0] + fold_series(REDUCE_SUM, shifted, &terms, length) * share;
            terms.offset = vf_splat((float)mean);
            terms.offset_rest = vf_splat((float)(mean - (float)mean));
        }
        double variance = fold_series(REDUCE_SUM, squares, &terms, length) * share;
        terms.factor = vf_splat(1 / sqrtf((float)(variance + attributes->epsilon)));
        store_series((float *)call->outputs[0]->data + at, normalised, &terms, length);
    }
}

static tvmb_status run_norm(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    const norm_attributes *attributes = call->attributes;
    for_each_row(call, 2, attributes->epsilon >= LEAST_EPSILON_TO_FLUSH, norm_rows, context);
    return NULL;
}

const tvmb_implementation SIMD_NAME(norm_f32) = {
    VECTOR_IMPLEMENTATION("norm", "norm_f32", 0),
    .supports = supports_f32,
    .run = run_norm,
};
