/* The ops that users can name, in the JSON form and through the public builder: the primitives, the
 * elementwise functions, and a few compositions. Each has a schema, so readers need no cases. */
#ifndef TVMB_COMPILER_IR_NAMED_OPS_H
#define TVMB_COMPILER_IR_NAMED_OPS_H

#include "compiler/ir/control.h"

typedef struct named_op {
    op_info info;
    ir_value *(*compose)(ir_builder *b, int id, const void *attributes, ir_values inputs);
    int id; /* a primitive's op, or an elementwise function */
} named_op;

/* False for an unknown name, and for the ops that have builder calls of their own. */
bool named_op_find(const ir_module *module, const char *name, named_op *op);
ir_values named_op_emit(ir_builder *b, const named_op *op, const void *attributes,
                        ir_values inputs);

#endif
