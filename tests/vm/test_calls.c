/* Call sites and cancellation, seen through a kernel that counts what happens to it. */
#include "kernels/registry/registry.h"
#include "tests/vm/harness.h"

static struct {
    int plans;
    int runs;
    int destroys;
    bool refuses;
    tvmb_vm *cancels;
} spy;

static tvmb_status spy_plan(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    if (spy.refuses)
        return status_error(TVMB_UNSUPPORTED, "no plan");
    spy.plans++;
    *scratch_size = (size_t)call->outputs[0]->shape[0];
    *(size_t *)plan = *scratch_size;
    return NULL;
}

static tvmb_status spy_run(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    assert_int_equal(*(const size_t *)plan, call->outputs[0]->shape[0]);
    memset(tvmb_scratch(context), 0, *(const size_t *)plan);
    spy.runs++;
    if (spy.cancels)
        tvmb_vm_cancel(spy.cancels);
    return NULL;
}

static void spy_destroy(void *plan)
{
    (void)plan;
    spy.destroys++;
}

/* Starts a program whose maps and iotas are the spy. */
static tvmb_vm *start_spied(const char *source)
{
    memset(&spy, 0, sizeof spy);
    tvmb_implementation table = {
        sizeof table,
        "map",
        "spy",
        .priority = 1000,
        .plan_size = sizeof(size_t),
        .plan = spy_plan,
        .run = spy_run,
        .destroy = spy_destroy,
    };
    assert_ok(registry_add_native(test_registry(), &table));
    table.op = "iota";
    assert_ok(registry_add_native(test_registry(), &table));
    return start(source);
}

/* Its input holds a length and a stride. */
static const char strided_map[] = "input k i64[2]; iread n, k, 0; iread stride, k, 1;"
                                  "view x, ramp, 0, [n], [stride]; allocate y, f32, [n];"
                                  "call negate, [x], [y], [], \"node 7\"; return []";

static tvmb_status invoke_on(tvmb_vm *vm, double first, double second)
{
    return INVOKE(vm, tensor_of(TVMB_I64, SHAPE(2), VALUES(first, second)));
}

static void a_site_plans_once_for_each_shape_and_stride(void **state)
{
    (void)state;
    tvmb_vm *vm = start_spied(strided_map);
    for (int round = 0; round < 3; round++) {
        assert_ok(invoke_on(vm, 2, 1));
        assert_ok(invoke_on(vm, 2, 1));
        assert_ok(invoke_on(vm, 3, 1));
        assert_ok(invoke_on(vm, 3, 2));
    }
    assert_int_equal(spy.plans, 3);
    assert_int_equal(spy.runs, 12);
}

static void a_site_keeps_a_bounded_number_of_plans_and_destroys_them_all(void **state)
{
    (void)state;
    tvmb_vm *vm = start_spied(strided_map);
    for (int length = 1; length <= 50; length++)
        assert_ok(invoke_on(vm, length, 0));
    assert_in_range(spy.plans - spy.destroys, 1, 8);
    stop(vm);
    assert_int_equal(spy.destroys, 50);
}

static void scratch_grows_to_what_a_plan_asks(void **state)
{
    (void)state;
    tvmb_vm *vm = start_spied(strided_map);
    assert_ok(invoke_on(vm, 5e6, 0));
    assert_ok(invoke_on(vm, 1, 0));
    assert_int_equal(spy.runs, 2);
}

static void a_call_with_only_empty_outputs_runs_no_kernel(void **state)
{
    (void)state;
    assert_ok(invoke_on(start_spied(strided_map), 0, 1));
    assert_int_equal(spy.plans + spy.runs, 0);
}

static void a_failed_plan_is_not_cached_and_names_its_source(void **state)
{
    (void)state;
    tvmb_vm *vm = start_spied(strided_map);
    spy.refuses = true;
    assert_fails(invoke_on(vm, 2, 1), TVMB_UNSUPPORTED, "node 7: no plan");
    assert_fails(invoke_on(vm, 2, 1), TVMB_UNSUPPORTED, "node 7: no plan");
    spy.refuses = false;
    assert_ok(invoke_on(vm, 2, 1));
    stop(vm);
    assert_int_equal(spy.runs, 1);
    assert_int_equal(spy.destroys, 1);
}

static void a_change_of_dims_or_dtype_alone_is_checked_again(void **state)
{
    (void)state;
    tvmb_vm *vm =
        start_spied("input k i64[2]; iread n, k, 0; iread narrow, k, 1; allocate y, i64, [2];"
                    "jump_unless narrow, go; allocate y, i8, [2];"
                    "go: call iota, [], [y], [n], \"node 7\"; return []");
    assert_ok(invoke_on(vm, 2, 0));
    assert_fails(invoke_on(vm, 3, 0), TVMB_INVALID_MODEL, "node 7: axis 0 of output 0 must be 3");
    assert_fails(invoke_on(vm, 2, 1), TVMB_INVALID_MODEL, "node 7: output 0 must be i64");
    assert_int_equal(spy.runs, 1);
}

static void a_kernels_error_names_its_source(void **state)
{
    (void)state;
    tvmb_vm *vm = start("input k i64[2]; output y f32[2, 3]; view rows, ramp, 0, [2, 3], [3, 1];"
                        "view at, k, 0, [2, 1], [1, 1]; allocate y, f32, [2, 3];"
                        "call gather, [rows, at], [y], [3], \"the embedding\"; return [y]");
    assert_fails(invoke_on(vm, 0, 2), TVMB_INVALID_ARGUMENT, "the embedding: ");
    assert_ok(invoke_on(vm, 1, 0));
    assert_holds(output(vm, 0), SHAPE(2, 3), VALUES(3, 4, 5, 0, 1, 2));
}

static void a_cancellation_during_the_last_kernel_fails_the_invoke(void **state)
{
    (void)state;
    tvmb_vm *vm = start_spied(strided_map);
    spy.cancels = vm;
    assert_fails(invoke_on(vm, 2, 1), TVMB_CANCELLED, "cancelled");
    spy.cancels = NULL;
    tvmb_vm_cancel(vm); /* nothing is running */
    assert_ok(invoke_on(vm, 2, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        vm_test(a_site_plans_once_for_each_shape_and_stride),
        vm_test(a_site_keeps_a_bounded_number_of_plans_and_destroys_them_all),
        vm_test(scratch_grows_to_what_a_plan_asks),
        vm_test(a_call_with_only_empty_outputs_runs_no_kernel),
        vm_test(a_failed_plan_is_not_cached_and_names_its_source),
        vm_test(a_change_of_dims_or_dtype_alone_is_checked_again),
        vm_test(a_kernels_error_names_its_source),
        vm_test(a_cancellation_during_the_last_kernel_fails_the_invoke),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
