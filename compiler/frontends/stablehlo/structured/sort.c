/* sort and the forms of top_k. A comparator that orders by keys, each computed from one side alone,
 * goes to the top_k kernel. Any other drives a sorting network. */
#include "compiler/frontends/stablehlo/structured/lambda.h"

#include <string.h>

enum {
    MAX_KEYS = 16
};

/* The comparator takes a left and then a right element of each input in turn. */
typedef struct sorting {
    hlo_lambda comparator;
    ir_values inputs;
    int axis;
} sorting;

/* ---- Keys ---- */

typedef struct sort_key {
    program code; /* of one element of each input */
    bool descends;
} sort_key;

static bool same_program(program left, program right)
{
    return left.count > 0 && left.count == right.count &&
           !memcmp(left.steps, right.steps, (size_t)left.count * sizeof(program_step));
}

static program program_of_side(ir_builder *b, const sorting *s, const ir_value *value, int side)
{
    ir_values elements = {0};
    for (size_t i = 0; i < s->inputs.count; i++)
        ARRAY_PUSH(b->memory, elements, s->comparator.arguments.at[2 * i + (size_t)side]);
    return hlo_program_of(b, value, elements.at, (int)elements.count);
}

/* Whether the value is this comparison of one key, as computed from each side. */
static bool compares_key(ir_builder *b, const sorting *s, const ir_value *value,
                         function_id comparison, sort_key *key)
{
    for (int side = 0; side < 2 && ir_function_of(value->node) == comparison; side++) {
        *key = (sort_key){program_of_side(b, s, value->node->inputs[side], 0), side == 1};
        if (same_program(key->code, program_of_side(b, s, value->node->inputs[1 - side], 1)))
            return true;
    }
    return false;
}

/* `rest`, if the value is `key is less or (key is equal and rest)`; else NULL. */
static const ir_value *tie_breaker(ir_builder *b, const sorting *s, const ir_value *value,
                                   sort_key *key)
{
    for (int side = 0; side < 2 && ir_function_of(value->node) == FN_OR; side++) {
        const ir_node *tie = value->node->inputs[1 - side]->node;
        if (ir_function_of(tie) != FN_AND ||
            !compares_key(b, s, value->node->inputs[side], FN_LESS, key))
            continue;
        for (int i = 0; i < 2; i++) {
            sort_key tied;
            if (compares_key(b, s, tie->inputs[i], FN_EQUAL, &tied) &&
                same_program(tied.code, key->code))
                return tie->inputs[1 - i];
        }
    }
    return NULL;
}

/* Finds the keys, most significant first, and counts them. 0 if the comparator is no such order. */
static int find_keys(ir_builder *b, const sorting *s, sort_key keys[MAX_KEYS])
{
    const ir_value *rest = s->comparator.results.at[0];
    for (int count = 0; rest && count < MAX_KEYS; count++) {
        if (compares_key(b, s, rest, FN_LESS, &keys[count]))
            return count + 1;
        rest = tie_breaker(b, s, rest, &keys[count]);
    }
    return 0;
}

/* The kernel is stable, so sorting by each key from the least significant sorts by them all. */
static ir_value *order_by_keys(ir_builder *b, const sorting *s, const sort_key *keys, int count,
                               dim wanted)
{
    ir_value *order = NULL;
    for (int i = count - 1; i >= 0; i--) {
        ir_value *key =
            ir_emit(b, OP_MAP, &(map_attributes){keys[i].code}, s->inputs.at, (int)s->inputs.count);
        if (order)
            key = ir_take_along(b, key, order, s->axis, BOUNDS_FAIL);
        top_k_attributes top_k = {s->axis, i == 0 ? wanted : key->shape[s->axis],
                                  !keys[i].descends};
        ir_value *moves = ir_top_positions(b, key, &top_k);
        order = order ? ir_take_along(b, order, moves, s->axis, BOUNDS_FAIL) : moves;
    }
    return order;
}

/* ---- The network ---- */

/* Whether the elements at positions `left` come before those at `right`. */
static ir_value *precedes(ir_builder *b, const sorting *s, ir_value *left, ir_value *right)
{
    ir_values elements = {0};
    for (size_t i = 0; i < 2 * s->inputs.count; i++) {
        ir_value *taken =
            ir_take_along(b, s->inputs.at[i / 2], i % 2 ? right : left, s->axis, BOUNDS_FAIL);
        ARRAY_PUSH(b->memory, elements, taken);
    }
    return hlo_apply(b, &s->comparator, elements).at[0];
}

/* Pairs each place with the one that differs from it by the mask's bits, if that exists, and puts
 * each pair in order. Ties go by original position, which makes the sort stable. */
static ir_value *exchange(ir_builder *b, const sorting *s, ir_value *order, dim mask)
{
    dim length = order->shape[s->axis];
    ir_value *places = ir_iota(b, TVMB_I64, length);
    ir_value *partners = ir_binary_dim(b, FN_XOR, places, mask);
    partners = ir_select(b, ir_binary_dim(b, FN_LESS, partners, length), partners, places);
    ir_value *low =
        ir_take(b, order, ir_binary(b, FN_MINIMUM, places, partners), s->axis, BOUNDS_FAIL);
    ir_value *high =
        ir_take(b, order, ir_binary(b, FN_MAXIMUM, places, partners), s->axis, BOUNDS_FAIL);

    ir_value *may_swap = ir_unary(b, FN_NOT, precedes(b, s, low, high));
    may_swap = ir_binary(b, FN_AND, may_swap, ir_binary(b, FN_LESS, high, low));
    ir_value *swaps = ir_binary(b, FN_OR, may_swap, precedes(b, s, high, low));
    return ir_select(b, swaps, ir_take(b, order, partners, s->axis, BOUNDS_FAIL), order);
}

/* A stage of a bitonic network that merges sorted runs of length `run`. Its first stage mirrors the
 * pair of runs, so every exchange ascends, and places past the end can simply be left out. */
static void run_stage(ir_builder *b, ir_trip *trip, void *state)
{
    const sorting *s = state;
    dim_table *dims = b->dims;
    dim run = ir_to_dim(b, trip->carried.at[1], 0, DIM_ANY_INTEGER);
    dim distance = ir_to_dim(b, trip->carried.at[2], 0, DIM_ANY_INTEGER);
    dim doubled = dim_multiply(dims, 2, run);
    dim mask =
        dim_select(dims, dim_equal(dims, distance, run), dim_subtract(dims, doubled, 1), distance);
    ir_value *order = exchange(b, s, trip->carried.at[0], mask);

    dim merged = dim_equal(dims, distance, 1);
    run = dim_select(dims, merged, doubled, run);
    distance = dim_select(dims, merged, doubled, dim_floor_divide(dims, distance, 2));
    ir_value *next_run = ir_from_dim(b, TVMB_I64, run);
    trip->next = ir_values_of(b, VALUES(order, next_run, ir_from_dim(b, TVMB_I64, distance)));
    trip->condition = ir_from_dim(b, TVMB_BOOL, dim_less(dims, run, order->shape[s->axis]));
}

static ir_value *order_by_network(ir_builder *b, sorting *s)
{
    const ir_value *x = s->inputs.at[0];
    dim length = x->shape[s->axis];
    ir_value *order =
        ir_broadcast(b, ir_iota_along(b, TVMB_I64, length, s->axis, x->rank), ir_shape_of(x));
    ir_value *one = ir_integer(b, TVMB_I64, 1);
    ir_value *has_pair = ir_from_dim(b, TVMB_BOOL, dim_less(b->dims, 1, length));
    return ir_while(b, has_pair, ir_values_of(b, VALUES(order, one, one)), run_stage, s).at[0];
}

/* ---- The ops ---- */

static sorting read_sorting(const hlo_call *call, const char *axis_name)
{
    int count = call->result_count;
    sorting s = {.inputs = hlo_operands_alike(call, 0, count)};
    s.comparator = hlo_read_predicate(call, 0, 2 * count);
    int rank = s.inputs.at[0]->rank;
    int64_t axis = hlo_int(call, axis_name, -1);
    ir_require_axes(call->b, LIST(axis < 0 ? axis + rank : axis), rank);
    s.axis = (int)(axis < 0 ? axis + rank : axis);
    return s;
}

/* Sets the results to the first `wanted` elements in order. */
static void sort(ir_builder *b, hlo_call *call, sorting *s, dim wanted)
{
    sort_key keys[MAX_KEYS];
    int key_count = find_keys(b, s, keys);
    ir_value *order = key_count ? order_by_keys(b, s, keys, key_count, wanted)
                                : ir_slice(b, order_by_network(b, s), s->axis, 0, wanted, 1);
    for (int i = 0; i < call->result_count; i++)
        hlo_set_result(call, i, ir_take_along(b, s->inputs.at[i], order, s->axis, BOUNDS_FAIL));
}

static void lower_sort(ir_builder *b, hlo_call *call)
{
    if (call->operand_count != call->result_count)
        ir_fail(b, TVMB_INVALID_MODEL, "each operand needs a result");
    sorting s = read_sorting(call, "dimension");
    sort(b, call, &s, s.inputs.at[0]->shape[s.axis]);
}

/* The exact answer serves. The variant says whether k is an operand, after the initial values. */
static void lower_approximate_top_k(ir_builder *b, hlo_call *call)
{
    sorting s = read_sorting(call, "reduction_dim");
    const hlo_type *type = hlo_result_type(call, 0);
    dim wanted = call->variant ? hlo_dim_list(call, 2 * call->result_count, DIM_ANY_SIZE, 1).at[0]
                               : dim_of(b->dims, hlo_required_int(call, "top_k"));
    /* Then there may be more candidates than k, as many as the type says. */
    if (!hlo_int(call, "aggregate_to_topk", true) && s.axis < type->rank &&
        type->shape[s.axis] != HLO_DYNAMIC)
        wanted = type->shape[s.axis];
    sort(b, call, &s, wanted);
}

/* Floats go by their total order. The variant says whether k is an operand. */
static void lower_top_k(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_operand(call, 0);
    top_k_attributes top_k = {.axis = x->rank - 1, .smallest = !hlo_int(call, "largest", true)};
    top_k.k = call->variant ? hlo_dim_list(call, 1, DIM_ANY_SIZE, 1).at[0]
                            : dim_of(b->dims, hlo_required_int(call, "k"));
    ir_value *positions = ir_top_positions(b, ir_total_order_key(b, x), &top_k);
    hlo_set_result(call, 0, ir_take_along(b, x, positions, x->rank - 1, BOUNDS_FAIL));
    hlo_set_result(call, 1, ir_cast(b, positions, TVMB_I32));
}

const hlo_operator hlo_sort_operators[] = {
    {"stablehlo.sort", lower_sort},
    {"chlo.top_k", lower_top_k, false},
    {"@mhlo.topk", lower_top_k, false},
    {"@stablehlo.dynamic_top_k", lower_top_k, true},
    {"@ApproxTopK", lower_approximate_top_k, false},
    {"@stablehlo.dynamic_approx_top_k", lower_approximate_top_k, true},
    {0},
};
