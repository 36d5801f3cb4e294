/* Parses the sections of a .tvmb file. After a decoder's first error it reads only zeros and empty
 * arrays, so the code follows the format without a check at each field. */
#include "loader/reader.h"

#include "kernels/base/narrow.h"
#include "loader/container.h"
#include "loader/defaults.h"
#include "loader/verifier.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHUNK_SIZE = 32 * 1024, /* a small model's whole image */
    /* The fewest bytes that a record takes, which bound what a count can make us allocate. */
    LEAST_STRING = 4,
    LEAST_CONSTANT = 36,
    LEAST_KERNEL = 8,
    LEAST_PARAMETER = 16,
    LEAST_FUNCTION = 48,
    LEAST_RECORD = 28,
};

typedef struct image_chunk {
    struct image_chunk *next;
    size_t unused;
    max_align_t memory[];
} image_chunk;

typedef struct decoder {
    loaded_image *loaded;
    const tvmb_registry *registry;
    byte_span rest;
    tvmb_status status;
} decoder;

PRINTF_LIKE(3) static void refuse(decoder *in, tvmb_code code, const char *format, ...)
{
    if (in->status)
        return;
    va_list arguments;
    va_start(arguments, format);
    in->status = status_error_list(code, format, arguments);
    va_end(arguments);
}

/* Zeroed memory that lives as long as the image; NULL once the decoder has failed. */
static void *allocate(decoder *in, size_t size)
{
    if (in->status)
        return NULL;
    size += -size % alignof(max_align_t);
    image_chunk *chunk = in->loaded->chunks;
    if (!chunk || chunk->unused < size) {
        size_t capacity = size > CHUNK_SIZE ? size : CHUNK_SIZE;
        chunk = calloc(1, sizeof *chunk + capacity);
        if (!chunk) {
            in->status = status_out_of_memory();
            return NULL;
        }
        chunk->next = in->loaded->chunks;
        chunk->unused = capacity;
        in->loaded->chunks = chunk;
    }
    chunk->unused -= size;
    return (char *)chunk->memory + chunk->unused;
}

/* ---- Fields ---- */

/* Leaves `destination` as it is if the decoder fails. */
static void take_bytes(decoder *in, void *destination, size_t size)
{
    if (size > in->rest.size)
        refuse(in, TVMB_INVALID_MODEL, "it ends too soon");
    if (in->status || !size)
        return;
    memcpy(destination, in->rest.data, size);
    in->rest.data += size;
    in->rest.size -= size;
}

static uint32_t take_u32(decoder *in)
{
    uint32_t number = 0;
    take_bytes(in, &number, sizeof number);
    return number;
}

static uint64_t take_u64(decoder *in)
{
    uint64_t number = 0;
    take_bytes(in, &number, sizeof number);
    return number;
}

/* Reads a count, and makes room for that many records and a zero byte. */
static void *take_count(decoder *in, size_t least_stored, size_t record_size, uint32_t *count)
{
    uint32_t claimed = take_u32(in);
    if (claimed > in->rest.size / least_stored)
        refuse(in, TVMB_INVALID_MODEL, "it ends too soon");
    void *records = allocate(in, claimed * record_size + 1);
    *count = records ? claimed : 0;
    return records;
}

static void *take_array(decoder *in, size_t element_size, uint32_t *count)
{
    void *elements = take_count(in, element_size, element_size, count);
    if (elements)
        take_bytes(in, elements, *count * element_size);
    return elements;
}

static const char *take_string(decoder *in)
{
    uint32_t length;
    const char *string = take_array(in, 1, &length);
    return string ? string : "";
}

/* Reads an array of at most `limit` 64-bit words into `words`, and counts them. */
static int take_words(decoder *in, void *words, uint32_t limit, const char *what)
{
    uint32_t count = take_u32(in);
    if (count > limit) {
        refuse(in, TVMB_INVALID_MODEL, "%s has %u entries, but the most is %u", what, count, limit);
        return 0;
    }
    take_bytes(in, words, count * sizeof(int64_t));
    return (int)count;
}

static tvmb_dtype take_dtype(decoder *in)
{
    uint32_t dtype = take_u32(in);
    if (dtype_is_valid(dtype))
        return (tvmb_dtype)dtype;
    refuse(in, TVMB_UNSUPPORTED, "dtype %u is unknown to tvmb %s", dtype, tvmb_version());
    return TVMB_BOOL;
}

static void take_attribute(decoder *in, const attribute_info *field, void *attributes)
{
    void *content = (char *)attributes + field->offset;
    if (field->kind == ATTRIBUTE_PROGRAM) {
        const uint32_t words_per_step = sizeof(program_step) / sizeof(int64_t);
        uint32_t words;
        const program_step *steps = take_array(in, sizeof(int64_t), &words);
        if (words % words_per_step)
            refuse(in, TVMB_INVALID_MODEL, "%s ends within a step", field->name);
        *(program *)content = (program){words ? steps : NULL, words / words_per_step};
    } else if (field->kind == ATTRIBUTE_INTS || field->kind == ATTRIBUTE_DIMS) {
        int_list *list = content;
        list->count = take_words(in, list->at, TVMB_MAX_RANK, field->name);
    } else {
        take_words(in, content, 1, field->name);
    }
}

/* ---- Sections ---- */

static void take_strings(decoder *in, image *content)
{
    const char **strings = take_count(in, LEAST_STRING, sizeof *strings, &content->string_count);
    for (uint32_t i = 0; i < content->string_count; i++)
        strings[i] = take_string(in);
    content->strings = strings;
}

/* The layout, the dtype as stored, and the quantisation. False if they are not known together. */
static bool take_storage(decoder *in, tvmb_dtype dtype, int rank, tvmb_layout *layout)
{
    *layout = take_u32(in);
    tvmb_dtype stored = take_u32(in);
    uint32_t word_count = take_u32(in);
    if (*layout != TVMB_LAYOUT_NARROW)
        return *layout <= TVMB_LAYOUT_PANELS && stored == dtype && !word_count;

    narrow_format format = {stored == TVMB_F16 ? NARROW_F16 : NARROW_BF16};
    if (word_count == 3) {
        uint64_t bits = take_u64(in);
        uint64_t group = take_u64(in);
        uint64_t scaling = take_u64(in);
        if ((bits != 4 && bits != 8) || group > LARGEST_GROUP || scaling >= SCALING_COUNT)
            return false;
        format = (narrow_format){bits == 4 ? NARROW_INT4 : NARROW_INT8, (narrow_scaling)scaling,
                                 (int)group};
    } else if (word_count) {
        return false;
    }
    *layout = narrow_layout(format);
    return stored == narrow_dtype(format.element) && narrow_is_valid(*layout, dtype, rank);
}

static void take_constant(decoder *in, uint32_t index, tvmb_view *constant)
{
    int64_t shape[TVMB_MAX_RANK] = {0};
    tvmb_dtype dtype = take_dtype(in);
    int rank = take_words(in, shape, TVMB_MAX_RANK, "a shape");
    tvmb_layout layout;
    if (!take_storage(in, dtype, rank, &layout)) {
        refuse(in, TVMB_UNSUPPORTED, "constant %u is stored in a way that is newer than tvmb %s",
               index, tvmb_version());
    }
    uint64_t offset = take_u64(in);
    uint64_t size = take_u64(in);
    if (in->status)
        return;

    byte_span weights = in->loaded->weights;
    int64_t expected;
    if ((layout == TVMB_LAYOUT_PANELS && rank == 0) ||
        !layout_byte_size(layout, dtype, rank, shape, &expected) || (uint64_t)expected != size) {
        refuse(in, TVMB_INVALID_MODEL, "the size of constant %u does not match its shape", index);
    } else if (offset > weights.size || size > weights.size - offset) {
        refuse(in, TVMB_INVALID_MODEL, "constant %u lies outside the weights", index);
    } else if (offset % TENSOR_ALIGNMENT) {
        refuse(in, TVMB_INVALID_MODEL, "constant %u is not aligned", index);
    } else {
        *constant = view_dense((void *)(weights.data + offset), dtype, rank, shape);
        constant->layout = layout;
    }
}

static void take_constants(decoder *in, image *content)
{
    tvmb_view *views = take_count(in, LEAST_CONSTANT, sizeof *views, &content->constant_count);
    for (uint32_t i = 0; i < content->constant_count; i++)
        take_constant(in, i, &views[i]);
    content->constants = views;
}

static void take_kernel(decoder *in, image_kernel *kernel)
{
    const char *name = take_string(in);
    const op_info *op = registry_op(in->registry, registry_find_op(in->registry, name));
    if (!op && strstr(name, "::"))
        refuse(in, TVMB_UNSUPPORTED, "op \"%s\" is missing: load the plug-in that defines it",
               name);
    if (!op) {
        refuse(in, TVMB_UNSUPPORTED, "op \"%s\" is unknown to tvmb %s", name, tvmb_version());
        return;
    }

    const attribute_info *field = op->schema;
    void *attributes = allocate(in, op->attributes_size);
    for (uint32_t left = take_u32(in); left && attributes; left--, field++) {
        if (!field->name) {
            refuse(in, TVMB_UNSUPPORTED, "op \"%s\" has an attribute that is newer than tvmb %s",
                   name, tvmb_version());
            return;
        }
        take_attribute(in, field, attributes);
    }
    *kernel = (image_kernel){op, attributes};
}

static void take_kernels(decoder *in, image *content)
{
    image_kernel *kernels = take_count(in, LEAST_KERNEL, sizeof *kernels, &content->kernel_count);
    for (uint32_t i = 0; i < content->kernel_count; i++)
        take_kernel(in, &kernels[i]);
    content->kernels = kernels;
}

static void take_parameter(decoder *in, tvmb_parameter *parameter)
{
    parameter->name = take_string(in);
    uint32_t word = take_u32(in);
    uint32_t flags = word % (1U << OUTER_AXIS_SHIFT);
    if (flags > 1) {
        refuse(in, TVMB_UNSUPPORTED, "\"%s\" has a flag that is newer than tvmb %s",
               parameter->name, tvmb_version());
    }
    parameter->mutated = flags;
    parameter->dtype = take_dtype(in);
    parameter->rank = take_words(in, parameter->shape, TVMB_MAX_RANK, "a shape");
    parameter->outer_axis = (int)(word >> OUTER_AXIS_SHIFT);
    if (parameter->outer_axis && (parameter->outer_axis >= parameter->rank || parameter->mutated))
        refuse(in, TVMB_INVALID_MODEL, "\"%s\" cannot have that outer axis", parameter->name);
    for (int axis = 0; axis < parameter->rank; axis++) {
        if (parameter->shape[axis] < -1)
            refuse(in, TVMB_INVALID_MODEL, "\"%s\" has a negative size", parameter->name);
        if (parameter->shape[axis] == -1)
            parameter->dimensions[axis] = take_string(in);
    }
}

static const tvmb_parameter *take_parameters(decoder *in, uint32_t *count)
{
    tvmb_parameter *parameters = take_count(in, LEAST_PARAMETER, sizeof *parameters, count);
    for (uint32_t i = 0; i < *count; i++)
        take_parameter(in, &parameters[i]);
    return parameters;
}

static void take_functions(decoder *in, image *content)
{
    image_function *functions =
        take_count(in, LEAST_FUNCTION, sizeof *functions, &content->function_count);
    for (uint32_t i = 0; i < content->function_count; i++) {
        image_function *function = &functions[i];
        uint32_t *counts = function->constant_counts;
        function->name = take_string(in);
        function->inputs = take_parameters(in, &function->input_count);
        function->outputs = take_parameters(in, &function->output_count);
        function->integers = take_array(in, sizeof(int64_t), &counts[REGISTER_INTEGER]);
        function->floats = take_array(in, sizeof(double), &counts[REGISTER_FLOAT]);
        function->tensors = take_array(in, sizeof(uint32_t), &counts[REGISTER_TENSOR]);
        take_bytes(in, function->register_counts, sizeof function->register_counts);
        function->segment_count = take_u32(in);
        function->code = take_array(in, sizeof(uint32_t), &function->code_size);
    }
    content->functions = functions;
}

static void take_metadata(decoder *in, image *content)
{
    image_metadata *entries =
        take_count(in, 2 * LEAST_STRING, sizeof *entries, &content->metadata_count);
    for (uint32_t i = 0; i < content->metadata_count; i++) {
        entries[i].key = take_string(in);
        entries[i].value = take_string(in);
    }
    content->metadata = entries;
}

static void take_records(decoder *in, image *content)
{
    tuning_record *records = take_count(in, LEAST_RECORD, sizeof *records, &content->record_count);
    for (uint32_t i = 0; i < content->record_count; i++) {
        tuning_record *record = &records[i];
        record->workload = take_string(in);
        record->cpu = take_string(in);
        record->implementation = take_string(in);
        take_bytes(in, &record->seconds, sizeof record->seconds);
        record->threads = take_u32(in);
        uint32_t count = take_u32(in);
        if (count > TVMB_MAX_KNOBS)
            refuse(in, TVMB_INVALID_MODEL, "a record sets %u knobs", count);
        for (; !in->status && record->knob_count < count; record->knob_count++) {
            record->knobs[record->knob_count].name = take_string(in);
            record->knobs[record->knob_count].value = (int64_t)take_u64(in);
        }
    }
    content->records = records;
}

static tvmb_status read_sections(byte_span file, const tvmb_registry *registry, bool verify_weights,
                                 loaded_image *loaded)
{
    static void (*const take_section[])(decoder *, image *) = {
        [SECTION_STRINGS] = take_strings,   [SECTION_CONSTANTS] = take_constants,
        [SECTION_KERNELS] = take_kernels,   [SECTION_FUNCTIONS] = take_functions,
        [SECTION_METADATA] = take_metadata, [SECTION_TUNING] = take_records,
    };

    byte_span sections[SECTION_TYPES];
    TRY(container_open(file, verify_weights, sections));
    loaded->weights = sections[SECTION_WEIGHTS];
    for (section_type type = 0; type < COUNT_OF(take_section); type++) {
        decoder in = {loaded, registry, sections[type]};
        take_section[type](&in, &loaded->content);
        if (in.rest.size)
            refuse(&in, TVMB_INVALID_MODEL, "bytes follow its last record");
        TRY(status_within(in.status, "the %s section", section_name(type)));
    }
    TRY(image_verify(&loaded->content));
    return image_mark_defaults(&loaded->content);
}

tvmb_status image_read(byte_span file, const tvmb_registry *registry, bool verify_weights,
                       loaded_image *loaded)
{
    *loaded = (loaded_image){0};
    tvmb_status status = read_sections(file, registry, verify_weights, loaded);
    if (status)
        image_free(loaded);
    return status;
}

void image_free(loaded_image *loaded)
{
    while (loaded->chunks) {
        image_chunk *chunk = loaded->chunks;
        loaded->chunks = chunk->next;
        free(chunk);
    }
}
