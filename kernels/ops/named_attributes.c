/* Reading and setting attributes by name, for callers that cannot see the structs. */
#include "kernels/ops/ops.h"

#include <string.h>

const attribute_info *attributes_find(const attribute_info *schema, const char *name)
{
    while (schema->name && strcmp(schema->name, name) != 0)
        schema++;
    return schema->name ? schema : NULL;
}

static bool is_list(const attribute_info *field)
{
    return field->kind == ATTRIBUTE_INTS || field->kind == ATTRIBUTE_DIMS;
}

tvmb_attribute tvmb_op_attribute(const tvmb_op *op, const void *attributes, const char *name)
{
    const attribute_info *field = attributes_find(op->schema, name);
    if (!field || field->kind == ATTRIBUTE_PROGRAM)
        return (tvmb_attribute){0};
    const void *value = (const char *)attributes + field->offset;
    const int_list *list = value;
    if (is_list(field))
        return (tvmb_attribute){field->name, list->at, (size_t)list->count};
    if (field->kind == ATTRIBUTE_FLOAT)
        return (tvmb_attribute){field->name, .real = *(const double *)value};
    const int64_t *number = value;
    return (tvmb_attribute){field->name, number, 1,
                            .word =
                                field->kind == ATTRIBUTE_CHOICE ? field->choices[*number] : NULL};
}

static tvmb_status refuse(const attribute_info *field, const char *wanted)
{
    return status_error(TVMB_INVALID_ARGUMENT, "\"%s\" takes %s", field->name, wanted);
}

static tvmb_status set_choice(const attribute_info *field, const char *word, int64_t *place)
{
    for (*place = 0; word && field->choices[*place]; ++*place) {
        if (strcmp(word, field->choices[*place]) == 0)
            return NULL;
    }
    return status_error(TVMB_INVALID_ARGUMENT, "\"%s\" cannot be \"%s\"", field->name,
                        word ? word : "");
}

static tvmb_status set_field(const attribute_info *field, const tvmb_attribute *given, void *place)
{
    if (field->kind == ATTRIBUTE_PROGRAM)
        return status_error(TVMB_UNSUPPORTED, "\"%s\" is a program, which only fusion makes",
                            field->name);
    if (field->kind == ATTRIBUTE_CHOICE)
        return set_choice(field, given->word, place);
    if (given->word)
        return refuse(field, "no word");

    if (field->kind == ATTRIBUTE_FLOAT) {
        if (given->count)
            return refuse(field, "a real number");
        *(double *)place = given->real;
    } else if (is_list(field)) {
        if (given->count > TVMB_MAX_RANK || given->real != 0)
            return refuse(field, "a list of at most 12 integers");
        int_list *list = place;
        *list = (int_list){(int64_t)given->count};
        for (size_t i = 0; i < given->count; i++)
            list->at[i] = given->integers[i];
    } else {
        if (given->count != 1)
            return refuse(field, "one integer");
        *(int64_t *)place = given->integers[0];
    }
    return NULL;
}

tvmb_status op_set_attributes(const op_info *op, const tvmb_attribute *given, void *attributes)
{
    for (; given && given->name; given++) {
        const attribute_info *field = attributes_find(op->schema, given->name);
        if (!field)
            return status_error(TVMB_INVALID_ARGUMENT, "%s has no attribute \"%s\"", op->name,
                                given->name);
        TRY(set_field(field, given, (char *)attributes + field->offset));
    }
    return NULL;
}
