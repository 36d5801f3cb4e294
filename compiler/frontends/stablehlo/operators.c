/* Gathers the rows of each file of ops. */
#include "compiler/frontends/stablehlo/operators.h"

#include <string.h>

#define GROUP(group) hlo_##group##_operators,
const hlo_operator *const hlo_operator_groups[] = {HLO_OPERATOR_GROUPS(GROUP) NULL};

const hlo_operator *hlo_find_operator(const char *name)
{
    for (const hlo_operator *const *group = hlo_operator_groups; *group; group++) {
        for (const hlo_operator *row = *group; row->name; row++) {
            if (strcmp(row->name, name) == 0)
                return row;
        }
    }
    return NULL;
}
