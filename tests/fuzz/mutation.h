/* Changes that know a format. A blind one nearly always breaks a checksum, a length or the syntax,
 * and so tries only the reader's first checks. */
#ifndef TVMB_TESTS_FUZZ_MUTATION_H
#define TVMB_TESTS_FUZZ_MUTATION_H

#include "kernels/base/file.h"

enum {
    LONGEST_PART = 4096 /* that one change handles */
};

/* A file being changed in place. */
typedef struct mutation {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
    uint64_t random;
    /* Makes a blind change, and gives the new size. */
    size_t (*scramble)(uint8_t *bytes, size_t size, size_t capacity);
    byte_span donor; /* another file of the format, to take a part from; may be empty */
} mutation;

void mutate_executable(mutation *file);
void mutate_protobuf(mutation *file);
void mutate_text(mutation *file);
void mutate_npy(mutation *file);
void mutate_safetensors(mutation *file);
/* For any format of little-endian fields. */
void mutate_numbers(mutation *file);

/* From 0 to `count` - 1; 0 if `count` is. */
size_t random_below(uint64_t *random, size_t count);
/* Small, or at the edge of some range. */
int64_t odd_number(uint64_t *random);
double odd_float(uint64_t *random);
/* An odd number, or one near `old`. */
int64_t changed_number(uint64_t *random, int64_t old);

/* Puts `part`, which may lie in the file, in place of `removed` bytes at `start`, if it fits. */
void splice(mutation *file, size_t start, size_t removed, byte_span part);
/* Scrambles `size` bytes at `start`, which may become more or fewer. */
void scramble_part(mutation *file, size_t start, size_t size);

static inline byte_span span_at(const mutation *file, size_t start, size_t end)
{
    return (byte_span){file->bytes + start, end - start};
}

static inline size_t offset_of(const mutation *file, byte_span part)
{
    return (size_t)(part.data - file->bytes);
}

static inline void replace(mutation *file, byte_span old, byte_span part)
{
    splice(file, offset_of(file, old), old.size, part);
}

#endif
