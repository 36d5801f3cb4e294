/* The reduce kernel, which instruction sets share but for their loops. */
#ifndef TVMB_KERNELS_CPU_REDUCE_H
#define TVMB_KERNELS_CPU_REDUCE_H

#include "kernels/cpu/evaluate.h"
#include "kernels/cpu/fold.h"

/* The axes that are kept, or those that are reduced: `inner` is cut into blocks at each position
 * of `outer`. The walks' operands are the inputs. */
typedef struct reduce_side {
    walk outer;
    walk_axis inner;
    int64_t block;       /* positions of `inner` in a block */
    int64_t blocks_each; /* at a position of `outer` */
    int64_t block_count;
    int64_t element_count;
} reduce_side;

typedef struct reduction {
    reduce_side kept;
    reduce_side reduced;
    bool reduces_inner; /* whether the reduced axis is the one along which memory runs */
    int64_t parts;      /* shares of the reduced blocks, each with totals of its own */
    fold_loop *fold;
    evaluator prologue;
} reduction;

/* Returns the size of the scratch. */
size_t reduce_plan(reduction *plan, const tvmb_call *call, loop_finder *find_loop,
                   fold_finder *find_fold);
tvmb_status reduce_run(const tvmb_call *call, const void *opaque, tvmb_context *context);

#endif
