/* What a VM does on a GPU: where its tensors are, when it waits, and how it fails. */
#include "tests/vm/gpu_harness.h"
#include "vm/executable.h"

#include <stdio.h>

static const char doubling[] = "input x f32[n]; output y f32[n]; dimension n, x, 0;"
                               "allocate_output y, 0, f32, [n]; call add, [x, x], [y], [], s;"
                               "return [y]";

/* Looks up rows of a table, and adds their negatives to a total. */
static const char lookup[] =
    "input ids i64[1, 1]; mutated total f32[1, 2]; output y f32[1, 2];"
    "view table, ramp, 0, [3, 2], [2, 1]; allocate rows, f32, [1, 2];"
    "call gather, [table, ids], [rows], [2], embedding;"
    "allocate_output y, 0, f32, [1, 2]; call negate, [rows], [y], [], s;"
    "allocate next, f32, [1, 2]; call add, [total, y], [next], [], s; return [y, next]";

static tvmb_tensor *one_two(void)
{
    return tensor_of(TVMB_F32, SHAPE(2), VALUES(1, 2));
}

static tvmb_tensor *row_number(double row)
{
    return tensor_of(TVMB_I64, SHAPE(1, 1), VALUES(row));
}

/* ---- Tensors ---- */

static void host_inputs_are_uploaded_without_a_wait(void **state)
{
    (void)state;
    tvmb_vm *vm = start(doubling);
    for (int64_t length = 2; length < 10000; length *= 50) {
        tvmb_tensor *x = tensor_of(TVMB_F32, SHAPE(length), VALUES(1, 2));
        mark();
        assert_ok(INVOKE(vm, x));
        assert_int_equal(SINCE_MARK(waits), 0);
        memset(tvmb_tensor_data(x), 0, 2 * sizeof(float)); /* the invoke is done with it */

        assert_string_equal(tvmb_tensor_device(output(vm, 0)), "cuda:0");
        const float *y = tvmb_tensor_data(copy_to("cpu", output(vm, 0)));
        assert_true(y[0] == 2 && y[1] == 4);
        assert_int_equal(SINCE_MARK(waits), 1);
    }
}

static void tensors_on_the_gpu_are_used_in_place(void **state)
{
    (void)state;
    tvmb_vm *vm = start(doubling);
    tvmb_tensor *x = copy_to("cuda", one_two());
    tvmb_tensor *y = copy_to("cuda:0", one_two());
    assert_ok(tvmb_vm_set_output(vm, "main", "y", y));
    mark();
    assert_ok(INVOKE(vm, x));
    assert_int_equal(SINCE_MARK(launches), 1);
    assert_int_equal(SINCE_MARK(uploads) + SINCE_MARK(device_copies) + SINCE_MARK(waits), 0);
    assert_holds(y, SHAPE(2), VALUES(2, 4));
}

static void a_strided_input_never_leaves_the_gpu(void **state)
{
    (void)state;
    tvmb_vm *vm = start(doubling);
    tvmb_tensor *whole = copy_to("cuda", tensor_of(TVMB_F32, SHAPE(3), VALUES(1, 2, 3)));
    tvmb_tensor *x = wrap((tvmb_buffer){0, tvmb_tensor_data(whole), TVMB_F32, SHAPE(2),
                                        .strides = (int64_t[]){2}, .device = "cuda"});
    mark();
    assert_ok(INVOKE(vm, x));
    assert_int_equal(SINCE_MARK(downloads) + SINCE_MARK(waits), 0);
    assert_holds(output(vm, 0), SHAPE(2), VALUES(2, 6));
    assert_holds(x, SHAPE(2), VALUES(1, 3));
}

static void outputs_pass_between_devices(void **state)
{
    (void)state;
    tvmb_tensor *x = one_two();
    const char *const devices[] = {"cuda:0", "cuda:1", "cpu", "cuda:1"};
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        vm_options.device = devices[i];
        tvmb_vm *vm = start(doubling);
        assert_ok(INVOKE(vm, x));
        x = output(vm, 0);
        assert_string_equal(tvmb_tensor_device(x), devices[i]);
    }
    assert_holds(x, SHAPE(2), VALUES(16, 32));
}

static void vms_on_one_gpu_share_its_weights(void **state)
{
    (void)state;
    tvmb_executable *executable;
    assert_ok(executable_from_image(assemble("output y f32[2, 3]; return [packed]").content,
                                    test_registry(), &executable));
    start_executable(executable_retain(executable));
    assert_true(SINCE_MARK(uploaded_bytes) > 0);
    mark();
    tvmb_vm *second = start_executable(executable);
    assert_ok(tvmb_vm_invoke(second, "main"));
    assert_int_equal(SINCE_MARK(uploaded_bytes), 0);
    assert_holds(output(second, 0), SHAPE(2, 3), VALUES(0, 1, 2, 3, 4, 5));
}

static void a_gpu_that_is_not_there_is_refused(void **state)
{
    (void)state;
    tvmb_tensor *copy;
    assert_fails(tvmb_tensor_copy(one_two(), "cuda:2", &copy), TVMB_NOT_FOUND,
                 "no device \"cuda:2\"; the last is \"cuda:1\"");
    assert_fails(tvmb_tensor_copy(one_two(), "cuda:01", &copy), TVMB_NOT_FOUND, "cuda, cuda:N");
}

/* ---- Waits and faults ---- */

static void a_loop_waits_only_if_it_reads_a_tensor(void **state)
{
    (void)state;
    const char *const format =
        "output y f32[]; share y, three; imove i, 0; again: allocate next, f32, [];"
        "call add, [y, three], [next], [], s; take y, next; iadd i, i, 1; %s;"
        "jump_if more, again; return [y]";
    const char *const conditions[] = {"iless more, i, 9", "fread now, y, 0; fless more, now, 30"};
    for (int reads = 0; reads < 2; reads++) {
        char source[256];
        snprintf(source, sizeof source, format, conditions[reads]);
        tvmb_vm *vm = start(source);
        mark();
        assert_ok(tvmb_vm_invoke(vm, "main"));
        assert_int_equal(SINCE_MARK(waits), 9 * reads);
        assert_holds(output(vm, 0), SCALAR, VALUES(30));
    }
}

static void a_bad_index_fails_as_on_the_cpu_and_changes_nothing(void **state)
{
    (void)state;
    const char *const devices[] = {"cpu", "cuda"};
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        vm_options.device = devices[i];
        tvmb_vm *vm = start(lookup);
        tvmb_tensor *total = copy_to(devices[i], tensor_of(TVMB_F32, SHAPE(1, 2), NO_VALUES));
        for (int round = 1; round < 8; round++) { /* the later ones are from graphs */
            tvmb_status status = INVOKE(vm, copy_to(devices[i], row_number(3)), total);
            assert_string_equal(tvmb_status_message(status),
                                "embedding: index 3 is out of range for axis 0, whose size is 3");
            assert_fails(status, TVMB_INVALID_ARGUMENT, "");
            assert_ok(INVOKE(vm, row_number(1), total));
            assert_holds(total, SHAPE(1, 2), VALUES(-2 * round, -3 * round));
        }
    }
}

static void running_out_of_memory_leaves_the_vm_usable(void **state)
{
    (void)state;
    tvmb_vm *vm = start(doubling);
    assert_ok(INVOKE(vm, one_two()));
    standin->memory_limit = standin->count.live_bytes + 4096;
    assert_fails(INVOKE(vm, tensor_of(TVMB_F32, SHAPE(1 << 20), NO_VALUES)), TVMB_OUT_OF_MEMORY,
                 "no room for 4194304 bytes on cuda:0");
    assert_ok(INVOKE(vm, one_two()));
    assert_holds(output(vm, 0), SHAPE(2), VALUES(2, 4));
}

static void idle_blocks_give_way_when_the_gpu_is_full(void **state)
{
    (void)state;
    tvmb_vm *vm = start("input size i64[]; iread n, size, 0; allocate t, u8, [n]; return []");
    standin->memory_limit = standin->count.live_bytes + (3 << 19);
    assert_ok(INVOKE(vm, tensor_of(TVMB_I64, SCALAR, VALUES(1 << 20))));
    assert_ok(INVOKE(vm, tensor_of(TVMB_I64, SCALAR, VALUES(5 << 18))));
}

static tvmb_status whole_life(tvmb_executable *executable, tvmb_tensor *total)
{
    tvmb_vm *vm;
    TRY(tvmb_vm_create(executable, &vm_options, &vm));
    tvmb_status status = NULL;
    tvmb_tensor *ids = row_number(2);
    for (int round = 0; round < 4 && !status; round++)
        status = INVOKE(vm, ids, total);
    float y[2] = {0};
    if (!status)
        status = tvmb_tensor_read(output(vm, 0), y, sizeof y);
    assert_true(status || (y[0] == -4 && y[1] == -5));
    standin->failing_call = 0; /* a failure to give something up cannot be reported */
    tvmb_vm_free(vm);
    return status;
}

static void the_copy_of_a_huge_input_is_given_back(void **state)
{
    (void)state;
    enum {
        HUGE_BYTES = 12 << 20,
        CALLS_TO_GIVE_BACK = 64
    };
    tvmb_vm *vm = start("input x u8[n]; return []");
    assert_ok(INVOKE(vm, tensor_of(TVMB_U8, SHAPE(HUGE_BYTES), NO_VALUES)));
    tvmb_tensor *small = tensor_of(TVMB_U8, SHAPE(8), NO_VALUES);
    mark();
    for (int call = 0; call < CALLS_TO_GIVE_BACK; call++)
        assert_ok(INVOKE(vm, small));
    assert_true(SINCE_MARK(live_bytes) < -HUGE_BYTES / 2);
}

static void any_call_of_the_driver_may_fail(void **state)
{
    for (int64_t nth = 1;; nth++) {
        tvmb_executable *executable;
        assert_ok(executable_from_image(assemble(lookup).content, test_registry(), &executable));
        tvmb_tensor *total = tensor_of(TVMB_F32, SHAPE(1, 2), NO_VALUES);
        int64_t failing = standin->failing_call = standin->count.calls + nth;
        tvmb_status status = whole_life(executable, total);
        bool was_reached = status || standin->count.calls > failing;
        tvmb_code code = tvmb_status_code(status);
        assert_true(!status || code == TVMB_DEVICE_ERROR || code == TVMB_OUT_OF_MEMORY);
        tvmb_status_free(status);
        tvmb_executable_release(executable);
        clean_up_gpu(state);
        choose_gpu(state);
        if (!was_reached)
            break;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        gpu_test(host_inputs_are_uploaded_without_a_wait),
        gpu_test(tensors_on_the_gpu_are_used_in_place),
        gpu_test(a_strided_input_never_leaves_the_gpu),
        gpu_test(outputs_pass_between_devices),
        gpu_test(vms_on_one_gpu_share_its_weights),
        gpu_test(a_gpu_that_is_not_there_is_refused),
        gpu_test(a_loop_waits_only_if_it_reads_a_tensor),
        gpu_test(a_bad_index_fails_as_on_the_cpu_and_changes_nothing),
        gpu_test(running_out_of_memory_leaves_the_vm_usable),
        gpu_test(idle_blocks_give_way_when_the_gpu_is_full),
        gpu_test(the_copy_of_a_huge_input_is_given_back),
        gpu_test(any_call_of_the_driver_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
