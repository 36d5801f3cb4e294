/* Reads and writes .npy files: a magic string, a version, the header's length, the header as a
 * Python dict with the keys descr, fortran_order and shape, and then the elements. A .npz file is
 * a zip archive of them. */
#include "tools/cli/npy.h"

#include "compiler/frontends/json/field.h"
#include "kernels/base/dtype.h"
#include "kernels/base/magic.h"
#include "tools/cli/zip.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";

enum {
    MAGIC_SIZE = sizeof magic - 1,
    LENGTH_AT = MAGIC_SIZE + 2,
};

static const struct {
    const char *code;
    const char *name;
} dtypes[] = {
    [TVMB_BOOL] = {"b1", "bool"},   [TVMB_I8] = {"i1", "int8"},       [TVMB_I16] = {"i2", "int16"},
    [TVMB_I32] = {"i4", "int32"},   [TVMB_I64] = {"i8", "int64"},     [TVMB_U8] = {"u1", "uint8"},
    [TVMB_U16] = {"u2", "uint16"},  [TVMB_U32] = {"u4", "uint32"},    [TVMB_U64] = {"u8", "uint64"},
    [TVMB_F16] = {"f2", "float16"}, [TVMB_BF16] = {"V2", "bfloat16"}, /* as the ml_dtypes package
                                                                         saves it */
    [TVMB_F32] = {"f4", "float32"}, [TVMB_F64] = {"f8", "float64"},
};

const char *npy_dtype_name(tvmb_dtype dtype)
{
    return dtypes[dtype].name;
}

bool npy_detect(byte_span content)
{
    return magic_at(content, 0, magic);
}

typedef struct reader {
    arena *memory;
    const char *path;
    const char *header;
} reader;

static _Noreturn void refuse(const reader *file, const char *reason)
{
    arena_throw(file->memory, status_error(TVMB_INVALID_ARGUMENT, "%s: %s", file->path, reason));
}

/* Sets the header, and returns what follows it. */
static byte_span split_header(reader *file, byte_span content)
{
    if (content.size < LENGTH_AT + sizeof(uint32_t))
        refuse(file, "the .npy file is truncated");
    int version = content.data[MAGIC_SIZE];
    if (version < 1 || version > 3)
        refuse(file, arena_format(file->memory, ".npy version %d is not supported", version));

    size_t length_size = version == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    uint32_t length = 0;
    memcpy(&length, content.data + LENGTH_AT, length_size);
    size_t start = LENGTH_AT + length_size;
    if (length > content.size - start)
        refuse(file, "the .npy file is truncated");
    char *header = arena_allocate(file->memory, (size_t)length + 1, 1);
    file->header = memcpy(header, content.data + start, length);
    return (byte_span){content.data + start + length, content.size - start - length};
}

/* The rest of the header, from the start of a key's value. */
static const char *value_of(const reader *file, const char *key)
{
    const char *found = strstr(file->header, key);
    const char *colon = found ? strchr(found, ':') : NULL;
    if (!colon)
        refuse(file, arena_format(file->memory, "the .npy header lacks '%s'", key));
    return colon + 1 + strspn(colon + 1, " ");
}

static const char *describe_kind(char kind)
{
    switch (kind) {
    case 'O':
        return "pickled Python objects, as a dict or a ragged list is saved";
    case 'S':
    case 'U':
        return "strings";
    case 'c':
        return "complex numbers";
    case 'M':
    case 'm':
        return "dates or times";
    default:
        return "elements of an unknown type";
    }
}

static tvmb_dtype read_dtype(const reader *file, bool *big_endian)
{
    const char *value = value_of(file, "descr");
    if (value[0] != '\'' && value[0] != '"')
        refuse(file, "a structured array is not a tensor");
    const char *code = value + 1;
    *big_endian = code[0] == '>';
    code += code[0] && strchr("<>|=", code[0]);
    for (tvmb_dtype dtype = TVMB_BOOL; dtype <= TVMB_F64; dtype++) {
        if (strncmp(code, dtypes[dtype].code, 2) == 0 && code[2] == value[0])
            return dtype;
    }
    refuse(file, arena_format(file->memory,
                              "the array holds %s ('%.*s'), and a tensor holds bools, integers or "
                              "floats of up to 64 bits",
                              describe_kind(code[0]), (int)strcspn(value + 1, "'\""), value + 1));
}

static int read_shape(const reader *file, int64_t shape[TVMB_MAX_RANK])
{
    const char *next = value_of(file, "shape");
    int rank = 0;
    if (*next != '(')
        refuse(file, "the .npy header has a malformed shape");
    for (next += 1 + strspn(next + 1, " "); *next != ')'; rank++) {
        if (rank == TVMB_MAX_RANK)
            refuse(file, arena_format(file->memory, "the rank is above %d", TVMB_MAX_RANK));
        char *end;
        errno = 0;
        shape[rank] = strtoll(next, &end, 10);
        if (!isdigit((unsigned char)*next) || errno)
            refuse(file, "the .npy header has a malformed shape");
        next = end + strspn(end, "L, "); /* Python 2 wrote 3L */
    }
    return rank;
}

static bool is_column_major(const reader *file)
{
    const char *value = value_of(file, "fortran_order");
    if (strncmp(value, "True", 4) != 0 && strncmp(value, "False", 5) != 0)
        refuse(file, "the .npy header has a malformed fortran_order");
    return value[0] == 'T';
}

static void *swap_bytes(arena *memory, const uint8_t *elements, size_t size, size_t width)
{
    uint8_t *swapped = arena_allocate(memory, size, 1);
    for (size_t i = 0; i < size; i++)
        swapped[i] = elements[i ^ (width - 1)];
    return swapped;
}

tvmb_view npy_read(arena *memory, byte_span content, const char *path)
{
    reader file = {memory, path};
    byte_span data = split_header(&file, content);
    bool big_endian;
    tvmb_dtype dtype = read_dtype(&file, &big_endian);
    int64_t shape[TVMB_MAX_RANK];
    int rank = read_shape(&file, shape);
    int64_t size;
    if (!layout_byte_size(TVMB_LAYOUT_STRIDED, dtype, rank, shape, &size) ||
        (uint64_t)size > data.size)
        refuse(&file, "the .npy file is truncated: it holds fewer elements than its shape");

    tvmb_view view = view_dense((void *)data.data, dtype, rank, shape);
    if (big_endian)
        view.data = swap_bytes(memory, data.data, (size_t)size, tvmb_dtype_size(dtype));
    if (is_column_major(&file)) {
        for (int axis = 0; axis < rank; axis++)
            view.strides[axis] = axis ? view.strides[axis - 1] * shape[axis - 1] : 1;
    }
    return view;
}

/* NULL for a member that is no array. */
static const char *array_name(arena *memory, const zip_member *member)
{
    const char *suffix = strrchr(member->name, '.');
    if (!suffix || strcmp(suffix, ".npy") != 0)
        return NULL;
    return arena_format(memory, "%.*s", (int)(suffix - member->name), member->name);
}

named_tensors npz_read(arena *memory, byte_span content, const char *path, const char *only)
{
    zip_members members = zip_list(memory, content, path);
    for (size_t i = 0; i < members.count; i++) {
        const char *name = array_name(memory, &members.at[i]);
        if (!name)
            return (named_tensors){0};
        if (only && strcmp(name, only) == 0)
            members = (zip_members){&members.at[i], 1};
    }

    named_tensors arrays = {0};
    for (size_t i = 0; i < members.count; i++) {
        const char *name = array_name(memory, &members.at[i]);
        reader file = {memory, arena_format(memory, "%s: array %s", path, quoted(memory, name))};
        byte_span array = zip_extract(memory, &members.at[i], file.path);
        if (!npy_detect(array))
            refuse(&file, "it is no .npy file");
        ARRAY_PUSH(memory, arrays, (named_tensor){name, npy_read(memory, array, file.path)});
    }
    return arrays;
}

static tvmb_view widened(arena *memory, const tvmb_view *narrow)
{
    int64_t count = view_element_count(narrow);
    float *elements = ARENA_NEW(memory, float, count);
    for (int64_t i = 0; i < count; i++)
        scalar_store(TVMB_F32, elements, i, scalar_load(narrow->dtype, narrow->data, i));
    return view_dense(elements, TVMB_F32, narrow->rank, narrow->shape);
}

void npy_write(arena *memory, const char *path, const tvmb_view *row_major)
{
    tvmb_view view = row_major->dtype == TVMB_BF16 ? widened(memory, row_major) : *row_major;
    size_t width = tvmb_dtype_size(view.dtype);
    const char *sizes = "";
    for (int axis = 0; axis < view.rank; axis++)
        sizes = arena_format(memory, "%s%" PRId64 ", ", sizes, view.shape[axis]);
    const char *header =
        arena_format(memory, "{'descr': '%c%s', 'fortran_order': False, 'shape': (%s)}",
                     width == 1 ? '|' : '<', dtypes[view.dtype].code, sizes);
    size_t unpadded = LENGTH_AT + sizeof(uint16_t) + strlen(header) + 1;
    header = arena_format(memory, "%s%*s\n", header, (int)(-unpadded % TENSOR_ALIGNMENT), "");

    size_t length = strlen(header);
    uint8_t version_and_length[] = {1, 0, length & 0xff, length >> 8};
    byte_span parts[] = {
        {(const uint8_t *)magic, MAGIC_SIZE},
        {version_and_length, sizeof version_and_length},
        {(const uint8_t *)header, length},
        {view.data, (size_t)view_element_count(&view) * width},
    };
    arena_check(memory, file_replace(path, parts, COUNT_OF(parts)));
}
