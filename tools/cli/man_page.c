/* The page tvmb(1), in the macros of man(7). */
#include "tools/cli/help.h"

#include <string.h>

/* Roff would set most of these as typographer's marks, which no shell takes. */
static void print_escaped(text *out, const char *string, size_t length)
{
    static const char *const escapes[128] = {
        ['-'] = "\\-", ['\\'] = "\\e", ['\''] = "\\(aq", ['`'] = "\\(ga", ['"'] = "\\(dq",
    };
    text_append(out, "%s", string[0] == '.' ? "\\&" : "");
    for (size_t i = 0; i < length; i++) {
        const char *escape = escapes[string[i] & 0x7f];
        text_append(out, "%s", escape ? escape : (char[]){string[i], '\0'});
    }
}

static void print_words(text *out, const char *before, const char *words, const char *after)
{
    text_append(out, "%s", before);
    print_escaped(out, words, strlen(words));
    text_append(out, "%s", after);
}

/* An empty line parts paragraphs, and an indented one is an example. */
static void print_paragraphs(text *out, const char *lines)
{
    text_append(out, ".PP\n");
    while (*lines) {
        size_t length = strcspn(lines, "\n");
        bool is_example = lines[0] == ' ';
        text_append(out, "%s", is_example ? ".EX\n" : length ? "" : ".PP");
        print_escaped(out, lines, length);
        text_append(out, "%s", is_example ? "\n.EE\n" : "\n");
        lines += length + (lines[length] == '\n');
    }
}

static void print_flag(text *out, const flag *entry)
{
    text_append(out, ".TP\n");
    if (entry->letter)
        text_append(out, "\\fB\\-%c\\fR, ", entry->letter);
    print_words(out, "\\fB", entry->name, "\\fR");
    if (entry->value)
        print_words(out, " \\fI", entry->value, "\\fR");
    print_words(out, "\n", entry->help, "\n");
}

static void print_subcommand(text *out, const subcommand *command)
{
    text_append(out, ".SS tvmb %s\n", command->name);
    print_words(out, "", command->summary, ".\n");
    for (const flag *const *entry = command->flags; *entry; entry++) {
        if (*entry != &help_flag)
            print_flag(out, *entry);
    }
    print_paragraphs(out, command->details);
}

void print_man_page(invocation *call)
{
    text *out = &call->out;
    text_append(out, ".TH TVMB 1 \"\" \"tvmb %s\" \"User Commands\"\n.nh\n.ad l\n", tvmb_version());
    text_append(out, ".SH NAME\ntvmb \\- " PURPOSE "\n.SH SYNOPSIS\n");
    for (const subcommand *const *command = subcommands; *command; command++) {
        const char *operand = (*command)->operand;
        text_append(out, "\\fBtvmb %s\\fI%s%s\\fR [\\fIFLAGS\\fR]\n.br\n", (*command)->name,
                    operand[0] ? " " : "", operand);
    }
    text_append(out, ".SH DESCRIPTION\ntvmb compiles a model to a file of bytecode with symbolic "
                     "shapes, and runs that file on a CPU or a GPU.\n.SH OPTIONS\n");
    for (const flag *const *entry = lone_flags; *entry; entry++)
        print_flag(out, *entry);
    text_append(out, ".SH COMMANDS\n");
    for (const subcommand *const *command = subcommands; *command; command++)
        print_subcommand(out, *command);
    text_append(out, ".SH ENVIRONMENT\n.TP\n.B TVMB_ISA\nCaps the instruction set: portable, avx2, "
                     "avx512 or neon.\n.SH EXIT STATUS\n" EXIT_STATUS_HELP);
}
