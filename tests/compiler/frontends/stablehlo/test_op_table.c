/* The manual's tables of StableHLO ops are made from the ops' rows. */
#include "compiler/frontends/stablehlo/operators.h"
#include "tests/support/manual.h"

enum {
    MAX_ROWS = 512
};

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const hlo_operator *)left)->name, ((const hlo_operator *)right)->name);
}

static size_t sorted_rows(hlo_operator rows[MAX_ROWS])
{
    size_t count = 0;
    for (const hlo_operator *const *group = hlo_operator_groups; *group; group++) {
        for (const hlo_operator *row = *group; row->name; row++) {
            assert_true(count < MAX_ROWS);
            rows[count++] = *row;
        }
    }
    qsort(rows, count, sizeof *rows, compare_names);
    return count;
}

static size_t prefix_length(const char *name)
{
    return name[0] == '@' ? 1 : strcspn(name, ".") + 1;
}

static char *make_tables(void)
{
    hlo_operator rows[MAX_ROWS];
    size_t count = sorted_rows(rows);
    text out = {0};
    text_append(&out, "| dialect | ops |\n|---|---");
    for (size_t i = 0; i < count; i++) {
        const char *name = rows[i].name;
        size_t length = prefix_length(name);
        if (i > 0 && strncmp(name, rows[i - 1].name, length) == 0)
            text_append(&out, ", ");
        else if (name[0] == '@')
            text_append(&out, "|\n| targets of `custom_call` | ");
        else
            text_append(&out, " |\n| `%.*s` | ", (int)length - 1, name);
        text_append(&out, "`%s`", name + length);
    }
    text_append(&out, " |\n\n| op | refused |\n|---|---|\n");
    for (size_t i = 0; i < count; i++) {
        if (rows[i].limits)
            text_append(&out, "| `%s` | %s |\n", rows[i].name, rows[i].limits);
    }
    char *markdown = NULL;
    assert_ok(text_finish(&out, &markdown));
    return markdown;
}

static void each_op_has_one_row(void **state)
{
    (void)state;
    hlo_operator rows[MAX_ROWS];
    size_t count = sorted_rows(rows);
    for (size_t i = 1; i < count; i++)
        assert_string_not_equal(rows[i - 1].name, rows[i].name);
}

static void the_manual_ends_with_the_tables(void **state)
{
    assert_page_ends_with(*state, make_tables());
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return print_table(make_tables());
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_op_has_one_row),
        cmocka_unit_test_prestate(the_manual_ends_with_the_tables, argv[1]),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
