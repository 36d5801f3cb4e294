/* The names of each dtype in NumPy, the buffer protocol and DLPack. */
#include "tools/python/extension.h"

#include "tools/python/dlpack_abi.h"

static const element_type element_types[] = {
    [TVMB_BOOL] = {"bool", "?", DLPACK_BOOL},
    [TVMB_I8] = {"int8", "b", DLPACK_INT},
    [TVMB_I16] = {"int16", "h", DLPACK_INT},
    [TVMB_I32] = {"int32", "i", DLPACK_INT},
    [TVMB_I64] = {"int64", sizeof(long) == 8 ? "l" : "q", DLPACK_INT},
    [TVMB_U8] = {"uint8", "B", DLPACK_UINT},
    [TVMB_U16] = {"uint16", "H", DLPACK_UINT},
    [TVMB_U32] = {"uint32", "I", DLPACK_UINT},
    [TVMB_U64] = {"uint64", sizeof(long) == 8 ? "L" : "Q", DLPACK_UINT},
    [TVMB_F16] = {"float16", "e", DLPACK_FLOAT},
    [TVMB_BF16] = {"bfloat16", NULL, DLPACK_BFLOAT},
    [TVMB_F32] = {"float32", "f", DLPACK_FLOAT},
    [TVMB_F64] = {"float64", "d", DLPACK_FLOAT},
};

const element_type *element_type_of(tvmb_dtype dtype)
{
    return &element_types[dtype];
}

tvmb_dtype dtype_from_dlpack(uint8_t code, size_t bits)
{
    for (tvmb_dtype dtype = TVMB_F64; dtype >= TVMB_BOOL; dtype--) {
        if (element_types[dtype].dlpack_code == code && tvmb_dtype_size(dtype) * 8 == bits)
            return dtype;
    }
    return 0;
}

tvmb_dtype dtype_from_format(const char *format, size_t size)
{
    if (*format == '@' || *format == '=' || *format == '<') /* tvmb is little-endian only */
        format++;
    if (format[0] == '\0' || format[1] != '\0')
        return 0;
    if (strchr("fde", *format))
        return dtype_from_dlpack(DLPACK_FLOAT, size * 8);
    if (strchr("lqihb", *format))
        return dtype_from_dlpack(DLPACK_INT, size * 8);
    if (strchr("BHILQ", *format))
        return dtype_from_dlpack(DLPACK_UINT, size * 8);
    return *format == '?' ? dtype_from_dlpack(DLPACK_BOOL, size * 8) : 0;
}
