/* The fusions of the com.microsoft domain other than attention, taken apart for the passes to fuse
 * in their own way. */
#include "compiler/frontends/onnx/layers/activation.h"
#include "compiler/frontends/onnx/layers/normalization.h"

static ir_value *add_optional(const onnx_call *call, ir_value *x, int index)
{
    ir_value *addend = onnx_optional_input(call, index);
    return addend ? ir_add(call->b, x, addend) : x;
}

/* The variant is the function. */
static void lower_gelu(ir_builder *b, onnx_call *call)
{
    onnx_set_output(call, 0,
                    ir_unary(b, call->variant, add_optional(call, onnx_input(call, 0), 1)));
}

static void lower_quick_gelu(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    ir_value *wide = ir_widen(b, x);
    ir_value *gate = ir_unary(b, FN_SIGMOID, ir_scale(b, wide, onnx_float(call, "alpha", 1.702F)));
    onnx_set_output(call, 0, ir_cast(b, ir_multiply(b, wide, gate), x->dtype));
}

/* ---- Layer norms ---- */

static onnx_norm last_axis_norm(const onnx_call *call, const ir_value *x, int scale_index, bool rms)
{
    return (onnx_norm){
        .attributes = {.epsilon = onnx_float(call, "epsilon", 1e-12F), .rms = rms},
        .axis = onnx_axis(call->b, -1, x->rank),
        .scale = onnx_input_of_rank(call, scale_index, 1),
        .bias = rms ? NULL : onnx_optional_input(call, scale_index + 1),
    };
}

/* The variant says whether it is an RMS norm. */
static void lower_skip_layer_norm(ir_builder *b, onnx_call *call)
{
    bool rms = call->variant;
    ir_value *sum =
        ir_add(b, add_optional(call, onnx_input(call, 0), rms ? 3 : 4), onnx_input(call, 1));
    onnx_norm norm = last_axis_norm(call, sum, 2, rms);
    onnx_set_output(call, 0, onnx_normalize(b, sum, &norm));
    onnx_set_statistics(call, sum, &norm, 1, 2);
    onnx_set_output(call, 3, sum);
}

static ir_value *embed(const onnx_call *call, int table_index, ir_value *ids)
{
    return ir_take(call->b, onnx_input_of_rank(call, table_index, 2), ids, 0, BOUNDS_FAIL);
}

static void lower_embed_layer_norm(ir_builder *b, onnx_call *call)
{
    ir_value *ids = onnx_input_of_rank(call, 0, 2);
    ir_value *positions = onnx_optional_input(call, 8);
    if (!positions)
        positions = ir_iota(b, TVMB_I64, ids->shape[1]);
    ir_value *sum = ir_add(b, embed(call, 2, ids), embed(call, 3, positions));
    if (onnx_optional_input(call, 1))
        sum = ir_add(b, sum, embed(call, 4, onnx_input_of_rank(call, 1, 2)));
    onnx_norm norm = last_axis_norm(call, sum, 5, false);
    onnx_set_output(call, 0, onnx_normalize(b, sum, &norm));
    onnx_set_output(call, 2, sum);

    ir_value *lengths = ir_full(b, TVMB_I32, LIST(ids->shape[0]), 0);
    if (onnx_optional_input(call, 7)) {
        ir_value *words = ir_binary_number(b, FN_EQUAL, onnx_input_of_rank(call, 7, 2), 1);
        lengths =
            ir_squeeze(b, ir_reduce(b, REDUCE_SUM, ir_cast(b, words, TVMB_I32), LIST(1)), LIST(1));
    }
    onnx_set_output(call, 1, lengths);
}

/* ---- Products ---- */

static ir_value *matmul_operand(const onnx_call *call, int index, const char *batch_flag,
                                const char *flag)
{
    ir_value *x = onnx_input(call, index);
    if (x->rank < 2)
        return x;
    if (onnx_int(call, batch_flag, 0))
        x = ir_move_axis(call->b, x, 0, x->rank - 2);
    return onnx_int(call, flag, 0) ? ir_move_axis(call->b, x, x->rank - 1, x->rank - 2) : x;
}

static void lower_fused_matmul(ir_builder *b, onnx_call *call)
{
    ir_value *left = matmul_operand(call, 0, "transBatchA", "transA");
    ir_value *right = matmul_operand(call, 1, "transBatchB", "transB");
    onnx_set_output(call, 0, ir_scale(b, ir_matmul(b, left, right), onnx_float(call, "alpha", 1)));
}

/* Gives y, through the node's activation if it has one. */
static void set_activated(onnx_call *call, ir_value *y, const float *parameters[2])
{
    if (onnx_has(call, "activation")) {
        onnx_activation activation =
            onnx_find_activation(call->b, onnx_string(call, "activation", ""));
        activation.parameters[0] = parameters[0];
        activation.parameters[1] = parameters[1];
        y = onnx_activate(call->b, call, &activation, y);
    }
    onnx_set_output(call, 0, y);
}

static void lower_fused_conv(ir_builder *b, onnx_call *call)
{
    (void)b;
    int count;
    const float *given = onnx_floats(call, "activation_params", &count);
    const float *parameters[] = {count > 0 ? given : NULL, count > 1 ? given + 1 : NULL};
    set_activated(call, add_optional(call, onnx_lower_as(*call, "Conv", 11), 3), parameters);
}

static void lower_fused_gemm(ir_builder *b, onnx_call *call)
{
    (void)b;
    const char *second =
        onnx_has(call, "activation_gamma") ? "activation_gamma" : "activation_beta";
    float alpha = (float)onnx_float(call, "activation_alpha", 0);
    float beta = (float)onnx_float(call, second, 0);
    const float *parameters[] = {onnx_has(call, "activation_alpha") ? &alpha : NULL,
                                 onnx_has(call, second) ? &beta : NULL};
    set_activated(call, onnx_lower_as(*call, "Gemm", 13), parameters);
}

const onnx_operator onnx_microsoft_operators[] = {
    {"BiasGelu", 1, lower_gelu, FN_GELU},
    {"EmbedLayerNormalization", 1, lower_embed_layer_norm},
    {"FastGelu", 1, lower_gelu, FN_GELU_TANH},
    {"FusedConv", 1, lower_fused_conv},
    {"FusedGemm", 1, lower_fused_gemm},
    {"FusedMatMul", 1, lower_fused_matmul},
    {"Gelu", 1, lower_gelu, FN_GELU},
    {"QuickGelu", 1, lower_quick_gelu},
    {"SkipLayerNormalization", 1, lower_skip_layer_norm, false},
    {"SkipSimplifiedLayerNormalization", 1, lower_skip_layer_norm, true},
    {0},
};
