/* What the parts of the JSON writer share. Jansson would give every number a line of its own and
 * seventeen digits, so the text is laid out here, a node to a line. */
#ifndef TVMB_COMPILER_FRONTENDS_JSON_WRITER_H
#define TVMB_COMPILER_FRONTENDS_JSON_WRITER_H

#include "compiler/frontends/json/form.h"
#include "compiler/frontends/json/safetensors.h"

#include <string.h>

typedef struct writer {
    const ir_module *module;
    const char *path;
    arena memory; /* not the module's, which saving leaves as it is */
    text out;
    int depth;
    const char **names; /* by value id */
    table names_taken;  /* in this function */
    named_tensors weights;
    table weights_taken;
    staged_file graph;
} writer;

/* Whether the string is new to the table, which then holds it. */
static inline bool claim(writer *w, table *taken, const char *string)
{
    return table_put(&w->memory, taken, string, strlen(string))->number++ == 0;
}

/* ---- Layout ---- */

static inline void new_line(writer *w)
{
    text_append(&w->out, "\n%*s", 2 * w->depth, "");
}

/* Begins item `index` of an array on this line. */
static inline void separate(writer *w, size_t index)
{
    if (index)
        text_append(&w->out, ", ");
}

/* Begins item `index` of an array or object on a line of its own. */
static inline void item_line(writer *w, size_t index)
{
    if (index)
        text_append(&w->out, ",");
    new_line(w);
}

static inline void open_block(writer *w, const char *opening)
{
    text_append(&w->out, "%s", opening);
    w->depth++;
}

static inline void close_block(writer *w, const char *closing)
{
    w->depth--;
    new_line(w);
    text_append(&w->out, "%s", closing);
}

static inline void write_key(writer *w, const char *key)
{
    text_append(&w->out, ", \"%s\": ", key);
}

static inline void write_string(writer *w, const char *key, const char *string)
{
    write_key(w, key);
    text_append_quoted(&w->out, string);
}

/* ---- write_attributes.c ---- */

void json_write_dim(writer *w, dim value);
/* Writes null for the axes that are not in the mask. */
void json_write_dims(writer *w, const dim *dims, int count, unsigned mask);
void json_write_attributes(writer *w, const ir_node *node);

/* ---- write_nodes.c ---- */

/* The key "nodes" and its array. It names their values, and gathers their weights. */
void json_write_nodes(writer *w, const ir_region *region);

#endif
