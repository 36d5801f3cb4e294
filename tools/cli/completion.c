/* A script with which bash completes subcommands, flags and their values. */
#include "tools/cli/help.h"

#include <string.h>
#include <tvmb/compiler.h>

/* Bash makes "=" a word of its own, as in --emit=json and x=x.npy. */
static const char opening[] =
    "# Completion for tvmb, from `tvmb --bash-completion`.\n"
    "_tvmb()\n"
    "{\n"
    "    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
    "    local command=${COMP_WORDS[1]} offer=(-f)\n"
    "    if [[ $word == = ]]; then\n"
    "        word=\n"
    "    elif [[ $previous == = ]]; then\n"
    "        previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
    "    fi\n"
    "    ((COMP_CWORD > 1)) || command=\n"
    "    case \"$command $previous $word\" in\n";

static const char closing[] = "    esac\n"
                              "    [[ ${offer[0]} == -W ]] || compopt -o filenames 2>/dev/null\n"
                              "    mapfile -t COMPREPLY < <(compgen \"${offer[@]}\" -- \"$word\")\n"
                              "}\n"
                              "complete -F _tvmb tvmb\n";

static void print_flag_names(text *out, const flag *const *flags)
{
    for (; *flags; flags++)
        text_append(out, " %s", (*flags)->name);
}

/* Going by what help calls the value. */
static bool takes_path(const flag *entry)
{
    static const char *const paths[] = {"FILE", "FOLDER", "PATH", "LIBRARY", "TENSOR"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (strstr(entry->value, paths[i]))
            return true;
    }
    return false;
}

static void print_value_case(text *out, const char *command, const flag *entry)
{
    text_append(out, "    '%s %s '*", command, entry->name);
    if (entry->letter)
        text_append(out, " | '%s -%c '*", command, entry->letter);
    text_append(out, ") offer=(-W '");
    for (const char *const *choice = entry->choices; choice && *choice; choice++)
        text_append(out, " %s", *choice);
    for (size_t i = 0; strcmp(entry->value, "PASS") == 0 && tvmb_compiler_pass(i); i++)
        text_append(out, " %s", tvmb_compiler_pass(i)->name);
    text_append(out, "') ;;\n");
}

static void print_cases(text *out, const subcommand *command)
{
    for (const flag *const *entry = command->flags; *entry; entry++) {
        if ((*entry)->value && !takes_path(*entry))
            print_value_case(out, command->name, *entry);
    }
    bool reads_file = command->operand[0] && command->operand[0] != '[';
    text_append(out, "    '%s '*%s) offer=(-W '", command->name, reads_file ? "' -'*" : "");
    print_flag_names(out, command->flags);
    text_append(out, "') ;;\n");
}

void print_bash_completion(invocation *call)
{
    text *out = &call->out;
    text_append(out, "%s    ' '*' -'*) offer=(-W '", opening);
    print_flag_names(out, lone_flags);
    text_append(out, "') ;;\n    ' '*) offer=(-W '");
    for (const subcommand *const *command = subcommands; *command; command++)
        text_append(out, " %s", (*command)->name);
    text_append(out, "') ;;\n");
    for (const subcommand *const *command = subcommands; *command; command++)
        print_cases(out, *command);
    text_append(out, "%s", closing);
}
