/* Copying modules into one, under new names. Equal weights need no care: a file stores them once.
 */
#include "compiler/combine.h"

#include "compiler/frontends/json/document.h"
#include "compiler/ir/copy.h"

#include <stdlib.h>
#include <string.h>

typedef struct combination {
    const char *const *names;
    tvmb_module *const *modules;
    size_t count;
} combination;

/* What follows the prefix, or NULL if the name does not begin with it. */
static const char *after(const char *prefix, const char *name)
{
    return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : NULL;
}

static const char *within(arena *memory, const char *model, const char *name)
{
    return strcmp(model, "main") == 0 ? name : arena_format(memory, "%s.%s", model, name);
}

static const char *function_within(arena *memory, const char *model, const char *function)
{
    const char *rest = after("main", function);
    return rest && (*rest == '\0' || *rest == '.') ? arena_format(memory, "%s%s", model, rest)
                                                   : within(memory, model, function);
}

/* A calling structure may name the function that gives its first state. */
static const char *structure_within(arena *memory, const char *model, const char *structure)
{
    byte_span content = {(const uint8_t *)structure, strlen(structure)};
    json_t *root = document_parse(memory, content, &(json_error_t){0});
    const char *state = json_string_value(json_object_get(root, "state"));
    if (!state)
        return structure;
    json_t *renamed = json_string(function_within(memory, model, state));
    char *written = json_object_set_new(root, "state", renamed) ? NULL : json_dumps(root, 0);
    if (!written)
        arena_throw(memory, status_out_of_memory());
    arena_defer(memory, free, written);
    return written;
}

static ir_metadata metadata_within(arena *memory, const char *model, ir_metadata entry)
{
    const char *function = after("tvmb.structure.", entry.key);
    if (function)
        entry.value = structure_within(memory, model, entry.value);
    else
        function = after("tvmb.assumptions.", entry.key);
    entry.key = function ? arena_format(memory, "%.*s%s", (int)(function - entry.key), entry.key,
                                        function_within(memory, model, function))
                         : within(memory, model, entry.key);
    return entry;
}

static void add_model(ir_module *combined, const char *model, const ir_module *original)
{
    arena *memory = &combined->memory;
    const char **names = ARENA_NEW(memory, const char *, original->functions.count);
    for (size_t i = 0; i < original->functions.count; i++)
        names[i] = function_within(memory, model, original->functions.at[i]->name);
    ir_copy_functions(combined, original, names);
    for (size_t i = 0; i < original->metadata.count; i++) {
        ir_metadata entry = metadata_within(memory, model, original->metadata.at[i]);
        ir_add_metadata(combined, entry.key, entry.value);
    }
}

/* A module that was read bounds the whole. One from the builder has no files to add to that
 * allowance, so it counts as the memory that it took. */
static void allow_for_built_modules(arena *memory, const combination *job)
{
    bool is_bounded = false;
    size_t built = 0;
    for (size_t i = 0; i < job->count; i++) {
        const arena *part = &job->modules[i]->memory;
        is_bounded |= part->source_size != 0;
        built += part->source_size ? 0 : part->spent;
    }
    if (is_bounded)
        arena_allow(memory, built);
}

static void fill_combined(ir_module *combined, void *argument)
{
    const combination *job = argument;
    allow_for_built_modules(&combined->memory, job);
    for (size_t i = 0; i < job->count; i++)
        ir_reserve_symbols(combined, job->modules[i]);
    for (size_t i = 0; i < job->count; i++)
        add_model(combined, job->names[i], job->modules[i]);
}

tvmb_status combine_modules(const char *const *names, tvmb_module *const *modules, size_t count,
                            tvmb_module **combined)
{
    combination job = {names, modules, count};
    return ir_module_create(modules[0]->registry, fill_combined, &job, combined);
}
