/* Reading a model: telling its format, and applying the user's overrides. */
#include "compiler/frontends/frontend.h"

#include "compiler/frontends/json/elements.h"
#include "compiler/ir/copy.h"
#include "compiler/passes/passes.h"
#include "kernels/base/magic.h"
#include "kernels/base/spelling.h"

#include <string.h>

/* ---- Inputs ---- */

const tvmb_input_override *import_find_override(const import_job *job, const char *name)
{
    for (size_t i = 0; i < job->override_count; i++) {
        if (strcmp(job->overrides[i].name, name) == 0) {
            job->overrides_used[i] = true;
            return &job->overrides[i];
        }
    }
    return NULL;
}

static dim named_symbol(void *dims, const char *name)
{
    return dim_symbol(dims, name);
}

/* The usual ways to write "any size" give the axis a symbol of its own. */
static dim override_size(ir_builder *b, const char *written, const char *input, int axis)
{
    if (strcmp(written, "?") != 0 && strcmp(written, "-1") != 0 && strcmp(written, "None") != 0)
        return dim_parse(b->dims, written, named_symbol, b->dims);
    return dim_fresh(b->dims, arena_format(b->memory, "%s_axis%d", input, axis), DIM_ANY_SIZE);
}

static tensor_type override_shape(ir_builder *b, const tvmb_input_override *override,
                                  const tensor_type *declared)
{
    const char *written = override->shape;
    dim_list shape = {0};
    for (const char *at = written; *at; at += *at == ',') {
        size_t length = strcspn(at, ",");
        const char *size = arena_format(b->memory, "%.*s", (int)length, at);
        ir_list_push(b, &shape, override_size(b, size, override->name, (int)shape.count));
        at += length;
    }
    if (declared->rank != RANK_UNKNOWN && declared->rank != shape.count)
        ir_fail(b, TVMB_INVALID_ARGUMENT, "it has %d axes, but the shape \"%s\" has %d",
                declared->rank, written, (int)shape.count);
    tensor_type type = {declared->dtype, (int)shape.count};
    memcpy(type.shape, shape.at, sizeof type.shape);
    return type;
}

static void release_tensor(void *tensor)
{
    tvmb_tensor_release(tensor);
}

static const tvmb_tensor *override_value(arena *memory, const tvmb_input_override *override,
                                         tvmb_dtype dtype)
{
    if (override->value)
        return override->value;
    arena_allow(memory, strlen(override->literal));
    tvmb_view view = elements_parse(memory, override->literal, dtype, override->name);
    tvmb_buffer buffer = {sizeof buffer, view.data, dtype, view.rank, view.shape};
    tvmb_tensor *tensor;
    arena_check(memory, tvmb_tensor_wrap(&buffer, &tensor));
    arena_defer(memory, release_tensor, tensor);
    return tensor;
}

ir_value *import_input(import_job *job, ir_builder *b, ir_function *function, const char *name,
                       const tensor_type *declared)
{
    ir_builder named = *b;
    named.source = arena_format(b->memory, "input \"%s\"", name);
    const tvmb_input_override *override = import_find_override(job, name);
    if (override && !override->shape) {
        const tvmb_tensor *value = override_value(b->memory, override, declared->dtype);
        return ir_constant_from_tensor(&named, value, declared);
    }

    tensor_type type = override ? override_shape(&named, override, declared) : *declared;
    if (type.rank == RANK_UNKNOWN)
        ir_fail(&named, TVMB_INVALID_MODEL,
                "the model does not give its rank; supply a shape for it, as in --shape %s=batch,3",
                name);
    return ir_add_input(job->module, function, name, &type);
}

static tvmb_status refuse_override(const import_job *job, const char *name)
{
    for (size_t i = 0; i < job->override_count; i++) {
        if (job->overrides_used[i] && strcmp(job->overrides[i].name, name) == 0)
            return status_error(TVMB_INVALID_ARGUMENT, "input %s is overridden twice",
                                quoted(&job->module->memory, name));
    }
    const ir_module *module = job->module;
    misspelling word = {name};
    for (size_t i = 0; i < module->functions.count; i++) {
        const ir_region *body = module->functions.at[i]->body;
        for (size_t j = 0; j < body->parameters.count; j++)
            misspelling_compare(&word, body->parameters.at[j]->name);
    }
    text message = {0};
    text_append(&message, "the model has no input ");
    misspelling_print(&message, &word);
    return text_to_error(&message, TVMB_NOT_FOUND);
}

static void check_overrides(const import_job *job, bool read)
{
    for (size_t i = 0; i < job->override_count; i++) {
        const tvmb_input_override *override = &job->overrides[i];
        tvmb_status status = NULL;
        if (!override->name || !!override->shape + !!override->value + !!override->literal != 1)
            status = status_error(TVMB_INVALID_ARGUMENT,
                                  "an override needs a name, and a shape or a value or a literal");
        else if (read && !job->overrides_used[i])
            status = refuse_override(job, override->name);
        arena_check(&job->module->memory, status);
    }
}

/* ---- Models ---- */

static bool looks_like_json(byte_span content)
{
    size_t at = magic_at(content, 0, "\xEF\xBB\xBF") ? 3 : 0;
    while (at < content.size && content.data[at] && strchr(" \t\r\n", content.data[at]))
        at++;
    /* No ONNX model starts as a comment or a code fence does, so those get a syntax error. */
    return at < content.size && content.data[at] && strchr("{[/#`", content.data[at]);
}

typedef struct import_request {
    tvmb_import_options options;
    const char *path; /* NULL for a model in memory */
    byte_span content;
} import_request;

static const char *directory_of(arena *memory, const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? arena_format(memory, "%.*s", (int)(slash - path), path) : ".";
}

static void (*const importers[])(import_job *job) = {
    [TVMB_FORMAT_JSON] = json_import,
    [TVMB_FORMAT_ONNX] = onnx_import,
    [TVMB_FORMAT_STABLEHLO] = stablehlo_import,
};

static tvmb_format detect_format(byte_span content)
{
    if (stablehlo_recognizes(content))
        return TVMB_FORMAT_STABLEHLO;
    return looks_like_json(content) ? TVMB_FORMAT_JSON : TVMB_FORMAT_ONNX;
}

static void import_content(void *argument)
{
    import_job *job = argument;
    arena_check(&job->module->memory, stablehlo_refuse_binary(job->content));
    arena_check(&job->module->memory, magic_refuse(job->content, "a model that can be compiled"));
    check_overrides(job, false);
    import_check_outputs(job);
    importers[job->format ? job->format : detect_format(job->content)](job);
    check_overrides(job, true);
    if (job->output_count > 0 && !ir_find_function(job->module, "main"))
        arena_throw(
            &job->module->memory,
            status_error(TVMB_NOT_FOUND,
                         "outputs are chosen for \"main\", and the model has no such function"));
    tidy(job->module);
}

static void import(ir_module *module, void *argument)
{
    const import_request *request = argument;
    arena *memory = &module->memory;
    import_job job = {
        .module = module,
        .path = request->path,
        .format = request->options.format,
        .directory = request->options.directory,
        .overrides = request->options.overrides,
        .override_count = request->options.override_count,
        .overrides_used = ARENA_NEW(memory, bool, request->options.override_count),
        .outputs = request->options.outputs,
        .output_count = request->options.output_count,
    };
    if (!request->path) {
        arena_allow(memory, request->content.size);
        job.content = (byte_span){arena_copy(memory, request->content.data, request->content.size),
                                  request->content.size};
        import_content(&job);
        return;
    }
    job.content = arena_map_file(memory, request->path);
    arena_allow(memory, job.content.size);
    if (!job.directory)
        job.directory = directory_of(memory, request->path);
    arena_check(memory,
                status_within(arena_protect(memory, import_content, &job), "%s", request->path));
}

static tvmb_status load(import_request request, const tvmb_import_options *options,
                        tvmb_module **module)
{
    *module = NULL;
    TRY(options_read(&request.options, sizeof request.options, options));
    if ((size_t)request.options.format >= COUNT_OF(importers))
        return status_error(TVMB_UNSUPPORTED, "there is no model format %d",
                            request.options.format);
    return ir_module_create(request.options.registry, import, &request, module);
}

tvmb_status tvmb_module_load(const char *path, const tvmb_import_options *options,
                             tvmb_module **module)
{
    return load((import_request){.path = path}, options, module);
}

tvmb_status tvmb_module_load_memory(const void *bytes, size_t size,
                                    const tvmb_import_options *options, tvmb_module **module)
{
    return load((import_request){.content = {bytes, size}}, options, module);
}
