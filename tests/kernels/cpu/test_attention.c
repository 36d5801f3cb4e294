/* The tiled attention against the portable one. */
#include "kernels/base/context.h"
#include "tests/kernels/attention_cases.h"

#include <float.h>
#include <math.h>

static void check(trial *call)
{
    assert_true(compare_implementations(call, (tolerance){.absolute = 5e-6}) > 0);
    release_tensors();
}

static void check_with_random_options(attention_case size)
{
    attention_attributes attributes;
    trial call = random_attention(size, TVMB_F32, &attributes);
    check(&call);
}

static void every_remainder_mask_and_stride_is_right(void **state)
{
    (void)state;
    for (int round = 0; round < 560; round++) {
        check_with_random_options((attention_case){
            random_integer(1, 2), random_integer(1, 8), 1 + round % 70, random_integer(1, 2),
            random_integer(1, 3), random_integer(1, 40), random_integer(1, 40)});
    }
}

static void long_sequences_are_right(void **state)
{
    (void)state;
    for (int round = 0; round < 8; round++) {
        check_with_random_options((attention_case){1, 150, 290, 1, 2, 8, 9});
        check_with_random_options((attention_case){2, 1, 520, 2, 1, 32, 32});
    }
    check_with_random_options((attention_case){1, 120, 70, 1, 1, 300, 290});
}

static void one_query_is_right_however_its_keys_are_shared_out(void **state)
{
    (void)state;
    for (int round = 0; round < 200; round++) {
        check_with_random_options((attention_case){
            random_integer(1, 2), 1, 1 + 3 * round, random_integer(1, 3), random_integer(1, 5),
            random_integer(0, 1) ? 64 : random_integer(1, 70), random_integer(1, 90)});
    }
}

static void a_mask_of_padding_is_right_in_the_blocks_that_it_leaves_alone(void **state)
{
    (void)state;
    trial call = attention_trial((attention_case){2, 30, 600, 2, 1, 8, 8}, TVMB_F32,
                                 &(attention_attributes){.scale = 1});
    call.inputs[3] = zero_tensor(TVMB_F32, LIST(2, 1, 1, 600));
    for (int key = 0; key < 50; key++) {
        set_value(&call.inputs[3], key, -FLT_MAX);
        set_value(&call.inputs[3], 1199 - key, -FLT_MAX);
    }
    check(&call);
}

static void extreme_masks_over_whole_blocks_are_right(void **state)
{
    (void)state;
    static const double fills[] = {-INFINITY, -FLT_MAX, -10000, INFINITY, NAN};
    for (size_t fill = 0; fill < COUNT_OF(fills); fill++) {
        trial call = attention_trial((attention_case){1, 3, 400, 1, 1, 8, 8}, TVMB_F32,
                                     &(attention_attributes){.scale = 1, .zero_masked_rows = 1});
        call.inputs[3] = zero_tensor(TVMB_F32, LIST(3, 400));
        for (int key = 0; key < 260; key++) {
            set_value(&call.inputs[3], key, fills[fill]);
            set_value(&call.inputs[3], 799 - key, fills[fill]);
        }
        check(&call);

        call = attention_trial((attention_case){3, 1, 400, 1, 1, 64, 64}, TVMB_F32,
                               &(attention_attributes){.scale = 0.1, .zero_masked_rows = 1});
        call.inputs[3] = zero_tensor(TVMB_F32, LIST(3, 1, 1, 400));
        for (int key = 0; key < 400; key++) {
            /* A finite fill on every key would round the scores away. */
            set_value(&call.inputs[3], key, isfinite(fills[fill]) ? 0 : fills[fill]);
            set_value(&call.inputs[3], 400 + key / 2, fills[fill]);
            set_value(&call.inputs[3], 1199 - key / 2, fills[fill]);
        }
        check(&call);
    }
}

static void any_causal_offset_is_safe(void **state)
{
    (void)state;
    static const int64_t offsets[] = {INT32_MIN, -5, 0, INT32_MAX};
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        trial call = attention_trial((attention_case){1, 9, 9, 1, 1, 4, 4}, TVMB_F32,
                                     &(attention_attributes){1, 1, offsets[i], 1});
        check(&call);
    }
}

static void run_until_timed_out(const tvmb_implementation *kernel, const tvmb_call *call)
{
    void *plan = host_device.allocate(&host_device, kernel->plan_size);
    size_t scratch_size = 0;
    assert_ok(kernel->plan(call, plan, &scratch_size));
    stop_signal stop = {0};
    tvmb_context context = {host_device.allocate(&host_device, scratch_size), 1, &stop};
    stop_reset(&stop, 0.01);
    stop_start_clock(&stop);
    assert_ok(kernel->run(call, plan, &context));
    assert_true(stop_flags(&stop) & STOP_TIMED_OUT);
    host_device.free(&host_device, context.scratch);
    host_device.free(&host_device, plan);
}

/* One key, repeated, makes many minutes of work for a single task out of little memory. */
static void one_query_stops_among_its_keys(void **state)
{
    (void)state;
    tvmb_view query = zero_tensor(TVMB_F32, LIST(1, 1, 1, 1 << 19));
    tvmb_view keys = query;
    keys.shape[1] = 1 << 24;
    keys.strides[1] = 0;
    tvmb_view values = keys;
    values.shape[3] = 1;
    tvmb_view result = zero_tensor(TVMB_F32, LIST(1, 1, 1, 1));
    const tvmb_view *operands[] = {&query, &keys, &values, &result};
    tvmb_call call = {&(attention_attributes){1}, operands, operands + 3, 3, 1, 1,
                      &op_table[OP_ATTENTION]};
    assert_ok(op_check_call(&call));

    tvmb_registry *registry;
    assert_ok(tvmb_registry_create(&registry));
    int tried = 0;
    for (const listed_kernel *kernel = registry_kernels(registry, call.op); kernel;
         kernel = kernel->next) {
        if (registry_is_candidate(registry, kernel, &host_device, &call)) {
            run_until_timed_out(&kernel->implementation, &call);
            tried++;
        }
    }
    assert_true(tried >= 3);
    tvmb_registry_release(registry);
    release_tensors();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_remainder_mask_and_stride_is_right),
        cmocka_unit_test(long_sequences_are_right),
        cmocka_unit_test(one_query_is_right_however_its_keys_are_shared_out),
        cmocka_unit_test(a_mask_of_padding_is_right_in_the_blocks_that_it_leaves_alone),
        cmocka_unit_test(extreme_masks_over_whole_blocks_are_right),
        cmocka_unit_test(any_causal_offset_is_safe),
        cmocka_unit_test(one_query_stops_among_its_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
