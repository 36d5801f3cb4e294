/* An ONNX model as its file states it: the messages of onnx.proto that inference needs. Strings
 * are never NULL, and tensors are left undecoded in the file. */
#ifndef TVMB_COMPILER_FRONTENDS_ONNX_MODEL_H
#define TVMB_COMPILER_FRONTENDS_ONNX_MODEL_H

#include "compiler/frontends/onnx/wire.h"
#include "compiler/ir/ir.h"

typedef struct onnx_graph onnx_graph;
typedef ARRAY(const char *) onnx_names;

/* A TensorProto or SparseTensorProto. */
typedef struct onnx_constant {
    const char *name;
    byte_span message;
    bool is_sparse;
    bool is_only_dequantized; /* so 4-bit integers may become bytes */

    /* Set by onnx_decode. */
    tvmb_dtype dtype;
    dim_list shape;
    const void *data;
} onnx_constant;

typedef struct onnx_dimension {
    int64_t size; /* negative if not given */
    const char *name;
} onnx_dimension;

typedef enum onnx_type_kind {
    ONNX_UNTYPED,
    ONNX_TENSOR,
    ONNX_SEQUENCE,
    ONNX_OTHER_TYPE,
} onnx_type_kind;

typedef struct onnx_type {
    onnx_type_kind kind;
    bool is_optional;
    /* Of a tensor: */
    int64_t element_type;
    bool has_shape;
    ARRAY(onnx_dimension) shape;
} onnx_type;

/* An input or output of a graph. */
typedef struct onnx_port {
    const char *name;
    onnx_type type;
} onnx_port;

/* Numbered as AttributeProto.AttributeType. A sparse tensor counts as a tensor. */
typedef enum onnx_attribute_type {
    ONNX_ATTRIBUTE_OTHER = 0,
    ONNX_ATTRIBUTE_FLOAT = 1,
    ONNX_ATTRIBUTE_INT = 2,
    ONNX_ATTRIBUTE_STRING = 3,
    ONNX_ATTRIBUTE_TENSOR = 4,
    ONNX_ATTRIBUTE_GRAPH = 5,
    ONNX_ATTRIBUTE_FLOATS = 6,
    ONNX_ATTRIBUTE_INTS = 7,
    ONNX_ATTRIBUTE_STRINGS = 8,
    ONNX_ATTRIBUTE_TYPE = 13,
} onnx_attribute_type;

typedef struct onnx_attribute {
    const char *name;
    const char *reference; /* if not empty, the attribute of the enclosing function that it is */
    onnx_attribute_type type;
    float real;
    int64_t integer;
    const char *string;
    wire_floats reals;
    wire_integers integers;
    onnx_names strings;
    onnx_constant *tensor;
    onnx_graph *graph;
    onnx_type *value_type;
} onnx_attribute;

typedef ARRAY(onnx_attribute) onnx_attributes;

typedef struct onnx_node {
    const char *name;
    const char *op_type;
    const char *domain; /* the default one is always "" */
    const char *overload;
    onnx_names inputs;
    onnx_names outputs;
    onnx_attributes attributes;
} onnx_node;

struct onnx_graph {
    ARRAY(onnx_node) nodes;
    ARRAY(onnx_constant) initializers;
    ARRAY(onnx_port) inputs;
    ARRAY(onnx_port) outputs;
    size_t encoded_size;
    struct onnx_schedule *schedule; /* see schedule.h */
};

typedef struct onnx_opset {
    const char *domain;
    int64_t version;
} onnx_opset;

typedef ARRAY(onnx_opset) onnx_opsets;

typedef struct onnx_function {
    const char *name;
    const char *domain;
    const char *overload;
    onnx_graph body;
    onnx_attributes defaults;
    onnx_opsets opsets;
} onnx_function;

typedef struct onnx_model {
    onnx_graph *graph;
    onnx_opsets opsets;
    ARRAY(onnx_function) functions;
    ARRAY(ir_metadata) metadata;
} onnx_model;

onnx_model onnx_read_model(arena *memory, byte_span content);
/* A StringStringEntryProto. */
ir_metadata onnx_read_entry(wire field);

/* Throws if graphs lie so deep in one another that the stack is at risk. */
void onnx_check_depth(arena *memory, int depth);

_Noreturn PRINTF_LIKE(3) void onnx_fail(arena *memory, tvmb_code code, const char *format, ...);

#endif
