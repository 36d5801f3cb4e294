/* The table of every op, and target of a custom call, that the importer lowers. */
#ifndef TVMB_COMPILER_FRONTENDS_STABLEHLO_OPERATORS_H
#define TVMB_COMPILER_FRONTENDS_STABLEHLO_OPERATORS_H

#include "compiler/frontends/stablehlo/lowering.h"

/* Each array of rows: X(elementwise) is hlo_elementwise_operators, in ops/elementwise.c. */
/* clang-format off */
#define HLO_OPERATOR_GROUPS(X) \
    X(elementwise) \
    X(bits) \
    X(special) \
    X(shape) \
    X(slice) \
    X(sizes) \
    X(control) \
    X(assertion) \
    X(checks) \
    X(product) \
    X(convolution) \
    X(reduce) \
    X(reduce_window) \
    X(select_and_scatter) \
    X(indexing) \
    X(sort) \
    X(batch_norm) \
    X(triangular) \
    X(random)
/* clang-format on */

#define X(group) extern const hlo_operator hlo_##group##_operators[];
HLO_OPERATOR_GROUPS(X)
#undef X

/* Ends with NULL. */
extern const hlo_operator *const hlo_operator_groups[];

/* NULL if there is none. */
const hlo_operator *hlo_find_operator(const char *name);

#endif
