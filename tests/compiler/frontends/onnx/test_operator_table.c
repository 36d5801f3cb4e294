/* The manual's table of ONNX operators is made from the operators' rows. */
#include "compiler/frontends/onnx/operators.h"
#include "tests/support/manual.h"

typedef struct entry {
    const char *domain;
    const onnx_operator *row;
} entry;

enum {
    MAX_OPERATORS = 1024
};

static int compare_entries(const void *left, const void *right)
{
    const entry *a = left;
    const entry *b = right;
    int order = strcmp(a->domain, b->domain);
    return order ? order : strcmp(a->row->name, b->row->name);
}

static size_t sorted_entries(entry entries[MAX_OPERATORS])
{
    size_t count = 0;
    for (const onnx_operator_group *group = onnx_operator_groups; group->rows; group++) {
        for (const onnx_operator *row = group->rows; row->name; row++) {
            assert_true(count < MAX_OPERATORS);
            entries[count++] = (entry){group->domain, row};
        }
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    return count;
}

static char *make_table(void)
{
    entry entries[MAX_OPERATORS];
    size_t count = sorted_entries(entries);
    text out = {0};
    text_append(&out, "| operator | from opset | refused |\n|---|---|---|\n");
    for (const entry *e = entries; e < entries + count; e++)
        text_append(&out, "| %s%s%s | %d | %s |\n", e->domain, e->domain[0] ? "." : "",
                    e->row->name, (int)e->row->since, e->row->limits ? e->row->limits : "");
    char *markdown = NULL;
    assert_ok(text_finish(&out, &markdown));
    return markdown;
}

static void each_operator_has_one_row(void **state)
{
    (void)state;
    entry entries[MAX_OPERATORS];
    size_t count = sorted_entries(entries);
    for (const entry *e = entries; e < entries + count; e++)
        assert_ptr_equal(onnx_find_operator(e->domain, e->row->name), e->row);
}

static void the_manual_ends_with_the_table(void **state)
{
    assert_page_ends_with(*state, make_table());
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return print_table(make_table());
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_operator_has_one_row),
        cmocka_unit_test_prestate(the_manual_ends_with_the_table, argv[1]),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
