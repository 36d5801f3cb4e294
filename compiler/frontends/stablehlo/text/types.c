/* Reading types. One that tvmb lacks is no error here, so that all of them can be named at once. */
#include "compiler/frontends/stablehlo/text/parser.h"

#include <string.h>

enum {
    MAX_LEAVES = 1 << 14, /* of a tuple, which aliases could double line by line */
    MAX_NAME = 60,        /* characters kept of an unsupported type */
};

static const struct {
    const char *name;
    tvmb_dtype dtype;
} element_types[] = {
    {"f32", TVMB_F32},  {"i32", TVMB_I32},  {"i1", TVMB_BOOL},   {"i64", TVMB_I64},
    {"f64", TVMB_F64},  {"f16", TVMB_F16},  {"bf16", TVMB_BF16}, {"index", TVMB_I64},
    {"i8", TVMB_I8},    {"i16", TVMB_I16},  {"ui8", TVMB_U8},    {"ui16", TVMB_U16},
    {"ui32", TVMB_U32}, {"ui64", TVMB_U64}, {"si8", TVMB_I8},    {"si16", TVMB_I16},
    {"si32", TVMB_I32}, {"si64", TVMB_I64},
};

static const char *text_since(parser *p, const char *first)
{
    int length = p->at - first < MAX_NAME ? (int)(p->at - first) : MAX_NAME;
    return arena_format(p->memory, "%.*s", length, first);
}

static void read_element_type(parser *p, hlo_type *type)
{
    for (size_t i = 0; i < COUNT_OF(element_types); i++) {
        if (scan_accept(p, element_types[i].name)) {
            type->dtype = element_types[i].dtype;
            return;
        }
    }
    const char *first = p->at;
    if (!scan_accept(p, "!") && !scan_sees_word(p))
        scan_expected(p, "a type");
    scan_word(p);
    if (p->at < p->end && *p->at == '<')
        scan_skip_group(p);
    type->dtype = TVMB_BOOL;
    type->unsupported = text_since(p, first);
}

static void expect_times(parser *p)
{
    if (scan_peek(p) != 'x')
        scan_expected(p, "'x'");
    p->at++;
}

static void read_shape(parser *p, hlo_type *type)
{
    if (scan_accept(p, "*")) {
        type->rank = RANK_UNKNOWN;
        expect_times(p);
        return;
    }
    while (scan_peek(p) == '?' || (scan_peek(p) >= '0' && scan_peek(p) <= '9')) {
        int64_t size = scan_accept(p, "?") ? HLO_DYNAMIC : scan_integer(p);
        if (size > OP_MAX_SIZE)
            scan_fail(p, "a tensor is larger than any memory");
        if (type->rank < TVMB_MAX_RANK)
            type->shape[type->rank++] = size;
        else if (!type->unsupported)
            type->unsupported = arena_format(p->memory, "tensors of over %d axes", TVMB_MAX_RANK);
        expect_times(p);
    }
}

static hlo_type read_leaf(parser *p)
{
    if (scan_accept(p, "!stablehlo.token"))
        return (hlo_type){TVMB_BOOL, 1, .is_token = true};
    if (scan_accept(p, "!shape.shape"))
        return (hlo_type){TVMB_I64, 1, {HLO_DYNAMIC}};
    if (scan_accept(p, "!shape.size"))
        return (hlo_type){TVMB_I64};
    if (scan_accept(p, "!shape.witness"))
        return (hlo_type){TVMB_BOOL};

    hlo_type type = {0};
    if (!scan_accept(p, "tensor")) {
        read_element_type(p, &type);
        return type;
    }
    scan_expect(p, "<");
    read_shape(p, &type);
    read_element_type(p, &type);
    if (scan_accept(p, ","))
        parse_attribute(p); /* bounds and sparsity change no value */
    scan_expect(p, ">");
    return type;
}

const written_type *leaf_type(parser *p, const hlo_type *leaf)
{
    written_type *type = ARENA_NEW(p->memory, written_type, 1);
    const hlo_type *kept = arena_copy(p->memory, leaf, sizeof *leaf);
    ARRAY_PUSH(p->memory, type->leaves, kept);
    return type;
}

const written_type *scalar_type(parser *p, tvmb_dtype dtype)
{
    return leaf_type(p, &(hlo_type){dtype});
}

static const written_type *read_tuple(parser *p)
{
    written_type *tuple = ARENA_NEW(p->memory, written_type, 1);
    ARRAY_PUSH(p->memory, tuple->starts, 0);
    scan_expect(p, "<");
    for (size_t count = 0; scan_next_item(p, ">", &count);) {
        const written_type *element = parse_type(p);
        if (tuple->leaves.count + element->leaves.count > MAX_LEAVES)
            scan_fail(p, "a tuple holds over %d tensors", MAX_LEAVES);
        for (size_t i = 0; i < element->leaves.count; i++)
            ARRAY_PUSH(p->memory, tuple->leaves, element->leaves.at[i]);
        ARRAY_PUSH(p->memory, tuple->starts, tuple->leaves.count);
    }
    return tuple;
}

/* A model repeats a few types many times, so each text is kept once. An alias is found here too. */
static const written_type *read_shared_leaf(parser *p)
{
    const char *first = p->at;
    hlo_type leaf = read_leaf(p);
    table_value *entry = table_put(p->memory, &p->types, first, (size_t)(p->at - first));
    if (!entry->pointer)
        entry->pointer = (void *)leaf_type(p, &leaf);
    return entry->pointer;
}

const written_type *parse_type(parser *p)
{
    scan_descend(p);
    const written_type *type = scan_accept(p, "tuple") ? read_tuple(p) : read_shared_leaf(p);
    scan_ascend(p);
    return type;
}

const hlo_type *parse_plain_type(parser *p)
{
    const written_type *type = parse_type(p);
    if (type->starts.count)
        scan_fail(p, "a tuple cannot stand here");
    return type->leaves.at[0];
}

written_types parse_types(parser *p)
{
    written_types types = {0};
    do {
        ARRAY_PUSH(p->memory, types, parse_type(p));
    } while (scan_accept(p, ","));
    return types;
}

written_types parse_bracketed_types(parser *p)
{
    written_types types = {0};
    if (!scan_accept(p, "(")) {
        ARRAY_PUSH(p->memory, types, parse_type(p));
        return types;
    }
    for (size_t count = 0; scan_next_item(p, ")", &count);)
        ARRAY_PUSH(p->memory, types, parse_type(p));
    return types;
}

bool same_written_type(const written_type *left, const written_type *right)
{
    if (left->leaves.count != right->leaves.count)
        return false;
    for (size_t i = 0; i < left->leaves.count; i++) {
        const hlo_type *x = left->leaves.at[i];
        const hlo_type *y = right->leaves.at[i];
        if (x->dtype != y->dtype || x->rank != y->rank ||
            memcmp(x->shape, y->shape, sizeof x->shape) != 0)
            return false;
    }
    return true;
}

const char *hlo_type_string(arena *memory, const hlo_type *type)
{
    if (type->unsupported)
        return type->unsupported;
    text out = {0};
    text_append(&out, "%s[%s", tvmb_dtype_name(type->dtype), type->rank < 0 ? "..." : "");
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->shape[axis] == HLO_DYNAMIC)
            text_append(&out, "%s?", axis ? ", " : "");
        else
            text_append(&out, "%s%lld", axis ? ", " : "", (long long)type->shape[axis]);
    }
    text_append(&out, "]");
    return arena_take_text(memory, &out);
}
