/* Converts between JSON values and tensor elements. What JSON has no number for goes in a string:
 * NaN, the infinities, integers above INT64_MAX, and as a last resort the element's bits. */
#include "compiler/frontends/json/elements.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static tvmb_dtype bits_dtype(tvmb_dtype dtype)
{
    static const tvmb_dtype by_size[] = {
        [1] = TVMB_U8, [2] = TVMB_U16, [4] = TVMB_U32, [8] = TVMB_U64};
    return by_size[tvmb_dtype_size(dtype)];
}

static uint64_t bits_of(tvmb_dtype dtype, const void *elements, int64_t index)
{
    return (uint64_t)scalar_load(bits_dtype(dtype), elements, index).i;
}

static uint64_t bits_when_stored(tvmb_dtype dtype, scalar value)
{
    uint64_t element = 0;
    scalar_store(dtype, &element, 0, value);
    return bits_of(dtype, &element, 0);
}

/* ---- Reading ---- */

/* The digits of a string, from `start` to its end. */
static uint64_t read_digits(const field *value, size_t start, int base)
{
    const char *string = field_string(value);
    const char *digits = string + start;
    const char *alphabet = base == 16 ? "0123456789abcdefABCDEF" : "0123456789";
    errno = 0;
    uint64_t number = strtoull(digits, NULL, base);
    if (!digits[0] || digits[strspn(digits, alphabet)] || errno)
        field_fail(value, "%s is not an integer of 64 bits", quoted(value->memory, string));
    return number;
}

static scalar read_integer(const field *value, tvmb_dtype dtype)
{
    bool negative;
    uint64_t magnitude;
    if (json_is_string(value->json)) {
        negative = field_string(value)[0] == '-';
        magnitude = read_digits(value, negative, 10);
    } else {
        int64_t number = field_integer(value);
        negative = number < 0;
        magnitude = negative ? -(uint64_t)number : (uint64_t)number;
    }

    uint64_t highest = dtype == TVMB_BOOL ? 1 : UINT64_MAX >> (64 - 8 * tvmb_dtype_size(dtype));
    uint64_t limit = negative ? 0 : highest;
    if (dtype != TVMB_BOOL && !dtype_is_unsigned(dtype))
        limit = highest / 2 + negative;
    if (magnitude > limit)
        field_fail(value, "%s%" PRIu64 " does not fit in %s", negative ? "-" : "", magnitude,
                   tvmb_dtype_name(dtype));
    return (scalar){.i = (int64_t)(negative ? -magnitude : magnitude)};
}

static scalar read_float(const field *value, tvmb_dtype dtype)
{
    if (json_is_number(value->json)) {
        scalar number = {.f = json_number_value(value->json)};
        if (isinf(scalar_cast(number, TVMB_F64, dtype).f))
            field_fail(value, "%g does not fit in %s", number.f, tvmb_dtype_name(dtype));
        return number;
    }
    const char *word = json_is_string(value->json) ? field_string(value) : "";
    bool negative = word[0] == '-';
    if (strcasecmp(word, "nan") == 0)
        return (scalar){.f = NAN};
    if (strcasecmp(word + negative, "inf") == 0 || strcasecmp(word + negative, "infinity") == 0)
        return (scalar){.f = negative ? -INFINITY : INFINITY};
    field_fail(value, "expected a number, \"nan\", \"inf\" or \"-inf\"");
}

static void read_into(const field *value, tvmb_dtype dtype, void *elements, int64_t index)
{
    scalar element;
    if (json_is_string(value->json) && strncmp(field_string(value), "0x", 2) == 0) {
        element.i = (int64_t)read_digits(value, 2, 16);
        if (bits_when_stored(bits_dtype(dtype), element) != (uint64_t)element.i)
            field_fail(value, "these are too many bits for %s", tvmb_dtype_name(dtype));
        dtype = bits_dtype(dtype);
    } else if (dtype == TVMB_BOOL && json_is_boolean(value->json)) {
        element.i = field_bool(value);
    } else {
        element = dtype_is_float(dtype) ? read_float(value, dtype) : read_integer(value, dtype);
    }
    scalar_store(dtype, elements, index, element);
}

scalar element_read(const field *value, tvmb_dtype dtype)
{
    uint64_t element = 0;
    read_into(value, dtype, &element, 0);
    return scalar_load(dtype, &element, 0);
}

/* Visits the elements in row-major order, and stores them once the tensor has data. */
static void read_nested(const field *value, const tvmb_view *tensor, int axis, int64_t *next)
{
    if (axis == tensor->rank) {
        if (tensor->data)
            read_into(value, tensor->dtype, tensor->data, *next);
        ++*next;
        return;
    }
    size_t count = field_count(value);
    if ((int64_t)count != tensor->shape[axis])
        field_fail(value, "this array has length %zu, but the first at its depth has %" PRId64,
                   count, tensor->shape[axis]);
    for (size_t i = 0; i < count; i++) {
        field item = {value->memory, json_array_get(value->json, i), value, NULL, i};
        read_nested(&item, tensor, axis + 1, next);
    }
}

tvmb_view elements_read(const field *value, tvmb_dtype dtype)
{
    tvmb_view tensor = {.dtype = dtype};
    for (json_t *first = value->json; json_is_array(first); first = json_array_get(first, 0)) {
        if (tensor.rank == TVMB_MAX_RANK)
            field_fail(value, "the arrays nest deeper than the limit of %d", TVMB_MAX_RANK);
        tensor.shape[tensor.rank++] = (int64_t)json_array_size(first);
    }

    /* Ragged arrays can suggest a huge shape, so count the elements before making room for them. */
    int64_t count = 0;
    read_nested(value, &tensor, 0, &count);
    void *data = arena_allocate(value->memory, (size_t)count, tvmb_dtype_size(dtype));
    tensor = view_dense(data, dtype, tensor.rank, tensor.shape);
    read_nested(value, &tensor, 0, &(int64_t){0});
    return tensor;
}

typedef struct parsing {
    arena *memory;
    const char *literal;
    tvmb_view tensor;
} parsing;

static void parse(void *argument)
{
    parsing *job = argument;
    byte_span content = {(const uint8_t *)job->literal, strlen(job->literal)};
    job->tensor = elements_read(field_parse(job->memory, content), job->tensor.dtype);
}

tvmb_view elements_parse(arena *memory, const char *literal, tvmb_dtype dtype, const char *input)
{
    const char *name = quoted(memory, input);
    parsing job = {memory, literal, {.dtype = dtype}};
    arena_check(memory, status_within(arena_protect(memory, parse, &job), "input %s", name));
    return job.tensor;
}

tvmb_view elements_read_shape(const field *shape, tvmb_dtype dtype)
{
    int64_t sizes[TVMB_MAX_RANK];
    int rank = field_rank(shape);
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] = field_integer(field_item(shape, axis));
    if (!layout_byte_size(TVMB_LAYOUT_STRIDED, dtype, rank, sizes, &(int64_t){0}))
        field_fail(shape, "a size is negative, or the shape is too large");
    return view_dense(NULL, dtype, rank, sizes);
}

/* ---- Writing ---- */

static void write_finite(text *out, tvmb_dtype dtype, double number)
{
    if (number == trunc(number) && fabs(number) < 1e15) {
        /* JSON's -0 is the integer zero. */
        text_append(out, "%.0f%s", number, number == 0 && signbit(number) ? ".0" : "");
        return;
    }
    char digits[40];
    for (int precision = 1; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, number);
        if (scalar_cast((scalar){.f = strtod(digits, NULL)}, TVMB_F64, dtype).f == number)
            break;
    }
    /* The host program may have chosen a locale whose decimal point is something else. */
    size_t whole = strspn(digits, "-0123456789");
    const char *rest = digits + whole + strcspn(digits + whole, "0123456789e");
    text_append(out, "%.*s%s%s", (int)whole, digits, isdigit((unsigned char)*rest) ? "." : "",
                rest);
}

void element_write(text *out, tvmb_dtype dtype, const void *elements, int64_t index)
{
    scalar value = scalar_load(dtype, elements, index);
    uint64_t bits = bits_of(dtype, elements, index);
    if (dtype == TVMB_BOOL)
        text_append(out, "%s", value.i ? "true" : "false");
    else if (dtype == TVMB_U64 && value.i < 0)
        text_append(out, "\"%" PRIu64 "\"", bits);
    else if (!dtype_is_float(dtype))
        text_append(out, "%" PRId64, value.i);
    else if (isfinite(value.f))
        write_finite(out, dtype, value.f);
    else if (isinf(value.f))
        text_append(out, "\"%s\"", value.f < 0 ? "-inf" : "inf");
    else if (bits == bits_when_stored(dtype, (scalar){.f = NAN}))
        text_append(out, "\"nan\"");
    else
        text_append(out, "\"0x%" PRIx64 "\"", bits);
}
