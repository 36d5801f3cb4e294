/* Axes that may be known only at run time. Their number is fixed, so ranks are too, and sizes
 * become expressions that select among the input's. With fixed axes all of that folds away. */
#ifndef TVMB_COMPILER_FRONTENDS_ONNX_CORE_AXES_H
#define TVMB_COMPILER_FRONTENDS_ONNX_CORE_AXES_H

#include "compiler/frontends/onnx/lowering.h"

/* Distinct axes below `rank`, none negative. For a NULL tensor, the first `count_if_absent`. */
dim_list onnx_read_axes(ir_builder *b, ir_value *axes, int rank, int count_if_absent);
/* Where order means nothing, a fixed axis may be given twice, and counts once. NULL gives none. */
dim_list onnx_read_axis_set(ir_builder *b, ir_value *axes, int rank);
bool onnx_axes_are_fixed(const dim_list *axes);

/* 1 if the axis is among them, else 0. */
dim onnx_names_axis(ir_builder *b, const dim_list *axes, int axis);
/* Of `values`, one for each of the axes, that which belongs to `axis`; else the fallback. */
dim onnx_value_for_axis(ir_builder *b, const dim_list *axes, const dim *values, int axis,
                        dim fallback);
/* The shape of x without those axes. */
dim_list onnx_shape_without(ir_builder *b, const ir_value *x, const dim_list *axes);
/* x as [the axes before, the axis, the axes after]. */
ir_value *onnx_fold_around(ir_builder *b, ir_value *x, dim axis);

#endif
