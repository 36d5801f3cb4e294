/* Where the elements of a view lie, as formulas. */
#ifndef TVMB_COMPILER_IR_STRIDES_H
#define TVMB_COMPILER_IR_STRIDES_H

#include "compiler/ir/ir.h"

/* In elements, from the first of a row-major tensor. */
typedef struct ir_strides {
    dim offset;
    dim at[TVMB_MAX_RANK];
} ir_strides;

ir_strides strides_dense(dim_table *dims, const tensor_type *type);
/* Whether the elements provably lie in row-major order without gaps. */
bool strides_are_dense(dim_table *dims, const tensor_type *type, const ir_strides *strides);
/* Turns the strides of an operand of this type into those of a view op's result. False, with no
 * change, for a reshape that strides cannot express. */
bool strides_of_view(dim_table *dims, int op, const void *attributes, const tensor_type *operand,
                     ir_strides *strides);

#endif
