/* The plain loops of elementwise programs: one for each function and dtype, made from the tables
 * of meanings.h. */
#include "kernels/cpu/evaluate.h"
#include "kernels/ops/meanings.h"

/* Defines a loop that stores `expression`, a scalar made from the operands `x` and `y`. */
#define DEFINE_LOOP(name, result_dtype, operand_dtype, expression)                             \
    static void name(const tile *result, const tile *const operands[3], int64_t rows,          \
                     int64_t columns)                                                          \
    {                                                                                          \
        const tvmb_dtype dtype = (operand_dtype);                                              \
        const tile to = *result;                                                               \
        const tile left = *operands[0];                                                        \
        const tile right = *operands[1];                                                       \
        for (int64_t row = 0; row < rows; row++) {                                             \
            for (int64_t column = 0; column < columns; column++) {                             \
                scalar x = element_load(dtype, left.data, position(left, row, column));        \
                scalar y = element_load(dtype, right.data, position(right, row, column));      \
                (void)y;                                                                       \
                element_store(result_dtype, to.data, row *to.row_stride + column, expression); \
            }                                                                                  \
        }                                                                                      \
    }

ALWAYS_INLINE int64_t position(tile operand, int64_t row, int64_t column)
{
    return row * operand.row_stride + column * operand.column_stride;
}

#define FLOAT_MEANING(ID, takes, expression)            \
    static inline double float_##ID(double a, double b) \
    {                                                   \
        (void)b;                                        \
        return expression;                              \
    }                                                   \
    takes##_DTYPES(FLOAT_LOOP, ID)
#define FLOAT_LOOP(DTYPE, ID) \
    DEFINE_LOOP(loop_##ID##_##DTYPE, dtype, TVMB_##DTYPE, (scalar){.f = float_##ID(x.f, y.f)})
FLOAT_MEANINGS(FLOAT_MEANING)

#define INTEGER_MEANING(ID, takes, expression)                                 \
    static inline int64_t integer_##ID(tvmb_dtype dtype, int64_t a, int64_t b) \
    {                                                                          \
        (void)dtype;                                                           \
        (void)b;                                                               \
        return expression;                                                     \
    }                                                                          \
    takes##_DTYPES(INTEGER_LOOP, ID)
#define INTEGER_LOOP(DTYPE, ID)                           \
    DEFINE_LOOP(loop_##ID##_##DTYPE, dtype, TVMB_##DTYPE, \
                (scalar){.i = integer_##ID(dtype, x.i, y.i)})
INTEGER_MEANINGS(INTEGER_MEANING)

#define COMPARISON(ID, relation) ALL_DTYPES(COMPARISON_LOOP, ID, relation)
#define COMPARISON_LOOP(DTYPE, ID, relation)                  \
    DEFINE_LOOP(loop_##ID##_##DTYPE, TVMB_BOOL, TVMB_##DTYPE, \
                (scalar){.i = SCALARS_COMPARE(dtype, x, relation, y)})
COMPARISONS(COMPARISON)

/* A macro cannot expand within itself, so the pairs of dtypes need this second list. */
/* clang-format off */
#define CASTS(X) \
    ALL_DTYPES(X, BOOL) ALL_DTYPES(X, I8) ALL_DTYPES(X, I16) ALL_DTYPES(X, I32) ALL_DTYPES(X, I64) \
    ALL_DTYPES(X, U8) ALL_DTYPES(X, U16) ALL_DTYPES(X, U32) ALL_DTYPES(X, U64) \
    ALL_DTYPES(X, F16) ALL_DTYPES(X, BF16) ALL_DTYPES(X, F32) ALL_DTYPES(X, F64)
/* clang-format on */
#define CAST_LOOP(FROM, TO) \
    DEFINE_LOOP(cast_##FROM##_##TO, TVMB_##TO, TVMB_##FROM, element_convert(x, dtype, TVMB_##TO))
CASTS(CAST_LOOP)

/* Selecting and copying move bits, so they go by the element's size. */
ALWAYS_INLINE void select_bits(tvmb_dtype dtype, tile to, const tile *const operands[3],
                               int64_t rows, int64_t columns)
{
    const tile condition = *operands[0];
    const tile if_true = *operands[1];
    const tile if_false = *operands[2];
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++) {
            scalar holds =
                element_load(TVMB_BOOL, condition.data, position(condition, row, column));
            scalar x = element_load(dtype, if_true.data, position(if_true, row, column));
            scalar y = element_load(dtype, if_false.data, position(if_false, row, column));
            scalar chosen = {.i = y.i ^ ((x.i ^ y.i) & -holds.i)}; /* no branch to mispredict */
            element_store(dtype, to.data, row * to.row_stride + column, chosen);
        }
    }
}

#define SIZES(X) X(1, U8) X(2, U16) X(4, U32) X(8, U64)
#define SIZE_LOOPS(size, DTYPE)                                                                \
    static void select_##size(const tile *result, const tile *const operands[3], int64_t rows, \
                              int64_t columns)                                                 \
    {                                                                                          \
        select_bits(TVMB_##DTYPE, *result, operands, rows, columns);                           \
    }                                                                                          \
    static void copy_##size(const tile *result, const tile *const operands[3], int64_t rows,   \
                            int64_t columns)                                                   \
    {                                                                                          \
        tile_copy(result, operands[0], rows, columns, size);                                   \
    }
SIZES(SIZE_LOOPS)

#define LOOP_ENTRY(DTYPE, ID) [FN_##ID][TVMB_##DTYPE] = loop_##ID##_##DTYPE,
#define MEANING_ENTRIES(ID, takes, expression) takes##_DTYPES(LOOP_ENTRY, ID)
#define COMPARISON_ENTRIES(ID, relation) ALL_DTYPES(LOOP_ENTRY, ID)
#define CAST_ENTRY(FROM, TO) [TVMB_##FROM][TVMB_##TO] = cast_##FROM##_##TO,
#define SELECT_ENTRY(size, DTYPE) [size] = select_##size,
#define COPY_ENTRY(size, DTYPE) [size] = copy_##size,

/* clang-format off */
static step_loop *const loops[FN_COUNT][DTYPE_LIMIT] = {
    FLOAT_MEANINGS(MEANING_ENTRIES)
    INTEGER_MEANINGS(MEANING_ENTRIES)
    COMPARISONS(COMPARISON_ENTRIES)
};
/* clang-format on */
static step_loop *const casts[DTYPE_LIMIT][DTYPE_LIMIT] = {CASTS(CAST_ENTRY)};
static step_loop *const selects[] = {SIZES(SELECT_ENTRY)};
static step_loop *const copies[] = {SIZES(COPY_ENTRY)};

step_loop *portable_loop(function_id function, tvmb_dtype dtype, tvmb_dtype operand_dtype)
{
    switch (function) {
    case FN_CAST:
        return casts[operand_dtype][dtype];
    case FN_BITCAST:
        return copies[element_size(dtype)];
    case FN_SELECT:
        return selects[element_size(dtype)];
    default:
        return loops[function][operand_dtype];
    }
}
