/* GridSample, AffineGrid and DeformConv: reading an image at points that the data chooses. */
#include "compiler/frontends/onnx/layers/interpolation.h"
#include "compiler/frontends/onnx/layers/window.h"

/* Each pixel that a point blends is a gather, so their number is bounded: 4 to the power of this.
 */
enum {
    MAX_SAMPLED_AXES = 4
};

typedef enum outside_rule {
    OUTSIDE_ZEROS,
    OUTSIDE_BORDER,
    OUTSIDE_REFLECTION,
} outside_rule;

typedef struct sampler {
    ir_value *image; /* [batch, spatial..., C] */
    int rank;
    int point_rank;                          /* of the coordinates */
    ir_value *coordinates[MAX_SAMPLED_AXES]; /* in pixels, each [batch, points...] */
    onnx_filter filter;
    outside_rule outside;
    bool align_corners; /* mirrors stand at the centres of the outer pixels, not at their edges */
} sampler;

static sampler sampler_of(ir_builder *b, ir_value *image, int point_rank, filter_kind kind)
{
    if (image->rank - 2 > MAX_SAMPLED_AXES)
        ir_fail(b, TVMB_UNSUPPORTED, "sampling takes at most %d spatial axes", MAX_SAMPLED_AXES);
    return (sampler){onnx_channels_last(b, image), image->rank - 2, point_rank,
                     .filter = {kind, -0.75}};
}

/* Turns whole coordinates into indices. The gather itself sees to zeros and borders. */
static ir_value *to_indices(ir_builder *b, const sampler *from, int axis, ir_value *whole)
{
    ir_value *indices = ir_cast(b, whole, TVMB_I64);
    dim size = from->image->shape[1 + axis];
    if (from->outside != OUTSIDE_REFLECTION)
        return indices;
    if (from->align_corners)
        return ir_fold_positions(b, indices, size, PAD_REFLECT);
    dim period = dim_multiply(b->dims, 2, size);
    ir_value *phase = ir_fold_positions(b, indices, period, PAD_WRAP);
    ir_value *last = ir_from_dim(b, TVMB_I64, dim_subtract(b->dims, period, 1));
    return ir_binary(b, FN_MINIMUM, phase, ir_subtract(b, last, phase));
}

/* Blends along the axes from `axis` on, at the `indices` already chosen for those before. */
static ir_value *blend(ir_builder *b, const sampler *from, int axis, ir_value **indices)
{
    if (axis == from->rank) {
        ir_value *vectors = ir_stack(b, indices, from->rank, from->point_rank);
        bounds_rule bounds = from->outside == OUTSIDE_ZEROS ? BOUNDS_SKIP : BOUNDS_CLAMP;
        return ir_take_nd(b, from->image, vectors, 1, bounds);
    }
    ir_value *centre = from->coordinates[axis];
    if (from->filter.kind == FILTER_NEAREST) {
        indices[axis] = to_indices(b, from, axis, ir_unary(b, FN_ROUND_EVEN, centre));
        return blend(b, from, axis + 1, indices);
    }

    ir_value *below = ir_unary(b, FN_FLOOR, centre);
    ir_value *fraction = ir_unsqueeze(b, ir_subtract(b, centre, below), LIST(from->point_rank));
    ir_value *sum = NULL;
    int radius = onnx_filter_radius(from->filter);
    for (int tap = 1 - radius; tap <= radius; tap++) {
        indices[axis] = to_indices(b, from, axis, ir_binary_number(b, FN_ADD, below, tap));
        ir_value *distance = ir_binary_number(b, FN_SUBTRACT, fraction, tap);
        ir_value *weight = onnx_filter_weights(b, from->filter, distance);
        ir_value *pixels = blend(b, from, axis + 1, indices);
        ir_value *term = ir_multiply(b, pixels, ir_cast(b, weight, pixels->dtype));
        sum = sum ? ir_add(b, sum, term) : term;
    }
    return sum;
}

/* [batch, points..., C] */
static ir_value *sample(ir_builder *b, const sampler *from)
{
    ir_value *indices[MAX_SAMPLED_AXES];
    return blend(b, from, 0, indices);
}

/* The pixels that the range from -1 to 1 spans on an axis. */
static dim unit_span(ir_builder *b, dim size, bool align_corners)
{
    return dim_subtract(b->dims, size, align_corners);
}

static void lower_grid_sample(ir_builder *b, onnx_call *call)
{
    static const char *const modes[] = {"linear", "nearest", "cubic", "bilinear", "bicubic", NULL};
    static const filter_kind kinds[] = {FILTER_LINEAR, FILTER_NEAREST, FILTER_CUBIC, FILTER_LINEAR,
                                        FILTER_CUBIC};
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    ir_value *x = onnx_image_input(call, 0);
    ir_value *grid = ir_widen(b, onnx_input_of_rank(call, 1, x->rank));
    filter_kind kind = kinds[onnx_choice(call, "mode", modes)];
    sampler from = sampler_of(b, kind == FILTER_NEAREST ? x : ir_widen(b, x), x->rank - 1, kind);
    from.outside = onnx_choice(call, "padding_mode", paddings);
    from.align_corners = onnx_int(call, "align_corners", 0);
    ir_require(b, RELATION_EQUAL, grid->shape[x->rank - 1], from.rank,
               "the grid needs a coordinate for each spatial axis");

    for (int axis = 0; axis < from.rank; axis++) {
        ir_value *at = ir_index(b, grid, x->rank - 1, from.rank - 1 - axis);
        dim span = unit_span(b, x->shape[2 + axis], from.align_corners);
        at = ir_binary_dim(b, FN_MULTIPLY, ir_binary_number(b, FN_ADD, at, 1), span);
        if (!from.align_corners)
            at = ir_binary_number(b, FN_SUBTRACT, at, 1);
        from.coordinates[axis] = ir_binary_number(b, FN_MULTIPLY, at, 0.5);
    }
    onnx_set_output(call, 0, ir_cast(b, onnx_channels_first(b, sample(b, &from)), x->dtype));
}

static void lower_affine_grid(ir_builder *b, onnx_call *call)
{
    ir_value *theta = onnx_input(call, 0);
    dim_list shape = onnx_dim_list(b, onnx_input(call, 1), DIM_ANY_SIZE);
    bool align_corners = onnx_int(call, "align_corners", 0);
    int rank = (int)shape.count - 2;
    if (rank != 2 && rank != 3)
        ir_fail(b, TVMB_INVALID_MODEL, "the size must have 4 or 5 entries");
    onnx_require_shape(b, theta, LIST(shape.at[0], rank, rank + 1), "theta");

    /* Each column of theta is [N, 1..., rank], and the first goes with the last spatial axis. */
    ir_value *columns = ir_unsqueeze(b, ir_widen(b, theta), ir_axes_between(1, 1 + rank));
    ir_value *grid = ir_index(b, columns, rank + 2, rank);
    for (int axis = 0; axis < rank; axis++) {
        dim size = shape.at[2 + axis];
        ir_value *at = ir_iota_along(b, grid->dtype, size, 1 + axis, rank + 2);
        at = ir_binary_dim(b, FN_SUBTRACT, ir_add(b, at, at), dim_subtract(b->dims, size, 1));
        at =
            ir_binary_dim(b, FN_DIVIDE, at, dim_max(b->dims, unit_span(b, size, align_corners), 1));
        grid = ir_add(b, grid, ir_multiply(b, at, ir_index(b, columns, rank + 2, rank - 1 - axis)));
    }
    onnx_set_output(call, 0, ir_cast(b, grid, theta->dtype));
}

/* The offsets or the mask as [N * groups, taps, entries, places]. */
static ir_value *by_tap(const onnx_call *call, int index, dim groups, dim taps, int entries,
                        dim_list places)
{
    ir_builder *b = call->b;
    ir_value *x = ir_widen(b, onnx_input(call, index));
    dim batch = onnx_input(call, 0)->shape[0];
    dim_list shape = LIST(batch, dim_product(b->dims, (dim[]){groups, taps, entries}, 3));
    for (int axis = 0; axis < places.count; axis++)
        ir_list_push(b, &shape, places.at[axis]);
    onnx_require_shape(b, x, shape, index == 2 ? "the offset" : "the mask");
    dim area = dim_product(b->dims, places.at, (int)places.count);
    return ir_reshape(b, x, LIST(dim_multiply(b->dims, batch, groups), taps, entries, area));
}

/* Samples every window, and convolves the result with a window that is as tall as the taps. */
static void lower_deform_conv(ir_builder *b, onnx_call *call)
{
    ir_value *x = onnx_image_input(call, 0);
    ir_value *w = ir_widen(b, onnx_input_of_rank(call, 1, x->rank));
    int64_t groups = onnx_count(call, "offset_group", 1);
    onnx_window window = onnx_read_window(call, onnx_spatial_sizes(b, w));
    dim_list places = onnx_window_places(b, &window, onnx_spatial_sizes(b, x));
    w = ir_unsqueeze(b, ir_flatten(b, w, 2, w->rank), LIST(3));
    dim taps = w->shape[2];

    ir_value *images = ir_flatten(b, onnx_split_axis(b, ir_widen(b, x), 1, groups), 0, 2);
    sampler from = sampler_of(b, images, 3, FILTER_LINEAR);
    ir_value *offsets = by_tap(call, 2, groups, taps, window.rank, places);
    for (int axis = 0; axis < window.rank; axis++) {
        ir_value *regular = onnx_window_coordinates(b, &window, places, axis);
        from.coordinates[axis] =
            ir_add(b, ir_cast(b, regular, offsets->dtype), ir_index(b, offsets, 2, axis));
    }
    ir_value *windows = sample(b, &from);
    if (onnx_optional_input(call, 4))
        windows = ir_multiply(b, windows,
                              ir_move_axis(b, by_tap(call, 4, groups, taps, 1, places), 2, 3));

    windows = ir_unflatten(b, onnx_channels_first(b, windows), 0, LIST(x->shape[0], groups));
    ir_value *y = onnx_apply_weights(b, ir_flatten(b, windows, 1, 3), w, onnx_plain_slide(2),
                                     onnx_count(call, "group", 1));
    y = ir_unflatten(b, ir_squeeze(b, ir_cast(b, y, x->dtype), LIST(2)), 2, places);
    onnx_set_output(call, 0, onnx_add_bias(b, y, onnx_optional_input(call, 3)));
}

const onnx_operator onnx_sampling_operators[] = {
    {"AffineGrid", 20, lower_affine_grid},
    {"DeformConv", 19, lower_deform_conv, .limits = "more than 4 spatial axes"},
    {"GridSample", 16, lower_grid_sample, .limits = "more than 4 spatial axes"},
    {0},
};
