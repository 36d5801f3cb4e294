/* Tuning. Each call of an invoke is a trial of one candidate, so every kernel is timed where it
 * stands, with the caches as the model leaves them. A workload first tries its implementations, and
 * then the knobs and thread counts of the fastest. */
#include "kernels/base/hash.h"
#include "kernels/base/machine.h"
#include "vm/machine.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_SAMPLES = 7,
    MAX_SAMPLES = 31,
    MAX_CANDIDATES = 48,
    FIRST_SAMPLES = 2, /* after these, a candidate that is hopeless gets no more */
    BUCKETS = 1024,
};

static const double HOPELESS = 1.5; /* times the best */
/* A rival must beat the usual choice by this, or the machine's noise would do the choosing. */
static const double MARGIN = 0.97;
/* The portable kernels can take a hundred times as long, so a call slower than this skips them. */
static const double LONG_CALL_SECONDS = 1e-3;

typedef struct candidate {
    kernel_choice choice;
    int sample_count;
    double samples[MAX_SAMPLES]; /* ascending */
} candidate;

typedef struct workload {
    struct workload *next; /* in the order they were met */
    struct workload *next_in_bucket;
    bool has_variants; /* the second stage has begun */
    int count;
    candidate candidates[MAX_CANDIDATES]; /* the usual choice is first */
    char name[];
} workload;

struct tuner {
    int samples;
    bool is_first_invoke; /* later ones add no workload, so that tuning ends */
    size_t trials;
    workload *first;
    workload **end;
    workload *buckets[BUCKETS];
};

/* ---- Candidates ---- */

static double median(const candidate *one)
{
    return one->sample_count ? one->samples[(one->sample_count - 1) / 2] : INFINITY;
}

static void add_sample(candidate *one, double seconds)
{
    int at = one->sample_count++;
    for (; at > 0 && one->samples[at - 1] > seconds; at--)
        one->samples[at] = one->samples[at - 1];
    one->samples[at] = round(seconds * 1e9) / 1e9; /* the clock tells no more */
}

static void add_candidate(workload *w, kernel_choice choice)
{
    if (w->count < MAX_CANDIDATES)
        w->candidates[w->count++] = (candidate){choice};
}

/* The fastest of one kernel's, or of all if that is NULL. The first keeps its place in a near tie.
 */
static const candidate *fastest(const workload *w, const listed_kernel *kernel)
{
    const candidate *best = NULL;
    double to_beat = INFINITY;
    for (const candidate *one = w->candidates; one < w->candidates + w->count; one++) {
        if ((kernel && one->choice.kernel != kernel) || median(one) >= to_beat)
            continue;
        to_beat = median(one) * (best ? 1 : MARGIN);
        best = one;
    }
    return best;
}

static int samples_wanted(const tuner *t, const workload *w, const candidate *one)
{
    const candidate *best = fastest(w, NULL);
    const listed_kernel *kernel = one->choice.kernel;
    if (!best || best == one)
        return t->samples;
    if (kernel->runs_programs && kernel->implementation.priority == 0 &&
        median(best) > LONG_CALL_SECONDS)
        return 0;
    bool is_hopeless =
        one->sample_count >= FIRST_SAMPLES && one->samples[0] > HOPELESS * median(best);
    return is_hopeless ? 0 : t->samples;
}

/* Adds every combination of the knobs from this one on. */
static void add_knob_settings(workload *w, kernel_choice choice, int index, bool is_set)
{
    if (index == TVMB_MAX_KNOBS) {
        if (is_set)
            add_candidate(w, choice);
        return;
    }
    const tvmb_knob *knob = &choice.kernel->implementation.knobs[index];
    add_knob_settings(w, choice, index + 1, is_set);
    for (const int64_t *value = knob->values; knob->name && *value; value++) {
        choice.knobs[index] = *value;
        add_knob_settings(w, choice, index + 1, true);
    }
}

static void add_variants(workload *w, int threads)
{
    const listed_kernel *kernel = fastest(w, NULL)->choice.kernel;
    for (int fewer = threads / 2; fewer > 0; fewer /= 2)
        add_candidate(w, (kernel_choice){kernel, fewer});
    add_knob_settings(w, (kernel_choice){kernel}, 0, false);
    w->has_variants = true;
}

/* Candidates take turns, so that a slow spell of the machine falls on all. NULL when done. */
static candidate *next_trial(const tuner *t, workload *w, int threads)
{
    candidate *next = NULL;
    for (candidate *one = w->candidates; one < w->candidates + w->count; one++) {
        if (one->sample_count < samples_wanted(t, w, one) &&
            (!next || one->sample_count < next->sample_count))
            next = one;
    }
    if (w->has_variants || (next && next->sample_count < FIRST_SAMPLES))
        return next;
    add_variants(w, threads);
    return next_trial(t, w, threads);
}

/* ---- Trials ---- */

static tvmb_status find_workload(tvmb_vm *vm, const tvmb_call *call, workload **found)
{
    tuner *t = vm->tuner;
    const char *name = dispatch_workload(vm, call);
    if (!name)
        return status_out_of_memory();
    size_t size = strlen(name) + 1;
    workload **bucket = &t->buckets[XXH3_64bits(name, size) % BUCKETS];
    for (*found = *bucket; *found && strcmp((*found)->name, name) != 0;)
        *found = (*found)->next_in_bucket;
    if (*found || !t->is_first_invoke)
        return NULL;

    workload *w = *found = calloc(1, sizeof *w + size);
    if (!w)
        return status_out_of_memory();
    memcpy(w->name, name, size);
    w->next_in_bucket = *bucket;
    *bucket = *t->end = w;
    t->end = &w->next;
    const tvmb_registry *registry = executable_registry(vm->executable);
    for (const listed_kernel *one = registry_kernels(registry, call->op); one; one = one->next) {
        if (registry_is_candidate(registry, one, vm->space.home, call))
            add_candidate(w, (kernel_choice){one});
    }
    return NULL;
}

tvmb_status tuner_run(tvmb_vm *vm, dispatch *ready)
{
    tuner *t = vm->tuner;
    workload *w = NULL;
    TRY(find_workload(vm, &ready->call, &w));
    /* The first invoke faults in the weights and the arena, so it is not timed. */
    candidate *trial = w && !t->is_first_invoke ? next_trial(t, w, vm->context.threads) : NULL;
    const candidate *runner = trial ? trial : w ? fastest(w, NULL) : NULL;
    if (runner) {
        dispatch_reset(ready);
        TRY(dispatch_prepare(vm, ready, &runner->choice));
    }

    double seconds;
    TRY(reserve_scratch_for(vm, ready));
    TRY(dispatch_run(vm, ready, &seconds));
    if (trial) {
        add_sample(trial, seconds);
        t->trials++;
    }
    return NULL;
}

/* ---- The whole search ---- */

/* A workload is as far on as its least sampled candidate, and the first stage is the shorter. */
static double share_done(const tuner *t)
{
    double least = 1;
    for (const workload *w = t->first; w; w = w->next) {
        int taken = 0, wanted = 0;
        for (const candidate *one = w->candidates; one < w->candidates + w->count; one++) {
            int missing = samples_wanted(t, w, one) - one->sample_count;
            taken += one->sample_count;
            wanted += one->sample_count + (missing > 0 ? missing : 0);
        }
        least = fmin(least, (w->has_variants ? 1 : 0.1) * taken / wanted);
    }
    return least;
}

static tvmb_status search(tvmb_vm *vm, frame *current, const tvmb_tune_options *options)
{
    tuner *t = vm->tuner;
    TRY(invoke_frame(vm, current));
    t->is_first_invoke = false;
    double done = 0;
    do {
        t->trials = 0;
        TRY(invoke_frame(vm, current));
        done = t->trials ? fmax(done, share_done(t)) : 1;
        if (options->progress)
            TRY(options->progress(done, options->state));
    } while (t->trials);
    return NULL;
}

static tvmb_status add_record(tvmb_tuning *tuning, const workload *w, const candidate *one,
                              const char *cpu)
{
    const tvmb_implementation *implementation = &one->choice.kernel->implementation;
    tuning_record record = {w->name, cpu, implementation->name, median(one),
                            (uint32_t)one->choice.threads};
    for (int i = 0; i < TVMB_MAX_KNOBS; i++) {
        if (one->choice.knobs[i])
            record.knobs[record.knob_count++] =
                (knob_setting){implementation->knobs[i].name, one->choice.knobs[i]};
    }
    return tuning_add(tuning, &record);
}

/* A rival that did not clear the margin is left out, since the cheapest record decides. */
static tvmb_status add_records(const tuner *t, const device *home, tvmb_tuning *tuning)
{
    cpu_name cpu = device_model(home);
    for (const workload *w = t->first; w; w = w->next) {
        const candidate *winner = fastest(w, NULL);
        for (const candidate *one = w->candidates; winner && one < w->candidates + w->count;
             one++) {
            if (one == winner ||
                (one == fastest(w, one->choice.kernel) &&
                 one->choice.kernel != winner->choice.kernel && median(one) > median(winner)))
                TRY(add_record(tuning, w, one, cpu.text));
        }
    }
    return NULL;
}

tvmb_status tvmb_vm_tune(tvmb_vm *vm, const char *function, const tvmb_tune_options *options,
                         tvmb_tuning *tuning)
{
    frame *tuned;
    TRY(begin_invokes(vm, function, &tuned));
    tvmb_tune_options given;
    TRY(options_read(&given, sizeof given, options));
    if (given.samples < 0 || given.samples > MAX_SAMPLES)
        return status_error(TVMB_INVALID_ARGUMENT, "the samples must number 1 to %d, not %d",
                            MAX_SAMPLES, given.samples);
    tuner t = {given.samples ? given.samples : DEFAULT_SAMPLES, true, .end = &t.first};
    size_t earlier_records = tuning->count;

    vm->tuner = &t;
    tvmb_status status = search(vm, tuned, &given);
    vm->tuner = NULL;
    for (frame *current = vm->frames; current->function; current++)
        frame_forget_plans(current);
    if (!status)
        status = add_records(&t, vm->space.home, tuning);
    if (status)
        tuning_truncate(tuning, earlier_records);
    for (workload *w = t.first, *next; w; w = next) {
        next = w->next;
        free(w);
    }
    return status;
}
