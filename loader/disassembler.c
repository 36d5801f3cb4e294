/* Prints an image, an instruction to a line. Constant registers appear as what they hold. */
#include "loader/disassembler.h"
#include "kernels/base/narrow.h"
#include "kernels/base/text.h"

#include <inttypes.h>

void parameter_print_type(text *out, const tvmb_parameter *parameter)
{
    text_append(out, "%s[", tvmb_dtype_name(parameter->dtype));
    for (int axis = 0; axis < parameter->rank; axis++) {
        text_append(out, "%s", axis ? ", " : "");
        if (parameter->shape[axis] >= 0)
            text_append(out, "%" PRId64, parameter->shape[axis]);
        else
            text_append_escaped(out,
                                *parameter->dimensions[axis] ? parameter->dimensions[axis] : "?");
    }
    text_append(out, "]");
}

static void print_register(text *out, const image_function *function, register_kind kind,
                           uint32_t index)
{
    if (index >= function->constant_counts[kind])
        text_append(out, "%c%u", register_prefix(kind), index);
    else if (kind == REGISTER_INTEGER)
        text_append(out, "%" PRId64, function->integers[index]);
    else if (kind == REGISTER_FLOAT)
        text_append(out, "%.17g", function->floats[index]);
    else
        text_append(out, "c%u", function->tensors[index]);
}

static void print_operand(text *out, const image *content, const image_function *function,
                          const operand_cursor *cursor)
{
    uint32_t word = cursor->code[cursor->at];
    register_kind kind = operand_role_of(cursor->letter).kind;
    if (kind != REGISTER_KINDS)
        print_register(out, function, kind, word);
    else if (cursor->letter == 'd')
        text_append(out, "%s", tvmb_dtype_name(word));
    else if (cursor->letter == 'g')
        text_append(out, "g%u", word);
    else if (cursor->letter == 'j')
        text_append(out, "@%zu", jump_target((size_t)(cursor->code - function->code), word));
    else if (cursor->letter == 'k')
        text_append(out, "k%u:%s", word, content->kernels[word].op->name);
    else if (cursor->letter == 's')
        text_append_quoted(out, content->strings[word]);
    else
        text_append(out, "%u", word);
}

/* Gives the instruction's length. */
static size_t print_instruction(text *out, const image *content, const image_function *function,
                                size_t offset)
{
    const uint32_t *words = function->code + offset;
    text_append(out, "%6zu  %-16s", offset, opcode_table[words[0]].name);

    const char *separator = " ";
    bool in_list = false;
    operand_cursor cursor = operands_of(words, function->code_size - offset);
    while (operand_next(&cursor)) {
        text_append(out, "%s", separator);
        separator = ", ";
        if (cursor.letter != '*') {
            print_operand(out, content, function, &cursor);
        } else {
            text_append(out, "[");
            in_list = true;
            if (cursor.repeats)
                separator = "";
        }
        if (in_list && !cursor.repeats) {
            text_append(out, "]");
            in_list = false;
        }
    }
    text_append(out, "\n");
    return cursor.at;
}

static void print_parameter(text *out, const tvmb_parameter *parameter)
{
    text_append_quoted(out, parameter->name);
    text_append(out, ": ");
    parameter_print_type(out, parameter);
    if (parameter->outer_axis)
        text_append(out, ", axis %d first", parameter->outer_axis);
    if (parameter->has_default)
        text_append(out, ", has a default");
    text_append(out, "%s\n", parameter->mutated ? ", mutated" : "");
}

static void print_function(text *out, const image *content, const image_function *function)
{
    text_append(out, "function ");
    text_append_quoted(out, function->name);
    text_append(out, "\n");
    for (uint32_t i = 0; i < function->input_count; i++) {
        text_append(out, "  input t%u ", function->constant_counts[REGISTER_TENSOR] + i);
        print_parameter(out, &function->inputs[i]);
    }
    for (uint32_t i = 0; i < function->output_count; i++) {
        text_append(out, "  output ");
        print_parameter(out, &function->outputs[i]);
    }
    for (size_t offset = 0; offset < function->code_size;)
        offset += print_instruction(out, content, function, offset);
}

static void print_constant(text *out, const tvmb_view *constant)
{
    text_append(out, "%s", tvmb_dtype_name(constant->dtype));
    text_append_integers(out, constant->shape, constant->rank);
    if (constant->layout == TVMB_LAYOUT_PANELS)
        text_append(out, " in panels");
    if (layout_is_narrow(constant->layout))
        text_append(out, " as %s", narrow_name(constant->layout, (char[16]){0}));
    if (constant->rank > 0)
        return;

    scalar element = scalar_load(constant->dtype, constant->data, 0);
    if (dtype_is_float(constant->dtype))
        text_append(out, " %g", element.f);
    else if (constant->dtype == TVMB_U64)
        text_append(out, " %" PRIu64, (uint64_t)element.i);
    else
        text_append(out, " %" PRId64, element.i);
}

void image_disassemble(text *out, const image *content)
{
    for (uint32_t i = 0; i < content->constant_count; i++) {
        text_append(out, "constant c%u = ", i);
        print_constant(out, &content->constants[i]);
        text_append(out, "\n");
    }
    for (uint32_t i = 0; i < content->kernel_count; i++) {
        const op_info *op = content->kernels[i].op;
        text_append(out, "kernel k%u = %s", i, op->name);
        attributes_print(out, op->schema, content->kernels[i].attributes, NULL, NULL);
        text_append(out, " #%016" PRIx64 "\n", op_hash(op, content->kernels[i].attributes));
    }
    for (uint32_t i = 0; i < content->record_count; i++) {
        const tuning_record *record = &content->records[i];
        text_append(out, "record ");
        text_append_quoted(out, record->workload);
        text_append(out, " on ");
        text_append_quoted(out, record->cpu);
        text_append(out, " = ");
        text_append_quoted(out, record->implementation);
        text_append(out, " %.3g s\n", record->seconds);
    }
    for (uint32_t i = 0; i < content->function_count; i++) {
        text_append(out, "%s", out->length ? "\n" : "");
        print_function(out, content, &content->functions[i]);
    }
}
