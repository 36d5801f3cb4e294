/* Gets a function's results to the caller, and keeps the rules about what outputs may share
 * whatever the code has done. All that can be refused is settled before a caller's tensor is
 * written. */
#include "vm/machine.h"

#include <string.h>

/* ---- The caller's buffers ---- */

static bool overlaps_an_input(const frame *current, const tvmb_tensor *buffer)
{
    for (uint32_t i = 0; i < current->function->input_count; i++) {
        if (tensors_overlap(buffer, current->inputs[i].tensor))
            return true;
    }
    return false;
}

/* Two strided tensors pass, since their elements may be interleaved. */
static tvmb_status check_apart(const frame *current, const result_slot *slot)
{
    const tvmb_tensor *written = slot->destination->tensor;
    for (const result_slot *earlier = current->results; earlier < slot; earlier++) {
        const tvmb_tensor *other = earlier->destination->tensor;
        if (other && (written->dense || other->dense) && tensors_overlap(written, other)) {
            return status_error(TVMB_INVALID_ARGUMENT,
                                "\"%s\" and \"%s\" would both be written to the same memory",
                                earlier->parameter->name, slot->parameter->name);
        }
    }
    return NULL;
}

tvmb_status offer_buffers(frame *current, const workspace *space)
{
    for (uint32_t i = 0; i < current->result_count; i++) {
        result_slot *slot = &current->results[i];
        const tvmb_tensor *buffer = slot->destination->tensor;
        if (buffer)
            TRY(check_apart(current, slot));
        slot->buffer_is_free = buffer && !current->is_rehearsal && !slot->parameter->mutated &&
                               buffer->view.data && slot->destination->home == space->home &&
                               !overlaps_an_input(current, buffer);
    }
    return NULL;
}

tvmb_status allocate_result(result_slot *slot, tensor_value *value, type_operands type,
                            memory_pool *pool)
{
    int64_t size;
    TRY(value_declare(value, type, pool, &size));

    const tvmb_tensor *buffer = slot->destination->tensor;
    if (slot->buffer_is_free && buffer->view.dtype == value->view.dtype &&
        buffer->touched.high == size) {
        slot->buffer_is_free = false;
        value_borrow(value, ORIGIN_BUFFER, buffer->view.data, size);
        return NULL;
    }
    storage *block;
    TRY(pool_take_output(pool, size, &slot->largest, &block));
    value_adopt(value, block);
    return NULL;
}

/* ---- Returning ---- */

static tvmb_status check_result(const result_slot *slot)
{
    const tvmb_view *result = &slot->value.view;
    const tvmb_tensor *destination = slot->destination->tensor;
    TRY(check_parameter("result", slot->parameter, result));
    if (!destination || memcmp(destination->view.shape, result->shape,
                               slot->parameter->rank * sizeof(int64_t)) == 0)
        return NULL;

    text message = {0};
    text_append(&message, "the result for ");
    text_append_quoted(&message, slot->parameter->name);
    text_append(&message, " has shape ");
    text_append_integers(&message, result->shape, result->rank);
    text_append(&message, ", but the tensor that it goes to has ");
    text_append_integers(&message, destination->view.shape, destination->view.rank);
    return text_to_error(&message, TVMB_INVALID_ARGUMENT);
}

static bool is_in_place(const result_slot *slot, const workspace *space)
{
    const binding *destination = slot->destination;
    return destination->home == space->home && destination->tensor->dense &&
           destination->tensor->view.data == slot->value.view.data &&
           view_is_dense(&slot->value.view);
}

static bool has_cache_fed_back(const frame *current)
{
    for (uint32_t i = 0; i < current->function->input_count; i++) {
        if (current->function->inputs[i].outer_axis && current->inputs[i].tensor->block)
            return true;
    }
    return false;
}

/* Gives a result the axes of its parameter, and says whether an output may have its strides. Only a
 * caller who feeds caches back gets one that is not row-major. */
static bool restore_axes(const frame *current, result_slot *slot)
{
    tvmb_view *view = &slot->value.view;
    int axis = slot->parameter->outer_axis;
    bool dense = view_is_dense(view);
    if (!axis || view->rank != slot->parameter->rank || view->layout != TVMB_LAYOUT_STRIDED)
        return dense;
    view_move_axis(view, 0, axis);
    return view_is_dense(view) ||
           (dense && !slot->destination->tensor && has_cache_fed_back(current));
}

/* Whether a result must first be copied to pooled storage of its own. */
static bool needs_copy(const frame *current, const result_slot *slot, const workspace *space)
{
    const tensor_value *value = &slot->value;
    if (slot->destination->tensor) {
        /* Writing one destination may change what lies in the caller's memory. */
        bool ours = value->origin == ORIGIN_POOL || value->origin == ORIGIN_ARENA ||
                    value->origin == ORIGIN_CONSTANT;
        return !ours && !(value->origin == ORIGIN_BUFFER && is_in_place(slot, space));
    }
    if (value->origin != ORIGIN_POOL && value->origin != ORIGIN_GROWN)
        return true;
    for (const result_slot *earlier = current->results; earlier < slot; earlier++) {
        if (earlier->value.block == value->block && !earlier->destination->tensor)
            return true;
    }
    return false;
}

static tvmb_status prepare_result(frame *current, uint32_t index, const workspace *space)
{
    result_slot *slot = &current->results[index];
    tensor_value *value = &slot->value;
    bool has_usable_strides = restore_axes(current, slot);
    TRY(check_result(slot));
    if (!has_usable_strides || needs_copy(current, slot, space)) {
        storage *block;
        TRY(pool_take_output(space->pool, view_byte_size(&value->view), &slot->largest, &block));
        TRY(value_copy_into(value, block, space, space->home, &value->view));
    }
    value->view.rank = slot->parameter->rank;

    if (index >= current->function->output_count)
        return NULL;
    tvmb_tensor **output = &current->outputs[index];
    *output = tvmb_tensor_retain(slot->destination->tensor);
    return *output ? NULL
                   : tensor_of_block(space->pool, space->home, value->block, &value->view, output);
}

static tvmb_status write_result(const result_slot *slot, const workspace *space)
{
    const binding *destination = slot->destination;
    if (!destination->tensor || is_in_place(slot, space))
        return NULL;
    tvmb_view target = destination->tensor->view;
    target.rank = slot->parameter->rank;
    return transfer(workspace_route(space, destination->home), &target, space->queued,
                    &slot->value.view);
}

tvmb_status deliver_results(frame *current, const uint32_t *registers, const workspace *space)
{
    for (uint32_t i = 0; i < current->result_count; i++) {
        value_share(&current->results[i].value, &current->tensors[registers[i]], space->pool);
        TRY(prepare_result(current, i, space));
    }
    TRY(workspace_check(space));
    for (uint32_t i = 0; i < current->result_count && !current->is_rehearsal; i++)
        TRY(write_result(&current->results[i], space));
    current->has_outputs = true;
    return NULL;
}
