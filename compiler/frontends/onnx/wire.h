/* Protobuf's wire format, read in place: what a field holds is a span of the message. Bytes that
 * are malformed or cut short throw. */
#ifndef TVMB_COMPILER_FRONTENDS_ONNX_WIRE_H
#define TVMB_COMPILER_FRONTENDS_ONNX_WIRE_H

#include "compiler/ir/arena.h"

typedef enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
} wire_type;

/* A place in a message, and the field last read there. */
typedef struct wire {
    arena *memory;
    byte_span rest;
    uint64_t number;
    wire_type type;
    byte_span payload;
} wire;

typedef ARRAY(int64_t) wire_integers;
typedef ARRAY(float) wire_floats;

wire wire_open(arena *memory, byte_span message);
/* Moves to the next field, if there is one. */
bool wire_next(wire *field);

/* The field's value. Each throws if the field has another wire type. */
int64_t wire_integer(const wire *field);
float wire_float(const wire *field);
byte_span wire_bytes(const wire *field);
wire wire_message(const wire *field);
/* A terminated copy. */
const char *wire_string(const wire *field);

/* A repeated field may come packed, one element at a time, or as any mixture of the two. This gives
 * the encoded elements that one field holds. */
byte_span wire_elements(const wire *field, wire_type element_type);
/* Takes one varint from the front of `bytes`. */
int64_t wire_take_varint(arena *memory, byte_span *bytes);
void wire_append_integers(const wire *field, wire_integers *list);
void wire_append_floats(const wire *field, wire_floats *list);

#endif
