/* Programs that verify, but that no compiler would write. */
#include "tests/vm/harness.h"
#include "vm/executable.h"

#include <stdio.h>
#include <stdlib.h>

/* The program calls the kernel as `add`. */
static tvmb_vm *start_with_kernel(const char *source, op_id op, const void *attributes)
{
    image *content = assemble(source).content;
    content->kernels = &(image_kernel){&op_table[op], attributes};
    content->kernel_count = 1;
    tvmb_executable *executable;
    assert_ok(executable_from_image(content, test_registry(), &executable));
    return start_executable(executable);
}

/* Twice, since malloc keeps a large block only once it has seen one freed. */
static void leave_secrets_in_the_heap(size_t size)
{
    for (int round = 0; round < 2; round++) {
        volatile uint8_t *secret = malloc(size);
        assert_non_null(secret);
        for (size_t i = 0; i < size; i++)
            secret[i] = 0x5e;
        free((void *)secret);
    }
}

static void an_unwritten_tensor_shows_nothing_of_the_host(void **state)
{
    (void)state;
    for (int size = 5000; size <= 500000; size *= 10) {
        char source[128];
        snprintf(source, sizeof source, "output y u8[n]; allocate y, u8, [%d]; return [y]", size);
        tvmb_vm *vm = start(source);
        leave_secrets_in_the_heap(4 * (size_t)size);
        assert_ok(tvmb_vm_invoke(vm, "main"));
        const uint8_t *bytes = tvmb_tensor_data(output(vm, 0));
        for (int i = 0; i < size; i++)
            assert_int_equal(bytes[i], 0);
    }
}

/* The first box's result lands on the number of the second's image, which has been checked. */
static void an_output_over_its_indices_leads_nowhere(void **state)
{
    (void)state;
    tvmb_vm *vm = start_with_kernel(
        "output y f64[2, 1, 1, 1]; allocate x, f64, [1, 1, 1, 1]; fwrite x, [1.0];"
        "allocate boxes, f64, [2, 4]; fwrite boxes, [0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0, 1.0];"
        "reserve 0, 24; place images, 0, 0, i64, [2]; iwrite images, [0, 0];"
        "place y, 0, 8, f64, [2, 1, 1, 1]; call add, [x, boxes, images], [y], [], s; return [y]",
        OP_REGION_POOL, &(region_pool_attributes){REGION_PIXEL_MAX, {2, {1, 1}}});
    assert_ok(tvmb_vm_invoke(vm, "main"));
    assert_holds(output(vm, 0), SHAPE(2, 1, 1, 1), VALUES(1, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        vm_test(an_unwritten_tensor_shows_nothing_of_the_host),
        vm_test(an_output_over_its_indices_leads_nowhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
