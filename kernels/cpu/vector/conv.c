/* The f32 convolution, as products whose rows are output pixels. A block of pixels runs across
 * lines and images, so that small maps fill tiles too. */
#include "kernels/base/context.h"
#include "kernels/base/integer.h"
#include "kernels/cpu/vector/depthwise.h"
#include "kernels/cpu/vector/loops.h"
#include "kernels/cpu/vector/partition.h"
#include "kernels/cpu/vector/table.h"
#include "kernels/cpu/vector/thin_groups.h"
#include "kernels/cpu/window.h"

enum {
    TABLE_FLOATS = 32768, /* the room for a block's pointers and patches: a part of L2 */
    POINTER_FLOATS = sizeof(int64_t) / sizeof(float),
    /* A depthwise term loads an operand of its own, and so takes as long as this many others. */
    DEPTHWISE_COST = 2,
};

typedef struct conv_plan {
    conv_geometry geometry;
    partition cut;  /* of one group in one phase */
    int64_t groups; /* 1 if they are depthwise or thin, and so all go together */
    bool is_thin;
    matrix weights;
    /* A worker's scratch holds packed weights, tap rows, sources, patches and zeros, in that order.
     */
    int64_t tap_rows_at;
    int64_t sources_at;
    int64_t patches_at;
    int64_t zeros_at;
    int64_t zero_count;
    int64_t scratch_stride;
    product_epilogue epilogue;
} conv_plan;

typedef struct conv_job {
    const conv_plan *plan;
    const tvmb_call *call;
    matrix weights;
    finish ending;
    float *scratch;
    stop_signal *stop;
} conv_job;

static bool supports(const tvmb_call *call)
{
    const conv_attributes *attributes = call->attributes;
    /* Narrow weights are widened in whole vectors, which a group need not start on. */
    if (layout_is_narrow(call->inputs[1]->layout) && attributes->groups > 1)
        return false;
    return call->inputs[0]->dtype == TVMB_F32 && call->outputs[0]->dtype == TVMB_F32 &&
           conv_geometry_fits(call);
}

/* Lays out the scratch, by the weights' shape alone, and gives the most pixels in a block. */
static int64_t plan_table(conv_plan *plan)
{
    const conv_geometry *geometry = &plan->geometry;
    int64_t length = geometry->most_taps * geometry->tap_depth;
    int64_t patch_floats = geometry->joins_taps ? length : 0;
    int64_t pixels = TABLE_FLOATS / (geometry->most_taps * POINTER_FLOATS + patch_floats);
    pixels = int_min(int_max(pixels, TILE_ROWS), PRODUCT_MAX_ROWS);

    bool packs = !geometry->is_depthwise && (!plan->weights.padded || plan->groups > 1);
    plan->tap_rows_at = plan->is_thin ? length * SIMD_WIDTH
                        : packs       ? SIMD_NAME(product_packing_size)(length)
                                      : 0;
    plan->sources_at = plan->tap_rows_at + geometry->most_taps * POINTER_FLOATS;
    plan->patches_at = plan->sources_at + pixels * geometry->most_taps * POINTER_FLOATS;
    plan->zeros_at = int_round_up(plan->patches_at + pixels * patch_floats, PANEL_WIDTH);
    plan->zero_count = int_max(geometry->channels / plan->groups, geometry->tap_depth);
    return pixels;
}

static tvmb_status make_plan(const tvmb_call *call, void *memory, size_t *scratch_size)
{
    conv_plan *plan = memory;
    const conv_attributes *attributes = call->attributes;
    const conv_geometry *geometry = &plan->geometry;
    conv_geometry_read(&plan->geometry, call);
    product_epilogue_plan(&plan->epilogue, attributes->epilogue, call, SIMD_NAME(vector_loop));

    plan->is_thin = attributes->groups > 1 &&
                    groups_are_thin(geometry->depth, geometry->outputs / attributes->groups);
    plan->groups = geometry->is_depthwise || plan->is_thin ? 1 : attributes->groups;
    plan->weights = matrix_of_weights(call->inputs[1]);

    product_size size = {
        .count = geometry->phases * plan->groups,
        .rows = geometry->most_pixels,
        .columns = geometry->outputs / plan->groups,
        .length =
            geometry->most_taps * (geometry->is_depthwise ? DEPTHWISE_COST : geometry->tap_depth),
        .row_footprint = geometry->channels / plan->groups,
        .max_rows = plan_table(plan),
    };
    plan->cut = SIMD_NAME(product_partition)(&size, call);
    return SIMD_NAME(product_plan_scratch)(call, plan->zeros_at + plan->zero_count,
                                           &plan->scratch_stride, scratch_size);
}

static void convolve_block(void *argument, int64_t index, int worker)
{
    const conv_job *job = argument;
    const conv_plan *plan = job->plan;
    const conv_geometry *geometry = &plan->geometry;

    /* Groups and phases change fastest, since they read the same pixels. */
    int64_t group = index % plan->groups;
    index /= plan->groups;
    conv_phase phase = conv_phase_of(geometry, index % geometry->phases);
    product_block block = {.taps = phase.taps,
                           .depth = geometry->tap_depth,
                           .ending = &job->ending,
                           .stop = job->stop};
    int64_t first = SIMD_NAME(partition_block)(&plan->cut, index / geometry->phases, &block);
    if (first >= phase.pixels)
        return;
    block.rows = (int)int_min(block.rows, phase.pixels - first);
    block.column += group * plan->cut.columns;

    float *scratch = job->scratch + worker * plan->scratch_stride;
    int64_t offsets[PRODUCT_MAX_ROWS];
    conv_table table = {
        .input = (const float *)job->call->inputs[0]->data + group * geometry->depth,
        .zeros = memset(scratch + plan->zeros_at, 0, (size_t)plan->zero_count * sizeof(float)),
        .first_pixel = first,
        .pixels = block.rows,
        .sources = (const float **)(scratch + plan->sources_at),
        .tap_rows = (int64_t *)(scratch + plan->tap_rows_at),
        .offsets = offsets,
        .patches = scratch + plan->patches_at,
    };
    conv_table_fill(&table, geometry, &phase);

    block.sources = table.sources;
    block.tap_rows = table.tap_rows;
    block.weights = job->weights;
    block.out = job->call->outputs[0]->data;
    block.offsets = offsets;
    block.packing = scratch;
    if (geometry->is_depthwise)
        SIMD_NAME(depthwise_multiply)(&block);
    else if (plan->is_thin)
        SIMD_NAME(thin_groups_multiply)(&block);
    else
        SIMD_NAME(product_multiply)(&block);
    if (geometry->phases == 1 && plan->groups == 1)
        product_epilogue_complete(&plan->epilogue, job->call,
                                  (region){first, block.rows, block.column, block.columns});
}

static tvmb_status run(const tvmb_call *call, const void *memory, tvmb_context *context)
{
    const conv_plan *plan = memory;
    narrow_matrix narrow;
    conv_job job = {plan,
                    call,
                    matrix_bind(plan->weights, call->inputs[1], &narrow),
                    product_epilogue_bind(&plan->epilogue, call),
                    tvmb_scratch(context),
                    context->stop};
    int64_t products = plan->geometry.phases * plan->groups;
    SIMD_NAME(product_run_tasks)
    (context, plan->cut.parallel, products * partition_blocks(&plan->cut), convolve_block, &job);
    /* The blocks of phases and groups are too scattered for a program to run on. */
    if (products > 1)
        SIMD_NAME(product_complete_all)(&plan->epilogue, call, context);
    return NULL;
}

const tvmb_implementation SIMD_NAME(conv_f32) = {
    VECTOR_IMPLEMENTATION("conv", "conv_f32", 0),
    .layouts = 1U << TVMB_LAYOUT_PANELS | 1U << TVMB_LAYOUT_NARROW,
    .plan_size = sizeof(conv_plan),
    .supports = supports,
    .plan = make_plan,
    .run = run,
    PARTITION_KNOBS,
};
