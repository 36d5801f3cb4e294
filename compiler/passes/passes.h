/* The passes. Each changes a module in place and keeps its meaning. */
#ifndef TVMB_COMPILER_PASSES_PASSES_H
#define TVMB_COMPILER_PASSES_PASSES_H

#include "compiler/ir/ir.h"

/* Runs the passes that the options choose. */
void optimize(ir_module *module, const tvmb_compile_options *options);

/* Merges nodes that compute the same thing, then removes dead code. */
void tidy(ir_module *module);
/* Removes the nodes that nothing needs, and counts every value's uses afresh. */
void remove_dead_code(ir_module *module);

void keep_quantized(ir_module *module);
void use_integer_products(ir_module *module);
void fold_weights(ir_module *module);
void simplify(ir_module *module);
void simplify_control(ir_module *module);
void sink_transposes(ir_module *module);
void fold_into_products(ir_module *module);
void recognize_activations(ir_module *module);
void recognize_norms(ir_module *module);
void recognize_attention(ir_module *module);
void recognize_causal_masks(ir_module *module);
void recognize_rotary(ir_module *module);
void combine_parallel_matmul(ir_module *module);
void hoist_invariants(ir_module *module);
void lift_over_reshapes(ir_module *module);
void fuse(ir_module *module);
void use_winograd(ir_module *module);
void undo_widening(ir_module *module);
void narrow_weights(ir_module *module);
void pack_weights(ir_module *module);
void share_tied_weights(ir_module *module);
void grow_in_loops(ir_module *module);
void grow_caches(ir_module *module);

#endif
