/* Planning the pieces of a gather or scatter, and turning indices into offsets. */
#include "kernels/cpu/portable/slices.h"

#include "kernels/base/integer.h"
#include "kernels/base/view.h"
#include "kernels/ops/faults.h"

/* Where an axis stands in a list, or -1. */
static int find_axis(const int_list *axes, int64_t axis)
{
    int at = (int)axes->count - 1;
    while (at >= 0 && axes->at[at] != axis)
        at--;
    return at;
}

void slice_axes_describe(slice_axes *axes, const slice_numbers *numbers, const tvmb_call *call,
                         const tvmb_view *slices)
{
    const tvmb_view *operand = call->inputs[0];
    axes->bounds = (bounds_rule)numbers->bounds;
    axes->indexed_count = (int)numbers->indexed_axes.count;
    for (int entry = 0; entry < axes->indexed_count; entry++) {
        int axis = (int)numbers->indexed_axes.at[entry];
        axes->indexed[entry] =
            (indexed_axis){axis, operand->shape[axis], view_stride(operand, axis), 1};
    }

    int operand_axis = 0;
    int index_axis = 0;
    for (int axis = 0; axis < slices->rank; axis++) {
        axes->at[axis] =
            (walk_axis){slices->shape[axis], {[IN_SLICES] = view_stride(slices, axis)}};
        axes->is_window[axis] = find_axis(&numbers->window_axes, axis) >= 0;
        axes->entries[axis] = -1;
        int64_t *strides = axes->at[axis].strides;
        if (!axes->is_window[axis]) {
            int pair = find_axis(&numbers->index_batch_axes, index_axis);
            if (pair >= 0)
                strides[IN_OPERAND] =
                    view_stride(operand, (int)numbers->operand_batch_axes.at[pair]);
            strides[IN_INDICES] = view_stride(call->inputs[1], index_axis++);
            continue;
        }

        while (find_axis(&numbers->collapsed_axes, operand_axis) >= 0 ||
               find_axis(&numbers->operand_batch_axes, operand_axis) >= 0)
            operand_axis++;
        int entry = axes->entries[axis] = find_axis(&numbers->indexed_axes, operand_axis);
        strides[IN_OPERAND] = view_stride(operand, operand_axis++);
        if (entry >= 0) {
            axes->indexed[entry].window = slices->shape[axis];
            strides[IN_WINDOW + entry] = axes->bounds == BOUNDS_SKIP;
        }
    }
}

/* The first of the axes that make a piece. A window that may be partly outside is not among them.
 */
static int first_piece_axis(const slice_axes *axes, int rank)
{
    while (rank > 0 && axes->is_window[rank - 1] &&
           (axes->entries[rank - 1] < 0 || axes->bounds != BOUNDS_SKIP))
        rank--;
    return rank;
}

void slicing_plan(slicing *plan, const slice_numbers *numbers, const tvmb_call *call, bool gathers)
{
    const tvmb_view *slices = gathers ? call->outputs[0] : call->inputs[2];
    const tvmb_view *operand = call->inputs[0];
    slice_axes axes;
    slice_axes_describe(&axes, numbers, call, slices);
    plan->bounds = axes.bounds;
    plan->indexed_count = axes.indexed_count;
    for (int entry = 0; entry < axes.indexed_count; entry++)
        plan->indexed[entry] = axes.indexed[entry];

    int piece_start = first_piece_axis(&axes, slices->rank);
    int to = gathers ? IN_SLICES : IN_OPERAND;
    int from = gathers ? IN_OPERAND : IN_SLICES;
    walk_start(&plan->outer, IN_WINDOW + (plan->bounds == BOUNDS_SKIP ? plan->indexed_count : 0));
    copy_start(&plan->piece, operand->dtype);
    plan->piece_size = 1;
    for (int axis = 0; axis < slices->rank; axis++) {
        const walk_axis *added = &axes.at[axis];
        if (axis < piece_start) {
            walk_add(&plan->outer, added);
        } else {
            copy_add_axis(&plan->piece, added->size, added->strides[to], added->strides[from]);
            plan->piece_size *= added->size;
        }
    }
    copy_finish(&plan->piece);
    plan->piece_count = plan->piece_size > 0 ? walk_count(&plan->outer) : 0;
    plan->inner = walk_pop(&plan->outer);
}

/* The start that an index gives its window, or OUTSIDE. `place` is that of the piece within it. */
ALWAYS_INLINE int64_t window_start(bounds_rule bounds, const indexed_axis *along, int64_t index,
                                   int64_t place)
{
    int64_t latest = along->size - along->window;
    if (bounds == BOUNDS_SKIP)
        return index >= -place && index < along->size - place ? index : OUTSIDE;
    if (bounds == BOUNDS_CLAMP)
        return latest >= 0 ? int_max(int_min(index, latest), 0) : OUTSIDE;
    index += index < 0 ? along->size : 0;
    return index >= 0 && index <= latest ? index : OUTSIDE;
}

/* Adds one entry of each piece's index vector to its offset. */
ALWAYS_INLINE bool add_entry(bounds_rule bounds, const indexed_axis *along, const scalar *indices,
                             int64_t place, int64_t place_stride, piece_run *run)
{
    const indexed_axis axis = *along;
    const int64_t count = run->count;
    for (int64_t i = 0; i < count; i++) {
        int64_t start = window_start(bounds, &axis, indices[i].i, place + i * place_stride);
        if (start == OUTSIDE && bounds == BOUNDS_FAIL) {
            run->stray_axis = along;
            run->stray_index = indices[i].i;
            return false;
        }
        bool is_outside = start == OUTSIDE || run->in_operand[i] == OUTSIDE;
        run->in_operand[i] = is_outside ? OUTSIDE : run->in_operand[i] + start * axis.stride;
    }
    return true;
}

bool slicing_locate(const slicing *plan, const tvmb_view *indices, int64_t begin, int64_t end,
                    piece_run *run)
{
    const int64_t *strides = plan->inner.strides;
    int64_t position = begin < plan->inner.size ? 0 : begin / plan->inner.size;
    int64_t first = begin - position * plan->inner.size;
    walk_cursor cursor = {0};
    walk_seek(&plan->outer, &cursor, position);
    int64_t *at = cursor.offsets;
    for (int operand = 0; operand < plan->outer.operand_count; operand++)
        at[operand] += first * strides[operand];

    int64_t count = int_min(int_min(end - begin, plan->inner.size - first), WIDE_RUN);
    run->count = count;
    run->in_slices = at[IN_SLICES];
    for (int64_t i = 0; i < count; i++)
        run->in_operand[i] = at[IN_OPERAND] + i * strides[IN_OPERAND];

    for (int entry = 0; entry < plan->indexed_count; entry++) {
        scalar values[WIDE_RUN];
        wide_load(values, indices, at[IN_INDICES] + entry * view_stride(indices, indices->rank - 1),
                  strides[IN_INDICES], count);
        for (int64_t i = 0; indices->dtype == TVMB_U64 && i < count; i++)
            values[i].i = values[i].i < 0 ? INT64_MAX : values[i].i;

        const indexed_axis *along = &plan->indexed[entry];
        if (plan->bounds != BOUNDS_FAIL)
            add_entry(plan->bounds, along, values, at[IN_WINDOW + entry],
                      strides[IN_WINDOW + entry], run);
        else if (!add_entry(BOUNDS_FAIL, along, values, 0, 0, run))
            return false;
    }
    return true;
}

tvmb_status slicing_error(const piece_run *run)
{
    const indexed_axis *along = run->stray_axis;
    return fault_stray_index(run->stray_index, along->axis, along->size, along->window);
}
