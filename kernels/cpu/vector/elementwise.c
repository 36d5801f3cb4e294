/* map and reduce, with vector loops for the steps and folds that have them. */
#include "kernels/cpu/map.h"
#include "kernels/cpu/reduce.h"
#include "kernels/cpu/vector/folds.h"
#include "kernels/cpu/vector/loops.h"
#include "kernels/cpu/vector/table.h"

static tvmb_status plan_map(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    (void)scratch_size;
    map_plan(plan, call, SIMD_NAME(vector_loop));
    return NULL;
}

const tvmb_implementation SIMD_NAME(map) = {
    VECTOR_IMPLEMENTATION("map", "map", 0),
    .plan_size = sizeof(mapping),
    .plan = plan_map,
    .run = map_run,
};

/* Folds `count` rows that lie side by side in memory, in as many as `vectors` vectors. */
SIMD_INLINE void fold_across(reduce_kind kind, scalar *totals, const float *values, int64_t stride,
                             int64_t columns, int vectors, int64_t count)
{
    vfloat partial[CHAINS];
    UNROLLED
    for (int i = 0; i < vectors; i++)
        partial[i] = vf_fold_identity(kind);
    for (int64_t column = 0; column < columns; column++) {
        UNROLLED
        for (int i = 0; i < vectors; i++) {
            const float *from = values + column * stride + i * SIMD_WIDTH;
            partial[i] = vf_fold(kind, partial[i], vf_load_up_to(from, count - i * SIMD_WIDTH));
        }
    }

    float lanes[CHAINS * SIMD_WIDTH];
    UNROLLED
    for (int i = 0; i < vectors; i++)
        vf_store(lanes + i * SIMD_WIDTH, partial[i]);
    for (int64_t i = 0; i < count; i++)
        totals[i] = fold_pair(kind, TVMB_F32, totals[i], (scalar){.f = lanes[i]});
}

SIMD_INLINE void fold_tile(reduce_kind kind, scalar *totals, const tile *values, int64_t rows,
                           int64_t columns)
{
    const float *data = values->data;
    int64_t stride = values->column_stride;
    if (stride == 1 && columns >= SIMD_WIDTH) {
        for (int64_t row = 0; row < rows; row++) {
            double total = fold_series(kind, array_terms, data + row * values->row_stride, columns);
            totals[row] = fold_pair(kind, TVMB_F32, totals[row], (scalar){.f = total});
        }
    } else if (values->row_stride == 1 && columns <= FOLD_DEPTH) {
        int64_t row = 0;
        for (; row + CHAINS * SIMD_WIDTH <= rows; row += CHAINS * SIMD_WIDTH)
            fold_across(kind, totals + row, data + row, stride, columns, CHAINS,
                        CHAINS * SIMD_WIDTH);
        for (; row < rows; row += SIMD_WIDTH)
            fold_across(kind, totals + row, data + row, stride, columns, 1,
                        int_min(rows - row, SIMD_WIDTH));
    } else {
        portable_fold(kind, TVMB_F32)(totals, values, rows, columns);
    }
}

static void fold_sum(scalar *totals, const tile *values, int64_t rows, int64_t columns)
{
    fold_tile(REDUCE_SUM, totals, values, rows, columns);
}

static void fold_max(scalar *totals, const tile *values, int64_t rows, int64_t columns)
{
    fold_tile(REDUCE_MAX, totals, values, rows, columns);
}

static void fold_min(scalar *totals, const tile *values, int64_t rows, int64_t columns)
{
    fold_tile(REDUCE_MIN, totals, values, rows, columns);
}

static fold_loop *vector_fold(reduce_kind kind, tvmb_dtype dtype)
{
    if (dtype != TVMB_F32 || kind == REDUCE_PRODUCT)
        return portable_fold(kind, dtype);
    return kind == REDUCE_MAX ? fold_max : kind == REDUCE_MIN ? fold_min : fold_sum;
}

static tvmb_status plan_reduce(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    *scratch_size = reduce_plan(plan, call, SIMD_NAME(vector_loop), vector_fold);
    return NULL;
}

const tvmb_implementation SIMD_NAME(reduce) = {
    VECTOR_IMPLEMENTATION("reduce", "reduce", 0),
    .plan_size = sizeof(reduction),
    .plan = plan_reduce,
    .run = reduce_run,
};
