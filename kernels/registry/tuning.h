/* Tuning records: what was measured, and the choices that follow from them on this machine. */
#ifndef TVMB_KERNELS_REGISTRY_TUNING_H
#define TVMB_KERNELS_REGISTRY_TUNING_H

#include "kernels/base/text.h"
#include "kernels/registry/registry.h"

typedef struct knob_setting {
    const char *name;
    int64_t value;
} knob_setting;

typedef struct tuning_record {
    const char *workload; /* as print_workload writes it */
    const char *cpu;
    const char *implementation;
    double seconds;
    uint32_t threads; /* 0 for all that the VM has */
    uint32_t knob_count;
    knob_setting knobs[TVMB_MAX_KNOBS];
} tuning_record;

/* The strings of each record are one allocation, which its `workload` begins. */
struct tvmb_tuning {
    tuning_record *records;
    size_t count;
    size_t capacity;
};

/* Copies the record and its strings. */
TVMB_MUST_USE tvmb_status tuning_add(tvmb_tuning *tuning, const tuning_record *record);
/* Drops the records from this one on. */
void tuning_truncate(tvmb_tuning *tuning, size_t count);

/* All that a call's time depends on but the machine, as in
 * "softmax(f32[8, 64]) logarithm=true on 2 threads". Records in files rely on this form. */
void print_workload(text *out, const tvmb_call *call);

/* How to run a call. */
typedef struct kernel_choice {
    const listed_kernel *kernel;
    int threads;
    int64_t knobs[TVMB_MAX_KNOBS];
} kernel_choice;

/* The records that apply to one VM. Starts as {0}; `choices` goes to free(). */
typedef struct tuned_choices {
    struct tuned_choice *choices;
    size_t count;
} tuned_choices;

/* Passes over those for another CPU, or for what the registry cannot run on the device. */
TVMB_MUST_USE tvmb_status tuned_choices_add(tuned_choices *tuned, const tvmb_registry *registry,
                                            const device *target, const tuning_record *records,
                                            size_t count);
/* The cheapest for this workload whose kernel can run the call, or NULL. */
const kernel_choice *tuned_choices_find(const tuned_choices *tuned, const tvmb_registry *registry,
                                        const device *target, const tvmb_call *call,
                                        const char *workload);

#endif
