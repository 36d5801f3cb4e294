/* Lowering a graph, step by step. Only the operators that hold graphs or lists need this. */
#ifndef TVMB_COMPILER_FRONTENDS_ONNX_SCOPE_H
#define TVMB_COMPILER_FRONTENDS_ONNX_SCOPE_H

#include "compiler/frontends/onnx/schedule.h"
#include "compiler/ir/control.h"

enum {
    ONNX_MAX_GUESSES = 4
};

/* What all the scopes of one import share. */
typedef struct onnx_importer {
    table optionals;   /* the lists that stand for optionals */
    size_t steps_left; /* functions, loops and forks all repeat steps, so the total is bounded */

    /* The forks that a subgraph could not settle, and a bit for each to take the other way. */
    const onnx_step *guesses[ONNX_MAX_GUESSES];
    int guess_count;
    unsigned reversed_guesses;
} onnx_importer;

/* One lowering of one graph. */
typedef struct onnx_scope {
    onnx_importer *importer;
    const onnx_graph *graph;
    const struct onnx_scope *outer; /* has the values that the graph captures */
    const onnx_call *function_call; /* has the attributes that its nodes refer to */
    int depth;                      /* of scopes */
    int forks;                      /* that are open around the current step */
    int copies;                     /* those of them that build what follows twice */

    ir_value **values; /* by slot; NULL for an input that a function's caller left out */
    size_t position;   /* of the next step */
    bool is_finished;
    ir_values results;
} onnx_scope;

/* A graph attribute, with the scope that it was written in. */
typedef struct onnx_subgraph {
    const onnx_graph *graph;
    const onnx_scope *home;
} onnx_subgraph;

/* Follows references to the attributes of functions. NULL if absent. */
const onnx_attribute *onnx_find_attribute(const onnx_call *call, const char *name,
                                          onnx_attribute_type type);
onnx_subgraph onnx_graph_attribute(const onnx_call *call, const char *name);
/* A tensor or list that the node must have. */
ir_value *onnx_any_input(const onnx_call *call, int index);

/* Lowers `scope->graph`. An input beyond `inputs`, or NULL there, takes its initializer. */
ir_values onnx_lower_graph(ir_builder *b, onnx_scope *scope, ir_values inputs);
ir_values onnx_lower_subgraph(ir_builder *b, const onnx_call *call, onnx_subgraph subgraph,
                              ir_values inputs);
/* Lowers all that follows a call whose outputs are set, and returns the graph's results. */
ir_values onnx_lower_rest(ir_builder *b, const onnx_call *call);

/* What work threw. It holds no status, so a later throw leaks nothing. */
typedef struct onnx_failure {
    tvmb_code code;
    const char *message;
    size_t position; /* for the caller: how far through a graph the work came */
} onnx_failure;

/* As ir_try. */
onnx_failure onnx_try(ir_builder *b, void (*work)(void *), void *argument);

/* An optional is a list of at most one tensor, marked to tell it from a sequence. */
ir_value *onnx_make_optional(ir_builder *b, onnx_importer *importer, tvmb_dtype dtype,
                             ir_value *element);
bool onnx_is_optional(const onnx_importer *importer, const ir_value *value);
/* Marks those of `values` whose counterparts in `models` are marked. */
void onnx_copy_marks(ir_builder *b, onnx_importer *importer, ir_values values, ir_values models);

#endif
