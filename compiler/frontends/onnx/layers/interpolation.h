/* What the operators that read an image between its pixels share. */
#ifndef TVMB_COMPILER_FRONTENDS_ONNX_LAYERS_INTERPOLATION_H
#define TVMB_COMPILER_FRONTENDS_ONNX_LAYERS_INTERPOLATION_H

#include "compiler/frontends/onnx/layers/operands.h"

typedef enum filter_kind {
    FILTER_NEAREST,
    FILTER_LINEAR,
    FILTER_CUBIC,
} filter_kind;

typedef struct onnx_filter {
    filter_kind kind;
    double sharpness; /* of a cubic: its slope at distance 1 */
} onnx_filter;

/* The distance from which a linear or cubic filter is zero. */
static inline int onnx_filter_radius(onnx_filter filter)
{
    return filter.kind == FILTER_CUBIC ? 2 : 1;
}

/* The weight that a linear or cubic filter gives to a pixel at each signed distance. */
ir_value *onnx_filter_weights(ir_builder *b, onnx_filter filter, ir_value *distance);

#endif
