/* RoiAlign, MaxRoiPool and NonMaxSuppression. */
#include "compiler/frontends/onnx/layers/window.h"

/* ONNX's boxes are x, y, x, y, and the op takes y, x, y, x. */
static ir_value *pool_regions(ir_builder *b, ir_value *x, ir_value *boxes, ir_value *images,
                              const region_pool_attributes *pool)
{
    dim count = boxes->shape[0];
    boxes = ir_flatten(b, ir_reverse(b, ir_reshape(b, boxes, LIST(count, 2, 2)), 2), 1, 3);
    ir_value *pixels = onnx_channels_last(b, ir_widen(b, x));
    ir_value *y =
        ir_emit(b, OP_REGION_POOL, pool, VALUES(pixels, boxes, ir_cast(b, images, TVMB_I64)));
    return ir_cast(b, onnx_channels_first(b, y), x->dtype);
}

static ir_value *scale_boxes(const onnx_call *call, ir_value *boxes)
{
    return ir_scale(call->b, ir_widen(call->b, boxes), onnx_float(call, "spatial_scale", 1));
}

static ir_value *near_corners(ir_builder *b, ir_value *boxes)
{
    return onnx_piece(b, boxes, boxes->rank - 1, 0, 2);
}

static ir_value *far_corners(ir_builder *b, ir_value *boxes)
{
    return onnx_piece(b, boxes, boxes->rank - 1, 1, 2);
}

static ir_value *at_least_one_pixel(ir_builder *b, ir_value *near, ir_value *far)
{
    far = ir_binary(b, FN_MAXIMUM, far, ir_binary_number(b, FN_ADD, near, 1));
    return ir_concat(b, VALUES(near, far), 1);
}

static void lower_roi_align(ir_builder *b, onnx_call *call)
{
    static const char *const modes[] = {"avg", "max", NULL};
    static const char *const origins[] = {"half_pixel", "output_half_pixel", NULL};
    region_pool_attributes pool = {
        .kind = onnx_choice(call, "mode", modes) ? REGION_TERM_MAX : REGION_SAMPLE_MEAN,
        .size = LIST(onnx_count(call, "output_height", 1), onnx_count(call, "output_width", 1)),
        .samples =
            onnx_int(call, "sampling_ratio", 0) > 0 ? onnx_int(call, "sampling_ratio", 0) : 0,
    };
    ir_value *boxes = scale_boxes(call, onnx_input_of_rank(call, 1, 2));
    onnx_require_shape(b, boxes, LIST(boxes->shape[0], 4), "rois");
    if (call->opset >= 16 && onnx_choice(call, "coordinate_transformation_mode", origins) == 0)
        boxes = ir_binary_number(b, FN_SUBTRACT, boxes, 0.5);
    else
        boxes = at_least_one_pixel(b, near_corners(b, boxes), far_corners(b, boxes));
    onnx_set_output(
        call, 0,
        pool_regions(b, onnx_input_of_rank(call, 0, 4), boxes, onnx_input(call, 2), &pool));
}

static void lower_max_roi_pool(ir_builder *b, onnx_call *call)
{
    region_pool_attributes pool = {REGION_PIXEL_MAX, onnx_int_list(call, "pooled_shape")};
    ir_value *rois = onnx_input_of_rank(call, 1, 2);
    onnx_require_shape(b, rois, LIST(rois->shape[0], 5), "rois");

    /* These boxes name whole pixels, and include their far corner. */
    ir_value *boxes = ir_unary(b, FN_ROUND_AWAY, scale_boxes(call, ir_slice(b, rois, 1, 1, 4, 1)));
    boxes = at_least_one_pixel(b, near_corners(b, boxes),
                               ir_binary_number(b, FN_ADD, far_corners(b, boxes), 1));
    onnx_set_output(
        call, 0,
        pool_regions(b, onnx_input_of_rank(call, 0, 4), boxes, ir_index(b, rois, 1, 0), &pool));
}

/* Each box as its lowest corner and then its highest. */
static ir_value *ordered_boxes(const onnx_call *call)
{
    ir_builder *b = call->b;
    ir_value *boxes = onnx_input_of_rank(call, 0, 3);
    ir_require(b, RELATION_EQUAL, boxes->shape[2], 4, "a box needs 4 numbers");
    ir_value *first = near_corners(b, boxes);
    ir_value *second = far_corners(b, boxes);
    if (onnx_int(call, "center_point_box", 0)) {
        ir_value *half = ir_scale(b, second, 0.5);
        return ir_concat(b, VALUES(ir_subtract(b, first, half), ir_add(b, first, half)), 2);
    }
    return ir_concat(
        b, VALUES(ir_binary(b, FN_MINIMUM, first, second), ir_binary(b, FN_MAXIMUM, first, second)),
        2);
}

static ir_value *filled_scalar(const onnx_call *call, int index)
{
    return onnx_filled_input(call, index) ? onnx_scalar_input(call, index) : NULL;
}

static void lower_suppression(ir_builder *b, onnx_call *call)
{
    ir_value *boxes = ordered_boxes(call);
    ir_value *scores = onnx_input_of_rank(call, 1, 3);
    ir_value *most = filled_scalar(call, 2);
    dim wanted = most ? dim_max(b->dims, onnx_dim(b, most, DIM_ANY_INTEGER), 0) : 0;
    suppress_attributes suppress = {.limit = dim_min(b->dims, wanted, scores->shape[2])};
    ir_value *operands[] = {boxes, scores, filled_scalar(call, 3), filled_scalar(call, 4)};
    if (!operands[2])
        operands[2] = ir_number(b, TVMB_F32, 0);
    ir_value *kept =
        ir_flatten(b, ir_emit(b, OP_SUPPRESS, &suppress, operands, operands[3] ? 4 : 3), 0, 3);

    ir_value *slots = ir_true_positions(b, ir_binary_number(b, FN_NOT_EQUAL, kept, -1));
    ir_value *rows = ir_binary_dim(b, FN_DIVIDE, slots, suppress.limit);
    ir_value *batches = ir_binary_dim(b, FN_DIVIDE, rows, scores->shape[1]);
    ir_value *classes = ir_binary_dim(b, FN_REMAINDER, rows, scores->shape[1]);
    onnx_set_output(
        call, 0, ir_stack(b, VALUES(batches, classes, ir_take(b, kept, slots, 0, BOUNDS_FAIL)), 1));
}

const onnx_operator onnx_detection_operators[] = {
    {"MaxRoiPool", 1, lower_max_roi_pool},
    {"NonMaxSuppression", 10, lower_suppression},
    {"RoiAlign", 10, lower_roi_align},
    {0},
};
