/* Reads and writes safetensors files. Like the hosts that we run on, they are little-endian. */
#include "compiler/frontends/json/safetensors.h"

#include "compiler/frontends/json/elements.h"

#include <inttypes.h>
#include <string.h>

enum {
    LENGTH_SIZE = sizeof(uint64_t)
};

static const char metadata_key[] = "__metadata__";

/* In the order of tvmb_dtype. */
static const char *const dtype_names[] = {"BOOL", "I8",  "I16", "I32",  "I64", "U8",  "U16",
                                          "U32",  "U64", "F16", "BF16", "F32", "F64", NULL};

static int64_t byte_size(const tvmb_view *view)
{
    return view_element_count(view) * (int64_t)tvmb_dtype_size(view->dtype);
}

bool safetensors_detect(byte_span content)
{
    /* The format limits a header to 100 MB, so the upper half of its length is zero. */
    return content.size > LENGTH_SIZE && memcmp(content.data + 4, "\0\0\0\0{", 5) == 0;
}

static tvmb_view read_entry(const field *entry, byte_span data)
{
    tvmb_dtype dtype = TVMB_BOOL + field_choice(field_member(entry, "dtype"), dtype_names);
    tvmb_view view = elements_read_shape(field_member(entry, "shape"), dtype);

    const field *offsets = field_member(entry, "data_offsets");
    if (field_count(offsets) != 2)
        field_fail(offsets, "expected a start and an end");
    int64_t start = field_integer(field_item(offsets, 0));
    int64_t end = field_integer(field_item(offsets, 1));
    if (start < 0 || end < start || end - start != byte_size(&view))
        field_fail(offsets, "the tensor's shape needs %" PRId64 " bytes", byte_size(&view));
    if ((uint64_t)end > data.size)
        field_fail(entry, "the file is truncated: it ends before this tensor does");
    view.data = (void *)(data.data + start);
    return view;
}

typedef struct reading {
    arena *memory;
    byte_span content;
    named_tensors tensors;
} reading;

static void read_file(void *argument)
{
    reading *job = argument;
    byte_span content = job->content;
    arena_check(job->memory, file_refuse_lfs_pointer(content));
    if (!safetensors_detect(content))
        arena_throw(job->memory, status_error(TVMB_INVALID_MODEL, "not a safetensors file"));
    uint64_t length;
    memcpy(&length, content.data, LENGTH_SIZE);
    if (length > content.size - LENGTH_SIZE)
        arena_throw(job->memory,
                    status_error(TVMB_INVALID_MODEL, "the file is truncated within its header"));

    const uint8_t *start = content.data + LENGTH_SIZE;
    const field *header = field_parse(job->memory, (byte_span){start, length});
    byte_span data = {start + length, content.size - LENGTH_SIZE - length};
    const char *name;
    json_t *entry;
    json_object_foreach (header->json, name, entry) {
        if (strcmp(name, metadata_key) == 0)
            continue;
        named_tensor tensor = {name, read_entry(field_member(header, name), data)};
        ARRAY_PUSH(job->memory, job->tensors, tensor);
    }
}

named_tensors safetensors_read(arena *memory, byte_span content, const char *file_name)
{
    reading job = {memory, content};
    arena_check(memory, status_within(arena_protect(memory, read_file, &job), "%s", file_name));
    return job.tensors;
}

static void write_entry(text *header, const named_tensor *tensor, int64_t start)
{
    const tvmb_view *view = &tensor->view;
    text_append_quoted(header, tensor->name);
    text_append(header, ":{\"dtype\":\"%s\",\"shape\":", dtype_names[view->dtype - TVMB_BOOL]);
    text_append_integers(header, view->shape, view->rank);
    text_append(header, ",\"data_offsets\":[%" PRId64 ",%" PRId64 "]}", start,
                start + byte_size(view));
}

void safetensors_write(arena *memory, const char *path, named_tensors tensors)
{
    for (size_t i = 0; i < tensors.count; i++) {
        if (strcmp(tensors.at[i].name, metadata_key) == 0)
            arena_throw(memory, status_error(TVMB_INVALID_ARGUMENT,
                                             "a safetensors file cannot hold a tensor named %s",
                                             metadata_key));
    }
    byte_span *parts = ARENA_NEW(memory, byte_span, 2 + tensors.count);
    size_t written = 0;
    int64_t offset = 0;
    text header = {0};
    text_append(&header, "{");
    /* The format allows no gaps, so the widest elements go first, which aligns them all. */
    for (size_t width = sizeof(uint64_t); width; width /= 2) {
        for (size_t i = 0; i < tensors.count; i++) {
            const tvmb_view *view = &tensors.at[i].view;
            if (tvmb_dtype_size(view->dtype) != width)
                continue;
            text_append(&header, "%s", written ? "," : "");
            write_entry(&header, &tensors.at[i], offset);
            parts[2 + written++] = (byte_span){view->data, (size_t)byte_size(view)};
            offset += byte_size(view);
        }
    }
    text_append(&header, "}%*s", (int)(-(LENGTH_SIZE + header.length + 1) % TENSOR_ALIGNMENT), "");

    uint64_t length = header.length;
    parts[0] = (byte_span){(const uint8_t *)&length, LENGTH_SIZE};
    parts[1] = (byte_span){(const uint8_t *)arena_take_text(memory, &header), length};
    arena_check(memory, file_replace(path, parts, 2 + written));
}
