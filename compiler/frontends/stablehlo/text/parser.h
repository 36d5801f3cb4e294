/* What the parts of the MLIR parser share. It reads characters and not tokens, since MLIR's own
 * tokens depend on where they stand: 0x3xf32 is a shape in one place and a number in another.
 * Every reader first skips spaces and comments, and throws if it does not find what it reads. */
#ifndef TVMB_COMPILER_FRONTENDS_STABLEHLO_TEXT_PARSER_H
#define TVMB_COMPILER_FRONTENDS_STABLEHLO_TEXT_PARSER_H

#include "compiler/frontends/stablehlo/syntax.h"

/* A type as written, which may be a tuple. */
typedef struct written_type {
    ARRAY(const hlo_type *) leaves;
    ARRAY(size_t) starts; /* of a tuple: the first leaf of each element, and then their number */
} written_type;

typedef ARRAY(const written_type *) written_types;

/* A value as written: its leaves have consecutive slots. */
typedef struct written_value {
    int slot;
    const written_type *type;
} written_value;

typedef ARRAY(written_value) written_values;

typedef struct parser {
    arena *memory;
    const char *start, *at, *end;
    int depth;
    const char *unknown_op; /* being read in a pretty form that can only be guessed at */

    /* Lines are counted as far as they have been asked for. */
    const char *counted, *line_start;
    size_t lines;

    table types;             /* by their text, aliases too */
    table attribute_aliases; /* to hlo_attribute */
    table location_aliases;
    table resources; /* to the first tensor that waits for each */

    hlo_program *program;
    hlo_function *function;
    table names;                        /* of the function's values */
    ARRAY(struct definition *) visible; /* those in scope, innermost last */
} parser;

/* ---- scanner.c ---- */

hlo_position scan_position(parser *p);
_Noreturn PRINTF_LIKE(2) void scan_fail(parser *p, const char *format, ...);
/* Fails with "expected `what`, but found ...". */
_Noreturn void scan_expected(parser *p, const char *what);
/* The next character, or 0 at the end. */
char scan_peek(parser *p);
/* Whether this punctuation or whole word is next. The second and third also pass over it. */
bool scan_sees(parser *p, const char *token);
bool scan_accept(parser *p, const char *token);
void scan_expect(parser *p, const char *token);
/* For `while (scan_next_item(p, "]", &count))`, after the opening bracket: passes over the commas
 * and the closing bracket of a list, and counts its items. */
bool scan_next_item(parser *p, const char *closer, size_t *count);
bool scan_sees_word(parser *p);
const char *scan_word(parser *p);
/* A name after its sigil, which is one of % @ # ! ^ and is left out. */
const char *scan_name(parser *p, char sigil);
/* What stands between the quotes of a string, and the same with its escapes resolved. */
byte_span scan_raw_string(parser *p);
const char *scan_string(parser *p);
/* Passes over a bracket and all up to its partner. */
void scan_skip_group(parser *p);
/* These bracket whatever may hold itself, to bound the recursion. */
void scan_descend(parser *p);
void scan_ascend(parser *p);

typedef struct written_number {
    bool is_negative, is_hex, is_float;
    uint64_t magnitude; /* of an integer */
    double value;       /* of any */
} written_number;

bool scan_sees_number(parser *p);
written_number scan_number(parser *p);
int64_t scan_integer(parser *p);

/* ---- types.c ---- */

const written_type *parse_type(parser *p);
/* One that is no tuple. */
const hlo_type *parse_plain_type(parser *p);
/* One or more between commas; and any number in round brackets, or one without. */
written_types parse_types(parser *p);
written_types parse_bracketed_types(parser *p);
const written_type *leaf_type(parser *p, const hlo_type *leaf);
const written_type *scalar_type(parser *p, tvmb_dtype dtype);
bool same_written_type(const written_type *left, const written_type *right);

/* ---- attributes.c ---- */

hlo_attribute parse_attribute(parser *p);
/* Reads {...} into a list, if it is next. */
void parse_optional_dictionary(parser *p, hlo_attributes *into);
/* A record is added as its fields. */
void add_attribute(parser *p, hlo_attributes *into, const char *name, hlo_attribute value);
/* [b, 0, f]x[0, i, o]->[b, 0, f], as a record. */
hlo_attribute parse_convolution_layout(parser *p);

/* ---- literals.c ---- */

/* Each reads what follows its keyword, the type included. */
const hlo_tensor *parse_dense(parser *p);
const hlo_tensor *parse_dense_resource(parser *p);
/* Reads a section of resources, after its {-#. */
void parse_resources(parser *p);
/* A number as an element of this dtype. Hexadecimal gives a float's bits. */
void store_number(parser *p, written_number number, tvmb_dtype dtype, void *element);

/* ---- locations.c ---- */

/* NULL unless loc(...) is next. */
const struct hlo_location *parse_optional_location(parser *p);
void define_location_alias(parser *p, const char *name, const struct hlo_location *location);

/* ---- operations.c ---- */

/* An operation while it is being read. */
typedef struct draft {
    hlo_operation *operation;
    size_t named_results;
    written_values operands;
    written_types results;
} draft;

/* The argument of a region, before it is in scope. */
typedef struct written_argument {
    hlo_port port;
    const written_type *type;
} written_argument;

typedef ARRAY(written_argument) written_arguments;

void parse_operand(parser *p, draft *d);
/* Reads (operand types) -> result types, and checks the former. */
void parse_signature(parser *p, draft *d);
/* Reads (%name: type, ...), and adds to a list. */
void parse_argument_list(parser *p, written_arguments *into);
/* Reads {...}. The arguments are those given, to which a block's label may add. */
hlo_region *parse_region(parser *p, written_arguments *arguments);
/* Gives slots to a new value, and adds its leaves to a list. */
written_value new_value(parser *p, const written_type *type, const hlo_operation *maker,
                        hlo_values *list);

/* ---- pretty.c ---- */

/* Reads what follows the name of an operation that is not in quotes. */
void parse_pretty_form(parser *p, draft *d);

/* ---- pretty_regions.c ---- */

void parse_pretty_assuming(parser *p, draft *d);
void parse_pretty_reduce(parser *p, draft *d);
void parse_pretty_while(parser *p, draft *d);

#endif
