/* The loops round the inner kernel.
 *
 * A block's rows stay in L2. Its weights pass through in pieces, each of which meets every row
 * while the next is being prefetched, so that they arrive from memory behind the arithmetic. */
#include "kernels/cpu/vector/product.h"

#include "kernels/base/integer.h"
#include "kernels/cpu/vector/dots.h"

enum {
    WIDEST_STRIP = TILE_MAX_VECTORS * SIMD_WIDTH,
    /* The weights in a piece, if a strip has fewer. A few rows are done with them sooner than they
     * arrive, so the piece is small, and stays in L1. Many rows do better with a piece in L2 and
     * their results written in long runs. */
    SMALL_PIECE_FLOATS = 4096,
    LARGE_PIECE_FLOATS = 32768,
    MANY_ROWS = 64,
    SHORT_SUM = 256, /* beyond this, writing the results is a small part of the work */
    /* Shorter sums round less. They cost a matrix product 1% of its speed, but a window none. */
    WINDOW_PIECE_DEPTH = PIECE_DEPTH / 2,
};

static void pack_piece(const product_block *block, tile_run *work, const int64_t *tap_rows)
{
    work->weights = block->packing;
    work->tap_rows = NULL;
    work->row_stride = PANEL_WIDTH;
    work->panel_stride = work->taps * tile_depth(work) * PANEL_WIDTH;
    for (int64_t at = 0; at < work->columns; at += SIMD_WIDTH) {
        float *to = block->packing + at / PANEL_WIDTH * work->panel_stride + at % PANEL_WIDTH;
        for (int64_t tap = 0; tap < work->taps; tap++) {
            SIMD_NAME(matrix_pack_lanes)
            (to + tap * tile_depth(work) * PANEL_WIDTH, &block->weights,
             tap_rows[tap] + work->start, tile_depth(work), work->column + at,
             (int)int_min(work->columns - at, SIMD_WIDTH));
        }
    }
}

static bool can_read_in_place(const product_block *block, const tile_run *work)
{
    const matrix *weights = &block->weights;
    if (weights->narrow)
        return false;
    if (weights->padded)
        return work->column % PANEL_WIDTH == 0;
    /* Rows far apart crowd into a few sets of the cache, which matters if they are read often. */
    bool stays_cached =
        block->rows <= 2 * TILE_ROWS || work->taps * tile_depth(work) <= 2 * PANEL_WIDTH;
    return weights->column_stride == 1 && work->columns % SIMD_WIDTH == 0 && stays_cached;
}

int64_t SIMD_NAME(product_packing_size)(int64_t length)
{
    return int_max(SMALL_PIECE_FLOATS, int_min(length, PIECE_DEPTH) * WIDEST_STRIP);
}

/* Tiles differ by one row at most, since very short ones would leave the multipliers idle. */
static void multiply_piece(const product_block *block, tile_run *work, int tiles)
{
    bool has_rounds = work->row_stride == PANEL_WIDTH;
    work->rounds_end = work->start + (has_rounds ? tile_depth(work) / TILE_ROUND * TILE_ROUND : 0);
    work->rows = (block->rows + tiles - 1) / tiles;
    work->tiles = block->rows - tiles * (work->rows - 1);
    SIMD_NAME(tiles_multiply)(work);
    if (work->tiles == tiles)
        return;

    int done = work->tiles * work->rows;
    work->sources += done;
    work->offsets += done;
    work->ahead += work->tiles * work->ahead_share;
    work->tiles = tiles - work->tiles;
    work->rows--;
    SIMD_NAME(tiles_multiply)(work);
    work->sources -= done;
    work->offsets -= done;
}

/* The tiles share out the prefetching of the piece that starts at `next`, in panels. */
static void prefetch_weights(tile_run *work, uintptr_t next, int tiles)
{
    work->ahead = next;
    work->ahead_stride = work->panel_stride * (int64_t)sizeof(float);
    work->pace = (TILE_ROUND * PANEL_WIDTH * (int)sizeof(float) + tiles - 1) / tiles;
    work->ahead_share = work->taps * (tile_depth(work) / TILE_ROUND) * work->pace;
}

/* The same for the narrow piece that starts at an element. */
static void prefetch_narrow(tile_run *work, const narrow_matrix *weights, int64_t row,
                            int64_t column, int tiles)
{
    int64_t round_size = weights->group_size * TILE_ROUND >> weights->group_shift;
    work->ahead = (uintptr_t)weights->panels + column / PANEL_WIDTH * weights->panel_size +
                  (row >> weights->group_shift) * weights->group_size;
    work->ahead_stride = weights->panel_size;
    work->pace = int_ceil_divide(round_size, tiles);
    work->ahead_share = work->taps * (tile_depth(work) / TILE_ROUND) * work->pace;
}

/* Each tile prefetches the rows and results of the next but one, taking rows to lie end to end. */
static void prefetch_rows(tile_run *work)
{
    int panels = ((int)work->columns + PANEL_WIDTH - 1) / PANEL_WIDTH;
    work->ahead_share = TILE_ROWS * tile_depth(work) * (int64_t)sizeof(float);
    work->ahead = (uintptr_t)work->sources[0] + 2 * work->ahead_share;
    work->pace = (TILE_ROUND * TILE_ROWS * (int)sizeof(float) + panels - 1) / panels;
    work->ahead_stride = tile_depth(work) / TILE_ROUND * work->pace;
    work->results_ahead = 2 * TILE_ROWS * (work->offsets[1] - work->offsets[0]);
}

static int64_t piece_width(const product_block *block, int length, int tiles)
{
    int strip = tile_vectors((block->rows + tiles - 1) / tiles) * SIMD_WIDTH;
    bool large = (block->rows >= MANY_ROWS || block->streams_rows || block->weights_cached) &&
                 length <= SHORT_SUM && block->weights.padded && block->column % PANEL_WIDTH == 0;
    int strips = (large ? LARGE_PIECE_FLOATS : SMALL_PIECE_FLOATS) / (strip * length);
    return int_max(strips, 1) * strip;
}

/* One range of the sum, across all columns. `next_row` is where the following range starts. */
static void multiply_across(const product_block *block, tile_run *work, const int64_t *tap_rows,
                            int64_t next_row)
{
    const matrix *weights = &block->weights;
    int tiles = (block->rows + TILE_ROWS - 1) / TILE_ROWS;
    int64_t width = piece_width(block, (int)(work->taps * tile_depth(work)), tiles);
    int64_t end = block->column + block->columns;
    for (work->column = block->column; work->column < end; work->column += width) {
        work->columns = int_min(width, end - work->column);
        if (can_read_in_place(block, work)) {
            work->weights = matrix_at(weights, work->start, work->column);
            work->tap_rows = tap_rows;
            work->row_stride = weights->row_stride;
            work->panel_stride = weights->panel_stride;
        } else {
            pack_piece(block, work, tap_rows);
        }

        bool turns = work->column + width >= end;
        int64_t row = turns ? next_row : tap_rows[0] + work->start;
        int64_t column = turns ? block->column : work->column + width;
        if (block->streams_rows && tiles > 1 && width >= block->columns) {
            prefetch_rows(work);
        } else if (weights->narrow) {
            bool is_last = turns && next_row <= tap_rows[0] + work->start;
            prefetch_narrow(work, weights->narrow, row, is_last ? end : column, tiles);
        } else if (weights->padded && work->tap_rows && !block->weights_cached) {
            int64_t next = column / PANEL_WIDTH * weights->panel_stride + row * PANEL_WIDTH;
            prefetch_weights(work, (uintptr_t)weights->data + next * sizeof(float), tiles);
        } else {
            work->ahead = (uintptr_t)work->weights;
            work->ahead_share = work->ahead_stride = work->pace = 0;
        }
        multiply_piece(block, work, tiles);
    }
}

/* The size of each of the fewest equal parts that are no larger than `most`. */
static int64_t even_part(int64_t total, int64_t most)
{
    return total <= most ? total : int_ceil_divide(total, int_ceil_divide(total, most));
}

void SIMD_NAME(product_multiply)(const product_block *block)
{
    static const finish unfinished;
    static const int64_t from_the_top;
    const int64_t *tap_rows = block->tap_rows ? block->tap_rows : &from_the_top;
    const finish *ending = block->ending ? block->ending : &unfinished;
    tile_run work = {.source_stride = block->rows,
                     .out = block->out,
                     .offsets = block->offsets,
                     .prefetches_results = !block->results_cached};
    if (block->by_dots) {
        SIMD_NAME(dots_multiply)(block, ending);
        return;
    }
    if (!block->taps) {
        work.sources = block->sources;
        work.weights = block->out; /* never read */
        work.column = block->column;
        work.columns = block->columns;
        work.ending = *ending;
        multiply_piece(block, &work, (block->rows + TILE_ROWS - 1) / TILE_ROWS);
        return;
    }

    int64_t most = block->taps == 1 ? PIECE_DEPTH : WINDOW_PIECE_DEPTH;
    int64_t depth = int_min(block->depth, int_round_up(even_part(block->depth, most), TILE_ROUND));
    int64_t taps = block->taps == 1 ? 1 : even_part(block->taps, most / depth);
    for (int64_t tap = 0; tap < block->taps; tap += taps) {
        work.taps = int_min(taps, block->taps - tap);
        work.sources = block->sources + tap * block->rows;
        for (work.start = 0; work.start < block->depth; work.start += depth) {
            if (work.accumulate && must_stop(block->stop))
                return;
            work.end = int_min(work.start + depth, block->depth);
            bool ends_tap = work.start + depth >= block->depth;
            bool last = ends_tap && tap + taps >= block->taps;
            work.ending = last ? *ending : unfinished;

            /* After the last piece comes, most often, the start of the block to the right. */
            int64_t next_row = tap_rows[tap] + work.start + depth;
            if (last && !block->continues_down)
                next_row = tap_rows[0] + block->columns / PANEL_WIDTH *
                                             (block->weights.panel_stride / PANEL_WIDTH);
            else if (ends_tap && !last)
                next_row = tap_rows[tap + taps];
            multiply_across(block, &work, tap_rows + tap, next_row);
            work.accumulate = true;
        }
    }
}
