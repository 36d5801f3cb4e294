/* A name is near if a slip in every third letter explains it, or if the typed one is part of it. */
#include "kernels/base/spelling.h"

#include "kernels/base/integer.h"

#include <string.h>

enum {
    MAX_LENGTH = 128, /* of names whose letters are compared */
    LETTERS_PER_SLIP = 3,
};

/* Neither case nor the choice between "-" and "_" counts as a slip. */
static int folded(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter == '-' ? '_' : letter;
}

static bool alike(char a, char b)
{
    return folded(a) == folded(b);
}

/* The fewest letters to insert, delete, replace, or swap with a neighbour. */
static size_t count_slips(const char *a, const char *b)
{
    int64_t rows[3][MAX_LENGTH + 1] = {0};
    size_t height = strlen(a);
    size_t width = strlen(b);
    for (size_t i = 0; i <= height; i++) {
        int64_t *row = rows[i % 3];
        const int64_t *above = rows[(i + 2) % 3];
        const int64_t *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= width; j++) {
            row[j] = (int64_t)(i + j);
            if (i > 0 && j > 0)
                row[j] = int_min(above[j - 1] + !alike(a[i - 1], b[j - 1]),
                                 int_min(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                row[j] = int_min(row[j], two_above[j - 2] + 1);
        }
    }
    return (size_t)rows[height % 3][width];
}

void misspelling_compare(misspelling *word, const char *known)
{
    const char *typed = word->typed ? word->typed : "";
    size_t length = strlen(typed);
    if (length > MAX_LENGTH || strlen(known) > MAX_LENGTH || strcmp(typed, known) == 0)
        return;
    size_t slips = count_slips(typed, known);
    bool is_near =
        slips <= length / LETTERS_PER_SLIP || (length >= LETTERS_PER_SLIP && strstr(known, typed));
    if (is_near && (!word->nearest || slips < word->distance))
        *word = (misspelling){typed, known, slips};
}

void misspelling_print(text *out, const misspelling *word)
{
    text_append_quoted(out, word->typed ? word->typed : "");
    if (!word->nearest)
        return;
    text_append(out, " (did you mean ");
    text_append_quoted(out, word->nearest);
    text_append(out, "?)");
}
