/* Checking, comparing and printing attributes by their schema. */
#include "kernels/ops/attributes.h"

#include "kernels/base/hash.h"

#include <inttypes.h>
#include <string.h>

static const void *field_of(const attribute_info *field, const void *attributes)
{
    return (const char *)attributes + field->offset;
}

/* The bytes that a field's value consists of. */
typedef struct content {
    const void *bytes;
    size_t size;
} content;

static content content_of(const attribute_info *field, const void *attributes)
{
    const void *value = field_of(field, attributes);
    if (field->kind == ATTRIBUTE_INTS || field->kind == ATTRIBUTE_DIMS) {
        const int_list *list = value;
        return (content){list->at, (size_t)list->count * sizeof *list->at};
    }
    if (field->kind == ATTRIBUTE_PROGRAM) {
        const program *code = value;
        return (content){code->steps, (size_t)code->count * sizeof *code->steps};
    }
    return (content){value, sizeof(int64_t)};
}

static tvmb_status verify_list(const int_list *list)
{
    if (list->count < 0 || list->count > TVMB_MAX_RANK)
        return status_error(TVMB_INVALID_MODEL, "a list has at most %d entries, not %" PRId64,
                            TVMB_MAX_RANK, list->count);
    return NULL;
}

static tvmb_status verify_number(const attribute_info *field, int64_t number)
{
    int64_t low = 0;
    int64_t high = 1;
    if (field->kind == ATTRIBUTE_DTYPE) {
        low = TVMB_BOOL;
        high = TVMB_F64;
    } else if (field->kind == ATTRIBUTE_CHOICE) {
        high = 0;
        while (field->choices[high + 1])
            high++;
    }
    if (number < low || number > high)
        return status_error(TVMB_INVALID_MODEL, "%" PRId64 " is not one of its values", number);
    return NULL;
}

static tvmb_status verify_field(const attribute_info *field, const void *value)
{
    switch (field->kind) {
    case ATTRIBUTE_BOOL:
    case ATTRIBUTE_CHOICE:
    case ATTRIBUTE_DTYPE:
        return verify_number(field, *(const int64_t *)value);
    case ATTRIBUTE_INTS:
    case ATTRIBUTE_DIMS:
        return verify_list(value);
    case ATTRIBUTE_PROGRAM:
        return program_verify(*(const program *)value);
    default:
        return NULL;
    }
}

tvmb_status attributes_verify(const attribute_info *schema, const void *attributes)
{
    for (const attribute_info *field = schema; field->name; field++) {
        tvmb_status status = verify_field(field, field_of(field, attributes));
        if (status)
            return status_within(status, "attribute \"%s\"", field->name);
    }
    return NULL;
}

int attributes_find_dims(const attribute_info *schema, void *attributes,
                         dim *slots[ATTRIBUTES_MAX_DIMS])
{
    int count = 0;
    for (const attribute_info *field = schema; field->name; field++) {
        if (field->kind != ATTRIBUTE_DIM && field->kind != ATTRIBUTE_DIMS)
            continue;
        content dims = content_of(field, attributes);
        for (size_t i = 0; i < dims.size / sizeof(dim); i++)
            slots[count++] = (dim *)dims.bytes + i;
    }
    return count;
}

bool attributes_equal(const attribute_info *schema, const void *left, const void *right)
{
    for (const attribute_info *field = schema; field->name; field++) {
        content a = content_of(field, left);
        content b = content_of(field, right);
        if (a.size != b.size || (a.size > 0 && memcmp(a.bytes, b.bytes, a.size) != 0))
            return false;
    }
    return true;
}

uint64_t attributes_hash(const attribute_info *schema, const void *attributes, uint64_t seed)
{
    for (const attribute_info *field = schema; field->name; field++) {
        content value = content_of(field, attributes);
        seed = XXH3_64bits_withSeed(value.size > 0 ? value.bytes : "", value.size, seed);
    }
    return seed;
}

static void print_dims(text *out, const dim_list *list, dim_printer *print_dim, const void *state)
{
    text_append(out, "[");
    for (int i = 0; i < list->count; i++) {
        text_append(out, "%s", i ? ", " : "");
        print_dim(out, list->at[i], state);
    }
    text_append(out, "]");
}

static void print_value(text *out, const attribute_info *field, const void *value,
                        dim_printer *print_dim, const void *state)
{
    const int64_t *number = value;
    const int_list *list = value;
    switch (field->kind) {
    case ATTRIBUTE_INT:
        text_append(out, "%" PRId64, *number);
        break;
    case ATTRIBUTE_BOOL:
        text_append(out, "true");
        break;
    case ATTRIBUTE_CHOICE:
        text_append(out, "%s", field->choices[*number]);
        break;
    case ATTRIBUTE_DTYPE:
        text_append(out, "%s", tvmb_dtype_name((tvmb_dtype)*number));
        break;
    case ATTRIBUTE_FLOAT:
        text_append(out, "%g", *(const double *)value);
        break;
    case ATTRIBUTE_INTS:
        text_append_integers(out, list->at, (int)list->count);
        break;
    case ATTRIBUTE_DIM:
        print_dim(out, *number, state);
        break;
    case ATTRIBUTE_DIMS:
        print_dims(out, list, print_dim, state);
        break;
    case ATTRIBUTE_PROGRAM:
        text_append(out, "{");
        program_print(out, *(const program *)value);
        text_append(out, "}");
        break;
    }
}

static bool is_default(const attribute_info *field, const void *attributes)
{
    content value = content_of(field, attributes);
    bool is_sequence = field->kind == ATTRIBUTE_INTS || field->kind == ATTRIBUTE_DIMS ||
                       field->kind == ATTRIBUTE_PROGRAM;
    return is_sequence ? value.size == 0 : memcmp(value.bytes, &(int64_t){0}, value.size) == 0;
}

void attributes_print(text *out, const attribute_info *schema, const void *attributes,
                      dim_printer *print_dim, const void *state)
{
    for (const attribute_info *field = schema; field->name; field++) {
        bool is_dim = field->kind == ATTRIBUTE_DIM || field->kind == ATTRIBUTE_DIMS;
        if (is_default(field, attributes) || (is_dim && !print_dim))
            continue;
        text_append(out, " %s=", field->name);
        print_value(out, field, field_of(field, attributes), print_dim, state);
    }
}
