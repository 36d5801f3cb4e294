/* The suppress op. Each class's candidates go in a heap, so that only those it reaches are sorted.
 */
#include "kernels/base/context.h"
#include "kernels/cpu/portable/table.h"
#include "kernels/cpu/tasks.h"
#include "kernels/ops/boxes.h"

#include <math.h>

enum {
    BOXES_PER_LOOK = 32 /* at whether to stop; a box is compared with all that are kept */
};

typedef struct candidate {
    float score;
    int64_t position;
} candidate;

typedef struct suppress_job {
    const tvmb_call *call;
    candidate *heaps; /* room for every box, for each worker */
    stop_signal *stop;
} suppress_job;

static bool goes_before(candidate a, candidate b)
{
    return a.score > b.score || (a.score == b.score && a.position < b.position);
}

static void sift_down(candidate *heap, int64_t count, int64_t at)
{
    candidate sinking = heap[at];
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && goes_before(heap[child + 1], heap[child]);
        if (!goes_before(heap[child], sinking))
            break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

/* `threshold` may be NULL. A score of NaN has no place in the order, and is left out. */
static int64_t make_heap(candidate *heap, const float *scores, int64_t box_count,
                         const float *threshold)
{
    int64_t count = 0;
    for (int64_t i = 0; i < box_count; i++) {
        if (threshold ? scores[i] > *threshold : !isnan(scores[i]))
            heap[count++] = (candidate){scores[i], i};
    }
    for (int64_t at = count / 2 - 1; at >= 0; at--)
        sift_down(heap, count, at);
    return count;
}

/* A row is one class of one image. */
static void suppress_row(const tvmb_call *call, int64_t row, candidate *heap, stop_signal *stop)
{
    const tvmb_view *scores = call->inputs[1];
    int64_t box_count = scores->shape[2];
    int64_t limit = call->outputs[0]->shape[2];
    int64_t *kept = (int64_t *)call->outputs[0]->data + row * limit;
    int64_t kept_count = 0;
    for (int64_t i = 0; i < limit; i++)
        kept[i] = -1;
    if (box_count == 0)
        return;

    const box *boxes = (const box *)call->inputs[0]->data + row / scores->shape[1] * box_count;
    float overlap = *(const float *)call->inputs[2]->data;
    const float *threshold = call->input_count > 3 ? call->inputs[3]->data : NULL;
    int64_t waiting =
        make_heap(heap, (const float *)scores->data + row * box_count, box_count, threshold);
    while (waiting > 0 && kept_count < limit) {
        if (waiting % BOXES_PER_LOOK == 0 && must_stop(stop))
            return;
        int64_t best = heap[0].position;
        heap[0] = heap[--waiting];
        sift_down(heap, waiting, 0);
        int64_t rival = 0;
        while (rival < kept_count && !boxes_overlap(&boxes[best], &boxes[kept[rival]], overlap))
            rival++;
        if (rival == kept_count)
            kept[kept_count++] = best;
    }
}

static void suppress_rows(void *argument, int64_t begin, int64_t end, int worker)
{
    const suppress_job *job = argument;
    for (int64_t row = begin; row < end; row++)
        suppress_row(job->call, row, job->heaps + worker * job->call->inputs[1]->shape[2],
                     job->stop);
}

static tvmb_status plan_suppress(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    (void)plan;
    /* Even no boxes need an address. */
    return plan_buffers(call->threads, call->inputs[1]->shape[2] + 1, sizeof(candidate),
                        scratch_size);
}

static tvmb_status run_suppress(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    const int64_t *shape = call->inputs[1]->shape;
    suppress_job job = {call, tvmb_scratch(context), context->stop};
    parallel_ranges(context, shape[0] * shape[1], (shape[2] + 1) * SCALAR_COST, suppress_rows,
                    &job);
    return NULL;
}

const tvmb_implementation suppress_portable = {
    PORTABLE_IMPLEMENTATION(suppress),
    .plan = plan_suppress,
    .run = run_suppress,
};
