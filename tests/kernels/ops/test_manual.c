/* docs/ops.md has a row for each op and function that agrees with the tables. */
#include "kernels/ops/ops.h"
#include "tests/support/manual.h"

#include <stdlib.h>

static char *manual;

/* Some line of the manual has `name` in its first cell, and `cells` after that. Frees `cells`. */
static void assert_row(const char *name, text *cells)
{
    char *expected = NULL;
    assert_ok(text_finish(cells, &expected));
    bool is_found = false;
    size_t length = strlen(name);
    for (const char *row = strstr(manual, "\n| "); row; row = strstr(row + 1, "\n| ")) {
        const char *first_end = strchr(row + 2, '|');
        const char *rest = strstr(first_end, expected);
        if (!rest || rest > strchr(first_end, '\n'))
            continue;
        for (const char *at = row; at < first_end; at++)
            is_found |= *at == '`' && strncmp(at + 1, name, length) == 0 && at[1 + length] == '`';
    }
    if (!is_found)
        print_error("the row of `%s` should hold: %s\n", name, expected);
    free(expected);
    assert_true(is_found);
}

static void each_op_is_listed_with_its_attributes(void **state)
{
    (void)state;
    for (op_id op = 0; op < OP_COUNT; op++) {
        text cells = {0};
        text_append(&cells, "|");
        for (const attribute_info *field = op_table[op].schema; field->name; field++) {
            text_append(&cells, "%s `%s`", field == op_table[op].schema ? "" : ",", field->name);
            for (int i = 0; field->choices && field->choices[i]; i++)
                text_append(&cells, "%s`%s`", i ? ", " : " (", field->choices[i]);
            text_append(&cells, "%s", field->choices ? ")" : "");
        }
        text_append(&cells, " |");
        assert_row(op_table[op].name, &cells);
    }
}

static void each_function_is_listed_with_what_it_takes(void **state)
{
    (void)state;
    static const char *const kinds[] = {
        [TAKES_INTEGER] = "integers", [TAKES_FLOAT] = "floats", [TAKES_BITS] = "bits",
        [TAKES_NUMBER] = "numbers",   [TAKES_ANY] = "any",
    };
    for (function_id function = 0; function < FN_COUNT; function++) {
        const function_info *info = &function_table[function];
        text cells = {0};
        text_append(&cells, "| %d | %s |", info->arity, kinds[info->takes]);
        assert_row(info->name, &cells);
    }
}

static int read_manual(void **state)
{
    (void)state;
    manual = read_text(MANUAL_PATH);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_op_is_listed_with_its_attributes),
        cmocka_unit_test(each_function_is_listed_with_what_it_takes),
    };
    return cmocka_run_group_tests(tests, read_manual, NULL);
}
