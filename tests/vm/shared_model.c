/* See shared_model.h. */
#include "tests/vm/shared_model.h"

#include "kernels/base/hash.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    WIDTH = 64,
    NARROW = 8,
};

#define TEXT(...) #__VA_ARGS__

/* clang-format off */
static const char graph[] = TEXT({"tvmb": 1, "functions": [{
    "inputs": [{"name": "x", "dtype": "f32", "shape": ["n", 64]}],
    "nodes": [
        {"op": "iota", "outputs": ["ramp"], "dtype": "f32", "count": 4096},
        {"op": "sin", "inputs": ["ramp"], "outputs": ["wave"]},
        {"op": "reshape", "inputs": ["wave"], "outputs": ["w"], "shape": [64, 64]},
        {"op": "matmul", "inputs": ["x", "w"], "outputs": ["product"]},
        {"op": "softmax", "inputs": ["product"], "outputs": ["shares"]},
        {"op": "reshape", "inputs": ["shares"], "outputs": ["heads"], "shape": [1, "n", 4, 16]},
        {"op": "attention", "inputs": ["heads", "heads", "heads"], "outputs": ["mixed"], "scale": 9},
        {"op": "reshape", "inputs": ["mixed"], "outputs": ["rows"], "shape": ["n", 64]},
        {"op": "cast", "inputs": ["rows"], "outputs": ["wide"], "dtype": "f64"},
        {"op": "transpose", "inputs": ["wide"], "outputs": ["turned"], "order": [1, 0]},
        {"op": "matmul", "inputs": ["turned", "wide"], "outputs": ["gram"]},
        {"op": "cast", "inputs": ["gram"], "outputs": ["square"], "dtype": "f32"},
        {"op": "slice", "inputs": ["w"], "outputs": ["strip"],
         "starts": [0, 0], "sizes": [64, 8], "steps": [1, 1]},
        {"op": "matmul", "inputs": ["square", "strip"], "outputs": ["y"]},
        {"op": "callback", "outputs": ["reply"]}],
    "outputs": ["y"]}]});
/* clang-format on */

void (*shared_model_in_last_kernel)(tvmb_context *context);

void must(tvmb_status status)
{
    if (!status)
        return;
    fprintf(stderr, "%s\n", tvmb_status_message(status));
    abort();
}

static bool is_narrow(const tvmb_call *call)
{
    return call->outputs[0]->shape[1] == NARROW;
}

/* It takes no packed layout, so its weights are derived. */
static tvmb_status multiply(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan;
    if (shared_model_in_last_kernel)
        shared_model_in_last_kernel(context);
    const float *left = call->inputs[0]->data;
    const float *right = call->inputs[1]->data;
    float *result = call->outputs[0]->data;
    for (int i = 0; i < WIDTH * NARROW; i++) {
        result[i] = 0;
        for (int k = 0; k < WIDTH; k++)
            result[i] += left[i / NARROW * WIDTH + k] * right[k * NARROW + i % NARROW];
    }
    return NULL;
}

tvmb_executable *shared_model_compile(void)
{
    static const tvmb_implementation plain = {
        sizeof plain, "matmul", "plain", .priority = 100, .supports = is_narrow, .run = multiply};
    tvmb_registry *registry;
    tvmb_module *module;
    tvmb_executable *model;
    must(tvmb_registry_create(&registry));
    must(tvmb_registry_add_implementation(registry, &plain));
    tvmb_import_options options = {sizeof options, .registry = registry};
    must(tvmb_module_load_memory(graph, sizeof graph - 1, &options, &module));
    must(tvmb_compile(module, NULL, &model));
    tvmb_module_release(module);
    tvmb_registry_release(registry);
    return model;
}

tvmb_vm *shared_model_start(tvmb_executable *model, int threads)
{
    tvmb_vm *vm;
    must(tvmb_vm_create(model, &(tvmb_vm_options){sizeof(tvmb_vm_options), .threads = threads},
                        &vm));
    return vm;
}

void shared_model_bind(tvmb_vm *vm, int variant)
{
    int64_t rows = 1 + 90 * variant;
    tvmb_tensor *x;
    must(tvmb_tensor_create(TVMB_F32, 2, (int64_t[]){rows, WIDTH}, &x));
    for (int64_t i = 0; i < rows * WIDTH; i++)
        ((float *)tvmb_tensor_data(x))[i] = (float)(i * i % 97) / 97;
    must(tvmb_vm_set_input_at(vm, "main", 0, x));
    tvmb_tensor_release(x);
}

uint64_t shared_model_run(tvmb_vm *vm)
{
    tvmb_tensor *y;
    must(tvmb_vm_invoke(vm, "main"));
    must(tvmb_vm_get_output(vm, "main", "y", &y));
    return XXH3_64bits(tvmb_tensor_data(y), sizeof(float[WIDTH][NARROW]));
}
