/* StableHLO has no erfc, so whatever serialises a program, as jax.export does, writes out Cephes's
 * approximation of it: some sixty steps, in the middle of every exact GELU. */
#ifndef TVMB_COMPILER_PASSES_EXPANDED_ERFC_H
#define TVMB_COMPILER_PASSES_EXPANDED_ERFC_H

#include "compiler/ir/ir.h"

/* x, if the value is that approximation of an f32 x, step for step once simplified; else NULL. */
ir_value *under_expanded_erfc(const ir_value *value);

#endif
