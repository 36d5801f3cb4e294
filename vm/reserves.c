/* The memory that a VM keeps from one invoke to the next, and when it gives that back. */
#include "kernels/base/integer.h"
#include "vm/machine.h"

#include <stdlib.h>

enum {
    /* A smaller shape may choose a kernel that needs more scratch, which must not cost an
     * allocation once the VM is warm. Kernels size their tiles by the L2 cache, and untouched
     * pages are free. */
    LEAST_SCRATCH_PER_THREAD = 2 << 20,
    LEAST_SCRATCH_SHARE_OF_LIMIT = 16,
};

/* ---- Taking ---- */

/* Of these blocks, `filled` is the most that was ever asked, and so the most that was touched. */
static inline void note_use(storage *block, int64_t size, const memory_pool *pool)
{
    int64_t touched = atomic_load_explicit(&block->filled, memory_order_relaxed);
    if (size <= touched && touched < LARGE_BLOCK)
        return;
    if (size > touched)
        atomic_store_explicit(&block->filled, size, memory_order_relaxed);
    if (is_good_use(size, touched))
        block->needed_in = pool_period(pool);
}

static __attribute__((noinline)) tvmb_status renew_segment(storage **segment, int64_t size,
                                                           memory_pool *pool)
{
    if (size < 0)
        return status_error(TVMB_INVALID_ARGUMENT, "a tensor's size is negative or too large");
    return pool_renew(pool, size, pool_with_headroom(pool, size), segment);
}

tvmb_status reserve_segment(storage **segment, int64_t size, memory_pool *pool)
{
    if (size < 0 || !*segment || (*segment)->capacity < size)
        return renew_segment(segment, size, pool);
    note_use(*segment, size, pool);
    return NULL;
}

tvmb_status reserve_scratch(tvmb_vm *vm, size_t bytes)
{
    memory_pool *pool = vm->space.pool;
    int64_t size = bytes < INT64_MAX ? (int64_t)bytes : INT64_MAX;
    if (vm->scratch && vm->scratch->capacity >= size) {
        note_use(vm->scratch, size, pool);
        return NULL;
    }
    int64_t least = int_min((int64_t)vm->context.threads * LEAST_SCRATCH_PER_THREAD,
                            pool_limit(pool) / LEAST_SCRATCH_SHARE_OF_LIMIT);
    int64_t wanted = int_max(int_max(size, int_add(size, size / 2)), least);
    tvmb_status status = pool_renew(pool, size, wanted, &vm->scratch);
    vm->context.scratch = status ? NULL : vm->scratch->data;
    return status;
}

/* ---- Giving back ---- */

static void drop_block(memory_pool *pool, storage **block, bool only_unneeded)
{
    if (!*block)
        return;
    /* On the host, the pages beyond `filled` were never touched. */
    int64_t size = pool_stream(pool) ? (*block)->capacity : (*block)->filled;
    if (only_unneeded && !pool_is_unneeded(pool, size, (*block)->needed_in))
        return;
    pool_discard(pool, *block);
    *block = NULL;
}

static void drop_reserves(tvmb_vm *vm, bool only_unneeded)
{
    memory_pool *pool = vm->space.pool;
    for (uint32_t i = 0; i < vm->segment_count; i++)
        drop_block(pool, &vm->segments[i], only_unneeded);
    drop_block(pool, &vm->scratch, only_unneeded);
    vm->context.scratch = vm->scratch ? vm->scratch->data : NULL;
    host_room *room = &vm->fallback_room;
    if (!only_unneeded || pool_is_unneeded(pool, room->size, room->needed_in))
        host_room_free(room, pool);

    for (const frame *current = vm->frames; current && current->function; current++) {
        for (uint32_t i = 0; i < current->function->register_counts[REGISTER_LIST]; i++) {
            if (!only_unneeded || list_is_unneeded(&current->list_bodies[i], pool))
                list_free(&current->list_bodies[i], pool);
        }
        for (uint32_t i = 0; i < current->function->input_count; i++)
            drop_block(pool, &current->inputs[i].copy, only_unneeded);
    }
}

void review_reserves(tvmb_vm *vm)
{
    if (pool_review(vm->space.pool))
        drop_reserves(vm, true);
}

void free_reserves(tvmb_vm *vm)
{
    drop_reserves(vm, false);
}

void trim_reserves(tvmb_vm *vm)
{
    for (frame *current = vm->frames; current->function; current++)
        frame_forget_sizes(current);
    free_reserves(vm);
    pool_trim(vm->space.pool);
}

tvmb_status tvmb_vm_trim(tvmb_vm *vm)
{
    TRY(require_idle(vm));
    for (frame *current = vm->frames; current->function; current++)
        frame_clear_outputs(current);
    trim_reserves(vm);
    return NULL;
}
