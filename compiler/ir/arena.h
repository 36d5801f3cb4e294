/* The compiler's memory and its failures. Everything comes from an arena that dies with its module,
 * and a failure unwinds to the nearest arena_protect, so passes and front ends neither check
 * results nor clean up. What lives outside the arena is handed to arena_defer. */
#ifndef TVMB_COMPILER_IR_ARENA_H
#define TVMB_COMPILER_IR_ARENA_H

#include "kernels/base/file.h"
#include "kernels/base/text.h"

#include <setjmp.h>

/* Starts as {0}. */
typedef struct arena {
    struct arena_block *blocks;
    struct arena_cleanup *cleanups;
    char *next;
    size_t room;
    size_t block_size;
    size_t source_size; /* the bytes given to arena_allow; while it is 0, there is no bound */
    size_t spent;
    bool has_given_up; /* at a limit that trying another way would only meet again */
    jmp_buf *handler;
    tvmb_status failure;
} arena;

/* Runs the clean-ups, newest first, and frees the memory. */
void arena_free(arena *memory);

/* Runs `work`, and returns the status that it threw, if any. Calls nest. */
TVMB_MUST_USE tvmb_status arena_protect(arena *memory, void (*work)(void *), void *argument);
_Noreturn void arena_throw(arena *memory, tvmb_status status);

static inline void arena_check(arena *memory, tvmb_status status)
{
    if (status)
        arena_throw(memory, status);
}

/* Calls, loops and forks repeat parts of a model, so a small file could ask for any amount of work.
 * Nearly all work allocates, and nothing is freed, so one bound on an arena's bytes holds both time
 * and memory in proportion to the source. Past it, every allocation throws. */
void arena_allow(arena *memory, size_t source_bytes);
/* Counts work that allocates nothing, as the bytes that would take as long to fill. */
void arena_spend(arena *memory, size_t bytes);
/* Throws the status on if memory has run out or the arena has given up, since no other way can
 * then succeed. */
void arena_throw_if_final(arena *memory, tvmb_status status);

/* Zeroed memory for `count` items. */
__attribute__((returns_nonnull)) void *arena_allocate(arena *memory, size_t count, size_t size);
#define ARENA_NEW(memory, type, count) ((type *)arena_allocate((memory), (count), sizeof(type)))

__attribute__((returns_nonnull)) void *arena_copy(arena *memory, const void *bytes, size_t size);
PRINTF_LIKE(2) char *arena_format(arena *memory, const char *format, ...);
/* Finishes a text, whose string then lives as long as the arena. */
char *arena_take_text(arena *memory, text *written);
/* For messages: the string in double quotes, with JSON's escapes. */
const char *quoted(arena *memory, const char *string);
/* Keeps a failure's message as long as the arena, unless the failure is final. */
const char *arena_take_message(arena *memory, tvmb_status status);
/* Maps a file for the life of the arena. */
byte_span arena_map_file(arena *memory, const char *path);
/* Calls `cleanup(resource)` when the arena dies, or at once if that cannot be arranged. */
void arena_defer(arena *memory, void (*cleanup)(void *), void *resource);

/* A growing array, which starts as {0}. */
#define ARRAY(type)      \
    struct {             \
        type *at;        \
        size_t count;    \
        size_t capacity; \
    }

/* The item must not itself push to the array. */
#define ARRAY_PUSH(memory, array, ...)                                                    \
    ((array).at = arena_make_room((memory), (array).at, (array).count, &(array).capacity, \
                                  sizeof *(array).at),                                    \
     (array).at[(array).count] = (__VA_ARGS__), (void)(array).count++)

__attribute__((returns_nonnull)) void *arena_make_room(arena *memory, void *items, size_t count,
                                                       size_t *capacity, size_t size);

#endif
