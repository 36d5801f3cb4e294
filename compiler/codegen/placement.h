/* Where each value lives at run time. This is settled before any instruction is made. */
#ifndef TVMB_COMPILER_CODEGEN_PLACEMENT_H
#define TVMB_COMPILER_CODEGEN_PLACEMENT_H

#include "compiler/ir/strides.h"

typedef enum home {
    HOME_GIVEN,    /* a constant, or an input of the function */
    HOME_VIEW,     /* in the storage of its root */
    HOME_DIMS,     /* formulas, made a tensor only if a kernel wants one */
    HOME_SCALAR,   /* an integer or float register, likewise */
    HOME_ARENA,    /* a slot of a segment */
    HOME_POOL,     /* counted storage: it passes through control flow, a list or the result */
    HOME_GROWN,    /* pooled: its node's first operand, lengthened in place where possible */
    HOME_IN_PLACE, /* pooled: its node's first operand, overwritten where possible */
} home;

/* Slots that lie side by side in one block, whose sizes are all known when the first is needed. */
typedef struct arena_segment {
    uint32_t index;
    dim size;
    int64_t ready; /* the time, in its region, at which it is reserved */
    bool reserved; /* by the code so far */
} arena_segment;

/* Memory that tensors of disjoint lifetimes take in turn. */
typedef struct arena_slot {
    arena_segment *segment;
    dim size;
    dim offset;
} arena_slot;

typedef struct placement {
    home home;
    ir_value *root;      /* the value that owns the storage: itself, unless it is a view */
    ir_strides *strides; /* of a view, within its root */
    ir_value *dense;     /* its row-major copy, once one has been needed */
    arena_slot *slot;    /* in HOME_ARENA */
    dim offset;          /* there, from the start of the segment */
    const ir_node *last; /* in HOME_ARENA: the last node of its region that uses it */
    uint32_t output;     /* one more than the output that it is; else 0 */
    bool is_cache;       /* an input that may be appended to in place */

    /* Filled in as the code is made. Registers are 0 until then. */
    int depth;
    uint32_t tensor; /* or list */
    uint32_t scalar;
} placement;

typedef struct placements {
    ir_module *module;
    ARRAY(placement *) by_id;
    uint32_t segment_count; /* of the function at hand */
} placements;

placement *placement_of(placements *all, const ir_value *value);

/* Whether control flow passes the value in a scalar register. */
bool passes_as_scalar(const ir_value *value);

/* Gives every value a home, adding copies where an op needs row-major elements. */
void place_values(placements *all, ir_function *function);
/* Moves checks as early as they can go, and gives each value in HOME_ARENA a slot. */
void plan_arena(placements *all, ir_region *region);

#endif
