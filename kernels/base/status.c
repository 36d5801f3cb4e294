/* Errors: a code and a message in one allocation. A message is one line of printable UTF-8,
 * whatever the names and paths in it hold. */
#include "kernels/base/status.h"

#include "kernels/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct tvmb_error {
    tvmb_code code;
    const char *message;
};

static struct tvmb_error out_of_memory = {TVMB_OUT_OF_MEMORY, "out of memory"};

tvmb_status status_out_of_memory(void)
{
    return &out_of_memory;
}

tvmb_status status_error_list(tvmb_code code, const char *format, va_list arguments)
{
    va_list measured;
    va_copy(measured, arguments);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);

    tvmb_status status = length < 0 ? NULL : malloc(sizeof *status + (size_t)length + 1);
    if (!status)
        return &out_of_memory;
    char *message = (char *)(status + 1);
    vsnprintf(message, (size_t)length + 1, format, arguments);
    *status = (struct tvmb_error){code, message};
    if (text_is_printable(message))
        return status;

    text escaped = {0};
    text_append_escaped(&escaped, message);
    free(status);
    return text_to_error(&escaped, code);
}

tvmb_status status_error(tvmb_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tvmb_status status = status_error_list(code, format, arguments);
    va_end(arguments);
    return status;
}

tvmb_status status_within(tvmb_status status, const char *format, ...)
{
    if (!status || status == &out_of_memory)
        return status;

    va_list arguments;
    va_start(arguments, format);
    tvmb_status context = status_error_list(status->code, format, arguments);
    va_end(arguments);

    tvmb_status joined = context;
    if (context != &out_of_memory) {
        joined = status_error(status->code, "%s: %s", context->message, status->message);
        free(context);
    }
    free(status);
    return joined;
}

tvmb_status options_read(void *ours, size_t our_size, const void *theirs)
{
    memset(ours, 0, our_size);
    if (!theirs)
        return NULL;

    size_t their_size = *(const size_t *)theirs;
    if (their_size < sizeof(size_t))
        return status_error(TVMB_INVALID_ARGUMENT, "set the struct's `size` field to its sizeof");
    for (size_t i = our_size; i < their_size; i++) {
        if (((const char *)theirs)[i])
            return status_error(TVMB_UNSUPPORTED, "an option is newer than tvmb %s", TVMB_VERSION);
    }
    memcpy(ours, theirs, their_size < our_size ? their_size : our_size);
    return NULL;
}

tvmb_status tvmb_status_create(tvmb_code code, const char *message)
{
    return status_error(code == TVMB_OK ? TVMB_INTERNAL : code, "%s", message);
}

tvmb_code tvmb_status_code(tvmb_status status)
{
    return status ? status->code : TVMB_OK;
}

const char *tvmb_status_message(tvmb_status status)
{
    return status ? status->message : "no error";
}

void tvmb_status_free(tvmb_status status)
{
    if (status != &out_of_memory)
        free(status);
}

const char *tvmb_version(void)
{
    return TVMB_VERSION;
}
