/* Convolutions of any layout, as views around the channels-last kernel. */
#include "compiler/frontends/stablehlo/structured/product.h"
#include "compiler/frontends/stablehlo/structured/window.h"

/* The names of the attributes that give a tensor's layout. */
typedef struct layout_names {
    const char *spatial;
    const char *outer; /* the batch, or the weights' input channels */
    const char *channels;
} layout_names;

static const layout_names input_names = {"input_spatial_dimensions", "input_batch_dimension",
                                         "input_feature_dimension"};
static const layout_names weight_names = {"kernel_spatial_dimensions",
                                          "kernel_input_feature_dimension",
                                          "kernel_output_feature_dimension"};
static const layout_names output_names = {"output_spatial_dimensions", "output_batch_dimension",
                                          "output_feature_dimension"};

/* A tensor's axes in the order outer, spatial..., channels. */
static int_list read_layout(const hlo_call *call, const layout_names *names, int rank)
{
    int_list order = LIST(hlo_int(call, names->outer, 0));
    int_list spatial = hlo_int_list(call, names->spatial);
    for (int i = 0; i < spatial.count; i++)
        ir_list_push(call->b, &order, spatial.at[i]);
    ir_list_push(call->b, &order, hlo_int(call, names->channels, 0));
    if (order.count != rank)
        ir_fail(call->b, TVMB_INVALID_MODEL, "\"%s\" does not fit operands of rank %d",
                names->spatial, rank);
    ir_require_axes(call->b, order, rank);
    return order;
}

/* StableHLO's verifier has let a dynamic convolution repeat its one stride more often than it has
 * axes, and StableHLO's own test programs do. That can mean only one thing. */
static int_list read_strides(const hlo_call *call, int count)
{
    int_list strides = hlo_int_list(call, "window_strides");
    while (call->variant && strides.count > count && strides.at[strides.count - 1] == strides.at[0])
        strides.at[--strides.count] = 0;
    return strides.count == count ? strides : hlo_int_list_of(call, "window_strides", count, 1);
}

static hlo_window read_window(const hlo_call *call, const ir_value *weights)
{
    int count = weights->rank - 2;
    hlo_window window = {
        .strides = read_strides(call, count),
        .dilations = hlo_int_list_of(call, "rhs_dilation", count, 1),
        .input_dilations = hlo_int_list_of(call, "lhs_dilation", count, 1),
        .padding = call->variant ? hlo_read_dynamic_padding(call, 2, count)
                                 : hlo_read_padding(call, count),
    };
    ir_push_sizes(call->b, &window.size, weights, 0, count);
    hlo_check_window(call->b, &window);
    return window;
}

/* Drops the elements that negative padding removes from a spatial axis, and pads with the holes
 * that were next to them. */
static ir_value *crop(ir_builder *b, ir_value *x, hlo_window *window, int axis)
{
    dim_table *dims = b->dims;
    dim *amounts[] = {&window->padding.low.at[axis], &window->padding.high.at[axis]};
    dim dilation = window->input_dilations.at[axis];
    dim dropped[2];
    for (int end = 0; end < 2; end++) {
        dim cut = dim_max(dims, dim_subtract(dims, 0, *amounts[end]), 0);
        dropped[end] = dim_ceil_divide(dims, cut, dilation);
    }
    if (dropped[0] == 0 && dropped[1] == 0)
        return x;

    dim size = x->shape[1 + axis];
    dim kept = dim_max(dims, dim_subtract(dims, size, dim_add(dims, dropped[0], dropped[1])), 0);
    dim alone[] = {0, dim_max(dims, hlo_padded_size(b, window, axis, size), 0)};
    for (int end = 0; end < 2; end++) {
        dim left = dim_add(dims, *amounts[end], dim_multiply(dims, dropped[end], dilation));
        *amounts[end] = dim_select(dims, kept, left, alone[end]);
    }
    return ir_slice(b, x, 1 + axis, dropped[0], kept, 1);
}

/* Each group of the batch becomes a group of channels. */
static ir_value *regroup_batch(ir_builder *b, ir_value *x, int64_t groups)
{
    ir_require(b, RELATION_EQUAL, dim_modulo(b->dims, x->shape[0], groups), 0,
               "the batch groups do not divide the batch");
    int last = x->rank - 1;
    x = ir_unflatten(b, x, 0, LIST(groups, dim_floor_divide(b->dims, x->shape[0], groups)));
    return ir_flatten(b, ir_move_axis(b, x, 0, last), last, last + 2);
}

static ir_value *convolve(ir_builder *b, ir_value *x, ir_value *weights, hlo_window window,
                          int64_t groups)
{
    if (x->rank == 2) {
        hlo_window point = {LIST(1), LIST(1), LIST(1), LIST(1), {LIST(0), LIST(0)}};
        x = ir_unsqueeze(b, x, LIST(1));
        return ir_squeeze(b, convolve(b, x, ir_unsqueeze(b, weights, LIST(0)), point, groups),
                          LIST(1));
    }
    if (ir_list_contains(&window.size, 0)) {
        dim_list sizes = {0};
        ir_push_sizes(b, &sizes, x, 1, x->rank - 1);
        dim_list places = hlo_window_places(b, &window, sizes);
        dim_list shape = ir_shape_of(x);
        for (int axis = 0; axis < places.count; axis++)
            shape.at[1 + axis] = places.at[axis];
        shape.at[x->rank - 1] = weights->shape[x->rank - 1];
        return ir_full(b, x->dtype, shape, 0);
    }

    for (int axis = 0; axis < window.size.count; axis++)
        x = crop(b, x, &window, axis);
    conv_attributes conv = {
        .window = {window.strides, window.dilations, window.padding.low, window.padding.high,
                   .may_be_empty = true},
        .input_dilations = window.input_dilations,
        .groups = groups,
    };
    return ir_emit(b, OP_CONV, &conv, VALUES(x, weights));
}

/* The variant says whether the padding is an operand. */
static void lower_convolution(ir_builder *b, hlo_call *call)
{
    int rank = hlo_operand(call, 0)->rank;
    ir_value *x = ir_transpose(b, hlo_factor(call, 0), read_layout(call, &input_names, rank));
    ir_value *weights =
        ir_transpose(b, hlo_factor(call, 1), read_layout(call, &weight_names, rank));
    weights = ir_move_axis(b, weights, 0, rank - 2);
    int_list reversed = hlo_int_list_of(call, "window_reversal", rank - 2, false);
    for (int axis = 0; axis < reversed.count; axis++) {
        if (reversed.at[axis])
            weights = ir_reverse(b, weights, axis);
    }

    int64_t groups = hlo_int(call, "feature_group_count", 1);
    int64_t batch_groups = hlo_int(call, "batch_group_count", 1);
    if (groups < 1 || batch_groups < 1 || (groups > 1 && batch_groups > 1))
        ir_fail(b, TVMB_INVALID_MODEL, "the group counts must be positive, and one must be 1");
    if (batch_groups > 1)
        x = regroup_batch(b, x, batch_groups);

    ir_value *y = convolve(b, x, weights, read_window(call, weights), groups * batch_groups);
    int_list order = read_layout(call, &output_names, rank);
    hlo_set_product(call, ir_transpose(b, y, ir_inverse_order(&order)));
}

const hlo_operator hlo_convolution_operators[] = {
    {"stablehlo.convolution", lower_convolution, false},
    {"stablehlo.dynamic_conv", lower_convolution, true},
    {0},
};
