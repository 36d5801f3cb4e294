/* If, Loop and Scan. */
#include "compiler/frontends/onnx/branch.h"
#include "compiler/ir/counted_loop.h"

static ir_values part_of(ir_builder *b, ir_values all, size_t first, size_t end)
{
    ir_values part = {ARENA_NEW(b->memory, ir_value *, end - first), 0, end - first};
    for (size_t i = first; i < end && i < all.count; i++)
        part.at[part.count++] = all.at[i];
    return part;
}

static void append_all(ir_builder *b, ir_values *list, ir_values more)
{
    for (size_t i = 0; i < more.count; i++)
        ARRAY_PUSH(b->memory, *list, more.at[i]);
}

/* The body, which must take `inputs` and give at least `outputs`. */
static onnx_subgraph body_of(ir_builder *b, const onnx_call *call, size_t inputs, size_t outputs)
{
    onnx_subgraph body = onnx_graph_attribute(call, "body");
    if (body.graph->inputs.count < inputs || body.graph->outputs.count < outputs)
        ir_fail(b, TVMB_INVALID_MODEL, "its body must have %zu inputs and at least %zu outputs",
                inputs, outputs);
    return body;
}

/* ---- If ---- */

static void lower_branch(ir_builder *b, onnx_call *call, bool condition, void *state)
{
    const onnx_subgraph *branches = state;
    onnx_lower_branch(b, call, branches[condition]);
}

static void lower_if(ir_builder *b, onnx_call *call)
{
    onnx_subgraph branches[] = {onnx_graph_attribute(call, "else_branch"),
                                onnx_graph_attribute(call, "then_branch")};
    ir_value *condition = onnx_as_scalar(b, onnx_input(call, 0));
    onnx_branch(b, call, &(onnx_ways){condition, true, lower_branch, branches});
}

/* ---- Loop: the first carried value is the trip's number ---- */

typedef struct loop {
    ir_builder *b;
    onnx_call *call;
    onnx_subgraph body;
    ir_value *limit;     /* may be NULL */
    ir_value *condition; /* whether there is a first trip */
    ir_values initial;
    bool is_counted;   /* only the limit ends it */
    bool changes_rank; /* of a carried tensor */
} loop;

static ir_value *goes_on(ir_builder *b, const loop *l, ir_value *condition, ir_value *number)
{
    if (!l->limit)
        return condition;
    return ir_binary(b, FN_AND, condition, ir_binary(b, FN_LESS, number, l->limit));
}

/* A body may declare the trip's number and the condition as vectors of one element. */
static ir_value *as_declared(ir_builder *b, ir_value *x, const onnx_port *input)
{
    return input->type.shape.count == 1 ? ir_reshape(b, x, LIST(1)) : x;
}

static void lower_trip(ir_builder *b, ir_trip *trip, void *state)
{
    loop *l = state;
    const onnx_port *declared = l->body.graph->inputs.at;
    size_t count = trip->carried.count;
    onnx_copy_marks(b, l->call->scope->importer, trip->carried, l->initial);

    ir_values inputs = {0};
    ARRAY_PUSH(b->memory, inputs, as_declared(b, trip->carried.at[0], &declared[0]));
    ARRAY_PUSH(b->memory, inputs, as_declared(b, ir_integer(b, TVMB_BOOL, 1), &declared[1]));
    append_all(b, &inputs, part_of(b, trip->carried, 1, count));
    ir_values results = onnx_lower_body(b, l->call, l->body, inputs, trip->carried);

    ir_value *number = ir_binary_number(b, FN_ADD, trip->carried.at[0], 1);
    trip->condition = goes_on(b, l, onnx_as_scalar(b, results.at[0]), number);
    ARRAY_PUSH(b->memory, trip->next, number);
    append_all(b, &trip->next, part_of(b, results, 1, count));
    trip->scanned = part_of(b, results, count, results.count);

    l->is_counted &= onnx_is_known(b, results.at[0], true);
    for (size_t i = 0; i < count; i++)
        l->changes_rank |=
            !trip->next.at[i]->is_list && trip->next.at[i]->rank != trip->carried.at[i]->rank;
}

static void set_loop_outputs(ir_builder *b, const loop *l, ir_values results)
{
    onnx_copy_marks(b, l->call->scope->importer, results, l->initial);
    onnx_set_outputs(b, l->call, part_of(b, results, 1, results.count));
}

static void build_loop(void *state)
{
    loop *l = state;
    ir_builder *b = l->b;
    ir_values results = ir_while(b, l->condition, l->initial, lower_trip, l);
    /* The limit is the length of a counted loop's stacks, which may be what fixes a later rank. */
    for (size_t i = l->initial.count; l->is_counted && i < results.count; i++) {
        dim_list shape = ir_shape_of(results.at[i]);
        shape.at[0] = dim_max(b->dims, onnx_dim(b, l->limit, DIM_ANY_INTEGER), 0);
        results.at[i] = ir_reshape(b, results.at[i], shape);
    }
    set_loop_outputs(b, l, results);
}

/* Scripts start a sum from a bare 0, or a result from a placeholder, and the first trip gives it
 * its lasting rank. So that trip is built apart from the loop. */
static void peel_first_trip(ir_builder *b, onnx_call *call, bool runs, void *state)
{
    loop rest = *(const loop *)state;
    if (!runs) {
        onnx_set_outputs(b, call, part_of(b, rest.initial, 1, rest.initial.count));
        return;
    }
    ir_trip first = {.carried = rest.initial};
    lower_trip(b, &first, &rest);
    rest.b = b;
    rest.condition = first.condition;
    rest.initial = first.next;
    build_loop(&rest);
}

static void lower_loop(ir_builder *b, onnx_call *call)
{
    loop l = {.b = b, .call = call, .limit = onnx_optional_scalar(call, 0)};
    ARRAY_PUSH(b->memory, l.initial, ir_integer(b, TVMB_I64, 0));
    for (int i = 2; i < call->input_count; i++)
        ARRAY_PUSH(b->memory, l.initial, onnx_any_input(call, i));
    l.body = body_of(b, call, l.initial.count + 1, l.initial.count);

    ir_value *condition = onnx_optional_scalar(call, 1);
    if (!condition)
        condition = ir_integer(b, TVMB_BOOL, 1);
    l.is_counted = l.limit && onnx_is_known(b, condition, true);
    l.condition = goes_on(b, &l, condition, l.initial.at[0]);

    tvmb_status status = ir_try(b, build_loop, &l);
    if (!status)
        return;
    /* A body that never runs need not be typed, unless it is to tell the types of stacks. */
    bool has_stacks = l.body.graph->outputs.count > l.initial.count;
    if (has_stacks || !(l.changes_rank || onnx_is_known(b, l.condition, false)))
        arena_throw(b->memory, status);
    tvmb_status_free(status);
    onnx_branch(b, call,
                &(onnx_ways){l.condition, true, peel_first_trip, &l, .needs_likely = true});
}

/* ---- Scan ---- */

typedef struct scan {
    const onnx_call *call;
    onnx_subgraph body;
    ir_values states;
    ir_values sequences;
    ir_value *lengths; /* of each member of the batch, in opset 8; may be NULL */
} scan;

static scan read_scan(ir_builder *b, const onnx_call *call, int first_input)
{
    ir_values inputs = {0};
    for (int i = first_input; i < call->input_count; i++)
        ARRAY_PUSH(b->memory, inputs, onnx_input(call, i));
    int64_t scanned = onnx_required_int(call, "num_scan_inputs");
    if (scanned < 1 || (uint64_t)scanned > inputs.count)
        ir_fail(b, TVMB_INVALID_MODEL, "num_scan_inputs must be from 1 to %zu", inputs.count);
    size_t state_count = inputs.count - (size_t)scanned;
    return (scan){call, body_of(b, call, inputs.count, state_count),
                  part_of(b, inputs, 0, state_count),
                  part_of(b, inputs, state_count, inputs.count)};
}

/* An entry of a list that has one for each sequence, or is absent and means zeros. */
static int64_t setting_for(const onnx_call *call, const char *name, size_t sequence)
{
    int count = 0;
    const int64_t *settings = onnx_ints(call, name, &count);
    if (count > 0 && sequence >= (size_t)count)
        ir_fail(call->b, TVMB_INVALID_MODEL, "attribute \"%s\" is too short", name);
    return count > 0 ? settings[sequence] : 0;
}

static void scan_step(ir_builder *b, dim index, ir_trip *trip, void *state)
{
    const scan *s = state;
    ir_values inputs = {0};
    append_all(b, &inputs, trip->carried);
    for (size_t i = 0; i < s->sequences.count; i++)
        ARRAY_PUSH(b->memory, inputs, ir_index(b, s->sequences.at[i], 0, index));
    ir_values results = onnx_lower_body(b, s->call, s->body, inputs, trip->carried);
    trip->next = part_of(b, results, 0, s->states.count);
    trip->scanned = part_of(b, results, s->states.count, results.count);
}

static dim common_length(ir_builder *b, ir_values sequences)
{
    for (size_t i = 0; i < sequences.count; i++) {
        if (sequences.at[i]->rank == 0)
            ir_fail(b, TVMB_INVALID_MODEL, "a scanned input has too few axes");
        ir_require(b, RELATION_EQUAL, sequences.at[i]->shape[0], sequences.at[0]->shape[0],
                   "the scanned inputs differ in length");
    }
    return sequences.at[0]->shape[0];
}

/* Scans along the first axis of each sequence. */
static ir_values run_scan(ir_builder *b, scan *s, const char *directions)
{
    dim length = common_length(b, s->sequences);
    for (size_t i = 0; i < s->sequences.count; i++) {
        if (setting_for(s->call, directions, i))
            s->sequences.at[i] = ir_reverse(b, s->sequences.at[i], 0);
    }
    return ir_for(b, length, s->states, scan_step, s);
}

static ir_values members(ir_builder *b, ir_values batches, dim index)
{
    ir_values values = {0};
    for (size_t i = 0; i < batches.count; i++)
        ARRAY_PUSH(b->memory, values, ir_index(b, batches.at[i], 0, index));
    return values;
}

/* Opset 8 has a batch axis first, and scans each member for its own length. */
static void scan_member(ir_builder *b, dim index, ir_trip *trip, void *state)
{
    scan member = *(const scan *)state;
    member.states = members(b, member.states, index);
    member.sequences = members(b, member.sequences, index);
    dim longest = common_length(b, member.sequences);
    dim length = longest;
    if (member.lengths) {
        length = onnx_dim(b, ir_index(b, member.lengths, 0, index), DIM_ANY_SIZE);
        ir_require(b, RELATION_AT_MOST, length, longest, "a length exceeds the sequence");
    }
    for (size_t i = 0; i < member.sequences.count; i++)
        member.sequences.at[i] = ir_slice(b, member.sequences.at[i], 0, 0, length, 1);

    trip->scanned = run_scan(b, &member, "directions");
    for (size_t i = member.states.count; i < trip->scanned.count; i++) {
        ir_value *stack = trip->scanned.at[i];
        dim missing = dim_subtract(b->dims, longest, stack->shape[0]);
        trip->scanned.at[i] = ir_pad_axis(b, stack, 0, 0, missing, 0);
    }
}

static void lower_batched_scan(ir_builder *b, onnx_call *call)
{
    scan s = read_scan(b, call, 1);
    s.lengths = onnx_optional_input(call, 0);
    onnx_set_outputs(b, call,
                     ir_for(b, common_length(b, s.sequences), (ir_values){0}, scan_member, &s));
}

static void lower_scan(ir_builder *b, onnx_call *call)
{
    if (call->opset < 9) {
        lower_batched_scan(b, call);
        return;
    }
    scan s = read_scan(b, call, 0);
    for (size_t i = 0; i < s.sequences.count; i++) {
        ir_value *sequence = s.sequences.at[i];
        int axis = onnx_axis(b, setting_for(call, "scan_input_axes", i), sequence->rank);
        s.sequences.at[i] = ir_move_axis(b, sequence, axis, 0);
    }
    ir_values results = run_scan(b, &s, "scan_input_directions");
    for (size_t i = 0; s.states.count + i < results.count; i++) {
        ir_value **stack = &results.at[s.states.count + i];
        if (setting_for(call, "scan_output_directions", i))
            *stack = ir_reverse(b, *stack, 0);
        int axis = onnx_axis(b, setting_for(call, "scan_output_axes", i), (*stack)->rank);
        *stack = ir_move_axis(b, *stack, 0, axis);
    }
    onnx_set_outputs(b, call, results);
}

const onnx_operator onnx_control_operators[] = {
    {"If", 1, lower_if},
    {"Loop", 1, lower_loop,
     .limits = "carried values that change rank after the first trip, or beside scan outputs"},
    {"Scan", 8, lower_scan},
    {0},
};
