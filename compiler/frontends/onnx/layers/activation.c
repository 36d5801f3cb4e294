/* Lowers a named activation as a node of its own, so that each formula stands in one place. */
#include "compiler/frontends/onnx/layers/activation.h"
#include "compiler/frontends/onnx/operators.h"
#include "compiler/frontends/onnx/scope.h"

#include <string.h>
#include <strings.h>

void onnx_lower_like(onnx_call call, const char *domain, const char *name, int opset)
{
    const onnx_operator *row = onnx_find_operator(domain, name);
    call.opset = opset;
    call.variant = (int)row->variant;
    row->lower(call.b, &call);
}

ir_value *onnx_lower_as(onnx_call call, const char *name, int opset)
{
    ir_value *result = NULL;
    call.outputs = &result;
    call.output_count = 1;
    onnx_lower_like(call, "", name, opset);
    return result;
}

static const onnx_activation activations[] = {
    {"Affine", {"alpha", "beta"}},
    {"Clip", {"min", "max"}},
    {"Elu", {"alpha"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"HardSwish"},
    {"LeakyRelu", {"alpha"}},
    {"ParametricSoftplus", {"alpha", "beta"}, "Softplus"},
    {"Relu"},
    {"ScaledTanh", {"alpha", "beta"}, "Tanh"},
    {"Selu", {"alpha", "gamma"}},
    {"Sigmoid"},
    {"Softplus"},
    {"Softsign"},
    {"Tanh"},
    {"ThresholdedRelu", {"alpha"}},
};

onnx_activation onnx_find_activation(ir_builder *b, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        if (strcasecmp(name, activations[i].name) == 0)
            return activations[i];
    }
    ir_fail(b, TVMB_UNSUPPORTED, "the activation \"%s\" is not supported", name);
}

static ir_value *apply_operator(onnx_call call, const onnx_activation *activation, ir_value *x)
{
    onnx_node node = *call.step->node;
    node.attributes = (onnx_attributes){0};
    for (int i = 0; i < 2; i++) {
        if (!activation->parameter_names[i] || !activation->parameters[i])
            continue;
        onnx_attribute parameter = {activation->parameter_names[i], "", ONNX_ATTRIBUTE_FLOAT,
                                    *activation->parameters[i]};
        ARRAY_PUSH(call.b->memory, node.attributes, parameter);
    }
    onnx_step step = *call.step;
    step.node = &node;
    call.step = &step;
    call.inputs = &x;
    call.input_count = 1;
    /* The last opset in which Clip's bounds are attributes. */
    return onnx_lower_as(call, activation->name, 10);
}

static double parameter_or(const onnx_activation *activation, int index, double fallback)
{
    return activation->parameters[index] ? *activation->parameters[index] : fallback;
}

ir_value *onnx_activate(ir_builder *b, const onnx_call *call, const onnx_activation *activation,
                        ir_value *x)
{
    onnx_call inner = *call;
    inner.b = b;
    double alpha = parameter_or(activation, 0, 1);
    if (strcmp(activation->name, "Affine") == 0)
        return ir_binary_number(b, FN_ADD, ir_scale(b, x, alpha), parameter_or(activation, 1, 0));
    if (!activation->scaled_operator)
        return apply_operator(inner, activation, x);
    x = ir_scale(b, x, parameter_or(activation, 1, 1));
    return ir_scale(b, apply_operator(inner, &(onnx_activation){activation->scaled_operator}, x),
                    alpha);
}
