/* Reductions that look for the largest or smallest element and its position. */
#ifndef TVMB_COMPILER_FRONTENDS_STABLEHLO_STRUCTURED_SEARCH_H
#define TVMB_COMPILER_FRONTENDS_STABLEHLO_STRUCTURED_SEARCH_H

#include "compiler/frontends/stablehlo/structured/reduction.h"

/* The two results without the axis, if this is provably such a reduction; else no values. */
ir_values hlo_try_search(ir_builder *b, const hlo_reduction *reduction, int axis);

#endif
