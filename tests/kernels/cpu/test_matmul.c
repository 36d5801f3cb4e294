/* The vector and OpenBLAS products against the portable one. */
#include "tests/kernels/cpu/products.h"

#include "kernels/base/float_mode.h"
#include "kernels/cpu/epilogue.h"

#include <dlfcn.h>

static int compare(tvmb_view left, tvmb_view right, epilogue_form form)
{
    matmul_attributes attributes;
    trial call = {OP_MATMUL, &attributes, {left, right}};
    add_epilogue(&call, &attributes.epilogue, form);
    tolerance bound =
        left.dtype == TVMB_F32 ? sum_tolerance(left.shape[left.rank - 1]) : (tolerance){1e-12};
    int count = compare_implementations(&call, bound);
    release_tensors();
    return count;
}

static void check(tvmb_view left, tvmb_view right, epilogue_form form)
{
    assert_true(compare(left, right, form) > 0);
}

static tvmb_view floats(int64_t rows, int64_t columns)
{
    return random_tensor(TVMB_F32, LIST(rows, columns));
}

static void every_tile_shape_is_right(void **state)
{
    (void)state;
    for (int rows = 1; rows <= 13; rows++) {
        for (int columns = 1; columns <= (rows <= 3 ? 260 : 130); columns++) {
            tvmb_view right = floats(random_integer(1, 6), columns);
            check(floats(rows, right.shape[0]), columns % 2 == rows % 2 ? in_panels(right) : right,
                  random_form());
        }
    }
}

static void transposed_operands_are_right_at_every_remainder(void **state)
{
    (void)state;
    for (int depth = 1; depth <= 50; depth++) {
        for (int columns = 1; columns <= 19; columns++) {
            int64_t rows = random_integer(1, 8);
            tvmb_view left = depth % 3 ? floats(rows, depth) : transposed(floats(depth, rows));
            check(left, transposed(floats(columns, depth)), random_form());
        }
    }
}

static void products_of_many_blocks_are_right(void **state)
{
    (void)state;
    static const int64_t sizes[][3] = {{1, 1100, 300}, {3, 70, 1601}, {20, 130, 769}, {401, 40, 33},
                                       {200, 1, 800},  {7, 2100, 20}, {130, 131, 132}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        int64_t rows = sizes[i][0];
        int64_t columns = sizes[i][1];
        int64_t depth = sizes[i][2];
        check(floats(rows, depth), in_panels(floats(depth, columns)), FORM_BOTH_THEN_RELU);
        check(floats(rows, depth), floats(depth, columns), FORM_GELU);
        check(transposed(floats(depth, rows)), transposed(floats(columns, depth)), FORM_GENERAL);
    }
}

static void batches_broadcast_under_any_strides(void **state)
{
    (void)state;
    for (int round = 0; round < 400; round++) {
        int_list left = LIST(1, 1, random_integer(1, 9), random_integer(1, 40));
        int_list right = LIST(1, 1, left.at[3], random_integer(1, 35));
        for (int axis = 0; axis < 2; axis++) {
            int64_t size = random_integer(1, 3);
            left.at[axis] = random_integer(0, 2) ? size : 1;
            right.at[axis] = random_integer(0, 1) ? size : 1;
        }
        tvmb_view a = random_tensor(TVMB_F32, left);
        tvmb_view b = round % 5 ? random_tensor(TVMB_F32, right) : floats(right.at[2], right.at[3]);
        check(round % 2 ? scrambled(a) : a, round % 3 ? scrambled(b) : in_panels(b), random_form());
    }
}

static void nan_and_infinity_survive_every_epilogue(void **state)
{
    (void)state;
    for (epilogue_form form = 0; form < FORM_COUNT; form++) {
        tvmb_view left = floats(7, 5);
        set_value(&left, 3, NAN);
        set_value(&left, 33, INFINITY);
        check(left, in_panels(floats(5, 83)), form);
    }
}

static bool is_recognised(program code, tvmb_view bias, tvmb_view residual)
{
    tvmb_view output = floats(4, 4);
    const tvmb_view *inputs[] = {&output, &output, &bias, &residual};
    tvmb_call call = {NULL, inputs, inputs, 4, 1, 1};
    product_epilogue plan;
    product_epilogue_plan(&plan, code, &call, portable_loop);
    return !plan.is_general;
}

static void the_usual_epilogues_are_recognised_and_near_misses_are_not(void **state)
{
    (void)state;
    tvmb_view bias = floats(1, 4);
    tvmb_view residual = floats(4, 4);
    for (epilogue_form form = 0; form < FORM_COUNT; form++)
        assert_int_equal(is_recognised(epilogue_of(form), bias, residual), form < FORM_GENERAL);

    assert_false(is_recognised(epilogue_of(FORM_BIAS), floats(4, 1), residual));
    assert_false(is_recognised(epilogue_of(FORM_BIAS), floats(1, 1), residual));
    assert_false(is_recognised(epilogue_of(FORM_RESIDUAL), bias, transposed(residual)));
#define F TVMB_F32
#define INPUTS INPUT(0, F), INPUT(1, F), INPUT(2, F)
    const program misses[] = {
        PROGRAM(INPUTS, {FN_ADD, F, {0, 0}}),
        PROGRAM(INPUTS, {FN_ADD, F, {1, 2}}),
        PROGRAM(INPUTS, {FN_SIGMOID, F, {2}}, {FN_MULTIPLY, F, {0, 3}}),
        PROGRAM(INPUTS, FLOAT_CONSTANT(F, NAN), {FN_MAXIMUM, F, {0, 3}}),
        PROGRAM(INPUTS, {FN_GELU, F, {0}}, {FN_ADD, F, {3, 1}}),
    };
    for (size_t i = 0; i < COUNT_OF(misses); i++)
        assert_false(is_recognised(misses[i], bias, residual));
    release_tensors();
}

/* Steps on recent results and on constants, among which are finishes, chains and near misses. */
static void random_epilogues_are_split_rightly(void **state)
{
    (void)state;
    static const function_id functions[] = {FN_ADD,     FN_ADD,     FN_MULTIPLY, FN_SUBTRACT,
                                            FN_MINIMUM, FN_MAXIMUM, FN_SELECT,   FN_GELU};
    for (int round = 0; round < 3000; round++) {
        program_step steps[32] = {INPUT(0, F), INPUT(1, F), INPUT(2, F), FLOAT_CONSTANT(F, 0),
                                  FLOAT_CONSTANT(F, 0.5)};
        uint8_t count = 5, result = 0, before = 0;
        for (int64_t left = random_integer(1, 7); left; left--) {
            uint8_t pair[2] = {result, random_integer(0, 3) ? random_integer(0, 4) : before};
            int side = (int)random_integer(0, 1);
            program_step step = {functions[random_integer(0, 7)], F, {pair[side], pair[!side]}};
            if (step.function == FN_GELU)
                step = (program_step){FN_GELU, F, {result}};
            if (step.function == FN_SELECT) { /* at zero, where it is continuous */
                uint8_t test[2] = {result, 3}, choices[2] = {result, count + 1};
                steps[count] = (program_step){FN_LESS, TVMB_BOOL, {test[side], test[!side]}};
                steps[count + 1] = (program_step){FN_MULTIPLY, F, {result, pair[1]}};
                side = (int)random_integer(0, 1);
                step = (program_step){FN_SELECT, F, {count, choices[side], choices[!side]}};
                count += 2;
            }
            before = random_integer(0, 1) ? result : before;
            steps[result = count++] = step;
        }
        matmul_attributes attributes = {{steps, count}};
        trial call = {
            OP_MATMUL, &attributes, {floats(2, 1), floats(1, 9), floats(1, 9), floats(2, 9)}};
        assert_true(compare_implementations(&call, (tolerance){1e-5, 1e-5}) > 0);
        release_tensors();
    }
}

static void denormals_are_flushed_and_the_mode_is_restored(void **state)
{
    (void)state;
    tvmb_view left = tensor_of(TVMB_F32, LIST(1, 1), VALUES(1e-40));
    tvmb_view right = tensor_of(TVMB_F32, LIST(1, 1), VALUES(1e30));
    tvmb_view output = zero_tensor(TVMB_F32, LIST(1, 1));
    const tvmb_view *views[] = {&left, &right, &output};
    tvmb_registry *registry;
    assert_ok(tvmb_registry_create(&registry));
    matmul_attributes attributes = {0};
    tvmb_call call = {&attributes, views, views + 2, 2, 1, 1, &op_table[OP_MATMUL]};
    assert_ok(registry_run_once(registry, &call));
    assert_int_equal(value_at(&output, 0) == 0, FLOAT_MODE_FLUSH != 0);
    assert_int_equal(float_mode_get() & FLOAT_MODE_FLUSH, 0);
    tvmb_registry_release(registry);
    release_tensors();
}

static tvmb_view doubles(int_list shape)
{
    return random_tensor(TVMB_F64, shape);
}

static void openblas_takes_the_f64_products_that_it_can(void **state)
{
    (void)state;
#ifndef TVMB_OPENBLAS
    skip();
#endif
    if (!dlopen("libopenblas.so.0", RTLD_LAZY))
        skip();
    check(doubles(LIST(3, 20, 30)), doubles(LIST(30, 40)), FORM_NONE);
    check(transposed(doubles(LIST(3, 30, 20))), doubles(LIST(30, 40)), FORM_NONE);
    check(doubles(LIST(2, 1, 20, 30)), transposed(doubles(LIST(1, 3, 40, 30))), FORM_NONE);
    check(doubles(LIST(2, 1, 100)), doubles(LIST(2, 100, 50)), FORM_NONE);
    check(doubles(LIST(100, 50)), doubles(LIST(50, 1)), FORM_NONE);
    check(doubles(LIST(100, 1)), doubles(LIST(1, 50)), FORM_NONE);

    tvmb_view repeated = doubles(LIST(20, 30));
    repeated.strides[0] = 0;
    assert_int_equal(compare(repeated, doubles(LIST(30, 40)), FORM_NONE), 0);
    for (int round = 0; round < 100; round++)
        compare(scrambled(doubles(LIST(2, 17, 18))), scrambled(doubles(LIST(18, 19))), FORM_NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tile_shape_is_right),
        cmocka_unit_test(transposed_operands_are_right_at_every_remainder),
        cmocka_unit_test(products_of_many_blocks_are_right),
        cmocka_unit_test(batches_broadcast_under_any_strides),
        cmocka_unit_test(nan_and_infinity_survive_every_epilogue),
        cmocka_unit_test(the_usual_epilogues_are_recognised_and_near_misses_are_not),
        cmocka_unit_test(random_epilogues_are_split_rightly),
        cmocka_unit_test(denormals_are_flushed_and_the_mode_is_restored),
        cmocka_unit_test(openblas_takes_the_f64_products_that_it_can),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
