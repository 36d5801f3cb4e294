/* Operators that a node holds inside itself, such as the activations that it names in strings. */
#ifndef TVMB_COMPILER_FRONTENDS_ONNX_LAYERS_ACTIVATION_H
#define TVMB_COMPILER_FRONTENDS_ONNX_LAYERS_ACTIVATION_H

#include "compiler/frontends/onnx/lowering.h"

/* Sets the call's outputs as another operator would, given its inputs and attributes. */
void onnx_lower_like(onnx_call call, const char *domain, const char *name, int opset);
/* The same for the default domain, but it only returns the first output. */
ir_value *onnx_lower_as(onnx_call call, const char *name, int opset);

typedef struct onnx_activation {
    const char *name;
    const char *parameter_names[2]; /* NULL where it takes none */
    const char *scaled_operator; /* if ONNX has none of this name, it is alpha * this(beta * x) */
    const float *parameters[2];  /* NULL for the default */
} onnx_activation;

/* Case does not matter, and an unknown name throws. */
onnx_activation onnx_find_activation(ir_builder *b, const char *name);
/* Builds with `b`, which may be inside a region of the call's builder. */
ir_value *onnx_activate(ir_builder *b, const onnx_call *call, const onnx_activation *activation,
                        ir_value *x);

#endif
