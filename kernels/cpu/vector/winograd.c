/* The f32 Winograd convolution (see kernels/ops/winograd.h). A task transforms a block of input
 * squares, multiplies them by a range of the weights' columns at each of the size^2 places of a
 * square, and transforms those products into outputs, all within one core's caches. */
#include "kernels/ops/winograd.h"
#include "kernels/base/integer.h"
#include "kernels/cpu/vector/loops.h"
#include "kernels/cpu/vector/partition.h"
#include "kernels/cpu/vector/table.h"
#include "kernels/cpu/window.h"

enum {
    /* At 64 channels, a block's inputs and its products then take 270 KiB each. Fewer squares
     * would fetch the weights more often. */
    BLOCK_SQUARES = 30,
    TASK_COLUMNS = 64,
    MOST_PLACES = WINOGRAD_LARGE * WINOGRAD_LARGE,
};

typedef struct winograd_plan {
    int size;
    int64_t squares_down;
    int64_t squares_across;
    partition cut; /* its rows are squares */
    /* A worker's scratch holds a note of the block that it has transformed, that block, the
     * products, and packed weights. The two in the middle are [place][square][channel]. */
    int64_t input_stride; /* between places */
    int64_t product_stride;
    int64_t scratch_stride;
    product_epilogue epilogue;
} winograd_plan;

typedef struct winograd_job {
    const winograd_plan *plan;
    const tvmb_call *call;
    finish ending;
    float *scratch;
} winograd_job;

/* The first output of a square. */
typedef struct corner {
    int64_t image;
    int64_t y;
    int64_t x;
} corner;

static bool supports(const tvmb_call *call)
{
    return conv_geometry_fits(call);
}

static int64_t products_at(const winograd_plan *plan)
{
    return PANEL_WIDTH + plan->size * plan->size * plan->input_stride;
}

static int64_t packing_at(const winograd_plan *plan)
{
    return products_at(plan) + plan->size * plan->size * plan->product_stride;
}

static void plan_partition(winograd_plan *plan, const tvmb_call *call)
{
    const int64_t *output = call->outputs[0]->shape;
    partition *cut = &plan->cut;
    *cut = (partition){
        .rows = output[0] * plan->squares_down * plan->squares_across,
        .columns = output[3],
        .row_unit = 1,
        .column_unit = TILE_COLUMNS,
        .column_blocks = int_ceil_divide(output[3], TASK_COLUMNS),
        .parallel = true,
    };
    cut->row_blocks = int_ceil_divide(cut->rows, BLOCK_SQUARES);
    if (cut->row_blocks >= call->threads)
        cut->row_blocks = int_round_up(cut->row_blocks, call->threads);
}

static tvmb_status make_plan(const tvmb_call *call, void *memory, size_t *scratch_size)
{
    winograd_plan *plan = memory;
    const conv_attributes *attributes = call->attributes;
    const tvmb_view *weights = call->inputs[1];
    plan->size = (int)weights->shape[0];
    plan->squares_down = int_ceil_divide(call->outputs[0]->shape[1], plan->size - 2);
    plan->squares_across = int_ceil_divide(call->outputs[0]->shape[2], plan->size - 2);
    plan_partition(plan, call);
    product_epilogue_plan(&plan->epilogue, attributes->epilogue, call, SIMD_NAME(vector_loop));

    /* An odd number of cache lines apart, so that the places do not compete for one set. */
    int64_t channels = int_round_up(weights->shape[2], PANEL_WIDTH);
    plan->input_stride = (BLOCK_SQUARES * channels) | PANEL_WIDTH;
    plan->product_stride = (BLOCK_SQUARES * TASK_COLUMNS) | PANEL_WIDTH;
    int64_t packing =
        weights->layout == TVMB_LAYOUT_PANELS ? 0 : SIMD_NAME(product_packing_size)(channels);
    return SIMD_NAME(product_plan_scratch)(call, packing_at(plan) + packing, &plan->scratch_stride,
                                           scratch_size);
}

static corner corner_of(const winograd_plan *plan, int64_t square)
{
    int64_t line = square / plan->squares_across;
    return (corner){line / plan->squares_down, line % plan->squares_down * (plan->size - 2),
                    square % plan->squares_across * (plan->size - 2)};
}

/* B' x. The rows of opposite points share their even and odd parts. */
SIMD_INLINE void evaluate_line(vfloat *x, int size)
{
    if (size == WINOGRAD_SMALL) {
        vfloat middle = x[1];
        x[0] = x[2] - x[0];
        x[1] = x[2] + middle;
        x[2] = x[2] - middle;
        x[3] = x[3] - middle;
        return;
    }
    const float near = WINOGRAD_NEAR_POINT;
    const float far = WINOGRAD_FAR_POINT;
    vfloat near_even = vf_fma(x[2], vf_splat(-far * far), x[4]);
    vfloat near_odd = vf_fma(x[1], vf_splat(-far * far), x[3]);
    vfloat far_even = vf_fma(x[2], vf_splat(-near * near), x[4]);
    vfloat far_odd = vf_fma(x[1], vf_splat(-near * near), x[3]);
    x[0] = vf_fma(vf_fma(x[0], vf_splat(-far * far), x[2]), vf_splat(-near * near), near_even);
    x[5] = vf_fma(near_odd, vf_splat(-near * near), vf_fma(x[3], vf_splat(-far * far), x[5]));
    x[1] = vf_fma(near_odd, vf_splat(near), near_even);
    x[2] = vf_fma(near_odd, vf_splat(-near), near_even);
    x[3] = vf_fma(far_odd, vf_splat(far), far_even);
    x[4] = vf_fma(far_odd, vf_splat(-far), far_even);
}

/* A' x, into the first size - 2 elements. */
SIMD_INLINE void interpolate_line(vfloat *x, int size)
{
    vfloat near_even = x[1] + x[2];
    vfloat near_odd = x[1] - x[2];
    if (size == WINOGRAD_SMALL) {
        x[0] += near_even;
        x[1] = near_odd + x[3];
        return;
    }
    const float near = WINOGRAD_NEAR_POINT;
    const float far = WINOGRAD_FAR_POINT;
    vfloat far_even = x[3] + x[4];
    vfloat far_odd = x[3] - x[4];
    x[0] += near_even + far_even;
    x[1] = vf_fma(near_odd, vf_splat(near), far_odd * far);
    x[2] = vf_fma(near_even, vf_splat(near * near), far_even * (far * far));
    x[3] = vf_fma(far_odd, vf_splat(far * far * far), x[5]);
    x[3] = vf_fma(near_odd, vf_splat(near * near * near), x[3]);
}

/* One vector of channels of a square, whose pixels are NULL in the padding. */
SIMD_INLINE void transform_channels(float *to, int64_t place_stride, const float *const *pixels,
                                    int64_t channel, int lanes, int size)
{
    vfloat half_done[WINOGRAD_LARGE][WINOGRAD_LARGE];
    vfloat line[WINOGRAD_LARGE];
    for (int y = 0; y < size; y++, pixels += size) {
        UNROLLED
        for (int x = 0; x < size; x++)
            line[x] = pixels[x] ? vf_load_up_to(pixels[x] + channel, lanes) : vf_zero();
        evaluate_line(line, size);
        UNROLLED
        for (int x = 0; x < size; x++)
            half_done[x][y] = line[x];
    }
    for (int x = 0; x < size; x++, to += place_stride) {
        UNROLLED
        for (int y = 0; y < size; y++)
            line[y] = half_done[x][y];
        evaluate_line(line, size);
        UNROLLED
        for (int y = 0; y < size; y++)
            vf_store(to + y * size * place_stride + channel, line[y]);
    }
}

SIMD_INLINE void transform_input(const winograd_job *job, corner at, float *to, int size)
{
    const conv_attributes *attributes = job->call->attributes;
    const tvmb_view *input = job->call->inputs[0];
    const int64_t *shape = input->shape;
    const float *pixels[MOST_PLACES];
    for (int down = 0; down < size; down++) {
        int64_t y = at.y + down - attributes->window.pad_low.at[0];
        for (int across = 0; across < size; across++) {
            int64_t x = at.x + across - attributes->window.pad_low.at[1];
            bool inside = (uint64_t)y < (uint64_t)shape[1] && (uint64_t)x < (uint64_t)shape[2];
            int64_t pixel = (at.image * shape[1] + y) * shape[2] + x;
            pixels[down * size + across] =
                inside ? (const float *)input->data + pixel * shape[3] : NULL;
        }
    }
    int64_t channel = 0;
    for (; channel + SIMD_WIDTH <= shape[3]; channel += SIMD_WIDTH)
        transform_channels(to, job->plan->input_stride, pixels, channel, SIMD_WIDTH, size);
    if (channel < shape[3])
        transform_channels(to, job->plan->input_stride, pixels, channel, (int)(shape[3] - channel),
                           size);
}

/* The outputs of a square that lie inside the image. */
typedef struct output_square {
    int rows;
    int columns;
    int64_t offsets[WINOGRAD_LARGE - 2][WINOGRAD_LARGE - 2];
} output_square;

SIMD_INLINE void transform_products(const winograd_job *job, const output_square *square,
                                    const float *products, int64_t column, int lanes, int size)
{
    int64_t place_stride = job->plan->product_stride;
    float *out = job->call->outputs[0]->data;
    vfloat half_done[WINOGRAD_LARGE - 2][WINOGRAD_LARGE];
    vfloat line[WINOGRAD_LARGE];
    for (int x = 0; x < size; x++, products += place_stride) {
        UNROLLED
        for (int y = 0; y < size; y++)
            line[y] = vf_load_up_to(products + y * size * place_stride, lanes);
        interpolate_line(line, size);
        UNROLLED
        for (int y = 0; y < size - 2; y++)
            half_done[y][x] = line[y];
    }
    for (int y = 0; y < square->rows; y++) {
        UNROLLED
        for (int x = 0; x < size; x++)
            line[x] = half_done[y][x];
        interpolate_line(line, size);
        finish_column(&job->ending, line, size - 2, square->columns, lanes, out, square->offsets[y],
                      column);
    }
}

SIMD_INLINE void transform_output(const winograd_job *job, corner at, const float *products,
                                  const product_block *block, int size)
{
    const tvmb_view *output = job->call->outputs[0];
    const int64_t *shape = output->shape;
    output_square square;
    square.rows = (int)int_min(size - 2, shape[1] - at.y);
    square.columns = (int)int_min(size - 2, shape[2] - at.x);
    for (int y = 0; y < size - 2; y++) {
        for (int x = 0; x < size - 2; x++)
            square.offsets[y][x] =
                ((at.image * shape[1] + at.y + y) * shape[2] + at.x + x) * shape[3];
    }
    int64_t done = 0;
    for (; done + SIMD_WIDTH <= block->columns; done += SIMD_WIDTH)
        transform_products(job, &square, products + done, block->column + done, SIMD_WIDTH, size);
    if (done < block->columns)
        transform_products(job, &square, products + done, block->column + done,
                           (int)(block->columns - done), size);
    for (int y = 0; y < square.rows; y++)
        finish_rows(&job->ending, (float *)output->data + block->column, square.offsets[y],
                    square.columns, block->columns);
}

static void multiply_places(const winograd_job *job, product_block block, float *scratch)
{
    const winograd_plan *plan = job->plan;
    const tvmb_view *weights = job->call->inputs[1];
    int places = plan->size * plan->size;
    const float *sources[PRODUCT_MAX_ROWS];
    int64_t offsets[PRODUCT_MAX_ROWS];
    block.taps = 1;
    block.depth = weights->shape[2];
    block.sources = sources;
    block.offsets = offsets;
    block.packing = scratch + packing_at(plan);
    block.weights = matrix_of_weights(weights);
    block.weights.data = matrix_at(&block.weights, 0, block.column);
    block.column = 0;
    block.continues_down = true;
    block.results_cached = true;

    int64_t channels = int_round_up(block.depth, PANEL_WIDTH);
    for (int place = 0; place < places; place++) {
        for (int row = 0; row < block.rows; row++) {
            sources[row] = scratch + PANEL_WIDTH + place * plan->input_stride + row * channels;
            offsets[row] = row * TASK_COLUMNS;
        }
        int64_t first_row = place * block.depth;
        block.tap_rows = &first_row;
        block.out = scratch + products_at(plan) + place * plan->product_stride;
        SIMD_NAME(product_multiply)(&block);
    }
}

SIMD_INLINE void convolve_squares(const winograd_job *job, int64_t index, float *scratch, int size)
{
    const winograd_plan *plan = job->plan;
    product_block block = {0};
    int64_t first = SIMD_NAME(partition_block)(&plan->cut, index, &block);

    /* A worker's consecutive tasks are mostly further columns of the same squares. */
    int64_t *transformed = (int64_t *)scratch;
    int64_t channels = int_round_up(job->call->inputs[0]->shape[3], PANEL_WIDTH);
    for (int row = 0; row < block.rows && *transformed != first; row++)
        transform_input(job, corner_of(plan, first + row), scratch + PANEL_WIDTH + row * channels,
                        size);
    *transformed = first;

    multiply_places(job, block, scratch);
    for (int row = 0; row < block.rows; row++)
        transform_output(job, corner_of(plan, first + row),
                         scratch + products_at(plan) + row * TASK_COLUMNS, &block, size);
}

static void convolve_block(void *argument, int64_t index, int worker)
{
    const winograd_job *job = argument;
    float *scratch = job->scratch + worker * job->plan->scratch_stride;
    if (job->plan->size == WINOGRAD_LARGE)
        convolve_squares(job, index, scratch, WINOGRAD_LARGE);
    else
        convolve_squares(job, index, scratch, WINOGRAD_SMALL);
}

static tvmb_status run(const tvmb_call *call, const void *memory, tvmb_context *context)
{
    const winograd_plan *plan = memory;
    winograd_job job = {plan, call, product_epilogue_bind(&plan->epilogue, call),
                        tvmb_scratch(context)};
    for (int worker = 0; worker < call->threads; worker++)
        *(int64_t *)(job.scratch + worker * plan->scratch_stride) = -1;
    SIMD_NAME(product_run_tasks)
    (context, plan->cut.parallel, partition_blocks(&plan->cut), convolve_block, &job);
    SIMD_NAME(product_complete_all)(&plan->epilogue, call, context);
    return NULL;
}

const tvmb_implementation SIMD_NAME(conv_winograd_f32) = {
    VECTOR_IMPLEMENTATION("conv_winograd", "conv_winograd_f32", 0),
    .layouts = 1U << TVMB_LAYOUT_PANELS,
    .plan_size = sizeof(winograd_plan),
    .supports = supports,
    .plan = make_plan,
    .run = run,
};
