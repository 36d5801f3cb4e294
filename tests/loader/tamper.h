/* A file in memory that a test changes behind its checksums. */
#ifndef TVMB_TESTS_LOADER_TAMPER_H
#define TVMB_TESTS_LOADER_TAMPER_H

#include "loader/container.h"
#include "tests/support/assembler.h"
#include "tests/support/test.h"

#include <stdlib.h>

typedef struct test_file {
    uint8_t *bytes; /* for free() */
    size_t size;
    file_header *header;
    section_entry *table;
} test_file;

static inline test_file file_of(const image *content)
{
    test_file file;
    assert_ok(image_write(content, &file.bytes, &file.size));
    file.header = (file_header *)file.bytes;
    file.table = (section_entry *)(file.header + 1);
    return file;
}

static inline void repair_checksums(const test_file *file)
{
    for (section_entry *entry = file->table; entry < file->table + SECTION_TYPES; entry++) {
        if (entry->offset <= file->size && entry->size <= file->size - entry->offset)
            entry->checksum = checksum_of(file->bytes + entry->offset, entry->size);
    }
    file->header->checksum = checksum_of(file->table, SECTION_TYPES * sizeof(section_entry));
}

/* Whether the bytes load. */
static inline tvmb_status try_loading(const void *bytes, size_t size, bool verify_weights)
{
    tvmb_load_options options = {sizeof options, .verify_weights = verify_weights};
    tvmb_executable *executable;
    tvmb_status status = tvmb_executable_load_memory(bytes, size, &options, &executable);
    tvmb_executable_release(executable);
    return status;
}

/* A fixed sequence for each seed (xorshift64*). */
static inline uint32_t next_random(uint64_t *seed)
{
    *seed ^= *seed >> 12;
    *seed ^= *seed << 25;
    *seed ^= *seed >> 27;
    return (uint32_t)((*seed * UINT64_C(2685821657736338717)) >> 32);
}

#endif
