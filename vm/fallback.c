/* An operand's whole extent is copied, so a broadcast stays small and the strides stay the same. */
#include "vm/fallback.h"

#include "kernels/base/checked.h"
#include "kernels/base/integer.h"
#include "kernels/base/status.h"
#include "kernels/ops/ops.h"

#include <stdlib.h>

typedef struct copied_operand {
    const tvmb_view *original;
    tvmb_view copy;
    extent touched;
} copied_operand;

struct fallback {
    tvmb_call original;
    int count;
    const tvmb_view *copies[OP_MAX_INPUTS + OP_MAX_OUTPUTS];
    copied_operand operands[];
};

fallback *fallback_begin(tvmb_call *call)
{
    int inputs = call->input_count;
    int count = inputs + call->output_count;
    fallback *made = malloc(sizeof *made + (size_t)count * sizeof(copied_operand));
    if (!made)
        return NULL;
    *made = (fallback){*call, count};
    for (int i = 0; i < count; i++) {
        copied_operand *operand = &made->operands[i];
        const tvmb_view *original = i < inputs ? call->inputs[i] : call->outputs[i - inputs];
        *operand = (copied_operand){original, *original};
        view_extent(original, &operand->touched);
        made->copies[i] = &operand->copy;
    }
    call->inputs = made->copies;
    call->outputs = made->copies + inputs;
    return made;
}

void fallback_end(fallback *self, tvmb_call *call)
{
    if (!self)
        return;
    call->inputs = self->original.inputs;
    call->outputs = self->original.outputs;
    free(self);
}

void host_room_free(host_room *room, memory_pool *pool)
{
    if (!room->memory)
        return;
    host_device.free(&host_device, room->memory);
    pool_refund(pool, room->size);
    *room = (host_room){0};
}

static tvmb_status make_room(host_room *room, int64_t size, memory_pool *pool)
{
    if (is_good_use(size, room->size))
        room->needed_in = pool_period(pool);
    if (room->memory && room->size >= size)
        return NULL;
    host_room_free(room, pool);
    TRY(pool_charge(pool, size));
    *room = (host_room){host_device.allocate(&host_device, (size_t)size), size, pool_period(pool)};
    if (room->memory)
        return NULL;
    pool_refund(pool, size);
    return status_out_of_memory();
}

static int64_t size_of(const copied_operand *operand)
{
    return operand->touched.high - operand->touched.low;
}

tvmb_status fallback_fetch(fallback *self, const workspace *space, host_room *room,
                           size_t scratch_size, void **scratch)
{
    /* The kernel may have effects, which must not follow a failure. */
    TRY(workspace_check(space));

    int64_t size = 0;
    for (int i = 0; i < self->count; i++)
        size += int_round_up(size_of(&self->operands[i]), TENSOR_ALIGNMENT);
    if (scratch_size > INT64_MAX / 2 || !checked_add(size, (int64_t)scratch_size, &size))
        return status_out_of_memory();
    TRY(make_room(room, size, space->pool));

    uint8_t *next = room->memory;
    for (int i = 0; i < self->count; i++) {
        copied_operand *operand = &self->operands[i];
        operand->copy.data = next - operand->touched.low;
        if (i < self->original.input_count && size_of(operand) > 0) {
            const uint8_t *start = (const uint8_t *)operand->original->data + operand->touched.low;
            TRY(space->queued->download(space->queued, next, start, (size_t)size_of(operand)));
        }
        next += int_round_up(size_of(operand), TENSOR_ALIGNMENT);
    }
    *scratch = next;
    return NULL;
}

tvmb_status fallback_deliver(const fallback *self, const workspace *space)
{
    for (int i = self->original.input_count; i < self->count; i++) {
        const copied_operand *output = &self->operands[i];
        TRY(transfer(space->queued, output->original, &host_device, &output->copy));
    }
    return NULL;
}
