/* Reading regions and the operations in them: the names of values, and the generic form. */
#include "compiler/frontends/stablehlo/text/parser.h"

#include <string.h>

/* Bounds what uses of large tuples can add up to. */
enum {
    MAX_SLOTS = 1 << 24
};

/* ---- Names ---- */

/* What a name stands for: %x:2 names two values. */
typedef struct definition {
    written_values values;
    bool is_visible;
} definition;

written_value new_value(parser *p, const written_type *type, const hlo_operation *maker,
                        hlo_values *list)
{
    written_value value = {(int)p->function->makers.count, type};
    if (p->function->makers.count > MAX_SLOTS)
        scan_fail(p, "a function has over %d values", MAX_SLOTS);
    for (size_t i = 0; i < type->leaves.count; i++) {
        ARRAY_PUSH(p->memory, p->function->makers, maker);
        ARRAY_PUSH(p->memory, *list, (hlo_value){value.slot + (int)i, type->leaves.at[i]});
    }
    return value;
}

static definition *define(parser *p, const char *name)
{
    table_value *entry = table_put(p->memory, &p->names, name, strlen(name));
    if (entry->pointer && ((definition *)entry->pointer)->is_visible)
        scan_fail(p, "%%%s is defined twice", name);
    definition *named = entry->pointer = ARENA_NEW(p->memory, definition, 1);
    named->is_visible = true;
    ARRAY_PUSH(p->memory, p->visible, named);
    return named;
}

void parse_operand(parser *p, draft *d)
{
    scan_peek(p);
    const char *first = p->at;
    const char *name = scan_name(p, '%');
    int64_t index = scan_accept(p, "#") ? scan_integer(p) : 0;
    const definition *named = table_get(&p->names, name, strlen(name)).pointer;
    if (!named || !named->is_visible || (uint64_t)index >= named->values.count) {
        int length = (int)(p->at - first);
        p->at = first;
        p->unknown_op = NULL;
        scan_fail(p, "%.*s is not defined", named ? length : (int)strlen(name) + 1, first);
    }
    ARRAY_PUSH(p->memory, d->operands, named->values.at[index]);
}

/* ---- Operations ---- */

void parse_signature(parser *p, draft *d)
{
    size_t count = 0;
    scan_expect(p, "(");
    for (size_t i = 0; scan_next_item(p, ")", &count) && i < d->operands.count; i++) {
        const char *first = p->at;
        if (!same_written_type(parse_type(p), d->operands.at[i].type)) {
            p->at = first;
            scan_fail(p, "operand %zu was defined with another type than this", i);
        }
    }
    if (count != d->operands.count)
        scan_fail(p, "there are %zu operands, which need a type each", d->operands.count);
    scan_expect(p, "->");
    d->results = parse_bracketed_types(p);
}

static void parse_generic_form(parser *p, draft *d)
{
    hlo_operation *operation = d->operation;
    scan_expect(p, "(");
    for (size_t count = 0; scan_next_item(p, ")", &count);)
        parse_operand(p, d);
    if (scan_accept(p, "<")) {
        parse_optional_dictionary(p, &operation->attributes);
        scan_expect(p, ">");
    }
    if (scan_accept(p, "(")) {
        for (size_t count = 0; scan_next_item(p, ")", &count);)
            ARRAY_PUSH(p->memory, operation->regions, parse_region(p, &(written_arguments){0}));
    }
    parse_optional_dictionary(p, &operation->attributes);
    scan_expect(p, ":");
    parse_signature(p, d);
}

typedef struct result_name {
    const char *name;
    size_t count;
} result_name;

typedef ARRAY(result_name) result_names;

static result_names read_result_names(parser *p, draft *d)
{
    result_names names = {0};
    if (scan_peek(p) != '%')
        return names;
    do {
        const char *name = scan_name(p, '%');
        int64_t count = scan_accept(p, ":") ? scan_integer(p) : 1;
        if (count < 1 || count > MAX_SLOTS)
            scan_fail(p, "%%%s cannot name %lld results", name, (long long)count);
        ARRAY_PUSH(p->memory, names, (result_name){name, (size_t)count});
        d->named_results += (size_t)count;
    } while (scan_accept(p, ","));
    scan_expect(p, "=");
    return names;
}

static void define_results(parser *p, const draft *d, result_names names)
{
    if (names.count && d->named_results != d->results.count)
        scan_fail(p, "%zu results are named, but %s has %zu", d->named_results, d->operation->name,
                  d->results.count);
    d->operation->result_name = names.count == 1 ? names.at[0].name : NULL;
    const written_type *const *type = d->results.at;
    for (size_t i = 0; i < names.count; i++) {
        definition *named = define(p, names.at[i].name);
        for (size_t j = 0; j < names.at[i].count; j++)
            ARRAY_PUSH(p->memory, named->values,
                       new_value(p, *type++, d->operation, &d->operation->results));
    }
    for (size_t i = 0; !names.count && i < d->results.count; i++)
        new_value(p, type[i], d->operation, &d->operation->results);
}

/* Leaves get_tuple_element only the operands that it passes on. */
static void select_tuple_element(parser *p, const draft *d)
{
    const hlo_attribute *index = hlo_find_in(&d->operation->attributes, "index");
    const written_type *tuple = d->operands.count == 1 ? d->operands.at[0].type : NULL;
    if (!tuple || !index || index->kind != HLO_INTEGER || index->integer < 0 ||
        (uint64_t)index->integer + 1 >= tuple->starts.count)
        scan_fail(p, "get_tuple_element needs a tuple and the index of one of its elements");
    const size_t *start = &tuple->starts.at[index->integer];
    if (start[0]) /* a tuple of empty tuples has no array */
        d->operation->operands.at += start[0];
    d->operation->operands.count = start[1] - start[0];
}

static void flatten_operands(parser *p, const draft *d)
{
    for (size_t i = 0; i < d->operands.count; i++) {
        written_value value = d->operands.at[i];
        if (d->operation->operands.count > MAX_SLOTS)
            scan_fail(p, "an operation has over %d operands", MAX_SLOTS);
        for (size_t j = 0; j < value.type->leaves.count; j++)
            ARRAY_PUSH(p->memory, d->operation->operands,
                       (hlo_value){value.slot + (int)j, value.type->leaves.at[j]});
    }
    if (strcmp(d->operation->name, "stablehlo.get_tuple_element") == 0)
        select_tuple_element(p, d);
}

static const hlo_operation *parse_operation(parser *p)
{
    draft d = {ARENA_NEW(p->memory, hlo_operation, 1)};
    hlo_operation *operation = d.operation;
    operation->position = scan_position(p);
    const char *first = p->at;
    result_names names = read_result_names(p, &d);
    if (scan_peek(p) == '"') {
        operation->name = scan_string(p);
        parse_generic_form(p, &d);
    } else {
        if (!scan_sees_word(p))
            scan_expected(p, "an operation");
        operation->name = scan_word(p);
        if (!strchr(operation->name, '.'))
            operation->name = arena_format(p->memory, "func.%s", operation->name);
        parse_pretty_form(p, &d);
    }
    operation->location = parse_optional_location(p);

    const char *after = p->at;
    p->at = first; /* for errors */
    flatten_operands(p, &d);
    define_results(p, &d, names);
    p->at = after;
    return operation;
}

/* ---- Regions ---- */

void parse_argument_list(parser *p, written_arguments *into)
{
    scan_expect(p, "(");
    for (size_t count = 0; scan_next_item(p, ")", &count);) {
        written_argument argument = {0};
        if (scan_peek(p) == '%') {
            argument.port.name = scan_name(p, '%');
            scan_expect(p, ":");
        }
        argument.type = parse_type(p);
        parse_optional_dictionary(p, &argument.port.attributes);
        argument.port.location = parse_optional_location(p);
        ARRAY_PUSH(p->memory, *into, argument);
    }
}

static bool is_terminator(const hlo_operation *operation)
{
    const char *dot = strrchr(operation->name, '.');
    return dot && (strcmp(dot, ".return") == 0 || strcmp(dot, ".assuming_yield") == 0);
}

static void define_arguments(parser *p, hlo_region *region, written_arguments *arguments)
{
    if (scan_peek(p) == '^') {
        scan_name(p, '^');
        if (scan_peek(p) == '(')
            parse_argument_list(p, arguments);
        scan_expect(p, ":");
    }
    for (size_t i = 0; i < arguments->count; i++) {
        const written_argument *argument = &arguments->at[i];
        if (!argument->port.name)
            scan_fail(p, "argument %zu of this region has no name", i);
        definition *named = define(p, argument->port.name);
        ARRAY_PUSH(p->memory, named->values,
                   new_value(p, argument->type, NULL, &region->arguments));
    }
}

hlo_region *parse_region(parser *p, written_arguments *arguments)
{
    hlo_region *region = ARENA_NEW(p->memory, hlo_region, 1);
    size_t outer = p->visible.count;
    scan_descend(p);
    scan_expect(p, "{");
    define_arguments(p, region, arguments);
    for (;;) {
        if (scan_peek(p) == '}')
            scan_fail(p, "a region must end with a return");
        const hlo_operation *operation = parse_operation(p);
        if (is_terminator(operation)) {
            region->results = operation->operands;
            break;
        }
        ARRAY_PUSH(p->memory, region->operations, operation);
    }
    scan_expect(p, "}");
    scan_ascend(p);
    while (p->visible.count > outer)
        p->visible.at[--p->visible.count]->is_visible = false;
    return region;
}
