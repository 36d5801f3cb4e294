/* Winograd's way to a 3x3 convolution. A square of `size` by `size` inputs gives one of size - 2 by
 * size - 2 outputs as A' ((G w G') * (B' x B)) A, with size^2 multiplications for each pair of
 * channels: 2.25 times fewer than the direct way at size 4, and 4 times fewer at size 6.
 *
 * The matrices evaluate and interpolate polynomials at the points 0, 1, -1 and infinity, or at 0,
 * 5/8, -5/8, 3/2, -3/2 and infinity. Files hold weights made with them, so they never change. */
#ifndef TVMB_KERNELS_OPS_WINOGRAD_H
#define TVMB_KERNELS_OPS_WINOGRAD_H

#include <tvmb/kernel.h>

enum {
    WINOGRAD_SMALL = 4,
    WINOGRAD_LARGE = 6,
};

/* These lose fewer digits than the customary 1 and 2. */
#define WINOGRAD_NEAR_POINT 0.625F
#define WINOGRAD_FAR_POINT 1.5F

typedef struct winograd_matrices {
    double input[WINOGRAD_LARGE][WINOGRAD_LARGE];      /* B' */
    double weight[WINOGRAD_LARGE][3];                  /* G */
    double output[WINOGRAD_LARGE - 2][WINOGRAD_LARGE]; /* A' */
} winograd_matrices;

winograd_matrices winograd_matrices_of(int size);

/* The size that is fastest for a convolution, or 0 for the direct way. `pixels` counts those of
 * the whole output, and is 0 if it is not known. */
int winograd_best_size(int64_t channels, int64_t outputs, int64_t pixels);

/* From row-major weights [3, 3, C, O] to [size, size, C, O]; `count` is C times O. False if a
 * result is not finite, which would spoil outputs that the direct way leaves alone. */
bool winograd_transform_weights(int size, const float *weights, int64_t count, float *transformed);

#endif
