/* Dimensions as expressions over symbols, interned in a canonical form: a sum of multiples of
 * products. Products are never multiplied out, so that a reshape's factors cancel on sight. Equal
 * handles mean equal values; unequal handles prove nothing.
 *
 * A dim of at least -2^62 is that very number, so static shapes are plain integers and `d == 1` is
 * a proof. Lower values are handles, so never do C arithmetic or ordering on a dim before
 * dim_is_constant has said yes. */
#ifndef TVMB_COMPILER_IR_DIM_H
#define TVMB_COMPILER_IR_DIM_H

#include "compiler/ir/table.h"
#include "kernels/ops/shape.h"

#define DIM_LOWEST_LITERAL (-((int64_t)1 << 62))
/* Not an expression: the size of an axis on which the items of a list may differ. */
#define DIM_VARIES INT64_MIN

/* What a dim may be. INT64_MIN and INT64_MAX stand for no bound. */
typedef struct dim_range {
    int64_t low;
    int64_t high;
} dim_range;

#define DIM_ANY_INTEGER ((dim_range){INT64_MIN, INT64_MAX})
/* No axis is longer than the address space, so an exporter's "to the end" index folds away. */
#define DIM_ANY_SIZE ((dim_range){0, (int64_t)1 << 48})

typedef enum dim_kind {
    DIM_KIND_SYMBOL,
    DIM_KIND_SUM,       /* the sum of coefficient * factor over the terms, plus `constant` */
    DIM_KIND_PRODUCT,   /* of two or more factors, none a number or a product */
    DIM_KIND_OPERATION, /* `operation` of two operands */
    DIM_KIND_SELECT,    /* operands: condition, value if not zero, value if zero */
} dim_kind;

enum {
    DIM_MAX_OPERANDS = 32
};

typedef struct dim_expression {
    dim_kind kind;
    dim_operation operation;
    int count;
    const dim *operands;
    const int64_t *coefficients; /* of a sum, one per operand */
    int64_t constant;
    const char *name; /* of a symbol; unique in its table */
    dim_range range;
    int depth;
    int64_t written_size; /* in operands, with shared ones counted each time; saturates */
    size_t symbols_end;   /* its symbols all have lower indices than this */
} dim_expression;

typedef struct dim_table {
    arena *memory;
    ARRAY(const dim_expression *) expressions;
    table interned;
    table symbols;
    size_t renamed;
} dim_table;

static inline bool dim_is_constant(dim value)
{
    return value >= DIM_LOWEST_LITERAL;
}

/* An expression's position in the table; its operands come before it. */
static inline size_t dim_index(dim handle)
{
    return (size_t)(handle - DIM_VARIES - 1);
}

static inline const dim_expression *dim_expression_of(const dim_table *dims, dim handle)
{
    return dims->expressions.at[dim_index(handle)];
}

/* Any int64_t as a dim. Needed for numbers from a model, which may be very negative. */
dim dim_of(dim_table *dims, int64_t number);
/* The inverse: false if the dim is no number. */
bool dim_to_number(const dim_table *dims, dim value, int64_t *number);
/* The size of this name, made on first use. */
dim dim_symbol(dim_table *dims, const char *name);
/* A symbol unlike any other, named after `hint`. */
dim dim_fresh(dim_table *dims, const char *hint, dim_range range);
bool dim_is_symbol(const dim_table *dims, dim value);
/* Whether the dim's symbols were all made while the table held under `count` expressions. */
bool dim_predates(const dim_table *dims, dim value, size_t count);
dim_range dim_range_of(const dim_table *dims, dim value);

dim dim_apply(dim_table *dims, dim_operation operation, dim left, dim right);
dim dim_add(dim_table *dims, dim left, dim right);
dim dim_subtract(dim_table *dims, dim left, dim right);
dim dim_multiply(dim_table *dims, dim left, dim right);
dim dim_floor_divide(dim_table *dims, dim left, dim right);
dim dim_ceil_divide(dim_table *dims, dim left, dim right);
dim dim_modulo(dim_table *dims, dim left, dim right);
dim dim_min(dim_table *dims, dim left, dim right);
dim dim_max(dim_table *dims, dim left, dim right);
/* These give the literal 1 or 0 where they can prove it. */
dim dim_less(dim_table *dims, dim left, dim right);
dim dim_at_most(dim_table *dims, dim left, dim right);
dim dim_equal(dim_table *dims, dim left, dim right);
dim dim_select(dim_table *dims, dim condition, dim if_true, dim if_false);
dim dim_product(dim_table *dims, const dim *factors, int count);
/* An expression other than a symbol, made anew of other operands. It may belong to another table.
 */
dim dim_rebuild(dim_table *dims, const dim_expression *expression, const dim *operands);

typedef enum verdict {
    VERDICT_FALSE,
    VERDICT_TRUE,
    VERDICT_UNKNOWN
} verdict;

verdict dim_decide(dim_table *dims, dim_relation relation, dim left, dim right);
/* Whether left <= right can be proved, for those who need no disproof. */
bool dim_is_at_most(const dim_table *dims, dim left, dim right);
/* Lets later simplification rely on a lower bound. It must be checked on every run of all the code
 * that the table serves. */
void dim_assume_at_least(dim_table *dims, dim value, int64_t bound);

/* As in "2*batch + min(length, 512)". Operations are written as calls: floordiv, mod, min, max,
 * broadcast, less, equal and select. A symbol that is no identifier stands in single quotes. */
void dim_print(text *out, const dim_table *dims, dim value);
/* For people: an unreadably long formula is given as "?". */
void dim_print_briefly(text *out, const dim_table *dims, dim value);
const char *dim_to_string(dim_table *dims, dim value);

/* Reads what dim_print writes, and also brackets and the operators // and %. `resolve` gives each
 * symbol its dim. Throws on bad syntax. */
typedef dim dim_resolver(void *state, const char *name);
dim dim_parse(dim_table *dims, const char *formula, dim_resolver *resolve, void *state);

#endif
