/* The limit on nodes, which no test could reach in good time by making them. */
#include "compiler/ir/build.h"
#include "tests/support/test.h"

static void add_one_node(ir_module *module, void *earlier)
{
    ir_builder b = ir_builder_at_end(module, ir_add_function(module, "main")->body);
    module->node_count = *(const size_t *)earlier;
    ir_number(&b, TVMB_F32, 1);
}

static void the_nodes_of_a_module_are_limited(void **state)
{
    (void)state;
    ir_module *module;
    assert_ok(ir_module_create(NULL, add_one_node, &(size_t){(1 << 23) - 1}, &module));
    tvmb_module_release(module);
    assert_fails(ir_module_create(NULL, add_one_node, &(size_t){1 << 23}, &module),
                 TVMB_UNSUPPORTED, "over 8388608 nodes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_nodes_of_a_module_are_limited)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
