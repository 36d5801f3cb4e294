/* The integer operations that sizes are made of. They never trap: results wrap, and a division by
 * zero gives zero. The VM and the compiler's folding share them, so that they agree. */
#ifndef TVMB_KERNELS_BASE_INTEGER_H
#define TVMB_KERNELS_BASE_INTEGER_H

#include "kernels/base/inline.h"

#include <stdint.h>

COMMON_INLINE int64_t int_add(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

COMMON_INLINE int64_t int_subtract(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

COMMON_INLINE int64_t int_multiply(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

/* Rounds toward minus infinity. */
COMMON_INLINE int64_t int_floor_divide(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return int_multiply(a, b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/* Has the sign of `b`. */
COMMON_INLINE int64_t int_modulo(int64_t a, int64_t b)
{
    return b ? int_subtract(a, int_multiply(int_floor_divide(a, b), b)) : 0;
}

/* For a >= 0 and b > 0. */
COMMON_INLINE int64_t int_ceil_divide(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

COMMON_INLINE int64_t int_round_up(int64_t a, int64_t multiple)
{
    return int_ceil_divide(a, multiple) * multiple;
}

COMMON_INLINE int64_t int_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

COMMON_INLINE int64_t int_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* At least 1, even for two zeros. */
COMMON_INLINE int64_t int_common_divisor(int64_t a, int64_t b)
{
    if (a == INT64_MIN || b == INT64_MIN)
        return 1;
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : int_max(a, 1);
}

/* The size that two broadcastable sizes make. */
COMMON_INLINE int64_t int_broadcast(int64_t a, int64_t b)
{
    return a == 1 ? b : a;
}

#endif
