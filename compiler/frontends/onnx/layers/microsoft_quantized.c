/* The operators of the com.microsoft domain on quantised tensors. Those that are no products
 * dequantise, do what a standard operator does, and quantise: the passes fuse that again. */
#include "compiler/frontends/onnx/layers/activation.h"
#include "compiler/frontends/onnx/layers/quantization.h"
#include "compiler/frontends/onnx/layers/window.h"

/* Of the inputs at these three places. The last two may be vectors along the last axis. */
static ir_value *dequantized(const onnx_call *call, int codes, int scale, int zero)
{
    onnx_input(call, scale);
    ir_value *steps = onnx_centred(call->b, onnx_input(call, codes),
                                   onnx_parameter_along(call, zero, 0, 1), TVMB_F32);
    return ir_multiply(call->b, steps, onnx_parameter_along(call, scale, 0, 1));
}

static ir_value *real_input(const onnx_call *call, int index)
{
    return dequantized(call, index, index + 1, index + 2);
}

/* By the scale at this input, and the zero point after it, without which the codes are as `like`.
 */
static void set_quantized(onnx_call *call, ir_value *y, int index, const ir_value *like)
{
    ir_value *zero = onnx_optional_scalar(call, index + 1);
    y = ir_divide(call->b, y, onnx_scalar_input(call, index));
    onnx_set_output(call, 0, onnx_round_to_code(call->b, y, zero, (zero ? zero : like)->dtype));
}

static onnx_call with_inputs(onnx_call call, ir_value **inputs, int count)
{
    call.inputs = inputs;
    call.input_count = count;
    return call;
}

/* ---- Elementwise, and moving elements ---- */

/* The variant is the function. */
static void lower_binary(ir_builder *b, onnx_call *call)
{
    ir_value *y = ir_binary(b, call->variant, real_input(call, 0), real_input(call, 3));
    set_quantized(call, y, 6, onnx_input(call, 0));
}

enum {
    SIGMOID,
    LEAKY_RELU,
    SOFTMAX,
    AVERAGE_POOL,
    GLOBAL_AVERAGE_POOL
};

/* The variant is one of those above. */
static void lower_unary(ir_builder *b, onnx_call *call)
{
    static const char *const names[] = {"Sigmoid", "LeakyRelu", "Softmax", "AveragePool",
                                        "GlobalAveragePool"};
    bool channels_last = call->variant >= AVERAGE_POOL && onnx_int(call, "channels_last", 0);
    if (channels_last)
        onnx_image_input(call, 0);
    /* The default axis is the last, whichever version of Softmax is meant. */
    bool flattens = call->variant == SOFTMAX && onnx_required_int(call, "opset") < 13 &&
                    onnx_int(call, "axis", -1) != -1;
    ir_value *x = real_input(call, 0);
    x = channels_last ? onnx_channels_first(b, x) : x;
    ir_value *y =
        onnx_lower_as(with_inputs(*call, &x, 1), names[call->variant], flattens ? 11 : 13);
    set_quantized(call, channels_last ? onnx_channels_last(b, y) : y, 3, onnx_input(call, 0));
}

static void lower_where(ir_builder *b, onnx_call *call)
{
    ir_value *y = ir_select(b, onnx_input(call, 0), real_input(call, 1), real_input(call, 4));
    set_quantized(call, y, 7, onnx_input(call, 1));
}

static void lower_concat(ir_builder *b, onnx_call *call)
{
    const ir_value *first = onnx_input(call, 2);
    int count = call->input_count / 3;
    ir_value **parts = ARENA_NEW(b->memory, ir_value *, count);
    for (int i = 0; i < count; i++)
        parts[i] = real_input(call, 2 + 3 * i);
    set_quantized(call, onnx_lower_as(with_inputs(*call, parts, count), "Concat", 13), 0, first);
}

/* ---- Products ---- */

static onnx_codes weights_at(const onnx_call *call, int codes, int scale, int zero)
{
    onnx_input(call, scale);
    return (onnx_codes){onnx_codes_input(call, codes), onnx_parameter_along(call, zero, 0, 1),
                        onnx_parameter_along(call, scale, 0, 1)};
}

/* The bias is at this input, if there is one. */
static ir_value *real_product(const onnx_call *call, onnx_codes left, onnx_codes right, int index)
{
    ir_builder *b = call->b;
    ir_value *sums = ir_cast(b, onnx_multiply_codes(b, left, right), TVMB_F32);
    ir_value *y =
        ir_multiply(b, sums, ir_multiply(b, ir_widen(b, left.scale), ir_widen(b, right.scale)));
    y = ir_cast(b, y, right.scale->dtype);
    ir_value *bias = onnx_optional_input(call, index);
    return bias ? ir_add(b, y, bias) : y;
}

static void lower_dynamic_matmul(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    if (x->rank == 0)
        ir_fail(b, TVMB_INVALID_MODEL, "input 0 must have an axis");
    onnx_codes left = onnx_quantize_dynamically(b, x);
    onnx_set_output(call, 0, real_product(call, left, weights_at(call, 1, 2, 3), 4));
}

static void lower_matmul_to_float(ir_builder *b, onnx_call *call)
{
    (void)b;
    onnx_input(call, 2);
    /* Either scale broadcasts to the result, so a vector is by column. */
    onnx_codes left = {onnx_codes_input(call, 0), onnx_parameter_along(call, 4, 0, 2),
                       onnx_parameter_along(call, 2, 0, 1)};
    onnx_set_output(call, 0, real_product(call, left, weights_at(call, 1, 3, 5), 6));
}

static ir_value *gemm_operand(const onnx_call *call, int index, const char *flag)
{
    ir_value *x = onnx_input_of_rank(call, index, 2);
    return onnx_int(call, flag, 0) ? ir_transpose(call->b, x, LIST(1, 0)) : x;
}

static void lower_gemm(ir_builder *b, onnx_call *call)
{
    onnx_codes left = {onnx_codes_input(call, 0), onnx_optional_scalar(call, 2),
                       onnx_scalar_input(call, 1)};
    onnx_codes right = weights_at(call, 3, 4, 5);
    left.codes = gemm_operand(call, 0, "transA");
    right.codes = gemm_operand(call, 3, "transB");
    ir_value *sums = onnx_multiply_codes(b, left, right);
    if (onnx_optional_input(call, 6))
        sums = ir_add(b, sums, onnx_input(call, 6));
    ir_value *scale = ir_scale(b, left.scale, onnx_float(call, "alpha", 1));
    ir_value *y = ir_multiply(b, ir_cast(b, sums, TVMB_F32), ir_multiply(b, scale, right.scale));
    if (onnx_optional_input(call, 7))
        set_quantized(call, y, 7, left.codes);
    else
        onnx_set_output(call, 0, y);
}

/* ---- Whole layers ---- */

static void lower_attention(ir_builder *b, onnx_call *call)
{
    (void)b;
    ir_value *inputs[] = {dequantized(call, 0, 3, 6), dequantized(call, 1, 4, 7),
                          onnx_input(call, 2), onnx_optional_input(call, 5),
                          onnx_optional_input(call, 8)};
    onnx_lower_like(with_inputs(*call, inputs, 5), "com.microsoft", "Attention", 1);
}

static void lower_embed_layer_norm(ir_builder *b, onnx_call *call)
{
    (void)b;
    ir_value *inputs[8];
    for (int i = 0; i < 8; i++) {
        inputs[i] = onnx_optional_input(call, i);
        if (inputs[i] && i >= 2 && i < 7)
            inputs[i] = dequantized(call, i, i + 6, i + 11);
    }
    onnx_lower_like(with_inputs(*call, inputs, 8), "com.microsoft", "EmbedLayerNormalization", 1);
}

/* From [directions, inputs, gates] with a scale for each direction, or each of its gates. */
static ir_value *lstm_weights(const onnx_call *call, int index, int scale)
{
    ir_builder *b = call->b;
    ir_value *parameters[2];
    for (int i = 0; i < 2; i++) {
        ir_value *given = onnx_input(call, scale + i);
        parameters[i] = ir_unsqueeze(b, given, ir_axes_between(given->rank, 3));
    }
    ir_value *codes = ir_transpose(b, onnx_input_of_rank(call, index, 3), LIST(0, 2, 1));
    return ir_multiply(b, onnx_centred(b, codes, parameters[1], TVMB_F32), parameters[0]);
}

/* Only the weights are taken as quantised: the activations stay f32. */
static void lower_lstm(ir_builder *b, onnx_call *call)
{
    (void)b;
    ir_value *inputs[8] = {onnx_input(call, 0), lstm_weights(call, 1, 8),
                           lstm_weights(call, 2, 10)};
    for (int i = 3; i < 8; i++)
        inputs[i] = onnx_optional_input(call, i);
    onnx_lower_like(with_inputs(*call, inputs, 8), "", "LSTM", 14);
}

/* The variant says whether it dequantises. */
static void lower_as_standard(ir_builder *b, onnx_call *call)
{
    (void)b;
    const char *name = call->variant ? "DequantizeLinear" : "QuantizeLinear";
    onnx_lower_like(*call, "", name, 13);
}

const onnx_operator onnx_microsoft_quantized_operators[] = {
    {"DequantizeLinear", 1, lower_as_standard, true},
    {"DynamicQuantizeLSTM", 1, lower_lstm},
    {"DynamicQuantizeMatMul", 1, lower_dynamic_matmul},
    {"MatMulIntegerToFloat", 1, lower_matmul_to_float},
    {"QAttention", 1, lower_attention, .limits = "what Attention refuses"},
    {"QEmbedLayerNormalization", 1, lower_embed_layer_norm},
    {"QGemm", 1, lower_gemm},
    {"QLinearAdd", 1, lower_binary, FN_ADD},
    {"QLinearAveragePool", 1, lower_unary, AVERAGE_POOL},
    {"QLinearConcat", 1, lower_concat},
    {"QLinearGlobalAveragePool", 1, lower_unary, GLOBAL_AVERAGE_POOL},
    {"QLinearLeakyRelu", 1, lower_unary, LEAKY_RELU},
    {"QLinearMul", 1, lower_binary, FN_MULTIPLY},
    {"QLinearSigmoid", 1, lower_unary, SIGMOID},
    {"QLinearSoftmax", 1, lower_unary, SOFTMAX},
    {"QLinearWhere", 1, lower_where},
    {"QuantizeLinear", 1, lower_as_standard, false},
    {0},
};
