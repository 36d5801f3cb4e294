/* Counting the CPUs that a process may use. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include "tests/support/test.h"

#include "kernels/base/context.h"
#include "kernels/base/machine.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void write_file(int folder, const char *name, const char *text)
{
    int file = openat(folder, name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(write(file, text, strlen(text)), strlen(text));
    close(file);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *where)
{
    (void)about;
    (void)where;
    return kind == FTW_DP ? rmdir(path) : unlink(path);
}

static void the_tightest_quota_among_the_ancestors_counts(void **state)
{
    (void)state;
    char root[] = "/tmp/tvmb-cgroup-XXXXXX";
    assert_non_null(mkdtemp(root));
    int folder = open(root, O_RDONLY | O_DIRECTORY);
    assert_int_equal(mkdirat(folder, "a", 0700), 0);
    assert_int_equal(mkdirat(folder, "a/b", 0700), 0);
    assert_int_equal(machine_cgroup_cpus(root, "/a/b"), INT_MAX);

    write_file(folder, "a/b/cpu.max", "max 100000\n");
    write_file(folder, "cpu.cfs_quota_us", "-1\n");
    write_file(folder, "cpu.cfs_period_us", "100000\n");
    assert_int_equal(machine_cgroup_cpus(root, "/a/b"), INT_MAX);

    write_file(folder, "a/cpu.max", "250000 100000\n");
    assert_int_equal(machine_cgroup_cpus(root, "/a/b"), 3);
    assert_int_equal(machine_cgroup_cpus(root, "/"), INT_MAX);

    /* In a container, the group that /proc names is often mounted as the root. */
    write_file(folder, "cpu.cfs_quota_us", "50000\n");
    assert_int_equal(machine_cgroup_cpus(root, "/not/mounted"), 1);

    close(folder);
    assert_int_equal(nftw(root, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

static void the_default_follows_the_affinity_mask(void **state)
{
    (void)state;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(thread_pool_reserve(0), 1);
    assert_int_equal(thread_pool_reserve(3), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_quota_among_the_ancestors_counts),
        cmocka_unit_test(the_default_follows_the_affinity_mask),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
