/* The graph: typed SSA, where `if` and `while` are nodes that hold regions. A region's nodes are in
 * the order they run, and may use any value or symbol defined before them, in it or around it. */
#ifndef TVMB_COMPILER_IR_IR_H
#define TVMB_COMPILER_IR_IR_H

#include "compiler/ir/dim.h"
#include "kernels/ops/ops.h"

#include <stdatomic.h>
#include <tvmb/compiler.h>

typedef struct tvmb_module ir_module;
typedef struct ir_node ir_node;

/* A node's op is an op_id; or one of these, which need no kernel; or, from IR_OP_COUNT up, one that
 * was added to the module's registry. */
typedef enum ir_op {
    IR_CONSTANT = OP_COUNT, /* no attributes: the value holds the data */
    IR_RESHAPE,             /* (x), shape_attributes */
    IR_BROADCAST,           /* (x), shape_attributes: each axis of x is 1 or already that size */
    IR_TRANSPOSE,           /* (x), transpose_attributes */
    IR_SLICE,               /* (x), slice_attributes */
    IR_DIMS,                /* (), dims_attributes: an integer or bool vector made of dims */
    IR_READ,                /* (x), read_attributes: binds a symbol to an element; no outputs */
    IR_CHECK,               /* (), check_attributes: fails with the node's message; no outputs */
    IR_CALLBACK,            /* (tensors...): shows them to the host program, for an i64 reply */
    IR_IF,                  /* (condition): the results of region 0 if true, else of region 1 */
    IR_WHILE,               /* (condition, carried...): the region maps carried... to both anew */
    IR_LIST_EMPTY,          /* (), list_empty_attributes */
    IR_LIST_LENGTH,         /* (list), read_attributes: binds a symbol; no outputs */
    IR_LIST_GET,            /* (list), position_attributes */
    IR_LIST_INSERT,         /* (list, x), position_attributes */
    IR_LIST_ERASE,          /* (list), position_attributes */
    IR_OP_COUNT
} ir_op;

typedef struct shape_attributes {
    dim_list shape;
} shape_attributes;

/* Axis i of the result is axis order[i] of x. */
typedef struct transpose_attributes {
    int_list order;
} transpose_attributes;

/* Element i of each axis is element start + i * step of x, which must exist. */
typedef struct slice_attributes {
    dim_list starts;
    dim_list sizes;
    dim_list steps;
} slice_attributes;

typedef struct dims_attributes {
    int64_t dtype;
    dim_list elements;
} dims_attributes;

typedef struct read_attributes {
    dim symbol;
    int64_t index; /* row-major */
} read_attributes;

typedef struct check_attributes {
    int64_t relation;
    dim left;
    dim right;
} check_attributes;

typedef struct list_empty_attributes {
    int64_t dtype;
} list_empty_attributes;

/* Counted from 0, and checked at run time. */
typedef struct position_attributes {
    dim position;
} position_attributes;

/* The name, schema and operand limits of any op. */
const op_info *ir_op_info(const ir_module *module, int op);
/* -1 for an unknown name. */
int ir_op_from_name(const ir_module *module, const char *name);
/* The op at this index of the registry, or -1 for -1. */
int ir_op_from_registry(int index);

static inline bool ir_calls_kernel(int op)
{
    return op < OP_COUNT || op >= IR_OP_COUNT;
}

/* The rank of a list that has never held an item. */
enum {
    RANK_UNKNOWN = -1
};

/* A tensor, or a list of tensors of this dtype and rank whose dims may be DIM_VARIES. */
typedef struct ir_value {
    tvmb_dtype dtype;
    int rank;
    const dim *shape;
    bool is_list;
    uint16_t binds; /* a bit for each axis whose dim is a symbol that this value gives its size */

    const void *data; /* a constant's elements, aligned to their size; else NULL */
    tvmb_layout layout;

    ir_node *node;    /* NULL for a parameter */
    const char *name; /* may be NULL, except for a function's inputs */
    uint32_t id;      /* unique in the module, and below its value_count */

    /* For passes: see compiler/passes/rewrite.h. */
    int uses;
    struct ir_value *replacement;
} ir_value;

typedef struct ir_region {
    ARRAY(ir_value *) parameters;
    ARRAY(ir_value *) results;
    ir_node *first;
    ir_node *last;
} ir_region;

struct ir_node {
    int op;
    const op_info *info;
    void *attributes;
    ir_value **inputs;
    ir_value **outputs;
    int input_count;
    int output_count;
    ir_region *regions[2];
    const char *source;  /* where it came from, as in `node "/fc/Gemm" (Gemm)`; may be NULL */
    const char *message; /* of a check */

    ir_region *parent;
    ir_node *previous;
    ir_node *next;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `node` is declared here. */
#define IR_FOR_EACH_NODE(node, region) \
    for (ir_node *node = (region)->first; (node); (node) = (node)->next)
/* NOLINTEND(bugprone-macro-parentheses) */

/* What one of a function's results is for. */
typedef struct ir_output {
    const char *name; /* of the output, or of the input that it overwrites */
    bool updates_input;
} ir_output;

typedef struct ir_function {
    const char *name;
    ir_region *body;          /* its parameters are the inputs, and its results are tensors */
    ARRAY(ir_output) outputs; /* one for each result */
    table input_numbers;      /* by name, from 1 */
    table input_symbols;      /* the set of those that the inputs bind */
    table updated_inputs;     /* a set of names */
} ir_function;

typedef struct ir_metadata {
    const char *key;
    const char *value;
} ir_metadata;

struct tvmb_module {
    arena memory;
    dim_table dims;
    tvmb_registry *registry;
    ARRAY(ir_function *) functions;
    table functions_by_name;
    ARRAY(ir_metadata) metadata;
    const tvmb_compile_options *options; /* while passes run */
    uint32_t value_count;
    size_t node_count; /* that have ever been made */
    atomic_int references;
};

/* Makes an empty module, runs `fill` on it under arena_protect, and keeps it only on success. */
TVMB_MUST_USE tvmb_status ir_module_create(tvmb_registry *registry,
                                           void (*fill)(ir_module *module, void *argument),
                                           void *argument, ir_module **module);
/* Names and metadata are copied. */
ir_function *ir_add_function(ir_module *module, const char *name);
void ir_add_metadata(ir_module *module, const char *key, const char *value);
/* These give NULL if there is none. */
ir_function *ir_find_function(const ir_module *module, const char *name);
ir_value *ir_find_input(const ir_function *function, const char *name);
bool ir_is_updated(const ir_function *function, const char *input);
/* The readable form. */
void ir_print(text *out, const ir_module *module);

/* ---- Questions about values ---- */

tensor_type ir_type_of(const ir_value *value);
/* As in "f32[batch, 3]". */
void ir_print_type(text *out, const dim_table *dims, const ir_value *value);
const char *ir_type_string(ir_module *module, const ir_value *value);
bool ir_same_shape(const ir_value *left, const ir_value *right);
/* The number of elements, or -1 if it is not fixed. */
int64_t ir_static_count(const ir_value *value);
/* A constant as kernels take it. */
tvmb_view ir_constant_view(const ir_value *constant);
/* Whether every element is known to be one number, even through views. */
bool ir_is_splat(const ir_value *value, scalar *element);
/* The node that makes the value, if it has this op; else NULL. */
ir_node *ir_made_by(const ir_value *value, int op);
/* Which of its node's outputs the value is. */
int ir_output_index(const ir_value *value);
/* The function, if the node is a map that only applies one to its inputs in order; else FN_COUNT.
 */
function_id ir_function_of(const ir_node *node);

#endif
