/* Winograd's matrices, made from their points, and the transformation of weights. */
#include "kernels/ops/winograd.h"

#include <math.h>

enum {
    FEWEST_CHANNELS = 16, /* with fewer, the transformations cost what they save */
    /* Weights grow by size^2 / 9, and over few pixels fetching them takes longer than using them.
     * Networks widen as their maps shrink, so where the map is unknown the width stands in for it.
     */
    PIXELS_FOR_LARGE = 144,
    PIXELS_FOR_SMALL = 25,
    WIDTH_FOR_LARGE = 320,
    WIDTH_FOR_SMALL = 1024,
};

/* The coefficients, lowest first, of the product of x - p over all the points but one. */
static void expand_roots(double *coefficients, const double *points, int count, int left_out)
{
    coefficients[0] = 1;
    for (int root = 0; root < count; root++) {
        if (root == left_out)
            continue;
        for (int power = count; power >= 0; power--)
            coefficients[power] =
                (power ? coefficients[power - 1] : 0) - points[root] * coefficients[power];
    }
}

winograd_matrices winograd_matrices_of(int size)
{
    double near = size == WINOGRAD_LARGE ? WINOGRAD_NEAR_POINT : 1;
    const double points[] = {0, near, -near, WINOGRAD_FAR_POINT, -WINOGRAD_FAR_POINT};
    int finite = size == WINOGRAD_LARGE ? WINOGRAD_LARGE - 1 : WINOGRAD_SMALL - 1;
    winograd_matrices made = {0};
    for (int at = 0; at < finite; at++) {
        expand_roots(made.input[at], points, finite, at);
        double scale = 1;
        for (int other = 0; other < finite; other++)
            scale *= other == at ? 1 : points[at] - points[other];
        for (int power = 0; power < 3; power++)
            made.weight[at][power] = pow(points[at], power) / scale;
        for (int power = 0; power < finite - 1; power++)
            made.output[power][at] = pow(points[at], power);
    }
    expand_roots(made.input[finite], points, finite, finite);
    made.weight[finite][2] = 1;
    made.output[finite - 2][finite] = 1;
    return made;
}

int winograd_best_size(int64_t channels, int64_t outputs, int64_t pixels)
{
    if (channels < FEWEST_CHANNELS || outputs < FEWEST_CHANNELS)
        return 0;
    double width = sqrt((double)channels * (double)outputs);
    if (width > WIDTH_FOR_SMALL)
        return 0;
    if (pixels ? pixels >= PIXELS_FOR_LARGE : width <= WIDTH_FOR_LARGE)
        return WINOGRAD_LARGE;
    return !pixels || pixels >= PIXELS_FOR_SMALL ? WINOGRAD_SMALL : 0;
}

bool winograd_transform_weights(int size, const float *weights, int64_t count, float *transformed)
{
    winograd_matrices matrices = winograd_matrices_of(size);
    bool finite = true;
    for (int y = 0; y < size; y++) {
        const double *down = matrices.weight[y];
        for (int64_t pair = 0; pair < count; pair++) {
            double line[3];
            for (int x = 0; x < 3; x++) {
                const float *column = weights + x * count + pair;
                line[x] =
                    down[0] * column[0] + down[1] * column[3 * count] + down[2] * column[6 * count];
            }
            for (int x = 0; x < size; x++) {
                const double *across = matrices.weight[x];
                float value =
                    (float)(across[0] * line[0] + across[1] * line[1] + across[2] * line[2]);
                transformed[(y * size + x) * count + pair] = value;
                finite &= isfinite(value) != 0;
            }
        }
    }
    return finite;
}
