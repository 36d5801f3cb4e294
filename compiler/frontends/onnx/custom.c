/* Operators that a program or a plug-in has added to the registry. */
#include "compiler/frontends/onnx/operators.h"
#include "compiler/frontends/onnx/scope.h"

static void read_attribute(const onnx_call *call, const attribute_info *field, void *place)
{
    if (field->kind == ATTRIBUTE_FLOAT)
        *(double *)place = onnx_float(call, field->name, 0);
    else if (field->kind == ATTRIBUTE_INTS)
        *(int_list *)place = onnx_int_list(call, field->name);
    else if (field->kind == ATTRIBUTE_CHOICE)
        *(int64_t *)place = onnx_choice(call, field->name, field->choices);
    else
        *(int64_t *)place = onnx_int(call, field->name, 0);
}

/* An attribute that the op never declared could only be ignored, and might change the answer. */
static void *declared_attributes(ir_builder *b, const onnx_call *call, const op_info *op)
{
    char *attributes = arena_allocate(b->memory, 1, op->attributes_size);
    const onnx_attributes *given = &call->step->node->attributes;
    for (size_t i = 0; i < given->count; i++) {
        const attribute_info *field = attributes_find(op->schema, given->at[i].name);
        if (!field)
            ir_fail(b, TVMB_INVALID_MODEL, "%s has no attribute %s", op->name,
                    quoted(b->memory, given->at[i].name));
        read_attribute(call, field, attributes + field->offset);
    }
    return attributes;
}

static void lower(ir_builder *b, onnx_call *call)
{
    const op_info *op = ir_op_info(b->module, call->variant);
    int count = call->input_count;
    while (count > 0 && !call->inputs[count - 1])
        count--;
    for (int i = 0; i < count; i++)
        onnx_input(call, i);
    if (call->output_count > op->output_count)
        ir_fail(b, TVMB_INVALID_MODEL, "%s has only %d outputs", op->name, op->output_count);

    ir_value *outputs[OP_MAX_OUTPUTS];
    ir_emit_all(b, call->variant, declared_attributes(b, call, op), call->inputs, count, outputs);
    for (int i = 0; i < op->output_count; i++)
        onnx_set_output(call, i, outputs[i]);
}

const onnx_operator *onnx_custom_operator(arena *memory, int index)
{
    onnx_operator row = {"custom", 1, lower, ir_op_from_registry(index)};
    return arena_copy(memory, &row, sizeof row);
}
