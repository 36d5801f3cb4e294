/* The pool: every task once, on distinct workers, whatever else the process is doing. */
#include "tests/support/test.h"

#include "kernels/base/context.h"
#include "kernels/base/float_mode.h"
#include "kernels/base/machine.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    THREADS = 4,
    MOST_TASKS = 300,
    PATIENCE_MILLISECONDS = 20000,
};

static void nap(long milliseconds)
{
    nanosleep(&(struct timespec){.tv_nsec = milliseconds * 1000000}, NULL);
}

static bool wait_for(const atomic_int *counter, int wanted)
{
    for (int waited = 0; *counter < wanted && waited < PATIENCE_MILLISECONDS; waited++)
        nap(1);
    return *counter >= wanted;
}

typedef struct tally {
    int threads;
    int runs[MOST_TASKS];
    atomic_bool occupied[THREADS];
    atomic_bool faulty;
} tally;

static void count_run(void *argument, int64_t index, int worker)
{
    tally *seen = argument;
    if (worker < 0 || worker >= seen->threads || atomic_exchange(&seen->occupied[worker], true)) {
        seen->faulty = true;
        return;
    }
    seen->runs[index]++;
    seen->occupied[worker] = false;
}

static bool runs_each_task_once(int threads, int count)
{
    tally seen = {.threads = threads};
    tvmb_parallel_for(&(tvmb_context){.threads = threads}, count, count_run, &seen);
    for (int index = 0; index < MOST_TASKS; index++)
        seen.faulty |= seen.runs[index] != (index < count);
    return !seen.faulty;
}

/* Its tasks end only once all have begun, so each must have a thread of its own. */
typedef struct meeting {
    int expected;
    atomic_int arrived;
    atomic_int met;
    atomic_int flushing;
    pthread_t threads[THREADS];
    sigset_t blocked[THREADS];
} meeting;

static void meet(void *argument, int64_t index, int worker)
{
    (void)index;
    meeting *place = argument;
    place->threads[worker] = pthread_self();
    pthread_sigmask(SIG_BLOCK, NULL, &place->blocked[worker]);
    place->flushing += (float_mode_get() & FLOAT_MODE_FLUSH) == FLOAT_MODE_FLUSH;
    place->arrived++;
    place->met += wait_for(&place->arrived, place->expected);
}

static meeting meet_all(void)
{
    meeting place = {.expected = THREADS};
    tvmb_parallel_for(&(tvmb_context){.threads = THREADS}, THREADS, meet, &place);
    return place;
}

static bool all_threads_take_part(void)
{
    meeting place = meet_all();
    return place.met == THREADS;
}

static void every_task_runs_once(void **state)
{
    (void)state;
    for (int threads = 1; threads <= THREADS; threads++) {
        for (int count = 0; count <= MOST_TASKS; count++)
            assert_true(runs_each_task_once(threads, count));
    }
}

static double cpu_seconds(clockid_t clock)
{
    struct timespec spent;
    clock_gettime(clock, &spent);
    return (double)spent.tv_sec + (double)spent.tv_nsec * 1e-9;
}

/* A busy machine can only take CPU time away from a worker, so this holds under any load. */
static void idle_workers_sleep_and_wake_again(void **state)
{
    (void)state;
    meeting place = meet_all();
    clockid_t clocks[THREADS];
    double spent[THREADS];
    for (int worker = 1; worker < THREADS; worker++) {
        assert_int_equal(pthread_getcpuclockid(place.threads[worker], &clocks[worker]), 0);
        spent[worker] = cpu_seconds(clocks[worker]);
    }
    nap(200);
    for (int worker = 1; worker < THREADS; worker++)
        assert_true(cpu_seconds(clocks[worker]) - spent[worker] < 0.005);
    assert_true(all_threads_take_part());
    thread_pool_park();
    assert_true(all_threads_take_part());
}

static void workers_block_all_signals_but_faults(void **state)
{
    (void)state;
    meeting place = meet_all();
    for (int worker = 0; worker < THREADS; worker++) {
        assert_int_equal(sigismember(&place.blocked[worker], SIGINT), worker > 0);
        assert_int_equal(sigismember(&place.blocked[worker], SIGALRM), worker > 0);
        assert_int_equal(sigismember(&place.blocked[worker], SIGSEGV), 0);
    }
}

static void workers_take_on_the_callers_float_mode(void **state)
{
    (void)state;
    float_mode before = float_mode_flush_denormals();
    meeting flushed = meet_all();
    float_mode_set(before);
    assert_int_equal(flushed.flushing, THREADS);

    meeting plain = meet_all();
    assert_int_equal(plain.flushing, FLOAT_MODE_FLUSH ? 0 : THREADS);
}

static void *call_repeatedly(void *failures)
{
    for (int round = 0; round < 2000; round++)
        *(atomic_int *)failures += !runs_each_task_once(THREADS, round % MOST_TASKS);
    return NULL;
}

static void callers_may_run_at_once(void **state)
{
    (void)state;
    atomic_int failures = 0;
    pthread_t callers[3];
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        assert_int_equal(pthread_create(&callers[i], NULL, call_repeatedly, &failures), 0);
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        pthread_join(callers[i], NULL);
    assert_int_equal(failures, 0);
}

/* Slow enough that any worker which was invited would come. */
static void note_worker(void *came, int64_t index, int worker)
{
    (void)index;
    *(atomic_uint *)came |= 1U << worker;
    nap(1);
}

static int threads_in_a_loop(tvmb_context *context)
{
    atomic_uint came = 0;
    tvmb_parallel_for(context, 20, note_worker, &came);
    return __builtin_popcount(came);
}

static void workers_leave_the_cores_to_other_callers(void **state)
{
    (void)state;
    int cpus = machine_usable_cpus();
    tvmb_context *callers = calloc((size_t)cpus, sizeof *callers);
    for (int others = 0; others < cpus; others++) {
        callers[others].threads = THREADS;
        thread_pool_enter(&callers[others]);
        assert_in_range(threads_in_a_loop(&callers[others]), 1, others ? cpus - others : THREADS);
    }
    assert_int_equal(threads_in_a_loop(&(tvmb_context){.threads = THREADS}), 1);
    assert_true(runs_each_task_once(THREADS, MOST_TASKS));

    for (int i = 0; i < cpus; i++)
        thread_pool_leave(&callers[i]);
    assert_true(all_threads_take_part());
    free(callers);
}

/* Keeps the pool busy until one more has arrived than there are tasks. */
static void *hold_the_pool(void *place)
{
    tvmb_parallel_for(&(tvmb_context){.threads = 2}, 2, meet, place);
    return NULL;
}

static void a_busy_pool_is_not_waited_for_and_a_fork_gets_its_own(void **state)
{
    (void)state;
    /* qemu-user 7.2 fails its own assertion when the child of a threaded process starts one. */
    if (getenv("QEMU_LD_PREFIX"))
        skip();
#ifdef __SANITIZE_THREAD__
    skip(); /* nor does ThreadSanitizer allow it */
#endif
    meeting place = {.expected = 3};
    pthread_t holder;
    assert_int_equal(pthread_create(&holder, NULL, hold_the_pool, &place), 0);
    assert_true(wait_for(&place.arrived, 2));
    assert_true(runs_each_task_once(THREADS, MOST_TASKS));

    pid_t child = fork();
    if (child == 0)
        _exit(!(all_threads_take_part() && runs_each_task_once(THREADS, MOST_TASKS)));
    place.arrived++;
    pthread_join(holder, NULL);
    assert_int_equal(place.met, 2);

    int ending = -1;
    assert_int_equal(waitpid(child, &ending, 0), child);
    assert_int_equal(ending, 0);
    assert_true(all_threads_take_part());
}

typedef struct cancellation {
    stop_signal stop;
    atomic_int begun;
} cancellation;

static void cancel(void *argument, int64_t index, int worker)
{
    (void)index;
    (void)worker;
    cancellation *progress = argument;
    progress->begun++;
    progress->stop.flags = STOP_CANCELLED;
}

static void cancellation_skips_the_tasks_not_begun(void **state)
{
    (void)state;
    for (int threads = 1; threads <= THREADS; threads++) {
        cancellation progress = {0};
        tvmb_context context = {.threads = threads, .stop = &progress.stop};
        tvmb_parallel_for(&context, INT64_MAX / 2, cancel, &progress);
        assert_in_range(progress.begun, 1, threads);
        assert_true(runs_each_task_once(threads, MOST_TASKS));
    }
}

static int start_workers(void **state)
{
    (void)state;
    return thread_pool_reserve(THREADS) != THREADS;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once),
        cmocka_unit_test(idle_workers_sleep_and_wake_again),
        cmocka_unit_test(workers_block_all_signals_but_faults),
        cmocka_unit_test(workers_take_on_the_callers_float_mode),
        cmocka_unit_test(callers_may_run_at_once),
        cmocka_unit_test(workers_leave_the_cores_to_other_callers),
        cmocka_unit_test(a_busy_pool_is_not_waited_for_and_a_fork_gets_its_own),
        cmocka_unit_test(cancellation_skips_the_tasks_not_begun),
    };
    return cmocka_run_group_tests(tests, start_workers, NULL);
}
