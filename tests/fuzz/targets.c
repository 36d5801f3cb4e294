/* What each fuzz target does with its file. */
#include "tests/fuzz/targets.h"

#include "compiler/frontends/json/safetensors.h"
#include "kernels/base/checked.h"
#include "kernels/base/dtype.h"
#include "kernels/base/status.h"
#include "tools/cli/npy.h"

#include <stdlib.h>
#include <string.h>
#include <tvmb/compiler.h>

enum {
    MEMORY_LIMIT = 2 << 20,
    MOST_INPUT_ELEMENTS = 1 << 15,
    MOST_INPUTS = 32,
    MOST_FUNCTIONS = 4,
    MOST_TRIALS = 12,
    ROUNDS = 3, /* a first call, one at another size, and one that the call sites remember */
};

static const double TIMEOUT_SECONDS = 0.02;

/* Takes one choice out of a variant. */
static unsigned choose(uint64_t *variant, unsigned count)
{
    unsigned choice = (unsigned)(*variant % count);
    *variant /= count;
    return choice;
}

/* Each name is a cap, so it does no harm on a CPU that lacks the set. */
static tvmb_status choose_registry(uint64_t *variant, tvmb_registry **registry)
{
    static const char *const sets[] = {"", "avx2", "portable"};
    static tvmb_registry *made[COUNT_OF(sets)];
    unsigned choice = choose(variant, COUNT_OF(sets));
    if (!made[choice]) {
        setenv("TVMB_ISA", sets[choice], true);
        TRY(tvmb_registry_create(&made[choice]));
    }
    *registry = made[choice];
    return NULL;
}

/* ---- Running ---- */

/* Small enough to be indices, unless they are to be wild. */
static void fill(tvmb_tensor *tensor, bool is_wild)
{
    tvmb_dtype dtype = tvmb_tensor_dtype(tensor);
    uint64_t state = 1;
    for (int64_t i = 0, count = tvmb_tensor_element_count(tensor); i < count; i++) {
        scalar element = {.i = is_wild ? odd_number(&state) : 1 - i % 2};
        if (dtype_is_float(dtype))
            element.f = is_wild ? odd_float(&state) : 0.75 - 0.25 * (double)(i % 7);
        scalar_store(dtype, tvmb_tensor_data(tensor), i, element);
    }
}

static tvmb_status make_input(const tvmb_parameter *input, int64_t symbol_size, bool is_wild,
                              tvmb_tensor **tensor)
{
    int64_t shape[TVMB_MAX_RANK];
    for (int axis = 0; axis < input->rank; axis++)
        shape[axis] = input->shape[axis] < 0 ? symbol_size : input->shape[axis];
    int64_t count;
    if (!checked_product(input->rank, shape, 1, &count) || count > MOST_INPUT_ELEMENTS)
        return status_error(TVMB_OUT_OF_MEMORY, "the input is too large to make up");
    TRY(tvmb_tensor_create(input->dtype, input->rank, shape, tensor));
    fill(*tensor, is_wild);
    return NULL;
}

/* After the first round, an input that might be a cache is fed an output. */
static tvmb_tensor *fed_back(tvmb_vm *vm, const char *function, const tvmb_parameter *input)
{
    tvmb_tensor *const *outputs;
    size_t count = 0;
    if (input->outer_axis)
        tvmb_status_free(tvmb_vm_get_outputs(vm, function, &outputs, &count));
    return count ? tvmb_tensor_retain(outputs[count - 1]) : NULL;
}

static tvmb_status bind_inputs(tvmb_vm *vm, const tvmb_executable *executable, const char *function,
                               uint64_t variant)
{
    static const int64_t sizes[] = {4, 1, 2, 3, 0, 8, 17, 4};
    int64_t symbol_size = sizes[choose(&variant, COUNT_OF(sizes))];
    bool is_wild = choose(&variant, 4) == 3;
    bool takes_defaults = choose(&variant, 2) == 0;
    for (size_t i = 0; i < MOST_INPUTS; i++) {
        const tvmb_parameter *input = tvmb_executable_input(executable, function, i);
        if (!input || (input->has_default && takes_defaults))
            continue;
        tvmb_tensor *tensor = fed_back(vm, function, input);
        if (!tensor)
            TRY(make_input(input, symbol_size, is_wild, &tensor));
        tvmb_status status = tvmb_vm_set_input_at(vm, function, i, tensor);
        tvmb_tensor_release(tensor);
        TRY(status);
    }
    return NULL;
}

/* Touches every element, for the sanitizers to judge. */
static tvmb_status read_tensors(tvmb_tensor *const *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        tvmb_tensor *copy;
        TRY(tvmb_tensor_copy(tensors[i], NULL, &copy));
        tvmb_tensor_release(copy);
    }
    return NULL;
}

static tvmb_status answer_callback(const tvmb_event *event, int64_t *reply, void *state)
{
    (void)state;
    *reply = (int64_t)strlen(event->source) % 2;
    return read_tensors(event->values, event->count);
}

/* Supplies a buffer like each output of the last call, or takes the buffers back. */
static tvmb_status bind_outputs(tvmb_vm *vm, const char *function, bool supplies)
{
    tvmb_tensor *const *outputs;
    size_t count = 0;
    tvmb_status_free(tvmb_vm_get_outputs(vm, function, &outputs, &count));
    for (size_t i = 0; i < count; i++) {
        tvmb_tensor *buffer = NULL;
        if (supplies)
            TRY(tvmb_tensor_copy(outputs[i], NULL, &buffer));
        tvmb_status status = tvmb_vm_set_output_at(vm, function, i, buffer);
        tvmb_tensor_release(buffer);
        TRY(status);
    }
    return NULL;
}

static tvmb_status stop_tuning_soon(double done, void *invokes_left)
{
    (void)done;
    return --*(int *)invokes_left > 0 ? NULL : status_error(TVMB_CANCELLED, "that is enough");
}

/* A file's tuning records can choose any kernel that takes a call, and tuning tries them all. */
static tvmb_status try_other_kernels(tvmb_vm *vm, const char *function)
{
    tvmb_tuning *tuning;
    TRY(tvmb_tuning_create(&tuning));
    tvmb_tune_options options = {sizeof options, 1, stop_tuning_soon, &(int){MOST_TRIALS}};
    tvmb_status status = tvmb_vm_tune(vm, function, &options, tuning);
    tvmb_tuning_free(tuning);
    return status;
}

static tvmb_status call(tvmb_vm *vm, const tvmb_executable *executable, const char *function,
                        uint64_t variant)
{
    tvmb_tensor *const *outputs;
    size_t count;
    bool tunes = choose(&variant, 32) == 31;
    TRY(bind_outputs(vm, function, choose(&variant, 4) == 3));
    TRY(bind_inputs(vm, executable, function, variant));
    if (tunes)
        return try_other_kernels(vm, function);
    TRY(tvmb_vm_invoke(vm, function));
    TRY(tvmb_vm_get_outputs(vm, function, &outputs, &count));
    return read_tensors(outputs, count);
}

/* Calls go on after a failure, since the VM must stay usable. Gives the last status. */
static tvmb_status run(tvmb_executable *executable, uint64_t variant)
{
    int threads = choose(&variant, 64) == 63 ? 2 : 1;
    tvmb_vm_options options = {sizeof options, .threads = threads, .memory_limit = MEMORY_LIMIT,
                               .timeout = variant ? TIMEOUT_SECONDS : 0};
    tvmb_vm *vm;
    TRY(tvmb_vm_create(executable, &options, &vm));
    tvmb_vm_set_callback(vm, answer_callback, NULL);
    tvmb_status status = NULL;
    for (size_t i = 0; i < (size_t)MOST_FUNCTIONS * ROUNDS; i++) {
        const char *function = tvmb_executable_function(executable, i / ROUNDS);
        tvmb_code code = tvmb_status_code(status);
        if (!function || code == TVMB_TIMED_OUT || code == TVMB_INTERNAL)
            break;
        tvmb_status_free(status);
        status = call(vm, executable, function, i % ROUNDS == 1 ? variant >> 12 : variant);
    }
    tvmb_vm_free(vm);
    return status;
}

/* ---- Compiled files ---- */

static tvmb_status take_executable(byte_span content, uint64_t variant)
{
    tvmb_load_options options = {sizeof options};
    TRY(choose_registry(&variant, &options.registry));
    tvmb_executable *executable;
    TRY(tvmb_executable_load_memory(content.data, content.size, &options, &executable));
    char *listing = NULL;
    tvmb_status status =
        choose(&variant, 8) == 0 ? tvmb_executable_disassemble(executable, &listing) : NULL;
    free(listing);
    if (!status)
        status = run(executable, variant);
    tvmb_executable_release(executable);
    return status;
}

/* ---- Models ---- */

static tvmb_status compile_and_run(const tvmb_module *module, uint64_t variant)
{
    char *listing = NULL;
    if (choose(&variant, 8) == 0)
        TRY(tvmb_module_print(module, &listing));
    free(listing);

    tvmb_compile_options options = {sizeof options};
    if (choose(&variant, 4) == 3)
        options.optimization = choose(&variant, 2) ? TVMB_OPTIMIZE_NONE : TVMB_OPTIMIZE_BASIC;
    else if (choose(&variant, 4) == 3)
        options.weights = TVMB_WEIGHTS_F16 + choose(&variant, 4);
    tvmb_executable *executable;
    TRY(tvmb_compile(module, &options, &executable));
    tvmb_status status = run(executable, variant);
    tvmb_executable_release(executable);
    return status;
}

/* With no directory given, a model can name no other file. */
static tvmb_status take_model(byte_span content, uint64_t variant, tvmb_format format)
{
    tvmb_import_options options = {sizeof options, choose(&variant, 4) ? format : 0};
    TRY(choose_registry(&variant, &options.registry));
    tvmb_module *module;
    TRY(tvmb_module_load_memory(content.data, content.size, &options, &module));
    tvmb_status status = compile_and_run(module, variant);
    tvmb_module_release(module);
    return status;
}

static tvmb_status take_onnx(byte_span content, uint64_t variant)
{
    return take_model(content, variant, TVMB_FORMAT_ONNX);
}

static tvmb_status take_stablehlo(byte_span content, uint64_t variant)
{
    return take_model(content, variant, TVMB_FORMAT_STABLEHLO);
}

static tvmb_status take_json(byte_span content, uint64_t variant)
{
    return take_model(content, variant, TVMB_FORMAT_JSON);
}

/* ---- Tensors ---- */

typedef struct tensor_file {
    arena memory;
    byte_span content;
} tensor_file;

/* As the command does: the elements are aligned, and then put in row-major order. */
static void copy_elements(arena *memory, tvmb_view view)
{
    size_t size = (size_t)view_stored_size(&view);
    view.data = arena_copy(memory, view.data, size);
    tvmb_view copy = view_dense(arena_allocate(memory, size, 1), view.dtype, view.rank, view.shape);
    view_copy(&copy, &view);
}

static void copy_each(arena *memory, named_tensors tensors)
{
    for (size_t i = 0; i < tensors.count; i++)
        copy_elements(memory, tensors.at[i].view);
}

static void read_npy(void *argument)
{
    tensor_file *file = argument;
    copy_elements(&file->memory, npy_read(&file->memory, file->content, "file"));
}

static void read_npz(void *argument)
{
    tensor_file *file = argument;
    copy_each(&file->memory, npz_read(&file->memory, file->content, "file", NULL));
}

static void read_safetensors(void *argument)
{
    tensor_file *file = argument;
    copy_each(&file->memory, safetensors_read(&file->memory, file->content, "file"));
}

static tvmb_status take_tensors(byte_span content, void (*read)(void *))
{
    tensor_file file = {.content = content};
    tvmb_status status = arena_protect(&file.memory, read, &file);
    arena_free(&file.memory);
    return status;
}

static tvmb_status take_npy(byte_span content, uint64_t variant)
{
    (void)variant;
    return take_tensors(content, read_npy);
}

static tvmb_status take_npz(byte_span content, uint64_t variant)
{
    (void)variant;
    return take_tensors(content, read_npz);
}

static tvmb_status take_safetensors(byte_span content, uint64_t variant)
{
    (void)variant;
    return take_tensors(content, read_safetensors);
}

const fuzz_target fuzz_targets[] = {
    {"executable", take_executable, mutate_executable},
    {"onnx", take_onnx, mutate_protobuf},
    {"stablehlo", take_stablehlo, mutate_text},
    {"json", take_json, mutate_text},
    {"npy", take_npy, mutate_npy},
    {"npz", take_npz, mutate_numbers},
    {"safetensors", take_safetensors, mutate_safetensors},
    {0},
};

const fuzz_target *find_fuzz_target(const char *name)
{
    for (const fuzz_target *target = fuzz_targets; target->name; target++) {
        if (strcmp(target->name, name) == 0)
            return target;
    }
    return NULL;
}
