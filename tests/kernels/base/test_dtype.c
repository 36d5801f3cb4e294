/* Dtypes and conversions, against values worked out from the formats' definitions. */
#include "kernels/base/element.h"
#include "tests/support/test.h"

#include <math.h>

static void names_lead_back_to_their_dtypes(void **state)
{
    (void)state;
    for (tvmb_dtype dtype = TVMB_BOOL; dtype <= TVMB_F64; dtype++)
        assert_int_equal(dtype_from_name(tvmb_dtype_name(dtype)), dtype);
    assert_string_equal(tvmb_dtype_name(TVMB_BF16), "bf16");
    assert_int_equal(tvmb_dtype_size(TVMB_U16), 2);
    assert_int_equal(dtype_from_name("float"), 0);
    assert_null(tvmb_dtype_name(0));
    assert_int_equal(tvmb_dtype_size(TVMB_F64 + 1), 0);
}

static void halves_have_their_defined_values(void **state)
{
    (void)state;
    assert_true(f16_to_double(0x3c00) == 1);
    assert_true(f16_to_double(0xc100) == -2.5);
    assert_true(f16_to_double(0x7bff) == 65504);
    assert_true(f16_to_double(0x0001) == 0x1p-24);
    assert_true(f16_to_double(0xfc00) == -INFINITY);
    assert_true(isnan(f16_to_double(0x7c01)));
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        float upper_half = (any_element){.u32 = bits << 16}.f32;
        double value = bf16_to_double((uint16_t)bits);
        assert_true(value == upper_half || (isnan(value) && isnan(upper_half)));
    }
}

static void check_rounding(double (*widen)(uint16_t), uint16_t (*narrow)(double), int infinity)
{
    for (int bits = 0; bits < infinity; bits++) {
        double value = widen((uint16_t)bits);
        double gap = bits + 1 < infinity ? widen((uint16_t)(bits + 1)) - value
                                         : value - widen((uint16_t)(bits - 1));
        double halfway = value + gap / 2;
        assert_int_equal(narrow(value), bits);
        assert_int_equal(narrow(-value), bits | 0x8000);
        assert_int_equal(narrow(nextafter(halfway, 0)), bits);
        assert_int_equal(narrow(halfway), bits + bits % 2);
        assert_int_equal(narrow(nextafter(halfway, INFINITY)), bits + 1);
    }
    assert_int_equal(narrow(1e300), infinity);
    assert_int_equal(narrow(1e-320), 0);
    assert_true(isnan(widen(narrow(NAN))));
}

static void halves_round_once_to_nearest_even(void **state)
{
    (void)state;
    check_rounding(f16_to_double, f16_from_double, 0x7c00);
    check_rounding(bf16_to_double, bf16_from_double, 0x7f80);
}

static int64_t from_float(double value, tvmb_dtype to)
{
    return scalar_cast((scalar){.f = value}, TVMB_F64, to).i;
}

static void floats_truncate_and_saturate_into_integers(void **state)
{
    (void)state;
    assert_int_equal(from_float(-2.9, TVMB_I32), -2);
    assert_int_equal(from_float(300, TVMB_I8), 127);
    assert_int_equal(from_float(-300, TVMB_I8), -128);
    assert_int_equal(from_float(-1, TVMB_U16), 0);
    assert_int_equal(from_float(0x1p63, TVMB_I64), INT64_MAX);
    assert_int_equal(from_float(0x1p63, TVMB_U64), UINT64_C(1) << 63);
    assert_int_equal(from_float(INFINITY, TVMB_U64), UINT64_MAX);
    assert_int_equal(from_float(NAN, TVMB_I32), 0);
    assert_int_equal(from_float(NAN, TVMB_BOOL), 1);
    assert_int_equal(from_float(0.25, TVMB_BOOL), 1);
    assert_int_equal(from_float(-0.0, TVMB_BOOL), 0);
}

static void integers_wrap_and_round_once(void **state)
{
    (void)state;
    assert_int_equal(scalar_cast((scalar){.i = 200}, TVMB_I64, TVMB_I8).i, -56);
    assert_int_equal(scalar_cast((scalar){.i = -1}, TVMB_I8, TVMB_U32).i, UINT32_MAX);
    assert_int_equal(scalar_cast((scalar){.i = 256}, TVMB_I32, TVMB_BOOL).i, 1);
    assert_true(scalar_cast((scalar){.i = -1}, TVMB_U64, TVMB_F64).f == 0x1p64);
    scalar above_a_tie = {.i = (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1};
    assert_true(scalar_cast(above_a_tie, TVMB_I64, TVMB_F32).f == 0x1p60 + 0x1p37);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_lead_back_to_their_dtypes),
        cmocka_unit_test(halves_have_their_defined_values),
        cmocka_unit_test(halves_round_once_to_nearest_even),
        cmocka_unit_test(floats_truncate_and_saturate_into_integers),
        cmocka_unit_test(integers_wrap_and_round_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
