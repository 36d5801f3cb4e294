/* The smallest pieces of MLIR text: punctuation, words, strings and numbers, and where they lie. */
#include "compiler/frontends/stablehlo/text/parser.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DEPTH = 100,
    MAX_DIGITS = 800, /* a double is decided by 768 at most */
    MAX_QUOTED = 40,  /* characters of the text that an error repeats */
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static bool is_word_character(char c)
{
    return is_letter(c) || is_digit(c) || c == '.' || c == '$';
}

/* -1 for any other character. */
static int hex_digit_value(char c)
{
    int letter = (c | ('a' - 'A')) - 'a';
    return is_digit(c) ? c - '0' : letter >= 0 && letter < 6 ? letter + 10 : -1;
}

/* The character this far ahead, or 0 past the end. */
static char ahead(const parser *p, size_t distance)
{
    if (distance >= (size_t)(p->end - p->at))
        return 0;
    return p->at[distance];
}

char scan_peek(parser *p)
{
    for (;;) {
        char c = ahead(p, 0);
        if (c == '/' && ahead(p, 1) == '/') {
            const char *newline = memchr(p->at, '\n', (size_t)(p->end - p->at));
            p->at = newline ? newline : p->end;
        } else if (c == ' ' || c == '\n' || c == '\r' || c == '\t') {
            p->at++;
        } else {
            return c;
        }
    }
}

/* ---- Errors ---- */

hlo_position scan_position(parser *p)
{
    scan_peek(p);
    if (!p->counted || p->at < p->counted) {
        p->counted = p->line_start = p->start;
        p->lines = 1;
    }
    for (const char *newline;
         (newline = memchr(p->counted, '\n', (size_t)(p->at - p->counted))) != NULL; p->lines++)
        p->counted = p->line_start = newline + 1;
    p->counted = p->at;
    return (hlo_position){p->lines, (size_t)(p->at - p->line_start) + 1};
}

void scan_fail(parser *p, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tvmb_status status =
        status_error_list(p->unknown_op ? TVMB_UNSUPPORTED : TVMB_INVALID_MODEL, format, arguments);
    va_end(arguments);
    if (p->unknown_op)
        status = status_within(status, "in %s, which is not supported", p->unknown_op);
    hlo_position position = scan_position(p);
    arena_throw(p->memory,
                status_within(status, "line %zu, column %zu", position.line, position.column));
}

void scan_expected(parser *p, const char *what)
{
    char c = scan_peek(p);
    if (p->at == p->end)
        scan_fail(p, "expected %s, but the text ends", what);
    if (c < ' ' || c > '~')
        scan_fail(p, "expected %s, but found the byte 0x%02X", what, (uint8_t)c);
    size_t length = 1;
    while (length < MAX_QUOTED && is_word_character(ahead(p, length)))
        length++;
    scan_fail(p, "expected %s, but found '%.*s'", what, (int)length, p->at);
}

void scan_descend(parser *p)
{
    if (++p->depth > MAX_DEPTH)
        scan_fail(p, "the text nests over %d deep", MAX_DEPTH);
}

void scan_ascend(parser *p)
{
    p->depth--;
}

/* ---- Punctuation and words ---- */

bool scan_sees(parser *p, const char *token)
{
    char last = scan_peek(p);
    size_t length = 0;
    for (; token[length]; length++) {
        last = ahead(p, length);
        if (last != token[length])
            return false;
    }
    return !is_word_character(last) || !is_word_character(ahead(p, length));
}

bool scan_accept(parser *p, const char *token)
{
    if (!scan_sees(p, token))
        return false;
    p->at += strlen(token);
    return true;
}

void scan_expect(parser *p, const char *token)
{
    if (!scan_accept(p, token))
        scan_expected(p, arena_format(p->memory, "'%s'", token));
}

bool scan_next_item(parser *p, const char *closer, size_t *count)
{
    if (scan_accept(p, closer))
        return false;
    if (*count && !scan_accept(p, ","))
        scan_expected(p, arena_format(p->memory, "',' or '%s'", closer));
    ++*count;
    return true;
}

static const char *take(parser *p, size_t length)
{
    char *copy = memcpy(ARENA_NEW(p->memory, char, length + 1), p->at, length);
    p->at += length;
    return copy;
}

bool scan_sees_word(parser *p)
{
    return is_letter(scan_peek(p));
}

const char *scan_word(parser *p)
{
    if (!scan_sees_word(p))
        scan_expected(p, "a name");
    size_t length = 1;
    while (is_word_character(ahead(p, length)))
        length++;
    return take(p, length);
}

const char *scan_name(parser *p, char sigil)
{
    scan_expect(p, (char[]){sigil, 0});
    if (sigil == '@' && ahead(p, 0) == '"')
        return scan_string(p);
    size_t length = 0;
    while (is_word_character(ahead(p, length)) ||
           (ahead(p, length) == '-' && ahead(p, length + 1) != '>'))
        length++;
    if (length == 0)
        scan_expected(p, "a name");
    return take(p, length);
}

/* ---- Strings and groups ---- */

static bool is_escaped(const char *first, const char *quote)
{
    const char *at = quote;
    while (at > first && at[-1] == '\\')
        at--;
    return (quote - at) % 2 != 0;
}

byte_span scan_raw_string(parser *p)
{
    if (scan_peek(p) != '"')
        scan_expected(p, "a string");
    const char *first = p->at + 1;
    const char *quote = p->at;
    do {
        quote = memchr(quote + 1, '"', (size_t)(p->end - quote - 1));
    } while (quote && is_escaped(first, quote));
    if (!quote || memchr(first, '\n', (size_t)(quote - first)))
        scan_fail(p, "this string has no closing quote");
    p->at = quote + 1;
    return (byte_span){(const uint8_t *)first, (size_t)(quote - first)};
}

const char *scan_string(parser *p)
{
    byte_span raw = scan_raw_string(p);
    char *string = ARENA_NEW(p->memory, char, raw.size + 1);
    char *next = string;
    for (const char *at = (const char *)raw.data, *end = at + raw.size; at < end; at++) {
        if (*at != '\\') {
            *next++ = *at;
        } else if (hex_digit_value(at[1]) >= 0 && hex_digit_value(at[2]) >= 0) {
            *next++ = (char)(hex_digit_value(at[1]) * 16 + hex_digit_value(at[2]));
            at += 2;
        } else {
            at++;
            *next++ = (char)(*at == 'n' ? '\n' : *at == 't' ? '\t' : *at);
        }
    }
    return string;
}

void scan_skip_group(parser *p)
{
    scan_peek(p);
    const char *opening = p->at;
    size_t open = 0;
    do {
        char c = scan_peek(p);
        if (!c) {
            p->at = opening;
            scan_fail(p, "this bracket is never closed");
        }
        if (c == '"') {
            scan_raw_string(p);
        } else if (!scan_accept(p, "->")) {
            open += c == '(' || c == '[' || c == '{' || c == '<';
            open -= c == ')' || c == ']' || c == '}' || c == '>';
            p->at++;
        }
    } while (open);
}

/* ---- Numbers ---- */

bool scan_sees_number(parser *p)
{
    char c = scan_peek(p);
    return is_digit(c) || ((c == '-' || c == '+') && is_digit(ahead(p, 1)));
}

static uint64_t read_digits(parser *p, int base)
{
    const char *first = p->at;
    uint64_t total = 0;
    for (int digit; (digit = hex_digit_value(ahead(p, 0))) >= 0 && digit < base; p->at++) {
        if (total > (UINT64_MAX - (uint64_t)digit) / (uint64_t)base) {
            p->at = first;
            scan_fail(p, "this integer does not fit in 64 bits");
        }
        total = total * (uint64_t)base + (uint64_t)digit;
    }
    if (p->at == first)
        scan_expected(p, "a digit");
    return total;
}

static int read_exponent(parser *p)
{
    enum {
        BEYOND_ANY_FLOAT = 100000
    };
    if (ahead(p, 0) != 'e' && ahead(p, 0) != 'E')
        return 0;
    int sign = ahead(p, 1) == '-' ? -1 : 1;
    p->at += sign < 0 || ahead(p, 1) == '+' ? 2 : 1;
    uint64_t size = read_digits(p, 10);
    return sign * (size < BEYOND_ANY_FLOAT ? (int)size : BEYOND_ANY_FLOAT);
}

/* strtod gets the digits without their point, which the host program's locale may spell otherwise.
 */
static double read_float(parser *p)
{
    char digits[MAX_DIGITS + 16];
    int length = 0;
    int point = -1;
    for (; is_digit(ahead(p, 0)) || (ahead(p, 0) == '.' && point < 0); p->at++) {
        if (length == MAX_DIGITS)
            scan_fail(p, "a number has over %d digits", MAX_DIGITS);
        if (*p->at == '.')
            point = length;
        else
            digits[length++] = *p->at;
    }
    int exponent = read_exponent(p) - (point < 0 ? 0 : length - point);
    snprintf(digits + length, sizeof digits - (size_t)length, "e%d", exponent);
    return strtod(digits, NULL);
}

written_number scan_number(parser *p)
{
    if (!scan_sees_number(p))
        scan_expected(p, "a number");
    written_number number = {.is_negative = *p->at == '-'};
    p->at += !is_digit(*p->at);
    size_t whole = 0;
    while (is_digit(ahead(p, whole)))
        whole++;
    number.is_hex = *p->at == '0' && ahead(p, 1) == 'x';
    number.is_float = ahead(p, whole) == '.' || ahead(p, whole) == 'e' || ahead(p, whole) == 'E';

    if (number.is_float) {
        number.value = read_float(p);
    } else {
        p->at += number.is_hex ? 2 : 0;
        number.magnitude = read_digits(p, number.is_hex ? 16 : 10);
        number.value = (double)number.magnitude;
    }
    number.value = number.is_negative ? -number.value : number.value;
    return number;
}

int64_t scan_integer(parser *p)
{
    if (!scan_sees_number(p))
        scan_expected(p, "an integer");
    bool is_negative = *p->at == '-';
    p->at += !is_digit(*p->at);
    uint64_t magnitude = read_digits(p, 10);
    if (magnitude > INT64_MAX)
        scan_fail(p, "this integer is too large");
    return is_negative ? -(int64_t)magnitude : (int64_t)magnitude;
}
