/* Constant folding, by the same kernels that would have run. */
#include "compiler/ir/fold.h"

#include "compiler/ir/node.h"
#include "compiler/ir/strides.h"
#include "kernels/base/checked.h"
#include "kernels/base/view.h"
#include "kernels/ops/cost.h"
#include "kernels/registry/registry.h"

#include <math.h>
#include <string.h>

int64_t fold_result_size(const ir_application *applied)
{
    int64_t total = 0;
    for (int i = 0; i < applied->info->output_count; i++) {
        const tensor_type *type = &applied->types[i];
        int64_t size;
        if (!checked_product(type->rank, type->shape, (int64_t)tvmb_dtype_size(type->dtype),
                             &size) ||
            !checked_add(total, size, &total))
            return -1;
    }
    return total;
}

bool fold_can_run(const ir_application *applied)
{
    dim *slots[ATTRIBUTES_MAX_DIMS];
    int count = attributes_find_dims(applied->info->schema, (void *)applied->attributes, slots);
    for (int i = 0; i < count; i++) {
        if (!dim_is_constant(*slots[i]))
            return false;
    }
    return fold_result_size(applied) >= 0;
}

static void copy_view(ir_builder *b, const ir_application *applied, const tvmb_view *x,
                      const tvmb_view *output)
{
    tensor_type type = ir_type_of(applied->inputs[0]);
    ir_strides strides = strides_dense(b->dims, &type);
    (void)strides_of_view(b->dims, applied->op, applied->attributes, &type, &strides);

    tvmb_view source = *output;
    source.data = (char *)x->data + strides.offset * (int64_t)tvmb_dtype_size(x->dtype);
    memcpy(source.strides, strides.at, sizeof source.strides);
    view_copy(output, &source);
}

typedef const tvmb_view *call_operands[OP_MAX_INPUTS + OP_MAX_OUTPUTS];

static tvmb_call call_of(const ir_application *applied, const tvmb_view *inputs,
                         const tvmb_view *outputs, call_operands views)
{
    const op_info *op = applied->info;
    tvmb_call call = {.op = op,
                      .attributes = applied->attributes,
                      .inputs = views,
                      .outputs = views + applied->input_count,
                      .input_count = applied->input_count,
                      .output_count = op->output_count,
                      .threads = 1};
    for (int i = 0; i < call.input_count + call.output_count; i++)
        views[i] = i < call.input_count ? &inputs[i] : &outputs[i - call.input_count];
    return call;
}

static void describe_outputs(const ir_application *applied, tvmb_view *outputs)
{
    for (int i = 0; i < applied->info->output_count; i++) {
        const tensor_type *type = &applied->types[i];
        outputs[i] = view_dense(NULL, type->dtype, type->rank, type->shape);
    }
}

static bool run_kernel(ir_builder *b, const ir_application *applied, const tvmb_view *inputs,
                       const tvmb_view *outputs)
{
    call_operands views;
    tvmb_call call = call_of(applied, inputs, outputs, views);
    tvmb_status status = registry_run_once(b->module->registry, &call);
    if (tvmb_status_code(status) == TVMB_OUT_OF_MEMORY)
        arena_throw(b->memory, status);
    bool succeeded = !status;
    tvmb_status_free(status);
    return succeeded;
}

bool fold_run(ir_builder *b, const ir_application *applied, const tvmb_view *inputs,
              tvmb_view *outputs)
{
    if (!fold_can_run(applied))
        return false;
    describe_outputs(applied, outputs);
    if (applied->op == IR_RESHAPE) {
        outputs->data = inputs->data;
        return true;
    }

    for (int i = 0; i < applied->info->output_count; i++)
        outputs[i].data = arena_allocate(b->memory, (size_t)view_element_count(&outputs[i]),
                                         tvmb_dtype_size(outputs[i].dtype));
    if (fold_result_size(applied) == 0)
        return true;
    if (!ir_is_view(applied->op))
        return run_kernel(b, applied, inputs, outputs);
    copy_view(b, applied, inputs, outputs);
    return true;
}

/* False unless the op can be run now, on constants alone. */
static bool describe_inputs(const ir_application *applied, tvmb_view *inputs)
{
    if ((!ir_calls_kernel(applied->op) && !ir_is_view(applied->op)) ||
        (applied->info->flags & OP_HAS_EFFECTS))
        return false;
    for (int i = 0; i < applied->input_count; i++) {
        if (!applied->inputs[i]->data)
            return false;
        inputs[i] = ir_constant_view(applied->inputs[i]);
    }
    return true;
}

op_cost fold_cost(const ir_application *applied)
{
    tvmb_view inputs[OP_MAX_INPUTS];
    if (!describe_inputs(applied, inputs) || !fold_can_run(applied) || applied->op == OP_SUPPRESS ||
        applied->op == OP_REGION_POOL)
        return (op_cost){INFINITY, INFINITY};
    int64_t size = fold_result_size(applied);
    if (applied->op == IR_RESHAPE || size == 0)
        return (op_cost){0};
    if (ir_is_view(applied->op))
        return (op_cost){.bytes = 2 * (double)size};

    tvmb_view outputs[OP_MAX_OUTPUTS];
    describe_outputs(applied, outputs);
    call_operands views;
    tvmb_call call = call_of(applied, inputs, outputs, views);
    return call_cost(&call);
}

bool fold_constants(ir_builder *b, const ir_application *applied, ir_value **outputs)
{
    tvmb_view inputs[OP_MAX_INPUTS] = {0};
    tvmb_view results[OP_MAX_OUTPUTS] = {0};
    if (!describe_inputs(applied, inputs) || !fold_run(b, applied, inputs, results))
        return false;
    for (int i = 0; i < applied->info->output_count; i++)
        outputs[i] = ir_constant_of_type(b, &applied->types[i], results[i].data);
    return true;
}
