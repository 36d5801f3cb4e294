/* The growing string. */
#include "kernels/base/text.h"
#include "tests/support/allocations.h"
#include "tests/support/test.h"

#include <stdlib.h>

static void assert_text(text *out, const char *expected)
{
    char *string = NULL;
    assert_ok(text_finish(out, &string));
    assert_string_equal(string, expected);
    free(string);
}

static void quotes_and_lists_read_as_json(void **state)
{
    (void)state;
    text out = {0};
    assert_text(&out, "");
    text_append_quoted(&out, "a\"b\\c\n\x1b[0m%s\xc3\xa9");
    assert_text(&out, "\"a\\\"b\\\\c\\n\\u001b[0m%s\xc3\xa9\"");
    text_append_integers(&out, NULL, 0);
    text_append_integers(&out, (int64_t[]){2, INT64_MIN}, 2);
    assert_text(&out, "[][2, -9223372036854775808]");
}

static void a_message_is_one_printable_line(void **state)
{
    (void)state;
    /* A right-to-left override, a C1 control, a stray byte, and an emoji that stays. */
    static const unsigned char name[] = {0xe2, 0x80, 0xae, 0xc2, 0x9b, 0xff,
                                         0xf0, 0x9f, 0x99, 0x82, 0};
    tvmb_status inner = status_error(TVMB_NOT_FOUND, "no \"%s\"", (const char *)name);
    assert_fails(status_within(inner, "%s", "a\nb"), TVMB_NOT_FOUND,
                 "a\\nb: no \"\\u202e\\u009b\\u00ff\xf0\x9f\x99\x82\"");
}

static tvmb_status write_long_text(void *argument)
{
    (void)argument;
    text out = {0};
    for (int i = 0; i < 1000; i++)
        text_append(&out, "%03d", i);
    char *string = NULL;
    TRY(text_finish(&out, &string));
    assert_int_equal(strlen(string), 3000);
    assert_string_equal(string + 2994, "998999");
    free(string);
    return NULL;
}

static void a_failed_allocation_shows_at_the_end(void **state)
{
    (void)state;
    assert_true(fail_each_allocation(write_long_text, NULL) > 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quotes_and_lists_read_as_json),
        cmocka_unit_test(a_message_is_one_printable_line),
        cmocka_unit_test(a_failed_allocation_shows_at_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
