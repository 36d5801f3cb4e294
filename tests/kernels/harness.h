/* Making operands, running kernels on them, and holding every implementation to the portable one.
 *
 *     trial call = {OP_SOFTMAX, &attributes, {random_tensor(TVMB_F32, LIST(3, n))}};
 *     compare_implementations(&call, (tolerance){.relative = 1e-5});
 *     release_tensors();
 */
#ifndef TVMB_TESTS_KERNELS_HARNESS_H
#define TVMB_TESTS_KERNELS_HARNESS_H

#include "kernels/base/narrow.h"
#include "kernels/registry/registry.h"
#include "tests/support/test.h"

/* An int_list, which also serves as a shape. */
#define LIST(...) ((int_list){COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define EMPTY_LIST ((int_list){0})

static inline int_list shape_of(const tvmb_view *view)
{
    int_list shape = {view->rank};
    memcpy(shape.at, view->shape, (size_t)view->rank * sizeof *shape.at);
    return shape;
}

/* A program, of steps such as {FN_ADD, TVMB_F32, {0, 1}}. It lives as long as its block. */
#define PROGRAM(...) \
    ((program){(program_step[]){__VA_ARGS__}, COUNT_OF(((program_step[]){__VA_ARGS__}))})
/* clang-format off */
#define INPUT(index, dtype) {FN_INPUT, (dtype), .value.i = (index)}
#define FLOAT_CONSTANT(dtype, number) {FN_CONSTANT, (dtype), .value.f = (number)}
/* clang-format on */

/* The same sequence in every run. `high` is included. */
int64_t random_integer(int64_t low, int64_t high);
double random_real(double low, double high);

/* Tensors live until release_tensors. Each fills its allocation, for the sanitizer's sake. */
tvmb_view zero_tensor(tvmb_dtype dtype, int_list shape);
/* Floats from -1 to 1; integers from -9, or 0, to 9. */
tvmb_view random_tensor(tvmb_dtype dtype, int_list shape);
tvmb_view tensor_of(tvmb_dtype dtype, int_list shape, const double *values, size_t count);
#define VALUES(...) (double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__}))
/* Copies: one whose axes lie in a random order, with gaps and reversals, and one in panels. */
tvmb_view scrambled(tvmb_view source);
tvmb_view in_panels(tvmb_view source);
/* Weights from -1 to 1. The padding holds numbers too. */
tvmb_view random_narrow(tvmb_dtype dtype, int_list shape, narrow_format format);
void release_tensors(void);

/* Elements of a strided view, by their number in row-major order. */
scalar scalar_at(const tvmb_view *view, int64_t number);
double value_at(const tvmb_view *view, int64_t number);
void set_value(const tvmb_view *view, int64_t number, double value);

typedef struct trial {
    op_id op;
    const void *attributes;
    tvmb_view inputs[OP_MAX_INPUTS]; /* up to the first without a dtype */
    tvmb_view outputs[OP_MAX_OUTPUTS];
    int64_t knobs[TVMB_MAX_KNOBS]; /* for the GPU's implementations */
} trial;

/* Checks the call, makes its outputs, and runs the portable kernel. */
TVMB_MUST_USE tvmb_status run_portable(trial *call);

/* A float passes within `absolute` plus `relative` times the expected one. NaN matches only NaN,
 * an infinity only itself, and anything else must be exact. */
typedef struct tolerance {
    double absolute;
    double relative;
} tolerance;

#define EXACT ((tolerance){0, 0})

/* Both have one shape and dtype, and their elements agree. `label` goes into the complaint. */
void assert_tensors_agree(const char *label, tvmb_view actual, tvmb_view expected, tolerance bound);

/* Runs the portable kernel, then each available implementation that takes the call, on one thread
 * and on two, over dirty scratch and between guard bytes. Each must agree with the portable one,
 * and give the same values on any number of threads. Returns how many there were beside it. */
int compare_implementations(trial *call, tolerance bound);

#endif
