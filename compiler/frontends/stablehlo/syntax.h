/* MLIR text once it is parsed: functions of operations, with no trace of whether they were written
 * in the pretty or the generic form. Tuples are gone, each replaced by its elements.
 *
 * Attributes have the names of the generic form. The fields of a record such as
 * #stablehlo.gather<offset_dims = [1], ...> are attributes of the operation itself, and so are the
 * nine that a convolution's [b, 0, f]x[0, i, o]->[b, 0, f] stands for (input_batch_dimension,
 * input_spatial_dimensions, ..., kernel_input_feature_dimension, ...). An enumerator such as
 * #stablehlo<comparison_direction GT> is the word GT. pretty.c has each pretty form's names. */
#ifndef TVMB_COMPILER_FRONTENDS_STABLEHLO_SYNTAX_H
#define TVMB_COMPILER_FRONTENDS_STABLEHLO_SYNTAX_H

#include "compiler/ir/ir.h"

enum {
    HLO_DYNAMIC = -1 /* a size written as ? */
};

/* Every value is a tensor: `index` and other scalars have rank 0, and a token is a bool[0]. */
typedef struct hlo_type {
    tvmb_dtype dtype;
    int rank; /* RANK_UNKNOWN for tensor<*xf32> */
    int64_t shape[TVMB_MAX_RANK];
    bool is_token;
    const char *unsupported; /* the type as written, if tvmb has no such tensors; else NULL */
} hlo_type;

typedef enum hlo_attribute_kind {
    HLO_INTEGER, /* true, false and a name with no value are 1, 0 and 1 */
    HLO_FLOAT,
    HLO_WORD,       /* a string, an enumerator, or a symbol without its @ */
    HLO_LIST,       /* [...] or array<...> */
    HLO_DICTIONARY, /* {...} */
    HLO_TENSOR,     /* dense<...> */
    HLO_OPAQUE,     /* anything else */
} hlo_attribute_kind;

typedef struct hlo_attribute hlo_attribute;
typedef ARRAY(hlo_attribute) hlo_attributes;

struct hlo_attribute {
    const char *name; /* NULL in a list */
    hlo_attribute_kind kind;
    int64_t integer;
    double number;
    const char *word;
    hlo_attributes items;
    const struct hlo_tensor *tensor;
};

typedef struct hlo_tensor {
    const hlo_type *type;
    const void *data; /* row-major; NULL if the text leaves the elements out */
    bool is_splat;    /* `data` is one element, which all are */
} hlo_tensor;

/* The values of a function, those of its nested regions included, are numbered from 0. */
typedef struct hlo_value {
    int slot;
    const hlo_type *type;
} hlo_value;

typedef ARRAY(hlo_value) hlo_values;
typedef struct hlo_operation hlo_operation;

/* One block. Its terminator is not among the operations: the results are what that returns. A
 * reduce that `applies` an op has a region like any other. */
typedef struct hlo_region {
    hlo_values arguments;
    ARRAY(const hlo_operation *) operations;
    hlo_values results;
} hlo_region;

/* From 1. Columns count bytes. */
typedef struct hlo_position {
    size_t line;
    size_t column;
} hlo_position;

struct hlo_operation {
    const char *name; /* as in "stablehlo.add" */
    hlo_values operands;
    hlo_values results;
    const char *result_name; /* without its %; NULL unless one name stands for all results */
    hlo_attributes attributes;
    ARRAY(const hlo_region *) regions;
    hlo_position position;
    const struct hlo_location *location; /* NULL without loc(...) */
};

/* What the text says of one of a function's arguments or results. */
typedef struct hlo_port {
    const char *name; /* of an argument, without its % */
    hlo_attributes attributes;
    const struct hlo_location *location;
} hlo_port;

typedef ARRAY(hlo_port) hlo_ports;

typedef struct hlo_function {
    const char *name;
    bool is_public;
    hlo_position position;
    const hlo_region *body;              /* NULL if it is only declared */
    hlo_ports arguments;                 /* one for each of the body's */
    hlo_ports results;                   /* likewise */
    ARRAY(const hlo_operation *) makers; /* by slot; NULL for the argument of a region */
} hlo_function;

typedef struct hlo_program {
    ARRAY(const hlo_function *) functions;
    table functions_by_name;
    hlo_attributes attributes; /* of its modules */
} hlo_program;

/* Throws, with the line and column, on bad syntax. */
const hlo_program *hlo_parse(arena *memory, byte_span content);

/* NULL if there is none. */
const hlo_attribute *hlo_find_in(const hlo_attributes *attributes, const char *name);
/* NULL unless there is one, and it is a word. */
const char *hlo_word_in(const hlo_attributes *attributes, const char *name);
/* The name that a location gives, and its "file:line". Each is NULL if it has none. */
const char *hlo_location_name(const struct hlo_location *location);
const char *hlo_location_place(const struct hlo_location *location);
/* As in "f32[?, 3]". */
const char *hlo_type_string(arena *memory, const hlo_type *type);

#endif
