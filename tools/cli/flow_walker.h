/* The state of one pass through a function's bytecode, with formulas and nodes in the registers. */
#ifndef TVMB_TOOLS_CLI_FLOW_WALKER_H
#define TVMB_TOOLS_CLI_FLOW_WALKER_H

#include "tools/cli/flow.h"

typedef struct flow_walker {
    arena *memory;
    const image *content;
    const image_function *function;
    dim_table *dims;
    flow_value *registers[REGISTER_KINDS];
    flow_value discarded; /* takes the result of an instruction that has none */
    dim *segments;
    flow_region *region;
    ARRAY(flow_node *) nodes;
} flow_walker;

/* Fills the registers of the constants and inputs. */
void flow_start(flow_walker *w, symbols known);
/* Follows one instruction, other than where it jumps to. Returns its node, or NULL. */
flow_node *flow_step(flow_walker *w, size_t offset);
flow_node *flow_add_node(flow_walker *w, flow_kind kind, const char *title);
/* Forgets the register's shape, and gives an integer a symbol of its own. */
void flow_forget(flow_walker *w, flow_value *place, size_t offset);

#endif
