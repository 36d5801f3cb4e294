/* Channels-last pooling of f32, and the maximum of 8-bit codes, over up to three spatial axes, with
 * a vector across the channels. */
#include "kernels/base/element.h"
#include "kernels/base/float_mode.h"
#include "kernels/base/view.h"
#include "kernels/cpu/pool_taps.h"
#include "kernels/cpu/vector/folds.h"
#include "kernels/cpu/vector/table.h"

enum {
    AXES = 3,         /* an input with fewer spatial axes has leading ones of size 1 */
    MOST_TAPS = 4096, /* that are added up in single precision */
};

static bool supports(const tvmb_call *call)
{
    const pool_attributes *attributes = call->attributes;
    double taps = 1;
    for (int axis = 0; axis < attributes->size.count; axis++)
        taps *= (double)attributes->size.at[axis];
    return call->inputs[0]->dtype == TVMB_F32 && attributes->kind != REDUCE_PRODUCT &&
           attributes->size.count <= AXES && taps <= MOST_TAPS;
}

static bool supports_codes(const tvmb_call *call)
{
    const pool_attributes *attributes = call->attributes;
    return dtype_is_code(call->inputs[0]->dtype) && attributes->kind == REDUCE_MAX &&
           attributes->size.count <= AXES;
}

/* The input pixels under one window. */
typedef struct window {
    const void *data;
    int64_t first;
    int64_t counts[AXES];
    int64_t steps[AXES];
    float divisor;
} window;

/* Pools `count` channels, in as many as `vectors` vectors. */
SIMD_INLINE void pool_channels(reduce_kind kind, float *to, const window *taps, int64_t channel,
                               int vectors, int64_t count)
{
    vfloat totals[CHAINS];
    UNROLLED
    for (int i = 0; i < vectors; i++)
        totals[i] = vf_fold_identity(kind);
    for (int64_t z = 0; z < taps->counts[0]; z++) {
        for (int64_t y = 0; y < taps->counts[1]; y++) {
            const float *line = (const float *)taps->data + taps->first + z * taps->steps[0] +
                                y * taps->steps[1] + channel;
            for (int64_t x = 0; x < taps->counts[2]; x++) {
                UNROLLED
                for (int i = 0; i < vectors; i++) {
                    const float *from = line + x * taps->steps[2] + i * SIMD_WIDTH;
                    totals[i] =
                        vf_fold(kind, totals[i], vf_load_up_to(from, count - i * SIMD_WIDTH));
                }
            }
        }
    }
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        vfloat result = kind == REDUCE_MEAN ? totals[i] / taps->divisor : totals[i];
        vf_store_up_to(to + channel + i * SIMD_WIDTH, result, count - i * SIMD_WIDTH);
    }
}

SIMD_INLINE void pool_pixel(reduce_kind kind, float *to, const window *taps, int64_t channels)
{
    int64_t channel = 0;
    for (; channel + CHAINS * SIMD_WIDTH <= channels; channel += CHAINS * SIMD_WIDTH)
        pool_channels(kind, to, taps, channel, CHAINS, CHAINS * SIMD_WIDTH);
    for (; channel < channels; channel += SIMD_WIDTH)
        pool_channels(kind, to, taps, channel, 1, channels - channel);
}

typedef uint8_t codes __attribute__((vector_size(16)));

/* The greatest of `count` channels, up to a vector's. `flip` makes signed codes order as unsigned.
 */
SIMD_INLINE void pool_codes(uint8_t *to, const window *taps, int64_t channel, size_t count,
                            uint8_t flip)
{
    codes greatest = {0};
    for (int64_t z = 0; z < taps->counts[0]; z++) {
        for (int64_t y = 0; y < taps->counts[1]; y++) {
            int64_t line = taps->first + z * taps->steps[0] + y * taps->steps[1] + channel;
            for (int64_t x = 0; x < taps->counts[2]; x++) {
                codes next = {0};
                memcpy(&next, (const uint8_t *)taps->data + line + x * taps->steps[2], count);
                next ^= flip;
                greatest ^= (greatest ^ next) & (codes)(next > greatest);
            }
        }
    }
    greatest ^= flip;
    memcpy(to + channel, &greatest, count);
}

static void pool_pixel_of_codes(uint8_t *to, const window *taps, int64_t channels, uint8_t flip)
{
    int64_t channel = 0;
    for (; channel + (int64_t)sizeof(codes) <= channels; channel += sizeof(codes))
        pool_codes(to, taps, channel, sizeof(codes), flip);
    if (channel < channels)
        pool_codes(to, taps, channel, (size_t)(channels - channel), flip);
}

/* Narrows a window to what it covers along a spatial axis. */
SIMD_INLINE void place_window(window *taps, const tvmb_call *call, int axis, int64_t position)
{
    const pool_attributes *attributes = call->attributes;
    int slot = AXES - (int)attributes->size.count + axis;
    int64_t stride = view_stride(call->inputs[0], axis + 1);
    pool_taps along = pool_taps_at(call, axis, position);
    taps->first += along.first * stride;
    taps->counts[slot] = along.count;
    taps->steps[slot] = along.count > 1 ? attributes->window.dilations.at[axis] * stride : 0;
    taps->divisor *= attributes->kind == REDUCE_MEAN ? (float)along.counted : 1;
}

/* The window of an output line, which runs along the last spatial axis, as far as it is known. */
static window line_window(const tvmb_call *call, int64_t line)
{
    const tvmb_view *x = call->inputs[0];
    const int64_t *shape = call->outputs[0]->shape;
    window taps = {x->data, 0, {1, 1, 1}, {0}, 1};
    for (int axis = x->rank - 4; axis >= 0; axis--) {
        place_window(&taps, call, axis, line % shape[axis + 1]);
        line /= shape[axis + 1];
    }
    taps.first += line * view_stride(x, 0);
    return taps;
}

static void pool_pixels(void *argument, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const tvmb_call *call = argument;
    const tvmb_view *output = call->outputs[0];
    int64_t kind = ((const pool_attributes *)call->attributes)->kind;
    int64_t width = output->shape[output->rank - 2];
    int64_t channels = output->shape[output->rank - 1];
    for (int64_t pixel = begin; pixel < end;) {
        window line = line_window(call, pixel / width);
        for (int64_t x = pixel % width; x < width && pixel < end; x++, pixel++) {
            window taps = line;
            place_window(&taps, call, output->rank - 3, x);
            void *to = element_address(output->dtype, output->data, pixel * channels);
            if (output->dtype != TVMB_F32)
                pool_pixel_of_codes(to, &taps, channels, output->dtype == TVMB_I8 ? 0x80 : 0);
            else if (kind == REDUCE_MAX)
                pool_pixel(REDUCE_MAX, to, &taps, channels);
            else if (kind == REDUCE_MIN)
                pool_pixel(REDUCE_MIN, to, &taps, channels);
            else
                pool_pixel(REDUCE_MEAN, to, &taps, channels);
        }
    }
}

static tvmb_status run(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    const tvmb_view *output = call->outputs[0];
    /* A mean is a convolution. The others do no arithmetic that denormals slow. */
    bool is_mean = ((const pool_attributes *)call->attributes)->kind == REDUCE_MEAN;
    float_mode mode = is_mean ? float_mode_flush_denormals() : float_mode_get();
    parallel_ranges(context, view_element_count(output) / output->shape[output->rank - 1],
                    pool_pixel_cost(call), pool_pixels, (void *)call);
    float_mode_set(mode);
    return NULL;
}

const tvmb_implementation SIMD_NAME(pool_f32) = {
    VECTOR_IMPLEMENTATION("pool", "pool_f32", 0),
    .supports = supports,
    .run = run,
};

const tvmb_implementation SIMD_NAME(pool_codes) = {
    VECTOR_IMPLEMENTATION("pool", "pool_codes", 0),
    .supports = supports_codes,
    .run = run,
};
