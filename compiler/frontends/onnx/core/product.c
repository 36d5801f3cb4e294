/* ONNX's matrix products. */
#include "compiler/frontends/onnx/lowering.h"
#include "compiler/ir/control.h"

/* A matrix on the right is likely a weight, which should stay as narrow as it is. */
static void lower_matmul(ir_builder *b, onnx_call *call)
{
    bool is_batched = onnx_input(call, 1)->rank > 2;
    ir_value *left = is_batched ? onnx_wide_input(call, 0) : onnx_input(call, 0);
    ir_value *right = is_batched ? onnx_wide_input(call, 1) : onnx_input(call, 1);
    onnx_set_rounded_output(call, ir_matmul(b, left, right), onnx_input(call, 0)->dtype);
}

static ir_value *transpose_if(ir_builder *b, ir_value *x, bool is_transposed)
{
    return is_transposed && x->rank >= 2 ? ir_move_axis(b, x, x->rank - 1, x->rank - 2) : x;
}

/* The bias broadcasts to the product, and never the product to the bias. */
static ir_value *add_bias(ir_builder *b, ir_value *product, ir_value *bias)
{
    ir_value *sum = ir_add(b, product, bias);
    if (sum->rank != product->rank)
        ir_fail(b, TVMB_INVALID_MODEL, "the bias has a higher rank than the product");
    for (int axis = 0; axis < sum->rank; axis++)
        ir_require(b, RELATION_EQUAL, sum->shape[axis], product->shape[axis],
                   "the bias is longer than the product on axis %d", axis);
    return sum;
}

static void lower_gemm(ir_builder *b, onnx_call *call)
{
    double alpha = onnx_float(call, "alpha", 1);
    double beta = onnx_float(call, "beta", 1);
    ir_value *left = transpose_if(b, onnx_input(call, 0), onnx_int(call, "transA", 0));
    ir_value *right = transpose_if(b, onnx_input_of_rank(call, 1, 2), onnx_int(call, "transB", 0));
    ir_value *bias = beta == 0 ? NULL : onnx_optional_input(call, 2);

    /* The factors are real even when the matrices are not. */
    bool is_scaled = alpha != 1 || (bias && beta != 1);
    tvmb_dtype dtype = is_scaled && !dtype_is_float(left->dtype) ? TVMB_F64 : left->dtype;
    ir_value *y = ir_scale(b, ir_cast(b, ir_matmul(b, left, right), dtype), alpha);
    if (bias)
        y = add_bias(b, y, ir_scale(b, ir_cast(b, bias, dtype), beta));
    onnx_set_output(call, 0, ir_cast(b, y, left->dtype));
}

static void lower_einsum(ir_builder *b, onnx_call *call)
{
    ir_value *first = onnx_input(call, 0);
    ir_values operands = ir_values_of(b, &first, 1);
    for (int i = 1; i < call->input_count; i++)
        ARRAY_PUSH(b->memory, operands, onnx_input(call, i));
    const char *formula = onnx_string(call, "equation", "");
    onnx_set_output(call, 0, ir_einsum(b, formula, operands.at, (int)operands.count));
}

const onnx_operator onnx_product_operators[] = {
    {"Einsum", 12, lower_einsum},
    {"Gemm", 7, lower_gemm},
    {"MatMul", 1, lower_matmul},
    {0},
};
