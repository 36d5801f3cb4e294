/* For testing a portable kernel against its op's definition, written out element by element. */
#ifndef TVMB_TESTS_KERNELS_CPU_DEFINITION_H
#define TVMB_TESTS_KERNELS_CPU_DEFINITION_H

#include "tests/kernels/harness.h"

/* The output's element at some indices. */
typedef double definition(const trial *call, int_list at);

/* The indices of an element of the first `rank` axes of a shape, from its row-major number. */
static inline int_list indices_of(int64_t number, int64_t rank, const int64_t *shape)
{
    int_list at = {rank};
    for (int64_t axis = rank - 1; axis >= 0; axis--) {
        at.at[axis] = number % shape[axis];
        number /= shape[axis];
    }
    return at;
}

static inline int64_t count_of(int64_t rank, const int64_t *shape)
{
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++)
        count *= shape[axis];
    return count;
}

/* The row-major number of an element of a view that broadcasts to the indices. */
static inline int64_t number_of(const tvmb_view *view, int_list at)
{
    int64_t number = 0;
    for (int axis = 0; axis < view->rank; axis++) {
        int64_t size = view->shape[axis];
        number = number * size + (size == 1 ? 0 : at.at[at.count - view->rank + axis]);
    }
    return number;
}

static inline double element(const tvmb_view *view, int_list at)
{
    return value_at(view, number_of(view, at));
}

static inline tvmb_view zeros_like(const tvmb_view *view)
{
    return zero_tensor(view->dtype, shape_of(view));
}

/* Runs the call, and compares. Integers wrap into the output's dtype. */
static inline void check_definition(trial *call, definition *define, tolerance bound)
{
    assert_ok(run_portable(call));
    tvmb_view expected = zeros_like(&call->outputs[0]);
    for (int64_t i = view_element_count(&expected) - 1; i >= 0; i--) {
        double value = define(call, indices_of(i, expected.rank, expected.shape));
        scalar_store(expected.dtype, expected.data, i,
                     dtype_is_float(expected.dtype) ? (scalar){.f = value}
                                                    : (scalar){.i = (int64_t)value});
    }
    assert_tensors_agree(op_table[call->op].name, call->outputs[0], expected, bound);
}

static inline void check_values(trial call, tvmb_view expected, tolerance bound)
{
    compare_implementations(&call, bound);
    assert_tensors_agree(op_table[call.op].name, call.outputs[0], expected, bound);
}

/* Between two results that were computed in double precision, and rounded to the dtype. */
static inline tolerance one_rounding(tvmb_dtype dtype)
{
    return (tolerance){1e-12, dtype == TVMB_BF16  ? 0x1p-7
                              : dtype == TVMB_F16 ? 0x1p-10
                              : dtype == TVMB_F32 ? 0x1p-23
                                                  : 0};
}

static inline tvmb_dtype random_dtype(tvmb_dtype first)
{
    return (tvmb_dtype)random_integer(first, TVMB_F64);
}

static inline int_list random_list(int64_t count, int64_t low, int64_t high)
{
    int_list list = {count};
    for (int i = 0; i < count; i++)
        list.at[i] = random_integer(low, high);
    return list;
}

static inline tvmb_view any_strides(tvmb_dtype dtype, int_list shape)
{
    tvmb_view tensor = random_tensor(dtype, shape);
    return random_integer(0, 1) ? tensor : scrambled(tensor);
}

/* A shape that broadcasts to the given one. */
static inline int_list random_reduction_of(int_list shape)
{
    int_list result = {random_integer(0, shape.count)};
    for (int axis = 0; axis < result.count; axis++)
        result.at[axis] = random_integer(0, 2) ? shape.at[shape.count - result.count + axis] : 1;
    return result;
}

#endif
