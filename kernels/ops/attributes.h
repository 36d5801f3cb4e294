/* An op's attributes are a plain struct. A schema describes its fields, so that one piece of code
 * can store, print, compare and check the attributes of every op. */
#ifndef TVMB_KERNELS_OPS_ATTRIBUTES_H
#define TVMB_KERNELS_OPS_ATTRIBUTES_H

#include "kernels/ops/program.h"

/* A size or offset. At run time it is an integer. In the compiler it may also be the handle of an
 * expression (see compiler/ir/dim.h), so shape rules compute with it only through shape.h. */
typedef int64_t dim;

typedef struct int_list {
    int64_t count;
    int64_t at[TVMB_MAX_RANK]; /* zero from `count` on */
} int_list;

typedef int_list dim_list;

typedef enum attribute_kind {
    ATTRIBUTE_INT,     /* int64_t */
    ATTRIBUTE_BOOL,    /* int64_t, 0 or 1 */
    ATTRIBUTE_CHOICE,  /* int64_t, an index into `choices` */
    ATTRIBUTE_DTYPE,   /* int64_t, a tvmb_dtype */
    ATTRIBUTE_FLOAT,   /* double */
    ATTRIBUTE_INTS,    /* int_list */
    ATTRIBUTE_DIM,     /* dim: the bytecode supplies it at each call */
    ATTRIBUTE_DIMS,    /* dim_list: likewise, though its count is fixed */
    ATTRIBUTE_PROGRAM, /* program */
} attribute_kind;

/* A schema is an array of these, ended by a NULL name. Fields are append-only, and zero is the
 * default of each. */
typedef struct attribute_info {
    const char *name;
    attribute_kind kind;
    size_t offset;
    const char *const *choices; /* ended by NULL */
} attribute_info;

enum {
    ATTRIBUTES_MAX_SIZE = 1024,
    ATTRIBUTES_MAX_DIMS = 4 * TVMB_MAX_RANK,
};

/* NULL if there is none of that name. */
const attribute_info *attributes_find(const attribute_info *schema, const char *name);

/* Checks what the schema can tell: counts, choices, dtypes and programs. */
TVMB_MUST_USE tvmb_status attributes_verify(const attribute_info *schema, const void *attributes);

/* Points `slots` at each dim among the attributes, in schema order, and counts them. */
int attributes_find_dims(const attribute_info *schema, void *attributes,
                         dim *slots[ATTRIBUTES_MAX_DIMS]);

bool attributes_equal(const attribute_info *schema, const void *left, const void *right);
uint64_t attributes_hash(const attribute_info *schema, const void *attributes, uint64_t seed);

typedef void dim_printer(text *out, dim value, const void *state);

/* Prints those that are not zero, as " axis=1 window=[3, 3]". With no printer, dims are left out.
 */
void attributes_print(text *out, const attribute_info *schema, const void *attributes,
                      dim_printer *print_dim, const void *state);

#endif
