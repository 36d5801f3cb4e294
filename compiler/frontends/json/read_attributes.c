/* Reads the attributes of any op from the keys of its node, by the op's schema. */
#include "compiler/frontends/json/form.h"

static function_id read_function(const field *name)
{
    function_id function = function_from_name(field_string(name));
    if (function == FN_COUNT)
        field_fail(name, "%s is no elementwise op", quoted(name->memory, field_string(name)));
    return function;
}

static void read_step_operands(const field *entry, program_step *step)
{
    const field *operands = field_optional(entry, "inputs");
    const function_info *info = &function_table[step->function];
    if (field_count(operands) != (size_t)info->arity)
        field_fail(entry, "%s takes %d inputs, not %zu", info->name, info->arity,
                   field_count(operands));
    for (int i = 0; i < info->arity; i++) {
        const field *operand = field_item(operands, i);
        int64_t earlier = field_integer(operand);
        if (earlier < 0 || earlier >= (int64_t)entry->index)
            field_fail(operand, "expected the position of an earlier step");
        step->operands[i] = (uint8_t)earlier;
    }
}

static program_step read_step(const field *entry, const program_step *earlier)
{
    function_id function = read_function(field_member(entry, "op"));
    const char *keys[] = {"op", "inputs", "dtype", "value"};
    field_allow_keys(entry, keys,
                     2 + function_names_its_dtype(function) + (function == FN_CONSTANT));

    program_step step = {.function = function};
    read_step_operands(entry, &step);
    if (function_names_its_dtype(function))
        step.dtype = field_dtype(field_member(entry, "dtype"));
    else if (function_compares(function))
        step.dtype = TVMB_BOOL;
    else
        step.dtype = earlier[step.operands[function_table[function].arity - 1]].dtype;

    if (function == FN_INPUT)
        step.value.i = (int64_t)entry->index;
    if (function == FN_CONSTANT)
        step.value = element_read(field_member(entry, "value"), step.dtype);
    return step;
}

static program read_program(const field *entries)
{
    size_t count = field_count(entries);
    if (count > PROGRAM_MAX_STEPS)
        field_fail(entries, "a program has at most %d steps", PROGRAM_MAX_STEPS);
    program_step *steps = ARENA_NEW(entries->memory, program_step, count);
    for (size_t i = 0; i < count; i++)
        steps[i] = read_step(field_item(entries, i), steps);
    return (program){count ? steps : NULL, (int64_t)count};
}

static int_list read_list(const json_scope *scope, const field *entries, bool dims)
{
    int_list list = {.count = field_rank(entries)};
    for (int i = 0; i < list.count; i++) {
        const field *entry = field_item(entries, i);
        list.at[i] = dims ? json_read_dim(scope, entry) : field_integer(entry);
    }
    return list;
}

static void read_attribute(const json_scope *scope, const field *value, const attribute_info *info,
                           void *place)
{
    switch (info->kind) {
    case ATTRIBUTE_INT:
        *(int64_t *)place = field_integer(value);
        break;
    case ATTRIBUTE_BOOL:
        *(int64_t *)place = field_bool(value);
        break;
    case ATTRIBUTE_CHOICE:
        *(int64_t *)place = field_choice(value, info->choices);
        break;
    case ATTRIBUTE_DTYPE:
        *(int64_t *)place = field_dtype(value);
        break;
    case ATTRIBUTE_FLOAT:
        *(double *)place = element_read(value, TVMB_F64).f;
        break;
    case ATTRIBUTE_DIM:
        *(dim *)place = json_read_dim(scope, value);
        break;
    case ATTRIBUTE_INTS:
    case ATTRIBUTE_DIMS:
        *(int_list *)place = read_list(scope, value, info->kind == ATTRIBUTE_DIMS);
        break;
    case ATTRIBUTE_PROGRAM:
        *(program *)place = read_program(value);
        break;
    }
}

void *json_read_attributes(const json_scope *scope, const field *node, const op_info *info)
{
    char *attributes = arena_allocate(node->memory, 1, info->attributes_size);
    for (const attribute_info *entry = info->schema; entry && entry->name; entry++) {
        /* No dtype is zero, so that attribute has no default. */
        const field *value = entry->kind == ATTRIBUTE_DTYPE ? field_member(node, entry->name)
                                                            : field_optional(node, entry->name);
        if (value)
            read_attribute(scope, value, entry, attributes + entry->offset);
    }
    return attributes;
}
