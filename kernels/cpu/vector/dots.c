/* Takes the results a few at a time, whichever rows and columns they belong to. */
#include "kernels/cpu/vector/dots.h"

#include "kernels/base/integer.h"

enum {
    TOGETHER = 4 /* independent sums, enough to keep up with the loads */
};

typedef struct dot {
    const float *left;
    const float *right;
    float *result;
} dot;

SIMD_INLINE void add_terms(vfloat *sums, const dot *dots, int64_t k, int lanes)
{
    UNROLLED
    for (int i = 0; i < TOGETHER; i++)
        sums[i] = vf_fma(vf_load_up_to(dots[i].left + k, lanes),
                         vf_load_up_to(dots[i].right + k, lanes), sums[i]);
}

static void compute(const dot *dots, int64_t depth)
{
    vfloat sums[TOGETHER] = {0};
    int64_t k = 0;
    for (; k + SIMD_WIDTH <= depth; k += SIMD_WIDTH)
        add_terms(sums, dots, k, SIMD_WIDTH);
    if (k < depth)
        add_terms(sums, dots, k, (int)(depth - k));
    UNROLLED
    for (int i = 0; i < TOGETHER; i++)
        *dots[i].result = vf_reduce_sum(sums[i]);
}

void SIMD_NAME(dots_multiply)(const product_block *block, const finish *ending)
{
    int64_t end = block->column + block->columns;
    dot dots[TOGETHER];
    int waiting = 0;
    for (int64_t column = block->column; column < end; column++) {
        const float *right = block->weights.data + column * block->weights.column_stride;
        for (int row = 0; row < block->rows; row++) {
            dots[waiting++] =
                (dot){block->sources[row], right, block->out + block->offsets[row] + column};
            if (waiting == TOGETHER) {
                compute(dots, block->depth);
                waiting = 0;
            }
        }
    }
    if (waiting) {
        while (waiting < TOGETHER)
            dots[waiting++] = dots[0];
        compute(dots, block->depth);
    }

    for (int row = 0; row < block->rows; row++) {
        for (int64_t column = block->column; column < end; column += SIMD_WIDTH) {
            int lanes = (int)int_min(end - column, SIMD_WIDTH);
            vfloat sum = vf_load_up_to(block->out + block->offsets[row] + column, lanes);
            finish_sums(ending, &sum, 1, 1, lanes, block->out, &block->offsets[row], column);
        }
    }
    finish_rows(ending, block->out + block->column, block->offsets, block->rows, block->columns);
}
