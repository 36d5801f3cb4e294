/* Sharing a product among threads. */
#ifndef TVMB_KERNELS_CPU_VECTOR_PARTITION_H
#define TVMB_KERNELS_CPU_VECTOR_PARTITION_H

#include "kernels/cpu/vector/product.h"

/* Each worker's part of the scratch memory. It holds `floats`, which may be too many to have. */
TVMB_MUST_USE tvmb_status SIMD_NAME(product_plan_scratch)(const tvmb_call *call, int64_t floats,
                                                          int64_t *stride, size_t *scratch_size);

/* How a whole product is cut into blocks, one per task. */
typedef struct partition {
    int64_t rows;
    int64_t columns;
    int64_t row_blocks;
    int64_t column_blocks;
    int64_t row_unit; /* blocks hold whole units, but for the last */
    int64_t column_unit;
    bool
        by_columns; /* a thread's share is a range of columns: the weights are the larger operand */
    bool parallel;  /* there is enough work to share */
} partition;

typedef struct product_size {
    int64_t count; /* of products of this size, which all make tasks */
    int64_t rows;
    int64_t columns;
    int64_t length;
    int64_t row_footprint; /* the floats that one more row brings into the cache */
    int64_t max_rows;      /* in a block; at most PRODUCT_MAX_ROWS */
} product_size;

/* For the table of an implementation that uses product_partition. Neither changes any result. */
#define PARTITION_KNOBS                                              \
    .knobs = {{"block_rows", (const int64_t[]){24, 48, 96, 192, 0}}, \
              {"block_columns", (const int64_t[]){64, 256, 1024, 0}}}

partition SIMD_NAME(product_partition)(const product_size *size, const tvmb_call *call);

static inline int64_t partition_blocks(const partition *cut)
{
    return cut->row_blocks * cut->column_blocks;
}

/* Sets the block's rows, column and columns, and returns its first row. */
int64_t SIMD_NAME(partition_block)(const partition *cut, int64_t index, product_block *block);

/* Runs tasks with denormals flushed, on the pool or on this thread alone. */
void SIMD_NAME(product_run_tasks)(tvmb_context *context, bool parallel, int64_t count,
                                  tvmb_task *task, void *argument);
/* Runs a general epilogue over the whole output, as a pass of its own. */
void SIMD_NAME(product_complete_all)(const product_epilogue *epilogue, const tvmb_call *call,
                                     tvmb_context *context);

#endif
