/* The f32 matrix product. Batch axes that share one right operand count as rows, so that a batch of
 * short sequences fills tiles as well as one long one. */
#include "kernels/base/context.h"
#include "kernels/base/integer.h"
#include "kernels/cpu/vector/loops.h"
#include "kernels/cpu/vector/partition.h"
#include "kernels/cpu/vector/table.h"
#include "kernels/ops/ops.h"

enum {
    COPIED_FLOATS = 32768, /* of a left operand whose rows are not contiguous: a part of L2 */
};

typedef struct matmul_plan {
    partition cut;
    int64_t batch_count;
    int64_t depth;
    int64_t left_stride; /* along the sum */
    matrix right;
    int64_t packing_floats; /* a worker's scratch holds these, and then its copied rows */
    int64_t scratch_stride;
    walk batches; /* over both operands */
    walk rows;    /* over the left, within a batch */
    product_epilogue epilogue;
} matmul_plan;

typedef struct matmul_job {
    const matmul_plan *plan;
    const tvmb_call *call;
    matrix right;
    finish ending;
    float *scratch;
    stop_signal *stop;
} matmul_job;

/* A sum of no terms is left to the reference. */
static bool supports(const tvmb_call *call)
{
    const tvmb_view *left = call->inputs[0];
    if (layout_is_narrow(call->inputs[1]->layout) && call->inputs[1]->rank > 2)
        return false;
    return left->dtype == TVMB_F32 && call->outputs[0]->dtype == TVMB_F32 &&
           left->shape[left->rank - 1] > 0 && left->shape[left->rank - 1] <= INT32_MAX;
}

static matrix read_right(const tvmb_view *right)
{
    int last = right->rank - 1;
    if (right->layout != TVMB_LAYOUT_STRIDED)
        return matrix_of_weights(right);
    /* An axis of one element counts as contiguous. */
    return matrix_strided(NULL, right->shape[last - 1] > 1 ? right->strides[last - 1] : 1,
                          right->shape[last] > 1 ? right->strides[last] : 1);
}

static void plan_axes(matmul_plan *plan, const tvmb_call *call)
{
    const tvmb_view *left = call->inputs[0];
    const tvmb_view *output = call->outputs[0];
    int64_t right_strides[TVMB_MAX_RANK] = {0};
    for (int axis = 0; axis < call->inputs[1]->rank - 2; axis++)
        right_strides[axis] = view_panels(call->inputs[1]).strides[axis];
    plan->right = read_right(call->inputs[1]);

    int batch_axes = output->rank - 2;
    while (batch_axes > 0 && !right_strides[batch_axes - 1])
        batch_axes--;
    walk_start(&plan->batches, 2);
    walk_start(&plan->rows, 1);
    for (int axis = 0; axis < output->rank - 1; axis++) {
        walk_axis added = {output->shape[axis], {view_stride(left, axis), right_strides[axis]}};
        walk_add(axis < batch_axes ? &plan->batches : &plan->rows, &added);
    }
    plan->batch_count = walk_count(&plan->batches);
    plan->depth = left->shape[left->rank - 1];
    plan->left_stride = plan->depth > 1 ? left->strides[left->rank - 1] : 1;
}

static tvmb_status make_plan(const tvmb_call *call, void *memory, size_t *scratch_size)
{
    matmul_plan *plan = memory;
    const matmul_attributes *attributes = call->attributes;
    const tvmb_view *output = call->outputs[0];
    plan_axes(plan, call);
    product_epilogue_plan(&plan->epilogue, attributes->epilogue, call, SIMD_NAME(vector_loop));

    product_size size = {
        .count = plan->batch_count,
        .rows = walk_count(&plan->rows),
        .columns = output->shape[output->rank - 1],
        .length = plan->depth,
        .row_footprint = plan->depth,
        .max_rows = PRODUCT_MAX_ROWS,
    };
    int64_t copied_floats = 0;
    if (plan->left_stride != 1) {
        copied_floats = int_max(COPIED_FLOATS, TILE_ROWS * plan->depth);
        size.max_rows = int_min(size.max_rows, copied_floats / plan->depth);
    }
    plan->cut = SIMD_NAME(product_partition)(&size, call);
    plan->packing_floats = plan->right.padded ? 0 : SIMD_NAME(product_packing_size)(plan->depth);
    return SIMD_NAME(product_plan_scratch)(call, plan->packing_floats + copied_floats,
                                           &plan->scratch_stride, scratch_size);
}

/* Goes a short way along each row in turn, since the rows of a transposed matrix share lines. */
static void copy_rows(const matmul_plan *plan, const float **sources, int rows, float *copy)
{
    for (int64_t start = 0; start < plan->depth; start += PANEL_WIDTH / 2) {
        int64_t end = int_min(start + PANEL_WIDTH / 2, plan->depth);
        for (int row = 0; row < rows; row++) {
            for (int64_t k = start; k < end; k++)
                copy[row * plan->depth + k] = sources[row][k * plan->left_stride];
        }
    }
    for (int row = 0; row < rows; row++)
        sources[row] = copy + row * plan->depth;
}

static void multiply_block(void *argument, int64_t index, int worker)
{
    const matmul_job *job = argument;
    const matmul_plan *plan = job->plan;
    const float *sources[PRODUCT_MAX_ROWS];
    int64_t offsets[PRODUCT_MAX_ROWS];
    product_block block = {
        .taps = 1,
        .depth = plan->depth,
        .sources = sources,
        .weights = job->right,
        .out = job->call->outputs[0]->data,
        .offsets = offsets,
        .ending = &job->ending,
        .stop = job->stop,
        .by_dots = product_suits_dots(&job->right, plan->cut.rows, plan->cut.columns, plan->depth),
        .packing = plan->scratch_stride ? job->scratch + worker * plan->scratch_stride : NULL,
    };
    int64_t batch = index / partition_blocks(&plan->cut);
    int64_t first =
        SIMD_NAME(partition_block)(&plan->cut, index % partition_blocks(&plan->cut), &block);
    int64_t first_result = batch * plan->cut.rows + first;

    walk_cursor cursor = {0};
    walk_seek(&plan->batches, &cursor, batch);
    const float *left = (const float *)job->call->inputs[0]->data + cursor.offsets[0];
    block.weights.data += cursor.offsets[1];
    walk_seek(&plan->rows, &cursor, first);
    for (int row = 0; row < block.rows; row++) {
        sources[row] = left + cursor.offsets[0];
        offsets[row] = (first_result + row) * plan->cut.columns;
        walk_next(&plan->rows, &cursor);
    }
    if (plan->left_stride != 1)
        copy_rows(plan, sources, block.rows, block.packing + plan->packing_floats);

    SIMD_NAME(product_multiply)(&block);
    product_epilogue_complete(&plan->epilogue, job->call,
                              (region){first_result, block.rows, block.column, block.columns});
}

static tvmb_status run(const tvmb_call *call, const void *memory, tvmb_context *context)
{
    const matmul_plan *plan = memory;
    narrow_matrix narrow;
    matmul_job job = {plan,
                      call,
                      matrix_bind(plan->right, call->inputs[1], &narrow),
                      product_epilogue_bind(&plan->epilogue, call),
                      tvmb_scratch(context),
                      context->stop};
    SIMD_NAME(product_run_tasks)
    (context, plan->cut.parallel, plan->batch_count * partition_blocks(&plan->cut), multiply_block,
     &job);
    return NULL;
}

const tvmb_implementation SIMD_NAME(matmul_f32) = {
    VECTOR_IMPLEMENTATION("matmul", "matmul_f32", 0),
    .layouts = 1U << TVMB_LAYOUT_PANELS | 1U << TVMB_LAYOUT_NARROW,
    .plan_size = sizeof(matmul_plan),
    .supports = supports,
    .plan = make_plan,
    .run = run,
    PARTITION_KNOBS,
};
