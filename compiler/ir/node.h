/* Nodes and values made and moved by hand, with no typing or folding: for the builder itself, and
 * for passes that reshape control flow. */
#ifndef TVMB_COMPILER_IR_NODE_H
#define TVMB_COMPILER_IR_NODE_H

#include "compiler/ir/build.h"

/* Adds a node where the builder stands, counts it as a use of its inputs, and leaves its outputs
 * for ir_set_output. The attributes are copied. */
ir_node *ir_add_node(ir_builder *b, int op, const void *attributes, ir_value *const *inputs,
                     int input_count, int output_count);
ir_value *ir_new_value(ir_module *module, const tensor_type *type, bool is_list);
ir_value *ir_set_output(ir_builder *b, ir_node *node, int index, const tensor_type *type,
                        bool is_list);
/* Throws unless a tensor can have this type. */
void ir_check_type(ir_builder *b, const tensor_type *type);
ir_value *ir_constant_of_type(ir_builder *b, const tensor_type *type, const void *data);
/* Gives each axis of a new tensor that is DIM_VARIES a fresh symbol, which the tensor binds. */
void ir_bind_varying_axes(ir_builder *b, ir_value *value);

/* A builder that adds nodes before `node`, with its source. */
ir_builder ir_builder_before(ir_module *module, ir_node *node);
void ir_unlink(ir_node *node);
/* Puts an unlinked node before `before`, or last if that is NULL. */
void ir_link(ir_node *node, ir_region *region, ir_node *before);

/* Calls `visit` on each dim among a node's attributes, and in its outputs' shapes. */
typedef void dim_visitor(void *state, dim value);
void ir_visit_dims(const ir_node *node, dim_visitor *visit, void *state);
/* Calls `visit` on each symbol that a value, or a node and its outputs, binds. */
void ir_visit_value_bindings(const ir_value *value, dim_visitor *visit, void *state);
void ir_visit_bindings(const ir_node *node, dim_visitor *visit, void *state);

/* Whether the op only looks at its operand's elements another way. */
bool ir_is_view(int op);
/* Whether the node, or one inside it, must run even if nothing uses it. Checks do not count. */
bool ir_has_effects(const ir_node *node);

#endif
