/* Calling back into the host program in the middle of an invoke. */
#include "kernels/base/checked.h"
#include "vm/machine.h"

#include <stdlib.h>

void tvmb_vm_set_callback(tvmb_vm *vm, tvmb_callback *callback, void *state)
{
    vm->callback = callback;
    vm->callback_state = state;
}

static tvmb_status call_with_copies(tvmb_vm *vm, const frame *current, const uint32_t *words,
                                    int64_t *reply)
{
    size_t count = words[1];
    tvmb_tensor **copies = (tvmb_tensor **)calloc(count + 1, sizeof(tvmb_tensor *));
    if (!copies)
        return status_out_of_memory();

    tvmb_status status = NULL;
    for (size_t i = 0; i < count && !status; i++)
        status =
            tensor_download(vm->space.queued, &current->tensors[words[2 + i]].view, &copies[i]);
    tvmb_event event = {vm->content->strings[words[0]], copies, count};
    thread_pool_leave(&vm->context); /* the program may wait in there, or fork */
    if (!status)
        status = vm->callback(&event, reply, vm->callback_state);
    thread_pool_enter(&vm->context);
    for (size_t i = 0; i < count; i++)
        tvmb_tensor_release(copies[i]);
    free((void *)copies);
    return status;
}

tvmb_status run_callback(tvmb_vm *vm, const frame *current, const uint32_t *words, int64_t *reply)
{
    *reply = 0;
    if (!vm->callback)
        return NULL;
    int64_t size = 0;
    for (uint32_t i = 0; i < words[1]; i++) {
        if (!checked_add(size, view_byte_size(&current->tensors[words[2 + i]].view), &size))
            return status_out_of_memory();
    }
    TRY(pool_charge(vm->space.pool, size));
    tvmb_status status = call_with_copies(vm, current, words, reply);
    pool_refund(vm->space.pool, size);
    return status;
}
