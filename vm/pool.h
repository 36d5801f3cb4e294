/* A VM's memory: reference-counted blocks on its device, which are recycled rather than freed.
 * Only the VM's thread takes from the pool. Any thread may give back, even after the VM has gone.
 */
#ifndef TVMB_VM_POOL_H
#define TVMB_VM_POOL_H

#include "kernels/base/device.h"

#include <stdatomic.h>

typedef struct memory_pool memory_pool;

enum {
    LARGE_BLOCK = 128 << 10, /* from here on, a block's pages are worth a system call */
    /* Memory goes back after a whole period without a good use. To take it again costs a fraction
     * of one large call, which then comes no more than once in a period. */
    INVOKES_PER_PERIOD = 32,
};

static inline bool is_good_use(int64_t size, int64_t capacity)
{
    return size >= capacity / 4;
}

/* The start of anything that a pool recycles. */
typedef struct pool_item {
    struct pool_item *next;
    memory_pool *pool;
    int size_class;
} pool_item;

typedef struct storage {
    pool_item item;
    atomic_size_t references;
    uint8_t *data;
    int64_t capacity;
    _Atomic int64_t filled; /* no tensor owns the bytes from here on, so `grow` may claim them */
    unsigned needed_in;     /* the period of its last good use */
} storage;

/* A `limit` of 0 is none. A failure leaves a pool to be closed, or NULL. */
TVMB_MUST_USE tvmb_status pool_create(const device *home, const stream_options *options,
                                      size_t limit, memory_pool **pool);
/* Closes the stream and frees what is idle. What is still in use is freed as it comes back. */
void pool_close(memory_pool *pool);
/* The one in whose order blocks are reused, or NULL. It lasts as long as any of them. */
device_stream *pool_stream(const memory_pool *pool);

/* Each of these gives a block with one reference, filled to `size`. */

/* The smallest idle block of at least `wanted` bytes, or a new one. It settles for `size` where
 * `wanted` would pass the limit. In a prepared function, `usual` is not NULL: the block has just
 * the size `*usual`, which first becomes `wanted` if it is less than `size`. */
TVMB_MUST_USE tvmb_status pool_take(memory_pool *pool, int64_t size, int64_t wanted, int64_t *usual,
                                    storage **block);
/* Keeps `*block`, which may be NULL, if it is large enough and has no other user. Otherwise it
 * releases it, and takes another. */
TVMB_MUST_USE tvmb_status pool_retake(memory_pool *pool, int64_t size, storage **block);
/* A block for an output, which the caller may keep for ever. `*largest` is the most that this
 * output has needed: it takes the same block at smaller shapes, unless that would waste megabytes,
 * and never one far larger. */
TVMB_MUST_USE tvmb_status pool_take_output(memory_pool *pool, int64_t size, int64_t *largest,
                                           storage **block);
/* Replaces `*block`, which may be NULL, with a new one that the VM means to keep. */
TVMB_MUST_USE tvmb_status pool_renew(memory_pool *pool, int64_t size, int64_t wanted,
                                     storage **block);
/* What to want for a block that may be outgrown: more than `size` where untouched pages are free.
 * A larger shape then pays for the pages that it adds, and not for all of them again. */
int64_t pool_with_headroom(const memory_pool *pool, int64_t size);
/* Drops a reference to a block from pool_renew, and frees it outright if that was the last. */
void pool_discard(memory_pool *pool, storage *block);

/* Host memory for a tensor's handle, or NULL. `size` is always the same. */
pool_item *pool_take_handle(memory_pool *pool, size_t size);
/* From any thread. */
void pool_give_back(pool_item *item);

/* Counts host memory that a program can make grow against the limit. */
TVMB_MUST_USE tvmb_status pool_charge(memory_pool *pool, int64_t size);
void pool_refund(memory_pool *pool, int64_t size);
/* INT64_MAX if there is none. */
int64_t pool_limit(const memory_pool *pool);

unsigned pool_period(const memory_pool *pool);
/* Notes that `size` bytes of a block are in use. That of another pool is left alone. */
void pool_note_use(const memory_pool *pool, storage *block, int64_t size);
/* Whether memory of this size, last put to good use in that period, should go back. */
bool pool_is_unneeded(const memory_pool *pool, int64_t size, unsigned needed_in);
/* Starts the next period and frees the idle blocks that are unneeded. False if the pool is pinned,
 * or holds too little for anything to be. */
bool pool_review(memory_pool *pool);
/* Frees the idle blocks, and unpins the pool. */
void pool_trim(memory_pool *pool);
/* Starts afresh, unless it is pinned already, and then frees idle blocks only to keep its limit. */
void pool_pin(memory_pool *pool);
bool pool_is_pinned(const memory_pool *pool);
/* Makes the idle blocks of a pool on the host resident. */
void pool_touch(memory_pool *pool);

static inline void storage_retain(storage *block)
{
    atomic_fetch_add_explicit(&block->references, 1, memory_order_relaxed);
}

static inline bool storage_is_unique(storage *block)
{
    return atomic_load_explicit(&block->references, memory_order_acquire) == 1;
}

/* `own` is the calling VM's pool, whose blocks take a shorter way back; otherwise NULL. */
void storage_release(storage *block, memory_pool *own);

#endif
