/* The `tvmb` command: chooses a subcommand, and turns its outcome into text and an exit status. */
#include "tools/cli/help.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/progress.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    EXIT_USAGE = 2
};

const subcommand *const subcommands[] = {
    &compile_command, &run_command,     &inspect_command, &bench_command, &profile_command,
    &tune_command,    &kernels_command, &passes_command,  NULL,
};

static const flag version_flag = {"--version", 0, NULL, "show the version"};
static const flag man_page_flag = {"--man-page", 0, NULL, "print the manual page, in roff"};
static const flag completion_flag = {"--bash-completion", 0, NULL,
                                     "print a script with which bash completes arguments"};
const flag *const lone_flags[] = {&help_flag, &version_flag, &man_page_flag, &completion_flag,
                                  NULL};

static const subcommand *find_subcommand(invocation *call, const char *name)
{
    if (!name)
        fail_usage(call, "no command was given");
    if (name[0] == '-')
        refuse_flag(call, name, lone_flags);
    misspelling word = {name};
    for (const subcommand *const *command = subcommands; *command; command++) {
        if (strcmp(name, (*command)->name) == 0)
            return *command;
        misspelling_compare(&word, (*command)->name);
    }
    fail_usage(call, "unknown command %s", misspelt(call, &word));
}

static bool is(const char *argument, const char *word)
{
    return argument && strcmp(argument, word) == 0;
}

typedef struct process {
    invocation call;
    char *const *arguments; /* after the program's name; ended by NULL */
} process;

static void dispatch(void *argument)
{
    invocation *call = &((process *)argument)->call;
    char *const *arguments = ((process *)argument)->arguments;
    if (is(arguments[0], version_flag.name)) {
        text_append(&call->out, "tvmb %s\n", tvmb_version());
    } else if (is(arguments[0], "help") && arguments[1]) {
        call->subcommand = find_subcommand(call, arguments[1]);
        print_help(call);
    } else if (is(arguments[0], help_flag.name) || is(arguments[0], "-h") ||
               is(arguments[0], "help")) {
        print_overview(call);
    } else if (is(arguments[0], man_page_flag.name)) {
        print_man_page(call);
    } else if (is(arguments[0], completion_flag.name)) {
        print_bash_completion(call);
    } else {
        call->subcommand = find_subcommand(call, arguments[0]);
        parse_arguments(call, arguments + 1);
        if (flag_value(call, &help_flag))
            print_help(call);
        else
            call->subcommand->run(call);
    }
}

/* No text from a model reaches the terminal as a control sequence. The escapes are also JSON's. */
static void put_safely(const char *string, FILE *stream)
{
    while (*string) {
        int size = *string == '\n' ? 1 : text_printable_size(string);
        if (size)
            fwrite(string, 1, (size_t)size, stream);
        else
            fprintf(stream, "\\u%04x", (unsigned char)*string);
        string += size ? size : 1;
    }
}

static tvmb_status put_output(const text *out)
{
    if (out->failed)
        return status_out_of_memory();
    put_safely(out->length ? out->characters : "", stdout);
    if (fflush(stdout) != 0 || ferror(stdout))
        return status_error(TVMB_IO_ERROR, "cannot write the output: %s", strerror(errno));
    return NULL;
}

static void put_failure(const invocation *call, tvmb_status status)
{
    fputs("tvmb: ", stderr);
    put_safely(tvmb_status_message(status), stderr);
    if (call->wrong_usage && call->subcommand)
        fprintf(stderr, " (see `tvmb %s --help`)", call->subcommand->name);
    else if (call->wrong_usage)
        fputs(" (see `tvmb --help`)", stderr);
    fputs("\n", stderr);
}

int main(int count, char **arguments)
{
    interrupts_install();
    find_openblas_of_environment();

    process self = {.arguments = arguments + (count > 0)};
    invocation *call = &self.call;
    call->program = count > 0 ? arguments[0] : "";
    tvmb_status status = arena_protect(&call->memory, dispatch, &self);
    interrupts_resume(); /* a failure may have jumped over that */
    progress_clear();
    if (!status)
        status = put_output(&call->out);
    status = status_first(status, call->verdict);
    if (status) {
        put_failure(call, status);
    } else if (call->warnings) {
        put_safely(call->warnings, stderr);
        fputs("\n", stderr);
    }

    int code = !status ? EXIT_SUCCESS : call->wrong_usage ? EXIT_USAGE : EXIT_FAILURE;
    tvmb_status_free(status);
    free(call->out.characters);
    arena_free(&call->memory);
    return code;
}
