/* What the region_pool op makes of a bin, on every device. A bin is a list of weighted pixels, each
 * folded into several channels at once. */
#ifndef TVMB_KERNELS_OPS_REGIONS_H
#define TVMB_KERNELS_OPS_REGIONS_H

#include "kernels/base/inline.h"
#include "kernels/ops/ops.h"

#include <math.h>

/* A call. Pairs are for rows and columns. */
typedef struct regions {
    const void *x;
    const void *boxes;
    const int64_t *images;
    tvmb_dtype dtype;
    region_kind kind;
    int64_t image_count;
    int64_t pixels[2];
    int64_t bins[2];
    int64_t channels;
    int64_t samples;
} regions;

/* One bin along one axis. */
typedef struct bin_side {
    double start;
    double length;
    int64_t pixels; /* of the image */
    int64_t samples;
} bin_side;

typedef struct bin {
    const regions *all;
    int64_t first; /* in x: the first wanted channel of the image's first pixel */
    int64_t count; /* of wanted channels */
    double *totals;
    bin_side sides[2];
} bin;

/* The two pixels that a sample lies between. */
typedef struct bin_neighbours {
    int64_t pixels[2];
    double weights[2];
} bin_neighbours;

/* NaN counts as 0. */
COMMON_INLINE int64_t region_within(double number, int64_t most)
{
    return number > 0 ? (number < (double)most ? (int64_t)number : most) : 0;
}

/* Positions are rounded to the dtype at each step, since whole pixels and the number of samples
 * are taken from them, and other runtimes work in the dtype. */
COMMON_INLINE double region_rounded(const regions *all, double number)
{
    return all->dtype == TVMB_F32 ? (float)number : number;
}

COMMON_INLINE double region_element(tvmb_dtype dtype, const void *elements, int64_t index)
{
    return dtype == TVMB_F32 ? ((const float *)elements)[index] : ((const double *)elements)[index];
}

COMMON_INLINE void bin_fold_channels(tvmb_dtype dtype, const bin *cell, int64_t first,
                                     double weight)
{
    const void *x = cell->all->x;
    int64_t count = cell->count;
    double *totals = cell->totals;
    if (cell->all->kind == REGION_SAMPLE_MEAN) {
        for (int64_t c = 0; c < count; c++)
            totals[c] += weight * region_element(dtype, x, first + c);
        return;
    }
    for (int64_t c = 0; c < count; c++) {
        double term = weight * region_element(dtype, x, first + c);
        totals[c] = term > totals[c] || isnan(term) ? term : totals[c];
    }
}

COMMON_INLINE void bin_fold_pixel(const bin *cell, int64_t row, int64_t column, double weight)
{
    const regions *all = cell->all;
    int64_t first = cell->first + (row * all->pixels[1] + column) * all->channels;
    if (all->dtype == TVMB_F32)
        bin_fold_channels(TVMB_F32, cell, first, weight);
    else
        bin_fold_channels(TVMB_F64, cell, first, weight);
}

/* False if the sample is outside the image. */
COMMON_INLINE bool bin_locate(const bin_side *side, int64_t sample, bin_neighbours *found)
{
    double at = side->start + ((double)sample + 0.5) * side->length / (double)side->samples;
    if (!(at >= -1 && at <= (double)side->pixels) || side->pixels == 0)
        return false;
    int64_t last = side->pixels - 1;
    int64_t below = region_within(at, last);
    double fraction = at > 0 && below < last ? at - (double)below : 0;
    bin_neighbours both = {{below, below + (below < last)}, {1 - fraction, fraction}};
    *found = both;
    return true;
}

/* Returns whether the totals saw every sample, and there was one. */
COMMON_INLINE bool bin_fold_samples(const bin *cell)
{
    int64_t count = cell->sides[0].samples * cell->sides[1].samples;
    double share = cell->all->kind == REGION_SAMPLE_MEAN && count ? 1 / (double)count : 1;
    int64_t inside = 0;
    bin_neighbours rows, columns;
    for (int64_t i = 0; i < cell->sides[0].samples; i++) {
        if (!bin_locate(&cell->sides[0], i, &rows))
            continue;
        for (int64_t j = 0; j < cell->sides[1].samples; j++) {
            if (!bin_locate(&cell->sides[1], j, &columns))
                continue;
            inside++;
            for (int corner = 0; corner < 4; corner++)
                bin_fold_pixel(cell, rows.pixels[corner / 2], columns.pixels[corner % 2],
                               share * rows.weights[corner / 2] * columns.weights[corner % 2]);
        }
    }
    return inside > 0 && inside == count;
}

/* Returns whether there was a pixel. */
COMMON_INLINE bool bin_fold_touched_pixels(const bin *cell)
{
    int64_t first[2], end[2];
    for (int axis = 0; axis < 2; axis++) {
        const bin_side *side = &cell->sides[axis];
        first[axis] = region_within(floor(side->start), side->pixels);
        end[axis] = region_within(ceil(side->start + side->length), side->pixels);
    }
    for (int64_t row = first[0]; row < end[0]; row++) {
        for (int64_t column = first[1]; column < end[1]; column++)
            bin_fold_pixel(cell, row, column, 1);
    }
    return first[0] < end[0] && first[1] < end[1];
}

COMMON_INLINE bin_side bin_side_of(const regions *all, int64_t box, int axis, int64_t index)
{
    double low = region_element(all->dtype, all->boxes, 4 * box + axis);
    double high = region_element(all->dtype, all->boxes, 4 * box + 2 + axis);
    double length = region_rounded(all, region_rounded(all, high - low) / (double)all->bins[axis]);
    double start = region_rounded(all, (double)index * length);
    double end = region_rounded(all, (double)(index + 1) * length);
    bin_side side = {low + start, end - start, all->pixels[axis],
                     all->samples ? all->samples : region_within(ceil(length), REGION_MAX_SAMPLES)};
    return side;
}

/* Gives `count` channels, from `channel` on, of the bin with this number; zeros if its image does
 * not exist. A caller's check of that does not last, since the output may overlap the images. */
COMMON_INLINE void regions_pool(const regions *all, int64_t number, int64_t channel, int64_t count,
                                double *results)
{
    int64_t box = number / all->bins[1] / all->bins[0];
    int64_t image = all->images[box];
    bool exists = image >= 0 && image < all->image_count;
    for (int64_t c = 0; c < count; c++)
        results[c] = all->kind == REGION_SAMPLE_MEAN || !exists ? 0 : -INFINITY;
    if (!exists)
        return;

    int64_t image_size = all->pixels[0] * all->pixels[1] * all->channels;
    bin cell = {all,
                image * image_size + channel,
                count,
                results,
                {bin_side_of(all, box, 0, number / all->bins[1] % all->bins[0]),
                 bin_side_of(all, box, 1, number % all->bins[1])}};
    bool whole =
        all->kind == REGION_PIXEL_MAX ? bin_fold_touched_pixels(&cell) : bin_fold_samples(&cell);

    /* What a maximum missed counts as zero. */
    for (int64_t c = 0; !whole && all->kind != REGION_SAMPLE_MEAN && c < count; c++)
        results[c] = results[c] < 0 ? 0 : results[c];
}

#endif
