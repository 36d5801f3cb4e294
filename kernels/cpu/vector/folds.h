/* Sums, maxima and minima of f32 in vectors. */
#ifndef TVMB_KERNELS_CPU_VECTOR_FOLDS_H
#define TVMB_KERNELS_CPU_VECTOR_FOLDS_H

#include "kernels/cpu/fold.h"
#include "kernels/cpu/simd.h"

enum {
    CHAINS = 4,         /* independent accumulators: they hide an addition's latency */
    SINGLE_SPAN = 2048, /* elements folded in single precision before a double takes them over */
};

/* `kind` is never REDUCE_PRODUCT, whose partial results would overflow too soon. */
SIMD_INLINE vfloat vf_fold_identity(reduce_kind kind)
{
    return vf_splat(kind == REDUCE_MAX ? -INFINITY : kind == REDUCE_MIN ? INFINITY : 0);
}

SIMD_INLINE vfloat vf_fold(reduce_kind kind, vfloat total, vfloat next)
{
    return kind == REDUCE_MAX   ? vf_max(total, next)
           : kind == REDUCE_MIN ? vf_min(total, next)
                                : total + next;
}

SIMD_INLINE float vf_fold_lanes(reduce_kind kind, vfloat x)
{
    return kind == REDUCE_MAX   ? vf_reduce_max(x)
           : kind == REDUCE_MIN ? vf_reduce_min(x)
                                : vf_reduce_sum(x);
}

/* The `count` terms of a series from `index` on. Further lanes may hold anything. */
typedef vfloat series_terms(const void *series, int64_t index, int count);

/* The series that is an array of floats. */
SIMD_INLINE vfloat array_terms(const void *array, int64_t index, int count)
{
    return vf_load_up_to((const float *)array + index, count);
}

SIMD_INLINE float fold_span(reduce_kind kind, series_terms *terms, const void *series,
                            int64_t index, int64_t end)
{
    const vfloat identity = vf_fold_identity(kind);
    vfloat totals[CHAINS] = {identity, identity, identity, identity};
    for (; index + CHAINS * SIMD_WIDTH <= end; index += CHAINS * SIMD_WIDTH) {
        UNROLLED
        for (int i = 0; i < CHAINS; i++)
            totals[i] = vf_fold(kind, totals[i], terms(series, index + i * SIMD_WIDTH, SIMD_WIDTH));
    }
    for (; index + SIMD_WIDTH <= end; index += SIMD_WIDTH)
        totals[0] = vf_fold(kind, totals[0], terms(series, index, SIMD_WIDTH));
    if (index < end) {
        vfloat last = terms(series, index, (int)(end - index));
        totals[1] = vf_fold(kind, totals[1], vf_select(vmask_first(end - index), last, identity));
    }
    return vf_fold_lanes(kind, vf_fold(kind, vf_fold(kind, totals[0], totals[1]),
                                       vf_fold(kind, totals[2], totals[3])));
}

/* Asks for each of `length` terms once, in order. `length` is not 0. */
SIMD_INLINE double fold_series(reduce_kind kind, series_terms *terms, const void *series,
                               int64_t length)
{
    scalar total = {.f = vf_fold_identity(kind)[0]};
    for (int64_t index = 0; index < length; index += SINGLE_SPAN) {
        float span = fold_span(kind, terms, series, index, int_min(index + SINGLE_SPAN, length));
        total = fold_pair(kind, TVMB_F32, total, (scalar){.f = span});
    }
    return total.f;
}

#endif
