/* Removes the scalar moves that end a trip or a branch, by computing each value where it is going.
 * A counted loop is then an add, a comparison and a jump. */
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

static void coalesce_move(basic_block *block, size_t move)
{
    instruction **code = block->instructions.at;
    if (!code[move]->size ||
        (code[move]->words[0] != OPCODE_IMOVE && code[move]->words[0] != OPCODE_FMOVE))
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

void coalesce_moves(basic_blocks blocks)
{
    for (size_t i = 0; i < blocks.count; i++) {
        for (size_t at = blocks.at[i]->instructions.count - 1; at > 0; at--)
            coalesce_move(blocks.at[i], at);
    }
}
