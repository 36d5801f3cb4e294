/* Tensor views, and copies between their layouts. */
#include "kernels/base/view.h"

#include "kernels/base/checked.h"
#include "kernels/base/copy.h"
#include "kernels/base/element.h"
#include "kernels/base/integer.h"
#include "kernels/base/narrow.h"

#include <string.h>

tvmb_view view_dense(void *data, tvmb_dtype dtype, int rank, const int64_t *shape)
{
    tvmb_view view = {.data = data, .dtype = dtype, .rank = rank};
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        view.shape[axis] = shape[axis];
        view.strides[axis] = stride;
        stride *= shape[axis];
    }
    return view;
}

int64_t view_element_count(const tvmb_view *view)
{
    int64_t count = 1;
    for (int axis = 0; axis < view->rank; axis++)
        count = int_multiply(count, view->shape[axis]);
    return count;
}

tvmb_view view_part(const tvmb_view *whole, int axis, int64_t start, int64_t length)
{
    tvmb_view part = *whole;
    part.data = element_address(whole->dtype, whole->data, start * view_stride(whole, axis));
    part.shape[axis] = length;
    return part;
}

bool view_is_dense(const tvmb_view *view)
{
    if (view->layout != TVMB_LAYOUT_STRIDED)
        return false;
    bool dense = true;
    int64_t stride = 1;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        if (view->shape[axis] == 0)
            return true;
        dense &= view->shape[axis] == 1 || view->strides[axis] == stride;
        stride = int_multiply(stride, view->shape[axis]);
    }
    return dense;
}

bool layout_byte_size(tvmb_layout layout, tvmb_dtype dtype, int rank, const int64_t *shape,
                      int64_t *size)
{
    int64_t unit = (int64_t)tvmb_dtype_size(dtype);
    if (layout == TVMB_LAYOUT_STRIDED)
        return checked_product(rank, shape, unit, size);
    if (narrow_is_valid(layout, dtype, rank))
        return narrow_byte_size(layout, rank, shape, size);
    if (layout != TVMB_LAYOUT_PANELS || rank < 1 || shape[rank - 1] < 0)
        return false;

    int64_t panels[TVMB_MAX_RANK];
    memcpy(panels, shape, (size_t)rank * sizeof *shape);
    panels[rank - 1] = int_ceil_divide(shape[rank - 1], PANEL_WIDTH);
    return checked_product(rank, panels, unit * PANEL_WIDTH, size);
}

int64_t view_stored_size(const tvmb_view *view)
{
    int64_t size;
    return layout_byte_size(view->layout, view->dtype, view->rank, view->shape, &size) ? size : 0;
}

panelled view_panels(const tvmb_view *view)
{
    panelled result = {.data = view->data};
    int last = view->rank - 1;
    if (view->layout == TVMB_LAYOUT_STRIDED) {
        for (int axis = 0; axis <= last; axis++)
            result.strides[axis] = view_stride(view, axis);
        result.panel_stride = view_stride(view, last) * PANEL_WIDTH;
        return result;
    }
    result.panel_stride = 1;
    for (int axis = last; axis >= 0; axis--) {
        result.strides[axis] = view->shape[axis] > 1 ? result.panel_stride : 0;
        result.panel_stride *= axis == last ? PANEL_WIDTH : view->shape[axis];
    }
    return result;
}

/* Copies the first `width` columns of each of `count` panels. */
static void copy_panels(const tvmb_view *destination, const tvmb_view *source, int64_t first,
                        int64_t count, int64_t width)
{
    panelled to = view_panels(destination);
    panelled from = view_panels(source);
    tvmb_dtype dtype = source->dtype;
    void *target = element_address(dtype, to.data, first * to.panel_stride);
    if (destination->layout == TVMB_LAYOUT_PANELS && width < PANEL_WIDTH)
        memset(target, 0, (size_t)(to.panel_stride * element_size(dtype)));

    copy_plan plan;
    copy_start(&plan, dtype);
    copy_add_axis(&plan, count, to.panel_stride, from.panel_stride);
    for (int axis = 0; axis < source->rank; axis++) {
        int64_t size = axis == source->rank - 1 ? width : source->shape[axis];
        copy_add_axis(&plan, size, to.strides[axis], from.strides[axis]);
    }
    copy_finish(&plan);
    copy_run(&plan, target, element_address(dtype, from.data, first * from.panel_stride));
}

void view_copy(const tvmb_view *destination, const tvmb_view *source)
{
    if (view_element_count(source) == 0)
        return;
    if (layout_is_narrow(source->layout)) {
        narrow_unpack(destination, source);
        return;
    }

    bool packed = destination->layout == TVMB_LAYOUT_PANELS || source->layout == TVMB_LAYOUT_PANELS;
    if (packed && source->rank > 0) {
        int64_t columns = source->shape[source->rank - 1];
        if (columns >= PANEL_WIDTH)
            copy_panels(destination, source, 0, columns / PANEL_WIDTH, PANEL_WIDTH);
        if (columns % PANEL_WIDTH)
            copy_panels(destination, source, columns / PANEL_WIDTH, 1, columns % PANEL_WIDTH);
        return;
    }

    copy_plan plan;
    copy_start(&plan, source->dtype);
    for (int axis = 0; axis < source->rank; axis++)
        copy_add_axis(&plan, source->shape[axis], destination->strides[axis],
                      source->strides[axis]);
    copy_finish(&plan);
    copy_run(&plan, destination->data, source->data);
}
