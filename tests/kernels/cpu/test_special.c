/* The ops that serve one purpose each: fft, determinant, random, suppress, region_pool and
 * resample. */
#include "tests/kernels/harness.h"

#include <math.h>

static const tolerance CLOSE = {.absolute = 1e-9, .relative = 1e-9};

/* Also on two threads. */
static tvmb_view result_of(trial call)
{
    compare_implementations(&call, CLOSE);
    return call.outputs[0];
}

static void assert_result(trial call, int_list shape, const double *values, size_t count)
{
    tvmb_view result = result_of(call);
    assert_tensors_agree("result", result, tensor_of(result.dtype, shape, values, count), CLOSE);
    release_tensors();
}

static tvmb_view transform_by_definition(tvmb_view x)
{
    int64_t length = x.shape[1];
    tvmb_view y = zero_tensor(TVMB_F64, LIST(x.shape[0], length, 2));
    for (int64_t bin = 0; bin < x.shape[0] * length; bin++) {
        const double *row = (const double *)x.data + bin / length * length * 2;
        double *sum = (double *)y.data + 2 * bin;
        for (int64_t n = 0; n < length; n++) {
            double angle = -2 * acos(-1) * (double)(bin % length * n % length) / (double)length;
            sum[0] += row[2 * n] * cos(angle) - row[2 * n + 1] * sin(angle);
            sum[1] += row[2 * n] * sin(angle) + row[2 * n + 1] * cos(angle);
        }
    }
    return y;
}

/* The lengths include primes on both sides of the largest radix, and their multiples. */
static void fft_matches_the_definition_and_inverts(void **state)
{
    (void)state;
    for (int64_t length = 0; length <= 140; length++) {
        tvmb_view x = random_tensor(TVMB_F64, LIST(3, length, 2));
        tvmb_view y = result_of((trial){OP_FFT, &(fft_attributes){0}, {x}});
        assert_tensors_agree("forward", y, transform_by_definition(x), CLOSE);
        tvmb_view back = result_of((trial){OP_FFT, &(fft_attributes){.inverse = true}, {y}});
        assert_tensors_agree("inverse", back, x, CLOSE);
        release_tensors();
    }
}

static trial determinant_of(tvmb_view x)
{
    static const determinant_attributes none;
    return (trial){OP_DETERMINANT, &none, {x}};
}

static void determinant_pivots_and_survives_extremes(void **state)
{
    (void)state;
    tvmb_view x = tensor_of(TVMB_F64, LIST(3, 2, 2), VALUES(0, 2, 3, 1, 1, 2, 2, 4, 0, 1, NAN, 1));
    assert_result(determinant_of(x), LIST(3), VALUES(-6, 0, NAN));
    x = tensor_of(TVMB_F64, LIST(3, 3), VALUES(1e200, 0, 0, 0, 1e200, 0, 0, 0, 1e-300));
    assert_result(determinant_of(x), EMPTY_LIST, VALUES(1e100));
    assert_result(determinant_of(zero_tensor(TVMB_F16, LIST(2, 0, 0))), LIST(2), VALUES(1, 1));
}

static void uniform_numbers_stay_below_one_in_every_dtype(void **state)
{
    (void)state;
    const int64_t count = 40000;
    for (tvmb_dtype dtype = TVMB_F16; dtype <= TVMB_F64; dtype++) {
        tvmb_view y = result_of((trial){OP_RANDOM, &(random_attributes){dtype, LIST(count)}});
        double sum = 0;
        for (int64_t i = 0; i < count; i++) {
            assert_true(value_at(&y, i) >= 0 && value_at(&y, i) < 1);
            sum += value_at(&y, i);
        }
        assert_true(fabs(sum / (double)count - 0.5) < 0.01);
        release_tensors();
    }
}

static void suppress_keeps_the_best_of_each_cluster(void **state)
{
    (void)state;
    /* The first two overlap by a third, and the last has no area. */
    trial call = {
        OP_SUPPRESS,
        &(suppress_attributes){3},
        {tensor_of(TVMB_F32, LIST(1, 4, 4), VALUES(0, 0, 1, 2, 0, 1, 1, 3, 5, 5, 6, 6, 0, 1, 0, 1)),
         tensor_of(TVMB_F32, LIST(1, 3, 4), VALUES(1, 2, 3, 4, 7, 7, 7, 7, NAN, 1, 0, 2)),
         tensor_of(TVMB_F32, EMPTY_LIST, VALUES(0.3)), tensor_of(TVMB_F32, EMPTY_LIST, VALUES(0))},
    };
    assert_result(call, LIST(1, 3, 3), VALUES(3, 2, 1, 0, 2, 3, 3, 1, -1));
}

/* One box over a 3 by 4 image whose pixels count up from 0. */
static trial region_trial(const region_pool_attributes *attributes, const double *box, size_t count)
{
    return (trial){
        OP_REGION_POOL,
        attributes,
        {tensor_of(TVMB_F64, LIST(1, 3, 4, 1), VALUES(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)),
         tensor_of(TVMB_F64, LIST(1, 4), box, count), zero_tensor(TVMB_I64, LIST(1))}};
}

static void region_pool_reads_between_and_within_pixels(void **state)
{
    (void)state;
    region_pool_attributes pool = {REGION_SAMPLE_MEAN, LIST(1, 2)};
    assert_result(region_trial(&pool, VALUES(0, 0, 2, 3)), LIST(1, 1, 2, 1), VALUES(4.75, 6.25));
    pool.kind = REGION_TERM_MAX;
    assert_result(region_trial(&pool, VALUES(0, 0, 1, 2)), LIST(1, 1, 2, 1), VALUES(1.25, 1.5));
    pool.kind = REGION_PIXEL_MAX;
    assert_result(region_trial(&pool, VALUES(0, 1, 2, 9)), LIST(1, 1, 2, 1), VALUES(7, 0));
}

static void region_pool_gives_zeros_for_wild_boxes(void **state)
{
    (void)state;
    for (region_kind kind = REGION_SAMPLE_MEAN; kind <= REGION_PIXEL_MAX; kind++) {
        region_pool_attributes pool = {kind, LIST(1, 1)};
        assert_result(region_trial(&pool, VALUES(NAN, 0, 1, 1)), LIST(1, 1, 1, 1), VALUES(0));
        assert_result(region_trial(&pool, VALUES(9, 9, 1e30, 1e30)), LIST(1, 1, 1, 1), VALUES(0));
    }
}

static void check_resample(tvmb_dtype dtype, int64_t taps, int64_t width)
{
    const double starts[] = {-1e30, -1, 0, 2, 4, 1e30};
    const int64_t count = COUNT_OF(starts), size = 5;
    tvmb_view x = random_tensor(dtype, LIST(3, size, width));
    tvmb_view weights = random_tensor(dtype, LIST(count, taps));
    tvmb_view wanted = zero_tensor(dtype, LIST(3, count, width));
    for (int64_t i = 0; i < view_element_count(&wanted); i++) {
        int64_t plane = i / width / count, output = i / width % count;
        double sum = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t at = (int64_t)fmin(fmax(starts[output] + (double)tap, 0), (double)size - 1);
            sum += value_at(&weights, output * taps + tap) *
                   value_at(&x, (plane * size + at) * width + i % width);
        }
        set_value(&wanted, i, sum);
    }
    trial call = {OP_RESAMPLE,
                  &(resample_attributes){1},
                  {x, tensor_of(TVMB_I64, LIST(count), starts, COUNT_OF(starts)), weights}};
    assert_tensors_agree("resample", result_of(call), wanted, (tolerance){.absolute = 1e-6});
    release_tensors();
}

static void resample_clamps_at_every_width(void **state)
{
    (void)state;
    for (tvmb_dtype dtype = TVMB_F32; dtype <= TVMB_F64; dtype++) {
        for (int64_t taps = 1; taps <= 4; taps++) {
            for (int64_t width = 1; width <= 17; width++)
                check_resample(dtype, taps, width);
            check_resample(dtype, taps, 3001); /* enough to be shared among threads */
        }
    }
}

static void bad_operands_are_refused(void **state)
{
    (void)state;
    trial call = region_trial(&(region_pool_attributes){.size = LIST(1, 1)}, VALUES(0, 0, 1, 1));
    set_value(&call.inputs[2], 0, 1);
    assert_fails(run_portable(&call), TVMB_INVALID_ARGUMENT, "box 0 is in image 1");
    call.attributes = &(region_pool_attributes){.size = LIST(1, 0)};
    assert_fails(run_portable(&call), TVMB_INVALID_MODEL, "must be positive");
    call = determinant_of(zero_tensor(TVMB_F32, LIST(2, 3)));
    assert_fails(run_portable(&call), TVMB_INVALID_ARGUMENT, "not square");
    call = (trial){OP_FFT, &(fft_attributes){0}, {zero_tensor(TVMB_F32, LIST(4, 1))}};
    assert_fails(run_portable(&call), TVMB_INVALID_ARGUMENT, "two parts");
    release_tensors();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fft_matches_the_definition_and_inverts),
        cmocka_unit_test(determinant_pivots_and_survives_extremes),
        cmocka_unit_test(uniform_numbers_stay_below_one_in_every_dtype),
        cmocka_unit_test(suppress_keeps_the_best_of_each_cluster),
        cmocka_unit_test(region_pool_reads_between_and_within_pixels),
        cmocka_unit_test(region_pool_gives_zeros_for_wild_boxes),
        cmocka_unit_test(resample_clamps_at_every_width),
        cmocka_unit_test(bad_operands_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
