/* The random operators, and Dropout, which draws nothing at inference. */
#include "compiler/frontends/onnx/layers/operands.h"

#include <string.h>

static ir_value *draw(const onnx_call *call, tvmb_dtype dtype, dim_list shape, bool normal)
{
    random_attributes random = {.dtype = dtype, .shape = shape, .normal = normal};
    float seed = (float)onnx_float(call, "seed", 0);
    uint32_t bits;
    memcpy(&bits, &seed, sizeof bits);
    random.seed = bits;
    return ir_emit(call->b, OP_RANDOM, &random, NULL, 0);
}

/* The variant says whether the distribution is normal. A node with an input takes after it. */
static void lower_random(ir_builder *b, onnx_call *call)
{
    const ir_value *like = onnx_optional_input(call, 0);
    tvmb_dtype dtype = onnx_dtype(call, "dtype", like ? like->dtype : TVMB_F32);
    dim_list shape = like ? ir_shape_of(like) : onnx_int_list(call, "shape");
    bool normal = call->variant;
    double offset = onnx_float(call, normal ? "mean" : "low", 0);
    double spread = normal ? onnx_float(call, "scale", 1) : onnx_float(call, "high", 1) - offset;
    ir_value *y = ir_scale(b, draw(call, dtype, shape, normal), spread);
    onnx_set_output(call, 0, offset ? ir_binary_number(b, FN_ADD, y, offset) : y);
}

static void lower_bernoulli(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    ir_value *chances = ir_widen(b, x);
    ir_value *hits =
        ir_binary(b, FN_LESS, draw(call, chances->dtype, ir_shape_of(x), false), chances);
    onnx_set_output(call, 0, ir_cast(b, hits, onnx_dtype(call, "dtype", x->dtype)));
}

/* A sample is the number of classes whose running total of probability a uniform draw reaches. */
static void lower_multinomial(ir_builder *b, onnx_call *call)
{
    ir_value *scores = ir_cast(b, onnx_input_of_rank(call, 0, 2), TVMB_F64);
    cumulate_attributes running = {.kind = REDUCE_SUM, .axis = 1};
    ir_value *totals = ir_emit(b, OP_CUMULATE, &running, VALUES(ir_softmax(b, scores, 1, false)));
    totals = ir_unsqueeze(b, totals, LIST(1));

    /* Rounding leaves the last total a little off 1, and no draw may reach it. */
    ir_value *whole = ir_slice(b, totals, 2, dim_subtract(b->dims, scores->shape[1], 1), 1, 1);
    dim_list shape = LIST(scores->shape[0], onnx_count(call, "sample_size", 1), 1);
    ir_value *reached = ir_binary(b, FN_LESS_EQUAL, ir_divide(b, totals, whole),
                                  draw(call, TVMB_F64, shape, false));
    ir_value *samples =
        ir_reduce(b, REDUCE_SUM, ir_cast(b, reached, onnx_dtype(call, "dtype", TVMB_I32)), LIST(2));
    onnx_set_output(call, 0, ir_squeeze(b, samples, LIST(2)));
}

static void lower_dropout(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    ir_value *drops = onnx_optional_scalar(call, 2);
    if (drops) {
        ir_value *ratio = onnx_optional_scalar(call, 1);
        if (ratio)
            drops = ir_binary(b, FN_AND, drops, ir_binary_number(b, FN_NOT_EQUAL, ratio, 0));
        const char *complaint = "dropping elements in training mode is not supported";
        dim flag = ir_to_dim(b, drops, 0, (dim_range){0, 1});
        if (flag == 1)
            ir_fail(b, TVMB_UNSUPPORTED, "%s", complaint);
        ir_require(b, RELATION_EQUAL, flag, 0, "%s", complaint);
    }
    onnx_set_output(call, 0, x);
    if (onnx_wants_output(call, 1))
        onnx_set_output(call, 1,
                        ir_full(b, call->opset < 10 ? x->dtype : TVMB_BOOL, ir_shape_of(x), 1));
}

const onnx_operator onnx_random_operators[] = {
    {"Bernoulli", 15, lower_bernoulli},
    {"Dropout", 7, lower_dropout, .limits = "training mode with a ratio other than 0"},
    {"Multinomial", 7, lower_multinomial},
    {"RandomNormal", 1, lower_random, true},
    {"RandomNormalLike", 1, lower_random, true},
    {"RandomUniform", 1, lower_random, false},
    {"RandomUniformLike", 1, lower_random, false},
    {0},
};
