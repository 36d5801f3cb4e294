/* What the machine offers, found by means that go beyond POSIX. */
#ifndef TVMB_KERNELS_BASE_MACHINE_H
#define TVMB_KERNELS_BASE_MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How many threads this process can run at once, under its affinity mask and cgroup quota. */
int machine_usable_cpus(void);

/* The tightest CPU quota, rounded up, on the groups that the file "cgroup" in `process` names and
 * on their ancestors, in either version of cgroups. INT_MAX if there is none. */
int machine_cgroup_cpus(const char *process, const char *mounts);

/* The bytes of one core's second-level cache, or a modest guess. */
int64_t machine_level2_size(void);

/* Whether there are x86's dot products of bytes, in vectors of 32 or of 64 bytes. */
bool machine_has_vnni(int vector_size);

typedef struct cpu_name {
    char text[160];
} cpu_name;

/* Tells one model of CPU from another, as in "AMD EPYC 25 1". Tuning records rely on this form. */
cpu_name machine_cpu_name(void);

#define HUGE_PAGE_SIZE ((size_t)2 << 20)

/* Asks that untouched memory be backed by huge pages, which take fewer faults and translations. */
void machine_prefer_huge_pages(void *memory, size_t size);
/* Takes that back, for memory of which little may ever be touched. */
void machine_prefer_small_pages(void *memory, size_t size);
/* Gives the pages of memory that is about to be freed to the system, which malloc may not do. */
void machine_drop_pages(void *memory, size_t size);
/* Does the same for the free parts of malloc's heap, where the C library can. */
void machine_trim_heap(void);
/* Zeroes memory from malloc. Most pages of a large run are left untouched. */
void machine_clear(void *memory, size_t size);
/* These make memory resident. The second leaves its contents undefined. */
void machine_read_pages(const void *memory, size_t size);
void machine_write_pages(void *memory, size_t size);

/* Since some fixed moment. */
double machine_seconds(void);
/* The same clock as of its last tick, a few milliseconds ago. It takes a few nanoseconds. */
double machine_recent_seconds(void);

#endif
