/* Tensors to and from DLPack. The numbers of types and devices are those of its dlpack.h. */
#include "tests/support/allocations.h"
#include "tests/vm/harness.h"
#include "vm/dlpack_abi.h"

static float elements[] = {0, 1, 2, 3, 4, 5, 6};
static int64_t shape[] = {3, 2};
static int64_t strides[] = {1, 3};

static void count_deletion(dlpack_versioned *managed)
{
    ++*(int *)managed->context;
}

/* [[1, 4], [2, 5], [3, 6]], from a later minor version. */
static dlpack_versioned transposed(int *deletions)
{
    dlpack_tensor description = {elements, 1, 0, 2, 2, 32, 1, shape, strides, sizeof(float)};
    return (dlpack_versioned){1, 7, deletions, count_deletion, 0, description};
}

static void an_import_is_deleted_with_its_last_reference(void **state)
{
    (void)state;
    int deletions = 0;
    dlpack_versioned managed = transposed(&deletions);
    tvmb_tensor *tensor;
    assert_ok(tvmb_tensor_from_dlpack(&managed, &tensor));
    assert_ptr_equal(tvmb_tensor_data(tensor), elements + 1);
    tvmb_vm *vm = start("input x f32[3, 2]; output y f32[3, 2]; allocate_output y, 0, f32, [3, 2];"
                        "call negate, [x], [y], [], s; return [y]");
    assert_ok(INVOKE(vm, tensor));
    assert_holds(output(vm, 0), SHAPE(3, 2), VALUES(-1, -4, -2, -5, -3, -6));
    tvmb_tensor_release(tensor);
    assert_int_equal(deletions, 0);
    stop(vm);
    assert_int_equal(deletions, 1);
}

static void an_export_keeps_its_tensor_and_describes_it(void **state)
{
    (void)state;
    int deletions = 0;
    dlpack_versioned managed = transposed(&deletions);
    managed.flags = 1;
    tvmb_tensor *tensor;
    dlpack_versioned *exported;
    assert_ok(tvmb_tensor_from_dlpack(&managed, &tensor));
    assert_ok(tvmb_tensor_to_dlpack(tensor, &exported));
    tvmb_tensor_release(tensor);
    assert_int_equal(deletions, 0);

    const dlpack_tensor *got = &exported->tensor;
    assert_int_equal(exported->major, 1);
    assert_int_equal(exported->flags, 1);
    assert_int_equal(got->device_type, 1);
    assert_ptr_equal((char *)got->data + got->byte_offset, elements + 1);
    assert_int_equal(got->rank, 2);
    assert_memory_equal(got->shape, shape, sizeof shape);
    assert_memory_equal(got->strides, strides, sizeof strides);
    exported->deleter(exported);
    assert_int_equal(deletions, 1);
}

static void every_dtype_crosses_both_ways(void **state)
{
    (void)state;
    static const struct {
        tvmb_dtype dtype;
        uint8_t code;
        uint8_t bits;
    } types[] = {
        {TVMB_BOOL, 6, 8}, {TVMB_I8, 0, 8},   {TVMB_I16, 0, 16},  {TVMB_I32, 0, 32},
        {TVMB_I64, 0, 64}, {TVMB_U8, 1, 8},   {TVMB_U16, 1, 16},  {TVMB_U32, 1, 32},
        {TVMB_U64, 1, 64}, {TVMB_F16, 2, 16}, {TVMB_BF16, 4, 16}, {TVMB_F32, 2, 32},
        {TVMB_F64, 2, 64},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        dlpack_versioned *managed;
        tvmb_tensor *back;
        assert_ok(tvmb_tensor_to_dlpack(tensor_of(types[i].dtype, SCALAR, VALUES(1)), &managed));
        assert_int_equal(managed->flags, 0);
        assert_int_equal(managed->tensor.code, types[i].code);
        assert_int_equal(managed->tensor.bits, types[i].bits);
        assert_ok(tvmb_tensor_from_dlpack(managed, &back));
        assert_int_equal(tvmb_tensor_dtype(own(back)), types[i].dtype);
    }
}

static void what_is_refused_stays_the_callers(void **state)
{
    (void)state;
    int deletions = 0;
    tvmb_tensor *tensor;
    dlpack_versioned managed;
#define ASSERT_REFUSED(change, code, message) \
    managed = transposed(&deletions);         \
    managed.change;                           \
    assert_fails(tvmb_tensor_from_dlpack(&managed, &tensor), code, message)
    ASSERT_REFUSED(major = 2, TVMB_UNSUPPORTED, "DLPack 2");
    ASSERT_REFUSED(tensor.device_type = 7, TVMB_UNSUPPORTED, "device type 7");
    ASSERT_REFUSED(tensor.code = 5, TVMB_UNSUPPORTED, "type 5 of 32 bits");
    ASSERT_REFUSED(tensor.lanes = 4, TVMB_UNSUPPORTED, "type 2 of 128 bits");
    ASSERT_REFUSED(tensor.rank = 13, TVMB_INVALID_ARGUMENT, "the rank is 13");
    ASSERT_REFUSED(tensor.byte_offset = 1, TVMB_INVALID_ARGUMENT, "aligned");
    ASSERT_REFUSED(tensor.data = NULL, TVMB_INVALID_ARGUMENT, "the data is NULL");
    assert_fails(tvmb_tensor_from_dlpack(NULL, &tensor), TVMB_INVALID_ARGUMENT, "NULL");
    assert_int_equal(deletions, 0);

    dlpack_versioned *exported;
    tensor = wrap((tvmb_buffer){.data = elements, .dtype = TVMB_F32, .device = "abacus"});
    assert_fails(tvmb_tensor_to_dlpack(tensor, &exported), TVMB_UNSUPPORTED, "device \"abacus\"");
}

static tvmb_status cross_both_ways(void *original)
{
    dlpack_versioned *managed;
    tvmb_tensor *tensor;
    TRY(tvmb_tensor_to_dlpack(original, &managed));
    tvmb_status status = tvmb_tensor_from_dlpack(managed, &tensor);
    if (status)
        managed->deleter(managed);
    tvmb_tensor_release(tensor);
    return status;
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    tvmb_tensor *tensor = tensor_of(TVMB_F32, SCALAR, VALUES(1));
    assert_int_equal(fail_each_allocation(cross_both_ways, tensor), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        vm_test(an_import_is_deleted_with_its_last_reference),
        vm_test(an_export_keeps_its_tensor_and_describes_it),
        vm_test(every_dtype_crosses_both_ways),
        vm_test(what_is_refused_stays_the_callers),
        vm_test(any_allocation_may_fail),
    };
    return run_on_each_device(tests, COUNT_OF(tests));
}
