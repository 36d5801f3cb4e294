/* f32 attention for one query, as in a step of decoding. That is bound by reading the keys and
 * values, so nothing is packed: a task streams through a span of them for all its heads, while it
 * prefetches what comes next. The spans' partial results are then merged. Spans follow from the
 * sizes alone, so the result does not depend on the number of threads. */
#include "kernels/base/context.h"
#include "kernels/cpu/vector/attending.h"
#include "kernels/cpu/vector/partition.h"
#include "kernels/cpu/vector/table.h"

enum {
    BLOCK_KEYS = 32, /* of one group: they stay in L1 while its heads take their turns */
    SCORES_ROOM = 2 * BLOCK_KEYS, /* the most that scores.h takes in one stride */
    MOST_SPANS = 8,               /* each adds a row of results to be merged */
    LEAST_SPAN_KEYS = 24,
    BURSTS = 3, /* of prefetches, among which a head does its work on a block */
    MIXED_VECTORS = 4,
    LINE_FLOATS = 16,
    PARALLEL_FLOATS = 8192, /* of keys and values: a microsecond or two from memory */
};

typedef struct step_plan {
    int64_t visible;
    int64_t spans; /* a power of two, which threads are likely to share evenly */
    int64_t span_tasks;
    int64_t task_groups;
    int64_t group_tasks;
    int64_t partial_floats; /* of a `partial` with its sums */
    int64_t mask_strides[4];
    bool parallel;
} step_plan;

/* What one head has made of one span. */
typedef struct partial {
    float largest;
    float total; /* of exp(score - largest) */
    float unused[LINE_FLOATS - 2];
    float sums[]; /* of the values, so weighted */
} partial;

typedef struct step_job {
    const step_plan *plan;
    const tvmb_call *call;
    float *scratch;
    stop_signal *stop;
} step_job;

/* A group's keys or values in one block. */
typedef struct vectors {
    const float *first;
    int64_t stride;
    int64_t length;
    int count;
} vectors;

static bool supports(const tvmb_call *call)
{
    bool contiguous = true;
    for (int input = 0; input < 3; input++)
        contiguous &= call->inputs[input]->strides[FEATURE] == 1;
    return call->inputs[0]->shape[POSITION] == 1 && contiguous && can_attend(call);
}

static tvmb_status make_plan(const tvmb_call *call, void *memory, size_t *scratch_size)
{
    step_plan *plan = memory;
    const int64_t *queries = call->inputs[0]->shape;
    const int64_t *values = call->inputs[2]->shape;
    *plan = (step_plan){.visible = count_visible(call, 0)};
    find_mask_strides(call, plan->mask_strides);
    plan->spans = MOST_SPANS;
    while (plan->spans > 1 && plan->visible < plan->spans * LEAST_SPAN_KEYS)
        plan->spans /= 2;

    double floats = (double)(queries[BATCH] * values[HEAD]) * (double)plan->visible *
                    (double)(queries[FEATURE] + values[FEATURE]);
    plan->parallel = call->threads > 1 && floats >= PARALLEL_FLOATS;
    int64_t shares = plan->parallel ? int_ceil_divide(call->threads, queries[BATCH]) : 1;
    plan->span_tasks = int_min(shares, plan->spans);
    plan->task_groups = int_ceil_divide(values[HEAD], int_ceil_divide(shares, plan->spans));
    plan->group_tasks = int_ceil_divide(values[HEAD], plan->task_groups);
    plan->partial_floats = LINE_FLOATS + int_round_up(values[FEATURE], LINE_FLOATS);
    return plan_buffers(queries[BATCH] * queries[HEAD] * plan->spans, plan->partial_floats,
                        sizeof(float), scratch_size);
}

static partial *partial_of(const step_job *job, int64_t batch, int64_t span, int64_t head)
{
    int64_t row = (batch * job->plan->spans + span) * job->call->inputs[0]->shape[HEAD] + head;
    return (partial *)(job->scratch + row * job->plan->partial_floats);
}

/* Lane i is the sum of the lanes of rows[i]. */
SIMD_INLINE vfloat sum_each(vfloat rows[SIMD_WIDTH])
{
    UNROLLED
    for (int half = SIMD_WIDTH / 2; half; half /= 2) {
        UNROLLED
        for (int i = 0; i < half; i++)
            rows[i] = vf_zip_low(rows[i], rows[i + half]) + vf_zip_high(rows[i], rows[i + half]);
    }
    return rows[0];
}

/* Adds to the dot products of a vector's worth of keys, of which the first `count` exist. */
SIMD_INLINE void add_products(vfloat sums[SIMD_WIDTH], vfloat query, const float *key, int count,
                              int64_t features, const vectors *keys)
{
    UNROLLED
    for (int i = 0; i < SIMD_WIDTH; i++) {
        sums[i] = vf_fma(query, vf_load_up_to(key, features), sums[i]);
        key += i + 1 < count ? keys->stride : 0;
        SIMD_OPAQUE(key);
    }
}

SIMD_INLINE vfloat score_keys(const float *query, const vectors *keys, int first, int count)
{
    const float *key = keys->first + first * keys->stride;
    vfloat sums[SIMD_WIDTH];
    UNROLLED
    for (int i = 0; i < SIMD_WIDTH; i++)
        sums[i] = vf_zero();
    int64_t at = 0;
    for (; at + SIMD_WIDTH <= keys->length; at += SIMD_WIDTH)
        add_products(sums, vf_load(query + at), key + at, count, SIMD_WIDTH, keys);
    int64_t rest = keys->length - at;
    if (rest)
        add_products(sums, vf_load_up_to(query + at, rest), key + at, count, rest, keys);
    return sum_each(sums);
}

static void score(float *scores, const float *query, const vectors *keys, float scale)
{
    int first = 0;
    for (; first + SIMD_WIDTH <= keys->count; first += SIMD_WIDTH)
        vf_store(scores + first, score_keys(query, keys, first, SIMD_WIDTH) * scale);
    if (first < keys->count)
        vf_store(scores + first, score_keys(query, keys, first, keys->count - first) * scale);
}

/* For `width` vectors of features from `at` on, of which the last has `features`. */
SIMD_INLINE void mix_features(float *result, float factor, const float *weights,
                              const vectors *values, int64_t at, int width, int64_t features)
{
    vfloat sums[MIXED_VECTORS];
    UNROLLED
    for (int i = 0; i < width; i++)
        sums[i] = vf_load(result + at + i * SIMD_WIDTH) * factor;
    const float *value = values->first + at;
    for (int key = 0; key < values->count; key++) {
        vfloat weight = vf_splat(weights[key]);
        UNROLLED
        for (int i = 0; i < width; i++) {
            const float *from = value + key * values->stride + i * SIMD_WIDTH;
            sums[i] = vf_fma(weight, vf_load_up_to(from, features), sums[i]);
        }
    }
    UNROLLED
    for (int i = 0; i < width; i++)
        vf_store(result + at + i * SIMD_WIDTH, sums[i]);
}

/* Scales the result so far, which has room for whole vectors, and adds the weighted values. */
static void mix(float *result, float factor, const float *weights, const vectors *values)
{
    int64_t at = 0;
    for (; at + MIXED_VECTORS * SIMD_WIDTH <= values->length; at += MIXED_VECTORS * SIMD_WIDTH)
        mix_features(result, factor, weights, values, at, MIXED_VECTORS, SIMD_WIDTH);
    for (; at < values->length; at += SIMD_WIDTH)
        mix_features(result, factor, weights, values, at, 1, values->length - at);
}

/* Where a task has got to. */
typedef struct cursor {
    int64_t batch, span, group, first_key;
    int64_t first_group, groups; /* of the task */
    int keys;
} cursor;

/* The keys and values of the next block that have yet to be prefetched, in the order of memory. */
typedef struct stream {
    const float *run[2]; /* of the keys, and of the values */
    int64_t inner_strides[2];
    int64_t outer_strides[2];
    int64_t lengths[2];
    int64_t inner, inner_count;
    int64_t left;
} stream;

static stream open_stream(const tvmb_call *call, const cursor *at, int64_t first_key, int64_t keys)
{
    bool by_position = call->inputs[1]->strides[POSITION] > call->inputs[1]->strides[HEAD];
    stream next = {.inner_count = by_position ? at->groups : keys, .left = keys * at->groups};
    for (int i = 0; i < 2 && keys; i++) {
        const tvmb_view *view = call->inputs[1 + i];
        next.run[i] = head_at(view, at->batch, first_key, at->first_group);
        next.inner_strides[i] = view->strides[by_position ? HEAD : POSITION];
        next.outer_strides[i] = view->strides[by_position ? POSITION : HEAD];
        next.lengths[i] = view->shape[FEATURE];
    }
    return next;
}

/* They go to L2, since a block of all groups may be larger than L1. */
static void prefetch_some(stream *next, int64_t count)
{
    for (; count > 0 && next->left > 0; count--, next->left--, next->inner++) {
        bool wraps = next->inner == next->inner_count;
        next->inner = wraps ? 0 : next->inner;
        UNROLLED
        for (int i = 0; i < 2; i++) {
            next->run[i] += wraps ? next->outer_strides[i] : 0;
            const float *vector = next->run[i] + next->inner * next->inner_strides[i];
            for (int64_t at = 0; at < next->lengths[i]; at += LINE_FLOATS)
                prefetch((uintptr_t)(vector + at));
        }
    }
}

static vectors vectors_at(const tvmb_view *view, const cursor *at)
{
    return (vectors){head_at(view, at->batch, at->first_key, at->group),
                     view_stride(view, POSITION), view->shape[FEATURE], at->keys};
}

static float mask_scores(float *scores, const step_job *job, const cursor *at, int64_t head)
{
    if (job->call->input_count < 4)
        return scores_mask(scores, at->keys, NULL);
    const int64_t *strides = job->plan->mask_strides;
    int64_t offset = at->batch * strides[0] + head * strides[1] + at->first_key * strides[3];
    float mask[SCORES_ROOM];
    convert_mask(mask, job->call->inputs[3], offset, strides[3], at->keys);
    return scores_mask(scores, at->keys, mask);
}

static void attend_block(const step_job *job, const cursor *at, stream *next, int64_t burst)
{
    const tvmb_view *queries = job->call->inputs[0];
    float scale = (float)((const attention_attributes *)job->call->attributes)->scale;
    vectors keys = vectors_at(job->call->inputs[1], at);
    vectors values = vectors_at(job->call->inputs[2], at);
    int64_t members = queries->shape[HEAD] / job->call->inputs[1]->shape[HEAD];
    for (int64_t head = at->group * members; head < (at->group + 1) * members; head++) {
        partial *so_far = partial_of(job, at->batch, at->span, head);
        float scores[SCORES_ROOM];
        prefetch_some(next, burst);
        score(scores, head_at(queries, at->batch, 0, head), &keys, scale);
        prefetch_some(next, burst);
        float largest = mask_scores(scores, job, at, head);
        largest = largest > so_far->largest ? largest : so_far->largest;
        float factor = rescaling(so_far->largest, largest);
        float total = scores_weigh(scores, at->keys, largest == -INFINITY ? 0 : largest);
        so_far->total = so_far->total * factor + total;
        so_far->largest = largest;
        prefetch_some(next, burst);
        mix(so_far->sums, factor, scores, &values);
    }
}

static int64_t span_start(const step_plan *plan, int64_t span)
{
    return plan->visible * span / plan->spans;
}

/* Prefetches no key from `limit` on, which is another task's. */
static void attend_span(const step_job *job, cursor *at, int64_t limit)
{
    int64_t members = job->call->inputs[0]->shape[HEAD] / job->call->inputs[1]->shape[HEAD];
    int64_t end_group = at->first_group + at->groups;
    for (int64_t head = at->first_group * members; head < end_group * members; head++) {
        partial *empty = partial_of(job, at->batch, at->span, head);
        memset(empty, 0, (size_t)job->plan->partial_floats * sizeof(float));
        empty->largest = -INFINITY;
    }
    int64_t end = span_start(job->plan, at->span + 1);
    while (at->first_key < end && !must_stop(job->stop)) {
        at->keys = (int)int_min(BLOCK_KEYS, end - at->first_key);
        int64_t next_key = at->first_key + at->keys;
        int64_t ahead = int_min(at->keys, int_max(limit - at->first_key - BLOCK_KEYS, 0));
        stream next = open_stream(job->call, at, at->first_key + BLOCK_KEYS, ahead);
        int64_t burst = int_ceil_divide(ahead, members * BURSTS);
        for (at->group = at->first_group; at->group < end_group; at->group++)
            attend_block(job, at, &next, burst);
        at->first_key = next_key;
    }
}

static void attend_spans(void *argument, int64_t index, int worker)
{
    (void)worker;
    const step_job *job = argument;
    const step_plan *plan = job->plan;
    int64_t share = index % plan->span_tasks;
    int64_t end_span = plan->spans * (share + 1) / plan->span_tasks;
    cursor at = {index / plan->span_tasks / plan->group_tasks,
                 plan->spans * share / plan->span_tasks};
    at.first_key = span_start(plan, at.span);
    at.first_group = index / plan->span_tasks % plan->group_tasks * plan->task_groups;
    at.groups = int_min(plan->task_groups, job->call->inputs[1]->shape[HEAD] - at.first_group);

    int64_t limit = span_start(plan, end_span);
    stream first =
        open_stream(job->call, &at, at.first_key, int_min(BLOCK_KEYS, limit - at.first_key));
    prefetch_some(&first, first.left);
    for (; at.span < end_span; at.span++)
        attend_span(job, &at, limit);
}

static void merge_spans(const step_job *job, int64_t batch, int64_t head)
{
    const int64_t *shape = job->call->outputs[0]->shape;
    float *result =
        (float *)job->call->outputs[0]->data + (batch * shape[HEAD] + head) * shape[FEATURE];
    const partial *parts[MOST_SPANS];
    float largest = -INFINITY;
    for (int span = 0; span < job->plan->spans; span++) {
        parts[span] = partial_of(job, batch, span, head);
        largest = parts[span]->largest > largest ? parts[span]->largest : largest;
    }
    float factors[MOST_SPANS];
    float total = 0;
    for (int span = 0; span < job->plan->spans; span++) {
        factors[span] = rescaling(parts[span]->largest, largest);
        total += parts[span]->total * factors[span];
    }
    for (int64_t at = 0; at < shape[FEATURE]; at += SIMD_WIDTH) {
        vfloat sum = vf_zero();
        for (int span = 0; span < job->plan->spans; span++)
            sum = vf_fma(vf_load(parts[span]->sums + at), vf_splat(factors[span]), sum);
        vf_store_up_to(result + at, sum, shape[FEATURE] - at);
    }
    normalise_result(result, total, job->call);
}

static tvmb_status run(const tvmb_call *call, const void *memory, tvmb_context *context)
{
    const step_plan *plan = memory;
    const int64_t *queries = call->inputs[0]->shape;
    step_job job = {plan, call, tvmb_scratch(context), context->stop};
    int64_t tasks = queries[BATCH] * plan->group_tasks * plan->span_tasks;
    SIMD_NAME(product_run_tasks)(context, plan->parallel, tasks, attend_spans, &job);
    for (int64_t batch = 0; batch < queries[BATCH]; batch++) {
        for (int64_t head = 0; head < queries[HEAD]; head++)
            merge_spans(&job, batch, head);
    }
    return NULL;
}

const tvmb_implementation SIMD_NAME(attention_step_f32) = {
    VECTOR_IMPLEMENTATION("attention", "attention_step_f32", 1),
    .plan_size = sizeof(step_plan),
    .supports = supports,
    .plan = make_plan,
    .run = run,
};
