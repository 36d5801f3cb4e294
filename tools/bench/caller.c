/* Calls a model from C, as a program that embeds libtvmb would.
 *
 *     caller MODEL.tvmb THREADS SECONDS OUTPUT INPUT...
 *
 * An input file holds its sizes as int64, then its elements. OUTPUT gets the elements of the first
 * result. The report, in JSON, has the monotonic clock and the peak memory at that result, and the
 * seconds a call of each batch of later calls that began within SECONDS. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <tvmb/runtime.h>

enum {
    MOST_INPUTS = 8,
    CALLS_IN_A_BATCH = 1000
};

typedef struct model_call {
    tvmb_vm *vm;
    size_t input_count;
    const char *names[MOST_INPUTS];
    tvmb_tensor *inputs[MOST_INPUTS];
} model_call;

static void require(bool condition, const char *problem, const char *subject)
{
    if (!condition) {
        fprintf(stderr, "caller: %s%s\n", problem, subject);
        exit(EXIT_FAILURE);
    }
}

static void check(tvmb_status status)
{
    if (status)
        require(false, tvmb_status_message(status), "");
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* getrusage would not do: its peak is inherited from the parent. */
static long peak_bytes(void)
{
    FILE *file = fopen("/proc/self/status", "r");
    require(file, "cannot open ", "/proc/self/status");
    char line[256];
    long kilobytes = 0;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, "VmHWM:", strlen("VmHWM:")) == 0)
            kilobytes = strtol(line + strlen("VmHWM:"), NULL, 10);
    }
    fclose(file);
    require(kilobytes > 0, "no VmHWM in ", "/proc/self/status");
    return kilobytes * 1024;
}

static size_t tensor_bytes(const tvmb_tensor *tensor)
{
    return (size_t)tvmb_tensor_element_count(tensor) * tvmb_dtype_size(tvmb_tensor_dtype(tensor));
}

static tvmb_tensor *read_input(const tvmb_parameter *parameter, const char *path)
{
    FILE *file = fopen(path, "rb");
    require(file, "cannot open ", path);
    int64_t shape[TVMB_MAX_RANK];
    size_t rank = (size_t)parameter->rank;
    require(fread(shape, sizeof *shape, rank, file) == rank, "too few sizes in ", path);
    tvmb_tensor *tensor;
    check(tvmb_tensor_create(parameter->dtype, parameter->rank, shape, &tensor));
    size_t size = tensor_bytes(tensor);
    require(fread(tvmb_tensor_data(tensor), 1, size, file) == size, "too few elements in ", path);
    fclose(file);
    return tensor;
}

static void write_output(const tvmb_tensor *tensor, const char *path)
{
    size_t size = tensor_bytes(tensor);
    void *elements = malloc(size + 1);
    require(elements, "no memory for ", path);
    check(tvmb_tensor_read(tensor, elements, size));
    FILE *file = fopen(path, "wb");
    require(file && fwrite(elements, 1, size, file) == size && !fclose(file), "cannot write ",
            path);
    free(elements);
}

/* A call is all three steps, by name. */
static tvmb_tensor *call_once(const model_call *call)
{
    for (size_t i = 0; i < call->input_count; i++)
        check(tvmb_vm_set_input(call->vm, "main", call->names[i], call->inputs[i]));
    check(tvmb_vm_invoke(call->vm, "main"));
    tvmb_tensor *const *outputs;
    size_t count;
    check(tvmb_vm_get_outputs(call->vm, "main", &outputs, &count));
    require(count > 0, "the model has no output", "");
    return outputs[0];
}

static void print_later_calls(const model_call *call, double seconds)
{
    const char *separator = "";
    for (double deadline = now() + seconds; now() < deadline; separator = ", ") {
        double start = now();
        for (int i = 0; i < CALLS_IN_A_BATCH; i++)
            call_once(call);
        printf("%s%.6g", separator, (now() - start) / CALLS_IN_A_BATCH);
    }
}

int main(int count, char **arguments)
{
    enum {
        MODEL = 1,
        THREADS,
        SECONDS,
        OUTPUT,
        INPUTS
    };
    require(count >= INPUTS && count <= INPUTS + MOST_INPUTS,
            "usage: caller MODEL.tvmb THREADS SECONDS OUTPUT INPUT...", "");
    tvmb_executable *model;
    check(tvmb_executable_load(arguments[MODEL], NULL, &model));
    model_call call = {.input_count = (size_t)count - INPUTS};
    tvmb_vm_options options = {.size = sizeof options,
                               .threads = (int)strtol(arguments[THREADS], NULL, 10)};
    check(tvmb_vm_create(model, &options, &call.vm));
    for (size_t i = 0; i < call.input_count; i++) {
        const tvmb_parameter *parameter = tvmb_executable_input(model, "main", i);
        require(parameter, "the model has no input for ", arguments[INPUTS + i]);
        call.names[i] = parameter->name;
        call.inputs[i] = read_input(parameter, arguments[INPUTS + i]);
    }

    const tvmb_tensor *first = call_once(&call);
    double first_result_at = now();
    printf("{\"first_result_at\": %.9f, \"peak_bytes\": %ld, ", first_result_at, peak_bytes());
    write_output(first, arguments[OUTPUT]);
    printf("\"later_calls\": [");
    print_later_calls(&call, strtod(arguments[SECONDS], NULL));
    printf("]}\n");

    for (size_t i = 0; i < call.input_count; i++)
        tvmb_tensor_release(call.inputs[i]);
    tvmb_vm_free(call.vm);
    tvmb_executable_release(model);
    return 0;
}
