/* Sums a few pixels by a few vectors of channels in registers, so that each weight is loaded once
 * for all those pixels. */
#include "kernels/cpu/vector/depthwise.h"

#include "kernels/base/integer.h"

enum {
    PIXELS = 4,
    VECTORS = 2, /* eight sums hide the latency of two multipliers */
};

SIMD_INLINE void sum_taps(const product_block *block, int row, int rows, int64_t column,
                          int vectors, int lanes)
{
    const float *const *sources = block->sources + row;
    const float *weights = matrix_at(&block->weights, 0, column);
    int64_t vector_stride = SIMD_WIDTH == PANEL_WIDTH ? block->weights.panel_stride : SIMD_WIDTH;
    vfloat sums[PIXELS * VECTORS];
    UNROLLED
    for (int i = 0; i < rows * vectors; i++)
        sums[i] = vf_zero();
    for (int64_t tap = 0; tap < block->taps; tap++, sources += block->rows) {
        const float *factors = weights + block->tap_rows[tap] * block->weights.row_stride;
        UNROLLED
        for (int i = 0; i < rows * vectors; i++) {
            int vector = i % vectors;
            vfloat x = vf_load_up_to(sources[i / vectors] + column + vector * SIMD_WIDTH, lanes);
            sums[i] = vf_fma(x, vf_load_up_to(factors + vector * vector_stride, lanes), sums[i]);
        }
    }
    finish_sums(block->ending, sums, rows, vectors, lanes, block->out, block->offsets + row,
                column);
}

SIMD_INLINE void sum_pixels(const product_block *block, int row, int rows)
{
    int64_t end = block->column + block->columns;
    int64_t column = block->column;
    for (; column + VECTORS * SIMD_WIDTH <= end; column += VECTORS * SIMD_WIDTH)
        sum_taps(block, row, rows, column, VECTORS, SIMD_WIDTH);
    for (; column < end; column += SIMD_WIDTH)
        sum_taps(block, row, rows, column, 1, (int)int_min(end - column, SIMD_WIDTH));
    finish_rows(block->ending, block->out + block->column, block->offsets + row, rows,
                block->columns);
}

void SIMD_NAME(depthwise_multiply)(const product_block *block)
{
    int row = 0;
    for (; row + PIXELS <= block->rows; row += PIXELS)
        sum_pixels(block, row, PIXELS);
    for (; row < block->rows; row++)
        sum_pixels(block, row, 1);
}
