/* What the passes that store weights share. */
#ifndef TVMB_COMPILER_PASSES_WEIGHTS_H
#define TVMB_COMPILER_PASSES_WEIGHTS_H

#include "compiler/ir/build.h"

/* Whether the node looks rows of a matrix up, as an embedding does. */
bool gathers_whole_rows(const ir_node *node);
/* Whether the value has the dtype and size of weights that may be stored narrow. */
bool is_worth_narrowing(const ir_value *weights);
/* Whether the node is a product or convolution whose kernel can read narrow weights. */
bool has_narrow_kernel(const ir_node *node);
/* A constant with the type of another value, in a packed layout. */
ir_value *packed_like(ir_builder *b, const ir_value *type, tvmb_layout layout, const void *data);

/* Whether narrow weights can be joined to others of their layout by their bytes. */
bool can_join_narrow(const ir_value *weights);
/* Such matrices, of one layout and depth, side by side. */
ir_value *join_narrow(ir_builder *b, ir_value *const *parts, size_t count);

#endif
