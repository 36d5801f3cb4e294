/* Liveness, one register at a time: from each read, back along every path until a write. Branches
 * and loops that do not name the register are crossed in one step, however many stand in a row, so
 * that many long lives among many branches do not cost their product. */
#include "compiler/codegen/liveness.h"

#include <stdlib.h>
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

static const instruction *last_of(const basic_block *block)
{
    return block->instructions.at[block->instructions.count - 1];
}

static bool always_jumps(const basic_block *block)
{
    return is_jump(last_of(block)) && last_of(block)->words[0] == OPCODE_JUMP;
}

/* NULL if the block ends in no jump. */
static basic_block *target_of(const basic_block *block, basic_block *const *labelled)
{
    const instruction *last = last_of(block);
    return is_jump(last) ? labelled[last->words[last->size - 1]] : NULL;
}

/* A conditional jump forward opens a loop, and goes to its end; or a branch, and goes to its second
 * arm, just after the first has jumped to the end. */
static void find_rows(arena *memory, basic_blocks blocks, basic_block *const *labelled)
{
    for (size_t i = 0; i < blocks.count; i++) {
        basic_block *block = blocks.at[i];
        if (!block->row)
            block->row = ARENA_NEW(memory, basic_blocks, 1);
        ARRAY_PUSH(memory, *block->row, block);

        basic_block *end = target_of(block, labelled);
        if (!end || end->number <= i || always_jumps(block))
            continue;
        if (always_jumps(blocks.at[end->number - 1]))
            end = target_of(blocks.at[end->number - 1], labelled);
        end->row = block->row;
    }
}

static basic_blocks split_blocks(assembly *code)
{
    basic_blocks blocks = {0};
    basic_block **labelled = ARENA_NEW(code->memory, basic_block *, code->label_count + 1);
    basic_block *block = NULL;
    for (instruction *at = code->open.at[0].first; at; at = at->next) {
        if (!block || !at->size) {
            block = ARENA_NEW(code->memory, basic_block, 1);
            block->number = blocks.count;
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
        basic_block *target = target_of(block, labelled);
        if (target)
            ARRAY_PUSH(code->memory, target->predecessors, block);
        if (i + 1 < blocks.count && !always_jumps(block))
            ARRAY_PUSH(code->memory, blocks.at[i + 1]->predecessors, block);
    }
    find_rows(code->memory, blocks, labelled);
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

/* How many of the blocks, which ascend, have a lower number. */
static size_t count_before(const basic_blocks *blocks, size_t number)
{
    size_t low = 0;
    for (size_t high = blocks->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (blocks->at[middle]->number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The number of the last of the blocks that comes before this one; 0 if none does. */
static size_t last_before(const basic_blocks *blocks, const basic_block *block)
{
    size_t count = count_before(blocks, block->number);
    return count ? blocks->at[count - 1]->number : 0;
}

/* The earliest block of this one's row after which nothing names the register until this one. */
static basic_block *start_of_silence(const usage *of, const basic_block *block)
{
    size_t written = last_before(&of->writers, block);
    size_t read = last_before(&of->readers, block);
    return block->row->at[count_before(block->row, written > read ? written : read)];
}

typedef struct spreading {
    arena *memory;
    reg live;
    const usage *of;
    basic_blocks pending; /* at whose starts it is live */
} spreading;

static void reach_end(spreading *s, basic_block *block, register_set *set)
{
    if (block->marks[1] == s->live)
        return;
    block->marks[1] = s->live;
    ARRAY_PUSH(s->memory, *set, s->live);
    const basic_blocks *writers = &s->of->writers;
    size_t at = count_before(writers, block->number);
    if (at == writers->count || writers->at[at] != block)
        ARRAY_PUSH(s->memory, s->pending, block);
}

static void spread(spreading *s)
{
    for (size_t i = 0; i < s->of->readers.count; i++)
        ARRAY_PUSH(s->memory, s->pending, s->of->readers.at[i]);
    while (s->pending.count) {
        basic_block *block = s->pending.at[--s->pending.count];
        if (block->marks[0] == s->live)
            continue;
        block->marks[0] = s->live;
        basic_block *start = start_of_silence(s->of, block);
        if (start != block)
            reach_end(s, start, &start->passing);
        for (size_t i = 0; start == block && i < block->predecessors.count; i++)
            reach_end(s, block->predecessors.at[i], &block->predecessors.at[i]->live_out);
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
    spreading s = {code->memory};
    for (s.live = 1; s.live < code->registers.count; s.live++) {
        s.of = &usages[s.live];
        spread(&s);
    }
    return blocks;
}

static int compare_registers(const void *left, const void *right)
{
    return (*(const reg *)left > *(const reg *)right) - (*(const reg *)left < *(const reg *)right);
}

static bool holds(const register_set *set, reg wanted)
{
    return set->count && bsearch(&wanted, set->at, set->count, sizeof wanted, compare_registers);
}

bool is_live_out(const basic_block *block, reg wanted)
{
    return holds(&block->live_out, wanted) || holds(&block->passing, wanted);
}
