/* The public builder's calls for constants, ops, dimensions and checks. */
#include "compiler/builder/handles.h"
#include "compiler/ir/copy.h"
#include "compiler/ir/named_ops.h"

static void set_source(tvmb_builder *builder, void *source)
{
    builder->b.source = source ? arena_format(builder->b.memory, "%s", (const char *)source) : NULL;
}

tvmb_status tvmb_builder_source(tvmb_builder *builder, const char *source)
{
    return builder_run(builder, set_source, (void *)source);
}

/* ---- Constants ---- */

typedef struct constant_call {
    const tvmb_tensor *tensor;
    tvmb_value value;
} constant_call;

static void add_constant(tvmb_builder *builder, void *argument)
{
    constant_call *call = argument;
    tensor_type any_shape = {tvmb_tensor_dtype(call->tensor), RANK_UNKNOWN};
    ir_value *constant =
        ir_constant_from_tensor(builder_in_function(builder), call->tensor, &any_shape);
    call->value = builder_handle(builder, constant);
}

tvmb_status tvmb_builder_constant(tvmb_builder *builder, const tvmb_tensor *tensor,
                                  tvmb_value *value)
{
    constant_call call = {tensor};
    tvmb_status status = builder_run(builder, add_constant, &call);
    *value = call.value;
    return status;
}

/* ---- Ops ---- */

static void *read_attributes_of(tvmb_builder *builder, const op_info *op,
                                const tvmb_attribute *given)
{
    char *attributes = arena_allocate(builder->b.memory, 1, op->attributes_size);
    arena_check(builder->b.memory, op_set_attributes(op, given, attributes));
    dim *slots[ATTRIBUTES_MAX_DIMS];
    int count = attributes_find_dims(op->schema, attributes, slots);
    for (int i = 0; i < count; i++)
        builder_dim(builder, *slots[i]);
    return attributes;
}

typedef struct op_call {
    const char *name;
    tvmb_values inputs;
    const tvmb_attribute *attributes;
    tvmb_values outputs;
} op_call;

static void add_op(tvmb_builder *builder, void *argument)
{
    op_call *call = argument;
    ir_builder *b = builder_in_function(builder);
    named_op op;
    if (!named_op_find(b->module, call->name, &op))
        ir_fail(b, TVMB_NOT_FOUND, "there is no op \"%s\"", call->name);
    const void *attributes = read_attributes_of(builder, &op.info, call->attributes);
    ir_values outputs = named_op_emit(b, &op, attributes, builder_values(builder, call->inputs));
    call->outputs = builder_handles(builder, outputs);
}

tvmb_status tvmb_builder_op(tvmb_builder *builder, const char *op, tvmb_values inputs,
                            const tvmb_attribute *attributes, tvmb_values *outputs)
{
    op_call call = {op, inputs, attributes};
    tvmb_status status = builder_run(builder, add_op, &call);
    *outputs = call.outputs;
    return status;
}

/* ---- Dimensions ---- */

typedef struct formula_call {
    tvmb_builder *builder;
    const char *formula;
    const tvmb_dim *operands;
    size_t count;
    tvmb_dim result;
} formula_call;

static dim operand_named(void *argument, const char *name)
{
    const formula_call *call = argument;
    size_t position = (size_t)(name[0] - 'a');
    if (name[0] < 'a' || name[0] > 'z' || name[1] || position >= call->count)
        ir_fail(&call->builder->b, TVMB_INVALID_ARGUMENT, "\"%s\" has no operand \"%s\"",
                call->formula, name);
    return builder_dim(call->builder, call->operands[position]);
}

static void add_formula(tvmb_builder *builder, void *argument)
{
    formula_call *call = argument;
    call->result = dim_parse(builder->b.dims, call->formula, operand_named, call);
}

tvmb_status tvmb_builder_formula(tvmb_builder *builder, const char *formula,
                                 const tvmb_dim *operands, size_t count, tvmb_dim *result)
{
    formula_call call = {builder, formula, operands, count};
    tvmb_status status = builder_run(builder, add_formula, &call);
    *result = call.result;
    return status;
}

typedef struct read_call {
    tvmb_value value;
    dim_range range;
    tvmb_dim result;
} read_call;

static void add_read(tvmb_builder *builder, void *argument)
{
    read_call *call = argument;
    ir_builder *b = &builder->b;
    ir_value *x = builder_value(builder, call->value);
    if (call->range.low > call->range.high)
        ir_fail(b, TVMB_INVALID_ARGUMENT, "the range is empty");
    if (x->is_list)
        call->result = ir_list_length(b, x);
    else
        call->result = ir_to_dim(b, ir_reshape(b, x, (dim_list){0}), 0, call->range);
}

tvmb_status tvmb_builder_read(tvmb_builder *builder, tvmb_value value, int64_t low, int64_t high,
                              tvmb_dim *result)
{
    read_call call = {value, {low, high}};
    tvmb_status status = builder_run(builder, add_read, &call);
    *result = call.result;
    return status;
}

typedef struct check_call {
    tvmb_relation relation;
    tvmb_dim left;
    tvmb_dim right;
    const char *message;
} check_call;

static void add_check(tvmb_builder *builder, void *argument)
{
    const check_call *call = argument;
    ir_builder *b = builder_in_function(builder);
    if (call->relation > TVMB_RELATION_BROADCASTS)
        ir_fail(b, TVMB_INVALID_ARGUMENT, "there is no relation %d", call->relation);
    check_attributes check = {call->relation, builder_dim(builder, call->left),
                              builder_dim(builder, call->right)};
    /* A region may never run, so there a check that must fail is no error yet. */
    if (b->depth > 0 &&
        dim_decide(b->dims, check.relation, check.left, check.right) != VERDICT_TRUE)
        ir_check(b, &check, call->message);
    else
        ir_require(b, check.relation, check.left, check.right, "%s", call->message);
}

tvmb_status tvmb_builder_check(tvmb_builder *builder, tvmb_relation relation, tvmb_dim left,
                               tvmb_dim right, const char *message)
{
    return builder_run(builder, add_check, &(check_call){relation, left, right, message});
}
