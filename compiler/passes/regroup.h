/* What a reshape does to axes, and so to the operands that broadcast against its tensor. */
#ifndef TVMB_COMPILER_PASSES_REGROUP_H
#define TVMB_COMPILER_PASSES_REGROUP_H

#include "compiler/ir/build.h"

/* Axes that a reshape turns into other axes, of the same product. Either side may be empty. */
typedef struct axis_group {
    int from_first, from_end;
    int to_first, to_end;
} axis_group;

enum {
    MAX_AXIS_GROUPS = 2 * TVMB_MAX_RANK
};

/* Splits a reshape into the smallest groups that can be proved, and counts them. */
int find_axis_groups(dim_table *dims, dim_list from, dim_list to, axis_group *groups);

/* How an operand follows a reshape: it is broadcast to `filled`, and then reshaped to `shape`. A
 * group of axes along which it does not vary keeps the size 1 in both. */
typedef struct regrouping {
    dim_list filled;
    dim_list shape;
} regrouping;

/* The operand's first axes broadcast to `from`, one for one. Any further axes are kept. */
regrouping plan_regrouping(ir_builder *b, dim_list operand, dim_list from, dim_list to);
/* The operand, which broadcasts to `from`, in the shape that has the same effect on `to`. NULL if
 * that would repeat its elements. */
ir_value *reshape_operand(ir_builder *b, ir_value *operand, dim_list from, dim_list to);

#endif
