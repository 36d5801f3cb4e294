/* Graphs with branches, loops, lists and growing tensors, from JSON to outputs: on each device, at
 * -O0 and -O2, and with each allocation failing in turn. */
#include "tests/support/allocations.h"
#include "tests/vm/graphs.h"

#include <tvmb/compiler.h>

/* clang-format off */
/* The first row of x times a matrix if the sum of x is positive; otherwise x twice over. */
static const char branch[] = GRAPH("[\"n\", 2]",
    "nodes": [
        {"op": "constant", "outputs": ["w"], "dtype": "f32", "value": [[1, 2], [3, -4]]},
        {"op": "reduce", "inputs": ["x"], "outputs": ["sum"], "axes": [0, 1]},
        {"op": "less", "inputs": [0, "sum"], "outputs": ["positive"]},
        {"op": "if", "inputs": ["positive"], "outputs": ["y"],
         "then": {"nodes": [
             {"op": "slice", "inputs": ["x"], "outputs": ["row"],
              "starts": [0, 0], "sizes": [1, 2], "steps": [1, 1]},
             {"op": "matmul", "inputs": ["row", "w"], "outputs": ["product"]}],
             "results": ["product"]},
         "else": {"nodes": [{"op": "concat", "inputs": ["x", "x"], "outputs": ["twice"]}],
             "results": ["twice"]}}],
    "outputs": ["y"]);

/* Doubles x until an element reaches 10. Gives what each trip began with, and the last value. */
static const char scan[] = GRAPH("[\"n\"]",
    "nodes": [
        {"op": "while", "inputs": [true, "x"], "outputs": ["last", "history"], "body": {
            "parameters": ["v"],
            "nodes": [
                {"op": "multiply", "inputs": ["v", 2], "outputs": ["doubled"]},
                {"op": "reduce", "inputs": ["doubled"], "outputs": ["top"], "kind": "max", "axes": [0]},
                {"op": "less", "inputs": ["top", 10], "outputs": ["again"]}],
            "condition": "again", "results": ["doubled"], "scanned": ["v"]}}],
    "outputs": ["history", "last"]);

/* Appends the sum of a vector to it, until that sum reaches 10. */
static const char growth[] = GRAPH("[\"n\"]",
    "nodes": [
        {"op": "while", "inputs": [true, "x"], "outputs": ["y"], "body": {
            "parameters": ["v"],
            "nodes": [
                {"op": "reduce", "inputs": ["v"], "outputs": ["sum"], "axes": [0]},
                {"op": "concat", "inputs": ["v", "sum"], "outputs": ["longer"]},
                {"op": "less", "inputs": ["sum", 10], "outputs": ["again"]}],
            "condition": "again", "results": ["longer"]}}],
    "outputs": ["y"]);

/* Joins x + 2, x + 1 and x, which a loop has put at the front of a list. */
static const char list[] = GRAPH("[\"n\"]",
    "nodes": [
        {"op": "list_empty", "outputs": ["nothing"], "dtype": "f32"},
        {"op": "while", "inputs": [true, "nothing", "x"], "outputs": ["all", "unused"], "body": {
            "parameters": ["items", "v"],
            "nodes": [
                {"op": "list_insert", "inputs": ["items", "v"], "outputs": ["more"], "position": 0},
                {"op": "add", "inputs": ["v", 1], "outputs": ["next"]},
                {"op": "list_length", "inputs": ["more"], "symbol": "count"},
                {"op": "dims", "outputs": ["length"], "dtype": "i64", "elements": ["count"]},
                {"op": "less", "inputs": ["length", 3], "outputs": ["again"]}],
            "condition": "again", "results": ["more", "next"]}},
        {"op": "list_concat", "inputs": ["all"], "outputs": ["y"], "axis": 0}],
    "outputs": ["y"]);

/* Appends the negated first element of each row to that row. */
static const char cache[] = GRAPH("[2, \"n\", 1]",
    "nodes": [
        {"op": "slice", "inputs": ["x"], "outputs": ["first"],
         "starts": [0, 0, 0], "sizes": [2, 1, 1], "steps": [1, 1, 1]},
        {"op": "negate", "inputs": ["first"], "outputs": ["new"]},
        {"op": "concat", "inputs": ["x", "new"], "outputs": ["y"], "axis": 1}],
    "outputs": ["y"]);
/* clang-format on */

typedef struct example {
    const char *graph;
    int rank;
    const int64_t *shape;
    size_t count;
    const double *values;
    int result_rank;
    const int64_t *result_shape;
    size_t result_count;
    const double *result_values;
} example;

/* What one pass from text to outputs owns. */
typedef struct pipeline {
    const example *given;
    tvmb_optimization optimization;
    tvmb_tensor *input;
    tvmb_module *module;
    tvmb_executable *executable;
    tvmb_vm *vm;
} pipeline;

static tvmb_status run_pipeline(pipeline *run)
{
    const example *given = run->given;
    tvmb_import_options import = {sizeof import, .registry = test_registry()};
    tvmb_compile_options compile = {sizeof compile, run->optimization};
    TRY(tvmb_module_load_memory(given->graph, strlen(given->graph), &import, &run->module));
    TRY(tvmb_compile(run->module, &compile, &run->executable));
    TRY(tvmb_vm_create(run->executable, &vm_options, &run->vm));
    for (int round = 0; round < 2; round++) {
        TRY(INVOKE(run->vm, run->input));
        assert_holds(output(run->vm, 0), given->result_rank, given->result_shape,
                     given->result_count, given->result_values);
    }

    size_t before = allocation_count();
    TRY(INVOKE(run->vm, run->input));
    if (!vm_options.device)
        assert_int_equal(allocation_count(), before);
    return NULL;
}

static tvmb_status attempt(void *argument)
{
    pipeline run = *(const pipeline *)argument;
    tvmb_status status = run_pipeline(&run);
    tvmb_vm_free(run.vm);
    tvmb_executable_release(run.executable);
    tvmb_module_release(run.module);
    return status;
}

static void check_example(example given)
{
    pipeline run = {&given};
    run.input = tensor_of(TVMB_F32, given.rank, given.shape, given.count, given.values);
    size_t before = test_device_traffic().kernel_runs;
    run.optimization = TVMB_OPTIMIZE_NONE;
    assert_true(fail_each_allocation(attempt, &run) > 20);
    run.optimization = TVMB_OPTIMIZE_FULL;
    assert_true(fail_each_allocation(attempt, &run) > 20);
    assert_int_equal(test_device_traffic().kernel_runs > before,
                     vm_options.device == test_device.name);
}

static void branches_give_different_shapes(void **state)
{
    (void)state;
    check_example((example){branch, SHAPE(2, 2), VALUES(1, 2, 3, 4), SHAPE(1, 2), VALUES(7, -6)});
    check_example((example){branch, SHAPE(1, 2), VALUES(1, -2), SHAPE(2, 2), VALUES(1, -2, 1, -2)});
}

static void a_loop_stacks_what_it_scans(void **state)
{
    (void)state;
    check_example((example){scan, SHAPE(2), VALUES(1, 2), SHAPE(3, 2), VALUES(1, 2, 2, 4, 4, 8)});
}

static void a_carried_tensor_grows(void **state)
{
    (void)state;
    check_example((example){growth, SHAPE(2), VALUES(1, 2), SHAPE(5), VALUES(1, 2, 3, 6, 12)});
}

static void a_loop_fills_a_list(void **state)
{
    (void)state;
    check_example((example){list, SHAPE(2), VALUES(1, 5), SHAPE(6), VALUES(3, 7, 2, 6, 1, 5)});
}

static void a_cache_that_is_fed_back_grows_in_place(void **state)
{
    (void)state;
    check_example((example){cache, SHAPE(2, 2, 1), VALUES(1, 2, 3, 4), SHAPE(2, 3, 1),
                            VALUES(1, 2, -1, 3, 4, -3)});

    tvmb_vm *vm = start_executable(compile_text(cache));
    tvmb_tensor *steps[4] = {tensor_of(TVMB_F32, SHAPE(2, 1, 1), VALUES(1, 3))};
    for (size_t i = 1; i < COUNT_OF(steps); i++) {
        assert_ok(INVOKE(vm, steps[i - 1]));
        steps[i] = keep_output(vm, 0);
    }
    assert_ptr_equal(tvmb_tensor_data(steps[3]), tvmb_tensor_data(steps[2]));
    assert_holds(steps[2], SHAPE(2, 3, 1), VALUES(1, -1, -1, 3, -3, -3));
    assert_holds(steps[3], SHAPE(2, 4, 1), VALUES(1, -1, -1, -1, 3, -3, -3, -3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        vm_test(branches_give_different_shapes),
        vm_test(a_loop_stacks_what_it_scans),
        vm_test(a_carried_tensor_grows),
        vm_test(a_cache_that_is_fed_back_grows_in_place),
        vm_test(a_loop_fills_a_list),
    };
    return run_on_each_device(tests, COUNT_OF(tests));
}
