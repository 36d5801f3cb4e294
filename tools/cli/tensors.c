/* Makes tensors from arguments. A file is known by its content, whatever it is called. */
#include "tools/cli/tensors.h"

#include "kernels/base/magic.h"
#include "tools/cli/npy.h"
#include "tools/cli/pipe.h"
#include "tools/cli/zip.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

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
    bool lacks_brackets = *end == ',' && !end[strspn(end, "0123456789.,- ")];
    if (!*end || lacks_brackets || strcasecmp(argument, "true") == 0 ||
        strcasecmp(argument, "false") == 0)
        return true;
    /* A file may well be called "[draft] x.npy". */
    char first = argument[strspn(argument, " ")];
    char last = argument[strlen(argument) - 1];
    return (first == '[' || first == '"') && (last == ']' || access(argument, F_OK) != 0);
}

/* `wanted` is NULL, or the name of a tensor for which the others may be left unread. */
static named_tensors read_file(invocation *call, const char *path, const char *wanted)
{
    arena *memory = &call->memory;
    byte_span content = is_pipe(path) ? read_pipe(call, path) : arena_map_file(memory, path);
    if (safetensors_detect(content))
        return safetensors_read(memory, content, path);
    named_tensors tensors = {0};
    if (npy_detect(content))
        ARRAY_PUSH(memory, tensors, (named_tensor){NULL, npy_read(memory, content, path)});
    else if (zip_detect(content))
        tensors = npz_read(memory, content, path, wanted);
    if (tensors.count)
        return tensors;

    if (magic_at(content, 0, "PK\3\4"))
        fail(call,
             "%s is a zip archive, but no .npz file; if it is from torch.save, save the tensors "
             "with numpy.savez or safetensors",
             path);
    if (zip_detect(content))
        fail(call, "%s holds no array", path);
    arena_check(memory, status_within(magic_refuse(content, "a file of tensors"), "%s", path));
    fail(call, "%s is no .npy, .npz or safetensors file", path);
}

named_tensors read_tensors(invocation *call, const char *path)
{
    return read_file(call, path, NULL);
}

tvmb_view read_tensor_file(invocation *call, const char *path, const char *name)
{
    named_tensors tensors = read_file(call, path, name);
    for (size_t i = 0; i < tensors.count; i++) {
        if (tensors.count == 1 || strcmp(tensors.at[i].name, name) == 0)
            return tensors.at[i].view;
    }
    fail(call, "%s has no tensor named %s", path, quoted(&call->memory, name));
}
