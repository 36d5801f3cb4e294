/* f32 attention. A task takes a block of queries through the keys a block at a time, keeping for
 * each query the largest score so far and the sum of its weights. A block of keys and values is
 * packed once, and meets the queries a band at a time, so that the scores never leave L1. The heads
 * of a group are further queries against the same keys. */
#include "kernels/base/context.h"
#include "kernels/cpu/vector/attending.h"
#include "kernels/cpu/vector/partition.h"
#include "kernels/cpu/vector/table.h"

enum {
    BLOCK_QUERIES = 264, /* whole bands, and enough to make packing the keys cheap */
    BLOCK_KEYS = 256,
    BLOCK_FLOATS = 32768, /* of keys and values, which with large heads limits them: a part of L2 */
    BAND_QUERIES = 2 * TILE_ROWS,
    /* An odd number of cache lines, so that a band's rows do not compete for one set. */
    SCORE_STRIDE = BLOCK_KEYS + PANEL_WIDTH,
    TASKS_PER_THREAD = 4,
    /* Multiply-adds worth waking the pool for, and what a score's softmax counts as. */
    PARALLEL_WORK = 8192 * SIMD_WIDTH,
    SOFTMAX_WORK = 32,
};

/* Results are their own residual, which a second piece would find overwritten. */
_Static_assert((int)BLOCK_KEYS <= (int)PIECE_DEPTH, "a block of keys is summed in one piece");

typedef struct attention_plan {
    int64_t group_heads;
    int64_t queries; /* of one group in one batch entry, the head changing fastest */
    int64_t block_queries;
    int64_t block_keys;
    int64_t blocks;
    bool parallel;
    bool packs;              /* the keys and values are worth packing for more than one band */
    int64_t mask_strides[4]; /* by batch entry, head, query and key */
    /* A worker's scratch holds packed keys, packed values, scores and scaled queries. */
    int64_t values_at;
    int64_t scores_at;
    int64_t scratch_stride;
} attention_plan;

typedef struct attention_job {
    const attention_plan *plan;
    const tvmb_call *call;
    float *scratch;
    stop_signal *stop;
} attention_job;

/* A task's queries, and the block of keys that they have reached. */
typedef struct query_block {
    int64_t batch;
    int64_t group;
    int count;
    const float *vectors[BLOCK_QUERIES];
    int64_t result_offsets[BLOCK_QUERIES];
    int64_t mask_offsets[BLOCK_QUERIES];
    int64_t visible[BLOCK_QUERIES]; /* how many keys each may see */
    float largest[BLOCK_QUERIES];
    float total[BLOCK_QUERIES]; /* of exp(score - largest) */

    int64_t first_key;
    int keys;

    /* The last row of the mask that was read, which consecutive queries often share. */
    int64_t mask_offset;
    const float *mask;
    float converted[BLOCK_KEYS];
} query_block;

static tvmb_status plan_scratch(attention_plan *plan, const tvmb_call *call, size_t *scratch_size)
{
    int64_t depth = call->inputs[0]->shape[FEATURE];
    int64_t width = int_round_up(call->inputs[2]->shape[FEATURE], PANEL_WIDTH);
    int64_t keys = call->inputs[2]->shape[POSITION];
    int64_t most_keys = int_min(int_max(BLOCK_FLOATS / (depth + width), TILE_COLUMNS), BLOCK_KEYS);
    most_keys -= most_keys % PANEL_WIDTH;
    plan->block_keys =
        int_round_up(int_ceil_divide(keys, int_ceil_divide(keys, most_keys)), PANEL_WIDTH);

    plan->packs = plan->block_queries > BAND_QUERIES;
    plan->values_at = plan->block_keys * depth;
    plan->scores_at = plan->packs ? plan->block_keys * (depth + width)
                                  : SIMD_NAME(product_packing_size)(int_max(depth, BLOCK_KEYS));
    int64_t floats = plan->scores_at + BAND_QUERIES * SCORE_STRIDE + plan->block_queries * depth;
    return SIMD_NAME(product_plan_scratch)(call, floats, &plan->scratch_stride, scratch_size);
}

static tvmb_status make_plan(const tvmb_call *call, void *memory, size_t *scratch_size)
{
    attention_plan *plan = memory;
    const int64_t *queries = call->inputs[0]->shape;
    const int64_t *values = call->inputs[2]->shape;
    int64_t groups = values[BATCH] * values[HEAD];
    *plan = (attention_plan){.group_heads = queries[HEAD] / values[HEAD]};
    plan->queries = queries[POSITION] * plan->group_heads;
    find_mask_strides(call, plan->mask_strides);

    double work = (double)groups * (double)(plan->queries + TILE_ROWS) * (double)values[POSITION] *
                  (double)(queries[FEATURE] + values[FEATURE] + SOFTMAX_WORK);
    plan->parallel = call->threads > 1 && work >= PARALLEL_WORK;
    int64_t blocks = int_ceil_divide(plan->queries, BLOCK_QUERIES);
    if (plan->parallel)
        blocks =
            int_max(blocks, int_ceil_divide(TASKS_PER_THREAD * (int64_t)call->threads, groups));
    plan->block_queries = int_round_up(int_ceil_divide(plan->queries, blocks), TILE_ROWS);
    plan->blocks = int_ceil_divide(plan->queries, plan->block_queries);
    return plan_scratch(plan, call, scratch_size);
}

static void list_queries(query_block *block, const attention_job *job, int64_t first)
{
    const attention_plan *plan = job->plan;
    const int64_t *shape = job->call->outputs[0]->shape;
    int64_t position = first / plan->group_heads;
    int64_t member = first % plan->group_heads;

    block->count = (int)int_min(plan->block_queries, plan->queries - first);
    for (int row = 0; row < block->count; row++) {
        int64_t head = block->group * plan->group_heads + member;
        block->vectors[row] = head_at(job->call->inputs[0], block->batch, position, head);
        block->result_offsets[row] =
            ((block->batch * shape[POSITION] + position) * shape[HEAD] + head) * shape[FEATURE];
        block->mask_offsets[row] = block->batch * plan->mask_strides[0] +
                                   head * plan->mask_strides[1] + position * plan->mask_strides[2];
        block->visible[row] = count_visible(job->call, position);
        block->largest[row] = -INFINITY;
        block->total[row] = 0;
        if (++member == plan->group_heads) {
            member = 0;
            position++;
        }
    }
}

/* Scaling the queries spares scaling the scores, and makes them contiguous. */
static void scale_queries(query_block *block, const tvmb_call *call, float *copy)
{
    float scale = (float)((const attention_attributes *)call->attributes)->scale;
    int64_t depth = call->inputs[0]->shape[FEATURE];
    int64_t stride = call->inputs[0]->strides[FEATURE];
    for (int row = 0; row < block->count; row++, copy += depth) {
        if (stride == 1)
            scale_row(copy, block->vectors[row], depth, scale);
        for (int64_t k = 0; k < depth && stride != 1; k++)
            copy[k] = block->vectors[row][k * stride] * scale;
        block->vectors[row] = copy;
    }
}

static bool is_zero(const float *row, int count)
{
    for (int at = 0; at < count; at += SIMD_WIDTH) {
        if (vmask_any((vmask)~vf_equal(vf_load_up_to(row + at, count - at), vf_zero())))
            return false;
    }
    return true;
}

/* What is added to a query's scores for the block's keys; NULL for nothing. */
static const float *mask_row(query_block *block, const attention_job *job, int row)
{
    if (job->call->input_count < 4 || block->mask_offsets[row] == block->mask_offset)
        return block->mask;
    const tvmb_view *mask = job->call->inputs[3];
    int64_t stride = job->plan->mask_strides[3];
    int64_t offset = block->mask_offsets[row] + block->first_key * stride;
    block->mask_offset = block->mask_offsets[row];
    if (mask->dtype == TVMB_F32 && stride == 1) {
        block->mask = (const float *)mask->data + offset;
    } else {
        convert_mask(block->converted, mask, offset, stride, block->keys);
        block->mask = block->converted;
    }
    if (!job->plan->mask_strides[2] && is_zero(block->mask, block->keys))
        block->mask = NULL;
    return block->mask;
}

static int visible_keys(const query_block *block, int row)
{
    return (int)int_max(0, int_min(block->visible[row] - block->first_key, block->keys));
}

/* Turns a band's scores into weights, and brings its results so far to their scale. In two passes,
 * so that neighbouring rows do not wait for each other's reductions. */
static void update_softmax(query_block *block, const attention_job *job, int first,
                           const product_block *band)
{
    const tvmb_view *output = job->call->outputs[0];
    for (int row = first; row < first + band->rows; row++) {
        float *scores = band->out + (row - first) * SCORE_STRIDE;
        const float *mask = mask_row(block, job, row);
        float before = block->largest[row];
        float largest = mask ? scores_mask(scores, visible_keys(block, row), mask)
                             : scores_mask(scores, visible_keys(block, row), NULL);
        block->largest[row] = largest = largest > before ? largest : before;
        if (block->first_key) {
            float *result = (float *)output->data + block->result_offsets[row];
            float factor = rescaling(before, largest);
            block->total[row] *= factor;
            scale_row(result, result, output->shape[FEATURE], factor);
        }
    }
    for (int row = first; row < first + band->rows; row++) {
        float *weights = band->out + (row - first) * SCORE_STRIDE;
        int visible = visible_keys(block, row);
        float largest = block->largest[row] == -INFINITY ? 0 : block->largest[row];
        block->total[row] += scores_weigh(weights, visible, largest);
        if (visible < band->columns)
            memset(weights + visible, 0, (size_t)(band->columns - visible) * sizeof(float));
    }
}

/* Heads lie a whole position apart, which hardware prefetchers do not follow. So each band
 * prefetches its share of the positions that come next: the next block's, or the next head's. */
static void prefetch_heads(const query_block *block, const tvmb_view *view, int first, int rows)
{
    int64_t position = block->first_key + block->keys;
    int64_t head = block->group + (position >= view->shape[POSITION]);
    position = head == block->group ? position : 0;
    if (head >= view->shape[HEAD] || view->strides[FEATURE] != 1)
        return;
    int64_t end = position + block->keys * (first + rows) / block->count;
    end = int_min(end, view->shape[POSITION]);
    for (position += block->keys * first / block->count; position < end; position++) {
        const float *vector = head_at(view, block->batch, position, head);
        for (int64_t at = 0; at < view->shape[FEATURE]; at += PANEL_WIDTH)
            prefetch((uintptr_t)(vector + at));
    }
}

/* The two products of a band, whose `weights` are the block's keys and its values. */
typedef struct band_products {
    product_block scoring;
    product_block mixing;
    finish adding;
    const float *scores[BAND_QUERIES];
    int64_t score_offsets[BAND_QUERIES];
} band_products;

static void describe_products(band_products *band, const attention_job *job, float *scratch)
{
    float *scores = scratch + job->plan->scores_at;
    for (int row = 0; row < BAND_QUERIES; row++) {
        band->score_offsets[row] = row * SCORE_STRIDE;
        band->scores[row] = scores + band->score_offsets[row];
    }
    band->adding = (finish){0};
    band->scoring = (product_block){
        .taps = 1,
        .depth = job->call->inputs[1]->shape[FEATURE],
        .out = scores,
        .offsets = band->score_offsets,
        .packing = scratch,
        .weights_cached = true,
        .results_cached = true,
    };
    band->mixing = (product_block){
        .taps = 1,
        .sources = band->scores,
        .columns = job->call->inputs[2]->shape[FEATURE],
        .out = job->call->outputs[0]->data,
        .ending = &band->adding,
        .packing = scratch,
        .weights_cached = true,
    };
}

static void fetch_keys(band_products *band, const query_block *block, const attention_job *job,
                       float *scratch)
{
    const tvmb_view *keys = job->call->inputs[1];
    const tvmb_view *values = job->call->inputs[2];
    matrix *by_key = &band->scoring.weights;
    matrix *by_value = &band->mixing.weights;
    *by_key = matrix_strided(head_at(keys, block->batch, block->first_key, block->group),
                             view_stride(keys, FEATURE), view_stride(keys, POSITION));
    *by_value = matrix_strided(head_at(values, block->batch, block->first_key, block->group),
                               view_stride(values, POSITION), view_stride(values, FEATURE));
    band->scoring.by_dots =
        product_suits_dots(by_key, job->plan->queries, keys->shape[POSITION], keys->shape[FEATURE]);
    if (!job->plan->packs)
        return;
    if (!band->scoring.by_dots)
        *by_key = SIMD_NAME(matrix_pack)(scratch, by_key, keys->shape[FEATURE], block->keys);
    *by_value = SIMD_NAME(matrix_pack)(scratch + job->plan->values_at, by_value, block->keys,
                                       values->shape[FEATURE]);
}

static void attend_band(band_products *band, query_block *block, const attention_job *job,
                        int first)
{
    int rows = (int)int_min(BAND_QUERIES, block->count - first);
    int keys = visible_keys(block, first + rows - 1);
    if (!keys)
        return;
    band->scoring.rows = band->mixing.rows = rows;
    band->scoring.columns = band->mixing.depth = keys;
    band->scoring.sources = block->vectors + first;
    band->mixing.offsets = block->result_offsets + first;
    band->mixing.results_cached = block->first_key > 0;
    band->adding.residual = block->first_key ? band->mixing.out : NULL;
    SIMD_NAME(product_multiply)(&band->scoring);
    if (job->plan->packs)
        prefetch_heads(block, job->call->inputs[1], first, rows);
    update_softmax(block, job, first, &band->scoring);
    if (job->plan->packs)
        prefetch_heads(block, job->call->inputs[2], first, rows);
    SIMD_NAME(product_multiply)(&band->mixing);
}

static void attend(void *argument, int64_t index, int worker)
{
    const attention_job *job = argument;
    const attention_plan *plan = job->plan;
    int64_t groups = job->call->inputs[1]->shape[HEAD];
    float *scratch = job->scratch + worker * plan->scratch_stride;
    query_block block;
    block.batch = index / plan->blocks / groups;
    block.group = index / plan->blocks % groups;
    list_queries(&block, job, index % plan->blocks * plan->block_queries);
    scale_queries(&block, job->call, scratch + plan->scores_at + BAND_QUERIES * SCORE_STRIDE);
    band_products band;
    describe_products(&band, job, scratch);

    int64_t visible = block.visible[block.count - 1];
    for (block.first_key = 0; block.first_key < visible; block.first_key += plan->block_keys) {
        if (must_stop(job->stop))
            return;
        block.keys = (int)int_min(plan->block_keys, visible - block.first_key);
        block.mask_offset = INT64_MIN;
        block.mask = NULL;
        fetch_keys(&band, &block, job, scratch);
        for (int first = 0; first < block.count; first += BAND_QUERIES)
            attend_band(&band, &block, job, first);
    }
    float *results = job->call->outputs[0]->data;
    for (int row = 0; row < block.count; row++)
        normalise_result(results + block.result_offsets[row], block.total[row], job->call);
}

static tvmb_status run(const tvmb_call *call, const void *memory, tvmb_context *context)
{
    const attention_plan *plan = memory;
    const int64_t *keys = call->inputs[1]->shape;
    attention_job job = {plan, call, tvmb_scratch(context), context->stop};
    SIMD_NAME(product_run_tasks)
    (context, plan->parallel, keys[BATCH] * keys[HEAD] * plan->blocks, attend, &job);
    return NULL;
}

const tvmb_implementation SIMD_NAME(attention_f32) = {
    VECTOR_IMPLEMENTATION("attention", "attention_f32", 0),
    .plan_size = sizeof(attention_plan),
    .supports = can_attend,
    .plan = make_plan,
    .run = run,
};
