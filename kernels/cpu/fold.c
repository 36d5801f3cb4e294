/* The plain fold of every kind and dtype. */
#include "kernels/cpu/fold.h"

#include "kernels/cpu/wide.h"

ALWAYS_INLINE void fold_rows(reduce_kind kind, tvmb_dtype dtype, scalar *totals, tile values,
                             int64_t rows, int64_t columns)
{
    for (int64_t row = 0; row < rows; row++) {
        scalar total = totals[row];
        for (int64_t column = 0; column < columns; column++) {
            int64_t at = row * values.row_stride + column * values.column_stride;
            total = fold_pair(kind, dtype, total, element_load(dtype, values.data, at));
        }
        totals[row] = total;
    }
}

#define FOLDS(X) ALL_DTYPES(X, SUM) ALL_DTYPES(X, PRODUCT) ALL_DTYPES(X, MAX) ALL_DTYPES(X, MIN)

#define DEFINE_FOLD(DTYPE, KIND)                                                        \
    static void fold_##KIND##_##DTYPE(scalar *totals, const tile *values, int64_t rows, \
                                      int64_t columns)                                  \
    {                                                                                   \
        fold_rows(REDUCE_##KIND, TVMB_##DTYPE, totals, *values, rows, columns);         \
    }
FOLDS(DEFINE_FOLD)

fold_loop *portable_fold(reduce_kind kind, tvmb_dtype dtype)
{
#define FOLD_ENTRY(DTYPE, KIND) [REDUCE_##KIND][TVMB_##DTYPE] = fold_##KIND##_##DTYPE,
    static fold_loop *const folds[][DTYPE_LIMIT] = {FOLDS(FOLD_ENTRY)};
    return folds[kind == REDUCE_MEAN ? REDUCE_SUM : kind][dtype];
}

scalar fold_identity(reduce_kind kind, tvmb_dtype dtype)
{
    if (kind == REDUCE_MAX)
        return element_lowest(dtype);
    if (kind == REDUCE_MIN)
        return element_highest(dtype);
    bool is_one = kind == REDUCE_PRODUCT;
    return dtype_is_float(dtype) ? (scalar){.f = is_one} : (scalar){.i = is_one};
}

void fold_finish(reduce_kind kind, const tvmb_view *output, int64_t offset, scalar *totals,
                 int64_t total_count, double count)
{
    for (int64_t i = 0; i < total_count && kind == REDUCE_MEAN; i++) {
        if (dtype_is_float(output->dtype))
            totals[i].f /= count;
        else
            totals[i].i =
                integer_divide(output->dtype, totals[i].i, element_saturate(count, TVMB_I64).i);
    }
    wide_store(output, offset, 1, totals, total_count);
}
