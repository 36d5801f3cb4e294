/* A small assembler, driven by the opcode table. Mistakes in the text fail the test. */
#include "tests/support/assembler.h"

#include "kernels/base/view.h"
#include "tests/support/seeds.h"
#include "tests/support/test.h"

#include <ctype.h>
#include <stdlib.h>

enum {
    MOST_NAMES = 64, /* of each sort, which is also the number of scalar constants of each kind */
    MOST_WORDS = 1024,
    NAME_SIZE = 64,
};

typedef struct name_table {
    char names[MOST_NAMES][NAME_SIZE];
    uint32_t count;
} name_table;

static struct {
    const char *rest;
    image content;
    image_function function;
    tvmb_parameter inputs[MOST_NAMES], outputs[MOST_NAMES];
    name_table words, registers[REGISTER_KINDS], labels, strings;
    const char *string_list[MOST_NAMES];
    int64_t integers[MOST_NAMES];
    double floats[MOST_NAMES];
    name_table integer_texts, float_texts;
    uint32_t label_offsets[MOST_NAMES];
    uint32_t code[MOST_WORDS];
    tvmb_view constants[3];
} state;

/* ---- The fixed constants and kernels ---- */

static const char *const constant_names[] = {"three", "ramp", "packed"};
static const uint32_t constant_indices[] = {0, 1, 2};

static void add_constants(void)
{
    static float three = 3;
    static float ramp[] = {0, 1, 2, 3, 4, 5};
    static float panel[2][PANEL_WIDTH] = {{0, 1, 2}, {3, 4, 5}};
    state.constants[0] = view_dense(&three, TVMB_F32, 0, NULL);
    state.constants[1] = view_dense(ramp, TVMB_F32, 1, (int64_t[]){6});
    state.constants[2] = view_dense(panel, TVMB_F32, 2, (int64_t[]){2, 3});
    state.constants[2].layout = TVMB_LAYOUT_PANELS;
}

/* clang-format off */
#define INPUT(number) {FN_INPUT, TVMB_F32, .value = {number}}
#define BINARY(function) \
    &(const map_attributes){{(const program_step[]){INPUT(0), INPUT(1), {function, TVMB_F32, {0, 1}}}, 3}}

static const char *const kernel_names[] = {
    "add", "subtract", "multiply", "negate", "sum", "matmul", "iota", "gather",
};
static const image_kernel kernels[] = {
    {&op_table[OP_MAP], BINARY(FN_ADD)},
    {&op_table[OP_MAP], BINARY(FN_SUBTRACT)},
    {&op_table[OP_MAP], BINARY(FN_MULTIPLY)},
    {&op_table[OP_MAP], &(const map_attributes){{(const program_step[]){INPUT(0), {FN_NEGATE, TVMB_F32}}, 2}}},
    {&op_table[OP_REDUCE], &(const reduce_attributes){REDUCE_SUM, {2, {0, 1}}}},
    {&op_table[OP_MATMUL], &(const matmul_attributes){{NULL, 0}}},
    {&op_table[OP_IOTA], &(const iota_attributes){TVMB_I64}},
    {&op_table[OP_GATHER], &(const gather_attributes){
        {.window_axes = {1, {1}}, .collapsed_axes = {1, {0}}, .indexed_axes = {1, {0}}}, {1}}},
};
/* clang-format on */

/* ---- Tokens ---- */

static bool accept(char punctuation)
{
    state.rest += strspn(state.rest, " \n,");
    if (*state.rest != punctuation)
        return false;
    state.rest += punctuation != '\0';
    return true;
}

/* Valid until the next is read. */
static const char *next_token(void)
{
    static char token[NAME_SIZE];
    bool quoted = accept('"');
    size_t length = strcspn(state.rest, quoted ? "\"" : " \n,;:[]");
    if ((!length && !quoted) || length >= NAME_SIZE)
        fail_msg("expected a word at: %s", state.rest);
    memcpy(token, state.rest, length);
    token[length] = '\0';
    state.rest += length + quoted;
    return token;
}

static uint32_t intern(name_table *table, const char *name)
{
    for (uint32_t i = 0; i < table->count; i++) {
        if (strcmp(table->names[i], name) == 0)
            return i;
    }
    assert_true(table->count < MOST_NAMES);
    memcpy(table->names[table->count], name, strlen(name) + 1);
    return table->count++;
}

static const char *keep(const char *word)
{
    return state.words.names[intern(&state.words, word)];
}

static bool is_number(const char *token)
{
    return isdigit((unsigned char)*token) || *token == '-' || *token == '+';
}

/* ---- Statements ---- */

static void parse_parameter(tvmb_parameter *parameter)
{
    parameter->name = keep(next_token());
    parameter->dtype = dtype_from_name(next_token());
    assert_true(accept('['));
    for (; !accept(']'); parameter->rank++) {
        const char *size = next_token();
        parameter->shape[parameter->rank] = is_number(size) ? strtoll(size, NULL, 10) : -1;
        parameter->dimensions[parameter->rank] = is_number(size) ? NULL : keep(size);
    }
}

static uint32_t encode_register(register_kind kind, const char *token)
{
    if (!is_number(token)) {
        uint32_t first = kind == REGISTER_INTEGER || kind == REGISTER_FLOAT ? MOST_NAMES : 0;
        return first + intern(&state.registers[kind], token);
    }
    if (kind == REGISTER_FLOAT) {
        uint32_t index = intern(&state.float_texts, token);
        state.floats[index] = strtod(token, NULL);
        return index;
    }
    uint32_t index = intern(&state.integer_texts, token);
    state.integers[index] = strtoll(token, NULL, 10);
    return index;
}

static uint32_t encode_kernel(const char *name)
{
    for (uint32_t i = 0; i < COUNT_OF(kernel_names); i++) {
        if (strcmp(kernel_names[i], name) == 0)
            return i;
    }
    fail_msg("there is no kernel %s", name);
    return 0;
}

static uint32_t encode_operand(char letter, uint32_t start)
{
    const char *token = next_token();
    if (*token == '#')
        return (uint32_t)strtoll(token + 1, NULL, 10);
    register_kind kind = operand_role_of(letter).kind;
    if (kind != REGISTER_KINDS)
        return encode_register(kind, token);

    switch (letter) {
    case 'd':
        return dtype_from_name(token);
    case 'j':
        return state.label_offsets[intern(&state.labels, token)] - start;
    case 'k':
        return encode_kernel(token);
    case 's':
        return intern(&state.strings, token);
    default:
        return (uint32_t)strtoul(token, NULL, 10);
    }
}

static uint32_t *emit(uint32_t word)
{
    assert_true(state.function.code_size < MOST_WORDS);
    state.code[state.function.code_size] = word;
    return &state.code[state.function.code_size++];
}

static void parse_instruction(const char *name)
{
    uint32_t number = 0;
    while (number < OPCODE_COUNT - 1 && strcmp(opcode_table[number].name, name) != 0)
        number++;
    assert_string_equal(opcode_table[number].name, name);

    uint32_t start = state.function.code_size;
    emit(number);
    for (const char *letter = opcode_table[number].operands; *letter; letter++) {
        if (*letter != '*') {
            emit(encode_operand(*letter, start));
            continue;
        }
        letter++;
        assert_true(accept('['));
        for (uint32_t *count = emit(0); !accept(']'); ++*count)
            emit(encode_operand(*letter, start));
    }
}

static void parse_statement(void)
{
    const char *word = next_token();
    bool mutated = strcmp(word, "mutated") == 0;
    if (accept(':')) {
        state.label_offsets[intern(&state.labels, word)] = state.function.code_size;
        return;
    }
    if (mutated || strcmp(word, "input") == 0) {
        tvmb_parameter *input = &state.inputs[state.function.input_count++];
        *input = (tvmb_parameter){.mutated = mutated};
        parse_parameter(input);
        intern(&state.registers[REGISTER_TENSOR], input->name);
    } else if (strcmp(word, "output") == 0) {
        tvmb_parameter *output = &state.outputs[state.function.output_count++];
        *output = (tvmb_parameter){0};
        parse_parameter(output);
    } else {
        parse_instruction(word);
    }
    if (!accept(';') && !accept('\0'))
        fail_msg("expected a semicolon at: %s", state.rest);
}

assembly assemble(const char *source)
{
    memset(&state, 0, sizeof state);
    add_constants();
    for (size_t i = 0; i < COUNT_OF(constant_names); i++)
        intern(&state.registers[REGISTER_TENSOR], constant_names[i]);

    /* The first pass finds the labels. */
    for (int pass = 0; pass < 2; pass++) {
        state.function = (image_function){
            .name = "main",
            .inputs = state.inputs,
            .outputs = state.outputs,
            .integers = state.integers,
            .floats = state.floats,
            .tensors = constant_indices,
            .constant_counts = {MOST_NAMES, MOST_NAMES, COUNT_OF(constant_indices)},
            .register_counts = {MOST_NAMES, MOST_NAMES},
            .segment_count = 2,
            .code = state.code,
        };
        for (state.rest = source; !accept('\0');)
            parse_statement();
    }

    for (int kind = 0; kind < REGISTER_KINDS; kind++)
        state.function.register_counts[kind] += state.registers[kind].count;
    for (uint32_t i = 0; i < state.strings.count; i++)
        state.string_list[i] = state.strings.names[i];
    state.content = (image){
        .functions = &state.function,
        .constants = state.constants,
        .kernels = kernels,
        .strings = state.string_list,
        .function_count = 1,
        .constant_count = COUNT_OF(state.constants),
        .kernel_count = COUNT_OF(kernels),
        .string_count = state.strings.count,
    };
    seed_from_image(&state.content);
    return (assembly){&state.content, &state.function};
}
