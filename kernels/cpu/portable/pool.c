/* pool, one output pixel at a time. */
#include "kernels/base/view.h"
#include "kernels/cpu/fold.h"
#include "kernels/cpu/pool_taps.h"
#include "kernels/cpu/portable/table.h"
#include "kernels/cpu/tasks.h"
#include "kernels/cpu/wide.h"

/* The input pixels under one window. */
typedef struct covered {
    int64_t offset; /* of the first */
    walk outer;
    walk_axis inner;
    bool is_empty;
    double counted;
} covered;

static void cover(covered *window, const tvmb_call *call, int64_t pixel)
{
    const pool_attributes *attributes = call->attributes;
    const tvmb_view *x = call->inputs[0];
    window->offset = 0;
    window->is_empty = false;
    window->counted = 1;
    walk_start(&window->outer, 1);
    for (int axis = x->rank - 3; axis >= 0; axis--) {
        int64_t size = call->outputs[0]->shape[axis + 1];
        int64_t stride = view_stride(x, axis + 1);
        pool_taps taps = pool_taps_at(call, axis, pixel % size);
        pixel /= size;
        window->offset += taps.first * stride;
        window->is_empty |= taps.count == 0;
        window->counted *= (double)taps.counted;
        if (taps.count > 1)
            walk_add(&window->outer,
                     &(walk_axis){taps.count, {attributes->window.dilations.at[axis] * stride}});
    }
    window->offset += pixel * view_stride(x, 0);
    window->inner = walk_remove(&window->outer, walk_densest_axis(&window->outer, 0));
}

static void fold_window(scalar *totals, const tvmb_call *call, const covered *window, int64_t first,
                        int64_t count)
{
    reduce_kind kind = (reduce_kind)((const pool_attributes *)call->attributes)->kind;
    const tvmb_view *x = call->inputs[0];
    scalar identity = fold_identity(kind, x->dtype);
    for (int64_t i = 0; i < count; i++)
        totals[i] = identity;
    if (window->is_empty)
        return;

    walk_cursor cursor = {0};
    do {
        void *start =
            element_address(x->dtype, x->data, window->offset + cursor.offsets[0] + first);
        tile values = {start, 1, window->inner.strides[0]};
        portable_fold(kind, x->dtype)(totals, &values, count, window->inner.size);
    } while (walk_next(&window->outer, &cursor));
}

static void pool_pixels(void *argument, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const tvmb_call *call = argument;
    const pool_attributes *attributes = call->attributes;
    const tvmb_view *output = call->outputs[0];
    int64_t channels = output->shape[output->rank - 1];
    for (int64_t pixel = begin; pixel < end; pixel++) {
        covered window;
        cover(&window, call, pixel);
        for (int64_t first = 0; first < channels; first += WIDE_RUN) {
            int64_t count = int_min(WIDE_RUN, channels - first);
            scalar totals[WIDE_RUN];
            fold_window(totals, call, &window, first, count);
            fold_finish((reduce_kind)attributes->kind, output, pixel * channels + first, totals,
                        count, window.counted);
        }
    }
}

static tvmb_status run_pool(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    const tvmb_view *output = call->outputs[0];
    int64_t channels = output->shape[output->rank - 1];
    parallel_ranges(context, view_element_count(output) / channels,
                    pool_pixel_cost(call) * SCALAR_COST, pool_pixels, (void *)call);
    return NULL;
}

const tvmb_implementation pool_portable = {PORTABLE_IMPLEMENTATION(pool), .run = run_pool};
