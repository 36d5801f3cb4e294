/* A counted loop is a while loop whose first carried value is the counter. */
#include "compiler/ir/counted_loop.h"

#include "compiler/ir/compose.h"

typedef struct counted_loop {
    dim count;
    ir_for_body *body;
    void *state;
} counted_loop;

static ir_values with_first(ir_builder *b, ir_value *first, ir_values rest)
{
    return ir_values_join(b, ir_values_of(b, &first, 1), rest);
}

static ir_values without_first(ir_values all)
{
    return (ir_values){all.at + 1, all.count - 1, all.count - 1};
}

static ir_value *is_below(ir_builder *b, dim index, dim count)
{
    return ir_from_dim(b, TVMB_BOOL, dim_less(b->dims, index, count));
}

static void build_trip(ir_builder *b, ir_trip *trip, void *state)
{
    const counted_loop *loop = state;
    /* With a range, indexing an empty axis would be a provable error, though no trip runs. */
    dim index = ir_to_dim(b, trip->carried.at[0], 0, DIM_ANY_INTEGER);
    ir_trip inner = {.carried = without_first(trip->carried)};
    loop->body(b, index, &inner, loop->state);

    dim next = dim_add(b->dims, index, 1);
    trip->condition = is_below(b, next, loop->count);
    trip->next = with_first(b, ir_from_dim(b, TVMB_I64, next), inner.next);
    trip->scanned = inner.scanned;
}

static ir_values only_trip(ir_builder *b, ir_values initial, ir_for_body *body, void *state)
{
    ir_trip trip = {.carried = initial};
    body(b, 0, &trip, state);
    ir_values results = {0};
    for (size_t i = 0; i < trip.next.count; i++)
        ARRAY_PUSH(b->memory, results, trip.next.at[i]);
    for (size_t i = 0; i < trip.scanned.count; i++)
        ARRAY_PUSH(b->memory, results, ir_unsqueeze(b, trip.scanned.at[i], LIST(0)));
    return results;
}

ir_values ir_for(ir_builder *b, dim count, ir_values initial, ir_for_body *body, void *state)
{
    if (count == 1) /* as in a recurrent cell, which is exported as a sequence of one step */
        return only_trip(b, initial, body, state);
    counted_loop loop = {count, body, state};
    ir_values carried = with_first(b, ir_integer(b, TVMB_I64, 0), initial);
    ir_value *condition = is_below(b, 0, count);
    ir_values results = without_first(ir_while(b, condition, carried, build_trip, &loop));

    /* Unlike a while loop's, the length of these stacks is known. */
    for (size_t i = initial.count; i < results.count; i++) {
        dim_list shape = ir_shape_of(results.at[i]);
        shape.at[0] = dim_max(b->dims, count, 0);
        results.at[i] = ir_reshape(b, results.at[i], shape);
    }
    return results;
}

ir_value *ir_trip_element(ir_builder *b, ir_value *x, int axis, dim index)
{
    if (axis < x->rank && x->shape[axis] == 0)
        return ir_index(b, ir_pad_axis(b, x, axis, 0, 1, 0), axis, 0);
    return ir_index(b, x, axis, index);
}
