/* Counts and fails the allocations of everything that is linked statically into a test. Depend on
 * `allocation_wrappers`. */
#ifndef TVMB_TESTS_SUPPORT_ALLOCATIONS_H
#define TVMB_TESTS_SUPPORT_ALLOCATIONS_H

#include <tvmb/runtime.h>

/* Calls so far to malloc, calloc, realloc and posix_memalign, on any thread. */
size_t allocation_count(void);
/* The bytes that those calls asked for. */
size_t allocated_bytes(void);

/* Runs `attempt` once as it is, then with its first allocation failing, then its second, and so on
 * until it makes no more. It must free all it made, and either succeed or give TVMB_OUT_OF_MEMORY.
 * Gives the number of runs that failed. */
size_t fail_each_allocation(tvmb_status (*attempt)(void *argument), void *argument);

#endif
