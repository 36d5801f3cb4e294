/* The names in a JSON graph: values and symbols, each visible from its definition inward. */
#include "compiler/frontends/json/form.h"

#include <string.h>

/* ---- Values ---- */

static ir_value *read_literal(const json_scope *scope, const field *literal, tvmb_dtype dtype)
{
    return ir_constant(scope->b, dtype, (dim_list){0}, elements_read(literal, dtype).data);
}

ir_value *json_read_operand(const json_scope *scope, const field *operand)
{
    if (json_is_boolean(operand->json))
        return read_literal(scope, operand, TVMB_BOOL);
    if (json_is_number(operand->json))
        field_fail(operand, "nothing gives this number a dtype; make it a \"constant\" node");
    const char *name = field_string(operand);
    for (; scope; scope = scope->outer) {
        ir_value *value = table_get(&scope->values, name, strlen(name)).pointer;
        if (value)
            return value;
    }
    field_fail(operand, "no value named %s is defined before this", quoted(operand->memory, name));
}

ir_values json_read_operands(const json_scope *scope, const field *operands, bool numbers)
{
    size_t count = field_count(operands);
    tvmb_dtype dtype = TVMB_BOOL;
    for (size_t i = 0; numbers && i < count; i++) {
        if (json_is_string(json_array_get(operands->json, i)))
            dtype = json_read_operand(scope, field_item(operands, i))->dtype;
    }

    ir_values values = {0};
    for (size_t i = 0; i < count; i++) {
        const field *operand = field_item(operands, i);
        ir_value *value = json_is_number(operand->json) && dtype != TVMB_BOOL
                              ? read_literal(scope, operand, dtype)
                              : json_read_operand(scope, operand);
        ARRAY_PUSH(operand->memory, values, value);
    }
    return values;
}

void json_define_value(json_scope *scope, const field *name, ir_value *value)
{
    const char *string = field_string(name);
    table_value *place = table_put(name->memory, &scope->values, string, strlen(string));
    if (place->pointer)
        field_fail(name, "%s is already defined", quoted(name->memory, string));
    place->pointer = value;
    if (!value->name)
        value->name = string;
}

static void match_shape(json_scope *scope, const field *shape, const ir_value *value)
{
    if (value->is_list || field_rank(shape) != value->rank)
        field_fail(shape, "this does not describe %s", ir_type_string(scope->b->module, value));
    for (int axis = 0; axis < value->rank; axis++)
        json_match_size(scope, field_item(shape, axis), value->shape[axis]);
}

void json_define_values(json_scope *scope, const field *owner, const char *key, ir_values values)
{
    const field *entries = field_optional(owner, key);
    if (field_count(entries) != values.count)
        field_fail(owner, "\"%s\" must have %zu %s, not %zu", key, values.count,
                   values.count == 1 ? "name" : "names", field_count(entries));
    for (size_t i = 0; i < values.count; i++) {
        const field *entry = field_item(entries, i);
        if (!json_is_object(entry->json)) {
            json_define_value(scope, entry, values.at[i]);
            continue;
        }
        FIELD_ALLOW(entry, "name", "shape");
        json_define_value(scope, field_member(entry, "name"), values.at[i]);
        const field *shape = field_optional(entry, "shape");
        if (shape)
            match_shape(scope, shape, values.at[i]);
    }
}

/* ---- Symbols ---- */

static const dim *find_symbol(const json_scope *scope, const char *name)
{
    for (; scope; scope = scope->outer) {
        const dim *value = table_get(&scope->symbols, name, strlen(name)).pointer;
        if (value)
            return value;
    }
    return NULL;
}

typedef struct formula {
    const json_scope *scope;
    const char *text;
    dim value;
    const char *unknown; /* the first symbol without a meaning, which stood for itself */
} formula;

static dim resolve(void *state, const char *name)
{
    formula *reading = state;
    const dim *known = find_symbol(reading->scope, name);
    if (known)
        return *known;
    if (!reading->unknown)
        reading->unknown = arena_format(reading->scope->b->memory, "%s", name);
    return dim_symbol(reading->scope->b->dims, name);
}

static void parse(void *argument)
{
    formula *reading = argument;
    reading->value = dim_parse(reading->scope->b->dims, reading->text, resolve, reading);
}

static formula read_formula(const json_scope *scope, const field *string)
{
    formula reading = {scope, field_string(string)};
    const char *path = field_path(string);
    tvmb_status status = arena_protect(string->memory, parse, &reading);
    arena_check(string->memory, status_within(status, "%s", path));
    return reading;
}

dim json_read_dim(const json_scope *scope, const field *entry)
{
    if (!json_is_string(entry->json))
        return dim_of(scope->b->dims, field_integer(entry));
    formula reading = read_formula(scope, entry);
    if (reading.unknown)
        field_fail(entry, "no symbol named %s is defined before this",
                   quoted(entry->memory, reading.unknown));
    return reading.value;
}

const char *json_new_symbol(const json_scope *scope, const field *entry)
{
    if (!json_is_string(entry->json))
        return NULL;
    formula reading = read_formula(scope, entry);
    bool alone = reading.unknown && reading.value == dim_symbol(scope->b->dims, reading.unknown);
    return alone ? reading.unknown : NULL;
}

static void put_symbol(json_scope *scope, const char *name, dim value)
{
    dim *kept = arena_copy(scope->b->memory, &value, sizeof value);
    table_put(scope->b->memory, &scope->symbols, name, strlen(name))->pointer = kept;
}

void json_define_symbol(json_scope *scope, const field *name, dim value)
{
    const char *symbol = json_new_symbol(scope, name);
    if (!symbol)
        field_fail(name, "%s is not a new symbol", quoted(name->memory, field_string(name)));
    put_symbol(scope, symbol, value);
}

void json_match_size(json_scope *scope, const field *entry, dim size)
{
    if (json_is_null(entry->json))
        return;
    const char *symbol = json_new_symbol(scope, entry);
    if (symbol) {
        put_symbol(scope, symbol, size);
        return;
    }
    dim stated = json_read_dim(scope, entry);
    if (stated != size)
        ir_require(scope->b, RELATION_EQUAL, size, stated, "axis %zu must have size %s",
                   entry->index, dim_to_string(scope->b->dims, stated));
}
