/* Gathers the rows of each file of operators. */
#include "compiler/frontends/onnx/operators.h"

#include <string.h>

#define GROUP(domain, group) {domain, onnx_##group##_operators},
const onnx_operator_group onnx_operator_groups[] = {ONNX_OPERATOR_GROUPS(GROUP){0}};

const onnx_operator *onnx_find_operator(const char *domain, const char *name)
{
    for (const onnx_operator_group *group = onnx_operator_groups; group->rows; group++) {
        if (strcmp(group->domain, domain) != 0)
            continue;
        for (const onnx_operator *row = group->rows; row->name; row++) {
            if (strcmp(row->name, name) == 0)
                return row;
        }
    }
    return NULL;
}
