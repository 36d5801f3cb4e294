/* Calls, branches and loops, and the ops that only pass their operands on. */
#include "compiler/frontends/stablehlo/frame.h"

static void lower_call(ir_builder *b, hlo_call *call)
{
    hlo_importer *importer = call->frame->importer;
    const hlo_function *callee =
        hlo_find_function(importer, hlo_callee_name(importer, call->operation));
    if (!callee)
        ir_fail(b, TVMB_INVALID_MODEL, "it names no function");
    hlo_set_results(call, hlo_lower_function(b, call->frame, callee, hlo_operands(call)));
}

static void lower_identity(ir_builder *b, hlo_call *call)
{
    (void)b;
    hlo_set_results(call, hlo_operands(call));
}

static void lower_token(ir_builder *b, hlo_call *call)
{
    hlo_set_result(call, 0, hlo_token(b));
}

/* There is one replica and one partition. */
static void lower_process_id(ir_builder *b, hlo_call *call)
{
    hlo_set_result(call, 0, ir_integer(b, TVMB_U32, 0));
}

static void lower_nothing(ir_builder *b, hlo_call *call)
{
    (void)b;
    (void)call;
}

/* ---- Branches ---- */

static ir_values build_if_branch(ir_builder *b, bool condition, void *call)
{
    return hlo_lower_region(b, call, condition ? 0 : 1, (ir_values){0});
}

static void lower_if(ir_builder *b, hlo_call *call)
{
    hlo_set_results(call, ir_if(b, hlo_operand_of_rank(call, 0, 0), build_if_branch, call));
}

/* The branches from `first` up to but excluding `end`, which are halved until one is left. */
typedef struct branch_range {
    const hlo_call *call;
    dim index;
    int first, end;
} branch_range;

static ir_values choose_among(ir_builder *b, branch_range range);

static ir_values build_half(ir_builder *b, bool is_lower, void *state)
{
    branch_range half = *(const branch_range *)state;
    int middle = (half.first + half.end) / 2;
    *(is_lower ? &half.end : &half.first) = middle;
    return choose_among(b, half);
}

static ir_values choose_among(ir_builder *b, branch_range range)
{
    if (range.end - range.first <= 1)
        return hlo_lower_region(b, range.call, range.first, (ir_values){0});
    dim is_lower = dim_less(b->dims, range.index, (range.first + range.end) / 2);
    return ir_if(b, ir_from_dim(b, TVMB_BOOL, is_lower), build_half, &range);
}

/* An index out of range, either way, takes the last branch. */
static void lower_case(ir_builder *b, hlo_call *call)
{
    int count = (int)call->operation->regions.count;
    dim index = hlo_dim_list(call, 0, DIM_ANY_INTEGER, 1).at[0];
    index = dim_select(b->dims, dim_less(b->dims, index, 0), count, index);
    hlo_set_results(call, choose_among(b, (branch_range){call, index, 0, count}));
}

/* ---- Loops ---- */

/* JAX carries round a loop all that its body reads. Using those values from outside instead keeps
 * weights constant and sizes known. */
static bool is_invariant(const hlo_call *call, size_t index)
{
    const hlo_region *body = hlo_region_of(call, 1);
    return body->results.at[index].slot == body->arguments.at[index].slot;
}

static ir_values without_invariants(ir_builder *b, const hlo_call *call, ir_values all)
{
    ir_values varying = {0};
    for (size_t i = 0; i < all.count; i++) {
        if (!is_invariant(call, i))
            ARRAY_PUSH(b->memory, varying, all.at[i]);
    }
    return varying;
}

static ir_values with_invariants(ir_builder *b, const hlo_call *call, ir_values varying)
{
    ir_values all = {0};
    for (size_t i = 0, next = 0; i < (size_t)call->operand_count; i++)
        ARRAY_PUSH(b->memory, all, is_invariant(call, i) ? call->operands[i] : varying.at[next++]);
    return all;
}

static ir_value *loop_condition(ir_builder *b, const hlo_call *call, ir_values carried)
{
    ir_values results = hlo_lower_region(b, call, 0, carried);
    if (results.count != 1)
        ir_fail(b, TVMB_INVALID_MODEL, "its condition must return one value");
    return results.at[0];
}

static void build_trip(ir_builder *b, ir_trip *trip, void *call)
{
    ir_values next = hlo_lower_region(b, call, 1, with_invariants(b, call, trip->carried));
    trip->condition = loop_condition(b, call, next);
    trip->next = without_invariants(b, call, next);
}

static void lower_while(ir_builder *b, hlo_call *call)
{
    ir_values initial = hlo_operands(call);
    const hlo_region *body = hlo_region_of(call, 1);
    if (body->arguments.count != initial.count || body->results.count != initial.count)
        ir_fail(b, TVMB_INVALID_MODEL, "its body must take and return %zu values", initial.count);

    ir_value *condition = loop_condition(b, call, initial);
    scalar runs;
    if (condition->dtype == TVMB_BOOL && ir_is_splat(condition, &runs) && !runs.i) {
        hlo_set_results(call, initial);
        return;
    }
    ir_values last = ir_while(b, condition, without_invariants(b, call, initial), build_trip, call);
    hlo_set_results(call, with_invariants(b, call, last));
}

const hlo_operator hlo_control_operators[] = {
    {"func.call", lower_call, .limits = "recursion"},
    {"stablehlo.after_all", lower_token},
    {"stablehlo.case", lower_case},
    {"stablehlo.composite", lower_call},
    {"stablehlo.create_token", lower_token},
    {"stablehlo.get_tuple_element", lower_identity},
    {"stablehlo.if", lower_if},
    {"stablehlo.optimization_barrier", lower_identity},
    {"stablehlo.partition_id", lower_process_id},
    {"stablehlo.replica_id", lower_process_id},
    {"stablehlo.tuple", lower_identity},
    {"stablehlo.while", lower_while},
    {"sdy.propagation_barrier", lower_identity},
    {"sdy.reshard", lower_identity},
    {"sdy.sharding_constraint", lower_identity},
    {"sdy.sharding_group", lower_nothing},
    {"shape.to_extent_tensor", lower_identity},
    {"tensor.cast", lower_identity},
    {"@LayoutConstraint", lower_identity},
    {"@Sharding", lower_identity},
    {"@annotate_device_placement", lower_identity},
    {"@xla.sdy.FuncResultSharding", lower_identity},
    {0},
};
