/* Protobuf's wire format, read in place. */
#include "compiler/frontends/onnx/wire.h"

#include <string.h>

static _Noreturn void refuse(arena *memory, const char *reason)
{
    arena_throw(memory, status_error(TVMB_INVALID_MODEL, "not an ONNX model, or a damaged one: %s",
                                     reason));
}

static byte_span take(arena *memory, byte_span *bytes, uint64_t size)
{
    if (size > bytes->size)
        refuse(memory, "a field runs past the end, as in a truncated file");
    byte_span front = {bytes->data, (size_t)size};
    bytes->data += size;
    bytes->size -= (size_t)size;
    return front;
}

int64_t wire_take_varint(arena *memory, byte_span *bytes)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte = *take(memory, bytes, 1).data;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return (int64_t)value;
    }
    refuse(memory, "an integer has more than 64 bits");
}

wire wire_open(arena *memory, byte_span message)
{
    return (wire){.memory = memory, .rest = message};
}

static size_t fixed_size(wire_type type)
{
    return type == WIRE_FIXED32 ? 4 : 8;
}

static byte_span take_payload(wire *field)
{
    byte_span after = field->rest;
    switch (field->type) {
    case WIRE_VARINT:
        wire_take_varint(field->memory, &after);
        return take(field->memory, &field->rest, field->rest.size - after.size);
    case WIRE_FIXED32:
    case WIRE_FIXED64:
        return take(field->memory, &field->rest, fixed_size(field->type));
    case WIRE_BYTES: {
        uint64_t size = (uint64_t)wire_take_varint(field->memory, &field->rest);
        return take(field->memory, &field->rest, size);
    }
    }
    refuse(field->memory, "a field has an unknown wire type");
}

bool wire_next(wire *field)
{
    if (field->rest.size == 0)
        return false;
    uint64_t key = (uint64_t)wire_take_varint(field->memory, &field->rest);
    field->number = key >> 3;
    field->type = (wire_type)(key & 7);
    if (field->number == 0)
        refuse(field->memory, "a field has the number 0");
    field->payload = take_payload(field);
    return true;
}

static byte_span payload_of_type(const wire *field, wire_type type)
{
    if (field->type != type)
        refuse(field->memory, "a field has the wrong wire type");
    return field->payload;
}

int64_t wire_integer(const wire *field)
{
    byte_span bytes = payload_of_type(field, WIRE_VARINT);
    return wire_take_varint(field->memory, &bytes);
}

float wire_float(const wire *field)
{
    float value;
    memcpy(&value, payload_of_type(field, WIRE_FIXED32).data, sizeof value);
    return value;
}

byte_span wire_bytes(const wire *field)
{
    return payload_of_type(field, WIRE_BYTES);
}

wire wire_message(const wire *field)
{
    return wire_open(field->memory, wire_bytes(field));
}

const char *wire_string(const wire *field)
{
    byte_span bytes = wire_bytes(field);
    return memcpy(ARENA_NEW(field->memory, char, bytes.size + 1), bytes.data, bytes.size);
}

byte_span wire_elements(const wire *field, wire_type element_type)
{
    if (field->type != WIRE_BYTES)
        return payload_of_type(field, element_type);
    if (element_type != WIRE_VARINT && field->payload.size % fixed_size(element_type) != 0)
        refuse(field->memory, "a list of numbers ends inside one");
    return field->payload;
}

void wire_append_integers(const wire *field, wire_integers *list)
{
    byte_span bytes = wire_elements(field, WIRE_VARINT);
    while (bytes.size > 0)
        ARRAY_PUSH(field->memory, *list, wire_take_varint(field->memory, &bytes));
}

void wire_append_floats(const wire *field, wire_floats *list)
{
    byte_span bytes = wire_elements(field, WIRE_FIXED32);
    for (size_t offset = 0; offset < bytes.size; offset += sizeof(float)) {
        float value;
        memcpy(&value, bytes.data + offset, sizeof value);
        ARRAY_PUSH(field->memory, *list, value);
    }
}
