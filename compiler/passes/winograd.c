/* Turns 3x3 convolutions with constant weights into Winograd's form, where that is faster. */
#include "kernels/ops/winograd.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"
#include "kernels/base/integer.h"
#include "kernels/registry/registry.h"

#include <string.h>

static bool has_winograd_form(const ir_node *node)
{
    const conv_attributes *conv = node->attributes;
    const ir_value *weights = node->inputs[1];
    if (!weights->data || weights->dtype != TVMB_F32 || weights->layout != TVMB_LAYOUT_STRIDED ||
        weights->rank != 4 || conv->groups != 1)
        return false;
    for (int axis = 0; axis < 2; axis++) {
        if (weights->shape[axis] != 3 || conv->window.strides.at[axis] != 1 ||
            conv->window.dilations.at[axis] != 1 || conv->input_dilations.at[axis] > 1)
            return false;
    }
    return true;
}

/* 0 unless the height and width are fixed. A batch that is not counts as one image. */
static int64_t known_pixels(const ir_value *output)
{
    const dim *shape = output->shape;
    if (!dim_is_constant(shape[1]) || !dim_is_constant(shape[2]))
        return 0;
    return int_multiply(int_multiply(shape[1], shape[2]), dim_is_constant(shape[0]) ? shape[0] : 1);
}

/* Made once for all the convolutions that share the weights. NULL if they cannot be transformed. */
static const float *transformed_weights(arena *memory, table *made, const ir_value *weights,
                                        int size)
{
    int64_t filters = weights->shape[2] * weights->shape[3];
    int64_t key[] = {weights->id, size};
    table_value *known = table_put(memory, made, key, sizeof key);
    if (!known->pointer) {
        float *transformed = ARENA_NEW(memory, float, (size_t)(filters * size * size));
        if (winograd_transform_weights(size, weights->data, filters, transformed))
            known->pointer = transformed;
    }
    return known->pointer;
}

static ir_value *transform(ir_builder *b, ir_node *node, void *made)
{
    if (node->op != OP_CONV || !has_winograd_form(node))
        return NULL;
    const ir_value *weights = node->inputs[1];
    int64_t channels = weights->shape[2];
    int64_t outputs = weights->shape[3];
    int size = winograd_best_size(channels, outputs, known_pixels(node->outputs[0]));
    const float *transformed = size ? transformed_weights(b->memory, made, weights, size) : NULL;
    if (!transformed)
        return NULL;

    ir_value *inputs[OP_MAX_INPUTS];
    memcpy(inputs, node->inputs, (size_t)node->input_count * sizeof inputs[0]);
    inputs[1] =
        ir_constant(b, TVMB_F32, (dim_list){4, {size, size, channels, outputs}}, transformed);
    conv_winograd_attributes attributes = *(const conv_attributes *)node->attributes;
    attributes.input_dilations = (int_list){0};
    return ir_emit(b, OP_CONV_WINOGRAD, &attributes, inputs, node->input_count);
}

void use_winograd(ir_module *module)
{
    /* An added convolution that outranks ours would never see the calls of another op. */
    if (registry_kernels(module->registry, &op_table[OP_CONV])->runs_programs)
        rewrite(module, transform, &(table){0});
}
