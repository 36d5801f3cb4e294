/* Det and GroupedMatMul. */
#include "compiler/frontends/onnx/layers/operands.h"
#include "compiler/ir/counted_loop.h"

static void lower_determinant(ir_builder *b, onnx_call *call)
{
    determinant_attributes none = {0};
    onnx_set_output(call, 0, ir_emit(b, OP_DETERMINANT, &none, VALUES(onnx_input(call, 0))));
}

typedef struct experts {
    ir_value *tokens;  /* [M, K] */
    ir_value *weights; /* [G, K, N] */
    ir_value *choices; /* [M * S] */
    dim choices_per_token;
} experts;

/* Multiplies the tokens that chose a group, so that its weights are read once and never copied. */
static void apply_group(ir_builder *b, dim group, ir_trip *trip, void *state)
{
    const experts *layer = state;
    ir_value *slots = ir_true_positions(b, ir_binary_dim(b, FN_EQUAL, layer->choices, group));
    ir_value *rows = ir_binary_dim(b, FN_DIVIDE, slots, layer->choices_per_token);
    ir_value *products = ir_matmul(b, ir_take(b, layer->tokens, rows, 0, BOUNDS_FAIL),
                                   ir_trip_element(b, layer->weights, 0, group));
    ir_update update = {ir_unsqueeze(b, slots, LIST(1)), products, FN_COUNT, BOUNDS_FAIL};
    ir_value *next = ir_put_nd(b, trip->carried.at[0], &update);
    ARRAY_PUSH(b->memory, trip->next, next);
}

static void lower_grouped_matmul(ir_builder *b, onnx_call *call)
{
    ir_value *weights = onnx_input_of_rank(call, 1, 3);
    ir_value *choices = onnx_input_of_rank(call, 2, 2);
    experts layer = {
        .tokens = onnx_input_of_rank(call, 0, 2),
        .weights = onnx_int(call, "transB", 0) ? ir_move_axis(b, weights, 1, 2) : weights,
        .choices = ir_flatten(b, choices, 0, 2),
        .choices_per_token = choices->shape[1],
    };
    ir_require(b, RELATION_EQUAL, choices->shape[0], layer.tokens->shape[0],
               "the indices need a row for each token");
    ir_value *y =
        ir_full(b, weights->dtype, LIST(layer.choices->shape[0], layer.weights->shape[2]), 0);
    y = ir_for(b, weights->shape[0], (ir_values){&y, 1, 1}, apply_group, &layer).at[0];
    y = ir_unflatten(b, y, 0, ir_shape_of(choices));
    if (onnx_optional_input(call, 3))
        y = ir_add(b, y, ir_take(b, onnx_input_of_rank(call, 3, 2), choices, 0, BOUNDS_FAIL));
    onnx_set_output(call, 0, y);
}

const onnx_operator onnx_matrix_operators[] = {
    {"Det", 11, lower_determinant},
    {"GroupedMatMul", 29, lower_grouped_matmul},
    {0},
};
