/* Counting the CPUs that a process may use. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include "tests/support/test.h"

#include "kernels/base/context.h"
#include "kernels/base/machine.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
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

/* A made-up folder, which stands for both /proc/self and /sys/fs/cgroup. */
static char root[32];
static int folder;

static int make_groups(void **state)
{
    (void)state;
    static const char *const groups[] = {"a", "a/b", "cpu", "cpu/a", "cpu/a/b"};
    snprintf(root, sizeof root, "/tmp/tvmb-cgroup-XXXXXX");
    assert_non_null(mkdtemp(root));
    folder = open(root, O_RDONLY | O_DIRECTORY);
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        assert_int_equal(mkdirat(folder, groups[i], 0700), 0);
    return 0;
}

static int remove_groups(void **state)
{
    (void)state;
    close(folder);
    return nftw(root, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static int quota_in(const char *memberships)
{
    write_file(folder, "cgroup", memberships);
    return machine_cgroup_cpus(root, root);
}

static void the_tightest_quota_among_the_ancestors_counts(void **state)
{
    (void)state;
    assert_int_equal(machine_cgroup_cpus(root, root), INT_MAX);
    assert_int_equal(quota_in("0::/a/b\n"), INT_MAX);
    write_file(folder, "a/b/cpu.max", "max 100000\n");
    assert_int_equal(quota_in("0::/a/b\n"), INT_MAX);
    write_file(folder, "a/cpu.max", "250000 100000\n");
    assert_int_equal(quota_in("0::/a/b\n"), 3);
    write_file(folder, "a/b/cpu.max", "100000 50000\n");
    assert_int_equal(quota_in("0::/a/b\n"), 2);
    assert_int_equal(quota_in("0::/a\n"), 3);
    assert_int_equal(quota_in("0::/\n"), INT_MAX);
    assert_int_equal(quota_in("nonsense\n0:\n0::\n"), INT_MAX);
}

static void version_1_has_a_hierarchy_for_the_controller(void **state)
{
    (void)state;
    write_file(folder, "cpu/cpu.cfs_quota_us", "-1\n");
    write_file(folder, "cpu/cpu.cfs_period_us", "100000\n");
    write_file(folder, "cpu/a/cpu.cfs_quota_us", "400000\n");
    write_file(folder, "cpu/a/cpu.cfs_period_us", "100000\n");
    assert_int_equal(quota_in("3:cpuset:/a\n2:cpuacct:/a\n1:cpu:/\n0::/a\n"), INT_MAX);
    assert_int_equal(quota_in("2:memory:/\n1:cpu:/a/b\n0::/\n"), 4);
    assert_int_equal(quota_in("1:cpu,cpuacct:/a/b\n"), 4);
    assert_int_equal(quota_in("1:cpuacct,cpu:/a/b\n"), 4);
}

static void a_container_sees_only_the_end_of_its_path(void **state)
{
    (void)state;
    write_file(folder, "cpu.max", "800000 100000\n");
    write_file(folder, "a/cpu.max", "50000 100000\n");
    assert_int_equal(quota_in("0::/docker/123\n"), 8);
    assert_int_equal(quota_in("0::/docker/123/a/b\n"), 1);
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

#define group_test(test) cmocka_unit_test_setup_teardown(test, make_groups, remove_groups)

int main(void)
{
    const struct CMUnitTest tests[] = {
        group_test(the_tightest_quota_among_the_ancestors_counts),
        group_test(version_1_has_a_hierarchy_for_the_controller),
        group_test(a_container_sees_only_the_end_of_its_path),
        cmocka_unit_test(the_default_follows_the_affinity_mask),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
