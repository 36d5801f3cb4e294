/* From a call's attributes to the geometry that the GPU's kernels read. */
#include "kernels/cuda/window.h"

#include "kernels/base/integer.h"
#include "kernels/base/view.h"

enum {
    LARGEST = 1 << 30, /* so that the sum of two fits an int */
    /* Patches cost 72 bytes of traffic for each input of a 3x3 window, which so few outputs in a
     * group cannot repay. */
    NARROW_GROUP = 8,
    /* About an H100's L2 cache, and long enough to copy that a launch costs little beside it. */
    DEFAULT_PIECE_KILOBYTES = 48 << 10,
};

const int64_t piece_kilobytes[] = {16 << 10, DEFAULT_PIECE_KILOBYTES, 192 << 10, 0};

/* What differs between the three ops. */
typedef struct sliding {
    const window_attributes *window;
    const int64_t *sizes;
    const int_list *spreads; /* may be empty */
} sliding;

static bool read_axis(gpu_window_axis *read, const tvmb_call *call, sliding how, int axis)
{
    int64_t input = call->inputs[0]->shape[axis + 1];
    int64_t output = call->outputs[0]->shape[axis + 1];
    int64_t size = how.sizes[axis];
    if (int_max(int_max(input, output), size) > LARGEST)
        return false;
    /* A step that is never taken may be of any length. */
    int64_t stride = output > 1 ? how.window->strides.at[axis] : 1;
    int64_t dilation = size > 1 ? how.window->dilations.at[axis] : 1;
    int64_t spread = input > 1 && how.spreads->count ? how.spreads->at[axis] : 1;
    int64_t low = how.window->pad_low.at[axis];
    int64_t high = how.window->pad_high.at[axis];
    if (input * spread + low + high > LARGEST || output * stride + size * dilation > LARGEST)
        return false;

    int shared = (int)int_common_divisor(spread, dilation);
    *read = (gpu_window_axis){(int)input,           (int)output,           (int)size, (int)stride,
                              (int)dilation,        (int)spread,           (int)low,  (int)high,
                              (int)spread / shared, (int)dilation / shared};
    return true;
}

static sliding sliding_of(const tvmb_call *call)
{
    static const int_list none = {0};
    static const int64_t winograd_sizes[GPU_WINDOW_AXES] = {3, 3};
    if (call->op == &op_table[OP_POOL]) {
        const pool_attributes *attributes = call->attributes;
        return (sliding){&attributes->window, attributes->size.at, &none};
    }
    const conv_attributes *attributes = call->attributes;
    return (sliding){&attributes->window,
                     call->op == &op_table[OP_CONV] ? call->inputs[1]->shape : winograd_sizes,
                     &attributes->input_dilations};
}

bool gpu_window_read(gpu_window *window, const tvmb_call *call)
{
    int last = call->inputs[0]->rank - 1;
    int absent = GPU_WINDOW_AXES + 1 - last;
    int64_t channels = call->inputs[0]->shape[last];
    int64_t outputs = call->outputs[0]->shape[last];
    bool has_weights = call->input_count > 1;
    if (absent < 0 || int_max(channels, outputs) > LARGEST ||
        (has_weights && view_element_count(call->inputs[1]) > LARGEST))
        return false;

    int64_t taps = 1;
    for (int at = 0; at < GPU_WINDOW_AXES; at++) {
        window->axes[at] = (gpu_window_axis){1, 1, 1, 1, 1, 1, 0, 0, 1, 1};
        if (at >= absent && !read_axis(&window->axes[at], call, sliding_of(call), at - absent))
            return false;
        taps *= window->axes[at].size;
        if (taps > LARGEST)
            return false;
    }
    int64_t groups = has_weights ? ((const conv_attributes *)call->attributes)->groups : 1;
    window->channels = (int)channels;
    window->outputs = (int)outputs;
    window->depth = (int)(channels / groups);
    window->group_outputs = (int)(outputs / groups);
    return true;
}

bool gpu_window_fits(const tvmb_call *call)
{
    gpu_window window;
    return gpu_window_read(&window, call);
}

tvmb_status gpu_window_plan(const tvmb_call *call, void *plan, size_t *scratch_size)
{
    (void)scratch_size;
    gpu_window_read(plan, call);
    return NULL;
}

int64_t gpu_window_taps(const gpu_window *window)
{
    return (int64_t)window->axes[0].size * window->axes[1].size * window->axes[2].size;
}

int64_t gpu_window_groups(const gpu_window *window)
{
    return window->outputs / window->group_outputs;
}

bool gpu_window_is_transposed(const gpu_window *window)
{
    return window->axes[0].spread > 1 || window->axes[1].spread > 1 || window->axes[2].spread > 1;
}

bool gpu_window_suits_products(const gpu_window *window)
{
    if (window->group_outputs == window->outputs)
        return window->depth > 0;
    return window->depth > 1 && window->group_outputs > NARROW_GROUP;
}

static int64_t piece_bytes(const tvmb_call *call)
{
    return (call->knobs[0] ? call->knobs[0] : DEFAULT_PIECE_KILOBYTES) << 10;
}

int64_t piece_length(const tvmb_call *call, int64_t count, int64_t size)
{
    int64_t most = int_max(piece_bytes(call) / size, 1);
    return int_ceil_divide(count, int_ceil_divide(count, most));
}
