/* Sharing a loop among threads. Costs are in units of a simple pass over one f32, a fraction of a
 * nanosecond. The split depends on the sizes alone, never on the number of threads. */
#ifndef TVMB_KERNELS_CPU_TASKS_H
#define TVMB_KERNELS_CPU_TASKS_H

#include <tvmb/kernel.h>

enum {
    TASK_COST = 16384, /* a few microseconds: several times what it takes to hand a task over */
    SCALAR_COST = 8,   /* of an element that goes through a loop without vectors */
};

/* `worker` is as for tvmb_task. */
typedef void range_task(void *argument, int64_t begin, int64_t end, int worker);

/* Covers 0 to `count` with ranges, none of them empty. `cost` is that of one item. */
void parallel_ranges(tvmb_context *context, int64_t count, int64_t cost, range_task *task,
                     void *argument);

/* For a plan: asks for `count` buffers of `length` items each, and fails if no memory is as large.
 */
tvmb_status plan_buffers(int64_t count, int64_t length, size_t item_size, size_t *scratch_size);

/* A part of a matrix. */
typedef struct region {
    int64_t first_row;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
} region;

typedef void region_task(void *argument, region part);

/* Covers a matrix that is not empty with regions. `cost` is that of one element. */
void parallel_regions(tvmb_context *context, int64_t rows, int64_t columns, int64_t cost,
                      region_task *task, void *argument);
/* Likewise, but with regions as tall as they are wide, for a matrix that is read transposed. */
void parallel_squares(tvmb_context *context, int64_t rows, int64_t columns, int64_t cost,
                      region_task *task, void *argument);

#endif
