/* The `tvmb` command: chooses a subcommand, and turns its outcome into text and an exit status. */
#include "tools/cli/command.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    EXIT_USAGE = 2
};

static const subcommand *const subcommands[] = {
    &compile_command, &run_command,  &inspect_command, &bench_command,
    &profile_command, &tune_command, &kernels_command, &passes_command,
};

static void print_overview(invocation *call)
{
    text_append(&call->out, "Compile a model once, and run it at any input shape.\n\n"
                            "usage: tvmb COMMAND [ARGUMENTS]\n\n");
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        text_append(&call->out, "  %-9s %s\n", subcommands[i]->name, subcommands[i]->summary);
    text_append(&call->out, "\n`tvmb COMMAND --help` describes one, and `tvmb --version` gives the "
                            "version.\nThe exit status is 0, 1 for a failure, or 2 for wrong "
                            "usage.\n");
}

static const subcommand *find_subcommand(invocation *call, const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(subcommands); i++) {
        if (strcmp(name, subcommands[i]->name) == 0)
            return subcommands[i];
    }
    if (!name)
        fail_usage(call, "no command was given");
    fail_usage(call, "unknown command %s", quoted(&call->memory, name));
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
    if (is(arguments[0], "--version")) {
        text_append(&call->out, "tvmb %s\n", tvmb_version());
    } else if (is(arguments[0], "--help") || is(arguments[0], "-h")) {
        print_overview(call);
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
    /* A write past the file size limit then fails like any other, and its temporary is removed. */
    signal(SIGXFSZ, SIG_IGN);
    find_openblas_of_environment();

    process self = {.arguments = arguments + (count > 0)};
    invocation *call = &self.call;
    call->program = count > 0 ? arguments[0] : "";
    tvmb_status status = arena_protect(&call->memory, dispatch, &self);
    if (!status)
        status = put_output(&call->out);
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
