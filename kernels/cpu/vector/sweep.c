/* Runs sweeps, a vector of each of several rows at a time. */
#include "kernels/cpu/vector/sweep.h"

#include "kernels/base/integer.h"
#include "kernels/cpu/simd_math.h"

enum {
    FEW_ROWS = 3
};

/* Where the vectors are: `rows` of them from this row down, of which `lanes` lanes are wanted. */
typedef struct place {
    int64_t row;
    int64_t column;
    int rows;
    int lanes;
} place;

SIMD_INLINE vfloat combine(move_kind kind, vfloat value, vfloat operand)
{
    switch (kind) {
    case MOVE_LOAD_AS_FLOAT:
        return vf_from_int((vint)operand);
    case MOVE_ADD_INTEGERS:
        return (vfloat)((vbits)value + (vbits)operand);
    case MOVE_ADD:
        return value + operand;
    case MOVE_SUBTRACT:
        return value - operand;
    case MOVE_MULTIPLY:
        return value * operand;
    case MOVE_DIVIDE:
        return value / operand;
    default:
        return operand;
    }
}

SIMD_INLINE void combine_all(move_kind kind, const move *next, const tile *operands, place at,
                             vfloat *values, const vfloat *held)
{
    if (next->source == SOURCE_HELD) {
        UNROLLED
        for (int i = 0; i < at.rows; i++)
            values[i] = combine(kind, values[i], held[i]);
        return;
    }
    tile from = {(void *)&next->constant};
    if (next->source != SOURCE_CONSTANT)
        from = tile_from(&operands[next->source], at.row, at.column, sizeof(float));
    const float *first = from.data;
    if (!from.row_stride) {
        vfloat operand = from.column_stride ? vf_load_up_to(first, at.lanes) : vf_splat(*first);
        UNROLLED
        for (int i = 0; i < at.rows; i++)
            values[i] = combine(kind, values[i], operand);
    } else if (from.column_stride) {
        UNROLLED
        for (int i = 0; i < at.rows; i++, first += from.row_stride) {
            SIMD_OPAQUE(first);
            values[i] = combine(kind, values[i], vf_load_up_to(first, at.lanes));
        }
    } else {
        UNROLLED
        for (int i = 0; i < at.rows; i++, first += from.row_stride) {
            SIMD_OPAQUE(first);
            values[i] = combine(kind, values[i], vf_splat(*first));
        }
    }
}

SIMD_INLINE void take_codes(move_kind kind, bool is_signed, const move *next, tile from, place at,
                            vfloat *values)
{
    const uint8_t *first = from.data;
    UNROLLED
    for (int i = 0; i < at.rows; i++, first += from.row_stride) {
        SIMD_OPAQUE(first);
        vint codes = from.column_stride ? vi_load_bytes_up_to(first, at.lanes) : (vint){0} + *first;
        if (is_signed)
            codes = (vint)((vbits)codes << 24) >> 24;
        if (kind == MOVE_LOAD_CODES)
            values[i] = (vfloat)codes;
        else
            values[i] += (vf_from_int(codes) - next->constant.real) * next->scale;
    }
}

/* The usual cases get code of their own. */
SIMD_INLINE void take_any_codes(move_kind kind, const move *next, const tile *operand, place at,
                                vfloat *values)
{
    tile from = tile_from(operand, at.row, at.column, 1);
    if (!from.column_stride)
        take_codes(kind, next->lowest, next, from, at, values);
    else if (next->lowest)
        take_codes(kind, true, next, from, at, values);
    else
        take_codes(kind, false, next, from, at, values);
}

/* Adding ROUNDER leaves the nearest integer in a float's low bits. NaN must give the code 0, which
 * for u8 the lower limit does by itself. */
SIMD_INLINE void quantize(move_kind kind, const move *next, vfloat *values, int count)
{
    float zero = next->constant.real;
    vfloat low = vf_splat((float)next->lowest - zero);
    if (next->lowest) {
        UNROLLED
        for (int i = 0; i < count; i++)
            values[i] = vf_select(vf_is_nan(values[i]), vf_splat(-zero), values[i]);
    }
    UNROLLED
    for (int i = 0; i < count; i++) {
        vfloat rounded = vf_at_most(vf_at_least(low, values[i]), low + UINT8_MAX) + ROUNDER;
        values[i] = kind == MOVE_SNAP ? rounded - ROUNDER
                                      : (vfloat)((vint)rounded - (vint)vf_splat(ROUNDER - zero));
    }
}

SIMD_INLINE void activate_each(move_kind kind, vfloat *values, int count)
{
    if (kind == MOVE_GELU) {
        vf_gelu_each(values, count);
    } else if (kind == MOVE_GELU_TANH) {
        vf_gelu_tanh_each(values, count);
    } else {
        UNROLLED
        for (int i = 0; i < count; i++)
            values[i] = vf_sigmoid(values[i]);
    }
}

/* Out of line, since these functions would crowd the values out of their registers. */
__attribute__((noinline)) static void activate_in_memory(move_kind kind, vfloat *values, int count)
{
    for (; count >= SIMD_MAX_EACH; count -= SIMD_MAX_EACH, values += SIMD_MAX_EACH)
        activate_each(kind, values, SIMD_MAX_EACH);
    for (int i = 0; i < count; i++)
        activate_each(kind, values + i, 1);
}

SIMD_INLINE void activate(move_kind kind, vfloat *values, int count)
{
    vfloat copy[SWEEP_ROWS];
    UNROLLED
    for (int i = 0; i < count; i++)
        copy[i] = values[i];
    activate_in_memory(kind, copy, count);
    UNROLLED
    for (int i = 0; i < count; i++)
        values[i] = copy[i];
}

SIMD_INLINE vfloat change(move_kind kind, vfloat value, vfloat constant)
{
    switch (kind) {
    case MOVE_LOW_BYTE:
        return (vfloat)((vint)value & UINT8_MAX);
    case MOVE_MINIMUM:
        return vf_at_most(value, constant);
    case MOVE_MAXIMUM:
        return vf_at_least(value, constant);
    case MOVE_ROUND:
        return vf_round_even(value);
    case MOVE_TO_FLOAT:
        return vf_from_int((vint)value);
    case MOVE_TO_U8:
        return (vfloat)vf_saturate(value, 0, UINT8_MAX);
    case MOVE_TO_I8:
        return (vfloat)vf_saturate(value, INT8_MIN, INT8_MAX);
    default:
        return value;
    }
}

SIMD_INLINE void make_move(move_kind kind, const move *next, const tile *operands, place at,
                           vfloat *values, vfloat *held)
{
    if (kind <= MOVE_DIVIDE)
        combine_all(kind, next, operands, at, values, held);
    else if (kind <= MOVE_ADD_CODES)
        take_any_codes(kind, next, &operands[next->source], at, values);
    else if (kind == MOVE_QUANTIZE || kind == MOVE_SNAP)
        quantize(kind, next, values, at.rows);
    else if (kind >= MOVE_SIGMOID)
        activate(kind, values, at.rows);
    UNROLLED
    for (int i = 0; i < at.rows; i++) {
        if (kind == MOVE_HOLD)
            held[i] = values[i];
        values[i] = change(kind, values[i], vf_splat(next->constant.real));
    }
}

SIMD_INLINE void store_values(int64_t size, const tile *output, place at, const vfloat *values)
{
    char *to = tile_from(output, at.row, at.column, size).data;
    int64_t stride = output->row_stride * size;
    UNROLLED
    for (int i = 0; i < at.rows; i++, to += stride) {
        SIMD_OPAQUE(to);
        if (size == 1)
            vi_store_bytes_up_to((uint8_t *)to, (vint)values[i], at.lanes);
        else
            vf_store_up_to((float *)(void *)to, values[i], at.lanes);
    }
}

SIMD_INLINE void sweep_place(const sweep *plan, const tile *operands, place at)
{
    vfloat values[SWEEP_ROWS];
    UNROLLED
    for (int i = 0; i < at.rows; i++)
        values[i] = vf_zero();
    vfloat memory[SWEEP_ROWS];
    vfloat *held = memory;
    SIMD_OPAQUE(held);
    for (const move *next = plan->moves; next < plan->moves + plan->count; next++) {
        switch (next->kind) {
#define X(kind)                                                   \
    case MOVE_##kind:                                             \
        make_move(MOVE_##kind, next, operands, at, values, held); \
        break;
            MOVES(X)
#undef X
        default:
            break;
        }
    }
    if (plan->sizes[plan->input_count] == 1)
        store_values(1, &operands[plan->input_count], at, values);
    else
        store_values(sizeof(float), &operands[plan->input_count], at, values);
}

/* These three take some rows' columns up to `end`. The first takes only whole vectors. */
static void sweep_many_rows(const sweep *plan, const tile *operands, int64_t row, int64_t end)
{
    for (int64_t column = 0; column < end; column += SIMD_WIDTH)
        sweep_place(plan, operands, (place){row, column, SWEEP_ROWS, SIMD_WIDTH});
}

static void sweep_few_rows(const sweep *plan, const tile *operands, int64_t row, int64_t column,
                           int64_t end)
{
    for (; column < end; column += SIMD_WIDTH)
        sweep_place(plan, operands,
                    (place){row, column, FEW_ROWS, (int)int_min(end - column, SIMD_WIDTH)});
}

static void sweep_one_row(const sweep *plan, const tile *operands, int64_t row, int64_t column,
                          int64_t end)
{
    for (; column < end; column += SIMD_WIDTH)
        sweep_place(plan, operands,
                    (place){row, column, 1, (int)int_min(end - column, SIMD_WIDTH)});
}

/* Folds the row into a matrix that is one vector wide. */
static void sweep_along(const sweep *plan, const tile *operands, int64_t row, int64_t columns)
{
    tile folded[WALK_MAX_OPERANDS];
    for (int i = 0; i <= plan->input_count; i++) {
        folded[i] = tile_from(&operands[i], row, 0, plan->sizes[i]);
        folded[i].row_stride = operands[i].column_stride * SIMD_WIDTH;
    }
    int64_t whole = columns / SIMD_WIDTH;
    int64_t done = 0;
    for (; done + SWEEP_ROWS <= whole; done += SWEEP_ROWS)
        sweep_many_rows(plan, folded, done, SIMD_WIDTH);
    for (; done + FEW_ROWS <= whole; done += FEW_ROWS)
        sweep_few_rows(plan, folded, done, 0, SIMD_WIDTH);
    sweep_one_row(plan, operands, row, done * SIMD_WIDTH, columns);
}

void SIMD_NAME(sweep_run)(const sweep *plan, const tile *operands, int64_t rows, int64_t columns)
{
    int64_t whole = columns / SIMD_WIDTH * SIMD_WIDTH;
    int64_t tall = rows / SWEEP_ROWS * SWEEP_ROWS;
    for (int64_t row = 0; row < tall; row += SWEEP_ROWS)
        sweep_many_rows(plan, operands, row, whole);
    int64_t row = whole < columns ? 0 : tall;
    for (; row + FEW_ROWS <= rows; row += FEW_ROWS)
        sweep_few_rows(plan, operands, row, row < tall ? whole : 0, columns);
    for (; row < rows; row++)
        sweep_along(plan, operands, row, columns);
}
