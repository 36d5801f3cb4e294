/* How a window slides over a tensor, as convolutions and windowed reductions describe it. */
#ifndef TVMB_COMPILER_FRONTENDS_STABLEHLO_STRUCTURED_WINDOW_H
#define TVMB_COMPILER_FRONTENDS_STABLEHLO_STRUCTURED_WINDOW_H

#include "compiler/frontends/stablehlo/lowering.h"

/* Each list has an entry for each axis that the window slides along. */
typedef struct hlo_window {
    dim_list size;
    dim_list strides;
    dim_list dilations;
    dim_list input_dilations;
    pad_attributes padding; /* of the dilated input; a negative amount crops */
} hlo_window;

/* The amounts for `rank` axes: from the attribute `padding`, or from an operand. */
pad_attributes hlo_read_padding(const hlo_call *call, int rank);
pad_attributes hlo_read_dynamic_padding(const hlo_call *call, int operand, int rank);
/* Requires the strides and dilations to be positive. */
void hlo_check_window(ir_builder *b, const hlo_window *window);
/* From the attributes of a windowed reduction. */
hlo_window hlo_read_window(const hlo_call *call, int rank);

/* The size of an axis once it is dilated and padded. */
dim hlo_padded_size(ir_builder *b, const hlo_window *window, int axis, dim size);
/* How many places the window takes along each axis of an input of these sizes. */
dim_list hlo_window_places(ir_builder *b, const hlo_window *window, dim_list sizes);

/* For a window over every axis of its inputs. */
typedef ir_values hlo_tap_fold(ir_builder *b, ir_values totals, ir_values taps, const void *state);
typedef struct hlo_window_fold {
    const hlo_window *window;
    ir_values inputs;
    ir_values fills;    /* the scalar that pads and dilates each input */
    hlo_tap_fold *fold; /* given the same tap of every window, for each tap in row-major order */
    const void *state;
} hlo_window_fold;

/* The totals, which start as the fills. */
ir_values hlo_fold_windows(ir_builder *b, const hlo_window_fold *job);
/* The input, dilated and padded with a scalar. */
ir_value *hlo_window_input(ir_builder *b, const hlo_window *window, ir_value *x, ir_value *fill);

#endif
