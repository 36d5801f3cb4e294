/* Reads a .pt2 file by having the Python package write it in the JSON form. */
#include "tools/cli/interrupt.h"
#include "tools/cli/model.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

enum {
    EXIT_REFUSED = 3 /* of tvmb._translate, when what it printed is the whole reason */
};

bool is_exported_program(const char *path)
{
    return has_suffix(path, ".pt2");
}

static char *temporary_folder(invocation *call)
{
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    char *folder = arena_format(&call->memory, "%s/tvmb-XXXXXX", parent);
    if (!mkdtemp(folder))
        fail(call, "cannot make a folder in %s: %s", parent, strerror(errno));
    return folder;
}

/* With the files in it, among which a killed Python may have left a temporary. */
static void remove_folder(const char *path)
{
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    if (folder)
        closedir(folder);
    rmdir(path);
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
    interrupts_set_child(child);
    int outcome;
    pid_t ended;
    do {
        ended = waitpid(child, &outcome, 0);
    } while (ended < 0 && errno == EINTR);
    interrupts_set_child(0);
    return ended == child && WIFEXITED(outcome) ? WEXITSTATUS(outcome) : -1;
}

static const char *read_log(invocation *call, const char *path)
{
    byte_span log = arena_map_file(&call->memory, path);
    int length = (int)log.size - (log.size && log.data[log.size - 1] == '\n');
    return length ? arena_format(&call->memory, "%.*s", length, (const char *)log.data) : "";
}

typedef struct translation {
    invocation *call;
    const char *folder;
    tvmb_import_options import;
    tvmb_module *module;
} translation;

static void translate(void *argument)
{
    translation *job = argument;
    invocation *call = job->call;
    const char *graph = arena_format(&call->memory, "%s/graph.json", job->folder);
    const char *log = arena_format(&call->memory, "%s/log", job->folder);

    /* -P keeps the current folder off Python's path. */
    const char *python = choose_python(call);
    const char *const fixed[] = {python, "-P", "-m", "tvmb._translate", call->operand, graph};
    size_t count = COUNT_OF(fixed) + job->import.output_count;
    const char **arguments = ARENA_NEW(&call->memory, const char *, count + 1);
    for (size_t i = 0; i < count; i++)
        arguments[i] = i < COUNT_OF(fixed) ? fixed[i] : job->import.outputs[i - COUNT_OF(fixed)];

    int status = run_program(call, arguments, log);
    const char *printed = read_log(call, log);
    if (status == EXIT_REFUSED)
        fail(call, "%s: %s", call->operand, printed);
    const char *last_line = strrchr(printed, '\n'); /* where a traceback gives its cause */
    if (status != EXIT_SUCCESS)
        fail(call, "a .pt2 file needs %s with tvmb and torch, which failed: %s", python,
             last_line ? last_line + 1 : printed);
    call->warnings = *printed ? printed : NULL;
    job->import.output_count = 0; /* the translation chose them */
    arena_check(&call->memory, tvmb_module_load(graph, &job->import, &job->module));
}

/* The module has mapped what it needs, so the folder can go at once. */
tvmb_module *read_exported_program(invocation *call, tvmb_import_options import)
{
    arena_map_file(&call->memory, call->operand); /* for the usual error if it cannot be read */
    interrupts_defer();
    translation job = {call, temporary_folder(call), import};
    tvmb_status status = arena_protect(&call->memory, translate, &job);
    remove_folder(job.folder);
    interrupts_resume();
    arena_check(&call->memory, status);
    return job.module;
}
