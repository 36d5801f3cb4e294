/* Checks the caller's tensors against a function's signature, in the caller's terms, and brings
 * the inputs into their registers. */
#include "kernels/base/spelling.h"
#include "loader/disassembler.h"
#include "vm/machine.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

void append_listed_name(text *out, size_t position, const char *name)
{
    text_append(out, "%s", position ? ", " : "");
    text_append_quoted(out, name);
}

tvmb_status find_parameter(const char *role, const tvmb_parameter *parameters, uint32_t count,
                           const char *name, size_t *index)
{
    for (*index = 0; name && *index < count; ++*index) {
        if (strcmp(parameters[*index].name, name) == 0)
            return NULL;
    }

    misspelling word = {name};
    for (uint32_t i = 0; i < count; i++)
        misspelling_compare(&word, parameters[i].name);
    text message = {0};
    text_append(&message, "unknown %s ", role);
    misspelling_print(&message, &word);
    text_append(&message, count ? "; the %ss are " : "; there are no %ss", role);
    for (uint32_t i = 0; i < count; i++)
        append_listed_name(&message, i, parameters[i].name);
    return text_to_error(&message, TVMB_NOT_FOUND);
}

/* The first axis whose size is fixed at something else, or the rank. */
static int first_wrong_axis(const tvmb_parameter *parameter, const tvmb_view *view)
{
    int axis = 0;
    while (axis < view->rank &&
           (parameter->shape[axis] < 0 || parameter->shape[axis] == view->shape[axis]))
        axis++;
    return axis;
}

tvmb_status check_parameter(const char *role, const tvmb_parameter *parameter,
                            const tvmb_view *view)
{
    bool same_rank =
        view->rank == parameter->rank || (parameter->rank == 0 && view_element_count(view) == 1);
    int axis = view->rank == parameter->rank ? first_wrong_axis(parameter, view) : view->rank;
    if (view->dtype == parameter->dtype && same_rank && axis == view->rank)
        return NULL;

    text message = {0};
    text_append(&message, "%s ", role);
    text_append_quoted(&message, parameter->name);
    if (view->dtype != parameter->dtype) {
        text_append(&message, ": the dtype is %s, but must be %s", tvmb_dtype_name(view->dtype),
                    tvmb_dtype_name(parameter->dtype));
    } else if (!same_rank) {
        text_append(&message, ": the rank is %d, but must be %d", view->rank, parameter->rank);
    } else {
        text_append(&message, ": axis %d is %" PRId64 ", but must be %" PRId64, axis,
                    view->shape[axis], parameter->shape[axis]);
    }
    text_append(&message, " (got %s", tvmb_dtype_name(view->dtype));
    text_append_integers(&message, view->shape, view->rank);
    text_append(&message, ", expected ");
    parameter_print_type(&message, parameter);
    text_append(&message, ")");
    if (view->dtype != parameter->dtype && strcmp(role, "input") == 0)
        text_append(&message, "; convert each element to %s first",
                    tvmb_dtype_name(parameter->dtype));
    return text_to_error(&message, TVMB_INVALID_ARGUMENT);
}

/* ---- Symbols ---- */

static int compare_uses(const void *left, const void *right)
{
    const symbol_use *a = left;
    const symbol_use *b = right;
    int order = strcmp(a->symbol, b->symbol);
    if (order)
        return order;
    if (a->input != b->input)
        return a->input < b->input ? -1 : 1;
    return a->axis - b->axis;
}

tvmb_status find_symbol_uses(frame *current)
{
    const image_function *function = current->function;
    symbol_use *uses = calloc((size_t)function->input_count * TVMB_MAX_RANK + 1, sizeof *uses);
    if (!uses)
        return status_out_of_memory();

    size_t count = 0;
    for (uint32_t input = 0; input < function->input_count; input++) {
        for (int axis = 0; axis < function->inputs[input].rank; axis++) {
            const char *symbol = function->inputs[input].dimensions[axis];
            if (symbol && *symbol)
                uses[count++] = (symbol_use){symbol, input, axis};
        }
    }
    qsort(uses, count, sizeof *uses, compare_uses);
    for (size_t i = 1; i < count; i++)
        uses[i].repeats = strcmp(uses[i].symbol, uses[i - 1].symbol) == 0;
    current->symbol_uses = uses;
    current->symbol_use_count = count;
    return NULL;
}

static int64_t size_at(const frame *current, const symbol_use *use)
{
    return current->inputs[use->input].tensor->view.shape[use->axis];
}

static tvmb_status check_symbols(const frame *current)
{
    const tvmb_parameter *inputs = current->function->inputs;
    const symbol_use *first = current->symbol_uses;
    for (size_t i = 0; i < current->symbol_use_count; i++) {
        const symbol_use *use = &current->symbol_uses[i];
        if (!use->repeats) {
            first = use;
        } else if (size_at(current, use) != size_at(current, first)) {
            return status_error(TVMB_INVALID_ARGUMENT,
                                "input \"%s\": axis %d is %" PRId64
                                ", but \"%s\" set %s to %" PRId64,
                                inputs[use->input].name, use->axis, size_at(current, use),
                                inputs[first->input].name, use->symbol, size_at(current, first));
        }
    }
    return NULL;
}

/* ---- Inputs ---- */

static tvmb_status check_all_bound(const frame *current)
{
    const image_function *function = current->function;
    size_t missing = 0;
    for (uint32_t i = 0; i < function->input_count; i++)
        missing += !current->inputs[i].tensor;
    if (!missing)
        return NULL;

    text message = {0};
    text_append(&message, "missing input%s ", missing > 1 ? "s" : "");
    for (uint32_t i = 0, listed = 0; i < function->input_count; i++) {
        if (!current->inputs[i].tensor)
            append_listed_name(&message, listed++, function->inputs[i].name);
    }
    text_append(&message, "; the inputs are ");
    for (uint32_t i = 0; i < function->input_count; i++)
        append_listed_name(&message, i, function->inputs[i].name);
    return text_to_error(&message, TVMB_INVALID_STATE);
}

static bool is_overwritten(const frame *current, const tvmb_tensor *tensor)
{
    for (uint32_t i = 0; i < current->result_count; i++) {
        const tvmb_tensor *destination = current->results[i].destination->tensor;
        if (destination && tensors_overlap(destination, tensor))
            return true;
    }
    return false;
}

static tvmb_status take_input_block(binding *bound, bool grows, int64_t *usual,
                                    const workspace *space, storage **block)
{
    int64_t size = view_byte_size(&bound->tensor->view);
    if (grows || !space->stream)
        return pool_take(space->pool, size, grows ? room_to_grow(size) : size, usual, block);
    TRY(pool_retake(space->pool, size, &bound->copy));
    storage_retain(bound->copy);
    *block = bound->copy;
    return NULL;
}

static tvmb_status load_input(const frame *current, uint32_t index, tensor_value *value,
                              const workspace *space)
{
    binding *bound = &current->inputs[index];
    const tvmb_tensor *tensor = bound->tensor;
    int outer_axis = current->function->inputs[index].outer_axis;
    value->view = tensor->view;
    view_move_axis(&value->view, outer_axis, 0);
    bool dense = outer_axis ? view_is_dense(&value->view) : tensor->dense;
    int64_t *usual = current->usual_sizes ? &bound->usual : NULL;
    /* A cache too short to need a copy must still take the path that was prepared. */
    bool needs_room = usual && outer_axis && !tensor->block;
    if (!dense || needs_room || bound->home != space->home || !tensor->view.data) {
        storage *block;
        TRY(take_input_block(bound, outer_axis > 0, usual, space, &block));
        TRY(value_copy_into(value, block, space, bound->home, &value->view));
    } else if (tensor->block && !is_overwritten(current, tensor)) {
        /* An earlier output brings its storage, so that `grow` can add to it. */
        storage_retain(tensor->block);
        value_adopt(value, tensor->block);
        value->view.data = tensor->view.data;
    } else {
        value_borrow(value, ORIGIN_INPUT, tensor->view.data, tensor->touched.high);
    }
    view_make_dense(&value->view); /* an axis of size 1 may have come with any stride */
    value->origin = ORIGIN_INPUT;
    value->frozen = ALL_FROZEN;
    /* A scalar may have come with axes of size 1. */
    value->view.rank = current->function->inputs[index].rank;
    return NULL;
}

tvmb_status load_inputs(frame *current, const workspace *space)
{
    TRY(check_all_bound(current));
    TRY(check_symbols(current));

    const image_function *function = current->function;
    tensor_value *registers = current->tensors + function->constant_counts[REGISTER_TENSOR];
    for (uint32_t i = 0; i < function->input_count; i++)
        TRY(load_input(current, i, &registers[i], space));
    return NULL;
}
