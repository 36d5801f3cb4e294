/* Reads a zip archive from its end: a closing record leads to the directory, whose entries lead to
 * the members. A number too large for its field is all ones there, and stands in a zip64 record. */
#include "tools/cli/zip.h"

#include "kernels/base/magic.h"

#include <limits.h>
#include <string.h>

#ifdef TVMB_HAVE_ZLIB
#define ZLIB_CONST
#include <zlib.h>
#endif

/* The fixed part of each record, in bytes. */
enum {
    MEMBER_SIZE = 30,
    ENTRY_SIZE = 46,
    END_SIZE = 22,
    LOCATOR_SIZE = 20,
    WIDE_END_SIZE = 56,
};

enum {
    WIDE_NUMBERS_TAG = 1,
    METHOD_STORED = 0,
    METHOD_DEFLATED = 8,
    MAX_DEFLATE_RATIO = 1032, /* two bits can stand for 258 bytes */
};

typedef struct archive {
    arena *memory;
    const char *path;
    byte_span content;
} archive;

static _Noreturn void refuse(const archive *file, const char *reason)
{
    arena_throw(file->memory, status_error(TVMB_INVALID_ARGUMENT, "%s: %s", file->path, reason));
}

static _Noreturn void refuse_damage(const archive *file)
{
    refuse(file, "the zip archive is damaged");
}

static byte_span part(const archive *file, byte_span whole, uint64_t start, uint64_t size)
{
    if (start > whole.size || size > whole.size - start)
        refuse_damage(file);
    return (byte_span){whole.data + start, size};
}

static uint64_t number_at(const archive *file, byte_span whole, uint64_t start, size_t width)
{
    uint64_t number = 0;
    memcpy(&number, part(file, whole, start, width).data, width);
    return number;
}

static byte_span record_at(const archive *file, uint64_t start, size_t size, const char *signature)
{
    byte_span record = part(file, file->content, start, size);
    if (!magic_at(record, 0, signature))
        refuse_damage(file);
    return record;
}

bool zip_detect(byte_span content)
{
    return magic_at(content, 0, "PK\3\4") || magic_at(content, 0, "PK\5\6");
}

/* ---- The directory ---- */

/* Only a comment can follow the closing record. */
static size_t find_end(const archive *file)
{
    for (size_t back = END_SIZE; back <= file->content.size && back <= END_SIZE + UINT16_MAX;
         back++) {
        if (magic_at(file->content, file->content.size - back, "PK\5\6"))
            return file->content.size - back;
    }
    refuse(file, "the zip archive is truncated");
}

/* Gives where the first entry starts. */
static uint64_t find_directory(const archive *file, uint64_t *count)
{
    byte_span content = file->content;
    size_t end = find_end(file);
    if (end < LOCATOR_SIZE || !magic_at(content, end - LOCATOR_SIZE, "PK\6\7")) {
        *count = number_at(file, content, end + 10, 2);
        return number_at(file, content, end + 16, 4);
    }
    uint64_t start = number_at(file, content, end - LOCATOR_SIZE + 8, 8);
    byte_span wide_end = record_at(file, start, WIDE_END_SIZE, "PK\6\6");
    *count = number_at(file, wide_end, 32, 8);
    return number_at(file, wide_end, 48, 8);
}

/* An entry's extras are blocks, each after a tag and a size. */
static byte_span find_wide_numbers(const archive *file, byte_span extras)
{
    for (size_t at = 0; at + 4 <= extras.size;) {
        byte_span block = part(file, extras, at + 4, number_at(file, extras, at + 2, 2));
        if (number_at(file, extras, at, 2) == WIDE_NUMBERS_TAG)
            return block;
        at += 4 + block.size;
    }
    return (byte_span){0};
}

/* The wide numbers are those that did not fit, in the order of these calls. */
static uint64_t take_number(const archive *file, byte_span entry, size_t start, byte_span *wide)
{
    uint64_t number = number_at(file, entry, start, 4);
    if (number != UINT32_MAX)
        return number;
    number = number_at(file, *wide, 0, 8);
    *wide = part(file, *wide, 8, wide->size - 8);
    return number;
}

/* Moves `at` on to the next entry. */
static zip_member read_entry(const archive *file, uint64_t *at)
{
    byte_span content = file->content;
    byte_span entry = record_at(file, *at, ENTRY_SIZE, "PK\1\2");
    byte_span name = part(file, content, *at + ENTRY_SIZE, number_at(file, entry, 28, 2));
    *at += ENTRY_SIZE + name.size;
    byte_span extras = part(file, content, *at, number_at(file, entry, 30, 2));
    *at += extras.size + number_at(file, entry, 32, 2);

    byte_span wide = find_wide_numbers(file, extras);
    uint64_t size = take_number(file, entry, 24, &wide);
    uint64_t stored_size = take_number(file, entry, 20, &wide);
    uint64_t start = take_number(file, entry, 42, &wide);
    byte_span header = record_at(file, start, MEMBER_SIZE, "PK\3\4");
    start += MEMBER_SIZE + number_at(file, header, 26, 2) + number_at(file, header, 28, 2);
    return (zip_member){
        .name = memcpy(arena_allocate(file->memory, name.size + 1, 1), name.data, name.size),
        .stored = part(file, content, start, stored_size),
        .size = size,
        .checksum = (uint32_t)number_at(file, entry, 16, 4),
        .method = (uint16_t)number_at(file, entry, 10, 2),
        .encrypted = number_at(file, entry, 8, 2) & 1,
    };
}

zip_members zip_list(arena *memory, byte_span content, const char *path)
{
    archive file = {memory, path, content};
    uint64_t count;
    uint64_t at = find_directory(&file, &count);
    zip_members members = {0};
    /* Members that shared their bytes could make a small archive as large as they liked. */
    for (size_t unclaimed = content.size; members.count < count;) {
        zip_member member = read_entry(&file, &at);
        if (member.stored.size > unclaimed)
            refuse_damage(&file);
        unclaimed -= member.stored.size;
        ARRAY_PUSH(memory, members, member);
    }
    return members;
}

/* ---- Members ---- */

#ifdef TVMB_HAVE_ZLIB

/* zlib counts in unsigned ints, so it is handed both buffers a piece at a time. */
static uInt piece(uint64_t left)
{
    return left < UINT_MAX ? (uInt)left : UINT_MAX;
}

static byte_span inflated(const archive *file, uint64_t size)
{
    if (size / MAX_DEFLATE_RATIO > file->content.size)
        refuse_damage(file);
    uint8_t *bytes = arena_allocate(file->memory, size, 1);
    z_stream stream = {.next_in = file->content.data, .next_out = bytes};
    int result = inflateInit2(&stream, -MAX_WBITS); /* negative for a stream with no header */
    while (result == Z_OK) {
        stream.avail_in = piece(file->content.size - stream.total_in);
        stream.avail_out = piece(size - stream.total_out);
        result = inflate(&stream, Z_NO_FLUSH);
    }
    byte_span written = {bytes, stream.total_out};
    inflateEnd(&stream);
    if (result == Z_MEM_ERROR)
        arena_throw(file->memory, status_out_of_memory());
    if (result != Z_STREAM_END)
        refuse_damage(file);
    return written;
}

static bool has_checksum(byte_span content, uint32_t checksum)
{
    return crc32_z(0, content.data, content.size) == checksum;
}

#else

static byte_span inflated(const archive *file, uint64_t size)
{
    (void)size;
    refuse(file, "it is compressed, and this tvmb was built without zlib; use numpy.savez");
}

static bool has_checksum(byte_span content, uint32_t checksum)
{
    (void)content;
    (void)checksum;
    return true;
}

#endif

byte_span zip_extract(arena *memory, const zip_member *member, const char *path)
{
    archive file = {memory, path, member->stored};
    if (member->encrypted)
        refuse(&file, "it is encrypted");
    if (member->method != METHOD_STORED && member->method != METHOD_DEFLATED)
        refuse(&file, "it is compressed by a method other than deflate");
    byte_span content =
        member->method == METHOD_STORED ? member->stored : inflated(&file, member->size);
    if (content.size != member->size || !has_checksum(content, member->checksum))
        refuse_damage(&file);
    return content;
}
