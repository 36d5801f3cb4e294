/* Copying a module by building it again, so that whatever has become known is folded and proved. */
#ifndef TVMB_COMPILER_IR_COPY_H
#define TVMB_COMPILER_IR_COPY_H

#include "compiler/ir/build.h"

/* Inputs of one of the original's functions that the copy has as constants. */
typedef struct ir_bindings {
    const ir_function *function;
    const tvmb_binding *at;
    size_t count;
} ir_bindings;

/* Fills an empty module. It keeps the original alive, to share its weights. `bindings` may be NULL.
 */
void ir_module_copy(ir_module *copy, const ir_module *original, const ir_bindings *bindings);

/* Keeps the names of the original's input sizes for those inputs. Functions share their symbols, so
 * one that took such a name for a size of its own would pass its range on to the others. */
void ir_reserve_symbols(ir_module *copy, const ir_module *original);
/* Adds the original's functions to others, each under its entry of `names`. */
void ir_copy_functions(ir_module *copy, const ir_module *original, const char *const *names);

/* A constant copied from a tensor, which must have the declared dtype, rank and fixed sizes. A
 * scalar takes any tensor of one element, and RANK_UNKNOWN any shape. */
ir_value *ir_constant_from_tensor(ir_builder *b, const tvmb_tensor *tensor,
                                  const tensor_type *declared);

#endif
