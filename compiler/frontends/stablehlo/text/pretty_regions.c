/* The pretty forms of operations that have regions. */
#include "compiler/frontends/stablehlo/text/parser.h"

static void add_region(parser *p, draft *d, written_arguments arguments)
{
    ARRAY_PUSH(p->memory, d->operation->regions, parse_region(p, &arguments));
}

/* %witness -> (types) {...} */
void parse_pretty_assuming(parser *p, draft *d)
{
    parse_operand(p, d);
    if (scan_accept(p, "->"))
        d->results = parse_bracketed_types(p);
    add_region(p, d, (written_arguments){0});
}

/* (%name = %initial, ...) : types cond {...} do {...} */
void parse_pretty_while(parser *p, draft *d)
{
    written_arguments arguments = {0};
    scan_expect(p, "(");
    for (size_t count = 0; scan_next_item(p, ")", &count);) {
        ARRAY_PUSH(p->memory, arguments, (written_argument){{scan_name(p, '%')}});
        scan_expect(p, "=");
        parse_operand(p, d);
    }
    if (scan_accept(p, ":"))
        d->results = parse_types(p);
    if (d->results.count != arguments.count)
        scan_fail(p, "the loop carries %zu values, which need a type each", arguments.count);
    for (size_t i = 0; i < arguments.count; i++)
        arguments.at[i].type = d->results.at[i];
    if (scan_accept(p, "attributes"))
        parse_optional_dictionary(p, &d->operation->attributes);
    scan_expect(p, "cond");
    add_region(p, d, arguments);
    scan_expect(p, "do");
    add_region(p, d, arguments);
}

/* The region that `applies stablehlo.add` stands for. */
static void add_applied_region(parser *p, draft *d, const char *name)
{
    if (d->operands.count != 2)
        scan_fail(p, "a reduction that applies an op takes one input");
    const written_type *type = d->operands.at[1].type;
    hlo_region *region = ARENA_NEW(p->memory, hlo_region, 1);
    hlo_operation *applied = ARENA_NEW(p->memory, hlo_operation, 1);
    new_value(p, type, NULL, &region->arguments);
    new_value(p, type, NULL, &region->arguments);
    *applied = (hlo_operation){name, region->arguments, .position = d->operation->position};
    new_value(p, type, applied, &applied->results);
    region->results = applied->results;
    ARRAY_PUSH(p->memory, region->operations, applied);
    ARRAY_PUSH(p->memory, d->operation->regions, region);
}

/* Each input has its two arguments in brackets, but the region takes all the first ones first. */
static void read_reducer(parser *p, draft *d)
{
    written_arguments pairs = {0};
    scan_expect(p, "reducer");
    while (scan_peek(p) == '(')
        parse_argument_list(p, &pairs);
    written_arguments arguments = {0};
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = side; i < pairs.count; i += 2)
            ARRAY_PUSH(p->memory, arguments, pairs.at[i]);
    }
    add_region(p, d, arguments);
}

/* (%input init: %initial), ... applies op across dimensions = [...] : signature */
void parse_pretty_reduce(parser *p, draft *d)
{
    draft initial = {0};
    do {
        scan_expect(p, "(");
        parse_operand(p, d);
        scan_expect(p, "init");
        scan_expect(p, ":");
        parse_operand(p, &initial);
        scan_expect(p, ")");
    } while (scan_accept(p, ","));
    for (size_t i = 0; i < initial.operands.count; i++)
        ARRAY_PUSH(p->memory, d->operands, initial.operands.at[i]);

    const char *applied = scan_accept(p, "applies") ? scan_word(p) : NULL;
    scan_expect(p, "across");
    scan_expect(p, "dimensions");
    scan_expect(p, "=");
    add_attribute(p, &d->operation->attributes, "dimensions", parse_attribute(p));
    parse_optional_dictionary(p, &d->operation->attributes);
    scan_expect(p, ":");
    parse_signature(p, d);
    if (applied)
        add_applied_region(p, d, applied);
    else
        read_reducer(p, d);
}
