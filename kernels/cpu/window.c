/* Splits convolutions into phases, and lists the inputs of their pixels. */
#include "kernels/cpu/window.h"

#include "kernels/base/integer.h"
#include "kernels/base/view.h"

#include <string.h>

enum {
    LARGEST_ATTRIBUTE = 1 << 20, /* so that no position overflows */
    /* Starting a tap costs about what two terms do, which is too much beside fewer than this. */
    FEW_CHANNELS = 16,
};

bool conv_geometry_fits(const tvmb_call *call)
{
    const conv_attributes *attributes = call->attributes;
    const window_attributes *window = &attributes->window;
    int spatial = call->inputs[0]->rank - 2;
    int64_t weights = view_element_count(call->inputs[1]);
    if (spatial > WINDOW_AXES || !view_element_count(call->inputs[0]) || !weights ||
        weights > INT32_MAX)
        return false;
    for (int axis = 0; axis < spatial; axis++) {
        int64_t steps = int_max(window->strides.at[axis], window->dilations.at[axis]);
        int64_t pads = int_max(window->pad_low.at[axis], window->pad_high.at[axis]);
        if (int_max(int_max(steps, pads), attributes->input_dilations.at[axis]) > LARGEST_ATTRIBUTE)
            return false;
    }
    return true;
}

static conv_axis read_axis(const tvmb_call *call, int axis)
{
    if (axis < 0)
        return (conv_axis){1, 1, 1, 1, 1, 1, 0, 1, 1};
    const conv_attributes *attributes = call->attributes;
    conv_axis read = {
        .input = call->inputs[0]->shape[axis + 1],
        .output = call->outputs[0]->shape[axis + 1],
        .window = call->inputs[1]->shape[axis],
        .stride = attributes->window.strides.at[axis],
        .dilation = attributes->window.dilations.at[axis],
        .input_dilation = int_max(1, attributes->input_dilations.at[axis]),
        .pad = attributes->window.pad_low.at[axis],
    };
    read.period = read.input_dilation / int_common_divisor(read.input_dilation, read.stride);
    read.tap_step = read.input_dilation / int_common_divisor(read.input_dilation, read.dilation);
    return read;
}

void conv_geometry_read(conv_geometry *geometry, const tvmb_call *call)
{
    const tvmb_view *input = call->inputs[0];
    int last = input->rank - 1;
    *geometry = (conv_geometry){
        .batch = input->shape[0],
        .channels = input->shape[last],
        .outputs = call->outputs[0]->shape[last],
        .depth = call->inputs[1]->shape[last - 1],
        .phases = 1,
        .most_pixels = input->shape[0],
        .most_taps = 1,
    };
    for (int at = 0; at < WINDOW_AXES; at++) {
        conv_axis axis = read_axis(call, at - WINDOW_AXES + input->rank - 2);
        geometry->axes[at] = axis;
        geometry->phases *= int_min(axis.period, axis.output);
        geometry->most_pixels *= int_ceil_divide(axis.output, axis.period);
        geometry->most_taps *= int_ceil_divide(axis.window, axis.tap_step);
    }

    geometry->is_depthwise =
        geometry->depth == 1 && geometry->channels > 1 && geometry->outputs == geometry->channels;
    const conv_axis *inner = &geometry->axes[WINDOW_AXES - 1];
    geometry->joins_taps = geometry->depth == geometry->channels &&
                           geometry->depth < FEW_CHANNELS && inner->window > 1 &&
                           inner->dilation == 1 && inner->input_dilation == 1;
    int64_t joined = geometry->joins_taps ? inner->window : 1;
    geometry->most_taps /= joined;
    geometry->tap_depth = geometry->depth * joined;
}

static phase_axis phase_along(const conv_axis *axis, int64_t first_output)
{
    if (axis->input_dilation == 1)
        return (phase_axis){
            0, axis->output, 0, axis->window, -axis->pad, axis->stride, axis->dilation};

    phase_axis phase = {
        .first_output = first_output,
        .outputs = int_ceil_divide(axis->output - first_output, axis->period),
        .stride = axis->period * axis->stride / axis->input_dilation,
        .dilation = axis->tap_step * axis->dilation / axis->input_dilation,
    };
    for (int64_t tap = 0; tap < int_min(axis->window, axis->tap_step); tap++) {
        int64_t position = first_output * axis->stride + tap * axis->dilation - axis->pad;
        if (position % axis->input_dilation == 0) {
            phase.first_tap = tap;
            phase.taps = int_ceil_divide(axis->window - tap, axis->tap_step);
            phase.origin = position / axis->input_dilation;
            break;
        }
    }
    return phase;
}

conv_phase conv_phase_of(const conv_geometry *geometry, int64_t index)
{
    conv_phase phase = {.pixels = geometry->batch, .taps = 1};
    for (int at = WINDOW_AXES - 1; at >= 0; at--) {
        const conv_axis *axis = &geometry->axes[at];
        int64_t phases = int_min(axis->period, axis->output);
        phase.axes[at] = phase_along(axis, index % phases);
        index /= phases;
        if (geometry->joins_taps && at == WINDOW_AXES - 1)
            phase.axes[at].taps = 1;
        phase.pixels *= phase.axes[at].outputs;
        phase.taps *= phase.axes[at].taps;
    }
    return phase;
}

/* Pixels that follow one another along the last axis. */
typedef struct pixel_run {
    int64_t image;
    int64_t at[WINDOW_AXES];
    int first; /* within the table */
    int count;
} pixel_run;

static const float *make_patch(conv_table *table, const conv_geometry *geometry, const float *line,
                               int64_t x)
{
    const conv_axis *axis = &geometry->axes[WINDOW_AXES - 1];
    int64_t begin = int_max(x, 0);
    int64_t end = int_min(x + axis->window, axis->input);
    if (begin >= end)
        return table->zeros;
    float *patch = table->patches;
    table->patches += geometry->tap_depth;
    memset(patch, 0, (size_t)geometry->tap_depth * sizeof(float));
    memcpy(patch + (begin - x) * geometry->channels, line + begin * geometry->channels,
           (size_t)((end - begin) * geometry->channels) * sizeof(float));
    return patch;
}

/* The taps along the last axis, in one line of the input, which is NULL if it is padding. */
static void list_line(conv_table *table, const conv_geometry *geometry, const phase_axis *along,
                      const pixel_run *run, const float *line, const float **sources)
{
    const conv_axis *axis = &geometry->axes[WINDOW_AXES - 1];
    int64_t reach = geometry->joins_taps ? axis->window - 1 : 0;
    uint64_t inside = line ? (uint64_t)int_max(0, axis->input - reach) : 0;
    int64_t channels = geometry->channels;
    for (int64_t tap = 0; tap < along->taps; tap++, sources += table->pixels) {
        int64_t x =
            along->origin + run->at[WINDOW_AXES - 1] * along->stride + tap * along->dilation;
        for (int pixel = 0; pixel < run->count; pixel++, x += along->stride) {
            if ((uint64_t)x < inside)
                sources[pixel] = line + x * channels;
            else
                sources[pixel] =
                    line && reach ? make_patch(table, geometry, line, x) : table->zeros;
        }
    }
}

static void list_run(conv_table *table, const conv_geometry *geometry, const conv_phase *phase,
                     const pixel_run *run)
{
    const conv_axis *axes = geometry->axes;
    const phase_axis *along = phase->axes;
    const float **sources = table->sources + run->first;
    for (int64_t tap_z = 0; tap_z < along[0].taps; tap_z++) {
        int64_t z = along[0].origin + run->at[0] * along[0].stride + tap_z * along[0].dilation;
        for (int64_t tap_y = 0; tap_y < along[1].taps; tap_y++) {
            int64_t y = along[1].origin + run->at[1] * along[1].stride + tap_y * along[1].dilation;
            const float *line = NULL;
            if (z >= 0 && z < axes[0].input && y >= 0 && y < axes[1].input) {
                int64_t number = (run->image * axes[0].input + z) * axes[1].input + y;
                line = table->input + number * axes[2].input * geometry->channels;
            }
            list_line(table, geometry, &along[2], run, line, sources);
            sources += along[2].taps * table->pixels;
        }
    }

    int64_t first = run->image;
    for (int at = 0; at < WINDOW_AXES; at++)
        first = first * axes[at].output + along[at].first_output + run->at[at] * axes[at].period;
    for (int pixel = 0; pixel < run->count; pixel++)
        table->offsets[run->first + pixel] = (first + pixel * axes[2].period) * geometry->outputs;
}

static void list_tap_rows(int64_t *rows, const conv_geometry *geometry, const conv_phase *phase)
{
    const conv_axis *axes = geometry->axes;
    const phase_axis *along = phase->axes;
    for (int64_t z = 0; z < along[0].taps; z++) {
        int64_t plane = along[0].first_tap + z * axes[0].tap_step;
        for (int64_t y = 0; y < along[1].taps; y++) {
            int64_t line = plane * axes[1].window + along[1].first_tap + y * axes[1].tap_step;
            for (int64_t x = 0; x < along[2].taps; x++)
                *rows++ = (line * axes[2].window + along[2].first_tap + x * axes[2].tap_step) *
                          geometry->depth;
        }
    }
}

void conv_table_fill(conv_table *table, const conv_geometry *geometry, const conv_phase *phase)
{
    list_tap_rows(table->tap_rows, geometry, phase);
    pixel_run run = {.image = table->first_pixel};
    for (int at = WINDOW_AXES - 1; at >= 0; at--) {
        run.at[at] = run.image % phase->axes[at].outputs;
        run.image /= phase->axes[at].outputs;
    }
    for (; run.first < table->pixels; run.first += run.count) {
        run.count = (int)int_min(table->pixels - run.first, phase->axes[2].outputs - run.at[2]);
        list_run(table, geometry, phase, &run);
        run.at[2] = 0;
        for (int at = 1; ++run.at[at] == phase->axes[at].outputs; at--) {
            run.at[at] = 0;
            if (at == 0) {
                run.image++;
                break;
            }
        }
    }
}
