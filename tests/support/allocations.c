/* The linker's --wrap sends the allocation functions here. */
#include "tests/support/allocations.h"

#include "tests/support/test.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    MOST_WATCHED = 1 << 16
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t count;
static size_t bytes;
static size_t doomed; /* the value of `count` that fails; 0 for none */

/* What is live, of all that was allocated while one was doomed. Pointers are stored inverted, to
 * hide them from LeakSanitizer. */
static uintptr_t watched[MOST_WATCHED];
static size_t watched_count;

static bool may_allocate(size_t size)
{
    pthread_mutex_lock(&lock);
    bytes += size;
    bool allowed = ++count != doomed;
    pthread_mutex_unlock(&lock);
    if (!allowed)
        errno = ENOMEM;
    return allowed;
}

static void *watch(void *memory)
{
    pthread_mutex_lock(&lock);
    if (memory && doomed) {
        if (watched_count == MOST_WATCHED)
            abort();
        watched[watched_count++] = ~(uintptr_t)memory;
    }
    pthread_mutex_unlock(&lock);
    return memory;
}

static void forget(uintptr_t address)
{
    pthread_mutex_lock(&lock);
    for (size_t i = watched_count; i-- > 0;) {
        if (watched[i] == ~address) {
            watched[i] = watched[--watched_count];
            break;
        }
    }
    pthread_mutex_unlock(&lock);
}

/* The linker chooses the symbols' names. */
void *real_malloc(size_t size) __asm__("__real_malloc");
void *real_calloc(size_t elements, size_t size) __asm__("__real_calloc");
void *real_realloc(void *memory, size_t size) __asm__("__real_realloc");
int real_memalign(void **memory, size_t alignment, size_t size) __asm__("__real_posix_memalign");
void real_free(void *memory) __asm__("__real_free");
void *wrap_malloc(size_t size) __asm__("__wrap_malloc");
void *wrap_calloc(size_t elements, size_t size) __asm__("__wrap_calloc");
void *wrap_realloc(void *memory, size_t size) __asm__("__wrap_realloc");
int wrap_memalign(void **memory, size_t alignment, size_t size) __asm__("__wrap_posix_memalign");
void wrap_free(void *memory) __asm__("__wrap_free");

void *wrap_malloc(size_t size)
{
    return may_allocate(size) ? watch(real_malloc(size)) : NULL;
}

void *wrap_calloc(size_t elements, size_t size)
{
    return may_allocate(elements * size) ? watch(real_calloc(elements, size)) : NULL;
}

void *wrap_realloc(void *memory, size_t size)
{
    uintptr_t before = (uintptr_t)memory;
    void *moved = may_allocate(size) ? real_realloc(memory, size) : NULL;
    if (moved)
        forget(before);
    return watch(moved);
}

int wrap_memalign(void **memory, size_t alignment, size_t size)
{
    int error = may_allocate(size) ? real_memalign(memory, alignment, size) : ENOMEM;
    if (!error)
        watch(*memory);
    return error;
}

void wrap_free(void *memory)
{
    if (memory)
        forget((uintptr_t)memory);
    real_free(memory);
}

static size_t read_counter(const size_t *counter)
{
    pthread_mutex_lock(&lock);
    size_t value = *counter;
    pthread_mutex_unlock(&lock);
    return value;
}

size_t allocation_count(void)
{
    return read_counter(&count);
}

size_t allocated_bytes(void)
{
    return read_counter(&bytes);
}

static void doom(size_t number)
{
    pthread_mutex_lock(&lock);
    doomed = number;
    watched_count = 0;
    pthread_mutex_unlock(&lock);
}

size_t fail_each_allocation(tvmb_status (*attempt)(void *argument), void *argument)
{
    assert_ok(attempt(argument)); /* also starts what the process keeps, such as its threads */

    size_t failures = 0;
    for (size_t nth = 1;; nth++) {
        size_t target = allocation_count() + nth;
        doom(target);
        tvmb_status status = attempt(argument);
        bool reached = allocation_count() >= target;
        bool failed = status != NULL;
        bool expected = !failed || (reached && tvmb_status_code(status) == TVMB_OUT_OF_MEMORY);
        if (!expected)
            print_error("%s\n", tvmb_status_message(status));
        tvmb_status_free(status);
        size_t leaked = read_counter(&watched_count);
        doom(0);

        if (!expected)
            fail_msg("failing allocation %zu gave the wrong error", nth);
        if (leaked)
            fail_msg("failing allocation %zu leaked %zu blocks", nth, leaked);
        if (!reached)
            return failures;
        failures += failed;
    }
}
