/* NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss. */
#include "compiler/frontends/onnx/layers/operands.h"

typedef enum loss_reduction {
    LOSS_MEAN,
    LOSS_SUM,
    LOSS_NONE,
} loss_reduction;

static ir_value *total(ir_builder *b, ir_value *x)
{
    return ir_reshape(b, ir_reduce(b, REDUCE_SUM, x, ir_axes_up_to(x->rank)), (dim_list){0});
}

static ir_value *likelihood_loss(const onnx_call *call, ir_value *logarithms)
{
    static const char *const reductions[] = {"mean", "sum", "none", NULL};
    ir_builder *b = call->b;
    ir_value *labels = ir_cast(b, onnx_input(call, 1), TVMB_I64);
    dim_list shape = LIST(logarithms->shape[0]);
    ir_push_sizes(b, &shape, logarithms, 2, logarithms->rank);
    onnx_require_shape(b, labels, shape, "the target");

    ir_value *counted = ir_full(b, TVMB_BOOL, shape, 1);
    if (onnx_has(call, "ignore_index")) {
        ir_value *ignored = ir_integer(b, TVMB_I64, onnx_int(call, "ignore_index", 0));
        counted = ir_binary(b, FN_NOT_EQUAL, labels, ignored);
        labels = ir_select(b, counted, labels, ir_integer(b, TVMB_I64, 0));
    }
    ir_value *zero = ir_number(b, logarithms->dtype, 0);
    ir_value *weights = ir_number(b, logarithms->dtype, 1);
    if (onnx_optional_input(call, 2))
        weights = ir_widen(b, ir_take(b, onnx_input_of_rank(call, 2, 1), labels, 0, BOUNDS_FAIL));
    ir_value *picked =
        ir_take_along(b, logarithms, ir_unsqueeze(b, labels, LIST(1)), 1, BOUNDS_FAIL);
    ir_value *losses =
        ir_unary(b, FN_NEGATE, ir_multiply(b, ir_squeeze(b, picked, LIST(1)), weights));
    losses = ir_select(b, counted, losses, zero);

    loss_reduction reduction = onnx_choice(call, "reduction", reductions);
    if (reduction == LOSS_NONE)
        return losses;
    if (reduction == LOSS_SUM)
        return total(b, losses);
    return ir_divide(b, total(b, losses), total(b, ir_select(b, counted, weights, zero)));
}

/* The variant says whether the input is scores, which still need their softmax. */
static void lower_loss(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    ir_require_axes(b, LIST(1), x->rank);
    ir_value *logarithms = call->variant ? ir_softmax(b, ir_widen(b, x), 1, true) : ir_widen(b, x);
    onnx_set_output(call, 0, ir_cast(b, likelihood_loss(call, logarithms), x->dtype));
    onnx_set_output(call, 1, ir_cast(b, logarithms, x->dtype));
}

const onnx_operator onnx_loss_operators[] = {
    {"NegativeLogLikelihoodLoss", 12, lower_loss, false},
    {"SoftmaxCrossEntropyLoss", 12, lower_loss, true},
    {0},
};
