/* A program that links libtvmb.a may use the library's internal names for itself. */
#include "tests/support/test.h"

int pool_create(void);
int host_device = 1;

int pool_create(void)
{
    return 2;
}

static void the_library_and_the_program_each_keep_their_own_names(void **state)
{
    (void)state;
    tvmb_tensor *tensor;
    assert_ok(tvmb_tensor_create(TVMB_F32, 0, NULL, &tensor));
    assert_string_equal(tvmb_tensor_device(tensor), "cpu");
    tvmb_tensor_release(tensor);

    tvmb_vm *vm;
    assert_fails(tvmb_vm_create(NULL, NULL, &vm), TVMB_INVALID_ARGUMENT, "the executable is NULL");
    assert_int_equal(host_device + pool_create(), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_library_and_the_program_each_keep_their_own_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
