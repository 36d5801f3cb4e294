/* The symbols in the shapes of a model's inputs, and the sizes that the user gives them. */
#ifndef TVMB_TOOLS_CLI_SYMBOLS_H
#define TVMB_TOOLS_CLI_SYMBOLS_H

#include "tools/cli/command.h"

typedef struct symbol {
    const char *name;
    int64_t size; /* -1 until it is known */
} symbol;

typedef ARRAY(symbol) symbols;

extern const flag dim_flag;

/* Adds the input's symbols, with the sizes that its tensor implies. The tensor may be NULL. */
void add_symbols(invocation *call, symbols *known, const tvmb_parameter *input,
                 const tvmb_tensor *tensor);
void apply_dim_flags(invocation *call, symbols known);
/* The value of a symbol or a formula from a signature, or -1 if it is not known. */
int64_t evaluate_size(symbols known, const char *formula);
/* Fails, naming the flags to add, unless every size is known. */
void require_sizes(invocation *call, symbols known);

#endif
