/* Finding the name that a mistyped one was meant to be. */
#ifndef TVMB_KERNELS_BASE_SPELLING_H
#define TVMB_KERNELS_BASE_SPELLING_H

#include "kernels/base/text.h"

/* Starts as {typed}, where NULL stands for "". */
typedef struct misspelling {
    const char *typed;
    const char *nearest; /* NULL until a name is near enough */
    size_t distance;
} misspelling;

/* Keeps `known` if it is near, and nearer than those before it. */
void misspelling_compare(misspelling *word, const char *known);
/* As in `"musk" (did you mean "mask"?)`, or just `"musk"`. */
void misspelling_print(text *out, const misspelling *word);

#endif
