/* Reading a JSON document. Every value knows the way to it, so each complaint says where it arose.
 * These throw on a value of the wrong kind. */
#ifndef TVMB_COMPILER_FRONTENDS_JSON_FIELD_H
#define TVMB_COMPILER_FRONTENDS_JSON_FIELD_H

#include "compiler/ir/arena.h"

#include <jansson.h>

typedef struct field {
    arena *memory;
    json_t *json;
    const struct field *parent; /* NULL for the document */
    const char *key;            /* NULL for an item of an array */
    size_t index;
} field;

typedef ARRAY(const char *) field_keys;

/* The document, and every string in it, lives as long as the arena. */
const field *field_parse(arena *memory, byte_span content);
/* The same, for a caller that numbers the lines itself. */
const field *field_parse_line(arena *memory, byte_span line);

/* As in "functions[0].nodes[2]". */
const char *field_path(const field *value);
_Noreturn PRINTF_LIKE(2) void field_fail(const field *value, const char *format, ...);

void field_require_object(const field *object);
/* NULL if the object lacks the key. */
const field *field_optional(const field *object, const char *key);
const field *field_member(const field *object, const char *key);
/* Refuses any other key. */
void field_allow_keys(const field *object, const char *const *keys, size_t count);
#define FIELD_ALLOW(object, ...) \
    field_allow_keys((object), (const char *[]){__VA_ARGS__}, COUNT_OF(((char *[]){__VA_ARGS__})))

/* The length of an array; NULL counts as an empty one. */
size_t field_count(const field *array);
const field *field_item(const field *array, size_t index);
/* The length of an array that has an entry for each axis. */
int field_rank(const field *array);

const char *field_string(const field *value);
bool field_bool(const field *value);
/* Also takes a whole number that is written as 3.0. */
int64_t field_integer(const field *value);
/* The position of a string among choices that end with NULL. */
int field_choice(const field *value, const char *const *choices);
tvmb_dtype field_dtype(const field *value);

#endif
