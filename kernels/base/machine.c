/* Linux's affinity masks and cgroups, and glibc's cache sizes. A port replaces this file. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include "kernels/base/machine.h"

#include "kernels/base/integer.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif
#if defined(__x86_64__)
#include <cpuid.h>
#endif

/* What does not fit is dropped, and a file that cannot be read is empty. */
static void read_small_file(const char *folder, const char *name, char *text, size_t capacity)
{
    text[0] = '\0';
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    ssize_t length = read(file, text, capacity - 1);
    text[length > 0 ? length : 0] = '\0';
    close(file);
}

/* Version 2 writes "quota period" or "max period"; version 1 has a file for each, and -1. */
static int64_t folder_cpus(const char *folder)
{
    char text[64];
    char *rest;
    read_small_file(folder, "cpu.max", text, sizeof text);
    int64_t quota = strtoll(text, &rest, 10);
    int64_t period = strtoll(rest, NULL, 10);
    if (!text[0]) {
        read_small_file(folder, "cpu.cfs_quota_us", text, sizeof text);
        quota = strtoll(text, NULL, 10);
        read_small_file(folder, "cpu.cfs_period_us", text, sizeof text);
        period = strtoll(text, NULL, 10);
    }
    return quota > 0 && period > 0 ? int_ceil_divide(quota, period) : INT_MAX;
}

/* A container may have mounted an ancestor of the group in place of the root, so that only the end
 * of the group's path is there. */
static int64_t group_cpus(const char *mounts, const char *hierarchy, const char *group)
{
    char folder[PATH_MAX];
    for (;; group += 1 + strcspn(group + 1, "/")) {
        if (snprintf(folder, sizeof folder, "%s%s%s", mounts, hierarchy, group) >= PATH_MAX)
            return INT_MAX;
        if (!*group || access(folder, F_OK) == 0)
            break;
    }
    char *below_root = folder + strlen(folder) - strlen(group);
    int64_t cpus = folder_cpus(folder);
    for (char *last; (last = strrchr(below_root, '/'));) {
        *last = '\0';
        cpus = int_min(cpus, folder_cpus(folder));
    }
    return cpus;
}

static bool names_cpu(char *controllers)
{
    char *state;
    for (char *name = strtok_r(controllers, ",", &state); name;
         name = strtok_r(NULL, ",", &state)) {
        if (strcmp(name, "cpu") == 0)
            return true;
    }
    return false;
}

/* Each line is "number:controllers:group". Version 2 names no controller. */
int machine_cgroup_cpus(const char *process, const char *mounts)
{
    char text[8192];
    read_small_file(process, "cgroup", text, sizeof text);
    int64_t cpus = INT_MAX;
    char *state;
    for (char *line = strtok_r(text, "\n", &state); line; line = strtok_r(NULL, "\n", &state)) {
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        if (!*controllers)
            cpus = int_min(cpus, group_cpus(mounts, "", group));
        else if (names_cpu(controllers))
            cpus = int_min(cpus, group_cpus(mounts, "/cpu", group));
    }
    return (int)cpus;
}

int machine_usable_cpus(void)
{
    cpu_set_t allowed[8]; /* the call fails if the kernel knows of more CPUs than fit */
    int64_t cpus = sched_getaffinity(0, sizeof allowed, allowed)
                       ? sysconf(_SC_NPROCESSORS_ONLN)
                       : CPU_COUNT_S(sizeof allowed, allowed);
    return (int)int_max(1, int_min(cpus, machine_cgroup_cpus("/proc/self", "/sys/fs/cgroup")));
}

int64_t machine_level2_size(void)
{
    static atomic_long known; /* asking runs CPUID, which traps in a virtual machine */
    long size = atomic_load_explicit(&known, memory_order_relaxed);
    if (size)
        return size;
#ifdef _SC_LEVEL2_CACHE_SIZE
    size = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    size = size > 0 ? size : 512 << 10;
    atomic_store_explicit(&known, size, memory_order_relaxed);
    return size;
}

bool machine_has_vnni(int vector_size)
{
    static atomic_int known; /* the sum of 1 and the sizes; kept as the cache's size is */
    int sizes = atomic_load_explicit(&known, memory_order_relaxed);
#if defined(__x86_64__)
    if (!sizes) {
        unsigned first[4] = {0};
        unsigned second[4] = {0};
        __get_cpuid_count(7, 0, &first[0], &first[1], &first[2], &first[3]);
        __get_cpuid_count(7, 1, &second[0], &second[1], &second[2], &second[3]);
        bool has_avx512_vnni = first[2] >> 11 & 1;
        bool has_avx_vnni = second[0] >> 4 & 1;
        sizes = 1 + (has_avx_vnni ? 32 : 0) + (has_avx512_vnni ? 64 : 0);
        atomic_store_explicit(&known, sizes, memory_order_relaxed);
    }
#endif
    return sizes & vector_size;
}

/* A virtual machine may give only a brand as its name, so the numbers of the model follow. */
cpu_name machine_cpu_name(void)
{
    static const char *const keys[] = {"\nmodel name\t", "\ncpu family\t", "\nmodel\t",
                                       "\nCPU implementer\t", "\nCPU part\t"};
    char text[4096];
    read_small_file("/proc", "cpuinfo", text, sizeof text);
    cpu_name name = {""};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        const char *line = strstr(text, keys[i]);
        const char *value = line ? strstr(line, ": ") : NULL;
        size_t length = strlen(name.text);
        if (value)
            snprintf(name.text + length, sizeof name.text - length, "%s%.*s", length ? " " : "",
                     (int)strcspn(value + 2, "\n"), value + 2);
    }
    return name;
}

/* Of the whole pages, of this size, that lie within the memory. */
static void advise(void *memory, size_t size, size_t page, int advice)
{
    size_t before = -(uintptr_t)memory % page;
    if (size >= before + page)
        (void)madvise((char *)memory + before, (size - before) & ~(page - 1), advice);
}

void machine_prefer_huge_pages(void *memory, size_t size)
{
    advise(memory, size, HUGE_PAGE_SIZE, MADV_HUGEPAGE);
}

void machine_prefer_small_pages(void *memory, size_t size)
{
    advise(memory, size, (size_t)sysconf(_SC_PAGESIZE), MADV_NOHUGEPAGE);
}

void machine_drop_pages(void *memory, size_t size)
{
    advise(memory, size, (size_t)sysconf(_SC_PAGESIZE), MADV_DONTNEED);
}

/* A dropped page comes back as zeros. Locked pages cannot be dropped. */
void machine_clear(void *memory, size_t size)
{
    const size_t worth_a_system_call = 256 << 10;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t before = -(uintptr_t)memory % page;
    size_t dropped = size >= worth_a_system_call ? (size - before) & ~(page - 1) : 0;
    if (!dropped || madvise((char *)memory + before, dropped, MADV_DONTNEED) != 0)
        before = dropped = 0;
    memset(memory, 0, before);
    memset((char *)memory + before + dropped, 0, size - before - dropped);
}

void machine_trim_heap(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

/* The offset of the first byte that lies on a later page than the one at `offset`. */
static size_t next_page(const void *memory, size_t offset)
{
    const size_t smallest_page = 4096;
    return offset + smallest_page - ((uintptr_t)memory + offset) % smallest_page;
}

void machine_read_pages(const void *memory, size_t size)
{
    for (size_t at = 0; at < size; at = next_page(memory, at))
        (void)((const volatile char *)memory)[at];
}

void machine_write_pages(void *memory, size_t size)
{
    for (size_t at = 0; at < size; at = next_page(memory, at))
        ((volatile char *)memory)[at] = 0;
}

static double read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double machine_seconds(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double machine_recent_seconds(void)
{
    return read_clock(CLOCK_MONOTONIC_COARSE);
}
