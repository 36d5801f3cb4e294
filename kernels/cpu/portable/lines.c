/* The ops that treat each line along an axis on its own: arg_reduce, cumulate and top_k. */
#include "kernels/base/context.h"
#include "kernels/base/view.h"
#include "kernels/cpu/fold.h"
#include "kernels/cpu/portable/table.h"
#include "kernels/cpu/tasks.h"
#include "kernels/cpu/wide.h"

#include <string.h>

/* One line of the input, and where its results go in the outputs. */
typedef struct line {
    const tvmb_call *call;
    int64_t length;
    int64_t from;
    int64_t from_stride;
    int64_t to;
    int64_t to_stride;
    void *scratch; /* of all workers */
    stop_signal *stop;
    int worker;
} line;

typedef struct lines_job {
    walk others;
    line first;
    void (*visit)(const line *current);
} lines_job;

static void visit_lines(void *argument, int64_t begin, int64_t end, int worker)
{
    const lines_job *job = argument;
    line current = job->first;
    current.worker = worker;
    walk_cursor cursor = {0};
    walk_seek(&job->others, &cursor, begin);
    for (int64_t number = begin; number < end; number++) {
        current.from = cursor.offsets[0];
        current.to = cursor.offsets[1];
        job->visit(&current);
        walk_next(&job->others, &cursor);
    }
}

static void for_each_line(const tvmb_call *call, int64_t axis, void (*visit)(const line *),
                          tvmb_context *context)
{
    const tvmb_view *x = call->inputs[0];
    const tvmb_view *operands[] = {x, call->outputs[0]};
    lines_job job;
    job.visit = visit;
    job.first = (line){.call = call,
                       .length = x->shape[axis],
                       .from_stride = view_stride(x, (int)axis),
                       .to_stride = view_stride(call->outputs[0], (int)axis),
                       .scratch = tvmb_scratch(context),
                       .stop = context->stop};
    walk_start(&job.others, 2);
    for (int other = 0; other < x->rank; other++) {
        walk_axis added = walk_axis_of(x->rank, x->shape, other, operands, 2);
        if (other != axis)
            walk_add(&job.others, &added);
    }
    parallel_ranges(context, walk_count(&job.others), x->shape[axis] * SCALAR_COST, visit_lines,
                    &job);
}

/* Whether there is more of the line, from `first` on, to visit. */
static bool goes_on(const line *current, int64_t first)
{
    return first < current->length && (first == 0 || !must_stop(current->stop));
}

/* Loads as much of the line, from `first` on, as a buffer holds. */
static int64_t load_run(const line *current, int64_t first, scalar values[WIDE_RUN])
{
    int64_t count = int_min(WIDE_RUN, current->length - first);
    wide_load(values, current->call->inputs[0], current->from + first * current->from_stride,
              current->from_stride, count);
    return count;
}

/* Like load_run, but gives signed integers that order as the elements do, or the other way round if
 * `reversed`. The two zeros are equal, and NaN becomes `nan_key`. */
static int64_t load_keys(const line *current, int64_t first, scalar keys[WIDE_RUN], bool reversed,
                         int64_t nan_key)
{
    tvmb_dtype dtype = current->call->inputs[0]->dtype;
    int64_t count = load_run(current, first, keys);
    int64_t flip = (reversed ? -1 : 0) ^ (dtype == TVMB_U64 ? INT64_MIN : 0);
    if (!dtype_is_float(dtype)) {
        for (int64_t i = 0; i < count; i++)
            keys[i].i ^= flip;
        return count;
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t sign = keys[i].i >> 63;
        int64_t key = ((keys[i].i & INT64_MAX) ^ sign) - sign;
        keys[i].i = isnan(keys[i].f) ? nan_key : key ^ flip;
    }
    return count;
}

static void arg_reduce_line(const line *current)
{
    const arg_reduce_attributes *attributes = current->call->attributes;
    bool takes_last = attributes->last;
    int64_t best = INT64_MIN;
    int64_t best_position = 0;
    for (int64_t first = 0; goes_on(current, first); first += WIDE_RUN) {
        scalar keys[WIDE_RUN];
        int64_t count = load_keys(current, first, keys, attributes->smallest, INT64_MAX);
        for (int64_t i = 0; i < count; i++) {
            if (keys[i].i >= best && (takes_last || keys[i].i > best)) {
                best = keys[i].i;
                best_position = first + i;
            }
        }
    }
    ((int64_t *)current->call->outputs[0]->data)[current->to] = best_position;
}

static tvmb_status run_arg_reduce(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    const arg_reduce_attributes *attributes = call->attributes;
    for_each_line(call, attributes->axis, arg_reduce_line, context);
    return NULL;
}

const tvmb_implementation arg_reduce_portable = {PORTABLE_IMPLEMENTATION(arg_reduce),
                                                 .run = run_arg_reduce};

/* Replaces each value after the first with the total so far. */
ALWAYS_INLINE void accumulate_as(reduce_kind kind, tvmb_dtype dtype, scalar *values, int64_t count)
{
    scalar total = values[0];
    for (int64_t i = 1; i < count; i++) {
        total = fold_pair(kind, dtype, total, values[i]);
        values[i] = total;
    }
}

static void accumulate(reduce_kind kind, tvmb_dtype dtype, scalar *values, int64_t count)
{
    if (kind == REDUCE_SUM && dtype_is_float(dtype))
        accumulate_as(REDUCE_SUM, TVMB_F64, values, count);
    else if (kind == REDUCE_SUM)
        accumulate_as(REDUCE_SUM, TVMB_I64, values, count);
    else
        accumulate_as(kind, dtype, values, count);
}

static void cumulate_line(const line *forward)
{
    const cumulate_attributes *attributes = forward->call->attributes;
    const tvmb_view *output = forward->call->outputs[0];
    line current = *forward;
    if (attributes->reverse) {
        current.from += (current.length - 1) * current.from_stride;
        current.to += (current.length - 1) * current.to_stride;
        current.from_stride = -current.from_stride;
        current.to_stride = -current.to_stride;
    }

    scalar totals[1 + WIDE_RUN]; /* the first is that of the runs before */
    totals[0] = fold_identity((reduce_kind)attributes->kind, output->dtype);
    for (int64_t first = 0; goes_on(&current, first); first += WIDE_RUN) {
        int64_t count = load_run(&current, first, totals + 1);
        accumulate((reduce_kind)attributes->kind, output->dtype, totals, 1 + count);
        wide_store(output, current.to + first * current.to_stride, current.to_stride,
                   attributes->exclusive ? totals : totals + 1, count);
        totals[0] = totals[count];
    }
}

static tvmb_status run_cumulate(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    const cumulate_attributes *attributes = call->attributes;
    for_each_line(call, attributes->axis, cumulate_line, context);
    return NULL;
}

const tvmb_implementation cumulate_portable = {PORTABLE_IMPLEMENTATION(cumulate),
                                               .run = run_cumulate};

typedef struct candidate {
    int64_t key;
    int64_t position;
} candidate;

static bool is_worse(candidate a, candidate b)
{
    return (a.key < b.key) | ((a.key == b.key) & (a.position > b.position));
}

/* Fills the hole at `at` in a heap that has its worst candidate on top. */
static void sift_down(candidate *heap, int64_t size, int64_t at, candidate placed)
{
    for (int64_t child = 2 * at + 1; child < size; child = 2 * at + 1) {
        child += child + 1 < size && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], placed))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = placed;
}

/* Leaves the line's best k in a heap. It grows from its end, which takes linear time. */
static void keep_best(const line *current, candidate *heap, int64_t k)
{
    bool smallest = ((const top_k_attributes *)current->call->attributes)->smallest;
    for (int64_t first = 0; goes_on(current, first); first += WIDE_RUN) {
        scalar keys[WIDE_RUN];
        int64_t count = load_keys(current, first, keys, smallest, smallest ? INT64_MIN : INT64_MAX);
        for (int64_t i = 0; i < count; i++) {
            candidate next = {keys[i].i, first + i};
            if (next.position < k)
                sift_down(heap, k, k - 1 - next.position, next);
            else if (next.key > heap[0].key)
                sift_down(heap, k, 0, next);
        }
    }
}

/* A merge sort, best first. Unlike emptying the heap, it reads memory in order and has no branch to
 * mispredict. Returns whichever of the two arrays holds the result, or NULL if it must stop. */
static const candidate *sort_candidates(candidate *from, candidate *to, int64_t count,
                                        stop_signal *stop)
{
    int64_t comparisons = 0;
    for (int64_t run = 1; run < count; run *= 2) {
        for (int64_t at = 0; at < count;) {
            int64_t left = at;
            int64_t middle = int_min(at + run, count);
            int64_t right = middle;
            int64_t end = int_min(middle + run, count);
            while (left < middle && right < end) {
                if (must_stop_at(stop, ++comparisons))
                    return NULL;
                bool takes_right = is_worse(from[left], from[right]);
                to[at++] = from[takes_right ? right : left];
                right += takes_right;
                left += !takes_right;
            }
            for (int64_t rest = left < middle ? left : right; at < end; at++)
                to[at] = from[rest++];
        }
        candidate *merged = to;
        to = from;
        from = merged;
    }
    return from;
}

static void top_k_line(const line *current)
{
    const tvmb_view *x = current->call->inputs[0];
    void *values = current->call->outputs[0]->data;
    int64_t *positions = current->call->outputs[1]->data;
    int64_t k = ((const top_k_attributes *)current->call->attributes)->k;
    candidate *heap = (candidate *)current->scratch + 2 * k * current->worker;
    keep_best(current, heap, k);
    if (current->length > WIDE_RUN && must_stop(current->stop))
        return;

    const candidate *sorted = sort_candidates(heap, heap + k, k, current->stop);
    for (int64_t i = 0; sorted && i < k && !must_stop_at(current->stop, i); i++) {
        int64_t to = current->to + i * current->to_stride;
        int64_t from = current->from + sorted[i].position * current->from_stride;
        positions[to] = sorted[i].position;
        memmove(element_address(x->dtype, values, to), element_address(x->dtype, x->data, from),
                (size_t)element_size(x->dtype));
    }
}

static tvmb_status plan_top_k(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    (void)plan;
    const top_k_attributes *attributes = call->attributes;
    return plan_buffers(call->threads, 2 * attributes->k, sizeof(candidate), scratch_size);
}

static tvmb_status run_top_k(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    const top_k_attributes *attributes = call->attributes;
    for_each_line(call, attributes->axis, top_k_line, context);
    return NULL;
}

const tvmb_implementation top_k_portable = {PORTABLE_IMPLEMENTATION(top_k), .plan = plan_top_k,
                                            .run = run_top_k};
