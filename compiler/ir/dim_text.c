/* Dims written as formulas, and read back. */
#include "compiler/ir/dim.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    READABLE_SIZE = 64, /* operands */
    MAX_NESTING = 256,
};

static const char *const operation_names[] = {
    [DIM_ADD] = "add",           [DIM_SUBTRACT] = "subtract",
    [DIM_MULTIPLY] = "multiply", [DIM_FLOOR_DIVIDE] = "floordiv",
    [DIM_MODULO] = "mod",        [DIM_MIN] = "min",
    [DIM_MAX] = "max",           [DIM_BROADCAST] = "broadcast",
    [DIM_LESS] = "less",         [DIM_EQUAL] = "equal",
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static size_t identifier_length(const char *start)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    return is_digit(*start) ? 0 : strspn(start, letters);
}

/* ---- Printing ---- */

/* Within quotes, a quote is doubled. */
static void print_symbol(text *out, const char *name)
{
    if (*name && !name[identifier_length(name)]) {
        text_append(out, "%s", name);
        return;
    }
    text_append(out, "'");
    for (; *name; name++)
        text_append(out, *name == '\'' ? "'%c" : "%c", *name);
    text_append(out, "'");
}

static void print_signed(text *out, int64_t number, bool first, bool is_coefficient)
{
    if (number < 0)
        text_append(out, first ? "-" : " - ");
    else if (!first)
        text_append(out, " + ");
    uint64_t magnitude = number < 0 ? -(uint64_t)number : (uint64_t)number;
    if (!is_coefficient || magnitude != 1)
        text_append(out, "%" PRIu64 "%s", magnitude, is_coefficient ? "*" : "");
}

static void print_sum(text *out, const dim_table *dims, const dim_expression *sum)
{
    for (int i = 0; i < sum->count; i++) {
        print_signed(out, sum->coefficients[i], i == 0, true);
        dim_print(out, dims, sum->operands[i]);
    }
    if (sum->constant)
        print_signed(out, sum->constant, sum->count == 0, false);
}

static void print_product(text *out, const dim_table *dims, const dim_expression *product)
{
    for (int i = 0; i < product->count; i++) {
        bool is_sum = dim_expression_of(dims, product->operands[i])->kind == DIM_KIND_SUM;
        text_append(out, "%s%s", i ? "*" : "", is_sum ? "(" : "");
        dim_print(out, dims, product->operands[i]);
        text_append(out, "%s", is_sum ? ")" : "");
    }
}

static void print_call(text *out, const dim_table *dims, const dim_expression *call)
{
    bool selects = call->kind == DIM_KIND_SELECT;
    text_append(out, "%s(", selects ? "select" : operation_names[call->operation]);
    for (int i = 0; i < call->count; i++) {
        dim_print(out, dims, call->operands[i]);
        text_append(out, i + 1 < call->count ? ", " : ")");
    }
}

void dim_print(text *out, const dim_table *dims, dim value)
{
    if (dim_is_constant(value)) {
        text_append(out, "%" PRId64, value);
        return;
    }
    if (value == DIM_VARIES || out->failed) {
        text_append(out, "?");
        return;
    }
    const dim_expression *expression = dim_expression_of(dims, value);
    if (expression->kind == DIM_KIND_SYMBOL)
        print_symbol(out, expression->name);
    else if (expression->kind == DIM_KIND_SUM)
        print_sum(out, dims, expression);
    else if (expression->kind == DIM_KIND_PRODUCT)
        print_product(out, dims, expression);
    else
        print_call(out, dims, expression);
}

void dim_print_briefly(text *out, const dim_table *dims, dim value)
{
    bool is_expression = !dim_is_constant(value) && value != DIM_VARIES;
    bool too_long = is_expression && dim_expression_of(dims, value)->written_size > READABLE_SIZE;
    dim_print(out, dims, too_long ? DIM_VARIES : value);
}

const char *dim_to_string(dim_table *dims, dim value)
{
    text out = {0};
    dim_print_briefly(&out, dims, value);
    return arena_take_text(dims->memory, &out);
}

/* ---- Parsing ---- */

typedef struct parser {
    dim_table *dims;
    const char *formula;
    const char *at;
    dim_resolver *resolve;
    void *state;
    int nesting;
} parser;

static _Noreturn void fail(const parser *p, const char *expected)
{
    arena_throw(p->dims->memory,
                status_error(TVMB_INVALID_MODEL, "in the size \"%s\": expected %s at character %td",
                             p->formula, expected, p->at - p->formula + 1));
}

static bool accept(parser *p, const char *token)
{
    p->at += strspn(p->at, " \t");
    if (strncmp(p->at, token, strlen(token)) != 0)
        return false;
    p->at += strlen(token);
    return true;
}

static void expect(parser *p, const char *token)
{
    if (!accept(p, token))
        fail(p, arena_format(p->dims->memory, "\"%s\"", token));
}

static dim parse_sum(parser *p);

/* 2^63 wraps, so that it can follow a minus sign. */
static dim parse_number(parser *p)
{
    char *end;
    errno = 0;
    unsigned long long number = strtoull(p->at, &end, 10);
    if (errno || number > (uint64_t)INT64_MAX + 1)
        fail(p, "a number that fits in 64 bits");
    p->at = end;
    return dim_of(p->dims, (int64_t)number);
}

static dim parse_quoted_symbol(parser *p)
{
    char *name = ARENA_NEW(p->dims->memory, char, strlen(p->at) + 1);
    for (size_t length = 0; *p->at; length++) {
        if (*p->at == '\'' && *++p->at != '\'')
            return p->resolve(p->state, name);
        name[length] = *p->at++;
    }
    fail(p, "a closing quote");
}

static dim parse_call(parser *p, const char *name)
{
    bool selects = strcmp(name, "select") == 0;
    size_t operation = 0;
    while (operation < COUNT_OF(operation_names) && strcmp(name, operation_names[operation]) != 0)
        operation++;
    if (operation == COUNT_OF(operation_names) && !selects)
        fail(p, "a known function before the bracket");

    dim operands[3] = {0};
    int count = selects ? 3 : 2;
    for (int i = 0; i < count; i++) {
        operands[i] = parse_sum(p);
        expect(p, i + 1 < count ? "," : ")");
    }
    if (selects)
        return dim_select(p->dims, operands[0], operands[1], operands[2]);
    return dim_apply(p->dims, (dim_operation)operation, operands[0], operands[1]);
}

static dim parse_primary(parser *p)
{
    if (accept(p, "(")) {
        dim inner = parse_sum(p);
        expect(p, ")");
        return inner;
    }
    if (accept(p, "'"))
        return parse_quoted_symbol(p);
    if (is_digit(*p->at))
        return parse_number(p);

    size_t length = identifier_length(p->at);
    if (!length)
        fail(p, "a number or a symbol");
    const char *name = arena_format(p->dims->memory, "%.*s", (int)length, p->at);
    p->at += length;
    return accept(p, "(") ? parse_call(p, name) : p->resolve(p->state, name);
}

static dim parse_signed(parser *p)
{
    return accept(p, "-") ? dim_subtract(p->dims, 0, parse_primary(p)) : parse_primary(p);
}

/* A leading minus is the product's, as it was when written; it would change a bracketed factor. */
static dim parse_factors(parser *p)
{
    bool negated = accept(p, "-");
    dim value = parse_primary(p);
    while (accept(p, "*"))
        value = dim_multiply(p->dims, value, parse_signed(p));
    return negated ? dim_subtract(p->dims, 0, value) : value;
}

static dim parse_product(parser *p)
{
    dim value = parse_factors(p);
    for (;;) {
        if (accept(p, "*"))
            value = dim_multiply(p->dims, value, parse_signed(p));
        else if (accept(p, "//"))
            value = dim_floor_divide(p->dims, value, parse_signed(p));
        else if (accept(p, "%"))
            value = dim_modulo(p->dims, value, parse_signed(p));
        else
            return value;
    }
}

static dim parse_sum(parser *p)
{
    if (++p->nesting > MAX_NESTING)
        fail(p, arena_format(p->dims->memory, "less nesting than %d brackets", MAX_NESTING));
    dim value = parse_product(p);
    for (;;) {
        if (accept(p, "+"))
            value = dim_add(p->dims, value, parse_product(p));
        else if (accept(p, "-"))
            value = dim_subtract(p->dims, value, parse_product(p));
        else
            break;
    }
    p->nesting--;
    return value;
}

dim dim_parse(dim_table *dims, const char *formula, dim_resolver *resolve, void *state)
{
    parser p = {dims, formula, formula, resolve, state};
    dim value = parse_sum(&p);
    if (*p.at)
        fail(&p, "an operator");
    return value;
}
