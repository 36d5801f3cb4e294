/* Pipes, such as /dev/stdin and a shell's <(...). The library maps files, and so refuses them. */
#ifndef TVMB_TOOLS_CLI_PIPE_H
#define TVMB_TOOLS_CLI_PIPE_H

#include "tools/cli/command.h"

bool is_pipe(const char *path);
/* All that comes through it, which lasts as long as the invocation. */
byte_span read_pipe(invocation *call, const char *path);

#endif
