/* A kernel call made ready to run: the implementation that was chosen for it, and its plan. */
#ifndef TVMB_VM_DISPATCH_H
#define TVMB_VM_DISPATCH_H

#include "kernels/registry/tuning.h"

/* Its owner sets `call` and `plan`, and leaves the rest zero. */
typedef struct dispatch {
    tvmb_call call;
    void *plan; /* room for that of any of the op's implementations */

    const tvmb_implementation *implementation; /* NULL unless it is prepared */
    size_t scratch_size;
    bool
        is_direct; /* built in, it takes the call whole, on all of the VM's threads, in no stream */
    struct fallback *fallback; /* NULL unless it runs on the CPU in place of the VM's device */
    struct adapter *adapter;   /* made when first needed, and then kept */
    char *workload;            /* NULL until an observer is told it */
} dispatch;

/* By the cheapest tuning record, or else by priority; on the CPU if the VM's device has no kernel.
 * The call has been checked, and has work. */
TVMB_MUST_USE tvmb_status dispatch_choose(tvmb_vm *vm, const tvmb_call *call,
                                          kernel_choice *choice);
TVMB_MUST_USE tvmb_status dispatch_prepare(tvmb_vm *vm, dispatch *ready,
                                           const kernel_choice *choice);
/* Allocates `adapter` ahead of need. */
TVMB_MUST_USE tvmb_status dispatch_make_adapter(tvmb_vm *vm, dispatch *ready);
/* Undoes dispatch_prepare, if it was done. */
void dispatch_reset(dispatch *ready);
void dispatch_free(dispatch *ready);

/* What the VM reaches a prepared call's operands through. */
const device *dispatch_device(const tvmb_vm *vm, const dispatch *ready);
/* Runs any prepared call, whose scratch has been reserved. Fails if the VM must stop, since
 * the kernel may then have done only part of its work. `seconds` may be NULL. */
TVMB_MUST_USE tvmb_status dispatch_run(tvmb_vm *vm, dispatch *ready, double *seconds);
/* The call's workload, which lasts until the next is asked for; NULL with no memory. */
const char *dispatch_workload(tvmb_vm *vm, const tvmb_call *call);

#endif
