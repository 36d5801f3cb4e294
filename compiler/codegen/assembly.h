/* A function's instructions while they still name virtual registers and labels. */
#ifndef TVMB_COMPILER_CODEGEN_ASSEMBLY_H
#define TVMB_COMPILER_CODEGEN_ASSEMBLY_H

#include "compiler/ir/table.h"
#include "loader/image.h"

/* A virtual register: an index into `registers`, from 1, or this bit and the number of a constant.
 */
typedef uint32_t reg;
#define REG_CONSTANT 0x80000000U

typedef struct register_info {
    register_kind kind;
    bool counted; /* it keeps pooled storage alive, so it is released once it is dead */
} register_info;

/* With no words, it is a label. A jump's operand is the label's number. */
typedef struct instruction {
    struct instruction *next;
    uint32_t *words;
    uint32_t size;
    uint32_t label;
} instruction;

typedef struct instruction_list {
    instruction *first;
    instruction *last;
} instruction_list;

typedef struct assembly {
    arena *memory;
    ARRAY(register_info) registers;
    uint32_t input_count; /* the registers from 1 on that hold the inputs */
    uint32_t label_count;
    /* A list for each open region, the function's body first. Code may go to any of them, which is
     * how a value that a loop needs is made once, before it. */
    ARRAY(instruction_list) open;

    ARRAY(int64_t) integers;
    ARRAY(double) floats;
    ARRAY(uint32_t) tensors;
    table constants;
} assembly;

assembly assembly_start(arena *memory);
reg assembly_register(assembly *code, register_kind kind, bool counted);
reg assembly_integer(assembly *code, int64_t number);
reg assembly_float(assembly *code, double number);
reg assembly_tensor(assembly *code, uint32_t constant);

/* The depth of the innermost open region. */
int assembly_depth(const assembly *code);
void assembly_open(assembly *code);
/* Joins the innermost list to the end of the one around it. */
void assembly_close(assembly *code);

instruction *instruction_new(arena *memory, const uint32_t *words, size_t size);
void assembly_add(assembly *code, int depth, const uint32_t *words, size_t size);
void assembly_label(assembly *code, uint32_t label);

#define WORDS(...) (uint32_t[]){__VA_ARGS__}, COUNT_OF(((uint32_t[]){__VA_ARGS__}))
/* Adds an instruction to the innermost region. The order in which operands are evaluated is not
 * defined, so at most one of them may itself add code. */
#define EMIT(code, ...) assembly_add((code), assembly_depth(code), WORDS(__VA_ARGS__))

/* Releases counted registers as they die, gives each register a real one, and fills in the code,
 * constants and register counts of the function. */
void assembly_finish(assembly *code, image_function *function);

#endif
