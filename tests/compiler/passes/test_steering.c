/* Listing, choosing and watching passes, and comparing modules, through the public header. */
#include "tests/support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <tvmb/compiler.h>

#define QUOTE(...) #__VA_ARGS__
/* clang-format off */
static const char two_products[] = QUOTE({"tvmb": 1, "functions": [{
    "inputs": [{"name": "%s", "dtype": "f32", "shape": ["n", 2]},
               {"name": "v", "dtype": "f32", "shape": [2, 3]},
               {"name": "w", "dtype": "f32", "shape": [2, "m"]}],
    "nodes": [{"op": "matmul", "inputs": ["%s", "v"], "outputs": ["y"], "source": "left"},
              {"op": "matmul", "inputs": ["%s", "w"], "outputs": ["z"]}],
    "outputs": ["y", "z"]}]});
/* clang-format on */

static const char *const only_combining[] = {"combine-parallel-matmul", NULL};

static tvmb_module *load(const char *left)
{
    char graph[sizeof two_products];
    snprintf(graph, sizeof graph, two_products, left, left, left);
    tvmb_module *module;
    assert_ok(tvmb_module_load_memory(graph, strlen(graph), NULL, &module));
    return module;
}

typedef struct watch {
    char passes[1024];
    bool saw_concat;
    bool allows;
} watch;

static tvmb_status note_pass(const char *pass, const tvmb_module *module, void *state)
{
    watch *seen = state;
    size_t length = strlen(seen->passes);
    snprintf(seen->passes + length, sizeof seen->passes - length, "<%s>", pass);
    char *graph;
    assert_ok(tvmb_module_print(module, &graph));
    seen->saw_concat |= strstr(graph, "concat(") != NULL;
    free(graph);
    return NULL;
}

static bool answer(const tvmb_product *products, size_t count, void *state)
{
    assert_int_equal(count, 2);
    assert_string_equal(products[0].source, "left");
    assert_true(products[0].depth == 2 && products[0].width == 3 && products[1].width == -1);
    return ((const watch *)state)->allows;
}

static watch compile_watching(tvmb_compile_options options, bool allows)
{
    watch seen = {.allows = allows};
    options.size = sizeof options;
    options.after_pass = note_pass;
    options.may_combine = answer;
    options.state = &seen;
    tvmb_module *module = load("x");
    tvmb_executable *executable;
    assert_ok(tvmb_compile(module, &options, &executable));
    tvmb_executable_release(executable);
    tvmb_module_release(module);
    return seen;
}

static void every_listed_pass_runs_unless_it_is_disabled(void **state)
{
    (void)state;
    watch all = compile_watching((tvmb_compile_options){0}, true);
    assert_non_null(tvmb_compiler_pass(0));
    for (size_t i = 0; tvmb_compiler_pass(i); i++) {
        const char *names[] = {tvmb_compiler_pass(i)->name, NULL};
        char marked[64];
        snprintf(marked, sizeof marked, "<%s>", names[0]);
        watch others = compile_watching((tvmb_compile_options){.disabled_passes = names}, true);
        assert_true(strstr(all.passes, marked) && !strstr(others.passes, marked));
    }
    watch none = compile_watching((tvmb_compile_options){.optimization = TVMB_OPTIMIZE_NONE}, true);
    assert_string_equal(none.passes, "");
}

static void a_pass_runs_alone_and_can_be_vetoed(void **state)
{
    (void)state;
    for (int allows = 0; allows < 2; allows++) {
        watch seen = compile_watching((tvmb_compile_options){.passes = only_combining}, allows);
        assert_string_equal(seen.passes, "<combine-parallel-matmul>");
        assert_int_equal(seen.saw_concat, allows);
    }
}

static bool hashes_match(const tvmb_module *left, const tvmb_module *right, bool with_names)
{
    uint64_t hashes[2];
    assert_ok(tvmb_module_hash(left, with_names, &hashes[0]));
    assert_ok(tvmb_module_hash(right, with_names, &hashes[1]));
    return hashes[0] == hashes[1];
}

static void equality_and_the_hash_go_by_structure(void **state)
{
    (void)state;
    tvmb_module *module = load("x"), *renamed = load("t"), *combined;
    tvmb_compile_options options = {sizeof options, .passes = only_combining};
    assert_ok(tvmb_module_optimize(module, &options, &combined));
    bool equal;
    assert_ok(tvmb_module_equal(module, renamed, &equal));
    assert_true(equal && hashes_match(module, renamed, false));
    assert_false(hashes_match(module, renamed, true));
    assert_ok(tvmb_module_equal(module, combined, &equal));
    assert_false(equal || hashes_match(module, combined, false));
    tvmb_module_release(module);
    tvmb_module_release(renamed);
    tvmb_module_release(combined);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_listed_pass_runs_unless_it_is_disabled),
        cmocka_unit_test(a_pass_runs_alone_and_can_be_vetoed),
        cmocka_unit_test(equality_and_the_hash_go_by_structure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
