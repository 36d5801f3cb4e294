/* Tensors that stand for 8-bit codes, as the passes for quantised models find them. */
#ifndef TVMB_COMPILER_PASSES_CODES_H
#define TVMB_COMPILER_PASSES_CODES_H

#include "compiler/passes/rewrite.h"

/* (codes - zero) * scale, computed in f32 or i32. The last two broadcast to the codes, and have
 * rank 0 if they have one element. */
typedef struct quantized {
    ir_value *codes; /* u8 or i8 */
    ir_value *zero;  /* of the codes' dtype */
    ir_value *scale; /* may be NULL */
} quantized;

/* The codes that the value is a cast of, or NULL. */
ir_value *widened_codes(const ir_value *value);
/* Whether the value is dequantised, or a view of that. The parts are then built with that view. */
bool as_quantized(ir_builder *b, ir_value *value, quantized *found);

/* A rule for a cast. Where a sum of scaled integers is quantised again, the scales are divided
 * instead of the sum. That may move a tie, which is harmless only in a code. */
ir_value *fold_requantizing(ir_builder *b, const ir_node *node);

#endif
