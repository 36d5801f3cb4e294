/* map: the portable kernel against function_apply, and the vector kernels against it. */
#include "kernels/base/element.h"
#include "tests/kernels/harness.h"

#include <float.h>
#include <math.h>

/* clang-format off */
static const double edges[] = {
    0, -0.0, 1, -1, 2, 0.5, -0.5, 1.5, 2.5, 0x1.fffffep-2, 0.3, -0.7, 1e-4, -1e-9, 1e-40, 7, -9.25,
    31, 64, 88, -100, 127, -128, 255.5, 300, 65504, 8388609, 0x1p31, -0x1p31, 0x1p63, -0x1p63,
    0x1p64, FLT_MAX, INFINITY, -INFINITY, NAN, 3,
};
/* clang-format on */

enum {
    EDGES = COUNT_OF(edges)
};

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
    int_list shape = {output->rank};
    memcpy(shape.at, output->shape, sizeof shape.at);
    tvmb_view expected = zero_tensor(output->dtype, shape);
    for (int64_t i = view_element_count(output) - 1; i >= 0; i--)
        scalar_store(output->dtype, expected.data, i, interpret(code, &call, i));
    assert_tensors_agree(function_table[code.steps[code.count - 1].function].name, *output,
                         expected, EXACT);
}

/* The bounds that docs/ops.md states for the vector loops. */
static tolerance bound_of(function_id function, tvmb_dtype dtype)
{
    if (dtype != TVMB_F32 || (function <= FN_SQRT && function != FN_POWER))
        return EXACT;
    if (function == FN_GELU || function == FN_GELU_TANH)
        return (tolerance){3e-7, 3e-7};
    return (tolerance){2 * FLT_TRUE_MIN, 4 * FLT_EPSILON};
}

static bool is_valid(program code)
{
    tvmb_status status = program_verify(code);
    tvmb_status_free(status);
    return !status;
}

/* Calls `check` with each valid program of one function. */
static int for_each_step(void (*check)(program code, tolerance bound))
{
    int count = 0;
    for (function_id function = FN_CAST; function < FN_COUNT; function++) {
        int arity = function_table[function].arity;
        for (int pair = 0; pair < TVMB_F64 * TVMB_F64; pair++) {
            tvmb_dtype from = TVMB_BOOL + pair / TVMB_F64;
            tvmb_dtype to = TVMB_BOOL + pair % TVMB_F64;
            program_step steps[4] = {INPUT(0, arity == 3 ? TVMB_BOOL : from), INPUT(1, from),
                                     INPUT(2, from)};
            steps[arity] = (program_step){function, to, {0, arity > 1, arity > 2 ? 2 : 0}};
            program code = {steps, arity + 1};
            if (!is_valid(code))
                continue;
            check(code, bound_of(function, to));
            release_tensors();
            count++;
        }
    }
    return count;
}

/* The last two operands meet in every pair of edges. */
static void check_on_edges(program code, tolerance bound)
{
    trial call = {0};
    for (int i = 0; i < code.count - 1; i++) {
        int_list shape = i == 1 ? LIST(EDGES, 1) : LIST(EDGES);
        call.inputs[i] = tensor_of(code.steps[i].dtype, shape, edges, EDGES);
    }
    /* The bits of a NaN do not survive function_apply's widening. */
    if (code.steps[code.count - 1].function == FN_BITCAST)
        set_value(&call.inputs[0], EDGES - 2, 0);
    check_map(code, call, bound);
}

static void every_function_of_every_dtype_meets_the_edge_cases(void **state)
{
    (void)state;
    assert_true(for_each_step(check_on_edges) > 500);
}

static void check_remainders(program code, tolerance bound)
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
        check_map(code, call, bound);
    }
}

static void every_loop_handles_every_remainder(void **state)
{
    (void)state;
    for_each_step(check_remainders);
}

static void check_range(program code, tolerance bound)
{
    if (code.count != 2 || code.steps[0].dtype != TVMB_F32)
        return;
    tvmb_view x = zero_tensor(TVMB_F32, LIST(4000));
    for (int64_t i = 0; i < 4000; i++)
        set_value(&x, i, (i % 2 ? -1 : 1) * exp2(random_real(-12, 7)));
    check_map(code, (trial){.inputs = {x}}, bound);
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

/* Grows a program by random steps, whose operands are any earlier ones that fit. */
static program random_program(program_step *steps, int input_count, int64_t count)
{
    static const function_id functions[] = {FN_CONSTANT, FN_ADD,    FN_SUBTRACT, FN_MULTIPLY,
                                            FN_LESS,     FN_SELECT, FN_MAXIMUM,  FN_CAST,
                                            FN_NEGATE,   FN_XOR};
    static const tvmb_dtype dtypes[] = {TVMB_F32,  TVMB_F32, TVMB_F32,
                                        TVMB_BOOL, TVMB_I32, TVMB_F64};
    for (int index = 0; index < input_count; index++)
        steps[index] = (program_step)INPUT(index, TVMB_F32);
    for (int index = input_count; index < count;) {
        program_step *step = &steps[index];
        *step = (program_step){functions[random_integer(0, COUNT_OF(functions) - 1)],
                               dtypes[random_integer(0, COUNT_OF(dtypes) - 1)]};
        for (int i = 0; i < function_table[step->function].arity; i++)
            step->operands[i] = (uint8_t)random_integer(i && index > 3 ? index - 3 : 0, index - 1);
        if (step->function == FN_CONSTANT)
            step->value = scalar_cast((scalar){.f = random_real(-3, 3)}, TVMB_F64, step->dtype);
        bool is_dull = function_table[step->function].arity < 2 && random_integer(0, 7);
        index += !is_dull && is_valid((program){steps, index + 1});
    }
    return (program){steps, count};
}

static void random_programs_run_on_any_strides_and_broadcasts(void **state)
{
    (void)state;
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
        check_map(random_program(steps, input_count, count), call, EXACT);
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
        check_map(power, (trial){.inputs = {x}},
                  exponent == 3 ? bound_of(FN_POWER, TVMB_F32) : EXACT);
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
