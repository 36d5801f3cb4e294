/* DFT, STFT, the window functions and MelWeightMatrix. A signal's last axis holds a real part, or a
 * real and an imaginary one. */
#include "compiler/frontends/onnx/layers/operands.h"
#include "compiler/ir/control.h"

static const double two_pi = 6.283185307179586476925;
#define ANY_LENGTH ((dim_range){1, DIM_ANY_SIZE.high})

/* Crops the second last axis to `length`, or pads it, and fills in any missing imaginary parts. */
static ir_value *as_complex(ir_builder *b, ir_value *x, dim length)
{
    int last = x->rank - 1;
    ir_require(b, RELATION_BROADCASTS, x->shape[last], 2,
               "a signal's last axis must have size 1 or 2");
    pad_attributes amounts = {.low.count = x->rank, .high.count = x->rank};
    amounts.high.at[last - 1] = dim_subtract(b->dims, length, x->shape[last - 1]);
    amounts.high.at[last] = dim_subtract(b->dims, 2, x->shape[last]);
    dim_list shape = ir_shape_of(x);
    shape.at[last - 1] = length;
    shape.at[last] = 2;
    return ir_reshape(b, ir_pad(b, x, &amounts, PAD_CONSTANT, NULL), shape);
}

/* The bins of a real signal's spectrum that do not mirror others. */
static dim distinct_bins(ir_builder *b, dim length)
{
    return dim_add(b->dims, dim_floor_divide(b->dims, length, 2), 1);
}

/* The whole spectrum of a real signal, from its distinct bins. */
static ir_value *mirror_spectrum(ir_builder *b, ir_value *half, dim length)
{
    int axis = half->rank - 2;
    dim kept = distinct_bins(b, length);
    half = as_complex(b, half, kept);
    dim mirrored = dim_subtract(b->dims, length, kept);
    static const int8_t conjugate[] = {1, -1};
    ir_value *signs = ir_cast(b, ir_constant(b, TVMB_I8, LIST(2), conjugate), half->dtype);
    ir_value *rest = ir_multiply(b, ir_slice(b, half, axis, mirrored, mirrored, -1), signs);
    return ir_concat(b, VALUES(half, rest), axis);
}

/* Along the second last axis. */
static ir_value *transform(ir_builder *b, ir_value *x, dim length, bool inverse, bool onesided)
{
    x = inverse && onesided ? mirror_spectrum(b, x, length) : as_complex(b, x, length);
    ir_value *y = ir_emit(b, OP_FFT, &(fft_attributes){.inverse = inverse}, VALUES(x));
    if (!onesided)
        return y;
    return inverse ? ir_slice(b, y, y->rank - 1, 0, 1, 1)
                   : ir_slice(b, y, y->rank - 2, 0, distinct_bins(b, length), 1);
}

static ir_value *transform_axis(ir_builder *b, const onnx_call *call, int axis)
{
    bool inverse = onnx_int(call, "inverse", 0);
    bool onesided = onnx_int(call, "onesided", 0);
    ir_value *x = onnx_input(call, 0);
    dim length = x->shape[axis];
    if (onnx_optional_input(call, 1))
        length = onnx_dim(b, onnx_input(call, 1), ANY_LENGTH);
    else if (inverse && onesided)
        length = dim_multiply(b->dims, 2, dim_subtract(b->dims, length, 1));
    /* An axis that is chosen at run time must not fail here on behalf of another. */
    length = dim_max(b->dims, length, onesided);
    int along = x->rank - 2;
    return ir_move_axis(b, transform(b, ir_move_axis(b, x, axis, along), length, inverse, onesided),
                        along, axis);
}

/* Tries the axes in turn, from `candidate` on. */
typedef struct axis_search {
    const onnx_call *call;
    dim wanted;
    int candidate;
} axis_search;

static ir_value *transform_wanted_axis(ir_builder *b, axis_search search);

static ir_values build_axis_branch(ir_builder *b, bool found, void *state)
{
    axis_search search = *(const axis_search *)state;
    int axis = search.candidate++;
    ir_value *y = found ? transform_axis(b, search.call, axis) : transform_wanted_axis(b, search);
    ir_values results = {0};
    ARRAY_PUSH(b->memory, results, y);
    return results;
}

static ir_value *transform_wanted_axis(ir_builder *b, axis_search search)
{
    if (search.candidate == onnx_input(search.call, 0)->rank - 2)
        return transform_axis(b, search.call, search.candidate);
    dim found = dim_equal(b->dims, search.wanted, search.candidate);
    return ir_if(b, ir_from_dim(b, TVMB_BOOL, found), build_axis_branch, &search).at[0];
}

static void lower_dft(ir_builder *b, onnx_call *call)
{
    int rank = onnx_input(call, 0)->rank;
    if (rank < 2)
        ir_fail(b, TVMB_INVALID_MODEL, "a signal needs at least 2 axes");
    ir_value *given = onnx_optional_input(call, 2);
    dim axis = given ? onnx_dim(b, given, (dim_range){-rank, rank - 1})
                     : onnx_axis(b, onnx_int(call, "axis", call->opset < 20 ? 1 : -2), rank);
    axis = dim_modulo(b->dims, axis, rank);
    ir_require(b, RELATION_AT_MOST, axis, rank - 2, "the last axis cannot be transformed");
    onnx_set_output(call, 0, transform_wanted_axis(b, (axis_search){call, axis}));
}

static void lower_stft(ir_builder *b, onnx_call *call)
{
    ir_value *signal = onnx_input(call, 0);
    if (signal->rank == 2) /* as PyTorch exports a real signal */
        signal = ir_unsqueeze(b, signal, LIST(2));
    else
        signal = onnx_input_of_rank(call, 0, 3);
    dim step = onnx_dim(b, onnx_input(call, 1), ANY_LENGTH);
    ir_value *window = onnx_optional_input(call, 2);
    dim length = window ? ir_element_count(b, window) : signal->shape[1];
    if (onnx_optional_input(call, 3))
        length = onnx_dim(b, onnx_input(call, 3), ANY_LENGTH);
    ir_require(b, RELATION_AT_MOST, length, signal->shape[1], "a frame is longer than the signal");

    dim slack = dim_subtract(b->dims, signal->shape[1], length);
    dim count = dim_add(b->dims, dim_floor_divide(b->dims, slack, step), 1);
    ir_value *starts = ir_binary_dim(b, FN_MULTIPLY, ir_iota_along(b, TVMB_I64, count, 0, 2), step);
    gather_attributes framing = {
        .numbers = {.window_axes = LIST(0, 2, 3), .indexed_axes = LIST(1), .bounds = BOUNDS_CLAMP},
        .window_sizes = LIST(signal->shape[0], length, signal->shape[2]),
    };
    ir_value *frames = ir_emit(b, OP_GATHER, &framing, VALUES(signal, starts));
    if (window) {
        onnx_require_shape(b, window, LIST(length), "the window");
        frames = ir_multiply(b, frames, ir_reshape(b, window, LIST(length, 1)));
    }
    onnx_set_output(call, 0, transform(b, frames, length, false, onnx_int(call, "onesided", 1)));
}

/* ---- Windows and filter banks ---- */

/* A sum of cosines at 0, 1, 2, ... times the frequency of the window. */
static void set_cosine_window(onnx_call *call, const double *weights, int count)
{
    ir_builder *b = call->b;
    dim size = onnx_dim(b, onnx_input(call, 0), DIM_ANY_SIZE);
    dim period = dim_subtract(b->dims, size, !onnx_int(call, "periodic", 1));
    ir_value *turns = ir_binary_dim(b, FN_DIVIDE, ir_iota(b, TVMB_F64, size), period);
    ir_value *sum = ir_number(b, TVMB_F64, weights[0]);
    for (int i = 1; i < count; i++)
        sum = ir_add(b, sum,
                     ir_scale(b, ir_unary(b, FN_COS, ir_scale(b, turns, two_pi * i)), weights[i]));
    onnx_set_output(call, 0, ir_cast(b, sum, onnx_dtype(call, "output_datatype", TVMB_F32)));
}

static void lower_hann_window(ir_builder *b, onnx_call *call)
{
    (void)b;
    set_cosine_window(call, (double[]){0.5, -0.5}, 2);
}

static void lower_hamming_window(ir_builder *b, onnx_call *call)
{
    (void)b;
    double alpha = call->opset < 29 ? 25.0 / 46 : onnx_float(call, "alpha", 0.54);
    double beta = call->opset < 29 ? 21.0 / 46 : onnx_float(call, "beta", 0.46);
    set_cosine_window(call, (double[]){alpha, -beta}, 2);
}

static void lower_blackman_window(ir_builder *b, onnx_call *call)
{
    (void)b;
    set_cosine_window(call, (double[]){0.42, -0.5, 0.08}, 3);
}

static const double mel_knee_hertz = 700;

static ir_value *scalar_as_f64(const onnx_call *call, int index)
{
    return ir_cast(call->b, onnx_scalar_input(call, index), TVMB_F64);
}

/* In proportion to the mel scale, which is all that equal steps along it need. */
static ir_value *pitch(ir_builder *b, ir_value *hertz)
{
    return ir_unary(b, FN_LOG1P, ir_binary_number(b, FN_DIVIDE, hertz, mel_knee_hertz));
}

/* The spectrum bins at which the triangles start, peak and end. */
static ir_value *mel_corners(const onnx_call *call, dim count, dim length)
{
    ir_builder *b = call->b;
    ir_value *low = pitch(b, scalar_as_f64(call, 3));
    ir_value *span = ir_subtract(b, pitch(b, scalar_as_f64(call, 4)), low);
    ir_value *steps =
        ir_multiply(b, ir_iota(b, TVMB_F64, count), ir_binary_dim(b, FN_DIVIDE, span, count));
    ir_value *hertz = ir_scale(b, ir_unary(b, FN_EXPM1, ir_add(b, low, steps)), mel_knee_hertz);
    hertz = ir_binary_dim(b, FN_MULTIPLY, hertz, dim_add(b->dims, length, 1));
    return ir_unary(b, FN_FLOOR, ir_divide(b, hertz, scalar_as_f64(call, 2)));
}

static void lower_mel_weights(ir_builder *b, onnx_call *call)
{
    dim bands = onnx_dim(b, onnx_input(call, 0), DIM_ANY_SIZE);
    dim length = onnx_dim(b, onnx_input(call, 1), DIM_ANY_SIZE);
    ir_value *corners = mel_corners(call, dim_add(b->dims, bands, 2), length);
    ir_value *bins = ir_iota_along(b, TVMB_F64, distinct_bins(b, length), 0, 2);
    ir_value *peaks = ir_slice(b, corners, 0, 1, bands, 1);
    ir_value *feet =
        ir_select(b, ir_binary(b, FN_LESS, bins, peaks), ir_slice(b, corners, 0, 0, bands, 1),
                  ir_slice(b, corners, 0, 2, bands, 1));

    /* A side of no width is as good as one of width 1: zero everywhere but at the peak. */
    ir_value *width =
        ir_binary_number(b, FN_MAXIMUM, ir_unary(b, FN_ABS, ir_subtract(b, feet, peaks)), 1);
    ir_value *height = ir_subtract(b, width, ir_unary(b, FN_ABS, ir_subtract(b, bins, peaks)));
    ir_value *weights = ir_binary_number(b, FN_MAXIMUM, ir_divide(b, height, width), 0);
    onnx_set_output(call, 0, ir_cast(b, weights, onnx_dtype(call, "output_datatype", TVMB_F32)));
}

const onnx_operator onnx_signal_operators[] = {
    {"BlackmanWindow", 17, lower_blackman_window},
    {"DFT", 17, lower_dft},
    {"HammingWindow", 17, lower_hamming_window},
    {"HannWindow", 17, lower_hann_window},
    {"MelWeightMatrix", 17, lower_mel_weights},
    {"STFT", 17, lower_stft},
    {0},
};
