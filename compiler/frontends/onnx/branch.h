/* Nodes that go one of two ways, by a condition that may be known only at run time. */
#ifndef TVMB_COMPILER_FRONTENDS_ONNX_BRANCH_H
#define TVMB_COMPILER_FRONTENDS_ONNX_BRANCH_H

#include "compiler/frontends/onnx/scope.h"

/* Sets the call's outputs for one value of the condition. It may be called several times. */
typedef void onnx_way(ir_builder *b, onnx_call *call, bool condition, void *state);

typedef struct onnx_ways {
    ir_value *condition; /* a bool tensor of one element */
    bool likely;         /* its value in a typical run, for when only one way can be kept */
    onnx_way *way;
    void *state;
    bool needs_likely; /* the other way is never kept in its place */
} onnx_ways;

/* Whether a condition has this value whatever the inputs. */
bool onnx_is_known(ir_builder *b, const ir_value *condition, bool value);

/* Joins the two ways right after the node, or forks if their outputs differ in rank. A way that
 * cannot be typed becomes a failure at run time, if it is taken. */
void onnx_branch(ir_builder *b, onnx_call *call, const onnx_ways *ways);

/* For ways whose outputs differ in rank: each is tried with all that follows it in its root. Both
 * are kept if the root's results then agree; otherwise one is, behind a check. A way may fork. */
void onnx_fork(ir_builder *b, onnx_call *call, const onnx_ways *ways);

#endif
