/* The rules of the simplify pass that move views. Each gives what replaces the node, or NULL. */
#ifndef TVMB_COMPILER_PASSES_SIMPLIFY_VIEWS_H
#define TVMB_COMPILER_PASSES_SIMPLIFY_VIEWS_H

#include "compiler/ir/build.h"

ir_value *simplify_view(ir_builder *b, const ir_node *view);
/* A map broadcasts its operands itself. Where that gives less than before, it has less to do. */
ir_value *drop_broadcasts(ir_builder *b, const ir_node *map);
/* Works on what reductions give while it still has their axes, which are often put back later. */
ir_value *map_before_squeeze(ir_builder *b, const ir_node *map);
/* The kernel reads one head of keys and values for a group of queries, so no copies are needed. */
ir_value *share_repeated_heads(ir_builder *b, const ir_node *attention);
/* w x, for a constant w and a transposed x, as a product whose weights can be packed. */
ir_value *put_weights_on_the_right(ir_builder *b, const ir_node *product);

#endif
