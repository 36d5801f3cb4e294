/* Finding, before anything is lowered, every op and type that a program needs and tvmb lacks. */
#include "compiler/frontends/stablehlo/frame.h"

#include <string.h>

enum {
    MAX_LISTED = 40
};

typedef struct survey {
    hlo_importer *importer;
    arena *memory;
    ARRAY(const hlo_function *) reached;
    ARRAY(const char *) lacking;
    table reached_names;
    table lacking_names;
} survey;

static bool is_new(survey *s, table *seen, const char *key)
{
    return table_put(s->memory, seen, key, strlen(key))->number++ == 0;
}

static void note_lacking(survey *s, const char *what, hlo_position position)
{
    if (is_new(s, &s->lacking_names, what))
        ARRAY_PUSH(s->memory, s->lacking,
                   arena_format(s->memory, "%s (line %zu, column %zu)", what, position.line,
                                position.column));
}

static void reach(survey *s, const char *name, hlo_position position)
{
    const hlo_function *function = hlo_find_function(s->importer, name);
    if (!function)
        arena_throw(s->memory,
                    status_error(TVMB_INVALID_MODEL, "line %zu, column %zu: @%s is not defined",
                                 position.line, position.column, name ? name : ""));
    if (is_new(s, &s->reached_names, function->name))
        ARRAY_PUSH(s->memory, s->reached, function);
}

static void survey_values(survey *s, const hlo_values *values, hlo_position position)
{
    for (size_t i = 0; i < values->count; i++) {
        if (values->at[i].type->unsupported)
            note_lacking(s, values->at[i].type->unsupported, position);
    }
}

static void survey_region(survey *s, const hlo_region *region, hlo_position position)
{
    survey_values(s, &region->arguments, position);
    for (size_t i = 0; i < region->operations.count; i++) {
        const hlo_operation *operation = region->operations.at[i];
        if (!hlo_operator_of(s->importer, operation))
            note_lacking(s, hlo_operator_name(s->memory, operation), operation->position);
        survey_values(s, &operation->results, operation->position);
        for (size_t j = 0; j < operation->regions.count; j++)
            survey_region(s, operation->regions.at[j], operation->position);

        const char *callee = hlo_callee_name(s->importer, operation);
        const hlo_attributes *computations = hlo_called_computations(operation);
        if (callee)
            reach(s, callee, operation->position);
        for (size_t j = 0; computations && j < computations->count; j++)
            reach(s, computations->at[j].word, operation->position);
    }
}

void hlo_require_support(hlo_importer *importer, const hlo_function *const *entries, size_t count)
{
    survey s = {importer, &importer->job->module->memory};
    for (size_t i = 0; i < count; i++)
        reach(&s, entries[i]->name, entries[i]->position);
    for (size_t i = 0; i < s.reached.count; i++)
        survey_region(&s, s.reached.at[i]->body, s.reached.at[i]->position);
    if (!s.lacking.count)
        return;

    text message = {0};
    text_append(&message, "unsupported ops or types: ");
    for (size_t i = 0; i < s.lacking.count && i < MAX_LISTED; i++)
        text_append(&message, "%s%s", i ? ", " : "", s.lacking.at[i]);
    if (s.lacking.count > MAX_LISTED)
        text_append(&message, " and %zu more", s.lacking.count - MAX_LISTED);
    arena_throw(s.memory, text_to_error(&message, TVMB_UNSUPPORTED));
}
