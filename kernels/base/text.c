/* The growing string. */
#include "kernels/base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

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
