/* Definite assignment: no path may read a register before writing it, or after giving it up.
 *
 * One pass settles every read that follows a write in its own block. The registers with other reads
 * are then followed through the control flow, a batch at a time with a bit each, so memory is
 * linear in the code however many blocks and registers there are. */
#include "loader/verifier.h"

#include <stdlib.h>

enum {
    BATCH = 63,  /* registers followed at once, in bits 1 to 63 */
    REACHED = 1, /* bit 0 spreads everywhere, so that each reachable block is visited */
    NONE = 0,    /* block 0 comes before the code and assigns the inputs, so nothing leads to it */
    /* Time is batches times blocks, or more with backward jumps, so the visits to blocks are
     * bounded. This allows 10,000 values to live across as many branches. */
    VISITS_FOR_ANY_CODE = 1 << 24,
    VISITS_PER_WORD = 64,
};

typedef enum action {
    READ,
    CLEAR,
    WRITE
} action;

typedef struct register_state {
    uint32_t last_block; /* one more than the block that last changed it */
    uint32_t tracked;    /* from 1, once some block reads it before changing it */
    bool assigned;       /* by that last change */
} register_state;

/* What an instruction does to a register. */
typedef struct event {
    struct event *next; /* in its batch */
    uint32_t offset;
    uint32_t block;
    uint32_t index;
    uint8_t kind;
    uint8_t what;
} event;

typedef struct basic_block {
    uint32_t successors[2];
    bool queued;
    /* A bit for each register of the batch. */
    uint64_t unassigned; /* on entry, along some path */
    uint64_t writes;
    uint64_t clears; /* and does not write again */
} basic_block;

typedef struct analysis {
    const image_function *function;
    register_state *registers[REGISTER_KINDS];
    uint32_t *block_at; /* for each word that starts a block */
    basic_block *blocks;
    event *events;
    event **batches;
    uint32_t *queue; /* a binary heap of blocks: taking the earliest first needs few revisits */
    size_t block_count;
    size_t event_count;
    size_t tracked_count;
    size_t queue_size;
    uint64_t visits;
} analysis;

static tvmb_status unassigned_read(const analysis *state, const event *read)
{
    tvmb_status status = status_error(TVMB_INVALID_MODEL, "register %c%u may be unassigned",
                                      register_prefix(read->kind), read->index);
    return status_at_instruction(status, state->function, read->offset);
}

/* ---- Within blocks ---- */

static tvmb_status record(analysis *state, event happened)
{
    if (happened.index < state->function->constant_counts[happened.kind])
        return NULL;

    register_state *known = &state->registers[happened.kind][happened.index];
    if (happened.what != READ) {
        known->last_block = happened.block + 1;
        known->assigned = happened.what == WRITE;
    } else if (known->last_block == happened.block + 1) {
        return known->assigned ? NULL : unassigned_read(state, &happened);
    } else if (!known->tracked) {
        known->tracked = (uint32_t)++state->tracked_count;
    }
    state->events[state->event_count++] = happened;
    return NULL;
}

/* An instruction does all its reads, then its clears, then its writes. */
static tvmb_status record_instruction(analysis *state, uint32_t block, uint32_t offset)
{
    const uint32_t *words = state->function->code + offset;
    for (int what = READ; what <= WRITE; what++) {
        operand_cursor cursor = operands_of(words, state->function->code_size - offset);
        while (operand_next(&cursor)) {
            operand_role role = operand_role_of(cursor.letter);
            const bool does[] = {[READ] = role.reads, [CLEAR] = role.clears, [WRITE] = role.writes};
            uint32_t word = words[cursor.at];
            if (does[what])
                TRY(record(state, (event){NULL, offset, block, word, role.kind, what}));
            else if (cursor.letter == 'j')
                state->blocks[block].successors[1] = state->block_at[jump_target(offset, word)];
        }
    }
    state->blocks[block].successors[0] = opcode_falls_through(words[0]) ? block + 1 : NONE;
    return NULL;
}

static tvmb_status record_function(analysis *state, const uint8_t *marks)
{
    const image_function *function = state->function;
    state->blocks[0].successors[0] = 1;
    for (uint32_t i = 0; i < function->input_count; i++) {
        uint32_t index = function->constant_counts[REGISTER_TENSOR] + i;
        TRY(record(state, (event){.index = index, .kind = REGISTER_TENSOR, .what = WRITE}));
    }

    uint32_t block = 0;
    for (uint32_t offset = 0; offset < function->code_size; offset++) {
        if (marks[offset] & WORD_STARTS_BLOCK)
            block++;
        if (marks[offset] & WORD_STARTS_INSTRUCTION)
            TRY(record_instruction(state, block, offset));
    }
    return NULL;
}

/* ---- Across blocks ---- */

static void enqueue(analysis *state, uint32_t block)
{
    size_t at = state->queue_size++;
    for (; at > 0 && state->queue[(at - 1) / 2] > block; at = (at - 1) / 2)
        state->queue[at] = state->queue[(at - 1) / 2];
    state->queue[at] = block;
    state->blocks[block].queued = true;
}

static basic_block *dequeue(analysis *state)
{
    uint32_t *queue = state->queue;
    basic_block *earliest = &state->blocks[queue[0]];
    uint32_t moved = queue[--state->queue_size];
    size_t at = 0;
    for (size_t child = 1; child < state->queue_size; child = 2 * at + 1) {
        child += child + 1 < state->queue_size && queue[child + 1] < queue[child];
        if (queue[child] >= moved)
            break;
        queue[at] = queue[child];
        at = child;
    }
    queue[at] = moved;
    earliest->queued = false;
    return earliest;
}

/* Spreads `unassigned` from the entry. Unreachable blocks keep zero, so their reads pass. */
static void propagate(analysis *state)
{
    state->blocks[0].unassigned = UINT64_MAX;
    enqueue(state, 0);
    while (state->queue_size) {
        const basic_block *from = dequeue(state);
        state->visits++;
        uint64_t leaving = (from->unassigned & ~from->writes) | from->clears | REACHED;
        for (size_t i = 0; i < COUNT_OF(from->successors); i++) {
            basic_block *to = &state->blocks[from->successors[i]];
            if (from->successors[i] == NONE || !(leaving & ~to->unassigned))
                continue;
            to->unassigned |= leaving;
            if (!to->queued)
                enqueue(state, from->successors[i]);
        }
    }
}

static uint32_t tracked_number(const analysis *state, const event *happened)
{
    return state->registers[happened->kind][happened->index].tracked;
}

static uint64_t bit_of(const analysis *state, const event *happened)
{
    return (uint64_t)2 << tracked_number(state, happened) % BATCH;
}

static tvmb_status check_batch(analysis *state, const event *first)
{
    for (size_t i = 0; i < state->block_count; i++) {
        basic_block *block = &state->blocks[i];
        block->unassigned = block->writes = block->clears = 0;
    }
    for (const event *happened = first; happened; happened = happened->next) {
        basic_block *block = &state->blocks[happened->block];
        if (happened->what == CLEAR) {
            block->clears |= bit_of(state, happened);
        } else if (happened->what == WRITE) {
            block->writes |= bit_of(state, happened);
            block->clears &= ~bit_of(state, happened);
        }
    }

    propagate(state);
    for (const event *happened = first; happened; happened = happened->next) {
        uint64_t unassigned = state->blocks[happened->block].unassigned;
        if (happened->what == READ && (unassigned & bit_of(state, happened)))
            return unassigned_read(state, happened);
    }
    return NULL;
}

static tvmb_status check_batches(analysis *state)
{
    for (size_t i = state->event_count; i-- > 0;) {
        event *happened = &state->events[i];
        uint32_t number = tracked_number(state, happened);
        if (number) {
            happened->next = state->batches[number / BATCH];
            state->batches[number / BATCH] = happened;
        }
    }
    uint64_t allowed = VISITS_FOR_ANY_CODE + (uint64_t)VISITS_PER_WORD * state->function->code_size;
    for (size_t i = 0; i <= state->tracked_count / BATCH; i++) {
        if (state->visits + i * state->block_count > allowed)
            return status_error(TVMB_UNSUPPORTED,
                                "function \"%s\": too many registers live across too many jumps",
                                state->function->name);
        TRY(check_batch(state, state->batches[i]));
    }
    return NULL;
}

/* Numbers the blocks, and makes room for the rest. */
static bool prepare(analysis *state, const uint8_t *marks)
{
    const image_function *function = state->function;
    size_t words = function->code_size;
    state->block_at = calloc(words, sizeof *state->block_at);
    if (!state->block_at)
        return false;
    state->block_count = 1;
    for (size_t offset = 0; offset < words; offset++) {
        if (marks[offset] & WORD_STARTS_BLOCK)
            state->block_at[offset] = (uint32_t)state->block_count++;
    }

    for (int kind = 0; kind < REGISTER_KINDS; kind++) {
        size_t count = function->register_counts[kind];
        state->registers[kind] = calloc(count + 1, sizeof(register_state));
        if (!state->registers[kind])
            return false;
    }
    /* An instruction has at most one operand that is both read and changed, so it has no more
     * events than words. */
    state->events = calloc(words + function->input_count, sizeof *state->events);
    state->batches = calloc(words / BATCH + 1, sizeof *state->batches);
    state->blocks = calloc(state->block_count, sizeof *state->blocks);
    state->queue = calloc(state->block_count, sizeof *state->queue);
    return state->events && state->batches && state->blocks && state->queue;
}

static tvmb_status analyse(analysis *state, const uint8_t *marks)
{
    if (!prepare(state, marks))
        return status_out_of_memory();
    TRY(record_function(state, marks));
    return check_batches(state);
}

tvmb_status verify_assignment(const image_function *function, const uint8_t *marks)
{
    analysis state = {function};
    tvmb_status status = analyse(&state, marks);
    for (int kind = 0; kind < REGISTER_KINDS; kind++)
        free(state.registers[kind]);
    free(state.block_at);
    free(state.blocks);
    free(state.events);
    free(state.batches);
    free(state.queue);
    return status;
}
