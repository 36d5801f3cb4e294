/* Turns the nodes of a JSON graph into calls of the builder. Most ops are read by their schema; the
 * few that the builder has its own calls for are in the table of special forms. */
#include "compiler/frontends/json/form.h"
#include "compiler/ir/named_ops.h"

#include <inttypes.h>
#include <string.h>

typedef struct node_reading {
    ir_builder *b;
    json_scope *scope;
    const field *node;
    const char *op;
    ir_values inputs;
} node_reading;

static ir_values single(const node_reading *reading, ir_value *value)
{
    return (ir_values){arena_copy(reading->b->memory, &value, sizeof value), 1, 1};
}

/* `keys` ends with NULL, and `schema` may be NULL. */
static void allow_keys(const field *node, const char *const *keys, const attribute_info *schema)
{
    static const char *const common[] = {"op", "inputs", "outputs", "source"};
    field_keys allowed = {0};
    for (size_t i = 0; i < COUNT_OF(common); i++)
        ARRAY_PUSH(node->memory, allowed, common[i]);
    for (; *keys; keys++)
        ARRAY_PUSH(node->memory, allowed, *keys);
    for (; schema && schema->name; schema++)
        ARRAY_PUSH(node->memory, allowed, schema->name);
    field_allow_keys(node, allowed.at, allowed.count);
}

static void read_inputs(node_reading *reading, int least, int most, bool numbers)
{
    const field *inputs = field_optional(reading->node, "inputs");
    size_t count = field_count(inputs);
    if (count < (size_t)least || count > (size_t)most) {
        int limit = count < (size_t)least ? least : most;
        const char *bound = least == most ? "" : limit == least ? "at least " : "at most ";
        field_fail(reading->node, "%s takes %s%d input%s, not %zu", reading->op, bound, limit,
                   limit == 1 ? "" : "s", count);
    }
    reading->inputs = json_read_operands(reading->scope, inputs, numbers);
}

/* ---- Constants ---- */

static tvmb_view read_weight(const node_reading *reading, const field *name)
{
    FIELD_ALLOW(reading->node, "op", "inputs", "outputs", "source", "weight");
    const char *string = field_string(name);
    if (!reading->scope->weights)
        field_fail(name, "the graph names no \"weights\" file");
    const tvmb_view *weight = table_get(reading->scope->weights, string, strlen(string)).pointer;
    if (!weight)
        field_fail(name, "the weights file has no tensor named %s", quoted(name->memory, string));
    return *weight;
}

static tvmb_view read_inline_tensor(const field *node)
{
    tvmb_dtype dtype = field_dtype(field_member(node, "dtype"));
    tvmb_view elements = elements_read(field_member(node, "value"), dtype);
    const field *shape = field_optional(node, "shape");
    if (!shape)
        return elements;
    tvmb_view shaped = elements_read_shape(shape, dtype);
    if (view_element_count(&shaped) != view_element_count(&elements))
        field_fail(node, "the shape holds %" PRId64 " elements, but the value has %" PRId64,
                   view_element_count(&shaped), view_element_count(&elements));
    shaped.data = elements.data;
    return shaped;
}

static ir_values read_constant(node_reading *reading)
{
    const field *weight = field_optional(reading->node, "weight");
    tvmb_view tensor = weight ? read_weight(reading, weight) : read_inline_tensor(reading->node);
    dim_list shape = {0};
    for (int axis = 0; axis < tensor.rank; axis++)
        ir_list_push(reading->b, &shape, dim_of(reading->b->dims, tensor.shape[axis]));
    return single(reading, ir_constant(reading->b, tensor.dtype, shape, tensor.data));
}

/* ---- Symbols and checks ---- */

static int64_t read_bound(const field *range, size_t index, int64_t none)
{
    const field *bound = field_item(range, index);
    return json_is_null(bound->json) ? none : field_integer(bound);
}

static dim_range read_range(const field *range)
{
    if (!range)
        return DIM_ANY_INTEGER;
    if (field_count(range) != 2)
        field_fail(range, "expected [low, high]");
    dim_range bounds = {read_bound(range, 0, INT64_MIN), read_bound(range, 1, INT64_MAX)};
    if (bounds.low > bounds.high)
        field_fail(range, "the range is empty");
    return bounds;
}

static ir_values read_element(node_reading *reading)
{
    const field *index = field_optional(reading->node, "index");
    dim_range range = read_range(field_optional(reading->node, "range"));
    /* A saved graph comes back as it was, so this does not share an earlier read's symbol. */
    dim element =
        ir_read(reading->b, reading->inputs.at[0], index ? field_integer(index) : 0, range);
    ir_require(reading->b, RELATION_AT_MOST, dim_of(reading->b->dims, range.low), element,
               "the element is too small");
    ir_require(reading->b, RELATION_AT_MOST, element, dim_of(reading->b->dims, range.high),
               "the element is too large");
    json_define_symbol(reading->scope, field_member(reading->node, "symbol"), element);
    return (ir_values){0};
}

static ir_values read_check(node_reading *reading)
{
    const field *message = field_optional(reading->node, "message");
    ir_check(reading->b,
             json_read_attributes(reading->scope, reading->node,
                                  ir_op_info(reading->b->module, IR_CHECK)),
             message ? field_string(message) : "a check failed");
    return (ir_values){0};
}

/* ---- Branches and loops ---- */

static json_scope inner_scope(const node_reading *reading, ir_builder *b)
{
    return (json_scope){.b = b, .weights = reading->scope->weights, .outer = reading->scope};
}

static ir_values read_results(const json_scope *scope, const field *region, const char *key)
{
    return json_read_operands(scope, field_optional(region, key), false);
}

static ir_values read_branch(ir_builder *b, bool condition, void *state)
{
    const node_reading *reading = state;
    const field *branch = field_member(reading->node, condition ? "then" : "else");
    json_scope scope = inner_scope(reading, b);
    json_read_nodes(&scope, field_optional(branch, "nodes"));
    return read_results(&scope, branch, "results");
}

static ir_values read_if(node_reading *reading)
{
    FIELD_ALLOW(field_member(reading->node, "then"), "nodes", "results");
    FIELD_ALLOW(field_member(reading->node, "else"), "nodes", "results");
    return ir_if(reading->b, reading->inputs.at[0], read_branch, reading);
}

static void read_body(ir_builder *b, ir_trip *trip, void *state)
{
    const node_reading *reading = state;
    const field *body = field_member(reading->node, "body");
    json_scope scope = inner_scope(reading, b);
    json_define_values(&scope, body, "parameters", trip->carried);
    json_read_nodes(&scope, field_optional(body, "nodes"));
    trip->condition = json_read_operand(&scope, field_member(body, "condition"));
    trip->next = read_results(&scope, body, "results");
    trip->scanned = read_results(&scope, body, "scanned");
    if (trip->next.count != trip->carried.count)
        field_fail(body, "\"results\" must have a value for each of the %zu parameters",
                   trip->carried.count);
}

static ir_values read_while(node_reading *reading)
{
    FIELD_ALLOW(field_member(reading->node, "body"), "parameters", "nodes", "condition", "results",
                "scanned");
    size_t count = reading->inputs.count - 1;
    ir_values initial = {reading->inputs.at + 1, count, count};
    return ir_while(reading->b, reading->inputs.at[0], initial, read_body, reading);
}

/* ---- Lists ---- */

static ir_values read_list_length(node_reading *reading)
{
    dim length = ir_list_length(reading->b, reading->inputs.at[0]);
    json_define_symbol(reading->scope, field_member(reading->node, "symbol"), length);
    return (ir_values){0};
}

/* ---- Any node ---- */

typedef struct special_form {
    const char *op;
    ir_values (*read)(node_reading *reading);
    int least_inputs;
    int most_inputs;
    const char *keys[5];
} special_form;

static const special_form special_forms[] = {
    {"constant", read_constant, 0, 0, {"dtype", "shape", "value", "weight"}},
    {"read", read_element, 1, 1, {"symbol", "index", "range"}},
    {"check", read_check, 0, 0, {"relation", "left", "right", "message"}},
    {"if", read_if, 1, 1, {"then", "else"}},
    {"while", read_while, 1, INT32_MAX, {"body"}},
    {"list_length", read_list_length, 1, 1, {"symbol"}},
};

static ir_values read_op(node_reading *reading)
{
    for (size_t i = 0; i < COUNT_OF(special_forms); i++) {
        const special_form *form = &special_forms[i];
        if (strcmp(reading->op, form->op) != 0)
            continue;
        allow_keys(reading->node, form->keys, NULL);
        read_inputs(reading, form->least_inputs, form->most_inputs, false);
        return form->read(reading);
    }
    named_op op;
    if (!named_op_find(reading->b->module, reading->op, &op))
        field_fail(reading->node, "unknown op %s%s", quoted(reading->b->memory, reading->op),
                   strstr(reading->op, "::") ? ": load the plug-in that defines it" : "");
    allow_keys(reading->node, (const char *[]){NULL}, op.info.schema);
    read_inputs(reading, op.info.min_inputs, op.info.max_inputs, true);
    const void *attributes = json_read_attributes(reading->scope, reading->node, &op.info);
    return named_op_emit(reading->b, &op, attributes, reading->inputs);
}

void json_read_nodes(json_scope *scope, const field *nodes)
{
    ir_builder *b = scope->b;
    const char *outer_source = b->source;
    for (size_t i = 0; i < field_count(nodes); i++) {
        const field *node = field_item(nodes, i);
        node_reading reading = {b, scope, node, field_string(field_member(node, "op"))};
        const field *source = field_optional(node, "source");
        b->source = source ? field_string(source) : field_path(node);
        json_define_values(scope, node, "outputs", read_op(&reading));
    }
    b->source = outer_source;
}
