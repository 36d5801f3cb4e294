/* The growing string. */
#include "kernels/base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Makes room for `count` more characters and a terminator. */
static bool reserve(text *out, size_t count)
{
    size_t needed = out->length + count + 1;
    if (out->failed || needed <= out->capacity)
        return !out->failed;
    size_t capacity = 2 * needed + 64;
    char *grown = realloc(out->characters, capacity);
    if (!grown) {
        out->failed = true;
        return false;
    }
    out->characters = grown;
    out->capacity = capacity;
    return true;
}

static void append_bytes(text *out, const char *bytes, size_t size)
{
    if (!reserve(out, size))
        return;
    memcpy(out->characters + out->length, bytes, size);
    out->length += size;
    out->characters[out->length] = '\0';
}

void text_append(text *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    out->failed |= length < 0;
    if (!reserve(out, (size_t)length))
        return;

    va_start(arguments, format);
    vsnprintf(out->characters + out->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
    out->length += (size_t)length;
}

/* The bytes of the well-formed UTF-8 character that begins `string`, or 0. */
static int character_size(const unsigned char *string)
{
    unsigned lead = string[0];
    int size = lead < 0x80 ? 1 : lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    /* These limits rule out overlong forms, surrogates and what lies beyond U+10FFFF. */
    unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    for (int i = 1; i < size; i++, low = 0x80, high = 0xbf) {
        if (lead > 0xf4 || string[i] < low || string[i] > high)
            return 0;
    }
    return size;
}

int text_printable_size(const char *string)
{
    const unsigned char *bytes = (const unsigned char *)string;
    int size = character_size(bytes);
    bool control = bytes[0] < ' ' || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0);
    return control ? 0 : size;
}

/* Escapes one character, or one stray byte as if it were Latin-1, and returns what follows. */
static const char *append_escape(text *out, const char *string)
{
    const unsigned char *bytes = (const unsigned char *)string;
    int last = character_size(bytes) == 2; /* a C1 control's second byte is its code */
    if (*string == '"' || *string == '\\')
        text_append(out, "\\%c", *string);
    else if (*string == '\n')
        text_append(out, "\\n");
    else if (*string == '\t')
        text_append(out, "\\t");
    else
        text_append(out, "\\u%04x", bytes[last]);
    return string + last + 1;
}

void text_append_quoted(text *out, const char *string)
{
    append_bytes(out, "\"", 1);
    while (*string) {
        int length = 0;
        while (length < INT16_MAX && !strchr("\"\\", string[length]) &&
               text_printable_size(string + length))
            length += text_printable_size(string + length);
        append_bytes(out, string, (size_t)length);
        string = length > 0 ? string + length : append_escape(out, string);
    }
    append_bytes(out, "\"", 1);
}

void text_append_integers(text *out, const int64_t *integers, int count)
{
    text_append(out, "[");
    for (int i = 0; i < count; i++)
        text_append(out, "%s%" PRId64, i ? ", " : "", integers[i]);
    text_append(out, "]");
}

tvmb_status text_finish(text *out, char **string)
{
    bool whole = reserve(out, 0);
    if (whole)
        out->characters[out->length] = '\0';
    else
        free(out->characters);
    *string = whole ? out->characters : NULL;
    *out = (text){0};
    return whole ? NULL : status_out_of_memory();
}

tvmb_status text_to_error(text *out, tvmb_code code)
{
    char *message;
    TRY(text_finish(out, &message));
    tvmb_status status = status_error(code, "%s", message);
    free(message);
    return status;
}
