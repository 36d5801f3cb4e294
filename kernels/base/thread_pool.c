/* The process's one pool of workers, which serves one parallel loop at a time.
 *
 * Each thread of a loop starts on its own share of the tasks, so that from call to call it meets
 * the data that its cache already holds, and then helps with the shares of the others. The caller
 * waits only for workers that have joined the loop: one that is slow to wake is not missed.
 *
 * Workers use only the cores that other callers leave. Without a core, a worker would be
 * descheduled in the middle of a task, and hold its caller up for a time slice. */
#include "kernels/base/context.h"
#include "kernels/base/float_mode.h"
#include "kernels/base/integer.h"
#include "kernels/base/machine.h"
#include "kernels/base/signals.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdalign.h>
#include <time.h>

enum {
    MAX_THREADS = 256,
    APART = 128, /* two cache lines, because they are prefetched in pairs */
    /* Waking a sleeper takes tens of microseconds. This outlasts the gaps within a model. */
    SPIN_NANOSECONDS = 1000000,
    SPINS_PER_YIELD = 512,
    NAP_NANOSECONDS = 50000,
};

/* The fields of the gate, a word through which workers join a loop. */
#define GATE_INSIDE UINT64_C(0xffff) /* how many have joined and not yet left */
#define GATE_THREADS_SHIFT 16        /* how many threads the loop wants; none once it has closed */
#define GATE_THREADS (UINT64_C(0xffff) << GATE_THREADS_SHIFT)
#define GATE_SERIAL_SHIFT 32 /* tells one loop from the next */

typedef struct loop {
    tvmb_task *task;
    void *argument;
    stop_signal *stop;
    float_mode mode;
    int threads;
} loop;

typedef struct share {
    alignas(APART) _Atomic int64_t next;
    int64_t end;
} share;

typedef struct worker {
    alignas(APART) atomic_bool asleep; /* whoever clears another's flag posts `wake` */
    sem_t wake;
    pthread_t thread;
} worker;

static struct {
    alignas(APART) _Atomic uint64_t gate;
    loop current;
    atomic_bool parked; /* until the next loop */
    atomic_bool stopping;

    alignas(APART) atomic_bool busy;
    uint32_t serial;
    atomic_int started; /* workers, numbered from 1: a loop's caller is number 0 */
    atomic_int lost;    /* how many there were before a fork, until they are started again */
    atomic_int callers; /* the contexts that are POOL_COUNTED */
    atomic_int cpus;

    share shares[MAX_THREADS];
    worker workers[MAX_THREADS];
} pool;

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;

typedef struct spinner {
    int spins;
    int64_t deadline;
} spinner;

/* Waits a moment. False once the time for spinning is spent. */
static bool spin(spinner *state)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* it waits a little, where `yield` does nothing on most cores */
#endif
    if (++state->spins % SPINS_PER_YIELD)
        return true;
    sched_yield(); /* the thread that we wait for may need this core */
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    int64_t now = clock.tv_sec * INT64_C(1000000000) + clock.tv_nsec;
    if (!state->deadline)
        state->deadline = now + SPIN_NANOSECONDS;
    return now < state->deadline;
}

static void run_tasks(loop job, int number)
{
    for (int turn = 0; turn < job.threads; turn++) {
        share *from = &pool.shares[(number + turn) % job.threads];
        while (atomic_load_explicit(&from->next, memory_order_relaxed) < from->end) {
            int64_t index = atomic_fetch_add_explicit(&from->next, 1, memory_order_relaxed);
            if (must_stop(job.stop))
                return;
            if (index < from->end)
                job.task(job.argument, index, number);
        }
    }
}

static bool gate_invites(uint64_t gate, int number, uint64_t served)
{
    return number < (int)((gate & GATE_THREADS) >> GATE_THREADS_SHIFT) &&
           gate >> GATE_SERIAL_SHIFT != served;
}

/* The flag goes up before the last look at the gate, and a caller opens the gate before it looks
 * at the flag, so one of the two sees the other. */
static void sleep_until_invited(int number, uint64_t served)
{
    worker *self = &pool.workers[number];
    atomic_store(&self->asleep, true);
    bool wanted = gate_invites(atomic_load(&pool.gate), number, served) || pool.stopping;
    if (wanted && atomic_exchange(&self->asleep, false))
        return;
    while (sem_wait(&self->wake))
        continue;
}

static void wake(worker *sleeper)
{
    if (atomic_load(&sleeper->asleep) && atomic_exchange(&sleeper->asleep, false))
        sem_post(&sleeper->wake);
}

static void *work(void *self)
{
    int number = (int)((worker *)self - pool.workers);
    uint64_t served = UINT64_MAX;
    spinner idle = {0};
    while (!atomic_load_explicit(&pool.stopping, memory_order_relaxed)) {
        uint64_t gate = atomic_load_explicit(&pool.gate, memory_order_relaxed);
        if (!gate_invites(gate, number, served)) {
            if (!atomic_load_explicit(&pool.parked, memory_order_relaxed) && spin(&idle))
                continue;
            sleep_until_invited(number, served);
        } else if (atomic_compare_exchange_weak(&pool.gate, &gate, gate + 1)) {
            float_mode_set(pool.current.mode);
            run_tasks(pool.current, number);
            atomic_fetch_sub_explicit(&pool.gate, 1, memory_order_release);
            served = gate >> GATE_SERIAL_SHIFT;
        }
        idle = (spinner){0};
    }
    return NULL;
}

static void before_fork(void)
{
    pthread_mutex_lock(&starting);
}

static void after_fork_in_parent(void)
{
    pthread_mutex_unlock(&starting);
}

/* Only the thread that forked lives on, whatever the others were doing. */
static void after_fork_in_child(void)
{
    pool.lost = (int)int_max(pool.lost, pool.started);
    pool.started = 0;
    pool.callers = 0;
    pool.gate = 0;
    pool.busy = false;
    pthread_mutex_unlock(&starting);
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static bool start_worker(worker *added)
{
    atomic_store(&added->asleep, false);
    if (sem_init(&added->wake, 0, 0))
        return false;

    sigset_t before;
    block_signals(&before);
    int failed = pthread_create(&added->thread, NULL, work, added);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failed)
        sem_destroy(&added->wake);
    return !failed;
}

static void start_workers(int count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&starting);
    if (pool.started < count)
        pool.cpus = machine_usable_cpus();
    while (pool.started < count && !pool.stopping && start_worker(&pool.workers[pool.started + 1]))
        pool.started++;
    pthread_mutex_unlock(&starting);
}

/* Workers must not outlive their code, which dlclose unmaps. */
__attribute__((destructor)) static void stop_workers(void)
{
    if (atomic_exchange(&pool.busy, true))
        return;
    pthread_mutex_lock(&starting);
    pool.stopping = true;
    for (; pool.started > 0; pool.started--) {
        wake(&pool.workers[pool.started]);
        pthread_join(pool.workers[pool.started].thread, NULL);
    }
    pthread_mutex_unlock(&starting);
}

int thread_pool_reserve(int requested)
{
    int threads = (int)int_min(requested > 0 ? requested : machine_usable_cpus(), MAX_THREADS);
    if (threads > 1)
        start_workers(threads - 1);
    return (int)int_min(threads, pool.started + 1);
}

void thread_pool_park(void)
{
    atomic_store_explicit(&pool.parked, true, memory_order_relaxed);
}

void thread_pool_enter(tvmb_context *context)
{
    context->standing = POOL_ENTERED;
}

void thread_pool_leave(tvmb_context *context)
{
    if (context->standing == POOL_COUNTED)
        atomic_fetch_sub_explicit(&pool.callers, 1, memory_order_relaxed);
    context->standing = POOL_ABSENT;
}

/* A caller that is alone gets what it asks for, even beyond the cores. */
static int threads_for(tvmb_context *context, int64_t count)
{
    int threads = (int)int_min(context->threads, count);
    if (threads <= 1)
        return 1;
    if (context->standing == POOL_ENTERED) {
        context->standing = POOL_COUNTED;
        atomic_fetch_add_explicit(&pool.callers, 1, memory_order_relaxed);
    }
    int others = atomic_load_explicit(&pool.callers, memory_order_relaxed) -
                 (context->standing == POOL_COUNTED);
    return others > 0 ? (int)int_min(threads, pool.cpus - others) : threads;
}

static void run_loop(loop job, int64_t count)
{
    int64_t begin = 0;
    for (int number = 0; number < job.threads; number++) {
        atomic_store_explicit(&pool.shares[number].next, begin, memory_order_relaxed);
        begin += count / job.threads + (number < count % job.threads);
        pool.shares[number].end = begin;
    }
    pool.current = job;
    atomic_store_explicit(&pool.parked, false, memory_order_relaxed);
    atomic_store(&pool.gate, (uint64_t)++pool.serial << GATE_SERIAL_SHIFT |
                                 (uint64_t)job.threads << GATE_THREADS_SHIFT);
    for (int number = 1; number < job.threads; number++)
        wake(&pool.workers[number]);

    run_tasks(job, 0);

    uint64_t gate = atomic_fetch_and(&pool.gate, ~GATE_THREADS);
    bool spinning = true;
    for (spinner waiting = {0}; gate & GATE_INSIDE; gate = atomic_load(&pool.gate)) {
        if (spinning)
            spinning = spin(&waiting);
        else
            nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    }
}

void tvmb_parallel_for(tvmb_context *context, int64_t count, tvmb_task *task, void *argument)
{
    int threads = threads_for(context, count);
    if (threads <= 1 || atomic_exchange_explicit(&pool.busy, true, memory_order_acquire)) {
        for (int64_t index = 0; index < count && !must_stop(context->stop); index++)
            task(argument, index, 0);
        return;
    }
    if (pool.lost)
        start_workers(atomic_exchange(&pool.lost, 0));
    threads = (int)int_min(threads, pool.started + 1);
    run_loop((loop){task, argument, context->stop, float_mode_get(), threads}, count);
    atomic_store_explicit(&pool.busy, false, memory_order_release);
}

void *tvmb_scratch(tvmb_context *context)
{
    return context->scratch;
}
