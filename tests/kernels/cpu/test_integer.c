/* The kernels for 8-bit codes. Integer products must equal a plain conv of i32, exactly. */
#include "tests/kernels/conv_cases.h"
#include "tests/kernels/harness.h"

#include <math.h>

/* The ranges of the codes and of the weights, each counted from the lowest of its dtype. */
typedef struct code_ranges {
    int x[2];
    int w[2];
    int zeros[2];
} code_ranges;

static const code_ranges any_codes = {{0, 255}, {0, 255}, {0, 255}};
static const code_ranges symmetric = {{0, 255}, {0, 255}, {128, 128}};

static tvmb_view random_codes(tvmb_dtype dtype, int_list shape, const int range[2])
{
    tvmb_view codes = zero_tensor(dtype, shape);
    for (int64_t i = 0; i < view_element_count(&codes); i++)
        set_value(&codes, i,
                  (double)random_integer(range[0], range[1]) + (dtype == TVMB_U8 ? 0 : INT8_MIN));
    return codes;
}

static tvmb_dtype either_code(void)
{
    return random_integer(0, 1) ? TVMB_U8 : TVMB_I8;
}

/* Draws the operands of an integer product, and puts what they stand for into those of a conv. */
static trial integer_trial(trial *conv, const code_ranges *ranges,
                           integer_product_attributes *attributes)
{
    const conv_attributes *plain = conv->attributes;
    const tvmb_view *weights = &conv->inputs[1];
    *attributes = (integer_product_attributes){shape_of(weights), plain->window, plain->groups};
    attributes->size.at[--attributes->size.count] = 0;
    attributes->size.at[--attributes->size.count] = 0;
    int64_t columns = weights->shape[weights->rank - 1];
    int64_t terms = view_element_count(weights) / columns;
    int64_t quads = int_ceil_divide(terms, INTEGER_QUAD);

    tvmb_dtype dtype = either_code();
    tvmb_view x = random_codes(dtype, shape_of(&conv->inputs[0]), ranges->x);
    tvmb_view zero = random_codes(dtype, EMPTY_LIST, ranges->zeros);
    for (int64_t i = 0; i < view_element_count(&x); i++)
        set_value(&conv->inputs[0], i, value_at(&x, i) - value_at(&zero, 0));

    int_list packed = LIST(int_ceil_divide(columns, INTEGER_PANEL), quads, 16, 4);
    tvmb_view w = random_codes(TVMB_I8, packed, ranges->w);
    tvmb_view zeros = random_codes(TVMB_I32, LIST(columns), ranges->zeros);
    tvmb_view offsets = zero_tensor(TVMB_I32, LIST(columns));
    for (int64_t o = 0; o < columns; o++) {
        double total = 0;
        for (int64_t k = 0; k < terms; k++) {
            int64_t at = ((o / 16 * quads + k / 4) * 16 + o % 16) * 4 + k % 4;
            double weight = ((const int8_t *)w.data)[at] - value_at(&zeros, o);
            set_value(weights, k * columns + o, weight);
            total += weight;
        }
        set_value(&offsets, o, -total * (value_at(&zero, 0) + (dtype == TVMB_I8 ? 128 : 0)));
    }
    return (trial){OP_INTEGER_PRODUCT, attributes, {x, w, zero, zeros, offsets}};
}

static void check(conv_case shape, const code_ranges *ranges)
{
    conv_attributes plain;
    integer_product_attributes attributes;
    trial conv = conv_trial(&shape, TVMB_I32, &plain);
    trial call = integer_trial(&conv, ranges, &attributes);
    /* One tap is also a product of rows, which has no window. */
    const axis_case *line = shape.axes;
    if (!line[1].size && line->window * line->stride == 1 && !line->low && !line->high)
        attributes = (integer_product_attributes){.groups = shape.groups};
    assert_true(compare_implementations(&call, EXACT) > 0);
    assert_ok(run_portable(&conv));
    assert_tensors_agree("the portable kernel", call.outputs[0], conv.outputs[0], EXACT);
    release_tensors();
}

static conv_case matrices(int64_t rows, int64_t depth, int64_t columns)
{
    return (conv_case){1, 1, depth, columns, {{rows, 1, 1, 1, 1}}};
}

static void products_are_exact_at_every_remainder(void **state)
{
    (void)state;
    for (int size = 1; size <= 131; size++) {
        const code_ranges *ranges = size % 3 ? &symmetric : &any_codes;
        check(matrices(size, 7, size % 2 ? 33 : 64), ranges);
        check(matrices(7, size, 17), ranges);
        check(matrices(10, 6, size), ranges);
    }
}

/* Two such terms pass 16 bits, and 33,025 of them all but fill 32. */
static void products_of_the_extreme_codes_do_not_saturate(void **state)
{
    (void)state;
    const axis_case same = {14, 3, 1, 1, 1, 1, 1};
    for (int corner = 0; corner < 8; corner++) {
        int x = corner & 1 ? 255 : 0;
        int w = corner & 2 ? 255 : 0;
        int zero = corner & 4 ? 255 : 0;
        code_ranges ranges = {{x, x}, {w, w}, {zero, zero}};
        check(matrices(1, 33025, 2), &ranges);
        check(matrices(7, 64, 65), &ranges);
        check((conv_case){1, 20, 1, 1, {same, same}}, &ranges);
    }
}

static void any_window_and_grouping_is_exact(void **state)
{
    (void)state;
    for (int round = 0; round < 400; round++)
        check(random_case(1), round % 2 ? &symmetric : &any_codes);
}

static void products_of_many_blocks_are_exact(void **state)
{
    (void)state;
    const axis_case same = {23, 3, 1, 1, 1, 1, 1};
    const axis_case stem = {41, 7, 2, 1, 1, 3, 3};
    check((conv_case){2, 1, 16, 24, {same, same}}, &any_codes);
    check((conv_case){1, 1, 3, 32, {stem, stem}}, &symmetric);
    check((conv_case){2, 150, 1, 1, {same, same}}, &any_codes);
    check((conv_case){1, 6, 4, 4, {same, same}}, &any_codes);
    check(matrices(5, 700, 1100), &any_codes);
}

/* ---- Conversions and maps ---- */

#define REAL(number) FLOAT_CONSTANT(TVMB_F32, number)

/* Scales input 0 by input 1, quantises it, and adds that to input 2 to quantise again. */
#define REQUANTIZED_SUM(first, codes, function)                                                   \
    PROGRAM(INPUT(0, first), INPUT(1, TVMB_F32), INPUT(2, codes), REAL(3), REAL(0.75),            \
            {FN_CAST, TVMB_F32, {0}}, {FN_MULTIPLY, TVMB_F32, {5, 1}}, {function, TVMB_F32, {6}}, \
            {FN_ADD, TVMB_F32, {7, 3}}, {FN_CAST, codes, {8}}, {FN_CAST, TVMB_F32, {9}},          \
            {FN_CAST, TVMB_F32, {2}}, {FN_SUBTRACT, TVMB_F32, {10, random_integer(3, 4)}},        \
            {FN_ADD, TVMB_F32, {11, 12}}, {FN_MAXIMUM, TVMB_F32, {13, 3}},                        \
            {FN_DIVIDE, TVMB_F32, {14, 4}}, {FN_ROUND_EVEN, TVMB_F32, {15}},                      \
            {FN_CAST, codes, {16}})

/* A scalar, or one for each row, column or element. */
static int_list any_part_of(int64_t rows, int64_t columns)
{
    return LIST(1, random_integer(0, 1) ? rows : 1, random_integer(0, 1) ? columns : 1);
}

static void conversions_give_the_same_values_on_every_instruction_set(void **state)
{
    (void)state;
    for (int round = 0; round < 150; round++) {
        int64_t rows = random_integer(1, 40);
        int64_t columns = random_integer(1, 80);
        conv_case shape = matrices(rows, 3, columns);
        conv_attributes plain;
        integer_product_attributes attributes;
        trial conv = conv_trial(&shape, TVMB_I32, &plain);
        trial call =
            integer_trial(&conv, &(code_ranges){{120, 136}, {120, 136}, {126, 130}}, &attributes);
        tvmb_dtype codes = either_code();
        /* No sweep has a floor, so that program goes to the evaluator. */
        attributes.conversion =
            REQUANTIZED_SUM(TVMB_I32, codes, round % 4 ? FN_ROUND_EVEN : FN_FLOOR);
        attributes.conversion.count -= round % 3 ? 0 : 2;
        call.inputs[INTEGER_EXTRAS] = random_tensor(TVMB_F32, any_part_of(rows, columns));
        call.inputs[INTEGER_EXTRAS + 1] =
            random_codes(codes, any_part_of(rows, columns), any_codes.x);
        assert_true(compare_implementations(&call, EXACT) > 0);
        release_tensors();
    }
}

static void maps_of_codes_give_the_same_values_on_every_instruction_set(void **state)
{
    (void)state;
    for (int round = 0; round < 200; round++) {
        int64_t rows = mostly_one(30);
        int64_t columns = random_integer(1, rows > 1 ? 50 : 700);
        tvmb_dtype first = either_code();
        tvmb_dtype codes = either_code();
        map_attributes map = {REQUANTIZED_SUM(first, codes, FN_ROUND_EVEN)};
        trial call = {OP_MAP,
                      &map,
                      {random_codes(first, LIST(rows, columns), any_codes.x),
                       random_tensor(TVMB_F32, any_part_of(rows, columns)),
                       random_codes(codes, any_part_of(rows, columns), any_codes.x)}};
        set_value(&call.inputs[1], 0, round % 8 == 0 ? NAN : round % 8 == 1 ? -INFINITY : 0.5);
        /* Each instruction set has the general map, and the one for codes. */
        assert_true(compare_implementations(&call, EXACT) >= 2);
        release_tensors();
    }
}

static void sums_of_dequantized_codes_give_the_same_values_on_every_instruction_set(void **state)
{
    (void)state;
    for (int round = 0; round < 60; round++) {
        tvmb_dtype codes = either_code();
        uint8_t side = (uint8_t)random_integer(0, 1);
        map_attributes map = {PROGRAM(INPUT(0, TVMB_F32), INPUT(1, codes), REAL(7), REAL(0.3),
                                      {FN_CAST, TVMB_F32, {1}}, {FN_SUBTRACT, TVMB_F32, {4, 2}},
                                      {FN_MULTIPLY, TVMB_F32, {round % 2 ? 4 : 5, 3}},
                                      {FN_ADD, TVMB_F32, {6 * side, 6 * !side}})};
        int64_t rows = random_integer(1, 30);
        int64_t columns = random_integer(1, 50);
        trial call = {OP_MAP,
                      &map,
                      {random_tensor(TVMB_F32, LIST(rows, columns)),
                       random_codes(codes, any_part_of(rows, columns), any_codes.x)}};
        assert_true(compare_implementations(&call, EXACT) >= 2);
        release_tensors();
    }
}

static void activations_of_codes_are_right(void **state)
{
    (void)state;
    const function_id functions[] = {FN_SIGMOID, FN_GELU, FN_GELU_TANH};
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        map_attributes gated = {PROGRAM(INPUT(0, TVMB_I8), REAL(0.03), {FN_CAST, TVMB_F32, {0}},
                                        {FN_MULTIPLY, TVMB_F32, {2, 1}},
                                        {functions[i], TVMB_F32, {3}},
                                        {FN_MULTIPLY, TVMB_F32, {3, 4}})};
        trial call = {OP_MAP, &gated, {random_codes(TVMB_I8, LIST(1021), any_codes.x)}};
        assert_true(compare_implementations(&call, (tolerance){5e-6, 1e-6}) >= 2);
        release_tensors();
    }
}

static void the_maximum_of_codes_is_pooled_at_every_remainder(void **state)
{
    (void)state;
    pool_attributes pool = {
        REDUCE_MAX, LIST(3, 2), {LIST(2, 1), LIST(1, 2), LIST(1, 3), LIST(1, 0)}};
    for (int channels = 1; channels <= 35; channels++) {
        trial call = {
            OP_POOL, &pool, {random_codes(either_code(), LIST(2, 6, 5, channels), any_codes.x)}};
        assert_true(compare_implementations(&call, EXACT) > 0);
        release_tensors();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_are_exact_at_every_remainder),
        cmocka_unit_test(products_of_the_extreme_codes_do_not_saturate),
        cmocka_unit_test(any_window_and_grouping_is_exact),
        cmocka_unit_test(products_of_many_blocks_are_exact),
        cmocka_unit_test(conversions_give_the_same_values_on_every_instruction_set),
        cmocka_unit_test(maps_of_codes_give_the_same_values_on_every_instruction_set),
        cmocka_unit_test(sums_of_dequantized_codes_give_the_same_values_on_every_instruction_set),
        cmocka_unit_test(activations_of_codes_are_right),
        cmocka_unit_test(the_maximum_of_codes_is_pooled_at_every_remainder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
