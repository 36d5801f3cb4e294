/* Writes seeds for the fuzz target `executable`. */
#include "tests/support/seeds.h"

#include "kernels/base/view.h"
#include "loader/container.h"
#include "tests/support/test.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    LARGEST_SEED = 16 << 10,
    MOST_ELEMENTS = 4096,
    /* Tests call a kernel at thousands of sizes. After the first few, one in so many is kept. */
    FIRST_CALLS = 16,
    CALLS_PER_SEED = 16,
    MOST_INTEGERS = ATTRIBUTES_MAX_DIMS + OP_MAX_OUTPUTS * TVMB_MAX_RANK,
};

void seed_from_image(const image *content)
{
    const char *folder = getenv("TVMB_SEEDS");
    if (!folder)
        return;
    uint8_t *bytes;
    size_t size;
    assert_ok(image_write(content, &bytes, &size));
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/executable", folder);
    (void)mkdir(path, S_IRWXU);
    snprintf(path, sizeof path, "%s/executable/%" PRIx64, folder, checksum_of(bytes, size));
    if (size <= LARGEST_SEED)
        assert_ok(file_replace(path, &(byte_span){bytes, size}, 1));
    free(bytes);
}

typedef struct one_call {
    image_function function;
    tvmb_parameter inputs[OP_MAX_INPUTS];
    tvmb_parameter outputs[OP_MAX_OUTPUTS];
    int64_t integers[MOST_INTEGERS];
    uint32_t code[2 * MOST_INTEGERS];
} one_call;

static void emit(one_call *made, int64_t word)
{
    made->code[made->function.code_size++] = (uint32_t)word;
}

static void emit_integer(one_call *made, int64_t number)
{
    uint32_t *count = &made->function.constant_counts[REGISTER_INTEGER];
    made->integers[*count] = number;
    emit(made, (*count)++);
}

static tvmb_parameter parameter_like(const tvmb_view *view)
{
    tvmb_parameter parameter = {"", view->dtype, view->rank};
    memcpy(parameter.shape, view->shape, (size_t)view->rank * sizeof *view->shape);
    return parameter;
}

/* The outputs have the registers after the inputs'. */
static void emit_outputs(one_call *made, const tvmb_call *call)
{
    emit(made, call->output_count);
    for (int i = 0; i < call->output_count; i++)
        emit(made, call->input_count + i);
}

static void emit_allocations(one_call *made, const tvmb_call *call)
{
    for (int i = 0; i < call->output_count; i++) {
        const tvmb_view *output = call->outputs[i];
        made->outputs[made->function.output_count++] = parameter_like(output);
        emit(made, OPCODE_ALLOCATE);
        emit(made, call->input_count + i);
        emit(made, output->dtype);
        emit(made, output->rank);
        for (int axis = 0; axis < output->rank; axis++)
            emit_integer(made, output->shape[axis]);
    }
}

/* A call has at most one packed input, which takes register 0. */
static void emit_call(one_call *made, const tvmb_call *call, const tvmb_view *packed)
{
    emit(made, OPCODE_CALL);
    emit(made, 0);
    emit(made, call->input_count);
    for (int i = 0; i < call->input_count; i++) {
        uint32_t *count = &made->function.input_count;
        emit(made, call->inputs[i] == packed ? 0 : *count + (packed != NULL));
        if (call->inputs[i] != packed)
            made->inputs[(*count)++] = parameter_like(call->inputs[i]);
    }
    emit_outputs(made, call);
    dim *slots[ATTRIBUTES_MAX_DIMS];
    int dim_count = attributes_find_dims(call->op->schema, (void *)call->attributes, slots);
    emit(made, dim_count);
    for (int i = 0; i < dim_count; i++)
        emit_integer(made, *slots[i]);
    emit(made, 0);
}

void seed_from_call(const tvmb_call *call)
{
    static unsigned calls[OP_COUNT];
    const tvmb_view *packed = NULL;
    bool is_wanted = getenv("TVMB_SEEDS");
    for (int i = 0; i < call->input_count; i++) {
        is_wanted &= view_element_count(call->inputs[i]) <= MOST_ELEMENTS;
        packed = call->inputs[i]->layout == TVMB_LAYOUT_STRIDED ? packed : call->inputs[i];
    }
    unsigned number = is_wanted ? calls[call->op - op_table]++ : 0;
    if (!is_wanted || (number >= FIRST_CALLS && number % CALLS_PER_SEED))
        return;

    one_call made = {
        {"main", made.inputs, made.outputs, .integers = made.integers, .tensors = &(uint32_t){0},
         .code = made.code},
    };
    emit_allocations(&made, call);
    emit_call(&made, call, packed);
    emit(&made, OPCODE_RETURN);
    emit_outputs(&made, call);
    uint32_t *registers = made.function.register_counts;
    registers[REGISTER_INTEGER] = made.function.constant_counts[REGISTER_INTEGER];
    registers[REGISTER_TENSOR] = (uint32_t)(call->input_count + call->output_count);
    made.function.constant_counts[REGISTER_TENSOR] = packed != NULL;
    seed_from_image(&(image){&made.function, packed, &(image_kernel){call->op, call->attributes},
                             (const char *[]){""}, .function_count = 1,
                             .constant_count = packed != NULL, .kernel_count = 1,
                             .string_count = 1});
}
