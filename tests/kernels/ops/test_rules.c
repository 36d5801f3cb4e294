/* Shape rules: the types that they give, and what they refuse. */
#include "tests/kernels/harness.h"

#define HUGE_SIZE (INT64_C(1) << 40)

/* Rules read no data. */
#define TYPE(dtype, ...) \
    view_dense(NULL, TVMB_##dtype, (int)LIST(__VA_ARGS__).count, LIST(__VA_ARGS__).at)
#define F32(...) TYPE(F32, __VA_ARGS__)

static tvmb_status infer(const trial *given, tensor_type outputs[OP_MAX_OUTPUTS])
{
    const tvmb_view *inputs[OP_MAX_INPUTS];
    const op_info *op = &op_table[given->op];
    tvmb_call call = {given->attributes, inputs, NULL, 0, op->output_count, .op = op};
    for (; given->inputs[call.input_count].dtype; call.input_count++)
        inputs[call.input_count] = &given->inputs[call.input_count];
    return op_output_types(&call, outputs);
}

static void check_gives(tvmb_view expected, const trial *given)
{
    tensor_type outputs[OP_MAX_OUTPUTS] = {0};
    assert_ok(infer(given, outputs));
    assert_int_equal(outputs[0].dtype, expected.dtype);
    assert_int_equal(outputs[0].rank, expected.rank);
    assert_memory_equal(outputs[0].shape, expected.shape, (size_t)expected.rank * sizeof(dim));
}

#define GIVES(type, op, attributes, ...) check_gives(type, &(trial){op, attributes, {__VA_ARGS__}})
#define FAILS(code, words, op, attributes, ...)                                                    \
    assert_fails(infer(&(trial){op, attributes, {__VA_ARGS__}}, (tensor_type[OP_MAX_OUTPUTS]){0}), \
                 code, words)
/* What is wrong whatever the sizes are, and what is wrong with these sizes. */
#define MALFORMED(...) FAILS(TVMB_INVALID_MODEL, __VA_ARGS__)
#define MISFITS(...) FAILS(TVMB_INVALID_ARGUMENT, __VA_ARGS__)

static void maps_and_reductions_broadcast(void **state)
{
    (void)state;
    map_attributes less = {
        PROGRAM(INPUT(0, TVMB_F32), INPUT(1, TVMB_F32), {FN_LESS, TVMB_BOOL, {0, 1}})};
    GIVES(TYPE(BOOL, 2, 0, 4), OP_MAP, &less, F32(2, 1, 4), F32(0, 1));
    MISFITS("do not broadcast (4 against 3)", OP_MAP, &less, F32(2, 4), F32(3));
    MALFORMED("takes 2 inputs, but gets 1", OP_MAP, &less, F32(2));
    MALFORMED("takes f32 as input 1, but gets f64", OP_MAP, &less, F32(2), TYPE(F64, 2));
    MALFORMED("\"body\" is missing", OP_MAP, &(map_attributes){0}, F32(2));

    reduce_attributes any = {REDUCE_MAX, LIST(0, 2), less.body};
    GIVES(TYPE(BOOL, 1, 3, 1), OP_REDUCE, &any, F32(2, 1, 4), F32(3, 1));
    MISFITS("too large", OP_REDUCE, &any, F32(HUGE_SIZE, 1, 1), F32(HUGE_SIZE));
    MALFORMED("axis 2 is out of range for rank 2", OP_REDUCE, &any, F32(2, 2), F32(2));
    any.axes = LIST(1, 0);
    MALFORMED("must ascend", OP_REDUCE, &any, F32(2, 2), F32(2));
    MALFORMED("only by max and min", OP_REDUCE, &(reduce_attributes){0}, TYPE(BOOL, 2));
    MALFORMED("\"prologue\" is missing", OP_REDUCE, &(reduce_attributes){0}, F32(2), F32(2));
}

static void ops_along_an_axis_check_it(void **state)
{
    (void)state;
    GIVES(TYPE(I64, 2, 1), OP_ARG_REDUCE, &(arg_reduce_attributes){1}, F32(2, 3));
    MISFITS("is empty", OP_ARG_REDUCE, &(arg_reduce_attributes){1}, F32(2, 0));
    MALFORMED("axis -1", OP_CUMULATE, &(cumulate_attributes){.axis = -1}, F32(2));
    MALFORMED("no running mean", OP_CUMULATE, &(cumulate_attributes){REDUCE_MEAN}, F32(2));
    GIVES(F32(2, 3), OP_TOP_K, &(top_k_attributes){.k = 2}, F32(5, 3));
    MISFITS("(6 exceeds 5)", OP_TOP_K, &(top_k_attributes){.k = 6}, F32(5, 3));
    MISFITS("negative", OP_NONZERO, &(nonzero_attributes){-1}, TYPE(BOOL, 5));
    MALFORMED("must hold floats, not i32", OP_SOFTMAX, &(softmax_attributes){0}, TYPE(I32, 5));
    MISFITS("bias's length", OP_NORM, &(norm_attributes){0}, F32(2, 5), F32(5), F32(1));
}

static void products_match_their_factors_and_extras(void **state)
{
    (void)state;
    matmul_attributes plain = {0};
    matmul_attributes biased = {
        PROGRAM(INPUT(0, TVMB_F32), INPUT(1, TVMB_F32), {FN_ADD, TVMB_F32, {0, 1}})};
    GIVES(F32(6, 5, 2, 4), OP_MATMUL, &plain, F32(1, 5, 2, 3), F32(6, 1, 3, 4));
    GIVES(F32(5, 2, 4), OP_MATMUL, &biased, F32(5, 2, 3), F32(3, 4), F32(2, 1));
    MISFITS("inner dimensions differ (3 against 4)", OP_MATMUL, &plain, F32(2, 3), F32(4, 4));
    MISFITS("batch dimensions", OP_MATMUL, &plain, F32(2, 2, 3), F32(3, 3, 4));
    MISFITS("does not broadcast", OP_MATMUL, &biased, F32(1, 3), F32(3, 4), F32(2, 4));
    MALFORMED("does not broadcast", OP_MATMUL, &biased, F32(1, 3), F32(3, 4), F32(1, 1, 4));
    MALFORMED("must have rank 2, not 3", OP_MATMUL, &plain, F32(2, 3), F32(1, 3, 4));
    MALFORMED("\"epilogue\" is missing", OP_MATMUL, &plain, F32(2, 3), F32(3, 4), F32(4));
    matmul_attributes widening = {PROGRAM(INPUT(0, TVMB_F32), {FN_CAST, TVMB_F64})};
    MALFORMED("must give f32", OP_MATMUL, &widening, F32(2, 3), F32(3, 4));

    attention_attributes attention = {0};
    GIVES(F32(2, 3, 4, 7), OP_ATTENTION, &attention, F32(2, 3, 4, 5), F32(2, 6, 2, 5),
          F32(2, 6, 2, 7), TYPE(BOOL, 3, 6));
    MISFITS("do not divide", OP_ATTENTION, &attention, F32(2, 3, 4, 5), F32(2, 6, 3, 5),
            F32(2, 6, 3, 7));
    MISFITS("no heads", OP_ATTENTION, &attention, F32(2, 3, 4, 5), F32(2, 6, 0, 5),
            F32(2, 6, 0, 7));
    MISFITS("mask", OP_ATTENTION, &attention, F32(2, 3, 4, 5), F32(2, 6, 2, 5), F32(2, 6, 2, 7),
            F32(6, 3));
}

static void windows_must_fit_without_overflow(void **state)
{
    (void)state;
    const conv_attributes good = {{LIST(2), LIST(3), LIST(1), LIST(0)}, LIST(2), 2};
    GIVES(F32(1, 5, 6), OP_CONV, &good, F32(1, 8, 4), F32(3, 2, 6));
    MISFITS("larger than the padded input (7 exceeds 6)", OP_CONV, &good, F32(1, 3, 4),
            F32(3, 2, 6));
    conv_attributes lenient = good;
    lenient.window.may_be_empty = true;
    GIVES(F32(1, 5, 6), OP_CONV, &lenient, F32(1, 8, 4), F32(3, 2, 6));
    GIVES(F32(1, 0, 6), OP_CONV, &lenient, F32(1, 1, 4), F32(3, 2, 6));
    MISFITS("channels are not", OP_CONV, &good, F32(1, 8, 4), F32(3, 4, 6));
    MISFITS("groups do not divide", OP_CONV, &good, F32(1, 8, 4), F32(3, 2, 5));
    MISFITS("window is empty", OP_CONV, &good, F32(1, 8, 4), F32(0, 2, 6));
    MALFORMED("\"strides\" must have length 2", OP_CONV, &good, F32(1, 8, 8, 4), F32(3, 3, 2, 6));

    conv_attributes bad = good;
    bad.input_dilations = LIST(INT32_MAX);
    MISFITS("too large", OP_CONV, &bad, F32(1, HUGE_SIZE, 4), F32(3, 2, 6));
    bad.window.pad_high = LIST(INT64_MAX);
    MISFITS("too large", OP_CONV, &bad, F32(1, 8, 4), F32(3, 2, 6));
    bad.window.pad_high = LIST(-1);
    MISFITS("padding is negative", OP_CONV, &bad, F32(1, 8, 4), F32(3, 2, 6));
    bad.window.strides = LIST(0);
    MALFORMED("\"strides\" must be from 1", OP_CONV, &bad, F32(1, 8, 4), F32(3, 2, 6));

    pool_attributes pool = {REDUCE_MAX, LIST(3), good.window, LIST(1)};
    GIVES(F32(1, 3, 4), OP_POOL, &pool, F32(1, 9, 4));
    tvmb_view strided = F32(1, 9, 4);
    strided.strides[1] = 5;
    MALFORMED("must be row-major", OP_POOL, &pool, strided);
    strided.layout = TVMB_LAYOUT_PANELS;
    MALFORMED("packed layout", OP_POOL, &pool, strided);
}

static void slices_follow_their_numbers(void **state)
{
    (void)state;
    const gather_attributes rows = {{LIST(0, 3), LIST(1), .indexed_axes = LIST(1)}, LIST(2, 4)};
    GIVES(F32(2, 5, 6, 4), OP_GATHER, &rows, F32(2, 3, 4), TYPE(I32, 5, 6, 1));
    MISFITS("larger than the operand", OP_GATHER, &rows, F32(2, 3, 3), TYPE(I32, 5, 6, 1));
    MISFITS("number of indexed axes", OP_GATHER, &rows, F32(2, 3, 4), TYPE(I32, 5, 6, 2));
    MALFORMED("must hold integers", OP_GATHER, &rows, F32(2, 3, 4), F32(5, 6, 1));
    MALFORMED("axis 3 is out of range", OP_GATHER, &rows, F32(2, 3, 4), TYPE(I32, 5, 1));
    MALFORMED("would have rank 13", OP_GATHER, &rows, F32(2, 3, 4),
              TYPE(I32, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1));

    gather_attributes batched = {{EMPTY_LIST, LIST(1, 2), LIST(0), LIST(0), LIST(1)}};
    GIVES(F32(2, 7), OP_GATHER, &batched, F32(2, 3, 1), TYPE(I64, 2, 7, 1));
    MISFITS("batch axis", OP_GATHER, &batched, F32(2, 3, 1), TYPE(I64, 3, 7, 1));
    MISFITS("collapsed axis is empty", OP_GATHER, &batched, F32(2, 3, 0), TYPE(I64, 2, 7, 1));
    batched.numbers.indexed_axes = LIST(0);
    MALFORMED("already in use", OP_GATHER, &batched, F32(2, 3, 1), TYPE(I64, 2, 7, 1));

    scatter_attributes scatter = {rows.numbers};
    GIVES(F32(2, 3, 4), OP_SCATTER, &scatter, F32(2, 3, 4), TYPE(U8, 5, 6, 1), F32(2, 5, 6, 3));
    MISFITS("differ in size", OP_SCATTER, &scatter, F32(2, 3, 4), TYPE(U8, 5, 6, 1),
            F32(2, 6, 6, 3));

    GIVES(F32(2, 5), OP_CONCAT, &(concat_attributes){1}, F32(2, 3), F32(2, 0), F32(2, 2));
    MISFITS("not joined", OP_CONCAT, &(concat_attributes){1}, F32(2, 3), F32(1, 3));
    pad_attributes pad = {LIST(1), LIST(2)};
    MALFORMED("must have rank 0", OP_PAD, &pad, F32(2), F32(1));
}

static void outputs_must_be_what_the_rule_gives(void **state)
{
    (void)state;
    tvmb_view output = F32(3);
    tvmb_call call = {&(iota_attributes){TVMB_F32, 3}, NULL, (const tvmb_view *[]){&output}, 0, 1,
                      .op = &op_table[OP_IOTA]};
    assert_ok(op_check_call(&call));
    output.strides[0] = 2;
    assert_fails(op_check_call(&call), TVMB_INVALID_MODEL, "row-major");
    output = F32(2);
    assert_fails(op_check_call(&call), TVMB_INVALID_MODEL, "must be 3, not 2");
    output = TYPE(U8, 3);
    assert_fails(op_check_call(&call), TVMB_INVALID_MODEL, "must be f32");
    call.output_count = 0;
    assert_fails(op_check_call(&call), TVMB_INVALID_MODEL, "0 outputs");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps_and_reductions_broadcast),
        cmocka_unit_test(ops_along_an_axis_check_it),
        cmocka_unit_test(products_match_their_factors_and_extras),
        cmocka_unit_test(windows_must_fit_without_overflow),
        cmocka_unit_test(slices_follow_their_numbers),
        cmocka_unit_test(outputs_must_be_what_the_rule_gives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
