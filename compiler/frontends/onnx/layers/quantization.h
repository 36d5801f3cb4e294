/* The steps that the operators on quantised tensors are made of. */
#ifndef TVMB_COMPILER_FRONTENDS_ONNX_LAYERS_QUANTIZATION_H
#define TVMB_COMPILER_FRONTENDS_ONNX_LAYERS_QUANTIZATION_H

#include "compiler/frontends/onnx/lowering.h"

/* A zero that is NULL is 0. The cast saturates. */
ir_value *onnx_round_to_code(ir_builder *b, ir_value *scaled, ir_value *zero, tvmb_dtype dtype);
ir_value *onnx_centred(ir_builder *b, ir_value *codes, ir_value *zero, tvmb_dtype dtype);
/* An input of 8-bit integers, with at least one axis. */
ir_value *onnx_codes_input(const onnx_call *call, int index);
/* An optional scale or zero point, which may be a vector along an axis of a tensor of `rank`. */
ir_value *onnx_parameter_along(const onnx_call *call, int index, int axis, int rank);

typedef struct onnx_codes {
    ir_value *codes;
    ir_value *zero; /* may be NULL */
    ir_value *scale;
} onnx_codes;

/* DynamicQuantizeLinear. */
onnx_codes onnx_quantize_dynamically(ir_builder *b, ir_value *x);
/* The exact i32 matrix product of the codes less their zeros. Each operand must have an axis. It
 * reads no scale. */
ir_value *onnx_multiply_codes(ir_builder *b, onnx_codes left, onnx_codes right);

#endif
