/* The compiler's bump allocator, and the unwinding of its failures. */
#include "compiler/ir/arena.h"

#include "kernels/base/machine.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* To ASan a block is one object, so it is told which bytes are handed out, with gaps between. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define GAP 16
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#define GAP 0
#endif

enum {
    /* Blocks grow with the arena, so that a small one is cheap and a large one has huge pages. */
    SMALLEST_BLOCK = 64 << 10,
    LARGEST_BLOCK = 32 << 20,
    /* A larger request gets a block to itself, so at most a quarter of a block is wasted. */
    LARGE_REQUEST = SMALLEST_BLOCK / 4,
    /* The bound. Files of nothing but small nodes took 30 to 150 bytes for each of theirs. */
    BYTES_FOR_ANY_SOURCE = 256 << 20,
    BYTES_PER_SOURCE_BYTE = 512,
};

struct arena_block {
    struct arena_block *older;
    alignas(max_align_t) char bytes[];
};

struct arena_cleanup {
    struct arena_cleanup *older;
    void (*run)(void *);
    void *resource;
};

void arena_free(arena *memory)
{
    while (memory->cleanups) {
        struct arena_cleanup *cleanup = memory->cleanups;
        memory->cleanups = cleanup->older;
        cleanup->run(cleanup->resource);
        free(cleanup);
    }
    while (memory->blocks) {
        struct arena_block *block = memory->blocks;
        memory->blocks = block->older;
        free(block);
    }
    *memory = (arena){0};
}

tvmb_status arena_protect(arena *memory, void (*work)(void *), void *argument)
{
    jmp_buf handler;
    jmp_buf *outer = memory->handler;
    memory->handler = &handler;
    if (setjmp(handler) == 0)
        work(argument);
    memory->handler = outer;

    tvmb_status failure = memory->failure;
    memory->failure = NULL;
    return failure;
}

void arena_throw(arena *memory, tvmb_status status)
{
    memory->failure = status;
    longjmp(*memory->handler, 1);
}

void arena_allow(arena *memory, size_t source_bytes)
{
    memory->source_size += source_bytes;
}

static size_t allowance(const arena *memory)
{
    return memory->source_size ? BYTES_FOR_ANY_SOURCE + BYTES_PER_SOURCE_BYTE * memory->source_size
                               : SIZE_MAX;
}

void arena_spend(arena *memory, size_t bytes)
{
    memory->spent += bytes;
    if (memory->spent <= allowance(memory))
        return;
    memory->has_given_up = true;
    arena_throw(memory, status_error(TVMB_UNSUPPORTED,
                                     "the model is too large once it is expanded: it needs over "
                                     "%zu MB, which is the limit for one of its size",
                                     allowance(memory) >> 20));
}

void arena_throw_if_final(arena *memory, tvmb_status status)
{
    if (tvmb_status_code(status) == TVMB_OUT_OF_MEMORY || memory->has_given_up)
        arena_throw(memory, status);
}

static char *add_block(arena *memory, size_t size)
{
    struct arena_block *block = calloc(1, sizeof *block + size);
    if (!block)
        arena_throw(memory, status_out_of_memory());
    machine_prefer_huge_pages(block->bytes, size);
    block->older = memory->blocks;
    memory->blocks = block;
    return block->bytes;
}

void *arena_allocate(arena *memory, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        arena_throw(memory, status_out_of_memory());
    arena_spend(memory, bytes + alignof(max_align_t) / 2); /* with the usual padding */
    if (bytes > LARGE_REQUEST)
        return add_block(memory, bytes);

    bytes = (bytes + GAP + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (!memory->next || bytes > memory->room) {
        size_t doubled = memory->block_size ? 2 * memory->block_size : SMALLEST_BLOCK;
        memory->next = add_block(memory, doubled);
        ASAN_POISON_MEMORY_REGION(memory->next, doubled);
        memory->room = doubled;
        memory->block_size = doubled < LARGEST_BLOCK ? doubled : LARGEST_BLOCK / 2;
    }
    char *allocated = memory->next;
    ASAN_UNPOISON_MEMORY_REGION(allocated, count * size);
    memory->next += bytes;
    memory->room -= bytes;
    return allocated;
}

void *arena_copy(arena *memory, const void *bytes, size_t size)
{
    void *copy = arena_allocate(memory, size, 1);
    if (size)
        memcpy(copy, bytes, size);
    return copy;
}

char *arena_format(arena *memory, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    size_t size = length < 0 ? 1 : (size_t)length + 1;
    char *string = arena_allocate(memory, size, 1);
    va_start(arguments, format);
    vsnprintf(string, size, format, arguments);
    va_end(arguments);
    return string;
}

char *arena_take_text(arena *memory, text *written)
{
    char *string;
    size_t size = written->capacity;
    arena_check(memory, text_finish(written, &string));
    arena_defer(memory, free, string);
    arena_spend(memory, size);
    return string;
}

const char *quoted(arena *memory, const char *string)
{
    text out = {0};
    text_append_quoted(&out, string);
    return arena_take_text(memory, &out);
}

static void free_status(void *status)
{
    tvmb_status_free(status);
}

const char *arena_take_message(arena *memory, tvmb_status status)
{
    arena_throw_if_final(memory, status);
    arena_defer(memory, free_status, status);
    arena_spend(memory, strlen(tvmb_status_message(status)));
    return tvmb_status_message(status);
}

void arena_defer(arena *memory, void (*cleanup)(void *), void *resource)
{
    struct arena_cleanup *added = malloc(sizeof *added);
    if (!added) {
        cleanup(resource);
        arena_throw(memory, status_out_of_memory());
    }
    *added = (struct arena_cleanup){memory->cleanups, cleanup, resource};
    memory->cleanups = added;
}

static void unmap(void *mapping)
{
    file_unmap(*(byte_span *)mapping);
}

byte_span arena_map_file(arena *memory, const char *path)
{
    byte_span *mapping = ARENA_NEW(memory, byte_span, 1);
    arena_check(memory, file_map(path, mapping));
    arena_defer(memory, unmap, mapping);
    return *mapping;
}

void *arena_make_room(arena *memory, void *items, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    size_t larger = count < 2 ? 4 : 2 * count;
    void *moved = arena_allocate(memory, larger, size);
    if (count)
        memcpy(moved, items, count * size);
    *capacity = larger;
    return moved;
}
