/* Zip archives, as far as NumPy's .npz needs them: stored or deflated members, and zip64. */
#ifndef TVMB_TOOLS_CLI_ZIP_H
#define TVMB_TOOLS_CLI_ZIP_H

#include "compiler/ir/arena.h"

typedef struct zip_member {
    const char *name;
    byte_span stored; /* within the archive */
    uint64_t size;    /* once extracted */
    uint32_t checksum;
    uint16_t method;
    bool encrypted;
} zip_member;

typedef ARRAY(zip_member) zip_members;

bool zip_detect(byte_span content);
/* Errors begin with `path`. */
zip_members zip_list(arena *memory, byte_span content, const char *path);
/* The result may point into the archive. Errors begin with `path`. */
byte_span zip_extract(arena *memory, const zip_member *member, const char *path);

#endif
