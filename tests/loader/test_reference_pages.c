/* The tables in docs/bytecode.md and docs/format.md are those of the code. A failure prints the
 * table to paste. The argument is the docs folder. */
#include "loader/image.h"
#include "tests/support/manual.h"

#include <stdio.h>
#include <stdlib.h>

static const char *docs;

static void assert_page_has(const char *page, text *table)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", docs, page);
    char *content = read_text(path);

    char *expected;
    text_append(table, "\n"); /* so that a stale last row shows */
    assert_ok(text_finish(table, &expected));
    bool found = strstr(content, expected);
    if (!found)
        printf("%s should hold:\n%s", page, expected);
    free(expected);
    free(content);
    assert_true(found);
}

static void the_opcode_table_is_current(void **state)
{
    (void)state;
    text table = {0};
    text_append(&table, "| number | name | operands | meaning |\n|---|---|---|---|\n");
#define X(number, ID, name, operands, meaning) \
    text_append(&table, "| %d | `%s` | `%s` | %s |\n", number, #name, operands, meaning);
    OPCODES(X)
#undef X
    assert_page_has("bytecode.md", &table);
}

static void append_field(text *table, const attribute_info *field)
{
    static const char *const kinds[] = {
        [ATTRIBUTE_INT] = "int",     [ATTRIBUTE_BOOL] = "bool",   [ATTRIBUTE_CHOICE] = "",
        [ATTRIBUTE_DTYPE] = "dtype", [ATTRIBUTE_FLOAT] = "float", [ATTRIBUTE_INTS] = "ints",
        [ATTRIBUTE_DIM] = "dim",     [ATTRIBUTE_DIMS] = "dims",   [ATTRIBUTE_PROGRAM] = "program",
    };
    text_append(table, "`%s` (%s", field->name, kinds[field->kind]);
    for (int i = 0; field->kind == ATTRIBUTE_CHOICE && field->choices[i]; i++)
        text_append(table, "%s%d %s", i ? ", " : "", i, field->choices[i]);
    text_append(table, ")");
}

static void the_attribute_table_is_current(void **state)
{
    (void)state;
    text table = {0};
    text_append(&table, "| op | attributes, in order |\n|---|---|\n");
    for (const op_info *op = op_table; op < op_table + OP_COUNT; op++) {
        text_append(&table, "| `%s` | ", op->name);
        for (const attribute_info *field = op->schema; field->name; field++) {
            text_append(&table, "%s", field == op->schema ? "" : ", ");
            append_field(&table, field);
        }
        text_append(&table, " |\n");
    }
    assert_page_has("format.md", &table);
}

static void the_function_table_is_current(void **state)
{
    (void)state;
    enum {
        PER_ROW = 8
    };
    text table = {0};
    text_append(&table, "| from | functions |\n|---|---|\n");
    for (int first = 0; first < FN_COUNT; first += PER_ROW) {
        text_append(&table, "| %d |", first);
        for (int i = first; i < first + PER_ROW && i < FN_COUNT; i++)
            text_append(&table, " `%s`", function_table[i].name);
        text_append(&table, " |\n");
    }
    assert_page_has("format.md", &table);
}

int main(int count, char **arguments)
{
    docs = count > 1 ? arguments[1] : "docs";
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_opcode_table_is_current),
        cmocka_unit_test(the_attribute_table_is_current),
        cmocka_unit_test(the_function_table_is_current),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
