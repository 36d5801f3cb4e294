/* Strided copies, and the ops that are made of them: concat and pad. */
#include "kernels/cuda/copy.h"

#include "kernels/base/copy.h"
#include "kernels/base/element.h"
#include "kernels/base/integer.h"
#include "kernels/base/view.h"
#include "kernels/cuda/gpu/copy.h"
#include "kernels/cuda/indexing.h"
#include "kernels/cuda/table.h"
#include "kernels/ops/ops.h"

#include <string.h>

CUDA_MODULE(copy);

#define COPY_KERNEL(bytes) [bytes] = CUDA_FUNCTION(copy, "copy_" #bytes, copy_parameters)
#define TRANSPOSE_KERNEL(bytes) \
    [bytes] = CUDA_FUNCTION(copy, "transpose_" #bytes, transpose_parameters)

static const cuda_function copy_kernels[] = {COPY_KERNEL(1), COPY_KERNEL(2), COPY_KERNEL(4),
                                             COPY_KERNEL(8), COPY_KERNEL(16)};
static const cuda_function transpose_kernels[] = {TRANSPOSE_KERNEL(1), TRANSPOSE_KERNEL(2),
                                                  TRANSPOSE_KERNEL(4), TRANSPOSE_KERNEL(8)};

enum {
    /* Along a shorter axis most of a tile would idle, and a plain copy's reads share sectors. */
    TRANSPOSE_LEAST = TRANSPOSE_TILE / 4,
};

static void describe_copy(copy_parameters *p, const walk *path, void *to, void *from)
{
    p->count = walk_count(path);
    cuda_describe_space(&p->space, path);
    cuda_describe_operand(&p->to, path, COPY_TO, NULL);
    cuda_describe_operand(&p->from, path, COPY_FROM, NULL);
    p->to.data = to;
    p->from.data = from;
}

static transposed_axis take_axis(walk *path, int axis)
{
    walk_axis taken = walk_remove(path, axis);
    return (transposed_axis){taken.size, taken.strides[COPY_TO], taken.strides[COPY_FROM],
                             int_ceil_divide(taken.size, TRANSPOSE_TILE)};
}

static tvmb_status transpose(tvmb_context *context, walk *path, int row_axis, void *to, void *from,
                             int bytes)
{
    transpose_parameters p;
    memset(&p, 0, sizeof p);
    p.columns = take_axis(path, path->rank - 1);
    p.rows = take_axis(path, row_axis);
    describe_copy(&p.matrices, path, to, from);
    cuda_shape shape =
        cuda_shape_for(p.matrices.count * p.rows.tiles * p.columns.tiles, 1, COPY_THREADS);
    return cuda_launch(context, &transpose_kernels[bytes], &shape, &p);
}

static tvmb_status copy_walk(tvmb_context *context, walk *path, void *to, void *from,
                             tvmb_dtype dtype)
{
    int bytes = (int)element_size(dtype);
    cuda_order_axes(path, COPY_TO);
    int last = path->rank - 1;
    int densest = walk_densest_axis(path, COPY_FROM);
    if (densest != last && path->axes[last].strides[COPY_FROM] != 0 &&
        int_min(path->axes[densest].size, path->axes[last].size) >= TRANSPOSE_LEAST)
        return transpose(context, path, densest, to, from, bytes);

    bytes = cuda_join_elements(path, bytes, (uintptr_t)to | (uintptr_t)from);
    copy_parameters p;
    memset(&p, 0, sizeof p);
    describe_copy(&p, path, to, from);
    cuda_shape shape = cuda_shape_for(p.count, (int64_t)COPY_THREADS * COPY_UNITS, COPY_THREADS);
    return cuda_launch(context, &copy_kernels[bytes], &shape, &p);
}

/* Copies the first `width` columns of each of `count` panels. */
static tvmb_status copy_panels(tvmb_context *context, const tvmb_view *destination,
                               const tvmb_view *source, int64_t first, int64_t count, int64_t width)
{
    if (count == 0 || width == 0)
        return NULL;
    panelled to = view_panels(destination);
    panelled from = view_panels(source);
    walk path;
    walk_start(&path, 2);
    walk_add(&path, &(walk_axis){count, {to.panel_stride, from.panel_stride}});
    for (int axis = 0; axis < source->rank; axis++) {
        int64_t size = axis == source->rank - 1 ? width : source->shape[axis];
        walk_add(&path, &(walk_axis){size, {to.strides[axis], from.strides[axis]}});
    }
    tvmb_dtype dtype = source->dtype;
    return copy_walk(context, &path, element_address(dtype, to.data, first * to.panel_stride),
                     element_address(dtype, from.data, first * from.panel_stride), dtype);
}

tvmb_status cuda_copy(tvmb_context *context, const tvmb_view *destination, const tvmb_view *source)
{
    if (view_element_count(destination) == 0)
        return NULL;
    if (source->layout == TVMB_LAYOUT_PANELS && source->rank > 0) {
        int64_t columns = source->shape[source->rank - 1];
        int64_t whole = columns / PANEL_WIDTH;
        TRY(copy_panels(context, destination, source, 0, whole, PANEL_WIDTH));
        return copy_panels(context, destination, source, whole, 1, columns % PANEL_WIDTH);
    }

    const tvmb_view *views[] = {[COPY_TO] = destination, [COPY_FROM] = source};
    walk path;
    walk_start(&path, 2);
    for (int axis = 0; axis < destination->rank; axis++) {
        walk_axis added = walk_axis_of(destination->rank, destination->shape, axis, views, 2);
        walk_add(&path, &added);
    }
    return copy_walk(context, &path, destination->data, source->data, destination->dtype);
}

/* The part of a view that lies `length` along an axis from `start`. */
static tvmb_status run_concat(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    int axis = (int)((const concat_attributes *)call->attributes)->axis;
    int64_t start = 0;
    for (int i = 0; i < call->input_count; i++) {
        const tvmb_view *input = call->inputs[i];
        tvmb_view part = view_part(call->outputs[0], axis, start, input->shape[axis]);
        TRY(cuda_copy(context, &part, input));
        start += input->shape[axis];
    }
    return NULL;
}

const tvmb_implementation concat_cuda = {
    CUDA_IMPLEMENTATION(concat_cuda),
    .run = run_concat,
};

/* Filling everything first takes one launch, where the borders would take two for each axis. */
static tvmb_status run_pad(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    const pad_attributes *attributes = call->attributes;
    const tvmb_view *x = call->inputs[0];
    tvmb_view inside = *call->outputs[0];
    TRY(cuda_copy(context, &inside, call->inputs[1]));
    for (int axis = 0; axis < x->rank; axis++)
        inside = view_part(&inside, axis, attributes->low.at[axis], x->shape[axis]);
    return cuda_copy(context, &inside, x);
}

const tvmb_implementation pad_cuda = {CUDA_IMPLEMENTATION(pad_cuda), .run = run_pad};
