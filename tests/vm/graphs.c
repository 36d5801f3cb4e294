/* Compiling JSON graphs for the harness. */
#include "tests/vm/graphs.h"

#include "kernels/base/dtype.h"

#include <tvmb/compiler.h>

static tvmb_executable *compile(tvmb_module *module)
{
    tvmb_executable *executable;
    assert_ok(tvmb_compile(module, NULL, &executable));
    tvmb_module_release(module);
    return executable;
}

tvmb_executable *compile_text(const char *graph)
{
    tvmb_module *module;
    tvmb_import_options import = {sizeof import, .registry = test_registry()};
    assert_ok(tvmb_module_load_memory(graph, strlen(graph), &import, &module));
    return compile(module);
}

tvmb_executable *compile_file(const char *path)
{
    tvmb_module *module;
    tvmb_import_options import = {sizeof import, .registry = test_registry()};
    assert_ok(tvmb_module_load(path, &import, &module));
    return compile(module);
}

static bool is_of_matrices(const tvmb_call *call)
{
    return call->inputs[0]->rank == 2 && call->inputs[0]->dtype == TVMB_F32;
}

static tvmb_status multiply(const tvmb_call *call, const void *plan, tvmb_context *context)
{
    (void)plan, (void)context;
    const tvmb_view *a = call->inputs[0], *b = call->inputs[1];
    assert_int_equal(call->input_count, 2);
    assert_int_equal(b->layout, TVMB_LAYOUT_STRIDED);
    float *result = call->outputs[0]->data;
    for (int64_t i = 0; i < a->shape[0] * b->shape[1]; i++) {
        result[i] = 0;
        for (int64_t k = 0; k < b->shape[0]; k++)
            result[i] += ((float *)a->data)[i / b->shape[1] * a->strides[0] + k * a->strides[1]] *
                         ((float *)b->data)[k * b->strides[0] + i % b->shape[1] * b->strides[1]];
    }
    return NULL;
}

const tvmb_implementation plain_product = {
    sizeof plain_product,       "matmul",       "plain", .priority = 100,
    .supports = is_of_matrices, .run = multiply};

tvmb_tensor *patterned(tvmb_dtype dtype, int rank, const int64_t *shape)
{
    tvmb_tensor *tensor;
    assert_ok(tvmb_tensor_create(dtype, rank, shape, &tensor));
    for (int64_t i = 0, count = tvmb_tensor_element_count(tensor); i < count; i++)
        scalar_store(dtype, tvmb_tensor_data(tensor), i,
                     scalar_cast((scalar){.i = i % 7 % 2}, TVMB_I64, dtype));
    return tensor;
}

bool have_same_elements(const tvmb_tensor *left, const tvmb_tensor *right)
{
    int64_t count = tvmb_tensor_element_count(left);
    return count == tvmb_tensor_element_count(right) &&
           memcmp(tvmb_tensor_data(left), tvmb_tensor_data(right),
                  (size_t)count * tvmb_dtype_size(tvmb_tensor_dtype(left))) == 0;
}
