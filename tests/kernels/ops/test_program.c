/* Programs and attributes: what each function means, and checking and printing. */
#include "tests/kernels/harness.h"

#include <math.h>
#include <stdlib.h>

static void float_functions_give_tabulated_values(void **state)
{
    (void)state;
    /* clang-format off */
    static const struct { function_id function; double a, b, expected; } cases[] = {
        {FN_ADD, 1.5, 2, 3.5}, {FN_SUBTRACT, 1.5, 2, -0.5}, {FN_MULTIPLY, 1.5, -2, -3},
        {FN_DIVIDE, 1, -0.0, -INFINITY}, {FN_POWER, -2, 3, -8}, {FN_POWER, -2, 0.5, NAN},
        {FN_REMAINDER, -7, 2, -1}, {FN_MODULO, -7, 2, 1}, {FN_MODULO, 7, -2, -1},
        {FN_MODULO, -3, INFINITY, INFINITY}, {FN_FLOOR_DIVIDE, -5, 2, -3},
        {FN_FLOOR_DIVIDE, 1, 0.1, 9}, {FN_FLOOR_DIVIDE, 1, 0, INFINITY},
        {FN_MINIMUM, 1, 2, 1}, {FN_MINIMUM, NAN, 2, NAN}, {FN_MINIMUM, 2, NAN, NAN},
        {FN_MAXIMUM, 1, 2, 2}, {FN_MAXIMUM, NAN, 2, NAN}, {FN_MAXIMUM, 2, NAN, NAN},
        {FN_NEGATE, 2, 0, -2}, {FN_ABS, -2, 0, 2}, {FN_SIGN, -3, 0, -1}, {FN_SIGN, NAN, 0, NAN},
        {FN_FLOOR, -1.5, 0, -2}, {FN_CEIL, -1.5, 0, -1}, {FN_ROUND_EVEN, 2.5, 0, 2},
        {FN_ROUND_AWAY, -2.5, 0, -3}, {FN_SQRT, 6.25, 0, 2.5}, {FN_RSQRT, 4, 0, 0.5},
        {FN_EXP, 1, 0, 2.718281828}, {FN_EXPM1, 1e-20, 0, 1e-20}, {FN_LOG, 2, 0, 0.6931471806},
        {FN_LOG1P, 1e-20, 0, 1e-20}, {FN_SIN, 1, 0, 0.8414709848}, {FN_COS, 1, 0, 0.5403023059},
        {FN_TAN, 1, 0, 1.557407725}, {FN_ASIN, 0.5, 0, 0.5235987756}, {FN_ACOS, 0.5, 0, 1.047197551},
        {FN_ATAN, 1, 0, 0.7853981634}, {FN_ATAN2, 1, -1, 2.356194490}, {FN_SINH, 1, 0, 1.175201194},
        {FN_COSH, 1, 0, 1.543080635}, {FN_TANH, 1, 0, 0.7615941560}, {FN_ASINH, 1, 0, 0.8813735870},
        {FN_ACOSH, 2, 0, 1.316957897}, {FN_ATANH, 0.5, 0, 0.5493061443}, {FN_ERF, 1, 0, 0.8427007929},
        {FN_SIGMOID, 1, 0, 0.7310585786}, {FN_SIGMOID, -1000, 0, 0}, {FN_GELU, 1, 0, 0.8413447461},
        {FN_GELU, -1, 0, -0.1586552539}, {FN_GELU_TANH, 1, 0, 0.8411919906},
        {FN_ERFC, 6, 0, 2.151973671e-17},
    };
    /* clang-format on */
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scalar operands[3] = {{.f = cases[i].a}, {.f = cases[i].b}};
        double result = function_apply(cases[i].function, TVMB_F64, TVMB_F64, operands).f;
        assert_tensors_agree(
            function_table[cases[i].function].name, tensor_of(TVMB_F64, EMPTY_LIST, &result, 1),
            tensor_of(TVMB_F64, EMPTY_LIST, &cases[i].expected, 1), (tolerance){0, 1e-9});
    }
    release_tensors();
}

static void integer_functions_wrap_and_never_trap(void **state)
{
    (void)state;
    /* clang-format off */
    static const struct { function_id function; tvmb_dtype dtype; int64_t a, b, expected; } cases[] = {
        {FN_ADD, TVMB_I8, 127, 1, -128}, {FN_SUBTRACT, TVMB_U8, 0, 1, 255},
        {FN_MULTIPLY, TVMB_I64, INT64_MAX, 2, -2}, {FN_DIVIDE, TVMB_I64, 8, -3, -2},
        {FN_DIVIDE, TVMB_I64, -7, 2, -3}, {FN_DIVIDE, TVMB_I32, 5, 0, 0},
        {FN_DIVIDE, TVMB_I64, INT64_MIN, -1, INT64_MIN}, {FN_DIVIDE, TVMB_I32, INT32_MIN, -1, INT32_MIN},
        {FN_DIVIDE, TVMB_U64, -1, 2, INT64_MAX}, {FN_REMAINDER, TVMB_I64, -7, 2, -1},
        {FN_REMAINDER, TVMB_I64, INT64_MIN, -1, 0}, {FN_REMAINDER, TVMB_I8, 5, 0, 0},
        {FN_FLOOR_DIVIDE, TVMB_I64, -5, 2, -3}, {FN_MODULO, TVMB_I64, -5, 3, 1},
        {FN_MODULO, TVMB_I64, 1999999993, 13, 4}, {FN_MODULO, TVMB_U64, -1, 10, 5},
        {FN_POWER, TVMB_I64, 3, 39, INT64_C(4052555153018976267)}, {FN_POWER, TVMB_I32, 2, -1, 0},
        {FN_POWER, TVMB_I32, -1, -3, -1}, {FN_POWER, TVMB_I32, 0, 0, 1},
        {FN_MINIMUM, TVMB_U64, -1, 1, 1}, {FN_MAXIMUM, TVMB_I64, -1, 1, 1},
        {FN_NEGATE, TVMB_U8, 1, 0, 255}, {FN_ABS, TVMB_I8, -128, 0, -128}, {FN_ABS, TVMB_U64, -1, 0, -1},
        {FN_SIGN, TVMB_I16, -9, 0, -1}, {FN_SIGN, TVMB_U64, -9, 0, 1}, {FN_NOT, TVMB_BOOL, 1, 0, 0},
        {FN_NOT, TVMB_U8, 1, 0, 254}, {FN_AND, TVMB_I32, 6, 3, 2}, {FN_OR, TVMB_I32, 6, 3, 7},
        {FN_XOR, TVMB_I32, 6, 3, 5}, {FN_SHIFT_LEFT, TVMB_I8, 1, 7, -128},
        {FN_SHIFT_LEFT, TVMB_I64, 1, 64, 0}, {FN_SHIFT_LEFT, TVMB_I32, 1, -1, 0},
        {FN_SHIFT_RIGHT, TVMB_I32, -8, 1, -4}, {FN_SHIFT_RIGHT, TVMB_I32, -8, 99, -1},
        {FN_SHIFT_RIGHT, TVMB_U64, -1, 63, 1},
    };
    /* clang-format on */
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scalar operands[3] = {{.i = cases[i].a}, {.i = cases[i].b}};
        assert_int_equal(
            function_apply(cases[i].function, cases[i].dtype, cases[i].dtype, operands).i,
            cases[i].expected);
    }
}

static void comparisons_selections_and_bitcasts_follow_their_operands(void **state)
{
    (void)state;
    scalar integers[3] = {{.i = -1}, {.i = 1}, {.i = 7}};
    scalar nans[3] = {{.f = NAN}, {.f = NAN}};
    assert_true(function_apply(FN_LESS, TVMB_BOOL, TVMB_I64, integers).i);
    assert_false(function_apply(FN_LESS, TVMB_BOOL, TVMB_U64, integers).i);
    assert_false(function_apply(FN_LESS_EQUAL, TVMB_BOOL, TVMB_F32, nans).i);
    assert_false(function_apply(FN_EQUAL, TVMB_BOOL, TVMB_F32, nans).i);
    assert_true(function_apply(FN_NOT_EQUAL, TVMB_BOOL, TVMB_F32, nans).i);
    assert_int_equal(function_apply(FN_SELECT, TVMB_I8, TVMB_I8, (scalar[]){{0}, {1}, {7}}).i, 7);
    assert_int_equal(function_apply(FN_BITCAST, TVMB_U32, TVMB_F32, (scalar[3]){{.f = -1}}).i,
                     0xbf800000);
    assert_true(function_apply(FN_ADD, TVMB_F16, TVMB_F16, (scalar[3]){{.f = 2048}, {.f = 1}}).f ==
                2048);
}

#define assert_refused(words, ...) \
    assert_fails(program_verify(PROGRAM(__VA_ARGS__)), TVMB_INVALID_MODEL, words)

static void malformed_programs_are_refused(void **state)
{
    (void)state;
    assert_refused("earlier step", INPUT(0, TVMB_F32), {FN_ADD, TVMB_F32, {0, 1}});
    assert_refused("in order", INPUT(1, TVMB_F32));
    assert_refused("come first", FLOAT_CONSTANT(TVMB_F32, 1), INPUT(1, TVMB_F32));
    assert_refused("dtype 14", INPUT(0, 14));
    assert_refused("exp does not take i32", INPUT(0, TVMB_I32), {FN_EXP, TVMB_I32});
    assert_refused("is f32, but must be f64", INPUT(0, TVMB_F32), INPUT(1, TVMB_F64),
                   {FN_ADD, TVMB_F64, {0, 1}});
    assert_refused("must be bool", INPUT(0, TVMB_F32), {FN_SELECT, TVMB_F32});
    assert_refused("less of f32 cannot give f32", INPUT(0, TVMB_F32), {FN_LESS, TVMB_F32});
    assert_refused("bitcast of f32 cannot give i64", INPUT(0, TVMB_F32), {FN_BITCAST, TVMB_I64});
    assert_refused("unused field", INPUT(0, TVMB_F32), {FN_ABS, TVMB_F32, {0, 9}});
    assert_fails(program_verify(PROGRAM({FN_COUNT, TVMB_F32})), TVMB_UNSUPPORTED, "unknown");
    assert_fails(program_verify((program){NULL, PROGRAM_MAX_STEPS + 1}), TVMB_INVALID_MODEL,
                 "64 steps");
}

static void print_dim(text *out, dim value, const void *state)
{
    text_append(out, "%s%d", (const char *)state, (int)value);
}

static void assert_prints(op_id op, const void *attributes, dim_printer *printer,
                          const char *expected)
{
    text out = {0};
    char *string = NULL;
    attributes_print(&out, op_table[op].schema, attributes, printer, "d");
    assert_ok(text_finish(&out, &string));
    assert_string_equal(string, expected);
    free(string);
}

static void attributes_print_what_is_not_zero(void **state)
{
    (void)state;
    pool_attributes pool = {REDUCE_MAX, LIST(3, 3), .window.pad_low = LIST(0, 1),
                            .count_padding = 1};
    assert_prints(OP_POOL, &pool, NULL, " kind=max window=[3, 3] count_padding=true");
    assert_prints(OP_POOL, &pool, print_dim,
                  " kind=max window=[3, 3] pad_low=[d0, d1] count_padding=true");
    map_attributes map = {PROGRAM(INPUT(0, TVMB_F32), FLOAT_CONSTANT(TVMB_F32, 0.1F),
                                  {FN_ADD, TVMB_F32, {0, 1}}, {FN_MULTIPLY, TVMB_F32, {2, 2}},
                                  {FN_CAST, TVMB_I8, {3}})};
    assert_prints(OP_MAP, &map, NULL, " body={t2 = add($0, 0.1); cast(multiply(t2, t2), i8)}");
}

static void attributes_compare_by_content(void **state)
{
    (void)state;
    const attribute_info *schema = op_table[OP_REDUCE].schema;
    reduce_attributes first = {REDUCE_SUM, LIST(0), PROGRAM(INPUT(0, TVMB_F32))};
    reduce_attributes same = {REDUCE_SUM, LIST(0), PROGRAM(INPUT(0, TVMB_F32))};
    assert_true(attributes_equal(schema, &first, &same));
    assert_int_equal(attributes_hash(schema, &first, 1), attributes_hash(schema, &same, 1));

    const reduce_attributes others[] = {{REDUCE_MAX, LIST(0), first.prologue},
                                        {REDUCE_SUM, EMPTY_LIST, first.prologue},
                                        {REDUCE_SUM, LIST(0), PROGRAM(INPUT(0, TVMB_F64))}};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_false(attributes_equal(schema, &first, &others[i]));
        assert_int_not_equal(attributes_hash(schema, &first, 1),
                             attributes_hash(schema, &others[i], 1));
    }
}

static void attributes_are_held_to_their_schema(void **state)
{
    (void)state;
    const attribute_info *schema = op_table[OP_POOL].schema;
    assert_fails(attributes_verify(schema, &(pool_attributes){5}), TVMB_INVALID_MODEL,
                 "\"kind\": 5");
    assert_fails(attributes_verify(schema, &(pool_attributes){.size.count = -1}),
                 TVMB_INVALID_MODEL, "\"window\"");
    assert_fails(attributes_verify(schema, &(pool_attributes){.count_padding = 2}),
                 TVMB_INVALID_MODEL, "\"count_padding\"");
    assert_fails(attributes_verify(op_table[OP_IOTA].schema, &(iota_attributes){0}),
                 TVMB_INVALID_MODEL, "\"dtype\"");

    pool_attributes pool = {.window.pad_high = LIST(4, 5), .overhang = LIST(6)};
    dim *slots[ATTRIBUTES_MAX_DIMS];
    assert_int_equal(attributes_find_dims(schema, &pool, slots), 3);
    assert_ptr_equal(slots[1], &pool.window.pad_high.at[1]);
    assert_ptr_equal(slots[2], &pool.overhang.at[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(float_functions_give_tabulated_values),
        cmocka_unit_test(integer_functions_wrap_and_never_trap),
        cmocka_unit_test(comparisons_selections_and_bitcasts_follow_their_operands),
        cmocka_unit_test(malformed_programs_are_refused),
        cmocka_unit_test(attributes_print_what_is_not_zero),
        cmocka_unit_test(attributes_compare_by_content),
        cmocka_unit_test(attributes_are_held_to_their_schema),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
