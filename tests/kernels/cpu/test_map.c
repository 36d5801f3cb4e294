/* map: the portable kernel against function_apply, and the vector kernels against it. */
#include "kernels/base/element.h"
#include "tests/kernels/programs.h"

#include <float.h>
#include <math.h>

/* The element that an input has at a position of the output that it broadcasts to. */
static scalar broadcast_element(const tvmb_view *input, const tvmb_view *output, int64_t number)
{
    int64_t offset = 0;
    for (int back = 1; back <= input->rank; back++) {
        if (input->shape[input->rank - back] > 1)
            offset +=
                number % output->shape[output->rank - back] * input->strides[input->rank - back];
        number /= output->shape[output->rank - back];
    }
    return scalar_load(input->dtype, input->data, offset);
}

static scalar interpret(program code, const trial *call, int64_t number)
{
    scalar values[PROGRAM_MAX_STEPS] = {0};
    for (int index = 0; index < code.count; index++) {
        const program_step *step = &code.steps[index];
        const uint8_t *at = step->operands;
        int arity = function_table[step->function].arity;
        if (step->function == FN_INPUT)
            values[index] = broadcast_element(&call->inputs[index], &call->outputs[0], number);
        else if (step->function == FN_CONSTANT)
            values[index] = step->value;
        else
            values[index] =
                function_apply(step->function, step->dtype, code.steps[at[arity - 1]].dtype,
                               (scalar[]){values[at[0]], values[at[1]], values[at[2]]});
    }
    return values[code.count - 1];
}

static void check_map(program code, trial call, tolerance bound)
{
    map_attributes attributes = {code};
    call.op = OP_MAP;
    call.attributes = &attributes;
    assert_true(compare_implementations(&call, bound) > 0);

    const tvmb_view *output = &call.outputs[0];
    tvmb_view expected = zero_tensor(output->dtype, shape_of(output));
    for (int64_t i = view_element_count(output) - 1; i >= 0; i--)
        scalar_store(output->dtype, expected.data, i, interpret(code, &call, i));
    assert_tensors_agree(function_table[code.steps[code.count - 1].function].name, *output,
                         expected, EXACT);
}

/* One bound for all the vector loops; test_simd_math.c has the tighter ones of docs/kernels.md. */
static tolerance bound_of(program code)
{
    function_id function = code.steps[code.count - 1].function;
    tvmb_dtype dtype = program_result_dtype(code);
    if (dtype != TVMB_F32 || (function <= FN_SQRT && function != FN_POWER))
        return EXACT;
    if (function == FN_GELU || function == FN_GELU_TANH)
        return (tolerance){3e-7, 3e-7};
    return (tolerance){2 * FLT_TRUE_MIN, 4 * FLT_EPSILON};
}

static void check_on_edges(program code)
{
    check_map(code, call_on_edges(code), bound_of(code));
}

static void every_function_of_every_dtype_meets_the_edge_cases(void **state)
{
    (void)state;
    assert_true(for_each_step(check_on_edges) > 500);
}

static void check_remainders(program code)
{
    tvmb_dtype operand = code.steps[code.count - 2].dtype;
    if (element_size(operand) != 4 && element_size(operand) != 1)
        return;
    for (int64_t n = 1; n <= 33; n++) {
        trial call = {0};
        for (int i = 0; i < code.count - 1; i++) {
            bool is_scalar = i == n % 4 && code.count > 2;
            call.inputs[i] = random_tensor(code.steps[i].dtype, is_scalar ? EMPTY_LIST : LIST(n));
        }
        check_map(code, call, bound_of(code));
    }
}

static void every_loop_handles_every_remainder(void **state)
{
    (void)state;
    for_each_step(check_remainders);
}

static void check_range(program code)
{
    if (code.count != 2 || code.steps[0].dtype != TVMB_F32)
        return;
    tvmb_view x = zero_tensor(TVMB_F32, LIST(4000));
    for (int64_t i = 0; i < 4000; i++)
        set_value(&x, i, (i % 2 ? -1 : 1) * exp2(random_real(-12, 7)));
    check_map(code, (trial){.inputs = {x}}, bound_of(code));
}

static void functions_of_one_f32_keep_their_bounds(void **state)
{
    (void)state;
    for_each_step(check_range);
}

static tvmb_view broadcast_operand(int_list shape)
{
    int_list own = {random_integer(0, 3) ? shape.count : random_integer(0, shape.count)};
    for (int axis = 0; axis < own.count; axis++)
        own.at[axis] = random_integer(0, 3) ? shape.at[shape.count - own.count + axis] : 1;
    tvmb_view operand = random_tensor(TVMB_F32, own);
    return random_integer(0, 1) ? operand : scrambled(operand);
}

static void random_programs_run_on_any_strides_and_broadcasts(void **state)
{
    (void)state;
    const int_list dtypes = LIST(TVMB_F32, TVMB_F32, TVMB_F32, TVMB_BOOL, TVMB_I32, TVMB_F64);
    const int_list large[] = {LIST(3, 70, 190), LIST(5000, 3), LIST(2, 20011), LIST(130, 2, 131)};
    for (int round = 0; round < 400; round++) {
        int_list shape = {random_integer(0, 4)};
        for (int axis = 0; axis < shape.count; axis++)
            shape.at[axis] = random_integer(1, axis == shape.count - 1 ? 40 : 4);
        bool is_large = round % 10 == 0;
        bool is_long = round % 10 == 1;
        int input_count = (int)random_integer(1, is_long ? PROGRAM_MAX_INPUTS : 3);
        trial call = {0};
        for (int i = 0; i < input_count; i++)
            call.inputs[i] = broadcast_operand(is_large ? large[round / 10 % 4] : shape);

        program_step steps[PROGRAM_MAX_STEPS];
        int64_t count = is_long ? PROGRAM_MAX_STEPS : input_count + random_integer(0, 6);
        check_map(random_program(steps, input_count, count, dtypes), call, EXACT);
        release_tensors();
    }
}

static void a_program_may_keep_every_step_alive(void **state)
{
    (void)state;
    program_step steps[PROGRAM_MAX_STEPS] = {INPUT(0, TVMB_F64)};
    for (int index = 1; index < PROGRAM_MAX_STEPS; index++) {
        int earlier = index < PROGRAM_MAX_STEPS / 2 ? 0 : PROGRAM_MAX_STEPS - 1 - index;
        steps[index] = (program_step){FN_ADD, TVMB_F64, {index - 1, earlier}};
    }
    trial call = {.inputs = {scrambled(random_tensor(TVMB_F64, LIST(9, 333)))}};
    check_map((program){steps, PROGRAM_MAX_STEPS}, call, EXACT);
    release_tensors();
}

static void any_nonzero_byte_is_true(void **state)
{
    (void)state;
    tvmb_view bytes = tensor_of(TVMB_U8, LIST(5), VALUES(0, 1, 2, 128, 255));
    tvmb_view others = tensor_of(TVMB_U8, LIST(5, 1), VALUES(0, 1, 2, 128, 255));
    bytes.dtype = others.dtype = TVMB_BOOL;
    const function_id functions[] = {FN_AND, FN_XOR, FN_EQUAL};
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        check_map(
            PROGRAM(INPUT(0, TVMB_BOOL), INPUT(1, TVMB_BOOL), {functions[i], TVMB_BOOL, {0, 1}}),
            (trial){.inputs = {bytes, others}}, EXACT);
    }
    check_map(PROGRAM(INPUT(0, TVMB_BOOL), {FN_CAST, TVMB_F32}), (trial){.inputs = {bytes}}, EXACT);
    release_tensors();
}

static void constant_powers_meet_the_edge_cases(void **state)
{
    (void)state;
    tvmb_view x = tensor_of(TVMB_F32, LIST(EDGES), edges, EDGES);
    for (int exponent = 1; exponent <= 4; exponent++) {
        program power = PROGRAM(INPUT(0, TVMB_F32), FLOAT_CONSTANT(TVMB_F32, exponent),
                                {FN_POWER, TVMB_F32, {0, 1}});
        check_map(power, (trial){.inputs = {x}}, exponent == 3 ? bound_of(power) : EXACT);
    }
    release_tensors();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_function_of_every_dtype_meets_the_edge_cases),
        cmocka_unit_test(every_loop_handles_every_remainder),
        cmocka_unit_test(functions_of_one_f32_keep_their_bounds),
        cmocka_unit_test(random_programs_run_on_any_strides_and_broadcasts),
        cmocka_unit_test(a_program_may_keep_every_step_alive),
        cmocka_unit_test(any_nonzero_byte_is_true),
        cmocka_unit_test(constant_powers_meet_the_edge_cases),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
