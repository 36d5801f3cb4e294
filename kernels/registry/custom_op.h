/* Ops that a program or a plug-in defines. */
#ifndef TVMB_KERNELS_REGISTRY_CUSTOM_OP_H
#define TVMB_KERNELS_REGISTRY_CUSTOM_OP_H

#include "kernels/ops/ops.h"

enum {
    CUSTOM_MAX_ATTRIBUTES = 8
};

/* To everything else it is one more op_info, with a schema and a rule like any other. */
typedef struct custom_op {
    op_info info;
    tvmb_op_definition definition;
    attribute_info schema[CUSTOM_MAX_ATTRIBUTES + 1];
    char name[]; /* "domain::name@version" */
} custom_op;

/* The op goes to free(). */
TVMB_MUST_USE tvmb_status custom_op_create(const tvmb_op_definition *definition, custom_op **op);

#endif
