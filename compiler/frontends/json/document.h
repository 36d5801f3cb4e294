/* Parsing JSON so that running out of memory is always noticed. */
#ifndef TVMB_COMPILER_FRONTENDS_JSON_DOCUMENT_H
#define TVMB_COMPILER_FRONTENDS_JSON_DOCUMENT_H

#include "compiler/ir/arena.h"

#include <jansson.h>

/* The value lives as long as the arena. For bad syntax it is NULL, and `error` is filled in. */
json_t *document_parse(arena *memory, byte_span content, json_error_t *error);

#endif
