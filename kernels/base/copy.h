/* Strided copies on the host, planned once and run on any number of blocks. */
#ifndef TVMB_KERNELS_BASE_COPY_H
#define TVMB_KERNELS_BASE_COPY_H

#include "kernels/base/walk.h"

/* A matrix within a tensor. Strides count elements. */
typedef struct tile {
    void *data;
    int64_t row_stride;
    int64_t column_stride;
} tile;

/* The part of a tile from one element on. Elements have `size` bytes. */
static inline tile tile_from(const tile *whole, int64_t row, int64_t column, int64_t size)
{
    int64_t offset = row * whole->row_stride + column * whole->column_stride;
    return (tile){(char *)whole->data + offset * size, whole->row_stride, whole->column_stride};
}

/* Copies elements of `size` bytes. A transposition goes by blocks that stay in L1. */
void tile_copy(const tile *to, const tile *from, int64_t rows, int64_t columns, int64_t size);

/* The operands of a copy's walk. */
enum {
    COPY_TO,
    COPY_FROM,
};

/* A tile of `rows` by `columns` at each position of `outer`. */
typedef struct copy_plan {
    walk outer;
    walk_axis rows;
    walk_axis columns;
    int64_t element_size;
} copy_plan;

void copy_start(copy_plan *plan, tvmb_dtype dtype);
/* Adds an axis, inside those before it. Its size must not be 0. */
void copy_add_axis(copy_plan *plan, int64_t size, int64_t to_stride, int64_t from_stride);
/* Chooses the tile. No axis may be added afterwards. */
void copy_finish(copy_plan *plan);
void copy_run(const copy_plan *plan, void *to, const void *from);

#endif
