/* What the parts of the JSON front end share. docs/json.md describes the form. */
#ifndef TVMB_COMPILER_FRONTENDS_JSON_FORM_H
#define TVMB_COMPILER_FRONTENDS_JSON_FORM_H

#include "compiler/frontends/json/elements.h"
#include "compiler/ir/control.h"

enum {
    JSON_FORM_VERSION = 1
};

/* The names that one region defines. */
typedef struct json_scope {
    ir_builder *b;
    const table *weights; /* of tvmb_view, by name; NULL if the graph has no file of them */
    const struct json_scope *outer;
    table values;
    table symbols;
} json_scope;

/* ---- Names: scope.c ---- */

/* Numbers take the dtype of the last named operand, if `numbers` allows them. */
ir_values json_read_operands(const json_scope *scope, const field *operands, bool numbers);
ir_value *json_read_operand(const json_scope *scope, const field *operand);
void json_define_value(json_scope *scope, const field *name, ir_value *value);
/* Each entry is a name, or an object with a name and a shape. `owner` is blamed for a wrong count.
 */
void json_define_values(json_scope *scope, const field *owner, const char *key, ir_values values);

dim json_read_dim(const json_scope *scope, const field *entry);
void json_define_symbol(json_scope *scope, const field *name, dim value);
/* The name, if the entry of a shape is just a symbol that has no meaning yet; else NULL. */
const char *json_new_symbol(const json_scope *scope, const field *entry);
/* Makes an entry of a shape true of a size, by defining its symbol or by checking it. */
void json_match_size(json_scope *scope, const field *entry, dim size);

/* ---- Attributes: read_attributes.c ---- */

void *json_read_attributes(const json_scope *scope, const field *node, const op_info *info);

static inline bool function_names_its_dtype(function_id function)
{
    return function == FN_INPUT || function == FN_CONSTANT || function == FN_CAST ||
           function == FN_BITCAST;
}

/* ---- Nodes: read_nodes.c ---- */

void json_read_nodes(json_scope *scope, const field *nodes);

#endif
