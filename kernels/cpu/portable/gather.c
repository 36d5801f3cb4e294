/* gather and scatter, which move the same pieces in opposite directions. */
#include "kernels/base/view.h"
#include "kernels/cpu/evaluate.h"
#include "kernels/cpu/portable/slices.h"
#include "kernels/cpu/portable/table.h"

#include <stdatomic.h>
#include <string.h>

/* A run of pieces, and the memory that its offsets count from. */
typedef struct movement {
    const slicing *plan;
    const piece_run *run;
    char *slices;
    char *operand;
    bool gathers;
} movement;

/* Pieces that are `bytes` in a row on both sides, or 0 for pieces of any shape. */
ALWAYS_INLINE void move_as(movement move, int64_t bytes)
{
    int64_t size = move.plan->piece.element_size;
    int64_t step = move.plan->inner.strides[IN_SLICES] * size;
    int64_t count = move.run->count;
    char *first = move.slices + move.run->in_slices * size;
    for (int64_t i = 0; i < count; i++) {
        if (move.run->in_operand[i] == OUTSIDE)
            continue;
        char *in_slices = first + i * step;
        char *in_operand = move.operand + move.run->in_operand[i] * size;
        char *to = move.gathers ? in_slices : in_operand;
        char *from = move.gathers ? in_operand : in_slices;
        if (bytes > 0)
            memmove(to, from, (size_t)bytes);
        else
            copy_run(&move.plan->piece, to, from);
    }
}

static void move_pieces(movement move)
{
    const copy_plan *piece = &move.plan->piece;
    int64_t count = move.plan->piece_size;
    bool is_run =
        count == 1 || (piece->columns.size == count && piece->columns.strides[COPY_TO] == 1 &&
                       piece->columns.strides[COPY_FROM] == 1);
    int64_t bytes = is_run ? count * piece->element_size : 0;
    if (bytes == 1)
        move_as(move, 1);
    else if (bytes == 2)
        move_as(move, 2);
    else if (bytes == 4)
        move_as(move, 4);
    else if (bytes == 8)
        move_as(move, 8);
    else
        move_as(move, bytes);
}

typedef struct gather_job {
    const slicing *plan;
    const tvmb_call *call;
    atomic_bool strayed;
} gather_job;

static void gather_pieces(void *argument, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    gather_job *job = argument;
    const slicing *plan = job->plan;
    const tvmb_view *output = job->call->outputs[0];
    piece_run run;
    for (; begin < end; begin += run.count) {
        if (!slicing_locate(plan, job->call->inputs[1], begin, end, &run)) {
            job->strayed = true;
            return;
        }
        move_pieces((movement){plan, &run, output->data, job->call->inputs[0]->data, true});
        for (int64_t i = 0; plan->bounds != BOUNDS_FAIL && i < run.count; i++) {
            if (run.in_operand[i] == OUTSIDE)
                memset(element_address(output->dtype, output->data, (begin + i) * plan->piece_size),
                       0, (size_t)(plan->piece_size * plan->piece.element_size));
        }
    }
}

/* Looks again on one thread, so that the message is the same however the work was shared. */
static tvmb_status first_stray_index(const slicing *plan, const tvmb_view *indices)
{
    piece_run run;
    for (int64_t begin = 0; begin < plan->piece_count; begin += run.count) {
        if (!slicing_locate(plan, indices, begin, plan->piece_count, &run))
            return slicing_error(&run);
    }
    return status_error(TVMB_INVALID_ARGUMENT, "an index is out of range");
}

static tvmb_status plan_gather(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    (void)scratch_size;
    const gather_attributes *attributes = call->attributes;
    slicing_plan(plan, &attributes->numbers, call, true);
    return NULL;
}

static tvmb_status run_gather(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    gather_job job = {plan, call, false};
    parallel_ranges(context, job.plan->piece_count, job.plan->piece_size + SCALAR_COST,
                    gather_pieces, &job);
    return job.strayed ? first_stray_index(plan, call->inputs[1]) : NULL;
}

const tvmb_implementation gather_portable = {
    PORTABLE_IMPLEMENTATION(gather),
    .plan_size = sizeof(slicing),
    .plan = plan_gather,
    .run = run_gather,
};

typedef struct scatter_plan {
    slicing pieces;
    evaluator combiner;
} scatter_plan;

static void combine_piece(const scatter_plan *plan, char *old, char *update)
{
    const copy_plan *piece = &plan->pieces.piece;
    const int64_t *strides = piece->columns.strides;
    int64_t size = piece->element_size;
    walk_cursor cursor = {0};
    do {
        for (int64_t row = 0; row < piece->rows.size; row++) {
            char *to = old + (cursor.offsets[COPY_TO] + row * piece->rows.strides[COPY_TO]) * size;
            char *from =
                update + (cursor.offsets[COPY_FROM] + row * piece->rows.strides[COPY_FROM]) * size;
            /* The evaluator writes only whole rows, so a strided line goes as a column. */
            bool is_row = strides[COPY_TO] == 1;
            tile inputs[] = {{to, strides[COPY_TO], 1},
                             {from, strides[COPY_FROM], is_row ? strides[COPY_FROM] : 1}};
            evaluator_run(&plan->combiner, inputs, &inputs[0], is_row ? 1 : piece->columns.size,
                          is_row ? piece->columns.size : 1);
        }
    } while (walk_next(&piece->outer, &cursor));
}

static void combine_pieces(const scatter_plan *plan, movement move)
{
    int64_t size = plan->pieces.piece.element_size;
    for (int64_t i = 0; i < move.run->count; i++) {
        int64_t in_slices = move.run->in_slices + i * plan->pieces.inner.strides[IN_SLICES];
        if (move.run->in_operand[i] != OUTSIDE)
            combine_piece(plan, move.operand + move.run->in_operand[i] * size,
                          move.slices + in_slices * size);
    }
}

static tvmb_status plan_scatter(const tvmb_call *call, void *opaque, size_t *scratch_size)
{
    (void)scratch_size;
    const scatter_attributes *attributes = call->attributes;
    scatter_plan *plan = opaque;
    slicing_plan(&plan->pieces, &attributes->numbers, call, false);
    evaluator_plan(&plan->combiner, attributes->combiner, portable_loop);
    return NULL;
}

/* Updates may collide, so they go in order on one thread. */
static tvmb_status run_scatter(const tvmb_call *call, const void *opaque, tvmb_context *context)
{
    const scatter_plan *plan = opaque;
    const tvmb_view *output = call->outputs[0];
    if (output->data != call->inputs[0]->data)
        copy_in_parallel(output, call->inputs[0], context);

    piece_run run;
    movement move = {&plan->pieces, &run, call->inputs[2]->data, output->data, false};
    for (int64_t begin = 0; begin < plan->pieces.piece_count; begin += run.count) {
        if (!slicing_locate(&plan->pieces, call->inputs[1], begin, plan->pieces.piece_count, &run))
            return slicing_error(&run);
        if (plan->combiner.step_count > 0)
            combine_pieces(plan, move);
        else
            move_pieces(move);
    }
    return NULL;
}

const tvmb_implementation scatter_portable = {
    PORTABLE_IMPLEMENTATION(scatter),
    .plan_size = sizeof(scatter_plan),
    .plan = plan_scatter,
    .run = run_scatter,
};
