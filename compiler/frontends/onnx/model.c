/* Reads the structure of an ONNX file. Each function reads one message, and its cases are the field
 * numbers of onnx.proto. Fields that inference does not need are skipped, and so is value_info,
 * which exporters often get wrong. */
#include "compiler/frontends/onnx/model.h"

#include <string.h>

/* Protobuf's own readers stop at 100 messages, which is 33 graphs. */
enum {
    MAX_DEPTH = 64
};

void onnx_fail(arena *memory, tvmb_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tvmb_status status = status_error_list(code, format, arguments);
    va_end(arguments);
    arena_throw(memory, status);
}

void onnx_check_depth(arena *memory, int depth)
{
    if (depth > MAX_DEPTH)
        onnx_fail(memory, TVMB_UNSUPPORTED, "graphs and functions are nested more than %d deep",
                  MAX_DEPTH);
}

static const char *read_domain(const wire *field)
{
    const char *domain = wire_string(field);
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

ir_metadata onnx_read_entry(wire field)
{
    ir_metadata entry = {"", ""};
    while (wire_next(&field)) {
        if (field.number == 1)
            entry.key = wire_string(&field);
        else if (field.number == 2)
            entry.value = wire_string(&field);
    }
    return entry;
}

static onnx_opset read_opset(wire field)
{
    onnx_opset opset = {.domain = ""};
    while (wire_next(&field)) {
        if (field.number == 1)
            opset.domain = read_domain(&field);
        else if (field.number == 2)
            opset.version = wire_integer(&field);
    }
    return opset;
}

/* The message in field 1, where several kinds of message keep their one part. It may be empty. */
static wire first_part(wire field)
{
    wire part = wire_open(field.memory, (byte_span){0});
    while (wire_next(&field)) {
        if (field.number == 1)
            part = wire_message(&field);
    }
    return part;
}

static onnx_constant read_constant(wire field, bool is_sparse)
{
    onnx_constant constant = {.name = "", .message = field.rest, .is_sparse = is_sparse};
    if (is_sparse)
        field = first_part(field);
    while (wire_next(&field)) {
        if (field.number == 8)
            constant.name = wire_string(&field);
    }
    return constant;
}

/* ---- Types ---- */

static onnx_dimension read_dimension(wire field)
{
    onnx_dimension dimension = {.size = -1, .name = ""};
    while (wire_next(&field)) {
        if (field.number == 1)
            dimension.size = wire_integer(&field);
        else if (field.number == 2)
            dimension.name = wire_string(&field);
    }
    return dimension;
}

static void read_shape(wire field, onnx_type *type)
{
    type->has_shape = true;
    while (wire_next(&field)) {
        if (field.number == 1)
            ARRAY_PUSH(field.memory, type->shape, read_dimension(wire_message(&field)));
    }
}

static void read_tensor_type(wire field, onnx_type *type)
{
    type->kind = ONNX_TENSOR;
    while (wire_next(&field)) {
        if (field.number == 1)
            type->element_type = wire_integer(&field);
        else if (field.number == 2)
            read_shape(wire_message(&field), type);
    }
}

static void read_type(wire field, onnx_type *type)
{
    while (wire_next(&field)) {
        if (field.number == 1) {
            read_tensor_type(wire_message(&field), type);
        } else if (field.number == 4) {
            type->kind = ONNX_SEQUENCE;
        } else if (field.number == 9 && !type->is_optional) {
            type->is_optional = true;
            read_type(first_part(wire_message(&field)), type);
        } else if (field.number != 6) {
            type->kind = ONNX_OTHER_TYPE;
        }
    }
}

static onnx_port read_port(wire field)
{
    onnx_port port = {.name = ""};
    while (wire_next(&field)) {
        if (field.number == 1)
            port.name = wire_string(&field);
        else if (field.number == 2)
            read_type(wire_message(&field), &port.type);
    }
    return port;
}

/* ---- Graphs ---- */

static onnx_graph *read_graph(wire field, int depth);

/* Reads a field that holds an attribute's value, and returns the type that it implies. */
static onnx_attribute_type read_value(const wire *field, onnx_attribute *attribute, int depth)
{
    switch (field->number) {
    case 2:
        attribute->real = wire_float(field);
        return ONNX_ATTRIBUTE_FLOAT;
    case 3:
        attribute->integer = wire_integer(field);
        return ONNX_ATTRIBUTE_INT;
    case 4:
        attribute->string = wire_string(field);
        return ONNX_ATTRIBUTE_STRING;
    case 5:
    case 22:
        attribute->tensor = ARENA_NEW(field->memory, onnx_constant, 1);
        *attribute->tensor = read_constant(wire_message(field), field->number == 22);
        return ONNX_ATTRIBUTE_TENSOR;
    case 6:
        attribute->graph = read_graph(wire_message(field), depth + 1);
        return ONNX_ATTRIBUTE_GRAPH;
    case 7:
        wire_append_floats(field, &attribute->reals);
        return ONNX_ATTRIBUTE_FLOATS;
    case 8:
        wire_append_integers(field, &attribute->integers);
        return ONNX_ATTRIBUTE_INTS;
    case 9:
        ARRAY_PUSH(field->memory, attribute->strings, wire_string(field));
        return ONNX_ATTRIBUTE_STRINGS;
    case 14:
        attribute->value_type = ARENA_NEW(field->memory, onnx_type, 1);
        read_type(wire_message(field), attribute->value_type);
        return ONNX_ATTRIBUTE_TYPE;
    default:
        return attribute->type;
    }
}

/* Writers may leave out a zero or an empty list, and early ones left out the type. */
static bool value_may_be_absent(int64_t type)
{
    return type >= ONNX_ATTRIBUTE_FLOAT && type <= ONNX_ATTRIBUTE_STRINGS &&
           type != ONNX_ATTRIBUTE_TENSOR && type != ONNX_ATTRIBUTE_GRAPH;
}

static onnx_attribute read_attribute(wire field, int depth)
{
    onnx_attribute attribute = {.name = "", .reference = "", .string = ""};
    int64_t stated_type = 0;
    while (wire_next(&field)) {
        if (field.number == 1)
            attribute.name = wire_string(&field);
        else if (field.number == 20)
            stated_type = wire_integer(&field);
        else if (field.number == 21)
            attribute.reference = wire_string(&field);
        else
            attribute.type = read_value(&field, &attribute, depth);
    }
    if (value_may_be_absent(stated_type))
        attribute.type = (onnx_attribute_type)stated_type;
    return attribute;
}

static onnx_node read_node(wire field, int depth)
{
    onnx_node node = {.name = "", .op_type = "", .domain = "", .overload = ""};
    while (wire_next(&field)) {
        if (field.number == 1)
            ARRAY_PUSH(field.memory, node.inputs, wire_string(&field));
        else if (field.number == 2)
            ARRAY_PUSH(field.memory, node.outputs, wire_string(&field));
        else if (field.number == 3)
            node.name = wire_string(&field);
        else if (field.number == 4)
            node.op_type = wire_string(&field);
        else if (field.number == 5)
            ARRAY_PUSH(field.memory, node.attributes, read_attribute(wire_message(&field), depth));
        else if (field.number == 7)
            node.domain = read_domain(&field);
        else if (field.number == 8)
            node.overload = wire_string(&field);
    }
    return node;
}

static onnx_graph *read_graph(wire field, int depth)
{
    arena *memory = field.memory;
    onnx_check_depth(memory, depth);
    onnx_graph *graph = ARENA_NEW(memory, onnx_graph, 1);
    graph->encoded_size = field.rest.size;
    while (wire_next(&field)) {
        if (field.number == 1)
            ARRAY_PUSH(memory, graph->nodes, read_node(wire_message(&field), depth));
        else if (field.number == 5 || field.number == 15)
            ARRAY_PUSH(memory, graph->initializers,
                       read_constant(wire_message(&field), field.number == 15));
        else if (field.number == 11)
            ARRAY_PUSH(memory, graph->inputs, read_port(wire_message(&field)));
        else if (field.number == 12)
            ARRAY_PUSH(memory, graph->outputs, read_port(wire_message(&field)));
    }
    return graph;
}

static onnx_function read_function(wire field)
{
    arena *memory = field.memory;
    onnx_function function = {.name = "", .domain = "", .overload = ""};
    function.body.encoded_size = field.rest.size;
    while (wire_next(&field)) {
        if (field.number == 1)
            function.name = wire_string(&field);
        else if (field.number == 4)
            ARRAY_PUSH(memory, function.body.inputs, (onnx_port){wire_string(&field)});
        else if (field.number == 5)
            ARRAY_PUSH(memory, function.body.outputs, (onnx_port){wire_string(&field)});
        else if (field.number == 7)
            ARRAY_PUSH(memory, function.body.nodes, read_node(wire_message(&field), 0));
        else if (field.number == 9)
            ARRAY_PUSH(memory, function.opsets, read_opset(wire_message(&field)));
        else if (field.number == 10)
            function.domain = read_domain(&field);
        else if (field.number == 11)
            ARRAY_PUSH(memory, function.defaults, read_attribute(wire_message(&field), 0));
        else if (field.number == 13)
            function.overload = wire_string(&field);
    }
    return function;
}

onnx_model onnx_read_model(arena *memory, byte_span content)
{
    onnx_model model = {0};
    wire field = wire_open(memory, content);
    while (wire_next(&field)) {
        if (field.number == 7)
            model.graph = read_graph(wire_message(&field), 0);
        else if (field.number == 8)
            ARRAY_PUSH(memory, model.opsets, read_opset(wire_message(&field)));
        else if (field.number == 14)
            ARRAY_PUSH(memory, model.metadata, onnx_read_entry(wire_message(&field)));
        else if (field.number == 25)
            ARRAY_PUSH(memory, model.functions, read_function(wire_message(&field)));
    }
    if (!model.graph || model.opsets.count == 0)
        onnx_fail(memory, TVMB_INVALID_MODEL, "not an ONNX model, or a truncated one: it has no %s",
                  model.graph ? "opset" : "graph");
    return model;
}
