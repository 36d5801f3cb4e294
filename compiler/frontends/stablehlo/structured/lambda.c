/* Reading a region of scalars, turning its values into programs, and applying it to tensors. */
#include "compiler/frontends/stablehlo/structured/lambda.h"

#include "compiler/ir/counted_loop.h"
#include "compiler/ir/node.h"

/* ---- Reading ---- */

/* Values that have the declared types, and of which nothing else is known. */
static ir_values unknown_scalars(ir_builder *b, hlo_values declared, int count, const char *role)
{
    if (declared.count != (size_t)count)
        ir_fail(b, TVMB_INVALID_MODEL, "a region has %zu %s, but needs %d", declared.count, role,
                count);
    ir_values values = {ARENA_NEW(b->memory, ir_value *, count), declared.count, declared.count};
    for (int i = 0; i < count; i++) {
        const hlo_type *type = declared.at[i].type;
        if (type->rank != 0)
            ir_fail(b, TVMB_INVALID_MODEL, "the %s of a region must be scalars", role);
        values.at[i] = ir_new_value(b->module, &(tensor_type){type->dtype}, false);
    }
    return values;
}

hlo_lambda hlo_read_lambda(const hlo_call *call, int region, int argument_count, int result_count)
{
    ir_builder *b = call->b;
    const hlo_region *body = hlo_region_of(call, region);
    hlo_lambda lambda = {call, region};
    lambda.arguments = unknown_scalars(b, body->arguments, argument_count, "arguments");
    lambda.results = unknown_scalars(b, body->results, result_count, "results");
    if (hlo_region_is_elementwise(call, region)) {
        ir_builder apart = ir_builder_at_end(b->module, ARENA_NEW(b->memory, ir_region, 1));
        apart.source = b->source;
        lambda.results = hlo_lower_region(&apart, call, region, lambda.arguments);
    }
    return lambda;
}

hlo_lambda hlo_read_predicate(const hlo_call *call, int region, int argument_count)
{
    hlo_lambda predicate = hlo_read_lambda(call, region, argument_count, 1);
    if (predicate.results.at[0]->dtype != TVMB_BOOL)
        ir_fail(call->b, TVMB_INVALID_MODEL, "a region that compares must give a bool");
    return predicate;
}

hlo_lambda hlo_read_reducer(const hlo_call *call, int region, int count)
{
    hlo_lambda reducer = hlo_read_lambda(call, region, 2 * count, count);
    for (int i = 0; i < 2 * count; i++) {
        if (reducer.arguments.at[i]->dtype != reducer.results.at[i % count]->dtype)
            ir_fail(call->b, TVMB_INVALID_MODEL,
                    "argument %d of a region must have the type of its result %d", i, i % count);
    }
    return reducer;
}

ir_values hlo_operands_alike(const hlo_call *call, int first, int count)
{
    dim_list shape = ir_shape_of(hlo_operand(call, first));
    if (count < 1)
        ir_fail(call->b, TVMB_INVALID_MODEL, "there must be a result");
    ir_values operands = {0};
    for (int i = 0; i < count; i++) {
        ir_value *operand = hlo_operand_of_rank(call, first + i, (int)shape.count);
        operand = hlo_with_shape(call->b, operand, shape);
        ARRAY_PUSH(call->b->memory, operands, operand);
    }
    return operands;
}

ir_values hlo_promote(ir_builder *b, const hlo_lambda *reducer, ir_values values)
{
    ir_values promoted = ir_values_copy(b, values);
    for (size_t i = 0; i < values.count; i++) {
        tvmb_dtype from = values.at[i]->dtype;
        tvmb_dtype to = reducer->results.at[i]->dtype;
        if (dtype_kind(from) != dtype_kind(to) || tvmb_dtype_size(from) > tvmb_dtype_size(to))
            ir_fail(b, TVMB_INVALID_MODEL, "a region of %s cannot take %s", tvmb_dtype_name(to),
                    tvmb_dtype_name(from));
        promoted.at[i] = ir_cast(b, values.at[i], to);
    }
    return promoted;
}

/* ---- Applying ---- */

typedef struct application {
    const hlo_lambda *lambda;
    ir_values vectors;
} application;

static void apply_to_element(ir_builder *b, dim index, ir_trip *trip, void *state)
{
    const application *applied = state;
    ir_values elements = ir_values_copy(b, applied->vectors);
    for (size_t i = 0; i < elements.count; i++)
        elements.at[i] = ir_trip_element(b, elements.at[i], 0, index);
    trip->scanned = hlo_lower_region(b, applied->lambda->call, applied->lambda->region, elements);
}

ir_values hlo_apply(ir_builder *b, const hlo_lambda *lambda, ir_values arguments)
{
    dim_list shape = ir_shape_of(arguments.at[0]);
    if (shape.count == 0)
        return hlo_lower_region(b, lambda->call, lambda->region, arguments);
    if (hlo_region_is_elementwise(lambda->call, lambda->region))
        return hlo_map_region(b, lambda->call, lambda->region, arguments);

    dim count = ir_element_count(b, arguments.at[0]);
    application applied = {lambda, ir_values_copy(b, arguments)};
    for (size_t i = 0; i < arguments.count; i++)
        applied.vectors.at[i] = ir_reshape(b, arguments.at[i], LIST(count));
    ir_values results = ir_for(b, count, (ir_values){0}, apply_to_element, &applied);
    for (size_t i = 0; i < results.count; i++)
        results.at[i] = ir_reshape(b, results.at[i], shape);
    return results;
}

ir_values hlo_combine(ir_builder *b, const hlo_lambda *reducer, ir_values left, ir_values right)
{
    return hlo_apply(b, reducer, ir_values_join(b, left, right));
}

/* ---- Programs ---- */

enum {
    NO_STEP = -1
};

typedef struct translation {
    program_step steps[PROGRAM_MAX_STEPS];
    const ir_value *values[PROGRAM_MAX_STEPS]; /* what each step stands for */
    int count;
} translation;

static int add_step(translation *t, program_step step, const ir_value *value)
{
    if (t->count == PROGRAM_MAX_STEPS)
        return NO_STEP;
    t->steps[t->count] = step;
    t->values[t->count] = value;
    return t->count++;
}

/* Each use of a constant is a step, so it does not matter which uses share one in the text. */
static int step_for(translation *t, const ir_value *value, int depth)
{
    if (value->rank != 0 || depth == PROGRAM_MAX_STEPS)
        return NO_STEP;
    if (value->data) {
        scalar number = scalar_load(value->dtype, value->data, 0);
        return add_step(t, (program_step){FN_CONSTANT, value->dtype, .value = number}, value);
    }
    for (int i = 0; i < t->count; i++) {
        if (t->values[i] == value)
            return i;
    }

    program_step step = {ir_function_of(value->node), value->dtype};
    if (step.function == FN_COUNT)
        return NO_STEP;
    for (int i = 0; i < value->node->input_count; i++) {
        int operand = step_for(t, value->node->inputs[i], depth + 1);
        if (operand == NO_STEP)
            return NO_STEP;
        step.operands[i] = (uint8_t)operand;
    }
    return add_step(t, step, value);
}

program hlo_program_of(ir_builder *b, const ir_value *value, ir_value *const *inputs, int count)
{
    if (count > PROGRAM_MAX_INPUTS)
        return (program){0};
    translation *t = ARENA_NEW(b->memory, translation, 1);
    for (int i = 0; i < count; i++)
        add_step(t, (program_step){FN_INPUT, inputs[i]->dtype, .value.i = i}, inputs[i]);
    int result = step_for(t, value, 0);
    if (result != NO_STEP && result != t->count - 1) /* an input, which must be made to come last */
        result = add_step(t, (program_step){FN_CAST, value->dtype, {(uint8_t)result}}, value);
    return (program){t->steps, result == NO_STEP ? 0 : t->count};
}
