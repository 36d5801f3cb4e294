/* cmocka, with assertions about statuses. */
#ifndef TVMB_TESTS_SUPPORT_TEST_H
#define TVMB_TESTS_SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "kernels/base/status.h"

#define assert_ok(call) check_status((call), TVMB_OK, "", __FILE__, __LINE__)
/* The call fails with this code, and its message holds `words`. */
#define assert_fails(call, code, words) check_status((call), (code), (words), __FILE__, __LINE__)

static inline void check_status(tvmb_status status, tvmb_code code, const char *words,
                                const char *file, int line)
{
    const char *message = tvmb_status_message(status);
    bool expected = tvmb_status_code(status) == code && strstr(message, words);
    if (!expected)
        print_error("expected code %d \"%s\", got %d \"%s\"\n", code, words,
                    tvmb_status_code(status), message);
    tvmb_status_free(status);
    if (!expected) {
        _fail(file, line);
        __builtin_unreachable();
    }
}

#endif
