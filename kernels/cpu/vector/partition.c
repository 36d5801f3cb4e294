/* Cuts a product into blocks that fit L2 and keep the threads evenly busy. */
#include "kernels/cpu/vector/partition.h"

#include "kernels/base/context.h"
#include "kernels/base/float_mode.h"
#include "kernels/base/integer.h"
#include "kernels/base/machine.h"

enum {
    /* Enough that a thread which is held up can be relieved of most of its share. */
    TASKS_PER_THREAD = 8,
    /* Multiply-adds that take a few times the microsecond that a parallel loop costs. */
    TASK_WORK = 8192 * SIMD_WIDTH,
    /* A product of fewer rows waits for its weights as long as one of this many computes. */
    ROWS_AT_MEMORY_SPEED = 3,
    /* A block's results are read again by later pieces of the sum and by a general epilogue. */
    BLOCK_COLUMNS = 1024,
    /* A thread with this many rows of its own fetches all the weights behind its arithmetic. */
    SHARE_ROWS = 24,
};

tvmb_status SIMD_NAME(product_plan_scratch)(const tvmb_call *call, int64_t floats, int64_t *stride,
                                            size_t *scratch_size)
{
    *stride = int_round_up(floats, PANEL_WIDTH);
    return plan_buffers(call->threads, *stride, sizeof(float), scratch_size);
}

/* At least `least` blocks, and if possible as many as make `others` times that fill the threads
 * evenly. */
static int64_t count_blocks(int64_t least, int64_t most, int64_t others, int threads)
{
    int64_t count = int_min(least, most);
    for (int64_t more = count; more <= most && more < count + threads; more++) {
        if (more * others % threads == 0)
            return more;
    }
    return count;
}

static partition usual_partition(const product_size *size, int threads)
{
    partition cut = {.rows = size->rows, .columns = size->columns, .row_unit = TILE_ROWS};
    int strip = tile_vectors((int)int_min(size->rows, TILE_ROWS)) * SIMD_WIDTH;
    cut.column_unit = strip;
    int64_t row_units = int_ceil_divide(size->rows, TILE_ROWS);
    int64_t column_units = int_ceil_divide(size->columns, strip);

    int64_t row_bytes = int_min(size->row_footprint + 1, PIECE_DEPTH) * (int64_t)sizeof(float);
    int64_t block_rows = int_min(machine_level2_size() / 2 / row_bytes, size->max_rows);
    cut.row_blocks = int_ceil_divide(row_units, int_max(1, block_rows / TILE_ROWS));
    cut.column_blocks = int_ceil_divide(size->columns, BLOCK_COLUMNS);

    double work = (double)size->count * (double)int_max(size->rows, ROWS_AT_MEMORY_SPEED) *
                  (double)size->columns * (double)(size->length + SIMD_WIDTH);
    cut.parallel = threads > 1 && work >= 2 * TASK_WORK;
    if (!cut.parallel)
        return cut;
    int64_t tasks = (int64_t)threads * TASKS_PER_THREAD;
    if (work < (double)tasks * TASK_WORK)
        tasks = (int64_t)(work / TASK_WORK);
    tasks = int_ceil_divide(tasks, size->count);

    /* Every thread reads all of the operand that is not shared out, so share out the larger. But
     * rows stay in one core's caches from op to op, so they are preferred if there are enough. */
    cut.by_columns = (double)size->columns * (double)size->length >
                     (double)size->rows * (double)size->row_footprint;
    if (cut.by_columns && size->count == 1 && size->rows >= (int64_t)threads * SHARE_ROWS) {
        cut.by_columns = false;
        cut.row_unit = 1;
        cut.row_blocks = int_round_up(cut.row_blocks, threads);
    } else if (!cut.by_columns) {
        int64_t most = int_max(cut.row_blocks, row_units / 4);
        cut.row_blocks = count_blocks(int_max(cut.row_blocks, tasks / cut.column_blocks), most,
                                      size->count * cut.column_blocks, threads);
    }
    int64_t wanted = int_max(cut.column_blocks, tasks / int_max(1, cut.row_blocks));
    cut.column_blocks = count_blocks(wanted, column_units, size->count * cut.row_blocks, threads);
    if (size->count * partition_blocks(&cut) < threads)
        cut.row_blocks =
            int_min(row_units, int_ceil_divide(threads, size->count * cut.column_blocks));
    return cut;
}

partition SIMD_NAME(product_partition)(const product_size *size, const tvmb_call *call)
{
    partition cut = usual_partition(size, call->threads);
    int64_t rows = int_min(call->knobs[0], size->max_rows), columns = call->knobs[1];
    if (rows)
        cut.row_blocks = int_ceil_divide(int_ceil_divide(cut.rows, cut.row_unit),
                                         int_max(1, rows / cut.row_unit));
    if (columns)
        cut.column_blocks = int_ceil_divide(cut.columns, int_round_up(columns, cut.column_unit));
    return cut;
}

/* Where block `index` of `blocks` starts, when they share whole units as evenly as they can. */
static int64_t block_start(int64_t total, int64_t unit, int64_t blocks, int64_t index)
{
    if (index == 0 || index == blocks)
        return index ? total : 0;
    int64_t units = int_ceil_divide(total, unit);
    return (units / blocks * index + units % blocks * index / blocks) * unit;
}

int64_t SIMD_NAME(partition_block)(const partition *cut, int64_t index, product_block *block)
{
    int64_t down = cut->by_columns ? index % cut->row_blocks : index / cut->column_blocks;
    int64_t across = cut->by_columns ? index / cut->row_blocks : index % cut->column_blocks;
    int64_t row = block_start(cut->rows, cut->row_unit, cut->row_blocks, down);
    block->rows = (int)(block_start(cut->rows, cut->row_unit, cut->row_blocks, down + 1) - row);
    block->column = block_start(cut->columns, cut->column_unit, cut->column_blocks, across);
    block->columns =
        block_start(cut->columns, cut->column_unit, cut->column_blocks, across + 1) - block->column;
    block->streams_rows = cut->column_blocks == 1 && down > 0;
    return row;
}

void SIMD_NAME(product_run_tasks)(tvmb_context *context, bool parallel, int64_t count,
                                  tvmb_task *task, void *argument)
{
    tvmb_context alone = *context;
    alone.threads = 1;
    float_mode mode = float_mode_flush_denormals();
    tvmb_parallel_for(parallel ? context : &alone, count, task, argument);
    float_mode_set(mode);
}

typedef struct epilogue_job {
    const product_epilogue *epilogue;
    const tvmb_call *call;
} epilogue_job;

static void complete_region(void *argument, region part)
{
    const epilogue_job *job = argument;
    product_epilogue_complete(job->epilogue, job->call, part);
}

void SIMD_NAME(product_complete_all)(const product_epilogue *epilogue, const tvmb_call *call,
                                     tvmb_context *context)
{
    if (!epilogue->is_general)
        return;
    const tvmb_view *output = call->outputs[0];
    int64_t columns = output->shape[output->rank - 1];
    parallel_regions(context, view_element_count(output) / columns, columns,
                     epilogue->general.code.step_count, complete_region,
                     &(epilogue_job){epilogue, call});
}
