/* Tensor handles: over new memory, the caller's memory, or a VM's pooled storage. */
#include "vm/tensor.h"

#include "kernels/base/dtype.h"
#include "kernels/base/status.h"

#include <stdlib.h>
#include <string.h>

static tvmb_status describe(const tvmb_buffer *buffer, tvmb_view *view, extent *touched)
{
    if (!dtype_is_valid(buffer->dtype))
        return status_error(TVMB_INVALID_ARGUMENT, "%d is not a dtype", (int)buffer->dtype);
    if (buffer->rank < 0 || buffer->rank > TVMB_MAX_RANK) {
        return status_error(TVMB_INVALID_ARGUMENT, "the rank is %d, but must be from 0 to %d",
                            buffer->rank, TVMB_MAX_RANK);
    }
    if (buffer->rank > 0 && !buffer->shape)
        return status_error(TVMB_INVALID_ARGUMENT, "the shape is NULL");

    int64_t size;
    if (!layout_byte_size(TVMB_LAYOUT_STRIDED, buffer->dtype, buffer->rank, buffer->shape, &size))
        return status_error(TVMB_INVALID_ARGUMENT, "the shape has a negative size or is too large");
    *view = view_dense(buffer->data, buffer->dtype, buffer->rank, buffer->shape);
    if (buffer->strides)
        memcpy(view->strides, buffer->strides, (size_t)view->rank * sizeof(int64_t));
    if (!view_extent(view, touched))
        return status_error(TVMB_INVALID_ARGUMENT, "the strides are too large");
    return NULL;
}

tvmb_status tvmb_tensor_wrap(const tvmb_buffer *buffer, tvmb_tensor **tensor)
{
    *tensor = NULL;
    tvmb_buffer given;
    TRY(options_read(&given, sizeof given, buffer));
    tvmb_tensor made = {
        .read_only = given.read_only, .release = given.release, .owner = given.owner};
    TRY(describe(&given, &made.view, &made.touched));
    if (made.touched.high > 0 && !given.data)
        return status_error(TVMB_INVALID_ARGUMENT, "the data is NULL");
    if (made.touched.high > 0 && (uintptr_t)given.data % tvmb_dtype_size(given.dtype)) {
        return status_error(TVMB_INVALID_ARGUMENT, "%s data must be aligned to %zu bytes",
                            tvmb_dtype_name(given.dtype), tvmb_dtype_size(given.dtype));
    }

    const char *name = given.device ? given.device : host_device.name;
    size_t name_size = strlen(name) + 1;
    *tensor = malloc(sizeof made + name_size);
    if (!*tensor)
        return status_out_of_memory();
    made.device_name = memcpy(*tensor + 1, name, name_size);
    made.home = strcmp(name, host_device.name) == 0 ? &host_device : NULL;
    made.dense = view_is_dense(&made.view);
    atomic_init(&made.references, 1);
    **tensor = made;
    return NULL;
}

tvmb_status tvmb_tensor_create(tvmb_dtype dtype, int rank, const int64_t *shape,
                               tvmb_tensor **tensor)
{
    *tensor = NULL;
    tvmb_buffer buffer = {sizeof buffer, .dtype = dtype, .rank = rank, .shape = shape};
    tvmb_view view;
    extent touched = {0};
    TRY(describe(&buffer, &view, &touched));

    /* calloc leaves fresh pages untouched, which an aligned allocation and memset would not. */
    uint8_t *memory = calloc((size_t)touched.high + TENSOR_ALIGNMENT, 1);
    if (!memory)
        return status_out_of_memory();
    buffer.data = memory + -(uintptr_t)memory % TENSOR_ALIGNMENT;
    buffer.release = free;
    buffer.owner = memory;
    tvmb_status status = tvmb_tensor_wrap(&buffer, tensor);
    if (status)
        free(memory);
    return status;
}

tvmb_status tensor_of_block(memory_pool *pool, const device *home, storage *block,
                            const tvmb_view *view, tvmb_tensor **tensor)
{
    tvmb_tensor *made = (tvmb_tensor *)pool_take_handle(pool, sizeof *made);
    if (!made)
        return status_out_of_memory();
    atomic_init(&made->references, 1);
    made->device_name = home->name;
    made->home = home;
    made->read_only = false;
    made->dense = true;
    made->touched = (extent){0, view_byte_size(view)};
    made->block = block;
    made->view = *view;
    view_make_dense(&made->view);
    storage_retain(block);
    *tensor = made;
    return NULL;
}

tvmb_tensor *tvmb_tensor_retain(tvmb_tensor *tensor)
{
    if (tensor)
        atomic_fetch_add_explicit(&tensor->references, 1, memory_order_relaxed);
    return tensor;
}

void tvmb_tensor_release(tvmb_tensor *tensor)
{
    if (!tensor || atomic_fetch_sub_explicit(&tensor->references, 1, memory_order_acq_rel) != 1)
        return;
    if (tensor->block) {
        storage_release(tensor->block, NULL);
        pool_give_back(&tensor->item);
        return;
    }
    if (tensor->release)
        tensor->release(tensor->owner);
    free(tensor);
}

bool tensors_overlap(const tvmb_tensor *left, const tvmb_tensor *right)
{
    uintptr_t left_data = (uintptr_t)left->view.data;
    uintptr_t right_data = (uintptr_t)right->view.data;
    return left->touched.high > 0 && right->touched.high > 0 &&
           left_data + left->touched.low < right_data + right->touched.high &&
           right_data + right->touched.low < left_data + left->touched.high &&
           strcmp(left->device_name, right->device_name) == 0;
}

tvmb_dtype tvmb_tensor_dtype(const tvmb_tensor *tensor)
{
    return tensor->view.dtype;
}

int tvmb_tensor_rank(const tvmb_tensor *tensor)
{
    return tensor->view.rank;
}

const int64_t *tvmb_tensor_shape(const tvmb_tensor *tensor)
{
    return tensor->view.shape;
}

const int64_t *tvmb_tensor_strides(const tvmb_tensor *tensor)
{
    return tensor->view.strides;
}

int64_t tvmb_tensor_element_count(const tvmb_tensor *tensor)
{
    return view_element_count(&tensor->view);
}

const char *tvmb_tensor_device(const tvmb_tensor *tensor)
{
    return tensor->device_name;
}

void *tvmb_tensor_data(const tvmb_tensor *tensor)
{
    return tensor->view.data;
}

tvmb_status tvmb_tensor_read(const tvmb_tensor *tensor, void *destination, size_t size)
{
    const tvmb_view *source = &tensor->view;
    if (size != (size_t)view_byte_size(source)) {
        return status_error(TVMB_INVALID_ARGUMENT, "the tensor has %zu bytes, but the buffer %zu",
                            (size_t)view_byte_size(source), size);
    }
    if (!tensor->home) {
        return status_error(TVMB_UNSUPPORTED, "only a VM can read the caller's memory on \"%s\"",
                            tensor->device_name);
    }
    tvmb_view target = view_dense(destination, source->dtype, source->rank, source->shape);
    return transfer(&host_device, &target, tensor->home, source);
}
