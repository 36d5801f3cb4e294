/* gather and scatter, which move the same pieces in opposite directions. */
#include "kernels/base/context.h"
#include "kernels/base/integer.h"
#include "kernels/base/narrow.h"
#include "kernels/cpu/evaluate.h"
#include "kernels/cpu/portable/slices.h"
#include "kernels/cpu/portable/table.h"

#include <stdatomic.h>
#include <string.h>

enum {
    FILTER_WORDS = 16 /* of 64 bits: scattered offsets first collide after about 40 */
};

/* Pieces that lie `step` apart from `slices`, and at their offsets from `operand`. */
typedef struct movement {
    const slicing *plan;
    const int64_t *offsets;
    int64_t count;
    char *slices;
    int64_t step;
    char *operand;
    bool gathers;
} movement;

static movement movement_of(const slicing *plan, const piece_run *run, const tvmb_view *slices,
                            const tvmb_view *operand, bool gathers)
{
    char *first = element_address(slices->dtype, slices->data, run->in_slices);
    return (movement){
        plan,          run->in_operand, run->count, first, plan->inner.strides[IN_SLICES],
        operand->data, gathers};
}

/* Pieces that are `bytes` in a row on both sides, or 0 for pieces of any shape. */
ALWAYS_INLINE void move_as(movement move, int64_t bytes)
{
    int64_t size = move.plan->piece.element_size;
    for (int64_t i = 0; i < move.count; i++) {
        if (move.offsets[i] == OUTSIDE)
            continue;
        char *in_slices = move.slices + i * move.step * size;
        char *in_operand = move.operand + move.offsets[i] * size;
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

/* Each piece is the top of the column that its offset numbers. */
static void widen_pieces(const gather_job *job, const piece_run *run)
{
    const tvmb_view *output = job->call->outputs[0];
    narrow_matrix table = narrow_matrix_of(job->call->inputs[0]);
    tvmb_view piece = view_dense(NULL, output->dtype, 1, &job->plan->piece_size);
    for (int64_t i = 0; i < run->count; i++) {
        piece.data =
            element_address(piece.dtype, output->data, run->in_slices + i * piece.shape[0]);
        narrow_read_column(&table, 0, run->in_operand[i], &piece);
    }
}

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
        if (layout_is_narrow(job->call->inputs[0]->layout))
            widen_pieces(job, &run);
        else
            move_pieces(movement_of(plan, &run, output, job->call->inputs[0], true));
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

/* An embedding table is stored narrow with its rows as columns. */
static bool takes_columns(const tvmb_call *call)
{
    const slice_numbers *numbers = &((const gather_attributes *)call->attributes)->numbers;
    const tvmb_view *table = call->inputs[0];
    return table->rank == 2 && table->shape[1] > 0 && numbers->bounds != BOUNDS_SKIP &&
           numbers->indexed_axes.count == 1 && numbers->indexed_axes.at[0] == 1 &&
           numbers->collapsed_axes.count == 1 && numbers->collapsed_axes.at[0] == 1 &&
           numbers->window_axes.count == 1 &&
           numbers->window_axes.at[0] == call->outputs[0]->rank - 1;
}

static tvmb_status plan_gather(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    (void)scratch_size;
    const gather_attributes *attributes = call->attributes;
    tvmb_view operand = *call->inputs[0];
    if (layout_is_narrow(operand.layout)) {
        if (!takes_columns(call))
            return status_error(TVMB_UNSUPPORTED,
                                "only columns can be gathered from narrow weights");
        operand = view_dense(NULL, operand.dtype, operand.rank, operand.shape);
    }
    tvmb_call plain = *call;
    plain.inputs = (const tvmb_view *[]){&operand, call->inputs[1]};
    slicing_plan(plan, &attributes->numbers, &plain, true);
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
    .layouts = 1U << TVMB_LAYOUT_NARROW,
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

/* How many single elements, from the first, can be combined at once: a filter on the low bits of
 * their offsets shows that no two of them collide. */
static int64_t count_apart(const int64_t *offsets, int64_t count)
{
    uint64_t seen[FILTER_WORDS] = {0};
    int64_t at = 0;
    for (; at < count && offsets[at] != OUTSIDE; at++) {
        uint64_t offset = (uint64_t)offsets[at];
        uint64_t *word = &seen[offset / 64 % FILTER_WORDS];
        if (*word >> offset % 64 & 1)
            break;
        *word |= (uint64_t)1 << offset % 64;
    }
    return at;
}

/* Gathers the old elements, combines them in one run of the program, and scatters them back. */
static void combine_elements(const scatter_plan *plan, movement move, int64_t first, int64_t count)
{
    any_element old[WIDE_RUN];
    int64_t size = plan->pieces.piece.element_size;
    char *updates = move.slices + first * move.step * size;
    tile inputs[] = {{old, 0, 1}, {updates, 0, move.step}};
    movement batch = {move.plan, move.offsets + first, count, (char *)old, 1, move.operand, true};
    move_pieces(batch);
    evaluator_run(&plan->combiner, inputs, &inputs[0], 1, count);
    batch.gathers = false;
    move_pieces(batch);
}

static void combine_pieces(const scatter_plan *plan, movement move)
{
    int64_t size = plan->pieces.piece.element_size;
    for (int64_t i = 0, count = 0; i < move.count; i += count) {
        count = 1;
        if (move.offsets[i] == OUTSIDE)
            continue;
        if (plan->pieces.piece_size == 1) {
            count = count_apart(move.offsets + i, move.count - i);
            combine_elements(plan, move, i, count);
        } else {
            combine_piece(plan, move.operand + move.offsets[i] * size,
                          move.slices + i * move.step * size);
        }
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
    int64_t most = TASK_COST / int_max(plan->pieces.piece_size, 1) + 1;
    for (int64_t begin = 0; begin < plan->pieces.piece_count; begin += run.count) {
        if (must_stop(context->stop))
            return NULL;
        int64_t end = begin + int_min(plan->pieces.piece_count - begin, most);
        if (!slicing_locate(&plan->pieces, call->inputs[1], begin, end, &run))
            return slicing_error(&run);
        movement move = movement_of(&plan->pieces, &run, call->inputs[2], output, false);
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
