/* Suggestions for mistyped names. */
#include "kernels/base/spelling.h"
#include "tests/support/test.h"

static const char *suggestion(const char *typed)
{
    static const char *const known[] = {"x", "input_ids", "attention_mask", "key.10", "key.1"};
    misspelling word = {typed};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        misspelling_compare(&word, known[i]);
    return word.nearest ? word.nearest : "nothing";
}

static void the_nearest_name_is_suggested(void **state)
{
    (void)state;
    assert_string_equal(suggestion("input_id"), "input_ids");
    assert_string_equal(suggestion("INPUT-IDS"), "input_ids");
    assert_string_equal(suggestion("X"), "x");
    assert_string_equal(suggestion("mask"), "attention_mask");
    assert_string_equal(suggestion("kye.1"), "key.1");
}

static void a_far_name_is_not(void **state)
{
    (void)state;
    char endless[1000] = {0};
    memset(endless, 'x', sizeof endless - 1);
    const char *const far[] = {"y", "id", "pixels", "", NULL, endless};
    for (size_t i = 0; i < COUNT_OF(far); i++)
        assert_string_equal(suggestion(far[i]), "nothing");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_nearest_name_is_suggested),
        cmocka_unit_test(a_far_name_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
