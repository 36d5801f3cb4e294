/* Changes to one field of a protobuf message, which mend the lengths round it. They need no schema:
 * whatever parses as a message is taken for one. */
#include "tests/fuzz/mutation.h"

#include <string.h>

enum {
    LONGEST_VARINT = 10,
    MOST_FIELDS = 256,
};

enum {
    WIRE_VARINT = 0,
    WIRE_EIGHT_BYTES = 1,
    WIRE_SIZED = 2,
    WIRE_FOUR_BYTES = 5,
};

/* With offsets in its file. The number is a varint's value, or a sized field's length. */
typedef struct wire_field {
    size_t start, number_at, content, end;
    uint64_t key, number;
    int type;
} wire_field;

static uint64_t take_varint(byte_span file, size_t *at)
{
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && (*at)++ < file.size; shift += 7) {
        number |= (uint64_t)(file.data[*at - 1] & 0x7f) << shift;
        if (file.data[*at - 1] < 0x80)
            break;
    }
    return number;
}

static void put_number(mutation *file, const wire_field *field, uint64_t number)
{
    uint8_t varint[LONGEST_VARINT];
    size_t size = 0;
    for (; number >= 0x80; number >>= 7)
        varint[size++] = (uint8_t)(number | 0x80);
    varint[size++] = (uint8_t)number;
    replace(file, span_at(file, field->number_at, field->content), (byte_span){varint, size});
}

/* Counts the fields from `at` to `end`; 0 if that is no message. */
static size_t split_fields(byte_span file, size_t at, size_t end, wire_field *fields)
{
    size_t count = 0;
    for (; at < end && count < MOST_FIELDS; at = fields[count++].end) {
        wire_field *field = &fields[count];
        *field = (wire_field){at};
        field->key = take_varint(file, &at);
        field->type = (int)(field->key & 7);
        field->number_at = at;
        if (field->type == WIRE_VARINT || field->type == WIRE_SIZED)
            field->number = take_varint(file, &at);
        else if (field->type != WIRE_EIGHT_BYTES && field->type != WIRE_FOUR_BYTES)
            return 0;
        const uint64_t sizes[] = {
            [WIRE_EIGHT_BYTES] = 8, [WIRE_SIZED] = field->number, [WIRE_FOUR_BYTES] = 4};
        if (at > end || sizes[field->type] > end - at)
            return 0;
        field->content = at;
        field->end = at + sizes[field->type];
    }
    return count;
}

/* Tensors' elements are most often int64 or float. */
static void change_elements(mutation *file, size_t start, size_t size)
{
    int64_t integer = odd_number(&file->random);
    float single = (float)odd_float(&file->random);
    size_t width = size % 8 == 0 && random_below(&file->random, 4) ? 8 : 4;
    if (size < width || size % width || random_below(&file->random, 4) == 0)
        scramble_part(file, start, size);
    else
        memcpy(file->bytes + start + random_below(&file->random, size / width) * width,
               width == 8 ? (void *)&integer : (void *)&single, width);
}

/* The longer of two is likelier, since it has more within it. */
static const wire_field *random_field(mutation *file, const wire_field *fields, size_t count)
{
    const wire_field *field = &fields[random_below(&file->random, count)];
    const wire_field *other = &fields[random_below(&file->random, count)];
    return other->end - other->start > 2 * (field->end - field->start) + 16 ? other : field;
}

/* Goes down the same path in the file's message and the donor's, and copies a field over: a node,
 * an attribute, an operator's name or an input's type. */
static bool graft_field(mutation *file, const wire_field *message, const wire_field *source)
{
    wire_field own[MOST_FIELDS], donors[MOST_FIELDS];
    size_t count = split_fields(span_at(file, 0, file->size), message->content, message->end, own);
    size_t donor_count = split_fields(file->donor, source->content, source->end, donors);
    if (count == 0 || donor_count == 0)
        return false;
    const wire_field *given = random_field(file, donors, donor_count);
    const wire_field *twin = NULL;
    for (size_t i = 0, seen = 0; i < count; i++) {
        if (own[i].key == given->key && random_below(&file->random, ++seen) == 0)
            twin = &own[i];
    }

    byte_span text = {file->donor.data + given->start, given->end - given->start};
    size_t old_size = file->size;
    if (!twin)
        splice(file, message->end, 0, text);
    else if (twin->type == WIRE_SIZED && random_below(&file->random, 8) &&
             graft_field(file, twin, given))
        put_number(file, twin, twin->number + file->size - old_size);
    else
        replace(file, span_at(file, twin->start, twin->end), text);
    return true;
}

static bool mutate_message(mutation *file, size_t start, size_t end)
{
    wire_field fields[MOST_FIELDS];
    size_t count = split_fields(span_at(file, 0, file->size), start, end, fields);
    if (count == 0)
        return false;
    const wire_field *field = random_field(file, fields, count);
    const wire_field *other = &fields[random_below(&file->random, count)];
    byte_span whole = span_at(file, field->start, field->end);
    size_t old_size = file->size;
    size_t choice = random_below(&file->random, 24);
    if (choice <= 1) {
        splice(file, field->start, choice ? whole.size : 0,
               span_at(file, other->start, other->end));
    } else if (choice == 2) {
        replace(file, whole, span_at(file, 0, 0));
    } else if (field->type == WIRE_VARINT) {
        put_number(file, field, (uint64_t)changed_number(&file->random, (int64_t)field->number));
    } else {
        if (field->type != WIRE_SIZED || !mutate_message(file, field->content, field->end))
            change_elements(file, field->content, field->end - field->content);
        if (field->type == WIRE_SIZED)
            put_number(file, field, field->number + file->size - old_size);
    }
    return true;
}

void mutate_protobuf(mutation *file)
{
    if (!graft_field(file, &(wire_field){.end = file->size},
                     &(wire_field){.end = file->donor.size}) &&
        !mutate_message(file, 0, file->size))
        file->size = file->scramble(file->bytes, file->size, file->capacity);
}
