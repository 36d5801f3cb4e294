/* Reading attributes: numbers, words, lists, dictionaries and StableHLO's records. Those of other
 * dialects are passed over. */
#include "compiler/frontends/stablehlo/text/parser.h"

#include <string.h>

enum {
    MAX_FIELDS = 32 /* of a record, which aliases could double line by line */
};

/* A record is a dictionary with this as its word. */
static const char record_mark[] = "record";

const hlo_attribute *hlo_find_in(const hlo_attributes *attributes, const char *name)
{
    for (size_t i = 0; i < attributes->count; i++) {
        if (attributes->at[i].name && strcmp(attributes->at[i].name, name) == 0)
            return &attributes->at[i];
    }
    return NULL;
}

const char *hlo_word_in(const hlo_attributes *attributes, const char *name)
{
    const hlo_attribute *found = hlo_find_in(attributes, name);
    return found && found->kind == HLO_WORD ? found->word : NULL;
}

void add_attribute(parser *p, hlo_attributes *into, const char *name, hlo_attribute value)
{
    value.name = name;
    if (value.word != record_mark) {
        ARRAY_PUSH(p->memory, *into, value);
        return;
    }
    for (size_t i = 0; i < value.items.count; i++)
        ARRAY_PUSH(p->memory, *into, value.items.at[i]);
}

static hlo_attribute integer(int64_t value)
{
    return (hlo_attribute){.kind = HLO_INTEGER, .integer = value};
}

static hlo_attribute word(const char *value)
{
    return (hlo_attribute){.kind = HLO_WORD, .word = value};
}

static void read_entries(parser *p, const char *closer, hlo_attributes *into)
{
    for (size_t count = 0; scan_next_item(p, closer, &count) && !scan_accept(p, closer);) {
        const char *name = scan_peek(p) == '"' ? scan_string(p) : scan_word(p);
        add_attribute(p, into, name, scan_accept(p, "=") ? parse_attribute(p) : integer(1));
    }
}

void parse_optional_dictionary(parser *p, hlo_attributes *into)
{
    if (!scan_sees(p, "{-#") && scan_accept(p, "{"))
        read_entries(p, "}", into);
}

static hlo_attribute read_list(parser *p, const char *closer)
{
    hlo_attribute list = {.kind = HLO_LIST};
    for (size_t count = 0; scan_next_item(p, closer, &count);)
        ARRAY_PUSH(p->memory, list.items, parse_attribute(p));
    return list;
}

static hlo_attribute read_array(parser *p)
{
    scan_expect(p, "<");
    parse_type(p);
    scan_accept(p, ":");
    return read_list(p, ">");
}

static hlo_attribute read_number(parser *p)
{
    written_number number = scan_number(p);
    tvmb_dtype dtype = number.is_float ? TVMB_F64 : TVMB_I64;

    /* In a pretty form such as `dim = 0 : tensor<4xf32>`, the type is the operation's. */
    const char *after = p->at;
    if (scan_accept(p, ":") && scan_sees_word(p) && !scan_sees(p, "tensor")) {
        const hlo_type *type = parse_plain_type(p);
        dtype = type->unsupported ? dtype : type->dtype;
    } else {
        p->at = after;
    }
    scalar element;
    store_number(p, number, dtype, &element);
    element = scalar_load(dtype, &element, 0);
    return dtype_is_float(dtype) ? (hlo_attribute){.kind = HLO_FLOAT, .number = element.f}
                                 : integer(element.i);
}

/* ---- Convolutions ---- */

typedef struct operand_layout {
    const char *letters[2];
    const char *names[2];
    const char *spatial_name;
} operand_layout;

static void read_layout(parser *p, const operand_layout *layout, hlo_attributes *into)
{
    hlo_attribute spatial = {.kind = HLO_LIST};
    int64_t axes[TVMB_MAX_RANK] = {0}; /* one more than the axis of each spatial dimension */
    size_t count = 0;
    scan_expect(p, "[");
    while (scan_next_item(p, "]", &count)) {
        if (scan_sees_number(p)) {
            int64_t dimension = scan_integer(p);
            if (dimension < 0 || dimension >= TVMB_MAX_RANK || axes[dimension])
                scan_fail(p, "spatial dimensions must be distinct, and below %d", TVMB_MAX_RANK);
            axes[dimension] = (int64_t)count;
            continue;
        }
        int which = scan_sees(p, layout->letters[1]);
        scan_expect(p, layout->letters[which]);
        add_attribute(p, into, layout->names[which], integer((int64_t)count - 1));
    }
    for (int i = 0; i < TVMB_MAX_RANK && axes[i]; i++)
        ARRAY_PUSH(p->memory, spatial.items, integer(axes[i] - 1));
    if (spatial.items.count + 2 != count)
        scan_fail(p, "a layout needs %s, %s and spatial dimensions from 0 up", layout->letters[0],
                  layout->letters[1]);
    add_attribute(p, into, layout->spatial_name, spatial);
}

hlo_attribute parse_convolution_layout(parser *p)
{
    static const operand_layout layouts[] = {
        {{"b", "f"},
         {"input_batch_dimension", "input_feature_dimension"},
         "input_spatial_dimensions"},
        {{"i", "o"},
         {"kernel_input_feature_dimension", "kernel_output_feature_dimension"},
         "kernel_spatial_dimensions"},
        {{"b", "f"},
         {"output_batch_dimension", "output_feature_dimension"},
         "output_spatial_dimensions"},
    };
    hlo_attribute record = {.kind = HLO_DICTIONARY, .word = record_mark};
    read_layout(p, &layouts[0], &record.items);
    scan_expect(p, "x");
    read_layout(p, &layouts[1], &record.items);
    scan_expect(p, "->");
    read_layout(p, &layouts[2], &record.items);
    return record;
}

/* ---- Dialects ---- */

static hlo_attribute read_record(parser *p)
{
    hlo_attribute record = {.kind = HLO_DICTIONARY, .word = record_mark};
    scan_expect(p, "<");
    if (scan_peek(p) == '[') {
        record = parse_convolution_layout(p);
        scan_expect(p, ">");
    } else {
        scan_accept(p, "raw");
        read_entries(p, ">", &record.items);
    }
    if (record.items.count > MAX_FIELDS)
        scan_fail(p, "the record before this has over %d fields", MAX_FIELDS);
    return record;
}

static hlo_attribute read_enumerator(parser *p)
{
    scan_expect(p, "<");
    scan_word(p);
    hlo_attribute value = word(scan_word(p));
    scan_expect(p, ">");
    return value;
}

static hlo_attribute read_dialect_attribute(parser *p)
{
    static const char *const records[] = {"#stablehlo.dot", "#stablehlo.gather",
                                          "#stablehlo.scatter", "#stablehlo.conv"};
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        if (scan_accept(p, records[i]))
            return read_record(p);
    }
    if (scan_accept(p, "#stablehlo") || scan_accept(p, "#chlo"))
        return read_enumerator(p);

    const char *first = p->at;
    const char *name = scan_name(p, '#');
    const hlo_attribute *aliased = table_get(&p->attribute_aliases, name, strlen(name)).pointer;
    if (aliased)
        return *aliased;
    if (scan_peek(p) == '<') {
        scan_skip_group(p);
    } else if (!strchr(name, '.') && strncmp(name, "loc", 3) != 0) {
        p->at = first;
        scan_fail(p, "#%s is not defined", name);
    }
    return (hlo_attribute){.kind = HLO_OPAQUE};
}

/* An enumerator of a pretty form, or a type or another built-in attribute that nothing here reads.
 */
static hlo_attribute read_word(parser *p)
{
    const char *name = scan_word(p);
    if (p->at == p->end || (*p->at != '<' && *p->at != '('))
        return word(name);
    scan_skip_group(p);
    return (hlo_attribute){.kind = HLO_OPAQUE};
}

static hlo_attribute read_attribute(parser *p)
{
    hlo_attribute value = {.kind = HLO_DICTIONARY};
    switch (scan_peek(p)) {
    case '"':
        return word(scan_string(p));
    case '@':
        return word(scan_name(p, '@'));
    case '#':
        return read_dialect_attribute(p);
    case '{':
        parse_optional_dictionary(p, &value.items);
        return value;
    case '(':
    case '<':
        scan_skip_group(p);
        if (scan_accept(p, "->"))
            parse_bracketed_types(p);
        return (hlo_attribute){.kind = HLO_OPAQUE};
    default:
        break;
    }
    if (scan_accept(p, "["))
        return read_list(p, "]");
    if (scan_sees_number(p))
        return read_number(p);
    if (scan_accept(p, "true"))
        return integer(1);
    if (scan_accept(p, "false"))
        return integer(0);
    if (scan_accept(p, "array"))
        return read_array(p);
    if (scan_accept(p, "dense"))
        return (hlo_attribute){.kind = HLO_TENSOR, .tensor = parse_dense(p)};
    if (scan_accept(p, "dense_resource"))
        return (hlo_attribute){.kind = HLO_TENSOR, .tensor = parse_dense_resource(p)};
    if (!scan_accept(p, "!") && !scan_sees_word(p))
        scan_expected(p, "an attribute");
    return read_word(p);
}

hlo_attribute parse_attribute(parser *p)
{
    scan_descend(p);
    hlo_attribute value = read_attribute(p);
    scan_ascend(p);
    return value;
}
