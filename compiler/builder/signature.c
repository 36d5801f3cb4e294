/* The public builder's calls for functions, their inputs and outputs, and metadata. */
#include "compiler/builder/handles.h"

typedef struct declaration {
    const char *name;
    const char *text;
    tvmb_value_type type;
    tvmb_value value;
    bool updates_input;
    tvmb_dim symbol;
} declaration;

static ir_function *current_function(tvmb_builder *builder)
{
    builder_require_top(builder);
    builder_in_function(builder);
    return builder->function;
}

static void begin_function(tvmb_builder *builder, void *argument)
{
    builder_require_top(builder);
    builder_end_dims(builder, 0);
    builder->function = ir_add_function(builder->module, ((declaration *)argument)->name);
    builder->b = ir_builder_at_end(builder->module, builder->function->body);
    builder_end_values(builder, 0);
}

tvmb_status tvmb_builder_function(tvmb_builder *builder, const char *name)
{
    return builder_run(builder, begin_function, &(declaration){name});
}

static void add_metadata(tvmb_builder *builder, void *argument)
{
    const declaration *entry = argument;
    ir_add_metadata(builder->module, entry->name, entry->text);
}

tvmb_status tvmb_builder_metadata(tvmb_builder *builder, const char *key, const char *value)
{
    return builder_run(builder, add_metadata, &(declaration){key, value});
}

static void add_symbol(tvmb_builder *builder, void *argument)
{
    declaration *entry = argument;
    current_function(builder);
    entry->symbol = dim_fresh(builder->b.dims, entry->name, DIM_ANY_SIZE);
}

tvmb_status tvmb_builder_symbol(tvmb_builder *builder, const char *name, tvmb_dim *symbol)
{
    declaration entry = {name};
    tvmb_status status = builder_run(builder, add_symbol, &entry);
    *symbol = entry.symbol;
    return status;
}

static void add_input(tvmb_builder *builder, void *argument)
{
    declaration *input = argument;
    ir_function *function = current_function(builder);
    if (input->type.is_list)
        ir_fail(&builder->b, TVMB_UNSUPPORTED, "a function takes only tensors");
    tensor_type type = {input->type.dtype, input->type.rank};
    for (int axis = 0; axis < type.rank && axis < TVMB_MAX_RANK; axis++)
        type.shape[axis] = builder_dim(builder, input->type.shape[axis]);
    ir_value *value = ir_add_input(builder->module, function, input->name, &type);
    input->value = builder_handle(builder, value);
}

tvmb_status tvmb_builder_input(tvmb_builder *builder, const char *name, const tvmb_value_type *type,
                               tvmb_value *value)
{
    declaration input = {name, .type = *type};
    tvmb_status status = builder_run(builder, add_input, &input);
    *value = input.value;
    return status;
}

static void add_output(tvmb_builder *builder, void *argument)
{
    const declaration *output = argument;
    ir_function *function = current_function(builder);
    ir_add_output(builder->module, function, (ir_output){output->name, output->updates_input},
                  builder_value(builder, output->value));
}

tvmb_status tvmb_builder_output(tvmb_builder *builder, const char *name, tvmb_value value)
{
    return builder_run(builder, add_output, &(declaration){name, .value = value});
}

tvmb_status tvmb_builder_update(tvmb_builder *builder, const char *input, tvmb_value value)
{
    return builder_run(builder, add_output,
                       &(declaration){input, .value = value, .updates_input = true});
}
