/* The interface that shape rules are written over. The compiler gives them expressions and the VM
 * integers, so each op has one rule. */
#ifndef TVMB_KERNELS_OPS_SHAPE_H
#define TVMB_KERNELS_OPS_SHAPE_H

#include "kernels/ops/attributes.h"

#include <tvmb/kernel.h>

typedef tvmb_type tensor_type;

/* These mean what kernels/base/integer.h says. Comparisons give 0 or 1. */
typedef enum dim_operation {
    DIM_ADD = TVMB_DIM_ADD,
    DIM_SUBTRACT = TVMB_DIM_SUBTRACT,
    DIM_MULTIPLY = TVMB_DIM_MULTIPLY,
    DIM_FLOOR_DIVIDE = TVMB_DIM_FLOOR_DIVIDE,
    DIM_MODULO = TVMB_DIM_MODULO,
    DIM_MIN = TVMB_DIM_MIN,
    DIM_MAX = TVMB_DIM_MAX,
    DIM_BROADCAST = TVMB_DIM_BROADCAST,
    DIM_LESS,
    DIM_EQUAL,
} dim_operation;

typedef enum dim_relation {
    RELATION_EQUAL = TVMB_RELATION_EQUAL,
    RELATION_AT_MOST = TVMB_RELATION_AT_MOST,
    RELATION_BROADCASTS = TVMB_RELATION_BROADCASTS,
} dim_relation;

typedef struct shape_query shape_query;

struct shape_query {
    dim (*apply)(shape_query *query, dim_operation operation, dim left, dim right);
    /* Fails if the relation is false. The compiler leaves what it cannot decide to a check at run
     * time. `complaint` is a literal, such as "the inner dimensions differ". */
    tvmb_status (*require)(shape_query *query, dim_relation relation, dim left, dim right,
                           const char *complaint);

    const void *attributes; /* have passed attributes_verify */
    const tensor_type *inputs;
    int input_count; /* within the op's limits */
    tensor_type *outputs;
    const tvmb_op *op;
};

/* Checks everything that the op's kernels rely on, and fills in the outputs. */
typedef tvmb_status shape_rule(shape_query *query);

int64_t dim_operation_apply(dim_operation operation, int64_t left, int64_t right);
bool dim_relation_holds(dim_relation relation, int64_t left, int64_t right);

#endif
