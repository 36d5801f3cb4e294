/* A growing string. It remembers a failed allocation, so a writer checks once, at the end. */
#ifndef TVMB_KERNELS_BASE_TEXT_H
#define TVMB_KERNELS_BASE_TEXT_H

#include "kernels/base/status.h"

/* Starts as {0}. */
typedef struct text {
    char *characters;
    size_t length;
    size_t capacity;
    bool failed;
} text;

PRINTF_LIKE(2) void text_append(text *out, const char *format, ...);
/* As "[2, 3]". */
void text_append_integers(text *out, const int64_t *integers, int count);
/* Hands over the string, for free(), or frees it and fails. */
TVMB_MUST_USE tvmb_status text_finish(text *out, char **string);
/* Frees the string, having made it the message of an error. */
NEVER_NULL tvmb_status text_to_error(text *out, tvmb_code code);

/* ---- escape.c: text that cannot break a line, steer a terminal or reorder its neighbours ---- */

/* The bytes of the first character, or 0 if it is a control character or not UTF-8. */
int text_printable_size(const char *string);
bool text_is_printable(const char *string);
/* With JSON's escapes for what is not printable. Quotes and backslashes stay as they are, so
 * escaping twice changes nothing. */
void text_append_escaped(text *out, const char *string);
/* As a JSON string, in double quotes. */
void text_append_quoted(text *out, const char *string);

#endif
