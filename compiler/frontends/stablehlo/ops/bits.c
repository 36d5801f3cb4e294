/* Elementwise ops on the bits of integers and floats. */
#include "compiler/frontends/stablehlo/ops/elementwise.h"

static int width_of(tvmb_dtype dtype)
{
    return 8 * (int)tvmb_dtype_size(dtype);
}

static tvmb_dtype unsigned_like(tvmb_dtype dtype)
{
    static const tvmb_dtype by_size[] = {
        [1] = TVMB_U8, [2] = TVMB_U16, [4] = TVMB_U32, [8] = TVMB_U64};
    return by_size[tvmb_dtype_size(dtype)];
}

ir_value *hlo_as_unsigned(ir_builder *b, ir_value *x)
{
    return ir_bitcast(b, x, unsigned_like(x->dtype));
}

static ir_value *as_signed(ir_builder *b, ir_value *x)
{
    static const tvmb_dtype by_size[] = {
        [1] = TVMB_I8, [2] = TVMB_I16, [4] = TVMB_I32, [8] = TVMB_I64};
    return ir_bitcast(b, x, by_size[tvmb_dtype_size(x->dtype)]);
}

/* function(x, bits), with as many of the low bits as x's dtype holds. */
static ir_value *with_bits(ir_builder *b, function_id function, ir_value *x, uint64_t bits)
{
    return ir_binary(b, function, x, ir_integer(b, x->dtype, (int64_t)bits));
}

static uint64_t sign_bit(tvmb_dtype dtype)
{
    return (uint64_t)1 << (width_of(dtype) - 1);
}

/* ---- Integers ---- */

static ir_value *const *integer_operands(hlo_call *call, int count)
{
    ir_value *const *x = hlo_elementwise_operands(call, count);
    if (!dtype_is_integer(x[0]->dtype) || x[count - 1]->dtype != x[0]->dtype)
        ir_fail(call->b, TVMB_INVALID_MODEL, "it takes integers of one dtype");
    return x;
}

static void lower_shift_left(ir_builder *b, hlo_call *call)
{
    ir_value *const *x = integer_operands(call, 2);
    hlo_set_result(call, 0, ir_binary(b, FN_SHIFT_LEFT, x[0], x[1]));
}

/* The variant says whether it is arithmetic, which here the op decides and not the dtype. */
static void lower_shift_right(ir_builder *b, hlo_call *call)
{
    ir_value *const *x = integer_operands(call, 2);
    ir_value *bits = call->variant ? as_signed(b, x[0]) : hlo_as_unsigned(b, x[0]);
    ir_value *shifted = ir_binary(b, FN_SHIFT_RIGHT, bits, ir_bitcast(b, x[1], bits->dtype));
    hlo_set_result(call, 0, ir_bitcast(b, shifted, x[0]->dtype));
}

/* Adds neighbouring fields of 1, 2, 4... bits. */
static ir_value *count_ones(ir_builder *b, ir_value *bits)
{
    for (int field = 1; field < width_of(bits->dtype); field *= 2) {
        uint64_t low_fields = UINT64_MAX / (((uint64_t)1 << field) + 1);
        ir_value *high = with_bits(b, FN_SHIFT_RIGHT, bits, (uint64_t)field);
        high = with_bits(b, FN_AND, high, low_fields);
        bits = ir_add(b, with_bits(b, FN_AND, bits, low_fields), high);
    }
    return bits;
}

static void lower_population_count(ir_builder *b, hlo_call *call)
{
    ir_value *x = integer_operands(call, 1)[0];
    hlo_set_result(call, 0, ir_bitcast(b, count_ones(b, hlo_as_unsigned(b, x)), x->dtype));
}

static void lower_leading_zeros(ir_builder *b, hlo_call *call)
{
    ir_value *x = integer_operands(call, 1)[0];
    ir_value *bits = hlo_as_unsigned(b, x);
    for (int shift = 1; shift < width_of(x->dtype); shift *= 2)
        bits = ir_binary(b, FN_OR, bits, with_bits(b, FN_SHIFT_RIGHT, bits, (uint64_t)shift));
    hlo_set_result(call, 0, ir_bitcast(b, count_ones(b, ir_unary(b, FN_NOT, bits)), x->dtype));
}

/* Long multiplication in halves, none of whose partial sums overflows. */
static ir_value *high_product(ir_builder *b, ir_value *x, ir_value *y)
{
    uint64_t half = (uint64_t)width_of(x->dtype) / 2;
    uint64_t low = ((uint64_t)1 << half) - 1;
    ir_value *x_low = with_bits(b, FN_AND, x, low);
    ir_value *y_low = with_bits(b, FN_AND, y, low);
    ir_value *x_high = with_bits(b, FN_SHIFT_RIGHT, x, half);
    ir_value *y_high = with_bits(b, FN_SHIFT_RIGHT, y, half);

    ir_value *carry = with_bits(b, FN_SHIFT_RIGHT, ir_multiply(b, x_low, y_low), half);
    ir_value *first = ir_add(b, carry, ir_multiply(b, x_high, y_low));
    ir_value *second = with_bits(b, FN_AND, first, low);
    second = ir_add(b, second, ir_multiply(b, x_low, y_high));
    ir_value *high = ir_multiply(b, x_high, y_high);
    high = ir_add(b, high, with_bits(b, FN_SHIFT_RIGHT, first, half));
    return ir_add(b, high, with_bits(b, FN_SHIFT_RIGHT, second, half));
}

/* Taken as unsigned, a negative factor adds the other one to the high half. */
static void lower_multiply_high(ir_builder *b, hlo_call *call)
{
    ir_value *const *x = integer_operands(call, 2);
    ir_value *left = hlo_as_unsigned(b, x[0]);
    ir_value *high = ir_bitcast(b, high_product(b, left, hlo_as_unsigned(b, x[1])), x[0]->dtype);
    for (int i = 0; i < 2 && !dtype_is_unsigned(high->dtype); i++) {
        ir_value *corrected = ir_subtract(b, high, x[1 - i]);
        high = ir_select(b, with_bits(b, FN_LESS, x[i], 0), corrected, high);
    }
    hlo_set_result(call, 0, high);
}

/* ---- Reinterpreting ---- */

/* Where each of the narrow pieces of a wide element lies in it: the first is the lowest. */
static ir_value *piece_shifts(ir_builder *b, tvmb_dtype wide, tvmb_dtype narrow)
{
    ir_value *pieces = ir_iota(b, unsigned_like(wide), width_of(wide) / width_of(narrow));
    return ir_binary_number(b, FN_MULTIPLY, pieces, width_of(narrow));
}

static ir_value *split_elements(ir_builder *b, ir_value *x, tvmb_dtype narrow)
{
    ir_value *bits = ir_unsqueeze(b, hlo_as_unsigned(b, x), LIST(x->rank));
    bits = ir_binary(b, FN_SHIFT_RIGHT, bits, piece_shifts(b, x->dtype, narrow));
    return ir_cast(b, bits, unsigned_like(narrow));
}

static ir_value *join_elements(ir_builder *b, ir_value *x, tvmb_dtype wide)
{
    int pieces = width_of(wide) / width_of(x->dtype);
    if (x->rank == 0 || x->shape[x->rank - 1] != pieces)
        ir_fail(b, TVMB_INVALID_MODEL, "the last axis of %s must have size %d",
                ir_type_string(b->module, x), pieces);
    ir_value *bits = ir_cast(b, hlo_as_unsigned(b, x), unsigned_like(wide));
    bits = ir_binary(b, FN_SHIFT_LEFT, bits, piece_shifts(b, wide, x->dtype));
    return ir_squeeze(b, ir_reduce(b, REDUCE_SUM, bits, LIST(x->rank - 1)), LIST(x->rank - 1));
}

static void lower_bitcast(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_elementwise_operands(call, 1)[0];
    tvmb_dtype dtype = hlo_result_dtype(call, 0);
    if ((dtype == TVMB_BOOL) != (x->dtype == TVMB_BOOL))
        ir_fail(b, TVMB_UNSUPPORTED, "i1 has no bits to share with another dtype");
    if (width_of(dtype) < width_of(x->dtype))
        x = split_elements(b, x, dtype);
    else if (width_of(dtype) > width_of(x->dtype))
        x = join_elements(b, x, dtype);
    hlo_set_result(call, 0, ir_bitcast(b, x, dtype));
}

/* ---- Floats ---- */

static int mantissa_width(tvmb_dtype dtype)
{
    return dtype == TVMB_F64 ? 52 : dtype == TVMB_F32 ? 23 : dtype == TVMB_F16 ? 10 : 7;
}

/* Rounds to nearest even. A carry into the exponent is right as it is. */
static ir_value *drop_low_bits(ir_builder *b, ir_value *bits, int count)
{
    uint64_t unit = (uint64_t)1 << count;
    ir_value *is_odd = with_bits(b, FN_AND, with_bits(b, FN_SHIFT_RIGHT, bits, (uint64_t)count), 1);
    bits = ir_add(b, bits, with_bits(b, FN_ADD, is_odd, unit / 2 - 1));
    return with_bits(b, FN_AND, bits, ~(unit - 1));
}

/* What is too large becomes infinite, and what would be denormal becomes zero. */
static ir_value *limit_exponent(ir_builder *b, ir_value *bits, int mantissa, int kept)
{
    uint64_t field = (sign_bit(bits->dtype) - 1) >> mantissa;
    uint64_t bias = field / 2;
    uint64_t kept_bias = ((uint64_t)1 << (kept - 1)) - 1;
    ir_value *exponent = with_bits(b, FN_AND, bits, field << mantissa);
    ir_value *zero = with_bits(b, FN_AND, bits, sign_bit(bits->dtype));
    ir_value *infinity = with_bits(b, FN_OR, zero, field << mantissa);
    ir_value *fits = with_bits(b, FN_LESS_EQUAL, exponent, (bias + kept_bias) << mantissa);
    ir_value *vanishes = with_bits(b, FN_LESS_EQUAL, exponent, (bias - kept_bias) << mantissa);
    return ir_select(b, vanishes, zero, ir_select(b, fits, bits, infinity));
}

static void lower_reduce_precision(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_float_operands(call, 1)[0];
    int64_t kept_exponent = hlo_required_int(call, "exponent_bits");
    int64_t kept_mantissa = hlo_required_int(call, "mantissa_bits");
    if (kept_exponent < 1 || kept_mantissa < 0)
        ir_fail(b, TVMB_INVALID_MODEL, "no float has the format e%lldm%lld",
                (long long)kept_exponent, (long long)kept_mantissa);

    int mantissa = mantissa_width(x->dtype);
    ir_value *bits = hlo_as_unsigned(b, x);
    if (kept_mantissa < mantissa)
        bits = drop_low_bits(b, bits, mantissa - (int)kept_mantissa);
    if (kept_exponent < width_of(x->dtype) - 1 - mantissa)
        bits = limit_exponent(b, bits, mantissa, (int)kept_exponent);
    ir_value *is_nan = ir_binary(b, FN_NOT_EQUAL, x, x);
    hlo_set_result(call, 0, ir_select(b, is_nan, x, ir_bitcast(b, bits, x->dtype)));
}

/* Floats of one sign have consecutive bits. */
static void lower_next_after(ir_builder *b, hlo_call *call)
{
    ir_value *x = hlo_float_operands(call, 2)[0];
    ir_value *goal = call->operands[1];
    ir_value *bits = hlo_as_unsigned(b, x);
    ir_value *rises = ir_binary(b, FN_LESS, x, goal);
    ir_value *shrinks = ir_binary(b, FN_EQUAL, rises, ir_binary_number(b, FN_LESS, x, 0));
    ir_value *larger = with_bits(b, FN_ADD, bits, 1);
    bits = ir_select(b, shrinks, with_bits(b, FN_SUBTRACT, bits, 1), larger);

    ir_value *sign = with_bits(b, FN_AND, hlo_as_unsigned(b, goal), sign_bit(x->dtype));
    ir_value *smallest = with_bits(b, FN_OR, sign, 1);
    bits = ir_select(b, ir_binary_number(b, FN_EQUAL, x, 0), smallest, bits);

    ir_value *differs = ir_binary(b, FN_OR, rises, ir_binary(b, FN_LESS, goal, x));
    ir_value *goal_or_nan = ir_select(b, ir_binary(b, FN_EQUAL, x, x), goal, x);
    hlo_set_result(call, 0, ir_select(b, differs, ir_bitcast(b, bits, x->dtype), goal_or_nan));
}

const hlo_operator hlo_bits_operators[] = {
    {"stablehlo.bitcast_convert", lower_bitcast, 0, HLO_ELEMENTWISE,
     "between i1 and another dtype"},
    {"stablehlo.count_leading_zeros", lower_leading_zeros, 0, HLO_ELEMENTWISE},
    {"stablehlo.popcnt", lower_population_count, 0, HLO_ELEMENTWISE},
    {"stablehlo.reduce_precision", lower_reduce_precision, 0, HLO_ELEMENTWISE},
    {"stablehlo.shift_left", lower_shift_left, 0, HLO_ELEMENTWISE},
    {"stablehlo.shift_right_arithmetic", lower_shift_right, true, HLO_ELEMENTWISE},
    {"stablehlo.shift_right_logical", lower_shift_right, false, HLO_ELEMENTWISE},
    {"chlo.broadcast_next_after", lower_next_after, 0, HLO_ELEMENTWISE},
    {"chlo.broadcast_shift_left", lower_shift_left, 0, HLO_ELEMENTWISE},
    {"chlo.broadcast_shift_right_arithmetic", lower_shift_right, true, HLO_ELEMENTWISE},
    {"chlo.broadcast_shift_right_logical", lower_shift_right, false, HLO_ELEMENTWISE},
    {"chlo.mulhi", lower_multiply_high, 0, HLO_ELEMENTWISE},
    {"chlo.next_after", lower_next_after, 0, HLO_ELEMENTWISE},
    {0},
};
