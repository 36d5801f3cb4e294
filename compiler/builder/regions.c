/* The public builder's branches and loops, whose regions the caller's callbacks fill in. */
#include "compiler/builder/handles.h"

typedef struct control_call {
    tvmb_builder *builder;
    tvmb_value condition;
    tvmb_values initial;
    bool is_loop;
    tvmb_region *regions[2];
    void *state;
    size_t outer_dims; /* how many expressions there were before the call */
    tvmb_values outputs;
} control_call;

/* A failure is thrown only once the callback has returned, so none unwinds the caller's frames. */
static ir_values fill_region(ir_builder *b, const control_call *call, tvmb_region *fill,
                             ir_values parameters)
{
    tvmb_builder *builder = call->builder;
    if (!fill)
        ir_fail(b, TVMB_INVALID_ARGUMENT, "the function that builds a region is NULL");
    size_t outer_values = builder->values.count;
    tvmb_values handles = builder_handles(builder, parameters);

    ir_builder outer_b = builder->b;
    open_region *outer_region = builder->region;
    open_region region = {0};
    builder->b = *b;
    builder->region = &region;
    tvmb_status status = fill(builder, handles, call->state);
    builder->b = outer_b;
    builder->region = outer_region;

    builder_end_values(builder, outer_values);
    arena_check(b->memory, status);
    if (!region.has_results)
        ir_fail(b, TVMB_INVALID_STATE, "a region must call tvmb_builder_yield");
    /* A branch that is built in line leaves its symbols to what follows. */
    if (b->region != outer_b.region)
        builder_end_dims(builder, call->outer_dims);
    return region.results;
}

static void set_results(tvmb_builder *builder, void *results)
{
    if (!builder->region)
        ir_fail(&builder->b, TVMB_INVALID_STATE, "no branch or loop is being built");
    *builder->region = (open_region){builder_values(builder, *(tvmb_values *)results), true};
}

tvmb_status tvmb_builder_yield(tvmb_builder *builder, tvmb_values results)
{
    return builder_run(builder, set_results, &results);
}

static ir_values fill_branch(ir_builder *b, bool condition, void *state)
{
    const control_call *call = state;
    return fill_region(b, call, call->regions[!condition], (ir_values){0});
}

static void fill_trip(ir_builder *b, ir_trip *trip, void *state)
{
    const control_call *call = state;
    ir_values results = fill_region(b, call, call->regions[0], trip->carried);
    size_t carried = trip->carried.count;
    if (results.count <= carried)
        ir_fail(b, TVMB_INVALID_ARGUMENT, "the body must yield a condition and %zu more values",
                carried);
    trip->condition = results.at[0];
    trip->next = (ir_values){results.at + 1, carried};
    trip->scanned = (ir_values){results.at + 1 + carried, results.count - 1 - carried};
    for (size_t i = 0; i < trip->scanned.count; i++) {
        if (trip->scanned.at[i]->is_list)
            ir_fail(b, TVMB_INVALID_ARGUMENT, "a loop can stack only tensors");
    }
}

static void add_control(tvmb_builder *builder, void *argument)
{
    control_call *call = argument;
    ir_builder b = builder->b;
    ir_value *condition = builder_value(builder, call->condition);
    ir_values initial = builder_values(builder, call->initial);
    call->outer_dims = b.dims->expressions.count;
    ir_values outputs = call->is_loop ? ir_while(&b, condition, initial, fill_trip, call)
                                      : ir_if(&b, condition, fill_branch, call);
    call->outputs = builder_handles(builder, outputs);
}

static tvmb_status run_control(control_call call, tvmb_values *outputs)
{
    tvmb_status status = builder_run(call.builder, add_control, &call);
    *outputs = call.outputs;
    return status;
}

tvmb_status tvmb_builder_if(tvmb_builder *builder, tvmb_value condition, tvmb_region *if_true,
                            tvmb_region *if_false, void *state, tvmb_values *outputs)
{
    return run_control((control_call){builder, condition, {0}, false, {if_true, if_false}, state},
                       outputs);
}

tvmb_status tvmb_builder_while(tvmb_builder *builder, tvmb_value condition, tvmb_values initial,
                               tvmb_region *body, void *state, tvmb_values *outputs)
{
    return run_control((control_call){builder, condition, initial, true, {body}, state}, outputs);
}
