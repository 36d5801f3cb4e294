/* Reads a .pt2 file by having the Python package write it in the JSON form. */
#include "tools/cli/command.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

enum {
    EXIT_REFUSED = 3 /* of tvmb._translate, when what it printed is the whole reason */
};

bool is_exported_program(const char *path)
{
    const char *suffix = strrchr(path, '.');
    return suffix && strcasecmp(suffix, ".pt2") == 0;
}

static void remove_path(void *path)
{
    (void)remove(path);
}

static char *temporary_folder(invocation *call)
{
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    char *folder = arena_format(&call->memory, "%s/tvmb-XXXXXX", parent);
    if (!mkdtemp(folder))
        fail(call, "cannot make a folder in %s: %s", parent, strerror(errno));
    arena_defer(&call->memory, remove_path, folder);
    return folder;
}

static const char *temporary_file(invocation *call, const char *folder, const char *name)
{
    char *path = arena_format(&call->memory, "%s/%s", folder, name);
    arena_defer(&call->memory, remove_path, path);
    return path;
}

/* pip installs the command beside the interpreter of its environment. */
static const char *choose_python(invocation *call)
{
    const char *slash = strrchr(call->program, '/');
    int length = slash ? (int)(slash - call->program) + 1 : 0;
    const char *beside = arena_format(&call->memory, "%.*spython3", length, call->program);
    return access(beside, X_OK) == 0 ? beside : "python3";
}

/* Sends all that the program prints to the file `log`, and returns its exit status, or -1. */
static int run_program(invocation *call, const char *const *arguments, const char *log)
{
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions))
        arena_throw(&call->memory, status_out_of_memory());
    pid_t child = 0;
    int error =
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log, O_WRONLY | O_CREAT, 0600);
    if (!error)
        error = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    if (!error)
        error = posix_spawnp(&child, arguments[0], &actions, NULL, (char **)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        fail(call, "a .pt2 file needs %s, which cannot be run: %s", arguments[0], strerror(error));
    int outcome;
    return waitpid(child, &outcome, 0) == child && WIFEXITED(outcome) ? WEXITSTATUS(outcome) : -1;
}

static const char *read_log(invocation *call, const char *path)
{
    byte_span log = arena_map_file(&call->memory, path);
    int length = (int)log.size - (log.size && log.data[log.size - 1] == '\n');
    return length ? arena_format(&call->memory, "%.*s", length, (const char *)log.data) : "";
}

const char *translate_exported_program(invocation *call, strings outputs)
{
    const char *folder = temporary_folder(call);
    const char *graph = temporary_file(call, folder, "graph.json");
    const char *log = temporary_file(call, folder, "log");
    temporary_file(call, folder, "graph.json.safetensors");

    /* -P keeps the current folder off Python's path. */
    const char *python = choose_python(call);
    const char *const fixed[] = {python, "-P", "-m", "tvmb._translate", call->operand, graph};
    const char **arguments =
        ARENA_NEW(&call->memory, const char *, COUNT_OF(fixed) + outputs.count + 1);
    for (size_t i = 0; i < COUNT_OF(fixed) + outputs.count; i++)
        arguments[i] = i < COUNT_OF(fixed) ? fixed[i] : outputs.at[i - COUNT_OF(fixed)];

    int status = run_program(call, arguments, log);
    const char *printed = read_log(call, log);
    if (status == EXIT_REFUSED)
        fail(call, "%s: %s", call->operand, printed);
    const char *last_line = strrchr(printed, '\n'); /* where a traceback gives its cause */
    if (status != EXIT_SUCCESS)
        fail(call, "a .pt2 file needs %s with tvmb and torch, which failed: %s", python,
             last_line ? last_line + 1 : printed);
    call->warnings = *printed ? printed : NULL;
    return graph;
}
