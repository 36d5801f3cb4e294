/* Finishing a function: releases, linear-scan register allocation, and the final words. */
#include "compiler/codegen/liveness.h"

#include <string.h>

/* ---- Releases ----
 *
 * A counted register lets go of its storage the moment that it is dead, and a copy from one that
 * dies becomes a move. That is all it takes for `unshare` and the list instructions to work in
 * place. Each instruction's `next` becomes the chain of releases that follow it. */

typedef struct releaser {
    assembly *code;
    size_t *stamps; /* by register: equal to `stamp` while it is live */
    size_t stamp;
} releaser;

static void add_release(releaser *r, instruction *after, reg dead)
{
    bool is_list = r->code->registers.at[dead].kind == REGISTER_LIST;
    instruction *release = instruction_new(
        r->code->memory, WORDS(is_list ? OPCODE_LIST_RELEASE : OPCODE_RELEASE, dead));
    release->next = after->next;
    after->next = release;
}

static void release_after(releaser *r, instruction *at)
{
    at->next = NULL;
    for (register_cursor cursor = registers_of(at); register_next(&cursor);) {
        reg operand = *cursor.word;
        if (r->stamps[operand] == r->stamp || !r->code->registers.at[operand].counted)
            continue;
        r->stamps[operand] = r->stamp; /* once, if it is named twice */
        if (cursor.role.reads && (at->words[0] == OPCODE_SHARE || at->words[0] == OPCODE_LIST_COPY))
            at->words[0] = at->words[0] == OPCODE_SHARE ? OPCODE_TAKE : OPCODE_LIST_TAKE;
        else if (at->words[0] != OPCODE_RETURN)
            add_release(r, at, operand);
    }
    for (register_cursor cursor = registers_of(at); register_next(&cursor);) {
        if (cursor.role.writes)
            r->stamps[*cursor.word] = 0;
    }
    for (register_cursor cursor = registers_of(at); register_next(&cursor);) {
        if (cursor.role.reads)
            r->stamps[*cursor.word] = r->stamp;
    }
}

/* Releases what was kept for another path: the other branch, or another trip. */
static void release_on_entry(releaser *r, const basic_block *block)
{
    const basic_block *first = block->predecessors.count ? block->predecessors.at[0] : NULL;
    for (size_t i = 0; first && i < first->live_out.count; i++) {
        reg kept = first->live_out.at[i];
        bool dead = r->stamps[kept] != r->stamp && r->code->registers.at[kept].counted;
        for (size_t j = 1; dead && j < block->predecessors.count; j++)
            dead = is_live_out(block->predecessors.at[j], kept);
        if (dead)
            add_release(r, block->instructions.at[0], kept);
    }
}

static void add_releases(assembly *code, basic_blocks blocks)
{
    releaser r = {code, ARENA_NEW(code->memory, size_t, code->registers.count)};
    for (size_t i = 0; i < blocks.count; i++) {
        const basic_block *block = blocks.at[i];
        r.stamp = i + 1;
        for (size_t j = 0; j < block->live_out.count; j++)
            r.stamps[block->live_out.at[j]] = r.stamp;
        for (size_t j = 0; j < block->passing.count; j++)
            r.stamps[block->passing.at[j]] = r.stamp;
        for (size_t j = block->instructions.count; j > 0; j--)
            release_after(&r, block->instructions.at[j - 1]);
        release_on_entry(&r, block);
    }
}

/* ---- Allocation ---- */

typedef struct allocator {
    assembly *code;
    image_function *function;
    ARRAY(instruction *) order;
    size_t *ends;       /* by register: the last position in `order` at which it matters */
    uint32_t *assigned; /* by register: one more than its real one; 0 until it has one */
    ARRAY(uint32_t) free[REGISTER_KINDS];
} allocator;

/* A register is written before any block that it is live in, so only its end needs the live sets.
 */
static void find_ends(allocator *a, basic_blocks blocks)
{
    for (size_t i = 0; i < blocks.count; i++) {
        const basic_block *block = blocks.at[i];
        for (size_t j = 0; j < block->instructions.count; j++) {
            for (instruction *at = block->instructions.at[j]; at; at = at->next) {
                for (register_cursor cursor = registers_of(at); register_next(&cursor);)
                    a->ends[*cursor.word] = a->order.count;
                ARRAY_PUSH(a->code->memory, a->order, at);
            }
        }
        for (size_t j = 0; j < block->live_out.count; j++)
            a->ends[block->live_out.at[j]] = a->order.count;
    }
}

static uint32_t real_register(allocator *a, reg of)
{
    register_kind kind = a->code->registers.at[of].kind;
    if (!a->assigned[of] && a->free[kind].count)
        a->assigned[of] = 1 + a->free[kind].at[--a->free[kind].count];
    else if (!a->assigned[of])
        a->assigned[of] = 1 + a->function->register_counts[kind]++;
    return a->assigned[of] - 1;
}

static void allocate(allocator *a)
{
    /* Chains the registers that end at each position. */
    reg *ending = ARENA_NEW(a->code->memory, reg, a->order.count + 1);
    reg *also = ARENA_NEW(a->code->memory, reg, a->code->registers.count);
    for (reg r = 1; r < a->code->registers.count; r++) {
        also[r] = ending[a->ends[r]];
        ending[a->ends[r]] = r;
        if (r <= a->code->input_count)
            real_register(a, r);
    }
    for (size_t i = 0; i < a->order.count; i++) {
        for (register_cursor cursor = registers_of(a->order.at[i]); register_next(&cursor);)
            *cursor.word = real_register(a, *cursor.word);
        for (reg r = ending[i]; r; r = also[r]) {
            if (a->assigned[r])
                ARRAY_PUSH(a->code->memory, a->free[a->code->registers.at[r].kind],
                           a->assigned[r] - 1);
        }
    }
}

/* ---- The final words ---- */

static void write_code(const allocator *a)
{
    uint32_t *labels = ARENA_NEW(a->code->memory, uint32_t, a->code->label_count + 1);
    size_t size = 0;
    for (size_t i = 0; i < a->order.count; i++) {
        labels[a->order.at[i]->label] = (uint32_t)size;
        size += a->order.at[i]->size;
    }
    if (size > INT32_MAX)
        arena_throw(a->code->memory,
                    status_error(TVMB_UNSUPPORTED, "a function's code is too long"));

    uint32_t *words = ARENA_NEW(a->code->memory, uint32_t, size);
    a->function->code = words;
    a->function->code_size = (uint32_t)size;
    for (size_t i = 0; i < a->order.count; words += a->order.at[i++]->size) {
        const instruction *at = a->order.at[i];
        memcpy(words, at->words, at->size * sizeof *words);
        for (operand_cursor cursor = operands_of(at->words, at->size);
             at->size && operand_next(&cursor);) {
            if (cursor.letter == 'j')
                words[cursor.at] = labels[words[cursor.at]] - (uint32_t)(words - a->function->code);
            else if (operand_role_of(cursor.letter).kind != REGISTER_KINDS)
                words[cursor.at] &= ~REG_CONSTANT;
        }
    }
}

void assembly_finish(assembly *code, image_function *function)
{
    function->integers = code->integers.at;
    function->floats = code->floats.at;
    function->tensors = code->tensors.at;
    function->constant_counts[REGISTER_INTEGER] = (uint32_t)code->integers.count;
    function->constant_counts[REGISTER_FLOAT] = (uint32_t)code->floats.count;
    function->constant_counts[REGISTER_TENSOR] = (uint32_t)code->tensors.count;
    memcpy(function->register_counts, function->constant_counts, sizeof function->register_counts);

    basic_blocks blocks = find_liveness(code);
    shorten_block_ends(code, blocks);
    add_releases(code, blocks);
    allocator a = {
        .code = code,
        .function = function,
        .ends = ARENA_NEW(code->memory, size_t, code->registers.count),
        .assigned = ARENA_NEW(code->memory, uint32_t, code->registers.count),
    };
    find_ends(&a, blocks);
    allocate(&a);
    write_code(&a);
}
