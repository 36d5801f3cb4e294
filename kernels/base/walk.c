/* Building walks. */
#include "kernels/base/walk.h"

#include "kernels/base/integer.h"
#include "kernels/base/view.h"

#include <stdlib.h>

void walk_start(walk *path, int operand_count)
{
    path->operand_count = operand_count;
    path->rank = 0;
}

static bool continues(const walk_axis *outer, const walk_axis *inner, int operand_count)
{
    for (int operand = 0; operand < operand_count; operand++) {
        if (outer->strides[operand] != int_multiply(inner->strides[operand], inner->size))
            return false;
    }
    return true;
}

void walk_add(walk *path, const walk_axis *axis)
{
    if (axis->size == 1)
        return;
    int64_t size = axis->size;
    if (path->rank > 0 && continues(&path->axes[path->rank - 1], axis, path->operand_count))
        size *= path->axes[--path->rank].size;
    path->axes[path->rank] = *axis;
    path->axes[path->rank++].size = size;
}

walk_axis walk_remove(walk *path, int axis)
{
    if (axis < 0)
        return (walk_axis){.size = 1};
    walk_axis removed = path->axes[axis];
    path->rank--;
    for (int at = axis; at < path->rank; at++)
        path->axes[at] = path->axes[at + 1];
    return removed;
}

walk_axis walk_pop(walk *path)
{
    return walk_remove(path, path->rank - 1);
}

int64_t walk_count(const walk *path)
{
    int64_t count = 1;
    for (int at = 0; at < path->rank; at++)
        count *= path->axes[at].size;
    return count;
}

int walk_densest_axis(const walk *path, int operand)
{
    int densest = path->rank - 1;
    int64_t least = INT64_MAX;
    for (int at = path->rank - 1; at >= 0; at--) {
        int64_t stride = llabs(path->axes[at].strides[operand]);
        if (stride != 0 && stride < least) {
            least = stride;
            densest = at;
        }
    }
    return densest;
}

walk_axis walk_axis_of(int rank, const int64_t *shape, int axis, const tvmb_view *const *views,
                       int view_count)
{
    walk_axis result = {.size = shape[axis]};
    for (int i = 0; i < view_count; i++)
        result.strides[i] = view_stride(views[i], axis - rank + views[i]->rank);
    return result;
}
