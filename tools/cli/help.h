/* What the command says of itself. All of it comes from the tables of subcommands and flags. */
#ifndef TVMB_TOOLS_CLI_HELP_H
#define TVMB_TOOLS_CLI_HELP_H

#include "tools/cli/command.h"

#define PURPOSE "Compile a model once, and run it at any input shape"
#define EXIT_STATUS_HELP "The exit status is 0, 1 for a failure, or 2 for wrong usage.\n"

/* Each is ended by NULL. A lone flag is one that stands in place of a subcommand. */
extern const subcommand *const subcommands[];
extern const flag *const lone_flags[];

void print_overview(invocation *call);
void print_help(invocation *call);
void print_man_page(invocation *call);
void print_bash_completion(invocation *call);

#endif
