/* Arithmetic on sizes that come from a file or a caller. Each returns false on overflow. */
#ifndef TVMB_KERNELS_BASE_CHECKED_H
#define TVMB_KERNELS_BASE_CHECKED_H

#include <stdbool.h>
#include <stdint.h>

static inline bool checked_add(int64_t a, int64_t b, int64_t *sum)
{
    return !__builtin_add_overflow(a, b, sum);
}

static inline bool checked_multiply(int64_t a, int64_t b, int64_t *product)
{
    return !__builtin_mul_overflow(a, b, product);
}

/* `unit` times the product of a shape. A negative size fails, and so does a shape that only a zero
 * keeps from overflowing, so that its strides can be computed. */
static inline bool checked_product(int rank, const int64_t *shape, int64_t unit, int64_t *product)
{
    bool empty = false;
    for (int axis = 0; axis < rank; axis++) {
        empty |= shape[axis] == 0;
        if (shape[axis] < 0 || (shape[axis] && !checked_multiply(unit, shape[axis], &unit)))
            return false;
    }
    *product = empty ? 0 : unit;
    return true;
}

#endif
