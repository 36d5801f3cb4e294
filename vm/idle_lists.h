/* Where a pool's idle items wait: in a list for each class of size. */
#ifndef TVMB_VM_IDLE_LISTS_H
#define TVMB_VM_IDLE_LISTS_H

#include "kernels/base/element.h"
#include "kernels/base/view.h"
#include "vm/pool.h"

enum {
    STEP_BITS = 3, /* eight classes to each doubling, so rounding up wastes at most an eighth */
    STEPS = 1 << STEP_BITS,
    HANDLE_CLASS = 0,
    CLASS_COUNT = 448,
    MOST_ORDERED = 256, /* blocks of a size: the keys and values of 128 layers */
};

/* Starts as {0}. */
typedef struct idle_lists {
    int64_t bytes;
    /* The host reuses the warmest block first. A GPU keeps its blocks in order, so that an invoke
     * gets the addresses that the last one had, and its launches can be replayed. */
    bool is_ordered;
    uint64_t occupied[CLASS_COUNT / 64];
    pool_item *first[CLASS_COUNT];
} idle_lists;

/* Classes count units of TENSOR_ALIGNMENT as a float does: an exponent above STEP_BITS of mantissa,
 * rounded up. */
static inline int class_of(int64_t size)
{
    uint64_t units = size ? ((uint64_t)size - 1) / TENSOR_ALIGNMENT : 0;
    if (units < STEPS)
        return (int)units + 1;
    int shift = 63 - __builtin_clzll(units) - STEP_BITS;
    return shift * STEPS + (int)(units >> shift) + 1;
}

static inline int64_t class_capacity(int size_class)
{
    int64_t units = size_class;
    if (size_class >= STEPS)
        units = (int64_t)(STEPS + (size_class & (STEPS - 1))) << ((size_class >> STEP_BITS) - 1);
    return units * TENSOR_ALIGNMENT;
}

static inline void idle_push(idle_lists *idle, pool_item *item)
{
    unsigned size_class = (unsigned)item->size_class;
    pool_item **place = &idle->first[size_class];
    for (int passed = 0; idle->is_ordered && passed < MOST_ORDERED; passed++) {
        if (!*place || (uintptr_t)*place > (uintptr_t)item)
            break;
        place = &(*place)->next;
    }
    item->next = *place;
    *place = item;
    idle->occupied[size_class / 64] |= UINT64_C(1) << size_class % 64;
    idle->bytes += class_capacity(item->size_class);
}

/* The class has an item. */
static inline pool_item *idle_pop(idle_lists *idle, int size_class)
{
    pool_item *item = idle->first[size_class];
    idle->first[size_class] = item->next;
    if (!item->next)
        idle->occupied[size_class / 64] &= ~(UINT64_C(1) << size_class % 64);
    idle->bytes -= class_capacity(size_class);
    return item;
}

/* Pops the smallest item of a class from `lowest` to `highest`, or gives NULL. */
ALWAYS_INLINE pool_item *idle_find(idle_lists *idle, int lowest, int highest)
{
    if (idle->first[lowest])
        return idle_pop(idle, lowest);

    uint64_t wanted = UINT64_MAX << lowest % 64;
    for (int word = lowest / 64; word <= highest / 64; word++, wanted = UINT64_MAX) {
        uint64_t candidates = idle->occupied[word] & wanted;
        if (candidates) {
            int size_class = word * 64 + __builtin_ctzll(candidates);
            return size_class <= highest ? idle_pop(idle, size_class) : NULL;
        }
    }
    return NULL;
}

#endif
