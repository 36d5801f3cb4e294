/* Recognises argmax and argmin by what the reducer does, however it is written. A reducer that only
 * compares and selects cannot tell apart arguments that are in the same order, so running it on
 * every ordering proves what it does on all numbers. */
#include "compiler/frontends/stablehlo/structured/search.h"

#include <math.h>

/* A reducer's arguments. */
enum {
    LEFT,
    LEFT_POSITION,
    RIGHT,
    RIGHT_POSITION,
    ARGUMENT_COUNT
};

/* Enough numbers to put four in any order, and then NaN. */
enum {
    SAMPLE_COUNT = ARGUMENT_COUNT + 1,
    ORDERING_COUNT = SAMPLE_COUNT * SAMPLE_COUNT * SAMPLE_COUNT * SAMPLE_COUNT,
};

typedef struct search {
    const hlo_reduction *reduction;
    int axis;
    bool smallest;
} search;

/* ---- The reducer ---- */

static bool only_compares(program code)
{
    for (int i = ARGUMENT_COUNT; i < code.count; i++) {
        function_id function = code.steps[i].function;
        bool orders = function_compares(function) || function == FN_SELECT ||
                      function == FN_MINIMUM || function == FN_MAXIMUM;
        bool is_logic = code.steps[i].dtype == TVMB_BOOL && function != FN_CAST;
        if (!orders && !is_logic)
            return false;
    }
    return code.count > 0;
}

static scalar sample(tvmb_dtype dtype, int number)
{
    return scalar_cast((scalar){.f = number < ARGUMENT_COUNT ? (double)number : NAN}, TVMB_F64,
                       dtype);
}

static double as_number(tvmb_dtype dtype, scalar element)
{
    return scalar_cast(element, dtype, TVMB_F64).f;
}

static double run(program code, const scalar arguments[ARGUMENT_COUNT])
{
    scalar results[PROGRAM_MAX_STEPS] = {0};
    for (int i = 0; i < code.count; i++) {
        const program_step *step = &code.steps[i];
        int arity = function_table[step->function].arity;
        scalar operands[3] = {0};
        for (int j = 0; j < arity; j++)
            operands[j] = results[step->operands[j]];
        if (arity == 0)
            results[i] = step->function == FN_INPUT ? arguments[step->value.i] : step->value;
        else
            results[i] = function_apply(step->function, step->dtype,
                                        code.steps[step->operands[arity - 1]].dtype, operands);
    }
    return as_number(program_result_dtype(code), results[code.count - 1]);
}

/* Whether the programs keep the element that arg_reduce would, and its position. */
static bool keeps_best(program element, program position, bool smallest)
{
    for (int ordering = 0; ordering < ORDERING_COUNT; ordering++) {
        scalar arguments[ARGUMENT_COUNT];
        double numbers[ARGUMENT_COUNT];
        for (int i = 0, rest = ordering; i < ARGUMENT_COUNT; i++, rest /= SAMPLE_COUNT) {
            arguments[i] = sample(element.steps[i].dtype, rest % SAMPLE_COUNT);
            numbers[i] = as_number(element.steps[i].dtype, arguments[i]);
        }
        if (numbers[LEFT_POSITION] > numbers[RIGHT_POSITION]) /* never, in a fold from the left */
            continue;

        bool beats = smallest ? numbers[RIGHT] < numbers[LEFT] : numbers[RIGHT] > numbers[LEFT];
        int best = beats || (isnan(numbers[RIGHT]) && !isnan(numbers[LEFT])) ? RIGHT : LEFT;
        double kept = run(element, arguments);
        if ((isnan(kept) ? !isnan(numbers[best]) : kept != numbers[best]) ||
            run(position, arguments) != numbers[best + 1])
            return false;
    }
    return true;
}

/* ---- The positions ---- */

static bool constant_counts_along(const ir_value *x, int axis)
{
    int64_t stride = 1;
    for (int inner = axis + 1; inner < x->rank; inner++)
        stride *= x->shape[inner];
    for (int64_t i = 0; i < ir_static_count(x); i++) {
        if (scalar_load(x->dtype, x->data, i).i != i / stride % x->shape[axis])
            return false;
    }
    return true;
}

/* Whether each element is its own position along the axis. */
static bool counts_along(const ir_value *x, int axis)
{
    dim length = x->shape[axis];
    if (ir_made_by(x, IR_BROADCAST) && x->node->inputs[0]->rank == x->rank)
        x = x->node->inputs[0];
    if (x->shape[axis] != length || !dtype_is_integer(x->dtype))
        return false;
    if (x->data)
        return constant_counts_along(x, axis);

    for (int other = 0; other < x->rank; other++) {
        if (other != axis && x->shape[other] != 1)
            return false;
    }
    if (ir_made_by(x, IR_RESHAPE))
        x = x->node->inputs[0];
    return ir_made_by(x, OP_IOTA) && tvmb_dtype_size(x->dtype) >= sizeof(int32_t);
}

/* ---- The kernels ---- */

static ir_values find_best(ir_builder *b, bool has_elements, void *state)
{
    const search *s = state;
    const hlo_reduction *reduction = s->reduction;
    ir_value *x = reduction->inputs.at[0];
    dim_list shape = {0};
    ir_push_sizes(b, &shape, x, 0, s->axis);
    ir_push_sizes(b, &shape, x, s->axis + 1, x->rank);
    if (!has_elements)
        return hlo_initial_totals(b, reduction, shape);

    reduce_kind kind = s->smallest ? REDUCE_MIN : REDUCE_MAX;
    arg_reduce_attributes attributes = {.axis = s->axis, .smallest = s->smallest};
    ir_value *element = ir_reshape(b, ir_reduce(b, kind, x, LIST(s->axis)), shape);
    ir_value *position = ir_reshape(b, ir_emit(b, OP_ARG_REDUCE, &attributes, VALUES(x)), shape);
    position = ir_cast(b, position, reduction->inputs.at[1]->dtype);
    ir_values best = ir_values_of(b, VALUES(element, position));

    /* The worst element, at position 0, ties only when the first element is the best. */
    if (hlo_is_identity(kind, reduction->initial.at[0]) &&
        hlo_is_identity(REDUCE_SUM, reduction->initial.at[1]))
        return best;
    return hlo_combine(b, &reduction->reducer, hlo_initial_totals(b, reduction, shape), best);
}

ir_values hlo_try_search(ir_builder *b, const hlo_reduction *reduction, int axis)
{
    const hlo_lambda *reducer = &reduction->reducer;
    if (reduction->inputs.count != 2 || !counts_along(reduction->inputs.at[1], axis))
        return (ir_values){0};
    ir_value *const *arguments = reducer->arguments.at;
    program element = hlo_program_of(b, reducer->results.at[0], arguments, ARGUMENT_COUNT);
    program position = hlo_program_of(b, reducer->results.at[1], arguments, ARGUMENT_COUNT);
    if (!only_compares(element) || !only_compares(position))
        return (ir_values){0};

    search s = {reduction, axis, keeps_best(element, position, true)};
    if (!s.smallest && !keeps_best(element, position, false))
        return (ir_values){0};
    dim has_elements = dim_less(b->dims, 0, reduction->inputs.at[0]->shape[axis]);
    return ir_if(b, ir_from_dim(b, TVMB_BOOL, has_elements), find_best, &s);
}
