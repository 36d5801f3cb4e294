/* Fails each allocation of the calls that read and write files, jansson's too. A call that succeeds
 * all the same must give the very same file. The builder and the other front ends have such a test
 * beside their own. */
#include "tests/compiler/frontends/json/graphs.h"

#include "kernels/base/file.h"
#include "kernels/base/hash.h"
#include "tests/support/allocations.h"

#include <jansson.h>
#include <stdlib.h>
#include <unistd.h>

#define EIGHT(text) text text text text text text text text

/* Jansson's buffer grows at a token's 16th, 32nd and 64th character: a quote, a digit, a letter. */
static const char graph[] =
    "{'tvmb': 1, 'metadata': {'key': 'fourteen chars'}, 'functions': [{"
    "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': ['n', 16]}, {'name': 'go', 'dtype': "
    "'bool'}],"
    "'nodes': [{'op': 'constant', 'dtype': 'f32', 'shape': [16, 8], 'outputs': ['w'],"
    "           'value': [" EIGHT("1, 2, 3, 4, 5, 6, 7, 8, ") EIGHT(
        "2, 3, 4, 5, 6, 7, 8, ") "1, 1, 1, 1, 1, 1, 1, 1]},"
                                 " {'op': 'matmul', 'inputs': ['x', 'w'], 'outputs': ['p'], "
                                 "'source': '" EIGHT(
                                     "0123456789") "'},"
                                                   " {'op': 'while', 'inputs': ['go', 'p'], "
                                                   "'outputs': ['y'], 'body': {'parameters': ['v'],"
                                                   "  'nodes': [{'op': 'concat', 'inputs': ['v', "
                                                   "'p'], 'axis': 0, 'outputs': ['longer']}],"
                                                   "  'condition': 'go', 'results': ['longer']}}],"
                                                   "'outputs': ['y']}]}";

static const char records[] =
    "{\"cpu\": \"fourteen chars\", \"seconds\": 100000000000000000000000000000000000.5, "
    "\"workload\": "
    "\"" EIGHT("0123456789") "\", \"implementation\": \"i\", \"knobs\": {\"k\": 3}}\n";

static uint64_t expected_hash;

/* Passes the status on. The first file that is written sets what the others must be. */
static tvmb_status check_written(tvmb_status status, const char *name)
{
    if (status) {
        assert_int_not_equal(access(scratch_path(name), F_OK), 0);
        return status;
    }
    byte_span content;
    assert_ok(file_map(scratch_path(name), &content));
    uint64_t hash = XXH64(content.data, content.size, 0);
    file_unmap(content);
    assert_int_equal(unlink(scratch_path(name)), 0);
    expected_hash = expected_hash ? expected_hash : hash;
    assert_int_equal(hash, expected_hash);
    return NULL;
}

static void assert_survives(tvmb_status (*attempt)(void *), void *argument, size_t least_failures)
{
    expected_hash = 0;
    assert_true(fail_each_allocation(attempt, argument) >= least_failures);
}

static tvmb_status load_and_save(void *unused)
{
    (void)unused;
    tvmb_module *module;
    TRY(tvmb_module_load(scratch_path("graph.json"), NULL, &module));
    tvmb_status status = tvmb_module_save(module, scratch_path("copy.json"));
    tvmb_module_release(module);
    return check_written(status, "copy.json");
}

static void a_graph_and_its_weights_are_read_and_saved(void **state)
{
    assert_ok(tvmb_module_save(*state, scratch_path("graph.json")));
    assert_survives(load_and_save, NULL, 200);
}

static tvmb_status compile_and_save(void *module)
{
    tvmb_compile_options options = {sizeof options, .weights = TVMB_WEIGHTS_INT8};
    tvmb_executable *executable;
    TRY(tvmb_compile(module, &options, &executable));
    tvmb_status status = tvmb_executable_save(executable, scratch_path("model.tvmb"));
    tvmb_executable_release(executable);
    if (!status)
        status = tvmb_executable_load(scratch_path("model.tvmb"), NULL, &executable);
    if (status) {
        unlink(scratch_path("model.tvmb"));
        return status;
    }
    tvmb_executable_release(executable);
    return check_written(NULL, "model.tvmb");
}

static void a_module_is_compiled_saved_and_loaded(void **state)
{
    assert_survives(compile_and_save, *state, 15);
}

static tvmb_status inspect(void *module)
{
    char *printed;
    bool equal = false;
    TRY(tvmb_module_print(module, &printed));
    free(printed);
    TRY(tvmb_module_hash(module, true, &(uint64_t){0}));
    TRY(tvmb_module_equal(module, module, &equal));
    assert_true(equal);
    return NULL;
}

static void a_module_is_printed_hashed_and_compared(void **state)
{
    assert_survives(inspect, *state, 3);
}

static tvmb_status copy_records(void *unused)
{
    (void)unused;
    tvmb_tuning *tuning;
    TRY(tvmb_tuning_create(&tuning));
    tvmb_status status = tvmb_tuning_load(tuning, scratch_path("records"));
    if (!status)
        status = tvmb_tuning_append(tuning, scratch_path("copy"));
    tvmb_tuning_free(tuning);
    return check_written(status, "copy");
}

static void tuning_records_are_read_and_appended(void **state)
{
    (void)state;
    byte_span content = {(const uint8_t *)records, strlen(records)};
    assert_ok(file_replace(scratch_path("records"), &content, 1));
    assert_survives(copy_records, NULL, 20);
}

static int set_up(void **state)
{
    json_set_alloc_funcs(malloc, free); /* which are wrapped here, unlike in a shared library */
    assert_ok(load_graph(graph, NULL, (tvmb_module **)state));
    return make_scratch(NULL);
}

static int tear_down(void **state)
{
    tvmb_module_release(*state);
    return remove_scratch(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_graph_and_its_weights_are_read_and_saved),
        cmocka_unit_test(a_module_is_compiled_saved_and_loaded),
        cmocka_unit_test(a_module_is_printed_hashed_and_compared),
        cmocka_unit_test(tuning_records_are_read_and_appended),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
