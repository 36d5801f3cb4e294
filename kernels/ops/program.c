/* Checking and printing elementwise programs, and applying one function to single elements. */
#include "kernels/ops/program.h"

#include "kernels/base/element.h"
#include "kernels/ops/meanings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const function_info function_table[FN_COUNT] = {
#define X(ID, name, arity, takes) {#name, (arity), TAKES_##takes},
    FUNCTIONS(X)
#undef X
};

function_id function_from_name(const char *name)
{
    function_id function = 0;
    while (function < FN_COUNT && strcmp(name, function_table[function].name) != 0)
        function++;
    return function;
}

int program_input_count(program code)
{
    int count = 0;
    while (count < code.count && code.steps[count].function == FN_INPUT)
        count++;
    return count;
}

tvmb_dtype program_result_dtype(program code)
{
    return code.steps[code.count - 1].dtype;
}

static tvmb_status verify_dtypes(const program_step *steps, const program_step *step)
{
    function_id function = step->function;
    const char *name = function_table[function].name;
    int arity = function_table[function].arity;
    tvmb_dtype operand = steps[step->operands[arity - 1]].dtype;
    if (!(function_table[function].takes & dtype_kind(operand)))
        return status_error(TVMB_INVALID_MODEL, "%s does not take %s", name,
                            tvmb_dtype_name(operand));

    for (int i = 0; i < arity - 1; i++) {
        tvmb_dtype expected = function == FN_SELECT && i == 0 ? TVMB_BOOL : operand;
        tvmb_dtype given = steps[step->operands[i]].dtype;
        if (given != expected)
            return status_error(TVMB_INVALID_MODEL, "operand %d of %s is %s, but must be %s", i,
                                name, tvmb_dtype_name(given), tvmb_dtype_name(expected));
    }

    bool fits = step->dtype == (function_compares(function) ? TVMB_BOOL : operand);
    if (function == FN_BITCAST)
        fits = step->dtype != TVMB_BOOL && element_size(step->dtype) == element_size(operand);
    if (!fits && function != FN_CAST)
        return status_error(TVMB_INVALID_MODEL, "%s of %s cannot give %s", name,
                            tvmb_dtype_name(operand), tvmb_dtype_name(step->dtype));
    return NULL;
}

static tvmb_status verify_step(program code, int index, int input_count)
{
    const program_step *step = &code.steps[index];
    if (step->function >= FN_COUNT)
        return status_error(TVMB_UNSUPPORTED, "function %d is unknown", step->function);
    if (!dtype_is_valid(step->dtype))
        return status_error(TVMB_INVALID_MODEL, "dtype %d is unknown", step->dtype);
    if (step->function == FN_INPUT && (index >= input_count || step->value.i != index))
        return status_error(TVMB_INVALID_MODEL, "the inputs must come first, and in order");

    int arity = function_table[step->function].arity;
    bool has_litter = arity > 0 && step->value.i != 0;
    for (int i = 0; i < 3; i++) {
        if (i < arity && step->operands[i] >= index)
            return status_error(TVMB_INVALID_MODEL, "operand %d is not an earlier step", i);
        has_litter |= step->reserved[i] || (i >= arity && step->operands[i]);
    }
    if (has_litter)
        return status_error(TVMB_INVALID_MODEL, "an unused field is not zero");
    return arity > 0 ? verify_dtypes(code.steps, step) : NULL;
}

tvmb_status program_verify(program code)
{
    if (code.count < 0 || code.count > PROGRAM_MAX_STEPS)
        return status_error(TVMB_INVALID_MODEL, "a program has at most %d steps, not %" PRId64,
                            PROGRAM_MAX_STEPS, code.count);
    int input_count = program_input_count(code);
    if (input_count > PROGRAM_MAX_INPUTS)
        return status_error(TVMB_INVALID_MODEL, "a program has at most %d inputs, not %d",
                            PROGRAM_MAX_INPUTS, input_count);
    for (int index = 0; index < code.count; index++) {
        tvmb_status status = verify_step(code, index, input_count);
        if (status)
            return code.count > input_count + 1 ? status_within(status, "step %d", index) : status;
    }
    return NULL;
}

/* With enough digits to tell the value from its neighbours in the dtype. */
static void scalar_print(text *out, tvmb_dtype dtype, scalar value)
{
    if (dtype == TVMB_BOOL) {
        text_append(out, "%s", value.i ? "true" : "false");
    } else if (dtype == TVMB_U64) {
        text_append(out, "%" PRIu64, (uint64_t)value.i);
    } else if (dtype_is_integer(dtype)) {
        text_append(out, "%" PRId64, value.i);
    } else {
        char digits[32];
        for (int precision = 6; precision <= 17; precision++) {
            snprintf(digits, sizeof digits, "%.*g", precision, value.f);
            if (scalar_cast((scalar){.f = strtod(digits, NULL)}, dtype, dtype).f == value.f)
                break;
        }
        text_append(out, "%s", digits);
    }
}

/* `named` has a bit for each step that was printed before, as "t<index> = ...". */
static void print_step(text *out, program code, int index, uint64_t named)
{
    const program_step *step = &code.steps[index];
    if (step->function == FN_INPUT) {
        text_append(out, "$%d", index);
    } else if (step->function == FN_CONSTANT) {
        scalar_print(out, step->dtype, scalar_cast(step->value, step->dtype, step->dtype));
    } else if (named >> index & 1) {
        text_append(out, "t%d", index);
    } else {
        text_append(out, "%s(", function_table[step->function].name);
        for (int i = 0; i < function_table[step->function].arity; i++) {
            text_append(out, "%s", i ? ", " : "");
            print_step(out, code, step->operands[i], named);
        }
        if (step->function == FN_CAST || step->function == FN_BITCAST)
            text_append(out, ", %s", tvmb_dtype_name(step->dtype));
        text_append(out, ")");
    }
}

void program_print(text *out, program code)
{
    int uses[PROGRAM_MAX_STEPS] = {0};
    for (int index = 0; index < code.count; index++) {
        for (int i = 0; i < function_table[code.steps[index].function].arity; i++)
            uses[code.steps[index].operands[i]]++;
    }

    /* Spelling out a shared step at each use could double the text with every step. */
    uint64_t named = 0;
    for (int index = 0; index < code.count; index++) {
        if (uses[index] > 1 && function_table[code.steps[index].function].arity > 0) {
            text_append(out, "t%d = ", index);
            print_step(out, code, index, named);
            text_append(out, "; ");
            named |= (uint64_t)1 << index;
        }
    }
    if (code.count > 0)
        print_step(out, code, (int)code.count - 1, named);
}

#define MEANING_CASE(ID, takes, expression) \
    case FN_##ID:                           \
        return expression;

static double apply_to_floats(function_id function, double a, double b)
{
    switch (function) {
        FLOAT_MEANINGS(MEANING_CASE)
    default:
        return NAN;
    }
}

static int64_t apply_to_integers(function_id function, tvmb_dtype dtype, int64_t a, int64_t b)
{
    switch (function) {
        INTEGER_MEANINGS(MEANING_CASE)
    default:
        return 0;
    }
}

static scalar bitcast(scalar value, tvmb_dtype from, tvmb_dtype to)
{
    any_element stored = {.u64 = 0};
    scalar_store(from, &stored, 0, value);
    return scalar_load(to, &stored, 0);
}

scalar function_apply(function_id function, tvmb_dtype dtype, tvmb_dtype operand_dtype,
                      const scalar operands[3])
{
    switch (function) {
    case FN_CAST:
        return scalar_cast(operands[0], operand_dtype, dtype);
    case FN_BITCAST:
        return bitcast(operands[0], operand_dtype, dtype);
    case FN_SELECT:
        return operands[operands[0].i ? 1 : 2];
#define X(ID, relation) \
    case FN_##ID:       \
        return (scalar){.i = SCALARS_COMPARE(operand_dtype, operands[0], relation, operands[1])};
        COMPARISONS(X)
#undef X
    default:
        break;
    }

    scalar a = operands[0];
    scalar b = operands[function_table[function].arity > 1];
    scalar wide = dtype_is_float(dtype)
                      ? (scalar){.f = apply_to_floats(function, a.f, b.f)}
                      : (scalar){.i = apply_to_integers(function, dtype, a.i, b.i)};
    return scalar_cast(wide, dtype, dtype);
}
