/* The names and sizes of dtypes, and conversions between them. */
#include "kernels/base/element.h"

#include <string.h>

static const char *const names[DTYPE_LIMIT] = {
    [TVMB_BOOL] = "bool", [TVMB_I8] = "i8",   [TVMB_I16] = "i16",   [TVMB_I32] = "i32",
    [TVMB_I64] = "i64",   [TVMB_U8] = "u8",   [TVMB_U16] = "u16",   [TVMB_U32] = "u32",
    [TVMB_U64] = "u64",   [TVMB_F16] = "f16", [TVMB_BF16] = "bf16", [TVMB_F32] = "f32",
    [TVMB_F64] = "f64",
};

const char *tvmb_dtype_name(tvmb_dtype dtype)
{
    return dtype_is_valid(dtype) ? names[dtype] : NULL;
}

size_t tvmb_dtype_size(tvmb_dtype dtype)
{
    return dtype_is_valid(dtype) ? (size_t)element_size(dtype) : 0;
}

tvmb_dtype dtype_from_name(const char *name)
{
    for (tvmb_dtype dtype = TVMB_BOOL; dtype <= TVMB_F64; dtype++) {
        if (strcmp(name, names[dtype]) == 0)
            return dtype;
    }
    return 0;
}

/* f16 and bf16 differ only in how they share 15 bits between exponent and fraction. */
enum {
    F16_FRACTION_BITS = 10,
    BF16_FRACTION_BITS = 7,
    F64_FRACTION_BITS = 52,
    F64_BIAS = 1023,
    HALF_SIGN = 0x8000,
};

static double power_of_two(int exponent)
{
    return (scalar){.i = (int64_t)(exponent + F64_BIAS) << F64_FRACTION_BITS}.f;
}

ALWAYS_INLINE double half_to_double(uint16_t bits, int fraction_bits)
{
    int top_exponent = (HALF_SIGN - 1) >> fraction_bits;
    int bias = top_exponent / 2;
    int exponent = (bits >> fraction_bits) & top_exponent;
    int fraction = bits & ((1 << fraction_bits) - 1);

    double magnitude;
    if (exponent == top_exponent)
        magnitude = fraction ? __builtin_nan("") : __builtin_inf();
    else if (exponent == 0)
        magnitude = fraction * power_of_two(1 - bias - fraction_bits);
    else
        magnitude =
            (fraction + (1 << fraction_bits)) * power_of_two(exponent - bias - fraction_bits);
    return magnitude * (1 - 2 * (bits >= HALF_SIGN)); /* a branch on the sign would mispredict */
}

ALWAYS_INLINE uint16_t half_from_double(double value, int fraction_bits)
{
    int top_exponent = (HALF_SIGN - 1) >> fraction_bits;
    int bias = top_exponent / 2;
    int infinity = top_exponent << fraction_bits;
    int sign = __builtin_signbit(value) ? HALF_SIGN : 0;
    if (value != value)
        return (uint16_t)(sign | infinity | 1 << (fraction_bits - 1));

    scalar magnitude = {.f = __builtin_fabs(value)};
    int exponent = (int)(magnitude.i >> F64_FRACTION_BITS) - F64_BIAS;
    if (exponent > bias)
        return (uint16_t)(sign | infinity);
    if (exponent < 1 - bias)
        exponent = 1 - bias;

    /* Adding a number whose last place is the half's last place rounds to nearest even. The
     * leading bit, and any carry, then spill from the fraction into the exponent. */
    scalar anchor = {.f = power_of_two(exponent - fraction_bits + F64_FRACTION_BITS)};
    int units = (int)((scalar){.f = anchor.f + magnitude.f}.i - anchor.i);
    return (uint16_t)(sign | (((exponent + bias - 1) << fraction_bits) + units));
}

double f16_to_double(uint16_t bits)
{
    return half_to_double(bits, F16_FRACTION_BITS);
}

double bf16_to_double(uint16_t bits)
{
    return half_to_double(bits, BF16_FRACTION_BITS);
}

uint16_t f16_from_double(double value)
{
    return half_from_double(value, F16_FRACTION_BITS);
}

uint16_t bf16_from_double(double value)
{
    return half_from_double(value, BF16_FRACTION_BITS);
}

scalar scalar_load(tvmb_dtype dtype, const void *elements, int64_t index)
{
    return element_load(dtype, elements, index);
}

void scalar_store(tvmb_dtype dtype, void *elements, int64_t index, scalar value)
{
    element_store(dtype, elements, index, value);
}

scalar scalar_cast(scalar value, tvmb_dtype from, tvmb_dtype to)
{
    any_element stored;
    element_store(to, &stored, 0, element_convert(value, from, to));
    return element_load(to, &stored, 0);
}
