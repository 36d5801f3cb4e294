/* Making, resetting and freeing what a VM keeps for each function. */
#include "loader/verifier.h"
#include "vm/machine.h"

#include <stdlib.h>

size_t frame_site_count(const frame *current)
{
    return current->function->code_size / SHORTEST_CALL + 1;
}

/* Never NULL for a count of zero. */
static void *zeroed(size_t count, size_t size, bool *failed)
{
    void *elements = calloc(count + !count, size);
    *failed |= !elements;
    return elements;
}

static bool allocate_arrays(frame *made)
{
    const image_function *function = made->function;
    const uint32_t *counts = function->register_counts;
    bool failed = false;
    made->integers = zeroed(counts[REGISTER_INTEGER], sizeof(scalar), &failed);
    made->floats = zeroed(counts[REGISTER_FLOAT], sizeof(scalar), &failed);
    made->tensors = zeroed(counts[REGISTER_TENSOR], sizeof(tensor_value), &failed);
    made->lists = zeroed(counts[REGISTER_LIST], sizeof(tensor_list *), &failed);
    made->list_bodies = zeroed(counts[REGISTER_LIST], sizeof(tensor_list), &failed);
    made->sites = zeroed(frame_site_count(made), sizeof(call_site *), &failed);
    made->inputs = zeroed(function->input_count, sizeof(binding), &failed);
    made->buffers = zeroed(function->output_count, sizeof(binding), &failed);
    made->results = zeroed(made->result_count, sizeof(result_slot), &failed);
    made->outputs = zeroed(function->output_count, sizeof(tvmb_tensor *), &failed);
    return !failed;
}

static void free_arrays(frame *current)
{
    free(current->integers);
    free(current->floats);
    free(current->tensors);
    free(current->lists);
    free(current->list_bodies);
    free(current->sites);
    free(current->usual_sizes);
    free(current->inputs);
    free(current->buffers);
    free(current->results);
    free(current->outputs);
    free(current->symbol_uses);
    *current = (frame){0};
}

static tvmb_status load_constants(tvmb_vm *vm, frame *made)
{
    const image_function *function = made->function;
    for (uint32_t i = 0; i < function->constant_counts[REGISTER_INTEGER]; i++)
        made->integers[i].i = function->integers[i];
    for (uint32_t i = 0; i < function->constant_counts[REGISTER_FLOAT]; i++)
        made->floats[i].f = function->floats[i];
    for (uint32_t i = 0; i < function->constant_counts[REGISTER_TENSOR]; i++) {
        tensor_value *value = &made->tensors[i];
        TRY(executable_constant(vm->executable, function->tensors[i], vm->space.home,
                                &value->view));
        value_borrow(value, ORIGIN_CONSTANT, value->view.data, view_stored_size(&value->view));
    }
    return NULL;
}

static void describe_results(frame *made)
{
    const image_function *function = made->function;
    result_slot *slot = made->results;
    for (uint32_t i = 0; i < function->output_count; i++)
        *slot++ = (result_slot){&function->outputs[i], &made->buffers[i]};
    for (uint32_t i = 0; i < function->input_count; i++) {
        if (function->inputs[i].mutated)
            *slot++ = (result_slot){&function->inputs[i], &made->inputs[i]};
    }
}

tvmb_status frame_open(tvmb_vm *vm, const image_function *function, frame *opened)
{
    *opened = (frame){function, .result_count = function_result_count(function)};
    if (!allocate_arrays(opened)) {
        free_arrays(opened);
        return status_out_of_memory();
    }
    describe_results(opened);
    frame_reset(opened, vm->space.pool);
    TRY(load_constants(vm, opened));
    return find_symbol_uses(opened);
}

void frame_reset(frame *current, memory_pool *pool)
{
    const image_function *function = current->function;
    uint32_t tensor_count = function->register_counts[REGISTER_TENSOR];
    for (uint32_t i = function->constant_counts[REGISTER_TENSOR]; i < tensor_count; i++)
        value_release(&current->tensors[i], pool);
    for (uint32_t i = 0; i < function->register_counts[REGISTER_LIST]; i++) {
        current->lists[i] = &current->list_bodies[i];
        list_clear(current->lists[i], pool);
    }
    for (uint32_t i = 0; i < current->result_count; i++)
        value_release(&current->results[i].value, pool);
}

void frame_clear_outputs(frame *current)
{
    current->has_outputs = false;
    for (uint32_t i = 0; i < current->function->output_count; i++) {
        tvmb_tensor_release(current->outputs[i]);
        current->outputs[i] = NULL;
    }
}

void frame_forget_plans(frame *current)
{
    for (size_t i = 0; i < frame_site_count(current); i++) {
        call_site_free(current->sites[i]);
        current->sites[i] = NULL;
    }
}

tvmb_status frame_remember_sizes(frame *current)
{
    if (current->usual_sizes)
        return NULL;
    frame_forget_sizes(current);
    current->usual_sizes =
        calloc(current->function->code_size / SHORTEST_TAKER + 1, sizeof(int64_t));
    return current->usual_sizes ? NULL : status_out_of_memory();
}

void frame_forget_sizes(frame *current)
{
    free(current->usual_sizes);
    current->usual_sizes = NULL;
    for (uint32_t i = 0; i < current->function->input_count; i++)
        current->inputs[i].usual = 0;
    for (uint32_t i = 0; i < current->result_count; i++)
        current->results[i].largest = 0;
}

void frame_close(frame *current)
{
    const image_function *function = current->function;
    frame_clear_outputs(current);
    for (uint32_t i = 0; i < function->input_count; i++)
        tvmb_tensor_release(current->inputs[i].tensor);
    for (uint32_t i = 0; i < function->output_count; i++)
        tvmb_tensor_release(current->buffers[i].tensor);
    frame_forget_plans(current);
    free_arrays(current);
}
