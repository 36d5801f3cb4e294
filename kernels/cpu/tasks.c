/* Cutting loops into tasks for the thread pool. */
#include "kernels/cpu/tasks.h"

#include "kernels/base/checked.h"
#include "kernels/base/integer.h"
#include "kernels/base/status.h"

enum {
    LINE = 16,         /* f32 in a cache line */
    SQUARE_SIDE = 128, /* about the root of TASK_COST */
};

static bool is_small(int64_t count, int64_t cost)
{
    return (double)count * (double)cost < 2 * TASK_COST;
}

typedef struct ranges {
    range_task *task;
    void *argument;
    int64_t count;
    int64_t length;
} ranges;

static void run_range(void *argument, int64_t index, int worker)
{
    const ranges *job = argument;
    int64_t begin = index * job->length;
    job->task(job->argument, begin, int_min(begin + job->length, job->count), worker);
}

void parallel_ranges(tvmb_context *context, int64_t count, int64_t cost, range_task *task,
                     void *argument)
{
    if (count == 0)
        return;
    if (is_small(count, cost)) {
        task(argument, 0, count, 0);
        return;
    }
    ranges job = {task, argument, count, int_ceil_divide(TASK_COST, cost)};
    tvmb_parallel_for(context, int_ceil_divide(count, job.length), run_range, &job);
}

typedef struct regions {
    region_task *task;
    void *argument;
    int64_t rows;
    int64_t columns;
    int64_t height;
    int64_t width;
    int64_t across;
} regions;

static void run_region(void *argument, int64_t index, int worker)
{
    (void)worker;
    const regions *job = argument;
    int64_t row = index / job->across * job->height;
    int64_t column = index % job->across * job->width;
    job->task(job->argument, (region){row, int_min(job->height, job->rows - row), column,
                                      int_min(job->width, job->columns - column)});
}

/* Regions are whole cache lines wide, and their height is a multiple of `band`. */
static void cover(tvmb_context *context, regions *job, int64_t cost, int64_t band)
{
    if (is_small(job->rows * job->columns, cost)) {
        job->task(job->argument, (region){0, job->rows, 0, job->columns});
        return;
    }
    int64_t elements = int_ceil_divide(TASK_COST, cost);
    int64_t across = int_ceil_divide(job->columns * int_min(job->rows, band), elements);
    job->width = int_round_up(int_ceil_divide(job->columns, across), LINE);
    job->height = int_round_up(int_ceil_divide(elements, int_min(job->width, job->columns)), band);
    job->across = int_ceil_divide(job->columns, job->width);
    int64_t down = int_ceil_divide(job->rows, job->height);
    tvmb_parallel_for(context, down * job->across, run_region, job);
}

void parallel_regions(tvmb_context *context, int64_t rows, int64_t columns, int64_t cost,
                      region_task *task, void *argument)
{
    cover(context, &(regions){task, argument, rows, columns}, cost, 1);
}

void parallel_squares(tvmb_context *context, int64_t rows, int64_t columns, int64_t cost,
                      region_task *task, void *argument)
{
    cover(context, &(regions){task, argument, rows, columns}, cost, SQUARE_SIDE);
}

tvmb_status plan_buffers(int64_t count, int64_t length, size_t item_size, size_t *scratch_size)
{
    int64_t size = 0;
    if (!checked_product(2, (int64_t[]){count, length}, (int64_t)item_size, &size))
        return status_error(TVMB_OUT_OF_MEMORY, "the operands need too much working memory");
    *scratch_size = (size_t)size;
    return NULL;
}
