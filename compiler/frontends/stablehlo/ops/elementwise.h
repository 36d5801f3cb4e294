/* What the files of elementwise ops share. */
#ifndef TVMB_COMPILER_FRONTENDS_STABLEHLO_OPS_ELEMENTWISE_H
#define TVMB_COMPILER_FRONTENDS_STABLEHLO_OPS_ELEMENTWISE_H

#include "compiler/frontends/stablehlo/lowering.h"

/* Requires this many operands, and makes their shapes meet: StableHLO's must be equal, and those of
 * CHLO's broadcast_ ops broadcast. */
ir_value *const *hlo_elementwise_operands(hlo_call *call, int count);
/* The same, for operands that must be floats of one dtype. */
ir_value *const *hlo_float_operands(hlo_call *call, int count);

/* The elements' bits, as unsigned integers of the same size. */
ir_value *hlo_as_unsigned(ir_builder *b, ir_value *x);

#endif
