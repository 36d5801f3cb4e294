/* Mapping and replacing files, in a folder that must be empty again afterwards. */
#include "kernels/base/file.h"
#include "tests/support/test.h"

#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char folder[] = "test-file-XXXXXX";

static int enter_folder(void **state)
{
    (void)state;
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static byte_span span_of(const char *string)
{
    return (byte_span){(const uint8_t *)string, strlen(string)};
}

static void assert_holds(const char *path, const char *expected)
{
    byte_span mapping;
    assert_ok(file_map(path, &mapping));
    assert_int_equal(mapping.size, strlen(expected));
    assert_memory_equal(mapping.data, expected, mapping.size);
    file_unmap(mapping);
}

static void replacing_keeps_the_mode_and_old_mappings(void **state)
{
    (void)state;
    assert_ok(file_replace("a", (byte_span[]){span_of("one "), {0}, span_of("two")}, 3));
    assert_int_equal(chmod("a", 0600), 0);
    byte_span old;
    assert_ok(file_map("a", &old));

    assert_ok(file_replace("./a", NULL, 0));
    assert_holds("a", "");
    assert_memory_equal(old.data, "one two", 7);
    file_unmap(old);
    struct stat facts;
    assert_int_equal(stat("a", &facts), 0);
    assert_int_equal(facts.st_mode & 0777, 0600);
    assert_int_equal(unlink("a"), 0);
}

static void a_failed_write_leaves_the_old_file_whole(void **state)
{
    (void)state;
    assert_ok(file_replace("b", (byte_span[]){span_of("old")}, 1));
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, before.rlim_max}), 0);
    tvmb_status status = file_replace("b", (byte_span[]){span_of("too long")}, 1);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);

    assert_fails(status, TVMB_IO_ERROR, "cannot write b: ");
    assert_holds("b", "old");
    assert_int_equal(unlink("b"), 0);
}

static void die(int number)
{
    (void)number;
    raise(SIGKILL);
}

static void a_process_that_dies_midway_leaves_the_old_file_whole(void **state)
{
    (void)state;
    assert_ok(file_replace("k", (byte_span[]){span_of("old")}, 1));
    pid_t writer = fork();
    if (writer == 0) {
        signal(SIGXFSZ, die);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, 4});
        _exit(file_replace("k", (byte_span[]){span_of("too long")}, 1) != NULL);
    }
    int ending;
    assert_int_equal(waitpid(writer, &ending, 0), writer);
    assert_true(WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL);
    assert_holds("k", "old");

    glob_t left;
    assert_int_equal(glob(".tvmb-*.tmp", 0, NULL, &left), 0);
    assert_holds(left.gl_pathv[0], "too ");
    assert_int_equal(unlink(left.gl_pathv[0]), 0);
    globfree(&left);
    assert_int_equal(unlink("k"), 0);
}

static void only_regular_files_are_touched(void **state)
{
    (void)state;
    byte_span mapping;
    assert_fails(file_map("absent", &mapping), TVMB_NOT_FOUND, "cannot open absent: ");
    assert_fails(file_map(".", &mapping), TVMB_IO_ERROR, "it is a directory");
    assert_fails(file_replace("absent/c", NULL, 0), TVMB_NOT_FOUND, "cannot write absent/c");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_fails(file_map("pipe", &mapping), TVMB_IO_ERROR, "not a regular file");
    assert_fails(file_replace("pipe", NULL, 0), TVMB_IO_ERROR, "not a regular file");
    assert_int_equal(unlink("pipe"), 0);
}

static void a_git_lfs_pointer_is_recognised(void **state)
{
    (void)state;
    assert_fails(
        file_refuse_lfs_pointer(span_of("version https://git-lfs.github.com/spec/v1\noid")),
        TVMB_INVALID_MODEL, "git lfs pull");
    assert_ok(file_refuse_lfs_pointer(span_of("version")));
    assert_ok(file_refuse_lfs_pointer((byte_span){0}));
}

static void no_temporary_file_is_left(void **state)
{
    (void)state;
    assert_int_equal(chdir(".."), 0);
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replacing_keeps_the_mode_and_old_mappings),
        cmocka_unit_test(a_failed_write_leaves_the_old_file_whole),
        cmocka_unit_test(a_process_that_dies_midway_leaves_the_old_file_whole),
        cmocka_unit_test(only_regular_files_are_touched),
        cmocka_unit_test(a_git_lfs_pointer_is_recognised),
        cmocka_unit_test(no_temporary_file_is_left),
    };
    return cmocka_run_group_tests(tests, enter_folder, NULL);
}
