/* DequantizePacked: GGML's block formats, each described as the bit fields that hold its numbers.
 * An element is scale * group scale * code, plus or minus base * group base. */
#include "compiler/frontends/onnx/layers/operands.h"

#include <string.h>

/* Numbers of `width` bits in the `size` bytes from `offset`. They go through the bytes `run` at a
 * time: one from each byte of a run at `shift`, then the next bits of each, up to `planes` times.
 */
typedef struct field {
    int offset, size, run, width, planes, shift;
} field;

/* Numbers whose low bits and high bits may lie apart, less a bias. Whole bytes are signed. */
typedef struct numbers {
    field low, high;
    int bias;
} numbers;

typedef enum scale_kind {
    SCALE_F16,
    SCALE_F32,
    SCALE_POWER_OF_TWO, /* a byte, 128 more than the exponent */
} scale_kind;

typedef struct block_format {
    const char *name;
    int elements, bytes;
    int scale_offset;
    numbers codes;
    scale_kind scale;
    int base_offset;         /* of an f16; 0 for none */
    const int8_t *levels;    /* if the codes are positions among 16 levels */
    numbers group_scales[2]; /* of equal groups of elements: those of one list, then the other */
    numbers group_bases[2];  /* with these, the base is subtracted */
} block_format;

static const int8_t curved_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                         1,    13,   25,  38,  53,  69,  89,  113};
/* Twice the 4-bit floats. */
static const int8_t float_levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/* clang-format off */
#define WHOLE(offset, size, run, width) {offset, size, run, width, 8 / (width)}
#define PART(offset, size, width, shift) {offset, size, size, width, 1, shift}
#define BYTES(offset, size) {WHOLE(offset, size, 1, 8)}
#define SIX_BIT_GROUPS \
    .group_scales = {{PART(4, 4, 6, 0)}, {PART(12, 4, 4, 0), PART(4, 4, 2, 6)}}, \
    .group_bases = {{PART(8, 4, 6, 0)}, {PART(12, 4, 4, 4), PART(8, 4, 2, 6)}}, .base_offset = 2

static const block_format formats[] = {
    {"gguf:q2_0", 64, 18, 0, {WHOLE(2, 16, 1, 2), .bias = 1}},
    {"gguf:q4_0", 32, 18, 0, {WHOLE(2, 16, 16, 4), .bias = 8}},
    {"gguf:q4_1", 32, 20, 0, {WHOLE(4, 16, 16, 4)}, .base_offset = 2},
    {"gguf:q5_0", 32, 22, 0, {WHOLE(6, 16, 16, 4), WHOLE(2, 4, 1, 1), 16}},
    {"gguf:q5_1", 32, 24, 0, {WHOLE(8, 16, 16, 4), WHOLE(4, 4, 1, 1)}, .base_offset = 2},
    {"gguf:q8_0", 32, 34, 0, BYTES(2, 32)},
    {"gguf:q8_1", 32, 36, 0, BYTES(4, 32)},
    {"gguf:q2_k", 256, 84, 80, {WHOLE(16, 64, 32, 2)}, .base_offset = 82,
     .group_scales = {{PART(0, 16, 4, 0)}}, .group_bases = {{PART(0, 16, 4, 4)}}},
    {"gguf:q3_k", 256, 110, 108, {WHOLE(32, 64, 32, 2), WHOLE(0, 32, 32, 1), 4},
     .group_scales = {{WHOLE(96, 8, 8, 4), WHOLE(104, 4, 4, 2), 32}}},
    {"gguf:q4_k", 256, 144, 0, {WHOLE(16, 128, 32, 4)}, SIX_BIT_GROUPS},
    {"gguf:q5_k", 256, 176, 0, {WHOLE(48, 128, 32, 4), WHOLE(16, 32, 32, 1)}, SIX_BIT_GROUPS},
    {"gguf:q6_k", 256, 210, 208, {WHOLE(0, 128, 64, 4), WHOLE(128, 64, 32, 2), 32},
     .group_scales = {BYTES(192, 16)}},
    {"gguf:q8_k", 256, 292, 0, BYTES(4, 256), SCALE_F32},
    {"gguf:iq4_nl", 32, 18, 0, {WHOLE(2, 16, 16, 4)}, .levels = curved_levels},
    {"gguf:iq4_xs", 256, 136, 0, {WHOLE(8, 128, 16, 4)}, .levels = curved_levels,
     .group_scales = {{WHOLE(4, 4, 1, 4), WHOLE(2, 2, 1, 2), 32}}},
    {"gguf:tq2_0", 256, 66, 64, {WHOLE(0, 64, 32, 2), .bias = 1}},
    {"gguf:mxfp4", 32, 17, 0, {WHOLE(1, 16, 16, 4)}, SCALE_POWER_OF_TWO, .levels = float_levels},
};
/* clang-format on */

static const block_format *find_format(ir_builder *b, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcmp(name, formats[i].name) == 0)
            return &formats[i];
    }
    ir_fail(b, TVMB_UNSUPPORTED, "the format \"%s\" is not supported", name);
}

/* The blocks are u8 [count, bytes], and what is read from them has a row for each. */
static ir_value *read_field(ir_builder *b, ir_value *blocks, field bits)
{
    ir_value *runs = ir_slice(b, blocks, 1, bits.offset, bits.size, 1);
    runs = ir_unflatten(b, runs, 1, LIST(bits.size / bits.run, 1, bits.run));
    ir_value *shifts = ir_scale(b, ir_iota_along(b, TVMB_U8, bits.planes, 0, 2), bits.width);
    runs = ir_binary(b, FN_SHIFT_RIGHT, runs, ir_binary_number(b, FN_ADD, shifts, bits.shift));
    return ir_flatten(b, ir_binary_number(b, FN_AND, runs, (1 << bits.width) - 1), 1, 4);
}

/* As i8. */
static ir_value *read_numbers(ir_builder *b, ir_value *blocks, const numbers *layout)
{
    ir_value *bits = read_field(b, blocks, layout->low);
    if (layout->high.size) {
        ir_value *high = read_field(b, blocks, layout->high);
        bits =
            ir_binary(b, FN_OR, bits, ir_binary_number(b, FN_SHIFT_LEFT, high, layout->low.width));
    }
    return ir_binary_number(b, FN_SUBTRACT, ir_bitcast(b, bits, TVMB_I8), layout->bias);
}

/* As f32 [count, 1]. */
static ir_value *read_scale(ir_builder *b, ir_value *blocks, int offset, scale_kind kind)
{
    int size = kind == SCALE_F32 ? 4 : kind == SCALE_F16 ? 2 : 1;
    ir_value *bytes = ir_cast(b, ir_slice(b, blocks, 1, offset, size, 1), TVMB_U32);
    ir_value *shifted =
        ir_binary(b, FN_SHIFT_LEFT, bytes, ir_scale(b, ir_iota(b, TVMB_U32, size), 8));
    ir_value *bits = ir_reduce(b, REDUCE_SUM, shifted, LIST(1));
    if (kind == SCALE_F32)
        return ir_bitcast(b, bits, TVMB_F32);
    if (kind == SCALE_F16)
        return ir_widen(b, ir_bitcast(b, ir_cast(b, bits, TVMB_U16), TVMB_F16));
    ir_value *exponent = ir_binary_number(b, FN_SUBTRACT, ir_cast(b, bits, TVMB_F64), 128);
    return ir_cast(b, ir_binary(b, FN_POWER, ir_number(b, TVMB_F64, 2), exponent), TVMB_F32);
}

/* A block's scale or base for each of its groups: f32 [count, groups, 1]. */
static ir_value *by_group(ir_builder *b, ir_value *blocks, ir_value *whole, const numbers lists[2])
{
    ir_value *parts[2];
    int count = 0;
    for (; count < 2 && lists[count].low.size; count++)
        parts[count] = ir_widen(b, read_numbers(b, blocks, &lists[count]));
    if (count)
        whole = ir_multiply(b, whole, ir_concat(b, parts, count, 1));
    return ir_unsqueeze(b, whole, LIST(2));
}

static ir_value *decode(ir_builder *b, ir_value *blocks, const block_format *format)
{
    ir_value *codes = read_numbers(b, blocks, &format->codes);
    if (format->levels)
        codes =
            ir_take(b, ir_constant(b, TVMB_I8, LIST(16), format->levels), codes, 0, BOUNDS_CLAMP);
    ir_value *scales = read_scale(b, blocks, format->scale_offset, format->scale);
    scales = by_group(b, blocks, scales, format->group_scales);
    ir_value *y =
        ir_multiply(b, scales, ir_widen(b, onnx_split_axis(b, codes, 1, scales->shape[1])));
    if (!format->base_offset)
        return y;
    ir_value *bases = read_scale(b, blocks, format->base_offset, SCALE_F16);
    bases = by_group(b, blocks, bases, format->group_bases);
    return ir_binary(b, format->group_bases[0].low.size ? FN_SUBTRACT : FN_ADD, y, bases);
}

static void lower_dequantize_packed(ir_builder *b, onnx_call *call)
{
    const block_format *format = find_format(b, onnx_string(call, "format", ""));
    ir_value *x = onnx_input_of_rank(call, 0, 1);
    dim_list shape = onnx_int_list(call, "shape");
    if (x->dtype != TVMB_U8 || shape.count == 0 || shape.at[shape.count - 1] % format->elements)
        ir_fail(b, TVMB_INVALID_MODEL, "it takes bytes, and rows of whole blocks of %d",
                format->elements);
    dim count = dim_floor_divide(b->dims, dim_product(b->dims, shape.at, (int)shape.count),
                                 format->elements);
    ir_require(b, RELATION_EQUAL, x->shape[0], dim_multiply(b->dims, count, format->bytes),
               "the number of bytes does not fit the shape");
    ir_value *y = decode(b, ir_reshape(b, x, LIST(count, format->bytes)), format);
    onnx_set_output(
        call, 0, ir_reshape(b, ir_cast(b, y, onnx_dtype(call, "output_dtype", TVMB_F32)), shape));
}

const onnx_operator onnx_blocks_operators[] = {
    {"DequantizePacked", 29, lower_dequantize_packed,
     .limits = "the iq1, iq2 and iq3 formats, q1_0, tq1_0 and nvfp4"},
    {0},
};
