/* Which block a request gets, and when one is freed. Other threads push what they give back on a
 * lock-free stack, which the VM takes whole, so there is no ABA hazard. */
#include "vm/pool.h"

#include "kernels/base/integer.h"
#include "kernels/base/machine.h"
#include "kernels/base/status.h"
#include "vm/idle_lists.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /* Sizes that keep rising leave blocks behind that nothing will fit again. They are freed when
     * the pool holds this many times the most that was ever in use, and more than a trifle. */
    HOARD_FACTOR = 3,
    HOARD_TRIFLE = 1 << 20,
    HEADROOM_FACTOR = 3,      /* enough for an image of twice the side */
    MOST_HEADROOM = 64 << 20, /* since address space may be rationed too */
    ALWAYS_KEPT = 8 << 20,    /* too little to be worth giving back unasked */
};

/* Far beyond any memory, and low enough that sums of sizes cannot overflow. */
#define LARGEST_BLOCK (INT64_C(1) << 56)

struct memory_pool {
    const device *home;
    device_stream *stream;
    int64_t limit;
    int64_t held; /* bytes, whether idle or in use */
    int64_t peak; /* the most in use when a block was made */
    unsigned period;
    bool is_pinned;
    idle_lists idle;

    _Atomic(pool_item *) returned;
    atomic_size_t references; /* the VM's, and one for each item that exists */
};

/* In `returned`, once the VM has gone. */
static pool_item closed;

static void release_pool(memory_pool *pool)
{
    if (atomic_fetch_sub_explicit(&pool->references, 1, memory_order_acq_rel) != 1)
        return;
    if (pool->stream)
        pool->stream->methods->destroy(pool->stream);
    free(pool);
}

/* Frees all but its share of the pool's references. */
static void destroy(pool_item *item, const device *home)
{
    if (item->size_class != HANDLE_CLASS)
        home->free(home, ((storage *)item)->data);
    free(item);
}

/* ---- Idle blocks ---- */

/* Shelves what was given back, and leaves `replacement` as the stack. */
static void collect(memory_pool *pool, pool_item *replacement)
{
    pool_item *item = atomic_exchange_explicit(&pool->returned, replacement, memory_order_acquire);
    while (item) {
        pool_item *next = item->next;
        idle_push(&pool->idle, item);
        item = next;
    }
}

static inline void collect_returned(memory_pool *pool)
{
    if (atomic_load_explicit(&pool->returned, memory_order_relaxed))
        collect(pool, NULL);
}

ALWAYS_INLINE storage *find_idle(memory_pool *pool, int lowest, int highest)
{
    collect_returned(pool);
    return (storage *)idle_find(&pool->idle, lowest, highest);
}

static void free_owned(memory_pool *pool, pool_item *item)
{
    pool->held -= class_capacity(item->size_class);
    destroy(item, pool->stream ? &pool->stream->queued : pool->home);
    atomic_fetch_sub_explicit(&pool->references, 1, memory_order_relaxed); /* never the last */
}

/* For a block that the VM has done with for good. Malloc might keep its pages. */
static void retire(memory_pool *pool, storage *block)
{
    if (pool->home == &host_device && block->capacity >= LARGE_BLOCK)
        machine_drop_pages(block->data, (size_t)block->capacity);
    free_owned(pool, &block->item);
}

static void free_idle(memory_pool *pool, int lowest)
{
    for (int size_class = lowest; size_class < CLASS_COUNT; size_class++) {
        while (pool->idle.first[size_class])
            free_owned(pool, idle_pop(&pool->idle, size_class));
    }
}

/* ---- Giving back ---- */

unsigned pool_period(const memory_pool *pool)
{
    return pool->period;
}

void pool_note_use(const memory_pool *pool, storage *block, int64_t size)
{
    if (block->item.pool == pool && is_good_use(size, block->capacity))
        block->needed_in = pool->period;
}

bool pool_is_unneeded(const memory_pool *pool, int64_t size, unsigned needed_in)
{
    return size > ALWAYS_KEPT && pool->period - needed_in > 1 && !pool->is_pinned;
}

/* An unneeded block that is fed from call to call is never idle at a review, so it goes when it is
 * next offered for a poor use. Gives the first block from `found` on that stays. */
static __attribute__((noinline)) storage *skip_unneeded(memory_pool *pool, storage *found,
                                                        int64_t size, int highest)
{
    while (found && pool_is_unneeded(pool, found->capacity, found->needed_in) &&
           !is_good_use(size, found->capacity)) {
        int size_class = found->item.size_class;
        retire(pool, found);
        found = find_idle(pool, size_class, highest);
    }
    return found;
}

ALWAYS_INLINE storage *find_needed(memory_pool *pool, int64_t size, int lowest, int highest)
{
    storage *found = find_idle(pool, lowest, highest);
    return found && found->capacity > ALWAYS_KEPT ? skip_unneeded(pool, found, size, highest)
                                                  : found;
}

/* Small blocks count together, so that a million of them are as one large one. */
static void retire_idle(memory_pool *pool, bool only_unneeded)
{
    collect_returned(pool);
    int64_t spare = 0;
    int64_t in_heap = 0;
    for (int size_class = HANDLE_CLASS + 1; size_class < CLASS_COUNT; size_class++) {
        pool_item *kept = NULL;
        while (pool->idle.first[size_class]) {
            storage *block = (storage *)idle_pop(&pool->idle, size_class);
            int64_t size = block->capacity + (int64_t)sizeof *block;
            spare += pool_is_unneeded(pool, INT64_MAX, block->needed_in) ? size : 0;
            if (only_unneeded && !pool_is_unneeded(pool, spare, block->needed_in)) {
                block->item.next = kept;
                kept = &block->item;
                continue;
            }
            in_heap += size < LARGE_BLOCK ? size : 0;
            retire(pool, block);
        }
        for (pool_item *next; kept; kept = next) {
            next = kept->next;
            idle_push(&pool->idle, kept);
        }
    }
    if (in_heap > HOARD_TRIFLE)
        machine_trim_heap();
}

bool pool_review(memory_pool *pool)
{
    if (pool->is_pinned)
        return false;
    pool->period++;
    if (pool->held <= ALWAYS_KEPT)
        return false;
    int64_t before = pool->held;
    retire_idle(pool, true);
    if (pool->held < before)
        pool->peak = pool->held;
    return true;
}

void pool_trim(memory_pool *pool)
{
    retire_idle(pool, false);
    pool->peak = 0;
    pool->is_pinned = false;
}

void pool_pin(memory_pool *pool)
{
    if (!pool->is_pinned)
        pool_trim(pool);
    pool->is_pinned = true;
}

bool pool_is_pinned(const memory_pool *pool)
{
    return pool->is_pinned;
}

void pool_touch(memory_pool *pool)
{
    collect_returned(pool);
    for (int size_class = HANDLE_CLASS + 1; size_class < CLASS_COUNT; size_class++) {
        for (pool_item *item = pool->idle.first[size_class]; item; item = item->next)
            machine_write_pages(((storage *)item)->data, (size_t)class_capacity(size_class));
    }
}

/* ---- New blocks ---- */

static bool within_limit(const memory_pool *pool, int64_t more)
{
    return more <= pool->limit - (pool->held - pool->idle.bytes);
}

tvmb_status pool_charge(memory_pool *pool, int64_t size)
{
    collect_returned(pool);
    int64_t in_use = pool->held - pool->idle.bytes;
    if (!within_limit(pool, size)) {
        return status_error(TVMB_OUT_OF_MEMORY,
                            "the memory limit is %" PRId64 " bytes, but %" PRId64
                            " are in use and %" PRId64 " more are needed",
                            pool->limit, in_use, size);
    }
    pool->peak = int_max(pool->peak, in_use + size);
    pool->held += size;
    bool hoards = !pool->is_pinned && (pool->held - HOARD_TRIFLE) / HOARD_FACTOR > pool->peak;
    if (hoards || pool->held > pool->limit)
        free_idle(pool, HANDLE_CLASS + 1);
    return NULL;
}

void pool_refund(memory_pool *pool, int64_t size)
{
    pool->held -= size;
}

int64_t pool_limit(const memory_pool *pool)
{
    return pool->limit;
}

static tvmb_status hand_out(storage *found, int64_t size, storage **block)
{
    pool_note_use(found->item.pool, found, size);
    atomic_store_explicit(&found->references, 1, memory_order_relaxed);
    atomic_store_explicit(&found->filled, size, memory_order_relaxed);
    *block = found;
    return NULL;
}

static uint8_t *allocate(memory_pool *pool, int64_t capacity)
{
    uint8_t *data = pool->home->allocate(pool->home, (size_t)capacity);
    if (data || !pool->idle.bytes)
        return data;
    free_idle(pool, HANDLE_CLASS + 1);
    return pool->home->allocate(pool->home, (size_t)capacity);
}

static tvmb_status make_block(memory_pool *pool, int64_t size, int64_t wanted, storage **block)
{
    if (size > LARGEST_BLOCK)
        return device_out_of_memory(pool->home, (size_t)size);
    int size_class = class_of(int_min(wanted, LARGEST_BLOCK));
    if (!within_limit(pool, class_capacity(size_class)))
        size_class = class_of(size);
    int64_t capacity = class_capacity(size_class);
    TRY(pool_charge(pool, capacity));

    storage *made = malloc(sizeof *made);
    uint8_t *data = made ? allocate(pool, capacity) : NULL;
    if (!data) {
        free(made);
        pool_refund(pool, capacity);
        return device_out_of_memory(pool->home, (size_t)size);
    }
    /* A program may return a tensor that it never wrote, which must not show the host's heap. */
    if (pool->home == &host_device)
        machine_clear(data, (size_t)capacity);
    *made = (storage){
        {NULL, pool, size_class}, .data = data, .capacity = capacity, .needed_in = pool->period};
    atomic_fetch_add_explicit(&pool->references, 1, memory_order_relaxed);
    return hand_out(made, size, block);
}

/* ---- The interface ---- */

tvmb_status pool_create(const device *home, const stream_options *options, size_t limit,
                        memory_pool **pool)
{
    *pool = calloc(1, sizeof **pool);
    if (!*pool)
        return status_out_of_memory();
    (*pool)->home = home;
    (*pool)->limit = limit && limit < INT64_MAX ? (int64_t)limit : INT64_MAX;
    (*pool)->idle.is_ordered = home->open_stream != NULL;
    atomic_init(&(*pool)->references, 1);
    return home->open_stream ? home->open_stream(home, options, &(*pool)->stream) : NULL;
}

device_stream *pool_stream(const memory_pool *pool)
{
    return pool->stream;
}

void pool_close(memory_pool *pool)
{
    if (!pool)
        return;
    collect(pool, &closed);
    free_idle(pool, HANDLE_CLASS);
    if (pool->stream)
        pool->stream->methods->close(pool->stream);
    release_pool(pool);
}

tvmb_status pool_take(memory_pool *pool, int64_t size, int64_t wanted, int64_t *usual,
                      storage **block)
{
    if (wanted > LARGEST_BLOCK)
        return make_block(pool, size, wanted, block);
    if (usual && *usual >= size)
        wanted = *usual;
    int lowest = class_of(wanted);
    storage *found = find_needed(pool, size, lowest, usual ? lowest : CLASS_COUNT - 1);
    TRY(found ? hand_out(found, size, block) : make_block(pool, size, wanted, block));
    if (usual)
        *usual = (*block)->capacity;
    return NULL;
}

tvmb_status pool_retake(memory_pool *pool, int64_t size, storage **block)
{
    storage *kept = *block;
    if (kept && storage_is_unique(kept) && kept->capacity >= size)
        return hand_out(kept, size, block);
    *block = NULL;
    if (kept)
        storage_release(kept, pool);
    return pool_take(pool, size, size, NULL, block);
}

tvmb_status pool_take_output(memory_pool *pool, int64_t size, int64_t *largest, storage **block)
{
    if (size > LARGEST_BLOCK)
        return device_out_of_memory(pool->home, (size_t)size);
    if (pool->is_pinned)
        return pool_take(pool, size, size, largest, block);
    int usual = class_of(int_min(int_max(size, *largest), int_max(2 * size, ALWAYS_KEPT / 2)));
    storage *found = find_needed(pool, size, usual, usual + STEPS);
    if (!found)
        found = find_needed(pool, size, class_of(size), usual);
    TRY(found ? hand_out(found, size, block) : make_block(pool, size, size, block));
    *largest = int_max(size, *largest);
    return NULL;
}

void pool_discard(memory_pool *pool, storage *block)
{
    if (block && storage_is_unique(block))
        retire(pool, block);
    else if (block)
        storage_release(block, pool);
}

tvmb_status pool_renew(memory_pool *pool, int64_t size, int64_t wanted, storage **block)
{
    pool_discard(pool, *block);
    *block = NULL;
    return make_block(pool, size, wanted, block);
}

int64_t pool_with_headroom(const memory_pool *pool, int64_t size)
{
    if (pool->home != &host_device || pool->limit < INT64_MAX || size > LARGEST_BLOCK)
        return size;
    return size + int_min(HEADROOM_FACTOR * size, MOST_HEADROOM);
}

pool_item *pool_take_handle(memory_pool *pool, size_t size)
{
    collect_returned(pool);
    if (pool->idle.first[HANDLE_CLASS])
        return idle_pop(&pool->idle, HANDLE_CLASS);

    pool_item *made = malloc(size);
    if (made) {
        *made = (pool_item){NULL, pool, HANDLE_CLASS};
        atomic_fetch_add_explicit(&pool->references, 1, memory_order_relaxed);
    }
    return made;
}

void pool_give_back(pool_item *item)
{
    memory_pool *pool = item->pool;
    pool_item *top = atomic_load_explicit(&pool->returned, memory_order_relaxed);
    while (top != &closed) {
        item->next = top;
        if (atomic_compare_exchange_weak_explicit(&pool->returned, &top, item, memory_order_release,
                                                  memory_order_relaxed))
            return;
    }
    destroy(item, pool->home);
    release_pool(pool);
}

void storage_release(storage *block, memory_pool *own)
{
    /* A sole owner has nobody to race with, and saves a locked instruction. */
    if (!storage_is_unique(block) &&
        atomic_fetch_sub_explicit(&block->references, 1, memory_order_acq_rel) != 1)
        return;
    if (own && block->item.pool == own)
        idle_push(&own->idle, &block->item);
    else
        pool_give_back(&block->item);
}
