/* The pieces of reports and failures that several subcommands need. */
#include "tools/cli/command.h"
#include "tools/cli/interrupt.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

void fail(invocation *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tvmb_status status = status_error_list(TVMB_INVALID_ARGUMENT, format, arguments);
    va_end(arguments);
    arena_throw(&call->memory, status);
}

void fail_usage(invocation *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tvmb_status status = status_error_list(TVMB_INVALID_ARGUMENT, format, arguments);
    va_end(arguments);
    call->wrong_usage = true;
    arena_throw(&call->memory, status);
}

const char *display_name(invocation *call, const char *name)
{
    const char *safe = quoted(&call->memory, name);
    bool unescaped = strlen(safe) == strlen(name) + 2;
    return name[0] && unescaped && !strchr(name, ' ') ? name : safe;
}

const char *misspelt(invocation *call, const misspelling *word)
{
    text out = {0};
    misspelling_print(&out, word);
    return arena_take_text(&call->memory, &out);
}

const char *append_name(invocation *call, const char *list, const char *name)
{
    return arena_format(&call->memory, "%s%s%s", list, list[0] ? ", " : "",
                        quoted(&call->memory, name));
}

void print_type(invocation *call, const tvmb_tensor *tensor)
{
    text_append(&call->out, "%s", tvmb_dtype_name(tvmb_tensor_dtype(tensor)));
    text_append_integers(&call->out, tvmb_tensor_shape(tensor), tvmb_tensor_rank(tensor));
}

void print_type_json(invocation *call, const char *name, const tvmb_tensor *tensor)
{
    text_append(&call->out,
                "\"name\": %s, \"dtype\": \"%s\", \"shape\": ", quoted(&call->memory, name),
                tvmb_dtype_name(tvmb_tensor_dtype(tensor)));
    text_append_integers(&call->out, tvmb_tensor_shape(tensor), tvmb_tensor_rank(tensor));
}

bool has_suffix(const char *path, const char *suffix)
{
    size_t length = strlen(path);
    return length >= strlen(suffix) && strcasecmp(path + length - strlen(suffix), suffix) == 0;
}

long long file_size(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 ? facts.st_size : 0;
}

void make_folders(invocation *call, const char *path)
{
    if (!path[0])
        fail_usage(call, "the name of a folder is empty");
    for (size_t end = 1; end <= strlen(path); end++) {
        if (path[end] && path[end] != '/')
            continue;
        const char *folder = arena_format(&call->memory, "%.*s", (int)end, path);
        if (mkdir(folder, 0777) != 0 && errno != EEXIST)
            fail(call, "cannot make the folder %s: %s", folder, strerror(errno));
    }
}

tvmb_status write_text_file(const char *path, text *content)
{
    char *characters;
    size_t length = content->length;
    TRY(text_finish(content, &characters));
    interrupts_defer();
    tvmb_status status = file_replace(path, &(byte_span){(const uint8_t *)characters, length}, 1);
    interrupts_resume();
    free(characters);
    return status;
}
