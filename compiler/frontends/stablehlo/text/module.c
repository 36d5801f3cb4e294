/* Reading the outermost level of the text: modules, functions, aliases and resources. */
#include "compiler/frontends/stablehlo/text/parser.h"

#include <string.h>

/* ---- Functions ---- */

static hlo_function *begin_function(parser *p, hlo_position position)
{
    p->names = (table){0};
    p->function = ARENA_NEW(p->memory, hlo_function, 1);
    p->function->position = position;
    return p->function;
}

/* The generic form numbers %argN across the whole module, so such a name goes by position. */
static const char *port_name(parser *p, const char *written, size_t position)
{
    bool is_numbered = !written || (strncmp(written, "arg", 3) == 0 && written[3] &&
                                    !written[3 + strspn(written + 3, "0123456789")]);
    return is_numbered ? arena_format(p->memory, "arg%zu", position) : written;
}

/* The elements of a tuple have numbers after its name. */
static hlo_ports flatten_ports(parser *p, const written_arguments *written)
{
    hlo_ports ports = {0};
    for (size_t i = 0; i < written->count; i++) {
        hlo_port whole = written->at[i].port;
        const written_type *type = written->at[i].type;
        whole.name = port_name(p, whole.name, i);
        if (!type->starts.count)
            ARRAY_PUSH(p->memory, ports, whole);
        for (size_t j = 0; type->starts.count && j < type->leaves.count; j++)
            ARRAY_PUSH(p->memory, ports,
                       (hlo_port){arena_format(p->memory, "%s.%zu", whole.name, j)});
    }
    return ports;
}

static void end_function(parser *p, hlo_function *function)
{
    parse_optional_location(p);
    table_value *entry = table_put(p->memory, &p->program->functions_by_name, function->name,
                                   strlen(function->name));
    if (entry->pointer)
        scan_fail(p, "the function before this is the second one named @%s", function->name);
    entry->pointer = function;
    ARRAY_PUSH(p->memory, p->program->functions, function);
}

static void check_returned_types(parser *p, const written_arguments *declared)
{
    const hlo_values *values = &p->function->body->results;
    written_type expected = {0};
    written_type returned = {0};
    for (size_t i = 0; i < declared->count; i++) {
        for (size_t j = 0; j < declared->at[i].type->leaves.count; j++)
            ARRAY_PUSH(p->memory, expected.leaves, declared->at[i].type->leaves.at[j]);
    }
    for (size_t i = 0; i < values->count; i++)
        ARRAY_PUSH(p->memory, returned.leaves, values->at[i].type);
    if (!same_written_type(&expected, &returned)) {
        p->at--;
        scan_fail(p, "@%s does not return the types that it declares", p->function->name);
    }
}

static void read_pretty_function(parser *p, hlo_position position)
{
    hlo_function *function = begin_function(p, position);
    function->is_public = scan_peek(p) == '@' || strcmp(scan_word(p), "public") == 0;
    function->name = scan_name(p, '@');
    written_arguments arguments = {0};
    written_arguments results = {0};
    parse_argument_list(p, &arguments);
    if (scan_accept(p, "->")) {
        if (scan_peek(p) == '(')
            parse_argument_list(p, &results);
        else
            ARRAY_PUSH(p->memory, results, (written_argument){.type = parse_type(p)});
    }
    if (scan_accept(p, "attributes"))
        parse_optional_dictionary(p, &(hlo_attributes){0});
    if (scan_peek(p) == '{') {
        function->body = parse_region(p, &arguments);
        check_returned_types(p, &results);
    }
    function->arguments = flatten_ports(p, &arguments);
    function->results = flatten_ports(p, &results);
    end_function(p, function);
}

/* The generic form lists the attributes of all arguments, or all results, in one attribute. */
static void attach_attributes(hlo_ports *ports, const hlo_attribute *list)
{
    for (size_t i = 0; list && list->items.count == ports->count && i < ports->count; i++)
        ports->at[i].attributes = list->items.at[i].items;
}

static void read_generic_head(parser *p, hlo_attributes *attributes)
{
    scan_expect(p, "(");
    scan_expect(p, ")");
    if (scan_accept(p, "<")) {
        parse_optional_dictionary(p, attributes);
        scan_expect(p, ">");
    }
}

static void read_generic_tail(parser *p, hlo_attributes *attributes)
{
    parse_optional_dictionary(p, attributes);
    scan_expect(p, ":");
    parse_signature(p, &(draft){0});
}

static bool accept_empty_region(parser *p)
{
    const char *first = p->at;
    if (scan_accept(p, "{") && scan_accept(p, "}"))
        return true;
    p->at = first;
    return false;
}

static void read_generic_function(parser *p, hlo_position position)
{
    hlo_function *function = begin_function(p, position);
    hlo_attributes attributes = {0};
    written_arguments arguments = {0};
    read_generic_head(p, &attributes);
    scan_expect(p, "(");
    if (!accept_empty_region(p))
        function->body = parse_region(p, &arguments);
    scan_expect(p, ")");
    read_generic_tail(p, &attributes);

    function->name = hlo_word_in(&attributes, "sym_name");
    if (!function->name)
        scan_fail(p, "the function before this has no sym_name");
    const char *visibility = hlo_word_in(&attributes, "sym_visibility");
    function->is_public = !visibility || strcmp(visibility, "public") == 0;
    function->arguments = flatten_ports(p, &arguments);
    for (size_t i = 0; function->body && i < function->body->results.count; i++)
        ARRAY_PUSH(p->memory, function->results, (hlo_port){0});
    attach_attributes(&function->arguments, hlo_find_in(&attributes, "arg_attrs"));
    attach_attributes(&function->results, hlo_find_in(&attributes, "res_attrs"));
    end_function(p, function);
}

/* ---- Aliases ---- */

static void read_attribute_alias(parser *p)
{
    const char *name = scan_name(p, '#');
    scan_expect(p, "=");
    const struct hlo_location *location = parse_optional_location(p);
    if (location) {
        define_location_alias(p, name, location);
        return;
    }
    hlo_attribute value = parse_attribute(p);
    void *kept = arena_copy(p->memory, &value, sizeof value);
    table_put(p->memory, &p->attribute_aliases, name, strlen(name))->pointer = kept;
}

static void read_type_alias(parser *p)
{
    const char *name = arena_format(p->memory, "!%s", scan_name(p, '!'));
    scan_expect(p, "=");
    const written_type *type = parse_type(p);
    table_put(p->memory, &p->types, name, strlen(name))->pointer = (void *)type;
}

/* ---- Modules ---- */

static void read_item(parser *p);

static void read_module_body(parser *p)
{
    scan_descend(p);
    scan_expect(p, "{");
    if (scan_peek(p) == '^') {
        scan_name(p, '^');
        scan_expect(p, ":");
    }
    while (!scan_accept(p, "}"))
        read_item(p);
    scan_ascend(p);
}

/* A mesh of devices means nothing on one. */
static bool skip_mesh(parser *p, hlo_attributes *ignored)
{
    if (scan_accept(p, "\"sdy.mesh\"")) {
        read_generic_head(p, ignored);
        read_generic_tail(p, ignored);
        return true;
    }
    if (!scan_accept(p, "sdy.mesh"))
        return false;
    scan_name(p, '@');
    scan_expect(p, "=");
    parse_attribute(p);
    parse_optional_dictionary(p, ignored);
    return true;
}

static void read_item(parser *p)
{
    hlo_position position = scan_position(p);
    hlo_attributes ignored = {0};
    if (scan_peek(p) == '#') {
        read_attribute_alias(p);
    } else if (scan_peek(p) == '!') {
        read_type_alias(p);
    } else if (scan_accept(p, "{-#")) {
        parse_resources(p);
    } else if (scan_accept(p, "func.func") || scan_accept(p, "func")) {
        read_pretty_function(p, position);
    } else if (scan_accept(p, "\"func.func\"")) {
        read_generic_function(p, position);
    } else if (scan_accept(p, "module") || scan_accept(p, "builtin.module")) {
        if (scan_peek(p) == '@')
            scan_name(p, '@');
        if (scan_accept(p, "attributes"))
            parse_optional_dictionary(p, &p->program->attributes);
        read_module_body(p);
    } else if (scan_accept(p, "\"builtin.module\"")) {
        read_generic_head(p, &ignored);
        scan_expect(p, "(");
        read_module_body(p);
        scan_expect(p, ")");
        read_generic_tail(p, &p->program->attributes);
    } else if (!skip_mesh(p, &ignored)) {
        scan_expected(p, "a module or a func.func");
    }
    parse_optional_location(p);
}

const hlo_program *hlo_parse(arena *memory, byte_span content)
{
    const char *start = (const char *)content.data;
    parser p = {memory, start, start, start + content.size};
    p.program = ARENA_NEW(memory, hlo_program, 1);
    if (scan_accept(&p, "\xEF\xBB\xBF"))
        p.start = p.at;
    for (scan_peek(&p); p.at < p.end; scan_peek(&p))
        read_item(&p);
    return p.program;
}
