/* f32 attention. A task takes a block of queries through the keys a block at a time, keeping for
 * each query the largest score so far and the sum of its weights, so that the scores never leave
 * the cache. The heads of a group are further queries against the same keys. */
#include "kernels/base/integer.h"
#include "kernels/cpu/simd_math.h"
#include "kernels/cpu/vector/partition.h"
#include "kernels/cpu/vector/table.h"
#include "kernels/ops/ops.h"

enum {
    BLOCK_QUERIES = 132, /* whole tiles, and enough to make packing the keys cheap */
    BLOCK_KEYS = 128,    /* a block of scores then takes 66 KiB */
    /* Multiply-adds worth waking the pool for, and what a score's softmax counts as. */
    PARALLEL_WORK = 8192 * SIMD_WIDTH,
    SOFTMAX_WORK = 32,
};

enum {
    BATCH,
    POSITION,
    HEAD,
    FEATURE
};

typedef struct attention_plan {
    int64_t group_heads;
    int64_t queries; /* of one group in one batch entry, the head changing fastest */
    int64_t block_queries;
    int64_t blocks;
    bool parallel;
    int64_t mask_strides[4]; /* by batch entry, head, query and key */
    int64_t packing_floats;  /* a worker's scratch holds these, the scores, and copied queries */
    int64_t scratch_stride;
} attention_plan;

typedef struct attention_job {
    const attention_plan *plan;
    const tvmb_call *call;
    float *scratch;
} attention_job;

/* A task's queries. */
typedef struct query_block {
    int count;
    const float *vectors[BLOCK_QUERIES];
    const float *scores[BLOCK_QUERIES];
    int64_t score_offsets[BLOCK_QUERIES];
    int64_t result_offsets[BLOCK_QUERIES];
    int64_t mask_offsets[BLOCK_QUERIES];
    int64_t visible[BLOCK_QUERIES]; /* how many keys each may see */
    float largest[BLOCK_QUERIES];
    float total[BLOCK_QUERIES]; /* of exp(score - largest) */

    /* A row of the mask as floats, which consecutive queries often share. */
    int64_t converted_offset;
    float converted[BLOCK_KEYS];
} query_block;

static bool supports(const tvmb_call *call)
{
    for (int input = 0; input < call->input_count; input++) {
        const tvmb_view *view = call->inputs[input];
        bool readable = view->dtype == TVMB_F32 || (input == 3 && view->dtype == TVMB_BOOL);
        if (!readable || !view_element_count(view))
            return false;
    }
    return call->inputs[0]->shape[FEATURE] <= INT32_MAX;
}

static tvmb_status make_plan(const tvmb_call *call, void *memory, size_t *scratch_size)
{
    attention_plan *plan = memory;
    const tvmb_view *query = call->inputs[0];
    const int64_t *values = call->inputs[2]->shape;
    int64_t depth = query->shape[FEATURE];
    int64_t groups = values[BATCH] * values[HEAD];
    *plan = (attention_plan){.group_heads = query->shape[HEAD] / values[HEAD]};
    plan->queries = query->shape[POSITION] * plan->group_heads;
    for (int axis = 0; axis < 4 && call->input_count > 3; axis++)
        plan->mask_strides[axis] = view_stride(call->inputs[3], axis + call->inputs[3]->rank - 4);

    double work = (double)groups * (double)(plan->queries + TILE_ROWS) * (double)values[POSITION] *
                  (double)(depth + values[FEATURE] + SOFTMAX_WORK);
    plan->parallel = call->threads > 1 && work >= PARALLEL_WORK;
    int64_t blocks = int_ceil_divide(plan->queries, BLOCK_QUERIES);
    if (plan->parallel)
        blocks = int_max(blocks, int_ceil_divide(2 * (int64_t)call->threads, groups));
    plan->block_queries = int_round_up(int_ceil_divide(plan->queries, blocks), TILE_ROWS);
    plan->blocks = int_ceil_divide(plan->queries, plan->block_queries);

    plan->packing_floats = SIMD_NAME(product_packing_size)(int_max(depth, BLOCK_KEYS));
    int64_t query_floats = BLOCK_KEYS + (query->strides[FEATURE] == 1 ? 0 : depth);
    return SIMD_NAME(product_plan_scratch)(call,
                                           plan->packing_floats + BLOCK_QUERIES * query_floats,
                                           &plan->scratch_stride, scratch_size);
}

static void list_queries(query_block *block, const attention_job *job, int64_t batch, int64_t group,
                         int64_t first, float *scores)
{
    const attention_plan *plan = job->plan;
    const attention_attributes *attributes = job->call->attributes;
    const tvmb_view *query = job->call->inputs[0];
    const int64_t *shape = job->call->outputs[0]->shape;
    int64_t keys = job->call->inputs[1]->shape[POSITION];
    int64_t offset = attributes->causal ? int_min(attributes->causal_offset, keys) : keys;
    int64_t position = first / plan->group_heads;
    int64_t member = first % plan->group_heads;

    block->count = (int)int_min(plan->block_queries, plan->queries - first);
    block->converted_offset = INT64_MIN;
    for (int row = 0; row < block->count; row++) {
        int64_t head = group * plan->group_heads + member;
        block->vectors[row] = (const float *)query->data + batch * query->strides[BATCH] +
                              position * query->strides[POSITION] + head * query->strides[HEAD];
        block->score_offsets[row] = row * BLOCK_KEYS;
        block->scores[row] = scores + block->score_offsets[row];
        block->result_offsets[row] =
            ((batch * shape[POSITION] + position) * shape[HEAD] + head) * shape[FEATURE];
        block->mask_offsets[row] = batch * plan->mask_strides[0] + head * plan->mask_strides[1] +
                                   position * plan->mask_strides[2];
        block->visible[row] = int_max(0, int_min(position + offset + 1, keys));
        block->largest[row] = -INFINITY;
        block->total[row] = 0;
        if (++member == plan->group_heads) {
            member = 0;
            position++;
        }
    }

    float *copy = scores + BLOCK_QUERIES * BLOCK_KEYS;
    for (int row = 0; row < block->count && query->strides[FEATURE] != 1; row++) {
        for (int64_t k = 0; k < query->shape[FEATURE]; k++)
            copy[k] = block->vectors[row][k * query->strides[FEATURE]];
        block->vectors[row] = copy;
        copy += query->shape[FEATURE];
    }
}

/* What is added to a query's scores for `count` keys; NULL for nothing. */
static const float *mask_row(query_block *block, const attention_job *job, int row, int64_t key,
                             int count)
{
    if (job->call->input_count < 4)
        return NULL;
    const tvmb_view *mask = job->call->inputs[3];
    int64_t stride = job->plan->mask_strides[3];
    int64_t offset = block->mask_offsets[row] + key * stride;
    if (mask->dtype == TVMB_F32 && stride == 1)
        return (const float *)mask->data + offset;
    if (offset == block->converted_offset)
        return block->converted;

    static const float added[] = {-INFINITY, 0};
    block->converted_offset = offset;
    for (int i = 0; i < count; i++, offset += stride) {
        block->converted[i] = mask->dtype == TVMB_F32
                                  ? ((const float *)mask->data)[offset]
                                  : added[((const uint8_t *)mask->data)[offset] != 0];
    }
    return block->converted;
}

/* Scales and masks the scores, fills their last vector with minus infinity, and gives the largest
 * that is a number. */
static float adjust_scores(float *scores, int count, float scale, const float *mask)
{
    vfloat largest = vf_splat(-INFINITY);
    for (int at = 0; at < count; at += SIMD_WIDTH) {
        vfloat score = vf_load(scores + at) * scale;
        if (mask)
            score += vf_load_up_to(mask + at, count - at);
        if (count - at < SIMD_WIDTH)
            score = vf_select(vmask_first(count - at), score, vf_splat(-INFINITY));
        vf_store(scores + at, score);
        largest = vf_at_least(largest, score);
    }
    UNROLLED
    for (int distance = SIMD_WIDTH / 2; distance; distance /= 2)
        largest = vf_at_least(largest, vf_swap_lanes(largest, distance));
    return largest[0];
}

SIMD_INLINE vfloat weigh_vectors(float *scores, int vectors, float largest, vfloat total)
{
    vfloat weights[SIMD_MAX_EACH];
    UNROLLED
    for (int i = 0; i < vectors; i++)
        weights[i] = (vf_load(scores + i * SIMD_WIDTH) - largest) * LOG2_E;
    vf_exp2_quick_each(weights, vectors);
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        vf_store(scores + i * SIMD_WIDTH, weights[i]);
        total += weights[i];
    }
    return total;
}

/* Turns adjusted scores into exp(score - largest), and gives their sum. */
static float weigh_scores(float *scores, int count, float largest)
{
    vfloat total = vf_zero();
    int at = 0;
    for (; at + (SIMD_MAX_EACH - 1) * SIMD_WIDTH < count; at += SIMD_MAX_EACH * SIMD_WIDTH)
        total = weigh_vectors(scores + at, SIMD_MAX_EACH, largest, total);
    for (; at < count; at += SIMD_WIDTH)
        total = weigh_vectors(scores + at, 1, largest, total);
    return vf_reduce_sum(total);
}

static void scale_row(float *row, int64_t count, float factor)
{
    for (int64_t at = 0; at < count; at += SIMD_WIDTH)
        vf_store_up_to(row + at, vf_load_up_to(row + at, count - at) * factor, count - at);
}

/* Turns a block of scores into weights, and brings the results so far to their scale. In two
 * passes, so that neighbouring rows do not wait for each other's reductions. */
static void update_softmax(query_block *block, const attention_job *job, float *scores, int64_t key,
                           int count)
{
    const attention_attributes *attributes = job->call->attributes;
    const tvmb_view *output = job->call->outputs[0];
    for (int row = 0; row < block->count; row++) {
        int visible = (int)int_max(0, int_min(block->visible[row] - key, count));
        float largest = adjust_scores(scores + row * BLOCK_KEYS, visible, (float)attributes->scale,
                                      mask_row(block, job, row, key, count));
        if (largest <= block->largest[row])
            continue;
        if (key) {
            float factor = vf_exp2_quick(vf_splat((block->largest[row] - largest) * LOG2_E))[0];
            block->total[row] *= factor;
            scale_row((float *)output->data + block->result_offsets[row], output->shape[FEATURE],
                      factor);
        }
        block->largest[row] = largest;
    }
    for (int row = 0; row < block->count; row++) {
        int visible = (int)int_max(0, int_min(block->visible[row] - key, count));
        float *weights = scores + row * BLOCK_KEYS;
        float largest = block->largest[row] == -INFINITY ? 0 : block->largest[row];
        block->total[row] += weigh_scores(weights, visible, largest);
        if (visible < count)
            memset(weights + visible, 0, (size_t)(count - visible) * sizeof(float));
    }
}

static void normalise(const query_block *block, const tvmb_call *call)
{
    const attention_attributes *attributes = call->attributes;
    int64_t features = call->outputs[0]->shape[FEATURE];
    for (int row = 0; row < block->count; row++) {
        float *result = (float *)call->outputs[0]->data + block->result_offsets[row];
        if (block->total[row] != 0) {
            scale_row(result, features, 1 / block->total[row]);
            continue;
        }
        for (int64_t at = 0; at < features; at++)
            result[at] = attributes->zero_masked_rows ? 0 : NAN;
    }
}

static const float *head_at(const tvmb_view *view, int64_t batch, int64_t position, int64_t head)
{
    return (const float *)view->data + batch * view->strides[BATCH] +
           position * view->strides[POSITION] + head * view->strides[HEAD];
}

static void attend(void *argument, int64_t index, int worker)
{
    const attention_job *job = argument;
    const attention_plan *plan = job->plan;
    const tvmb_view *keys = job->call->inputs[1];
    const tvmb_view *values = job->call->inputs[2];
    int64_t batch = index / plan->blocks / keys->shape[HEAD];
    int64_t group = index / plan->blocks % keys->shape[HEAD];
    float *packing = job->scratch + worker * plan->scratch_stride;
    float *scores = packing + plan->packing_floats;
    query_block block;
    list_queries(&block, job, batch, group, index % plan->blocks * plan->block_queries, scores);

    product_block scoring = {
        .rows = block.count,
        .taps = 1,
        .depth = keys->shape[FEATURE],
        .sources = block.vectors,
        .weights = matrix_strided(NULL, view_stride(keys, FEATURE), view_stride(keys, POSITION)),
        .out = scores,
        .offsets = block.score_offsets,
        .packing = packing,
    };
    scoring.by_dots =
        product_suits_dots(&scoring.weights, plan->queries, keys->shape[POSITION], scoring.depth);
    finish adding = {0};
    product_block mixing = {
        .rows = block.count,
        .taps = 1,
        .sources = block.scores,
        .weights =
            matrix_strided(NULL, view_stride(values, POSITION), view_stride(values, FEATURE)),
        .columns = values->shape[FEATURE],
        .out = job->call->outputs[0]->data,
        .offsets = block.result_offsets,
        .ending = &adding,
        .packing = packing,
    };
    int64_t visible = block.visible[block.count - 1];
    for (int64_t key = 0; key < visible; key += BLOCK_KEYS) {
        int count = (int)int_min(BLOCK_KEYS, visible - key);
        scoring.columns = count;
        scoring.weights.data = head_at(keys, batch, key, group);
        SIMD_NAME(product_multiply)(&scoring);
        update_softmax(&block, job, scores, key, count);
        mixing.depth = count;
        mixing.weights.data = head_at(values, batch, key, group);
        SIMD_NAME(product_multiply)(&mixing);
        adding.residual = mixing.out;
    }
    normalise(&block, job->call);
}

static tvmb_status run(const tvmb_call *call, const void *memory, tvmb_context *context)
{
    const attention_plan *plan = memory;
    const int64_t *keys = call->inputs[1]->shape;
    attention_job job = {plan, call, tvmb_scratch(context)};
    SIMD_NAME(product_run_tasks)
    (context, plan->parallel, keys[BATCH] * keys[HEAD] * plan->blocks, attend, &job);
    return NULL;
}

const tvmb_implementation SIMD_NAME(attention_f32) = {
    VECTOR_IMPLEMENTATION("attention", "attention_f32", 0),
    .plan_size = sizeof(attention_plan),
    .supports = supports,
    .plan = make_plan,
    .run = run,
};
