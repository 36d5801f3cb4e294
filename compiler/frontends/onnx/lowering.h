/* What an ONNX operator is to the importer: one function that lowers a node to primitives, and one
 * row that names it. Each file of operators has its own rows, which operators.c gathers.
 *
 * Whatever is wrong with a node throws, with the node's name in the message. A lowering refuses
 * with ir_fail: TVMB_UNSUPPORTED for a valid node that it cannot express, else TVMB_INVALID_MODEL.
 */
#ifndef TVMB_COMPILER_FRONTENDS_ONNX_LOWERING_H
#define TVMB_COMPILER_FRONTENDS_ONNX_LOWERING_H

#include "compiler/ir/compose.h"

/* One node being lowered. */
typedef struct onnx_call {
    int opset;   /* the version of the operator's domain that the model imports */
    int variant; /* from the operator's row */
    int input_count;
    int output_count; /* both count the slots that are left blank */

    ir_value **inputs;
    ir_value **outputs;
    ir_builder *b;
    const struct onnx_step *step;
    struct onnx_scope *scope;
    bool is_joining; /* see branch.c */
    bool must_fork;
} onnx_call;

typedef void onnx_lowering(ir_builder *b, onnx_call *call);

/* A file's rows end with {0}. */
typedef struct onnx_operator {
    const char *name;
    int64_t since; /* the first opset whose meaning the lowering implements */
    onnx_lowering *lower;
    int64_t variant;    /* tells apart the operators that share a lowering */
    const char *limits; /* what it refuses, as a phrase for the manual; NULL for nothing */
} onnx_operator;

/* ---- Inputs and outputs ---- */

/* A tensor that the node must have. */
ir_value *onnx_input(const onnx_call *call, int index);
/* The same, and of this rank. */
ir_value *onnx_input_of_rank(const onnx_call *call, int index, int rank);
/* NULL if it is left out. */
ir_value *onnx_optional_input(const onnx_call *call, int index);
/* An input of one element, as a tensor of rank 0. NULL if it is left out. */
ir_value *onnx_optional_scalar(const onnx_call *call, int index);
ir_value *onnx_as_scalar(ir_builder *b, ir_value *x);

/* False if the node leaves the output out, or nothing reads it. */
bool onnx_wants_output(const onnx_call *call, int index);
/* Every wanted output must be set. Setting another does nothing. */
void onnx_set_output(onnx_call *call, int index, ir_value *value);

/* A chain of arithmetic on 16-bit floats runs in f32 and is rounded where it ends, as ONNX Runtime
 * does on CPUs; the node tests rely on that. The first gives such an input as f32, unrounded if it
 * continues a chain, and any other as it is. The second sets output 0 to `wide` cast to `dtype`. */
ir_value *onnx_wide_input(const onnx_call *call, int index);
void onnx_set_rounded_output(onnx_call *call, ir_value *wide, tvmb_dtype dtype);

/* ---- Attributes. One of the wrong type throws. ---- */

bool onnx_has(const onnx_call *call, const char *name);
int64_t onnx_int(const onnx_call *call, const char *name, int64_t fallback);
int64_t onnx_required_int(const onnx_call *call, const char *name);
double onnx_float(const onnx_call *call, const char *name, double fallback);
const char *onnx_string(const onnx_call *call, const char *name, const char *fallback);
/* The position of a string among `choices`, which end with NULL. The first is the default. */
int onnx_choice(const onnx_call *call, const char *name, const char *const *choices);
/* An attribute that holds a TensorProto.DataType. Those that tvmb lacks are refused by name. With
 * a fallback of 0 it is required. */
tvmb_dtype onnx_dtype(const onnx_call *call, const char *name, tvmb_dtype fallback);
/* A constant, or NULL. */
ir_value *onnx_tensor(const onnx_call *call, const char *name);

/* Lists of any length, which is 0 if the attribute is absent. */
const int64_t *onnx_ints(const onnx_call *call, const char *name, int *count);
const float *onnx_floats(const onnx_call *call, const char *name, int *count);
const char *const *onnx_strings(const onnx_call *call, const char *name, int *count);
/* A list of at most TVMB_MAX_RANK numbers, all far enough from overflow to serve as dims. */
int_list onnx_int_list(const onnx_call *call, const char *name);
/* An f32 or i64 vector, or NULL. */
ir_value *onnx_floats_as_tensor(const onnx_call *call, const char *name);
ir_value *onnx_ints_as_tensor(const onnx_call *call, const char *name);
/* The same, of an attribute that became input `index` in opset `since`. */
ir_value *onnx_moved_ints(const onnx_call *call, const char *name, int index, int since);

/* ---- Axes and sizes ---- */

/* Counts a negative axis from the end, and throws unless it is then below `rank`. */
int onnx_axis(ir_builder *b, int64_t axis, int rank);
/* The number of elements of a list of sizes or axes, which must be fixed. */
int onnx_length(ir_builder *b, const ir_value *x);
/* The elements of an integer tensor of fixed shape: expressions where they are known, and symbols
 * read at run time elsewhere. Each is checked to lie in `range`. */
const dim *onnx_dims(ir_builder *b, ir_value *x, dim_range range, int *count);
/* The same, for at most TVMB_MAX_RANK elements, and for exactly one. */
dim_list onnx_dim_list(ir_builder *b, ir_value *x, dim_range range);
dim onnx_dim(ir_builder *b, ir_value *x, dim_range range);

#endif
