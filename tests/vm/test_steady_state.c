/* A whole encoder makes no allocation once it has seen its largest shape. The argument is any model
 * whose inputs are all i64 [batch, length], such as MiniLM. */
#include "tests/support/allocations.h"
#include "tests/support/test.h"

#include <tvmb/compiler.h>

enum {
    BATCH = 3,
    LENGTH = 70
};

static size_t allocations_of_a_call(tvmb_executable *model, tvmb_vm *vm, int64_t batch,
                                    int64_t length)
{
    tvmb_tensor *zeros;
    assert_ok(tvmb_tensor_create(TVMB_I64, 2, (int64_t[]){batch, length}, &zeros));
    size_t before = allocation_count();
    assert_true(before > 0);

    for (size_t i = 0; tvmb_executable_input(model, "main", i); i++)
        assert_ok(tvmb_vm_set_input_at(vm, "main", i, zeros));
    assert_ok(tvmb_vm_invoke(vm, "main"));
    tvmb_tensor *const *outputs;
    size_t count;
    assert_ok(tvmb_vm_get_outputs(vm, "main", &outputs, &count));
    assert_int_equal(tvmb_tensor_shape(outputs[0])[1], length);
    tvmb_tensor_release(zeros);
    return allocation_count() - before;
}

static void no_smaller_shape_allocates(void **path)
{
    tvmb_module *module;
    tvmb_executable *model;
    tvmb_vm *vm;
    assert_ok(tvmb_module_load(*path, NULL, &module));
    assert_ok(tvmb_compile(module, NULL, &model));
    assert_ok(tvmb_vm_create(model, NULL, &vm));

    assert_true(allocations_of_a_call(model, vm, BATCH, LENGTH) > 0);
    for (int64_t length = 1; length <= LENGTH; length++)
        assert_int_equal(allocations_of_a_call(model, vm, 1 + length % BATCH, length), 0);
    assert_int_equal(allocations_of_a_call(model, vm, BATCH, LENGTH), 0);

    tvmb_vm_free(vm);
    tvmb_executable_release(model);
    tvmb_module_release(module);
}

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(no_smaller_shape_allocates, count > 1 ? arguments[1] : ""),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
