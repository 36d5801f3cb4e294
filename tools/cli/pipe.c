/* Reads a pipe to its end. */
#include "tools/cli/pipe.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    FIRST_CAPACITY = 1 << 16 /* what a pipe holds on Linux */
};

bool is_pipe(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISFIFO(facts.st_mode);
}

byte_span read_pipe(invocation *call, const char *path)
{
    FILE *stream = fopen(path, "rb");
    if (!stream)
        fail(call, "cannot open %s: %s", path, strerror(errno));
    uint8_t *bytes = NULL;
    size_t size = 0;
    int error = 0;
    for (size_t capacity = FIRST_CAPACITY; !error && !feof(stream); capacity *= 2) {
        uint8_t *grown = realloc(bytes, capacity);
        if (grown) {
            bytes = grown;
            size += fread(bytes + size, 1, capacity - size, stream);
        }
        error = !grown || ferror(stream) ? errno : 0;
    }
    fclose(stream);
    arena_defer(&call->memory, free, bytes);
    if (error)
        fail(call, "cannot read %s: %s", path, strerror(error));
    return (byte_span){bytes, size};
}
