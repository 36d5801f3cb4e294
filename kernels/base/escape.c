/* Tells printable UTF-8 from the rest, and escapes the rest. */
#include "kernels/base/text.h"

#include <string.h>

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

/* A stray byte, whose size is 0, is taken for Latin-1. */
static unsigned code_point(const unsigned char *string, int size)
{
    unsigned code = size > 1 ? string[0] & (0x7fU >> size) : string[0];
    for (int i = 1; i < size; i++)
        code = code << 6 | (string[i] & 0x3f);
    return code;
}

/* Unicode's controls, its separators of lines and paragraphs, and its bidirectional controls. */
static bool is_control(unsigned code)
{
    return code < ' ' || (code >= 0x7f && code < 0xa0) || code == 0x061c || code == 0x200e ||
           code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

int text_printable_size(const char *string)
{
    const unsigned char *bytes = (const unsigned char *)string;
    int size = character_size(bytes);
    return is_control(code_point(bytes, size)) ? 0 : size;
}

bool text_is_printable(const char *string)
{
    for (int size; (size = text_printable_size(string));)
        string += size;
    return !*string;
}

/* Escapes one character or stray byte, and returns what follows. */
static const char *append_escape(text *out, const char *string)
{
    const unsigned char *bytes = (const unsigned char *)string;
    int size = character_size(bytes);
    if (*string == '"' || *string == '\\')
        text_append(out, "\\%c", *string);
    else if (*string == '\n')
        text_append(out, "\\n");
    else if (*string == '\t')
        text_append(out, "\\t");
    else
        text_append(out, "\\u%04x", code_point(bytes, size));
    return string + (size ? size : 1);
}

static void append_escaping(text *out, const char *string, const char *also)
{
    while (*string) {
        int length = 0;
        for (int size; length < INT16_MAX && !strchr(also, string[length]) &&
                       (size = text_printable_size(string + length));)
            length += size;
        text_append(out, "%.*s", length, string);
        string = length > 0 ? string + length : append_escape(out, string);
    }
}

void text_append_escaped(text *out, const char *string)
{
    append_escaping(out, string, "");
}

void text_append_quoted(text *out, const char *string)
{
    text_append(out, "\"");
    append_escaping(out, string, "\"\\");
    text_append(out, "\"");
}
