/* Typed access to a parsed JSON document, with errors that give the place. */
#include "compiler/frontends/json/field.h"

#include "compiler/frontends/json/document.h"
#include "kernels/base/dtype.h"
#include "kernels/base/magic.h"

#include <math.h>
#include <string.h>

/* For the slips of those who type JSON as they would Python, known by where Jansson stopped. */
static const char *syntax_advice(const json_error_t *error)
{
    static const struct {
        const char *signs[4];
        const char *advice;
    } slips[] = {
        {{"near 'NaN'", "near 'nan'", "near 'Infinity'", "near 'inf'"},
         " (write \"nan\", \"inf\" and \"-inf\" as strings)"},
        {{"near 'True'", "near 'False'"}, " (write true and false in lower case)"},
        {{"near '/'", "near '#'"}, " (JSON has no comments)"},
        {{"near '`'"}, " (remove the Markdown fence)"},
        {{"near '''"}, " (write strings in double quotes)"},
        {{"near '.'", "near '+'"}, " (a number starts with a digit or a minus)"},
        {{"unexpected token near ']'", "string or '}' expected near '}'"},
         " (no comma may follow the last item)"},
        {{"end of file expected near ','"}, " (write an array in brackets)"},
    };
    if (json_error_code(error) == json_error_numeric_overflow)
        return " (write an integer of this size as a string)";
    for (size_t i = 0; i < COUNT_OF(slips); i++) {
        for (size_t j = 0; j < COUNT_OF(slips[i].signs) && slips[i].signs[j]; j++) {
            if (strstr(error->text, slips[i].signs[j]))
                return slips[i].advice;
        }
    }
    return "";
}

static const field *parse(arena *memory, byte_span content, bool is_one_line)
{
    if (magic_at(content, 0, "\xef\xbb\xbf"))
        content = (byte_span){content.data + 3, content.size - 3};

    json_error_t error;
    json_t *json = document_parse(memory, content, &error);
    if (!json) {
        const char *line = is_one_line ? "" : arena_format(memory, "line %d, ", error.line);
        arena_throw(memory, status_error(TVMB_INVALID_MODEL, "%scolumn %d: %s%s", line,
                                         error.column, error.text, syntax_advice(&error)));
    }
    return arena_copy(memory, &(field){.memory = memory, .json = json}, sizeof(field));
}

const field *field_parse(arena *memory, byte_span content)
{
    return parse(memory, content, false);
}

const field *field_parse_line(arena *memory, byte_span line)
{
    return parse(memory, line, true);
}

static bool is_plain_key(const char *key)
{
    return key[0] && !key[strspn(key, "abcdefghijklmnopqrstuvwxyz_")];
}

const char *field_path(const field *value)
{
    if (!value->parent)
        return "";
    const char *outer = field_path(value->parent);
    if (!value->key)
        return arena_format(value->memory, "%s[%zu]", outer, value->index);
    const char *key = is_plain_key(value->key) ? value->key : quoted(value->memory, value->key);
    return arena_format(value->memory, "%s%s%s", outer, outer[0] ? "." : "", key);
}

void field_fail(const field *value, const char *format, ...)
{
    const char *path = field_path(value);
    va_list arguments;
    va_start(arguments, format);
    tvmb_status status = status_error_list(TVMB_INVALID_MODEL, format, arguments);
    va_end(arguments);
    arena_throw(value->memory, path[0] ? status_within(status, "%s", path) : status);
}

static _Noreturn void fail_kind(const field *value, const char *expected)
{
    static const char *const kinds[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "an array", [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number",  [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null",
    };
    field_fail(value, "expected %s, not %s", expected, kinds[json_typeof(value->json)]);
}

static const char *joined(arena *memory, const char *const *words, size_t count)
{
    const char *list = "";
    for (size_t i = 0; i < count; i++)
        list = arena_format(memory, "%s%s%s", list, i ? ", " : "", words[i]);
    return list;
}

static size_t position_among(const char *word, const char *const *words, size_t count)
{
    size_t position = 0;
    while (position < count && strcmp(word, words[position]) != 0)
        position++;
    return position;
}

void field_require_object(const field *object)
{
    if (!json_is_object(object->json))
        fail_kind(object, "an object");
}

const field *field_optional(const field *object, const char *key)
{
    field_require_object(object);
    field member = {object->memory, json_object_get(object->json, key), object, key};
    return member.json ? arena_copy(object->memory, &member, sizeof member) : NULL;
}

const field *field_member(const field *object, const char *key)
{
    const field *member = field_optional(object, key);
    if (!member)
        field_fail(object, "the key \"%s\" is missing", key);
    return member;
}

void field_allow_keys(const field *object, const char *const *keys, size_t count)
{
    field_require_object(object);
    const char *key;
    json_t *member;
    json_object_foreach (object->json, key, member) {
        if (position_among(key, keys, count) == count)
            field_fail(object, "unknown key %s; the keys here are %s", quoted(object->memory, key),
                       joined(object->memory, keys, count));
    }
}

size_t field_count(const field *array)
{
    if (!array)
        return 0;
    if (!json_is_array(array->json))
        fail_kind(array, "an array");
    return json_array_size(array->json);
}

const field *field_item(const field *array, size_t index)
{
    field item = {array->memory, json_array_get(array->json, index), array, NULL, index};
    return arena_copy(array->memory, &item, sizeof item);
}

int field_rank(const field *array)
{
    size_t count = field_count(array);
    if (count > TVMB_MAX_RANK)
        field_fail(array, "%zu entries are more than the limit of %d", count, TVMB_MAX_RANK);
    return (int)count;
}

const char *field_string(const field *value)
{
    if (!json_is_string(value->json))
        fail_kind(value, "a string");
    return json_string_value(value->json);
}

bool field_bool(const field *value)
{
    if (!json_is_boolean(value->json))
        fail_kind(value, "true or false");
    return json_is_true(value->json);
}

int64_t field_integer(const field *value)
{
    if (json_is_integer(value->json))
        return json_integer_value(value->json);
    if (!json_is_real(value->json))
        fail_kind(value, "an integer");
    double number = json_real_value(value->json);
    if (number != trunc(number))
        field_fail(value, "expected an integer, not %g", number);
    if (fabs(number) >= 0x1p53)
        field_fail(value, "%g may have been rounded; write all its digits, with no point", number);
    return (int64_t)number;
}

int field_choice(const field *value, const char *const *choices)
{
    const char *word = field_string(value);
    size_t count = 0;
    while (choices[count])
        count++;
    size_t position = position_among(word, choices, count);
    if (position == count)
        field_fail(value, "%s is none of %s", quoted(value->memory, word),
                   joined(value->memory, choices, count));
    return (int)position;
}

tvmb_dtype field_dtype(const field *value)
{
    const char *names[TVMB_F64 - TVMB_BOOL + 2] = {0};
    for (tvmb_dtype dtype = TVMB_BOOL; dtype <= TVMB_F64; dtype++)
        names[dtype - TVMB_BOOL] = tvmb_dtype_name(dtype);
    return (tvmb_dtype)(TVMB_BOOL + field_choice(value, names));
}
