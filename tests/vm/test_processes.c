/* Forking while other threads work, and unloading the shared library, which is the argument. */
#include "tests/support/test.h"
#include "tests/vm/shared_model.h"
#include "vm/weights.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FORKS = 12,
    PATIENCE_SECONDS = 60,
    LARGEST = SHARED_VARIANTS - 1,
};

static tvmb_executable *model;

static bool holds_in_a_child(bool (*claim)(void *), void *argument)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        _exit(!claim(argument));
    }
    int ending = -1;
    return waitpid(child, &ending, 0) == child && ending == 0;
}

typedef struct runner {
    tvmb_vm *vm;
    uint64_t expected;
    pthread_t thread;
    atomic_int calls;
    atomic_bool faulty;
} runner;

static void warm_up(runner *self)
{
    self->vm = shared_model_start(model, 2);
    shared_model_bind(self->vm, LARGEST);
    self->expected = shared_model_run(self->vm);
}

static atomic_bool finished;

/* It allocates nothing, since AddressSanitizer's allocator does not survive a fork. */
static void *keep_running(void *argument)
{
    for (runner *self = argument; !finished; self->calls++)
        self->faulty |= shared_model_run(self->vm) != self->expected;
    return NULL;
}

static bool runs_and_frees(void *argument)
{
    const runner *inherited = argument;
    tvmb_vm *fresh = shared_model_start(model, 2);
    shared_model_bind(fresh, LARGEST);
    bool agree = shared_model_run(inherited->vm) == inherited->expected &&
                 shared_model_run(fresh) == inherited->expected;
    tvmb_vm_free(inherited->vm);
    tvmb_vm_free(fresh);
    return agree;
}

static void a_child_runs_and_frees_a_machine_whatever_other_threads_were_doing(void **state)
{
    (void)state;
    runner idle = {0};
    runner busy[2] = {0};
    warm_up(&idle);
    for (size_t i = 0; i < COUNT_OF(busy); i++) {
        warm_up(&busy[i]);
        assert_int_equal(pthread_create(&busy[i].thread, NULL, keep_running, &busy[i]), 0);
        while (busy[i].calls < 2)
            sched_yield();
    }
    int survivors = 0;
    while (survivors < FORKS && holds_in_a_child(runs_and_frees, &idle))
        survivors++;
    finished = true;
    for (size_t i = 0; i < COUNT_OF(busy); i++) {
        pthread_join(busy[i].thread, NULL);
        tvmb_vm_free(busy[i].vm);
    }
    assert_int_equal(survivors, FORKS);
    assert_false(busy[0].faulty || busy[1].faulty);
    assert_true(runs_and_frees(&idle));
}

static bool derives_weights(void *derived)
{
    float element = 7;
    tvmb_view weights = {.data = &element, .dtype = TVMB_F32};
    void *copy;
    memory_pool *payer;
    must(pool_create(&host_device, NULL, 0, &payer));
    must(weights_unpacked(derived, &weights, payer, &copy));
    return copy != &element && *(float *)copy == element;
}

static void a_child_does_not_wait_for_weights_that_its_parent_was_deriving(void **state)
{
    (void)state;
    assert_true(holds_in_a_child(derives_weights, &(derived_weights){.maker = getpid()}));
}

#define CALL(library, name) ((__typeof__(name) *)dlsym(library, #name))

/* The workers are still spinning when their code is unmapped. */
static void use_and_unload(const char *library_path, const char *model_path)
{
    void *library = dlopen(library_path, RTLD_NOW | RTLD_LOCAL);
    assert_non_null(library);
    tvmb_executable *loaded;
    tvmb_vm *vm;
    tvmb_tensor *x;
    tvmb_vm_options options = {sizeof options, .threads = 4};
    assert_null(CALL(library, tvmb_executable_load)(model_path, NULL, &loaded));
    assert_null(CALL(library, tvmb_vm_create)(loaded, &options, &vm));
    assert_null(CALL(library, tvmb_tensor_create)(TVMB_F32, 2, (int64_t[]){300, 64}, &x));
    assert_null(CALL(library, tvmb_vm_set_input_at)(vm, "main", 0, x));
    assert_null(CALL(library, tvmb_vm_invoke)(vm, "main"));
    CALL(library, tvmb_tensor_release)(x);
    CALL(library, tvmb_vm_free)(vm);
    CALL(library, tvmb_executable_release)(loaded);
    assert_int_equal(dlclose(library), 0);
    assert_null(dlopen(library_path, RTLD_NOW | RTLD_NOLOAD));
}

static int count_threads(void)
{
    char line[256];
    int count = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) {
        if (strncmp(line, "Threads:", 8) == 0)
            count = (int)strtol(line + 8, NULL, 10);
    }
    fclose(status);
    return count;
}

static void unloading_the_library_leaves_no_worker_or_fork_handler(void **library_path)
{
    char path[] = "/tmp/tvmb-unload-XXXXXX";
    close(mkstemp(path));
    assert_ok(tvmb_executable_save(model, path));
    use_and_unload(*library_path, path); /* OpenBLAS's threads stay */
    int threads = count_threads();
    use_and_unload(*library_path, path);
    unlink(path);
    /* A thread that has been joined is still listed for a moment. */
    for (int waited = 0; count_threads() > threads && waited < PATIENCE_SECONDS; waited++)
        sleep(1);
    assert_in_range(count_threads(), 1, threads);
    assert_true(holds_in_a_child(derives_weights, &(derived_weights){0}));
}

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_runs_and_frees_a_machine_whatever_other_threads_were_doing),
        cmocka_unit_test(a_child_does_not_wait_for_weights_that_its_parent_was_deriving),
        cmocka_unit_test_prestate(unloading_the_library_leaves_no_worker_or_fork_handler,
                                  count > 1 ? arguments[1] : ""),
    };
    model = shared_model_compile();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    tvmb_executable_release(model);
    return failures;
}
