/* Finds the branches and loops among a function's jumps, and joins the values that leave them.
 * Jumps that code generation would not have made are shown as they stand, and not followed. */
#include "tools/cli/flow_walker.h"

enum {
    MAX_DEPTH = 256 /* of regions; a branch takes two levels, and the compiler nests 64 */
};

typedef struct structure {
    flow_walker w;
    uint32_t *next;      /* by offset: the instruction after */
    uint32_t *previous;  /* and before */
    uint32_t *back_jump; /* 1 + the offset of the last jump back to here, or 0 */
    int depth;
} structure;

static void walk(structure *s, size_t begin, size_t end);

static const uint32_t *words_at(const structure *s, size_t offset)
{
    return s->w.function->code + offset;
}

/* Of an instruction that jumps. */
static size_t target_of(const structure *s, size_t offset)
{
    return jump_target(offset, *words_at(s, s->next[offset] - 1));
}

static void index_code(structure *s)
{
    uint32_t size = s->w.function->code_size;
    s->next = ARENA_NEW(s->w.memory, uint32_t, size + 1);
    s->previous = ARENA_NEW(s->w.memory, uint32_t, size + 1);
    s->back_jump = ARENA_NEW(s->w.memory, uint32_t, size + 1);
    for (uint32_t offset = 0; offset < size; offset = s->next[offset]) {
        bool jumps = false;
        operand_cursor cursor = operands_of(words_at(s, offset), size - offset);
        while (operand_next(&cursor))
            jumps = cursor.letter == 'j';
        s->next[offset] = offset + (uint32_t)cursor.at;
        s->previous[s->next[offset]] = offset;
        if (jumps && target_of(s, offset) <= offset)
            s->back_jump[target_of(s, offset)] = offset + 1;
    }
}

/* ---- Regions ---- */

/* A register that a region writes, and another value of it. */
typedef struct changed {
    flow_value *place;
    flow_value kept;
} changed;

typedef ARRAY(changed) changes;

static changes find_changes(structure *s, size_t begin, size_t end)
{
    changes found = {0};
    table seen = {0};
    for (size_t offset = begin; offset < end; offset = s->next[offset]) {
        operand_cursor cursor = operands_of(words_at(s, offset), end - offset);
        while (operand_next(&cursor)) {
            operand_role role = operand_role_of(cursor.letter);
            uint32_t key[] = {role.kind, cursor.code[cursor.at]};
            if (!role.writes || table_put(s->w.memory, &seen, key, sizeof key)->number++)
                continue;
            flow_value *place = &s->w.registers[role.kind][key[1]];
            ARRAY_PUSH(s->w.memory, found, (changed){place, *place});
        }
    }
    return found;
}

/* Returns the region to go back to. */
static flow_region *enter(structure *s, const char *title, const flow_node *guard)
{
    flow_region *outer = s->w.region;
    s->w.region = ARENA_NEW(s->w.memory, flow_region, 1);
    *s->w.region = (flow_region){title, guard};
    ARRAY_PUSH(s->w.memory, outer->regions, s->w.region);
    s->depth++;
    return outer;
}

static void leave(structure *s, flow_region *outer)
{
    s->w.region = outer;
    s->depth--;
}

static flow_node *add_condition(structure *s, size_t jump, const char *title)
{
    flow_node *node = flow_step(&s->w, jump);
    node->kind = FLOW_CONDITION;
    node->title = title;
    return node;
}

/* Its last instruction jumps back to `top`. Returns the condition. */
static flow_node *walk_loop(structure *s, size_t top)
{
    size_t last = s->back_jump[top] - 1;
    flow_region *outer = enter(s, "loop", NULL);
    changes carried = find_changes(s, top, s->next[last]);
    for (changed *each = carried.at; each < carried.at + carried.count; each++) {
        flow_node *node = flow_add_node(&s->w, FLOW_CARRIED, "carried");
        ARRAY_PUSH(s->w.memory, node->operands, each->kept);
        each->kept.source = each->place->source = node;
        flow_forget(&s->w, each->place, top);
    }
    walk(s, top, last);
    bool counts = *words_at(s, last) == OPCODE_COUNT_UP;
    flow_node *condition = add_condition(s, last, counts ? "count up to" : "repeat if");
    for (changed *each = carried.at; each < carried.at + carried.count; each++) {
        ARRAY_PUSH(s->w.memory, each->kept.source->operands, *each->place);
        flow_forget(&s->w, each->place, s->next[last]);
    }
    leave(s, outer);
    return condition;
}

static void walk_side(structure *s, const char *title, const flow_node *guard, size_t begin,
                      size_t end)
{
    flow_region *outer = enter(s, title, guard);
    walk(s, begin, end);
    leave(s, outer);
}

/* The register holds what the second side left, and `kept` what the first did. */
static void join(structure *s, const changed *sides, size_t offset)
{
    flow_value *place = sides->place;
    if (place->source == sides->kept.source && place->size == sides->kept.size &&
        place->shape == sides->kept.shape)
        return;
    flow_node *node = flow_add_node(&s->w, FLOW_JOIN, "either");
    ARRAY_PUSH(s->w.memory, node->operands, sides->kept);
    ARRAY_PUSH(s->w.memory, node->operands, *place);
    place->source = node;
    flow_forget(&s->w, place, offset);
}

/* `test` jumps forward over the first side, which may end by jumping over a second. Returns where
 * they meet. */
static size_t walk_branch(structure *s, size_t test, size_t limit)
{
    size_t otherwise = target_of(s, test);
    size_t last = s->previous[otherwise];
    size_t skip = *words_at(s, last) == OPCODE_JUMP ? target_of(s, last) : 0;
    bool has_else = skip >= otherwise && skip <= limit;
    size_t end = has_else ? skip : otherwise;

    flow_region *outer = enter(s, "branch", NULL);
    const flow_node *condition = add_condition(s, test, "if");
    changes results = find_changes(s, s->next[test], end);
    walk_side(s, "then", condition, s->next[test], has_else ? last : end);
    for (changed *each = results.at; each < results.at + results.count; each++) {
        flow_value before = each->kept;
        each->kept = *each->place;
        *each->place = before;
    }
    walk_side(s, "else", condition, otherwise, end);
    for (size_t i = 0; i < results.count; i++)
        join(s, &results.at[i], end);
    leave(s, outer);
    return end;
}

/* The offset just past the loop that starts at `top`, or 0 if there is none before `limit`. */
static size_t loop_end(const structure *s, size_t top, size_t limit)
{
    return s->back_jump[top] && s->back_jump[top] <= limit ? s->next[s->back_jump[top] - 1] : 0;
}

/* A jump over just a loop is that loop's first test. */
static size_t walk_guarded_loop(structure *s, size_t test)
{
    flow_value first = s->w.registers[REGISTER_INTEGER][words_at(s, test)[1]];
    flow_node *condition = walk_loop(s, s->next[test]);
    if (first.source)
        ARRAY_PUSH(s->w.memory, condition->operands, first);
    return target_of(s, test);
}

/* Walks the instruction or region at `offset`, and returns what follows it. */
static size_t walk_one(structure *s, size_t offset, size_t limit)
{
    bool may_nest = s->depth < MAX_DEPTH;
    if (may_nest && loop_end(s, offset, limit)) {
        walk_loop(s, offset);
        return loop_end(s, offset, limit);
    }
    size_t skip = *words_at(s, offset) == OPCODE_JUMP_UNLESS ? target_of(s, offset) : 0;
    if (!may_nest || skip <= offset || skip > limit) {
        flow_step(&s->w, offset);
        return s->next[offset];
    }
    bool guards_loop = loop_end(s, s->next[offset], limit) == skip;
    return guards_loop ? walk_guarded_loop(s, offset) : walk_branch(s, offset, limit);
}

static void walk(structure *s, size_t begin, size_t end)
{
    while (begin < end)
        begin = walk_one(s, begin, end);
}

/* ---- The whole ---- */

static void mark_needed(flow_walker *w)
{
    ARRAY(flow_node *) reached = {0};
    for (size_t i = 0; i < w->nodes.count; i++) {
        flow_kind kind = w->nodes.at[i]->kind;
        if (kind == FLOW_PARAMETER || kind == FLOW_KERNEL || kind == FLOW_CONDITION)
            ARRAY_PUSH(w->memory, reached, w->nodes.at[i]);
    }
    while (reached.count) {
        flow_node *node = reached.at[--reached.count];
        if (!node || node->is_needed || node->kind == FLOW_CONSTANT)
            continue;
        node->is_needed = true;
        for (size_t i = 0; i < node->operands.count; i++)
            ARRAY_PUSH(w->memory, reached, node->operands.at[i].source);
    }
}

flow *recover_flow(arena *memory, const image *content, const image_function *function,
                   symbols known)
{
    flow *whole = ARENA_NEW(memory, flow, 1);
    *whole = (flow){{memory}, {function->name}};
    structure s = {{memory, content, function, &whole->dims, .region = &whole->body}};
    s.w.discarded.kind = REGISTER_KINDS;
    s.w.segments = ARENA_NEW(memory, dim, function->segment_count);
    flow_start(&s.w, known);
    index_code(&s);
    walk(&s, 0, function->code_size);
    mark_needed(&s.w);
    for (uint32_t i = 0; i < function->segment_count; i++)
        whole->arena_size = dim_add(&whole->dims, whole->arena_size, s.w.segments[i]);
    return whole;
}
