/* The registry: listing, adding and choosing implementations. */
#include "tests/kernels/harness.h"
#include "tests/support/allocations.h"

#include <stdlib.h>

static tvmb_status run_nothing(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)call;
    (void)plan;
    (void)context;
    return NULL;
}

static bool is_long(const tvmb_call *call)
{
    return call->inputs[0]->shape[0] >= 16;
}

static tvmb_implementation softmax_named(const char *name, int priority)
{
    return (tvmb_implementation){sizeof(tvmb_implementation), "softmax", name, .priority = priority,
                                 .run = run_nothing};
}

static const tvmb_implementation *choose_softmax(const tvmb_registry *registry, int64_t length)
{
    tvmb_view x = view_dense(NULL, TVMB_F32, 1, &length);
    const tvmb_view *operands[] = {&x};
    tvmb_call call = {&(softmax_attributes){0}, operands, operands, 1, 1, 1, &op_table[OP_SOFTMAX]};
    const listed_kernel *chosen = NULL;
    size_t allocations = allocation_count();
    assert_ok(registry_choose(registry, &host_device, &call, false, &chosen));
    assert_int_equal(allocation_count(), allocations);
    return &chosen->implementation;
}

static void the_highest_priority_that_supports_a_call_wins(void **state)
{
    (void)state;
    tvmb_implementation added[] = {softmax_named("middle", 115), softmax_named("long", 120),
                                   softmax_named("low", 110), softmax_named("elsewhere", 130)};
    added[1].supports = is_long;
    added[1].plan_size = 12345;
    added[3].device = "other";
    tvmb_registry *registry = NULL;
    assert_ok(tvmb_registry_create(&registry));
    for (size_t i = 0; i < COUNT_OF(added); i++)
        assert_ok(tvmb_registry_add_implementation(registry, &added[i]));

    assert_string_equal(choose_softmax(registry, 8)->name, "middle");
    assert_string_equal(choose_softmax(registry, 16)->name, "long");
    assert_int_equal(registry_plan_size(registry, &op_table[OP_SOFTMAX]), 12345);
    assert_false(tvmb_registry_is_available(registry, &added[3]));

    const device other = {"other"};
    const device *found = NULL;
    assert_fails(registry_find_device(registry, "other", &found), TVMB_NOT_FOUND,
                 "no device \"other\"; the devices are: cpu, cuda, cuda:N");
    assert_ok(registry_add_device(registry, &other));
    assert_ok(registry_find_device(registry, "other", &found));
    assert_ptr_equal(found, &other);
    assert_true(tvmb_registry_is_available(registry, &added[3]));
    tvmb_registry_release(registry);
}

static void a_packed_operand_needs_an_implementation_that_reads_it(void **state)
{
    (void)state;
    tvmb_view packed = {.layout = TVMB_LAYOUT_PANELS};
    tvmb_call call = {.inputs = (const tvmb_view *[]){&packed}, .input_count = 1};
    assert_false(implementation_takes(&(tvmb_implementation){0}, &call));
    assert_true(
        implementation_takes(&(tvmb_implementation){.layouts = 1 << TVMB_LAYOUT_PANELS}, &call));
}

static void bad_implementations_are_refused(void **state)
{
    (void)state;
    tvmb_registry *registry = NULL;
    assert_ok(tvmb_registry_create(&registry));
    tvmb_implementation bad = softmax_named("softmax_portable", 0);
    assert_fails(tvmb_registry_add_implementation(registry, &bad), TVMB_INVALID_ARGUMENT,
                 "already");
    bad.isa = TVMB_ISA_NEON + 1;
    assert_fails(tvmb_registry_add_implementation(registry, &bad), TVMB_UNSUPPORTED,
                 "instruction set 4");
    bad.op = "sofmax";
    assert_fails(tvmb_registry_add_implementation(registry, &bad), TVMB_NOT_FOUND,
                 "no op \"sofmax\"");
    bad.run = NULL;
    assert_fails(tvmb_registry_add_implementation(registry, &bad), TVMB_INVALID_ARGUMENT, "`run`");
    bad.size = 0;
    assert_fails(tvmb_registry_add_implementation(registry, &bad), TVMB_INVALID_ARGUMENT, "`size`");
    tvmb_registry_release(registry);
}

static void the_list_runs_by_op_and_ends_each_with_a_kernel_for_any_call(void **state)
{
    (void)state;
    tvmb_registry *registry = NULL;
    assert_ok(tvmb_registry_create(&registry));
    op_id op = 0;
    for (size_t i = 0; tvmb_registry_implementation(registry, i); i++) {
        const tvmb_implementation *listed = tvmb_registry_implementation(registry, i);
        const tvmb_implementation *next = tvmb_registry_implementation(registry, i + 1);
        assert_string_equal(listed->op, op_table[op].name);
        if (next && strcmp(next->op, listed->op) == 0) {
            assert_true(next->priority <= listed->priority);
            continue;
        }
        assert_true(listed->isa == TVMB_ISA_PORTABLE && !listed->supports);
        op++;
    }
    assert_int_equal(op, OP_COUNT);
    tvmb_registry_release(registry);
}

static tvmb_isa isa_under(const char *cap)
{
    assert_int_equal(setenv("TVMB_ISA", cap, 1), 0);
    tvmb_registry *registry = NULL;
    assert_ok(tvmb_registry_create(&registry));
    tvmb_isa isa = choose_softmax(registry, 8)->isa;
    assert_false(tvmb_registry_is_available(registry, &(tvmb_implementation){.isa = isa + 1}));
    tvmb_registry_release(registry);
    return isa;
}

static void the_environment_caps_the_instruction_set(void **state)
{
    (void)state;
    tvmb_isa widest = isa_under("");
#if defined(__aarch64__)
    assert_int_equal(widest, TVMB_ISA_NEON);
    assert_int_equal(isa_under("neon"), widest);
    assert_int_equal(isa_under("avx512"), TVMB_ISA_PORTABLE);
#else
    assert_int_equal(isa_under("avx512"), widest);
    assert_int_equal(isa_under("avx2"), widest < TVMB_ISA_AVX2 ? widest : TVMB_ISA_AVX2);
    assert_int_equal(isa_under("neon"), TVMB_ISA_PORTABLE);
#endif
    assert_int_equal(isa_under("portable"), TVMB_ISA_PORTABLE);

    tvmb_registry *registry = NULL;
    assert_int_equal(setenv("TVMB_ISA", "sse", 1), 0);
    assert_fails(tvmb_registry_create(&registry), TVMB_INVALID_ARGUMENT, "TVMB_ISA is \"sse\"");
    assert_null(registry);
    assert_int_equal(unsetenv("TVMB_ISA"), 0);
}

static tvmb_status find_the_largest(void *argument)
{
    (void)argument;
    float largest = 0;
    int64_t position = 0;
    tvmb_view x = view_dense((float[]){1, 3, 2}, TVMB_F32, 1, LIST(3).at);
    tvmb_view values = view_dense(&largest, TVMB_F32, 1, LIST(1).at);
    tvmb_view positions = view_dense(&position, TVMB_I64, 1, LIST(1).at);
    tvmb_call call = {&(top_k_attributes){.k = 1},
                      (const tvmb_view *[]){&x},
                      (const tvmb_view *[]){&values, &positions},
                      1,
                      2,
                      .op = &op_table[OP_TOP_K]};
    tvmb_registry *registry = NULL;
    TRY(registry_acquire(NULL, &registry));
    tvmb_status status = registry_run_once(registry, &call);
    tvmb_registry_release(registry);
    assert_true(status || (largest == 3 && position == 1));
    return status;
}

static void running_once_survives_each_failed_allocation(void **state)
{
    (void)state;
    assert_true(fail_each_allocation(find_the_largest, NULL) > OP_COUNT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_highest_priority_that_supports_a_call_wins),
        cmocka_unit_test(a_packed_operand_needs_an_implementation_that_reads_it),
        cmocka_unit_test(bad_implementations_are_refused),
        cmocka_unit_test(the_list_runs_by_op_and_ends_each_with_a_kernel_for_any_call),
        cmocka_unit_test(the_environment_caps_the_instruction_set),
        cmocka_unit_test(running_once_survives_each_failed_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
