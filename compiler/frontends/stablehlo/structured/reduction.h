/* What reduce and reduce_window share: their operands, and which reducers are those of a kernel. */
#ifndef TVMB_COMPILER_FRONTENDS_STABLEHLO_STRUCTURED_REDUCTION_H
#define TVMB_COMPILER_FRONTENDS_STABLEHLO_STRUCTURED_REDUCTION_H

#include "compiler/frontends/stablehlo/structured/lambda.h"

/* Inputs of one shape and a scalar for each to start from, in the reducer's dtypes. */
typedef struct hlo_reduction {
    hlo_lambda reducer;
    ir_values inputs;
    ir_values initial;
} hlo_reduction;

/* `extra_count` is the number of operands after the initial values. */
hlo_reduction hlo_read_reduction(const hlo_call *call, int extra_count);
/* The initial values, broadcast. */
ir_values hlo_initial_totals(ir_builder *b, const hlo_reduction *reduction, dim_list shape);

/* Whether totals of this many elements are known to be short enough to take in order. */
bool hlo_is_short(ir_builder *b, dim length);
/* The kind of each result, if kernels can make them all, of `length` elements each; else NULL. */
const reduce_kind *hlo_kernel_kinds(ir_builder *b, const hlo_reduction *reduction, dim length);
/* Whether the scalar is known to be where a kernel of this kind starts. */
bool hlo_is_identity(reduce_kind kind, const ir_value *initial);
/* A kernel's totals, as if it had started from the scalar. */
ir_value *hlo_include_initial(ir_builder *b, reduce_kind kind, ir_value *initial, ir_value *totals);

#endif
