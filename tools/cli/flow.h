/* A function's graph and the size of its arena, recovered from its bytecode. */
#ifndef TVMB_TOOLS_CLI_FLOW_H
#define TVMB_TOOLS_CLI_FLOW_H

#include "compiler/ir/dim.h"
#include "loader/image.h"
#include "tools/cli/symbols.h"

/* What is known of a register. */
typedef struct flow_value {
    struct flow_node *source; /* NULL for what follows from shapes alone */
    register_kind kind;
    dim size; /* of an integer */

    tvmb_dtype dtype; /* of a tensor; 0 if it is not known */
    int rank;
    const dim *shape;        /* NULL if it is not known */
    struct flow_value *base; /* of a view, the register that it looks into */
} flow_value;

typedef enum flow_kind {
    FLOW_PARAMETER,
    FLOW_CONSTANT,
    FLOW_KERNEL,
    FLOW_STEP,      /* any other instruction */
    FLOW_CONDITION, /* of a branch, or of a loop's next trip */
    FLOW_JOIN,      /* a value of either branch */
    FLOW_CARRIED,   /* its operands come from before the loop, and from the last trip */
} flow_kind;

typedef struct flow_node {
    flow_kind kind;
    size_t number;
    const char *title;
    const char *detail; /* these two may be NULL */
    const char *origin; /* in the model */
    ARRAY(flow_value) operands;
    bool is_needed; /* else it only helps to size a tensor, or nothing reads it */
} flow_node;

/* A function, a loop, a branch or one of its two sides. */
typedef struct flow_region {
    const char *title;
    const flow_node *guard; /* of a side, the condition that chooses it */
    ARRAY(flow_node *) nodes;
    ARRAY(struct flow_region *) regions;
} flow_region;

typedef struct flow {
    dim_table dims;
    flow_region body;
    dim arena_size; /* in bytes, once every branch has been taken */
} flow;

/* A symbol whose size is known becomes that number. A size that only a run can tell gets a symbol
 * such as i3_at_44, for register i3 at that offset in the code. */
flow *recover_flow(arena *memory, const image *content, const image_function *function,
                   symbols known);

#endif
