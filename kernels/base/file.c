/* Files, through POSIX. */
#define _XOPEN_SOURCE 700 /* NOLINT(bugprone-reserved-identifier): for realpath */
#include "kernels/base/file.h"

#include "kernels/base/status.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The error in errno, as "cannot <action> <path>: <reason>". */
static tvmb_status system_error(const char *action, const char *path)
{
    int number = errno;
    char reason[128];
    if (strerror_r(number, reason, sizeof reason) != 0)
        snprintf(reason, sizeof reason, "error %d", number);
    tvmb_code code = number == ENOENT   ? TVMB_NOT_FOUND
                     : number == ENOMEM ? TVMB_OUT_OF_MEMORY
                                        : TVMB_IO_ERROR;
    return status_error(code, "cannot %s %s: %s", action, path, reason);
}

static tvmb_status refuse_irregular(const struct stat *facts, const char *action, const char *path)
{
    if (S_ISREG(facts->st_mode))
        return NULL;
    const char *kind = S_ISDIR(facts->st_mode)    ? "a directory"
                       : S_ISFIFO(facts->st_mode) ? "a pipe, not a regular file"
                                                  : "not a regular file";
    return status_error(TVMB_IO_ERROR, "cannot %s %s: it is %s", action, path, kind);
}

static tvmb_status map_descriptor(int descriptor, const char *path, byte_span *mapping)
{
    struct stat facts;
    if (fstat(descriptor, &facts) != 0)
        return system_error("read", path);
    TRY(refuse_irregular(&facts, "read", path));
    if (facts.st_size == 0)
        return NULL;
    void *data = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED) /* NOLINT(performance-no-int-to-ptr) */
        return system_error("map", path);
    *mapping = (byte_span){data, (size_t)facts.st_size};
    return NULL;
}

tvmb_status file_map(const char *path, byte_span *mapping)
{
    *mapping = (byte_span){0};
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return system_error("open", path);
    tvmb_status status = map_descriptor(descriptor, path, mapping);
    close(descriptor);
    return status;
}

void file_unmap(byte_span mapping)
{
    if (mapping.size > 0)
        munmap((void *)mapping.data, mapping.size);
}

tvmb_status file_resolve(const char *path, char resolved[PATH_MAX])
{
    return realpath(path, resolved) ? NULL : system_error("open", path);
}

/* Creates a file in the folder of `path`, so that renaming it stays within one file system. */
static int create_beside(const char *path, char temporary[PATH_MAX])
{
    static atomic_uint serial;
    const char *slash = strrchr(path, '/');
    int folder_length = slash ? (int)(slash + 1 - path) : 0;
    for (;;) {
        int length = snprintf(temporary, PATH_MAX, "%.*s.tvmb-%ld-%u.tmp", folder_length, path,
                              (long)getpid(), atomic_fetch_add(&serial, 1));
        if (length < 0 || length >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return -1;
        }
        int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
}

static bool write_all(int descriptor, byte_span part)
{
    const size_t most = 16 << 20; /* a signal's handler waits until a write has ended */
    while (part.size > 0) {
        ssize_t written = write(descriptor, part.data, part.size < most ? part.size : most);
        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0)
            part = (byte_span){part.data + written, part.size - (size_t)written};
    }
    return true;
}

tvmb_status file_stage(staged_file *staged, const char *path, const byte_span *parts, size_t count)
{
    /* A rename would put a plain file in the place of a device or a pipe. */
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists)
        TRY(refuse_irregular(&old, "write", path));

    int descriptor = create_beside(path, staged->temporary);
    if (descriptor < 0)
        return system_error("write", path);
    staged->path = path;
    if (exists) /* some file systems have no modes to keep */
        (void)fchmod(descriptor, old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));

    tvmb_status status = NULL;
    for (size_t i = 0; i < count && !status; i++) {
        if (!write_all(descriptor, parts[i]))
            status = system_error("write", path);
    }
    /* After a power cut, the rename may have reached the disk and the content not. That loses
     * something only if there is an old file, so only then is the wait worth it. */
    if (!status && exists && fsync(descriptor) != 0 && errno != EINVAL)
        status = system_error("write", path);
    if (close(descriptor) != 0 && !status)
        status = system_error("write", path);
    return status;
}

tvmb_status file_commit(staged_file *staged, tvmb_status so_far)
{
    if (!so_far && rename(staged->temporary, staged->path) != 0)
        so_far = system_error("write", staged->path);
    if (so_far && staged->path)
        unlink(staged->temporary);
    return so_far;
}

tvmb_status file_replace(const char *path, const byte_span *parts, size_t count)
{
    staged_file staged = {0};
    return file_commit(&staged, file_stage(&staged, path, parts, count));
}

tvmb_status file_refuse_lfs_pointer(byte_span content)
{
    static const char opening[] = "version https://git-lfs.github.com/spec/";
    if (content.size < strlen(opening) || memcmp(content.data, opening, strlen(opening)) != 0)
        return NULL;
    return status_error(TVMB_INVALID_MODEL, "this is a Git LFS pointer, not the file itself; "
                                            "run `git lfs pull` in its repository");
}
