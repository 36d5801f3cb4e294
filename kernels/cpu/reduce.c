/* Reductions, block by block. Totals are doubles or 64-bit integers, and the order in which they
 * gather their elements follows from the shapes alone. */
#include "kernels/cpu/reduce.h"

#include "kernels/base/context.h"
#include "kernels/cpu/wide.h"

#include <stdalign.h>
#include <stdlib.h>

enum {
    BLOCK_ELEMENTS = 4096, /* 16 KB of f32: what a prologue makes is folded from L1 */
    ENOUGH_TASKS = 32,     /* with fewer blocks of outputs, the reduced axes are shared out too */
    BLOCKS_PER_LOOK = 16,  /* at whether to stop: a few microseconds at the least */
};

static void split_axes(reduction *plan, const tvmb_call *call)
{
    const int_list *axes = &((const reduce_attributes *)call->attributes)->axes;
    int rank = call->outputs[0]->rank;
    int64_t shape[TVMB_MAX_RANK];
    walk_start(&plan->kept.outer, call->input_count);
    walk_start(&plan->reduced.outer, call->input_count);
    for (int axis = 0, listed = 0; axis < rank; axis++) {
        shape[axis] = 1;
        for (int i = 0; i < call->input_count; i++) {
            int own = axis - rank + call->inputs[i]->rank;
            shape[axis] = int_broadcast(shape[axis], own < 0 ? 1 : call->inputs[i]->shape[own]);
        }
        bool is_reduced = listed < axes->count && axes->at[listed] == axis;
        listed += is_reduced;
        walk_axis added = walk_axis_of(rank, shape, axis, call->inputs, call->input_count);
        walk_add(is_reduced ? &plan->reduced.outer : &plan->kept.outer, &added);
    }
    plan->kept.inner = walk_pop(&plan->kept.outer);
    plan->reduced.inner =
        walk_remove(&plan->reduced.outer, walk_densest_axis(&plan->reduced.outer, 0));
}

/* How far apart the inputs' elements lie along an axis. */
static int64_t spread_of(const walk_axis *axis, int input_count)
{
    int64_t spread = 0;
    for (int i = 0; i < input_count; i++)
        spread += llabs(axis->strides[i]);
    return axis->size == 1 ? INT64_MAX : spread;
}

static void cut_side(reduce_side *side, int64_t most)
{
    int64_t positions = walk_count(&side->outer);
    side->block = int_max(int_min(side->inner.size, most), 1);
    side->blocks_each = int_ceil_divide(side->inner.size, side->block);
    side->block_count = positions * side->blocks_each;
    side->element_count = positions * side->inner.size;
}

/* Of one block of outputs, over all that it reduces. */
static int64_t block_cost(const reduction *plan)
{
    return (plan->reduced.element_count * (1 + plan->prologue.cost) + SCALAR_COST) *
           plan->kept.block;
}

size_t reduce_plan(reduction *plan, const tvmb_call *call, loop_finder *find_loop,
                   fold_finder *find_fold)
{
    const reduce_attributes *attributes = call->attributes;
    evaluator_plan(&plan->prologue, attributes->prologue, find_loop);
    plan->fold = find_fold((reduce_kind)attributes->kind, call->outputs[0]->dtype);
    split_axes(plan, call);

    plan->reduces_inner = spread_of(&plan->reduced.inner, call->input_count) <=
                          spread_of(&plan->kept.inner, call->input_count);
    if (plan->reduces_inner) {
        cut_side(&plan->reduced, BLOCK_ELEMENTS);
        cut_side(&plan->kept, int_min(BLOCK_ELEMENTS / plan->reduced.block, WIDE_RUN));
    } else {
        cut_side(&plan->kept, WIDE_RUN);
        cut_side(&plan->reduced, int_min(BLOCK_ELEMENTS / plan->kept.block, FOLD_DEPTH));
    }

    int64_t worth = int_min(block_cost(plan) / TASK_COST, plan->reduced.block_count);
    plan->parts = int_max(int_min(worth, ENOUGH_TASKS / plan->kept.block_count), 1);
    return plan->parts > 1 ? (size_t)(plan->parts * plan->kept.element_count) * sizeof(scalar) : 0;
}

typedef struct reduce_job {
    const reduction *plan;
    const tvmb_call *call;
    reduce_kind kind;
    stop_signal *stop;
    scalar *partial_totals; /* [parts][outputs] */
} reduce_job;

/* A block of one side. */
typedef struct side_cursor {
    walk_cursor outer;
    int64_t first;  /* along the inner axis */
    int64_t length; /* likewise */
    int64_t number; /* of its first element, in row-major order */
} side_cursor;

static void side_seek(const reduce_side *side, side_cursor *cursor, int64_t block)
{
    int64_t position = block < side->blocks_each ? 0 : block / side->blocks_each;
    walk_seek(&side->outer, &cursor->outer, position);
    cursor->first = (block - position * side->blocks_each) * side->block;
    cursor->length = int_min(side->block, side->inner.size - cursor->first);
    cursor->number = position * side->inner.size + cursor->first;
}

static tile transposed(tile values)
{
    return (tile){values.data, values.column_stride, values.row_stride};
}

/* An input's part in a block, with a row for each output. */
static tile input_tile(const reduce_job *job, int input, const side_cursor *kept,
                       const side_cursor *reduced)
{
    const tvmb_view *view = job->call->inputs[input];
    int64_t offset = kept->outer.offsets[input] + reduced->outer.offsets[input];
    tile whole = {element_address(view->dtype, view->data, offset),
                  job->plan->kept.inner.strides[input], job->plan->reduced.inner.strides[input]};
    return tile_from(&whole, kept->first, reduced->first, element_size(view->dtype));
}

static void fold_prologue(const reduce_job *job, scalar *totals, const side_cursor *kept,
                          const side_cursor *reduced)
{
    const reduction *plan = job->plan;
    tile inputs[PROGRAM_MAX_INPUTS];
    for (int i = 0; i < job->call->input_count; i++) {
        tile input = input_tile(job, i, kept, reduced);
        inputs[i] = plan->reduces_inner ? input : transposed(input);
    }
    int64_t rows = plan->reduces_inner ? kept->length : reduced->length;
    int64_t columns = plan->reduces_inner ? reduced->length : kept->length;

    alignas(64) any_element made[BLOCK_ELEMENTS];
    tile values = {made, columns, 1};
    evaluator_run(&plan->prologue, inputs, &values, rows, columns);
    values = plan->reduces_inner ? values : transposed(values);
    plan->fold(totals, &values, kept->length, reduced->length);
}

static void fold_part(const reduce_job *job, scalar *totals, const side_cursor *kept, int64_t part)
{
    const reduction *plan = job->plan;
    scalar identity = fold_identity(job->kind, job->call->outputs[0]->dtype);
    for (int64_t i = 0; i < kept->length; i++)
        totals[i] = identity;

    side_cursor reduced = {0};
    int64_t end = plan->reduced.block_count * (part + 1) / plan->parts;
    for (int64_t block = plan->reduced.block_count * part / plan->parts; block < end; block++) {
        side_seek(&plan->reduced, &reduced, block);
        if (plan->prologue.step_count > 0) {
            fold_prologue(job, totals, kept, &reduced);
        } else {
            tile values = input_tile(job, 0, kept, &reduced);
            plan->fold(totals, &values, kept->length, reduced.length);
        }
        if (block % BLOCKS_PER_LOOK == BLOCKS_PER_LOOK - 1 && must_stop(job->stop))
            return;
    }
}

static void reduce_blocks(void *argument, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const reduce_job *job = argument;
    for (int64_t block = begin; block < end; block++) {
        side_cursor kept = {0};
        side_seek(&job->plan->kept, &kept, block);
        scalar totals[WIDE_RUN];
        fold_part(job, totals, &kept, 0);
        fold_finish(job->kind, job->call->outputs[0], kept.number, totals, kept.length,
                    (double)job->plan->reduced.element_count);
    }
}

static void reduce_part(void *argument, int64_t index, int worker)
{
    (void)worker;
    const reduce_job *job = argument;
    const reduce_side *side = &job->plan->kept;
    int64_t part = index / side->block_count;
    side_cursor kept = {0};
    side_seek(side, &kept, index % side->block_count);
    fold_part(job, job->partial_totals + part * side->element_count + kept.number, &kept, part);
}

tvmb_status reduce_run(const tvmb_call *call, const void *opaque, tvmb_context *context)
{
    const reduction *plan = opaque;
    const reduce_attributes *attributes = call->attributes;
    reduce_job job = {plan, call, (reduce_kind)attributes->kind, context->stop};
    if (plan->parts == 1) {
        parallel_ranges(context, plan->kept.block_count, block_cost(plan), reduce_blocks, &job);
        return NULL;
    }

    scalar *totals = tvmb_scratch(context);
    job.partial_totals = totals;
    tvmb_parallel_for(context, plan->parts * plan->kept.block_count, reduce_part, &job);

    const tvmb_view *output = call->outputs[0];
    int64_t count = plan->kept.element_count;
    for (int64_t part = 1; part < plan->parts; part++) {
        for (int64_t i = 0; i < count; i++)
            totals[i] = fold_pair(job.kind, output->dtype, totals[i], totals[part * count + i]);
    }
    fold_finish(job.kind, output, 0, totals, count, (double)plan->reduced.element_count);
    return NULL;
}
