/* Loops whose number of trips is known when they start. */
#ifndef TVMB_COMPILER_IR_COUNTED_LOOP_H
#define TVMB_COMPILER_IR_COUNTED_LOOP_H

#include "compiler/ir/control.h"

/* As an ir_loop_body, but it sets no condition. */
typedef void ir_for_body(ir_builder *b, dim index, ir_trip *trip, void *state);

/* Runs trips 0 to count - 1, and returns what ir_while does. */
ir_values ir_for(ir_builder *b, dim count, ir_values initial, ir_for_body *body, void *state);

/* For a body: ir_index along an axis that the loop runs over. If that is known to be empty, no trip
 * runs, and this stands in with the right type. */
ir_value *ir_trip_element(ir_builder *b, ir_value *x, int axis, dim index);

#endif
