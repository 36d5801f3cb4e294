/* Tensors to and from DLPack's managed ones. */
#include "vm/dlpack_abi.h"
#include "vm/tensor.h"

#include <stdio.h>
#include <stdlib.h>

tvmb_status tvmb_tensor_from_dlpack(dlpack_versioned *managed, tvmb_tensor **tensor)
{
    *tensor = NULL;
    if (!managed)
        return status_error(TVMB_INVALID_ARGUMENT, "the DLPack tensor is NULL");
    if (managed->major != DLPACK_MAJOR)
        return status_error(TVMB_UNSUPPORTED, "DLPack %u is not supported", managed->major);

    const dlpack_tensor *source = &managed->tensor;
    bool on_gpu = source->device_type == DLPACK_CUDA;
    if (!on_gpu && source->device_type != DLPACK_CPU && source->device_type != DLPACK_CUDA_HOST) {
        return status_error(TVMB_UNSUPPORTED,
                            "the tensor is on DLPack device type %d; move it to the CPU",
                            source->device_type);
    }
    if (on_gpu && source->device_id < 0)
        return status_error(TVMB_INVALID_ARGUMENT, "the GPU's number is %d", source->device_id);
    tvmb_dtype dtype = source->lanes == 1 ? dtype_from_dlpack(source->code, source->bits) : 0;
    if (!dtype) {
        return status_error(TVMB_UNSUPPORTED, "tvmb has no dtype for DLPack type %d of %d bits",
                            source->code, source->bits * source->lanes);
    }

    char gpu[sizeof "cuda:-2147483648"];
    snprintf(gpu, sizeof gpu, "cuda:%d", source->device_id);
    tvmb_buffer buffer = {
        .size = sizeof buffer,
        .data = source->data ? (char *)source->data + source->byte_offset : NULL,
        .dtype = dtype,
        .rank = source->rank,
        .shape = source->shape,
        .strides = source->strides,
        .device = on_gpu ? gpu : NULL,
        .read_only = managed->flags & DLPACK_READ_ONLY,
        .release = dlpack_release,
        .owner = managed,
    };
    return tvmb_tensor_wrap(&buffer, tensor);
}

static void delete_exported(dlpack_versioned *managed)
{
    tvmb_tensor_release(managed->context);
    free(managed);
}

tvmb_status tvmb_tensor_to_dlpack(tvmb_tensor *tensor, dlpack_versioned **managed)
{
    *managed = NULL;
    if (!tensor)
        return status_error(TVMB_INVALID_ARGUMENT, "the tensor is NULL");
    int gpu = gpu_ordinal(tensor->device_name);
    if (gpu < 0 && tensor->home != &host_device)
        return status_error(TVMB_UNSUPPORTED, "DLPack has no device \"%s\"", tensor->device_name);
    *managed = malloc(sizeof **managed);
    if (!*managed)
        return status_out_of_memory();

    tvmb_view *view = &tensor->view;
    dlpack_tensor description = {
        .data = view->data,
        .device_type = gpu < 0 ? DLPACK_CPU : DLPACK_CUDA,
        .device_id = gpu < 0 ? 0 : gpu,
        .rank = view->rank,
        .code = dlpack_code(view->dtype),
        .bits = (uint8_t)(tvmb_dtype_size(view->dtype) * 8),
        .lanes = 1,
        .shape = view->shape,
        .strides = view->strides,
    };
    **managed = (dlpack_versioned){
        .major = DLPACK_MAJOR,
        .minor = DLPACK_MINOR,
        .context = tvmb_tensor_retain(tensor),
        .deleter = delete_exported,
        .flags = tensor->read_only ? DLPACK_READ_ONLY : 0,
        .tensor = description,
    };
    return NULL;
}
