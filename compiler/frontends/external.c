/* Weights in other files. What is read here ends up in the outputs, and a model may come in an
 * archive with links of its own, so both a file's name and where it leads are judged. */
#include "compiler/frontends/frontend.h"

#include <string.h>
#include <unistd.h>

static bool leaves_directory(const char *name)
{
    for (const char *part = name; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return true;
        part += length;
    }
    return name[0] == '/';
}

static const char *resolve(arena *memory, const char *path)
{
    char resolved[PATH_MAX];
    arena_check(memory, file_resolve(path, resolved));
    return arena_format(memory, "%s", resolved);
}

/* Of the path's folder, with the slash that ends it. */
static size_t folder_length(const char *path, size_t length)
{
    while (length > 0 && path[length - 1] != '/')
        length--;
    return length;
}

/* Whether `path` is the first `length` characters of `start`, then `next`, then anything. */
static bool continues(const char *path, const char *start, size_t length, const char *next)
{
    return strncmp(path, start, length) == 0 && strncmp(path + length, next, strlen(next)) == 0;
}

static bool has_shared_blobs(arena *memory, const char *cache, size_t length)
{
    const char *mark =
        arena_format(memory, "%.*sblobs/.huggingface-shared-blobs", (int)length, cache);
    return access(mark, F_OK) == 0;
}

/* Hugging Face keeps links in CACHE/KIND--NAME/snapshots. The files are in CACHE/KIND--NAME/blobs,
 * or in CACHE/blobs if repositories share them. An archive may bring a folder "snapshots" of its
 * own, so what lies around that must show itself to be a cache. */
static bool is_cached_for(arena *memory, const char *file, const char *folder)
{
    for (const char *at = folder; (at = strstr(at, "/snapshots/")) != NULL; at++) {
        size_t repository = (size_t)(at - folder);
        size_t cache = folder_length(folder, repository);
        const char *dashes = strstr(folder + cache, "--");
        if (!dashes || dashes > at)
            continue;
        if (continues(file, folder, repository, "/blobs/") ||
            (continues(file, folder, cache, "blobs/") && has_shared_blobs(memory, folder, cache)))
            return true;
    }
    return false;
}

/* Where the model is a link too, its weights may lie beside the real one. */
static bool is_beside(const char *file, const char *model)
{
    size_t length = folder_length(file, strlen(file));
    return length == folder_length(model, strlen(model)) && continues(file, model, length, "");
}

static bool belongs_to_model(const import_job *job, const char *file)
{
    arena *memory = &job->module->memory;
    const char *folder = resolve(memory, arena_format(memory, "%s/", job->directory));
    return strcmp(folder, "/") == 0 || continues(file, folder, strlen(folder), "/") ||
           is_cached_for(memory, file, folder) ||
           (job->path && is_beside(file, resolve(memory, job->path)));
}

typedef struct external_file {
    const import_job *job;
    const char *path;
    byte_span content;
} external_file;

static void map_external_file(void *argument)
{
    external_file *file = argument;
    arena *memory = &file->job->module->memory;
    const char *resolved = resolve(memory, file->path);
    if (!belongs_to_model(file->job, resolved))
        arena_throw(memory,
                    status_error(TVMB_INVALID_MODEL,
                                 "%s is a link that leads outside the model's folder", file->path));
    file->content = arena_map_file(memory, resolved);
    arena_check(memory, status_within(file_refuse_lfs_pointer(file->content), "%s", file->path));
}

byte_span import_external_file(import_job *job, const char *name)
{
    arena *memory = &job->module->memory;
    const byte_span *known = table_get(&job->external_files, name, strlen(name)).pointer;
    if (known)
        return *known;
    if (leaves_directory(name))
        arena_throw(memory,
                    status_error(TVMB_INVALID_MODEL,
                                 "external data \"%s\" lies outside the model's folder", name));
    if (!job->directory)
        arena_throw(memory, status_error(TVMB_NOT_FOUND,
                                         "external data \"%s\" needs the model's folder: read the "
                                         "model from its file, or give a directory",
                                         name));

    external_file *file = ARENA_NEW(memory, external_file, 1);
    *file = (external_file){job, arena_format(memory, "%s/%s", job->directory, name)};
    arena_check(memory,
                status_within(arena_protect(memory, map_external_file, file), "external data"));
    arena_allow(memory, file->content.size);
    table_put(memory, &job->external_files, name, strlen(name))->pointer = &file->content;
    return file->content;
}
