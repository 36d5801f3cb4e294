/* What the changes to every format are made of, and the changes to text and protobuf. */
#include "tests/fuzz/mutation.h"

#include "kernels/base/integer.h"
#include "kernels/base/status.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_PART = 4096,
    LONGEST_VARINT = 10,
    MOST_FIELDS = 256,
};

/* Knuth's MMIX generator. */
size_t random_below(uint64_t *random, size_t count)
{
    *random = *random * 6364136223846793005U + 1442695040888963407U;
    return count ? (*random >> 32) % count : 0;
}

int64_t odd_number(uint64_t *random)
{
    static const int edges[] = {4, 6, 8, 16, 20, 30, 31, 31, 32, 32, 40, 48, 60, 61, 62, 63, 63};
    if (random_below(random, 2))
        return (int64_t)random_below(random, 17) - 3;
    uint64_t edge = UINT64_C(1) << edges[random_below(random, COUNT_OF(edges))];
    edge += random_below(random, 3) - 1;
    return (int64_t)(random_below(random, 4) ? edge : -edge);
}

double odd_float(uint64_t *random)
{
    static const double edges[] = {NAN, INFINITY, -INFINITY, 3e38, -3e38, 1e-40, 1e300, -0.0, 0.5};
    if (random_below(random, 2))
        return (double)odd_number(random);
    return edges[random_below(random, COUNT_OF(edges))];
}

int64_t changed_number(uint64_t *random, int64_t old)
{
    return random_below(random, 3) ? odd_number(random)
                                   : int_add(old, (int64_t)random_below(random, 5) - 2);
}

void splice(mutation *file, size_t start, size_t removed, byte_span text)
{
    uint8_t copy[LONGEST_PART];
    if (text.size > sizeof copy || file->size - removed + text.size > file->capacity)
        return;
    memcpy(copy, text.data, text.size);
    uint8_t *at = file->bytes + start;
    memmove(at + text.size, at + removed, file->size - start - removed);
    memcpy(at, copy, text.size);
    file->size = file->size - removed + text.size;
}

void scramble_part(mutation *file, size_t start, size_t size)
{
    uint8_t part[LONGEST_PART];
    if (size > sizeof part / 2) {
        start += random_below(&file->random, size - sizeof part / 2);
        size = sizeof part / 2;
    }
    memcpy(part, file->bytes + start, size);
    splice(file, start, size, (byte_span){part, file->scramble(part, size, size + size / 2 + 8)});
}

void mutate_numbers(mutation *file)
{
    size_t width = (size_t)2 << random_below(&file->random, 3);
    int64_t number = odd_number(&file->random);
    if (file->size < width || random_below(&file->random, 2))
        scramble_part(file, 0, file->size);
    else
        memcpy(file->bytes + random_below(&file->random, file->size - width + 1), &number, width);
}

static byte_span span_at(const mutation *file, size_t start, size_t end)
{
    return (byte_span){file->bytes + start, end - start};
}

static size_t offset_of(const mutation *file, byte_span part)
{
    return (size_t)(part.data - file->bytes);
}

static void replace(mutation *file, byte_span old, byte_span text)
{
    splice(file, offset_of(file, old), old.size, text);
}

/* ---- Text ---- */

static bool in_number(int character)
{
    return isdigit(character);
}

static bool in_word(int character)
{
    return isalnum(character) || character == '_';
}

static bool in_line(int character)
{
    return character != '\n';
}

static bool in_item(int character)
{
    return !strchr(",[](){}<>", character);
}

/* A whole run of such characters, anywhere in the file. */
static byte_span random_run(mutation *file, bool (*belongs)(int))
{
    size_t start = random_below(&file->random, file->size);
    for (int tries = 0; tries < 64 && !belongs(file->bytes[start]); tries++)
        start = random_below(&file->random, file->size);
    size_t end = start;
    while (start > 0 && belongs(file->bytes[start - 1]))
        start--;
    while (end < file->size && belongs(file->bytes[end]))
        end++;
    return span_at(file, start, end);
}

/* A size that changes wherever it occurs keeps the types of a program in step. */
static void replace_each(mutation *file, byte_span old, byte_span text, bool (*belongs)(int))
{
    uint8_t wanted[32];
    if (old.size == 0 || old.size > sizeof wanted)
        return;
    memcpy(wanted, old.data, old.size);
    for (size_t at = file->size - old.size + 1; at-- > 0;) {
        size_t end = at + old.size;
        if (end <= file->size && memcmp(file->bytes + at, wanted, old.size) == 0 &&
            (at == 0 || !belongs(file->bytes[at - 1])) &&
            (end == file->size || !belongs(file->bytes[end])))
            splice(file, at, old.size, text);
    }
}

static void change_digits(mutation *file)
{
    char digits[32];
    int length = snprintf(digits, sizeof digits, "%" PRId64, odd_number(&file->random));
    byte_span text = {(const uint8_t *)digits, (size_t)length};
    if (random_below(&file->random, 2))
        replace(file, random_run(file, in_number), text);
    else
        replace_each(file, random_run(file, in_number), text, in_number);
}

/* Drops or repeats a run, with the separator before it. */
static void drop_or_repeat(mutation *file, bool (*belongs)(int))
{
    byte_span run = random_run(file, belongs);
    if (offset_of(file, run) > 0)
        run = (byte_span){run.data - 1, run.size + 1};
    if (random_below(&file->random, 2))
        splice(file, offset_of(file, run), 0, run);
    else
        replace(file, run, span_at(file, 0, 0));
}

void mutate_text(mutation *file)
{
    static bool (*const kinds[])(int) = {in_word, in_word, in_item, in_line};
    bool (*kind)(int) = kinds[random_below(&file->random, COUNT_OF(kinds))];
    size_t choice = file->size ? random_below(&file->random, 8) : 0;
    if (choice == 0) {
        file->size = file->scramble(file->bytes, file->size, file->capacity);
    } else if (choice == 1) {
        byte_span run = random_run(file, kind);
        scramble_part(file, offset_of(file, run), run.size);
    } else if (choice == 2) {
        drop_or_repeat(file, kind);
    } else if (choice <= 4) {
        byte_span old = random_run(file, kind);
        replace(file, old, random_run(file, kind));
    } else {
        change_digits(file);
    }
}

/* Changes the text that follows a little-endian length, and mends the length. */
static void mutate_header(mutation *file, size_t length_at, size_t length_size)
{
    size_t start = length_at + length_size;
    uint64_t length = UINT64_MAX;
    if (file->size >= start)
        memcpy(memset(&length, 0, sizeof length), file->bytes + length_at, length_size);
    if (length > LONGEST_PART || start + length > file->size) {
        file->size = file->scramble(file->bytes, file->size, file->capacity);
        return;
    }
    uint8_t text[LONGEST_PART];
    mutation header = {memcpy(text, file->bytes + start, length), length, sizeof text, file->random,
                       file->scramble};
    mutate_text(&header);
    file->random = header.random;
    splice(file, start, length, (byte_span){text, header.size});
    memcpy(file->bytes + length_at, &header.size, length_size);
}

void mutate_npy(mutation *file)
{
    bool is_first_version = file->size > 6 && file->bytes[6] == 1;
    mutate_header(file, 8, is_first_version ? sizeof(uint16_t) : sizeof(uint32_t));
}

void mutate_safetensors(mutation *file)
{
    mutate_header(file, 0, sizeof(uint64_t));
}

/* ---- Protobuf ---- */

enum {
    WIRE_VARINT = 0,
    WIRE_EIGHT_BYTES = 1,
    WIRE_SIZED = 2,
    WIRE_FOUR_BYTES = 5,
};

/* Offsets in the file. The number is a varint's value, or a sized field's length. */
typedef struct wire_field {
    size_t start, number_at, content, end;
    uint64_t number;
    int type;
} wire_field;

static uint64_t take_varint(const mutation *file, size_t *at)
{
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && (*at)++ < file->size; shift += 7) {
        number |= (uint64_t)(file->bytes[*at - 1] & 0x7f) << shift;
        if (file->bytes[*at - 1] < 0x80)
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
static size_t split_fields(const mutation *file, size_t at, size_t end, wire_field *fields)
{
    size_t count = 0;
    for (; at < end && count < MOST_FIELDS; at = fields[count++].end) {
        wire_field *field = &fields[count];
        *field = (wire_field){at};
        field->type = (int)(take_varint(file, &at) & 7);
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

static bool mutate_message(mutation *file, size_t start, size_t end)
{
    wire_field fields[MOST_FIELDS];
    size_t count = split_fields(file, start, end, fields);
    if (count == 0)
        return false;
    /* The longer of two fields is taken, since it has more within it. */
    const wire_field *field = &fields[random_below(&file->random, count)];
    const wire_field *other = &fields[random_below(&file->random, count)];
    if (other->end - other->start > 2 * (field->end - field->start) + 16)
        field = other;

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
    if (!mutate_message(file, 0, file->size))
        file->size = file->scramble(file->bytes, file->size, file->capacity);
}
