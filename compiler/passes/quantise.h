/* Making narrow weights, from floats or from codes that a model brings. */
#ifndef TVMB_COMPILER_PASSES_QUANTISE_H
#define TVMB_COMPILER_PASSES_QUANTISE_H

#include "compiler/ir/arena.h"
#include "kernels/base/narrow.h"

static inline narrow_format half_format(tvmb_dtype dtype)
{
    return (narrow_format){dtype == TVMB_F16 ? NARROW_F16 : NARROW_BF16};
}

/* Weights of f32 that are zero, but for row scales of 1. No data if the format cannot hold them. */
tvmb_view allocate_narrow(arena *memory, const tvmb_view *like, narrow_format format);

/* Rounds a strided matrix of floats to a format, in the arena. The same elements give the same
 * bytes, whatever their strides. The result has no data if the format cannot hold them. */
tvmb_view quantise(arena *memory, const tvmb_view *weights, narrow_format format);

/* Strided matrices of one shape, whose weights are (codes - zeros) * scales. The codes are bytes.
 */
typedef struct coded_weights {
    tvmb_view codes;
    tvmb_view zeros;
    tvmb_view scales;
} coded_weights;

/* Stores them as they are, in the smallest format that can. The result has no data if none can. */
tvmb_view pack_codes(arena *memory, const coded_weights *weights);

#endif
