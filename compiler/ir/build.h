/* The builder: the one way that front ends and passes make nodes. It types each node by its shape
 * rule, adds a run-time check for whatever the rule needs and cannot prove, and evaluates small
 * constants and shape arithmetic on the spot, so what it returns may be a constant or an existing
 * value. Bad operands throw (see arena.h), with the builder's source in the message. */
#ifndef TVMB_COMPILER_IR_BUILD_H
#define TVMB_COMPILER_IR_BUILD_H

#include "compiler/ir/ir.h"

typedef struct ir_builder {
    ir_module *module;
    arena *memory;   /* the module's */
    dim_table *dims; /* the module's */
    ir_region *region;
    ir_node *before;    /* new nodes go before this one, or last if it is NULL */
    const char *source; /* given to new nodes; must live as long as the module */
    int depth;          /* of nested regions */
    int rebuilds;       /* how often the loops around the region have had it built before */
} ir_builder;

ir_builder ir_builder_at_end(ir_module *module, ir_region *region);

_Noreturn PRINTF_LIKE(3) void ir_fail(ir_builder *b, tvmb_code code, const char *format, ...);
/* Runs `work`. If it throws, the nodes that it added are removed, the builder is as it was, and the
 * status is returned for the caller to free or throw. A final failure is thrown on. */
TVMB_MUST_USE tvmb_status ir_try(ir_builder *b, void (*work)(void *), void *argument);

/* ---- Signatures ---- */

/* Each dim is a size or a symbol. The name is copied. */
ir_value *ir_add_input(ir_module *module, ir_function *function, const char *name,
                       const tensor_type *type);
void ir_add_output(ir_module *module, ir_function *function, ir_output output, ir_value *value);

/* ---- Any op ---- */

/* For every op but constant, read, check, if, while and list_length, which have calls of their own.
 * The attributes, programs included, are copied. */
void ir_emit_all(ir_builder *b, int op, const void *attributes, ir_value *const *inputs, int count,
                 ir_value **outputs);
/* The same, for an op of one output. */
ir_value *ir_emit(ir_builder *b, int op, const void *attributes, ir_value *const *inputs,
                  int count);

/* Spell out operands and lists: ir_emit(b, OP_PAD, &pad, VALUES(x, zero)), ir_reshape(b, x,
 * LIST(rows, 4)). */
#define VALUES(...) (ir_value *[]){__VA_ARGS__}, (int)COUNT_OF(((ir_value *[]){__VA_ARGS__}))
#define LIST(...) ((int_list){COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

/* Throws if the list would pass TVMB_MAX_RANK. */
void ir_list_push(ir_builder *b, int_list *list, int64_t item);
dim_list ir_shape_of(const ir_value *x);

/* ---- Constants ---- */

/* Row-major `data` must live as long as the module. It is copied only if misaligned. */
ir_value *ir_constant(ir_builder *b, tvmb_dtype dtype, dim_list shape, const void *data);
/* Rank-0 constants of any dtype, converted as by a cast. */
ir_value *ir_number(ir_builder *b, tvmb_dtype dtype, double number);
ir_value *ir_integer(ir_builder *b, tvmb_dtype dtype, int64_t number);

/* ---- Between tensors and dims ---- */

/* A vector, or a rank-0 tensor, of these dims in any dtype. */
ir_value *ir_from_dims(ir_builder *b, tvmb_dtype dtype, const dim *elements, int count);
ir_value *ir_from_dim(ir_builder *b, tvmb_dtype dtype, dim element);
/* The elements of a small integer or bool tensor, if the compiler knows them all; else NULL. */
const dim *ir_known_dims(ir_builder *b, const ir_value *x);
/* An element of an integer or bool tensor of fixed shape: its expression if that is known, else a
 * fresh symbol read at run time. The symbol is checked to lie in `range`. */
dim ir_to_dim(ir_builder *b, ir_value *x, int64_t index, dim_range range);
/* Always a fresh symbol. The range of a bool is 0 to 1, whatever is asked. */
dim ir_read(ir_builder *b, ir_value *x, int64_t index, dim_range range);

/* Throws if the relation is provably false, and checks it at run time unless provably true. */
PRINTF_LIKE(5)
void ir_require(ir_builder *b, dim_relation relation, dim left, dim right, const char *format, ...);
/* Always a run-time check, even if it must fail: for a branch that cannot run. */
void ir_check(ir_builder *b, const check_attributes *check, const char *message);

/* ---- Views ---- */

ir_value *ir_reshape(ir_builder *b, ir_value *x, dim_list shape);
ir_value *ir_broadcast(ir_builder *b, ir_value *x, dim_list shape);
ir_value *ir_transpose(ir_builder *b, ir_value *x, int_list order);
/* Along one axis. */
ir_value *ir_slice(ir_builder *b, ir_value *x, int axis, dim start, dim size, dim step);

/* ---- Elementwise: operands broadcast, and no dtype is promoted ---- */

ir_value *ir_unary(ir_builder *b, function_id function, ir_value *x);
ir_value *ir_binary(ir_builder *b, function_id function, ir_value *left, ir_value *right);
ir_value *ir_select(ir_builder *b, ir_value *condition, ir_value *if_true, ir_value *if_false);
ir_value *ir_cast(ir_builder *b, ir_value *x, tvmb_dtype dtype);
ir_value *ir_bitcast(ir_builder *b, ir_value *x, tvmb_dtype dtype);

/* ---- The commonest other ops ---- */

ir_value *ir_iota(ir_builder *b, tvmb_dtype dtype, dim count);
/* Of any number of values. */
ir_value *ir_concat(ir_builder *b, ir_value *const *parts, int count, int axis);
/* The axes, in any order, stay with size 1. */
ir_value *ir_reduce(ir_builder *b, reduce_kind kind, ir_value *x, int_list axes);

#endif
