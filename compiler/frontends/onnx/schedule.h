/* What is worked out about a model before any node is lowered: which nodes matter, in what order,
 * and what each one calls. Everything that is unsupported is reported here, at once. */
#ifndef TVMB_COMPILER_FRONTENDS_ONNX_SCHEDULE_H
#define TVMB_COMPILER_FRONTENDS_ONNX_SCHEDULE_H

#include "compiler/frontends/onnx/lowering.h"
#include "compiler/frontends/onnx/tensor.h"

/* A name that a graph defines. */
typedef struct onnx_definition {
    size_t slot;                /* numbers the graph's definitions from 0 */
    onnx_constant *initializer; /* decoded if it is read; NULL if there is none */
    struct onnx_step *producer; /* NULL for an input or initializer */
    bool is_read;
} onnx_definition;

/* A node that the outputs depend on. */
typedef struct onnx_step {
    const onnx_node *node;
    const char *source;
    onnx_names reads;         /* its inputs, then what its subgraphs take from around them */
    const onnx_operator *row; /* NULL if it calls a function */
    const onnx_function *function;
    int opset;

    /* While the schedule is made: */
    bool is_live;
    bool is_open;
    bool is_placed;
    size_t next_read;
} onnx_step;

typedef struct onnx_schedule {
    table definitions;
    ARRAY(onnx_step *) steps; /* each after those that it reads */
    onnx_names captures;      /* the names that it reads and does not define */
    bool is_complete;
} onnx_schedule;

/* Gives a schedule to the main graph, and to every subgraph and function that it reaches. */
void onnx_schedule_model(import_job *job, onnx_model *model);

/* NULL if the graph does not define the name. */
onnx_definition *onnx_definition_of(const onnx_graph *graph, const char *name);

#endif
