/* Telling an observer of each kernel call, and copying out the operands that it asks for. */
#include "kernels/ops/cost.h"
#include "vm/machine.h"

#include <string.h>

typedef struct observed_run {
    tvmb_kernel_run run; /* first, so that the observer's pointer leads back here */
    const device *home;  /* of its operands */
} observed_run;

void tvmb_vm_set_observer(tvmb_vm *vm, tvmb_observer *observer, void *state)
{
    vm->observer = observer;
    vm->observer_state = state;
}

tvmb_status run_observed(tvmb_vm *vm, dispatch *ready, const char *source, size_t instruction)
{
    /* Naming a workload takes microseconds, which a profile would show between the kernels. */
    if (!ready->workload) {
        const char *workload = dispatch_workload(vm, &ready->call);
        ready->workload = workload ? strdup(workload) : NULL;
    }
    if (!ready->workload)
        return status_out_of_memory();

    op_cost cost = call_cost(&ready->call);
    observed_run observed = {{source, ready->workload, ready->implementation, &ready->call,
                              .instruction = instruction, .flops = cost.flops, .bytes = cost.bytes},
                             dispatch_device(vm, ready)};
    TRY(dispatch_run(vm, ready, &observed.run.seconds));
    thread_pool_leave(&vm->context);
    tvmb_status status = vm->observer(&observed.run, vm->observer_state);
    thread_pool_enter(&vm->context);
    return status;
}

tvmb_status tvmb_kernel_run_copy(const tvmb_kernel_run *run, const tvmb_view *operand,
                                 tvmb_tensor **copy)
{
    return tensor_download(((const observed_run *)run)->home, operand, copy);
}
