/* Loading, saving and describing executables. */
#include "vm/executable.h"

#include "kernels/base/integer.h"
#include "kernels/base/machine.h"
#include "kernels/base/view.h"
#include "kernels/registry/registry.h"
#include "loader/disassembler.h"
#include "loader/reader.h"
#include "vm/content.h"
#include "vm/transfer.h"
#include "vm/weights.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Saving writes a table in pieces of this size. A fault maps half as much in any case. */
    SMALL_WRITE = 128 << 10,
};

typedef enum file_owner {
    FILE_BORROWED,
    FILE_MAPPED,
    FILE_ALLOCATED,
} file_owner;

struct tvmb_executable {
    atomic_size_t references;
    byte_span file;
    file_owner owner;
    loaded_image loaded;
    tvmb_registry *registry;
    derived_weights derived;
};

/* ---- Loading ---- */

static void release_file(byte_span file, file_owner owner)
{
    if (owner == FILE_MAPPED)
        file_unmap(file);
    else if (owner == FILE_ALLOCATED)
        free((void *)file.data);
}

/* The weights of an integer product are packed by their shape, and not by a layout. */
static bool is_packed(const tvmb_view *constant)
{
    return constant->layout != TVMB_LAYOUT_STRIDED ||
           (constant->dtype == TVMB_I8 && constant->rank == 4 &&
            constant->shape[2] == INTEGER_PANEL && constant->shape[3] == INTEGER_QUAD);
}

/* From the first packed weight to the end of the last. Calls read these through, which huge pages
 * speed up by as much as a tenth. Of an embedding table they read a few rows, and each would make a
 * whole huge page resident. */
static byte_span packed_weights(const tvmb_executable *executable)
{
    const image *content = executable_image(executable);
    const uint8_t *start = executable->file.data + executable->file.size;
    const uint8_t *end = executable->file.data;
    for (uint32_t i = 0; i < content->constant_count; i++) {
        const tvmb_view *constant = &content->constants[i];
        if (!is_packed(constant))
            continue;
        const uint8_t *data = constant->data;
        start = data < start ? data : start;
        end = data + view_stored_size(constant) > end ? data + view_stored_size(constant) : end;
    }
    return (byte_span){start, start < end ? (size_t)(end - start) : 0};
}

/* Takes over the file, even in failure. */
static tvmb_status open_file(byte_span file, file_owner owner, const tvmb_load_options *options,
                             tvmb_executable **executable)
{
    tvmb_executable *made = calloc(1, sizeof *made);
    if (!made) {
        release_file(file, owner);
        return status_out_of_memory();
    }
    atomic_init(&made->references, 1);
    made->file = file;
    made->owner = owner;

    tvmb_status status = registry_acquire(options->registry, &made->registry);
    if (!status)
        status = image_read(file, made->registry, options->verify_weights, &made->loaded);
    if (status)
        tvmb_executable_release(made);
    else
        *executable = made;
    return status;
}

tvmb_status tvmb_executable_load(const char *path, const tvmb_load_options *options,
                                 tvmb_executable **executable)
{
    *executable = NULL;
    tvmb_load_options given;
    byte_span file;
    TRY(options_read(&given, sizeof given, options));
    TRY(file_map(path, &file));
    TRY(status_within(open_file(file, FILE_MAPPED, &given, executable), "%s", path));
    byte_span packed = packed_weights(*executable);
    machine_prefer_huge_pages((void *)packed.data, packed.size);
    return NULL;
}

tvmb_status tvmb_executable_load_memory(const void *bytes, size_t size,
                                        const tvmb_load_options *options,
                                        tvmb_executable **executable)
{
    *executable = NULL;
    tvmb_load_options given;
    TRY(options_read(&given, sizeof given, options));
    if (size == 0 || (uintptr_t)bytes % TENSOR_ALIGNMENT == 0)
        return open_file((byte_span){bytes, size}, FILE_BORROWED, &given, executable);

    void *copy;
    if (posix_memalign(&copy, TENSOR_ALIGNMENT, size))
        return status_out_of_memory();
    machine_prefer_huge_pages(copy, size);
    memcpy(copy, bytes, size);
    return open_file((byte_span){copy, size}, FILE_ALLOCATED, &given, executable);
}

tvmb_status executable_from_image(const image *source, tvmb_registry *registry,
                                  tvmb_executable **executable)
{
    *executable = NULL;
    uint8_t *bytes;
    size_t size;
    TRY(image_write(source, &bytes, &size));
    tvmb_load_options options = {sizeof options, registry};
    return open_file((byte_span){bytes, size}, FILE_ALLOCATED, &options, executable);
}

/* The page cache keeps a new file in pages as large as the writes that made it. So the packed
 * weights go in one write, and the rest in small ones. */
tvmb_status tvmb_executable_save(const tvmb_executable *executable, const char *path)
{
    byte_span file = executable->file, packed = packed_weights(executable);
    byte_span *parts = calloc(file.size / SMALL_WRITE + 1, sizeof *parts);
    if (!parts)
        return status_out_of_memory();
    size_t count = 0;
    for (const uint8_t *at = file.data, *end = at + file.size; at < end;
         at += parts[count++].size) {
        int64_t ahead = at < packed.data ? 0 : packed.data + packed.size - at;
        int64_t size = int_max(1, ahead / SMALL_WRITE) * SMALL_WRITE;
        parts[count] = (byte_span){at, (size_t)int_min(size, end - at)};
    }
    tvmb_status status = file_replace(path, parts, count);
    free(parts);
    return status;
}

tvmb_executable *executable_retain(tvmb_executable *executable)
{
    atomic_fetch_add_explicit(&executable->references, 1, memory_order_relaxed);
    return executable;
}

void tvmb_executable_release(tvmb_executable *executable)
{
    if (!executable ||
        atomic_fetch_sub_explicit(&executable->references, 1, memory_order_acq_rel) != 1)
        return;
    derived_weights_free(&executable->derived);
    tvmb_registry_release(executable->registry);
    image_free(&executable->loaded);
    release_file(executable->file, executable->owner);
    free(executable);
}

/* ---- Weights on devices ---- */

tvmb_status executable_constant(tvmb_executable *executable, uint32_t index, const device *home,
                                tvmb_view *constant)
{
    return weights_on_device(&executable->derived, executable_image(executable), index, home,
                             constant);
}

tvmb_status executable_unpacked(tvmb_executable *executable, const tvmb_view *packed,
                                memory_pool *payer, void **data)
{
    return weights_unpacked(&executable->derived, packed, payer, data);
}

/* ---- Questions ---- */

byte_span executable_content(const tvmb_executable *executable)
{
    return executable->file;
}

const image *executable_image(const tvmb_executable *executable)
{
    return &executable->loaded.content;
}

const tvmb_registry *executable_registry(const tvmb_executable *executable)
{
    return executable->registry;
}

const image_function *executable_find_function(const tvmb_executable *executable, const char *name)
{
    const image *content = executable_image(executable);
    for (uint32_t i = 0; name && i < content->function_count; i++) {
        if (strcmp(content->functions[i].name, name) == 0)
            return &content->functions[i];
    }
    return NULL;
}

const char *tvmb_executable_function(const tvmb_executable *executable, size_t index)
{
    const image *content = executable_image(executable);
    return index < content->function_count ? content->functions[index].name : NULL;
}

const tvmb_parameter *tvmb_executable_input(const tvmb_executable *executable, const char *function,
                                            size_t index)
{
    const image_function *found = executable_find_function(executable, function);
    return found && index < found->input_count ? &found->inputs[index] : NULL;
}

const tvmb_parameter *tvmb_executable_output(const tvmb_executable *executable,
                                             const char *function, size_t index)
{
    const image_function *found = executable_find_function(executable, function);
    return found && index < found->output_count ? &found->outputs[index] : NULL;
}

const char *tvmb_executable_metadata_key(const tvmb_executable *executable, size_t index)
{
    const image *content = executable_image(executable);
    return index < content->metadata_count ? content->metadata[index].key : NULL;
}

const char *tvmb_executable_metadata(const tvmb_executable *executable, const char *key)
{
    const image *content = executable_image(executable);
    for (uint32_t i = 0; key && i < content->metadata_count; i++) {
        if (strcmp(content->metadata[i].key, key) == 0)
            return content->metadata[i].value;
    }
    return NULL;
}

static bool calls_op(const image *content, const op_info *op)
{
    for (uint32_t i = 0; i < content->kernel_count; i++) {
        if (content->kernels[i].op == op)
            return true;
    }
    return false;
}

const char *tvmb_executable_cpu_op(const tvmb_executable *executable, const char *device_name,
                                   size_t index)
{
    const op_info *op;
    for (int i = 0; (op = registry_op(executable->registry, i)); i++) {
        if (calls_op(executable_image(executable), op) &&
            !registry_implements(executable->registry, op, device_name) && index-- == 0)
            return op->name;
    }
    return NULL;
}

tvmb_status tvmb_executable_disassemble(const tvmb_executable *executable, char **listing)
{
    text out = {0};
    image_disassemble(&out, executable_image(executable));
    return text_finish(&out, listing);
}
