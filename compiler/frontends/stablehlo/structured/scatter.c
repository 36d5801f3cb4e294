/* The scatter kernel takes a reducer that treats each operand on its own and fits in a program. Any
 * other is applied in rounds: round r makes the r-th update of every element that has one, so no
 * two updates of a round collide. */
#include "compiler/frontends/stablehlo/structured/scatter.h"

#include "compiler/ir/counted_loop.h"

/* No values, if the kernel cannot make all the results. */
static ir_values try_kernel(ir_builder *b, const hlo_scatter *scatter)
{
    const hlo_lambda *reducer = scatter->reducer;
    size_t count = scatter->inputs.count;
    program *combiners = ARENA_NEW(b->memory, program, count);
    for (size_t i = 0; i < count; i++) {
        ir_value *update = reducer->arguments.at[count + i];
        if (reducer->results.at[i] == update)
            continue;
        combiners[i] =
            hlo_program_of(b, reducer->results.at[i], VALUES(reducer->arguments.at[i], update));
        if (combiners[i].count == 0)
            return (ir_values){0};
    }

    ir_values results = ir_values_of(b, scatter->inputs.at, (int)count);
    for (size_t i = 0; i < count; i++)
        results.at[i] =
            ir_emit(b, OP_SCATTER, &(scatter_attributes){scatter->numbers, combiners[i]},
                    VALUES(results.at[i], scatter->indices, scatter->updates.at[i]));
    return results;
}

/* For each element of the updates, the row-major position that it goes to, or -1. */
static ir_value *find_targets(ir_builder *b, const hlo_scatter *scatter)
{
    const ir_value *input = scatter->inputs.at[0];
    ir_value *updates = scatter->updates.at[0];
    gather_attributes gather = {scatter->numbers};
    ir_require_axes(b, gather.numbers.window_axes, updates->rank);
    for (int i = 0; i < gather.numbers.window_axes.count; i++)
        ir_list_push(b, &gather.window_sizes, updates->shape[gather.numbers.window_axes.at[i]]);

    /* Counted from 1, since what falls outside is read as 0. */
    ir_value *numbers =
        ir_binary_number(b, FN_ADD, ir_iota(b, TVMB_I64, ir_element_count(b, input)), 1);
    numbers = ir_reshape(b, numbers, ir_shape_of(input));
    ir_value *targets = ir_emit(b, OP_GATHER, &gather, VALUES(numbers, scatter->indices));
    targets = hlo_with_shape(b, targets, ir_shape_of(updates));
    return ir_binary_number(b, FN_SUBTRACT, ir_flatten(b, targets, 0, targets->rank), 1);
}

static ir_value *take(ir_builder *b, ir_value *vector, ir_value *positions)
{
    return ir_take(b, vector, positions, 0, BOUNDS_FAIL);
}

static ir_value *put(ir_builder *b, ir_value *vector, ir_value *positions, ir_value *values,
                     function_id combine)
{
    return ir_put_along(b, vector, &(ir_update){positions, values, combine, BOUNDS_FAIL}, 0);
}

/* For each element of a sorted vector of targets, how many equal ones come before it. */
static ir_value *count_repeats(ir_builder *b, ir_value *sorted)
{
    ir_value *positions = ir_iota(b, TVMB_I64, sorted->shape[0]);
    ir_value *repeats = ir_binary(b, FN_EQUAL, sorted, ir_pad_axis(b, sorted, 0, 1, -1, -1));
    ir_value *starts = ir_select(b, repeats, ir_integer(b, TVMB_I64, 0), positions);
    starts = ir_emit(b, OP_CUMULATE, &(cumulate_attributes){.kind = REDUCE_MAX}, VALUES(starts));
    return ir_subtract(b, positions, starts);
}

typedef struct schedule {
    const hlo_lambda *reducer;
    ir_values updates; /* as vectors */
    ir_value *targets; /* of each update */
    ir_value *order;   /* the updates that have a target, round by round */
    ir_value *sizes;   /* of each round */
    ir_value *starts;  /* of each round, in the order */
    dim round_count;
} schedule;

static void plan_rounds(ir_builder *b, schedule *plan)
{
    ir_value *outside = ir_binary_number(b, FN_LESS, plan->targets, 0);
    ir_value *order = ir_true_positions(b, ir_unary(b, FN_NOT, outside));
    order = take(b, order, ir_ascending_order(b, take(b, plan->targets, order)));
    ir_value *rounds = count_repeats(b, take(b, plan->targets, order));
    plan->order = take(b, order, ir_ascending_order(b, rounds));

    ir_value *most = ir_reduce(b, REDUCE_MAX, ir_binary_number(b, FN_ADD, rounds, 1), LIST(0));
    plan->round_count = ir_to_dim(b, ir_binary_number(b, FN_MAXIMUM, most, 0), 0, DIM_ANY_SIZE);
    ir_value *ones = ir_full(b, TVMB_I64, ir_shape_of(rounds), 1);
    plan->sizes = put(b, ir_full(b, TVMB_I64, LIST(plan->round_count), 0), rounds, ones, FN_ADD);
    cumulate_attributes before = {.kind = REDUCE_SUM, .exclusive = true};
    plan->starts = ir_emit(b, OP_CUMULATE, &before, VALUES(plan->sizes));
}

static void run_round(ir_builder *b, dim round, ir_trip *trip, void *state)
{
    const schedule *plan = state;
    dim start = ir_to_dim(b, ir_trip_element(b, plan->starts, 0, round), 0, DIM_ANY_SIZE);
    dim size = ir_to_dim(b, ir_trip_element(b, plan->sizes, 0, round), 0, DIM_ANY_SIZE);
    ir_value *chosen = ir_slice(b, plan->order, 0, start, size, 1);
    ir_value *targets = take(b, plan->targets, chosen);

    ir_values pairs = ir_values_join(b, trip->carried, plan->updates);
    for (size_t i = 0; i < pairs.count; i++)
        pairs.at[i] = take(b, pairs.at[i], i < trip->carried.count ? targets : chosen);
    trip->next = hlo_apply(b, plan->reducer, pairs);
    for (size_t i = 0; i < trip->next.count; i++)
        trip->next.at[i] = put(b, trip->carried.at[i], targets, trip->next.at[i], FN_COUNT);
}

static ir_values as_vectors(ir_builder *b, ir_values tensors)
{
    ir_values vectors = ir_values_copy(b, tensors);
    for (size_t i = 0; i < vectors.count; i++)
        vectors.at[i] = ir_flatten(b, vectors.at[i], 0, vectors.at[i]->rank);
    return vectors;
}

ir_values hlo_emit_scatter(ir_builder *b, hlo_scatter scatter)
{
    scatter.inputs = hlo_promote(b, scatter.reducer, scatter.inputs);
    scatter.updates = hlo_promote(b, scatter.reducer, scatter.updates);
    ir_values results = try_kernel(b, &scatter);
    if (results.count > 0)
        return results;

    schedule plan = {scatter.reducer, as_vectors(b, scatter.updates)};
    plan.targets = find_targets(b, &scatter);
    plan_rounds(b, &plan);
    results = ir_for(b, plan.round_count, as_vectors(b, scatter.inputs), run_round, &plan);
    for (size_t i = 0; i < results.count; i++)
        results.at[i] = ir_reshape(b, results.at[i], ir_shape_of(scatter.inputs.at[i]));
    return results;
}
