/* Makes up inputs for a model that the user only wants to try or time. They are the same at every
 * run. */
#include "tools/cli/runner.h"

#include "kernels/base/dtype.h"

#include <string.h>

/* Knuth's MMIX generator, whose high bits are good enough for this. */
static double next_fraction(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (double)(*state >> 40) * 0x1p-24;
}

/* One keeps a mask open and indexes any table of two rows. Only that of token types may be shorter.
 */
static int64_t harmless_integer(const char *input)
{
    return strstr(input, "type") == NULL;
}

static tvmb_tensor *make_up_input(invocation *call, const tvmb_parameter *input, symbols known,
                                  uint64_t *state)
{
    int64_t shape[TVMB_MAX_RANK];
    for (int axis = 0; axis < input->rank; axis++) {
        const char *name = input->dimensions[axis];
        shape[axis] = name ? evaluate_size(known, name) : input->shape[axis];
    }
    tvmb_tensor *tensor = make_tensor(call, input->dtype, input->rank, shape);
    void *elements = tvmb_tensor_data(tensor);
    scalar element = {.i = harmless_integer(input->name)};
    for (int64_t i = 0, count = tvmb_tensor_element_count(tensor); i < count; i++) {
        if (dtype_is_float(input->dtype))
            element.f = next_fraction(state);
        scalar_store(input->dtype, elements, i, element);
    }
    return tensor;
}

void make_up_inputs(invocation *call, runner *function)
{
    symbols known = {0};
    for (size_t i = 0; i < function->inputs.count; i++) {
        runner_input input = function->inputs.at[i];
        if (!input.takes_default)
            add_symbols(call, &known, input.parameter, input.tensor);
    }
    apply_dim_flags(call, known);
    require_sizes(call, known);

    uint64_t state = 1;
    for (size_t i = 0; i < function->inputs.count; i++) {
        runner_input *input = &function->inputs.at[i];
        if (!input->tensor && !input->takes_default)
            input->tensor = make_up_input(call, input->parameter, known, &state);
    }
}
