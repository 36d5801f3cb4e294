/* Pack and Unpack, which keep small codes in a stream of bits. Both are changes of base: codes are
 * the digits of a group, and bits the digits of groups and of words alike. */
#include "compiler/frontends/onnx/layers/operands.h"

/* Numbers of `length` digits in a radix, the least significant first. */
typedef struct numeral {
    int64_t radix;
    int64_t length;
} numeral;

static numeral read_grouping(const onnx_call *call)
{
    if (onnx_has(call, "bits")) {
        int64_t bits = onnx_count(call, "bits", 0);
        if (bits > 8)
            ir_fail(call->b, TVMB_INVALID_MODEL, "\"bits\" cannot be more than 8");
        return (numeral){(int64_t)1 << bits, 1};
    }
    return (numeral){onnx_count(call, "radix", 0), onnx_count(call, "group_size", 0)};
}

/* The bits that hold any group. */
static numeral bits_of_group(ir_builder *b, numeral group)
{
    int64_t values = 1;
    for (int64_t i = 0; i < group.length; i++) {
        if (group.radix < 2 || group.radix > 256 ||
            __builtin_mul_overflow(values, group.radix, &values))
            ir_fail(b, TVMB_INVALID_MODEL, "the radix or the group size is out of range");
    }
    return (numeral){2, 64 - __builtin_clzll(values - 1)};
}

static numeral bits_of_word(ir_builder *b, tvmb_dtype dtype)
{
    if (dtype != TVMB_U8 && dtype != TVMB_U32)
        ir_fail(b, TVMB_INVALID_MODEL, "codes are packed in u8 or u32");
    return (numeral){2, dtype == TVMB_U8 ? 8 : 32};
}

static ir_value *place_values(ir_builder *b, numeral form)
{
    return ir_binary(b, FN_POWER, ir_integer(b, TVMB_I64, form.radix),
                     ir_iota(b, TVMB_I64, form.length));
}

/* Along the last axis, as are the following. */
static ir_value *to_digits(ir_builder *b, ir_value *numbers, numeral form)
{
    int last = numbers->rank - 1;
    ir_value *shifted =
        ir_divide(b, ir_unsqueeze(b, numbers, LIST(last + 1)), place_values(b, form));
    return ir_flatten(b, ir_binary_dim(b, FN_REMAINDER, shifted, form.radix), last, last + 2);
}

/* Makes `count` numbers, dropping the digits left over or filling up with zeros. */
static ir_value *from_digits(ir_builder *b, ir_value *digits, numeral form, dim count)
{
    int last = digits->rank - 1;
    dim missing =
        dim_subtract(b->dims, dim_multiply(b->dims, count, form.length), digits->shape[last]);
    digits = ir_unflatten(b, ir_pad_axis(b, digits, last, 0, missing, 0), last,
                          LIST(count, form.length));
    ir_value *terms = ir_multiply(b, digits, place_values(b, form));
    return ir_squeeze(b, ir_reduce(b, REDUCE_SUM, terms, LIST(last + 1)), LIST(last + 1));
}

typedef struct packing {
    numeral group, group_bits, word_bits;
    dim group_count, word_count;
} packing;

static packing read_packing(const onnx_call *call, dim code_count, tvmb_dtype word_dtype)
{
    ir_builder *b = call->b;
    packing form = {.group = read_grouping(call), .word_bits = bits_of_word(b, word_dtype)};
    form.group_bits = bits_of_group(b, form.group);
    form.group_count = dim_ceil_divide(b->dims, code_count, form.group.length);
    dim bit_count = dim_multiply(b->dims, form.group_count, form.group_bits.length);
    form.word_count = dim_ceil_divide(b->dims, bit_count, form.word_bits.length);
    return form;
}

static void lower_pack(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    int axis = onnx_axis(b, onnx_int(call, "axis", -1), x->rank);
    tvmb_dtype dtype = onnx_dtype(call, "output_type", TVMB_U8);
    packing form = read_packing(call, x->shape[axis], dtype);
    ir_value *codes = ir_cast(b, ir_move_axis(b, x, axis, x->rank - 1), TVMB_I64);
    ir_value *groups = from_digits(b, codes, form.group, form.group_count);
    ir_value *words =
        from_digits(b, to_digits(b, groups, form.group_bits), form.word_bits, form.word_count);
    onnx_set_output(call, 0, ir_move_axis(b, ir_cast(b, words, dtype), x->rank - 1, axis));
}

static void lower_unpack(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    int axis = onnx_axis(b, onnx_int(call, "axis", -1), x->rank);
    dim count = onnx_dim(b, onnx_input(call, 1), DIM_ANY_SIZE);
    packing form = read_packing(call, count, x->dtype);
    ir_require(b, RELATION_EQUAL, x->shape[axis], form.word_count,
               "the words do not fit the count");
    ir_value *words = ir_cast(b, ir_move_axis(b, x, axis, x->rank - 1), TVMB_I64);
    ir_value *groups =
        from_digits(b, to_digits(b, words, form.word_bits), form.group_bits, form.group_count);
    ir_value *codes = ir_slice(b, to_digits(b, groups, form.group), x->rank - 1, 0, count, 1);
    onnx_set_output(call, 0, ir_move_axis(b, ir_cast(b, codes, TVMB_U8), x->rank - 1, axis));
}

const onnx_operator onnx_packing_operators[] = {
    {"Pack", 29, lower_pack},
    {"Unpack", 29, lower_unpack},
    {0},
};
