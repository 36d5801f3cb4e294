/* One thread's block of a matrix product, cut into pieces that fit the caches and handed to the
 * inner kernel. Matmul, convolution and attention each describe their blocks in these terms.
 *
 * The order in which a result's terms are added depends only on `taps` and `depth`, so it is the
 * same however rows and columns are shared among threads. */
#ifndef TVMB_KERNELS_CPU_VECTOR_PRODUCT_H
#define TVMB_KERNELS_CPU_VECTOR_PRODUCT_H

#include "kernels/base/stop.h"
#include "kernels/cpu/vector/matrix.h"
#include "kernels/cpu/vector/tile.h"

enum {
    PRODUCT_MAX_ROWS = 192, /* enough that fetching or packing the weights costs a few percent */
    /* The most terms that are summed in registers at one go. It is fixed, not taken from the
     * caches, because it decides how results round. */
    PIECE_DEPTH = 768,
};

typedef struct product_block {
    int rows; /* at least 1 */
    int64_t taps;
    int64_t depth;
    const float *const *sources; /* tap t of row r is `depth` floats at sources[t * rows + r] */
    const int64_t *tap_rows;     /* the row of `weights` where each tap starts; NULL for one tap */
    matrix weights;
    int64_t column; /* the first, of the weights and of the result alike */
    int64_t columns;
    float *out;
    const int64_t *offsets; /* of each row, in `out` and in the residual */
    const finish *ending;   /* may be NULL */
    float *packing;         /* room for product_packing_size floats */
    stop_signal *stop;      /* asked between the pieces of a sum; may be NULL */
    bool weights_cached;    /* these two spare the prefetching */
    bool results_cached;
    bool by_dots;        /* what product_suits_dots said of the whole product */
    bool continues_down; /* the next block has the rows of weights below, not the columns beside */
    bool streams_rows; /* earlier blocks had the same weights, so it is the rows that need fetching
                        */
} product_block;

/* Whether a product of one tap is so narrow that dot products beat tiles, which would need its
 * weights transposed or leave most lanes empty. */
static inline bool product_suits_dots(const matrix *weights, int64_t rows, int64_t columns,
                                      int64_t depth)
{
    return weights->row_stride == 1 && depth >= 2 * SIMD_WIDTH &&
           (rows <= 3 || columns <= SIMD_WIDTH / 4);
}

void SIMD_NAME(product_multiply)(const product_block *block);

/* For rows of `length` = taps * depth. It never falls as that grows. Panels need no room if every
 * block starts on one. */
int64_t SIMD_NAME(product_packing_size)(int64_t length);

#endif
