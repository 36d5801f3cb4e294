/* A model for threads and processes to share. It needs all that their VMs have in common: the pool,
 * weights that must be unpacked first, and OpenBLAS. It ends with a callback. */
#ifndef TVMB_TESTS_VM_SHARED_MODEL_H
#define TVMB_TESTS_VM_SHARED_MODEL_H

#include <tvmb/compiler.h>

enum {
    SHARED_VARIANTS = 4 /* inputs, each of another size */
};

/* Unless it is NULL, an invoke calls this from within its last kernel. */
extern void (*shared_model_in_last_kernel)(tvmb_context *context);

/* Any thread may call these. They abort on a failure, since cmocka's assertions are for one. */
void must(tvmb_status status);
tvmb_executable *shared_model_compile(void);
tvmb_vm *shared_model_start(tvmb_executable *model, int threads);
void shared_model_bind(tvmb_vm *vm, int variant);
/* Invokes, and gives a hash of the output's bits. */
uint64_t shared_model_run(tvmb_vm *vm);

#endif
