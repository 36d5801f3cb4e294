/* A VM over many calls: what it keeps and gives back, and how it comes through a lack of memory.
 * The argument is loops.json. */
#include "tests/support/allocations.h"
#include "tests/vm/graphs.h"
#include "vm/executable.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *loops_path;

static tvmb_tensor *input_of(int64_t length)
{
    return own(patterned(TVMB_F32, SHAPE(2, length, 4)));
}

static void memory_is_flat_over_100000_calls_of_random_shapes(void **state)
{
    (void)state;
    enum {
        LONGEST = 12,
        WARM_UP = 1000
    };
    tvmb_tensor *inputs[LONGEST];
    for (int i = 0; i < LONGEST; i++)
        inputs[i] = input_of(1 + i);
    tvmb_vm *vm = start_executable(compile_file(loops_path));
    size_t warm = 0;
    uint32_t draw = 1;
    for (int call = 0; call < 100000; call++) {
        draw = draw * 1664525 + 1013904223;
        tvmb_tensor *x = inputs[(draw >> 16) % LONGEST];
        assert_ok(INVOKE(vm, x, x));
        if (call == WARM_UP)
            warm = allocated_bytes();
    }
    assert_int_equal(allocated_bytes(), warm);
}

typedef struct cost {
    size_t allocations;
    size_t bytes;
    size_t kernel_runs;
} cost;

static cost cost_of(int64_t length)
{
    tvmb_vm *vm = start_executable(compile_file(loops_path));
    tvmb_tensor *x = input_of(length);
    cost before = {allocation_count(), allocated_bytes(), test_device_traffic().kernel_runs};
    assert_ok(INVOKE(vm, x, x));
    return (cost){allocation_count() - before.allocations, allocated_bytes() - before.bytes,
                  test_device_traffic().kernel_runs - before.kernel_runs};
}

/* What grows by doubling may be just full at one size, and half empty at the other. */
static void ten_times_the_trips_cost_ten_times_as_much(void **state)
{
    (void)state;
    vm_options.device = test_device.name;
    cost small = cost_of(1000), large = cost_of(10000);
    assert_in_range(large.kernel_runs, 1, 10 * small.kernel_runs);
    assert_in_range(large.allocations, 1, 10 * small.allocations);
    assert_in_range(large.bytes, 1, 2 * 10 * small.bytes);
}

/* ---- Giving back ---- */

static int64_t resident_bytes(void)
{
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    return strtoll(strchr(line, ' '), NULL, 10) * sysconf(_SC_PAGESIZE);
}

enum {
    HUGE_BYTES = 24 << 20, /* malloc would keep a block of this size, once it has seen one */
    CALLS_TO_GIVE_BACK = 64,
};

/* Each writes to memory of one kind, in proportion to its input. */
#define FILLS(body) "input size i64[]; iread bytes, size, 0; idivide n, bytes, 8;" body
static const char *const spenders[] = {
    FILLS("reserve 0, bytes; place t, 0, 0, i64, [n]; call iota, [], [t], [n], s; return []"),
    FILLS("allocate t, i64, [n]; call iota, [], [t], [n], s; return []"),
    FILLS(
        "output y i64[n]; allocate_output y, 0, i64, [n]; call iota, [], [y], [n], s; return [y]"),
    FILLS("idivide n, bytes, 256; list_empty l; imove i, 0;"
          "again: list_insert l, i, ramp; count_up i, i, n, again; return []"),
};

/* clang-format off */
static const char scratch_spender[] = GRAPH_OF("i64", "[]",
    "nodes": [
        {"op": "read", "inputs": ["x"], "symbol": "bytes", "range": [32, null]},
        {"op": "iota", "outputs": ["values"], "dtype": "u8", "count": "bytes // 32"},
        {"op": "top_k", "inputs": ["values"], "outputs": ["sorted", "at"], "k": "bytes // 32"},
        {"op": "reduce", "inputs": ["sorted"], "outputs": ["y"], "axes": [0]}],
    "outputs": ["y"]);
/* clang-format on */

static void check_gives_back(tvmb_vm *vm)
{
    tvmb_tensor *huge = tensor_of(TVMB_I64, SCALAR, VALUES(HUGE_BYTES));
    tvmb_tensor *small = tensor_of(TVMB_I64, SCALAR, VALUES(1024));
    assert_ok(INVOKE(vm, huge));
    int64_t full = resident_bytes();
    assert_ok(tvmb_vm_trim(vm));
    assert_true(full - resident_bytes() > HUGE_BYTES * 3 / 4);

    assert_ok(INVOKE(vm, huge));
    full = resident_bytes();
    for (int call = 0; call < CALLS_TO_GIVE_BACK; call++)
        assert_ok(INVOKE(vm, small));
    assert_true(full - resident_bytes() > HUGE_BYTES * 3 / 4);
}

static void what_a_huge_call_took_goes_back_to_the_system(void **state)
{
    (void)state;
    if (SANITIZED) /* its shadow memory would count too */
        skip();
    for (size_t i = 0; i < COUNT_OF(spenders); i++)
        check_gives_back(start(spenders[i]));
    check_gives_back(start_executable(compile_text(scratch_spender)));
}

static void what_is_needed_now_and_then_is_kept(void **state)
{
    (void)state;
    tvmb_tensor *huge = tensor_of(TVMB_I64, SCALAR, VALUES(HUGE_BYTES));
    tvmb_tensor *small = tensor_of(TVMB_I64, SCALAR, VALUES(1024));
    tvmb_vm *vm = start(FILLS("reserve 0, bytes; allocate t, u8, [bytes]; return []"));
    assert_ok(INVOKE(vm, huge));
    size_t before = allocation_count();
    for (int call = 1; call < 200; call++)
        assert_ok(INVOKE(vm, call % 32 ? small : huge));
    assert_int_equal(allocation_count(), before);
}

static void a_block_that_a_tensor_grows_into_is_kept(void **state)
{
    (void)state;
    tvmb_tensor *huge = tensor_of(TVMB_I64, SCALAR, VALUES(HUGE_BYTES));
    /* The first growth outgrows its block, which is freed. Later calls go straight to the last. */
    tvmb_vm *vm = start(FILLS("allocate t, u8, [0]; grow t, 1048576; grow t, bytes; return []"));
    assert_ok(INVOKE(vm, huge));
    size_t before = allocation_count();
    for (int call = 0; call < 2 * CALLS_TO_GIVE_BACK; call++)
        assert_ok(INVOKE(vm, huge));
    assert_int_equal(allocation_count(), before);
}

static void small_outputs_that_are_kept_do_not_hold_the_blocks_of_huge_ones(void **state)
{
    (void)state;
    tvmb_tensor *huge = tensor_of(TVMB_I64, SCALAR, VALUES(HUGE_BYTES));
    tvmb_tensor *small = tensor_of(TVMB_I64, SCALAR, VALUES(1024));
    vm_options.memory_limit = 2 * (size_t)HUGE_BYTES;
    tvmb_vm *vm = start(FILLS("output y u8[n]; allocate_output y, 0, u8, [bytes]; return [y]"));
    for (int round = 0; round < 4; round++) {
        assert_ok(INVOKE(vm, huge));
        assert_ok(INVOKE(vm, small));
        keep_output(vm, 0);
    }
}

static void preparing_again_and_again_takes_no_more(void **state)
{
    (void)state;
    tvmb_vm *vm = start("list_empty l; imove i, 0;"
                        "again: list_insert l, i, ramp; count_up i, i, 100, again;"
                        "list_copy copy, l; return []");
    assert_ok(tvmb_vm_prepare(vm, "main"));
    size_t before = allocation_count();
    for (int round = 0; round < 3; round++)
        assert_ok(tvmb_vm_prepare(vm, "main"));
    assert_int_equal(allocation_count(), before);
}

static void many_small_blocks_go_back_together(void **state)
{
    (void)state;
    vm_options.device = test_device.name; /* which counts its blocks */
    tvmb_vm *vm = start("input count i64[]; iread n, count, 0; list_empty l; imove i, 0;"
                        "again: allocate t, u8, [65536]; list_insert l, i, t;"
                        "count_up i, i, n, again; return []");
    assert_ok(INVOKE(vm, tensor_of(TVMB_I64, SCALAR, VALUES(500))));
    assert_true(test_device_traffic().live_blocks >= 500);
    assert_ok(INVOKE(vm, tensor_of(TVMB_I64, SCALAR, VALUES(1))));
    for (int call = 0; call < CALLS_TO_GIVE_BACK; call++)
        assert_ok(tvmb_vm_invoke(vm, "main"));
    assert_in_range(test_device_traffic().live_blocks, 1, 140); /* 8 MB may stay */
    assert_ok(tvmb_vm_trim(vm));
    assert_in_range(test_device_traffic().live_blocks, 0, 1); /* the weights */
}

static void trimming_ends_the_loan_of_outputs_but_leaves_retained_ones(void **state)
{
    (void)state;
    tvmb_vm *vm = start("output y f32[6]; return [ramp]");
    assert_ok(tvmb_vm_invoke(vm, "main"));
    tvmb_tensor *kept = keep_output(vm, 0);
    assert_ok(tvmb_vm_trim(vm));
    assert_fails(tvmb_vm_get_output(vm, "main", "y", &(tvmb_tensor *){NULL}), TVMB_INVALID_STATE,
                 "has no outputs");
    assert_holds(kept, SHAPE(6), VALUES(0, 1, 2, 3, 4, 5));
}

/* ---- Running out ---- */

static tvmb_status ignore_event(const tvmb_event *event, int64_t *reply, void *state)
{
    (void)event, (void)state;
    *reply = 0;
    return NULL;
}

static void the_limit_counts_scratch_outputs_and_copies(void **state)
{
    (void)state;
    tvmb_tensor *huge = tensor_of(TVMB_I64, SCALAR, VALUES(HUGE_BYTES));
    tvmb_tensor *part = tensor_of(TVMB_I64, SCALAR, VALUES(HUGE_BYTES / 16.0));
    vm_options.memory_limit = HUGE_BYTES / 2;
    tvmb_vm *vms[] = {
        start_executable(compile_text(scratch_spender)),
        start(FILLS("view wide, three, 0, [bytes], [0]; callback reply, s, [wide]; return []")),
        start(spenders[2]),
    };
    for (size_t i = 0; i < COUNT_OF(vms); i++) {
        tvmb_vm_set_callback(vms[i], ignore_event, NULL);
        assert_fails(INVOKE(vms[i], huge), TVMB_OUT_OF_MEMORY, "memory limit");
        assert_ok(INVOKE(vms[i], part));
    }
    for (int held = 0; held < 7; held++) {
        keep_output(vms[2], 0);
        assert_ok(INVOKE(vms[2], part));
    }
    keep_output(vms[2], 0);
    assert_fails(INVOKE(vms[2], part), TVMB_OUT_OF_MEMORY, "memory limit");
}

static void the_limit_counts_the_weights_that_a_vm_unpacks(void **state)
{
    (void)state;
    static const char product[] = "view x, ramp, 0, [1, 2], [2, 1]; allocate y, f32, [1, 3];"
                                  "call matmul, [x, packed], [y], [], s; return []";
    assert_ok(tvmb_registry_add_implementation(test_registry(), &plain_product));
    vm_options.memory_limit = 64; /* the block of y */
    assert_fails(tvmb_vm_invoke(start(product), "main"), TVMB_OUT_OF_MEMORY, "24 more are needed");
}

typedef struct life {
    const image *content;
    tvmb_tensor *input;
    tvmb_vm *reference;
    tvmb_executable *executable;
    tvmb_vm *vm;
    tvmb_tuning *tuning;
} life;

static tvmb_status take_step(life *run, int step)
{
    tvmb_tune_options brief = {sizeof brief, .samples = 1};
    if (step == 1)
        return tvmb_vm_prepare(run->vm, "main");
    if (step == 3)
        return tvmb_vm_trim(run->vm);
    if (step == 4)
        return tvmb_vm_tune(run->vm, "main", &brief, run->tuning);
    return INVOKE(run->vm, run->input, run->input);
}

static tvmb_status live(life *run)
{
    TRY(executable_from_image(run->content, test_registry(), &run->executable));
    TRY(tvmb_tuning_create(&run->tuning));
    TRY(tvmb_vm_create(run->executable, &vm_options, &run->vm));
    tvmb_vm_set_callback(run->vm, ignore_event, NULL);
    tvmb_status status = NULL;
    for (int step = 0; step < 6 && !status; step++)
        status = take_step(run, step);
    if (status)
        assert_ok(INVOKE(run->vm, run->input, run->input));
    for (size_t i = 0; tvmb_executable_output(run->executable, "main", i); i++)
        assert_true(have_same_elements(output(run->vm, i), output(run->reference, i)));
    return status;
}

static tvmb_status attempt_life(void *argument)
{
    life run = *(const life *)argument;
    tvmb_status status = live(&run);
    tvmb_vm_free(run.vm);
    tvmb_tuning_free(run.tuning);
    tvmb_executable_release(run.executable);
    return status;
}

static void any_allocation_of_a_whole_life_may_fail(void **state)
{
    (void)state;
    assert_ok(tvmb_registry_add_implementation(test_registry(), &plain_product));
    tvmb_executable *model = compile_file(loops_path);
    life run = {executable_image(model), input_of(6), start_executable(model)};
    assert_ok(INVOKE(run.reference, run.input, run.input));
    assert_true(fail_each_allocation(attempt_life, &run) > 200);
}

int main(int count, char **arguments)
{
    loops_path = count > 1 ? arguments[1] : "";
    const struct CMUnitTest tests[] = {
        vm_test(memory_is_flat_over_100000_calls_of_random_shapes),
        vm_test(ten_times_the_trips_cost_ten_times_as_much),
        vm_test(what_a_huge_call_took_goes_back_to_the_system),
        vm_test(what_is_needed_now_and_then_is_kept),
        vm_test(a_block_that_a_tensor_grows_into_is_kept),
        vm_test(small_outputs_that_are_kept_do_not_hold_the_blocks_of_huge_ones),
        vm_test(preparing_again_and_again_takes_no_more),
        vm_test(many_small_blocks_go_back_together),
        vm_test(trimming_ends_the_loan_of_outputs_but_leaves_retained_ones),
        vm_test(the_limit_counts_scratch_outputs_and_copies),
        vm_test(the_limit_counts_the_weights_that_a_vm_unpacks),
        vm_test(any_allocation_of_a_whole_life_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
