/* Reading the elements of constants: nested lists, splats, hexadecimal strings and resources. */
#include "compiler/frontends/stablehlo/text/parser.h"
#include "kernels/base/checked.h"

#include <string.h>

void store_number(parser *p, written_number number, tvmb_dtype dtype, void *element)
{
    if (dtype_is_float(dtype) && !number.is_hex) {
        scalar_store(dtype, element, 0, (scalar){.f = number.value});
        return;
    }
    /* MLIR's integers have no sign of their own, so an i8 may be written 255 as well as -1. */
    size_t size = tvmb_dtype_size(dtype);
    uint64_t highest = dtype == TVMB_BOOL ? 1 : UINT64_MAX >> (64 - 8 * size);
    if (number.is_negative)
        highest = dtype_is_unsigned(dtype) || dtype_is_float(dtype) ? 0 : highest / 2 + 1;
    if (number.is_float || number.magnitude > highest)
        scan_fail(p, "the number before this is not a value of %s", tvmb_dtype_name(dtype));
    uint64_t bits = number.is_negative && dtype != TVMB_BOOL ? -number.magnitude : number.magnitude;
    memcpy(element, &bits, size);
}

static size_t element_count(parser *p, const hlo_type *type)
{
    int64_t size = (int64_t)tvmb_dtype_size(type->dtype);
    int64_t bytes;
    if (type->rank < 0 || !checked_product(type->rank, type->shape, size, &bytes))
        scan_fail(p, "a constant needs a fixed shape that fits in memory, not %s",
                  hlo_type_string(p->memory, type));
    return (size_t)(bytes / size);
}

/* ---- Hexadecimal ---- */

/* Without branches, so that it vectorises: a model's weights are hundreds of megabytes of these. */
static inline bool decode_run(const uint8_t *restrict digits, size_t size, uint8_t *restrict bytes)
{
    uint8_t invalid = 0;
    for (size_t i = 0; i < size; i++) {
        uint8_t high = digits[2 * i];
        uint8_t low = digits[2 * i + 1];
        invalid |= ((uint8_t)(high - '0') > 9) & ((uint8_t)((high | 0x20) - 'a') > 5);
        invalid |= ((uint8_t)(low - '0') > 9) & ((uint8_t)((low | 0x20) - 'a') > 5);
        bytes[i] = (uint8_t)(((high & 15) + 9 * (high >> 6)) << 4 | ((low & 15) + 9 * (low >> 6)));
    }
    return !invalid;
}

/* At -O2, gcc only vectorises a loop whose length it knows. */
static bool decode_hex(const uint8_t *digits, size_t size, uint8_t *bytes)
{
    enum {
        RUN = 64
    };
    bool is_valid = true;
    for (; size >= RUN; size -= RUN, digits += 2 * RUN, bytes += RUN)
        is_valid &= decode_run(digits, RUN, bytes);
    return is_valid && decode_run(digits, size, bytes);
}

/* Leaves the parser before the string, which is where errors about its bytes should point. */
static byte_span peek_hex_string(parser *p, size_t skipped_bytes)
{
    const char *first = p->at;
    byte_span digits = scan_raw_string(p);
    p->at = first;
    size_t prefix = 2 + 2 * skipped_bytes;
    if (digits.size < prefix || digits.size % 2 || memcmp(digits.data, "0x", 2) != 0)
        scan_fail(p, "expected 0x and then two hexadecimal digits for each byte");
    size_t size = (digits.size - prefix) / 2;
    uint8_t *bytes = arena_allocate(p->memory, size / sizeof(scalar) + 1, sizeof(scalar));
    if (!decode_hex(digits.data + prefix, size, bytes))
        scan_fail(p, "this string holds something other than hexadecimal digits");
    return (byte_span){bytes, size};
}

/* MLIR has written bools both eight to a byte and one to a byte. */
static bool take_bools(parser *p, hlo_tensor *tensor, byte_span bytes, size_t count)
{
    bool is_packed = bytes.size != count && bytes.size == (count + 7) / 8;
    tensor->is_splat = bytes.size == 1 && !is_packed;
    if (!is_packed && !tensor->is_splat && bytes.size != count)
        return false;
    uint8_t *bools = ARENA_NEW(p->memory, uint8_t, is_packed ? count : bytes.size);
    for (size_t i = 0; i < (is_packed ? count : bytes.size); i++)
        bools[i] = is_packed ? bytes.data[i / 8] >> i % 8 & 1 : bytes.data[i] != 0;
    tensor->data = bools;
    return true;
}

static void take_bytes(parser *p, hlo_tensor *tensor, byte_span bytes)
{
    size_t count = element_count(p, tensor->type);
    size_t size = tvmb_dtype_size(tensor->type->dtype);
    tensor->data = bytes.data;
    tensor->is_splat = bytes.size == size;
    if (tensor->type->dtype == TVMB_BOOL ? !take_bools(p, tensor, bytes, count)
                                         : !tensor->is_splat && bytes.size != count * size)
        scan_fail(p, "%s takes %zu bytes, but this string has %zu",
                  hlo_type_string(p->memory, tensor->type), count * size, bytes.size);
}

/* ---- Lists ---- */

static void read_element(parser *p, tvmb_dtype dtype, void *element)
{
    written_number number = {.magnitude = dtype == TVMB_BOOL && scan_accept(p, "true")};
    if (!number.magnitude && (dtype != TVMB_BOOL || !scan_accept(p, "false")))
        number = scan_number(p);
    store_number(p, number, dtype, element);
}

/* Returns where the next element goes. */
static char *read_list(parser *p, const hlo_type *type, int axis, char *next)
{
    if (axis == type->rank) {
        read_element(p, type->dtype, next);
        return next + tvmb_dtype_size(type->dtype);
    }
    size_t count = 0;
    size_t expected = (size_t)type->shape[axis];
    scan_expect(p, "[");
    while (scan_next_item(p, "]", &count) && count <= expected)
        next = read_list(p, type, axis + 1, next);
    if (count != expected)
        scan_fail(p, "axis %d of %s needs %zu elements, but the list has %s", axis,
                  hlo_type_string(p->memory, type), expected, count < expected ? "fewer" : "more");
    return next;
}

static void read_elements(parser *p, hlo_tensor *tensor)
{
    const hlo_type *type = tensor->type;
    size_t count = element_count(p, type);
    if (scan_peek(p) == '"') {
        take_bytes(p, tensor, peek_hex_string(p, 0));
        scan_raw_string(p);
        return;
    }
    tensor->is_splat = scan_peek(p) != '[' && (count > 0 || scan_peek(p) != '>');
    if (!tensor->is_splat && count > (size_t)(p->end - p->at))
        scan_fail(p, "the text is too short to list the elements of %s",
                  hlo_type_string(p->memory, type));
    char *data =
        arena_allocate(p->memory, tensor->is_splat ? 1 : count + 1, tvmb_dtype_size(type->dtype));
    tensor->data = data;
    if (tensor->is_splat)
        read_element(p, type->dtype, data);
    else if (scan_peek(p) == '[')
        read_list(p, type, 0, data);
}

/* The type comes after the elements, so they are passed over once before they are read. */
const hlo_tensor *parse_dense(parser *p)
{
    scan_expect(p, "<");
    const char *elements = p->at;
    const char *closing = memchr(elements, '>', (size_t)(p->end - elements));
    p->at = closing ? closing : p->end;
    scan_expect(p, ">");
    scan_expect(p, ":");
    hlo_tensor *tensor = ARENA_NEW(p->memory, hlo_tensor, 1);
    tensor->type = parse_plain_type(p);
    if (tensor->type->unsupported)
        return tensor;

    const char *after = p->at;
    p->at = elements;
    read_elements(p, tensor);
    scan_expect(p, ">");
    p->at = after;
    return tensor;
}

/* ---- Resources, which come at the end of the text ---- */

typedef struct waiting_tensor {
    hlo_tensor tensor;
    struct waiting_tensor *next;
} waiting_tensor;

static const char *read_key(parser *p)
{
    return scan_peek(p) == '"' ? scan_string(p) : scan_word(p);
}

const hlo_tensor *parse_dense_resource(parser *p)
{
    scan_expect(p, "<");
    const char *key = read_key(p);
    scan_expect(p, ">");
    scan_expect(p, ":");
    waiting_tensor *waiting = ARENA_NEW(p->memory, waiting_tensor, 1);
    waiting->tensor.type = parse_plain_type(p);
    table_value *entry = table_put(p->memory, &p->resources, key, strlen(key));
    waiting->next = entry->pointer;
    entry->pointer = waiting;
    return &waiting->tensor;
}

static void read_resource(parser *p, const char *key)
{
    enum {
        ALIGNMENT_BYTES = 4 /* before the elements */
    };
    waiting_tensor *waiting = table_get(&p->resources, key, strlen(key)).pointer;
    byte_span bytes = waiting ? peek_hex_string(p, ALIGNMENT_BYTES) : (byte_span){0};
    for (; waiting; waiting = waiting->next) {
        if (!waiting->tensor.type->unsupported)
            take_bytes(p, &waiting->tensor, bytes);
    }
    scan_raw_string(p);
}

static void read_resource_entries(parser *p, const char *closer)
{
    scan_descend(p);
    for (size_t count = 0; scan_next_item(p, closer, &count);) {
        const char *key = read_key(p);
        scan_expect(p, ":");
        if (scan_accept(p, "{"))
            read_resource_entries(p, "}");
        else if (scan_peek(p) == '"')
            read_resource(p, key);
        else
            parse_attribute(p);
    }
    scan_ascend(p);
}

void parse_resources(parser *p)
{
    read_resource_entries(p, "#-}");
}
