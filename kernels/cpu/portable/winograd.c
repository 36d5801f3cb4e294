/* conv_winograd, straight from its matrices: a square and a few output channels at a time. */
#include "kernels/ops/winograd.h"
#include "kernels/base/integer.h"
#include "kernels/base/view.h"
#include "kernels/cpu/evaluate.h"
#include "kernels/cpu/portable/table.h"

typedef struct winograd_job {
    const tvmb_call *call;
    const mapping *epilogue;
    int size;
    winograd_matrices matrices;
    int64_t squares_down;
    int64_t squares_across;
} winograd_job;

/* The outputs from this pixel on, in one panel of channels. */
typedef struct square {
    int64_t image;
    int64_t y;
    int64_t x;
    int64_t panel;
    int64_t width;
    double sums[PANEL_WIDTH][WINOGRAD_LARGE][WINOGRAD_LARGE];
} square;

typedef double grid[WINOGRAD_LARGE][WINOGRAD_LARGE];

/* Replaces `values` by M values M', for the first `rows` rows of M. */
static void transform(grid values, const double matrix[][WINOGRAD_LARGE], int rows, int size)
{
    grid half = {0};
    for (int row = 0; row < rows; row++) {
        for (int at = 0; at < size * size; at++)
            half[row][at % size] += matrix[row][at / size] * values[at / size][at % size];
    }
    for (int row = 0; row < rows; row++) {
        for (int column = 0; column < rows; column++) {
            values[row][column] = 0;
            for (int k = 0; k < size; k++)
                values[row][column] += half[row][k] * matrix[column][k];
        }
    }
}

static void add_channel(square *target, const winograd_job *job, int64_t channel)
{
    const conv_winograd_attributes *attributes = job->call->attributes;
    const tvmb_view *input = job->call->inputs[0];
    const int64_t *shape = input->shape;
    int size = job->size;
    grid values = {0};
    for (int at = 0; at < size * size; at++) {
        int64_t y = target->y + at / size - attributes->window.pad_low.at[0];
        int64_t x = target->x + at % size - attributes->window.pad_low.at[1];
        if (y < 0 || y >= shape[1] || x < 0 || x >= shape[2])
            continue;
        int64_t pixel = (target->image * shape[1] + y) * shape[2] + x;
        values[at / size][at % size] = ((const float *)input->data)[pixel * shape[3] + channel];
    }
    transform(values, job->matrices.input, size, size);

    panelled weights = view_panels(job->call->inputs[1]);
    for (int at = 0; at < size * size; at++) {
        const float *row = (const float *)weights.data + target->panel * weights.panel_stride +
                           at / size * weights.strides[0] + at % size * weights.strides[1] +
                           channel * weights.strides[2];
        for (int64_t i = 0; i < target->width; i++)
            target->sums[i][at / size][at % size] += values[at / size][at % size] * row[i];
    }
}

static void store_square(square *target, const winograd_job *job)
{
    const tvmb_view *output = job->call->outputs[0];
    const int64_t *shape = output->shape;
    int64_t across = int_min(job->size - 2, shape[2] - target->x);
    for (int64_t i = 0; i < target->width; i++)
        transform(target->sums[i], job->matrices.output, job->size - 2, job->size);
    for (int64_t y = 0; y < int_min(job->size - 2, shape[1] - target->y); y++) {
        int64_t pixel = (target->image * shape[1] + target->y + y) * shape[2] + target->x;
        float *first = (float *)output->data + pixel * shape[3] + target->panel * PANEL_WIDTH;
        for (int64_t x = 0; x < across; x++) {
            for (int64_t i = 0; i < target->width; i++)
                first[x * shape[3] + i] = (float)target->sums[i][y][x];
        }
        epilogue_run(job->epilogue, job->call,
                     (region){pixel, across, target->panel * PANEL_WIDTH, target->width});
    }
}

static void convolve_square(void *argument, int64_t index, int worker)
{
    (void)worker;
    const winograd_job *job = argument;
    int64_t outputs = job->call->outputs[0]->shape[3];
    int64_t line = index / job->squares_across;
    for (int64_t panel = 0; panel * PANEL_WIDTH < outputs; panel++) {
        square target = {
            .image = line / job->squares_down,
            .y = line % job->squares_down * (job->size - 2),
            .x = index % job->squares_across * (job->size - 2),
            .panel = panel,
            .width = int_min(PANEL_WIDTH, outputs - panel * PANEL_WIDTH),
        };
        for (int64_t channel = 0; channel < job->call->inputs[0]->shape[3]; channel++)
            add_channel(&target, job, channel);
        store_square(&target, job);
    }
}

static tvmb_status make_plan(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    (void)scratch_size;
    const conv_winograd_attributes *attributes = call->attributes;
    epilogue_plan(plan, attributes->epilogue, call, portable_loop);
    return NULL;
}

static tvmb_status run(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    const int64_t *shape = call->outputs[0]->shape;
    int size = (int)call->inputs[1]->shape[0];
    winograd_job job = {call,
                        plan,
                        size,
                        winograd_matrices_of(size),
                        int_ceil_divide(shape[1], size - 2),
                        int_ceil_divide(shape[2], size - 2)};
    tvmb_parallel_for(context, shape[0] * job.squares_down * job.squares_across, convolve_square,
                      &job);
    return NULL;
}

const tvmb_implementation conv_winograd_portable = {
    PORTABLE_IMPLEMENTATION(conv_winograd),
    .layouts = 1U << TVMB_LAYOUT_PANELS,
    .plan_size = sizeof(mapping),
    .plan = make_plan,
    .run = run,
};
