/* Readying a function for real-time use, by rehearsing it twice.
 *
 * The first rehearsal learns the most that each instruction takes from the pool. From then on, the
 * instruction takes a block of just that size whatever the shapes are, so no smaller call needs
 * more blocks of any size than the second rehearsal leaves. */
#include "kernels/base/integer.h"
#include "kernels/base/machine.h"
#include "vm/machine.h"

static tvmb_status rehearse(tvmb_vm *vm, frame *current)
{
    tvmb_callback *callback = vm->callback;
    tvmb_observer *observer = vm->observer;
    uint64_t draws = vm->context.draws;
    vm->callback = NULL;
    vm->observer = NULL;
    current->is_rehearsal = true;

    tvmb_status status = invoke_frame(vm, current);

    frame_clear_outputs(current);
    current->is_rehearsal = false;
    vm->context.draws = draws;
    vm->observer = observer;
    vm->callback = callback;
    return status;
}

/* Lists trade their bodies on each trip of a loop, so a shorter loop may lengthen another. */
static tvmb_status level_lists(const frame *current, memory_pool *pool)
{
    uint32_t count = current->function->register_counts[REGISTER_LIST];
    int64_t longest = 0;
    for (uint32_t i = 0; i < count; i++)
        longest = int_max(longest, current->list_bodies[i].capacity);
    for (uint32_t i = 0; i < count; i++)
        TRY(list_prepare(&current->list_bodies[i], longest, pool));
    return NULL;
}

static void touch_memory(const tvmb_vm *vm, const frame *current)
{
    for (uint32_t i = 0; i < current->function->constant_counts[REGISTER_TENSOR]; i++)
        machine_read_pages(current->tensors[i].memory, (size_t)current->tensors[i].size);
    for (uint32_t i = 0; i < vm->segment_count; i++) {
        if (vm->segments[i])
            machine_write_pages(vm->segments[i]->data, (size_t)vm->segments[i]->filled);
    }
    machine_write_pages(vm->scratch->data, (size_t)vm->scratch->capacity);
    pool_touch(vm->space.pool);
}

static tvmb_status prepare(tvmb_vm *vm, frame *current)
{
    memory_pool *pool = vm->space.pool;
    TRY(frame_remember_sizes(current));
    TRY(rehearse(vm, current));
    pool_pin(pool);
    TRY(rehearse(vm, current));

    TRY(reserve_scratch(vm, 0));
    TRY(level_lists(current, pool));
    for (size_t i = 0; i < frame_site_count(current); i++)
        TRY(call_site_prepare(vm, current->sites[i]));
    if (vm->space.home == &host_device)
        touch_memory(vm, current);
    return NULL;
}

tvmb_status tvmb_vm_prepare(tvmb_vm *vm, const char *function)
{
    frame *current;
    TRY(begin_invokes(vm, function, &current));
    bool was_prepared = pool_is_pinned(vm->space.pool);
    tvmb_status status = prepare(vm, current);
    if (status && !was_prepared)
        trim_reserves(vm);
    return status;
}
