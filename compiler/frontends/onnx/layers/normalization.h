/* Layer normalisation, for the operators that have one inside. */
#ifndef TVMB_COMPILER_FRONTENDS_ONNX_LAYERS_NORMALIZATION_H
#define TVMB_COMPILER_FRONTENDS_ONNX_LAYERS_NORMALIZATION_H

#include "compiler/frontends/onnx/layers/operands.h"

typedef struct onnx_norm {
    norm_attributes attributes;
    int axis;        /* the first of those that are normalised */
    ir_value *scale; /* both broadcast to x, and may be NULL */
    ir_value *bias;
} onnx_norm;

/* The result has the dtype of the scale. */
ir_value *onnx_normalize(ir_builder *b, ir_value *x, const onnx_norm *norm);
/* Sets those of two outputs that are wanted: the mean and the inverse of the deviation. */
void onnx_set_statistics(onnx_call *call, ir_value *x, const onnx_norm *norm, int mean_output,
                         int deviation_output);

#endif
