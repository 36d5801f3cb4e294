/* Checks an image's kernels, and each instruction on its own: operands, counts and jumps. */
#include "loader/verifier.h"

#include <stdlib.h>

/* A function may declare one register or segment for each word of its code and this many more,
 * which keeps a small file from claiming much memory. */
enum {
    SPARE_REGISTERS = 256
};

typedef struct verifier {
    const image *content;
    const image_function *function;
    uint32_t result_count;
    uint8_t *marks;
} verifier;

#define malformed(...) status_error(TVMB_INVALID_MODEL, __VA_ARGS__)

uint32_t function_result_count(const image_function *function)
{
    uint32_t count = function->output_count;
    for (uint32_t i = 0; i < function->input_count; i++)
        count += function->inputs[i].mutated;
    return count;
}

tvmb_status status_at_instruction(tvmb_status status, const image_function *function, size_t offset)
{
    uint32_t number = function->code[offset];
    return status_within(status, "function \"%s\", instruction %zu (%s)", function->name, offset,
                         number < OPCODE_COUNT ? opcode_table[number].name : "?");
}

static tvmb_status check_index(const char *what, uint32_t index, uint32_t count)
{
    return index < count ? NULL : malformed("there is no %s %u", what, index);
}

static tvmb_status check_operand(const verifier *state, char letter, uint32_t word)
{
    const image_function *function = state->function;
    operand_role role = operand_role_of(letter);
    if (role.kind != REGISTER_KINDS) {
        if ((role.writes || role.clears) && word < function->constant_counts[role.kind])
            return malformed("register %c%u is a constant", register_prefix(role.kind), word);
        if (word >= function->register_counts[role.kind])
            return malformed("there is no register %c%u", register_prefix(role.kind), word);
        return NULL;
    }
    switch (letter) {
    case 'd':
        return dtype_is_valid(word) ? NULL : malformed("there is no dtype %u", word);
    case 'g':
        return check_index("segment", word, function->segment_count);
    case 'k':
        return check_index("kernel", word, state->content->kernel_count);
    case 's':
        return check_index("string", word, state->content->string_count);
    default:
        return NULL;
    }
}

static tvmb_status check_rank(uint32_t rank)
{
    if (rank > TVMB_MAX_RANK)
        return malformed("rank %u is above the most, %d", rank, TVMB_MAX_RANK);
    return NULL;
}

static tvmb_status check_dtype(uint32_t dtype, bool is_float)
{
    if (dtype_is_float(dtype) != is_float)
        return malformed("it cannot make %s", tvmb_dtype_name(dtype));
    return NULL;
}

static tvmb_status check_call(const verifier *state, const uint32_t *words)
{
    const image_kernel *kernel = &state->content->kernels[words[1]];
    const op_info *op = kernel->op;
    call_operands call = call_operands_of(words);
    if (call.input_count < (uint32_t)op->min_inputs || call.input_count > (uint32_t)op->max_inputs)
        return malformed("%s cannot take %u inputs", op->name, call.input_count);
    if (call.output_count != (uint32_t)op->output_count)
        return malformed("%s cannot give %u outputs", op->name, call.output_count);

    /* Fewer dims are fine: those of fields newer than the file stay zero. */
    dim *slots[ATTRIBUTES_MAX_DIMS];
    int slot_count = attributes_find_dims(op->schema, (void *)kernel->attributes, slots);
    if (call.dim_count > (uint32_t)slot_count)
        return malformed("%s cannot take %u dims", op->name, call.dim_count);
    return NULL;
}

/* The rules that an opcode's operand letters do not express. */
static tvmb_status check_particulars(const verifier *state, const uint32_t *words)
{
    switch (words[0]) {
    case OPCODE_RETURN:
        if (words[1] != state->result_count)
            return malformed("it has %u results, not %u", words[1], state->result_count);
        return NULL;
    case OPCODE_CALL:
        return check_call(state, words);
    case OPCODE_IWRAP:
    case OPCODE_INTEGER_OF:
        return check_dtype(words[3], false);
    case OPCODE_FLOAT_OF:
        return check_dtype(words[3], true);
    case OPCODE_PLACE:
        return check_rank(words[5]);
    case OPCODE_ALLOCATE:
        return check_rank(words[3]);
    case OPCODE_ALLOCATE_OUTPUT:
        TRY(check_index("result", words[2], state->result_count));
        return check_rank(words[4]);
    case OPCODE_VIEW:
        if (words[5 + words[4]] != words[4])
            return malformed("its shape and strides differ in length");
        return check_rank(words[4]);
    default:
        return NULL;
    }
}

/* Marks where its jump leads, and gives the offset of the next instruction. */
static tvmb_status check_instruction(const verifier *state, size_t offset, size_t *next)
{
    const uint32_t *words = state->function->code + offset;
    size_t code_size = state->function->code_size;
    bool ends_block = words[0] == OPCODE_RETURN;

    operand_cursor cursor = operands_of(words, code_size - offset);
    if (cursor.malformed)
        return status_error(TVMB_UNSUPPORTED, "opcode %u is unknown to tvmb %s", words[0],
                            tvmb_version());
    while (operand_next(&cursor)) {
        TRY(check_operand(state, cursor.letter, words[cursor.at]));
        if (cursor.letter != 'j')
            continue;
        size_t target = jump_target(offset, words[cursor.at]);
        if (target >= code_size)
            return malformed("it jumps out of the function");
        state->marks[target] |= WORD_STARTS_BLOCK;
        ends_block = true;
    }
    if (cursor.malformed)
        return malformed("its operands run past the end of the code");

    *next = offset + cursor.at;
    state->marks[offset] |= WORD_STARTS_INSTRUCTION;
    if (*next == code_size && opcode_falls_through(words[0]))
        return malformed("the code runs on past its end");
    if (*next < code_size && ends_block)
        state->marks[*next] |= WORD_STARTS_BLOCK;
    return check_particulars(state, words);
}

static tvmb_status check_code(const verifier *state)
{
    const image_function *function = state->function;
    state->marks[0] = WORD_STARTS_BLOCK;
    for (size_t offset = 0, next = 0; offset < function->code_size; offset = next) {
        tvmb_status status = check_instruction(state, offset, &next);
        if (status)
            return status_at_instruction(status, function, offset);
    }
    for (size_t offset = 0; offset < function->code_size; offset++) {
        if (state->marks[offset] == WORD_STARTS_BLOCK) {
            return malformed("function \"%s\": a jump to %zu lands within an instruction",
                             function->name, offset);
        }
    }
    return verify_assignment(function, state->marks);
}

static tvmb_status check_declarations(const image *content, const image_function *function)
{
    if (function->code_size == 0)
        return malformed("it has no code");

    uint64_t most = (uint64_t)function->code_size + SPARE_REGISTERS;
    for (int kind = 0; kind < REGISTER_KINDS; kind++) {
        uint64_t given = function->constant_counts[kind];
        if (kind == REGISTER_TENSOR)
            given += function->input_count;
        if (function->register_counts[kind] < given)
            return malformed("it has too few registers for its constants and inputs");
        if (function->register_counts[kind] > given + most)
            return malformed("it has more registers than its code could use");
    }
    if (function->segment_count > most)
        return malformed("it has more segments than its code could use");

    for (uint32_t i = 0; i < function->constant_counts[REGISTER_TENSOR]; i++)
        TRY(check_index("constant", function->tensors[i], content->constant_count));
    return NULL;
}

static tvmb_status check_function(const image *content, const image_function *function)
{
    TRY(status_within(check_declarations(content, function), "function \"%s\"", function->name));

    verifier state = {content, function, function_result_count(function)};
    state.marks = calloc(function->code_size, 1);
    if (!state.marks)
        return status_out_of_memory();
    tvmb_status status = check_code(&state);
    free(state.marks);
    return status;
}

static tvmb_status check_kernel(const image_kernel *kernel, uint32_t index)
{
    const op_info *op = kernel->op;
    tvmb_status fault = attributes_verify(op->schema, kernel->attributes);
    if (!fault || tvmb_status_code(fault) == TVMB_OUT_OF_MEMORY)
        return fault;
    tvmb_status status =
        malformed("kernel %u (%s): %s", index, op->name, tvmb_status_message(fault));
    tvmb_status_free(fault);
    return status;
}

tvmb_status image_verify(const image *content)
{
    for (uint32_t i = 0; i < content->kernel_count; i++)
        TRY(check_kernel(&content->kernels[i], i));
    for (uint32_t i = 0; i < content->function_count; i++)
        TRY(check_function(content, &content->functions[i]));
    return NULL;
}
