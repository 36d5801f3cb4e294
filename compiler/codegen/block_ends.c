/* Shortens the scalar code that ends a trip or a branch. Each value is computed where it is going,
 * not moved there, and a counter's step, test and jump become one instruction. */
#include "compiler/codegen/liveness.h"

#include <string.h>

/* How far back a move's source is sought, which keeps the work linear. */
enum {
    LOOKBACK = 64
};

typedef struct mentions {
    bool read;
    bool written;
} mentions;

static mentions mentions_of(const instruction *at, reg wanted)
{
    mentions found = {0};
    for (register_cursor cursor = registers_of(at); register_next(&cursor);) {
        found.read |= *cursor.word == wanted && cursor.role.reads;
        found.written |= *cursor.word == wanted && cursor.role.writes;
    }
    return found;
}

/* Where in the block the move's source is written, if its destination is unused from there to the
 * move and the source is unused after it; else 0. */
static size_t find_definition(const basic_block *block, size_t move, reg to, reg from)
{
    instruction *const *code = block->instructions.at;
    if (is_live_out(block, from) || block->instructions.count - move > LOOKBACK)
        return 0;
    for (size_t i = move + 1; i < block->instructions.count; i++) {
        if (mentions_of(code[i], from).read)
            return 0;
    }
    for (size_t i = move - 1; i > 0 && move - i < LOOKBACK; i--) {
        if (mentions_of(code[i], from).written)
            return i;
        mentions destination = mentions_of(code[i], to);
        if (destination.read || destination.written)
            return 0;
    }
    return 0;
}

static bool is_opcode(const instruction *at, opcode wanted)
{
    return at->size && at->words[0] == wanted;
}

static void coalesce_move(basic_block *block, size_t move)
{
    instruction **code = block->instructions.at;
    if (!is_opcode(code[move], OPCODE_IMOVE) && !is_opcode(code[move], OPCODE_FMOVE))
        return;
    reg to = code[move]->words[1];
    reg from = code[move]->words[2];
    size_t definition = find_definition(block, move, to, from);
    if (!definition)
        return;

    for (size_t i = definition; i < move; i++) {
        for (register_cursor cursor = registers_of(code[i]); register_next(&cursor);) {
            if (*cursor.word == from && (i > definition || cursor.role.writes))
                *cursor.word = to;
        }
    }
    memmove(code + move, code + move + 1, (--block->instructions.count - move) * sizeof *code);
}

static bool is_one(const assembly *code, reg operand)
{
    return operand & REG_CONSTANT && code->integers.at[operand & ~REG_CONSTANT] == 1;
}

static void fuse_counter(assembly *code, basic_block *block)
{
    if (block->instructions.count < 4)
        return;
    instruction **end = block->instructions.at + block->instructions.count - 3;
    if (!is_opcode(end[0], OPCODE_IADD) || !is_opcode(end[1], OPCODE_ILESS) ||
        !is_opcode(end[2], OPCODE_JUMP_IF))
        return;
    const uint32_t *step = end[0]->words;
    const uint32_t *test = end[1]->words;
    const uint32_t *jump = end[2]->words;
    if (test[2] != step[1] || test[3] == step[1] || jump[1] != test[1] ||
        is_live_out(block, test[1]) || !(is_one(code, step[2]) || is_one(code, step[3])))
        return;
    reg counter = is_one(code, step[3]) ? step[2] : step[3];
    end[0] =
        instruction_new(code->memory, WORDS(OPCODE_COUNT_UP, step[1], counter, test[3], jump[2]));
    block->instructions.count -= 2;
}

void shorten_block_ends(assembly *code, basic_blocks blocks)
{
    for (size_t i = 0; i < blocks.count; i++) {
        for (size_t at = blocks.at[i]->instructions.count - 1; at > 0; at--)
            coalesce_move(blocks.at[i], at);
        fuse_counter(code, blocks.at[i]);
    }
}
