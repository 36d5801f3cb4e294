/* Working out at compile time what an op gives. */
#ifndef TVMB_COMPILER_IR_FOLD_H
#define TVMB_COMPILER_IR_FOLD_H

#include "compiler/ir/build.h"

/* An op on operands that have passed its shape rule, which gave `types`. */
typedef struct ir_application {
    int op;
    const op_info *info;
    const void *attributes;
    ir_value *const *inputs;
    int input_count;
    const tensor_type *types;
} ir_application;

/* Of a node whose one output has this type. */
static inline ir_application application_of(const ir_node *node, const tensor_type *type)
{
    return (ir_application){node->op,     node->info,        node->attributes,
                            node->inputs, node->input_count, type};
}

/* The most elements that a computed tensor of dims has: enough for the pads of any rank, twice. */
enum {
    MAX_KNOWN_DIMS = 4 * TVMB_MAX_RANK
};

/* Whether tensors of this dtype are evaluated as dims. */
bool holds_dims(tvmb_dtype dtype);
/* The dim that an element of such a dtype holds once it is given `value`. */
dim narrow_dim(ir_builder *b, tvmb_dtype dtype, dim value);

/* The bytes of all the outputs, or -1 if that is not fixed. */
int64_t fold_result_size(const ir_application *applied);
/* Whether those, and the attributes, are fixed. */
bool fold_can_run(const ir_application *applied);
/* What fold_constants would take; infinite if it would not fold, or if only the elements can tell.
 */
op_cost fold_cost(const ir_application *applied);

/* These set `outputs` and return true, or do nothing. */

/* Runs the op's kernel on constants. If it fails on them, that is left for run time to report. */
bool fold_constants(ir_builder *b, const ir_application *applied, ir_value **outputs);
/* Evaluates the op on small tensors of dims. */
bool fold_dims(ir_builder *b, const ir_application *applied, ir_value **outputs);

/* Runs the op on host views, into row-major memory of the arena. False if its kernel fails. */
bool fold_run(ir_builder *b, const ir_application *applied, const tvmb_view *inputs,
              tvmb_view *outputs);

#endif
