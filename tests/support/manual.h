/* For tests that hold the manual to the code. A program that makes one of its tables checks the
 * page when it is given one, and otherwise prints the table to put there. Each table is handed
 * over, for free(). */
#ifndef TVMB_TESTS_SUPPORT_MANUAL_H
#define TVMB_TESTS_SUPPORT_MANUAL_H

#include "kernels/base/file.h"
#include "tests/support/test.h"

#include <stdio.h>
#include <stdlib.h>

/* A whole file, for free(). */
static inline char *read_text(const char *path)
{
    byte_span content;
    assert_ok(file_map(path, &content));
    char *string = strndup((const char *)content.data, content.size);
    file_unmap(content);
    assert_non_null(string);
    return string;
}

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
