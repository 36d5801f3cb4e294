/* Which virtual registers are live where. */
#ifndef TVMB_COMPILER_CODEGEN_LIVENESS_H
#define TVMB_COMPILER_CODEGEN_LIVENESS_H

#include "compiler/codegen/assembly.h"

typedef ARRAY(struct basic_block *) basic_blocks;
typedef ARRAY(reg) register_set; /* ascending */

/* A run of instructions that is entered at its first and left after its last. */
typedef struct basic_block {
    ARRAY(instruction *) instructions; /* the first is a label */
    basic_blocks predecessors;
    register_set live_out;
    /* Also live, and untouched by the branch or loop that follows, whose blocks leave them out. */
    register_set passing;

    /* While liveness is found: */
    size_t number;
    basic_blocks *row; /* the blocks that have only whole branches and loops between them */
    reg marks[2];      /* the last register found live at its start, and at its end */
} basic_block;

/* Splits the finished code into blocks, in order, and finds the registers live at their edges. */
basic_blocks find_liveness(assembly *code);
bool is_live_out(const basic_block *block, reg wanted);

/* Shortens the scalar code that ends each block. What is live at the blocks' edges does not change.
 */
void shorten_block_ends(assembly *code, basic_blocks blocks);

/* Visits the operands of an instruction that are registers other than constants. */
typedef struct register_cursor {
    operand_cursor operands;
    uint32_t *words;
    uint32_t *word;
    operand_role role;
} register_cursor;

register_cursor registers_of(const instruction *of);
bool register_next(register_cursor *cursor);

#endif
