/* Lays out and checks the header and section table of a .tvmb file. */
#include "loader/container.h"

#include "kernels/base/hash.h"
#include "kernels/base/integer.h"
#include "kernels/base/machine.h"
#include "kernels/base/magic.h"
#include "kernels/base/status.h"
#include "kernels/base/view.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(file_header) == 32 && sizeof(section_entry) == 32, "no padding in the file");

/* As in PNG, the high bit and the line ends show up a transfer in text mode. */
static const uint8_t magic[8] = {0x89, 'T', 'V', 'M', 'B', '\r', '\n', 0x1a};

const char *section_name(section_type type)
{
    static const char *const names[SECTION_TYPES] = {
        "strings", "constants", "kernels", "functions", "metadata", "tuning", "weights",
    };
    return names[type];
}

uint64_t checksum_of(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}

/* ---- Writing ---- */

tvmb_status container_create(const size_t sizes[SECTION_TYPES], container *file)
{
    section_entry table[SECTION_TYPES];
    size_t end = sizeof(file_header) + sizeof table;
    for (uint32_t type = 0; type < SECTION_TYPES; type++) {
        size_t offset = (size_t)int_round_up((int64_t)end, TENSOR_ALIGNMENT);
        table[type] = (section_entry){.type = type, .offset = offset, .size = sizes[type]};
        end = offset + sizes[type];
    }

    void *bytes;
    if (posix_memalign(&bytes, TENSOR_ALIGNMENT, end))
        return status_out_of_memory();
    machine_prefer_huge_pages(bytes, end);
    *file = (container){bytes, end};
    memset(bytes, 0, table[SECTION_TYPES - 1].offset);

    file_header header = {{0}, FORMAT_VERSION, SECTION_TYPES, end};
    memcpy(header.magic, magic, sizeof magic);
    memcpy(file->bytes, &header, sizeof header);
    memcpy(file->bytes + sizeof header, table, sizeof table);
    for (int type = 0; type < SECTION_TYPES; type++)
        file->sections[type] = file->bytes + table[type].offset;
    return NULL;
}

void container_seal(const container *file)
{
    file_header *header = (file_header *)file->bytes;
    section_entry *table = (section_entry *)(header + 1);
    for (int type = 0; type < SECTION_TYPES; type++)
        table[type].checksum = checksum_of(file->sections[type], table[type].size);
    header->checksum = checksum_of(table, SECTION_TYPES * sizeof *table);
}

/* ---- Reading ---- */

static tvmb_status damaged(const char *how)
{
    return status_error(TVMB_INVALID_MODEL, "the file is damaged: %s", how);
}

static tvmb_status check_magic(byte_span file)
{
    size_t compared = file.size < sizeof magic ? file.size : sizeof magic;
    if (compared && memcmp(file.data, magic, compared) == 0)
        return NULL;
    if (magic_at(file, 0, "\x89TVMB"))
        return damaged("it was copied as text, which changed its line ends");
    TRY(magic_refuse(file, "a .tvmb file"));
    return status_error(TVMB_INVALID_MODEL,
                        "not a .tvmb file; `tvmb compile` makes one from a model");
}

static tvmb_status read_header(byte_span file, file_header *header)
{
    TRY(check_magic(file));
    if (file.size < sizeof *header)
        return status_error(TVMB_INVALID_MODEL, "the file is truncated: it ends in its header");
    memcpy(header, file.data, sizeof *header);

    if (header->version > FORMAT_VERSION) {
        return status_error(TVMB_UNSUPPORTED,
                            "the file has format version %" PRIu32
                            ", but tvmb %s reads up to version %d",
                            header->version, tvmb_version(), FORMAT_VERSION);
    }
    if (header->version == 0)
        return damaged("its format version is 0");
    if (header->file_size > file.size) {
        return status_error(TVMB_INVALID_MODEL,
                            "the file is truncated: it has %zu of its %" PRIu64 " bytes", file.size,
                            header->file_size);
    }

    size_t table_size = header->section_count * sizeof(section_entry);
    if (sizeof *header + table_size > header->file_size)
        return damaged("its section table does not fit in it");
    if (checksum_of(file.data + sizeof *header, table_size) != header->checksum)
        return damaged("its section table has the wrong checksum");
    return NULL;
}

static tvmb_status open_section(byte_span file, const section_entry *entry, bool verify_weights,
                                byte_span sections[SECTION_TYPES])
{
    if (entry->offset > file.size || entry->size > file.size - entry->offset)
        return damaged("a section lies outside it");
    if (entry->offset % TENSOR_ALIGNMENT)
        return damaged("a section is not aligned");
    if (entry->type >= SECTION_TYPES) {
        if (entry->flags & SECTION_OPTIONAL)
            return NULL;
        return status_error(TVMB_UNSUPPORTED,
                            "the file needs section type %" PRIu32 ", which is newer than tvmb %s",
                            entry->type, tvmb_version());
    }
    if (sections[entry->type].data)
        return damaged("a section appears twice");

    byte_span content = {file.data + entry->offset, entry->size};
    bool verify = entry->type != SECTION_WEIGHTS || verify_weights;
    if (verify && checksum_of(content.data, content.size) != entry->checksum) {
        return status_error(TVMB_INVALID_MODEL,
                            "the file is damaged: its %s section has the wrong checksum",
                            section_name(entry->type));
    }
    sections[entry->type] = content;
    return NULL;
}

tvmb_status container_open(byte_span file, bool verify_weights, byte_span sections[SECTION_TYPES])
{
    file_header header = {0};
    TRY(read_header(file, &header));
    file.size = header.file_size;

    memset(sections, 0, SECTION_TYPES * sizeof *sections);
    for (size_t i = 0; i < header.section_count; i++) {
        section_entry entry;
        memcpy(&entry, file.data + sizeof header + i * sizeof entry, sizeof entry);
        TRY(open_section(file, &entry, verify_weights, sections));
    }
    for (int type = 0; type < SECTION_TYPES; type++) {
        if (!sections[type].data) {
            return status_error(TVMB_INVALID_MODEL, "the file is damaged: it has no %s section",
                                section_name(type));
        }
    }
    return NULL;
}
