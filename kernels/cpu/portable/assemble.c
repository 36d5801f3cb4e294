/* The ops that assemble their output from copies: concat and pad. */
#include "kernels/base/view.h"
#include "kernels/cpu/evaluate.h"
#include "kernels/cpu/portable/table.h"

/* The part of a view that lies `length` along an axis from `start`. */
static tvmb_view part_of(const tvmb_view *whole, int axis, int64_t start, int64_t length)
{
    tvmb_view part = *whole;
    part.data = element_address(whole->dtype, whole->data, start * view_stride(whole, axis));
    part.shape[axis] = length;
    return part;
}

static tvmb_status run_concat(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    const tvmb_view *output = call->outputs[0];
    int axis = (int)((const concat_attributes *)call->attributes)->axis;
    int64_t rows = 1;
    int64_t unit = 1;
    for (int other = 0; other < output->rank; other++) {
        rows *= other < axis ? output->shape[other] : 1;
        unit *= other > axis ? output->shape[other] : 1;
    }

    int64_t start = 0;
    for (int i = 0; i < call->input_count; i++) {
        const tvmb_view *input = call->inputs[i];
        int64_t columns = input->shape[axis] * unit;
        if (columns == 0)
            continue;
        /* Loops join small dense tensors, for which planning a copy would be most of the work. */
        if (rows * columns < TASK_COST && view_is_dense(input)) {
            tile to = {element_address(output->dtype, output->data, start * unit),
                       output->shape[axis] * unit, 1};
            tile_copy(&to, &(tile){input->data, columns, 1}, rows, columns,
                      element_size(output->dtype));
        } else {
            tvmb_view part = part_of(output, axis, start, input->shape[axis]);
            copy_in_parallel(&part, input, context);
        }
        start += input->shape[axis];
    }
    return NULL;
}

const tvmb_implementation concat_portable = {PORTABLE_IMPLEMENTATION(concat), .run = run_concat};

/* Fills the two borders of each axis in turn, so that no element is written twice. */
static tvmb_status run_pad(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    const pad_attributes *attributes = call->attributes;
    const tvmb_view *x = call->inputs[0];
    tvmb_view inside = *call->outputs[0];
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t low = attributes->low.at[axis];
        tvmb_view before = part_of(&inside, axis, 0, low);
        tvmb_view after = part_of(&inside, axis, low + x->shape[axis], attributes->high.at[axis]);
        copy_in_parallel(&before, call->inputs[1], context);
        copy_in_parallel(&after, call->inputs[1], context);
        inside = part_of(&inside, axis, low, x->shape[axis]);
    }
    copy_in_parallel(&inside, x, context);
    return NULL;
}

const tvmb_implementation pad_portable = {PORTABLE_IMPLEMENTATION(pad), .run = run_pad};
