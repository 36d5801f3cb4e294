/* Makes tensors from arguments. A file is known by its content, whatever it is called. */
#include "tools/cli/tensors.h"

#include "tools/cli/npy.h"

#include <stdlib.h>
#include <string.h>

static void release_tensor(void *tensor)
{
    tvmb_tensor_release(tensor);
}

tvmb_tensor *make_tensor(invocation *call, tvmb_dtype dtype, int rank, const int64_t *shape)
{
    tvmb_tensor *tensor;
    arena_check(&call->memory, tvmb_tensor_create(dtype, rank, shape, &tensor));
    arena_defer(&call->memory, release_tensor, tensor);
    return tensor;
}

tvmb_tensor *copy_to_tensor(invocation *call, tvmb_view view)
{
    size_t width = tvmb_dtype_size(view.dtype);
    if ((uintptr_t)view.data % width)
        view.data = arena_copy(&call->memory, view.data, (size_t)view_element_count(&view) * width);
    tvmb_tensor *tensor = make_tensor(call, view.dtype, view.rank, view.shape);
    tvmb_view copy = view_dense(tvmb_tensor_data(tensor), view.dtype, view.rank, view.shape);
    view_copy(&copy, &view);
    return tensor;
}

tvmb_view copy_from_tensor(invocation *call, const tvmb_tensor *tensor)
{
    tvmb_dtype dtype = tvmb_tensor_dtype(tensor);
    size_t size = (size_t)tvmb_tensor_element_count(tensor) * tvmb_dtype_size(dtype);
    void *data = arena_allocate(&call->memory, size, 1);
    arena_check(&call->memory, tvmb_tensor_read(tensor, data, size));
    return view_dense(data, dtype, tvmb_tensor_rank(tensor), tvmb_tensor_shape(tensor));
}

bool is_inline(const char *argument)
{
    char *end;
    (void)strtod(argument, &end);
    argument += strspn(argument, " ");
    return !*end || argument[0] == '[' || argument[0] == '"' || strcmp(argument, "true") == 0 ||
           strcmp(argument, "false") == 0;
}

bool read_named_tensors(invocation *call, const char *argument, named_tensors *tensors)
{
    if (is_inline(argument))
        return false;
    byte_span content = arena_map_file(&call->memory, argument);
    if (!safetensors_detect(content))
        return false;
    *tensors = safetensors_read(&call->memory, content, argument);
    return true;
}

static tvmb_view choose_tensor(invocation *call, const char *path, named_tensors tensors,
                               const char *name)
{
    for (size_t i = 0; i < tensors.count; i++) {
        if (tensors.count == 1 || strcmp(tensors.at[i].name, name) == 0)
            return tensors.at[i].view;
    }
    fail(call, "%s has no tensor named %s", path, quoted(&call->memory, name));
}

tvmb_view read_tensor_file(invocation *call, const char *path, const char *name)
{
    byte_span content = arena_map_file(&call->memory, path);
    if (npy_detect(content))
        return npy_read(&call->memory, content, path);
    if (safetensors_detect(content))
        return choose_tensor(call, path, safetensors_read(&call->memory, content, path), name);

    arena_check(&call->memory, status_within(file_refuse_lfs_pointer(content), "%s", path));
    if (content.size >= 4 && memcmp(content.data, "PK\3\4", 4) == 0)
        fail(call, "%s is a zip archive, such as .npz or .pt; save each array with numpy.save",
             path);
    fail(call, "%s is neither a .npy nor a safetensors file", path);
}
