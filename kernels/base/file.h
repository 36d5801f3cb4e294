/* Mapping files, and replacing them in one step. Messages name the path. */
#ifndef TVMB_KERNELS_BASE_FILE_H
#define TVMB_KERNELS_BASE_FILE_H

#include <limits.h>
#include <tvmb/runtime.h>

typedef struct byte_span {
    const uint8_t *data;
    size_t size;
} byte_span;

/* Maps a regular file read-only. An empty file gives an empty span. */
TVMB_MUST_USE tvmb_status file_map(const char *path, byte_span *mapping);
void file_unmap(byte_span mapping);

/* The absolute path of a file or folder that exists, with every link followed. */
TVMB_MUST_USE tvmb_status file_resolve(const char *path, char resolved[PATH_MAX]);

/* Writes the parts one at a time under a temporary name, then renames it to `path`. */
TVMB_MUST_USE tvmb_status file_replace(const char *path, const byte_span *parts, size_t count);

/* The two halves of file_replace, for files that belong together. Starts as {0}. */
typedef struct staged_file {
    const char *path; /* NULL unless the temporary file exists */
    char temporary[PATH_MAX];
} staged_file;

TVMB_MUST_USE tvmb_status file_stage(staged_file *staged, const char *path, const byte_span *parts,
                                     size_t count);
/* Must follow. Renames the file into place or, given a failure, removes it and passes that on. */
TVMB_MUST_USE tvmb_status file_commit(staged_file *staged, tvmb_status so_far);

/* Fails, saying how to get the real file, if `content` is a Git LFS pointer. */
TVMB_MUST_USE tvmb_status file_refuse_lfs_pointer(byte_span content);

#endif
