/* The StableHLO front end: parsing the text, and choosing the functions that users may call. */
#include "compiler/frontends/stablehlo/frame.h"

#include <string.h>

/* The names of the functions that stand for a custom call's regions, which JAX leaves public. */
static table find_computations(arena *memory, const hlo_program *parsed)
{
    table found = {0};
    for (size_t i = 0; i < parsed->functions.count; i++) {
        const hlo_function *function = parsed->functions.at[i];
        for (size_t slot = 0; slot < function->makers.count; slot++) {
            const hlo_operation *maker = function->makers.at[slot];
            const hlo_attributes *names = maker ? hlo_called_computations(maker) : NULL;
            for (size_t j = 0; names && j < names->count && names->at[j].word; j++)
                table_put(memory, &found, names->at[j].word, strlen(names->at[j].word))->number = 1;
        }
    }
    return found;
}

static void add_metadata(ir_module *module, const hlo_attributes *attributes)
{
    static const char prefix[] = "tvmb.";
    for (size_t i = 0; i < attributes->count; i++) {
        const hlo_attribute *attribute = &attributes->at[i];
        if (attribute->kind == HLO_WORD && strncmp(attribute->name, prefix, strlen(prefix)) == 0)
            ir_add_metadata(module, attribute->name, attribute->word);
    }
}

void stablehlo_import(import_job *job)
{
    arena *memory = &job->module->memory;
    const hlo_program *parsed = hlo_parse(memory, job->content);
    table computations = find_computations(memory, parsed);
    ARRAY(const hlo_function *) entries = {0};
    for (size_t i = 0; i < parsed->functions.count; i++) {
        const hlo_function *function = parsed->functions.at[i];
        bool is_entry = function->is_public &&
                        !table_get(&computations, function->name, strlen(function->name)).number;
        if (function->body && (is_entry || parsed->functions.count == 1))
            ARRAY_PUSH(memory, entries, function);
    }
    if (!entries.count)
        arena_throw(memory, status_error(TVMB_INVALID_MODEL, "the text has no public function"));

    bool needs_alias = entries.count == 1 && strcmp(entries.at[0]->name, "main") != 0;
    hlo_importer importer = {
        .job = job,
        .program = parsed,
        .has_one_entry = entries.count == 1 && !needs_alias,
        .is_for_xla = hlo_find_in(&parsed->attributes, "mhlo.num_replicas") != NULL,
    };
    hlo_require_support(&importer, entries.at, entries.count);
    add_metadata(job->module, &parsed->attributes);
    if (needs_alias)
        hlo_add_entry(&importer, entries.at[0], "main");

    /* Every function has an arg0, so where there is a main the user's overrides are for it. */
    import_job as_written = {.module = job->module};
    const hlo_function *main_function = hlo_find_function(&importer, "main");
    bool has_main = main_function && main_function->is_public;
    for (size_t i = 0; i < entries.count; i++) {
        importer.job = has_main && entries.at[i] != main_function ? &as_written : job;
        hlo_add_entry(&importer, entries.at[i], entries.at[i]->name);
    }
}
