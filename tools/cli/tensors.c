/* Makes tensors from arguments. A file is known by its content, whatever it is called. */
#include "tools/cli/tensors.h"

#include "compiler/frontends/json/elements.h"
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

/* ---- Inline arrays ---- */

static bool is_inline(const char *argument)
{
    char *end;
    (void)strtod(argument, &end);
    argument += strspn(argument, " ");
    return !*end || argument[0] == '[' || argument[0] == '"' || strcmp(argument, "true") == 0 ||
           strcmp(argument, "false") == 0;
}

static tvmb_dtype apparent_dtype(const char *literal)
{
    if (strstr(literal, "true") || strstr(literal, "false"))
        return TVMB_BOOL;
    return strpbrk(literal, ".eEnN") ? TVMB_F64 : TVMB_I64; /* "nan" and "inf" have an n */
}

typedef struct inline_array {
    arena *memory;
    const char *literal;
    tvmb_view view;
} inline_array;

static void parse_inline(void *argument)
{
    inline_array *array = argument;
    byte_span content = {(const uint8_t *)array->literal, strlen(array->literal)};
    array->view = elements_read(field_parse(array->memory, content), array->view.dtype);
}

static tvmb_view read_inline(invocation *call, const char *literal, const char *name,
                             tvmb_dtype dtype)
{
    const char *shown = quoted(&call->memory, name);
    inline_array array = {
        &call->memory, literal, {.dtype = dtype ? dtype : apparent_dtype(literal)}};
    tvmb_status status = arena_protect(&call->memory, parse_inline, &array);
    arena_check(&call->memory, status_within(status, "input %s", shown));
    return array.view;
}

/* ---- Files ---- */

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

static tvmb_view read_file(invocation *call, const char *path, const char *name)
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

tvmb_tensor *read_tensor(invocation *call, const char *argument, const char *name, tvmb_dtype dtype)
{
    return copy_to_tensor(call, is_inline(argument) ? read_inline(call, argument, name, dtype)
                                                    : read_file(call, argument, name));
}
