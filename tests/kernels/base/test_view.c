/* Views, and copies between strides and layouts. */
#include "tests/kernels/harness.h"

static const tvmb_dtype one_of_each_size[] = {TVMB_U8, TVMB_I16, TVMB_F32, TVMB_F64};

static int_list random_shape(int64_t least_rank)
{
    int_list shape = {random_integer(least_rank, 4)};
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] =
            random_integer(1, random_integer(0, shape.count) < 2 ? 140 / shape.count : 5);
    return shape;
}

static void copies_between_any_strides(void **state)
{
    (void)state;
    for (int round = 0; round < 400; round++) {
        tvmb_dtype dtype = one_of_each_size[round % 4];
        int_list shape = random_shape(0);
        tvmb_view source = scrambled(random_tensor(dtype, shape));
        if (source.rank > 0 && round % 3 == 0)
            source.strides[random_integer(0, source.rank - 1)] = 0;
        tvmb_view copy = zero_tensor(dtype, shape);
        copy = round % 5 ? copy : scrambled(copy);
        view_copy(&copy, &source);
        assert_tensors_agree("copy", copy, source, EXACT);
        release_tensors();
    }
}

static void check_panels(const tvmb_view *packed, const tvmb_view *source)
{
    int64_t columns = source->shape[source->rank - 1];
    int64_t rows = view_element_count(source) / columns;
    for (int64_t n = 0; n < (columns + 15) / 16 * 16; n++) {
        for (int64_t k = 0; k < rows; k++) {
            scalar stored =
                scalar_load(packed->dtype, packed->data, (n / 16 * rows + k) * 16 + n % 16);
            assert_int_equal(stored.i, n < columns ? scalar_at(source, k * columns + n).i : 0);
        }
    }
}

static void packs_into_panels_and_back(void **state)
{
    (void)state;
    for (int round = 0; round < 200; round++) {
        int_list shape = random_shape(1);
        tvmb_view source = scrambled(random_tensor(one_of_each_size[round % 4], shape));
        tvmb_view packed = in_panels(source);
        check_panels(&packed, &source);

        tvmb_view repacked = in_panels(packed);
        tvmb_view unpacked = scrambled(zero_tensor(source.dtype, shape));
        view_copy(&unpacked, &repacked);
        assert_tensors_agree("unpacked", unpacked, source, EXACT);
        release_tensors();
    }
}

static void density_ignores_strides_that_mean_nothing(void **state)
{
    (void)state;
    assert_true(view_is_dense(&(tvmb_view){.rank = 3, .shape = {2, 1, 3}, .strides = {3, 77, 1}}));
    assert_true(view_is_dense(&(tvmb_view){.rank = 2, .shape = {0, 3}, .strides = {5, 5}}));
    assert_false(view_is_dense(&(tvmb_view){.rank = 2, .shape = {2, 3}, .strides = {4, 1}}));
    assert_false(view_is_dense(&(tvmb_view){.rank = 2, .shape = {2, 3}, .strides = {1, 2}}));
    assert_false(
        view_is_dense(&(tvmb_view){.layout = TVMB_LAYOUT_PANELS, .rank = 1, .shape = {1}}));
}

static void byte_sizes_are_checked(void **state)
{
    (void)state;
    int64_t size = 0;
    assert_true(layout_byte_size(TVMB_LAYOUT_PANELS, TVMB_F32, 2, LIST(3, 17).at, &size));
    assert_int_equal(size, 3 * 32 * 4);
    assert_false(layout_byte_size(TVMB_LAYOUT_PANELS, TVMB_U8, 1, LIST(INT64_MAX).at, &size));
    assert_false(layout_byte_size(TVMB_LAYOUT_PANELS, TVMB_U8, 1, LIST(-1).at, &size));
    assert_false(
        layout_byte_size(TVMB_LAYOUT_STRIDED, TVMB_F32, 2, LIST(INT32_MAX, INT32_MAX).at, &size));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_between_any_strides),
        cmocka_unit_test(packs_into_panels_and_back),
        cmocka_unit_test(density_ignores_strides_that_mean_nothing),
        cmocka_unit_test(byte_sizes_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
