/* Pictures of compiled models, for Graphviz. */
#ifndef TVMB_TOOLS_CLI_DOT_H
#define TVMB_TOOLS_CLI_DOT_H

#include "tools/cli/flow.h"

/* Each function, branch and loop is a cluster. */
void print_dot(invocation *call, const image *content, symbols known);

#endif
