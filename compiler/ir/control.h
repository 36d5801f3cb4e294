/* Building branches, loops and lists. */
#ifndef TVMB_COMPILER_IR_CONTROL_H
#define TVMB_COMPILER_IR_CONTROL_H

#include "compiler/ir/build.h"

typedef ARRAY(ir_value *) ir_values;

/* These give arrays of their own, as in ir_values_of(b, VALUES(x, y)). */
ir_values ir_values_of(ir_builder *b, ir_value *const *values, int count);
ir_values ir_values_copy(ir_builder *b, ir_values values);
ir_values ir_values_join(ir_builder *b, ir_values head, ir_values tail);

/* Builds one branch with `b`, and returns its results. */
typedef ir_values ir_branch(ir_builder *b, bool condition, void *state);

/* The condition is a bool tensor of one element. If it is known, only its branch is built, in
 * line. Otherwise the branches' results must agree in number, dtype and rank, and an axis on which
 * they differ gets a fresh symbol. */
ir_values ir_if(ir_builder *b, ir_value *condition, ir_branch *branch, void *state);

/* One trip of a loop, as its builder sees it. */
typedef struct ir_trip {
    ir_values carried;   /* given: the values that this trip starts with */
    ir_value *condition; /* to set: whether another trip follows */
    ir_values next;      /* to set: the values that it would start with */
    ir_values scanned;   /* to set, if any: tensors to stack along a new first axis */
} ir_trip;

typedef void ir_loop_body(ir_builder *b, ir_trip *trip, void *state);

/* Runs trips while the condition holds, and returns the last carried values, then the stacks.
 * Carried values keep their dtype and rank. An axis that a trip changes gets a fresh symbol and the
 * body is built again, so `body` may be called several times and must keep nothing between calls.
 */
ir_values ir_while(ir_builder *b, ir_value *condition, ir_values initial, ir_loop_body *body,
                   void *state);

/* Lists are values: changing one makes another. Their items share a dtype and a rank. */
ir_value *ir_list_empty(ir_builder *b, tvmb_dtype dtype);
dim ir_list_length(ir_builder *b, ir_value *list);
ir_value *ir_list_get(ir_builder *b, ir_value *list, dim position);
ir_value *ir_list_insert(ir_builder *b, ir_value *list, dim position, ir_value *item);
ir_value *ir_list_erase(ir_builder *b, ir_value *list, dim position);
/* Joins the items, of which there must be at least one, along an axis or along a new one. */
ir_value *ir_list_concat(ir_builder *b, ir_value *list, int axis, bool new_axis);

#endif
