/* What the subcommands of `tvmb` share. Like the compiler they work in an arena and throw, and
 * what they print is held back until they have succeeded. */
#ifndef TVMB_TOOLS_CLI_COMMAND_H
#define TVMB_TOOLS_CLI_COMMAND_H

#include "compiler/frontends/json/field.h"
#include "kernels/base/machine.h"
#include "kernels/base/spelling.h"

typedef struct flag {
    const char *name;  /* as in "--output" */
    char letter;       /* or 0 */
    const char *value; /* what help calls its value; NULL if it takes none */
    const char *help;
    const char *const *choices; /* values to complete, ended by NULL; or NULL */
} flag;

typedef struct flag_use {
    const flag *flag;
    const char *value;
} flag_use;

typedef struct invocation {
    arena memory;
    const char *program; /* the path or name that the command was started by */
    const struct subcommand *subcommand;
    const char *operand; /* the one argument that is no flag, or NULL */
    ARRAY(flag_use) flags;
    text out;
    const char *warnings; /* lines for standard error after a success, or NULL */
    tvmb_status verdict;  /* a failure that the output explains, and so follows */
    bool wrong_usage;
} invocation;

typedef struct subcommand {
    const char *name;
    const char *operand; /* as help shows it; optional if in brackets, and "" for none */
    const char *summary;
    const char *details;
    const flag *const *flags; /* ended by NULL */
    void (*run)(invocation *call);
} subcommand;

extern const subcommand compile_command, run_command, inspect_command, bench_command,
    profile_command, tune_command, kernels_command, passes_command;
extern const flag help_flag, json_flag, plugin_flag, tuning_flag;

typedef ARRAY(const char *) strings;

/* ---- Arguments: arguments.c ---- */

void parse_arguments(invocation *call, char *const *arguments);
/* Fails, suggesting one of `flags`. */
_Noreturn void refuse_flag(invocation *call, const char *argument, const flag *const *flags);

/* Every value given to the flag, in order. */
strings flag_values(invocation *call, const flag *wanted);
/* The last value given, "" for a flag that takes none, or NULL if it was not given. */
const char *flag_value(invocation *call, const flag *wanted);
int64_t flag_integer(invocation *call, const flag *wanted, int64_t least, int64_t most,
                     int64_t fallback);
/* A finite number that is not negative. */
double flag_real(invocation *call, const flag *wanted, double fallback);
/* A positive size such as 512M, or 0 if the flag was not given. */
size_t flag_bytes(invocation *call, const flag *wanted);
/* The position of the value among the flag's choices, or -1 if it was not given. */
int flag_choice(invocation *call, const flag *wanted);
/* `digits` is all or part of the flag's value. */
int64_t parse_integer(invocation *call, const flag *owner, const char *digits, int64_t least,
                      int64_t most);
/* Splits a value of the form NAME=REST at its last "=", and returns REST. */
const char *split_assignment(invocation *call, const flag *owner, const char *value,
                             const char **name);

/* ---- Failures and reports: report.c ---- */

/* Exit status 1. */
_Noreturn PRINTF_LIKE(2) void fail(invocation *call, const char *format, ...);
/* Exit status 2. */
_Noreturn PRINTF_LIKE(2) void fail_usage(invocation *call, const char *format, ...);

/* A name from a model: as it is if that cannot mislead, and otherwise quoted. */
const char *display_name(invocation *call, const char *name);
/* Quoted, and followed by the name that may have been meant. */
const char *misspelt(invocation *call, const misspelling *word);
/* Adds to a list such as `"a", "b"`, which starts as "". */
const char *append_name(invocation *call, const char *list, const char *name);
/* As in "f32[2, 3]". */
void print_type(invocation *call, const tvmb_tensor *tensor);
/* The members "name", "dtype" and "shape" of a JSON object. */
void print_type_json(invocation *call, const char *name, const tvmb_tensor *tensor);
/* In either case. */
bool has_suffix(const char *path, const char *suffix);
/* In bytes; 0 if the file has gone. */
long long file_size(const char *path);
/* Makes a folder, and those above it. */
void make_folders(invocation *call, const char *path);
/* Replaces the file in one step, and frees the text. */
TVMB_MUST_USE tvmb_status write_text_file(const char *path, text *content);

/* ---- Plug-ins and tuning records, which live as long as the invocation: registry.c ---- */

tvmb_registry *make_registry(invocation *call);
tvmb_tuning *read_tuning(invocation *call);

/* ---- openblas.c ---- */

void find_openblas_of_environment(void);

#endif
