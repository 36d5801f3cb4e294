/* The text of --help. */
#include "tools/cli/help.h"

static void print_flags(invocation *call, const flag *const *flags)
{
    for (; *flags; flags++) {
        const flag *entry = *flags;
        const char *letter =
            entry->letter ? arena_format(&call->memory, "-%c,", entry->letter) : "";
        const char *form =
            arena_format(&call->memory, "%s %s", entry->name, entry->value ? entry->value : "");
        text_append(&call->out, "  %-3s %-22s %s\n", letter, form, entry->help);
    }
}

void print_overview(invocation *call)
{
    text_append(&call->out, PURPOSE ".\n\nusage: tvmb COMMAND [ARGUMENTS]\n\n");
    for (const subcommand *const *command = subcommands; *command; command++)
        text_append(&call->out, "  %-9s %s\n", (*command)->name, (*command)->summary);
    text_append(&call->out, "\n");
    print_flags(call, lone_flags);
    text_append(&call->out, "\n`tvmb COMMAND --help` describes one. " EXIT_STATUS_HELP);
}

void print_help(invocation *call)
{
    const subcommand *command = call->subcommand;
    text_append(&call->out, "%s\n\nusage: tvmb %s%s%s [FLAGS]\n\n", command->summary, command->name,
                command->operand[0] ? " " : "", command->operand);
    print_flags(call, command->flags);
    text_append(&call->out, "\n%s", command->details);
}
