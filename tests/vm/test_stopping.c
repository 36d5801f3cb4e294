/* Cancels and timeouts. Work that must stop would otherwise never end, or leave a mark. */
#include "kernels/base/machine.h"
#include "tests/vm/graphs.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

static const double MOMENT = 0.005;

/* Each spins while its input is not 0, and then returns it. */
#define SPIN(body)                                                                   \
    "input x i64[]; output y i64[]; iread spins, x, 0; jump_unless spins, end;" body \
    "end: return [x]"
static const char *const endless[] = {
    SPIN("again: jump again;"),
    SPIN("again: allocate t, f32, [9]; jump_if 1, again;"),
    SPIN("again: jump_unless 0, again;"),
    SPIN("again: allocate t, f32, [6]; call negate, [ramp], [t], [], s; jump again;"),
    SPIN("list_empty l; again: list_insert l, 0, x; list_erase l, 0; jump again;"),
    SPIN("view wide, three, 0, [17592186044416, 1], [0, 0]; allocate t, f32, [1, 1];"
         "call sum, [wide], [t], [], s;"),
};

static void check_next_call(tvmb_vm *vm)
{
    assert_fails(tvmb_vm_get_output(vm, "main", "y", &(tvmb_tensor *){NULL}), TVMB_INVALID_STATE,
                 "has no outputs");
    assert_ok(tvmb_vm_set_timeout(vm, 0));
    assert_ok(INVOKE(vm, tensor_of(TVMB_I64, SCALAR, VALUES(0))));
    assert_holds(output(vm, 0), SCALAR, VALUES(0));
}

static atomic_bool finished;

static void *cancel_until_finished(void *vm)
{
    while (!finished) {
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        tvmb_vm_cancel(vm);
    }
    return NULL;
}

static void another_thread_stops_endless_work(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(endless); i++) {
        vm_options.timeout = i % 2 ? 1e6 : 0;
        tvmb_vm *vm = start(endless[i]);
        pthread_t thread;
        finished = false;
        assert_int_equal(pthread_create(&thread, NULL, cancel_until_finished, vm), 0);
        tvmb_status status = INVOKE(vm, tensor_of(TVMB_I64, SCALAR, VALUES(1)));
        finished = true;
        pthread_join(thread, NULL);
        assert_fails(status, TVMB_CANCELLED, "cancelled");
        check_next_call(vm);
    }
}

static void a_timeout_stops_endless_work_and_is_never_early(void **state)
{
    (void)state;
    vm_options.timeout = MOMENT;
    for (size_t i = 0; i < COUNT_OF(endless); i++) {
        tvmb_vm *vm = start(endless[i]);
        for (int call = 0; call < 2; call++) {
            double began = machine_seconds();
            assert_fails(INVOKE(vm, tensor_of(TVMB_I64, SCALAR, VALUES(1))), TVMB_TIMED_OUT,
                         "timed out after 0.005 seconds");
            assert_true(machine_seconds() >= began + MOMENT);
        }
        assert_fails(tvmb_vm_prepare(vm, "main"), TVMB_TIMED_OUT, "timed out");
        check_next_call(vm);
    }
}

static void a_timeout_is_not_negative(void **state)
{
    (void)state;
    tvmb_vm *vm = start(endless[0]);
    assert_fails(tvmb_vm_set_timeout(vm, -1), TVMB_INVALID_ARGUMENT, "the timeout is -1");
    assert_fails(tvmb_vm_set_timeout(vm, NAN), TVMB_INVALID_ARGUMENT, "the timeout is");
    assert_ok(tvmb_vm_set_timeout(vm, INFINITY));
    assert_ok(INVOKE(vm, tensor_of(TVMB_I64, SCALAR, VALUES(0))));
}

static tvmb_status cancel_from_progress(double done, void *vm)
{
    (void)done;
    tvmb_vm_cancel(vm);
    return NULL;
}

static void a_cancel_between_the_invokes_of_a_tuning_stops_it(void **state)
{
    (void)state;
    tvmb_vm *vm = start("allocate t, f32, [6]; call negate, [ramp], [t], [], s; return []");
    tvmb_tuning *tuning;
    assert_ok(tvmb_tuning_create(&tuning));
    tvmb_tune_options options = {sizeof options, .progress = cancel_from_progress, .state = vm};
    assert_fails(tvmb_vm_tune(vm, "main", &options, tuning), TVMB_CANCELLED, "cancelled");
    tvmb_tuning_free(tuning);
}

/* clang-format off */
/* Each is one task, or none, of a third of a second or more. Its output is "y". */
static const char sort[] = GRAPH("[\"n\"]",
    "nodes": [{"op": "top_k", "inputs": ["x"], "outputs": ["y", "positions"], "k": "n"}],
    "outputs": ["y"]);
static const char fft[] = GRAPH("[\"n\", 2]",
    "nodes": [{"op": "fft", "inputs": ["x"], "outputs": ["y"]}], "outputs": ["y"]);
static const char wide_product[] = GRAPH_OF("f64", "[\"n\", \"n\"]",
    "nodes": [
        {"op": "transpose", "inputs": ["x"], "outputs": ["turned"], "order": [1, 0]},
        {"op": "matmul", "inputs": ["x", "turned"], "outputs": ["y"]}],
    "outputs": ["y"]);
/* clang-format on */

/* The input is zeros, and so would the result be. */
static void check_leaves_its_end(const char *graph, tvmb_dtype dtype, int rank,
                                 const int64_t *shape)
{
    tvmb_vm *vm = start_executable(compile_text(graph));
    tvmb_tensor *buffer = tensor_of(dtype, rank, shape, NO_VALUES);
    uint8_t *last = (uint8_t *)tvmb_tensor_data(buffer) +
                    (size_t)tvmb_tensor_element_count(buffer) * tvmb_dtype_size(dtype) - 1;
    *last = 7;
    assert_ok(tvmb_vm_set_output(vm, "main", "y", buffer));
    assert_fails(INVOKE(vm, tensor_of(dtype, rank, shape, NO_VALUES)), TVMB_TIMED_OUT, "timed out");
    assert_int_equal(*last, 7);
}

static void a_timeout_stops_one_long_kernel(void **state)
{
    (void)state;
    vm_options.timeout = MOMENT;
    check_leaves_its_end(sort, TVMB_F32, SHAPE(1 << 23));
    check_leaves_its_end(fft, TVMB_F32, SHAPE(1000003, 2));
    check_leaves_its_end(wide_product, TVMB_F64, SHAPE(3000, 3000));
}

/* Each of its three sides is halved. The check is that (x x') v is x (x' v), in whole numbers. */
static void a_product_that_openblas_takes_in_pieces_is_whole(void **state)
{
    (void)state;
#ifndef TVMB_OPENBLAS
    skip();
#endif
    enum {
        SIDE = 1301
    };
    tvmb_vm *vm = start_executable(compile_text(wide_product));
    tvmb_tensor *input = own(patterned(TVMB_F64, SHAPE(SIDE, SIDE)));
    assert_ok(INVOKE(vm, input));
    const double(*x)[SIDE] = tvmb_tensor_data(input);
    const double(*y)[SIDE] = tvmb_tensor_data(output(vm, 0));
    static double inner[SIDE];
    for (int row = 0; row < SIDE; row++) {
        for (int column = 0; column < SIDE; column++)
            inner[column] += x[row][column] * row;
    }
    for (int row = 0; row < SIDE; row++) {
        double difference = 0;
        for (int column = 0; column < SIDE; column++)
            difference += y[row][column] * column - x[row][column] * inner[column];
        assert_true(difference == 0);
    }
}

static tvmb_status count_run(const tvmb_kernel_run *run, void *count)
{
    (void)run;
    ++*(int *)count;
    return NULL;
}

static void an_observer_is_not_told_of_a_kernel_that_was_cut_short(void **state)
{
    (void)state;
    vm_options.timeout = MOMENT;
    tvmb_vm *vm = start(endless[COUNT_OF(endless) - 1]);
    int runs = 0;
    tvmb_vm_set_observer(vm, count_run, &runs);
    assert_fails(INVOKE(vm, tensor_of(TVMB_I64, SCALAR, VALUES(1))), TVMB_TIMED_OUT, "timed out");
    assert_int_equal(runs, 0);
}

static int slow_runs;

static tvmb_status outlast_the_timeout(const tvmb_call *call, const void *plan,
                                       tvmb_context *context)
{
    (void)call, (void)plan, (void)context;
    slow_runs++;
    for (double end = machine_seconds() + MOMENT; machine_recent_seconds() < end;)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return NULL;
}

static void a_plugins_kernel_that_never_asks_is_the_last_to_run(void **state)
{
    (void)state;
    tvmb_implementation slow = {sizeof slow, "iota", "slow", .priority = 1000,
                                .run = outlast_the_timeout};
    assert_ok(tvmb_registry_add_implementation(test_registry(), &slow));
    vm_options.timeout = MOMENT;
    tvmb_vm *vm = start("again: allocate t, i64, [2]; call iota, [], [t], [2], s; jump again");
    assert_fails(tvmb_vm_invoke(vm, "main"), TVMB_TIMED_OUT, "timed out");
    assert_int_equal(slow_runs, 1);
}

/* Such an input is copied, in pieces. */
static void a_long_copy_is_whole_unless_it_is_stopped(void **state)
{
    (void)state;
    enum {
        SIDE = 1501
    };
    tvmb_tensor *source = own(patterned(TVMB_F32, SHAPE(SIDE, SIDE)));
    const float *elements = tvmb_tensor_data(source);
    tvmb_buffer turned = {0, tvmb_tensor_data(source), TVMB_F32, SHAPE(SIDE, SIDE),
                          (int64_t[]){1, SIDE}};
    tvmb_vm *vm = start("input x f32[m, n]; output y f32[m, n]; return [x]");
    assert_ok(INVOKE(vm, wrap(turned)));
    const float *copy = tvmb_tensor_data(output(vm, 0));
    for (int i = 0; i < SIDE * SIDE; i++) {
        if (copy[i] != elements[i % SIDE * SIDE + i / SIDE])
            fail_msg("element %d differs", i);
    }

    assert_ok(tvmb_vm_set_timeout(vm, MOMENT));
    tvmb_buffer wide = {0, turned.data, TVMB_F32, SHAPE(1 << 18, 1024), (int64_t[]){0, 1}};
    assert_fails(INVOKE(vm, wrap(wide)), TVMB_TIMED_OUT, "timed out");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        vm_test(another_thread_stops_endless_work),
        vm_test(a_timeout_stops_endless_work_and_is_never_early),
        vm_test(a_timeout_is_not_negative),
        vm_test(a_cancel_between_the_invokes_of_a_tuning_stops_it),
        vm_test(a_timeout_stops_one_long_kernel),
        vm_test(a_product_that_openblas_takes_in_pieces_is_whole),
        vm_test(an_observer_is_not_told_of_a_kernel_that_was_cut_short),
        vm_test(a_plugins_kernel_that_never_asks_is_the_last_to_run),
        vm_test(a_long_copy_is_whole_unless_it_is_stopped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
