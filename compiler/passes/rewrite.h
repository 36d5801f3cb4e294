/* Rewriting a graph by a local rule, and the questions that such rules ask.
 *
 * A value is replaced by setting its `replacement`; its users, which all come later, take the new
 * value as the walk reaches them. `uses` is exact when a walk starts and never too low. */
#ifndef TVMB_COMPILER_PASSES_REWRITE_H
#define TVMB_COMPILER_PASSES_REWRITE_H

#include "compiler/ir/compose.h"
#include "compiler/ir/node.h"

/* Gives the value that replaces the node's first output, or NULL. `b` builds just before the node,
 * whose inputs are final. A node that the rule makes for the result is offered to it in turn. */
typedef ir_value *rewrite_rule(ir_builder *b, ir_node *node, void *state);

/* Offers each node to the rule in order, and those of its regions before itself. Dead code
 * is then removed, if the rule has made or returned any value. */
void rewrite(ir_module *module, rewrite_rule *rule, void *state);
void replace_value(ir_value *old, ir_value *replacement);
void follow_replacements(ir_value **values, size_t count);
/* For a rule that replaces a value whose users the walk has already passed. */
void follow_all_replacements(ir_region *region);

/* The node that makes the value, if it applies this function; else NULL. */
ir_node *made_by_function(const ir_value *value, function_id function);
/* That node's first operand, or NULL. The value may be NULL. */
ir_value *operand_of(const ir_value *value, function_id function);
/* What the value reduces, if it does so with this kind over the last axis alone; else NULL. */
ir_value *reduced_row(const ir_value *value, reduce_kind kind);
/* Whether the node, which may be NULL, is a reshape or a transpose. */
bool rearranges(const ir_node *node);
/* Which axis of a tensor with x's elements in another shape is this axis of x; negative if none. */
int same_axis_in(ir_builder *b, const ir_value *reshaped, const ir_value *x, int axis);
/* Whether the node is the value's only user and lies in the region that makes it. */
bool is_private_to(const ir_value *value, const ir_node *node);
/* The same node on other inputs. */
ir_value *rebuild(ir_builder *b, const ir_node *node, ir_value *const *inputs);

/* The epilogue of a product or convolution, among attributes of that op; NULL for any other op. */
program *epilogue_in(int op, void *attributes);
bool has_epilogue(const ir_node *node);

/* Whether the value is a constant of one element, which a program can hold as a step. */
bool is_immediate(const ir_value *value);
/* Whether the value is a float constant whose elements are all one number. */
bool is_number(const ir_value *value, double *number);
bool is_exactly(const ir_value *value, double number);
/* x, if the value is function(x, number) or function(number, x) and has x's shape; else NULL. The
 * value may be NULL. */
const ir_value *beside_number(const ir_value *value, function_id function, double *number);
/* Whether `operand` cannot make `other` larger when the two broadcast. */
bool fits_within(const ir_value *operand, const ir_value *other);
/* The other operand of a product with a number, or the dividend of a quotient by one, if it has the
 * result's shape; else NULL. Multiplies `*scale` by the factor. */
ir_value *scaled_operand(const ir_value *value, double *scale);
/* Strips all such factors. */
ir_value *unscaled(ir_value *value, double *scale);

/* The constant that a node on constants gives, however large; else the value itself. */
ir_value *folded(ir_builder *b, ir_value *value);

#endif
