/* Lowering a graph, step by step. Only the operators that hold graphs or lists need this. */
#ifndef TVMB_COMPILER_FRONTENDS_ONNX_SCOPE_H
#define TVMB_COMPILER_FRONTENDS_ONNX_SCOPE_H

#include "compiler/frontends/onnx/schedule.h"
#include "compiler/ir/control.h"

/* What all the scopes of one import share. */
typedef struct onnx_importer {
    table optionals; /* the lists that stand for optionals */
    table unrounded; /* from a 16-bit result to the f32 value that it was rounded from */
} onnx_importer;

/* A graph that ends a region: the main graph, a loop's body, or a branch that is joined with the
 * other. Graphs that are built in line within it share it, and a fork reaches to its end. */
typedef struct onnx_root {
    const onnx_graph *graph;
    ir_values results;
    ir_values carried; /* of a loop: the values whose ranks the first results must have */
    onnx_call *joiner; /* of a branch: its If */
    int forks;         /* that are open around the current step */
    int copies;        /* those of them that build what follows twice */
} onnx_root;

/* One lowering of one graph. */
typedef struct onnx_scope {
    onnx_importer *importer;
    onnx_root *root;
    const onnx_graph *graph;
    onnx_call *caller;              /* if built in line, the call whose outputs it gives */
    const struct onnx_scope *outer; /* has the values that the graph captures */
    const onnx_call *function_call; /* has the attributes that its nodes refer to */
    int depth;

    ir_value **values; /* by slot; NULL for an input that a function's caller left out */
    size_t position;   /* of the next step */
    bool is_finished;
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

/* An input beyond `inputs`, or NULL there, takes its initializer. */
ir_values onnx_lower_main_graph(ir_builder *b, onnx_importer *importer, const onnx_graph *graph,
                                ir_values inputs);
ir_values onnx_lower_body(ir_builder *b, const onnx_call *call, onnx_subgraph body,
                          ir_values inputs, ir_values carried);
/* Gives the call the results of a graph that has no inputs. */
void onnx_lower_branch(ir_builder *b, onnx_call *call, onnx_subgraph branch);
/* Lowers all that follows a call whose outputs are set, and returns the results of its root. */
ir_values onnx_lower_rest(ir_builder *b, const onnx_call *call);
/* There may be more values than the call has outputs. */
void onnx_set_outputs(ir_builder *b, onnx_call *call, ir_values values);

/* An optional is a list of at most one tensor, marked to tell it from a sequence. */
ir_value *onnx_make_optional(ir_builder *b, onnx_importer *importer, tvmb_dtype dtype,
                             ir_value *element);
bool onnx_is_optional(const onnx_importer *importer, const ir_value *value);
/* Marks those of `values` whose counterparts in `models` are marked. */
void onnx_copy_marks(ir_builder *b, onnx_importer *importer, ir_values values, ir_values models);

#endif
