/* The portable kernels that work along axes, against their definitions. */
#include "tests/kernels/cpu/definition.h"

#include <math.h>

#define VECTOR(dtype, ...) \
    tensor_of(TVMB_##dtype, LIST(COUNT_OF(((double[]){__VA_ARGS__}))), VALUES(__VA_ARGS__))

/* One axis is sometimes longer than the kernels' buffers. */
static int_list random_shape(int64_t least_size)
{
    int_list shape = random_list(random_integer(1, 4), least_size, 4);
    if (shape.count < 3 && random_integer(0, 4) == 0)
        shape.at[random_integer(0, shape.count - 1)] = random_integer(250, 300);
    return shape;
}

static double combine(int64_t kind, double total, double next)
{
    return kind == REDUCE_MAX   ? fmax(total, next)
           : kind == REDUCE_MIN ? fmin(total, next)
                                : total + next;
}

static double define_reduce(const trial *call, int_list at)
{
    const reduce_attributes *attributes = call->attributes;
    const int_list *axes = &attributes->axes;
    int64_t sizes[TVMB_MAX_RANK] = {0};
    for (int i = 0; i < axes->count; i++)
        sizes[i] = call->inputs[0].shape[axes->at[i]];
    int64_t count = count_of(axes->count, sizes);
    double total = 0;
    for (int64_t k = 0; k < count; k++) {
        int_list within = indices_of(k, axes->count, sizes);
        for (int i = 0; i < axes->count; i++)
            at.at[axes->at[i]] = within.at[i];
        double next = element(&call->inputs[0], at);
        total = k ? combine(attributes->kind, total, next) : next;
    }
    return attributes->kind == REDUCE_MEAN ? total / (double)count : total;
}

static void reduce_takes_any_axes_strides_and_dtype(void **state)
{
    (void)state;
    const int64_t kinds[] = {REDUCE_SUM, REDUCE_MEAN, REDUCE_MAX, REDUCE_MIN};
    for (int round = 0; round < 600; round++) {
        reduce_attributes attributes = {kinds[round % 4]};
        tvmb_dtype dtype = random_dtype(attributes.kind >= REDUCE_MAX ? TVMB_BOOL : TVMB_I8);
        int_list shape = round % 75 ? random_shape(1) : LIST(2, 260, 130);
        for (int axis = 0; axis < shape.count; axis++) {
            if (random_integer(0, 1))
                attributes.axes.at[attributes.axes.count++] = axis;
        }
        trial call = {OP_REDUCE, &attributes, {any_strides(dtype, shape)}};
        check_definition(&call, define_reduce, one_rounding(dtype));
        compare_implementations(&call, (tolerance){1e-5, 1e-6});
        release_tensors();
    }
}

static void check_reduction(int64_t kind, tvmb_view x, tvmb_view expected)
{
    check_values((trial){OP_REDUCE, &(reduce_attributes){kind, LIST(0)}, {x}}, expected, EXACT);
}

static void reduce_has_a_value_for_nothing_and_for_nan(void **state)
{
    (void)state;
    check_reduction(REDUCE_SUM, zero_tensor(TVMB_F32, LIST(0, 3)),
                    zero_tensor(TVMB_F32, LIST(1, 3)));
    check_reduction(REDUCE_MEAN, zero_tensor(TVMB_F32, LIST(0)), VECTOR(F32, NAN));
    check_reduction(REDUCE_MEAN, zero_tensor(TVMB_I32, LIST(0)), VECTOR(I32, 0));
    check_reduction(REDUCE_PRODUCT, zero_tensor(TVMB_F16, LIST(0)), VECTOR(F16, 1));
    check_reduction(REDUCE_MAX, zero_tensor(TVMB_F32, LIST(0)), VECTOR(F32, -INFINITY));
    check_reduction(REDUCE_MAX, zero_tensor(TVMB_I8, LIST(0)), VECTOR(I8, -128));
    check_reduction(REDUCE_MIN, zero_tensor(TVMB_U16, LIST(0)), VECTOR(U16, 65535));
    check_reduction(REDUCE_MIN, zero_tensor(TVMB_BOOL, LIST(0)), VECTOR(BOOL, 1));
    check_reduction(REDUCE_MAX, VECTOR(F64, 1, NAN, 2), VECTOR(F64, NAN));
    check_reduction(REDUCE_MIN, VECTOR(F32, NAN, 1), VECTOR(F32, NAN));
    check_reduction(REDUCE_MAX, VECTOR(U64, 1, 0x1p63), VECTOR(U64, 0x1p63));
    check_reduction(REDUCE_PRODUCT, VECTOR(I32, 2, -3, 7), VECTOR(I32, -42));
    check_reduction(REDUCE_PRODUCT, VECTOR(F32, 2, -3, 0.25), VECTOR(F32, -1.5));
    check_reduction(REDUCE_SUM, VECTOR(F16, 2048, 1, 1), VECTOR(F16, 2050));
    release_tensors();
}

static void reduce_counts_what_its_prologue_finds(void **state)
{
    (void)state;
    program counts_less = PROGRAM(INPUT(0, TVMB_F32), INPUT(1, TVMB_F32),
                                  {FN_LESS, TVMB_BOOL, {0, 1}}, {FN_CAST, TVMB_I64, {2}});
    trial call = {OP_REDUCE,
                  &(reduce_attributes){REDUCE_SUM, LIST(1), counts_less},
                  {VECTOR(F32, 1, 5, 3), tensor_of(TVMB_F32, LIST(2, 1), VALUES(4, 2))}};
    check_values(call, tensor_of(TVMB_I64, LIST(2, 1), VALUES(2, 1)), EXACT);
    call.attributes = &(reduce_attributes){REDUCE_SUM, LIST(0), counts_less};
    check_values(call, tensor_of(TVMB_I64, LIST(1, 3), VALUES(2, 0, 1)), EXACT);
    release_tensors();
}

static double along(const trial *call, int_list at, int64_t axis, int64_t position)
{
    at.at[axis] = position;
    return element(&call->inputs[0], at);
}

static double define_cumulate(const trial *call, int_list at)
{
    const cumulate_attributes *attributes = call->attributes;
    int64_t step = attributes->reverse ? 1 : -1;
    int64_t length = call->inputs[0].shape[attributes->axis];
    double total = attributes->kind == REDUCE_MAX ? -INFINITY : 0;
    for (int64_t k = at.at[attributes->axis] + step * attributes->exclusive; k >= 0 && k < length;
         k += step)
        total = combine(attributes->kind, total, along(call, at, attributes->axis, k));
    return total;
}

static void cumulate_runs_either_way(void **state)
{
    (void)state;
    for (int round = 0; round < 200; round++) {
        int_list shape = random_shape(0);
        cumulate_attributes attributes = {round % 3 ? REDUCE_SUM : REDUCE_MAX,
                                          random_integer(0, shape.count - 1), round % 2,
                                          round / 2 % 2};
        tvmb_dtype dtype = random_dtype(attributes.kind == REDUCE_SUM ? TVMB_I8 : TVMB_F16);
        check_definition(&(trial){OP_CUMULATE, &attributes, {any_strides(dtype, shape)}},
                         define_cumulate, one_rounding(dtype));
        release_tensors();
    }
    check_values((trial){OP_CUMULATE,
                         &(cumulate_attributes){REDUCE_PRODUCT, .exclusive = true},
                         {VECTOR(I32, 2, 3, 4)}},
                 VECTOR(I32, 1, 2, 6), EXACT);
    release_tensors();
}

static double define_arg_reduce(const trial *call, int_list at)
{
    const arg_reduce_attributes *attributes = call->attributes;
    int64_t best = 0;
    for (int64_t k = 1; k < call->inputs[0].shape[attributes->axis]; k++) {
        double gain =
            along(call, at, attributes->axis, k) - along(call, at, attributes->axis, best);
        if (gain == 0 ? attributes->last : (gain < 0) == attributes->smallest)
            best = k;
    }
    return (double)best;
}

static void arg_reduce_settles_ties_and_prefers_nan(void **state)
{
    (void)state;
    for (int round = 0; round < 300; round++) {
        int_list shape = random_shape(1);
        arg_reduce_attributes attributes = {random_integer(0, shape.count - 1), round % 2,
                                            round / 2 % 2};
        check_definition(
            &(trial){OP_ARG_REDUCE, &attributes, {any_strides(random_dtype(TVMB_BOOL), shape)}},
            define_arg_reduce, EXACT);
        release_tensors();
    }
    tvmb_view x = VECTOR(F32, -INFINITY, -NAN, INFINITY, NAN, 0);
    check_values((trial){OP_ARG_REDUCE, &(arg_reduce_attributes){0}, {x}}, VECTOR(I64, 1), EXACT);
    check_values((trial){OP_ARG_REDUCE, &(arg_reduce_attributes){0, true, true}, {x}},
                 VECTOR(I64, 3), EXACT);
    check_values((trial){OP_ARG_REDUCE, &(arg_reduce_attributes){0}, {VECTOR(F32, -0.0, 0)}},
                 VECTOR(I64, 0), EXACT);
    check_values((trial){OP_ARG_REDUCE, &(arg_reduce_attributes){0}, {VECTOR(U64, 1, 0x1p63)}},
                 VECTOR(I64, 1), EXACT);
    release_tensors();
}

/* The element at the position that top_k gave, after checking that so many come before it. */
static double define_top_k(const trial *call, int_list at)
{
    const top_k_attributes *attributes = call->attributes;
    int64_t position = (int64_t)element(&call->outputs[1], at);
    double value = along(call, at, attributes->axis, position);
    int64_t ahead = 0;
    for (int64_t k = 0; k < call->inputs[0].shape[attributes->axis]; k++) {
        double other = along(call, at, attributes->axis, k);
        ahead += other == value ? k < position : (other < value) == attributes->smallest;
    }
    assert_int_equal(ahead, at.at[attributes->axis]);
    return value;
}

static void top_k_is_stable_and_ranks_nan_highest(void **state)
{
    (void)state;
    for (int round = 0; round < 300; round++) {
        int_list shape = random_shape(1);
        int64_t axis = random_integer(0, shape.count - 1);
        top_k_attributes attributes = {
            axis, round % 3 ? random_integer(0, shape.at[axis]) : shape.at[axis], round % 2};
        check_definition(
            &(trial){OP_TOP_K, &attributes, {any_strides(random_dtype(TVMB_BOOL), shape)}},
            define_top_k, EXACT);
        release_tensors();
    }
    tvmb_view x = VECTOR(F32, 1, -NAN, INFINITY, -2);
    check_values((trial){OP_TOP_K, &(top_k_attributes){0, 3}, {x}}, VECTOR(F32, NAN, INFINITY, 1),
                 EXACT);
    check_values((trial){OP_TOP_K, &(top_k_attributes){0, 4, true}, {x}},
                 VECTOR(F32, -2, 1, INFINITY, NAN), EXACT);
    compare_implementations(
        &(trial){OP_TOP_K, &(top_k_attributes){1, 50}, {random_tensor(TVMB_F32, LIST(64, 2000))}},
        EXACT);
    release_tensors();
}

static void softmax_and_norm_survive_large_values(void **state)
{
    (void)state;
    const tolerance four_places = {5e-5, 0};
    tvmb_view scores = VECTOR(F32, 1001, 1002, 1003, -INFINITY);
    check_values((trial){OP_SOFTMAX, &(softmax_attributes){0}, {scores}},
                 VECTOR(F32, 0.0900, 0.2447, 0.6652, 0), four_places);
    check_values((trial){OP_SOFTMAX, &(softmax_attributes){1}, {scores}},
                 VECTOR(F32, -2.4076, -1.4076, -0.4076, -INFINITY), four_places);
    check_values((trial){OP_SOFTMAX, &(softmax_attributes){0}, {VECTOR(F16, 3, 3)}},
                 VECTOR(F16, 0.5, 0.5), EXACT);

    trial norm = {OP_NORM,
                  &(norm_attributes){1e-5},
                  {VECTOR(F32, 40000, 40001, 40002, 40003), VECTOR(F32, 1, 1, 1, -1),
                   VECTOR(F32, 0, 10, 0, 0)}};
    check_values(norm, VECTOR(F32, -1.3416, 9.5528, 0.4472, -1.3416), four_places);
    trial rms = {OP_NORM,
                 &(norm_attributes){3.5, true},
                 {VECTOR(F64, 3, 4), VECTOR(F64, 2, 1), VECTOR(F64, 0, 1)}};
    check_values(rms, VECTOR(F64, 1.5, 2), EXACT);
    release_tensors();
}

static double define_iota(const trial *call, int_list at)
{
    (void)call;
    return (double)at.at[0];
}

static void iota_and_nonzero_count(void **state)
{
    (void)state;
    for (tvmb_dtype dtype = TVMB_I8; dtype <= TVMB_F64; dtype++)
        check_definition(&(trial){OP_IOTA, &(iota_attributes){dtype, 600}}, define_iota, EXACT);

    tvmb_view truths = scrambled(VECTOR(BOOL, 0, 1, 1, 0, 1, 0));
    check_values((trial){OP_NONZERO, &(nonzero_attributes){3}, {truths}}, VECTOR(I64, 1, 2, 4),
                 EXACT);
    check_values((trial){OP_NONZERO, &(nonzero_attributes){2}, {truths}}, VECTOR(I64, 1, 2), EXACT);
    assert_fails(run_portable(&(trial){OP_NONZERO, &(nonzero_attributes){4}, {truths}}),
                 TVMB_INVALID_ARGUMENT, "there are 3");
    release_tensors();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reduce_takes_any_axes_strides_and_dtype),
        cmocka_unit_test(reduce_has_a_value_for_nothing_and_for_nan),
        cmocka_unit_test(reduce_counts_what_its_prologue_finds),
        cmocka_unit_test(cumulate_runs_either_way),
        cmocka_unit_test(arg_reduce_settles_ties_and_prefers_nan),
        cmocka_unit_test(top_k_is_stable_and_ranks_nan_highest),
        cmocka_unit_test(softmax_and_norm_survive_large_values),
        cmocka_unit_test(iota_and_nonzero_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
