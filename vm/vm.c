/* The public face of the VM: making one, binding tensors, and lending the outputs. */
#include "kernels/base/integer.h"
#include "kernels/base/spelling.h"
#include "kernels/registry/registry.h"
#include "vm/machine.h"

#include <stdlib.h>
#include <string.h>

/* ---- Lifetime ---- */

static tvmb_status open_frames(tvmb_vm *vm)
{
    const image *content = vm->content;
    uint32_t segment_count = 0;
    for (uint32_t i = 0; i < content->function_count; i++)
        segment_count = (uint32_t)int_max(segment_count, content->functions[i].segment_count);

    vm->segments = calloc((size_t)segment_count + 1, sizeof(storage *));
    vm->frames = calloc((size_t)content->function_count + 1, sizeof(frame));
    if (!vm->segments || !vm->frames)
        return status_out_of_memory();
    vm->segment_count = segment_count;
    for (uint32_t i = 0; i < content->function_count; i++)
        TRY(frame_open(vm, &content->functions[i], &vm->frames[i]));
    return NULL;
}

static tvmb_status open_workspace(workspace *space, const tvmb_vm_options *options)
{
    stream_options queueing = {options->stream, options->allow_tf32, options->no_graphs};
    TRY(pool_create(space->home, &queueing, options->memory_limit, &space->pool));
    space->stream = pool_stream(space->pool);
    space->queued = space->stream ? &space->stream->queued : space->home;
    return NULL;
}

static tvmb_status start(tvmb_vm *vm, const tvmb_vm_options *options)
{
    const tvmb_registry *registry = executable_registry(vm->executable);
    const tvmb_tuning *tuning = options->tuning;
    TRY(registry_find_device(registry, options->device, &vm->space.home));
    TRY(tuned_choices_add(&vm->tuned, registry, vm->space.home, vm->content->records,
                          vm->content->record_count));
    if (tuning)
        TRY(tuned_choices_add(&vm->tuned, registry, vm->space.home, tuning->records,
                              tuning->count));
    TRY(open_workspace(&vm->space, options));
    vm->cpu_threads = options->threads;
    vm->context = (tvmb_context){
        .threads = vm->space.stream ? 1 : thread_pool_reserve(options->threads),
        .stop = &vm->stop,
        .stream = vm->space.stream,
    };
    vm->space.stop = &vm->stop;
    TRY(tvmb_vm_set_timeout(vm, options->timeout));
    if (!options->memory_limit)
        TRY(reserve_scratch(vm, 0));
    return open_frames(vm);
}

tvmb_status tvmb_vm_create(tvmb_executable *executable, const tvmb_vm_options *options,
                           tvmb_vm **vm)
{
    *vm = NULL;
    tvmb_vm_options given;
    TRY(options_read(&given, sizeof given, options));
    if (!executable)
        return status_error(TVMB_INVALID_ARGUMENT, "the executable is NULL");
    if (given.threads < 0)
        return status_error(TVMB_INVALID_ARGUMENT, "the number of threads is %d", given.threads);

    tvmb_vm *made = calloc(1, sizeof *made);
    if (!made)
        return status_out_of_memory();
    made->executable = executable_retain(executable);
    made->content = executable_image(executable);
    tvmb_status status = start(made, &given);
    if (status)
        tvmb_vm_free(made);
    else
        *vm = made;
    return status;
}

void tvmb_vm_free(tvmb_vm *vm)
{
    if (!vm)
        return;
    free_reserves(vm);
    for (frame *current = vm->frames; current && current->function; current++)
        frame_close(current);
    pool_close(vm->space.pool);
    tvmb_executable_release(vm->executable);
    free(vm->tuned.choices);
    free(vm->workload.characters);
    free(vm->frames);
    free(vm->segments);
    free(vm);
}

/* ---- Binding ---- */

static tvmb_status unknown_function(const image *content, const char *name)
{
    misspelling word = {name};
    for (uint32_t i = 0; i < content->function_count; i++)
        misspelling_compare(&word, content->functions[i].name);
    text message = {0};
    text_append(&message, "unknown function ");
    misspelling_print(&message, &word);
    text_append(&message, "%s", content->function_count ? "; the functions are " : "");
    for (uint32_t i = 0; i < content->function_count; i++)
        append_listed_name(&message, i, content->functions[i].name);
    return text_to_error(&message, TVMB_NOT_FOUND);
}

tvmb_status find_frame(const tvmb_vm *vm, const char *name, frame **found)
{
    const image_function *function = executable_find_function(vm->executable, name);
    *found = &vm->frames[function ? function - vm->content->functions : 0];
    return function ? NULL : unknown_function(vm->content, name);
}

static tvmb_status check_index(const char *role, size_t index, uint32_t count)
{
    if (index < count)
        return NULL;
    return status_error(TVMB_NOT_FOUND, "there is no %s %zu: the function has %u, numbered from 0",
                        role, index, count);
}

tvmb_status require_idle(const tvmb_vm *vm)
{
    if (!vm->is_invoking)
        return NULL;
    return status_error(TVMB_INVALID_STATE,
                        "a callback or observer cannot use the VM that is calling it");
}

static tvmb_status rebind(const tvmb_vm *vm, binding *bound, tvmb_tensor *tensor)
{
    TRY(require_idle(vm));
    if (tensor == bound->tensor)
        return NULL;
    const device *home = tensor ? tensor->home : NULL;
    if (tensor && !home)
        TRY(registry_find_device(executable_registry(vm->executable), tensor->device_name, &home));

    tvmb_tensor *previous = bound->tensor;
    bound->tensor = tvmb_tensor_retain(tensor);
    bound->home = home;
    tvmb_tensor_release(previous);
    return NULL;
}

static bool repeats_elements(const tvmb_view *view)
{
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->shape[axis] > 1 && view->strides[axis] == 0)
            return view_element_count(view) > 0;
    }
    return false;
}

tvmb_status bind_input(const tvmb_vm *vm, frame *current, size_t index, tvmb_tensor *tensor)
{
    TRY(check_index("input", index, current->function->input_count));
    const tvmb_parameter *parameter = &current->function->inputs[index];
    if (tensor)
        TRY(check_parameter("input", parameter, &tensor->view));
    if (tensor && parameter->mutated && (tensor->read_only || repeats_elements(&tensor->view))) {
        return status_error(TVMB_INVALID_ARGUMENT,
                            "input \"%s\": the function writes to it, but the tensor is %s",
                            parameter->name, tensor->read_only ? "read-only" : "broadcast");
    }
    return rebind(vm, &current->inputs[index], tensor);
}

static tvmb_status bind_output(const tvmb_vm *vm, frame *current, size_t index, tvmb_tensor *tensor)
{
    TRY(check_index("output", index, current->function->output_count));
    const tvmb_parameter *parameter = &current->function->outputs[index];
    if (tensor)
        TRY(check_parameter("output", parameter, &tensor->view));
    if (tensor && (tensor->read_only || !tensor->dense)) {
        return status_error(TVMB_INVALID_ARGUMENT, "output \"%s\": the buffer is %s",
                            parameter->name, tensor->read_only ? "read-only" : "not row-major");
    }
    return rebind(vm, &current->buffers[index], tensor);
}

static tvmb_status find_output(const frame *current, const char *name, size_t *index)
{
    const image_function *function = current->function;
    return find_parameter("output", function->outputs, function->output_count, name, index);
}

tvmb_status tvmb_vm_set_input(tvmb_vm *vm, const char *function, const char *name,
                              tvmb_tensor *tensor)
{
    frame *current;
    TRY(find_frame(vm, function, &current));
    size_t index;
    const image_function *found = current->function;
    TRY(find_parameter("input", found->inputs, found->input_count, name, &index));
    return bind_input(vm, current, index, tensor);
}

tvmb_status tvmb_vm_set_input_at(tvmb_vm *vm, const char *function, size_t index,
                                 tvmb_tensor *tensor)
{
    frame *current;
    TRY(find_frame(vm, function, &current));
    return bind_input(vm, current, index, tensor);
}

tvmb_status tvmb_vm_set_output(tvmb_vm *vm, const char *function, const char *name,
                               tvmb_tensor *tensor)
{
    frame *current;
    TRY(find_frame(vm, function, &current));
    size_t index;
    TRY(find_output(current, name, &index));
    return bind_output(vm, current, index, tensor);
}

tvmb_status tvmb_vm_set_output_at(tvmb_vm *vm, const char *function, size_t index,
                                  tvmb_tensor *tensor)
{
    frame *current;
    TRY(find_frame(vm, function, &current));
    return bind_output(vm, current, index, tensor);
}

/* ---- Outputs ---- */

static tvmb_status require_outputs(const frame *current)
{
    if (current->has_outputs)
        return NULL;
    return status_error(TVMB_INVALID_STATE,
                        "function \"%s\" has no outputs: it has not been invoked, or it failed",
                        current->function->name);
}

tvmb_status tvmb_vm_get_outputs(tvmb_vm *vm, const char *function, tvmb_tensor *const **outputs,
                                size_t *count)
{
    *outputs = NULL;
    *count = 0;
    frame *current;
    TRY(find_frame(vm, function, &current));
    TRY(require_outputs(current));
    *outputs = current->outputs;
    *count = current->function->output_count;
    return NULL;
}

tvmb_status tvmb_vm_get_output(tvmb_vm *vm, const char *function, const char *name,
                               tvmb_tensor **output)
{
    *output = NULL;
    frame *current;
    TRY(find_frame(vm, function, &current));
    size_t index;
    TRY(find_output(current, name, &index));
    TRY(require_outputs(current));
    *output = current->outputs[index];
    return NULL;
}
