/* The inner kernel, specialised for each number of rows and vectors. */
#include "kernels/cpu/vector/tile.h"

#include "kernels/base/integer.h"
#include "kernels/cpu/vector/matrix.h"

enum {
    PANEL_VECTORS = PANEL_WIDTH / SIMD_WIDTH,
};

/* One row of weights times one float of each source. The shorter of the two stays in registers. */
SIMD_INLINE void add_step(vfloat *sums, int rows, int vectors, const float *const *sources,
                          int64_t k, const float *weights, int64_t panel_stride)
{
    UNROLLED
    for (int i = 0; i < rows * vectors; i++) {
        int row = rows >= vectors ? i / vectors : i % rows;
        int vector = rows >= vectors ? i % vectors : i / rows;
        vfloat weight = vf_load(weights + vector / PANEL_VECTORS * panel_stride +
                                vector % PANEL_VECTORS * SIMD_WIDTH);
        vfloat *sum = &sums[row * vectors + vector];
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): `row` is below `rows`. */
        *sum = vf_fma(vf_splat(sources[row][k]), weight, *sum);
    }
}

SIMD_INLINE void add_taps(const product_tile *work, vfloat *sums, int rows, int vectors, int64_t at)
{
    int64_t row_stride = work->row_stride;
    int64_t panel_stride = work->panel_stride;
    int64_t panel = at / PANEL_WIDTH;
    const float *strip = work->weights + panel * panel_stride + at % PANEL_WIDTH;
    uintptr_t ahead = work->ahead + panel * work->ahead_stride;
    for (int64_t tap = 0; tap < work->taps; tap++) {
        /* Counting up to zero from the end saves a register and a comparison. */
        const float *ends[TILE_ROWS];
        UNROLLED
        for (int row = 0; row < rows; row++)
            ends[row] = work->sources[tap * work->source_stride + row] + work->start + work->depth;
        const float *weights =
            strip + (work->tap_rows ? work->tap_rows[tap] : tap * work->depth) * row_stride;
        int64_t k = -work->depth;
        if (k % 2) {
            add_step(sums, rows, vectors, ends, k++, weights, panel_stride);
            weights += row_stride;
        }
        int prefetched = rows > 1 ? vectors : 0;
        for (; k; k += 2) {
            UNROLLED
            for (int vector = 0; vector < prefetched; vector += PANEL_VECTORS)
                prefetch(ahead + vector / PANEL_VECTORS * work->ahead_stride);
            ahead += work->pace;
            add_step(sums, rows, vectors, ends, k, weights, panel_stride);
            weights += row_stride;
            add_step(sums, rows, vectors, ends, k + 1, weights, panel_stride);
            weights += row_stride;
        }
    }
}

SIMD_INLINE void store_sums(const product_tile *work, vfloat *sums, int rows, int vectors,
                            int lanes, const int64_t *offsets, int64_t column)
{
    if (work->accumulate) {
        UNROLLED
        for (int i = 0; i < rows * vectors; i++) {
            const float *row = work->out + column + offsets[i / vectors];
            sums[i] += vf_load_up_to(row + i % vectors * SIMD_WIDTH, lanes);
        }
    }
    finish_sums(work->ending, sums, rows, vectors, lanes, work->out, offsets, column);
}

static void store_ragged(const product_tile *work, const vfloat *sums, int vectors, int64_t at)
{
    for (int row = 0; row < work->rows; row++) {
        for (int vector = 0; vector < vectors; vector++) {
            int64_t first = at + vector * SIMD_WIDTH;
            int lanes = (int)int_min(work->columns - first, SIMD_WIDTH);
            vfloat sum = sums[row * vectors + vector];
            store_sums(work, &sum, 1, 1, lanes, &work->offsets[row], work->column + first);
        }
    }
}

/* Results are a row apart, which hardware prefetchers do not follow. */
SIMD_INLINE void prefetch_rows(const product_tile *work, int rows, int vectors, const float *base,
                               int64_t column)
{
    uintptr_t first = (uintptr_t)base + (column + work->results_ahead) * sizeof(float);
    UNROLLED
    for (int row = 0; row < rows; row++) {
        UNROLLED
        for (int vector = 0; vector < vectors; vector += PANEL_VECTORS)
            prefetch(first + (work->offsets[row] + vector * SIMD_WIDTH) * sizeof(float));
    }
}

/* Does strips of this width for as long as the last vector of one is wanted. */
SIMD_INLINE int64_t multiply_strips(const product_tile *work, int rows, int vectors, int64_t at)
{
    for (; at + (vectors - 1) * SIMD_WIDTH < work->columns; at += vectors * SIMD_WIDTH) {
        int64_t column = work->column + at;
        prefetch_rows(work, rows, vectors, work->out, column);
        if (work->ending->residual)
            prefetch_rows(work, rows, vectors, work->ending->residual, column);

        vfloat sums[TILE_SUMS];
        UNROLLED
        for (int i = 0; i < rows * vectors; i++)
            sums[i] = vf_zero();
        add_taps(work, sums, rows, vectors, at);

        if (at + vectors * SIMD_WIDTH <= work->columns) {
            store_sums(work, sums, rows, vectors, SIMD_WIDTH, work->offsets, column);
            continue;
        }
        /* A copy, because sums whose address escapes would not stay in registers. */
        vfloat copy[TILE_SUMS];
        UNROLLED
        for (int i = 0; i < rows * vectors; i++)
            copy[i] = sums[i];
        store_ragged(work, copy, vectors, at);
    }
    return at;
}

SIMD_INLINE void multiply_rows(const product_tile *work, int rows)
{
    int64_t at = 0;
    if (rows > TILE_ROWS)
        return;
    if (tile_vectors(rows) >= 8)
        at = multiply_strips(work, rows, 8, at);
    if (tile_vectors(rows) >= 4)
        at = multiply_strips(work, rows, 4, at);
    at = multiply_strips(work, rows, 2, at);
    multiply_strips(work, rows, 1, at);
}

#define DEFINE_KERNEL(rows)                                      \
    static void multiply_##rows##_rows(const product_tile *work) \
    {                                                            \
        multiply_rows(work, rows);                               \
    }

DEFINE_KERNEL(1)
DEFINE_KERNEL(2)
DEFINE_KERNEL(3)
DEFINE_KERNEL(4)
DEFINE_KERNEL(5)
DEFINE_KERNEL(6)

void SIMD_NAME(tile_multiply)(const product_tile *work)
{
    static void (*const kernels[])(const product_tile *) = {
        multiply_1_rows, multiply_2_rows, multiply_3_rows,
        multiply_4_rows, multiply_5_rows, multiply_6_rows,
    };
    kernels[work->rows - 1](work);
    finish_rows(work->ending, work->out + work->column, work->offsets, work->rows, work->columns);
}
