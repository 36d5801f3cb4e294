/* Liveness, one register at a time: from each read, back along every path until a write. The work
 * is the size of the answer, however many blocks and registers there are. */
#include "compiler/codegen/liveness.h"

#include <string.h>

register_cursor registers_of(const instruction *of)
{
    return (register_cursor){operands_of(of->words, of->size), of->size ? of->words : NULL};
}

bool register_next(register_cursor *cursor)
{
    while (cursor->words && operand_next(&cursor->operands)) {
        cursor->role = operand_role_of(cursor->operands.letter);
        cursor->word = &cursor->words[cursor->operands.at];
        if (cursor->role.kind != REGISTER_KINDS && !(*cursor->word & REG_CONSTANT))
            return true;
    }
    return false;
}

static bool is_jump(const instruction *of)
{
    return of->size && strchr(opcode_table[of->words[0]].operands, 'j');
}

static basic_blocks split_blocks(assembly *code)
{
    basic_blocks blocks = {0};
    basic_block **labelled = ARENA_NEW(code->memory, basic_block *, code->label_count + 1);
    basic_block *block = NULL;
    for (instruction *at = code->open.at[0].first; at; at = at->next) {
        if (!block || !at->size) {
            block = ARENA_NEW(code->memory, basic_block, 1);
            ARRAY_PUSH(code->memory, blocks, block);
            if (at->size)
                ARRAY_PUSH(code->memory, block->instructions,
                           instruction_new(code->memory, NULL, 0));
            labelled[at->label] = block;
        }
        ARRAY_PUSH(code->memory, block->instructions, at);
        if (is_jump(at))
            block = NULL;
    }

    for (size_t i = 0; i < blocks.count; i++) {
        block = blocks.at[i];
        const instruction *last = block->instructions.at[block->instructions.count - 1];
        if (is_jump(last))
            ARRAY_PUSH(code->memory, labelled[last->words[last->size - 1]]->predecessors, block);
        if (i + 1 < blocks.count && !(is_jump(last) && last->words[0] == OPCODE_JUMP))
            ARRAY_PUSH(code->memory, blocks.at[i + 1]->predecessors, block);
    }
    return blocks;
}

/* Where one register is written, and where it is read before a write in the same block. */
typedef struct usage {
    basic_blocks writers;
    basic_blocks readers;
} usage;

static bool ends_with(const basic_blocks *blocks, const basic_block *block)
{
    return blocks->count && blocks->at[blocks->count - 1] == block;
}

static void note_usage(arena *memory, usage *usages, basic_block *block, const instruction *at)
{
    for (register_cursor cursor = registers_of(at); register_next(&cursor);) {
        usage *of = &usages[*cursor.word];
        if (cursor.role.reads && !ends_with(&of->writers, block) && !ends_with(&of->readers, block))
            ARRAY_PUSH(memory, of->readers, block);
    }
    for (register_cursor cursor = registers_of(at); register_next(&cursor);) {
        usage *of = &usages[*cursor.word];
        if (cursor.role.writes && !ends_with(&of->writers, block))
            ARRAY_PUSH(memory, of->writers, block);
    }
}

static bool is_among(const basic_blocks *blocks, const basic_block *block)
{
    for (size_t i = 0; i < blocks->count; i++) {
        if (blocks->at[i] == block)
            return true;
    }
    return false;
}

static void spread(arena *memory, reg live, usage *of)
{
    basic_blocks *pending = &of->readers;
    while (pending->count) {
        basic_block *block = pending->at[--pending->count];
        if (block->marks[0] == live)
            continue;
        block->marks[0] = live;
        ARRAY_PUSH(memory, block->live_in, live);
        for (size_t i = 0; i < block->predecessors.count; i++) {
            basic_block *before = block->predecessors.at[i];
            if (before->marks[1] == live)
                continue;
            before->marks[1] = live;
            ARRAY_PUSH(memory, before->live_out, live);
            if (!is_among(&of->writers, before))
                ARRAY_PUSH(memory, *pending, before);
        }
    }
}

basic_blocks find_liveness(assembly *code)
{
    basic_blocks blocks = split_blocks(code);
    usage *usages = ARENA_NEW(code->memory, usage, code->registers.count);
    for (size_t i = 0; i < blocks.count; i++) {
        for (size_t j = 0; j < blocks.at[i]->instructions.count; j++)
            note_usage(code->memory, usages, blocks.at[i], blocks.at[i]->instructions.at[j]);
    }
    for (reg live = 1; live < code->registers.count; live++)
        spread(code->memory, live, &usages[live]);
    return blocks;
}

/* Live sets ascend. */
bool is_live_out(const basic_block *block, reg wanted)
{
    size_t low = 0;
    for (size_t high = block->live_out.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (block->live_out.at[middle] < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return low < block->live_out.count && block->live_out.at[low] == wanted;
}
