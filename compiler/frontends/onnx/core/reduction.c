/* The ONNX operators that reduce along axes, or accumulate along one. */
#include "compiler/frontends/onnx/core/axes.h"
#include "compiler/ir/control.h"

#include <math.h>

/* The variants of lower_reduce that are not a reduce_kind. */
enum {
    SUM_OF_SQUARES = REDUCE_MIN + 1,
    L1_NORM,
    L2_NORM,
    LOG_SUM,
    LOG_SUM_EXP,
};

static ir_value *is_finite(ir_builder *b, ir_value *x)
{
    return ir_binary_number(b, FN_LESS, ir_unary(b, FN_ABS, x), INFINITY);
}

static ir_value *log_sum_exp(ir_builder *b, ir_value *x, int_list axes)
{
    ir_value *peak = ir_reduce(b, REDUCE_MAX, x, axes);
    peak = ir_select(b, is_finite(b, peak), peak, ir_number(b, x->dtype, 0));
    ir_value *sum = ir_reduce(b, REDUCE_SUM, ir_unary(b, FN_EXP, ir_subtract(b, x, peak)), axes);
    return ir_add(b, ir_unary(b, FN_LOG, sum), peak);
}

/* The result may be wider than x. */
static ir_value *reduce_variant(ir_builder *b, int variant, ir_value *x, int_list axes)
{
    switch (variant) {
    case SUM_OF_SQUARES:
        return ir_reduce(b, REDUCE_SUM, ir_multiply(b, x, x), axes);
    case L1_NORM:
        return ir_reduce(b, REDUCE_SUM, ir_unary(b, FN_ABS, x), axes);
    case L2_NORM:
        return ir_unary(b, FN_SQRT, reduce_variant(b, SUM_OF_SQUARES, ir_as_real(b, x), axes));
    case LOG_SUM:
        return ir_unary(b, FN_LOG, ir_reduce(b, REDUCE_SUM, ir_as_real(b, x), axes));
    case LOG_SUM_EXP:
        return log_sum_exp(b, ir_as_real(b, x), axes);
    default:
        return ir_reduce(b, variant, x, axes);
    }
}

/* For axes that are read at run time: each axis becomes a pair, its size going to the second if it
 * is to be reduced and to the first if not. The seconds are then the fixed axes to reduce. */
static ir_value *pair_axes(ir_builder *b, ir_value *x, const dim_list *axes, int_list *seconds)
{
    if (2 * x->rank > TVMB_MAX_RANK)
        ir_fail(b, TVMB_UNSUPPORTED, "with run-time axes, the rank must be at most %d",
                TVMB_MAX_RANK / 2);
    dim_list shape = {0};
    *seconds = (int_list){0};
    for (int axis = 0; axis < x->rank; axis++) {
        dim is_reduced = onnx_names_axis(b, axes, axis);
        ir_list_push(b, &shape, dim_select(b->dims, is_reduced, 1, x->shape[axis]));
        ir_list_push(b, &shape, dim_select(b->dims, is_reduced, x->shape[axis], 1));
        ir_list_push(b, seconds, 2 * axis + 1);
    }
    return ir_reshape(b, x, shape);
}

static dim_list reduced_shape(ir_builder *b, const onnx_call *call, const ir_value *x,
                              const dim_list *axes)
{
    if (!onnx_int(call, "keepdims", 1))
        return onnx_shape_without(b, x, axes);
    dim_list shape = ir_shape_of(x);
    for (int axis = 0; axis < x->rank; axis++)
        shape.at[axis] = dim_select(b->dims, onnx_names_axis(b, axes, axis), 1, shape.at[axis]);
    return shape;
}

static void lower_reduce(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_wide_input(call, 0);
    ir_value *given = onnx_moved_ints(call, "axes", 1, call->variant == REDUCE_SUM ? 13 : 18);
    dim_list axes = onnx_read_axis_set(b, given, x->rank);
    if (axes.count == 0 && !onnx_int(call, "noop_with_empty_axes", 0))
        axes = ir_axes_up_to(x->rank);

    int_list fixed_axes = axes;
    ir_value *operand = onnx_axes_are_fixed(&axes) ? x : pair_axes(b, x, &axes, &fixed_axes);
    ir_value *y = reduce_variant(b, call->variant, operand, fixed_axes);
    y = ir_reshape(b, y, reduced_shape(b, call, x, &axes));
    onnx_set_rounded_output(call, y, onnx_input(call, 0)->dtype);
}

/* The variant says whether it looks for the smallest. */
static void lower_arg_reduce(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    arg_reduce_attributes search = {.axis = onnx_axis(b, onnx_int(call, "axis", 0), x->rank),
                                    .smallest = call->variant,
                                    .last = onnx_int(call, "select_last_index", 0) != 0};
    ir_value *y = ir_emit(b, OP_ARG_REDUCE, &search, VALUES(x));
    onnx_set_output(call, 0, ir_reshape(b, y, reduced_shape(b, call, x, &LIST(search.axis))));
}

/* The variant is the reduce_kind. */
static void lower_cumulate(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    dim axis = onnx_read_axes(b, onnx_as_scalar(b, onnx_input(call, 1)), x->rank, 0).at[0];
    bool is_fixed = dim_is_constant(axis);
    cumulate_attributes running = {.kind = call->variant,
                                   .axis = is_fixed ? axis : 1,
                                   .reverse = onnx_int(call, "reverse", 0) != 0,
                                   .exclusive = onnx_int(call, "exclusive", 0) != 0};
    ir_value *operand = is_fixed ? x : onnx_fold_around(b, x, axis);
    ir_value *y = ir_emit(b, OP_CUMULATE, &running, VALUES(operand));
    onnx_set_output(call, 0, ir_reshape(b, y, ir_shape_of(x)));
}

static ir_value *log_add_exp(ir_builder *b, ir_value *left, ir_value *right)
{
    ir_value *high = ir_binary(b, FN_MAXIMUM, left, right);
    ir_value *gap = ir_subtract(b, ir_binary(b, FN_MINIMUM, left, right), high);
    ir_value *sum = ir_add(b, high, ir_unary(b, FN_LOG1P, ir_unary(b, FN_EXP, gap)));
    return ir_select(b, is_finite(b, high), sum, high);
}

/* Each element covers the `reach` inputs up to it, and one trip doubles that. */
static void double_reach(ir_builder *b, ir_trip *trip, void *state)
{
    int axis = *(const int *)state;
    dim reach = ir_to_dim(b, trip->carried.at[0], 0, DIM_ANY_SIZE);
    ir_value *y = trip->carried.at[1];
    dim size = y->shape[axis];
    ir_value *earlier = ir_slice(b, ir_pad_axis(b, y, axis, reach, 0, -INFINITY), axis, 0, size, 1);

    dim doubled = dim_multiply(b->dims, reach, 2);
    trip->condition = ir_from_dim(b, TVMB_BOOL, dim_less(b->dims, doubled, size));
    ARRAY_PUSH(b->memory, trip->next, ir_from_dim(b, TVMB_I64, doubled));
    ARRAY_PUSH(b->memory, trip->next, log_add_exp(b, y, earlier));
}

/* No one shift suits every prefix, so this cannot be a running sum of exponentials. */
static void lower_log_cumulative_sum_exp(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_input(call, 0);
    int axis = onnx_axis(b, onnx_int(call, "axis", 0), x->rank);
    ir_value *initial[] = {ir_integer(b, TVMB_I64, 1), ir_widen(b, x)};
    ir_value *is_long = ir_from_dim(b, TVMB_BOOL, dim_less(b->dims, 1, x->shape[axis]));
    ir_values last = ir_while(b, is_long, (ir_values){initial, 2}, double_reach, &axis);
    onnx_set_output(call, 0, ir_cast(b, last.at[1], x->dtype));
}

#define RANK_LIMIT "run-time axes above rank 6"

const onnx_operator onnx_reduction_operators[] = {
    {"ArgMax", 1, lower_arg_reduce, false},
    {"ArgMin", 1, lower_arg_reduce, true},
    {"CumProd", 26, lower_cumulate, REDUCE_PRODUCT},
    {"CumSum", 11, lower_cumulate, REDUCE_SUM},
    {"LogCumSumExp", 29, lower_log_cumulative_sum_exp},
    {"ReduceL1", 1, lower_reduce, L1_NORM, RANK_LIMIT},
    {"ReduceL2", 1, lower_reduce, L2_NORM, RANK_LIMIT},
    {"ReduceLogSum", 1, lower_reduce, LOG_SUM, RANK_LIMIT},
    {"ReduceLogSumExp", 1, lower_reduce, LOG_SUM_EXP, RANK_LIMIT},
    {"ReduceMax", 1, lower_reduce, REDUCE_MAX, RANK_LIMIT},
    {"ReduceMean", 1, lower_reduce, REDUCE_MEAN, RANK_LIMIT},
    {"ReduceMin", 1, lower_reduce, REDUCE_MIN, RANK_LIMIT},
    {"ReduceProd", 1, lower_reduce, REDUCE_PRODUCT, RANK_LIMIT},
    {"ReduceSum", 1, lower_reduce, REDUCE_SUM, RANK_LIMIT},
    {"ReduceSumSquare", 1, lower_reduce, SUM_OF_SQUARES, RANK_LIMIT},
    {0},
};
