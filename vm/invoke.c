/* An invoke from start to end, and the ways to stop one. */
#include "loader/defaults.h"
#include "vm/machine.h"

tvmb_status run_function(tvmb_vm *vm, frame *current)
{
    TRY(load_inputs(current, &vm->space));
    TRY(offer_buffers(current, &vm->space));
    thread_pool_enter(&vm->context);
    tvmb_status status = interpret(vm, current);
    thread_pool_leave(&vm->context);
    return status;
}

static tvmb_status run_frame(tvmb_vm *vm, frame *current)
{
    vm->is_invoking = true;
    tvmb_status status =
        vm->space.stream ? run_function_in_stream(vm, current) : run_function(vm, current);
    vm->is_invoking = false;
    frame_reset(current, vm->space.pool);
    if (!status)
        return NULL;
    frame_clear_outputs(current);
    /* What a call too large for the limit had reserved must not starve the next. */
    if (tvmb_status_code(status) == TVMB_OUT_OF_MEMORY)
        trim_reserves(vm);
    return status;
}

static tvmb_status bind_default(tvmb_vm *vm, frame *current, uint32_t input)
{
    const image_function *giver = image_find_defaults(vm->content, current->function);
    frame *defaults = &vm->frames[giver - vm->content->functions];
    size_t index;
    TRY(find_parameter("default", giver->outputs, giver->output_count,
                       current->function->inputs[input].name, &index));
    if (!defaults->has_outputs)
        TRY(run_frame(vm, defaults));
    return bind_input(vm, current, input, defaults->outputs[index]);
}

tvmb_status begin_invokes(tvmb_vm *vm, const char *function, frame **found)
{
    TRY(require_idle(vm));
    stop_reset(&vm->stop, vm->timeout);
    return find_frame(vm, function, found);
}

tvmb_status invoke_frame(tvmb_vm *vm, frame *current)
{
    if (vm->stop.timeout > 0)
        stop_start_clock(&vm->stop);
    frame_clear_outputs(current);
    if (++vm->invokes % INVOKES_PER_PERIOD == 0)
        review_reserves(vm);
    for (uint32_t i = 0; i < current->function->input_count; i++) {
        if (!current->inputs[i].tensor && current->function->inputs[i].has_default)
            TRY(bind_default(vm, current, i));
    }
    return run_frame(vm, current);
}

tvmb_status tvmb_vm_invoke(tvmb_vm *vm, const char *function)
{
    frame *current;
    TRY(begin_invokes(vm, function, &current));
    return invoke_frame(vm, current);
}

void tvmb_vm_cancel(tvmb_vm *vm)
{
    atomic_fetch_or_explicit(&vm->stop.flags, STOP_CANCELLED, memory_order_relaxed);
}

void tvmb_vm_set_heartbeat(tvmb_vm *vm, tvmb_heartbeat *heartbeat, void *state)
{
    vm->stop.heartbeat = heartbeat;
    vm->stop.heartbeat_state = state;
}

tvmb_status tvmb_vm_set_timeout(tvmb_vm *vm, double seconds)
{
    if (!(seconds >= 0)) {
        return status_error(TVMB_INVALID_ARGUMENT,
                            "the timeout is %g seconds, but must be positive, or 0 for none",
                            seconds);
    }
    vm->timeout = seconds;
    return NULL;
}
