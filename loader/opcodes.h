/* The instruction set. This one table drives the verifier, the disassembler, the interpreter's
 * dispatch, the register allocator and docs/bytecode.md.
 *
 * Code is 32-bit words: an opcode's number, then a word for each letter of its operands.
 *
 *   i f t l   an integer, float, tensor or list register that is read
 *   I F T L   one that is written, after all reads: it may be one of those read
 *   u v       a tensor or list register that is read and changed
 *   x y       a tensor or list register that is read and left unassigned
 *   d         a dtype              n   a number
 *   g         an arena segment     j   a jump, in words from this instruction's start (signed)
 *   k         a kernel             s   a string
 *   *         a count, then that many of the next letter
 *
 * Integer arithmetic is that of kernels/base/integer.h. Float registers are f64. Numbers and
 * meanings never change. */
#ifndef TVMB_LOADER_OPCODES_H
#define TVMB_LOADER_OPCODES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* clang-format off */
#define OPCODES(X) \
    X( 0, RETURN,           return,           "*t",       "end the function with results A") \
    X( 1, JUMP,             jump,             "j",        "go to A") \
    X( 2, JUMP_IF,          jump_if,          "ij",       "go to B if A is not 0") \
    X( 3, JUMP_UNLESS,      jump_unless,      "ij",       "go to B if A is 0") \
    X( 4, CALL,             call,             "k*t*t*is", "run kernel A on inputs B into outputs C, with D as its dims; E names its source") \
    X( 5, CHECK_EQUAL,      check_equal,      "iis",      "fail with message C unless A = B") \
    X( 6, CHECK_AT_MOST,    check_at_most,    "iis",      "fail with message C unless A <= B") \
    X( 7, CHECK_BROADCASTS, check_broadcasts, "iis",      "fail with message C unless A = B or either is 1") \
    X( 8, IMOVE,            imove,            "Ii",       "A = B") \
    X( 9, IADD,             iadd,             "Iii",      "A = B + C") \
    X(10, ISUBTRACT,        isubtract,        "Iii",      "A = B - C") \
    X(11, IMULTIPLY,        imultiply,        "Iii",      "A = B * C") \
    X(12, IDIVIDE,          idivide,          "Iii",      "A = B / C, rounded down; 0 if C is 0") \
    X(13, IMODULO,          imodulo,          "Iii",      "A = B mod C, with the sign of C; 0 if C is 0") \
    X(14, IMIN,             imin,             "Iii",      "A = the lesser of B and C") \
    X(15, IMAX,             imax,             "Iii",      "A = the greater of B and C") \
    X(16, IBROADCAST,       ibroadcast,       "Iii",      "A = C if B is 1, else B") \
    X(17, ILESS,            iless,            "Iii",      "A = 1 if B < C, else 0") \
    X(18, IEQUAL,           iequal,           "Iii",      "A = 1 if B = C, else 0") \
    X(19, ISELECT,          iselect,          "Iiii",     "A = C if B is not 0, else D") \
    X(20, IWRAP,            iwrap,            "Iid",      "A = B cast to the integer or bool dtype C") \
    X(21, FMOVE,            fmove,            "Ff",       "A = B") \
    X(22, FADD,             fadd,             "Fff",      "A = B + C") \
    X(23, FSUBTRACT,        fsubtract,        "Fff",      "A = B - C") \
    X(24, FMULTIPLY,        fmultiply,        "Fff",      "A = B * C") \
    X(25, FDIVIDE,          fdivide,          "Fff",      "A = B / C") \
    X(26, FLESS,            fless,            "Iff",      "A = 1 if B < C, else 0") \
    X(27, FEQUAL,           fequal,           "Iff",      "A = 1 if B = C, else 0") \
    X(28, FSELECT,          fselect,          "Fiff",     "A = C if B is not 0, else D") \
    X(29, FROUND,           fround,           "Ff",       "A = B rounded to f32") \
    X(30, FLOAT_OF,         float_of,         "Fid",      "A = B cast to the float dtype C") \
    X(31, INTEGER_OF,       integer_of,       "Ifd",      "A = B cast to the integer or bool dtype C") \
    X(32, DIMENSION,        dimension,        "Itn",      "A = the size of axis C of B") \
    X(33, IREAD,            iread,            "Itn",      "A = element C of the row-major integer or bool tensor B") \
    X(34, FREAD,            fread,            "Ftn",      "A = element C of the row-major float tensor B") \
    X(35, IWRITE,           iwrite,           "t*i",      "fill the row-major integer or bool tensor A with B") \
    X(36, FWRITE,           fwrite,           "t*f",      "fill the row-major float tensor A with B") \
    X(37, RESERVE,          reserve,          "gi",       "make segment A at least B bytes; its contents are lost") \
    X(38, PLACE,            place,            "Tgid*i",   "A = a row-major tensor at byte C of segment B, of dtype D and shape E") \
    X(39, ALLOCATE,         allocate,         "Td*i",     "A = a row-major tensor in pooled storage, of dtype B and shape C") \
    X(40, ALLOCATE_OUTPUT,  allocate_output,  "Tnd*i",    "as allocate, but in the caller's buffer for output B if it is there to use") \
    X(41, VIEW,             view,             "Tti*i*i",  "A = the storage of B, from C elements past B's first, with shape D and strides E") \
    X(42, SHARE,            share,            "Tt",       "A = B") \
    X(43, TAKE,             take,             "Tx",       "A = B, which is then unassigned") \
    X(44, RELEASE,          release,          "x",        "drop A") \
    X(45, UNSHARE,          unshare,          "u",        "copy the row-major A to pooled storage, unless it is there and nothing else refers to it") \
    X(46, GROW,             grow,             "ui",       "lengthen axis 0 of the row-major A to B, in place if A ends where its storage is filled to") \
    X(47, LIST_EMPTY,       list_empty,       "L",        "A = a list of nothing") \
    X(48, LIST_COPY,        list_copy,        "Ll",       "A = a list of the tensors of B") \
    X(49, LIST_TAKE,        list_take,        "Ly",       "A = B, which is then unassigned") \
    X(50, LIST_RELEASE,     list_release,     "y",        "drop A") \
    X(51, LIST_LENGTH,      list_length,      "Il",       "A = the length of B") \
    X(52, LIST_GET,         list_get,         "Tli",      "A = item C of B") \
    X(53, LIST_INSERT,      list_insert,      "vit",      "insert C into A as item B") \
    X(54, LIST_ERASE,       list_erase,       "vi",       "remove item B of A") \
    X(55, COUNT_UP,         count_up,         "Iiij",     "A = B + 1, and go to D if that is less than C") \
    X(56, CALLBACK,         callback,         "Is*t",     "A = the host program's reply when node B shows it copies of C; 0 if it has set no callback")
/* clang-format on */

typedef enum opcode {
#define X(number, ID, name, operands, meaning) OPCODE_##ID = (number),
    OPCODES(X)
#undef X
    OPCODE_COUNT
} opcode;

typedef struct opcode_info {
    const char *name;
    const char *operands;
} opcode_info;

extern const opcode_info opcode_table[OPCODE_COUNT];

typedef enum register_kind {
    REGISTER_INTEGER,
    REGISTER_FLOAT,
    REGISTER_TENSOR,
    REGISTER_LIST,
    REGISTER_KINDS /* also stands for "not a register" */
} register_kind;

/* What an operand letter does to its register. */
typedef struct operand_role {
    register_kind kind;
    bool reads;
    bool writes;
    bool clears;
} operand_role;

operand_role operand_role_of(char letter);

/* The letter before a register's number in listings and messages. */
static inline char register_prefix(register_kind kind)
{
    return "iftl"[kind];
}

/* Whether the next instruction may run after this one. */
static inline bool opcode_falls_through(uint32_t number)
{
    return number != OPCODE_RETURN && number != OPCODE_JUMP;
}

/* Where the jump operand `distance` of the instruction at `offset` leads; huge if before 0. */
static inline size_t jump_target(size_t offset, uint32_t distance)
{
    return offset + (size_t)(int32_t)distance;
}

/* Walks the operands of one instruction:
 *
 *     operand_cursor cursor = operands_of(code, size);
 *     while (operand_next(&cursor))
 *         use(cursor.letter, code[cursor.at]);
 *
 * A count is visited as the letter '*'. Afterwards `at` is the instruction's length, unless
 * `malformed` tells of an unknown opcode or of operands past `size` words. */
typedef struct operand_cursor {
    char letter;
    size_t at;
    bool malformed;

    const uint32_t *code;
    size_t size;
    const char *letters;
    uint32_t repeats;
} operand_cursor;

operand_cursor operands_of(const uint32_t *instruction, size_t size);
bool operand_next(operand_cursor *cursor);

/* The parts of a whole `call` instruction. Its source string is its last word. */
typedef struct call_operands {
    const uint32_t *inputs;
    const uint32_t *outputs;
    const uint32_t *dims;
    uint32_t input_count;
    uint32_t output_count;
    uint32_t dim_count;
    uint32_t length; /* in words */
} call_operands;

static inline call_operands call_operands_of(const uint32_t *instruction)
{
    const uint32_t *inputs = instruction + 3;
    const uint32_t *outputs = inputs + inputs[-1] + 1;
    const uint32_t *dims = outputs + outputs[-1] + 1;
    uint32_t length = (uint32_t)(dims - instruction) + dims[-1] + 1;
    return (call_operands){inputs, outputs, dims, inputs[-1], outputs[-1], dims[-1], length};
}

#endif
