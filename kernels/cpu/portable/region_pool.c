/* The region_pool op. A bin is a list of weighted pixels, each folded into all channels at once. */
#include "kernels/base/element.h"
#include "kernels/cpu/portable/table.h"
#include "kernels/cpu/tasks.h"

#include <inttypes.h>
#include <math.h>

/* One bin along one axis. */
typedef struct bin_side {
    double start;
    double length;
    int64_t pixels; /* of the image */
    int64_t samples;
} bin_side;

typedef struct bin {
    const region_pool_attributes *attributes;
    const tvmb_view *x;
    int64_t image;
    bin_side sides[2];
    double *totals; /* one for each channel */
} bin;

/* The two pixels that a sample lies between. */
typedef struct neighbours {
    int64_t pixels[2];
    double weights[2];
} neighbours;

/* NaN counts as 0. */
static int64_t within(double number, int64_t most)
{
    return number > 0 ? (number < (double)most ? (int64_t)number : most) : 0;
}

/* Positions are rounded to the dtype at each step, since whole pixels and the number of samples
 * are taken from them, and other runtimes work in the dtype. */
static double rounded(const bin *cell, double number)
{
    return cell->x->dtype == TVMB_F32 ? (float)number : number;
}

ALWAYS_INLINE void fold_channels(tvmb_dtype dtype, const bin *cell, int64_t first, double weight)
{
    const void *pixel = element_address(dtype, cell->x->data, first);
    int64_t channels = cell->x->shape[3];
    double *totals = cell->totals;
    if (cell->attributes->kind == REGION_SAMPLE_MEAN) {
        for (int64_t c = 0; c < channels; c++)
            totals[c] += weight * element_load(dtype, pixel, c).f;
        return;
    }
    for (int64_t c = 0; c < channels; c++) {
        double term = weight * element_load(dtype, pixel, c).f;
        totals[c] = term > totals[c] || isnan(term) ? term : totals[c];
    }
}

static void fold_pixel(const bin *cell, int64_t row, int64_t column, double weight)
{
    const int64_t *shape = cell->x->shape;
    int64_t first = ((cell->image * shape[1] + row) * shape[2] + column) * shape[3];
    if (cell->x->dtype == TVMB_F32)
        fold_channels(TVMB_F32, cell, first, weight);
    else
        fold_channels(TVMB_F64, cell, first, weight);
}

/* False if the sample is outside the image. */
static bool locate(const bin_side *side, int64_t sample, neighbours *found)
{
    double at = side->start + ((double)sample + 0.5) * side->length / (double)side->samples;
    if (!(at >= -1 && at <= (double)side->pixels) || side->pixels == 0)
        return false;
    int64_t last = side->pixels - 1;
    int64_t below = within(at, last);
    double fraction = at > 0 && below < last ? at - (double)below : 0;
    *found = (neighbours){{below, below + (below < last)}, {1 - fraction, fraction}};
    return true;
}

/* Returns whether the totals saw every sample, and there was one. */
static bool fold_samples(const bin *cell)
{
    int64_t count = cell->sides[0].samples * cell->sides[1].samples;
    double share = cell->attributes->kind == REGION_SAMPLE_MEAN && count ? 1 / (double)count : 1;
    int64_t inside = 0;
    neighbours rows, columns;
    for (int64_t i = 0; i < cell->sides[0].samples; i++) {
        if (!locate(&cell->sides[0], i, &rows))
            continue;
        for (int64_t j = 0; j < cell->sides[1].samples; j++) {
            if (!locate(&cell->sides[1], j, &columns))
                continue;
            inside++;
            for (int corner = 0; corner < 4; corner++)
                fold_pixel(cell, rows.pixels[corner / 2], columns.pixels[corner % 2],
                           share * rows.weights[corner / 2] * columns.weights[corner % 2]);
        }
    }
    return inside > 0 && inside == count;
}

/* Returns whether there was a pixel. */
static bool fold_touched_pixels(const bin *cell)
{
    int64_t first[2], end[2];
    for (int axis = 0; axis < 2; axis++) {
        const bin_side *side = &cell->sides[axis];
        first[axis] = within(floor(side->start), side->pixels);
        end[axis] = within(ceil(side->start + side->length), side->pixels);
    }
    for (int64_t row = first[0]; row < end[0]; row++) {
        for (int64_t column = first[1]; column < end[1]; column++)
            fold_pixel(cell, row, column, 1);
    }
    return first[0] < end[0] && first[1] < end[1];
}

static bin_side side_of(const bin *cell, const tvmb_view *boxes, int64_t box, int axis,
                        int64_t index)
{
    const region_pool_attributes *attributes = cell->attributes;
    double low = element_load(boxes->dtype, boxes->data, 4 * box + axis).f;
    double high = element_load(boxes->dtype, boxes->data, 4 * box + 2 + axis).f;
    double length = rounded(cell, rounded(cell, high - low) / (double)attributes->size.at[axis]);
    double start = rounded(cell, (double)index * length);
    return (bin_side){
        .start = low + start,
        .length = rounded(cell, (double)(index + 1) * length) - start,
        .pixels = cell->x->shape[1 + axis],
        .samples =
            attributes->samples ? attributes->samples : within(ceil(length), REGION_MAX_SAMPLES),
    };
}

typedef struct region_job {
    const tvmb_call *call;
    double *scratch;
} region_job;

static void pool_bins(void *argument, int64_t begin, int64_t end, int worker)
{
    const region_job *job = argument;
    const tvmb_view *const *inputs = job->call->inputs;
    const tvmb_view *y = job->call->outputs[0];
    int64_t channels = y->shape[3];
    bin cell = {job->call->attributes, inputs[0], .totals = job->scratch + worker * channels};
    region_kind kind = (region_kind)cell.attributes->kind;

    for (int64_t index = begin; index < end; index++) {
        int64_t box = index / y->shape[2] / y->shape[1];
        cell.image = ((const int64_t *)inputs[2]->data)[box];
        cell.sides[0] = side_of(&cell, inputs[1], box, 0, index / y->shape[2] % y->shape[1]);
        cell.sides[1] = side_of(&cell, inputs[1], box, 1, index % y->shape[2]);
        for (int64_t c = 0; c < channels; c++)
            cell.totals[c] = kind == REGION_SAMPLE_MEAN ? 0 : -INFINITY;
        bool whole = kind == REGION_PIXEL_MAX ? fold_touched_pixels(&cell) : fold_samples(&cell);

        /* What a maximum missed counts as zero. */
        double least = whole || kind == REGION_SAMPLE_MEAN ? -INFINITY : 0;
        for (int64_t c = 0; c < channels; c++) {
            scalar result = {.f = cell.totals[c] < least ? least : cell.totals[c]};
            element_store(y->dtype, y->data, index * channels + c, result);
        }
    }
}

static tvmb_status plan_region_pool(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    (void)plan;
    return plan_buffers(call->threads, call->inputs[0]->shape[3], sizeof(double), scratch_size);
}

static tvmb_status run_region_pool(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    const int64_t *shape = call->outputs[0]->shape;
    const int64_t *images = call->inputs[2]->data;
    int64_t image_count = call->inputs[0]->shape[0];
    for (int64_t box = 0; box < shape[0]; box++) {
        if (images[box] < 0 || images[box] >= image_count)
            return status_error(TVMB_INVALID_ARGUMENT,
                                "box %" PRId64 " is in image %" PRId64 ", but there are %" PRId64,
                                box, images[box], image_count);
    }
    const int64_t typical_pixels = 16;
    region_job job = {call, tvmb_scratch(context)};
    parallel_ranges(context, shape[0] * shape[1] * shape[2], typical_pixels * shape[3], pool_bins,
                    &job);
    return NULL;
}

const tvmb_implementation region_pool_portable = {
    PORTABLE_IMPLEMENTATION(region_pool),
    .plan = plan_region_pool,
    .run = run_region_pool,
};
