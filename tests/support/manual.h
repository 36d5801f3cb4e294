/* For programs that make a table of the manual from the code. Given the page they check it, and
 * given nothing they print the table to put there. Each table is handed over, for free(). */
#ifndef TVMB_TESTS_SUPPORT_MANUAL_H
#define TVMB_TESTS_SUPPORT_MANUAL_H

#include "kernels/base/file.h"
#include "tests/support/test.h"

#include <stdio.h>
#include <stdlib.h>

static inline void assert_page_ends_with(const char *path, char *markdown)
{
    byte_span page;
    assert_ok(file_map(path, &page));
    size_t size = strlen(markdown);
    bool is_current = page.size >= size && !memcmp(page.data + page.size - size, markdown, size);
    free(markdown);
    file_unmap(page);
    if (!is_current)
        fail_msg("the table is out of date: run this program with no arguments for the new one");
}

/* Returns the program's exit status. */
static inline int print_table(char *markdown)
{
    int written = fputs(markdown, stdout);
    free(markdown);
    return written < 0;
}

#endif
