/* Decodes TensorProto and SparseTensorProto. */
#include "compiler/frontends/onnx/tensor.h"

#include "kernels/base/checked.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The fields of TensorProto. */
enum {
    FIELD_DIMS = 1,
    FIELD_DATA_TYPE = 2,
    FIELD_SEGMENT = 3,
    FIELD_FLOATS = 4,
    FIELD_INT32S = 5,
    FIELD_INT64S = 7,
    FIELD_RAW = 9,
    FIELD_DOUBLES = 10,
    FIELD_UINT64S = 11,
    FIELD_EXTERNAL = 13,
    FIELD_LOCATION = 14,
};

/* Element types. Those of 4 bits lie two to a byte. */
enum {
    TYPE_UINT8 = 2,
    TYPE_INT8 = 3,
    TYPE_UINT4 = 21,
    TYPE_INT4 = 22,
};

static const struct element_type {
    const char *name;
    tvmb_dtype dtype;
    uint64_t field; /* that lists its elements, when they are not raw */
} element_types[] = {
    {"undefined"},
    {"float", TVMB_F32, FIELD_FLOATS},
    {"uint8", TVMB_U8, FIELD_INT32S},
    {"int8", TVMB_I8, FIELD_INT32S},
    {"uint16", TVMB_U16, FIELD_INT32S},
    {"int16", TVMB_I16, FIELD_INT32S},
    {"int32", TVMB_I32, FIELD_INT32S},
    {"int64", TVMB_I64, FIELD_INT64S},
    {"string"},
    {"bool", TVMB_BOOL, FIELD_INT32S},
    {"float16", TVMB_F16, FIELD_INT32S},
    {"double", TVMB_F64, FIELD_DOUBLES},
    {"uint32", TVMB_U32, FIELD_UINT64S},
    {"uint64", TVMB_U64, FIELD_UINT64S},
    {"complex64"},
    {"complex128"},
    {"bfloat16", TVMB_BF16, FIELD_INT32S},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
    {"float6e2m3"},
    {"float6e3m2"},
};

tvmb_dtype onnx_element_dtype(arena *memory, int64_t element_type, const char *owner)
{
    if (element_type <= 0 || element_type >= (int64_t)COUNT_OF(element_types))
        onnx_fail(memory, TVMB_INVALID_MODEL, "%s: the element type %" PRId64 " is unknown", owner,
                  element_type);
    if (!element_types[element_type].dtype)
        onnx_fail(memory, TVMB_UNSUPPORTED, "%s: the element type %s is not supported", owner,
                  element_types[element_type].name);
    return element_types[element_type].dtype;
}

/* What a TensorProto says about itself. */
typedef struct header {
    arena *memory;
    const char *owner;
    wire_integers dims;
    int64_t element_type;
    byte_span raw;
    bool is_external;
    const char *location;
    int64_t offset;
    int64_t length; /* -1 if not given */
} header;

static int64_t parse_size(const header *tensor, ir_metadata entry)
{
    char *end = NULL;
    errno = 0;
    long long size = strtoll(entry.value, &end, 10);
    if (errno || end == entry.value || *end || size < 0)
        onnx_fail(tensor->memory, TVMB_INVALID_MODEL, "%s: its external data has the %s %s",
                  tensor->owner, entry.key, quoted(tensor->memory, entry.value));
    return size;
}

static void read_external_entry(header *tensor, ir_metadata entry)
{
    if (strcmp(entry.key, "location") == 0)
        tensor->location = entry.value;
    else if (strcmp(entry.key, "offset") == 0)
        tensor->offset = parse_size(tensor, entry);
    else if (strcmp(entry.key, "length") == 0)
        tensor->length = parse_size(tensor, entry);
}

static header read_header(wire field, const char *owner)
{
    header tensor = {.memory = field.memory, .owner = owner, .location = "", .length = -1};
    while (wire_next(&field)) {
        if (field.number == FIELD_DIMS)
            wire_append_integers(&field, &tensor.dims);
        else if (field.number == FIELD_DATA_TYPE)
            tensor.element_type = wire_integer(&field);
        else if (field.number == FIELD_RAW)
            tensor.raw = wire_bytes(&field);
        else if (field.number == FIELD_EXTERNAL)
            read_external_entry(&tensor, onnx_read_entry(wire_message(&field)));
        else if (field.number == FIELD_LOCATION)
            tensor.is_external = wire_integer(&field) == 1;
        else if (field.number == FIELD_SEGMENT)
            onnx_fail(field.memory, TVMB_UNSUPPORTED, "%s: segments are not supported", owner);
    }
    return tensor;
}

/* Gives the constant, whose dtype is set, its shape, and returns its size in bytes. */
static int64_t set_shape(arena *memory, onnx_constant *constant, const wire_integers *dims,
                         const char *owner)
{
    if (dims->count > TVMB_MAX_RANK)
        onnx_fail(memory, TVMB_UNSUPPORTED, "%s: its rank is %zu, and the limit is %d", owner,
                  dims->count, TVMB_MAX_RANK);
    constant->shape = (dim_list){(int64_t)dims->count};
    for (size_t axis = 0; axis < dims->count; axis++)
        constant->shape.at[axis] = dims->at[axis];
    int64_t size = 0;
    int64_t unit = (int64_t)tvmb_dtype_size(constant->dtype);
    if (!checked_product((int)dims->count, constant->shape.at, unit, &size))
        onnx_fail(memory, TVMB_INVALID_MODEL, "%s: its shape is negative or too large", owner);
    return size;
}

static byte_span external_bytes(import_job *job, const header *tensor, int64_t size)
{
    byte_span file = import_external_file(job, tensor->location);
    uint64_t offset = (uint64_t)tensor->offset;
    uint64_t length = (uint64_t)(tensor->length < 0 ? size : tensor->length);
    if (offset > file.size || length > file.size - offset)
        onnx_fail(tensor->memory, TVMB_INVALID_MODEL,
                  "%s: it needs %" PRIu64 " bytes at offset %" PRIu64 " of %s, which has only %zu",
                  tensor->owner, length, offset, quoted(tensor->memory, tensor->location),
                  file.size);
    return (byte_span){length ? file.data + offset : NULL, (size_t)length};
}

/* Gathers the elements that the message lists one by one, as raw data would hold them, and returns
 * their size. `out` may be NULL. Integers and 16-bit floats are the low bytes of varints. */
static size_t unpack_elements(wire field, const struct element_type *type, uint8_t *out)
{
    size_t width = tvmb_dtype_size(type->dtype);
    bool is_fixed = type->field == FIELD_FLOATS || type->field == FIELD_DOUBLES;
    wire_type encoding = !is_fixed ? WIRE_VARINT : width == 4 ? WIRE_FIXED32 : WIRE_FIXED64;
    size_t size = 0;
    while (wire_next(&field)) {
        if (field.number != type->field)
            continue;
        byte_span bytes = wire_elements(&field, encoding);
        if (is_fixed) {
            if (out)
                memcpy(out + size, bytes.data, bytes.size);
            size += bytes.size;
            continue;
        }
        for (; bytes.size > 0; size += width) {
            int64_t element = wire_take_varint(field.memory, &bytes);
            if (out)
                memcpy(out + size, &element, width);
        }
    }
    return size;
}

static byte_span listed_bytes(wire message, const struct element_type *type)
{
    size_t size = unpack_elements(message, type, NULL);
    uint8_t *data = ARENA_NEW(message.memory, uint8_t, size);
    unpack_elements(message, type, data);
    return (byte_span){data, size};
}

/* The low half of a byte comes first. */
static const void *widen_nibbles(arena *memory, const uint8_t *pairs, int64_t count, bool is_signed)
{
    uint8_t *bytes = ARENA_NEW(memory, uint8_t, (size_t)count);
    int sign = is_signed ? 8 : 0;
    for (int64_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)(((pairs[i / 2] >> i % 2 * 4 & 15) ^ sign) - sign);
    return bytes;
}

static void decode_dense(import_job *job, wire message, onnx_constant *constant, const char *owner)
{
    arena *memory = message.memory;
    header tensor = read_header(message, owner);
    bool has_nibbles = constant->is_only_dequantized &&
                       (tensor.element_type == TYPE_UINT4 || tensor.element_type == TYPE_INT4);
    if (has_nibbles)
        tensor.element_type = tensor.element_type == TYPE_INT4 ? TYPE_INT8 : TYPE_UINT8;
    constant->dtype = onnx_element_dtype(memory, tensor.element_type, owner);
    int64_t wide_size = set_shape(memory, constant, &tensor.dims, owner);
    int64_t size = has_nibbles ? wide_size - wide_size / 2 : wide_size;

    byte_span bytes = tensor.raw;
    if (tensor.is_external)
        bytes = external_bytes(job, &tensor, size);
    else if (bytes.size == 0)
        bytes = listed_bytes(message, &element_types[tensor.element_type]);
    if (bytes.size != (uint64_t)size)
        onnx_fail(memory, TVMB_INVALID_MODEL,
                  "%s: it has %zu bytes of data, but its shape needs %" PRId64, owner, bytes.size,
                  size);
    constant->data = size ? (const void *)bytes.data : ARENA_NEW(memory, int64_t, 1);
    if (has_nibbles)
        constant->data = widen_nibbles(memory, bytes.data, wide_size, constant->dtype == TVMB_I8);
}

/* The row-major position of a sparse element, or -1. Its index is either that or its coordinates.
 */
static int64_t sparse_position(const onnx_constant *indices, int64_t element, dim_list shape)
{
    int64_t width = indices->shape.count == 1 ? 1 : shape.count;
    int64_t position = 0;
    for (int64_t axis = 0; axis < width; axis++) {
        int64_t index;
        memcpy(&index, (const char *)indices->data + 8 * (element * width + axis), sizeof index);
        if (indices->shape.count == 1)
            return index;
        if (index < 0 || index >= shape.at[axis])
            return -1;
        position = position * shape.at[axis] + index;
    }
    return position;
}

static bool sparse_parts_agree(const onnx_constant *values, const onnx_constant *indices,
                               size_t rank)
{
    if (values->shape.count != 1)
        return false;
    if (values->shape.at[0] == 0)
        return true;
    bool has_coordinates = indices->shape.count == 2 && indices->shape.at[1] == (int64_t)rank;
    return indices->dtype == TVMB_I64 && indices->shape.at[0] == values->shape.at[0] &&
           (indices->shape.count == 1 || has_coordinates);
}

static void decode_sparse(import_job *job, wire field, onnx_constant *constant, const char *owner)
{
    arena *memory = field.memory;
    onnx_constant values = {0};
    onnx_constant indices = {0};
    wire_integers dims = {0};
    while (wire_next(&field)) {
        if (field.number == 1 || field.number == 2)
            decode_dense(job, wire_message(&field), field.number == 1 ? &values : &indices, owner);
        else if (field.number == 3)
            wire_append_integers(&field, &dims);
    }
    if (!sparse_parts_agree(&values, &indices, dims.count))
        onnx_fail(memory, TVMB_INVALID_MODEL, "%s: its values and indices do not agree", owner);

    constant->dtype = values.dtype;
    int64_t size = set_shape(memory, constant, &dims, owner);
    if (size > OP_MAX_SIZE)
        onnx_fail(memory, TVMB_UNSUPPORTED, "%s: it is too large to store dense", owner);
    int64_t width = (int64_t)tvmb_dtype_size(values.dtype);
    char *dense = ARENA_NEW(memory, char, (size_t)size);
    for (int64_t i = 0; i < values.shape.at[0]; i++) {
        int64_t position = sparse_position(&indices, i, constant->shape);
        if (position < 0 || position >= size / width)
            onnx_fail(memory, TVMB_INVALID_MODEL, "%s: an index lies outside its shape", owner);
        memcpy(dense + position * width, (const char *)values.data + i * width, (size_t)width);
    }
    constant->data = dense;
}

void onnx_decode(import_job *job, onnx_constant *constant)
{
    arena *memory = &job->module->memory;
    const char *owner = "a constant";
    if (constant->name[0])
        owner = arena_format(memory, "tensor %s", quoted(memory, constant->name));
    wire message = wire_open(memory, constant->message);
    if (constant->is_sparse)
        decode_sparse(job, message, constant, owner);
    else
        decode_dense(job, message, constant, owner);
}
