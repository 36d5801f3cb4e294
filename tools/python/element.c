/* The names of each dtype in NumPy and the buffer protocol. */
#include "tools/python/extension.h"

#include "vm/dlpack_abi.h"

static const element_type element_types[] = {
    [TVMB_BOOL] = {"bool", "?"},
    [TVMB_I8] = {"int8", "b"},
    [TVMB_I16] = {"int16", "h"},
    [TVMB_I32] = {"int32", "i"},
    [TVMB_I64] = {"int64", sizeof(long) == 8 ? "l" : "q"},
    [TVMB_U8] = {"uint8", "B"},
    [TVMB_U16] = {"uint16", "H"},
    [TVMB_U32] = {"uint32", "I"},
    [TVMB_U64] = {"uint64", sizeof(long) == 8 ? "L" : "Q"},
    [TVMB_F16] = {"float16", "e"},
    [TVMB_BF16] = {"bfloat16", NULL},
    [TVMB_F32] = {"float32", "f"},
    [TVMB_F64] = {"float64", "d"},
};

const element_type *element_type_of(tvmb_dtype dtype)
{
    return &element_types[dtype];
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
