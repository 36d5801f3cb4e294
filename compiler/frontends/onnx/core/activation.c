/* ONNX's activations that are a formula in one or two inputs, and the softmax family. */
#include "compiler/frontends/onnx/lowering.h"

typedef ir_value *formula(ir_builder *b, const onnx_call *call, ir_value *x);

/* NaN is not negative, so it passes through. */
static ir_value *where_negative(ir_builder *b, ir_value *x, ir_value *replacement)
{
    return ir_select(b, ir_binary_number(b, FN_LESS, x, 0), replacement, x);
}

static ir_value *exceeds(ir_builder *b, ir_value *x, double threshold)
{
    return ir_binary(b, FN_LESS, ir_number(b, x->dtype, threshold), x);
}

static ir_value *exponential_unit(ir_builder *b, ir_value *x, ir_value *exponent, double alpha)
{
    return where_negative(b, x, ir_scale(b, ir_unary(b, FN_EXPM1, exponent), alpha));
}

static ir_value *ramp(ir_builder *b, ir_value *x, double slope, double offset)
{
    return ir_clamp(b, ir_binary_number(b, FN_ADD, ir_scale(b, x, slope), offset), 0, 1);
}

static ir_value *celu(ir_builder *b, const onnx_call *call, ir_value *x)
{
    double alpha = onnx_float(call, "alpha", 1);
    return exponential_unit(b, x, ir_binary_number(b, FN_DIVIDE, x, alpha), alpha);
}

static ir_value *elu(ir_builder *b, const onnx_call *call, ir_value *x)
{
    return exponential_unit(b, x, x, onnx_float(call, "alpha", 1));
}

static ir_value *selu(ir_builder *b, const onnx_call *call, ir_value *x)
{
    ir_value *unit = exponential_unit(b, x, x, onnx_float(call, "alpha", 1.6732632423543772));
    return ir_scale(b, unit, onnx_float(call, "gamma", 1.0507009873554805));
}

static ir_value *gelu(ir_builder *b, const onnx_call *call, ir_value *x)
{
    static const char *const forms[] = {"none", "tanh", NULL};
    return ir_unary(b, onnx_choice(call, "approximate", forms) ? FN_GELU_TANH : FN_GELU, x);
}

static ir_value *hard_sigmoid(ir_builder *b, const onnx_call *call, ir_value *x)
{
    return ramp(b, x, onnx_float(call, "alpha", 0.2), onnx_float(call, "beta", 0.5));
}

static ir_value *hard_swish(ir_builder *b, const onnx_call *call, ir_value *x)
{
    (void)call;
    return ir_multiply(b, x, ramp(b, x, 1.0 / 6, 0.5));
}

static ir_value *leaky_relu(ir_builder *b, const onnx_call *call, ir_value *x)
{
    return where_negative(b, x, ir_scale(b, x, onnx_float(call, "alpha", 0.01)));
}

/* log(1 + exp(x)), in a form that cannot overflow. */
static ir_value *softplus(ir_builder *b, const onnx_call *call, ir_value *x)
{
    (void)call;
    ir_value *small = ir_unary(b, FN_EXP, ir_unary(b, FN_NEGATE, ir_unary(b, FN_ABS, x)));
    return ir_add(b, ir_binary_number(b, FN_MAXIMUM, x, 0), ir_unary(b, FN_LOG1P, small));
}

static ir_value *mish(ir_builder *b, const onnx_call *call, ir_value *x)
{
    return ir_multiply(b, x, ir_unary(b, FN_TANH, softplus(b, call, x)));
}

static ir_value *shrink(ir_builder *b, const onnx_call *call, ir_value *x)
{
    double bias = onnx_float(call, "bias", 0);
    double threshold = onnx_float(call, "lambd", 0.5);
    ir_value *above =
        ir_select(b, exceeds(b, x, threshold), ir_binary_number(b, FN_SUBTRACT, x, bias),
                  ir_number(b, x->dtype, 0));
    return ir_select(b, ir_binary_number(b, FN_LESS, x, -threshold),
                     ir_binary_number(b, FN_ADD, x, bias), above);
}

static ir_value *softsign(ir_builder *b, const onnx_call *call, ir_value *x)
{
    (void)call;
    return ir_divide(b, x, ir_binary_number(b, FN_ADD, ir_unary(b, FN_ABS, x), 1));
}

static ir_value *swish(ir_builder *b, const onnx_call *call, ir_value *x)
{
    ir_value *gate = ir_unary(b, FN_SIGMOID, ir_scale(b, x, onnx_float(call, "alpha", 1)));
    return ir_multiply(b, x, gate);
}

static ir_value *thresholded_relu(ir_builder *b, const onnx_call *call, ir_value *x)
{
    return ir_select(b, exceeds(b, x, onnx_float(call, "alpha", 1)), x, ir_number(b, x->dtype, 0));
}

/* The variants of lower_formula and lower_gated. */
enum {
    CELU,
    ELU,
    GELU,
    HARD_SIGMOID,
    HARD_SWISH,
    LEAKY_RELU,
    MISH,
    SELU,
    SHRINK,
    SOFTPLUS,
    SOFTSIGN,
    SWISH,
    THRESHOLDED_RELU,
};

static formula *const formulas[] = {
    [CELU] = celu,
    [ELU] = elu,
    [GELU] = gelu,
    [HARD_SIGMOID] = hard_sigmoid,
    [HARD_SWISH] = hard_swish,
    [LEAKY_RELU] = leaky_relu,
    [MISH] = mish,
    [SELU] = selu,
    [SHRINK] = shrink,
    [SOFTPLUS] = softplus,
    [SOFTSIGN] = softsign,
    [SWISH] = swish,
    [THRESHOLDED_RELU] = thresholded_relu,
};

static void lower_formula(ir_builder *b, onnx_call *call)
{
    bool jumps = call->variant == SHRINK || call->variant == THRESHOLDED_RELU;
    ir_value *x = jumps ? onnx_input(call, 0) : onnx_wide_input(call, 0);
    ir_value *y = formulas[call->variant](b, call, ir_as_real(b, x));
    onnx_set_rounded_output(call, y, onnx_input(call, 0)->dtype);
}

static void lower_gated(ir_builder *b, onnx_call *call)
{
    ir_value *gate = onnx_input(call, 0);
    ir_value *value = onnx_input_of_rank(call, 1, gate->rank);
    for (int axis = 0; axis < gate->rank; axis++)
        ir_require(b, RELATION_EQUAL, gate->shape[axis], value->shape[axis],
                   "the gate and the value differ on axis %d", axis);
    ir_value *opened = formulas[call->variant](b, call, onnx_wide_input(call, 0));
    onnx_set_rounded_output(call, ir_multiply(b, opened, onnx_wide_input(call, 1)), gate->dtype);
}

static void lower_relu(ir_builder *b, onnx_call *call)
{
    onnx_set_output(call, 0, ir_binary_number(b, FN_MAXIMUM, onnx_input(call, 0), 0));
}

static void lower_prelu(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    onnx_set_output(call, 0, where_negative(b, x, ir_multiply(b, x, onnx_input(call, 1))));
}

enum {
    SOFTMAX,
    LOG_SOFTMAX,
    HARDMAX,
};

static ir_value *hardmax(ir_builder *b, ir_value *x, int axis)
{
    ir_value *winner = ir_emit(b, OP_ARG_REDUCE, &(arg_reduce_attributes){axis}, VALUES(x));
    ir_value *positions = ir_iota_along(b, TVMB_I64, x->shape[axis], axis, x->rank);
    return ir_cast(b, ir_binary(b, FN_EQUAL, positions, winner), x->dtype);
}

/* Before opset 13, the axis and all that follow it count as one. */
static void lower_softmax(ir_builder *b, onnx_call *call)
{
    ir_value *x = call->variant == HARDMAX ? onnx_input(call, 0) : onnx_wide_input(call, 0);
    bool merges_axes = call->opset < 13;
    int axis = onnx_axis(b, onnx_int(call, "axis", merges_axes ? 1 : -1), x->rank);
    ir_value *rows = merges_axes ? ir_flatten(b, x, axis, x->rank) : x;
    ir_value *y = call->variant == HARDMAX
                      ? hardmax(b, rows, axis)
                      : ir_softmax(b, rows, axis, call->variant == LOG_SOFTMAX);
    onnx_set_rounded_output(call, ir_reshape(b, y, ir_shape_of(x)), onnx_input(call, 0)->dtype);
}

const onnx_operator onnx_activation_operators[] = {
    {"Celu", 12, lower_formula, CELU},
    {"Elu", 1, lower_formula, ELU},
    {"GeGLU", 29, lower_gated, GELU},
    {"Gelu", 20, lower_formula, GELU},
    {"HardSigmoid", 1, lower_formula, HARD_SIGMOID},
    {"HardSwish", 14, lower_formula, HARD_SWISH},
    {"Hardmax", 1, lower_softmax, HARDMAX},
    {"LeakyRelu", 1, lower_formula, LEAKY_RELU},
    {"LogSoftmax", 1, lower_softmax, LOG_SOFTMAX},
    {"Mish", 18, lower_formula, MISH},
    {"PRelu", 7, lower_prelu},
    {"Relu", 1, lower_relu},
    {"Selu", 6, lower_formula, SELU},
    {"Shrink", 9, lower_formula, SHRINK},
    {"Softmax", 1, lower_softmax, SOFTMAX},
    {"Softplus", 1, lower_formula, SOFTPLUS},
    {"Softsign", 1, lower_formula, SOFTSIGN},
    {"SwiGLU", 28, lower_gated, SWISH},
    {"Swish", 24, lower_formula, SWISH},
    {"ThresholdedRelu", 10, lower_formula, THRESHOLDED_RELU},
    {0},
};
