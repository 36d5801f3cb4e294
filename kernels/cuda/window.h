/* Reading the window of a convolution or a pool, and bounding the scratch that a convolution takes.
 */
#ifndef TVMB_KERNELS_CUDA_WINDOW_H
#define TVMB_KERNELS_CUDA_WINDOW_H

#include "kernels/cuda/gpu/window.h"

/* For a call of conv, conv_winograd or pool. False if it has more than three spatial axes, or if a
 * padded axis, the window or the weights exceed 2^30 elements. */
bool gpu_window_read(gpu_window *window, const tvmb_call *call);

/* For an implementation that takes all that can be read, and whose plan is the window. */
bool gpu_window_fits(const tvmb_call *call);
tvmb_status gpu_window_plan(const tvmb_call *call, void *plan, size_t *scratch_size);

int64_t gpu_window_taps(const gpu_window *window);
int64_t gpu_window_groups(const gpu_window *window);
bool gpu_window_is_transposed(const gpu_window *window);
/* Whether a conv has weights, and groups wide enough for matrix products to beat the direct way. */
bool gpu_window_suits_products(const gpu_window *window);

/* A convolution goes through its output in pieces, whose scratch the first knob bounds. */
extern const int64_t piece_kilobytes[];
/* clang-format off */
#define PIECE_KNOB {"piece_kilobytes", piece_kilobytes}
/* clang-format on */

/* How many of `count` items, of `size` bytes each, make a piece. The pieces are about equal. */
int64_t piece_length(const tvmb_call *call, int64_t count, int64_t size);

#endif
