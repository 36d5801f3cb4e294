/* Which implementation runs, by priority, condition, device and tuning record, as an observer sees
 * it; and what one that is written to the public header gets. */
#include "kernels/base/machine.h"
#include "kernels/registry/tuning.h"
#include "tests/support/allocations.h"
#include "tests/vm/graphs.h"

#include <stdio.h>
#include <time.h>
#include <tvmb/compiler.h>

/* ---- An op with three implementations, each of which gives its own priority ---- */

static tvmb_status one_number(tvmb_query *query)
{
    query->outputs[0] = (tvmb_type){TVMB_I64};
    return query->inputs[0].rank == 1 ? NULL
                                      : tvmb_status_create(TVMB_INVALID_MODEL, "not a vector");
}

#define GIVES(priority)                                                         \
    static tvmb_status give_##priority(const tvmb_call *call, const void *plan, \
                                       tvmb_context *context)                   \
    {                                                                           \
        (void)plan, (void)context;                                              \
        *(int64_t *)call->outputs[0]->data = (priority) + 100 * call->knobs[0]; \
        return NULL;                                                            \
    }

GIVES(10)
GIVES(15)
GIVES(20)

static bool is_wide(const tvmb_call *call)
{
    return call->inputs[0]->shape[0] >= 16;
}

static const tvmb_op_definition probe = {
    sizeof probe, "test", "probe", 1, 1, 1, 1, .shape_rule = one_number};
static const tvmb_implementation probes[] = {
    {sizeof *probes, "test::probe", "first", .priority = 10, .run = give_10,
     .knobs = {{"tile", (const int64_t[]){2, 4, 0}}}},
    {sizeof *probes, "test::probe", "second", .priority = 15, .run = give_15},
    {sizeof *probes, "test::probe", "third", .priority = 20, .supports = is_wide, .run = give_20},
};

/* clang-format off */
#define NODES(shape, ...) GRAPH(shape, "nodes": [__VA_ARGS__], "outputs": ["y"])

static const char probe_graph[] = NODES("[\"channels\"]", {"op": "test::probe", "inputs": ["x"], "outputs": ["y"]});

/* max(x w + b, 0), whose weights are packed and whose bias and maximum are an epilogue. */
static const char layer_graph[] = NODES("[\"n\", 2]",
    {"op": "constant", "outputs": ["w"], "dtype": "f32", "value": [[1, 2, 3], [4, 5, -6]]},
    {"op": "constant", "outputs": ["b"], "dtype": "f32", "value": [10, 20, 5]},
    {"op": "matmul", "inputs": ["x", "w"], "outputs": ["product"]},
    {"op": "add", "inputs": ["product", "b"], "outputs": ["sum"]},
    {"op": "maximum", "inputs": ["sum", 0], "outputs": ["y"]});
/* clang-format on */

/* ---- Running ---- */

typedef struct setting {
    tvmb_registry *registry;
    tvmb_executable *executable;
    tvmb_vm *vm;
    tvmb_tuning *tuning;
    int extra_threads;
    const char *ran; /* the last implementation */
} setting;

static tvmb_status note(const tvmb_kernel_run *run, void *state)
{
    ((setting *)state)->ran = run->implementation->name;
    return NULL;
}

static tvmb_status make_vm(setting *s, const char *device_name)
{
    tvmb_vm_free(s->vm);
    tvmb_vm_options options = {sizeof options, device_name, 1 + s->extra_threads,
                               .tuning = s->tuning};
    TRY(tvmb_vm_create(s->executable, &options, &s->vm));
    tvmb_vm_set_observer(s->vm, note, s);
    return NULL;
}

static tvmb_status compile(setting *s, const char *graph)
{
    tvmb_module *module;
    tvmb_import_options import = {sizeof import, .registry = s->registry};
    TRY(tvmb_module_load_memory(graph, strlen(graph), &import, &module));
    tvmb_executable_release(s->executable);
    tvmb_compile_options options = {sizeof options, .tuning = s->tuning};
    tvmb_status status = tvmb_compile(module, &options, &s->executable);
    tvmb_module_release(module);
    return status ? status : make_vm(s, NULL);
}

static tvmb_status set_up(setting *s, const char *graph)
{
    TRY(test_device_registry(&s->registry));
    TRY(tvmb_registry_add_op(s->registry, &probe));
    for (size_t i = 0; i < COUNT_OF(probes); i++)
        TRY(tvmb_registry_add_implementation(s->registry, &probes[i]));
    TRY(tvmb_registry_add_implementation(s->registry, &plain_product));
    TRY(tvmb_tuning_create(&s->tuning));
    return compile(s, graph);
}

static void tear_down(const setting *s)
{
    tvmb_vm_free(s->vm);
    tvmb_executable_release(s->executable);
    tvmb_tuning_free(s->tuning);
    tvmb_registry_release(s->registry);
}

static tvmb_status bind(const setting *s, int rank, const int64_t *shape)
{
    static float elements[16] = {1, 2, -3, 1};
    tvmb_tensor *x;
    TRY(tvmb_tensor_wrap(&(tvmb_buffer){sizeof(tvmb_buffer), elements, TVMB_F32, rank, shape}, &x));
    tvmb_status status = tvmb_vm_set_input(s->vm, "main", "x", x);
    tvmb_tensor_release(x);
    return status;
}

static tvmb_status run(const setting *s, void *result, size_t size)
{
    tvmb_tensor *y;
    TRY(tvmb_vm_invoke(s->vm, "main"));
    TRY(tvmb_vm_get_output(s->vm, "main", "y", &y));
    return tvmb_tensor_read(y, result, size);
}

static int64_t probe_with(const setting *s, int64_t channels)
{
    int64_t result = 0;
    assert_ok(bind(s, 1, &channels));
    assert_ok(run(s, &result, sizeof result));
    return result;
}

static tvmb_status run_layer(const setting *s)
{
    const float expected[] = {19, 32, 0, 11, 19, 0};
    float result[COUNT_OF(expected)];
    TRY(bind(s, 2, (int64_t[]){2, 2}));
    TRY(run(s, result, sizeof result));
    assert_memory_equal(result, expected, sizeof expected);
    return NULL;
}

/* ---- Priorities and conditions ---- */

static void assert_candidates(const setting *s, int64_t channels, const char *expected)
{
    char names[64] = "";
    tvmb_workload workload = {sizeof workload, "test::probe", NULL,
                              &(tvmb_type){TVMB_F32, 1, {channels}}, 1};
    for (size_t i = 0, length = 0;; i++) {
        const tvmb_implementation *found;
        assert_ok(tvmb_registry_candidate(s->registry, &workload, i, &found));
        if (!found)
            break;
        length += (size_t)snprintf(names + length, sizeof names - length, "%s ", found->name);
    }
    assert_string_equal(names, expected);
}

static void the_shape_of_each_call_chooses_among_the_valid(void **state)
{
    (void)state;
    setting s = {0};
    assert_ok(set_up(&s, probe_graph));
    assert_candidates(&s, 8, "second first ");
    assert_candidates(&s, 16, "third second first ");
    for (int round = 0; round < 2; round++) {
        assert_int_equal(probe_with(&s, 8), 15);
        assert_string_equal(s.ran, "second");
        assert_int_equal(probe_with(&s, 16), 20);
        assert_string_equal(s.ran, "third");
    }
    tear_down(&s);
}

static void an_added_product_gets_plain_weights_and_no_epilogue(void **state)
{
    (void)state;
    setting s = {0};
    assert_ok(set_up(&s, layer_graph));
    assert_ok(run_layer(&s));
    assert_string_equal(s.ran, "plain");

    /* Its weights are unpacked once, and the only allocation of a later call is its input's. */
    size_t before = allocation_count();
    assert_ok(run_layer(&s));
    assert_int_equal(allocation_count() - before, 1);
    tear_down(&s);
}

static void each_device_makes_and_keeps_its_own_plans(void **state)
{
    (void)state;
    setting s = {0};
    assert_ok(set_up(&s, layer_graph));
    size_t plans = test_device_traffic().kernel_plans;
    assert_ok(run_layer(&s));
    assert_int_equal(test_device_traffic().kernel_plans, plans);

    setting other = s;
    other.vm = NULL;
    assert_ok(make_vm(&other, "test"));
    for (int round = 0; round < 2; round++) {
        assert_ok(run_layer(&other));
        assert_ok(run_layer(&s));
        assert_string_equal(other.ran, "translated");
        assert_string_equal(s.ran, "plain");
        assert_int_equal(test_device_traffic().kernel_plans, plans + 1);
    }
    tvmb_vm_free(other.vm);
    tear_down(&s);
}

static tvmb_status check_weights(const tvmb_kernel_run *run, void *calls)
{
    const float expected[] = {1, 2, 3, 4, 5, -6};
    tvmb_tensor *copy;
    assert_int_equal(run->call->inputs[1]->layout,
                     run->implementation->device ? TVMB_LAYOUT_STRIDED : TVMB_LAYOUT_PANELS);
    TRY(tvmb_kernel_run_copy(run, run->call->inputs[1], &copy));
    assert_memory_equal(tvmb_tensor_data(copy), expected, sizeof expected);
    tvmb_tensor_release(copy);
    ++*(int *)calls;
    return NULL;
}

static void an_observer_can_copy_weights_from_any_device(void **state)
{
    (void)state;
    setting s = {0};
    int calls = 0;
    assert_ok(set_up(&s, layer_graph));
    for (int round = 0; round < 2; round++) {
        assert_ok(make_vm(&s, round ? "test" : "cpu"));
        tvmb_vm_set_observer(s.vm, check_weights, &calls);
        assert_ok(run_layer(&s));
    }
    assert_int_equal(calls, 2);
    tear_down(&s);
}

/* ---- Tuning records ---- */

/* Adds a record for 16 channels, and says what a new VM then gives. */
static int64_t after_adding(setting *s, tuning_record record)
{
    cpu_name cpu = machine_cpu_name();
    record.workload = record.workload ? record.workload : "test::probe@1(f32[16]) on 1 thread";
    record.cpu = record.cpu ? record.cpu : cpu.text;
    assert_ok(tuning_add(s->tuning, &record));
    assert_ok(make_vm(s, NULL));
    return probe_with(s, 16);
}

#define RECORD(...) ((tuning_record){.implementation = __VA_ARGS__})

static void the_cheapest_record_overrides_priority(void **state)
{
    (void)state;
    setting s = {0};
    assert_ok(set_up(&s, probe_graph));
    assert_int_equal(after_adding(&s, RECORD("first", 1.0)), 10); /* the others are unmeasured */
    assert_int_equal(probe_with(&s, 8), 15);
    assert_int_equal(after_adding(&s, RECORD("third", 2.0)), 10);
    assert_int_equal(after_adding(&s, RECORD("second", 0.5)), 15);
    assert_int_equal(after_adding(&s, RECORD("first", 0.4, 0, 1, {{"tile", 4}})), 410);

    /* The file carries them, and a VM's own compete with those. */
    assert_ok(compile(&s, probe_graph));
    tuning_truncate(s.tuning, 0);
    assert_int_equal(after_adding(&s, RECORD("second", 0.45)), 410);
    assert_int_equal(after_adding(&s, RECORD("second", 0.35)), 15);
    tear_down(&s);
}

static void records_that_do_not_apply_are_passed_over(void **state)
{
    (void)state;
    setting s = {0};
    assert_ok(set_up(&s, probe_graph));
    assert_int_equal(after_adding(&s, RECORD("second", 9.0)), 15);
    assert_int_equal(after_adding(&s, RECORD("first", 1.0, .cpu = "another")), 15);
    assert_int_equal(after_adding(&s, RECORD("fourth", 1.0)), 15);
    assert_int_equal(after_adding(&s, RECORD("first", 1.0, 0, 1, {{"tile", 3}})), 15);
    assert_int_equal(after_adding(&s, RECORD("first", 1.0, 0, 1, {{"unroll", 2}})), 15);
    after_adding(&s, RECORD("third", 1.0, .workload = "test::probe@1(f32[8]) on 1 thread"));
    assert_int_equal(probe_with(&s, 8), 15); /* which that one does not support */
    tear_down(&s);
}

/* Sleeps a millisecond unless its second knob is 8, and gives that knob. */
static tvmb_status quick_with_eight(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan, (void)context;
    if (call->knobs[1] != 8)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    *(int64_t *)call->outputs[0]->data = call->knobs[1];
    return NULL;
}

/* Likewise, unless it has one thread. */
static tvmb_status quick_alone(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan, (void)context;
    if (call->threads != 1)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    *(int64_t *)call->outputs[0]->data = call->threads;
    return NULL;
}

/* What a VM of two threads gives, before and after tuning, if the op has only this kernel. */
static void assert_tuning_changes(tvmb_implementation only, int64_t before, int64_t after)
{
    setting s = {0};
    assert_ok(tvmb_registry_create(&s.registry));
    assert_ok(tvmb_registry_add_op(s.registry, &probe));
    assert_ok(tvmb_registry_add_implementation(s.registry, &only));
    assert_ok(tvmb_tuning_create(&s.tuning));
    s.extra_threads = 1;
    assert_ok(compile(&s, probe_graph));
    assert_int_equal(probe_with(&s, 16), before);
    assert_ok(tvmb_vm_tune(s.vm, "main", NULL, s.tuning));
    assert_ok(make_vm(&s, NULL));
    assert_int_equal(probe_with(&s, 16), after);
    tear_down(&s);
}

static void tuning_finds_the_best_knobs_and_threads(void **state)
{
    (void)state;
    tvmb_implementation only = {
        sizeof only, "test::probe", "only", .run = quick_with_eight,
        .knobs = {{"rows", (const int64_t[]){2, 0}}, {"columns", (const int64_t[]){4, 8, 16, 0}}}};
    assert_tuning_changes(only, 0, 8);
    only.run = quick_alone;
    assert_tuning_changes(only, 2, 1);
}

static tvmb_status tune_and_run(setting *s)
{
    TRY(set_up(s, layer_graph));
    TRY(bind(s, 2, (int64_t[]){2, 2}));
    TRY(tvmb_vm_tune(s->vm, "main", &(tvmb_tune_options){sizeof(tvmb_tune_options), 1}, s->tuning));
    assert_true(s->tuning->count > 0);
    TRY(run_layer(s));
    assert_string_equal(s->ran, "plain"); /* it has gone back to its own choices */
    TRY(compile(s, layer_graph));
    return run_layer(s);
}

static tvmb_status attempt_tuning(void *unused)
{
    (void)unused;
    setting s = {0};
    tvmb_status status = tune_and_run(&s);
    tear_down(&s);
    return status;
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    assert_ok(attempt_tuning(NULL));
    assert_true(fail_each_allocation(attempt_tuning, NULL) > 0);
}

/* ---- Definitions ---- */

static void bad_definitions_are_refused(void **state)
{
    (void)state;
    setting s = {0};
    assert_ok(set_up(&s, probe_graph));
    tvmb_op_definition bad = probe;
    assert_fails(tvmb_registry_add_op(s.registry, &bad), TVMB_INVALID_ARGUMENT, "already");
    bad.version = 2;
    bad.output_count = 5;
    assert_fails(tvmb_registry_add_op(s.registry, &bad), TVMB_INVALID_ARGUMENT, "1 to 4 outputs");
    bad.output_count = 1;
    bad.attributes = (tvmb_attribute_declaration[]){{"mode", TVMB_ATTRIBUTE_WORD}, {NULL}};
    assert_fails(tvmb_registry_add_op(s.registry, &bad), TVMB_INVALID_ARGUMENT, "choices");
    bad.attributes = (tvmb_attribute_declaration[]){{"source"}, {NULL}};
    assert_fails(tvmb_registry_add_op(s.registry, &bad), TVMB_INVALID_ARGUMENT, "or source");
    bad.domain = "";
    assert_fails(tvmb_registry_add_op(s.registry, &bad), TVMB_INVALID_ARGUMENT, "a domain");
    tear_down(&s);
}

static void a_name_without_a_version_is_the_newest(void **state)
{
    (void)state;
    setting s = {0};
    assert_ok(set_up(&s, probe_graph));
    tvmb_op_definition newer = probe;
    newer.version = 12;
    assert_ok(tvmb_registry_add_op(s.registry, &newer));
    assert_ok(tvmb_registry_add_implementation(s.registry, &probes[0]));
    assert_int_equal(probe_with(&s, 16), 20);
    assert_ok(compile(&s, probe_graph));
    assert_int_equal(probe_with(&s, 16), 10);
    tear_down(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_shape_of_each_call_chooses_among_the_valid),
        cmocka_unit_test(an_added_product_gets_plain_weights_and_no_epilogue),
        cmocka_unit_test(each_device_makes_and_keeps_its_own_plans),
        cmocka_unit_test(an_observer_can_copy_weights_from_any_device),
        cmocka_unit_test(the_cheapest_record_overrides_priority),
        cmocka_unit_test(records_that_do_not_apply_are_passed_over),
        cmocka_unit_test(tuning_finds_the_best_knobs_and_threads),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(bad_definitions_are_refused),
        cmocka_unit_test(a_name_without_a_version_is_the_newest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
