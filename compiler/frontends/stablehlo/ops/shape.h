/* Shapes that several files of ops need. */
#ifndef TVMB_COMPILER_FRONTENDS_STABLEHLO_OPS_SHAPE_H
#define TVMB_COMPILER_FRONTENDS_STABLEHLO_OPS_SHAPE_H

#include "compiler/frontends/stablehlo/lowering.h"

/* Throws if the type has a size written as ?. */
dim_list hlo_fixed_shape(ir_builder *b, const hlo_type *type);

/* A tensor of `rank` whose axis axes[i] is axis i of x, and whose other axes have size 1. */
ir_value *hlo_place_axes(ir_builder *b, ir_value *x, int_list axes, int rank);

/* The constant that an attribute holds. */
ir_value *hlo_tensor_attribute(const hlo_call *call, const char *name);

#endif
