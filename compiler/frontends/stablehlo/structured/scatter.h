/* Scattering with any reducer and any number of operands. */
#ifndef TVMB_COMPILER_FRONTENDS_STABLEHLO_STRUCTURED_SCATTER_H
#define TVMB_COMPILER_FRONTENDS_STABLEHLO_STRUCTURED_SCATTER_H

#include "compiler/frontends/stablehlo/structured/lambda.h"

/* The operands of the scatter op, but inputs of one shape, and as many updates of another. */
typedef struct hlo_scatter {
    const hlo_lambda *reducer;
    slice_numbers numbers; /* with BOUNDS_SKIP */
    ir_values inputs;
    ir_value *indices;
    ir_values updates;
} hlo_scatter;

/* Updates to one element are made in their row-major order. */
ir_values hlo_emit_scatter(ir_builder *b, hlo_scatter scatter);

#endif
