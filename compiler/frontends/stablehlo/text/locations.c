/* Reading loc(...), for the names and source lines that it gives to operations and arguments. */
#include "compiler/frontends/stablehlo/text/parser.h"

#include <string.h>

/* Of a call site or a fusion, only the first part is kept. An alias is a location of its own, whose
 * `inner` is filled in when it is defined, usually at the end of the text. */
typedef struct hlo_location {
    const char *name;
    const char *place;
    const struct hlo_location *inner;
} hlo_location;

enum {
    MAX_LINKS = 64 /* that are followed, since aliases may form a ring */
};

static hlo_location *alias(parser *p, const char *name)
{
    table_value *entry = table_put(p->memory, &p->location_aliases, name, strlen(name));
    if (!entry->pointer)
        entry->pointer = ARENA_NEW(p->memory, hlo_location, 1);
    return entry->pointer;
}

void define_location_alias(parser *p, const char *name, const hlo_location *location)
{
    alias(p, name)->inner = location;
}

/* "file":line:column to line:column, of which all after the line is optional. */
static const char *read_place(parser *p, const char *file)
{
    int64_t line = scan_integer(p);
    while (scan_accept(p, ":") || scan_accept(p, "to") || scan_sees_number(p)) {
        if (scan_sees_number(p))
            scan_integer(p);
    }
    const char *slash = strrchr(file, '/');
    return arena_format(p->memory, "%s:%lld", slash ? slash + 1 : file, (long long)line);
}

static const hlo_location *read_location(parser *p)
{
    if (scan_peek(p) == '#')
        return alias(p, scan_name(p, '#'));

    hlo_location *location = ARENA_NEW(p->memory, hlo_location, 1);
    scan_descend(p);
    if (scan_accept(p, "callsite")) {
        scan_expect(p, "(");
        location->inner = read_location(p);
        scan_expect(p, "at");
        read_location(p);
        scan_expect(p, ")");
    } else if (scan_accept(p, "fused")) {
        if (scan_peek(p) == '<')
            scan_skip_group(p);
        scan_expect(p, "[");
        for (size_t count = 0; scan_next_item(p, "]", &count);) {
            const hlo_location *part = read_location(p);
            location->inner = count == 1 ? part : location->inner;
        }
    } else if (!scan_accept(p, "unknown")) {
        const char *string = scan_string(p);
        if (scan_accept(p, ":"))
            location->place = read_place(p, string);
        else if (string[0])
            location->name = string;
        if (scan_accept(p, "(")) {
            location->inner = read_location(p);
            scan_expect(p, ")");
        }
    }
    scan_ascend(p);
    return location;
}

const hlo_location *parse_optional_location(parser *p)
{
    if (!scan_accept(p, "loc"))
        return NULL;
    scan_expect(p, "(");
    const hlo_location *location = read_location(p);
    scan_expect(p, ")");
    return location;
}

const char *hlo_location_name(const hlo_location *location)
{
    for (int i = 0; location && !location->name && i < MAX_LINKS; i++)
        location = location->inner;
    return location ? location->name : NULL;
}

const char *hlo_location_place(const hlo_location *location)
{
    for (int i = 0; location && !location->place && i < MAX_LINKS; i++)
        location = location->inner;
    return location ? location->place : NULL;
}
