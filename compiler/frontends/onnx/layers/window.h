/* The sliding window that ONNX's convolutions and pools describe with the same attributes. ONNX's
 * images are [N, C, spatial...], and those of the primitives [N, spatial..., C]. */
#ifndef TVMB_COMPILER_FRONTENDS_ONNX_LAYERS_WINDOW_H
#define TVMB_COMPILER_FRONTENDS_ONNX_LAYERS_WINDOW_H

#include "compiler/frontends/onnx/layers/operands.h"

typedef enum onnx_auto_pad {
    AUTO_PAD_NOT_SET,
    AUTO_PAD_VALID,
    AUTO_PAD_SAME_UPPER,
    AUTO_PAD_SAME_LOWER,
} onnx_auto_pad;

typedef struct onnx_window {
    int rank;
    dim_list size;
    window_attributes slide;
    onnx_auto_pad auto_pad;
} onnx_window;

/* An input with a batch axis, a channel axis and at least one more. */
ir_value *onnx_image_input(const onnx_call *call, int index);
dim_list onnx_spatial_sizes(ir_builder *b, const ir_value *image);
ir_value *onnx_channels_last(ir_builder *b, ir_value *image);
ir_value *onnx_channels_first(ir_builder *b, ir_value *image);

/* An attribute of `count` numbers, none below `least`, which is also the default. */
int_list onnx_window_list(const onnx_call *call, const char *name, int count, int64_t least);
/* Reads the strides, dilations, pads and auto_pad, but leaves SAME padding at zero. */
onnx_window onnx_read_window(const onnx_call *call, dim_list size);
/* The same, with SAME padding worked out for an image of these spatial sizes. */
onnx_window onnx_read_window_over(const onnx_call *call, dim_list size, dim_list image);
/* The part of a total padding that goes before an axis. */
dim onnx_low_share(ir_builder *b, onnx_auto_pad auto_pad, dim total);

/* The distance from the window's first element to its last. */
dim onnx_window_reach(ir_builder *b, const onnx_window *window, int axis);
/* The number of places that the window takes along each axis. */
dim_list onnx_window_places(ir_builder *b, const onnx_window *window, dim_list image);
/* Where each element of the window lies along one axis of the image, at each place:
 * i64 [elements, places], both in row-major order. */
ir_value *onnx_window_coordinates(ir_builder *b, const onnx_window *window, dim_list places,
                                  int axis);
/* The same as row-major positions in the image. Padding gets the image's element count. */
ir_value *onnx_window_positions(ir_builder *b, const onnx_window *window, dim_list places,
                                dim_list image);

/* Strides and dilations of 1, and no padding. */
window_attributes onnx_plain_slide(int rank);
/* ONNX's Conv of x and w, with no bias. */
ir_value *onnx_apply_weights(ir_builder *b, ir_value *x, ir_value *w, window_attributes slide,
                             int64_t groups);
/* The same, by the node's attributes. */
ir_value *onnx_convolve(const onnx_call *call, ir_value *x, ir_value *w);
/* Adds a vector along the channels of an image, unless it is NULL. */
ir_value *onnx_add_bias(ir_builder *b, ir_value *image, ir_value *bias);

#endif
