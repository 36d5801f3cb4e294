/* When the dims of one region become known, for whatever moves nodes or plans ahead. */
#ifndef TVMB_COMPILER_IR_TIMELINE_H
#define TVMB_COMPILER_IR_TIMELINE_H

#include "compiler/ir/ir.h"

/* Starts with only `dims` set. Symbols are bound in the order that the region runs. */
typedef struct timeline {
    dim_table *dims;
    int64_t now; /* the time given to symbols as they are bound; the user advances it */
    table times;
} timeline;

/* A dim_visitor, whose state is the timeline. */
void timeline_bind(void *state, dim symbol);
/* The latest time among the dim's symbols, where one that was never bound here has time 0. */
int64_t timeline_ready(timeline *line, dim value);
/* The same over all of a node's dims, but for those that the node itself is yet to bind. */
int64_t timeline_node_ready(timeline *line, const ir_node *node);

#endif
