/* The activations that are too long to repeat in every kernel. */
#include "kernels/cpu/vector/finish.h"

#include "kernels/cpu/simd_math.h"

SIMD_INLINE void activate(activation_kind kind, vfloat *values, int count)
{
    if (kind == ACTIVATION_GELU) {
        vf_gelu_each(values, count);
        return;
    }
    UNROLLED
    for (int i = 0; i < count; i++)
        values[i] =
            kind == ACTIVATION_SILU ? values[i] * vf_sigmoid(values[i]) : vf_gelu_tanh(values[i]);
}

SIMD_INLINE void activate_together(activation_kind kind, float *const *places)
{
    vfloat values[SIMD_MAX_EACH];
    UNROLLED
    for (int i = 0; i < SIMD_MAX_EACH; i++)
        values[i] = vf_load(places[i]);
    activate(kind, values, SIMD_MAX_EACH);
    UNROLLED
    for (int i = 0; i < SIMD_MAX_EACH; i++)
        vf_store(places[i], values[i]);
}

SIMD_INLINE void activate_rows(activation_kind kind, float *out, const int64_t *offsets, int rows,
                               int64_t columns)
{
    int64_t whole = columns - columns % SIMD_WIDTH;
    float *places[SIMD_MAX_EACH];
    int waiting = 0;
    for (int row = 0; row < rows; row++) {
        for (int64_t column = 0; column < whole; column += SIMD_WIDTH) {
            places[waiting++] = out + offsets[row] + column;
            if (waiting == SIMD_MAX_EACH) {
                activate_together(kind, places);
                waiting = 0;
            }
        }
    }
    if (waiting) {
        /* A place named twice is loaded twice before it is stored, so it is activated once. */
        while (waiting < SIMD_MAX_EACH)
            places[waiting++] = places[0];
        activate_together(kind, places);
    }
    for (int row = 0; row < rows && whole < columns; row++) {
        vfloat value = vf_load_first(out + offsets[row] + whole, (int)(columns - whole));
        activate(kind, &value, 1);
        vf_store_first(out + offsets[row] + whole, value, (int)(columns - whole));
    }
}

void SIMD_NAME(activate_rows)(activation_kind kind, float *out, const int64_t *offsets, int rows,
                              int64_t columns)
{
    if (kind == ACTIVATION_GELU)
        activate_rows(ACTIVATION_GELU, out, offsets, rows, columns);
    else if (kind == ACTIVATION_GELU_TANH)
        activate_rows(ACTIVATION_GELU_TANH, out, offsets, rows, columns);
    else
        activate_rows(ACTIVATION_SILU, out, offsets, rows, columns);
}
