/* The life of a public builder, its transactions, and the handles that it gives out. */
#include "compiler/builder/handles.h"

#include "compiler/passes/passes.h"

#include <inttypes.h>

/* ---- Life ---- */

/* The builder lies in its module's arena. */
static void start(ir_module *module, void *builder)
{
    tvmb_builder *made = ARENA_NEW(&module->memory, tvmb_builder, 1);
    made->module = module;
    made->b = ir_builder_at_end(module, ARENA_NEW(&module->memory, ir_region, 1));
    *(tvmb_builder **)builder = made;
}

tvmb_status tvmb_builder_create(tvmb_registry *registry, tvmb_builder **builder)
{
    tvmb_builder *made = NULL;
    ir_module *module;
    tvmb_status status = ir_module_create(registry, start, &made, &module);
    *builder = status ? NULL : made;
    return status;
}

void tvmb_builder_free(tvmb_builder *builder)
{
    if (builder)
        tvmb_module_release(builder->module);
}

ir_builder *builder_in_function(tvmb_builder *builder)
{
    if (!builder->function)
        ir_fail(&builder->b, TVMB_INVALID_STATE, "begin a function first");
    return &builder->b;
}

void builder_require_top(tvmb_builder *builder)
{
    if (builder->region)
        ir_fail(&builder->b, TVMB_INVALID_STATE, "a branch or loop is still being built");
}

static void finish(tvmb_builder *builder, void *unused)
{
    (void)unused;
    builder_require_top(builder);
    if (!builder->function)
        ir_fail(&builder->b, TVMB_INVALID_STATE, "a module needs a function");
    /* Its nodes are about to be removed and merged, which no failure could undo. */
    builder->function = NULL;
    builder->b.region = NULL;
}

static void tidy_module(void *module)
{
    tidy(module);
}

tvmb_status tvmb_builder_finish(tvmb_builder *builder, tvmb_module **module)
{
    *module = NULL;
    TRY(builder_run(builder, finish, NULL));
    TRY(arena_protect(&builder->module->memory, tidy_module, builder->module));
    atomic_fetch_add(&builder->module->references, 1);
    *module = builder->module;
    return NULL;
}

/* ---- Transactions ---- */

typedef struct transaction {
    tvmb_builder *builder;
    builder_step *step;
    void *argument;
} transaction;

static void run_step(void *argument)
{
    const transaction *job = argument;
    job->step(job->builder, job->argument);
}

static void try_step(void *argument)
{
    ir_builder *b = &((transaction *)argument)->builder->b;
    arena_check(b->memory, ir_try(b, run_step, argument));
}

tvmb_status builder_run(tvmb_builder *builder, builder_step *step, void *argument)
{
    if (!builder->b.region)
        return status_error(TVMB_INVALID_STATE, "the builder has finished its module");
    return arena_protect(builder->b.memory, try_step, &(transaction){builder, step, argument});
}

/* ---- Handles ---- */

static ir_value *find_value(const tvmb_builder *builder, tvmb_value handle)
{
    bool known = handle > 0 && (size_t)handle <= builder->values.count;
    return known ? builder->values.at[handle - 1] : NULL;
}

static tvmb_status no_such_value(tvmb_value handle)
{
    return status_error(TVMB_INVALID_ARGUMENT,
                        "value %" PRId64 " is unknown, or is used outside its region", handle);
}

ir_value *builder_value(tvmb_builder *builder, tvmb_value handle)
{
    ir_value *value = find_value(builder, handle);
    if (!value)
        arena_throw(builder->b.memory, no_such_value(handle));
    return value;
}

tvmb_status tvmb_builder_type(const tvmb_builder *builder, tvmb_value handle, tvmb_value_type *type)
{
    const ir_value *value = find_value(builder, handle);
    if (!value)
        return no_such_value(handle);
    *type = (tvmb_value_type){value->dtype, value->rank, value->is_list ? NULL : value->shape,
                              value->is_list};
    return NULL;
}

ir_values builder_values(tvmb_builder *builder, tvmb_values handles)
{
    size_t count = handles.count;
    ir_values values = {ARENA_NEW(builder->b.memory, ir_value *, count), count, count};
    for (size_t i = 0; i < count; i++)
        values.at[i] = builder_value(builder, handles.at[i]);
    return values;
}

static bool has_ended(const tvmb_builder *builder, dim value)
{
    return !dim_is_constant(value) && dim_index(value) < builder->ended_dims.count &&
           builder->ended_dims.at[dim_index(value)];
}

dim builder_dim(tvmb_builder *builder, tvmb_dim handle)
{
    bool known = dim_is_constant(handle) ||
                 (handle != DIM_VARIES && dim_index(handle) < builder->b.dims->expressions.count);
    if (!known || has_ended(builder, handle))
        ir_fail(&builder->b, TVMB_INVALID_ARGUMENT,
                "a dimension is unknown, or is used outside its region");
    return handle;
}

tvmb_value builder_handle(tvmb_builder *builder, ir_value *value)
{
    ARRAY_PUSH(builder->b.memory, builder->values, value);
    return (tvmb_value)builder->values.count;
}

tvmb_values builder_handles(tvmb_builder *builder, ir_values values)
{
    tvmb_value *handles = ARENA_NEW(builder->b.memory, tvmb_value, values.count);
    for (size_t i = 0; i < values.count; i++)
        handles[i] = builder_handle(builder, values.at[i]);
    return (tvmb_values){handles, values.count};
}

void builder_end_values(tvmb_builder *builder, size_t count)
{
    for (size_t i = count; i < builder->values.count; i++)
        builder->values.at[i] = NULL;
}

/* A formula over outer symbols stays valid wherever it was first written. */
void builder_end_dims(tvmb_builder *builder, size_t count)
{
    const dim_table *dims = builder->b.dims;
    while (builder->ended_dims.count < dims->expressions.count)
        ARRAY_PUSH(builder->b.memory, builder->ended_dims, false);
    for (size_t i = count; i < dims->expressions.count; i++) {
        const dim_expression *expression = dims->expressions.at[i];
        bool ended = expression->kind == DIM_KIND_SYMBOL;
        for (int operand = 0; !ended && operand < expression->count; operand++)
            ended = has_ended(builder, expression->operands[operand]);
        builder->ended_dims.at[i] = ended;
    }
}
