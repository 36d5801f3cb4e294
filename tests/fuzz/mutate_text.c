/* Changes to MLIR, JSON and the headers of tensor files, a number, word, item or line at a time. */
#include "kernels/base/status.h"
#include "tests/fuzz/mutation.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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

/* A whole run of such characters, anywhere in a text that is not empty. */
static byte_span run_within(byte_span text, uint64_t *random, bool (*belongs)(int))
{
    size_t start = random_below(random, text.size);
    for (int tries = 0; tries < 64 && !belongs(text.data[start]); tries++)
        start = random_below(random, text.size);
    size_t end = start;
    while (start > 0 && belongs(text.data[start - 1]))
        start--;
    while (end < text.size && belongs(text.data[end]))
        end++;
    return (byte_span){text.data + start, end - start};
}

static byte_span random_run(mutation *file, bool (*belongs)(int))
{
    return run_within(span_at(file, 0, file->size), &file->random, belongs);
}

/* Replaces a run with one that follows the same few characters in the donor, as the name of one op
 * or dtype does another's. */
static void graft_run(mutation *file, bool (*belongs)(int))
{
    const size_t context = 4;
    byte_span old = random_run(file, belongs);
    for (int tries = 0; tries < 64 && offset_of(file, old) >= context; tries++) {
        byte_span run = run_within(file->donor, &file->random, belongs);
        if ((size_t)(run.data - file->donor.data) >= context &&
            memcmp(run.data - context, old.data - context, context) == 0) {
            replace(file, old, run);
            return;
        }
    }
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
    } else if (file->donor.size) {
        graft_run(file, kind);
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
