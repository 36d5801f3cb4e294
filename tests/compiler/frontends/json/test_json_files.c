/* The JSON form as a file: its version, its encoding, its weights, and what saving keeps. */
#include "tests/compiler/frontends/json/graphs.h"

#include "compiler/ir/ir.h"
#include "tests/support/manual.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#define TEN(text) text text text text text text text text text text
#define WEIGHTED(first)                                                                       \
    GRAPH(INPUT("i", "i64", "1"),                                                             \
          NODE("constant", "", "'w'",                                                         \
               ", 'dtype': 'i16', 'value': [" first TEN(                                      \
                   TEN(", 1")) "]") "," NODE("gather", "'w', 'i'", "'y'",                     \
                                             ", 'collapsed_axes': [0], 'indexed_axes': [0]"), \
          "'y'")

static const char negation[] =
    GRAPH(INPUT("x", "f32", "'n'"), NODE("negate", "'x'", "'y'", ""), "'y'");

static void save_graph(const char *graph, const char *name)
{
    tvmb_module *module;
    assert_ok(load_graph(graph, NULL, &module));
    assert_ok(tvmb_module_save(module, scratch_path(name)));
    tvmb_module_release(module);
}

static void a_newer_version_is_refused_by_number(void **state)
{
    (void)state;
    tvmb_module *module;
    assert_fails(load_graph("{'tvmb': 2, 'novelty': 1}", NULL, &module), TVMB_UNSUPPORTED,
                 "version 2, and this build reads 1");
}

static void a_byte_order_mark_and_crlf_are_accepted(void **state)
{
    (void)state;
    tvmb_module *module;
    assert_ok(
        load_graph("\xef\xbb\xbf\r\n" GRAPH(INPUT("x", "i8", "") "\r\n", "\r\n", "'x'") "\r\n",
                   NULL, &module));
    assert_runs(module, TVMB_OPTIMIZE_NONE, "[3]", "[] 3");
    tvmb_module_release(module);
}

static void symbols_follow_an_overridden_shape(void **state)
{
    (void)state;
    tvmb_input_override override = {"x", .shape = "3"};
    tvmb_import_options options = {sizeof options, .overrides = &override, .override_count = 1};
    tvmb_module *module;
    assert_ok(
        load_graph(GRAPH(INPUT("x", "f32", "'n'"),
                         NODE("iota", "", "'y'", ", 'dtype': 'i64', 'count': 'n - 1'"), "'y'"),
                   &options, &module));
    assert_runs(module, TVMB_OPTIMIZE_NONE, "[[0, 0, 0]]", "[2] 0 1");
    assert_runs(module, TVMB_OPTIMIZE_NONE, "[[0, 0]]", "input 'x'");
    tvmb_module_release(module);
}

static void saving_keeps_names_sources_and_metadata_and_then_repeats_itself(void **state)
{
    (void)state;
    save_graph("{'tvmb': 1, 'metadata': {'caf\xc3\xa9': 'a\\n\\'b\\''}, 'functions': ["
               "{'name': 'first', 'inputs': [" INPUT("x\\u001b", "f32", "'n'") "], 'nodes': [" NODE(
                   "exp", "'x\\u001b'", "'y'",
                   ", 'source': 'model.py:7'") "], 'outputs': ['y']},"
                                               "{'name': 'second', 'inputs': [" INPUT(
                                                   "y", "u8", "'n'") "], 'outputs': ['y']}]}",
               "first.json");
    tvmb_module *module;
    assert_ok(tvmb_module_load(scratch_path("first.json"), NULL, &module));
    assert_string_equal(module->metadata.at[0].key, "caf\xc3\xa9");
    assert_string_equal(module->metadata.at[0].value, "a\n\"b\"");
    assert_string_equal(module->functions.at[0]->body->parameters.at[0]->name, "x\x1b");
    assert_string_equal(module->functions.at[0]->body->first->source, "model.py:7");
    assert_string_equal(module->functions.at[1]->name, "second");
    assert_ok(tvmb_module_save(module, scratch_path("second.json")));
    tvmb_module_release(module);

    char *first = read_text(scratch_path("first.json"));
    char *second = read_text(scratch_path("second.json"));
    assert_string_equal(first, second);
    free(first);
    free(second);
}

static void weights_lie_beside_the_graph_and_belong_to_it(void **state)
{
    (void)state;
    save_graph(WEIGHTED("7"), "weighted.json");
    char *graph = read_text(scratch_path("weighted.json"));
    tvmb_module *module;
    assert_ok(tvmb_module_load(scratch_path("weighted.json"), NULL, &module));

    /* As if a later save had failed between its two files. */
    save_graph(WEIGHTED("8"), "weighted.json");
    assert_ok(file_replace(scratch_path("weighted.json"),
                           &(byte_span){(const uint8_t *)graph, strlen(graph)}, 1));
    free(graph);
    assert_runs(module, TVMB_OPTIMIZE_NONE, "[[0]]", "[] 7");
    tvmb_module_release(module);
    assert_fails(tvmb_module_load(scratch_path("weighted.json"), NULL, &module), TVMB_INVALID_MODEL,
                 "the weights file has no tensor named \"w#");

    assert_int_equal(remove(scratch_path("weighted.json.safetensors")), 0);
    assert_fails(tvmb_module_load(scratch_path("weighted.json"), NULL, &module), TVMB_NOT_FOUND,
                 "weighted.json.safetensors");
}

static void saving_to_a_missing_folder_fails(void **state)
{
    (void)state;
    tvmb_module *module;
    assert_ok(load_graph(negation, NULL, &module));
    assert_fails(tvmb_module_save(module, scratch_path("absent/graph.json")), TVMB_NOT_FOUND,
                 "absent/graph.json");
    tvmb_module_release(module);
}

static void assert_save_fails_and_spares(const char *graph, rlim_t room)
{
    tvmb_module *module;
    assert_ok(load_graph(graph, NULL, &module));
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){room, before.rlim_max}), 0);
    tvmb_status status = tvmb_module_save(module, scratch_path("pair.json"));
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
    assert_fails(status, TVMB_IO_ERROR, "cannot write");
    tvmb_module_release(module);

    assert_ok(tvmb_module_load(scratch_path("pair.json"), NULL, &module));
    assert_runs(module, TVMB_OPTIMIZE_NONE, "[[0]]", "[] 7");
    tvmb_module_release(module);
}

static void no_room_for_either_file_leaves_the_old_pair(void **state)
{
    (void)state;
    save_graph(WEIGHTED("7"), "pair.json");
    assert_save_fails_and_spares(WEIGHTED("8"), 400);                      /* the graph */
    assert_save_fails_and_spares(WEIGHTED("8" TEN(TEN(TEN(",2")))), 2000); /* the weights */
}

static void assert_documented(const char *manual, const char *word)
{
    char marked[64];
    snprintf(marked, sizeof marked, "`%s`", word);
    if (!strstr(manual, marked))
        fail_msg("docs/json.md lacks %s", marked);
}

static void the_manual_names_every_op_attribute_and_choice(void **state)
{
    (void)state;
    char *manual = read_text(MANUAL_PATH);
    for (int function = 0; function < FN_COUNT; function++)
        assert_documented(manual, function_table[function].name);
    ir_module module = {0};
    assert_ok(tvmb_registry_create(&module.registry));
    for (int op = 0; op < IR_OP_COUNT; op++) {
        assert_documented(manual, ir_op_info(&module, op)->name);
        for (const attribute_info *info = ir_op_info(&module, op)->schema; info->name; info++) {
            assert_documented(manual, info->name);
            for (const char *const *choice = info->choices; choice && *choice; choice++)
                assert_documented(manual, *choice);
        }
    }
    tvmb_registry_release(module.registry);
    free(manual);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_newer_version_is_refused_by_number),
        cmocka_unit_test(a_byte_order_mark_and_crlf_are_accepted),
        cmocka_unit_test(symbols_follow_an_overridden_shape),
        cmocka_unit_test(saving_keeps_names_sources_and_metadata_and_then_repeats_itself),
        cmocka_unit_test(weights_lie_beside_the_graph_and_belong_to_it),
        cmocka_unit_test(saving_to_a_missing_folder_fails),
        cmocka_unit_test(no_room_for_either_file_leaves_the_old_pair),
        cmocka_unit_test(the_manual_names_every_op_attribute_and_choice),
    };
    return cmocka_run_group_tests(tests, make_scratch, remove_scratch);
}
