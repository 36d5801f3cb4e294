/* Choosing and planning a kernel, and running one that cannot take its call as it stands. */
#include "kernels/base/machine.h"
#include "vm/machine.h"

#include <stdlib.h>

/* A plain call, and then its epilogue as a map over the result, in place. */
typedef struct adapter {
    bool is_used;
    plain_call plain;
    const void *packed; /* the weights that `plain.unpacked` was last made from */

    dispatch epilogue;
    map_attributes epilogue_attributes;
    const tvmb_view *epilogue_inputs[OP_MAX_INPUTS];
    alignas(TENSOR_ALIGNMENT) char epilogue_plan[];
} adapter;

const char *dispatch_workload(tvmb_vm *vm, const tvmb_call *call)
{
    tvmb_call untuned = *call;
    untuned.threads = vm->context.threads;
    vm->workload.length = 0;
    vm->workload.failed = false;
    print_workload(&vm->workload, &untuned);
    return vm->workload.failed ? NULL : vm->workload.characters;
}

tvmb_status dispatch_choose(tvmb_vm *vm, const tvmb_call *call, kernel_choice *choice)
{
    const tvmb_registry *registry = executable_registry(vm->executable);
    const kernel_choice *tuned = NULL;
    if (vm->tuned.count) {
        const char *workload = dispatch_workload(vm, call);
        if (!workload)
            return status_out_of_memory();
        tuned = tuned_choices_find(&vm->tuned, registry, vm->space.home, call, workload);
    }
    *choice = tuned ? *tuned : (kernel_choice){0};
    if (tuned)
        return NULL;
    tvmb_status status = registry_choose(registry, vm->space.home, call, false, &choice->kernel);
    if (!status || vm->space.home == &host_device)
        return status;
    tvmb_status on_cpu = registry_choose(registry, &host_device, call, false, &choice->kernel);
    tvmb_status_free(on_cpu ? on_cpu : status);
    return choice->kernel ? NULL : status;
}

/* ---- Planning ---- */

const device *dispatch_device(const tvmb_vm *vm, const dispatch *ready)
{
    return ready->fallback ? &host_device : vm->space.queued;
}

static tvmb_status prepare_here(tvmb_vm *vm, dispatch *ready, const kernel_choice *choice,
                                int threads);

static tvmb_status prepare_epilogue(tvmb_vm *vm, const dispatch *ready, adapter *a)
{
    const tvmb_call *whole = &ready->call;
    int extras = whole->input_count - a->plain.call.input_count;
    a->epilogue_attributes.body = a->plain.epilogue;
    a->epilogue_inputs[0] = whole->outputs[0];
    for (int i = 0; i < extras; i++)
        a->epilogue_inputs[1 + i] = whole->inputs[a->plain.call.input_count + i];
    a->epilogue.plan = a->epilogue_plan;
    a->epilogue.call =
        (tvmb_call){&a->epilogue_attributes, a->epilogue_inputs, whole->outputs, 1 + extras, 1,
                    whole->threads,          &op_table[OP_MAP]};

    kernel_choice choice = {0};
    TRY(registry_choose(executable_registry(vm->executable), dispatch_device(vm, ready),
                        &a->epilogue.call, true, &choice.kernel));
    return prepare_here(vm, &a->epilogue, &choice, whole->threads);
}

tvmb_status dispatch_make_adapter(tvmb_vm *vm, dispatch *ready)
{
    if (ready->adapter)
        return NULL;
    size_t plan = registry_plan_size(executable_registry(vm->executable), &op_table[OP_MAP]);
    void *memory;
    if (posix_memalign(&memory, TENSOR_ALIGNMENT, sizeof(adapter) + plan))
        return status_out_of_memory();
    ready->adapter = memory;
    *ready->adapter = (adapter){0};
    return NULL;
}

static tvmb_status adapt(tvmb_vm *vm, dispatch *ready, const listed_kernel *kernel)
{
    TRY(dispatch_make_adapter(vm, ready));
    adapter *a = ready->adapter;
    a->is_used = make_plain_call(kernel, &ready->call, &a->plain);
    a->packed = NULL;
    return a->plain.epilogue.count ? prepare_epilogue(vm, ready, a) : NULL;
}

static adapter *adapter_in_use(const dispatch *ready)
{
    return ready->adapter && ready->adapter->is_used ? ready->adapter : NULL;
}

static tvmb_status plan(dispatch *ready, const tvmb_implementation *implementation)
{
    const adapter *a = adapter_in_use(ready);
    ready->scratch_size = 0;
    if (implementation->plan)
        TRY(implementation->plan(a ? &a->plain.call : &ready->call, ready->plan,
                                 &ready->scratch_size));
    if (a && a->epilogue.implementation && a->epilogue.scratch_size > ready->scratch_size)
        ready->scratch_size = a->epilogue.scratch_size;
    ready->implementation = implementation;
    return NULL;
}

/* Prepares a call whose operands are where the kernel runs. */
static tvmb_status prepare_here(tvmb_vm *vm, dispatch *ready, const kernel_choice *choice,
                                int threads)
{
    bool is_limited = choice->threads > 0 && choice->threads < threads;
    ready->call.threads = is_limited ? choice->threads : threads;
    for (int i = 0; i < TVMB_MAX_KNOBS; i++)
        ready->call.knobs[i] = choice->knobs[i];

    bool is_plain = kernel_needs_plain_call(choice->kernel, &ready->call);
    ready->is_direct = choice->kernel->runs_programs && !is_plain && !is_limited &&
                       !ready->fallback && !vm->space.stream;
    if (is_plain)
        TRY(adapt(vm, ready, choice->kernel));
    return plan(ready, &choice->kernel->implementation);
}

tvmb_status dispatch_prepare(tvmb_vm *vm, dispatch *ready, const kernel_choice *choice)
{
    int threads = vm->context.threads;
    if (vm->space.home != &host_device &&
        !registry_offers(executable_registry(vm->executable), choice->kernel, vm->space.home)) {
        ready->fallback = fallback_begin(&ready->call);
        if (!ready->fallback)
            return status_out_of_memory();
        threads = thread_pool_reserve(vm->cpu_threads);
    }
    tvmb_status status = prepare_here(vm, ready, choice, threads);
    if (status)
        dispatch_reset(ready);
    return status;
}

void dispatch_reset(dispatch *ready)
{
    if (ready->implementation && ready->implementation->destroy)
        ready->implementation->destroy(ready->plan);
    ready->implementation = NULL;
    fallback_end(ready->fallback, &ready->call);
    ready->fallback = NULL;
    free(ready->workload);
    ready->workload = NULL;
    if (ready->adapter) {
        ready->adapter->is_used = false;
        dispatch_reset(&ready->adapter->epilogue);
    }
}

void dispatch_free(dispatch *ready)
{
    dispatch_reset(ready);
    free(ready->adapter);
}

/* ---- Running ---- */

static tvmb_status find_unpacked_weights(tvmb_vm *vm, const tvmb_call *whole, adapter *a)
{
    if (a->plain.unpacked_input < 0)
        return NULL;
    const tvmb_view *weights = whole->inputs[a->plain.unpacked_input];
    if (weights->data != a->packed)
        TRY(executable_unpacked(vm->executable, weights, vm->space.pool, &a->plain.unpacked.data));
    a->packed = weights->data;
    return NULL;
}

static tvmb_status run_steps(tvmb_context *context, const dispatch *ready, const adapter *a)
{
    TRY(ready->implementation->run(a ? &a->plain.call : &ready->call, ready->plan, context));
    return a && a->epilogue.implementation ? run_steps(context, &a->epilogue, NULL) : NULL;
}

static tvmb_status run_on_cpu(tvmb_vm *vm, const dispatch *ready, const adapter *a)
{
    tvmb_context *context = &vm->context;
    void *scratch;
    TRY(fallback_fetch(ready->fallback, &vm->space, &vm->fallback_room, ready->scratch_size,
                       &scratch));
    void *device_scratch = context->scratch;
    context->scratch = scratch;
    context->stream = NULL;
    tvmb_status status = run_steps(context, ready, a);
    context->scratch = device_scratch;
    context->stream = vm->space.stream;
    return status ? status : fallback_deliver(ready->fallback, &vm->space);
}

static tvmb_status run_anywhere(tvmb_vm *vm, const dispatch *ready, const adapter *a)
{
    int threads = vm->context.threads;
    vm->context.threads = ready->call.threads;
    tvmb_status status =
        ready->fallback ? run_on_cpu(vm, ready, a) : run_steps(&vm->context, ready, a);
    vm->context.threads = threads;
    return !status && must_stop(&vm->stop) ? stop_error(&vm->stop) : status;
}

tvmb_status dispatch_run(tvmb_vm *vm, dispatch *ready, double *seconds)
{
    adapter *a = adapter_in_use(ready);
    if (a)
        TRY(find_unpacked_weights(vm, &ready->call, a));
    if (!seconds)
        return run_anywhere(vm, ready, a);

    device_stream *stream = vm->space.stream;
    if (stream) {
        TRY(stream->methods->start_clock(stream));
        TRY(run_anywhere(vm, ready, a));
        return stream->methods->stop_clock(stream, seconds);
    }
    double start = machine_seconds();
    tvmb_status status = run_anywhere(vm, ready, a);
    *seconds = machine_seconds() - start;
    return status;
}
