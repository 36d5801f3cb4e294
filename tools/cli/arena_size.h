/* How much arena a function takes, as a formula that a person can read. */
#ifndef TVMB_TOOLS_CLI_ARENA_SIZE_H
#define TVMB_TOOLS_CLI_ARENA_SIZE_H

#include "tools/cli/flow.h"

typedef struct arena_term {
    const char *name;
    const char *formula; /* NULL for a size that only a run can tell */
} arena_term;

typedef struct arena_size {
    const char *formula;
    ARRAY(arena_term) terms; /* that the formula uses; each is defined by those before it */
    bool is_formula;         /* and no plain number */
    int64_t bytes;           /* at the sizes that are known; -1 if those leave it open */
} arena_size;

arena_size measure_arena(invocation *call, const image *content, const image_function *function,
                         symbols known);

#endif
