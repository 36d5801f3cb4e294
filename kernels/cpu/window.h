/* The geometry of a convolution, as its kernels want it: for a run of output pixels, where each tap
 * reads. The pointers stand in for an im2col buffer.
 *
 * A transposed convolution falls apart into phases. The outputs of one phase all meet real inputs
 * at the same taps, so each phase is an ordinary convolution, and no inserted zero is multiplied.
 */
#ifndef TVMB_KERNELS_CPU_WINDOW_H
#define TVMB_KERNELS_CPU_WINDOW_H

#include "kernels/ops/ops.h"

enum {
    WINDOW_AXES = 3 /* fewer are made up to this with leading axes of size 1 */
};

typedef struct conv_axis {
    int64_t input;
    int64_t output;
    int64_t window;
    int64_t stride;
    int64_t dilation;
    int64_t input_dilation;
    int64_t pad;
    int64_t period;   /* between the outputs of a phase */
    int64_t tap_step; /* between the taps of a phase */
} conv_axis;

typedef struct conv_geometry {
    conv_axis axes[WINDOW_AXES];
    int64_t batch;
    int64_t channels;  /* of the input */
    int64_t outputs;   /* channels of the output */
    int64_t depth;     /* input channels in a group */
    bool is_depthwise; /* each output channel comes from its own input channel alone */
    int64_t phases;
    int64_t most_pixels; /* in any phase */
    int64_t most_taps;
    /* With few channels, the window's whole last axis is one tap, since it is contiguous. */
    bool joins_taps;
    int64_t tap_depth;
} conv_geometry;

/* Whether a conv call has at most three spatial axes, no empty operand and no outlandish attribute.
 */
bool conv_geometry_fits(const tvmb_call *call);
void conv_geometry_read(conv_geometry *geometry, const tvmb_call *call);

/* Output j and tap t of a phase read input origin + j * stride + t * dilation. */
typedef struct phase_axis {
    int64_t first_output;
    int64_t outputs;
    int64_t first_tap;
    int64_t taps;
    int64_t origin;
    int64_t stride;
    int64_t dilation;
} phase_axis;

typedef struct conv_phase {
    phase_axis axes[WINDOW_AXES];
    int64_t pixels; /* over the whole batch */
    int64_t taps;
} conv_phase;

conv_phase conv_phase_of(const conv_geometry *geometry, int64_t index);

/* What a kernel needs for some consecutive pixels of a phase. */
typedef struct conv_table {
    const float *input;
    const float *zeros; /* tap_depth of them, for the padding */
    int64_t first_pixel;
    int pixels;

    const float **sources; /* [tap][pixel] */
    int64_t *tap_rows;     /* [tap]: its first row in the weights */
    int64_t *offsets;      /* [pixel]: its place in the output */
    float *patches; /* for joined taps that cross an edge: tap_depth floats for each source */
} conv_table;

void conv_table_fill(conv_table *table, const conv_geometry *geometry, const conv_phase *phase);

#endif
