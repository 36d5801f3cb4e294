/* Threads that share an executable and the pool. ThreadSanitizer runs these too. */
#include "kernels/base/context.h"
#include "kernels/base/float_mode.h"
#include "kernels/base/machine.h"
#include "tests/support/test.h"
#include "tests/vm/shared_model.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum {
    CALLERS = 4,
    ROUNDS = 2 * SHARED_VARIANTS,
    LARGEST = SHARED_VARIANTS - 1,
};

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

typedef struct caller {
    int number;
    pthread_t thread;
    uint64_t hashes[ROUNDS];
} caller;

static tvmb_executable *model;
static pthread_barrier_t together;
/* An output that one thread leaves for whichever comes next to release. */
static _Atomic(tvmb_tensor *) passed_on;

static void call_on(caller *self, tvmb_executable *executable)
{
    tvmb_vm *vm = shared_model_start(executable, 1 + self->number);
    for (int round = 0; round < ROUNDS; round++) {
        shared_model_bind(vm, LARGEST - round % SHARED_VARIANTS);
        pthread_barrier_wait(&together);
        self->hashes[round] = shared_model_run(vm);
        tvmb_tensor *y;
        must(tvmb_vm_get_output(vm, "main", "y", &y));
        tvmb_tensor_release(atomic_exchange(&passed_on, tvmb_tensor_retain(y)));
    }
    tvmb_vm_free(vm);
    tvmb_tensor_release(atomic_exchange(&passed_on, NULL));
}

static void *call_shared(void *self)
{
    call_on(self, model);
    return NULL;
}

static void *compile_and_call(void *self)
{
    tvmb_executable *own = shared_model_compile();
    call_on(self, own);
    tvmb_executable_release(own);
    return NULL;
}

/* The reference runs last, so that the callers race for every first use. */
static void check_callers(void *(*call)(void *))
{
    caller callers[CALLERS];
    pthread_barrier_init(&together, NULL, CALLERS);
    for (int i = 0; i < CALLERS; i++) {
        callers[i].number = i;
        assert_int_equal(pthread_create(&callers[i].thread, NULL, call, &callers[i]), 0);
    }
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i].thread, NULL);
    pthread_barrier_destroy(&together);

    tvmb_vm *alone = shared_model_start(model, 1);
    for (int round = 0; round < ROUNDS; round++) {
        shared_model_bind(alone, LARGEST - round % SHARED_VARIANTS);
        uint64_t expected = shared_model_run(alone);
        for (int i = 0; i < CALLERS; i++)
            assert_int_equal(callers[i].hashes[round], expected);
    }
    assert_int_not_equal(callers[0].hashes[0], callers[0].hashes[1]);
    tvmb_vm_free(alone);
}

static void machines_on_one_executable_give_the_single_threaded_bits(void **state)
{
    (void)state;
    check_callers(call_shared);
}

static void threads_compile_at_once(void **state)
{
    (void)state;
    check_callers(compile_and_call);
}

static atomic_bool finished;

static void *keep_cancelling(void *vm)
{
    for (; !finished; nap())
        tvmb_vm_cancel(vm);
    return NULL;
}

static void a_cancellation_at_any_moment_spoils_no_later_call(void **state)
{
    (void)state;
    tvmb_vm *vm = shared_model_start(model, 3);
    shared_model_bind(vm, LARGEST);
    uint64_t expected = shared_model_run(vm);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t thread;
        tvmb_status status = NULL;
        finished = false;
        assert_int_equal(pthread_create(&thread, NULL, keep_cancelling, vm), 0);
        while (!status)
            status = tvmb_vm_invoke(vm, "main");
        finished = true;
        pthread_join(thread, NULL);
        assert_fails(status, TVMB_CANCELLED, "cancelled");
        assert_int_equal(shared_model_run(vm), expected);
    }
    tvmb_vm_free(vm);
}

typedef struct pulse {
    tvmb_vm *vm;
    pthread_t caller;
    int beats;
} pulse;

static void cancel_at_third_beat(void *argument)
{
    pulse *seen = argument;
    if (!pthread_equal(pthread_self(), seen->caller) || float_mode_get() & FLOAT_MODE_FLUSH)
        abort();
    if (++seen->beats == 3)
        tvmb_vm_cancel(seen->vm);
}

static void idle(void *argument, int64_t index, int worker)
{
    (void)argument, (void)index, (void)worker;
    nap();
}

static void loop_for_ever(tvmb_context *context)
{
    float_mode mode = float_mode_flush_denormals();
    tvmb_parallel_for(context, INT64_MAX / 2, idle, NULL);
    float_mode_set(mode);
}

static void the_heartbeat_goes_on_within_a_kernel_on_the_callers_thread(void **state)
{
    (void)state;
    pulse seen = {shared_model_start(model, 3), pthread_self()};
    shared_model_bind(seen.vm, 0);
    uint64_t expected = shared_model_run(seen.vm);
    tvmb_vm_set_heartbeat(seen.vm, cancel_at_third_beat, &seen);
    shared_model_in_last_kernel = loop_for_ever;
    tvmb_status status = tvmb_vm_invoke(seen.vm, "main");
    shared_model_in_last_kernel = NULL;
    assert_fails(status, TVMB_CANCELLED, "cancelled");
    assert_int_equal(seen.beats, 3);
    assert_int_equal(shared_model_run(seen.vm), expected);
    tvmb_vm_free(seen.vm);
}

/* ---- Counting the threads that work ---- */

static void note_help(void *helped, int64_t index, int worker)
{
    (void)index;
    if (worker > 0)
        *(atomic_bool *)helped = true;
    if (!*(atomic_bool *)helped)
        nap();
}

/* Whether a worker joins a loop that leaves it this long to do so. */
static bool gets_help(int milliseconds)
{
    atomic_bool helped = false;
    tvmb_parallel_for(&(tvmb_context){.threads = 2}, milliseconds, note_help, &helped);
    return helped;
}

static void hold_up(tvmb_context *context)
{
    (void)context;
    pthread_barrier_wait(&together);
    pthread_barrier_wait(&together);
}

static tvmb_status hold_up_callback(const tvmb_event *event, int64_t *reply, void *state)
{
    (void)event, (void)state;
    *reply = 0;
    hold_up(NULL);
    return NULL;
}

static void *call_and_wait_in_callback(void *unused)
{
    tvmb_vm *vm = shared_model_start(model, 2);
    shared_model_bind(vm, LARGEST);
    shared_model_run(vm);
    tvmb_vm_set_callback(vm, hold_up_callback, NULL);
    shared_model_run(vm);
    tvmb_vm_free(vm);
    return unused;
}

static void *call_and_wait_in_kernel(void *unused)
{
    tvmb_vm *vm = shared_model_start(model, 2);
    shared_model_bind(vm, LARGEST);
    shared_model_run(vm);
    tvmb_vm_free(vm);
    return unused;
}

/* Asks while a caller for each core is held up. */
static bool gets_help_beside(void *(*call)(void *), int milliseconds)
{
    int cpus = machine_usable_cpus();
    pthread_t *threads = calloc((size_t)cpus, sizeof *threads);
    pthread_barrier_init(&together, NULL, (unsigned)cpus + 1);
    for (int i = 0; i < cpus; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, call, NULL), 0);
    pthread_barrier_wait(&together);
    bool helped = gets_help(milliseconds);
    pthread_barrier_wait(&together);
    for (int i = 0; i < cpus; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&together);
    free(threads);
    return helped;
}

static void machines_take_cores_from_the_workers_from_their_first_call(void **state)
{
    (void)state;
    shared_model_in_last_kernel = hold_up;
    bool helped = gets_help_beside(call_and_wait_in_kernel, 50);
    shared_model_in_last_kernel = NULL;
    assert_false(helped);
    assert_true(gets_help(20000));
}

static void a_machine_that_waits_in_a_callback_takes_no_core(void **state)
{
    (void)state;
    assert_true(gets_help_beside(call_and_wait_in_callback, 20000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(machines_on_one_executable_give_the_single_threaded_bits),
        cmocka_unit_test(threads_compile_at_once),
        cmocka_unit_test(a_cancellation_at_any_moment_spoils_no_later_call),
        cmocka_unit_test(the_heartbeat_goes_on_within_a_kernel_on_the_callers_thread),
        cmocka_unit_test(machines_take_cores_from_the_workers_from_their_first_call),
        cmocka_unit_test(a_machine_that_waits_in_a_callback_takes_no_core),
    };
    model = shared_model_compile();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    tvmb_executable_release(model);
    return failures;
}
