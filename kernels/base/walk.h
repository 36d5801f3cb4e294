/* Visiting the elements of several strided operands together, in row-major order. Axes that every
 * operand lays end to end are merged, so that inner loops are as long as they can be. */
#ifndef TVMB_KERNELS_BASE_WALK_H
#define TVMB_KERNELS_BASE_WALK_H

#include <tvmb/kernel.h>

enum {
    WALK_MAX_RANK = TVMB_MAX_RANK + 1, /* panels split an axis in two */
    WALK_MAX_OPERANDS = 17,            /* a program's inputs and its result */
};

typedef struct walk_axis {
    int64_t size;
    int64_t strides[WALK_MAX_OPERANDS]; /* in elements */
} walk_axis;

typedef struct walk {
    int operand_count;
    int rank;
    walk_axis axes[WALK_MAX_RANK];
} walk;

typedef struct walk_cursor {
    int64_t indices[WALK_MAX_RANK];
    int64_t offsets[WALK_MAX_OPERANDS]; /* of each operand's element from its first */
} walk_cursor;

/* Makes a walk of no axes, which visits one position. */
void walk_start(walk *path, int operand_count);
/* Appends an innermost axis, unless its size is 1 or it continues the one before. */
void walk_add(walk *path, const walk_axis *axis);
/* Removes an axis and returns it. A negative number gives an axis of size 1. */
walk_axis walk_remove(walk *path, int axis);
/* Removes the innermost axis, for the caller to loop over. */
walk_axis walk_pop(walk *path);
int64_t walk_count(const walk *path);
/* The axis along which an operand moves least, if it moves at all; otherwise the last. */
int walk_densest_axis(const walk *path, int operand);

/* Axis `axis` of a shape, with the stride that each view has when broadcast to that shape. */
walk_axis walk_axis_of(int rank, const int64_t *shape, int axis, const tvmb_view *const *views,
                       int view_count);

/* Moves to a position below the walk's count. */
static inline void walk_seek(const walk *path, walk_cursor *cursor, int64_t position)
{
    for (int operand = 0; operand < path->operand_count; operand++)
        cursor->offsets[operand] = 0;
    for (int at = path->rank - 1; at >= 0; at--) {
        const walk_axis *axis = &path->axes[at];
        int64_t outer = position < axis->size ? 0 : position / axis->size;
        cursor->indices[at] = position - outer * axis->size;
        for (int operand = 0; operand < path->operand_count; operand++)
            cursor->offsets[operand] += cursor->indices[at] * axis->strides[operand];
        position = outer;
    }
}

/* False once the cursor has passed the last position and is back at the first. */
static inline bool walk_next(const walk *path, walk_cursor *cursor)
{
    for (int at = path->rank - 1; at >= 0; at--) {
        const walk_axis *axis = &path->axes[at];
        int64_t step = cursor->indices[at] + 1 < axis->size ? 1 : -cursor->indices[at];
        cursor->indices[at] += step;
        for (int operand = 0; operand < path->operand_count; operand++)
            cursor->offsets[operand] += step * axis->strides[operand];
        if (step > 0)
            return true;
    }
    return false;
}

#endif
