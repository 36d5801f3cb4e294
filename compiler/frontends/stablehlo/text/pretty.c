/* The pretty forms of operations. Nearly all are operands, words and `key = value` pairs, then a
 * colon and types, so one reader serves them, and a table gives each attribute its generic name. */
#include "compiler/frontends/stablehlo/operators.h"
#include "compiler/frontends/stablehlo/text/parser.h"

#include <string.h>

/* A key of "" is a value that stands alone: each such row names the next one. A key that no row
 * has keeps its name. An op ending in * stands for all that begin so. */
static const struct {
    const char *op, *key, *name;
} generic_names[] = {
    {"*", "precision", "precision_config"},
    {"arith.cmpi", "", "predicate"},
    {"chlo.constant", "", "value"},
    {"check.*", "", "value"},
    {"func.call", "", "callee"},
    {"shape.const_shape", "", "shape"},
    {"stablehlo.broadcast", "sizes", "broadcast_sizes"},
    {"stablehlo.broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"stablehlo.compare", "", "comparison_direction"},
    {"stablehlo.compare", "", "compare_type"},
    {"stablehlo.composite", "", "name"},
    {"stablehlo.concatenate", "dim", "dimension"},
    {"stablehlo.constant", "", "value"},
    {"stablehlo.custom_call", "", "call_target_name"},
    {"stablehlo.dynamic_broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"stablehlo.dynamic_iota", "dim", "iota_dimension"},
    {"stablehlo.dynamic_slice", "sizes", "slice_sizes"},
    {"stablehlo.einsum", "config", "einsum_config"},
    {"stablehlo.fft", "length", "fft_length"},
    {"stablehlo.fft", "type", "fft_type"},
    {"stablehlo.get_dimension_size", "dim", "dimension"},
    {"stablehlo.iota", "dim", "iota_dimension"},
    {"stablehlo.pad", "high", "edge_padding_high"},
    {"stablehlo.pad", "interior", "interior_padding"},
    {"stablehlo.pad", "low", "edge_padding_low"},
    {"stablehlo.reverse", "dims", "dimensions"},
    {"stablehlo.rng", "distribution", "rng_distribution"},
    {"stablehlo.rng_bit_generator", "algorithm", "rng_algorithm"},
    {"stablehlo.set_dimension_size", "dim", "dimension"},
    {"stablehlo.transpose", "dims", "permutation"},
    {"stablehlo.unary_einsum", "config", "einsum_config"},
    {"window", "pad", "padding"},
    {"window", "reverse", "window_reversal"},
    {"window", "lhs_dilate", "lhs_dilation"},
    {"window", "rhs_dilate", "rhs_dilation"},
    {"window", "stride", "window_strides"},
};

static bool matches(const char *pattern, const char *op)
{
    size_t fixed = strcspn(pattern, "*");
    return strncmp(pattern, op, fixed) == 0 && (pattern[fixed] || !op[fixed]);
}

static void add_pretty(parser *p, draft *d, const char *op, const char *key, hlo_attribute value)
{
    hlo_attributes *attributes = &d->operation->attributes;
    for (size_t i = 0; i < COUNT_OF(generic_names); i++) {
        if (strcmp(generic_names[i].key, key) == 0 && matches(generic_names[i].op, op) &&
            !hlo_find_in(attributes, generic_names[i].name)) {
            key = generic_names[i].name;
            break;
        }
    }
    add_attribute(p, attributes, key, value);
}

static hlo_attribute read_integer(parser *p)
{
    return (hlo_attribute){.kind = HLO_INTEGER, .integer = scan_integer(p)};
}

/* ---- Pieces that only one op has ---- */

static void read_window(parser *p, draft *d)
{
    scan_expect(p, "{");
    for (size_t count = 0; scan_next_item(p, "}", &count);) {
        const char *key = scan_word(p);
        scan_expect(p, "=");
        add_pretty(p, d, "window", key, parse_attribute(p));
    }
}

/* As in `contracting_dims = [1] x [0]`. */
static void read_dot_axes(parser *p, hlo_attributes *into, const char *kind)
{
    add_attribute(p, into, arena_format(p->memory, "lhs_%s_dimensions", kind), parse_attribute(p));
    scan_expect(p, "x");
    add_attribute(p, into, arena_format(p->memory, "rhs_%s_dimensions", kind), parse_attribute(p));
}

/* As in `format = e8m23`. */
static void read_float_format(parser *p, hlo_attributes *into)
{
    for (int i = 0; i < 2; i++) {
        if (scan_peek(p) != "em"[i])
            scan_expected(p, "a format such as e8m23");
        p->at++;
        add_attribute(p, into, i ? "mantissa_bits" : "exponent_bits", read_integer(p));
    }
}

/* As in [0:4, 1:8:2], after the bracket. */
static void read_ranges(parser *p, hlo_attributes *into)
{
    hlo_attribute starts = {.kind = HLO_LIST};
    hlo_attribute limits = starts;
    hlo_attribute strides = starts;
    for (size_t count = 0; scan_next_item(p, "]", &count);) {
        ARRAY_PUSH(p->memory, starts.items, read_integer(p));
        scan_expect(p, ":");
        ARRAY_PUSH(p->memory, limits.items, read_integer(p));
        ARRAY_PUSH(p->memory, strides.items,
                   scan_accept(p, ":") ? read_integer(p) : (hlo_attribute){.integer = 1});
    }
    add_attribute(p, into, "start_indices", starts);
    add_attribute(p, into, "limit_indices", limits);
    add_attribute(p, into, "strides", strides);
}

/* ---- The usual form ---- */

static bool is_op(const draft *d, const char *name)
{
    return strcmp(d->operation->name, name) == 0;
}

static void read_pair(parser *p, draft *d, const char *key)
{
    hlo_attributes *attributes = &d->operation->attributes;
    if (strcmp(key, "dim_numbers") == 0)
        add_attribute(p, attributes, key, parse_convolution_layout(p));
    else if (strcmp(key, "window") == 0)
        read_window(p, d);
    else if (strcmp(key, "batching_dims") == 0)
        read_dot_axes(p, attributes, "batching");
    else if (strcmp(key, "contracting_dims") == 0)
        read_dot_axes(p, attributes, "contracting");
    else if (strcmp(key, "format") == 0)
        read_float_format(p, attributes);
    else
        add_pretty(p, d, d->operation->name, key, parse_attribute(p));
}

/* What follows an operand in square brackets, after the first of them. */
static void read_subscript(parser *p, draft *d)
{
    if (is_op(d, "stablehlo.slice")) {
        read_ranges(p, &d->operation->attributes);
        return;
    }
    for (size_t count = 0; scan_next_item(p, "]", &count);) {
        if (scan_peek(p) == '%')
            parse_operand(p, d);
        else
            add_attribute(p, &d->operation->attributes, "index", read_integer(p));
    }
}

/* Returns the type of a tensor that stands alone, which takes the place of the operation's own. */
static const hlo_type *read_piece(parser *p, draft *d)
{
    const char *first = p->at;
    const char *key = scan_sees_word(p) ? scan_word(p) : NULL;
    if (key && scan_accept(p, "=")) {
        read_pair(p, d, key);
        return NULL;
    }
    p->at = first;
    hlo_attribute value = scan_sees_number(p) ? read_integer(p) : parse_attribute(p);
    add_pretty(p, d, d->operation->name, "", value);
    return value.kind == HLO_TENSOR ? value.tensor->type : NULL;
}

/* Reads as far as the colon, and says whether types follow it. */
static bool read_pieces(parser *p, draft *d)
{
    for (char c; (c = scan_peek(p)) != ':';) {
        if (!c || c == '}' || c == '=' || scan_sees(p, "return") || scan_sees(p, "{-#"))
            scan_expected(p, "':' and the operation's types");
        if (c == ',' || c == '(' || c == ')') {
            p->at++;
        } else if (c == '%') {
            parse_operand(p, d);
        } else if (c == '{') {
            parse_optional_dictionary(p, &d->operation->attributes);
        } else if (d->operands.count && scan_accept(p, "[")) {
            read_subscript(p, d);
        } else {
            const hlo_type *type = read_piece(p, d);
            if (!type)
                continue;
            if (d->named_results)
                ARRAY_PUSH(p->memory, d->results, leaf_type(p, type));
            parse_optional_dictionary(p, &d->operation->attributes);
            return false;
        }
    }
    p->at++;
    return true;
}

/* Without an arrow, the last types are those of the results. */
static void read_types(parser *p, draft *d)
{
    if (scan_peek(p) == '(') {
        parse_signature(p, d);
        return;
    }
    written_types types = parse_types(p);
    if (scan_accept(p, "->") || scan_accept(p, "to")) {
        d->results = scan_peek(p) == '(' ? parse_bracketed_types(p) : parse_types(p);
        return;
    }
    size_t count = d->named_results < types.count ? d->named_results : types.count;
    d->results = (written_types){types.at + types.count - count, count, count};
}

static void read_usual(parser *p, draft *d)
{
    if (read_pieces(p, d))
        read_types(p, d);
}

/* ---- Forms with other types, or none ---- */

static void read_operand_list(parser *p, draft *d)
{
    parse_optional_dictionary(p, &d->operation->attributes);
    while (scan_peek(p) == '%') {
        parse_operand(p, d);
        if (!scan_accept(p, ","))
            break;
    }
    parse_optional_dictionary(p, &d->operation->attributes);
}

static void read_return(parser *p, draft *d)
{
    read_operand_list(p, d);
    if (!d->operands.count)
        return;
    scan_expect(p, ":");
    written_types types = parse_types(p);
    bool agrees = types.count == d->operands.count;
    for (size_t i = 0; agrees && i < types.count; i++)
        agrees = same_written_type(types.at[i], d->operands.at[i].type);
    if (!agrees)
        scan_fail(p, "the types before this are not those of the values that are returned");
}

static void give_scalar(parser *p, draft *d, tvmb_dtype dtype)
{
    d->results = (written_types){0};
    ARRAY_PUSH(p->memory, d->results, scalar_type(p, dtype));
}

static void read_predicate(parser *p, draft *d)
{
    read_usual(p, d);
    give_scalar(p, d, TVMB_BOOL);
}

static void read_size(parser *p, draft *d)
{
    read_usual(p, d);
    give_scalar(p, d, TVMB_I64);
}

static void read_extract(parser *p, draft *d)
{
    read_usual(p, d);
    if (d->results.count && d->results.at[0]->leaves.count)
        give_scalar(p, d, d->results.at[0]->leaves.at[0]->dtype);
}

static void read_witnesses(parser *p, draft *d)
{
    read_operand_list(p, d);
    give_scalar(p, d, TVMB_BOOL);
}

/* arith.constant, shape.const_size and shape.const_witness. */
static void read_scalar_constant(parser *p, draft *d)
{
    const char *first = p->at;
    bool is_bool = scan_sees(p, "true") || scan_sees(p, "false");
    hlo_attribute value = parse_attribute(p);
    add_attribute(p, &d->operation->attributes,
                  is_op(d, "shape.const_witness") ? "passing" : "value", value);
    if (value.kind == HLO_TENSOR) {
        ARRAY_PUSH(p->memory, d->results, leaf_type(p, value.tensor->type));
        return;
    }
    const char *colon = memchr(first, ':', (size_t)(p->at - first));
    if (colon)
        p->at = colon + 1;
    ARRAY_PUSH(p->memory, d->results,
               colon ? parse_type(p) : scalar_type(p, is_bool ? TVMB_BOOL : TVMB_I64));
}

typedef struct pretty_form {
    const char *op;
    void (*read)(parser *p, draft *d);
} pretty_form;

static const pretty_form unusual_forms[] = {
    {"arith.cmpi", read_predicate},
    {"arith.constant", read_scalar_constant},
    {"func.return", read_return},
    {"shape.assuming", parse_pretty_assuming},
    {"shape.assuming_all", read_witnesses},
    {"shape.assuming_yield", read_return},
    {"shape.const_size", read_scalar_constant},
    {"shape.const_witness", read_scalar_constant},
    {"shape.cstr_broadcastable", read_predicate},
    {"shape.cstr_eq", read_predicate},
    {"stablehlo.reduce", parse_pretty_reduce},
    {"stablehlo.return", read_return},
    {"stablehlo.while", parse_pretty_while},
    {"tensor.dim", read_size},
    {"tensor.extract", read_extract},
};

void parse_pretty_form(parser *p, draft *d)
{
    for (size_t i = 0; i < COUNT_OF(unusual_forms); i++) {
        if (is_op(d, unusual_forms[i].op)) {
            unusual_forms[i].read(p, d);
            return;
        }
    }
    p->unknown_op = hlo_find_operator(d->operation->name) ? NULL : d->operation->name;
    read_usual(p, d);
    p->unknown_op = NULL;
}
