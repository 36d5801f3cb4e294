/* The scalar functions of dtype.h in inline form. Given constant dtypes they fold to a plain load,
 * store or conversion, which is how a loop is written once and compiled for each dtype. */
#ifndef TVMB_KERNELS_BASE_ELEMENT_H
#define TVMB_KERNELS_BASE_ELEMENT_H

#include "kernels/base/dtype.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Each calls X(NAME, ...) for the dtypes TVMB_NAME of a kind. */
/* clang-format off */
#define BOOL_DTYPES(X, ...) X(BOOL, __VA_ARGS__)
#define INTEGER_DTYPES(X, ...) \
    X(I8, __VA_ARGS__) X(I16, __VA_ARGS__) X(I32, __VA_ARGS__) X(I64, __VA_ARGS__) \
    X(U8, __VA_ARGS__) X(U16, __VA_ARGS__) X(U32, __VA_ARGS__) X(U64, __VA_ARGS__)
#define FLOAT_DTYPES(X, ...) \
    X(F16, __VA_ARGS__) X(BF16, __VA_ARGS__) X(F32, __VA_ARGS__) X(F64, __VA_ARGS__)
#define BITS_DTYPES(X, ...) BOOL_DTYPES(X, __VA_ARGS__) INTEGER_DTYPES(X, __VA_ARGS__)
#define NUMBER_DTYPES(X, ...) INTEGER_DTYPES(X, __VA_ARGS__) FLOAT_DTYPES(X, __VA_ARGS__)
#define ALL_DTYPES(X, ...) BOOL_DTYPES(X, __VA_ARGS__) NUMBER_DTYPES(X, __VA_ARGS__)
/* clang-format on */

enum {
    DTYPE_LIMIT = TVMB_F64 + 1 /* the length of a table indexed by dtype */
};

/* Room for one element of any dtype, in its stored form. */
typedef union any_element {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
} any_element;

double f16_to_double(uint16_t bits);
double bf16_to_double(uint16_t bits);
uint16_t f16_from_double(double value);
uint16_t bf16_from_double(double value);

/* tvmb_dtype_size of a valid dtype. */
ALWAYS_INLINE int64_t element_size(tvmb_dtype dtype)
{
    static const uint8_t sizes[DTYPE_LIMIT] = {
        [TVMB_BOOL] = 1, [TVMB_I8] = 1,  [TVMB_I16] = 2, [TVMB_I32] = 4, [TVMB_I64] = 8,
        [TVMB_U8] = 1,   [TVMB_U16] = 2, [TVMB_U32] = 4, [TVMB_U64] = 8, [TVMB_F16] = 2,
        [TVMB_BF16] = 2, [TVMB_F32] = 4, [TVMB_F64] = 8,
    };
    return sizes[dtype];
}

ALWAYS_INLINE void *element_address(tvmb_dtype dtype, const void *elements, int64_t index)
{
    return (char *)elements + index * element_size(dtype);
}

ALWAYS_INLINE scalar element_load(tvmb_dtype dtype, const void *elements, int64_t index)
{
    switch (dtype) {
    case TVMB_BOOL:
        return (scalar){.i = ((const uint8_t *)elements)[index] != 0};
    case TVMB_I8:
        return (scalar){.i = (int64_t)((const int8_t *)elements)[index]};
    case TVMB_I16:
        return (scalar){.i = ((const int16_t *)elements)[index]};
    case TVMB_I32:
        return (scalar){.i = ((const int32_t *)elements)[index]};
    case TVMB_U8:
        return (scalar){.i = ((const uint8_t *)elements)[index]};
    case TVMB_U16:
        return (scalar){.i = ((const uint16_t *)elements)[index]};
    case TVMB_U32:
        return (scalar){.i = ((const uint32_t *)elements)[index]};
    case TVMB_F16:
        return (scalar){.f = f16_to_double(((const uint16_t *)elements)[index])};
    case TVMB_BF16:
        return (scalar){.f = bf16_to_double(((const uint16_t *)elements)[index])};
    case TVMB_F32:
        return (scalar){.f = ((const float *)elements)[index]};
    case TVMB_F64:
        return (scalar){.f = ((const double *)elements)[index]};
    default:
        return (scalar){.i = ((const int64_t *)elements)[index]};
    }
}

ALWAYS_INLINE void element_store(tvmb_dtype dtype, void *elements, int64_t index, scalar value)
{
    switch (dtype) {
    case TVMB_BOOL:
        ((uint8_t *)elements)[index] = value.i != 0;
        break;
    case TVMB_I8:
    case TVMB_U8:
        ((uint8_t *)elements)[index] = (uint8_t)value.i;
        break;
    case TVMB_I16:
    case TVMB_U16:
        ((uint16_t *)elements)[index] = (uint16_t)value.i;
        break;
    case TVMB_I32:
    case TVMB_U32:
        ((uint32_t *)elements)[index] = (uint32_t)value.i;
        break;
    case TVMB_F16:
        ((uint16_t *)elements)[index] = f16_from_double(value.f);
        break;
    case TVMB_BF16:
        ((uint16_t *)elements)[index] = bf16_from_double(value.f);
        break;
    case TVMB_F32:
        ((float *)elements)[index] = (float)value.f;
        break;
    case TVMB_F64:
        ((double *)elements)[index] = value.f;
        break;
    default:
        ((int64_t *)elements)[index] = value.i;
    }
}

/* The ends of a dtype's range: infinities for floats. */
ALWAYS_INLINE scalar element_highest(tvmb_dtype dtype)
{
    if (dtype_is_float(dtype))
        return (scalar){.f = __builtin_inf()};
    if (dtype == TVMB_BOOL)
        return (scalar){.i = 1};
    int64_t spare_bits = 64 - 8 * element_size(dtype) + !dtype_is_unsigned(dtype);
    return (scalar){.i = (int64_t)(UINT64_MAX >> spare_bits)};
}

ALWAYS_INLINE scalar element_lowest(tvmb_dtype dtype)
{
    if (dtype_is_float(dtype))
        return (scalar){.f = -__builtin_inf()};
    return (scalar){
        .i = dtype == TVMB_BOOL || dtype_is_unsigned(dtype) ? 0 : ~element_highest(dtype).i};
}

ALWAYS_INLINE scalar element_saturate(double value, tvmb_dtype to)
{
    if (value != value)
        return (scalar){.i = 0};
    if (value <= (double)element_lowest(to).i)
        return element_lowest(to);
    if (value >= (double)(uint64_t)element_highest(to).i)
        return element_highest(to);
    return (scalar){.i = to == TVMB_U64 ? (int64_t)(uint64_t)value : (int64_t)value};
}

/* What element_store needs in order to finish a cast: its wrapping or rounding is left to do. */
ALWAYS_INLINE scalar element_convert(scalar value, tvmb_dtype from, tvmb_dtype to)
{
    if (dtype_is_float(from) == dtype_is_float(to))
        return value;
    if (to == TVMB_BOOL)
        return (scalar){.i = value.f != 0};
    if (dtype_is_float(from))
        return element_saturate(value.f, to);
    if (to == TVMB_F32) /* by way of a double it would round twice */
        return (scalar){.f = from == TVMB_U64 ? (float)(uint64_t)value.i : (float)value.i};
    return (scalar){.f = from == TVMB_U64 ? (double)(uint64_t)value.i : (double)value.i};
}

#endif
