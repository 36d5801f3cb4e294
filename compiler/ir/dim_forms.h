/* A dim taken apart as a sum, for the simplifier, and the interning that ends each rule. */
#ifndef TVMB_COMPILER_IR_DIM_FORMS_H
#define TVMB_COMPILER_IR_DIM_FORMS_H

#include "compiler/ir/dim.h"

/* constant + the sum of coefficients[i] * terms[i]. Terms ascend, and none is a number or a sum. */
typedef struct dim_sum {
    int count;
    int64_t constant;
    dim terms[DIM_MAX_OPERANDS];
    int64_t coefficients[DIM_MAX_OPERANDS];
} dim_sum;

dim_sum dim_as_sum(const dim_table *dims, dim value);
dim dim_from_sum(dim_table *dims, const dim_sum *sum);
/* Adds scale * value. False, with the sum spoilt, on overflow or with too many terms. */
bool dim_sum_add(const dim_table *dims, dim_sum *sum, dim value, int64_t scale);
dim_range dim_sum_range(const dim_table *dims, const dim_sum *sum);

/* The handle of an expression exactly as given: its kind, operation, operands and numbers. */
dim dim_intern(dim_table *dims, dim_expression expression);
dim dim_intern_operation(dim_table *dims, dim_operation operation, dim left, dim right);
/* The expression, if the dim is this operation; else NULL. */
const dim_expression *dim_match(const dim_table *dims, dim value, dim_operation operation);

dim dim_broadcast(dim_table *dims, dim left, dim right);

#endif
